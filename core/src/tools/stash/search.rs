use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::view::PassedOver,
    engine::{
        json,
        page::Page,
        task::{Access, Context, Domain},
    },
    search::{self, Hit, Mode, Query, SearchResult},
    stash::StashId,
    timeline::stand_in,
    tools::{Block, Hints, Operation, Reply, Tool, ToolError, argument, declaration::World, listed::go_on},
};

/// Find the stash, file and line where something appears, across all indexed stashes. The query is
/// plain words: an error message, an identifier, a path or a question.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub query: String,
    /// Default: 20.
    #[serde(default)]
    pub limit: i64,
    /// Default: hybrid if an embedder is set, else keyword.
    pub mode: Option<Mode>,
    /// Only this stash.
    #[serde(default)]
    pub stash_id: String,
    /// The `next_cursor` of the page before.
    #[serde(default)]
    pub cursor: String,
}

#[derive(Debug, Serialize)]
pub struct Hits {
    pub result: Vec<Hit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// Why the search was less than what was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    #[serde(skip_serializing_if = "PassedOver::is_empty")]
    pub passed_over: PassedOver,
}

impl Reply for Hits {
    fn content(&self) -> Vec<Block> {
        let texts = [
            Some(json::to_string(&self.result)),
            self.next_cursor.as_deref().map(go_on),
            self.warning.clone(),
            (!self.passed_over.is_empty())
                .then(|| alloc::format!("Passed over: {}", self.passed_over.describe(3))),
        ];
        texts.into_iter().flatten().map(Block::text).collect()
    }
}

impl Tool for Search {
    const NAME: &str = "fcheap_search";
    const HINTS: Hints = Hints::READS.reaching(World::OpenWithEmbedder);
    const ACCESS: Access = Access::NONE.reads(Domain::Stashes).reads(Domain::Labels).reads(Domain::Index);
}

impl Search {
    /// A checkpoint is indexed as the stash that it is made.
    async fn stash(&self, cx: &Context) -> Result<StashId, ToolError> {
        let record = stand_in::named(cx, &self.stash_id).await?;
        let id = stand_in::id_as_stash(&record);
        if record.is_stand_in && cx.inspect(&id.record_file()).await.map_err(ToolError::io)?.is_none() {
            let why = "is not indexed; fcheap_analyze or `cairn analyze` does that, and keeps it as a stash";
            return Err(ToolError::invalid(alloc::format!("{} {why}", record.id)));
        }
        Ok(id)
    }
}

impl Operation for Search {
    type Output = Hits;

    async fn run(self, cx: &Context) -> Result<Hits, ToolError> {
        let skipped: usize = argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(0);
        let only = if self.stash_id.is_empty() { None } else { Some(self.stash(cx).await?) };
        let query = Query {
            text: argument::query(&self.query)?,
            limit: argument::hits(self.limit, 20),
            mode: self.mode,
        };
        let SearchResult { hits, warning, passed_over } = search::find(cx, &query, only.as_ref()).await?;
        let passed_over = passed_over.within(cx, Page::new(cx).share(16).room());
        let (result, more) =
            Page::new(cx).beside(&(&warning, &passed_over)).fill(hits.into_iter().skip(skipped));
        Ok(Hits {
            next_cursor: more.then(|| alloc::format!("{}", skipped + result.len())),
            result,
            warning,
            passed_over,
        })
    }
}
