//! What the collector must keep: all that a stash or a revision leads to.

use alloc::{string::ToString, vec::Vec};

use super::{
    Marks, Provenance, StashError,
    records::{self, Records},
};
use crate::{
    engine::{
        effect::{IoError, Place},
        error::ErrorKind,
        hash::Hash,
        task::Context,
    },
    snapshot::directory::StatCache,
    store::{
        collect::{Effort, Roots, Stop},
        pack::AllPacks,
    },
};

pub struct StashesAndRevisions<'a> {
    cx: &'a Context,
    records: Records,
    marks: Marks,
}

impl<'a> StashesAndRevisions<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, records: Records::default(), marks: Marks::default() }
    }
}

fn unsure(error: StashError) -> Stop {
    if error.kind() == ErrorKind::Cancelled {
        IoError::Cancelled.into()
    } else {
        Stop::Unsure(error.to_string())
    }
}

impl Roots for StashesAndRevisions<'_> {
    async fn read(&mut self) -> Result<(), Stop> {
        self.records = records::load_all(self.cx).await.map_err(|error| match error {
            StashError::Store(error) => Stop::Failed(error),
            other => unsure(other),
        })?;
        Ok(())
    }

    async fn mark(&mut self, packs: &AllPacks) -> Result<(), Stop> {
        self.marks.mark_stashes(packs, &core::mem::take(&mut self.records)).await.map_err(unsure)
    }

    async fn mark_rest(&mut self, packs: &AllPacks) -> Result<(), Stop> {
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
