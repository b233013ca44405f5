use alloc::{format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::selection;
use crate::{
    engine::{
        page::Page,
        task::{Access, Context, Domain},
    },
    timeline::{
        Point, Site,
        undo::{Aim, Status, TakeBack, TakenBack},
    },
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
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
pub struct Undone {
    #[serde(flatten)]
    pub outcome: TakenBack,
    /// The project's top, where the paths start.
    pub project: String,
    /// The ways on from a conflict.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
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
    let site = Site::of_argument(cx, &argument::directory(cx, project)).await?;
    let paths = selection(cx, &site, paths).await?;
    carry_out(cx, TakeBack { site, aim, paths, is_dry_run }).await
}

pub(crate) async fn carry_out(cx: &Context, request: TakeBack) -> Result<Undone, ToolError> {
    let project = request.site.project.path.absolute();
    let mut outcome = request.run(cx).await?;
    let page = Page::new(cx).share(5);
    outcome.changes = { page }.cut(outcome.changes);
    outcome.conflicts = { page }.cut(outcome.conflicts);
    outcome.left_alone = { page }.cut(outcome.left_alone);
    outcome.failed = { page }.cut(outcome.failed);
    let hint = (outcome.status == Status::Conflict ).then(|| {
        let before = Point::Before(outcome.of.turn());
        format!(
            "Nothing was changed. Undo the later turns first, give the other files as `paths`, or edit by hand: cas_read with `stash_id` {before} has the old text."
        )
    });
    Ok(Undone { outcome, project, hint })
}
