//! What can go wrong with the store, its blobs and their revisions.
//!
//! Each message names the cause and the way out, and none holds a path of the server. Those that
//! fjs also has begin with its words, which its clients match.

use alloc::{boxed::Box, string::String};

use displaydoc::Display;
use serde::{Deserialize, Serialize};

use super::{
    effect::IoError,
    hash::Hash,
    limits::{DOWNLOAD_BYTES, INLINE_BYTES, JSON_DEPTH},
};

pub type Result<T> = core::result::Result<T, Error>;

/// What sort of failure an error is, for code that must tell them apart without reading its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ErrorKind {
    /// The request is malformed, is over a limit, or does not suit what it names.
    Invalid,
    /// The settings or a guard forbid it.
    Refused,
    /// What the request names is not there.
    NotFound,
    /// Things are no longer as the request assumes, or cannot be reconciled.
    Conflict,
    /// Something that the store or the remote should hold is missing or corrupt.
    Damaged,
    NewerFormat,
    NoSpace,
    /// Any other failure of the disk, the network or a service.
    Io,
    Cancelled,
    /// The error of a tool that is not cairn's own.
    Other,
}

impl From<&IoError> for ErrorKind {
    fn from(error: &IoError) -> Self {
        match error {
            IoError::NoSpace => Self::NoSpace,
            IoError::Cancelled => Self::Cancelled,
            _ => Self::Io,
        }
    }
}

/// Lets `?` put errors into these variants of an enum. Each is converted to what its variant holds.
macro_rules! wraps {
    ($target:ty: $($variant:ident($($error:ty),+)),*) => {$($(
        impl From<$error> for $target {
            fn from(error: $error) -> Self {
                Self::$variant(error.into())
            }
        }
    )+)*};
}

pub(crate) use wraps;

pub const STORE_FAILED: &str = "io error in the store";
const HASH_SHAPE: &str = "a hash is 52 letters and digits, as cas_add returns it";
const MEND: &str = "store the same content again to mend it; `cairn verify` lists all damage";

