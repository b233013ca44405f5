//! Blobs by hash: the loose ones, and the one namespace that they share with packed content.

mod blob;
pub mod download;
pub mod listing;
pub mod loose;
mod loose_file;
pub mod picture;

pub use self::{
    blob::{Blob, Reader},
    loose_file::CheckedBlobs,
};
