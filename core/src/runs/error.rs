//! What can go wrong with a run.

use alloc::string::String;

use displaydoc::Display;

use super::RunId;
use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
    },
    snapshot::{directory::FileError, tree::TreeError},
};

pub type Result<T> = core::result::Result<T, RunError>;

#[derive(Debug, Display)]
pub enum RunError {
    #[displaydoc("{0}")]
    File(FileError),
    #[displaydoc(
        "there is no run {0}. It may have expired, or have been run in a sandbox that let it into neither the store nor the project; `cairn runs` lists those that are kept"
    )]
    NoSuchRun(String),
    #[displaydoc("{0} is still running, or is being read; until then only reading and `digest` take it")]
    InUse(RunId),
    #[displaydoc(
        "{0} is not in the packs yet, and this process may not put it there; until then only reading and `digest` take it"
    )]
    NotPacked(RunId),
    #[displaydoc(
        "{0} lies outside the store, where a server may not remove it; run `cairn drop {0} --force`"
    )]
    OutOfReach(RunId),
}

wraps!(RunError: File(FileError, Error, IoError, TreeError));

impl RunError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::File(error) => error.kind(),
            Self::NoSuchRun(_) => ErrorKind::NotFound,
            Self::InUse(_) => ErrorKind::Conflict,
            Self::NotPacked(_) | Self::OutOfReach(_) => ErrorKind::Refused,
        }
    }
}
