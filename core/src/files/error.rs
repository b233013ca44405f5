//! Why a path is refused, or a file cannot be used. Paths are the caller's own, or relative to them.

use alloc::string::String;

use crate::{effect::IoError, error::Error, path::RelPath};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("this server was granted no directory; start it with `--root DIR`, or set `roots` in the config")]
    NoGrant,
    #[error(
        "{0:?} is outside the granted directories, or leads outside through a symlink; grant it with `--root DIR`"
    )]
    Outside(String),
    #[error("{0:?} is, contains or lies in cairn's store or configuration; name a directory beside them")]
    Protected(String),
    #[error("{0:?} is not a path: it is empty or holds a NUL")]
    Malformed(String),
    #[error("{0:?} leads through too many symlinks")]
    SymlinkLoop(String),
    #[error("cannot use {0:?}: {1}")]
    Unusable(String, IoError),
    #[error("{0:?} is not a directory")]
    NotADirectory(String),
    #[error("{0:?} is a FIFO, socket or device; only files and directories can be saved")]
    Special(String),
    #[error("cannot read {0:?}: {1}; make it readable, or leave it out with `exclude`")]
    Unreadable(RelPath, IoError),
    #[error("{0:?} is too large for a file of ignore rules; shorten it")]
    RulesTooLarge(RelPath),
    #[error("{}", Error::Store(.0.clone()))]
    Store(#[from] IoError),
}
