//! Large content as a list of chunks, cut where the content says so.
//!
//! The cuts are part of the format: equal content must always get an equal recipe, because a
//! recipe that is already stored is not written again.

use alloc::vec::Vec;

use bytes::{Buf, BufMut, Bytes};
use fastcdc::v2020::FastCDC;

use super::format::{Form, Object, take_array};
use crate::engine::{
    hash::Hash,
    limits::{KIB, MIB},
};

const CHUNK_MIN_BYTES: usize = 128 * KIB;
const CHUNK_AVERAGE_BYTES: usize = 256 * KIB;

/// Content up to this size is stored whole, so a chunk never has a recipe of its own.
pub const CHUNK_MAX_BYTES: usize = MIB;

const SEGMENT_MAX_PARTS: usize = 4096;

/// A chunk, or a segment that lists chunks. Its newlines are counted so that a line can be found
/// without reading what precedes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub hash: Hash,
    pub size: u64,
    pub newlines: u64,
}

impl Part {
    pub fn of(chunk: &[u8]) -> Self {
        Self { hash: Hash::of(chunk), size: chunk.len() as u64, newlines: count_newlines(chunk) }
    }
}

pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// Cuts `bytes` into chunks. Unless the content ends here, the last one is not final.
pub fn cut(bytes: &Bytes) -> Vec<Bytes> {
    let chunks = FastCDC::new(bytes, CHUNK_MIN_BYTES, CHUNK_AVERAGE_BYTES, CHUNK_MAX_BYTES);
    chunks.map(|chunk| bytes.slice(chunk.offset..chunk.offset + chunk.length)).collect()
}

/// The segments of some content, in order. Two levels keep every list short, so an edit rewrites
/// little and a reader holds little.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipe {
    pub segments: Vec<Part>,
}

impl Recipe {
    pub fn decode(object: &[u8]) -> Option<Self> {
        decode_parts(object.get(size_of::<Hash>()..)?).map(|segments| Self { segments })
    }

    pub fn size(&self) -> u64 {
        self.segments.iter().map(|segment| segment.size).sum()
    }
}

/// The chunks of `segment`, if `bytes` adds up to what the recipe says of it.
pub fn decode_segment(segment: Part, bytes: &[u8]) -> Option<Vec<Part>> {
    let chunks = decode_parts(bytes)?;
    let is_sound = chunks.iter().all(|chunk| chunk.size <= CHUNK_MAX_BYTES as u64);
    (is_sound && summary(segment.hash, &chunks) == segment).then_some(chunks)
}

fn summary(hash: Hash, parts: &[Part]) -> Part {
    Part {
        hash,
        size: parts.iter().map(|part| part.size).sum(),
        newlines: parts.iter().map(|part| part.newlines).sum(),
    }
}

fn decode_parts(mut bytes: &[u8]) -> Option<Vec<Part>> {
    let (mut parts, mut total) = (Vec::new(), 0i64);
    while !bytes.is_empty() {
        let hash = Hash(take_array(&mut bytes)?);
        let part = Part { hash, size: bytes.try_get_u64_le().ok()?, newlines: bytes.try_get_u64_le().ok()? };
        total =
            total.checked_add_unsigned(part.size).filter(|_| part.size > 0 && part.newlines <= part.size)?;
        parts.push(part);
    }
    Some(parts)
}

fn encode_parts(prefix: &[u8], parts: &[Part]) -> Bytes {
    let mut bytes = Vec::from(prefix);
    for part in parts {
        bytes.put_slice(&part.hash.0);
        bytes.put_u64_le(part.size);
        bytes.put_u64_le(part.newlines);
    }
    bytes.into()
}

/// Turns chunks into segments and a recipe as they arrive.
#[derive(Debug, Default)]
pub struct RecipeBuilder {
    open: Vec<Part>,
    segments: Vec<Part>,
}

impl RecipeBuilder {
    /// Returns the segment that this chunk closes. One chunk in 256 does, by its hash.
    pub fn push(&mut self, chunk: Part) -> Option<(Hash, Object)> {
        self.open.push(chunk);
        (chunk.hash.0[0] == 0 || self.open.len() == SEGMENT_MAX_PARTS).then(|| self.close_segment())
    }

    /// The objects that are still to be stored, the recipe last.
    pub fn finish(mut self, content: Hash) -> impl Iterator<Item = (Hash, Object)> {
        let segment = (!self.open.is_empty()).then(|| self.close_segment());
        let recipe = Object { form: Form::Recipe, bytes: encode_parts(&content.0, &self.segments) };
        segment.into_iter().chain([(content, recipe)])
    }

    fn close_segment(&mut self) -> (Hash, Object) {
        let chunks = core::mem::take(&mut self.open);
        let bytes = encode_parts(&[], &chunks);
        let hash = Hash::of(&bytes);
        self.segments.push(summary(hash, &chunks));
        (hash, Object::whole(bytes))
    }
}
