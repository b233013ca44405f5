//! Putting a tree back, so that nothing is lost and no file is ever half written.
//!
//! New content is written under temporary names and synced. What it displaces is saved
//! and read back. Only then are files renamed and removed.

mod commit;
mod displaced;
mod error;
mod extract;
mod goal;
mod plan;
mod spare;
mod staging;
mod survey;

use alloc::{format, string::String, vec::Vec};

use serde::Serialize;

use self::{
    commit::{Failed, commit},
    error::Result,
    plan::Plan,
    staging::Staging,
};
pub use self::{displaced::Displaced, error::RestoreError, goal::Origin, plan::Action};
use super::{
    directory::{FileError, Located, StatCache},
    tree::Selection,
};
use crate::{
    engine::{effect::Kind, path::RelPath},
    store::pack::Packs,
};

pub struct Restore {
    pub origin: Origin,
    pub target: Located,
    pub selection: Selection,
    pub deletes: bool,
    pub is_dry_run: bool,
    /// How many of the changes to list. All are counted.
    pub listed_changes: usize,
}

#[derive(Debug, Default)]
pub struct Restored {
    /// The stash's files that were selected.
    pub file_count: u64,
    pub changes: Vec<Changed>,
    pub written: usize,
    pub deleted: usize,
    pub unchanged: u64,
    pub mismatches: Vec<Mismatch>,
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
    /// Nothing is replaced or removed until `keep` has made that safe.
    pub async fn run(
        &self,
        packs: Packs,
        keep: impl AsyncFnOnce(Displaced) -> Result<()>,
    ) -> Result<Restored> {
        let cx = &packs.cx;
        if self.target.stat.as_ref().is_some_and(|stat| stat.kind != Kind::Directory) {
            return Err(FileError::NotADirectory(self.target.given.absolute()).into());
        }
        let mut cache = StatCache::open(cx, &self.target.real, &self.origin.rules).await?;
        if !self.is_dry_run && self.selection.is_everything() {
            cache = cache.for_update();
        }
        let restored = match Plan::make(&packs, self, &mut cache).await {
            Ok(plan) if self.is_dry_run => plan.report(self.listed_changes).await,
            Ok(plan) => self.carry_out(&packs, plan, keep).await,
            Err(error) => Err(error),
        };
        if restored.is_ok() && cache.has_learned() {
            cache.store(self.origin.root).await;
        } else {
            cache.abandon().await;
        }
        restored
    }

    async fn carry_out(
        &self,
        packs: &Packs,
        mut plan: Plan,
        keep: impl AsyncFnOnce(Displaced) -> Result<()>,
    ) -> Result<Restored> {
        let mut staging = Staging::new(&packs.cx, &self.target);
        let prepared = async {
            staging.prepare(&plan).await?;
            extract::write(packs, &mut staging, &mut plan).await?;
            // It reads trees, which must not fail a restore that is done.
            let report = plan.report(self.listed_changes).await?;
            if let Some(displaced) = Displaced::by(&plan, &self.target.place).await? {
                keep(displaced).await?;
            }
            Ok(report)
        };
        let report = match prepared.await {
            Ok(report) => report,
            Err(error) => {
                staging.abandon().await;
                return Err(error);
            }
        };
        match commit(&staging, &plan).await {
            Ok(taken) if taken.is_empty() => Ok(report),
            Ok(taken) => {
                plan.give_up(taken);
                let report = plan.report(self.listed_changes).await.unwrap_or(report);
                Ok(Restored { mismatches: plan.mismatches(), ..report })
            }
            Err(Failed { path, cause }) => Err(RestoreError::Interrupted { path, cause }),
        }
    }
}
