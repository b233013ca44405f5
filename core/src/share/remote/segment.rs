//! One file of a remote's index: a ledger in two halves, so that a reader of stashes fetches only the first.

use alloc::{format, vec::Vec};

use bytes::Bytes;
use displaydoc::Display;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::ledger::Ledger;
use crate::{
    engine::{
        effect::{Place, Span},
        hash::Hash,
        limits::REMOTE_INDEX_BYTES,
    },
    store::{sealed, storage::Storage},
};

const ZSTD_LEVEL: i32 = 3;

pub fn directory(storage: &Storage) -> Place {
    storage.place("index")
}

/// A segment sorts after all that its writer saw. A listing that goes page by page, and comes too late for one that was
/// merged away, then still finds the one that replaced it.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[displaydoc("{generation:012}.{head_hash}.{head_length}")]
pub struct SegmentName {
    pub generation: u64,
    pub head_hash: Hash,
    head_length: u32,
}

impl SegmentName {
    pub fn parse(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?;
        let (generation, rest) = name.split_once('.')?;
        let (hash, length) = rest.split_once('.')?;
        let parsed = Self {
            generation: generation.parse().ok().filter(|generation| *generation < u64::MAX)?,
            head_hash: Hash::from_canonical(hash.as_bytes())?,
            head_length: length.parse().ok()?,
        };
        (format!("{parsed}") == name).then_some(parsed)
    }

    pub fn place(&self, storage: &Storage) -> Place {
        directory(storage).child(format!("{self}"))
    }

    pub fn head_span(&self, storage: &Storage) -> Span {
        self.place(storage).span(0, self.head_length as usize)
    }
}

/// How a segment stands to the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Lineage {
    pub write: u64,
    /// The writes of the segments that its writer saw and left.
    pub follows: Vec<u64>,
    /// The segments that it was merged from.
    pub replaces: Vec<SegmentName>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Front {
    pub lineage: Lineage,
    pub body_hash: Hash,
    body_length: u32,
}

#[derive(Clone, Debug)]
pub struct Segment {
    pub name: SegmentName,
    pub front: Front,
}

impl Segment {
    pub fn body_span(&self, storage: &Storage) -> Span {
        self.name.place(storage).span(self.name.head_length.into(), self.front.body_length as usize)
    }

    pub fn size(&self) -> u64 {
        u64::from(self.name.head_length) + u64::from(self.front.body_length)
    }
}

fn compress(value: &impl Serialize) -> Option<Bytes> {
    let plain = Some(sealed::encode(value)).filter(|plain| plain.len() <= REMOTE_INDEX_BYTES)?;
    zstd::bulk::compress(&plain, ZSTD_LEVEL).ok().map(Bytes::from)
}

pub fn decompress<T: DeserializeOwned>(stored: &[u8]) -> Option<T> {
    let length = usize::try_from(zstd::zstd_safe::get_frame_content_size(stored).ok()??).ok()?;
    let plain = zstd::bulk::decompress(stored, length.min(REMOTE_INDEX_BYTES)).ok()?;
    postcard::from_bytes(&plain).ok()
}

/// A segment and its two halves.
pub type Encoded = (Segment, [Bytes; 2]);

/// `None` if it is too large to be read again.
pub fn encode(generation: u64, lineage: Lineage, ledgers: Vec<Ledger>) -> Option<Encoded> {
    let Ledger { mut head, body } = Ledger::united(ledgers);
    head.writes.insert(lineage.write);
    let body = compress(&body)?;
    let front = Front { lineage, body_hash: Hash::of(&body), body_length: body.len() as u32 };
    let head = compress(&(&front, head))?;
    let name = SegmentName { generation, head_hash: Hash::of(&head), head_length: head.len() as u32 };
    Some((Segment { name, front }, [head, body]))
}
