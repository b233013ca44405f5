//! When a pass of expiry is due, and whether it can wait for upkeep.

use alloc::{collections::BTreeSet, vec::Vec};
use core::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};

use super::{Result, expiry::pass, request_if_due};
use crate::{
    engine::{
        effect::Base,
        limits::{KEPT_RUNS, MIB},
        task::Context,
        tuning::Retention,
    },
    project::{
        ProjectId, Scope,
        expiry::{self, Item, ItemKind},
        holds::Holding,
        registry,
    },
    runs::{
        self, RunFile,
        packing::{self, with_sizes},
        places,
    },
    search,
    store::{self, layout, pack::Packs},
    timeline::{Growth, Timeline},
};

const TIME_BETWEEN_PASSES: SignedDuration = SignedDuration::from_hours(24);
/// Runs that are packed together compress against each other, and share one sync.
const RUNS_PER_PACKING: usize = 32;
const BYTES_PER_PACKING: u64 = 16 * MIB as u64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    None,
    Due,
    /// It cannot wait for upkeep, which may be off or busy, or be killed by a sandbox.
    Overdue,
}

impl Urgency {
    fn of_timeline(cx: &Context, Growth { added_bytes, weighed_at, .. }: Growth, now: Timestamp) -> Self {
        if added_bytes > cx.tuning().retention.margin() {
            Self::Overdue
        } else if added_bytes > 0 && now.duration_since(weighed_at).abs() >= TIME_BETWEEN_PASSES {
            Self::Due
        } else {
            Self::None
        }
    }

    /// `spooled` come newest first.
    fn of_spools(cx: &Context, spooled: &[(RunFile, u64)]) -> Self {
        let (room, bytes) =
            (cx.tuning().retention.room_for_runs(), spooled.iter().map(|(_, size)| size).sum::<u64>());
        let older_bytes = bytes - spooled.first().map_or(0, |(_, size)| *size);
        if spooled.len() >= 4 * RUNS_PER_PACKING || older_bytes > 4 * room {
            Self::Overdue
        } else if spooled.len() >= RUNS_PER_PACKING || bytes > BYTES_PER_PACKING.min(room / 4) {
            Self::Due
        } else {
            Self::None
        }
    }
}

/// The caller holds no lock. Its checkpoint is taken, so a failure here is not its concern.
pub async fn after_checkpoint(cx: &Context, growth: Growth) {
    match cx.now().await.map_or(Urgency::None, |now| Urgency::of_timeline(cx, growth, now)) {
        Urgency::Overdue => _ = pass(cx, &BTreeSet::from([growth.project])).await,
        Urgency::Due if cx.tuning().has_upkeep => cx.request_upkeep(),
        Urgency::Due | Urgency::None => {}
    }
    request_if_due(cx, growth.project).await;
}

/// The same, once a search has added to a project's index.
pub async fn after_indexing(cx: &Context, project: ProjectId) {
    let enforce = async {
        let (limits, index_bytes) = (cx.tuning().retention, search::index_bytes(cx, project).await?);
        let is_large = index_bytes > limits.margin()
            && index_bytes + Packs::open(cx).await?.stored_bytes() > limits.room();
        if is_large && pass(cx, &BTreeSet::from([project])).await? {
            search::forget_dropped(cx).await?;
        }
        Result::Ok(())
    };
    let _ = enforce.await;
}

/// Which of these runs the plan names, if it knows of nothing else. It then errs towards keeping them.
fn plan_for_runs(runs: &[(RunFile, u64)], limits: Retention, now: Timestamp) -> Vec<bool> {
    let items =
        runs.iter().map(|(run, bytes)| Item { kind: ItemKind::Run, at: run.started_at(), bytes: *bytes });
    expiry::plan(&Vec::from_iter(items), 0, limits, now).goes
}

/// Whether the project has runs that are well past their time. With no slack, each new run would be followed by a
/// collection for one old one.
async fn has_stale_runs(cx: &Context, project: ProjectId, spooled: &[(RunFile, u64)]) -> Result<bool> {
    let spooled = spooled.iter().map(|(run, _)| run.clone()).filter(|run| run.part() == project);
    let mut runs = Vec::from_iter(spooled.chain(runs::packed(cx, &[project]).await?).map(|run| (run, 0)));
    runs.sort_by_key(|(run, _)| Reverse(run.started_at()));
    runs.truncate(KEPT_RUNS);
    let limits = cx.tuning().retention;
    let limits = Retention { step_life: limits.step_life.saturating_add(limits.step_life / 8), ..limits };
    Ok(plan_for_runs(&runs, limits, cx.now().await?).contains(&true))
}

/// What follows a run, once its digest is out.
pub async fn after_run(cx: &Context, scope: &Scope) -> Result<()> {
    for directory in places::existing(cx, scope).await?.iter().filter(|place| place.base != Base::Store) {
        let mut own = with_sizes(cx, directory).await?;
        own.retain_mut(|(run, _)| run.is_in(scope, &Vec::from_iter(scope.own())));
        for ((run, _), goes) in own.iter().zip(plan_for_runs(&own, cx.tuning().retention, cx.now().await?)) {
            if goes {
                let _ = run.remove(cx).await;
            }
        }
    }
    store::check(cx).await?;
    let spooled = with_sizes(cx, &layout::spools()).await?;
    let is_stale = has_stale_runs(cx, scope.own().unwrap_or_default(), &spooled).await?;
    match Urgency::of_spools(cx, &spooled).max(if is_stale { Urgency::Due } else { Urgency::None }) {
        Urgency::None => {}
        Urgency::Due if cx.tuning().has_upkeep => cx.request_upkeep(),
        Urgency::Due | Urgency::Overdue => _ = run_if_due(cx).await?,
    }
    Ok(())
}

/// Returns whether anything has expired.
pub async fn run_if_due(cx: &Context) -> Result<bool> {
    let (parts, now) = (registry::parts(cx).await?, cx.now().await?);
    let (spooled, mut due) = (with_sizes(cx, &layout::spools()).await?, BTreeSet::new());
    for part in parts {
        let timelines = Holding::<Timeline>::of_timelines(cx, part).await?;
        let mut growths =
            timelines.iter().flat_map(|(_, record)| record).map(|record| Growth::of(part, &record.value));
        if growths.any(|growth| Urgency::of_timeline(cx, growth, now) > Urgency::None)
            || has_stale_runs(cx, part, &spooled).await?
        {
            due.insert(part);
        }
    }
    let mut packed = Ok(());
    if Urgency::of_spools(cx, &spooled) > Urgency::None {
        due.extend(spooled.iter().map(|(run, _)| run.part()));
        // On a full disk this fails, and the rest may make room.
        packed = packing::pack_all(cx).await;
    }
    let has_expired = pass(cx, &due).await?;
    Ok(packed.map(|()| has_expired)?)
}
