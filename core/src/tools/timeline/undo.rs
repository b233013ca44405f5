use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::selection;
use crate::{
    engine::{
        json,
        page::Page,
        task::{Access, Context, Domain},
    },
    timeline::{
        Point,
        undo::{Aim, Status, TakeBack, TakenBack},
    },
    tools::{Hints, NextAction, NextStep, Operation, Reply, Tool, ToolError, argument, declaration::World},
    upkeep::due::after_checkpoint,
};

/// Take back what one turn changed in the project's files, and keep all later edits. On a conflict it
/// changes nothing. It never touches .git.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineUndo {
    /// Default: the newest turn of an agent that is not undone, which may be your current one.
    pub turn: Option<u64>,
    /// Only this step of `turn`.
    pub step: Option<u64>,
    /// Only these files or directories.
    pub paths: Vec<String>,
    /// Take back the last undo instead.
    pub redo: bool,
    /// Only report what would change.
    pub dry_run: bool,
    /// A directory of the project. Default: the first root.
    pub project: Option<String>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Undone {
    #[serde(flatten)]
    pub outcome: TakenBack,
    /// The project's top, where the paths start.
    pub project: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
    #[serde(skip)]
    pub aim: Aim,
}

impl Reply for Undone {
    fn is_error(&self) -> bool {
        matches!(self.outcome.status, Status::Conflict | Status::DoneInPart)
    }
}

impl Tool for TimelineUndo {
    const NAME: &str = "timeline_undo";
    const HINTS: Hints = Hints::DESTROYS.reaching(World::Open);
    const ACCESS: Access = Access::NONE.changes(Domain::Files);
}

impl TimelineUndo {
    pub(crate) fn aim(&self) -> Result<Aim, ToolError> {
        Ok(match (self.redo, self.turn, self.step) {
            (true, None, None) => Aim::Redo,
            (true, ..) => return Err(ToolError::invalid_arguments("`redo` takes no `turn` or `step`")),
            (false, None, Some(_)) => return Err(ToolError::invalid_arguments("`step` needs its `turn`")),
            (false, Some(turn), Some(step)) => Aim::Undo(Some(Point::Step(turn, step))),
            (false, turn, None) => Aim::Undo(turn.map(Point::After)),
        })
    }
}

impl Operation for TimelineUndo {
    type Output = Undone;

    async fn run(self, cx: &Context) -> Result<Undone, ToolError> {
        take_back(cx, self.project.clone(), self.aim()?, self.paths, self.dry_run).await
    }
}

/// Makes the project's files as they were at a checkpoint.
pub struct Rewind {
    pub checkpoint: Point,
    pub paths: Vec<String>,
    pub dry_run: bool,
}

impl Operation for Rewind {
    type Output = Undone;

    async fn run(self, cx: &Context) -> Result<Undone, ToolError> {
        take_back(cx, None, Aim::Rewind(self.checkpoint), self.paths, self.dry_run).await
    }
}

async fn take_back(
    cx: &Context,
    project: Option<String>,
    aim: Aim,
    paths: Vec<String>,
    is_dry_run: bool,
) -> Result<Undone, ToolError> {
    let worktree = argument::worktree(cx, project).await?;
    let paths = selection(cx, &worktree, paths).await?;
    carry_out(cx, TakeBack { worktree, aim, paths, is_dry_run }).await
}

pub(crate) async fn carry_out(cx: &Context, request: TakeBack) -> Result<Undone, ToolError> {
    let (top, aim) = (request.worktree.top.path.clone(), request.aim);
    let (mut outcome, growth) = request.run(cx).await?;
    if matches!(outcome.status, Status::Done | Status::DoneInPart) {
        after_checkpoint(cx, growth).await;
    }
    let mut next = match (outcome.status, outcome.turn, aim) {
        (Status::Conflict, ..) => ways_past_conflict(&outcome, aim),
        (_, None, _) => Vec::new(),
        (_, Some(turn), Aim::Redo) => {
            let undo = NextAction::Undo { change: Point::After(turn), paths: Vec::new() };
            Vec::from([undo.to("take that back")])
        }
        (_, Some(_), Aim::Undo(_) | Aim::Rewind(_)) => Vec::from([NextAction::Redo.to("take that back")]),
    };
    let page = Page::new(cx).share(8);
    next.retain(|step| json::to_string(step).len() <= page.room());
    if cx.home_directory() != Some(&top) {
        next.iter_mut().for_each(|step| step.project = Some(top.absolute()));
    }
    let page = Page::new(cx).beside(&next).share(5);
    outcome.changes = { page }.cut(outcome.changes);
    outcome.conflicts = { page }.cut(outcome.conflicts);
    outcome.left_alone = { page }.cut(outcome.left_alone);
    outcome.failed = { page }.cut(outcome.failed);
    Ok(Undone { outcome, project: top.absolute(), next, aim })
}

fn ways_past_conflict(outcome: &TakenBack, aim: Aim) -> Vec<NextStep> {
    const ONLY_OTHERS: &str = "take back only the other files";
    let conflicted = Vec::from_iter(outcome.conflicts.iter().map(|conflict| conflict.path.clone()));
    let others = outcome.changes.iter().flat_map(|change| change.from.iter().chain([&change.path]));
    let (others, change) = (Vec::from_iter(others.cloned()), outcome.of);
    let mut steps = Vec::new();
    if let Aim::Rewind(checkpoint) = aim {
        if !others.is_empty() {
            steps.push(NextAction::Rewind { checkpoint, paths: others }.to(ONLY_OTHERS));
        }
        return steps;
    }
    let before = change.before();
    steps.push(NextAction::Show { change, before }.to("see the change, and take it back by hand"));
    if !others.is_empty() {
        steps.push(NextAction::Undo { change, paths: others }.to(ONLY_OTHERS));
    }
    if let Some(path) = conflicted.first().cloned() {
        steps.push(NextAction::ListTurns { path }.to("find the later turns, and undo those first"));
        let rewind = NextAction::Rewind { checkpoint: before, paths: conflicted };
        steps.push(rewind.to("drop the later edits to these files too"));
    }
    steps
}
