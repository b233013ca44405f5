//! The words that the engine has for a watcher of directories.

use alloc::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::engine::path::RelPath;

/// A moment in the life of one watcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub watcher: u64,
    /// How many changes it had heard of.
    pub changes: u64,
}

/// What a watcher has heard, once it has caught up with all that happened before it was asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heard {
    /// To be given with the next question.
    pub token: Token,
    /// From the top. Each stands for all below it. `None` if it cannot vouch that these are all.
    pub paths: Option<BTreeSet<RelPath>>,
}
