//! The hashes that revisions name, read from the blobs themselves and never from a cache.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::Document;
use crate::{
    engine::{
        error::{Error, Result},
        hash::Hash,
        task::Context,
    },
    store::listing::{self, Inspected},
};

#[derive(Default)]
pub struct Named {
    /// Each named hash, with a revision that names it, directly or through lock blobs.
    pub by: BTreeMap<Hash, Hash>,
    /// Small loose blobs that are not what their names say. Any of them may be a revision.
    pub damaged: BTreeSet<Hash>,
    read: BTreeSet<Hash>,
    locks: BTreeMap<Hash, Vec<Hash>>,
}

impl Named {
    pub async fn find(cx: &Context) -> Result<Self> {
        let mut named = Self::default();
        named.update(cx).await?;
        Ok(named)
    }

    /// Reads the blobs that have arrived since the last time.
    pub async fn update(&mut self, cx: &Context) -> Result<()> {
        let mut new = listing::all(cx).await?;
        new.retain(|hash| !self.read.contains(hash));
        self.damaged.clear();
        listing::survey(cx, &new, |hash, inspected| {
            match inspected {
                Inspected::Unreadable(error) => return Err(Error::Unreadable(hash, error)),
                Inspected::Gone => {}
                Inspected::Damaged => _ = self.damaged.insert(hash),
                Inspected::Other => _ = self.read.insert(hash),
                // What a damaged revision still seems to name is kept, since it may yet be mended.
                Inspected::Candidate { bytes, is_intact } => {
                    if is_intact { &mut self.read } else { &mut self.damaged }.insert(hash);
                    match Document::parse(&bytes) {
                        Some(lock @ Document::Lock(_)) => drop(self.locks.insert(hash, lock.hashes())),
                        Some(document) => {
                            self.by.extend(document.hashes().into_iter().map(|named| (named, hash)))
                        }
                        None => {}
                    }
                }
            }
            Ok(())
        })
        .await?;
        self.follow_locks(self.by.keys().copied().collect());
        Ok(())
    }

    /// The named hashes that are no loose blob, and so can only be in the packs.
    pub fn not_loose(&self) -> impl Iterator<Item = Hash> {
        self.by.keys().copied().filter(|hash| !self.read.contains(hash) && !self.damaged.contains(hash))
    }

    /// Adds what `through`, a document in a pack, names in turn. Returns the hashes that are new.
    pub fn extend(&mut self, through: Hash, document: &Document) -> Vec<Hash> {
        self.locks.insert(through, document.hashes());
        self.follow_locks(Vec::from([through]))
    }

    fn follow_locks(&mut self, mut stack: Vec<Hash>) -> Vec<Hash> {
        let mut added = Vec::new();
        while let Some(lock) = stack.pop() {
            let Some(&revision) = self.by.get(&lock) else { continue };
            for named in self.locks.remove(&lock).unwrap_or_default() {
                if self.by.insert(named, revision).is_none() {
                    stack.push(named);
                    added.push(named);
                }
            }
        }
        added
    }
}
