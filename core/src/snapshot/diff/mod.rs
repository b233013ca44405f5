//! How two versions of some files differ: renames and patches.

pub mod compare;
mod patches;
pub mod renames;

pub use self::patches::{Binaries, Cursor, FileChange, LeftOut, LineCounts, PatchPage, Side};
pub use crate::content::text::patch::Omission;

type Result<T> = core::result::Result<T, super::directory::FileError>;

/// The result of a three-way merge, unless both sides changed it and not alike.
pub fn one_sided<T: PartialEq>([base, ours, theirs]: [T; 3]) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || ours == theirs).then_some(ours) }
}
