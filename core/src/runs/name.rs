//! A run's id, and the name of its file, which holds all that it is looked up by.

use alloc::{format, string::String, vec::Vec};
use core::fmt;

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::engine::{hash::Hash, path::RelPath};

/// `run-` and ten hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(u64);

impl RunId {
    const DIGITS: usize = 10;

    /// The same seed gives the same id.
    pub fn from_seed(seed: &[u8]) -> Self {
        Self(u64::from_le_bytes(Hash::of(seed).prefix()) >> (64 - 4 * Self::DIGITS))
    }

    /// True of one id in `count`.
    pub fn is_one_in(self, count: u64) -> bool {
        self.0.is_multiple_of(count)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let digits = text.strip_prefix("run-").filter(|digits| digits.len() == Self::DIGITS)?;
        u64::from_str_radix(digits, 16).ok().map(Self)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "run-{:01$x}", self.0, Self::DIGITS)
    }
}

impl Serialize for RunId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub at: Timestamp,
    /// The key of the worktree's or the directory's path.
    pub place: String,
    pub command: String,
    pub id: RunId,
}

fn key(bytes: &[u8]) -> String {
    format!("{:.12}", Hash::of(bytes))
}

pub fn place_key(top: &RelPath) -> String {
    key(top.as_bytes())
}

impl Name {
    pub fn new(at: Timestamp, top: &RelPath, command: &str, id: RunId) -> Self {
        Self { at, place: place_key(top), command: key(command.as_bytes()), id }
    }

    pub fn parse(file: &[u8]) -> Option<Self> {
        let parts = Vec::from_iter(str::from_utf8(file).ok()?.split('.'));
        let [at, place, command, id] = parts[..] else { return None };
        let at = Timestamp::from_nanosecond(at.parse().ok()?).ok()?;
        Some(Self { at, place: place.into(), command: command.into(), id: RunId::parse(id)? })
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, place, command, id } = self;
        write!(f, "{}.{place}.{command}.{id}", at.as_nanosecond())
    }
}
