//! What an undo does to a repository, in words.

use alloc::{format, string::String, vec::Vec};

use super::Repository;
use crate::git::{Reference, differing, is_of_operation};

fn value(reference: Option<&Reference>) -> String {
    match reference {
        None => "none".into(),
        Some(Reference::Object(object)) => format!("{object:.7}"),
        Some(Reference::Symbolic(name)) => short(&format!("{name}")),
    }
}

fn short(name: &str) -> String {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/")).unwrap_or(name).into()
}

pub fn lines(Repository { top, now, goal, .. }: &Repository) -> Vec<String> {
    let (refs, files) = (
        differing(&now.references.refs, &goal.references.refs),
        differing(&now.references.files, &goal.references.files),
    );
    let mut lines = Vec::new();
    for (name, old, new) in refs.iter().filter(|(name, ..)| !is_of_operation(name)) {
        lines.push(format!("{}: {} -> {}", short(&format!("{name}")), value(*old), value(*new)));
    }
    let staged = differing(&now.staged, &goal.staged).len();
    if staged > 0 {
        lines.push(format!("index: {staged} {}", if staged == 1 { "path" } else { "paths" }));
    }
    if now.references.stashes != goal.references.stashes {
        lines.push(format!("stashes: {} -> {}", now.references.stashes.len(), goal.references.stashes.len()));
    }
    let refs = refs.iter().map(|(name, _, new)| (*name, new.is_some()));
    let all = refs.chain(files.iter().map(|(name, _, new)| (*name, new.is_some())));
    match all.filter(|(name, _)| is_of_operation(name)).map(|(_, is_back)| is_back).max() {
        Some(true) => lines.push("the merge or rebase is under way as before".into()),
        Some(false) => lines.push("the merge or rebase is ended".into()),
        None => {}
    }
    lines
        .extend(files.iter().filter(|(name, ..)| !is_of_operation(name)).map(|(name, ..)| format!("{name}")));
    if top.is_empty() { lines } else { lines.iter().map(|line| format!("in {top}, {line}")).collect() }
}
