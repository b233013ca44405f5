//! Immutable pack files: deduplicated, compressed content named by its BLAKE3 hash.

mod batches;
mod blocks;
mod catalog;
mod content;
mod fetch;
pub mod format;
pub mod index;
pub mod merge;
mod reader;
pub mod recipe;
mod regroup;
mod repack;
mod segment;
mod sink;
mod unpack;
mod unstored;
mod uploader;
pub mod verify;
mod view;
mod writer;

pub use self::{
    batches::Batch,
    catalog::{BlockId, HashSet, Pack, PackFile, pack_directory, pack_file, read_indexes},
    content::{Chunks, Content, Position, Seek},
    fetch::{Fetch, Stream, Wanted},
    format::{Form, Object, Role},
    reader::{AllPacks, Fault, Packs},
    repack::repack,
    sink::{BlobWriter, Sink},
    unstored::UnstoredTrees,
    uploader::Uploader,
    view::LastView,
    writer::{PackWriter, Written},
};
