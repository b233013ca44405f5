//! The right to change one timeline.

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    Kind, Moment, Point, Result, Timeline, TimelineFile,
    attempts::{self, Attempt},
    authorship::Authorship,
    call::ToolStart,
    capture::{
        Capture, Pass, Repositories, Shortcuts,
        watch::{self, Occasion},
    },
    coverage::Coverage,
    error::unless_damaged,
    history::{self, RECENT_TURNS},
    journal::Journal,
    label,
    log::{Look, Record, Signal, Speaker, What},
    model::Checkpoint,
    protection::{Protection, ProtectionId, Reviewer},
    whose::{Judge, Testimony},
};
use crate::{
    engine::{
        effect::Change,
        path::RelPath,
        task::{Context, Held},
    },
    git::{Checkout, GitHead},
    project::{OutsideGit, ProjectId, Switch, Worktree},
    snapshot::{
        directory::{Located, Skipped},
        tree::Selection,
    },
    store::{
        self, Writing, layout,
        pack::{PackWriter, Packs},
    },
};

/// The first checkpoint of a huge project may take this long.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// For what is not worth keeping a command or an agent waiting.
pub const LITTLE_PATIENCE: Duration = Duration::from_millis(500);

/// Of the files whose change a watcher has missed, so many are remembered.
const UNNOTICED_FILES: usize = 64;

