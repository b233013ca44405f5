//! Files that show their own damage: records in JSON, and binary cache files.
//!
//! A cache file is a checksum, then the value. The checksum is keyed by the kind of file, version included, so a file that another version of
//! cairn wrote reads as damaged and is rebuilt.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::engine::{hash::Hash, json, limits::MIB};

pub const SEAL_BYTES: usize = size_of::<Hash>();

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

/// The most that is read of a record.
pub const RECORD_BYTES: usize = 64 * MIB;

/// A record: a line of JSON, and a line with its hash.
pub fn to_checked_line(value: &impl Serialize) -> String {
    let line = json::to_string(value);
    format!("{line}\n{}\n", Hash::of(line.as_bytes()))
}

pub fn from_checked_line<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (line, checksum) = str::from_utf8(bytes).ok()?.strip_suffix('\n')?.split_once('\n')?;
    serde_json::from_str(line).ok().filter(|_| Hash::of(line.as_bytes()).to_string() == checksum)
}
