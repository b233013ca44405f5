//! Reading a blob, loose or packed: its type, what it holds, its lines, its digest, its secrets, its picture.

mod blob;
pub mod command;
pub mod detect;
pub mod digest;
pub mod download;
mod loose_file;
pub mod picture;
mod pieces;
pub mod secrets;
pub mod text;
pub mod view;

pub use self::{
    blob::{Blob, Reader},
    loose_file::CheckedBlobs,
    pieces::Pieces,
};
