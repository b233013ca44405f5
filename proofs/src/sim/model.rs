//! What must be true, in plain maps.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::files::{Files, Rules, paths_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Present,
    /// A call that may drop it has begun, or one that may bring it back.
    Uncertain,
    Dropped,
}

/// A save that was begun.
#[derive(Clone, Debug)]
pub struct Attempt {
    /// The directory when it began, and after each edit since.
    pub versions: Vec<Files>,
    pub rules: Rules,
    /// The paths at which it met an I/O error.
    pub struck: BTreeSet<String>,
}

impl Attempt {
    pub fn leaves_out(&self, path: &str) -> bool {
        self.rules.leave_out(path, &self.versions[0])
    }

    /// A file that changes during a save may be skipped, and so may one that cannot be read.
    pub fn may_skip(&self, path: &str) -> bool {
        is_within(&self.struck, path)
            || self.versions.iter().any(|files| files.get(path) != self.versions[0].get(path))
    }

    /// A path at which this save cannot have given `saved`.
    pub fn contradicts(&self, saved: &Files) -> Option<String> {
        let is_possible = |path: &str| match saved.get(path) {
            Some(entry) => {
                !self.leaves_out(path) && self.versions.iter().any(|files| files.get(path) == Some(entry))
            }
            None => self.leaves_out(path) || self.may_skip(path),
        };
        paths_of(self.versions.iter().chain([saved])).into_iter().find(|path| !is_possible(path)).cloned()
    }
}

/// A stash whose save was acknowledged.
#[derive(Clone, Debug)]
pub struct Stash {
    pub files: Files,
    pub root: String,
    pub rules: Rules,
    pub skipped: BTreeSet<String>,
    pub fate: Fate,
    /// The calls that drop it, or let a sweep do so.
    pub removals_begun: usize,
    pub tags: BTreeSet<String>,
    pub must_expire: bool,
    pub was_pulled: bool,
}

/// Whether `path` is one of `tops`, or lies in one.
pub fn is_within(tops: &BTreeSet<String>, path: &str) -> bool {
    tops.iter().any(|top| Path::new(path).starts_with(top))
}

/// The undo stash of an acknowledged restore.
#[derive(Clone, Debug)]
pub struct Undo {
    pub id: String,
    /// What the restore replaced or removed.
    pub displaced: Files,
    pub created: BTreeSet<String>,
    /// [`Model::clock_jumps`] when the restore began. After another jump, it may have expired.
    pub clock_jumps: usize,
}

#[derive(Default)]
pub struct Model {
    /// By the save's name.
    pub attempts: BTreeMap<String, Attempt>,
    pub stashes: BTreeMap<String, Stash>,
    pub undos: Vec<Undo>,
    /// The most that each restore, by its call's number, may have put into an undo stash.
    pub displaceable: BTreeMap<u64, Files>,
    pub clock_jumps: usize,
    pub blobs: BTreeMap<String, String>,
    /// The blobs that came through a pipe, which are too large to get inline.
    pub piped: BTreeSet<String>,
    /// Each with its subject.
    pub revisions: BTreeMap<String, String>,
    pub superseded: BTreeSet<String>,
    /// For each subject, the calls that may have added a revision which the model does not know.
    pub unknown_revisions: BTreeMap<String, usize>,
    /// Each subject and `expect_heads` with which an add has won.
    pub won: BTreeSet<(String, Vec<String>)>,
    /// The heads that a client last saw.
    pub seen_heads: BTreeMap<String, Vec<String>>,
    /// Trees that a revision named while a stash still held them.
    pub pinned: BTreeMap<String, Files>,
    /// Trees that a revision may name although part of them is gone.
    pub named_unchecked: BTreeSet<String>,
    pub pushed: BTreeSet<String>,
}

impl Model {
    pub fn is_present(&self, id: &str) -> bool {
        self.stashes.get(id).is_some_and(|stash| stash.fate == Fate::Present)
    }

    /// Whether nothing is sure to hold the stash's tree.
    pub fn may_have_collected(&self, id: &str) -> bool {
        !self.is_present(id) && !self.pinned.contains_key(&self.stashes[id].root)
    }

    pub fn attempt(&mut self, name: &str) -> &mut Attempt {
        self.attempts.get_mut(name).expect("a save is noted when it begins")
    }

    pub fn ids(&self, is_wanted: impl Fn(&Stash) -> bool) -> Vec<String> {
        self.stashes.iter().filter(|(_, stash)| is_wanted(stash)).map(|(id, _)| id.clone()).collect()
    }

    pub fn may_have_expired(&self, undo: &Undo) -> bool {
        self.clock_jumps > undo.clock_jumps
    }

    /// The subject's heads, as far as the acknowledged revisions give them.
    pub fn heads(&self, subject: &str) -> Vec<String> {
        let own =
            self.revisions.iter().filter(|(hash, own)| *own == subject && !self.superseded.contains(*hash));
        own.map(|(hash, _)| hash.clone()).collect()
    }

    pub fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Stash)) {
        if let Some(stash) = self.stashes.get_mut(id) {
            edit(stash);
        }
    }
}
