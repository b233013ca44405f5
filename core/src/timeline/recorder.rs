//! The right to change one timeline.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use serde::Serialize;

use super::{
    Kind, Moment, Point, Result, Site, Timeline,
    attempts::{self, Attempt},
    capture::Capture,
    coverage::Coverage,
    expiry,
    history::{self, RECENT_TURNS},
    model::Checkpoint,
};
use crate::{
    engine::{
        effect::Change,
        task::{Context, Held},
    },
    snapshot::{
        directory::{Checkout, GitHead, Located, Skipped, Stamps},
        tree::Selection,
    },
    stash::{holds::Holding, to_checked_line},
    store::{
        self, Writing, layout,
        pack::{PackWriter, Packs, Written},
    },
};

/// The first checkpoint of a huge project may take this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Recorder {
    cx: Context,
    site: Site,
    pub timeline: Timeline,
    /// What the record holds.
    stored: Option<Timeline>,
    /// The hooks that are done with once the record is written.
    settled: Vec<Attempt>,
    /// Of the last capture.
    stamps: Option<Stamps>,
    /// Whether a hook has failed since the last checkpoint.
    pub follows_failure: bool,
    pub writing: Writing,
    _lock: Held,
}

impl Recorder {
    /// For a command or a tool. The caller holds none of the store's locks.
    pub async fn begin(cx: &Context, site: &Site, patience: Duration) -> Result<Self> {
        Self::in_line(cx, site, &Attempt::new(cx, site, cx.now().await?, Moment::Unknown, ""), patience).await
    }

    /// It goes after the hooks that were called before `own`.
    pub async fn in_line(cx: &Context, site: &Site, own: &Attempt, patience: Duration) -> Result<Self> {
        store::prepare(cx).await?;
        let (lock, settled) = attempts::wait_in_line(cx, site, own, patience).await?;
        let (writing, stored) = (Writing::begin(cx).await?, site.claim(cx).await?);
        let mut timeline = stored.clone().unwrap_or_else(|| Timeline::new(site.project.clone(), own.at));
        timeline.project = site.project.clone();
        let failed = Vec::from_iter(settled.iter().filter(|attempt| !own.continues(attempt)));
        failed.iter().for_each(|attempt| timeline.note_failure(attempt));
        let follows_failure = !failed.is_empty();
        Ok(Self {
            cx: cx.clone(),
            site: site.clone(),
            timeline,
            stored,
            settled,
            stamps: None,
            follows_failure,
            writing,
            _lock: lock,
        })
    }

    /// It looks only at the paths that are selected, if that is enough.
    pub async fn capture(&mut self, top: &Located, paths: Selection) -> Result<Checkpoint> {
        let cx = &self.cx;
        let head = match Checkout::at(cx, &top.real).await? {
            Some(checkout) => checkout.head(cx).await?,
            None => GitHead::default(),
        };
        let is_enough =
            !self.follows_failure && self.timeline.latest.as_ref().is_some_and(|last| last.head == head);
        let capture = Capture::new(cx, &self.writing, top, &self.timeline).await?;
        let (Written { value: [root, coverage], stored_bytes, .. }, stamps) =
            capture.run(if is_enough { paths } else { Selection::default() }).await?;
        self.stamps = stamps;
        self.timeline.added_bytes += stored_bytes;
        Ok(Checkpoint { root, coverage, head })
    }

    /// Takes a checkpoint, and gives what has changed to the person.
    pub async fn catch_up(&mut self, top: &Located, kind: Kind, label: String) -> Result<Checkpoint> {
        let checkpoint = self.capture(top, Selection::default()).await?;
        let flaws = history::flaws(false, core::mem::take(&mut self.follows_failure));
        self.timeline.add_own(kind, label, checkpoint.clone(), self.cx.now().await?, flaws);
        Ok(checkpoint)
    }

    /// From here on it ignores cancellation, as the context that it returns does.
    pub fn shield(&mut self) -> Context {
        self.cx = self.cx.shielded();
        self.cx.clone()
    }

    /// The next [`Self::commit`] removes its file.
    pub fn settle(&mut self, attempt: Attempt) {
        self.settled.push(attempt);
    }

    /// Makes the timeline durable as it is now.
    pub async fn commit(&mut self) -> Result<()> {
        let cx = &self.cx.clone();
        if self.stored.as_ref() == Some(&self.timeline) {
            // Whoever wrote it may have died before syncing it.
            cx.apply([Change::Sync { places: Vec::from([layout::timelines()]) }]).await?;
        } else {
            if self.stored.is_none() {
                store::make_durable_directory(cx, layout::timelines()).await?;
            }
            self.spill().await?;
            let record = to_checked_line(&Holding { holds: self.timeline.holds(), value: &self.timeline });
            store::replace_file(cx, &self.writing, self.site.record_file(), record.into()).await?;
            self.stored = Some(self.timeline.clone());
        }
        if let Some(stamps) = self.stamps.take() {
            stamps.store(cx).await;
        }
        cx.apply_regardless(&Vec::from_iter(self.settled.drain(..).map(|attempt| attempt.removal()))).await;
        Ok(())
    }

    async fn spill(&mut self) -> Result<()> {
        let Timeline { turns, steps, .. } = &mut self.timeline;
        if turns.can_spill(&self.cx, RECENT_TURNS) || steps.can_spill(&self.cx, 0) {
            let packs = Packs::open(&self.cx).await?;
            let spilling = PackWriter::run(&packs, &self.writing, async |writer| {
                turns.spill(writer, RECENT_TURNS).await?;
                steps.spill(writer, 0).await
            });
            spilling.await?;
        }
        Ok(())
    }

    /// Gives up the locks, and then sees to the quota and to upkeep.
    pub async fn finish(self) {
        let Self { cx, timeline, writing, _lock: lock, .. } = self;
        drop((writing, lock));
        expiry::after_checkpoint(&cx, &timeline).await;
    }
}

#[derive(Debug, Serialize)]
pub struct Taken {
    pub project: String,
    pub checkpoint: Point,
    /// Whether it differs from the one before.
    pub is_new: bool,
    pub skipped: Vec<Skipped>,
}

/// `kind` is that of the turn that gets what has changed.
pub async fn by_hand(cx: &Context, site: &Site, kind: Kind, message: &str) -> Result<Taken> {
    let (top, mut recorder) = (site.top(cx).await?, Recorder::begin(cx, site, PATIENCE).await?);
    let last_root = recorder.timeline.latest.as_ref().map(|last| last.root);
    let checkpoint = recorder.catch_up(&top, kind, history::label(cx, message)).await?;
    recorder.commit().await?;
    let taken = Taken {
        project: top.given.absolute(),
        checkpoint: Point::After(recorder.timeline.latest_turn),
        is_new: last_root != Some(checkpoint.root),
        skipped: Coverage::read(&Packs::open(cx).await?, checkpoint.coverage).await?.list_skipped(),
    };
    recorder.finish().await;
    Ok(taken)
}
