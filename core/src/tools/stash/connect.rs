use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::Page,
        task::{Access, Context, Domain},
    },
    search::{Hit, Mode, Query, SearchResult, connect},
    snapshot::directory,
    stash::StashId,
    timeline::stand_in,
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
};

/// Rank the source files most likely at fault for the evidence in a stash: a bug report, logs,
/// stack traces or on-screen text.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Connect {
    pub stash_id: String,
    /// The source code, below a granted root.
    pub codebase_dir: String,
    /// Search for this instead of the stash's own text.
    #[serde(default)]
    pub query: String,
    /// Default: 10.
    #[serde(default)]
    pub limit: i64,
    /// Index the codebase afresh. Changed files are picked up without this.
    #[serde(default)]
    pub index: bool,
    /// Default: hybrid if an embedder is set, else keyword.
    pub mode: Option<Mode>,
}

#[derive(Debug, Serialize)]
pub struct Connected {
    stash_id: StashId,
    codebase: String,
    query: String,
    pub matches: Vec<Hit>,
    index_status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Reply for Connected {}

impl Tool for Connect {
    const NAME: &str = "fcheap_connect";
    const HINTS: Hints = Hints::ADDS.idempotent().reaching(World::Open);
    const ACCESS: Access = Access::NONE.reads(Domain::NamedStash).reads(Domain::Files);
}

const SHOWN_QUERY_BYTES: usize = 2000;

impl Operation for Connect {
    type Output = Connected;

    async fn run(self, cx: &Context) -> Result<Connected, ToolError> {
        let record = stand_in::named(cx, &self.stash_id).await?;
        let codebase = directory::locate(cx, &self.codebase_dir).await?.directory()?;
        let mut text = match argument::query(&self.query)?.trim() {
            "" => connect::evidence(cx, &record).await?,
            given => given.into(),
        };
        let query = Query { text: &text, limit: argument::hits(self.limit, 10), mode: self.mode };
        let source = self.query.trim().is_empty().then_some(&record);
        let SearchResult { hits, warning, .. } = connect::Connect {
            stash: &record.id,
            drawn_from: source,
            codebase: &codebase,
            rebuilds: self.index,
        }
        .run(cx, &query)
        .await?;
        text.truncate(text.floor_char_boundary(SHOWN_QUERY_BYTES));
        let codebase = codebase.given.absolute();
        let matches = Page::new(cx).beside(&(&codebase, &text, &warning)).cut(hits);
        Ok(Connected {
            stash_id: record.id,
            codebase,
            query: text,
            matches,
            index_status: "indexed",
            warning,
        })
    }
}
