//! The project's runs, stashes and plans.

use alloc::{string::String, vec::Vec};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    engine::task::Context,
    notes::{self, Note},
    project::Scope,
    stash::records,
    tools::{
        Listed, Operation, ToolError,
        stash::{List, Summary},
        timeline::{ListRuns, RunList},
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct PageStashes {
    /// Its case counts only if some stash has it just so.
    tag: Option<String>,
    limit: NonZeroUsize,
    cursor: Option<String>,
}

page_tool!(PageStashes, "page_stashes", READS);

impl Operation for PageStashes {
    type Output = Listed<Summary>;

    async fn run(self, cx: &Context) -> Result<Self::Output, ToolError> {
        let Self { mut tag, limit, cursor } = self;
        if let Some(typed) = tag.as_deref().map(str::trim) {
            let records = records::in_scope(cx).await?;
            let tags = records.valid.iter().flat_map(|record| &record.tags);
            let alike = tags.filter(|tag| tag.to_lowercase() == typed.to_lowercase());
            tag = Some(alike.min_by_key(|tag| *tag != typed).map_or(typed, String::as_str).into());
        }
        List { tag, limit: Some(limit), include_expired: true, cursor, ..List::default() }.run(cx).await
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
