use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::selection;
use crate::{
    content::text::LineRange,
    engine::{
        hash::Hash,
        json,
        limits::PATHS_PER_CALL,
        page::Page,
        path::RelPath,
        task::{Access, Authority, Context, Domain},
    },
    project::Worktree,
    snapshot::tree::Selection,
    timeline::{
        Point,
        caller::Caller,
        undo::{
            Aim, Among, ChosenLines, Clash, Discarded, Extent, Hunk, LinesByFile, OnConflict, Status,
            TakeBack, TakenBack, Uncertain,
        },
    },
    tools::{Hints, NextAction, NextStep, Operation, Reply, Tool, ToolError, argument, declaration::World},
    upkeep::due::after_checkpoint,
};

/// Take back what one turn did to files and to git, and keep all other edits. On a conflict it
/// changes nothing.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineUndo {
    /// Default: your newest that changed something and is not undone.
    pub turn: Option<u64>,
    /// Only this step of `turn`.
    pub step: Option<u64>,
    /// Only these files or directories. `FILE:12-20` takes back only those lines, counted as the file is now.
    pub paths: Vec<String>,
    /// Where later edits conflict, write conflict markers.
    pub merge: bool,
    /// Also changes that may be the person's. Ask them first.
    pub all: bool,
    /// Leave git's refs and index as they are.
    pub files_only: bool,
    /// Take back the last undo instead.
    pub redo: bool,
    /// Only report what would change.
    pub dry_run: bool,
    /// A directory of the project. Default: the first root.
    pub project: Option<String>,
    /// What a person has said of uncertain changes, other than `all`.
    #[serde(skip)]
    pub uncertain: Uncertain,
    /// The `plan` of the dry run that they have agreed to.
    #[serde(skip)]
    pub confirmed: Option<Hash>,
    #[serde(skip)]
    pub hunks: Hunks,
}

/// For an undo that a person goes through piece by piece.
#[derive(Default)]
pub enum Hunks {
    #[default]
    Unasked,
    /// It is a dry run that lists them.
    Listed,
    /// They take the place of the paths.
    Chosen(Vec<Hunk>),
}

/// The files, and the lines of some, that an undo is limited to.
#[derive(Default)]
pub struct ChosenParts {
    paths: Selection,
    lines: LinesByFile,
}

impl ChosenParts {
    /// `inner` reads a path. A file whose name ends like lines comes first.
    pub async fn parse(
        cx: &Context,
        worktree: &Worktree,
        spellings: Vec<String>,
        inner: impl AsyncFn(&str) -> Result<RelPath, ToolError>,
    ) -> Result<Self, ToolError> {
        let mut parts = Self::default();
        for spelling in argument::few(spellings)? {
            let exists = async |path: &RelPath| {
                let place = worktree.locate(cx).await?.place.join(path);
                Ok::<_, ToolError>(cx.inspect(&place).await.is_ok_and(|stat| stat.is_some()))
            };
            let whole = inner(&spelling).await?;
            match LineRange::split_off(&spelling) {
                Some((file, range)) if !exists(&whole).await? && exists(&inner(file).await?).await? => {
                    if range.last < range.first {
                        return Err(ToolError::invalid_arguments(
                            "a range of lines ascends, as in FILE:12-20",
                        ));
                    }
                    parts.lines.entry(inner(file).await?).or_default().ranges.push(range);
                }
                _ => parts.paths.0.push(whole),
            }
        }
        let wholes = parts.paths.clone();
        parts.lines.retain(|path, _| wholes.0.is_empty() || !wholes.holds(path));
        parts.paths.0.extend(parts.lines.keys().cloned());
        Ok(parts)
    }

    pub fn of_paths(paths: Selection) -> Self {
        Self { paths, lines: LinesByFile::new() }
    }

