//! What holds of source code in most languages.

use alloc::string::String;

use crate::{
    engine::path::RelPath,
    search::words::{parts, words},
};

const DEFINERS: &[&str] = &[
    "class",
    "const",
    "def",
    "define",
    "defmodule",
    "defn",
    "defp",
    "enum",
    "fn",
    "fun",
    "func",
    "function",
    "interface",
    "macro_rules",
    "module",
    "object",
    "proc",
    "protocol",
    "record",
    "struct",
    "sub",
    "trait",
    "type",
    "typedef",
    "union",
];
const STATEMENTS: &[&str] = &[
    "await", "case", "catch", "elif", "else", "for", "foreach", "if", "match", "new", "return", "switch",
    "throw", "when", "while", "with",
];

const TESTS: &[&str] = &[
    "test", "tests", "testing", "testdata", "spec", "specs", "fixture", "fixtures", "mock", "mocks",
    "conftest", "e2e",
];
const ASIDES: &[&str] = &[
    "doc",
    "docs",
    "documentation",
    "example",
    "examples",
    "sample",
    "samples",
    "bench",
    "benches",
    "benchmarks",
    "changelog",
    "vendor",
    "node_modules",
    "third_party",
    "dist",
];
const PROSE: &[&str] =
    &["md", "markdown", "rst", "txt", "adoc", "po", "pot", "lock", "svg", "csv", "log", "map", "snap"];
const SETTINGS: &[&str] = &["json", "yaml", "yml", "toml", "ini", "cfg", "xml", "conf", "properties"];

/// How likely a file of this kind is to be where a bug is fixed, up to 1.
pub fn prior(path: &RelPath) -> f32 {
    let path = String::from_utf8_lossy(path.as_bytes());
    let (directories, name) = path.rsplit_once('/').unwrap_or(("", &path));
    let is_one_of = |list: &[&str], word: &str| {
        list.iter().any(|listed| listed.eq_ignore_ascii_case(word.trim_matches('_')))
    };
    let extension =
        name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).map(|(_, extension)| extension);
    let is_test = directories
        .split('/')
        .chain(parts(name).into_iter().map(|[start, end]| &name[start as usize..end as usize]))
        .any(|word| is_one_of(TESTS, word));
    let is_aside =
        directories.split('/').any(|directory| is_one_of(ASIDES, directory) || directory.starts_with('.'));
    match extension {
        Some(extension) if is_one_of(PROSE, extension) => 0.2,
        _ if is_test || is_aside => 0.3,
        Some(extension) if !is_one_of(SETTINGS, extension) => 1.0,
        _ => 0.4,
    }
}

/// The term that stands for "defines `name`". No word gives a term with this sign.
pub fn definition_term(name: &str) -> String {
    ["="].into_iter().chain(name.split('_')).collect::<String>().to_ascii_lowercase()
}

/// The name that a line defines: after a keyword, or before the parameters of a function with a body.
pub fn defined(line: &str) -> Option<&str> {
    // Go puts the receiver first.
    let line = match line.strip_prefix("func (").and_then(|rest| rest.split_once(')')) {
        Some((_, method)) => return words(method).next().map(|(_, name)| name),
        None => line.trim_end(),
    };
    let head = &line[..line.find(['(', '=', '{', '<', '"', '\'', ';', '/']).unwrap_or(line.len())];
    let mut after_keyword =
        words(head).take(5).map(|(_, word)| word).skip_while(|word| !DEFINERS.contains(word));
    if let Some(name) =
        after_keyword.find(|word| !DEFINERS.contains(word)).filter(|_| words(head).count() <= 5)
    {
        return Some(name);
    }
    let has_body = line.ends_with('{')
        || line.ends_with(')') && !line.starts_with([' ', '\t']) && words(head).count() > 1;
    let is_signature = has_body
        && line[head.len()..].starts_with('(')
        && !head.contains('.')
        && !words(head).any(|(_, word)| STATEMENTS.contains(&word));
    words(head).last().filter(|_| is_signature).map(|(_, name)| name)
}
