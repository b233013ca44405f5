//! Giving space back, beside other processes that are saving and reading.
//!
//! Marking and copying run under the shared lock. Before anything is unlinked the collector takes
//! the exclusive one and marks again, because a save may have revived what looked dead.
//!
//! It works in rounds, and each frees its packs before the next copies more, so it needs little free space.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};
use core::time::Duration;

use displaydoc::Display;

use super::{Marks, Provenance, StashError, records};
use crate::{
    effect::{Change, IoError, IoResult, LockMode},
    error::{Error, ErrorKind, wraps},
    files::StatCache,
    hash::Hash,
    limits::MIB,
    pack::{BlockId, Fault, HashSet, Pack, PackWriter, Packs, Sink, Written},
    store::{Lock, Writing, layout, stage},
    task::Context,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Remove the packs that are wholly dead, unless that would mean waiting long.
    Quick,
    /// Also rewrite those that are partly dead, and clear the stage.
    Thorough,
}

impl Effort {
    fn patience(self) -> Duration {
        Duration::from_secs(if self == Self::Quick { 2 } else { 120 })
    }
}

/// Why a collection stopped before its end.
#[derive(Debug, Display)]
pub enum Stop {
    #[displaydoc("other processes kept using the store; run vacuum again later")]
    Busy,
    #[displaydoc("what is still in use cannot be told: {0}")]
    Unsure(StashError),
    #[displaydoc("the disk is too full to rewrite a pack; free about {0} bytes, and run vacuum again")]
    NoRoom(u64),
    #[displaydoc("{0}")]
    Failed(StashError),
}

wraps!(Stop: Failed(StashError));

impl From<IoError> for Stop {
    fn from(error: IoError) -> Self {
        Self::Failed(error.into())
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error.into())
    }
}

fn unsure(error: StashError) -> Stop {
    if error.kind() == ErrorKind::Cancelled { Stop::Failed(error) } else { Stop::Unsure(error) }
}

pub struct Collected {
    pub freed_bytes: u64,
    pub stop: Option<Stop>,
}

/// Packs below this size are merged once there are several, as each costs every process a read.
const SMALL_PACK_BYTES: u64 = MIB as u64;
const SMALL_PACKS_TOLERATED: usize = 16;

/// A round copies about one full pack, or as much as the rounds before it have freed.
const ROUND_BYTES: u64 = 32 * MIB as u64;

/// What an object takes in a pack's index and its block's table.
const ENTRY_BYTES: u64 = 36;

pub async fn collect(cx: &Context, effort: Effort) -> Collected {
    let (marks, copied, written, removed_bytes, copied_bytes) = Default::default();
    let mut collector = Collector { cx, effort, marks, copied, written, removed_bytes, copied_bytes };
    let stop = collector.run().await.err();
    Collected { freed_bytes: collector.freed_bytes(), stop }
}

/// A pack to get rid of.
struct Doomed {
    pack: Rc<Pack>,
    /// About what must be copied out of it first.
    live_bytes: u64,
}

struct Collector<'a> {
    cx: &'a Context,
    effort: Effort,
    marks: Marks,
    /// What the earlier rounds have written to new packs.
    copied: HashSet,
    /// Those packs. Equal content makes an equal pack, so one may have the name of a doomed pack, and must stay.
    written: BTreeSet<Hash>,
    removed_bytes: u64,
    copied_bytes: u64,
}

