use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Search;
use crate::{
    engine::task::{Access, Context, Domain},
    search::{self, Hit, Indexed},
    stash::StashId,
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
    upkeep::due::after_indexing,
};

/// Index all of a stash now, and embed it if an embedder is set. While `vectors_pending` is above 0,
/// call it again to go on embedding.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Analyze {
    pub stash_id: String,
    /// Also search this stash for these words.
    pub query: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Analyzed {
    pub stash_id: StashId,
    status: &'static str,
    #[serde(flatten)]
    pub indexed: Indexed,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_results: Option<Vec<Hit>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search_error: Option<String>,
}

impl Reply for Analyzed {}

impl Tool for Analyze {
    const NAME: &str = "fcheap_analyze";
    const HINTS: Hints = Hints::ADDS.idempotent().reaching(World::OpenWithEmbedder);
    const ACCESS: Access =
        Access::NONE.reads(Domain::NamedStash).changes(Domain::Index).changes(Domain::Labels);
}

impl Operation for Analyze {
    type Output = Analyzed;

    async fn run(self, cx: &Context) -> Result<Analyzed, ToolError> {
        let record = argument::stash(cx, &self.stash_id).await?;
        let indexed = search::analyze(cx, &record).await?;
        after_indexing(cx, record.project).await;
        let (mut search_results, mut search_error) = (None, None);
        if let Some(query) = self.query {
            let search = Search { query, stash_id: Some(record.id.to_string()), ..Search::default() };
            match search.run(cx).await {
                Ok(hits) => search_results = Some(hits.result),
                Err(error) => search_error = Some(error.to_string()),
            }
        }
        Ok(Analyzed { stash_id: record.id.clone(), status: "indexed", indexed, search_results, search_error })
    }
}
