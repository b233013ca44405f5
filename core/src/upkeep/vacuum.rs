//! Giving back all the space that can be, and leaving no trace of what was dropped.

use super::{Result, expiry, roots::AllRoots};
use crate::{
    engine::{effect::IoError, task::Context},
    evo::LockedIndex,
    notes,
    project::{ProjectId, registry},
    search,
    snapshot::{directory::StatCache, restore::Claim},
    stash::catalogue::Catalogue,
    store::{
        Writing, claim_index,
        collect::{Effort, Stop, collect},
        pack::index::{self, Stale},
        storage::SpanCache,
    },
};

/// Returns why dropped content may still be on the disk, if it may. Checkpoints and runs expire only in `parts`.
pub async fn vacuum(cx: &Context, parts: &[ProjectId]) -> Result<Option<Stop>> {
    // On a full disk these may fail, and the collection is then all the more urgent.
    let _ = expiry::clear_leftovers(cx).await;
    let _ = Claim::clear_ended(cx).await;
    for part in parts {
        let _ = expiry::expire(cx, *part).await;
    }
    // Packs come first: on a full disk they make the room that the rest needs.
    let mut stop = collect(cx, AllRoots::new(cx), Effort::Thorough).await.stop;
    if let Some(Stop::NoRoom(_)) = stop {
        search::erase(cx).await?;
        StatCache::prune(cx, |_| false).await?;
        index::erase(cx).await?;
        stop = collect(cx, AllRoots::new(cx), Effort::Thorough).await.stop;
    }
    if let Some(Stop::Failed(error)) = stop {
        return Err(error.into());
    }
    match index::update(cx, Stale::Erased).await {
        Err(IoError::NoSpace) => index::erase(cx).await?,
        updated => updated?,
    }
    for part in registry::parts(cx).await? {
        Catalogue::lock(cx, part).await?.rebuild().await?;
    }
    search::purge(cx).await?;
    SpanCache::erase(cx).await?;
    claim_index::erase(cx).await?;
    notes::clear_orphans(cx).await?;
    LockedIndex::open(cx, &Writing::begin(cx).await?).await?.rescan().await?;
    Ok(stop)
}
