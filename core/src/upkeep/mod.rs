//! What keeps a store quick and small with nothing run by hand.
//!
//! A call that has changed the store only looks whether upkeep is due. The driver then starts it apart from the caller.

mod candidates;
pub mod census;
pub mod due;
pub mod erase;
pub mod expiry;
pub mod forget;
mod gather;
mod roots;
mod upgrade;
pub mod usage;
pub mod vacuum;

use alloc::{collections::BTreeSet, string::ToString, vec::Vec};
use core::time::Duration;

use displaydoc::Display;
use jiff::Timestamp;

use self::roots::AllRoots;
use crate::{
    engine::{
        effect::{IoError, LockMode},
        error::{Error, ErrorKind, wraps},
        limits::MIB,
        task::{Context, Held},
    },
    kept::KeptError,
    project::{ProjectId, Registry, Scope, registry},
    runs::RunError,
    search::SearchError,
    snapshot::directory::{FileError, StatCache},
    stash::{
        StashError,
        catalogue::{Backlog, Catalogue, Head},
    },
    store::{
        self, Age, Lock,
        collect::{Effort, Stop, collect_holding},
        pack::{
            index::{self, Stale},
            merge,
        },
    },
    timeline::TimelineError,
};

#[derive(Debug, Display)]
pub enum UpkeepError {
    #[displaydoc("{0}")]
    Kept(KeptError),
    #[displaydoc("{0}")]
    Search(SearchError),
}

wraps!(UpkeepError: Kept(KeptError, Error, FileError, IoError, RunError, StashError, TimelineError), Search(SearchError));

impl UpkeepError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Kept(error) => error.kind(),
            Self::Search(error) => error.kind(),
        }
    }
}

type Result<T> = core::result::Result<T, UpkeepError>;

/// What comes before any operation: it upgrades a store of an earlier format, and gives each project its things. A
/// store that is read-only, full or damaged is used as it is. After another failure, nothing is listed or looked up.
pub async fn settle(cx: &Context) {
    let is_settled = &cx.caches().is_store_settled;
    if is_settled.get() || cx.settings().read_only {
        return;
    }
    let settled = async {
        let _turn = cx.take_turn(&cx.caches().settling).await?;
        if is_settled.get() {
            return Ok(true);
        }
        match store::age(cx).await? {
            Age::Unborn => return Ok(false),
            Age::Old => upgrade::run(cx).await?,
            Age::Current => {}
        }
        gather::run(cx).await
    };
    let settled = settled.await;
    cx.caches()
        .lacks_room_to_settle
        .set(settled.as_ref().is_err_and(|error| error.kind() == ErrorKind::NoSpace));
    match settled {
        Ok(settled) => is_settled.set(settled),
        Err(error) if error.kind() == ErrorKind::Io => {
            if !matches!(
                store::prepare(cx).await,
                Err(Error::Store(IoError::ReadOnly | IoError::PermissionDenied))
            ) {
                cx.caches().unsettled.set(cx, error.to_string());
            }
        }
        Err(_) => {}
    }
}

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
pub async fn request_if_due(cx: &Context, project: ProjectId) {
    if cx.tuning().has_upkeep {
        let _ = request(cx, project).await;
    }
}

pub async fn request_for_caller(cx: &Context) {
    if let Ok(scope) = Scope::of_caller(cx).await {
        request_if_due(cx, scope.own().unwrap_or_default()).await;
    }
}

async fn request(cx: &Context, project: ProjectId) -> Result<()> {
    store::stage::clear_if_stale(cx).await?;
    let (packs, now) = (merge::due_packs(cx).await?, cx.now().await?);
    let has_chores = |head: Head| head.wants_sorting(cx) || is_collection_due(cx, head.backlog, now);
    let head = Head::current(cx, project).await?;
    if packs == 0 && !head.is_some_and(has_chores) {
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
    let (now, mut due, mut unsorted) = (cx.now().await?, Vec::new(), Vec::new());
    for part in registry::parts(cx).await? {
        let head = Head::current(cx, part).await?;
        let backlog =
            head.as_ref().map(|head| head.backlog).filter(|backlog| is_collection_due(cx, *backlog, now));
        due.extend(backlog.map(|backlog| (part, backlog)));
        if backlog.is_some() || head.is_none_or(|head| head.wants_sorting(cx)) {
            unsorted.push(part);
        }
    }
    if !due.is_empty() {
        collect(cx, &collector, &due, now).await?;
    }
    for part in unsorted {
        Catalogue::lock(cx, part).await?.rebuild().await?;
    }
    index::update(cx, Stale::Tolerated).await?;
    StatCache::evict(cx).await?;
    merged.map(|()| !due.is_empty())
}

async fn merge_packs(cx: &Context, collector: &Held) -> Result<()> {
    let mut rounds = 0;
    while rounds < MERGE_ROUNDS && merge::merge(cx, collector, PATIENCE).await? {
        rounds += 1;
    }
    Ok(())
}

async fn collect(cx: &Context, collector: &Held, due: &[(ProjectId, Backlog)], now: Timestamp) -> Result<()> {
    for (part, _) in due {
        expiry::expire_undo_stashes(cx, *part, "").await?;
    }
    let collected = collect_holding(cx, collector, AllRoots::new(cx), Effort::Routine).await;
    match collected.stop {
        Some(Stop::Failed(error)) => return Err(error.into()),
        // It stays due.
        Some(Stop::Busy | Stop::Enough) => {}
        // What stopped it would stop the next one too. Vacuum says what it is.
        Some(Stop::Unsure(_) | Stop::NoRoom(_)) | None => {
            for (part, backlog) in due {
                Catalogue::lock(cx, *part).await?.note_collection(*backlog, now).await;
            }
        }
    }
    Ok(())
}

/// Marking reads every stash and timeline. With more than this for each thing that was dropped, it is left to upkeep.
const MARKED_PER_DROP: usize = 100;
/// What a project counts as in that.
const MARKED_PER_PROJECT: usize = 10;

/// Removes the packs that a drop of `count` things has left wholly dead, and returns their size. What this does not
/// free now, upkeep or vacuum does.
pub async fn free_packs(cx: &Context, projects: &BTreeSet<ProjectId>, count: usize) -> u64 {
    if count == 0 {
        return 0;
    }
    let mut marked = Registry::load(cx)
        .await
        .map_or(0, |registry| registry.projects.len().saturating_sub(1) * MARKED_PER_PROJECT);
    for project in projects {
        marked += Head::current(cx, *project).await.ok().flatten().map_or(0, |head| head.backlog.stashes);
    }
    if cx.tuning().has_upkeep && marked > MARKED_PER_DROP * count {
        return 0;
    }
    store::collect::collect(cx, AllRoots::new(cx), Effort::Quick).await.freed_bytes
}
