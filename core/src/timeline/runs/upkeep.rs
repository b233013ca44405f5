//! Packing the runs that are spooled, and letting the oldest go.

use alloc::vec::Vec;

use jiff::{SignedDuration, Timestamp};

use super::{Kept, OUTPUT_FILE, RECORD_FILE, Run, packed, places, spooled_in};
use crate::{
    engine::{
        effect::{Base, Change, IoResult, LockMode, Place, ask},
        limits::{KEPT_RUNS, MIB},
        task::Context,
    },
    snapshot::save::{self, Options},
    stash::{
        holds::{Holding, Holds},
        save::walk_file,
        to_checked_line,
    },
    store::{
        self, Writing, layout,
        pack::{PackWriter, Packs},
        spool::Spool,
    },
    timeline::{Result, TimelineError, expiry, scales::Scales},
};

/// Runs that are packed together compress against each other, and share one sync.
const RUNS_PER_PACKING: usize = 32;
const BYTES_PER_PACKING: u64 = 16 * MIB as u64;
/// A spool without a record may just be beginning.
const BEGINNING: SignedDuration = SignedDuration::from_mins(1);

/// So that no flood of output can push the checkpoints out.
fn share_of_quota(cx: &Context) -> u64 {
    cx.tuning().retention.quota_bytes / 4
}

async fn oldest_kept(cx: &Context) -> IoResult<Timestamp> {
    Ok(cx.now().await?.checked_sub(cx.tuning().retention.step_life).unwrap_or(Timestamp::MIN))
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    None,
    Due,
    /// Upkeep seems not to run, as in a sandbox that kills what a command leaves behind.
    Overdue,
}

/// Newest first.
async fn with_sizes(cx: &Context, directory: &Place) -> IoResult<Vec<(Kept, u64)>> {
    let mut runs = spooled_in(cx, directory).await?;
    runs.sort_by(|a, b| b.name.cmp(&a.name));
    let places = runs.iter().flat_map(|run| &run.spool).map(|spool| spool.0.child(OUTPUT_FILE)).collect();
    let sizes =
        cx.ask(ask::Inspect { places }).await?.into_iter().map(|stat| stat.map_or(0, |stat| stat.stamp.size));
    Ok(runs.into_iter().zip(sizes).collect())
}

/// Each run that is not in the packs yet, with the size of its output.
pub async fn spooled_sizes(cx: &Context) -> Result<Vec<(Run, u64)>> {
    let mut sizes = Vec::new();
    for (kept, size) in with_sizes(cx, &layout::spools()).await? {
        sizes.extend(kept.read_spooled(cx).await?.map(|run| (run, size)));
    }
    Ok(sizes)
}

pub async fn urgency(cx: &Context) -> Result<Urgency> {
    let spooled = with_sizes(cx, &layout::spools()).await?;
    let (count, bytes) = (spooled.len(), spooled.iter().map(|(_, size)| size).sum::<u64>());
    let oldest = spooled
        .iter()
        .map(|(run, _)| run.name.at)
        .chain(packed(cx).await?.iter().map(|run| run.name.at))
        .min();
    // With no slack, each new run would be followed by a collection for one old one.
    let (cutoff, slack) = (oldest_kept(cx).await?, cx.tuning().retention.step_life / 8);
    let is_stale = oldest.is_some_and(|oldest| cutoff.duration_since(oldest) > slack);
    let older_bytes = bytes - spooled.first().map_or(0, |(_, size)| *size);
    Ok(if count >= 4 * RUNS_PER_PACKING || older_bytes > 4 * share_of_quota(cx) {
        Urgency::Overdue
    } else if count >= RUNS_PER_PACKING || bytes > BYTES_PER_PACKING.min(share_of_quota(cx) / 4) || is_stale {
        Urgency::Due
    } else {
        Urgency::None
    })
}

/// What follows a run, once its digest is out.
pub async fn after_run(cx: &Context) -> Result<()> {
    for directory in places::existing(cx).await?.iter().filter(|place| place.base != Base::Store) {
        let _ = prune(cx, directory).await;
    }
    store::check(cx).await?;
    match urgency(cx).await? {
        Urgency::None => {}
        Urgency::Due if cx.tuning().has_upkeep => cx.request_upkeep(),
        Urgency::Due | Urgency::Overdue => _ = expiry::run_if_due(cx).await?,
    }
    Ok(())
}

