//! Taking back a turn, a step, or all that came after a checkpoint.
//!
//! A checkpoint comes first, so nothing that is there can be lost. The result is then worked out as a tree, and only
//! if that has no conflict are the files that differ from it written.

mod apply;
mod choice;
mod hazards;
mod merge;
mod plan;
mod revert;

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use self::plan::{Plan, Planner};
pub use self::{
    choice::Among,
    revert::{Conflict, Spared},
};
use super::{
    Growth, Kind, Point, Result, TimelineError,
    changes::{Comparer, PathChange, by_path},
    history,
    log::What,
    model::{Checkpoint, Reversal, Stretch},
    point::Resolved,
    recorder::{PATIENCE, Recorder},
    whose::Testimony,
};
use crate::{
    engine::{hash::Hash, path::RelPath, task::Context},
    git::GitHead,
    project::Worktree,
    snapshot::{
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

/// What becomes of the changes that may not be the turn's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Uncertain {
    /// They stay, the result names them, and the turn does not count as undone yet.
    #[default]
    Report,
    /// If there are any, it is only a dry run.
    Ask,
    TakeBack,
    /// They are the person's.
    Keep,
}

pub struct TakeBack {
    pub worktree: Worktree,
    pub aim: Aim,
    pub among: Among,
    pub paths: Selection,
    pub uncertain: Uncertain,
    pub is_dry_run: bool,
    /// The `plan` of the dry run that the person has agreed to.
    pub confirmed: Option<Hash>,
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
    /// Files with changes that may be someone else's, which it leaves.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncertain: Vec<RelPath>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncertain_count: Option<usize>,
    /// Some of the paths that the turn wrote and no checkpoint of this worktree holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
    /// Of a dry run. It is the same for as long as the undo would do the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<Hash>,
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
    /// It did all that it could tell was right, and names what it left.
    Incomplete,
    DoneInPart,
    DryRun,
    Conflict,
}

/// How much of its target an undo has taken back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    All,
    AllButUncertain,
    Some,
}

impl TakeBack {
    pub async fn run(self, cx: &Context) -> Result<(TakenBack, Growth)> {
        let top = self.worktree.locate(cx).await?;
        let known = self.worktree.timeline(cx).await?.filter(|timeline| timeline.latest.is_some());
        let last_turn = known.ok_or(TimelineError::NoCheckpoints)?.last_turn;
        // A turn that only this undo's checkpoint makes is not one that the caller has seen, and can have meant.
        if let Aim::Undo(Some(point)) | Aim::Rewind(point) = self.aim
            && point.turn() > last_turn
        {
            return Err(TimelineError::NoSuchTurn(point.turn()));
        }
        let claim = Claim::wait_for(cx, &top).await?;
        let mut recorder = Recorder::begin(cx, &self.worktree, PATIENCE).await?;
        let now = recorder.catch_up(&top, Kind::Outside, String::new()).await?;
        let choice = self.choose(&recorder.timeline(), Packs::open(cx).await?).await?;
        if !self.is_dry_run {
            recorder.commit().await?;
        }
        let planner =
            Planner { cx, request: &self, writing: &recorder.writing, top: &top, choice: &choice, now: &now };
        let (plan, target) = (planner.plan().await?, &choice.target);
        if self.confirmed.is_some_and(|confirmed| confirmed != plan.mark) {
            return Err(TimelineError::Outdated);
        }
        let goal = plan.reverted.goal.root;
        let mut result = self.describe(cx, target, &now, plan).await?;
        if matches!(result.status, Status::Conflict | Status::DryRun) {
            return Ok((result, recorder.finish()));
        }
        let failed = apply::write(cx, &recorder.writing, &top, [now.root, goal]).await?;
        let part = match (self.paths.is_everything() && failed.is_empty(), result.uncertain.is_empty()) {
            (false, _) => Part::Some,
            (true, false) => Part::AllButUncertain,
            (true, true) => Part::All,
        };
        // On another branch, that there is nothing to take back does not mean that the turn is undone.
        let is_elsewhere = target.checkpoint()?.head.is_switch_to(&now.head);
        let settles_turn =
            part == Part::All && !choice.is_undone && !is_elsewhere && !matches!(self.aim, Aim::Rewind(_));
        if goal != now.root || settles_turn {
            // The files have changed, so the timeline must learn of it even if the call is cancelled.
            let cx = &recorder.shield();
            let reversal = self.reversal(target, part, recorder.timeline().last_turn);
            let by = if let Among::Conversation(id) = &self.among { Some(id.clone()) } else { None };
            let what = What::Undo { label: history::label(cx, &self.label(target, part)), reversal, by };
            let written = result.changes.iter().flat_map(|change| change.from.iter().chain([&change.path]));
            let (written, look) =
                (BTreeSet::from_iter(written.cloned()), recorder.look(&top, Selection::default()).await?);
            recorder.add(&top, look.at, what, Some(look), Testimony::Undone(&written)).await?;
            recorder.commit().await?;
            result.turn = Some(recorder.timeline().latest_turn);
        }
        drop(claim);
        if !failed.is_empty() {
            (result.status, result.failed) =
                (Status::DoneInPart, failed.iter().map(Mismatch::describe).collect());
        }
        Ok((result, recorder.finish()))
    }

