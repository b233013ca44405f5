//! Immutable pack files: deduplicated, compressed content named by its BLAKE3 hash.

mod batches;
mod catalog;
mod content;
pub mod format;
mod reader;
pub mod recipe;
mod sink;
mod uploader;
mod writer;

pub use self::{
    batches::Batch,
    catalog::{BlockId, Pack, pack_file},
    content::{Chunks, Content, Position, Seek},
    format::{Form, Object},
    reader::{Fault, Fetch, Packs, Stream, Wanted},
    sink::{Pouring, Sink},
    uploader::Uploader,
    writer::{HashSet, PackWriter, Role, Written},
};
