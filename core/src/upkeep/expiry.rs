//! Carrying out the plan of what expires: weighing a project's things, and letting go of those that it names.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};
use core::{cmp::Reverse, time::Duration};

use jiff::{SignedDuration, Timestamp};

use super::{Result, request_if_due, roots::AllRoots, usage::Tally};
use crate::{
    engine::{
        effect::{Base, IoResult},
        error::{Error, ErrorKind},
        limits::{KEPT_RUNS, MIB},
        task::Context,
        tuning::Retention,
    },
    project::{
        ProjectId, Registry, Scope,
        expiry::{self, Item, Kind, Plan},
        holds::{Holding, Holds},
        registry,
    },
    runs::{
        self, RunFile,
        packing::{self, with_sizes},
        places,
    },
    search,
    stash::{
        KEEP_TAG, Record,
        lifecycle::{self, Dropped},
        lookup, records,
    },
    store::{
        self,
        collect::{Effort, collect},
        layout,
        pack::{PackWriter, Packs},
    },
    timeline::{
        Growth, Recorder, Step, Timeline, TimelineError, TimelineFile, Turn, attempts, holds,
        paged::{self, Paged},
    },
};

const TIME_BETWEEN_PASSES: SignedDuration = SignedDuration::from_hours(24);
/// Large new files may not push out turns of this age.
const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// A hook holds a timeline for less. One that is held longer waits for the next pass.
const PASS_PATIENCE: Duration = Duration::from_secs(5);
/// Runs that are packed together compress against each other, and share one sync.
const RUNS_PER_PACKING: usize = 32;
const BYTES_PER_PACKING: u64 = 16 * MIB as u64;

/// What an item of the plan stands for.
enum Thing {
    Turn(usize, u64),
    Step(usize, (u64, u64)),
    Run(RunFile),
    Stash(Rc<Record>),
}

/// All of one project's things that have an age, newest first.
#[derive(Default)]
struct Inventory {
    timelines: Vec<TimelineFile>,
    things: Vec<(Item, Thing, Holds)>,
}

impl Inventory {
    /// Call it with the store's lock held.
    async fn of(cx: &Context, project: ProjectId, now: Timestamp) -> Result<Self> {
        let (mut inventory, mut timelines) = (Self::default(), Vec::new());
        for file in TimelineFile::all(cx, project).await? {
            if let Ok(Some(timeline)) = file.read(cx).await {
                timelines.push(timeline);
                inventory.timelines.push(file);
            }
        }
        let packs = Packs::open(cx).await?;
        for (index, timeline) in timelines.iter().enumerate() {
            let turn = |turn: &Turn| Thing::Turn(index, turn.number);
            inventory.add_series(Kind::Turn, oldest_first(&packs, &timeline.turns, turn).await, now);
            let step = |step: &Step| Thing::Step(index, (step.turn, step.number));
            inventory.add_series(Kind::Step, oldest_first(&packs, &timeline.steps, step).await, now);
        }
        let spooled =
            with_sizes(cx, &layout::spools()).await?.into_iter().filter(|(run, _)| run.part() == project);
        let packed = runs::packed(cx, &[project]).await?.into_iter().map(|run| (run, 0));
        for (run, bytes) in spooled.chain(packed) {
            inventory.things.push((
                Item { kind: Kind::Run, at: run.started_at(), bytes },
                Thing::Run(run),
                Holds::default(),
            ));
        }
        for record in &records::of_project(cx, project).await?.valid {
            let life = record
                .expires_at
                .filter(|_| is_due(record, now))
                .map(|end| end.duration_since(record.created_at));
            let item =
                Item { kind: life.map_or(Kind::Stash, Kind::UndoStash), at: record.created_at, bytes: 0 };
            inventory.things.push((item, Thing::Stash(record.clone()), Holds::default()));
        }
        inventory.things.sort_by_key(|(item, ..)| item.at);
        inventory.things.reverse();
        Ok(inventory)
    }

