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
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub revisions: BTreeMap<Hash, Entry>,
    /// The revisions that no revision of this subject lists as a parent.
    pub heads: BTreeSet<Hash>,
    /// How often each hash is listed as a parent.
    children: BTreeMap<Hash, u32>,
    /// Whether older revisions are left out. The heads never are.
    pub is_abridged: bool,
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

    /// Whether [`Self::insert`] can tell if this revision is new. It is if it builds on a head.
    pub fn can_place(&self, hash: Hash, entry: &Entry) -> bool {
        !self.is_abridged
            || self.revisions.contains_key(&hash)
            || entry.parent_hashes().any(|parent| self.heads.contains(&parent))
    }

    /// With only the heads, and the start of the log.
    pub fn abridged(&self, logged: usize) -> Self {
        let kept = self.log().take(logged).map(|(hash, _)| hash).chain(self.heads.iter().copied());
        let revisions = BTreeMap::from_iter(kept.map(|hash| (hash, self.revisions[&hash].clone())));
        // A parent that is not here may still arrive, and must not become a head then.
        let matters = |(parent, _): &(&Hash, &u32)| {
            revisions.contains_key(parent) || !self.revisions.contains_key(parent)
        };
        Self {
            heads: self.heads.clone(),
            children: self.children.iter().filter(matters).map(|(parent, count)| (*parent, *count)).collect(),
            is_abridged: self.is_abridged || revisions.len() < self.revisions.len(),
            revisions,
        }
    }

    pub fn is_archived(&self) -> bool {
        self.heads.iter().all(|head| self.revisions[head].archived)
    }

    /// Every revision, children before parents and otherwise the highest generation first.
    /// Generations alone would not do, since a foreign revision may claim any.
    /// If the history is abridged, it ends where one that is left out might come next.
    pub fn log(&self) -> impl Iterator<Item = (Hash, &Entry)> {
        let mut unlisted_children = BTreeMap::new();
        let key = |hash: Hash| Some((self.revisions.get(&hash)?.generation, core::cmp::Reverse(hash)));
        let mut ready: BTreeSet<_> = self.heads.iter().copied().filter_map(key).collect();
        core::iter::from_fn(move || {
            let (_, core::cmp::Reverse(hash)) = ready.pop_last()?;
            let entry = &self.revisions[&hash];
            for parent in entry.parent_hashes() {
                if self.is_abridged && !self.revisions.contains_key(&parent) {
                    ready.clear();
                    break;
                }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_abridged_history_has_the_heads_and_starts_the_log_of_the_whole() {
        let name = |number: u8| Hash::of(&[number]);
        let mut placed_while_abridged = 0;
        for seed in 0..200_u8 {
            let (mut whole, mut abridged) = (History::default(), History::default());
            for step in 0..60_u8 {
                // Most come in order. Some come early, late or again.
                let dice = Hash::of(&[seed, step]).0;
                let number = if dice[0] < 200 { step } else { dice[1] % 60 };
                let shape = Hash::of(&[seed, number, 0]).0;
                let distances = [Some(1), Some(shape[0] % 40).filter(|far| (2..8).contains(far))];
                let parents = distances.into_iter().flatten().skip(usize::from(shape[1] < 20));
                let parents = parents.filter_map(|distance| Some(name(number.checked_sub(distance)?).into()));
                let entry = Entry {
                    parents: parents.collect(),
                    snapshot: name(0).into(),
                    generation: number.into(),
                    archived: false,
                };
                whole.insert(name(number), entry.clone());
                if abridged.can_place(name(number), &entry) {
                    placed_while_abridged += usize::from(abridged.is_abridged);
                    abridged.insert(name(number), entry);
                } else {
                    abridged = whole.abridged(4);
                }
                if dice[2] < 100 {
                    abridged = abridged.abridged(4);
                }
                assert_eq!(abridged.heads, whole.heads);
                assert!(Vec::from_iter(whole.log()).starts_with(&Vec::from_iter(abridged.log())));
            }
        }
        assert!(placed_while_abridged > 1000);
    }
}
