//! What keeps a store quick and small with nothing run by hand.
//!
//! A call that has changed the store only looks whether upkeep is due. The driver then starts it apart from the caller.

use core::time::Duration;

use jiff::Timestamp;

use super::{
    Result,
    catalogue::{Backlog, Catalogue, Head},
    roots::AllRoots,
    undo,
};
use crate::{
    engine::{
        effect::LockMode,
        limits::MIB,
        task::{Context, Held},
    },
    snapshot::directory::StatCache,
    store::{
        self, Lock,
        collect::{Effort, Stop, collect_holding},
        pack::{
            index::{self, Stale},
            merge,
        },
    },
};

/// Each merges up to 32 MiB.
const MERGE_ROUNDS: usize = 8;
const PATIENCE: Duration = Duration::from_secs(10);

/// With so many packs to merge, upkeep seems not to run, as in a sandbox that kills what a command leaves behind.
const OVERDUE_PACKS: usize = 64;

/// Marking reads every stash. After so many drops, and one for every eight stashes, each drop's share of that is small.
const DROPS_BEFORE_COLLECTION: usize = 16;
const DROPPED_BYTES_BEFORE_COLLECTION: u64 = 64 * MIB as u64;
const SECONDS_BETWEEN_COLLECTIONS: u64 = 24 * 60 * 60;

fn is_collection_due(cx: &Context, backlog: Backlog, now: Timestamp) -> bool {
    backlog.dropped >= cx.tuning().batch(DROPS_BEFORE_COLLECTION).max(backlog.stashes / 8)
        || backlog.dropped_bytes >= DROPPED_BYTES_BEFORE_COLLECTION
        || now.as_second().abs_diff(backlog.collected_at) >= SECONDS_BETWEEN_COLLECTIONS
}

/// The caller holds no lock. Its own work is done, so a failure here is not its concern.
pub async fn request_if_due(cx: &Context) {
    if cx.tuning().has_upkeep {
        let _ = request(cx).await;
    }
}

async fn request(cx: &Context) -> Result<()> {
    store::stage::clear_if_stale(cx).await?;
    let (packs, now) = (merge::due_packs(cx).await?, cx.now().await?);
    let has_chores = |head: Head| head.wants_sorting(cx) || is_collection_due(cx, head.backlog, now);
    if packs == 0 && !Head::current(cx).await?.is_some_and(has_chores) {
        return Ok(());
    }
    // If this is taken, upkeep or a vacuum is running.
    let Some(collector) = Lock::Collector.within(cx, LockMode::Exclusive, Duration::ZERO).await? else {
        return Ok(());
    };
    cx.request_upkeep();
    if packs >= cx.tuning().batch(OVERDUE_PACKS) + 2 {
        merge::merge(cx, &collector, Duration::ZERO).await?;
        StatCache::evict(cx).await?;
    }
    Ok(())
}

/// Does a bounded amount of what is due. It leaves at once if another process is at it. Returns whether it collected.
pub async fn run(cx: &Context) -> Result<bool> {
    if store::check(cx).await?.is_none() {
        return Ok(false);
    }
    let Some(collector) = Lock::Collector.within(cx, LockMode::Exclusive, Duration::from_millis(50)).await?
    else {
        return Ok(false);
    };
    // On a full disk a merge fails, and the collection is then all the more urgent.
    let merged = merge_packs(cx, &collector).await;
    let (head, now) = (Head::current(cx).await?, cx.now().await?);
    let due = head.as_ref().map(|head| head.backlog).filter(|backlog| is_collection_due(cx, *backlog, now));
    if let Some(backlog) = due {
        collect(cx, &collector, backlog, now).await?;
    }
    if due.is_some() || head.is_none_or(|head| head.wants_sorting(cx)) {
        Catalogue::lock(cx).await?.rebuild().await?;
    }
    index::update(cx, Stale::Tolerated).await?;
    StatCache::evict(cx).await?;
    merged.map(|()| due.is_some())
}

async fn merge_packs(cx: &Context, collector: &Held) -> Result<()> {
    let mut rounds = 0;
    while rounds < MERGE_ROUNDS && merge::merge(cx, collector, PATIENCE).await? {
        rounds += 1;
    }
    Ok(())
}

async fn collect(cx: &Context, collector: &Held, backlog: Backlog, now: Timestamp) -> Result<()> {
    undo::remove_expired(cx, "").await?;
    let collected = collect_holding(cx, collector, AllRoots::new(cx), Effort::Routine).await;
    match collected.stop {
        Some(Stop::Failed(error)) => return Err(error.into()),
        // It stays due.
        Some(Stop::Busy | Stop::Enough) => {}
        // What stopped it would stop the next one too. Vacuum says what it is.
        Some(Stop::Unsure(_) | Stop::NoRoom(_)) | None => {
            Catalogue::lock(cx).await?.note_collection(backlog, now).await
        }
    }
    Ok(())
}
