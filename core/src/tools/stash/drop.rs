use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        error::ErrorKind,
        task::{Access, Context, Domain},
    },
    search,
    stash::{
        StashId,
        lifecycle::{self, Dropped, Failure, Stage},
        lookup, upkeep,
    },
    tools::{Hints, Operation, Reply, Tool, ToolError},
};

/// Delete a stash for good. If it held a secret, call fcheap_vacuum afterwards.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DropStash {
    pub stash_id: String,
    /// Must be true, to confirm.
    pub force: bool,
}

#[derive(Debug, Serialize)]
pub struct DropResult {
    pub stash_id: StashId,
    status: Status,
    pub failed: Vec<Failure>,
    pub freed_bytes: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Dropped,
    DroppedWithFailures,
}

impl Reply for DropResult {
    fn is_error(&self) -> bool {
        !self.failed.is_empty()
    }
}

pub(super) const DROPS: Access =
    Access::NONE.changes(Domain::Stashes).changes(Domain::NamedStash).changes(Domain::Labels);

impl Tool for DropStash {
    const NAME: &str = "fcheap_drop";
    const HINTS: Hints = Hints::DESTROYS;
    const ACCESS: Access = DROPS.reads(Domain::Blobs);
}

impl Operation for DropStash {
    type Output = DropResult;

    async fn run(self, cx: &Context) -> Result<DropResult, ToolError> {
        let stash_id = lookup::identified(cx, &self.stash_id).await?;
        if !self.force {
            return Err(ToolError::of(
                ErrorKind::Refused,
                "nothing was dropped: it cannot be undone, so it needs `force` (--force)",
            ));
        }
        let Dropped { failed, freed_bytes, .. } =
            unindex(cx, lifecycle::drop_one(cx, stash_id.clone()).await?).await;
        Ok(DropResult {
            stash_id,
            status: if failed.is_empty() { Status::Dropped } else { Status::DroppedWithFailures },
            failed,
            freed_bytes,
        })
    }
}

/// Takes what was dropped out of the search index, and leaves the rest to upkeep.
pub(super) async fn unindex(cx: &Context, mut dropped: Dropped) -> Dropped {
    if !dropped.indexed.is_empty()
        && let Err(error) = search::forget_dropped(cx).await
    {
        let failure =
            |id: &StashId| Failure { id: id.clone(), stage: Stage::Index, error: error.to_string() };
        dropped.failed.extend(dropped.indexed.iter().map(failure));
        dropped.failed.sort();
    }
    if !dropped.ids.is_empty() {
        upkeep::request_if_due(cx).await;
    }
    dropped
}
