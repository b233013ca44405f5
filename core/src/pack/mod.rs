//! Immutable pack files: deduplicated, compressed content named by its BLAKE3 hash.

mod catalog;
mod content;
pub mod format;
mod reader;
pub mod recipe;
mod writer;

pub use self::{
    catalog::{BlockId, Pack, pack_file},
    content::{Chunks, Content, Position, Seek},
    format::{Form, Object},
    reader::{Fault, Fetched, Packs, Stream, Wanted},
    writer::{HashSet, PackWriter, Role},
};
