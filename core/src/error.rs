//! What can go wrong with the store, its blobs and their revisions.
//!
//! Each message names the cause and the way out, and none holds a path of the server. Those that
//! fjs also has begin with its words, which its clients match.

use alloc::{
    boxed::Box,
    string::{String, ToString},
    vec::Vec,
};

use crate::{
    effect::IoError,
    hash::Hash,
    limits::{DOWNLOAD_BYTES, INLINE_BYTES, JSON_DEPTH},
};

pub type Result<T> = core::result::Result<T, Error>;

const HASH_SHAPE: &str = "a hash is 52 letters and digits, as cas_add returns it";
const MEND: &str = "store the same content again to mend it; `cairn verify` lists all damage";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the store has format {found}, and this cairn reads up to {known}; upgrade cairn. Nothing was changed"
    )]
    NewerFormat { found: u64, known: u64 },
    #[error("the store's marker, _cairn/format.json, is damaged; `cairn verify --repair` rewrites it")]
    DamagedMarker,
    #[error("io error in the store: {0}")]
    Store(#[from] IoError),
    #[error("cannot read the input: {0}")]
    Input(IoError),
    #[error("cannot write the output: {0}")]
    Output(IoError),
    #[error(
        "the download is over the limit of {DOWNLOAD_BYTES} bytes; fetch it yourself and run `cairn cas add <path>`"
    )]
    DownloadTooLarge,

    #[error("invalid cBase32 hash: {0}; {HASH_SHAPE}")]
    InvalidHash(String),
    #[error("no such hash: {0}")]
    NoSuchHash(String),
    #[error("content {0} is missing from the store; {MEND}")]
    ContentMissing(Hash),
    #[error("content {0} is damaged; {MEND}")]
    Damaged(Hash),
    #[error("content {0} is unreadable: {1}")]
    Unreadable(Hash, IoError),
    #[error("{0} is in no readable pack, but a damaged one may hold it; run `cairn verify --repair`")]
    MaybeInDamagedPack(Hash),
    #[error("blob {0} is damaged, and may be a revision; add it again, or remove it with `cairn cas rm`")]
    MaybeRevision(Hash),
    #[error("part of the snapshot {0} is gone from the store; save that directory again")]
    SnapshotIncomplete(Hash),
    #[error("blob {0} was changed while it was read; run `cairn verify`")]
    ChangedWhileRead(Hash),
    #[error("no loose blob has the hash {0}; a stashed file goes when its stash is dropped")]
    NotLoose(Hash),
    #[error("{hash} stays, because revision {revision} names it; remove that revision first")]
    NamedByRevision { hash: Hash, revision: Hash },

    #[error("invalid hash: {0}; {HASH_SHAPE}")]
    InvalidRevisionHash(String),
    #[error("revision not found: {0}")]
    RevisionNotFound(String),
    #[error("failed to read revision: {0}; {1}")]
    RevisionUnreadable(String, Box<Error>),
    #[error("not a revision blob: {0}; cas_get reads any blob")]
    NotARevision(String),
    #[error("invalid parent hash: {0}; {HASH_SHAPE}")]
    InvalidParent(String),
    #[error("parent is not a revision blob: {0}; evo_head gives a subject's newest revisions")]
    ParentIsNoRevision(String),
    #[error("subject is required unless there is exactly one parent")]
    SubjectRequired,
    #[error("parent belongs to a different subject ({theirs}), expected {subject}")]
    ForeignParent { theirs: String, subject: String },
    #[error("snapshot is required when there are several parents; give `snapshot` or `content`")]
    SnapshotRequired,
    #[error("subject must be a valid hash when there is no parent, `snapshot` or `content`: {0}")]
    SubjectIsNoHash(String),
    #[error("snapshot is not a valid hash: {0}; to store text, pass it as `content`")]
    InvalidSnapshot(String),
    #[error("lock reference is not a valid hash: {0}")]
    InvalidLockReference(String),
    #[error("lock value for {keys} is not a valid hash: {value}")]
    InvalidLockValue { keys: String, value: String },
    #[error("its lock nests deeper than {JSON_DEPTH} levels; cas_get returns the revision as it is stored")]
    LockTooDeep,
    #[error("generation must be a non-negative safe integer: {0}")]
    GenerationTooLarge(u64),
    #[error(
        "revision too large to encode ({0} bytes, limit {INLINE_BYTES} bytes); store a large lock as a blob and give its hash"
    )]
    RevisionTooLarge(usize),
    #[error("failed to write revision to CAS: {0}")]
    RevisionNotWritten(IoError),
    #[error(
        "the heads are not those in `expect_heads`, so nothing was added; build on the current heads: [{}]",
        .0.iter().map(Hash::to_string).collect::<Vec<_>>().join(", ")
    )]
    HeadsMoved(Vec<Hash>),
}
