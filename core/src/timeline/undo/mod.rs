//! Taking back a turn, a step, or all that came after a checkpoint.
//!
//! A checkpoint comes first, so nothing that is there can be lost. The result is then worked out as a tree, and only
//! if that has no conflict are the files that differ from it written.

mod apply;
mod hazards;
mod merge;
mod revert;

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

pub use self::revert::{Conflict, Spared};
use self::revert::{IgnoredFiles, Reverter};
use super::{
    Growth, Kind, Point, Result, Timeline, TimelineError, Turn,
    changes::{Comparer, PathChange, by_path},
    history,
    listing::Turns,
    model::{Checkpoint, Reversal, Stretch},
    point::Resolved,
    recorder::{PATIENCE, Recorder},
};
use crate::{
    engine::task::Context,
    git::GitHead,
    project::Worktree,
    snapshot::{
        directory::Located,
        restore::{Claim, Mismatch},
        tree::Selection,
    },
    store::pack::Packs,
};

#[derive(Clone, Copy, Debug)]
pub enum Aim {
    /// By default, the newest turn of an agent that is not undone.
    Undo(Option<Point>),
    Redo,
    Rewind(Point),
}

pub struct TakeBack {
    pub worktree: Worktree,
    pub aim: Aim,
    pub paths: Selection,
    pub is_dry_run: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TakenBack {
    pub status: Status,
    /// The turn or step that was taken back, or the checkpoint that was gone back to.
    pub of: Point,
    pub label: String,
    /// What it does to the files. On a conflict, what it would do to the others.
    pub changes: Vec<PathChange>,
    pub files: usize,
    /// The new turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_alone: Vec<Spared>,
    /// Files that could not be written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done,
    DoneInPart,
    DryRun,
    Conflict,
}

impl TakeBack {
    pub async fn run(self, cx: &Context) -> Result<(TakenBack, Growth)> {
        let top = self.worktree.locate(cx).await?;
        self.worktree
            .timeline(cx)
            .await?
            .and_then(|timeline| timeline.latest)
            .ok_or(TimelineError::NoCheckpoints)?;
        let claim = Claim::wait_for(cx, &top).await?;
        let mut recorder = Recorder::begin(cx, &self.worktree, PATIENCE).await?;
        // A turn that only this checkpoint makes is not one that the caller has seen, and can have meant.
        let (target, is_undone) = self.choose(&recorder.timeline, Packs::open(cx).await?).await?;
        let now = recorder.catch_up(&top, Kind::Outside, String::new()).await?;
        if !self.is_dry_run {
            recorder.commit().await?;
        }
        let (goal, mut result) = self.work_out(cx, &recorder, &top, &target, &now).await?;
        if result.status != Status::Done {
            return Ok((result, recorder.finish()));
        }
        let failed = apply::write(cx, &recorder.writing, &top, [now.root, goal.root]).await?;
        let is_whole = self.paths.is_everything() && failed.is_empty();
        // On another branch, that there is nothing to take back does not mean that the turn is undone.
        let is_elsewhere = target.checkpoint()?.head.is_switch_to(&now.head);
        let settles_turn = is_whole && !is_undone && !is_elsewhere && !matches!(self.aim, Aim::Rewind(_));
        if goal.root != now.root || settles_turn {
            // The files have changed, so the timeline must learn of it even if the call is cancelled.
            let cx = &recorder.shield();
            let reversal = self.reversal(&target, is_whole, recorder.timeline.last_turn);
            let checkpoint = recorder.capture(&top, Selection::default()).await?;
            recorder.timeline.add_reversal(
                history::label(cx, &self.label(&target)),
                reversal,
                checkpoint,
                cx.now().await?,
            );
            recorder.commit().await?;
            result.turn = Some(recorder.timeline.last_turn);
        }
        drop(claim);
        let status = if failed.is_empty() { Status::Done } else { Status::DoneInPart };
        Ok((
            TakenBack { status, failed: failed.iter().map(Mismatch::describe).collect(), ..result },
            recorder.finish(),
        ))
    }

    /// Also says whether that turn is undone already.
    async fn choose(&self, timeline: &Timeline, packs: Packs) -> Result<(Resolved, bool)> {
        let (mut turns, mut comparer) = (Turns::of(timeline, &packs), Comparer::new(packs));
        let named = match self.aim {
            Aim::Rewind(point) => return Ok((timeline.resolve(&comparer.packs, point).await?, false)),
            Aim::Undo(Some(point)) => Some(timeline.resolve(&comparer.packs, point).await?.change()?),
            Aim::Undo(None) | Aim::Redo => None,
        };
        while let Some((turn, is_undone)) = turns.next().await? {
            match named {
                Some(named) if named.turn.number == turn.number => return Ok((named, is_undone)),
                None if !is_undone && self.is_default(&turn, &mut comparer).await? => {
                    return Ok((Resolved::whole(turn), false));
                }
                _ => {}
            }
        }
        Err(if matches!(self.aim, Aim::Redo) {
            TimelineError::NothingToRedo
        } else {
            TimelineError::NothingToUndo
        })
    }

