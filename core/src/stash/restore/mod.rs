//! Putting a tree back, so that nothing is lost and no file is ever half written.
//!
//! New content is written under temporary names and synced. What it displaces is saved as an undo
//! stash and read back. Only then are files renamed and removed.

mod commit;
mod extract;
mod goal;
mod plan;
mod spare;
mod spelling;
mod undo;

use alloc::{format, string::String, vec::Vec};

use serde::Serialize;

use self::{commit::Staging, plan::Plan};
pub use self::{
    plan::{Action, Origin},
    undo::drop_expired,
};
use super::{Result, StashError, StashId, error::UndoHint};
use crate::{
    effect::Kind,
    files::{FileError, Located, StatCache},
    pack::{HashSet, Packs},
    path::RelPath,
    tree::{Listing, Selection},
};

pub struct Restore {
    pub origin: Origin,
    pub target: Located,
    pub selection: Selection,
    pub deletes: bool,
    pub is_dry_run: bool,
}

#[derive(Debug, Default)]
pub struct Restored {
    /// The stash's files that were selected.
    pub file_count: u64,
    pub changes: Vec<Changed>,
    pub unchanged: u64,
    pub mismatches: Vec<Mismatch>,
    pub undo: Option<StashId>,
}

#[derive(Debug, Serialize)]
pub struct Changed {
    pub path: RelPath,
    pub action: Action,
}

/// A path that is not as the stash has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mismatch {
    pub path: RelPath,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    Missing,
    SizeMismatch,
    HashMismatch,
    /// A FIFO, socket or device is in its place.
    Special,
    Occupied,
    NameTaken,
}

impl Mismatch {
    pub fn describe(&self) -> String {
        let why = match self.why {
            Why::Missing => "missing",
            Why::SizeMismatch => "size mismatch",
            Why::HashMismatch => "hash mismatch",
            Why::Special => "unsupported file type",
            Why::Occupied => "a directory in its place holds files that a restore may not delete",
            Why::NameTaken => "the file system takes its name for another",
        };
        format!("{} ({why})", self.path)
    }
}

impl Restore {
    pub async fn run(self, packs: Packs) -> Result<Restored> {
        let cx = &packs.cx;
        if self.target.stat.as_ref().is_some_and(|stat| stat.kind != Kind::Directory) {
            return Err(FileError::NotADirectory(self.target.given.absolute()).into());
        }
        let stored =
            Listing::read(&packs, self.origin.root, &self.selection, self.origin.vouched_entries).await?;
        let mut cache = StatCache::open(cx, &self.target.real, &self.origin.rules).await?;
        let mut plan = Plan::make(cx, &packs, &self, &stored, &mut cache).await?;
        let mut undo = None;
        if !self.is_dry_run {
            let mut staging = Staging::new(cx, &self.target);
            let prepared = async {
                staging.prepare(&mut plan).await?;
                let failed = extract::write(cx, &packs, &staging, &plan).await?;
                plan.give_up(failed);
                undo::save(cx, &self.target, &plan).await
            };
            undo = match prepared.await {
                Ok(undo) => undo,
                Err(error) => {
                    staging.abandon(&plan).await;
                    return Err(error);
                }
            };
            staging.commit(&mut plan).await.map_err(|(path, cause)| StashError::Interrupted {
                path,
                cause,
                undo: UndoHint(undo.clone()),
            })?;
            if cache.has_learned() && self.selection.0.is_empty() {
                let mut held = HashSet::default();
                stored.files().for_each(|file| _ = held.insert(file.node.hash));
                cache.store(cx, self.origin.root, |hash| held.contains(hash)).await;
            }
        }
        Ok(Restored { file_count: stored.files().count() as u64, undo, ..plan.into_report() })
    }
}
