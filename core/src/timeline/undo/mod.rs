//! Taking back a turn, a step, or all that came after a checkpoint.
//!
//! A checkpoint comes first, so nothing that is there can be lost. The result is then worked out whole, and only if that
//! has no conflict is it written: the files of the checkpoints, then the protected ones, then git's state. Each part
//! passes over what is back already, so the next undo finishes one that was killed.

mod apply;
mod blockers;
mod choice;
mod directories;
mod discard;
mod git;
mod hazards;
mod hunks;
mod ignored;
mod lines;
mod merge;
mod plan;
mod protected;
mod revert;
mod verdict;

use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::Serialize;

use self::{
    choice::Choice,
    plan::{Plan, Planner},
    verdict::Reason,
};
pub use self::{
    choice::{Among, redoable},
    discard::{Discarded, Reverted},
    hunks::Hunk,
    lines::{ChosenLines, LinesByFile},
    merge::MARKER_NAMES,
    protected::ProtectedChange,
    revert::{Clash, Conflict, Spared},
};
use super::{
    Growth, Kind, Point, Result, TimelineError,
    capture::watch::Occasion,
    changes::{Comparer, PathChange, by_path},
    label,
    log::{Owner, What},
    model::{Checkpoint, Reversal, Stretch, has_changed_git},
    point::Resolved,
    recorder::{PATIENCE, Recorder},
    whose::Testimony,
};
use crate::{
    engine::{hash::Hash, path::RelPath, task::Context},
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
    /// What the request has as `discarded`.
    Discard,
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

impl Uncertain {
    pub fn is_decided(self) -> bool {
        matches!(self, Self::TakeBack | Self::Keep)
    }
}

/// Whether an undo takes back what the turn has done to git.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    All,
    FilesOnly,
}

/// What becomes of a file in which the same lines have been changed since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    #[default]
    Refuse,
    /// It is written with conflict markers.
    Mark,
    /// For a dry run, which then has hunks: its other changes are among them.
    OfferRest,
}

pub struct TakeBack {
    pub worktree: Worktree,
    pub aim: Aim,
    pub among: Among,
    pub paths: Selection,
    /// Of some of those paths, only these lines go back.
    pub lines: LinesByFile,
    pub discarded: Discarded,
    pub on_conflict: OnConflict,
    pub extent: Extent,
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
    /// The same for those that no checkpoint holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<ProtectedChange>,
    /// Of both kinds.
    pub files: usize,
    /// What it does to git's state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub git: Vec<String>,
    /// The new turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,
    /// The conflicts that are written with markers.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub marked: Vec<Conflict>,
    /// On a conflict, the paths that choose the other files.
    #[serde(skip)]
    pub others: Vec<RelPath>,
    #[serde(skip)]
    pub hunks: Vec<Hunk>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_alone: Vec<Spared>,
    /// Files with changes that may be someone else's, which it leaves.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub uncertain: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncertain_count: Option<usize>,
    /// Some of the paths that the turn wrote and cairn could not keep.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unseen: Vec<String>,
    /// What else the turn did that no undo takes back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lasting: Vec<String>,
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

impl TakenBack {
    /// Whether it has left a file that would go back once the person has made way for it.
    pub fn can_be_retried(&self) -> bool {
        self.left_alone.iter().any(|it| matches!(it.reason, Reason::ChangedSince | Reason::InUse))
    }
}

/// How much of its target an undo has taken back.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    All,
    AllButUndecided,
    Some,
}

impl TakeBack {
    pub fn rewind(worktree: Worktree, checkpoint: Point, paths: Selection, is_dry_run: bool) -> Self {
        Self {
            worktree,
            aim: Aim::Rewind(checkpoint),
            among: Among::Everyones,
            paths,
            lines: LinesByFile::new(),
            discarded: Discarded::new(),
            on_conflict: OnConflict::Refuse,
            extent: Extent::FilesOnly,
            uncertain: Uncertain::Report,
            is_dry_run,
            confirmed: None,
        }
    }

    pub fn discard(worktree: Worktree, discarded: Discarded, confirmed: Option<Hash>) -> Self {
        let rewind = Self::rewind(worktree, Point::After(0), Selection::default(), confirmed.is_none());
        Self { aim: Aim::Discard, discarded, confirmed, ..rewind }
    }

