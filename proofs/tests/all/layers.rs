//! The core's folders are its layers, and each imports only from those below it.

use std::{collections::BTreeSet, fs};

use anyhow::{Context, Result};
use cairn_proofs::client::files_below;

use crate::in_repository;

/// From the bottom up.
const LAYERS: [&str; 23] = [
    "engine", "store", "content", "git", "snapshot", "evo", "project", "stash", "notes", "runs", "timeline",
    "kept", "search", "verify", "share", "upkeep", "tools", "boundary", "commands", "mcp", "caches", "step",
    "lib",
];

/// A task's context carries every layer's caches, and names only the struct that holds them.
const EXCEPTION: (&str, &str) = ("engine", "caches");

/// The first name of each path that starts with `start`, in or out of braces.
fn names_after(source: &str, start: &str) -> BTreeSet<String> {
    let code = String::from_iter(source.lines().filter(|line| !line.trim_start().starts_with("//")));
    let first_name = |text: &str| {
        String::from_iter(text.trim_start().chars().take_while(|next| next.is_alphanumeric() || *next == '_'))
    };
    let mut names = BTreeSet::new();
    for rest in code.split(start).skip(1) {
        names.insert(first_name(rest));
        let mut depth = 0;
        for (at, character) in rest.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (..=0, _) => break,
                (1, '{' | ',') => _ = names.insert(first_name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.remove("");
    names
}

#[test]
fn paths_are_found_in_and_out_of_braces() {
    let source = "use crate::{\n    a::{x, y},\n    b,\n};\n// crate::no\nfn f() { crate::c::g(d, e) }";
    assert_eq!(Vec::from_iter(names_after(source, "crate::")), ["a", "b", "c"]);
}

#[test]
fn each_layer_imports_only_from_those_below_it() -> Result<()> {
    let (top, mut faults) = (in_repository("core/src"), Vec::new());
    let height = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    for file in files_below(&top)? {
        let (path, source) = (file.strip_prefix(&top)?.with_extension(""), fs::read_to_string(&file)?);
        let layer = path.iter().next().and_then(|name| name.to_str()).context("a file has a name")?;
        let own_height = height(layer).with_context(|| format!("{layer} is no layer"))?;
        // So many `super`s lead to the top of the crate.
        let depth = path.iter().filter(|name| *name != "mod").count();
        let mut imports = names_after(&source, "crate::");
        imports.extend(names_after(&source, &format!("use {}", "super::".repeat(depth))));
        let is_above = |name: &String| {
            (layer, name.as_str()) != EXCEPTION && height(name).is_none_or(|at| at > own_height)
        };
        faults.extend(
            imports.into_iter().filter(is_above).map(|name| format!("{} uses {name}", path.display())),
        );
    }
    assert_eq!(faults, [""; 0]);
    Ok(())
}
