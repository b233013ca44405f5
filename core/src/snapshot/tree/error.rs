use displaydoc::Display;

use crate::engine::{
    effect::IoError,
    error::{Error, ErrorKind, STORE_FAILED, wraps},
    hash::Hash,
    path::RelPath,
};

#[derive(Debug, Display)]
pub enum TreeError {
    #[displaydoc("cannot read the directory {path:?} of the stash: {cause}")]
    Unreadable { path: RelPath, cause: Error },
    #[displaydoc(
        "{0} is not a directory tree; give a stash's `content_hash`, or a revision whose snapshot is one"
    )]
    NotATree(Hash),
    #[displaydoc("tree {0} repeats its directories far more often than a real one does, and is refused")]
    Explodes(Hash),
    #[displaydoc("the stash has no {0:?}; fcheap_info lists its files")]
    NoSuchPath(RelPath),
    #[displaydoc("the stash has no {typed:?}, but one that looks the same; copy this: {stored}")]
    SpeltOtherwise { typed: RelPath, stored: RelPath },
    #[displaydoc("{STORE_FAILED}: {0}")]
    Io(IoError),
}

wraps!(TreeError: Io(IoError));

impl TreeError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unreadable { cause, .. } => cause.kind(),
            Self::Io(cause) => cause.into(),
            Self::NoSuchPath(_) | Self::SpeltOtherwise { .. } => ErrorKind::NotFound,
            Self::NotATree(_) | Self::Explodes(_) => ErrorKind::Invalid,
        }
    }
}
