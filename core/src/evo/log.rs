//! The file that holds the index of revisions, and its mirror in memory.
//!
//! The file is a header (the body's length and hash) and a body of records. A writer voids the
//! header, durably, before a revision's blob appears, and writes a valid one afterwards. So a
//! valid header vouches for every revision, and after any crash or damage the blobs are scanned.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Entry, History, Revision};
use crate::engine::hash::Hash;

const KIND: &str = "cairn evo index 1";
pub const HEADER_BYTES: usize = 8 + 32;

#[derive(Serialize, Deserialize)]
pub enum Record {
    Revision(Hash, String, Entry),
    /// A blob that a scan has read, and need not read again.
    Other(Hash),
}

/// The subjects, and how much of the log they reflect.
pub struct Mirror {
    pub subjects: BTreeMap<String, History>,
    pub others: BTreeSet<Hash>,
    pub length: u64,
    hasher: blake3::Hasher,
}

impl Default for Mirror {
    fn default() -> Self {
        Self {
            subjects: BTreeMap::new(),
            others: BTreeSet::new(),
            length: 0,
            hasher: blake3::Hasher::new_derive_key(KIND),
        }
    }
}

fn header(length: u64, hasher: &blake3::Hasher) -> Bytes {
    [&length.to_le_bytes()[..], hasher.finalize().as_bytes()].concat().into()
}

impl Mirror {
    pub fn header(&self) -> Bytes {
        header(self.length, &self.hasher)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Revision(hash, subject, entry) => {
                self.subjects.entry(subject).or_default().insert(hash, entry)
            }
            Record::Other(hash) => _ = self.others.insert(hash),
        }
    }

    /// Applies records, and returns them as the log holds them.
    pub fn append(&mut self, records: impl IntoIterator<Item = Record>) -> Bytes {
        let mut bytes = Vec::new();
        for record in records {
            bytes = postcard::to_extend(&record, bytes).expect("records are plain data");
            self.apply(record);
        }
        self.hasher.update(&bytes);
        self.length += bytes.len() as u64;
        bytes.into()
    }

    /// Applies `tail` if the log then has `expected` as its header.
    pub fn follow(&mut self, mut tail: &[u8], expected: &[u8]) -> bool {
        let (length, mut hasher) = (self.length + tail.len() as u64, self.hasher.clone());
        if header(length, hasher.update(tail)) != expected {
            return false;
        }
        (self.length, self.hasher) = (length, hasher);
        while let Ok((record, rest)) = postcard::take_from_bytes(tail) {
            self.apply(record);
            tail = rest;
        }
        true
    }

    pub fn records(&self) -> impl Iterator<Item = Record> {
        let revisions = self.subjects.iter().flat_map(|(subject, history)| {
            history
                .revisions
                .iter()
                .map(|(hash, entry)| Record::Revision(*hash, subject.clone(), entry.clone()))
        });
        revisions.chain(self.others.iter().copied().map(Record::Other))
    }
}

pub fn record(hash: Hash, bytes: &[u8]) -> Record {
    match Revision::parse(bytes) {
        Some(revision) => Record::Revision(hash, revision.subject.clone(), revision.into()),
        None => Record::Other(hash),
    }
}
