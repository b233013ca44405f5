//! Putting a tree back, so that nothing is lost and no file is ever half written.
//!
//! New content is written under temporary names and synced. What it displaces is saved
//! and read back. Only then are files renamed and removed.

mod claim;
mod commit;
mod displaced;
mod error;
mod extract;
mod goal;
mod journals;
mod mismatch;
mod owners;
mod plan;
mod spare;
mod staging;
mod survey;
mod verdict;

use alloc::{collections::BTreeSet, vec::Vec};

use serde::Serialize;

pub use self::{
    claim::Claim,
    displaced::Displaced,
    error::RestoreError,
    mismatch::{Mismatch, Why},
    plan::Action,
    staging::{is_waiting, remove_whole, waiting_name, waiting_pattern},
    verdict::Reason,
};
use self::{
    commit::{Failed, Refusals, commit},
    error::Result,
    plan::{Plan, Step},
    staging::Staging,
};
use super::{
    Snapshot,
    directory::{FileError, Located, StatCache, is_git},
    tree::Selection,
};
use crate::{
    engine::{effect::Kind, grants::within_grant, path::RelPath, task::Context},
    store::pack::Packs,
};

pub struct Restore {
    pub snapshot: Snapshot,
    pub target: Located,
    pub selection: Selection,
    pub deletes: bool,
    /// Whether it may replace or remove any file at all.
    pub may_displace: bool,
    pub overwrites_git: bool,
    /// What an earlier restore took the ignore rules from.
    pub ignored_earlier: BTreeSet<RelPath>,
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
    pub left_alone: Vec<LeftAlone>,
}

/// A path that is not restored or deleted, on purpose.
#[derive(Debug, Serialize)]
pub struct LeftAlone {
    pub path: RelPath,
    pub reason: Reason,
}

#[derive(Debug, Serialize)]
pub struct Changed {
    pub path: RelPath,
    pub action: Action,
}

impl Restore {
    /// Nothing is replaced or removed until `keep` has made that safe.
    pub async fn run(
        mut self,
        packs: Packs,
        keep: impl AsyncFnOnce(Displaced) -> Result<()>,
    ) -> Result<Restored> {
        let cx = &packs.cx;
        if self.target.stat.as_ref().is_some_and(|stat| stat.kind != Kind::Directory) {
            return Err(FileError::NotADirectory(self.target.given.absolute()).into());
        }
        if !self.overwrites_git && self.is_into_git(cx).await? {
            return Err(RestoreError::IntoGit(self.target.given.absolute()));
        }
        self.selection = journals::widened(&packs, &self).await?;
        let mut cache = StatCache::open(cx, &self.target.real, &self.snapshot.rules).await?;
        if !self.is_dry_run && self.selection.is_everything() {
            cache = cache.for_update();
        }
        let restored = match Plan::make(&packs, &self, &mut cache).await {
            Ok(plan) if !self.may_displace && plan.steps.iter().any(Step::displaces) => {
                Err(RestoreError::WouldDisplace)
            }
            Ok(plan) if self.is_dry_run => plan.report(self.listed_changes).await,
            Ok(plan) => self.carry_out(&packs, plan, keep).await,
            Err(error) => Err(error),
        };
        if restored.is_ok() && cache.has_learned() {
            cache.store(self.snapshot.root).await;
        } else {
            cache.abandon().await;
        }
        restored
    }

    /// Whether the target is, or lies in, a `.git` that exists.
    async fn is_into_git(&self, cx: &Context) -> Result<bool> {
        let mut at = self.target.real.clone();
        while !at.is_empty() {
            if is_git(at.name()) {
                let Some(place) = within_grant(cx, &at) else { return Ok(true) };
                return Ok(cx.inspect(&place).await?.is_some());
            }
            at = at.parent();
        }
        Ok(false)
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
            owners::keep(&staging, &plan).await?;
            // It reads trees, which must not fail a restore that is done.
            let report = plan.report(self.listed_changes).await?;
            if let Some(displaced) = Displaced::by(&packs.cx, &plan, &self.target.place).await? {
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
            Ok(Refusals { paths, modes }) if paths.is_empty() && modes.is_empty() => Ok(report),
            Ok(Refusals { paths, modes }) => {
                plan.give_up(paths);
                plan.unmoded = modes;
                let report = plan.report(self.listed_changes).await.unwrap_or(report);
                Ok(Restored { mismatches: plan.mismatches(), ..report })
            }
            Err(Failed { path, cause }) => Err(RestoreError::Interrupted { path, cause }),
        }
    }
}
