//! Binary cache files that show their own damage: a checksum, then the value.
//!
//! The checksum is keyed by the kind of file, version included, so a file that another version of
//! cairn wrote reads as damaged and is rebuilt.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::engine::hash::Hash;

const SEAL_BYTES: usize = size_of::<Hash>();

/// Without a checksum.
pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("cached values are plain data")
}

pub fn seal(kind: &str, value: &impl Serialize) -> Vec<u8> {
    let body = encode(value);
    [&blake3::derive_key(kind, &body)[..], &body].concat()
}

pub fn unseal<'a, T: Deserialize<'a>>(kind: &str, bytes: &'a [u8]) -> Option<T> {
    let (checksum, body) = bytes.split_first_chunk::<SEAL_BYTES>()?;
    (blake3::derive_key(kind, body) == *checksum).then(|| postcard::from_bytes(body).ok())?
}
