//! Setting a stash beside a directory, or beside another stash.

use super::{Record, Result};
use crate::{
    snapshot::{
        directory::{Beside, Examined, Intake, Located, Purpose, StatCache, Walk, Want},
        tree::{Diff, Difference, Selection, Unmet},
    },
    store::pack::Packs,
};

/// Shows `visit` the files and links that differ, if only in their modes. Returns how many the stash has.
pub async fn with_directory(
    packs: &Packs,
    record: &Record,
    target: &Located,
    selection: Selection,
    mut visit: impl AsyncFnMut(Difference) -> Result<()>,
) -> Result<u64> {
    let (cx, mut unmet, mut stored_files) = (&packs.cx, Unmet::new(&selection), 0);
    let mut cache = StatCache::open(cx, &target.real, &record.rules).await?;
    let tree =
        Beside { packs: packs.clone(), root: record.root, vouched_entries: record.entry_count(), selection };
    let walk =
        Walk::new(cx, target.place.clone(), &record.rules).beside(tree, true, |_, _| Want::UnlessIgnored);
    let mut intake = Intake::new(cx, walk, Purpose::Compare, Some(&mut cache));
    while let Some(batch) = intake.next_batch().await? {
        for entry in batch {
            let (new, Examined { seen, .. }) = (entry.node(), entry);
            if new.is_some() || seen.stored.is_some() {
                unmet.meet(&seen.path);
            }
            stored_files += u64::from(seen.stored.as_ref().is_some_and(|node| !node.is_directory()));
            if let Some(difference) = (Difference { path: seen.path, old: seen.stored, new }).in_files() {
                visit(difference).await?;
            }
        }
    }
    unmet.finish()?;
    Ok(stored_files)
}

/// The same for two stashes.
pub async fn with_stash(
    packs: &Packs,
    [old, new]: [&Record; 2],
    selection: Selection,
    mut visit: impl AsyncFnMut(Difference) -> Result<()>,
) -> Result<u64> {
    let mut unmet = Unmet::new(&selection);
    let stored_files = count_files(packs, old, &selection, &mut unmet).await?;
    let entries = old.entry_count().saturating_add(new.entry_count());
    let mut diff = Diff::new(packs, Some(old.root), new.root, selection, entries);
    while let Some(difference) = diff.next().await? {
        unmet.meet(&difference.path);
        if let Some(difference) = difference.in_files() {
            visit(difference).await?;
        }
    }
    unmet.finish()?;
    Ok(stored_files)
}

async fn count_files(
    packs: &Packs,
    record: &Record,
    selection: &Selection,
    unmet: &mut Unmet,
) -> Result<u64> {
    if selection.0.is_empty() {
        return Ok(record.file_count);
    }
    let (mut cursor, mut files) = (record.cursor(packs, selection.clone()), 0);
    while let Some(entry) = cursor.next().await? {
        unmet.meet(&entry.path);
        files += u64::from(!entry.node.is_directory());
    }
    Ok(files)
}
