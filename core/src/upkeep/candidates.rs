//! What the plan of what expires is made from: the age and the weight of each thing that a project has.

use alloc::{rc::Rc, vec::Vec};

use jiff::Timestamp;

use super::{Result, usage::Tally};
use crate::{
    engine::task::Context,
    project::{
        ProjectId,
        expiry::{self, Item, ItemKind, Plan},
        holds::Holds,
    },
    runs::{self, RunFile, packing::with_sizes},
    stash::{KEEP_TAG, Record, records},
    store::{layout, pack::Packs},
    timeline::{
        Kind, Step, TimelineFile, Turn, holds_of_stretches,
        paged::{self, Paged},
        protection::Protection,
    },
};

/// What an item of the plan stands for.
pub enum Thing {
    Turn(usize, u64),
    Step(usize, (u64, u64)),
    Text(usize, u64),
    Protection(Protection),
    Run(RunFile),
    Stash(Rc<Record>),
}

/// All of one project's things that have an age, newest first.
#[derive(Default)]
pub struct Candidates {
    pub timelines: Vec<TimelineFile>,
    pub things: Vec<(Item, Thing, Holds)>,
}

impl Candidates {
    /// Call it with the store's lock held.
    pub async fn of(cx: &Context, project: ProjectId, now: Timestamp) -> Result<Self> {
        let (mut candidates, mut timelines) = (Self::default(), Vec::new());
        for file in TimelineFile::all(cx, project).await? {
            if let Ok(Some(timeline)) = file.read(cx).await {
                timelines.push(timeline);
                candidates.timelines.push(file);
            }
        }
        let packs = Packs::open(cx).await?;
        for (index, timeline) in timelines.iter().enumerate() {
            // The newest turn stays whatever its size, and that must be one which changed something.
            let kind = |turn: &Turn| match turn {
                _ if turn.is_idle() => ItemKind::Step,
                _ if turn.has_deleted => ItemKind::Deletion,
                _ => ItemKind::Turn,
            };
            let mut turns = oldest_first(&packs, &timeline.turns).await;
            candidates.add_series(&turns, |turn| (kind(turn), Thing::Turn(index, turn.number)), now);
            let step = |step: &Step| (ItemKind::Step, Thing::Step(index, (step.turn, step.number)));
            candidates.add_series(&oldest_first(&packs, &timeline.steps).await, step, now);
            turns.retain(|turn| turn.kind == Kind::Agent);
            turns.extend(timeline.journal.open(&packs).await?.expired_turns(0..=u64::MAX).await?);
            turns.sort_by_key(|turn| turn.number);
            candidates.add_series(&turns, |turn| (ItemKind::Text, Thing::Text(index, turn.number)), now);
        }
        for (protection, bytes) in Protection::all(cx, project).await? {
            let item = Item { kind: ItemKind::Protection, at: protection.id.at(), bytes };
            candidates.things.push((item, Thing::Protection(protection), Holds::default()));
        }
        let spooled =
            with_sizes(cx, &layout::spools()).await?.into_iter().filter(|(run, _)| run.part() == project);
        let packed = runs::packed(cx, &[project]).await?.into_iter().map(|run| (run, 0));
        for (run, bytes) in spooled.chain(packed) {
            candidates.things.push((
                Item { kind: ItemKind::Run, at: run.started_at(), bytes },
                Thing::Run(run),
                Holds::default(),
            ));
        }
        for record in &records::of_project(cx, project).await?.valid {
            let life = record
                .expires_at
                .filter(|_| is_due(record, now))
                .map(|end| end.duration_since(record.created_at));
            let item = Item {
                kind: life.map_or(ItemKind::Stash, ItemKind::UndoStash),
                at: record.created_at,
                bytes: 0,
            };
            candidates.things.push((item, Thing::Stash(record.clone()), Holds::default()));
        }
        candidates.things.sort_by_key(|(item, ..)| item.at);
        candidates.things.reverse();
        Ok(candidates)
    }

    fn add_series<T: paged::Item>(
        &mut self,
        series: &[T],
        thing: impl Fn(&T) -> (ItemKind, Thing),
        now: Timestamp,
    ) {
        for (at, item) in expiry::steady(series.iter().map(T::time), now).zip(series) {
            let (kind, thing) = thing(item);
            self.things.push((Item { kind, at, bytes: 0 }, thing, holds_of_stretches(item.stretches())));
        }
    }

    /// Runs and checkpoints are weighed apart, and so is a run that could never fit. Steps get only what no turn holds.
    pub async fn weigh(&mut self, cx: &Context) -> Result<()> {
        let packs = Packs::open(cx).await?;
        let (mut of_checkpoints, mut of_runs) = (Tally::new(&packs), Tally::new(&packs));
        let room = cx.tuning().retention.room_for_runs();
        let (steps, others): (Vec<_>, Vec<_>) =
            self.things.iter_mut().partition(|(item, ..)| item.kind == ItemKind::Step);
        for (item, thing, holds) in others.into_iter().chain(steps) {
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
                Thing::Text(..) | Thing::Protection(_) | Thing::Run(_) | Thing::Stash(_) => {}
            }
        }
        Ok(())
    }

    pub fn plan(&self, cx: &Context, index_bytes: u64, now: Timestamp) -> Plan {
        expiry::plan(
            &Vec::from_iter(self.things.iter().map(|(item, ..)| *item)),
            index_bytes,
            cx.tuning().retention,
            now,
        )
    }

    pub fn going<'a>(&'a self, plan: &'a Plan) -> impl Iterator<Item = &'a Thing> {
        self.things.iter().zip(&plan.goes).filter_map(|((_, thing, _), goes)| goes.then_some(thing))
    }
}

/// A page that cannot be read ends the list.
async fn oldest_first<T: paged::Item>(packs: &Packs, list: &Paged<T>) -> Vec<T> {
    let (mut list, mut series) = (list.newest_first(packs), Vec::new());
    while let Ok(Some(item)) = list.next().await {
        series.push(item);
    }
    series.reverse();
    series
}

pub fn is_due(record: &Record, now: Timestamp) -> bool {
    record.is_undo() && record.is_expired(now) && !record.has_tag(KEEP_TAG)
}
