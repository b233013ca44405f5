//! Content as text: lines, matches, differences and merges.

mod binary_patch;
mod blocks;
mod colours;
pub mod grep;
mod lines;
pub mod merge;
pub mod patch;

pub use self::{
    blocks::{Blocks, TextBlock},
    colours::strip_colours,
    lines::{Line, Lines},
};