impl Collector<'_> {
    fn freed_bytes(&self) -> u64 {
        self.removed_bytes.saturating_sub(self.copied_bytes)
    }

    async fn run(&mut self) -> Result<(), Stop> {
        let patience = self.effort.patience();
        let _collector =
            Lock::Collector.within(self.cx, LockMode::Exclusive, patience).await?.ok_or(Stop::Busy)?;
        let doomed = self.mark().await?;
        if doomed.is_empty() && self.effort == Effort::Quick {
            return Ok(());
        }
        // First goes what needs no copying, which makes room for the rest.
        let (dead, mut rest) = doomed.split_at(doomed.partition_point(|doomed| doomed.live_bytes == 0));
        self.remove(dead).await?;
        let mut budget = ROUND_BYTES.max(self.freed_bytes());
        while !rest.is_empty() {
            let (round, later) = rest.split_at(count_within(rest, budget));
            let bytes = round.iter().map(|doomed| doomed.live_bytes).sum();
            match self.copy_live(round).await {
                Err(error) if error.kind() == ErrorKind::NoSpace && round.len() > 1 => budget = bytes / 2,
                Err(error) if error.kind() == ErrorKind::NoSpace => return Err(Stop::NoRoom(bytes)),
                Err(error) => return Err(error.into()),
                Ok(()) => {
                    self.remove(round).await?;
                    (rest, budget) = (later, budget.max(self.freed_bytes()));
                }
            }
        }
        Ok(())
    }

    async fn mark(&mut self) -> Result<Vec<Doomed>, Stop> {
        let _writing = Writing::begin(self.cx).await?;
        let (records, packs) = Packs::after(self.cx, records::load_all(self.cx)).await?;
        self.marks.mark_stashes(&packs, &records).await.map_err(unsure)?;
        // Reading every revision is the costly part, and can only spare packs.
        if self.effort == Effort::Thorough || !self.choose(&packs).is_empty() {
            self.marks.mark_revisions(self.cx, &packs).await.map_err(unsure)?;
        }
        Ok(self.choose(&packs))
    }

    /// Those with something dead in them come first, and of these the cheapest to copy.
    fn choose(&self, packs: &Packs) -> Vec<Doomed> {
        let catalog = packs.catalog();
        let is_small = |pack: &Pack| pack.size < SMALL_PACK_BYTES;
        let merges = catalog.packs().iter().filter(|pack| is_small(pack)).count() > SMALL_PACKS_TOLERATED;
        let has_dead = |pack: &Pack| pack.index.objects.iter().any(|hash| !self.marks.is_live(*hash));
        let has_twins = |pack: &Pack| pack.index.objects.iter().any(|hash| catalog.copies(*hash).count() > 1);
        let is_doomed = |Doomed { pack, live_bytes }: &Doomed| match self.effort {
            Effort::Quick => *live_bytes == 0,
            Effort::Thorough => has_dead(pack) || merges && is_small(pack) || has_twins(pack),
        };
        let all = catalog
            .packs()
            .iter()
            .map(|pack| Doomed { pack: pack.clone(), live_bytes: self.live_bytes(pack) });
        let mut doomed = Vec::from_iter(all.filter(is_doomed));
        doomed.sort_by_cached_key(|Doomed { pack, live_bytes }| {
            (*live_bytes > 0, !has_dead(pack), *live_bytes, pack.name)
        });
        doomed
    }

    /// It takes a block's objects to be of one size. It is zero only if all are dead.
    fn live_bytes(&self, pack: &Pack) -> u64 {
        let mut bytes = 0;
        for block in &pack.index.blocks {
            let objects = pack.index.objects_of(block);
            let live = objects.iter().filter(|hash| self.marks.is_live(**hash)).count() as u64;
            bytes += live * ENTRY_BYTES
                + live * u64::from(block.frame.stored_length) / objects.len().max(1) as u64;
        }
        bytes
    }

    /// Copies, and so checks, what is alive in `round`. What cannot be read stays where it is.
    async fn copy_live(&mut self, round: &[Doomed]) -> Result<(), Error> {
        let (writing, packs) = (Writing::begin(self.cx).await?, Packs::open(self.cx).await?);
        let (mut done, total) = (0, round.iter().map(|doomed| doomed.pack.size).sum());
        let is_wanted = |hash: &&Hash| self.marks.is_live(**hash) && !self.copied.contains(**hash);
        let copying = PackWriter::run(&packs, &writing, async |writer| {
            let mut copied = Vec::new();
            for Doomed { pack, .. } in round {
                let mut objects =
                    packs.stream(pack.index.objects.iter().filter(is_wanted).map(|hash| packs.wanted(*hash)));
                while let Some((hash, fetched)) = objects.next().await? {
                    match fetched {
                        Ok(object) => writer.copy(self.marks.role(hash), hash, object).await?,
                        Err(Fault::Unreadable(error)) => return Err(error),
                        Err(Fault::Missing | Fault::Damaged) => continue,
                    }
                    copied.push(hash);
                }
                done += pack.size;
                self.cx.progress("repacking", done, total);
            }
            IoResult::Ok(copied)
        });
        let Written { value: copied, stored_bytes: bytes, packs: names } = copying.await?;
        self.written.extend(names);
        self.copied_bytes += bytes;
        for hash in copied {
            self.copied.insert(hash);
        }
        Ok(())
    }

    async fn remove(&mut self, doomed: &[Doomed]) -> Result<(), Stop> {
        let cx = self.cx;
        let lock =
            Lock::Store.within(cx, LockMode::Exclusive, self.effort.patience()).await?.ok_or(Stop::Busy)?;
        let packs = Packs::open_locked(cx, &lock).await?;
        self.marks.mark_stashes(&packs, &records::load_all(cx).await?).await.map_err(unsure)?;
        self.marks.mark_revisions(cx, &packs).await.map_err(unsure)?;
        let (removals, mut freed) = self.removals(&packs, doomed);
        // A process may have died between changing these and syncing them. What was seen must hold.
        let mut changes =
            Vec::from([Change::Sync { places: Vec::from([layout::stashes(), layout::packs()]) }]);
        changes.extend(removals);
        let notes = Provenance::outdated_notes(cx, |root| self.marks.is_live(root)).await?;
        changes.extend(notes.into_iter().map(|place| Change::Remove { place }));
        if self.effort == Effort::Thorough {
            for (place, bytes) in stage::leftovers(cx, &lock).await? {
                freed += bytes;
                changes.push(Change::Remove { place });
            }
            StatCache::prune(cx, |root| self.marks.is_live(root)).await?;
        }
        changes.push(Change::Sync { places: Vec::from([layout::packs(), layout::stage()]) });
        cx.apply(changes).await?;
        self.removed_bytes += freed;
        Ok(())
    }

    /// A pack goes only if each live object in it has a sound copy in a pack that stays.
    fn removals(&self, packs: &Packs, doomed: &[Doomed]) -> (Vec<Change>, u64) {
        let catalog = packs.catalog();
        let (mut gone, mut changes, mut freed) = (BTreeSet::<Hash>::new(), Vec::new(), 0);
        for Doomed { pack, .. } in doomed.iter().filter(|doomed| !self.written.contains(&doomed.pack.name)) {
            gone.insert(pack.name);
            let survives = |hash: &Hash| {
                catalog
                    .copies(*hash)
                    .any(|at| !catalog.is_set_aside(at) && !gone.contains(&catalog.block_id(at).pack))
            };
            if pack.index.objects.iter().filter(|hash| self.marks.is_live(**hash)).all(survives) {
                changes.push(Change::Remove { place: pack.file() });
                let notes = catalog.set_aside.iter().filter(|block| block.pack == pack.name).copied();
                changes.extend(notes.map(BlockId::damage_note).map(|place| Change::Remove { place }));
                freed += pack.size;
            } else {
                gone.remove(&pack.name);
            }
        }
        (changes, freed)
    }
}

/// How many of the first packs fit the budget. The very first always does.
fn count_within(doomed: &[Doomed], budget: u64) -> usize {
    let mut bytes = 0;
    for (count, next) in doomed.iter().enumerate() {
        bytes += next.live_bytes;
        if bytes > budget {
            return count.max(1);
        }
    }
    doomed.len()
}
