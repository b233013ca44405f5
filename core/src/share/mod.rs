//! Sharing through object storage, which has no locks, and whose clients may vanish at any moment.
//!
//! A remote has packs, and an index that says which stashes there are and which packs each needs. All are immutable.
//! Pushes and vacuums each write first and look afterwards, so of two that race, at least one sees the other:
//!
//! - A push uploads packs, lists its stashes, and reads the index again. If a pack has been condemned meanwhile, it
//!   sends again what it needed of that.
//! - A vacuum condemns packs, and reads the index again. It moves each stash that still needs one, and only then notes
//!   the packs as deleted and removes them.
//!
//! No clock plays a part in that. A stash whose push died before its second look is either whole or not listed.

mod bundle;
mod drop;
mod error;
pub mod import;
pub mod in_place;
mod migrate;
mod pull;
mod push;
mod remote;
mod vacuum;
mod versions;

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use self::error::Result;
pub use self::{
    drop::drop_stashes,
    error::ShareError,
    pull::{mend, pull},
    push::{Push, Secrecy, push},
    remote::{Depth, DerivedKeys, PARTIAL_SUFFIX, Remote},
    vacuum::{Reclaimed, VacuumRemote, vacuum},
};
use crate::{
    engine::error::Error,
    snapshot::tree::TreeError,
    stash::{Record, StashError, StashId, lookup},
};

/// How often a command starts again because a vacuum got in its way.
const ROUNDS: usize = 8;

/// What to carry. Nothing chosen means all that the caller sees, or all that the remote has.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    pub remote: String,
    pub stashes: Vec<String>,
    pub tags: Vec<String>,
    pub subjects: Vec<String>,
    pub is_dry_run: bool,
}

/// An id without the `REMOTE:` that a list puts before it.
pub fn unqualified<'a>(remote: &str, argument: &'a str) -> &'a str {
    let after_name = argument.trim().strip_prefix(remote.trim_end_matches(':'));
    after_name.and_then(|rest| rest.strip_prefix(':')).unwrap_or(argument)
}

impl Choice {
    fn is_everything(&self) -> bool {
        self.stashes.is_empty() && self.tags.is_empty() && self.subjects.is_empty()
    }

    /// Each chosen record, oldest first, and whether it was named.
    fn among<'a>(&self, records: &'a [alloc::rc::Rc<Record>]) -> Result<Vec<(&'a Record, bool)>> {
        let mut named = Vec::new();
        for name in &self.stashes {
            named.push(lookup::pick(records, unqualified(&self.remote, name))?);
        }
        let mut chosen = Vec::new();
        for record in records.iter().rev() {
            let is_named = named.iter().any(|named| named.id == record.id);
            if is_named || self.is_everything() || self.tags.iter().any(|tag| record.has_tag(tag)) {
                chosen.push((&**record, is_named));
            }
        }
        Ok(chosen)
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
    /// Not pushed, because they were dropped on the remote.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub dropped_there: Vec<StashId>,
    /// Whether there was no remote at that address before.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub new_remote: bool,
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub encrypted: bool,
    /// Whether a push migrated the remote from format 1.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub upgraded: bool,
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
