//! Blobs by hash: the loose ones, and the one namespace that they share with packed content.

mod blob;
pub mod download;
pub mod listing;
pub mod loose;
pub mod picture;

pub use self::blob::{Blob, Reader};
