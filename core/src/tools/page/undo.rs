//! Undo and redo. Each is a preview, unless it comes with the `plan` of one that still holds.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    changes::{Changes, Found, Part},
    page_tool,
    review::{self, catch_up},
    turns::NamedTurn,
};
use crate::{
    content::text::LineRange,
    engine::{hash::Hash, page::Page, path::RelPath, task::Context},
    project::Worktree,
    snapshot::{
        diff::{Side, renames},
        tree::{Difference, Selection},
    },
    store::pack::Packs,
    timeline::{
        TimelineError,
        commit::{Discarding, Whose},
        undo::{self, Among, Status, TakeBack, Uncertain},
    },
    tools::{
        Operation, ToolError, argument,
        timeline::{ChosenParts, TimelineUndo, Undone, carry_out},
    },
};

async fn named(
    cx: &Context,
    worktree: &Worktree,
    numbers: BTreeSet<u64>,
) -> Result<Vec<NamedTurn>, ToolError> {
    let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
    let timeline = timeline.ok_or(TimelineError::NoCheckpoints)?;
    Ok(timeline.look_up(&packs, numbers, NamedTurn::of).await?.into_values().collect())
}

fn is_outdated<T>(outcome: &Result<T, ToolError>) -> bool {
    outcome.as_ref().err() == Some(&TimelineError::Outdated.into())
}

/// Its paths are as the timeline has them, so no symlink that is there now can lead them elsewhere.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PageUndo {
    turn: Option<u64>,
    step: Option<u64>,
    paths: Vec<String>,
    redo: bool,
    /// Whether uncertain changes are taken back too. Without it, the result names them.
    all: Option<bool>,
    past_conflicts: Option<PastConflicts>,
    #[schemars(with = "Option<String>")]
    plan: Option<Hash>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum PastConflicts {
    OtherFiles,
    Markers,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct UndoOutcome {
    #[serde(flatten)]
    undone: Undone,
    /// The turns that the conflicts name.
    blockers: Vec<NamedTurn>,
    /// Whether some files are free of the conflicts.
    has_others: bool,
}

page_tool!(PageUndo => UndoOutcome, "page_undo", DESTROYS);

impl Operation for PageUndo {
    type Output = UndoOutcome;

    async fn run(self, cx: &Context) -> Result<UndoOutcome, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        catch_up(cx, &worktree).await?;
        let mut paths = argument::selection(self.paths.clone())?;
        if self.past_conflicts == Some(PastConflicts::OtherFiles) {
            let whole = self.attempt(cx, &worktree, paths.clone(), None).await?.outcome;
            if whole.status == Status::Conflict && !whole.others.is_empty() {
                paths = Selection(whole.others);
            }
        }
        let mut undone = self.attempt(cx, &worktree, paths.clone(), self.plan).await;
        if is_outdated(&undone) {
            undone = self.attempt(cx, &worktree, paths, None).await;
        }
        let undone = undone?;
        let numbers = undone.outcome.conflicts.iter().flat_map(|conflict| conflict.turns.iter().copied());
        let blockers = named(cx, &worktree, numbers.collect()).await?;
        Ok(UndoOutcome { has_others: !undone.outcome.others.is_empty(), undone, blockers })
    }
}

impl PageUndo {
    async fn attempt(
        &self,
        cx: &Context,
        worktree: &Worktree,
        paths: Selection,
        plan: Option<Hash>,
    ) -> Result<Undone, ToolError> {
        let Self { turn, step, redo, .. } = *self;
        let uncertain = match self.all {
            Some(true) => Uncertain::TakeBack,
            Some(false) => Uncertain::Keep,
            None => Uncertain::Report,
        };
        let (merge, dry_run) = (self.past_conflicts == Some(PastConflicts::Markers), plan.is_none());
        let undo = TimelineUndo {
            turn,
            step,
            redo,
            merge,
            dry_run,
            uncertain,
            confirmed: plan,
            ..TimelineUndo::default()
        };
        carry_out(cx, undo.request(worktree.clone(), ChosenParts::of_paths(paths), Among::Everyones)?).await
    }
}

/// What a redo would take back. It may have to go through all turns, and so is a call of its own.
#[derive(Deserialize, JsonSchema)]
pub struct PageRedo {}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Redoable {
    turn: Option<NamedTurn>,
}

page_tool!(PageRedo => Redoable, "page_redo", READS);

impl Operation for PageRedo {
    type Output = Redoable;

