//! Why a path is refused, or a file cannot be used. Paths are the caller's own, or relative to them.

use alloc::string::String;

use displaydoc::Display;

use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, STORE_FAILED, wraps},
        path::RelPath,
    },
    git::GitError,
    snapshot::tree::TreeError,
};

#[derive(Debug, Display)]
pub enum FileError {
    #[displaydoc(
        "this server was granted no directory; start it with `--root DIR`, or set `roots` in the config"
    )]
    NoGrant,
    #[displaydoc(
        "{0:?} is outside the granted directories, or leads outside through a symlink; grant it with `--root DIR`"
    )]
    Outside(String),
    #[displaydoc("there is no {typed:?} to use, but one that looks the same; copy this: {actual}")]
    SpeltOtherwise { typed: String, actual: String },
    #[displaydoc(
        "{0:?} is, contains or lies in cairn's store or configuration; name a directory beside them"
    )]
    Protected(String),
    #[displaydoc("{0:?} is not a path: it is empty or holds a NUL")]
    Malformed(String),
    #[displaydoc("{0:?} leads through too many symlinks")]
    SymlinkLoop(String),
    #[displaydoc("cannot use {0:?}: {1}")]
    Unusable(String, IoError),
    #[displaydoc("{0:?} is not a directory")]
    NotADirectory(String),
    #[displaydoc("{0:?} is a FIFO, socket or device; only files and directories can be saved")]
    Special(String),
    #[displaydoc("cannot read {0:?}: {1}; make it readable, or leave it out with `exclude`")]
    Unreadable(RelPath, IoError),
    #[displaydoc("cannot read the directory: {0}; make it readable")]
    TopUnreadable(IoError),
    #[displaydoc("{0:?} is too large for a file of ignore rules; shorten it")]
    RulesTooLarge(RelPath),
    #[displaydoc("cannot tell what git would ignore in {0:?}: {1}; `git status` may say more")]
    Git(String, GitError),
    #[displaydoc("{STORE_FAILED}: {0}")]
    Store(IoError),
    #[displaydoc("{0}")]
    Content(Error),
    #[displaydoc("{0}")]
    Tree(TreeError),
}

wraps!(FileError: Store(IoError), Content(Error), Tree(TreeError));

impl FileError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unusable(_, cause)
            | Self::Unreadable(_, cause)
            | Self::TopUnreadable(cause)
            | Self::Store(cause) => cause.into(),
            Self::Git(_, GitError::Unreadable(cause)) => cause.into(),
            Self::Content(error) => error.kind(),
            Self::Tree(error) => error.kind(),
            Self::SpeltOtherwise { .. } => ErrorKind::NotFound,
            Self::NoGrant | Self::Outside(_) | Self::Protected(_) => ErrorKind::Refused,
            Self::Malformed(_)
            | Self::SymlinkLoop(_)
            | Self::NotADirectory(_)
            | Self::Special(_)
            | Self::Git(..)
            | Self::RulesTooLarge(_) => ErrorKind::Invalid,
        }
    }
}
