//! Merging small packs, so that their number grows with the logarithm of the number of saves.
//!
//! A merge copies every object, dead or alive. So it needs no marking, and its cost does not grow with the store.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};
use core::{cmp::Reverse, time::Duration};

use super::{
    PackWriter, Packs,
    catalog::{PackFile, read_indexes},
    repack,
    view::Files,
    writer::pack_target_bytes,
};
use crate::{
    engine::{
        effect::{Change, LockMode},
        error::Result,
        limits::{KIB, MIB},
        task::{Context, Held},
    },
    store::{Lock, Writing, storage::Storage},
};

/// A merge is worth a process at this many packs, or at fewer that have [`WORTHWHILE_BYTES`] between them.
const WORTHWHILE_PACKS: usize = 16;
const WORTHWHILE_BYTES: u64 = 128 * KIB as u64;
const FEWEST_PACKS: usize = 3;

/// A large save into a new store leaves up to 31 packs that the store has outgrown. They are not worth copying.
const OUTGROWN_PACKS: usize = 48;

const MOST_PACKS: usize = 4096;
const MOST_BYTES: u64 = 32 * MIB as u64;

/// The small packs up to the last that is at most twice as large as all the smaller ones together.
fn choose(files: &Files, worthwhile_packs: usize) -> Vec<PackFile> {
    let damaged = BTreeSet::from_iter(files.set_aside.iter().map(|block| block.pack));
    let limit = pack_target_bytes(files.pack_bytes()) / 2;
    let mut small = Vec::from_iter(
        files.packs.iter().copied().filter(|pack| pack.size < limit && !damaged.contains(&pack.name)),
    );
    let was_once_full = |pack: &PackFile| pack.size >= pack_target_bytes(0);
    if small.iter().filter(|pack| was_once_full(pack)).count() <= OUTGROWN_PACKS {
        small.retain(|pack| !was_once_full(pack));
    }
    small.sort_by_key(|pack| pack.size);
    let (mut smaller_bytes, mut count, mut bytes) = (0, 0, 0);
    for (at, pack) in small.iter().enumerate().take(MOST_PACKS) {
        if smaller_bytes + pack.size > MOST_BYTES {
            break;
        }
        if pack.size <= 2 * smaller_bytes {
            (count, bytes) = (at + 1, smaller_bytes + pack.size);
        }
        smaller_bytes += pack.size;
    }
    let is_worthwhile = count >= worthwhile_packs || count >= FEWEST_PACKS && bytes >= WORTHWHILE_BYTES;
    small.truncate(if is_worthwhile { count } else { 0 });
    small
}

/// How many packs a merge would take now.
pub async fn due_packs(cx: &Context) -> Result<usize> {
    Ok(choose(&Files::list(cx).await?, cx.tuning().batch(WORTHWHILE_PACKS)).len())
}

/// Returns whether it removed any packs. It waits for `patience` until nobody else uses the store.
pub async fn merge(cx: &Context, _collector: &Held, patience: Duration) -> Result<bool> {
    // While a long save or restore runs, copies would only pile up.
    if due_packs(cx).await? == 0 || Lock::Store.within(cx, LockMode::Exclusive, patience).await?.is_none() {
        return Ok(false);
    }
    let merged = copy(cx).await?;
    let Some(_lock) = Lock::Store.within(cx, LockMode::Exclusive, patience).await? else { return Ok(false) };
    cx.apply(Vec::from_iter(merged.iter().cloned())).await?;
    Ok(!merged.is_empty())
}

/// Returns the removals of the packs that are now in others. They need no sync: a pack that comes back is a copy.
async fn copy(cx: &Context) -> Result<Vec<Change>> {
    let (writing, packs) = (Writing::begin(cx).await?, Packs::open(cx).await?);
    let (chosen, mut sources) = (choose(&packs.view.files, cx.tuning().batch(WORTHWHILE_PACKS)), Vec::new());
    read_indexes(&Storage::local(cx), &chosen, |pack| sources.push(Rc::new(pack))).await?;
    if sources.len() < 2 {
        return Ok(Vec::new());
    }
    sources.sort_by_key(|pack| Reverse((pack.file.modified, pack.file.name)));
    let written =
        PackWriter::run(&packs, &writing, async |writer| repack(writer, &sources, &|_| true).await).await?;
    // Equal content makes an equal pack, so one of the sources may be what was written.
    sources.retain(|pack| {
        !written.packs.contains(&pack.file.name)
            && pack.index.objects.iter().all(|hash| written.value.contains(*hash))
    });
    Ok(sources.iter().map(|pack| Change::Remove { place: pack.place() }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::hash::Hash;

    #[test]
    fn ten_thousand_small_saves_leave_few_packs_and_copy_each_byte_few_times() {
        let (mut files, mut copied, mut most_packs) = (Files::default(), 0, 0);
        let pack = |size| PackFile { name: Hash([0; 32]), size, modified: 0 };
        for _ in 0..10_000 {
            files.packs.push(pack(1000));
            files.packs.sort();
            let merged = choose(&files, WORTHWHILE_PACKS);
            if !merged.is_empty() {
                let size = files.packs.drain(..merged.len()).map(|pack| pack.size).sum();
                files.packs.push(pack(size));
                copied += size;
            }
            most_packs = most_packs.max(files.packs.len());
        }
        assert!(most_packs <= 30 && copied <= 8 * 10_000 * 1000, "{most_packs} packs, {copied} bytes");
    }
}
