//! Letting go of the things that the plan of what expires names.

use alloc::{collections::BTreeSet, vec::Vec};
use core::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{
    Result,
    candidates::{Candidates, Thing, is_due},
    roots::AllRoots,
    usage::Tally,
};
use crate::{
    engine::{effect::IoResult, error::ErrorKind, task::Context},
    project::{ProjectId, Registry},
    runs::packing,
    search,
    stash::{
        lifecycle::{self, Dropped},
        lookup,
    },
    store::{
        collect::{Effort, collect},
        pack::{PackWriter, Packs},
    },
    timeline::{
        Erasure, Recorder, TimelineError, TimelineFile, attempts, authorship, holds, holds_of_stretches,
        paged::{self, Paged},
    },
};

/// Large new files may not push out turns of this age.
const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// A hook holds a timeline for less. One that is held longer waits for the next pass.
const PASS_PATIENCE: Duration = Duration::from_secs(5);

/// Removes the undo stashes that the plan names. The one that was just `restored` stays, since that may have been only
/// a part of it.
pub async fn expire_undo_stashes(cx: &Context, project: ProjectId, restored: &str) -> Result<Dropped> {
    let now = cx.now().await?;
    if !lookup::undo_stashes(cx, project).await?.iter().any(|record| is_due(record, now)) {
        return Ok(Dropped::default());
    }
    let (candidates, _) = Packs::after(cx, Candidates::of(cx, project, now)).await?;
    let plan = candidates.plan(cx, 0, now);
    let going = candidates
        .going(&plan)
        .filter_map(|thing| if let Thing::Stash(record) = thing { Some(&**record) } else { None });
    let going = Vec::from_iter(going.filter(|record| record.id.as_str() != restored));
    Ok(lifecycle::drop_many(cx, &going, |record| is_due(record, now)).await)
}

/// Lets go of the checkpoints and runs that the plan names, and returns whether there were any. It leaves the packs as
/// they are.
pub async fn expire(cx: &Context, project: ProjectId) -> Result<bool> {
    let (now, index_bytes) = (cx.now().await?, search::index_bytes(cx, project).await?);
    let (mut candidates, packs) = Packs::after(cx, Candidates::of(cx, project, now)).await?;
    let spooled: u64 = candidates.things.iter().map(|(item, ..)| item.bytes).sum();
    if packs.stored_bytes() + spooled + index_bytes > cx.tuning().retention.room_for_runs() {
        candidates.weigh(cx).await?;
    }
    drop(packs);
    let (plan, mut has_expired) = (candidates.plan(cx, index_bytes, now), false);
    for thing in candidates.going(&plan) {
        match thing {
            Thing::Run(run) => has_expired |= run.remove(cx).await.is_ok(),
            Thing::Protection(protection) => protection.remove().await,
            _ => {}
        }
    }
    for (index, file) in candidates.timelines.iter().enumerate() {
        let mut erasure = Erasure::default();
        for thing in candidates.going(&plan) {
            match *thing {
                Thing::Turn(of, number) if of == index => _ = erasure.turns.insert(number),
                Thing::Step(of, numbers) if of == index => _ = erasure.steps.insert(numbers),
                Thing::Text(of, number) if of == index => _ = erasure.texts.insert(number),
                _ => {}
            }
        }
        has_expired |= expire_in(cx, file, &erasure).await?;
    }
    if plan.erases_index {
        search::erase_project(cx, project).await?;
    }
    Ok(has_expired)
}

/// `None` if it is busy or gone.
async fn begin_pass(cx: &Context, file: &TimelineFile) -> Result<Option<Recorder>> {
    match Recorder::of_file(cx, file, PASS_PATIENCE).await {
        Err(TimelineError::Busy) => Ok(None),
        Err(error) if error.kind() == ErrorKind::Damaged => Ok(None),
        recorder => Ok(recorder?),
    }
}