/// Removes the spools that are too old or too many. Returns the size of the rest.
async fn prune(cx: &Context, directory: &Place) -> IoResult<u64> {
    let (cutoff, mut bytes) = (oldest_kept(cx).await?, 0);
    for (index, (run, size)) in with_sizes(cx, directory).await?.into_iter().enumerate() {
        let fits = bytes + size <= share_of_quota(cx);
        match &run.spool {
            Some(spool) if run.name.at < cutoff || index >= KEPT_RUNS || !fits && index > 0 => {
                spool.remove(cx).await?
            }
            _ if fits => bytes += size,
            _ => {}
        }
    }
    Ok(bytes)
}

pub async fn pack_all(cx: &Context) -> Result<()> {
    let mut idle = Vec::new();
    for run in spooled_in(cx, &layout::spools()).await? {
        if run.read_spooled(cx).await?.is_some() && !run.is_in_use(cx).await {
            idle.push(run);
        }
    }
    if idle.is_empty() { Ok(()) } else { pack(cx, &idle).await }
}

/// None of them is still running.
pub async fn pack(cx: &Context, runs: &[Kept]) -> Result<()> {
    let writing = Writing::begin(cx).await?;
    let packs = Packs::open(cx).await?;
    let records = PackWriter::run(&packs, &writing, async |writer| {
        let mut records = Vec::new();
        for run in runs {
            let Some(spool) = &run.spool else { continue };
            // Another process may have packed it, and would otherwise remove it halfway through.
            let Ok(Some(_lock)) = spool.lock(cx, LockMode::Shared).await else { continue };
            let (Some(value), None) = (run.read_spooled(cx).await?, cx.inspect(&run.packed_file()).await?)
            else {
                continue;
            };
            let walk = walk_file(cx, &spool.0.child(OUTPUT_FILE)).await?;
            let trees = Vec::from([save::take(writer, walk, Options::default()).await?.tree.root]);
            let holds = Holds { trees, ..Holds::default() };
            records.push((run.packed_file(), to_checked_line(&Holding { holds, value })));
        }
        Ok::<_, TimelineError>(records)
    });
    let records = records.await?.value;
    store::make_durable_directory(cx, layout::runs()).await?;
    for (file, record) in records {
        store::replace_file(cx, &writing, file, record.into()).await?;
    }
    // A record that was there already may be from a process that died before its sync.
    cx.apply([Change::Sync { places: Vec::from([layout::runs()]) }]).await?;
    for run in runs {
        if let Some(spool) = run.spool.as_ref().filter(|spool| spool.0.base != Base::Machine)
            && cx.inspect(&run.packed_file()).await?.is_some()
        {
            let _ = spool.remove(cx).await;
        }
    }
    Ok(())
}

/// The spools of `cairn save -` and of runs that never got a record.
async fn clear_leftovers(cx: &Context) -> IoResult<()> {
    let settled = (cx.now().await? - BEGINNING).as_nanosecond();
    for (name, stat) in cx.list(&layout::spools()).await? {
        let spool = Spool(layout::spools().child(name));
        if i128::from(stat.stamp.modified) < settled
            && cx.inspect(&spool.0.child(RECORD_FILE)).await?.is_none()
        {
            let _ = spool.remove(cx).await;
        }
    }
    Ok(())
}

pub struct Expired {
    /// Whether something in the packs is now garbage.
    pub has_expired: bool,
    /// What the rest counts against the quota.
    pub bytes: u64,
}

/// The newest run is kept whatever its size, and then counts for nothing.
pub async fn expire(cx: &Context) -> Result<Expired> {
    clear_leftovers(cx).await?;
    let (mut runs, mut bytes) = (packed(cx).await?, prune(cx, &layout::spools()).await?);
    if runs.is_empty() {
        return Ok(Expired { has_expired: false, bytes });
    }
    runs.sort_by(|a, b| b.name.cmp(&a.name));
    let (cutoff, packs, mut removals) = (oldest_kept(cx).await?, Packs::open(cx).await?, Vec::new());
    let (mut scales, mut weighed) = (Scales::new(&packs), 0);
    for (index, run) in runs.iter().enumerate() {
        let trees = run.read_packed(cx).await.ok().flatten().map(|(_, root)| root).into_iter().collect();
        let total = scales.add(&Holds { trees, ..Holds::default() }).await?;
        let weight = total - core::mem::replace(&mut weighed, total);
        let fits = bytes + weight <= share_of_quota(cx);
        if run.name.at < cutoff || index >= KEPT_RUNS || !fits && index > 0 {
            removals.push(Change::Remove { place: run.packed_file() });
        } else if fits {
            bytes += weight;
        }
        // What does not count must not make an older run that shares its content look free.
        if !fits {
            (scales, weighed) = (Scales::new(&packs), 0);
        }
    }
    let has_expired = !removals.is_empty();
    cx.apply(removals).await?;
    Ok(Expired { has_expired, bytes })
}
