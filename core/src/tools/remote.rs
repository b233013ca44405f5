//! What only the command line does with a remote.

use alloc::{collections::BTreeSet, rc::Rc, string::String, vec::Vec};

use serde::Serialize;

use super::{
    Operation, ToolError,
    stash::{List, Summary, Sweep},
};
use crate::{
    engine::task::Context,
    share::{self, Choice, Depth, Push, Reclaimed, Remote, Transfer, VacuumRemote},
    stash::{KEEP_TAG, Record, StashId},
    upkeep,
};

impl Operation for Push {
    type Output = Transfer;

    async fn run(self, cx: &Context) -> Result<Transfer, ToolError> {
        Ok(share::push(cx, &self).await?)
    }
}

pub struct Pull(pub Choice);

impl Operation for Pull {
    type Output = Transfer;

    async fn run(self, cx: &Context) -> Result<Transfer, ToolError> {
        let transfer = share::pull(cx, &self.0).await?;
        if !self.0.is_dry_run {
            upkeep::request_for_caller(cx).await;
        }
        Ok(transfer)
    }
}

pub struct DropRemote {
    pub remote: String,
    pub which: Which,
    /// Otherwise it only says what it would drop.
    pub applies: bool,
}

pub enum Which {
    Ids(Vec<String>),
    /// All that this would list, unless they have the tag `keep`.
    Listed(List),
    Expired(Sweep),
}

#[derive(Debug, Serialize)]
pub struct RemoteDrop {
    pub stashes: Vec<Summary>,
    /// Those that the filter matches, and the tag `keep` spares.
    pub kept: Vec<StashId>,
    pub applied: bool,
    /// Whether the remote was migrated from format 1.
    pub upgraded: bool,
}

impl Operation for DropRemote {
    type Output = RemoteDrop;

    async fn run(self, cx: &Context) -> Result<RemoteDrop, ToolError> {
        let remote = Remote::open_sound(cx, &self.remote, Depth::Stashes).await?;
        let (chosen, kept) = self.which.among(cx, &self.remote, &remote).await?;
        Ok(RemoteDrop {
            upgraded: self.applies && share::drop_stashes(remote, &chosen).await?,
            stashes: chosen.iter().map(|record| Summary::new(cx, record, None)).collect(),
            kept: kept.iter().map(|record| record.id.clone()).collect(),
            applied: self.applies,
        })
    }
}

type Records = Vec<Rc<Record>>;

impl Which {
    /// Those to drop, and those that are spared.
    async fn among(self, cx: &Context, name: &str, remote: &Remote) -> Result<(Records, Records), ToolError> {
        Ok(match self {
            Self::Ids(ids) => {
                let ids = ids.iter().map(|id| remote.identified(share::unqualified(name, id)));
                let ids = ids.collect::<Result<BTreeSet<_>, _>>()?;
                (remote.records(|record| ids.contains(&record.id), usize::MAX)?, Vec::new())
            }
            Self::Listed(list) => list
                .matching(cx, Some(remote))
                .await?
                .records
                .into_iter()
                .partition(|record| !record.has_tag(KEEP_TAG)),
            Self::Expired(sweep) => {
                let now = cx.now().await.map_err(ToolError::io)?;
                (remote.records(|record| sweep.is_due(record, now), usize::MAX)?, Vec::new())
            }
        })
    }
}

impl Operation for VacuumRemote {
    type Output = Reclaimed;

    async fn run(self, cx: &Context) -> Result<Reclaimed, ToolError> {
        Ok(share::vacuum(cx, &self).await?)
    }
}