    fn add_series(&mut self, kind: Kind, series: Vec<(Timestamp, Thing, Holds)>, now: Timestamp) {
        let times = Vec::from_iter(expiry::steady(series.iter().map(|(at, ..)| *at), now));
        let items = times.into_iter().map(|at| Item { kind, at, bytes: 0 });
        self.things.extend(items.zip(series).map(|(item, (_, thing, holds))| (item, thing, holds)));
    }

    /// Runs and checkpoints are weighed apart, and so is a run that could never fit.
    async fn weigh(&mut self, cx: &Context) -> Result<()> {
        let packs = Packs::open(cx).await?;
        let (mut of_checkpoints, mut of_runs) = (Tally::new(&packs), Tally::new(&packs));
        let room = cx.tuning().retention.room_for_runs();
        for (item, thing, holds) in &mut self.things {
            match thing {
                Thing::Turn(..) | Thing::Step(..) => item.bytes = of_checkpoints.add(holds).await?,
                Thing::Run(run) if run.spool.is_none() => {
                    holds.trees.extend(run.read_packed(cx).await.ok().flatten().map(|(_, root)| root));
                    item.bytes = of_runs.add(holds).await?;
                    // What does not count must not make an older run that shares its content look free.
                    if item.bytes > room {
                        of_runs = Tally::new(&packs);
                    }
                }
                Thing::Run(_) | Thing::Stash(_) => {}
            }
        }
        Ok(())
    }

    fn plan(&self, cx: &Context, index_bytes: u64, now: Timestamp) -> Plan {
        expiry::plan(
            &Vec::from_iter(self.things.iter().map(|(item, ..)| *item)),
            index_bytes,
            cx.tuning().retention,
            now,
        )
    }

    fn going<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Thing> {
        self.things.iter().zip(&plan.goes).filter_map(|((_, thing, _), goes)| goes.then_some(thing))
    }
}

/// A page that cannot be read ends the list.
async fn oldest_first<T: paged::Item>(
    packs: &Packs,
    list: &Paged<T>,
    thing: impl Fn(&T) -> Thing,
) -> Vec<(Timestamp, Thing, Holds)> {
    let (mut list, mut series) = (list.newest_first(packs), Vec::new());
    while let Ok(Some(item)) = list.next().await {
        series.push((item.time(), thing(&item), holds(item.checkpoints())));
    }
    series.reverse();
    series
}

fn is_due(record: &Record, now: Timestamp) -> bool {
    record.is_undo() && record.is_expired(now) && !record.has_tag(KEEP_TAG)
}

/// Removes the undo stashes that the plan names. The one that was just `restored` stays, since that may have been only
/// a part of it.
pub async fn expire_undo_stashes(cx: &Context, project: ProjectId, restored: &str) -> Result<Dropped> {
    let now = cx.now().await?;
    if !lookup::undo_stashes(cx, project).await?.iter().any(|record| is_due(record, now)) {
        return Ok(Dropped::default());
    }
    let (inventory, _) = Packs::after(cx, Inventory::of(cx, project, now)).await?;
    let plan = inventory.plan(cx, 0, now);
    let going = inventory
        .going(&plan)
        .filter_map(|thing| if let Thing::Stash(record) = thing { Some(&**record) } else { None });
    let going = Vec::from_iter(going.filter(|record| record.id.as_str() != restored));
    Ok(lifecycle::drop_many(cx, &going, |record| is_due(record, now)).await)
}