pub struct Recorder {
    cx: Context,
    file: TimelineFile,
    record: Record,
    /// What the file holds.
    stored: Option<Record>,
    /// The hooks that are done with once the record is written.
    concluded: Vec<Attempt>,
    /// Of the last capture.
    shortcuts: Shortcuts,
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
        if cx.inspect(&worktree.timeline_file().place()).await?.is_some() {
            store::prepare_after_other(cx).await?;
        }
        store::prepare(cx).await?;
        let worktree = &worktree.clone().register(cx).await?;
        let (lock, concluded) = attempts::wait_in_line(cx, worktree, own, patience).await?;
        let (writing, file) = (Writing::begin(cx).await?, worktree.timeline_file());
        let stored = file.read_record(cx).await?;
        let mut record = match stored.clone() {
            Some(stored) => stored,
            None => Record::new(match worktree.timeline(cx).await? {
                Some(taken) if taken.inherited == 0 => Timeline { inherited: taken.last_turn, ..taken },
                // The turns of an earlier stand-in are in no other timeline.
                Some(taken) => taken,
                None => Timeline::new(worktree.top.clone(), own.at),
            }),
        };
        record.settled.top = worktree.top.clone();
        let mut follows_failure = false;
        for failed in concluded.iter().filter(|attempt| !own.continues(attempt)) {
            let speaker = Speaker { conversation: failed.conversation.clone(), ..Speaker::default() };
            record.push(failed.at, What::Hook(speaker, Signal::Missed(failed.moment, failed.cause)), None);
            follows_failure = true;
        }
        Ok(Self {
            cx: cx.clone(),
            file,
            record,
            stored,
            concluded,
            shortcuts: Shortcuts::default(),
            follows_failure,
            writing,
            _lock: lock,
        })
    }

    /// For one who takes no checkpoint. `None` if the record is gone.
    pub async fn of_file(cx: &Context, file: &TimelineFile, patience: Duration) -> Result<Option<Self>> {
        let lock = file.lock(cx, patience).await?;
        let writing = Writing::begin(cx).await?;
        Ok(file.read_record(cx).await?.map(|record| Self {
            cx: cx.clone(),
            file: file.clone(),
            stored: Some(record.clone()),
            record,
            concluded: Vec::new(),
            shortcuts: Shortcuts::default(),
            follows_failure: false,
            writing,
            _lock: lock,
        }))
    }

    pub fn timeline(&self) -> Timeline {
        self.record.timeline()
    }

    pub fn has_log(&self) -> bool {
        !self.record.log.is_empty()
    }

    /// For changing turns and steps themselves, which no later event can then correct.
    pub fn settled(&mut self) -> (&mut Timeline, &Writing) {
        self.record.settle(self.record.log.len());
        (&mut self.record.settled, &self.writing)
    }

    /// Notes what the timeline's latest checkpoint takes, and its last day besides.
    pub fn note_weight(&mut self, [weighed_bytes, recent_bytes]: [u64; 2], now: Timestamp) {
        let settled = &mut self.record.settled;
        (settled.weighed_bytes, settled.recent_bytes) = (weighed_bytes, recent_bytes);
        (settled.added_bytes, settled.weighed_at) = (0, now);
    }

    pub fn journal(&mut self) -> &mut Journal {
        &mut self.record.settled.journal
    }

    pub fn authorship(&mut self) -> (&mut Authorship, &Writing) {
        (&mut self.record.settled.authorship, &self.writing)
    }

    pub fn note_spared(&mut self, bytes: i64) {
        self.record.settled.spared_bytes += bytes;
    }

    /// Takes a checkpoint. It looks only at the paths that are selected, if that is enough.
    pub async fn look(&mut self, top: &Located, paths: Selection, occasion: Occasion) -> Result<Look> {
        let (cx, timeline) = (&self.cx.clone(), self.timeline());
        let mut head = match Checkout::at(cx, &top.real).await? {
            Some(checkout) => Some(checkout.head(cx).await?),
            None => None,
        };
        // It takes git itself to read a reftable.
        let is_in_table = head == Some(GitHead::default());
        let known_head = |repositories: &Repositories| repositories.own_head().cloned();
        if is_in_table {
            head = known_head(&timeline.repositories);
        }
        let is_enough = !self.follows_failure
            && timeline.latest.as_ref().is_some_and(|last| last.head == head.clone().unwrap_or_default());
        let paths = if is_enough { paths } else { Selection::default() };
        let (is_whole, capture) =
            (paths.is_everything(), Capture::new(cx, &self.writing, top, &timeline).await?);
        let (Pass { root, coverage, coverage_hash, stored_bytes, .. }, shortcuts) =
            capture.run(paths, occasion).await?;
        self.shortcuts = shortcuts;
        let (settled, mut git) = (&mut self.record.settled, Vec::new());
        settled.added_bytes += stored_bytes;
        if is_whole {
            let (changes, stored_bytes) =
                settled.repositories.look(cx, &self.writing, &top.real, coverage.repositories()).await?;
            (git, settled.added_bytes) = (changes, settled.added_bytes + stored_bytes);
        }
        if is_in_table {
            head = known_head(&settled.repositories);
        }
        let checkpoint = Checkpoint { root, coverage: coverage_hash, head: head.unwrap_or_default() };
        let at = cx.now().await?;
        if let Some(last) = &timeline.latest {
            let unnoticed = unless_damaged(
                self.shortcuts.unnoticed(cx, &top.place, [last, &checkpoint]).await.map(Some),
            )?;
            self.note_unnoticed(&timeline, unnoticed.unwrap_or_default(), at);
        }
        Ok(Look { checkpoint, at, is_late: false, shares: Vec::new(), git, protected: Vec::new() })
    }

    /// Each may be the work of the turns that were running when it changed.
    fn note_unnoticed(&mut self, timeline: &Timeline, files: Vec<(RelPath, Timestamp)>, now: Timestamp) {
        for turn in timeline.turns.recent.iter().filter(|turn| turn.kind == Kind::Agent) {
            let until = if timeline.is_running(turn.number, now) { now } else { turn.until };
            if let Some(conversation) = turn.conversation.clone()
                && files.iter().any(|(_, changed_at)| (turn.at..=until).contains(changed_at))
            {
                let speaker = Speaker { conversation, ..Speaker::default() };
                self.note(now, What::Hook(speaker, Signal::Unnoticed(turn.number)));
            }
        }
        let known = &mut self.record.settled.unnoticed;
        let new = files.into_iter().map(|(file, _)| file).filter(|file| !known.contains(file));
        known.extend(Vec::from_iter(new.take(UNNOTICED_FILES)));
        history::keep_last(known, UNNOTICED_FILES);
    }

    pub fn repositories(&self) -> &Repositories {
        &self.record.settled.repositories
    }

    /// For the call with this key, which is about to begin.
    pub fn protection(&self, at: Timestamp, key: &str) -> Protection {
        self.open_protection(ProtectionId::new(at, &self.file.worktree, key))
    }

    pub fn open_protection(&self, id: ProtectionId) -> Protection {
        Protection::new(&self.cx, self.file.project, id)
    }

    /// Logs an event that has no checkpoint.
    pub fn note(&mut self, at: Timestamp, what: What) {
        self.record.push(at, what, None);
    }

    /// Logs an event, and finds out whose changes its checkpoint has.
    pub async fn add(
        &mut self,
        top: &Located,
        at: Timestamp,
        what: What,
        look: Option<Look>,
        testimony: Testimony<'_>,
    ) -> Result<()> {
        self.record.push(at, what, look);
        Judge { cx: &self.cx, writing: &self.writing, top, testimony }.divide(&mut self.record).await?;
        Reviewer { cx: &self.cx, writing: &self.writing, file: &self.file, top: &top.real }
            .review(&mut self.record)
            .await?;
        self.record.fix_numbers();
        Ok(())
    }

    /// A timeline's first checkpoint is an event of its own, so that a hook's turn has something to start from.
    pub fn begin_if_empty(&mut self, at: Timestamp, look: &Look) {
        if self.timeline().latest.is_none() {
            self.record.push(
                at,
                What::Command { kind: Kind::Outside, label: String::new() },
                Some(look.clone()),
            );
        }
    }

    /// A tool whose start was not reported began at its conversation's last event, if that is in the middle of a turn.
    pub fn assume_start(&mut self, timeline: &Timeline, speaker: &Speaker, start: ToolStart, now: Timestamp) {
        let (position, at) = match timeline.conversation_of(speaker).filter(|it| it.is_at_work(now)) {
            Some(conversation) => (self.record.after(conversation.heard), conversation.heard_at),
            None => (self.record.log.len(), timeline.looked_at),
        };
        let event = self.record.event(at, What::Hook(speaker.clone(), Signal::ToolStart(start.into())));
        self.record.log.insert(position, event);
    }

    /// Takes a checkpoint for a person's command.
    pub async fn catch_up(
        &mut self,
        top: &Located,
        occasion: Occasion,
        kind: Kind,
        label: String,
    ) -> Result<Checkpoint> {
        let look = self.look(top, Selection::default(), occasion).await?;
        let checkpoint = look.checkpoint.clone();
        self.add(top, look.at, What::Command { kind, label }, Some(look), Testimony::None).await?;
        Ok(checkpoint)
    }

    /// From here on it ignores cancellation, as the context that it returns does.
    pub fn shield(&mut self) -> Context {
        self.cx = self.cx.shielded();
        self.cx.clone()
    }

    /// The next [`Self::commit`] removes its file.
    pub fn conclude(&mut self, attempt: Attempt) {
        self.concluded.push(attempt);
    }

    /// Makes the timeline durable as it is now.
    pub async fn commit(&mut self) -> Result<()> {
        let cx = &self.cx.clone();
        self.record.settle_finished();
        if self.stored.as_ref() == Some(&self.record) {
            // Whoever wrote it may have died before syncing it.
            cx.apply([Change::Sync { places: Vec::from([layout::timelines(self.file.project)]) }]).await?;
        } else {
            if self.stored.is_none() {
                store::make_durable_directory(cx, layout::timelines(self.file.project)).await?;
            }
            self.spill().await?;
            // A turn that has left the record can take no more steps, so the log may now open another.
            self.record.fix_numbers();
            store::replace_file(cx, &self.writing, self.file.place(), self.record.encode()).await?;
            self.stored = Some(self.record.clone());
        }
        core::mem::take(&mut self.shortcuts).store(cx).await;
        cx.apply_regardless(&Vec::from_iter(self.concluded.drain(..).map(|attempt| attempt.removal()))).await;
        Ok(())
    }

    async fn spill(&mut self) -> Result<()> {
        let Timeline { turns, steps, journal, .. } = &mut self.record.settled;
        let has_much_text = journal.can_spill(&self.cx);
        if turns.can_spill(&self.cx, RECENT_TURNS) || steps.can_spill(&self.cx, 0) || has_much_text {
            let packs = Packs::open(&self.cx).await?;
            let spilling = PackWriter::run(&packs, &self.writing, async |writer| {
                turns.spill(writer, RECENT_TURNS).await?;
                steps.spill(writer, 0).await?;
                if has_much_text { journal.spill(writer).await } else { Ok(()) }
            });
            spilling.await?;
        }
        Ok(())
    }

    /// Gives up the locks.
    pub fn finish(self) -> Growth {
        Growth::of(self.file.project, &self.record.settled)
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
    let last_root = recorder.timeline().latest.map(|last| last.root);
    let checkpoint = recorder.catch_up(&top, Occasion::Check, kind, label::of(cx, message)).await?;
    recorder.commit().await?;
    let taken = Taken {
        project: top.given.absolute(),
        checkpoint: Point::After(recorder.timeline().latest_turn),
        is_new: last_root != Some(checkpoint.root),
        skipped: Coverage::read(&Packs::open(cx).await?, checkpoint.coverage).await?.list_skipped(),
    };
    Ok((taken, recorder.finish()))
}

