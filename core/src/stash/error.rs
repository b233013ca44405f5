//! What can go wrong with a stash.

use alloc::{boxed::Box, string::String};

use displaydoc::Display;

use super::StashId;
use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        limits::{CUSTOM_BYTES, LABEL_BYTES, PATHS_PER_CALL},
    },
    snapshot::{directory::FileError, restore::RestoreError, tree::TreeError},
};

pub type Result<T> = core::result::Result<T, StashError>;

#[derive(Debug, Display)]
pub enum StashError {
    #[displaydoc("{0}")]
    Store(Error),
    #[displaydoc("{0}")]
    File(FileError),
    #[displaydoc("{0}")]
    Tree(TreeError),
    #[displaydoc("invalid stash id: {0:?}; give an `id` as fcheap_list or `cairn list` shows it")]
    InvalidId(String),
    #[displaydoc("stash not found: {0}; fcheap_list and `cairn list` show what there is")]
    NotFound(String),
    #[displaydoc(
        "stash not found: {0}; drop takes an id from fcheap_list or `cairn list`, or its start, and never a name or `latest`"
    )]
    NoSuchId(String),
    #[displaydoc(
        "stash not found: {0}; REMOTE:STASH takes a name from `remotes` in the config, and only reads. To label or search a remote's stash, pull it"
    )]
    NotHere(String),
    #[displaydoc("{0:?} begins {1} stash ids; give more of it, such as: {2}")]
    Ambiguous(String, usize, String),
    #[displaydoc(
        "the record of stash {0} is damaged; mend it with `cairn verify --repair --from REMOTE`, or drop the stash"
    )]
    DamagedRecord(StashId),
    #[displaydoc(
        "invalid time {0:?}; give a duration (90m, 1h30m, 7d, 2w, 7 days), a date (2027-01-31) or a time (2027-01-31T12:00:00Z)"
    )]
    InvalidTime(String),
    #[displaydoc("{0:?} could mean minutes or months; write `min` for minutes, or give days, as in 30d")]
    AmbiguousTime(String),
    #[displaydoc("{0} is already past; give a later date, or a duration such as 7d")]
    PastDate(String),
    #[displaydoc(
        "a stash's name, tags, tool and source may hold {LABEL_BYTES} bytes together; put longer text in a file"
    )]
    LabelsTooLong,
    #[displaydoc(
        "a stash's custom fields and source path may hold {CUSTOM_BYTES} bytes together; shorten them in its manifest"
    )]
    CustomTooLong,
    #[displaydoc("an argument may list {PATHS_PER_CALL} paths or patterns; name their directories instead")]
    TooManyPaths,
    #[displaydoc("{0:?} is not a path inside the stash; give one as fcheap_info lists it, without `..`")]
    InvalidPath(String),
    #[displaydoc("nothing was saved, because `fail_on_secrets` is set and the scan found {count}: {listed}")]
    Secrets { count: u64, listed: String },
    #[displaydoc("{0}")]
    Restore(RestoreError),
    #[displaydoc(
        "nothing was restored, because {name:?} is a stash of {source:?}, and would overwrite or delete files in {target:?}; if that is what you want, give its id: {id}"
    )]
    OtherProject { name: String, source: String, target: String, id: StashId },
    #[displaydoc(
        "nothing was restored, because {name} is a checkpoint of another directory, and would overwrite or delete files in {target:?}; if that is what you want, tag it, and give the id of that stash"
    )]
    OtherProjectsCheckpoint { name: String, target: String },
    #[displaydoc("{0}, and restoring {1} brings back the old ones")]
    Undoable(Box<RestoreError>, StashId),
}

wraps!(StashError: Store(Error, IoError), File(FileError), Tree(TreeError), Restore(RestoreError));

impl StashError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(error) => error.kind(),
            Self::File(error) => error.kind(),
            Self::Tree(error) => error.kind(),
            Self::Restore(error) => error.kind(),
            Self::Undoable(error, _) => error.kind(),
            Self::NotFound(_) | Self::NoSuchId(_) | Self::NotHere(_) => ErrorKind::NotFound,
            Self::DamagedRecord(_) => ErrorKind::Damaged,
            Self::Secrets { .. } | Self::OtherProject { .. } | Self::OtherProjectsCheckpoint { .. } => {
                ErrorKind::Refused
            }
            Self::InvalidId(_)
            | Self::Ambiguous(..)
            | Self::InvalidTime(_)
            | Self::AmbiguousTime(_)
            | Self::PastDate(_)
            | Self::LabelsTooLong
            | Self::CustomTooLong
            | Self::TooManyPaths
            | Self::InvalidPath(_) => ErrorKind::Invalid,
        }
    }
}
