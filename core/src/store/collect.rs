//! Giving space back, beside other processes that are saving and reading.
//!
//! Marking and copying run under the shared lock. Before anything is unlinked the collector takes
//! the exclusive one and marks again, because a save may have revived what looked dead.
//!
//! It works in rounds, and each frees its packs before the next copies more, so it needs little free space.

use alloc::{collections::BTreeSet, rc::Rc, string::String, vec::Vec};
use core::time::Duration;

use displaydoc::Display;

use super::{
    Lock, Writing, layout,
    pack::{AllPacks, HashSet, Pack, PackWriter, Written, repack},
    stage,
};
use crate::engine::{
    effect::{Change, IoError, LockMode, Place},
    error::{Error, ErrorKind, wraps},
    hash::Hash,
    limits::MIB,
    task::{Context, Held},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effort {
    /// Remove the packs that are wholly dead, unless that would mean waiting long.
    Quick,
    /// Also rewrite some of those that are mostly dead or stored twice, and clear the stage.
    Routine,
    /// Rewrite all of which more than a sixteenth is dead, so that a quota holds on the disk, and clear the stage.
    Tight,
    /// Rewrite all that hold anything dead, and clear the caches of it.
    Thorough,
}

impl Effort {
    fn patience(self) -> Duration {
        Duration::from_secs(match self {
            Self::Quick => 2,
            Self::Routine | Self::Tight => 10,
            Self::Thorough => 120,
        })
    }
}

/// Why a collection stopped before its end.
#[derive(Debug, Display)]
pub enum Stop {
    #[displaydoc("other processes kept using the store; run vacuum again later")]
    Busy,
    #[displaydoc("it has copied as much as it may at one time")]
    Enough,
    #[displaydoc("what is still in use cannot be told: {0}")]
    Unsure(String),
    #[displaydoc("the disk is too full to rewrite a pack; free about {0} bytes, and run vacuum again")]
    NoRoom(u64),
    #[displaydoc("{0}")]
    Failed(Error),
}

wraps!(Stop: Failed(Error, IoError));

/// Those who know what is alive. Marks only ever grow, so marking again costs only what is new.
pub trait Roots {
    /// Reads what names packed content. The packs are listed after it, and so hold all that it names.
    async fn read(&mut self) -> Result<(), Stop>;

    /// Marks what was read.
    async fn mark(&mut self, packs: &AllPacks) -> Result<(), Stop>;

    /// Marks the roots that are costly to find. A quick collection does so only if that could spare a pack.
    async fn mark_rest(&mut self, packs: &AllPacks) -> Result<(), Stop>;

    fn is_live(&self, hash: Hash) -> bool;

    /// The directories of the records that were read.
    async fn directories(&self) -> Result<Vec<Place>, IoError>;

    /// Clears the caches of what is dead, as far as `effort` asks, and returns the files that are to go with it.
    async fn outdated(&self, effort: Effort) -> Result<Vec<Place>, IoError>;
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

/// The most that a routine collection copies.
const ROUTINE_BYTES: u64 = 256 * MIB as u64;

/// What an object takes in a pack's index and its block's table.
const ENTRY_BYTES: u64 = 36;

pub async fn collect(cx: &Context, roots: impl Roots, effort: Effort) -> Collected {
    match Lock::Collector.within(cx, LockMode::Exclusive, effort.patience()).await {
        Ok(Some(lock)) => collect_holding(cx, &lock, roots, effort).await,
        failed => Collected { freed_bytes: 0, stop: Some(failed.err().map_or(Stop::Busy, Stop::from)) },
    }
}

pub async fn collect_holding(
    cx: &Context,
    _collector: &Held,
    roots: impl Roots,
    effort: Effort,
) -> Collected {
    let (packs, copied, written, removed_bytes, copied_bytes) = Default::default();
    let mut collector = Collector { cx, effort, packs, roots, copied, written, removed_bytes, copied_bytes };
    let stop = collector.run().await.err();
    Collected { freed_bytes: collector.freed_bytes(), stop }
}

/// A pack to get rid of.
struct Doomed {
    pack: Rc<Pack>,
    /// About what must be copied out of it first.
    live_bytes: u64,
}

/// The staging files of dead processes, and what the caches and notes say of dead trees.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Leftovers {
    Cleared,
    Left,
}

struct Collector<'a, R> {
    cx: &'a Context,
    effort: Effort,
    /// As they were last seen.
    packs: Option<AllPacks>,
    roots: R,
    /// What the earlier rounds have written to new packs.
    copied: HashSet,
    /// Those packs. Equal content makes an equal pack, so one may have the name of a doomed pack, and must stay.
    written: BTreeSet<Hash>,
    removed_bytes: u64,
    copied_bytes: u64,
}

