//! What can go wrong with a remote.

use alloc::{boxed::Box, string::String};

use displaydoc::Display;

use crate::{
    engine::{
        effect::IoError,
        error::{Error, ErrorKind, wraps},
        hash::Hash,
        limits::{REMOTE_INDEX_BYTES, REMOTE_KEY_CHARACTERS},
    },
    snapshot::tree::TreeError,
    stash::StashError,
};

pub type Result<T> = core::result::Result<T, ShareError>;

const GIVE_KEY: &str = "set CAIRN_REMOTE_KEY, or name a file that holds it in `remote_key_file`";
const FORGET: &str = "If it was deleted or made anew on purpose, delete this file of the store";

#[derive(Debug, Display)]
pub enum ShareError {
    #[displaydoc("{0}")]
    Stash(StashError),
    #[displaydoc("cannot use the remote: {0}")]
    Remote(IoError),
    #[displaydoc("there is no remote {0:?}; `cairn config set remotes.NAME ADDRESS` adds one")]
    NoSuchRemote(String),
    #[displaydoc("nothing has been pushed to this remote; check its address")]
    Empty,
    #[displaydoc(
        "the remote has format {0}, which is newer than this cairn; upgrade cairn. Nothing was changed"
    )]
    NewerFormat(u64),
    #[displaydoc(
        "the remote's format.json is damaged, or is not cairn's; check its address. An encrypted remote has a copy in format.copy.json"
    )]
    DamagedMarker,
    #[displaydoc(
        "the remote's {0} is damaged; delete it there, and push again from a store that has the content"
    )]
    DamagedObject(String),
    #[displaydoc(
        "the remote's index is damaged, or was tampered with: {0}. Run `cairn push --repair`, best in the store that used the remote last, which has a copy"
    )]
    DamagedIndex(String),
    #[displaydoc(
        "the remote's index would pass its limit of {REMOTE_INDEX_BYTES} bytes; push to a new prefix"
    )]
    IndexTooLarge,

    #[displaydoc("the remote is encrypted, and there is no key; {GIVE_KEY}")]
    NoKey,
    #[displaydoc("{0}")]
    UnreadableKey(String),
    #[displaydoc(
        "the key is wrong for this remote; check CAIRN_REMOTE_KEY, or the file in `remote_key_file`"
    )]
    WrongKey,
    #[displaydoc(
        "--encrypt needs a key of at least {REMOTE_KEY_CHARACTERS} characters, such as `openssl rand -base64 32` makes; {GIVE_KEY}"
    )]
    WeakKey,
    #[displaydoc(
        "the remote exists and is not encrypted, so nothing was pushed; give --encrypt a new prefix"
    )]
    NotEncrypted,
    #[displaydoc(
        "another push has begun to make this remote with other encryption; if that push is no longer running, delete the remote's `making.*` files and push again"
    )]
    OtherMaker,
    #[displaydoc(
        "there is no remote at this address, so nothing was pushed; check it, or make a new remote with --encrypt or --no-encrypt"
    )]
    SecrecyUnstated,
    #[displaydoc(
        "nothing is at this address, where this store has used an encrypted remote; check that it is mounted. {FORGET}: _cairn/remotes/{0}"
    )]
    Vanished(Hash),
    #[displaydoc(
        "this is not the encrypted remote that this store has used at that address, so it may have been tampered with. {FORGET}: _cairn/remotes/{0}"
    )]
    Replaced(Hash),

    #[displaydoc(
        "vacuums keep changing the remote; nothing was lost, so run the command again when they are done"
    )]
    Busy,
    #[displaydoc("{0} is not whole, so the vacuum stopped: {1}. A stash that nobody has can only be dropped")]
    NotWhole(String, Box<ShareError>),
    #[displaydoc(
        "the remote has no stash {0:?}; fcheap_list with `remote`, and `cairn list --remote`, show what it has"
    )]
    NoSuchStash(String),
    #[displaydoc(
        "no id on the remote begins with {0:?}; drop takes an id from `cairn list --remote`, or its start, and never a name or `latest`"
    )]
    NoSuchId(String),
    #[displaydoc("the secret scan flagged it; push it with --allow-secrets if that is safe")]
    Secrets,
    #[displaydoc("an undo stash belongs to one machine, and is never shared")]
    Undo,
    #[displaydoc(
        "an earlier cairn made it of a checkpoint, with the files that git ignores; to send it all the same, name it with --stash"
    )]
    MayHoldIgnored,
    #[displaydoc(
        "it has files that git ignores, which are kept only to be put back; save the files that you want to send"
    )]
    HoldsIgnored,
    #[displaydoc(
        "another project of this store has a history of this name, which the two would then share; pull it into a store of its own"
    )]
    SubjectTaken,
    #[displaydoc("the two sides have other content under this id, so neither was changed")]
    OtherContent,
    #[displaydoc("its record does not agree with its tree")]
    FalseRecord,
    #[displaydoc("there is no subject {0:?} to carry")]
    NoSuchSubject(String),
}

wraps!(ShareError: Stash(StashError, IoError, Error, TreeError));

impl ShareError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Stash(error) => error.kind(),
            Self::Remote(cause) => cause.into(),
            Self::Empty
            | Self::NoSuchRemote(_)
            | Self::NoSuchStash(_)
            | Self::NoSuchId(_)
            | Self::NoSuchSubject(_) => ErrorKind::NotFound,
            Self::NewerFormat(_) => ErrorKind::NewerFormat,
            Self::DamagedMarker
            | Self::DamagedObject(_)
            | Self::DamagedIndex(_)
            | Self::Replaced(_)
            | Self::Vanished(_)
            | Self::NotWhole(..)
            | Self::FalseRecord => ErrorKind::Damaged,
            Self::NoKey | Self::UnreadableKey(_) | Self::WeakKey | Self::IndexTooLarge => ErrorKind::Invalid,
            Self::WrongKey
            | Self::NotEncrypted
            | Self::OtherMaker
            | Self::SecrecyUnstated
            | Self::Secrets
            | Self::Undo
            | Self::MayHoldIgnored
            | Self::HoldsIgnored
            | Self::SubjectTaken => ErrorKind::Refused,
            Self::OtherContent | Self::Busy => ErrorKind::Conflict,
        }
    }

    /// For a read that turns to the remote for whatever is damaged or missing here.
    pub(super) fn blaming_remote(self) -> Self {
        match self {
            Self::Stash(
                StashError::Store(Error::Damaged(hash) | Error::ContentMissing(hash))
                | StashError::Tree(TreeError::Unreadable {
                    cause: Error::Damaged(hash) | Error::ContentMissing(hash),
                    ..
                }),
            ) => Error::LostOnRemote(hash).into(),
            other => other,
        }
    }
}
