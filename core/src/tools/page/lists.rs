//! The project, and its turns, runs and plans.

use alloc::{format, string::String, vec::Vec};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    engine::{effect::ask, hash::Hash, limits::LABEL_CHARACTERS, task::Context},
    notes::{self, Note},
    project::Scope,
    runs::places,
    store::layout,
    timeline::{
        listing::Author,
        undo::{Among, Uncertain},
    },
    tools::{
        Operation, ToolError, argument,
        timeline::{
            ChosenParts, ListRuns, RunList, TimelineList, TimelinePage, TimelineUndo, Undone, carry_out,
        },
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct PageStatus {}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Status {
    project: String,
    read_only: bool,
    /// It changes when a list may have.
    version: Hash,
}

page_tool!(PageStatus => Status, "page_status", READS);

impl Operation for PageStatus {
    type Output = Status;

    async fn run(self, cx: &Context) -> Result<Status, ToolError> {
        // A directory that can have no timeline still has runs and stashes. The timeline says what is wrong with it.
        let worktree = argument::worktree(cx, None).await.ok();
        let scope = Scope::of_caller(cx).await?;
        let mut places = places::existing(cx, &scope).await.map_err(ToolError::io)?;
        places.extend(scope.parts.iter().flat_map(|part| [layout::stashes(*part), layout::runs(*part)]));
        places.extend([layout::attempts(), layout::evo_index()]);
        places.extend(
            worktree
                .iter()
                .filter(|worktree| worktree.id().is_some())
                .map(|worktree| worktree.timeline_file().place()),
        );
        let stamps = cx.ask(ask::Inspect { places }).await.map_err(ToolError::io)?;
        Ok(Status {
            project: worktree
                .map_or_else(|| argument::directory(cx, None), |worktree| worktree.top.path.absolute()),
            read_only: cx.settings().read_only,
            version: Hash::of(format!("{stamps:?}").as_bytes()),
        })
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageTurns {
    /// From the project's top.
    path: Option<String>,
    #[schemars(with = "Option<String>")]
    author: Option<Author>,
    steps: bool,
    limit: Option<NonZeroUsize>,
    cursor: Option<String>,
}

page_tool!(PageTurns, "page_turns", READS);

impl Operation for PageTurns {
    type Output = TimelinePage;

    async fn run(self, cx: &Context) -> Result<TimelinePage, ToolError> {
        let Self { path, author, steps, limit, cursor } = self;
        let worktree = argument::worktree(cx, None).await?;
        let top = format!("{}/", worktree.top.path.absolute());
        let inner = path.map(|path| path.strip_prefix(&top).unwrap_or(&path).into());
        let paths = argument::selection(Vec::from_iter(inner))?;
        let list = TimelineList { steps, limit, cursor, ..TimelineList::default() };
        let mut page = list.page(cx, &worktree, paths, author).await?;
        for turn in &mut page.overview.turns {
            // Only this much of a prompt is kept.
            if turn.label.chars().count() >= LABEL_CHARACTERS {
                turn.label.push('…');
            }
        }
        Ok(page)
    }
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
    dry_run: bool,
    /// That of the dry run which the person has agreed to.
    #[schemars(with = "Option<String>")]
    plan: Option<Hash>,
}

page_tool!(PageUndo, "page_undo", DESTROYS);

impl Operation for PageUndo {
    type Output = Undone;

    async fn run(self, cx: &Context) -> Result<Undone, ToolError> {
        let Self { turn, step, paths, redo, all, dry_run, plan } = self;
        let uncertain = match all {
            Some(true) => Uncertain::TakeBack,
            Some(false) => Uncertain::Keep,
            None => Uncertain::Report,
        };
        let undo =
            TimelineUndo { turn, step, redo, dry_run, uncertain, confirmed: plan, ..TimelineUndo::default() };
        let worktree = argument::worktree(cx, None).await?;
        let inner =
            async |path: &str| Ok(argument::selection(Vec::from([path.into()]))?.0.pop().unwrap_or_default());
        let parts = ChosenParts::parse(cx, &worktree, paths, inner).await?;
        carry_out(cx, undo.request(worktree, parts, Among::Everyones)?).await
    }
}

page_tool!(ListRuns => RunList, "page_runs", READS);

#[derive(Deserialize, JsonSchema)]
pub struct PageNotes {}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Notes {
    notes: Vec<Note>,
}

page_tool!(PageNotes => Notes, "page_notes", READS);

impl Operation for PageNotes {
    type Output = Notes;

    async fn run(self, cx: &Context) -> Result<Notes, ToolError> {
        Ok(Notes { notes: notes::newest_first(cx, &*Scope::of_caller(cx).await?).await? })
    }
}
