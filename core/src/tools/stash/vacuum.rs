use alloc::{format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::drop::DROPS;
use crate::{
    engine::{
        page::Page,
        task::{Access, Context, Domain},
    },
    evo::LockedIndex,
    search,
    stash::{StashId, catalogue::Catalogue, records, roots::AllRoots},
    store::{
        self, Writing,
        collect::{Collected, Effort, Stop, collect},
        pack::index::{self, Stale},
        storage::SpanCache,
    },
    timeline::expiry,
    tools::{Hints, Operation, Reply, Tool, ToolError},
};

/// Give disk space back, and erase every trace of the stashes that were dropped. It deletes no stash.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vacuum {}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Vacuumed {
    pub on_disk: usize,
    pub orphaned_rows: usize,
    pub orphans: Vec<StashId>,
    pub freed_bytes: u64,
    /// Why dropped content may still be on the disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Reply for Vacuumed {}

impl Tool for Vacuum {
    const NAME: &str = "fcheap_vacuum";
    const HINTS: Hints = Hints::ADDS.idempotent();
    const ACCESS: Access = DROPS.changes(Domain::Blobs).changes(Domain::Index);
}

impl Operation for Vacuum {
    type Output = Vacuumed;

    async fn run(self, cx: &Context) -> Result<Vacuumed, ToolError> {
        if store::check(cx).await?.is_none() {
            return Ok(Vacuumed::default());
        }
        // On a full disk this may fail, and the collection is then all the more urgent.
        let _ = expiry::expire(cx).await;
        // Packs come first: on a full disk they make the room that the rest needs.
        let Collected { freed_bytes, stop } = collect(cx, AllRoots::new(cx), Effort::Thorough).await;
        let warning = match stop {
            Some(Stop::Failed(error)) => return Err(error.into()),
            Some(why) if freed_bytes == 0 => Some(format!("no space was freed, because {why}")),
            Some(why) => Some(format!("only some space was freed, because {why}")),
            None => None,
        };
        index::update(cx, Stale::Erased).await.map_err(ToolError::io)?;
        Catalogue::lock(cx).await.map_err(ToolError::io)?.rebuild().await.map_err(ToolError::io)?;
        search::purge(cx).await?;
        SpanCache::erase(cx).await.map_err(ToolError::io)?;
        LockedIndex::open(cx, &Writing::begin(cx).await?).await?.rescan().await?;
        let records = records::all(cx).await?;
        let orphans = Page::new(cx).beside(&warning).cut(records.damaged.iter().cloned());
        Ok(Vacuumed {
            on_disk: records.valid.len(),
            orphaned_rows: records.damaged.len(),
            orphans,
            freed_bytes,
            warning,
        })
    }
}
