//! Directories as Merkle trees in packs, read and written as streams.
//!
//! Every stream ascends by the bytes of its paths: `a`, `a.c`, `a/b`. So an entry comes after its directory.

mod builder;
mod cursor;
mod descent;
mod diff;
mod editor;
mod error;
mod node;
mod read;
mod selection;

pub use self::{
    builder::{Builder, Built, Totals},
    cursor::{Cursor, Follower, Row, SideBySide},
    descent::{Descent, Next},
    diff::{Diff, Difference},
    editor::Editor,
    error::TreeError,
    node::{Entry, Node, decode, encode},
    read::{Expansion, TreeRequest, children, find, find_as_typed, read_tree},
    selection::{Selection, Unmet},
};
pub use crate::store::pack::format::is_tree;
