//! What an undo does to the protected paths, as a result lists it.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use serde::Serialize;

use super::repositories::BESIDE;
use crate::{
    engine::{effect::Kind, path::RelPath},
    snapshot::directory::is_git,
    timeline::{
        changes::ChangeKind,
        protection::{Goal, spell_from},
    },
};

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProtectedChange {
    /// From the project's top, or else from `/`.
    pub path: String,
    pub change: ChangeKind,
}

/// What stands for a path within a repository: that whole if it comes or goes, and else its entry at the top.
fn summary(goal: &Goal, path: &RelPath) -> Option<RelPath> {
    let mut start = RelPath::default();
    let mut names = path.names();
    for name in names.by_ref() {
        start = start.child(name);
        if is_git(name) || name.starts_with(BESIDE.as_bytes()) {
            return Some(if goal.contains_key(&start) { start } else { start.child(names.next()?) });
        }
    }
    None
}

/// The files and the empty directories that change.
pub fn describe(goal: &Goal, top: &RelPath) -> Vec<ProtectedChange> {
    let (mut changes, mut summaries) = (Vec::new(), BTreeSet::new());
    for (path, (old, new)) in goal {
        let is_directory =
            old.iter().all(|it| it.kind == Kind::Directory) && new.iter().all(|it| it.state.is_directory());
        let has_entries = || goal.range(path.child([0])..).next().is_some_and(|(it, _)| it.starts_with(path));
        let shown = match summary(goal, path) {
            Some(summary) if summaries.insert(summary.clone()) => summary,
            None if !is_directory || !has_entries() => path.clone(),
            _ => continue,
        };
        let change = match (old, new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Modified,
        };
        changes.push(ProtectedChange { path: spell_from(top, &shown), change });
    }
    changes
}
