//! The revisions of one subject, as a graph.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use super::Revision;
use crate::engine::hash::{Hash, Reference};

/// What the index keeps of a revision.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub parents: Vec<Reference>,
    pub snapshot: Reference,
    pub generation: u64,
    pub archived: bool,
}

impl From<Revision> for Entry {
    fn from(Revision { parents, snapshot, generation, archived, .. }: Revision) -> Self {
        Self { parents, snapshot, generation, archived }
    }
}

impl Entry {
    fn parent_hashes(&self) -> impl DoubleEndedIterator<Item = Hash> {
        self.parents.iter().filter_map(Reference::hash)
    }
}

/// Revisions may arrive in any order, and a parent may never arrive.
#[derive(Debug, Default)]
pub struct History {
    pub revisions: BTreeMap<Hash, Entry>,
    /// The revisions that no revision of this subject lists as a parent.
    pub heads: BTreeSet<Hash>,
    /// How often each hash is listed as a parent.
    children: BTreeMap<Hash, u32>,
}

impl History {
    pub fn insert(&mut self, hash: Hash, entry: Entry) {
        if self.revisions.contains_key(&hash) {
            return;
        }
        if !self.children.contains_key(&hash) {
            self.heads.insert(hash);
        }
        for parent in entry.parent_hashes() {
            self.heads.remove(&parent);
            *self.children.entry(parent).or_default() += 1;
        }
        self.revisions.insert(hash, entry);
    }

    pub fn is_archived(&self) -> bool {
        self.heads.iter().all(|head| self.revisions[head].archived)
    }

    /// Every revision, children before parents and otherwise the highest generation first.
    /// Generations alone would not do, since a foreign revision may claim any.
    pub fn log(&self) -> impl Iterator<Item = (Hash, &Entry)> {
        let mut unlisted_children = BTreeMap::new();
        let key = |hash: Hash| Some((self.revisions.get(&hash)?.generation, core::cmp::Reverse(hash)));
        let mut ready: BTreeSet<_> = self.heads.iter().copied().filter_map(key).collect();
        core::iter::from_fn(move || {
            let (_, core::cmp::Reverse(hash)) = ready.pop_last()?;
            let entry = &self.revisions[&hash];
            for parent in entry.parent_hashes() {
                let unlisted = unlisted_children.entry(parent).or_insert(self.children[&parent]);
                *unlisted -= 1;
                if *unlisted == 0 {
                    ready.extend(key(parent));
                }
            }
            Some((hash, entry))
        })
    }

    /// The common ancestors of two revisions that no other common ancestor descends from.
    pub fn merge_bases(&self, ours: Hash, theirs: Hash) -> Vec<Hash> {
        let common = &self.ancestry([ours]) & &self.ancestry([theirs]);
        let older = self.ancestry(common.iter().flat_map(|hash| self.revisions[hash].parent_hashes()));
        common.difference(&older).copied().collect()
    }

    /// `starts` and all their ancestors, as far as they are here.
    fn ancestry(&self, starts: impl IntoIterator<Item = Hash>) -> BTreeSet<Hash> {
        let (mut seen, mut stack) = (BTreeSet::new(), Vec::from_iter(starts));
        while let Some(hash) = stack.pop() {
            if let Some(entry) = self.revisions.get(&hash)
                && seen.insert(hash)
            {
                stack.extend(entry.parent_hashes());
            }
        }
        seen
    }
}
