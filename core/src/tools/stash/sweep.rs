use alloc::{string::String, vec::Vec};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::drop::{DropStash, free};
use crate::{
    engine::{
        page::Page,
        task::{Access, Context},
    },
    stash::{
        Record, StashId,
        lifecycle::{self, Dropped, Failure},
        records,
    },
    tools::{Hints, NextStep, Operation, Reply, Tool, ToolError, argument},
};

/// Delete the stashes that have expired. Without `apply` it only lists them.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sweep {
    /// Really delete them.
    pub apply: bool,
    /// Spare those with this tag. Default: keep.
    pub keep_tag: Option<String>,
    /// Only those with this tag.
    pub include_tag: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Swept {
    pub expired: Vec<StashId>,
    pub expired_count: usize,
    pub skipped: Vec<StashId>,
    skipped_count: usize,
    #[serde(flatten)]
    pub removal: Removal,
}

/// What sweep and cleanup have in common.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Removal {
    pub dropped: Vec<StashId>,
    pub dropped_count: usize,
    #[serde(skip)]
    pub dropped_runs: usize,
    pub failed: Vec<Failure>,
    failed_count: usize,
    pub applied: bool,
    pub reclaimed: u64,
    pub freed_bytes: u64,
    /// How many it drops when it is applied.
    #[serde(skip)]
    pub chosen_count: usize,
    /// How many seem unneeded, and go only by a drop.
    #[serde(skip)]
    pub spared_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub next: Vec<NextStep>,
}

impl Removal {
    /// Drops those of `chosen` that are still eligible, if `applied`.
    pub(super) async fn make(
        cx: &Context,
        applied: bool,
        chosen: &[&Record],
        is_eligible: impl Fn(&Record) -> bool,
    ) -> Self {
        let dropped = lifecycle::drop_many(cx, if applied { chosen } else { &[] }, is_eligible).await;
        let Dropped { ids, failed, reclaimed, freed_bytes, .. } = free(cx, dropped).await;
        let share = || Page::new(cx).share(6);
        Self {
            dropped_count: ids.len(),
            dropped_runs: 0,
            dropped: share().cut(ids),
            failed_count: failed.len(),
            failed: share().cut(failed),
            applied,
            reclaimed,
            freed_bytes,
            chosen_count: chosen.len(),
            spared_count: 0,
            next: Vec::new(),
        }
    }
}

impl Reply for Swept {
    fn is_error(&self) -> bool {
        !self.removal.failed.is_empty()
    }
}

impl Tool for Sweep {
    const NAME: &str = "fcheap_sweep";
    const HINTS: Hints = Hints::DESTROYS.idempotent();
    const ACCESS: Access = DropStash::ACCESS;
}

impl Sweep {
    pub(in crate::tools) fn is_due(&self, record: &Record, now: Timestamp) -> bool {
        let is_included = self.include_tag.iter().all(|tag| record.has_tag(tag));
        record.is_expired(now) && is_included && !record.has_tag(argument::keep_tag(&self.keep_tag))
    }
}

impl Operation for Sweep {
    type Output = Swept;

    async fn run(self, cx: &Context) -> Result<Swept, ToolError> {
        let (now, records) = (cx.now().await.map_err(ToolError::io)?, records::in_scope(cx).await?);
        let is_due = |record: &Record| self.is_due(record, now);
        let mut due =
            Vec::from_iter(records.valid.iter().map(|record| &**record).filter(|record| is_due(record)));
        due.sort_by_key(|record| &record.id);
        Ok(Swept {
            expired: Page::new(cx).share(2).cut(due.iter().map(|record| record.id.clone())),
            expired_count: due.len(),
            skipped: Page::new(cx).share(6).cut(records.damaged.iter().cloned()),
            skipped_count: records.damaged.len(),
            removal: Removal::make(cx, self.apply, &due, is_due).await,
        })
    }
}