    async fn run(self, cx: &Context) -> Result<Redoable, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        let (Some(timeline), packs) = Packs::after(cx, worktree.timeline(cx)).await? else {
            return Ok(Redoable { turn: None });
        };
        Ok(Redoable { turn: undo::redoable(&timeline, &packs).await?.as_ref().map(NamedTurn::of) })
    }
}

/// Takes back some of what is not committed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PageDiscard {
    /// A file or a folder.
    #[serde(default)]
    path: String,
    hunk: Option<ChosenHunk>,
    /// Only their changes go.
    whose: BTreeSet<Whose>,
    #[schemars(with = "Option<String>")]
    plan: Option<Hash>,
}

#[derive(Deserialize, JsonSchema)]
struct ChosenHunk {
    /// The first and the last of its old lines, and of its new ones.
    lines: [(usize, usize); 2],
    /// The two versions in which they count.
    #[schemars(with = "[String; 2]")]
    versions: [Hash; 2],
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DiscardOutcome {
    /// `None` if no file would change.
    undone: Option<Undone>,
    /// From the present to what is to be.
    preview: Changes,
    /// Of all the chosen changes, whether they go or not.
    whose: BTreeSet<Whose>,
    /// Whether lines beyond the hunk go too.
    reaches_further: bool,
    /// Those of its files of which git's index has a change, and keeps it.
    staged: Vec<RelPath>,
    /// The files that keep some of what was to go, each with the turns that build on that.
    blocked: Vec<(RelPath, BTreeSet<u64>)>,
    blockers: Vec<NamedTurn>,
}

page_tool!(PageDiscard => DiscardOutcome, "page_discard", DESTROYS);

impl Operation for PageDiscard {
    type Output = DiscardOutcome;

    async fn run(self, cx: &Context) -> Result<DiscardOutcome, ToolError> {
        let outcome = self.attempt(cx, self.plan).await;
        if is_outdated(&outcome) { self.attempt(cx, None).await } else { outcome }
    }
}

impl PageDiscard {
    async fn attempt(&self, cx: &Context, plan: Option<Hash>) -> Result<DiscardOutcome, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        catch_up(cx, &worktree).await?;
        let (review, found) = review::read(cx, &worktree).await?;
        let (place, mut chosen) = (argument::inner_path(&self.path)?, found.changes.files);
        chosen.retain(|file| file.paths().iter().any(|path| path.starts_with(&place)));
        if let Some(ChosenHunk { versions, .. }) = &self.hunk {
            chosen.retain(|file| file.nodes().map(|node| node.map(|it| it.hash)) == versions.map(Some));
            if chosen.is_empty() {
                return Err(ToolError::invalid(
                    "nothing was changed, because the file has changed since it was shown; choose the hunk again",
                ));
            }
        }
        let lines = self.hunk.as_ref().map(|hunk| hunk.lines.map(|(first, last)| LineRange { first, last }));
        let Discarding { files, blocked, whose, reaches_further } =
            review.discard(&chosen, lines, &self.whose);

        let present = BTreeMap::from_iter(review.differences.iter().map(|file| (&file.path, &file.new)));
        let (mut way, mut texts) = (Vec::new(), BTreeMap::new());
        for (path, file) in &files {
            let old = present.get(path).and_then(|node| (*node).clone());
            way.push(Difference {
                path: path.clone(),
                old,
                new: file.wanted.as_ref().map(|(node, _)| node.clone()),
            });
            texts.extend(file.wanted.iter().map(|(node, bytes)| (node.hash, bytes.clone())));
        }
        let sides = [Side::Packs(review.packs.clone()), Side::Held(texts)];
        let way = Found { changes: renames::pair(cx, &sides, way).await?, sides, left_out: Vec::new() };
        let preview = Part::default().show_counted(cx, way, None).await?;
        let staged =
            Page::new(cx).share(16).cut(files.keys().filter(|path| review.staged().contains(*path)).cloned());
        drop((review, found.sides));

        let blockers = named(cx, &worktree, blocked.values().flatten().copied().collect()).await?;
        let undone = match files.is_empty() {
            true => None,
            false => Some(carry_out(cx, TakeBack::discard(worktree, files, plan)).await?),
        };
        Ok(DiscardOutcome {
            undone,
            preview,
            whose,
            reaches_further,
            staged,
            blocked: blocked.into_iter().collect(),
            blockers,
        })
    }
}
