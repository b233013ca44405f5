//! What one checkpoint leaves in the cache, so that the next need not walk.

use alloc::vec::Vec;

use jiff::Timestamp;

use super::{
    is_lasting,
    watch::{Evidence, Watch},
};
use crate::{
    engine::{
        effect::{IoResult, Place, Stat, ask},
        path::{RelPath, covering},
        task::Context,
    },
    snapshot::{
        directory::{Stamps, database::is_shared_memory},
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

    /// The files that a walk has found changed, although the watcher has not named them. Each has the time of its change.
    pub async fn unnoticed(
        &self,
        cx: &Context,
        top: &Place,
        [last, now]: [&Checkpoint; 2],
    ) -> Result<Vec<(RelPath, Timestamp)>> {
        let evidence = match &self.watch {
            Some(watch) if last.root != now.root => watch.evidence(cx).await?,
            _ => None,
        };
        let Some(evidence) = evidence else { return Ok(Vec::new()) };
        let compared =
            Comparer::new(Packs::open(cx).await?).compare(last, now, &Selection::default()).await?;
        // Only a write to a file that is there can go unnoticed. What SQLite maps is rebuilt whenever it is needed.
        let is_edit =
            |file: &Difference| file.old.is_some() && file.new.is_some() && !is_shared_memory(&file.path);
        let edits = compared.differences.into_iter().filter_map(Difference::in_files).filter(is_edit);
        let mut files = Vec::from_iter(edits.map(|file| file.path));
        if let Evidence::Heard(heard) = &evidence {
            files.retain(|path| covering(heard, path).is_none());
        }
        let stats =
            cx.ask(ask::Inspect { places: files.iter().map(|path| top.join(path)).collect() }).await?;
        let with_time =
            |(path, stat): (RelPath, IoResult<Stat>)| Some((path, stat.ok()?.stamp.changed_at()?));
        let mut files = Vec::from_iter(files.into_iter().zip(stats).filter_map(with_time));
        if let Evidence::Vouched(time) = &evidence {
            files.retain(|(_, changed_at)| time.contains(changed_at));
        }
        Ok(files)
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
