//! What takes the store's space, and giving it back.

use alloc::{collections::BTreeMap, rc::Rc, string::String, vec::Vec};
use core::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    engine::task::Context,
    project::Scope,
    runs::packing::with_sizes,
    stash::records,
    store::layout,
    tools::{
        Operation, ToolError,
        stash::{DropMany, DroppedMany, Summary},
    },
    upkeep::{
        census::census,
        usage::{Portion, Usage, Use},
    },
};

/// Each is weighed by reading its directories.
const WEIGHED_STASHES: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct PageSpace {}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Space {
    portions: Vec<Portion>,
    /// Of the largest, those that would free most come first.
    stashes: Vec<Summary>,
    stash_count: usize,
}

page_tool!(PageSpace => Space, "page_space", READS);

impl Operation for PageSpace {
    type Output = Space;

    async fn run(self, cx: &Context) -> Result<Space, ToolError> {
        let (mut records, usage) = (records::in_scope(cx).await?.valid.clone(), Usage::open(cx).await?);
        let stash_count = records.len();
        records.sort_by_key(|record| Reverse(record.total_size));
        records.truncate(WEIGHED_STASHES);
        let freed = usage.freed_by(records.iter().map(Rc::as_ref)).await?;
        let mut stashes = Vec::from_iter(
            records.iter().map(|record| Summary::new(cx, record, freed.each.get(&record.id).copied())),
        );
        stashes.sort_by_key(|stash| Reverse(stash.frees));
        Ok(Space { portions: portions(cx, &usage).await?, stashes, stash_count })
    }
}

/// Of the packs and of what lies beside them, the largest first.
async fn portions(cx: &Context, usage: &Usage) -> Result<Vec<Portion>, ToolError> {
    let packed = usage.portions().await?;
    let census = census(cx).await?;
    let mut sizes = BTreeMap::from_iter(packed.into_iter().map(|it| ((it.project, it.kind), it.bytes)));
    sizes.extend([((None, Use::Blobs), census.blobs.bytes), ((None, Use::Caches), census.caches.bytes)]);
    let scope = Scope::of_caller(cx).await?;
    for (run, bytes) in with_sizes(cx, &layout::spools()).await.map_err(ToolError::io)? {
        let project = scope.project(run.part()).map(|project| project.path().absolute());
        let key = if scope.sees(run.part()) { (project, Use::Runs) } else { (None, Use::OtherProjects) };
        *sizes.entry(key).or_default() += bytes;
    }
    let all = sizes.into_iter().map(|((project, kind), bytes)| Portion { project, kind, bytes });
    let mut portions = Vec::from_iter(all.filter(|portion| portion.bytes > 0));
    portions.sort_by_key(|portion| Reverse(portion.bytes));
    Ok(portions)
}

/// What dropping these together would free.
#[derive(Deserialize, JsonSchema)]
pub struct PageWeigh {
    ids: Vec<String>,
}

page_tool!(PageWeigh => DroppedMany, "page_weigh", READS);

impl Operation for PageWeigh {
    type Output = DroppedMany;

    async fn run(self, cx: &Context) -> Result<DroppedMany, ToolError> {
        DropMany { ids: self.ids, filter: None, force: false }.run(cx).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageDrop {
    ids: Vec<String>,
}

page_tool!(PageDrop, "page_drop", DESTROYS);

impl Operation for PageDrop {
    type Output = DroppedMany;

    async fn run(self, cx: &Context) -> Result<DroppedMany, ToolError> {
        DropMany { ids: self.ids, filter: None, force: true }.run(cx).await
    }
}
