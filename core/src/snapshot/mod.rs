//! Directories into trees and back. It knows nothing of who keeps a tree, or why.

pub mod directory;
pub mod restore;
pub mod save;
pub mod scope;
pub mod tree;
