//! Giving space back, beside other processes that are saving and reading.
//!
//! Marking and copying run under the shared lock. Before anything is unlinked the collector takes
//! the exclusive one and marks again, because a save may have revived what looked dead.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};
use core::time::Duration;

use displaydoc::Display;

use super::{Marks, StashError, records};
use crate::{
    effect::{Change, IoError, LockMode},
    error::wraps,
    files::StatCache,
    hash::Hash,
    limits::MIB,
    pack::{BlockId, Fault, Pack, PackWriter, Packs, Sink},
    store::{Lock, Writing, layout},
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

#[derive(Debug, Display)]
pub enum CollectError {
    #[displaydoc("no space was freed, because other processes kept using the store; run vacuum again later")]
    Busy,
    #[displaydoc("no space was freed, because what is still in use cannot be told: {0}")]
    Unsure(StashError),
    #[displaydoc("{0}")]
    Failed(StashError),
}

wraps!(CollectError: Failed(StashError));

impl From<IoError> for CollectError {
    fn from(error: IoError) -> Self {
        Self::Failed(error.into())
    }
}

/// Packs below this size are merged once there are several, as each costs every process a read.
const SMALL_PACK_BYTES: u64 = MIB as u64;
const SMALL_PACKS_TOLERATED: usize = 16;

/// Returns the bytes that it gave back.
pub async fn collect(cx: &Context, effort: Effort) -> Result<u64, CollectError> {
    let _collector = Lock::Collector
        .within(cx, LockMode::Exclusive, effort.patience())
        .await?
        .ok_or(CollectError::Busy)?;
    let mut marks = Marks::default();
    let (doomed, copied_bytes) = {
        let writing = Writing::begin(cx).await.map_err(StashError::from)?;
        let (records, packs) = Packs::after(cx, records::load_all(cx)).await?;
        marks.mark_stashes(&packs, &records).await.map_err(CollectError::Unsure)?;
        // Reading every revision is the costly part, and can only spare packs.
        if effort == Effort::Quick && choose(&packs, &marks, effort).is_empty() {
            return Ok(0);
        }
        marks.mark_revisions(cx, &packs).await.map_err(CollectError::Unsure)?;
        let doomed = choose(&packs, &marks, effort);
        let copied = match copy_live(cx, &packs, &writing, &marks, &doomed).await {
            // A full disk is when the wholly dead packs matter most.
            Err(IoError::NoSpace) => 0,
            copied => copied?,
        };
        (doomed, copied)
    };

    let lock =
        Lock::Store.within(cx, LockMode::Exclusive, effort.patience()).await?.ok_or(CollectError::Busy)?;
    let packs = Packs::open_locked(cx, &lock).await.map_err(StashError::from)?;
    marks.mark_stashes(&packs, &records::load_all(cx).await?).await.map_err(CollectError::Unsure)?;
    marks.mark_revisions(cx, &packs).await.map_err(CollectError::Unsure)?;
    let (removals, mut freed) = removals(&packs, &marks, &doomed);
    // A process may have died between changing these and syncing them. What was seen must hold.
    let mut changes = Vec::from([Change::Sync { places: Vec::from([layout::stashes(), layout::packs()]) }]);
    changes.extend(removals);
    if effort == Effort::Thorough {
        for (name, stat) in cx.list(&layout::stage()).await? {
            if name.starts_with(layout::STAGING_PREFIX.as_bytes()) {
                freed += stat.stamp.size;
                changes.push(Change::Remove { place: layout::stage().child(name) });
            }
        }
        StatCache::prune(cx, |root| marks.is_live(root)).await?;
    }
    changes.push(Change::Sync { places: Vec::from([layout::packs(), layout::stage()]) });
    cx.apply(changes).await?;
    Ok(freed.saturating_sub(copied_bytes))
}

/// The packs to get rid of, those with something dead in them first.
fn choose(packs: &Packs, marks: &Marks, effort: Effort) -> Vec<Rc<Pack>> {
    let catalog = packs.catalog();
    let is_small = |pack: &Pack| pack.size < SMALL_PACK_BYTES;
    let merges = catalog.packs().iter().filter(|pack| is_small(pack)).count() > SMALL_PACKS_TOLERATED;
    let has_dead = |pack: &Pack| pack.index.objects.iter().any(|hash| !marks.is_live(*hash));
    let is_doomed = |pack: &&Rc<Pack>| match effort {
        Effort::Quick => !pack.index.objects.iter().any(|hash| marks.is_live(*hash)),
        Effort::Thorough => {
            has_dead(pack)
                || merges && is_small(pack)
                || pack.index.objects.iter().any(|hash| catalog.copies(*hash).count() > 1)
        }
    };
    let mut doomed = Vec::from_iter(catalog.packs().iter().filter(is_doomed).cloned());
    doomed.sort_by_cached_key(|pack| (!has_dead(pack), pack.name));
    doomed
}

/// Copies, and so checks, what is alive in `doomed`. What cannot be read stays where it is.
async fn copy_live(
    cx: &Context,
    packs: &Packs,
    writing: &Writing,
    marks: &Marks,
    doomed: &[Rc<Pack>],
) -> Result<u64, IoError> {
    let (mut done, total) = (0, doomed.iter().map(|pack| pack.size).sum());
    let copied = PackWriter::run(packs, writing, async |writer| {
        for pack in doomed {
            let live = pack.index.objects.iter().filter(|hash| marks.is_live(**hash));
            let mut objects = packs.stream(live.map(|hash| packs.wanted(*hash)));
            while let Some((hash, fetched)) = objects.next().await? {
                match fetched {
                    Ok(object) => writer.copy(marks.role(hash), hash, object).await?,
                    Err(Fault::Unreadable(error)) => return Err(error),
                    Err(Fault::Missing | Fault::Damaged) => {}
                }
            }
            done += pack.size;
            cx.progress("repacking", done, total);
        }
        Ok(())
    });
    Ok(copied.await?.1)
}

/// A pack goes only if each live object in it has a sound copy in a pack that stays.
fn removals(packs: &Packs, marks: &Marks, doomed: &[Rc<Pack>]) -> (Vec<Change>, u64) {
    let catalog = packs.catalog();
    let (mut gone, mut changes, mut freed) = (BTreeSet::<Hash>::new(), Vec::new(), 0);
    for pack in doomed {
        gone.insert(pack.name);
        let survives = |hash: &Hash| {
            catalog
                .copies(*hash)
                .any(|at| !catalog.is_set_aside(at) && !gone.contains(&catalog.block_id(at).pack))
        };
        if pack.index.objects.iter().filter(|hash| marks.is_live(**hash)).all(survives) {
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