/// Lets go of the checkpoints and runs that the plan names, and returns whether there were any. It leaves the packs as
/// they are.
pub async fn expire(cx: &Context, project: ProjectId) -> Result<bool> {
    let (now, index_bytes) = (cx.now().await?, search::index_bytes(cx, project).await?);
    let (mut inventory, packs) = Packs::after(cx, Inventory::of(cx, project, now)).await?;
    let spooled: u64 = inventory.things.iter().map(|(item, ..)| item.bytes).sum();
    if packs.stored_bytes() + spooled + index_bytes > cx.tuning().retention.room_for_runs() {
        inventory.weigh(cx).await?;
    }
    drop(packs);
    let (plan, mut has_expired) = (inventory.plan(cx, index_bytes, now), false);
    for thing in inventory.going(&plan) {
        if let Thing::Run(run) = thing {
            has_expired |= run.remove(cx).await.is_ok();
        }
    }
    for (index, file) in inventory.timelines.iter().enumerate() {
        let (mut turns, mut steps) = (BTreeSet::new(), BTreeSet::new());
        for thing in inventory.going(&plan) {
            match *thing {
                Thing::Turn(of, number) if of == index => _ = turns.insert(number),
                Thing::Step(of, numbers) if of == index => _ = steps.insert(numbers),
                _ => {}
            }
        }
        has_expired |= expire_in(cx, file, &turns, &steps).await?;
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

pub(super) async fn expire_in(
    cx: &Context,
    file: &TimelineFile,
    turns: &BTreeSet<u64>,
    steps: &BTreeSet<(u64, u64)>,
) -> Result<bool> {
    let Some(mut recorder) = begin_pass(cx, file).await? else { return Ok(false) };
    let (Recorder { timeline, writing, .. }, packs) = (&mut recorder, Packs::open(cx).await?);
    let expiring = PackWriter::run(&packs, writing, async |writer| {
        let has_fewer_turns = timeline.turns.expire(writer, |turn| turns.contains(&turn.number)).await?;
        let has_expired =
            |step: &Step| turns.contains(&step.turn) || steps.contains(&(step.turn, step.number));
        Ok::<_, Error>(timeline.steps.expire(writer, has_expired).await? || has_fewer_turns)
    });
    let has_expired = expiring.await?.value;
    let cutoff = cx.now().await?.checked_sub(cx.tuning().retention.turn_life).unwrap_or(Timestamp::MIN);
    if !turns.is_empty() {
        timeline.gaps.retain(|gap| gap.at >= cutoff);
    }
    // A turn may have begun, and not have changed anything yet.
    if timeline.turns == Paged::default() && timeline.conversations.iter().all(|it| it.prompted_at < cutoff) {
        timeline.clear();
    }
    recorder.commit().await?;
    Ok(has_expired)
}

/// Notes what each timeline's latest checkpoint and last day take, which decides how much the next may add.
async fn note_weights(cx: &Context, project: ProjectId) -> Result<()> {
    for file in TimelineFile::all(cx, project).await? {
        let Some(mut recorder) = begin_pass(cx, &file).await? else { continue };
        let (timeline, now) = (&mut recorder.timeline, cx.now().await?);
        if timeline.added_bytes > 0 || timeline.recent_bytes > 0 {
            let packs = Packs::open(cx).await?;
            let mut tally = Tally::new(&packs);
            let recent = timeline.turns.recent.iter().filter(|turn| now.duration_since(turn.until) < RECENT);
            let recent = holds(recent.flat_map(paged::Item::checkpoints));
            timeline.weighed_bytes = tally.add(&holds(&timeline.latest)).await?;
            timeline.recent_bytes = tally.add(&recent).await?;
        }
        (timeline.added_bytes, timeline.weighed_at) = (0, now);
        recorder.commit().await?;
    }
    Ok(())
}

/// Returns whether anything has expired. Weighing comes last, so that a pass that is cut short stays due.
async fn pass(cx: &Context, projects: &BTreeSet<ProjectId>) -> Result<bool> {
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
    let items = runs.iter().map(|(run, bytes)| Item { kind: Kind::Run, at: run.started_at(), bytes: *bytes });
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
pub async fn after_run(cx: &Context) -> Result<()> {
    let scope = match Scope::of_caller(cx).await {
        Ok(scope) => scope,
        Err(_) => Scope::without_store(cx).await?.into(),
    };
    for directory in places::existing(cx, &scope).await?.iter().filter(|place| place.base != Base::Store) {
        let mut own = with_sizes(cx, directory).await?;
        own.retain_mut(|(run, _)| run.is_in(&scope, &Vec::from_iter(scope.own())));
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
