//! Dividing a change of a repository's state into the parts that different commands make.

use alloc::collections::BTreeSet;

use super::{
    References, differing, is_of_operation,
    state::{is_among, is_setting, set},
};
use crate::{content::command::GitPart, engine::path::RelPath};

pub struct Transition {
    pub before: References,
    pub after: References,
    /// The branches that other worktrees have checked out.
    pub elsewhere: BTreeSet<RelPath>,
}

impl Transition {
    /// The part that a ref or a file of git's belongs to. `None` for a file that holds many refs.
    pub fn part_of(&self, name: &RelPath) -> Option<GitPart> {
        let is_checked_out = [&self.before, &self.after].iter().any(|end| end.branch() == Some(name));
        Some(match name {
            _ if is_checked_out || is_of_operation(name) || is_among("HEAD logs/HEAD", name) => {
                GitPart::Checkout
            }
            _ if self.elsewhere.contains(name) => GitPart::OtherWorktrees,
            _ if is_setting(name) => GitPart::Settings,
            _ if is_among("index", name) => GitPart::Index,
            _ if is_among("refs/stash logs/refs/stash", name) => GitPart::Stashes,
            _ if is_among("refs/tags", name) => GitPart::Tags,
            _ if is_among("refs/remotes", name) => GitPart::Remotes,
            _ if is_among("refs", name) => GitPart::Branches,
            _ => return None,
        })
    }

    pub fn changed_parts(&self) -> BTreeSet<GitPart> {
        let Self { before, after, .. } = self;
        let refs = differing(&before.refs, &after.refs).into_iter().map(|(name, ..)| name);
        let files = differing(&before.files, &after.files).into_iter().map(|(name, ..)| name);
        let stashes = (before.stashes != after.stashes).then_some(GitPart::Stashes);
        refs.chain(files).filter_map(|name| self.part_of(name)).chain(stashes).collect()
    }

    /// What the state would be if only these parts had changed.
    pub fn with_only(&self, parts: &BTreeSet<GitPart>) -> References {
        let (Self { before, after, .. }, mut state) = (self, self.before.clone());
        let is_chosen = |name: &RelPath| self.part_of(name).is_some_and(|part| parts.contains(&part));
        for (name, _, new) in differing(&before.refs, &after.refs).into_iter().filter(|it| is_chosen(it.0)) {
            set(&mut state.refs, name, new);
        }
        for (name, _, new) in differing(&before.files, &after.files).into_iter().filter(|it| is_chosen(it.0))
        {
            set(&mut state.files, name, new);
        }
        if parts.contains(&GitPart::Stashes) {
            state.stashes.clone_from(&after.stashes);
        }
        state
    }
}
