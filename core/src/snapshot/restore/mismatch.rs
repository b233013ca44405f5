//! What a restore could not do.

use alloc::string::{String, ToString};

use displaydoc::Display;

use crate::engine::{effect::IoError, path::RelPath};

/// A path that is not as the stash has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mismatch {
    pub path: RelPath,
    pub why: Why,
}

#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    #[displaydoc("missing")]
    Missing,
    #[displaydoc("size mismatch")]
    SizeMismatch,
    #[displaydoc("hash mismatch")]
    HashMismatch,
    #[displaydoc("unsupported file type")]
    Special,
    #[displaydoc("a directory in its place holds files that a restore may not delete")]
    Occupied,
    #[displaydoc("the file system takes its name for another")]
    NameTaken,
    #[displaydoc("what is there cannot be read, and so could not be brought back by an undo")]
    Unreadable,
    #[displaydoc("cannot be written: {0}")]
    Unwritable(String),
    #[displaydoc("another file of this SQLite database cannot be restored")]
    PartOfDatabase,
}

impl Why {
    /// `None` unless the change was refused whole, for a reason that lies with its path alone.
    pub fn of_refusal(error: &IoError) -> Option<Self> {
        match error {
            IoError::AlreadyExists => Some(Self::NameTaken),
            IoError::NotEmpty => Some(Self::Occupied),
            IoError::PermissionDenied | IoError::ReadOnly | IoError::BadName | IoError::Busy => {
                Some(Self::Unwritable(error.to_string()))
            }
            _ => None,
        }
    }
}

impl Mismatch {
    pub fn describe(&self) -> String {
        alloc::format!("{} ({})", self.path, self.why)
    }
}
