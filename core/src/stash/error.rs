//! What can go wrong with a stash.

use alloc::string::String;

use super::StashId;
use crate::{
    effect::IoError,
    error::Error,
    files::FileError,
    limits::{CUSTOM_BYTES, LABEL_BYTES, PATHS_PER_CALL},
    path::RelPath,
    tree::TreeError,
};

pub type Result<T> = core::result::Result<T, StashError>;

#[derive(Debug, thiserror::Error)]
pub enum StashError {
    #[error(transparent)]
    Store(#[from] Error),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Tree(#[from] TreeError),
    #[error("invalid stash id: {0:?}; give an `id` as fcheap_list or `cairn list` shows it")]
    InvalidId(String),
    #[error("stash not found: {0}; fcheap_list and `cairn list` show what there is")]
    NotFound(String),
    #[error(
        "stash not found: {0}; drop takes an id from `cairn list`, or its start, and never a name or `latest`"
    )]
    NoSuchId(String),
    #[error("{0:?} begins {1} stash ids; give more of it")]
    Ambiguous(String, usize),
    #[error(
        "the record of stash {0} is damaged; mend it with `cairn verify --repair --from REMOTE`, or drop the stash"
    )]
    DamagedRecord(StashId),
    #[error(
        "invalid time {0:?}; give a duration (90m, 1h30m, 7d, 2w, 7 days), a date (2027-01-31) or a time (2027-01-31T12:00:00Z)"
    )]
    InvalidTime(String),
    #[error("{0} is already past; give a later date, or a duration such as 7d")]
    PastDate(String),
    #[error(
        "a stash's name, tags, tool and source may hold {LABEL_BYTES} bytes together; put longer text in a file"
    )]
    LabelsTooLong,
    #[error(
        "a stash's custom fields and source path may hold {CUSTOM_BYTES} bytes together; shorten them in its manifest"
    )]
    CustomTooLong,
    #[error("an argument may list {PATHS_PER_CALL} paths or patterns; name their directories instead")]
    TooManyPaths,
    #[error("{0:?} is not a path inside the stash; give one as fcheap_info lists it, without `..`")]
    InvalidPath(String),
    #[error("the stash has no {0:?}; fcheap_info lists its files")]
    NoSuchPath(RelPath),
    #[error("nothing was saved, because `fail_on_secrets` is set and the scan found {count}: {listed}")]
    Secrets { count: u64, listed: String },
    #[error("nothing was restored, because {0:?} changed meanwhile; try again when it is left alone")]
    TargetChanged(RelPath),
    #[error("nothing was restored, because {0:?} cannot be written: {1}")]
    Unwritable(RelPath, IoError),
    #[error("the restore stopped at {path:?}: {cause}; each file is either old or new{}", undo_hint(.undo))]
    Interrupted { path: RelPath, cause: IoError, undo: Option<StashId> },
}

fn undo_hint(undo: &Option<StashId>) -> String {
    undo.iter().map(|id| alloc::format!(", and restoring {id} brings back the old ones")).collect()
}

impl From<IoError> for StashError {
    fn from(error: IoError) -> Self {
        Self::Store(error.into())
    }
}

/// Lets `?` turn these errors into an enum whose `Stash` variant holds a [`StashError`].
macro_rules! through_stash_error {
    ($target:ty: $($error:ty),*) => {$(
        impl From<$error> for $target {
            fn from(error: $error) -> Self {
                Self::Stash(error.into())
            }
        }
    )*};
}

pub(crate) use through_stash_error;