impl<R: Roots> Collector<'_, R> {
    fn freed_bytes(&self) -> u64 {
        self.removed_bytes.saturating_sub(self.copied_bytes)
    }

    async fn run(&mut self) -> Result<(), Stop> {
        let mut doomed = self.mark().await?;
        let most =
            if self.effort == Effort::Routine { count_within(&doomed, ROUTINE_BYTES) } else { doomed.len() };
        let has_more = doomed.drain(most..).count() > 0;
        if doomed.is_empty() && self.effort == Effort::Quick {
            return Ok(());
        }
        // First goes what needs no copying, which makes room for the rest.
        let (dead, mut rest) = doomed.split_at(doomed.partition_point(|doomed| doomed.live_bytes == 0));
        self.remove(dead, Leftovers::Cleared).await?;
        let mut budget = ROUND_BYTES.max(self.freed_bytes());
        while !rest.is_empty() {
            let (round, later) = rest.split_at(count_within(rest, budget));
            let bytes = round.iter().map(|doomed| doomed.live_bytes).sum();
            match self.copy_live(round).await {
                Err(error) if error.kind() == ErrorKind::NoSpace && round.len() > 1 => budget = bytes / 2,
                Err(error) if error.kind() == ErrorKind::NoSpace => return Err(Stop::NoRoom(bytes)),
                Err(error) => return Err(error.into()),
                Ok(()) => {
                    self.remove(round, Leftovers::Left).await?;
                    (rest, budget) = (later, budget.max(self.freed_bytes()));
                }
            }
        }
        if has_more && self.freed_bytes() > 0 { Err(Stop::Enough) } else { Ok(()) }
    }

    /// The caller holds the store's lock, and has had the roots read.
    async fn current_packs(&mut self) -> Result<AllPacks, IoError> {
        let packs = match &self.packs {
            Some(earlier) => earlier.again().await?,
            None => AllPacks::read(self.cx).await?,
        };
        Ok(self.packs.insert(packs).clone())
    }

    async fn mark(&mut self) -> Result<Vec<Doomed>, Stop> {
        super::prepare_to_remove(self.cx).await?;
        let _lock = Lock::Store.shared(self.cx).await?;
        self.roots.read().await?;
        let packs = self.current_packs().await?;
        self.roots.mark(&packs).await?;
        if self.effort == Effort::Quick && packs.list().iter().all(|pack| self.has_live(pack)) {
            return Ok(Vec::new());
        }
        self.roots.mark_rest(&packs).await?;
        Ok(self.choose(&packs))
    }

    fn has_live(&self, pack: &Pack) -> bool {
        pack.index.objects.iter().any(|hash| self.roots.is_live(*hash))
    }

    /// Those with something dead in them come first, and of these the cheapest to copy.
    fn choose(&self, packs: &AllPacks) -> Vec<Doomed> {
        let is_small = |pack: &Pack| pack.file.size < SMALL_PACK_BYTES;
        let merges = packs.list().iter().filter(|pack| is_small(pack)).count() > SMALL_PACKS_TOLERATED;
        let has_dead = |pack: &Pack| pack.index.objects.iter().any(|hash| !self.roots.is_live(*hash));
        let twins = |pack: &Pack| {
            pack.index.objects.iter().filter(|hash| packs.blocks_with(**hash).count() > 1).count()
        };
        let is_doomed = |Doomed { pack, live_bytes }: &Doomed| match self.effort {
            Effort::Quick => *live_bytes == 0,
            // A merge that was interrupted leaves twins.
            Effort::Routine => {
                *live_bytes <= pack.file.size / 2 || twins(pack) > pack.index.objects.len() / 2
            }
            Effort::Tight => has_dead(pack) && *live_bytes < pack.file.size - pack.file.size / 16,
            Effort::Thorough => has_dead(pack) || merges && is_small(pack) || twins(pack) > 0,
        };
        let all =
            packs.list().iter().map(|pack| Doomed { pack: pack.clone(), live_bytes: self.live_bytes(pack) });
        let mut doomed = Vec::from_iter(all.filter(is_doomed));
        doomed.sort_by_cached_key(|Doomed { pack, live_bytes }| {
            (*live_bytes > 0, !has_dead(pack), *live_bytes, pack.file.name)
        });
        doomed
    }

    /// It takes a block's objects to be of one size. It is zero only if all are dead.
    fn live_bytes(&self, pack: &Pack) -> u64 {
        let mut bytes = 0;
        for (block, objects) in pack.blocks() {
            let live = objects.iter().filter(|hash| self.roots.is_live(**hash)).count() as u64;
            bytes += live * ENTRY_BYTES
                + live * u64::from(block.frame.stored_length) / objects.len().max(1) as u64;
        }
        bytes
    }

    /// Copies, and so checks, what is alive in `round`. What cannot be read stays where it is.
    async fn copy_live(&mut self, round: &[Doomed]) -> Result<(), Error> {
        let (writing, packs) = (Writing::begin(self.cx).await?, self.current_packs().await?);
        let sources = Vec::from_iter(round.iter().map(|doomed| doomed.pack.clone()));
        let is_wanted = |hash| self.roots.is_live(hash) && !self.copied.contains(hash);
        let copying =
            PackWriter::run(&packs, &writing, async |writer| repack(writer, &sources, &is_wanted).await);
        let Written { value: copied, stored_bytes, packs: names } = copying.await?;
        self.written.extend(names);
        self.copied_bytes += stored_bytes;
        for hash in copied.iter() {
            self.copied.insert(hash);
        }
        Ok(())
    }

    async fn remove(&mut self, doomed: &[Doomed], leftovers: Leftovers) -> Result<(), Stop> {
        let cx = self.cx;
        let lock =
            Lock::Store.within(cx, LockMode::Exclusive, self.effort.patience()).await?.ok_or(Stop::Busy)?;
        self.roots.read().await?;
        let packs = self.current_packs().await?;
        self.roots.mark(&packs).await?;
        self.roots.mark_rest(&packs).await?;
        let (removals, mut freed) = self.removals(&packs, doomed);
        let seen = [self.roots.directories().await?, Vec::from([layout::packs()])].concat();
        // A process may have died between changing these and syncing them. What was seen must hold.
        let mut changes = Vec::from([Change::Sync { places: seen }]);
        changes.extend(removals);
        if leftovers == Leftovers::Cleared && self.effort != Effort::Quick {
            freed += self.clear_leftovers(&lock, &mut changes).await?;
        }
        changes.push(Change::Sync { places: Vec::from([layout::packs(), layout::stage()]) });
        cx.apply(changes).await?;
        self.removed_bytes += freed;
        Ok(())
    }

    /// Returns the bytes that `changes` will free in the stage.
    async fn clear_leftovers(&self, lock: &Held, changes: &mut Vec<Change>) -> Result<u64, IoError> {
        let mut staged = stage::leftovers(self.cx, lock).await?;
        if self.effort != Effort::Thorough {
            staged.retain(|(place, _)| !place.path.name().ends_with(layout::DAMAGED_SUFFIX.as_bytes()));
        }
        let bytes = staged.iter().map(|(_, bytes)| bytes).sum();
        let outdated = self.roots.outdated(self.effort).await?;
        changes.extend(
            staged.into_iter().map(|(place, _)| place).chain(outdated).map(|place| Change::Remove { place }),
        );
        Ok(bytes)
    }

    /// A pack goes only if each live object in it has a sound copy in a pack that stays.
    fn removals(&self, packs: &AllPacks, doomed: &[Doomed]) -> (Vec<Change>, u64) {
        let (mut gone, mut changes, mut freed) = (BTreeSet::<Hash>::new(), Vec::new(), 0);
        for Doomed { pack, .. } in
            doomed.iter().filter(|doomed| !self.written.contains(&doomed.pack.file.name))
        {
            gone.insert(pack.file.name);
            let survives = |hash: &Hash| {
                packs
                    .blocks_with(*hash)
                    .any(|block| !packs.is_set_aside(&block) && !gone.contains(&block.pack))
            };
            if pack.index.objects.iter().filter(|hash| self.roots.is_live(**hash)).all(survives) {
                changes.push(Change::Remove { place: pack.place() });
                changes.extend(packs.removals_of_notes(pack.file.name));
                freed += pack.file.size;
            } else {
                gone.remove(&pack.file.name);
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
