//! What the collector must keep: all that a stash, a timeline, a run or a revision leads to.

use alloc::{string::ToString, vec::Vec};

use super::{
    Marks, Provenance, StashError,
    holds::{Holder, Holds},
    records::{self, Records},
};
use crate::{
    engine::{
        effect::{Change, IoError, Place, if_present},
        error::ErrorKind,
        hash::Hash,
        task::Context,
    },
    snapshot::directory::StatCache,
    store::{
        collect::{Effort, Roots, Stop},
        layout,
        pack::AllPacks,
    },
};

pub struct AllRoots<'a> {
    cx: &'a Context,
    records: Records,
    held: Vec<Holds>,
    marks: Marks,
}

impl<'a> AllRoots<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, records: Records::default(), held: Vec::new(), marks: Marks::default() }
    }
}

fn unsure(error: StashError) -> Stop {
    if error.kind() == ErrorKind::Cancelled {
        IoError::Cancelled.into()
    } else {
        Stop::Unsure(error.to_string())
    }
}

impl Roots for AllRoots<'_> {
    async fn read(&mut self) -> Result<(), Stop> {
        self.records = records::load_all(self.cx).await.map_err(|error| match error {
            StashError::Store(error) => Stop::Failed(error),
            other => unsure(other),
        })?;
        self.held.clear();
        for (_, record) in Holder::all(self.cx).await? {
            self.held.push(record.ok_or_else(|| unsure(StashError::DamagedTimeline))?.holds);
        }
        // A hook may have died between changing a record and syncing it. What was seen must hold.
        for directory in [layout::timelines(), layout::runs()] {
            if_present(self.cx.apply([Change::Sync { places: Vec::from([directory]) }]).await)?;
        }
        Ok(())
    }

    async fn mark(&mut self, packs: &AllPacks) -> Result<(), Stop> {
        self.marks.mark_stashes(packs, &core::mem::take(&mut self.records)).await.map_err(unsure)
    }

    async fn mark_rest(&mut self, packs: &AllPacks) -> Result<(), Stop> {
        for holds in &self.held {
            self.marks.mark_holds(packs, holds).await.map_err(unsure)?;
        }
        self.marks.mark_revisions(self.cx, packs).await.map_err(unsure)
    }

    fn is_live(&self, hash: Hash) -> bool {
        self.marks.is_live(hash)
    }

    async fn outdated(&self, effort: Effort) -> Result<Vec<Place>, IoError> {
        if effort == Effort::Thorough {
            StatCache::prune(self.cx, |root| self.is_live(root)).await?;
        }
        Provenance::outdated_notes(self.cx, |root| self.is_live(root)).await
    }
}
