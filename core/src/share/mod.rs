//! Sharing through object storage.
//!
//! A remote holds only immutable objects, each named by its content, so any number of stores can
//! push at once with no lock. Data goes first, and the record or list that refers to it last.

pub mod import;
mod ledger;
mod pull;
mod push;
mod remote;
mod versions;

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use displaydoc::Display;
use serde::Serialize;

pub use self::{
    pull::{mend, pull},
    push::{Push, push},
    remote::Remote,
};
use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        hash::Hash,
    },
    snapshot::tree::TreeError,
    stash::{Record, StashError, StashId, lookup},
};

#[derive(Debug, Display)]
pub enum ShareError {
    #[displaydoc("{0}")]
    Stash(StashError),
    #[displaydoc("cannot use the remote: {0}")]
    Remote(IoError),
    #[displaydoc("nothing has been pushed to this remote; check its address")]
    Empty,
    #[displaydoc(
        "the remote has format {0}, which is newer than this cairn; upgrade cairn. Nothing was changed"
    )]
    NewerFormat(u64),
    #[displaydoc("the remote's format.json is damaged, or is not cairn's; check its address")]
    DamagedMarker,
    #[displaydoc(
        "the remote's {0} is damaged; delete it there, and push again from a store that has the content"
    )]
    DamagedObject(String),
    #[displaydoc(
        "content {0} is damaged or missing on the remote; run `cairn push --repair` in a store that has it"
    )]
    LostThere(Hash),
    #[displaydoc("the secret scan flagged it; push it with --allow-secrets if that is safe")]
    Secrets,
    #[displaydoc("an undo stash belongs to one machine, and is never shared")]
    Undo,
    #[displaydoc("the two sides have other content under this id, so neither was changed")]
    OtherContent,
    #[displaydoc("its record does not agree with its tree")]
    FalseRecord,
    #[displaydoc("there is no subject {0:?} to carry")]
    NoSuchSubject(String),
}

wraps!(ShareError: Stash(StashError));

impl ShareError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Stash(error) => error.kind(),
            Self::Remote(cause) => cause.into(),
            Self::Empty | Self::NoSuchSubject(_) => ErrorKind::NotFound,
            Self::NewerFormat(_) => ErrorKind::NewerFormat,
            Self::DamagedMarker | Self::DamagedObject(_) | Self::LostThere(_) | Self::FalseRecord => {
                ErrorKind::Damaged
            }
            Self::Secrets | Self::Undo => ErrorKind::Refused,
            Self::OtherContent => ErrorKind::Conflict,
        }
    }
}

crate::stash::through_stash_error!(ShareError: IoError, Error, TreeError);

type Result<T> = core::result::Result<T, ShareError>;

/// What to carry. Nothing chosen means everything.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub stashes: Vec<String>,
    pub tags: Vec<String>,
    pub subjects: Vec<String>,
    pub is_dry_run: bool,
}

impl Choice {
    fn is_everything(&self) -> bool {
        self.stashes.is_empty() && self.tags.is_empty() && self.subjects.is_empty()
    }

    /// Each chosen record, oldest first, and whether it was named.
    fn among<'a>(&self, records: &'a [alloc::rc::Rc<Record>]) -> Result<Vec<(&'a Record, bool)>> {
        let named: Vec<_> = self
            .stashes
            .iter()
            .map(|name| lookup::pick(records, name))
            .collect::<core::result::Result<_, _>>()?;
        let all =
            records.iter().rev().map(|record| (&**record, named.iter().any(|named| named.id == record.id)));
        Ok(all
            .filter(|(record, is_named)| {
                *is_named || self.is_everything() || self.tags.iter().any(|tag| record.has_tag(tag))
            })
            .collect())
    }
}

/// What a push or a pull did, or would do.
#[derive(Debug, Default, Serialize)]
pub struct Transfer {
    /// New on the other side.
    pub stashes: Vec<StashId>,
    /// There already, with other tags or another expiry.
    pub relabelled: Vec<StashId>,
    pub blobs: usize,
    /// As stored, compressed. A dry run estimates it.
    pub bytes: u64,
    pub failed: Vec<Failure>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize)]
pub struct Failure {
    pub what: String,
    pub error: String,
}

impl Transfer {
    /// Notes a fault of one item, so that the others can go on. A fault of the whole is passed up.
    fn tolerate<T>(&mut self, what: impl ToString, outcome: Result<T>) -> Result<Option<T>> {
        let is_general = |cause: &Error| matches!(cause, Error::Store(_) | Error::Unreadable(..));
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error @ (ShareError::Remote(_) | ShareError::Stash(StashError::Tree(TreeError::Io(_))))) => {
                Err(error)
            }
            Err(ShareError::Stash(
                StashError::Store(cause) | StashError::Tree(TreeError::Unreadable { cause, .. }),
            )) if is_general(&cause) => Err(cause.into()),
            Err(error) => {
                self.failed.push(Failure { what: what.to_string(), error: error.to_string() });
                Ok(None)
            }
        }
    }
}
