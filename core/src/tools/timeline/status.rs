use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZero;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ListRuns, ListedRun, TimelineList};
use crate::{
    engine::{
        error::ErrorKind,
        task::{Access, Context, Domain},
    },
    stash::notes::{self, Note},
    timeline::listing::ListedTurn,
    tools::{
        Block, Hints, Operation, Reply, Tool, ToolError,
        brief::{Reader, Tell, Voice},
        stash::{List, Summary},
    },
};

/// Find your bearings in this project: its recent turns, runs, stashes and notes. Call it first in a
/// new conversation.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineStatus {}

/// With lines as short as the rendering makes them, so many fit 1,500 bytes.
const TURNS: usize = 4;
const RUNS: usize = 3;
const STASHES: usize = 3;
const NOTES: usize = 4;

/// Each list has the newest first.
#[derive(Debug, Default, Serialize)]
pub struct Bearings {
    pub turns: Vec<ListedTurn>,
    /// Why there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns_problem: Option<String>,
    pub runs: Vec<ListedRun>,
    pub stashes: Vec<Summary>,
    pub notes: Vec<Note>,
    pub note_count: usize,
    #[serde(skip)]
    text: String,
}

impl Reply for Bearings {
    fn content(&self) -> Vec<Block> {
        Vec::from([Block::text(&self.text)])
    }
}

impl Tool for TimelineStatus {
    const NAME: &str = "timeline_status";
    const HINTS: Hints = TimelineList::HINTS;
    const ACCESS: Access = List::ACCESS.reads(Domain::Blobs).reads(Domain::Files);
}

impl Operation for TimelineStatus {
    type Output = Bearings;

    async fn run(self, cx: &Context) -> Result<Bearings, ToolError> {
        let mut bearings = Bearings {
            runs: ListRuns { limit: RUNS }.run(cx).await?.runs,
            stashes: List { limit: NonZero::new(STASHES), is_here_only: true, ..List::default() }
                .run(cx)
                .await?
                .result,
            notes: notes::of_project(cx).await?,
            ..Bearings::default()
        };
        match (TimelineList { limit: NonZero::new(TURNS), ..TimelineList::default() })
            .abridged()
            .run(cx)
            .await
        {
            Ok(page) if page.overview.has_checkpoints => bearings.turns = page.overview.turns,
            Ok(_) => bearings.turns_problem = Some("no checkpoints; `cairn init` sets them up".into()),
            Err(error) if error.kind() == ErrorKind::Cancelled => return Err(error),
            Err(error) => bearings.turns_problem = Some(error.to_string()),
        }
        bearings.notes.retain(|note| !note.is_archived);
        bearings.note_count = bearings.notes.len();
        bearings.notes.truncate(NOTES);
        let voice = Voice { now: cx.now().await.map_err(ToolError::io)?, reader: Reader::Model };
        Ok(Bearings { text: bearings.tell(&voice).into_text(|_| String::new()), ..bearings })
    }
}