    /// What carrying out the plan comes to.
    async fn describe(
        &self,
        cx: &Context,
        target: &Resolved,
        now: &Checkpoint,
        plan: Plan<'_>,
    ) -> Result<TakenBack> {
        let Plan { reverted, mut uncertain, mark } = plan;
        if matches!(self.uncertain, Uncertain::TakeBack | Uncertain::Keep) {
            uncertain.clear();
        }
        let is_of_turn =
            matches!((self.aim, target.point), (Aim::Undo(_), Point::After(_))) && self.paths.is_everything();
        let unseen = Vec::from_iter(target.turn.unseen.iter().filter(|_| is_of_turn).map(RelPath::absolute));
        let status = match self.uncertain {
            _ if !reverted.conflicts.is_empty() => Status::Conflict,
            _ if self.is_dry_run => Status::DryRun,
            Uncertain::Ask if !uncertain.is_empty() => Status::DryRun,
            _ if reverted.is_incomplete || !uncertain.is_empty() || !unseen.is_empty() => Status::Incomplete,
            _ => Status::Done,
        };
        let way = [Stretch::new(now.clone(), reverted.goal)];
        let changes = by_path(&Comparer::new(Packs::open(cx).await?).files(&way).await?.files);
        let start = match self.aim {
            Aim::Rewind(_) => Some(target.checkpoint()?),
            Aim::Undo(_) | Aim::Redo => target.stretches.first().map(|first| &first.before),
        };
        Ok(TakenBack {
            status,
            of: target.point,
            label: target.turn.label.clone(),
            files: changes.len(),
            changes,
            turn: None,
            conflicts: reverted.conflicts.into_iter().collect(),
            left_alone: reverted.spared.into_iter().collect(),
            uncertain_count: Some(uncertain.len()).filter(|count| *count > 0),
            uncertain,
            unseen,
            plan: (status == Status::DryRun).then_some(mark),
            failed: Vec::new(),
            warnings: warnings(target, start.map(|start| &start.head), &now.head),
        })
    }

    fn reversal(&self, target: &Resolved, part: Part, last_turn: u64) -> Reversal {
        let turns = match (self.aim, target.point) {
            (Aim::Rewind(_), Point::Before(turn)) => Some(turn..=last_turn),
            (Aim::Rewind(_), point) => Some(point.turn() + 1..=last_turn),
            (_, Point::After(turn)) => Some(turn..=turn),
            _ => None,
        };
        Reversal {
            can_be_redone: !matches!(self.aim, Aim::Redo),
            turns: turns.filter(|_| part == Part::All),
            part_of: (part == Part::AllButUncertain).then_some(target.point),
        }
    }

    fn label(&self, Resolved { point, turn, .. }: &Resolved, part: Part) -> String {
        let what = match self.aim {
            Aim::Rewind(_) => return format!("Rewind to {point}"),
            Aim::Redo => format!("Redo, taking back {point}"),
            Aim::Undo(_) if part == Part::All => format!("Undo {point}"),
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