pub(super) async fn expire_in(cx: &Context, file: &TimelineFile, erasure: &Erasure) -> Result<bool> {
    if let Some(newest) = erasure.turns.last() {
        // On a full disk the turns must go all the same.
        let _ = authorship::update_before_expiry(cx, file, *newest).await;
    }
    let Some(mut recorder) = begin_pass(cx, file).await? else { return Ok(false) };
    let cutoff = cx.now().await?.checked_sub(cx.tuning().retention.turn_life).unwrap_or(Timestamp::MIN);
    // A step that is running can be corrected only while its events are in the log.
    if erasure.is_empty() && recorder.has_log() {
        return Ok(false);
    }
    let ((timeline, writing), packs) = (recorder.settled(), Packs::open(cx).await?);
    let expiring = PackWriter::run(&packs, writing, async |writer| timeline.erase(writer, erasure).await);
    let has_expired = expiring.await?.value;
    if !erasure.turns.is_empty() {
        timeline.gaps.retain(|gap| gap.at >= cutoff);
    }
    if timeline.turns == Paged::default() && timeline.conversations.iter().all(|it| it.heard_at < cutoff) {
        let mut journal = timeline.journal.open(&Packs::open(cx).await?).await?;
        // Who wrote each line matters for as long as the files are there.
        if timeline.top.whereabouts(cx).await?.is_some()
            || !journal.expired_turns(0..=u64::MAX).await?.is_empty()
        {
            timeline.clear_checkpoints();
        } else {
            timeline.clear();
        }
    }
    recorder.commit().await?;
    Ok(has_expired)
}

/// Notes what each timeline's latest checkpoint and last day take, which decides how much the next may add.
async fn note_weights(cx: &Context, project: ProjectId) -> Result<()> {
    for file in TimelineFile::all(cx, project).await? {
        let Some(mut recorder) = begin_pass(cx, &file).await? else { continue };
        let (timeline, now) = (recorder.timeline(), cx.now().await?);
        let mut weight = [timeline.weighed_bytes, timeline.recent_bytes];
        if timeline.added_bytes > 0 || timeline.recent_bytes > 0 {
            let packs = Packs::open(cx).await?;
            let mut tally = Tally::new(&packs);
            let recent = timeline.turns.recent.iter().filter(|turn| now.duration_since(turn.until) < RECENT);
            let recent = holds_of_stretches(recent.flat_map(paged::Item::stretches));
            weight = [tally.add(&holds(&timeline.latest)).await?, tally.add(&recent).await?];
        }
        recorder.note_weight(weight, now);
        recorder.commit().await?;
    }
    Ok(())
}

/// Returns whether anything has expired. Weighing comes last, so that a pass that is cut short stays due.
pub(super) async fn pass(cx: &Context, projects: &BTreeSet<ProjectId>) -> Result<bool> {
    if projects.is_empty() {
        return Ok(false);
    }
    let mut has_expired = false;
    clear_leftovers(cx).await?;
    for project in projects {
        has_expired |= expire(cx, *project).await?;
    }
    // A pass that was cut short may have left garbage, which only the size of all the packs shows.
    let quotas = Registry::load(cx).await?.projects.len().max(1) as u64;
    if has_expired
        || Packs::open(cx).await?.stored_bytes() > quotas.saturating_mul(cx.tuning().retention.room())
    {
        collect(cx, AllRoots::new(cx), Effort::Tight).await;
    }
    for project in projects {
        note_weights(cx, *project).await?;
    }
    Ok(has_expired)
}

/// The spools that never got a record, and the traces of hooks that failed long ago.
pub async fn clear_leftovers(cx: &Context) -> IoResult<()> {
    let cutoff = cx.now().await?.checked_sub(cx.tuning().retention.turn_life).unwrap_or(Timestamp::MIN);
    let stale = attempts::all(cx).await?.into_iter().filter(|attempt| attempt.at < cutoff);
    cx.apply_regardless(&Vec::from_iter(stale.map(|attempt| attempt.removal()))).await;
    packing::clear_leftovers(cx).await
}