    /// A marker would not be among the chosen lines.
    fn marks_conflicts_in(&self, path: &RelPath) -> bool {
        self.on_conflict == OnConflict::Mark && !self.lines.contains_key(path)
    }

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
        let now = recorder.catch_up(&top, Occasion::Undo, Kind::Outside, String::new()).await?;
        if !self.is_dry_run {
            apply::clear_leftovers(cx, &top, &now).await?;
        }

        let choice = match self.aim {
            Aim::Discard => self.choose_discarded(cx, &recorder, &now).await?,
            _ => self.choose(&recorder.timeline(), Packs::open(cx).await?).await?,
        };
        if !self.is_dry_run {
            recorder.commit().await?;
        }
        let planner = self.planner(cx, &recorder, (&top, &now), &choice);
        let (plan, target) = (planner.plan().await?, &choice.target);
        if self.confirmed.is_some_and(|confirmed| confirmed != plan.mark) {
            return Err(TimelineError::Outdated);
        }
        let mut result = self.describe(cx, (&top, &now), target, &plan).await?;
        for conflicts in [&mut result.conflicts, &mut result.marked].into_iter().filter(|it| !it.is_empty()) {
            blockers::name(&recorder.timeline(), Packs::open(cx).await?, &target.turn, conflicts).await?;
        }
        if matches!(result.status, Status::Conflict | Status::DryRun) {
            return Ok((result, recorder.finish()));
        }
        let began_at = cx.now().await?;
        let failed = apply::write(cx, &recorder.writing, &top, [now.root, plan.goal.root]).await?;
        result.failed = failed.iter().map(Mismatch::describe).collect();
        let has_effect = plan.goal.root != now.root || !plan.protected.is_empty() || !plan.git.is_empty();
        // The files have changed, so the rest must follow, and the timeline learn of it, even if the call is cancelled.
        let cx = &recorder.shield();
        let planner = self.planner(cx, &recorder, (&top, &now), &choice);
        let protection = recorder.protection(began_at, &cx.random_name());
        let protected = apply::write_rest(&planner, plan, &protection, &mut result).await?;
        let part = self.part(&result);
        // On another branch, that there is nothing to take back does not mean that the turn is undone.
        let is_elsewhere =
            target.checkpoint()?.head.is_switch_to(&now.head) && !has_changed_git(&target.stretches);
        let settles_turn = part == Part::All
            && !choice.is_undone
            && !is_elsewhere
            && matches!(self.aim, Aim::Undo(_) | Aim::Redo);
        if has_effect || settles_turn {
            let reversal = self.reversal(target, part, recorder.timeline().last_turn);
            let by = if let Among::Conversation(id) = &self.among { Some(id.clone()) } else { None };
            let what = What::Undo { label: label::of(cx, &self.label(target, part)), reversal, by };
            let written = result.changes.iter().flat_map(|change| change.from.iter().chain([&change.path]));
            let (written, mut look) = (
                BTreeSet::from_iter(written.cloned()),
                recorder.look(&top, Selection::default(), Occasion::Undo).await?,
            );

            let outgrown =
                apply::protect_outgrown(cx, &recorder, &top, [&now, &look.checkpoint], began_at, &written);
            look.protected
                .extend(protected.into_iter().chain(outgrown.await?).map(|effect| (Owner::Undo, effect)));
            recorder.add(&top, look.at, what, Some(look), Testimony::Undone(&written)).await?;
            recorder.commit().await?;
            result.turn = Some(recorder.timeline().latest_turn);
        }
        drop(claim);
        if !result.failed.is_empty() {
            result.status = Status::DoneInPart;
        }
        Ok((result, recorder.finish()))
    }

    fn planner<'a>(
        &'a self,
        cx: &'a Context,
        recorder: &'a Recorder,
        (top, now): (&'a Located, &'a Checkpoint),
        choice: &'a Choice,
    ) -> Planner<'a> {
        Planner {
            cx,
            request: self,
            writing: &recorder.writing,
            top,
            choice,
            now,
            repositories: recorder.repositories(),
        }
    }

    /// What carrying out the plan comes to.
    async fn describe(
        &self,
        cx: &Context,
        (top, now): (&Located, &Checkpoint),
        target: &Resolved,
        plan: &Plan,
    ) -> Result<TakenBack> {
        let is_decided = self.uncertain.is_decided();
        let uncertain = if is_decided { Vec::new() } else { plan.uncertain.clone() };
        let is_of_turn =
            matches!((self.aim, target.point), (Aim::Undo(_), Point::After(_))) && self.paths.is_everything();
        let unseen = Vec::from_iter(target.turn.unseen.iter().filter(|_| is_of_turn).map(RelPath::absolute));
        let lasting = target.turn.lasting.iter().filter(|_| is_of_turn && self.extent == Extent::All);
        let lasting = Vec::from_iter(lasting.map(ToString::to_string));
        let is_whole = plan.marked.is_empty()
            && !plan.spared.iter().any(|it| it.is_missed)
            && [&uncertain, &unseen, &lasting].iter().all(|it| it.is_empty());
        let status = match self.uncertain {
            _ if !plan.conflicts.is_empty() => Status::Conflict,
            _ if self.is_dry_run => Status::DryRun,
            Uncertain::Ask if !uncertain.is_empty() => Status::DryRun,
            _ if is_whole => Status::Done,
            _ => Status::Incomplete,
        };
        let way = [Stretch::new(now.clone(), plan.goal.clone())];
        let mut comparer = Comparer::new(Packs::open(cx).await?);
        let changes = by_path(&comparer.files(&way).await?.files);
        let hunks = match self.on_conflict {
            OnConflict::OfferRest => hunks::of(&mut comparer, &way[0]).await?,
            OnConflict::Refuse | OnConflict::Mark => Vec::new(),
        };
        let start = match self.aim {
            Aim::Rewind(_) => Some(target.checkpoint()?),
            // Where it takes back git's state, it says what it leaves of that.
            _ if self.extent == Extent::All && has_changed_git(&target.stretches) => None,
            Aim::Undo(_) | Aim::Redo | Aim::Discard => target.stretches.first().map(|first| &first.before),
        };
        let protected = protected::describe(&plan.protected, &top.real);
        let start =
            start.filter(|_| !plan.protected.keys().any(|path| path.starts_with(&top.real.child(".git"))));
        Ok(TakenBack {
            status,
            of: target.point,
            label: target.turn.label.clone(),
            files: changes.len() + protected.len(),
            others: if status == Status::Conflict { plan.beside_conflicts(&changes) } else { Vec::new() },
            changes,
            protected,
            git: plan.git.describe(),
            turn: None,
            conflicts: plan.conflicts.iter().cloned().collect(),
            marked: plan.marked.iter().cloned().collect(),
            hunks,
            left_alone: plan.spared.iter().cloned().collect(),
            uncertain_count: Some(uncertain.len()).filter(|count| *count > 0),
            uncertain,
            unseen,
            lasting,
            plan: (status == Status::DryRun).then_some(plan.mark),
            failed: Vec::new(),
            warnings: [warnings(target, start.map(|start| &start.head), &now.head), plan.warnings.clone()]
                .concat(),
        })
    }

    /// A turn stays to be undone until the person has said what is to become of the files that were left.
    fn part(&self, result: &TakenBack) -> Part {
        let is_decided = self.uncertain.is_decided();
        if !self.paths.is_everything() || !result.failed.is_empty() {
            Part::Some
        } else if !result.uncertain.is_empty()
            || matches!(self.aim, Aim::Undo(_)) && !is_decided && result.can_be_retried()
        {
            Part::AllButUndecided
        } else {
            Part::All
        }
    }

    fn reversal(&self, target: &Resolved, part: Part, last_turn: u64) -> Reversal {
        let turns = match (self.aim, target.point) {
            (Aim::Discard, _) => None,
            (Aim::Rewind(_), Point::Before(turn)) => Some(turn..=last_turn),
            (Aim::Rewind(_), point) => Some(point.turn() + 1..=last_turn),
            (_, Point::After(turn)) => Some(turn..=turn),
            _ => None,
        };
        Reversal {
            can_be_redone: !matches!(self.aim, Aim::Redo),
            turns: turns.filter(|_| part == Part::All),
            part_of: (part == Part::AllButUndecided).then_some(target.point),
        }
    }

    fn label(&self, Resolved { point, turn, .. }: &Resolved, part: Part) -> String {
        let what = match self.aim {
            Aim::Rewind(_) => return format!("Rewind to {point}"),
            Aim::Discard => return "Undo of chosen changes that were not committed".into(),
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