    fn of_hunks(hunks: Vec<Hunk>) -> Self {
        let mut parts = Self::default();
        for Hunk { file, lines, .. } in hunks {
            if let Some(ChosenLines { ranges, version }) = lines {
                let chosen = parts.lines.entry(file.path.clone()).or_default();
                chosen.ranges.extend(ranges);
                chosen.version = version;
            }
            parts.paths.0.extend(file.from.into_iter().chain([file.path]));
        }
        parts.paths.0.dedup();
        parts
    }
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
        matches!(self.outcome.status, Status::Conflict | Status::Incomplete | Status::DoneInPart)
    }
}

impl Tool for TimelineUndo {
    const NAME: &str = "timeline_undo";
    const HINTS: Hints = Hints::DESTROYS.reaching(World::Open);
    const ACCESS: Access = Access::NONE.changes(Domain::Files);
}

impl TimelineUndo {
    pub(crate) fn request(
        &self,
        worktree: Worktree,
        ChosenParts { paths, lines }: ChosenParts,
        among: Among,
    ) -> Result<TakeBack, ToolError> {
        let uncertain = if self.all { Uncertain::TakeBack } else { self.uncertain };
        Ok(TakeBack {
            worktree,
            aim: self.aim()?,
            among,
            paths,
            lines,
            discarded: Discarded::new(),
            on_conflict: match self.hunks {
                Hunks::Listed => OnConflict::OfferRest,
                _ if self.merge => OnConflict::Mark,
                _ => OnConflict::Refuse,
            },
            extent: if self.files_only { Extent::FilesOnly } else { Extent::All },
            uncertain,
            is_dry_run: self.dry_run || matches!(self.hunks, Hunks::Listed),
            confirmed: self.confirmed,
        })
    }