#[derive(Debug, Display)]
pub enum Error {
    #[displaydoc(
        "the store has format {found}, and this cairn reads up to {known}; upgrade cairn. Nothing was changed"
    )]
    NewerFormat { found: u64, known: u64 },
    #[displaydoc("the store's marker, _cairn/format.json, is damaged; `cairn verify --repair` rewrites it")]
    DamagedMarker,
    #[displaydoc(
        "the record of a timeline or a run is damaged; `cairn verify --repair` sets it aside, and a timeline then starts anew"
    )]
    DamagedLog,
    #[displaydoc("nothing was changed, because {0} belongs to another project; change it there")]
    OfAnotherProject(String),
    #[displaydoc("{0}; the store's things have not all reached their projects, so try again")]
    Unsettled(String),
    #[displaydoc(
        "this store has an earlier format, which does not keep projects apart, and a read-only server cannot upgrade it; \
         run `cairn list` once, or start the server with --all-projects"
    )]
    NotUpgraded,
    #[displaydoc("{STORE_FAILED}: {0}")]
    Store(IoError),
    #[displaydoc("cannot read the input: {0}")]
    Input(IoError),
    #[displaydoc("cannot write the output: {0}")]
    Output(IoError),
    #[displaydoc(
        "the download is over the limit of {DOWNLOAD_BYTES} bytes; fetch it yourself and run `cairn cas add <path>`"
    )]
    DownloadTooLarge,

    #[displaydoc("invalid cBase32 hash: {0}; {HASH_SHAPE}")]
    InvalidHash(String),
    #[displaydoc("no such hash: {0}")]
    NoSuchHash(String),
    #[displaydoc("no such hash: {0}; give all of one, or at least its first 8 characters")]
    NoSuchPrefix(String),
    #[displaydoc("{0:?} begins several hashes; give more of one: {1}")]
    AmbiguousHash(String, String),
    #[displaydoc("content {0} is missing from the store; {MEND}")]
    ContentMissing(Hash),
    #[displaydoc("content {0} is damaged; {MEND}")]
    Damaged(Hash),
    #[displaydoc(
        "content {0} is damaged or missing on the remote. If that was vacuumed just now, try again; otherwise run `cairn push --repair` in a store that has it"
    )]
    LostOnRemote(Hash),
    #[displaydoc("content {0} is unreadable: {1}")]
    Unreadable(Hash, IoError),
    #[displaydoc("{0} is in no readable pack, but a damaged one may hold it; run `cairn verify --repair`")]
    MaybeInDamagedPack(Hash),
    #[displaydoc(
        "blob {0} is damaged, and may be a revision; add it again, or remove it with `cairn cas rm`"
    )]
    MaybeRevision(Hash),
    #[displaydoc("part of the snapshot {0} is gone from the store; save that directory again")]
    SnapshotIncomplete(Hash),
    #[displaydoc("blob {0} was changed while it was read; run `cairn verify`")]
    ChangedWhileRead(Hash),
    #[displaydoc("no loose blob has the hash {0}; a stashed file goes when its stash is dropped")]
    NotLoose(Hash),
    #[displaydoc("{hash} stays, because revision {revision} names it; remove that revision first")]
    NamedByRevision { hash: Hash, revision: Hash },

    #[displaydoc("invalid hash: {0}; {HASH_SHAPE}")]
    InvalidRevisionHash(String),
    #[displaydoc("revision not found: {0}")]
    RevisionNotFound(String),
    #[displaydoc("failed to read revision: {0}; {1}")]
    RevisionUnreadable(String, Box<Error>),
    #[displaydoc("not a revision blob: {0}; cas_get reads any blob")]
    NotARevision(String),
    #[displaydoc("invalid parent hash: {0}; {HASH_SHAPE}")]
    InvalidParent(String),
    #[displaydoc("parent is not a revision blob: {0}; evo_head gives a subject's newest revisions")]
    ParentIsNoRevision(String),
    #[displaydoc("subject is required unless there is exactly one parent")]
    SubjectRequired,
    #[displaydoc("parent belongs to a different subject ({theirs}), expected {subject}")]
    ForeignParent { theirs: String, subject: String },
    #[displaydoc("snapshot is required when there are several parents; give `snapshot` or `content`")]
    SnapshotRequired,
    #[displaydoc("subject must be a valid hash when there is no parent, `snapshot` or `content`: {0}")]
    SubjectIsNoHash(String),
    #[displaydoc("snapshot is not a valid hash: {0}; to store text, pass it as `content`")]
    InvalidSnapshot(String),
    #[displaydoc("lock reference is not a valid hash: {0}")]
    InvalidLockReference(String),
    #[displaydoc("lock value for {keys} is not a valid hash: {value}")]
    InvalidLockValue { keys: String, value: String },
    #[displaydoc(
        "its lock nests deeper than {JSON_DEPTH} levels; cas_get returns the revision as it is stored"
    )]
    LockTooDeep,
    #[displaydoc("generation must be a non-negative safe integer: {0}")]
    GenerationTooLarge(u64),
    #[displaydoc(
        "revision too large to encode ({0} bytes, limit {INLINE_BYTES} bytes); store a large lock as a blob and give its hash"
    )]
    RevisionTooLarge(usize),
    #[displaydoc("failed to write revision to CAS: {0}")]
    RevisionNotWritten(IoError),
    #[displaydoc(
        "the heads are not those in `expect_heads`, so nothing was added; build on the current heads: [{0}]"
    )]
    HeadsMoved(String),
}

wraps!(Error: Store(IoError));

impl Error {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Store(cause)
            | Self::Input(cause)
            | Self::Output(cause)
            | Self::Unreadable(_, cause)
            | Self::RevisionNotWritten(cause) => cause.into(),
            Self::RevisionUnreadable(_, cause) => cause.kind(),
            Self::OfAnotherProject(_) | Self::NotUpgraded => ErrorKind::Refused,
            Self::NewerFormat { .. } => ErrorKind::NewerFormat,
            Self::Unsettled(_) => ErrorKind::Io,
            Self::DamagedMarker
            | Self::DamagedLog
            | Self::ContentMissing(_)
            | Self::Damaged(_)
            | Self::LostOnRemote(_)
            | Self::MaybeInDamagedPack(_)
            | Self::MaybeRevision(_)
            | Self::ChangedWhileRead(_) => ErrorKind::Damaged,
            Self::NoSuchHash(_)
            | Self::NoSuchPrefix(_)
            | Self::SnapshotIncomplete(_)
            | Self::NotLoose(_)
            | Self::RevisionNotFound(_) => ErrorKind::NotFound,
            Self::NamedByRevision { .. } | Self::HeadsMoved(_) => ErrorKind::Conflict,
            Self::DownloadTooLarge
            | Self::InvalidHash(_)
            | Self::AmbiguousHash(..)
            | Self::InvalidRevisionHash(_)
            | Self::NotARevision(_)
            | Self::InvalidParent(_)
            | Self::ParentIsNoRevision(_)
            | Self::SubjectRequired
            | Self::ForeignParent { .. }
            | Self::SnapshotRequired
            | Self::SubjectIsNoHash(_)
            | Self::InvalidSnapshot(_)
            | Self::InvalidLockReference(_)
            | Self::InvalidLockValue { .. }
            | Self::LockTooDeep
            | Self::GenerationTooLarge(_)
            | Self::RevisionTooLarge(_) => ErrorKind::Invalid,
        }
    }
}
