//! The file that holds the index of revisions, and its mirror in memory.
//!
//! The file is a header (the body's length and hash) and a body of frames of records. A writer voids the
//! header, durably, before a revision's blob appears, and writes a valid one afterwards. So a
//! valid header vouches for every revision, and after any crash or damage the blobs are scanned.
//!
//! The hash is chained from frame to frame. So a new process can start from a summary, which is an abridged mirror of
//! any start of the log, and check only the frames after it.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Entry, History, Revision};
use crate::{engine::hash::Hash, store::sealed};

const KIND: &str = "cairn evo index 2";
const SUMMARY_KIND: &str = "cairn evo summary 1";
pub const HEADER_BYTES: usize = 8 + 32;

#[derive(Serialize, Deserialize)]
pub enum Record {
    Revision(Hash, String, Entry),
    /// A blob that a scan has read, and need not read again.
    Other(Hash),
}

/// The subjects, and how much of the log they reflect.
#[derive(Default, Serialize, Deserialize)]
pub struct Mirror {
    pub subjects: BTreeMap<String, History>,
    pub others: BTreeSet<Hash>,
    pub length: u64,
    chained_hash: [u8; 32],
    /// Whether it began as a summary, and so lacks other blobs and older revisions.
    pub is_abridged: bool,
    /// The length at which there is known to be a summary.
    pub summarized: u64,
}

/// The length is hashed too, or a header that is written in part over a void one would pass for that of no frames.
fn header(length: u64, chained_hash: [u8; 32]) -> Bytes {
    let length = length.to_le_bytes();
    [&length[..], &chain(chained_hash, &length)].concat().into()
}

fn chain(chained_hash: [u8; 32], frame: &[u8]) -> [u8; 32] {
    blake3::Hasher::new_derive_key(KIND).update(&chained_hash).update(frame).finalize().into()
}

fn frames(mut body: &[u8]) -> impl Iterator<Item = &[u8]> {
    core::iter::from_fn(move || {
        let frame;
        (frame, body) = postcard::take_from_bytes(body).ok()?;
        Some(frame)
    })
}

impl Mirror {
    pub fn header(&self) -> Bytes {
        header(self.length, self.chained_hash)
    }

    /// It keeps the first `logged` revisions of each subject's log.
    pub fn summarize(&mut self, logged: usize) -> Bytes {
        self.summarized = self.length;
        let subjects =
            self.subjects.iter().map(|(subject, history)| (subject.clone(), history.abridged(logged)));
        let summary =
            Self { subjects: subjects.collect(), others: BTreeSet::new(), is_abridged: true, ..*self };
        sealed::seal(SUMMARY_KIND, &summary).into()
    }

    pub fn from_summary(bytes: &[u8]) -> Option<Self> {
        sealed::unseal(SUMMARY_KIND, bytes)
    }

    pub fn can_place(&self, record: &Record) -> bool {
        let Record::Revision(hash, subject, entry) = record else { return true };
        self.subjects.get(subject).is_none_or(|history| history.can_place(*hash, entry))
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
        let frame = sealed::encode(&bytes);
        self.chained_hash = chain(self.chained_hash, &bytes);
        self.length += frame.len() as u64;
        frame.into()
    }

    /// Applies `tail` if the log then has `expected` as its header. If it is too abridged for that, it is emptied.
    pub fn follow(&mut self, tail: &[u8], expected: &[u8]) -> bool {
        let (length, chained_hash) =
            (self.length + tail.len() as u64, frames(tail).fold(self.chained_hash, chain));
        if header(length, chained_hash) != expected {
            return false;
        }
        (self.length, self.chained_hash) = (length, chained_hash);
        for mut frame in frames(tail) {
            while let Ok((record, rest)) = postcard::take_from_bytes(frame) {
                if !self.can_place(&record) {
                    *self = Self::default();
                    return false;
                }
                self.apply(record);
                frame = rest;
            }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_that_is_written_in_part_vouches_for_nothing() {
        let mut writer = Mirror::default();
        let body = writer.append((0..10).map(|number| Record::Other(Hash([number; 32]))));
        for written in 0..=HEADER_BYTES {
            let mut header = [0; HEADER_BYTES];
            header[..written].copy_from_slice(&writer.header()[..written]);
            let length = usize::from(u16::from_le_bytes([header[0], header[1]]));
            assert_eq!(Mirror::default().follow(&body[..length], &header), header[..] == writer.header());
        }
    }
}