    fn aim(&self) -> Result<Aim, ToolError> {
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

    async fn run(mut self, cx: &Context) -> Result<Undone, ToolError> {
        self.aim()?;
        let mut worktree = argument::worktree(cx, self.project.clone()).await?;
        let is_at_terminal = self.uncertain == Uncertain::Ask;
        let among = match Caller::of_undo(cx, &worktree).await? {
            // The person may run the command that they have refused the agent.
            Caller::Agent { has_waited: true, .. } | Caller::OneOfSeveral if is_at_terminal => {
                Among::Everyones
            }
            Caller::Agent { conversation, worktree: callers, .. } => {
                if self.project.is_none() {
                    worktree = *callers;
                }
                if is_at_terminal {
                    self.uncertain = Uncertain::Report;
                }
                Among::Conversation(conversation)
            }
            Caller::OneOfSeveral => Among::OneOfSeveral,
            Caller::Unannounced if cx.terms().authority == Authority::Client => Among::Unknown,
            Caller::Unannounced => Among::Everyones,
        };
        let inner = async |path: &str| Ok(worktree.inner_path(cx, path).await?);
        let parts = match &mut self.hunks {
            Hunks::Chosen(hunks) => ChosenParts::of_hunks(core::mem::take(hunks)),
            Hunks::Unasked | Hunks::Listed => {
                ChosenParts::parse(cx, &worktree, self.paths.clone(), inner).await?
            }
        };
        carry_out(cx, self.request(worktree, parts, among)?).await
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
        let worktree = argument::worktree(cx, None).await?;
        let paths = selection(cx, &worktree, self.paths).await?;
        carry_out(cx, TakeBack::rewind(worktree, self.checkpoint, paths, self.dry_run)).await
    }
}

pub(crate) async fn carry_out(cx: &Context, request: TakeBack) -> Result<Undone, ToolError> {
    let (top, aim, paths) = (request.worktree.top.path.clone(), request.aim, request.paths.0.clone());
    let has_lines = !request.lines.is_empty();
    let is_decided = request.uncertain.is_decided();
    let is_undecided_undo = matches!(aim, Aim::Undo(_)) && paths.is_empty() && !is_decided;
    let (mut outcome, growth) = request.run(cx).await?;
    if matches!(outcome.status, Status::Done | Status::Incomplete | Status::DoneInPart) {
        after_checkpoint(cx, growth).await;
    }
    let mut next = match (outcome.status, outcome.turn, aim) {
        (Status::Conflict, ..) => ways_past_conflict(&outcome, aim, (!has_lines).then_some(&paths)),
        (_, None, _) => Vec::new(),
        (_, Some(turn), Aim::Redo) => {
            let undo = NextAction::Undo { change: Point::After(turn), paths: Vec::new() };
            Vec::from([undo.to("take that back")])
        }
        (_, Some(_), Aim::Undo(_) | Aim::Rewind(_) | Aim::Discard) => {
            Vec::from([NextAction::Redo.to("take that back")])
        }
    };
    // Those steps name whole files, and so would take back more than was asked for.
    if !outcome.uncertain.is_empty() && outcome.status != Status::Conflict && !has_lines {
        let decide = |takes_back| NextAction::Decide { change: outcome.of, paths: paths.clone(), takes_back };
        next.insert(0, decide(true).to("take those back too"));
        if paths.is_empty() {
            next.insert(1, decide(false).to("keep them, and have the turn count as undone"));
        }
    }
    let is_waiting =
        outcome.status == Status::Incomplete && outcome.uncertain.is_empty() && outcome.can_be_retried();
    if is_waiting && is_undecided_undo {
        let keep = NextAction::Decide { change: outcome.of, paths: Vec::new(), takes_back: false };
        next.insert(0, keep.to("leave those as they are, and have the turn count as undone"));
    }
    let page = Page::new(cx).share(8);
    next.retain(|step| json::to_string(step).len() <= page.room());
    if cx.home_directory() != Some(&top) {
        next.iter_mut().for_each(|step| step.project = Some(top.absolute()));
    }
    let page = Page::new(cx).beside(&(&next, &outcome.unseen)).share(9);
    outcome.protected = { page }.cut(outcome.protected);
    outcome.git = { page }.cut(outcome.git);
    outcome.changes = { page }.cut(outcome.changes);
    outcome.conflicts = { page }.cut(outcome.conflicts);
    outcome.marked = { page }.cut(outcome.marked);
    outcome.left_alone = { page }.cut(outcome.left_alone);
    outcome.uncertain = { page }.cut(outcome.uncertain);
    outcome.failed = { page }.cut(outcome.failed);
    Ok(Undone { outcome, project: top.absolute(), next, aim })
}

/// `paths` are those of the undo, unless it was of lines.
fn ways_past_conflict(outcome: &TakenBack, aim: Aim, paths: Option<&Vec<RelPath>>) -> Vec<NextStep> {
    const ONLY_OTHERS: &str = "take back only the other files";
    // An open database is in the way of a rewind too, and its conflict says what to do.
    let edited = outcome.conflicts.iter().filter(|conflict| conflict.reason != Clash::Journal);
    let conflicted = Vec::from_iter(edited.map(|conflict| conflict.path.clone()));
    let others = if outcome.others.len() <= PATHS_PER_CALL { outcome.others.clone() } else { Vec::new() };
    let change = outcome.of;
    let mut steps = Vec::new();
    if let Aim::Rewind(checkpoint) = aim {
        if !others.is_empty() {
            steps.push(NextAction::Rewind { checkpoint, paths: others }.to(ONLY_OTHERS));
        }
        return steps;
    }
    steps.push(NextAction::Show { change }.to("see the change, and take it back by hand"));
    if let Some(paths) = paths {
        if !others.is_empty() {
            steps.push(NextAction::Undo { change, paths: others }.to(ONLY_OTHERS));
        }
        if outcome.conflicts.iter().all(|conflict| conflict.reason == Clash::Lines) {
            steps.push(
                NextAction::UndoWithMarkers { change, paths: paths.clone() }.to("get conflict markers"),
            );
        }
    }
    if let Some(path) = conflicted.first().cloned() {
        steps.push(NextAction::ListTurns { path }.to("find the later turns, and undo those first"));
        let rewind = NextAction::Rewind { checkpoint: change.before(), paths: conflicted };
        steps.push(rewind.to("drop the later edits to these files too"));
    }
    steps
}
