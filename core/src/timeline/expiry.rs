//! Letting go of the oldest checkpoints and runs, by age and by the quota. Nothing here touches a stash.

use alloc::vec::Vec;
use core::{cmp::Reverse, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{
    Result, Site, Timeline, TimelineError, attempts,
    model::holds,
    paged::{Item, Paged},
    recorder::{PATIENCE, Recorder},
    runs,
    scales::Scales,
};
use crate::{
    engine::{effect::Place, hash::Hash, task::Context},
    stash::{
        holds::{Holding, Holds},
        roots::AllRoots,
        upkeep,
    },
    store::{
        self,
        collect::{Effort, collect},
        pack::{PackWriter, Packs},
    },
};

const TIME_BETWEEN_PASSES: SignedDuration = SignedDuration::from_hours(24);
/// Large new files may not push out turns of this age.
const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// A hook holds a timeline for less. One that is held longer waits for the next pass.
const PASS_PATIENCE: Duration = Duration::from_secs(5);

/// A timeline is weighed whenever it has grown by this much, and twice as much of the quota is then left free.
fn margin(cx: &Context) -> u64 {
    cx.tuning().retention.quota_bytes / 16
}

fn room(cx: &Context) -> u64 {
    cx.tuning().retention.quota_bytes - 2 * margin(cx)
}

fn is_due(cx: &Context, timeline: &Timeline, now: Timestamp) -> bool {
    timeline.added_bytes > margin(cx)
        || timeline.latest.is_some() && now.duration_since(timeline.weighed_at).abs() >= TIME_BETWEEN_PASSES
}

/// The caller holds no lock. Its checkpoint is taken, so a failure here is not its concern.
pub async fn after_checkpoint(cx: &Context, timeline: &Timeline) {
    // The quota cannot wait for upkeep, which may be off, or busy.
    if timeline.added_bytes > margin(cx) {
        let _ = expire_and_collect(cx).await;
    } else if cx.tuning().has_upkeep && cx.now().await.is_ok_and(|now| is_due(cx, timeline, now)) {
        cx.request_upkeep();
    }
    upkeep::request_if_due(cx).await;
}

/// Returns whether anything has expired.
pub async fn run_if_due(cx: &Context) -> Result<bool> {
    let now = cx.now().await?;
    let are_runs_due = runs::upkeep::urgency(cx).await? > runs::upkeep::Urgency::None;
    // On a full disk this fails, and the rest may make room.
    let packed = if are_runs_due { runs::upkeep::pack_all(cx).await } else { Ok(()) };
    let is_due = are_runs_due || read_all(cx).await?.iter().any(|(_, timeline)| is_due(cx, timeline, now));
    let has_expired = is_due && expire_and_collect(cx).await?;
    packed.map(|()| has_expired)
}

/// Weighing comes last, so that a pass that is cut short stays due.
async fn expire_and_collect(cx: &Context) -> Result<bool> {
    let has_expired = expire(cx).await?;
    if has_expired || Packs::open(cx).await?.stored_bytes() > room(cx) {
        collect(cx, AllRoots::new(cx), Effort::Tight).await;
    }
    weigh(cx).await.map(|()| has_expired)
}

/// Those that have checkpoints.
async fn read_all(cx: &Context) -> Result<Vec<(Site, Timeline)>> {
    store::check(cx).await?;
    let with_site = |(file, record): (Place, Option<Holding<Timeline>>)| {
        let (timeline, key) = (record?.value, Hash::from_canonical(file.path.name())?);
        timeline.latest.is_some().then(|| (Site { project: timeline.project.clone(), key }, timeline))
    };
    Ok(Holding::read_all(cx).await?.into_iter().filter_map(with_site).collect())
}

/// `None` if it is busy.
async fn begin_pass(cx: &Context, site: &Site) -> Result<Option<Recorder>> {
    match Recorder::begin(cx, site, PASS_PATIENCE).await {
        Err(TimelineError::Busy) => Ok(None),
        recorder => recorder.map(Some),
    }
}

/// Returns whether anything has expired. It leaves the packs as they are.
pub async fn expire(cx: &Context) -> Result<bool> {
    let (retention, now) = (cx.tuning().retention, cx.now().await?);
    let older_than = |life| now.checked_sub(life).unwrap_or(Timestamp::MIN);
    let stale =
        attempts::all(cx).await?.into_iter().filter(|attempt| attempt.at < older_than(retention.turn_life));
    cx.apply_regardless(&Vec::from_iter(stale.map(|attempt| attempt.removal()))).await;
    let runs = runs::upkeep::expire(cx).await?;
    if read_all(cx).await?.is_empty() {
        return Ok(runs.has_expired);
    }
    let (timelines, packs) = Packs::after(cx, read_all(cx)).await?;
    let turns = older_than(retention.turn_life)
        .max(cutoff_for_quota(packs, &timelines, room(cx) - runs.bytes).await?);
    let (cutoffs, mut has_expired) =
        (Cutoffs { turns, steps: older_than(retention.step_life).max(turns) }, runs.has_expired);
    for (site, _) in timelines {
        if let Some(mut recorder) = begin_pass(cx, &site).await? {
            has_expired |= cutoffs.apply(cx, &mut recorder).await?;
        }
    }
    Ok(has_expired)
}

async fn weigh(cx: &Context) -> Result<()> {
    for (site, _) in read_all(cx).await? {
        let Some(mut recorder) = begin_pass(cx, &site).await? else { continue };
        let timeline = &mut recorder.timeline;
        let now = cx.now().await?;
        if timeline.added_bytes > 0 || timeline.recent_bytes > 0 {
            let packs = Packs::open(cx).await?;
            let mut scales = Scales::new(&packs);
            let recent = timeline.turns.recent.iter().filter(|turn| now.duration_since(turn.until) < RECENT);
            let recent = holds(recent.flat_map(Item::checkpoints));
            timeline.weighed_bytes = scales.add(&holds(&timeline.latest)).await?;
            timeline.recent_bytes = scales.add(&recent).await? - timeline.weighed_bytes;
        }
        (timeline.added_bytes, timeline.weighed_at) = (0, now);
        recorder.commit().await?;
    }
    Ok(())
}

/// Lets all of a project's checkpoints go. Its turns keep their numbers, so that none is ever used twice.
pub async fn clear(cx: &Context, site: &Site) -> Result<()> {
    site.read(cx).await?.ok_or(TimelineError::NoCheckpoints)?;
    let mut recorder = Recorder::begin(cx, site, PATIENCE).await?;
    recorder.timeline.empty();
    recorder.commit().await
}

impl Timeline {
    fn empty(&mut self) {
        *self = Self { last_turn: self.last_turn, ..Self::new(self.project.clone(), self.active_at) };
    }
}

/// What is from before these times goes.
struct Cutoffs {
    turns: Timestamp,
    steps: Timestamp,
}

impl Cutoffs {
    async fn apply(&self, cx: &Context, recorder: &mut Recorder) -> Result<bool> {
        let (Recorder { timeline, writing, .. }, packs) = (&mut *recorder, Packs::open(cx).await?);
        let expiring = PackWriter::run(&packs, writing, async |writer| {
            Ok::<_, TimelineError>(
                timeline.turns.expire(writer, self.turns).await?
                    | timeline.steps.expire(writer, self.steps).await?,
            )
        });
        let has_expired = expiring.await?.value;
        timeline.gaps.retain(|gap| gap.at >= self.turns);
        // A turn may have begun, and not have changed anything yet.
        if timeline.turns == Paged::default()
            && timeline.conversations.iter().all(|it| it.prompted_at < self.turns)
        {
            timeline.empty();
        }
        recorder.commit().await.map(|()| has_expired)
    }
}

/// The time from which on all turns and steps fit. The newest turn is kept in any case.
async fn cutoff_for_quota(packs: Packs, timelines: &[(Site, Timeline)], room: u64) -> Result<Timestamp> {
    let packs = &packs;
    if packs.stored_bytes() <= room {
        return Ok(Timestamp::MIN);
    }
    let mut items = Vec::new();
    for (_, timeline) in timelines {
        add_items(packs, &timeline.steps, &mut items).await;
        add_items(packs, &timeline.turns, &mut items).await;
    }
    items.sort_by_key(|(time, _)| Reverse(*time));
    let (mut scales, mut cutoff) = (Scales::new(packs), None);
    for (time, holds) in &items {
        if scales.add(holds).await? > room {
            return Ok(cutoff.unwrap_or(*time));
        }
        cutoff = Some(*time);
    }
    Ok(Timestamp::MIN)
}

/// A page that cannot be read ends the list.
async fn add_items<T: Item>(packs: &Packs, list: &Paged<T>, items: &mut Vec<(Timestamp, Holds)>) {
    let mut list = list.newest_first(packs);
    while let Ok(Some(item)) = list.next().await {
        items.push((item.time(), holds(item.checkpoints())));
    }
}
