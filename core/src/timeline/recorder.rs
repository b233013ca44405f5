//! The right to change one timeline.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Kind, Moment, Point, Result, Timeline, TimelineFile,
    attempts::{self, Attempt},
    capture::Capture,
    coverage::Coverage,
    history::{self, RECENT_TURNS},
    model::Checkpoint,
};
use crate::{
    engine::{
        effect::Change,
        task::{Context, Held},
    },
    git::{Checkout, GitHead},
    project::{ProjectId, Worktree, holds::Holding},
    snapshot::{
        directory::{Located, Skipped, Stamps},
        tree::Selection,
    },
    store::{
        self, Writing, layout,
        pack::{PackWriter, Packs, Written},
        sealed::to_checked_line,
    },
};

/// The first checkpoint of a huge project may take this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Recorder {
    cx: Context,
    file: TimelineFile,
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
    pub async fn begin(cx: &Context, worktree: &Worktree, patience: Duration) -> Result<Self> {
        Self::in_line(
            cx,
            worktree,
            &Attempt::new(cx, worktree, cx.now().await?, Moment::Unknown, ""),
            patience,
        )
        .await
    }

    /// It goes after the hooks that were called before `own`.
    pub async fn in_line(
        cx: &Context,
        worktree: &Worktree,
        own: &Attempt,
        patience: Duration,
    ) -> Result<Self> {
        store::prepare(cx).await?;
        let worktree = &worktree.clone().register(cx).await?;
        let (lock, settled) = attempts::wait_in_line(cx, worktree, own, patience).await?;
        let (writing, file) = (Writing::begin(cx).await?, worktree.timeline_file());
        let stored = file.read(cx).await?;
        let earlier = match &stored {
            None => {
                worktree.timeline(cx).await?.map(|taken| match taken.inherited {
                    0 => Timeline { inherited: taken.last_turn, ..taken },
                    // The turns of an earlier stand-in are in no other timeline.
                    _ => taken,
                })
            }
            stored => stored.clone(),
        };
        let mut timeline = earlier.unwrap_or_else(|| Timeline::new(worktree.top.clone(), own.at));
        timeline.top = worktree.top.clone();
        let failed = Vec::from_iter(settled.iter().filter(|attempt| !own.continues(attempt)));
        failed.iter().for_each(|attempt| timeline.note_failure(attempt));
        let follows_failure = !failed.is_empty();
        Ok(Self {
            cx: cx.clone(),
            file,
            timeline,
            stored,
            settled,
            stamps: None,
            follows_failure,
            writing,
            _lock: lock,
        })
    }

    /// For one who takes no checkpoint. `None` if the record is gone.
    pub async fn of_file(cx: &Context, file: &TimelineFile, patience: Duration) -> Result<Option<Self>> {
        let lock = file.lock(cx, patience).await?;
        let writing = Writing::begin(cx).await?;
        Ok(file.read(cx).await?.map(|timeline| Self {
            cx: cx.clone(),
            file: file.clone(),
            stored: Some(timeline.clone()),
            timeline,
            settled: Vec::new(),
            stamps: None,
            follows_failure: false,
            writing,
            _lock: lock,
        }))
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
            cx.apply([Change::Sync { places: Vec::from([layout::timelines(self.file.project)]) }]).await?;
        } else {
            if self.stored.is_none() {
                store::make_durable_directory(cx, layout::timelines(self.file.project)).await?;
            }
            self.spill().await?;
            let record = to_checked_line(&Holding { holds: self.timeline.holds(), value: &self.timeline });
            store::replace_file(cx, &self.writing, self.file.place(), record.into()).await?;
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

    /// Gives up the locks.
    pub fn finish(self) -> Growth {
        Growth::of(self.file.project, &self.timeline)
    }
}

/// How a timeline has grown since it was last weighed. Whoever took its checkpoint passes this on to upkeep.
#[derive(Clone, Copy, Debug)]
pub struct Growth {
    pub project: ProjectId,
    pub added_bytes: u64,
    pub weighed_at: Timestamp,
}

impl Growth {
    pub fn of(project: ProjectId, timeline: &Timeline) -> Self {
        Self { project, added_bytes: timeline.added_bytes, weighed_at: timeline.weighed_at }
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
pub async fn by_hand(
    cx: &Context,
    worktree: &Worktree,
    kind: Kind,
    message: &str,
) -> Result<(Taken, Growth)> {
    let (top, mut recorder) = (worktree.locate(cx).await?, Recorder::begin(cx, worktree, PATIENCE).await?);
    let last_root = recorder.timeline.latest.as_ref().map(|last| last.root);
    let checkpoint = recorder.catch_up(&top, kind, history::label(cx, message)).await?;
    recorder.commit().await?;
    let taken = Taken {
        project: top.given.absolute(),
        checkpoint: Point::After(recorder.timeline.latest_turn),
        is_new: last_root != Some(checkpoint.root),
        skipped: Coverage::read(&Packs::open(cx).await?, checkpoint.coverage).await?.list_skipped(),
    };
    Ok((taken, recorder.finish()))
}
