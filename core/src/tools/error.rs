//! The one error that operations end with.

use alloc::{
    format,
    string::{String, ToString},
};
use core::fmt;

use crate::{
    content::{download::DownloadError, picture::PictureError},
    engine::{
        effect::IoError,
        error::{Error, ErrorKind},
    },
    kept::KeptError,
    notes::merge::MergeError,
    runs::RunError,
    search::SearchError,
    share::{ShareError, import::ImportError},
    snapshot::{directory::FileError, tree::TreeError},
    stash::StashError,
    timeline::TimelineError,
    upkeep::UpkeepError,
};

/// Why an operation failed, in words for its caller. Any error converts into one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolError {
    kind: ErrorKind,
    message: String,
}

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Other, message)
    }

    #[doc(hidden)]
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of(kind: ErrorKind, message: impl Into<String>) -> Self {
        // Whichever step it met, that step did not fail.
        Self { kind, message: if kind == ErrorKind::Cancelled { "cancelled".into() } else { message.into() } }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::of(ErrorKind::Invalid, message)
    }

    pub(crate) fn invalid_arguments(why: impl fmt::Display) -> Self {
        Self::invalid(format!("invalid arguments: {why}"))
    }

    /// `?` would take an [`IoError`] for any other error, and lose its kind.
    pub(crate) fn io(error: IoError) -> Self {
        Self::of((&error).into(), error.to_string())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl<E: core::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self::new(error.to_string())
    }
}

/// These do not implement `core::error::Error`, since the conversion above would then be theirs too.
macro_rules! keeps_its_kind {
    ($($error:ty),*) => {$(
        impl From<$error> for ToolError {
            fn from(error: $error) -> Self {
                Self::of(error.kind(), error.to_string())
            }
        }
    )*};
}

keeps_its_kind! {
    DownloadError, Error, FileError, ImportError, KeptError, RunError, UpkeepError, MergeError, PictureError, SearchError, ShareError, StashError,
    TimelineError, TreeError
}
