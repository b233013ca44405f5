use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZero;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HookUse, ListRuns, ListedRun, TimelineList, recap::sets_task};
use crate::{
    engine::{
        error::ErrorKind,
        task::{Access, Context, Domain},
    },
    notes::{self, Note},
    project::Scope,
    snapshot::directory::Skipped,
    store::pack::Packs,
    timeline::{
        listing::{Detail, ListedTurn},
        paged::TurnFinder,
    },
    tools::{
        Block, Hints, NextAction, NextStep, Operation, Reply, Tool, ToolError, argument,
        brief::{Reader, Tell, Wording},
        stash::{List, Summary},
    },
};

/// Find your bearings in this project: its latest task, and its recent turns, runs, stashes and notes. Call it first in a
/// new conversation.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineStatus {
    /// Its text has no room for the number of lines that a turn changed.
    #[serde(skip)]
    is_text_only: bool,
}

/// With lines as short as the rendering makes them, so many fit 1,500 bytes.
const TURNS: usize = 4;
const RUNS: usize = 2;
const STASHES: usize = 2;
const NOTES: usize = 4;
const SKIPPED: usize = 3;
/// A conversation sets its task within so many turns, its own and others'.
const OPENING_TURNS: u64 = 32;

/// Each list has the newest first.
#[derive(Debug, Default, Serialize)]
pub struct ProjectStatus {
    /// The start of the prompt that the newest conversation began with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    pub turns: Vec<ListedTurn>,
    /// Why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns_problem: Option<String>,
    /// The first few of the things that the latest checkpoint lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    #[serde(skip)]
    pub skipped_count: usize,
    /// For the command line, which can look whether they are still registered.
    #[serde(skip)]
    pub hooks: Vec<HookUse>,
    pub runs: Vec<ListedRun>,
    /// How much less output the agents have been sent than their clients alone would have sent them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spared_bytes: Option<u64>,
    pub stashes: Vec<Summary>,
    pub notes: Vec<Note>,
    pub note_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
    /// What the ages in its text count from.
    #[serde(skip)]
    now: Timestamp,
}

impl Reply for ProjectStatus {
    fn content(&self) -> Vec<Block> {
        let wording = Wording { now: self.now, reader: Reader::Model };
        Vec::from([Block::text(self.tell(&wording).into_text(|_| String::new()))])
    }
}

impl Tool for TimelineStatus {
    const NAME: &str = "timeline_status";
    const HINTS: Hints = TimelineList::HINTS;
    const ACCESS: Access = List::ACCESS.reads(Domain::Blobs).reads(Domain::Files);
}

/// With the last turn of its conversation.
async fn latest_task(cx: &Context) -> Result<Option<(String, u64)>, ToolError> {
    let worktree = argument::workplace(cx, None).await?;
    let (Some(timeline), packs) = Packs::after(cx, worktree.timeline(cx)).await? else { return Ok(None) };
    let Some(conversation) = timeline.conversations.iter().rfind(|it| !it.label.is_empty()) else {
        return Ok(None);
    };
    let (mut turns, mut number) = (TurnFinder::new(&timeline.turns, &packs), conversation.first_turn);
    while number < conversation.first_turn + OPENING_TURNS
        && let Some(turn) = turns.at_or_after(number).await?
    {
        if turn.is_of(&conversation.id) && sets_task(turn) {
            return Ok(Some((turn.label.clone(), conversation.turn.unwrap_or(turn.number))));
        }
        number = turn.number + 1;
    }
    Ok(conversation.turn.map(|turn| (conversation.label.clone(), turn)))
}

impl Operation for TimelineStatus {
    type Output = ProjectStatus;

    async fn run(self, cx: &Context) -> Result<ProjectStatus, ToolError> {
        let scope = Scope::of_caller(cx).await?;
        let is_here_only = scope.home.is_some();
        let stashes = List { limit: NonZero::new(STASHES), is_here_only, ..List::default() };
        let mut status = ProjectStatus {
            runs: ListRuns { limit: RUNS }.run(cx).await?.runs,
            stashes: stashes.run(cx).await?.result,
            notes: notes::newest_first(cx, &scope).await?,
            now: cx.now().await.map_err(ToolError::io)?,
            ..ProjectStatus::default()
        };
        let detail = if self.is_text_only { Detail::Files } else { Detail::Lines };
        let turns = TimelineList { limit: NonZero::new(TURNS), detail, ..TimelineList::default() };
        let turns = turns.run(cx).await;
        if let Some((home, page)) = scope.home.as_ref().zip(turns.as_ref().ok()) {
            status.hooks = HookUse::in_project(cx, home, &page.overview.clients).await?;
            status.spared_bytes = page.overview.spared_bytes.try_into().ok().filter(|bytes| *bytes > 0);
        }
        match turns {
            Ok(page) if page.overview.has_checkpoints => {
                (status.turns, status.skipped_count) = (page.overview.turns, page.skipped_count.unwrap_or(0));
                status.skipped = page.overview.skipped.into_iter().take(SKIPPED).collect();
            }
            Ok(_) => status.turns_problem = Some("no checkpoints; `cairn init` sets them up".into()),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => status.turns_problem = Some(error.to_string()),
        }
        if let Some((task, turn)) = latest_task(cx).await.ok().flatten() {
            status.task = Some(task);
            status.next.push(NextAction::Recap { turn }.to("read all of the task"));
        }
        status.notes.retain(|note| !note.is_archived);
        status.note_count = status.notes.len();
        if status.notes.len() > NOTES {
            status.notes.truncate(NOTES);
            status.next.push(NextAction::ListNotes.to("list all notes"));
        }
        Ok(status)
    }

    fn abridged(self) -> Self {
        Self { is_text_only: true }
    }
}