    async fn is_default(&self, turn: &Turn, comparer: &mut Comparer) -> Result<bool> {
        Ok(match self.aim {
            Aim::Redo => turn.reversal.as_ref().is_some_and(|reversal| reversal.can_be_redone),
            _ => {
                turn.kind == Kind::Agent
                    && !comparer.differences(&turn.stretches, &self.paths).await?.is_empty()
            }
        })
    }

    /// The project as it is to be, and what that comes to.
    async fn work_out(
        &self,
        cx: &Context,
        recorder: &Recorder,
        top: &Located,
        target: &Resolved,
        now: &Checkpoint,
    ) -> Result<(Checkpoint, TakenBack)> {
        let stretches = match self.aim {
            Aim::Rewind(_) => {
                Vec::from([Stretch { before: target.checkpoint()?.clone(), after: now.clone() }])
            }
            Aim::Undo(_) | Aim::Redo => target.stretches.clone(),
        };
        let is_switch =
            |it: &&Stretch| it.before.root != it.after.root && it.before.head.is_switch_to(&it.after.head);
        if let Some(Stretch { before, after }) = stretches.iter().find(is_switch) {
            return Err(TimelineError::Switched { from: before.head.describe(), to: after.head.describe() });
        }
        // What an undo wrote, taking it back must be able to remove again.
        let is_of_undo = target.turn.kind == Kind::Undo && !matches!(self.aim, Aim::Rewind(_));
        let ignored = if is_of_undo { IgnoredFiles::Reverted } else { IgnoredFiles::Spared };
        let began_at =
            if matches!(self.aim, Aim::Rewind(Point::After(_))) { target.turn.until } else { target.turn.at };
        let mut reverter = Reverter::new(&self.paths, ignored, now.clone(), (top.place.clone(), began_at));
        for stretch in stretches.iter().rev() {
            reverter.revert(cx, &recorder.writing, stretch).await?;
        }
        if let Some(path) = reverter.untouched_path() {
            return Err(TimelineError::Untouched(target.point, path.clone()));
        }
        let Reverter { goal, conflicts, spared, .. } = reverter;
        let way = [Stretch { before: now.clone(), after: goal.clone() }];
        let changes = by_path(&Comparer::new(Packs::open(cx).await?).files(&way).await?.files);
        let status = match (conflicts.is_empty(), self.is_dry_run) {
            (false, _) => Status::Conflict,
            (true, true) => Status::DryRun,
            (true, false) => Status::Done,
        };
        let result = TakenBack {
            status,
            of: target.point,
            label: target.turn.label.clone(),
            files: changes.len(),
            changes,
            turn: None,
            conflicts: conflicts.into_iter().collect(),
            left_alone: spared.into_iter().collect(),
            failed: Vec::new(),
            warnings: warnings(target, stretches.first().map(|first| &first.before.head), &now.head),
        };
        Ok((goal, result))
    }

    fn reversal(&self, target: &Resolved, is_whole: bool, last_turn: u64) -> Reversal {
        let turns = match (self.aim, target.point) {
            (Aim::Rewind(_), Point::Before(turn)) => Some(turn..=last_turn),
            (Aim::Rewind(_), point) => Some(point.turn() + 1..=last_turn),
            (_, Point::After(turn)) => Some(turn..=turn),
            _ => None,
        };
        Reversal { can_be_redone: !matches!(self.aim, Aim::Redo), turns: turns.filter(|_| is_whole) }
    }

    fn label(&self, Resolved { point, turn, .. }: &Resolved) -> String {
        let what = match self.aim {
            Aim::Rewind(_) => return format!("Rewind to {point}"),
            Aim::Redo => format!("Redo, taking back {point}"),
            Aim::Undo(_) if self.paths.is_everything() => format!("Undo {point}"),
            Aim::Undo(_) => format!("Undo part of {point}"),
        };
        if turn.label.is_empty() || turn.kind == Kind::Undo {
            what
        } else {
            format!("{what}: {}", turn.label)
        }
    }
}

fn warnings(Resolved { point, turn, .. }: &Resolved, then: Option<&GitHead>, now: &GitHead) -> Vec<String> {
    let moved = then.filter(|then| then.has_moved_to(now)).map(|then| {
        format!(
            "HEAD has moved from {} to {} since {point}; only files are changed, and no commit",
            then.describe(),
            now.describe()
        )
    });
    let overlap = turn
        .overlaps
        .then(|| "it overlaps with another, and each has the changes that its own hooks found".into());
    let doubts = turn.flaws.iter().map(ToString::to_string).chain(overlap);
    moved
        .into_iter()
        .chain(doubts.map(|doubt| format!("turn {} may not be exact: {doubt}", turn.number)))
        .collect()
}
