use alloc::{
    collections::BTreeSet,
    format,
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{List, Removal, Summary};
use crate::{
    engine::{
        error::ErrorKind,
        task::{Access, Context, Domain},
    },
    search,
    stash::{
        KEEP_TAG, Record, StashId,
        lifecycle::{self, Dropped, Failure, Stage},
        lookup, records, upkeep,
        usage::Usage,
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

/// Drops stashes by their ids, or all that a list would show. Without `force` it only says what it would do.
pub struct DropMany {
    pub ids: Vec<String>,
    pub filter: Option<List>,
    pub force: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DroppedMany {
    pub stashes: Vec<Summary>,
    /// Those that the filter matches, and the tag `keep` spares.
    pub kept: Vec<StashId>,
    /// About what they free together, by the next vacuum at the latest.
    pub frees: u64,
    #[serde(flatten)]
    pub removal: Removal,
}

impl Operation for DropMany {
    type Output = DroppedMany;

    async fn run(self, cx: &Context) -> Result<DroppedMany, ToolError> {
        let (mut ids, is_filtered) = (Vec::new(), self.filter.is_some());
        for argument in &self.ids {
            ids.push(lookup::identified(cx, argument).await?);
        }
        if let Some(filter) = self.filter {
            ids.extend(filter.run(cx).await?.result.into_iter().map(|stash| stash.id));
        }
        let mut seen = BTreeSet::new();
        ids.retain(|id| seen.insert(id.clone()));
        let records = records::load(cx, &ids).await?;
        if let Some(id) = records.damaged.first() {
            return Err(ToolError::invalid(format!(
                "nothing was dropped: the record of {id} is damaged, so drop it by itself"
            )));
        }
        let is_eligible = |record: &Record| !is_filtered || !record.has_tag(KEEP_TAG);
        let (chosen, kept): (Vec<_>, Vec<_>) =
            records.valid.iter().map(|record| &**record).partition(|it| is_eligible(it));
        let freed = Usage::open(cx).await?.freed_by(chosen.iter().map(|record| &record.id).collect()).await?;
        let summary = |record: &&Record| Summary::new(cx, record, freed.each.get(&record.id).copied());
        Ok(DroppedMany {
            stashes: chosen.iter().map(summary).collect(),
            kept: kept.iter().map(|record| record.id.clone()).collect(),
            frees: freed.together,
            removal: Removal::make(cx, self.force, &chosen, is_eligible).await,
        })
    }
}

/// No search finds what was dropped. Taking it out of the index means listing all that is kept, which is left to upkeep
/// wherever that runs.
pub(super) async fn unindex(cx: &Context, mut dropped: Dropped) -> Dropped {
    if dropped.ids.is_empty() {
        return dropped;
    }
    if !cx.tuning().has_upkeep
        && let Err(error) = search::forget_dropped(cx).await
    {
        let failure =
            |id: &StashId| Failure { id: id.clone(), stage: Stage::Index, error: error.to_string() };
        dropped.failed.extend(dropped.ids.iter().map(failure));
        dropped.failed.sort();
    }
    upkeep::request_if_due(cx).await;
    dropped
}
