//! Directories as Merkle trees in packs.

mod listing;
mod node;

pub use self::{
    listing::{Listing, Selection, TreeError, children, find, read_tree},
    node::{Entry, Node, decode, encode, is_tree},
};
