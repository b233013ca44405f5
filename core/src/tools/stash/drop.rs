use alloc::{
    collections::BTreeSet,
    format,
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{List, Removal, Summary};
use crate::{
    engine::{
        effect::IoResult,
        error::ErrorKind,
        task::{Access, Context, Domain},
    },
    kept::Ref,
    project::{ProjectId, Scope},
    runs::{self, RunFile},
    search::{self, SearchError},
    stash::{
        KEEP_TAG, Record, StashError, StashId,
        lifecycle::{self, Dropped, Failure, Stage},
        lookup, records,
    },
    tools::{Hints, Operation, Reply, Tool, ToolError, timeline::ListedRun},
    upkeep::{self, usage::Usage},
};

/// Delete a stash or a run for good. If it held a secret, call fcheap_vacuum afterwards.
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

/// What an id, or the start of one, names. No name and no `latest` does.
enum Doomed {
    Stash(ProjectId, StashId),
    Run(RunFile),
}

impl Doomed {
    async fn find(cx: &Context, argument: &str) -> Result<Self, ToolError> {
        let scope = Scope::of_caller(cx).await?;
        if let Some(id) = Ref::parse(cx, argument).run_id() {
            let run = runs::with_id(cx, id).await?;
            // One that names no project is found only where it was made.
            if let Some(project) = run.project {
                scope.check_change(cx, project, id)?;
            }
            return Ok(Self::Run(run));
        }
        let (project, id) = lookup::identified(cx, argument).await?;
        scope.check_change(cx, project, &id)?;
        Ok(Self::Stash(project, id))
    }
}

async fn drop_runs(cx: &Context, runs: &[RunFile]) -> Result<Dropped, ToolError> {
    let mut dropped = Dropped::default();
    for run in runs {
        dropped.freed_bytes += run.remove(cx).await?;
        dropped.ids.push(run.id().to_string().try_into()?);
        dropped.projects.insert(run.part());
    }
    Ok(dropped)
}

impl Operation for DropStash {
    type Output = DropResult;

    async fn run(self, cx: &Context) -> Result<DropResult, ToolError> {
        let doomed = Doomed::find(cx, &self.stash_id).await?;
        if !self.force {
            return Err(ToolError::of(
                ErrorKind::Refused,
                "nothing was dropped: it cannot be undone, so it needs `force` (--force)",
            ));
        }
        let (stash_id, dropped) = match doomed {
            Doomed::Stash(project, id) => (id.clone(), lifecycle::drop_one(cx, project, &id).await?),
            Doomed::Run(run) => (run.id().to_string().try_into()?, drop_runs(cx, &[run]).await?),
        };
        let Dropped { failed, freed_bytes, .. } = free(cx, dropped).await;
        Ok(DropResult {
            stash_id,
            status: if failed.is_empty() { Status::Dropped } else { Status::DroppedWithFailures },
            failed,
            freed_bytes,
        })
    }
}

/// Drops stashes and runs by their ids, or all that a list would show. Without `force` it only says what it would do.
pub struct DropMany {
    pub ids: Vec<String>,
    pub filter: Option<List>,
    pub force: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DroppedMany {
    pub stashes: Vec<Summary>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<ListedRun>,
    /// Those that the filter matches, and the tag `keep` spares.
    pub kept: Vec<StashId>,
    /// About what they free together, by the next vacuum at the latest.
    pub frees: u64,
    #[serde(flatten)]
    pub removal: Removal,
}

impl DroppedMany {
    pub fn is_empty(&self) -> bool {
        self.stashes.is_empty() && self.runs.is_empty()
    }
}

impl Operation for DropMany {
    type Output = DroppedMany;

    async fn run(self, cx: &Context) -> Result<DroppedMany, ToolError> {
        let (mut records, mut runs, is_filtered) = (Vec::new(), Vec::<RunFile>::new(), self.filter.is_some());
        for argument in &self.ids {
            match Doomed::find(cx, argument).await? {
                Doomed::Run(run) if runs.iter().any(|known| known.id() == run.id()) => {}
                Doomed::Run(run) => runs.push(run),
                Doomed::Stash(project, id) => match records::read(cx, project, &id).await {
                    Err(StashError::DamagedRecord(id)) => {
                        return Err(ToolError::invalid(format!(
                            "nothing was dropped: the record of {id} is damaged, so drop it by itself"
                        )));
                    }
                    record => records.push(Rc::new(record?)),
                },
            }
        }
        if let Some(filter) = self.filter {
            records.extend(filter.matching(cx, None).await?.records);
        }
        let mut seen = BTreeSet::new();
        records.retain(|record| seen.insert(record.id.clone()));
        let is_eligible = |record: &Record| !is_filtered || !record.has_tag(KEEP_TAG);
        let (chosen, kept): (Vec<_>, Vec<_>) =
            records.iter().map(|record| &**record).partition(|it| is_eligible(it));
        let usage = Usage::open(cx).await?;
        let (freed, of_runs) =
            (usage.freed_by(chosen.iter().copied()).await?, usage.freed_by_runs(&runs).await?);
        drop(usage);
        let summary = |record: &&Record| Summary::new(cx, record, freed.each.get(&record.id).copied());
        let (stashes, mut listed) = (chosen.iter().map(summary).collect(), Vec::new());
        for run in &runs {
            listed.extend(ListedRun::of(cx, run).await?);
        }
        let dropped_runs = free(cx, drop_runs(cx, if self.force { &runs } else { &[] }).await?).await;
        let mut removal = Removal::make(cx, self.force, &chosen, is_eligible).await;
        removal.dropped_runs = dropped_runs.ids.len();
        removal.freed_bytes += dropped_runs.freed_bytes;
        let kept = kept.iter().map(|record| record.id.clone()).collect();
        Ok(DroppedMany { stashes, runs: listed, kept, frees: freed.together + of_runs, removal })
    }
}

/// Gives back the space that is quick to. No search finds what was dropped. Taking it out of the index means listing all that is kept, which is left to upkeep
/// wherever that runs.
pub(super) async fn free(cx: &Context, mut dropped: Dropped) -> Dropped {
    if dropped.ids.is_empty() {
        return dropped;
    }
    dropped.freed_bytes += upkeep::free_packs(cx, &dropped.projects, dropped.ids.len()).await;
    if !cx.tuning().has_upkeep
        && let Err(error) = unindex(cx, &mut dropped).await
    {
        let failure =
            |id: &StashId| Failure { id: id.clone(), stage: Stage::Index, error: error.to_string() };
        dropped.failed.extend(dropped.ids.iter().map(failure));
        dropped.failed.sort();
    }
    for project in &dropped.projects {
        upkeep::request_if_due(cx, *project).await;
    }
    dropped
}

async fn unindex(cx: &Context, dropped: &mut Dropped) -> Result<(), SearchError> {
    let index_bytes = async || {
        let mut bytes = 0;
        for project in &dropped.projects {
            bytes += search::index_bytes(cx, *project).await?;
        }
        IoResult::Ok(bytes)
    };
    let before: u64 = index_bytes().await?;
    search::forget_dropped(cx).await?;
    dropped.freed_bytes += before.saturating_sub(index_bytes().await?);
    Ok(())
}
