//! A search of all that is kept, with what it takes to name each hit and lead to it.

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    engine::task::Context,
    kept::{KeptKind, KeptList},
    project::Scope,
    stash::records,
    tools::{
        Operation, ToolError,
        stash::{Hits, Search},
    },
};

#[derive(Deserialize, JsonSchema)]
pub struct PageSearch(Search);

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NamedHits {
    #[serde(flatten)]
    hits: Hits,
    /// Those of the stashes that have a hit, by their ids.
    names: BTreeMap<String, String>,
    /// Whether there was nothing to search.
    is_nothing_kept: bool,
}

page_tool!(PageSearch => NamedHits, "page_search", READS);

impl Operation for PageSearch {
    type Output = NamedHits;

    async fn run(self, cx: &Context) -> Result<NamedHits, ToolError> {
        let (hits, records) = (self.0.run(cx).await?, records::in_scope(cx).await?);
        let hit = records
            .valid
            .iter()
            .filter(|it| hits.result.iter().any(|hit| hit.stash_id.as_ref() == Some(&it.id)));
        let names = hit.map(|record| (record.id.to_string(), record.title())).collect();
        let scope = Scope::of_caller(cx).await?;
        let is_nothing_kept = hits.result.is_empty()
            && KeptList::of(cx, &scope, &KeptKind::ALL, Timestamp::MIN, 1)
                .await
                .is_ok_and(|all| all.kept.is_empty());
        Ok(NamedHits { hits, names, is_nothing_kept })
    }
}
