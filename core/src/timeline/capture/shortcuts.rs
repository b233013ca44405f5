//! What one checkpoint leaves in the cache, so that the next need not walk.

use alloc::vec::Vec;

use super::{is_lasting, revise::bears_on_rules, watch::Watch};
use crate::{
    engine::{
        path::{RelPath, covering},
        task::Context,
    },
    snapshot::{
        directory::Stamps,
        tree::{Difference, Selection},
    },
    store::pack::Packs,
    timeline::{
        Checkpoint, Result,
        changes::Comparer,
        coverage::{Coverage, Skip},
    },
};

#[derive(Default)]
pub struct Shortcuts {
    /// `None` if they were not needed.
    pub(super) stamps: Option<Stamps>,
    /// `None` if only the files that a tool names were looked at.
    pub(super) watch: Option<Watch>,
    refused: Vec<RelPath>,
}

impl Shortcuts {
    pub(super) fn new(watch: Watch, stamps: Option<Stamps>) -> Self {
        Self { stamps, watch: Some(watch), refused: Vec::new() }
    }

    pub(super) fn note_refused(&mut self, coverage: &Coverage) {
        let refused = coverage.skipped.iter().filter(|(_, Skip(reason))| is_lasting(*reason));
        self.refused = refused.map(|(path, _)| path.clone()).collect();
    }

    /// Whether a hook has taken a watcher's word since the last walk.
    pub fn has_relied_on_watcher(&self) -> bool {
        self.watch.as_ref().is_some_and(Watch::was_relied_on)
    }

    /// The files that a walk has found changed, although the watcher says that they are not.
    pub async fn unnoticed(&self, cx: &Context, [last, now]: [&Checkpoint; 2]) -> Result<Vec<RelPath>> {
        let heard = match &self.watch {
            Some(watch) if last.root != now.root => watch.heard_until_now(cx).await?,
            _ => None,
        };
        // Other rules take other files, which need not have changed.
        let Some(heard) = heard.filter(|heard| !heard.iter().any(bears_on_rules)) else {
            return Ok(Vec::new());
        };
        let compared =
            Comparer::new(Packs::open(cx).await?).compare(last, now, &Selection::default()).await?;
        let files = compared.differences.into_iter().filter_map(Difference::in_files).map(|file| file.path);
        Ok(files.filter(|path| covering(&heard, path).is_none()).collect())
    }

    /// Call it only once the checkpoint is durable, since what it has learned is not named again.
    pub async fn store(mut self, cx: &Context) {
        // The stamps come first: beside a newer bookmark, older ones would lack directories that must be watched.
        if let Some(stamps) = &mut self.stamps {
            stamps.store(cx).await;
        }
        if let Some(watch) = self.watch {
            watch.finish(cx, self.stamps.as_ref(), self.refused).await;
        }
    }
}
