//! The words that the engine has for a full-text index.

use alloc::{string::String, vec::Vec};

use serde::{Deserialize, Serialize};

/// One of the store's full-text indexes. It is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexName(pub String);

/// Where a passage lies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extent {
    /// The engine's number for the document.
    pub key: u64,
    /// The first byte.
    pub offset: u64,
    /// In bytes.
    pub length: u64,
    /// The line that it starts on.
    pub line: u64,
}

/// What an index holds and scores.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage {
    /// It comes back from a search.
    pub extent: Extent,
    /// Each is followed by a space, and is indexed exactly as it is.
    pub terms: String,
}

/// All that an index holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// It changes whenever the content does.
    pub version: u64,
    /// In any order.
    pub extents: Vec<Extent>,
}

/// The answer to a search.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores {
    /// The best passages by BM25, in any order.
    pub passages: Vec<(Extent, f32)>,
    /// How many passages hold each term of the query.
    pub frequencies: Vec<u64>,
}
