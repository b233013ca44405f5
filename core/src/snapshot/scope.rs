use serde::{Deserialize, Serialize};

use crate::engine::hash::Hash;

/// What the tree stands for, and so what a restore may delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Directory,
    /// One file of a directory.
    File,
    /// What a restore replaced. `created` names the list of the paths that it made, each ending in a NUL.
    Undo {
        created: Hash,
    },
}
