//! Content as text: lines, matches, differences and merges.

pub mod aligned;
mod binary_patch;
mod blocks;
pub mod changes;
pub mod escapes;
pub mod grep;
mod line_range;
mod lines;
pub mod merge;
pub mod paint;
pub mod patch;
mod pattern;
pub mod preview;
pub mod syntax;
mod timestamps;
pub mod trace;

pub use self::{
    blocks::{BlockCutter, Blocks, TextBlock},
    escapes::strip_colours,
    line_range::LineRange,
    lines::{Line, Lines, Style},
    pattern::{Pattern, sift},
    timestamps::without_timestamp,
};