/// Takes a checkpoint after `cairn run`, if the worktree has them and they are not turned off.
pub async fn after_command(cx: &Context, worktree: &Worktree) -> Result<Option<(Checkpoint, Growth)>> {
    let switches = &worktree.project.hooks;
    let is_off = !switches.is_empty() && switches.values().all(|switch| *switch == Switch::Off);
    if is_off || worktree.timeline(cx).await?.is_none_or(|timeline| timeline.latest.is_none()) {
        return Ok(None);
    }
    let (top, mut recorder) =
        (worktree.locate(cx).await?, Recorder::begin(cx, worktree, LITTLE_PATIENCE).await?);
    let checkpoint = recorder.catch_up(&top, Occasion::Hook, Kind::Outside, String::new()).await?;
    recorder.commit().await?;
    Ok(Some((checkpoint, recorder.finish())))
}

/// Walks each worktree where a turn has ended on a watcher's word.
pub async fn check_watchers(cx: &Context) -> Result<()> {
    for top in watch::due_for_check(cx).await? {
        if !check_watcher(cx, &top).await.unwrap_or(false) {
            watch::forget(cx, &top).await;
        }
    }
    Ok(())
}

/// Returns whether the worktree still has checkpoints.
async fn check_watcher(cx: &Context, top: &RelPath) -> Result<bool> {
    let worktree = Worktree::around(cx, top, OutsideGit::Nearest).await?;
    let Some(worktree) = worktree.filter(|it| it.id().is_some() && it.top.path == *top) else {
        return Ok(false);
    };
    let (top, mut recorder) = (worktree.locate(cx).await?, Recorder::begin(cx, &worktree, PATIENCE).await?);
    if recorder.timeline().latest.is_none() {
        return Ok(false);
    }
    recorder.catch_up(&top, Occasion::Check, Kind::Outside, String::new()).await?;
    recorder.commit().await.map(|()| true)
}
