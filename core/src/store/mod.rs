//! The store: its layout, marker and locks, its loose blobs and packs, and their collection.

pub mod claim_index;
pub mod claims;
pub mod collect;
pub mod layout;
pub mod listing;
mod lock;
pub mod loose;
mod marker;
pub mod pack;
pub mod pages;
pub mod prefix;
mod project_id;
pub mod sealed;
pub mod spool;
pub mod stage;
pub mod storage;

use alloc::{collections::BTreeSet, vec, vec::Vec};

use bytes::Bytes;

pub use self::{
    lock::Lock,
    marker::{
        Age, Reading, Writing, age, check, check_and_read, finish_upgrade, mend_marker, prepare,
        prepare_after_other, prepare_to_remove,
    },
    project_id::ProjectId,
};
use crate::engine::{
    effect::{Change, IoResult, Place},
    task::Context,
};

pub fn make_directory(place: Place) -> Change {
    Change::MakeDirectory { place, mode: layout::DIRECTORY_MODE }
}

/// Makes a file in place of any that is there. A reader may find it missing or torn meanwhile.
pub fn recreate_file(place: Place, bytes: Bytes) -> [Change; 2] {
    [Change::Remove { place: place.clone() }, Change::Create { place, mode: layout::FILE_MODE, bytes }]
}

/// Makes a directory unless it is there, and syncs its parent either way.
pub async fn make_durable_directory(cx: &Context, place: Place) -> IoResult<()> {
    let sync = Change::Sync { places: vec![place.parent()] };
    cx.apply([make_directory(place), sync]).await
}

/// Makes or replaces a small file, durably, so that readers see the old content or the new.
pub async fn replace_file(cx: &Context, _: &Writing, place: Place, bytes: Bytes) -> IoResult<()> {
    let staged = layout::staging_file(cx);
    let create = Change::Create { place: staged.clone(), mode: layout::FILE_MODE, bytes };
    let replaced = async {
        cx.apply([create, Change::Sync { places: vec![staged.clone()] }]).await?;
        let sync = Change::Sync { places: vec![place.parent()] };
        cx.apply([Change::Replace { from: staged.clone(), to: place }, sync]).await
    };
    let outcome = replaced.await;
    if outcome.is_err() {
        cx.discard([staged]).await;
    }
    outcome
}

/// Writes a file of the cache, one directory deep. It is neither synced nor atomic, since its
/// seal shows a torn one, and a failure costs only time.
pub async fn write_cache(cx: &Context, place: Place, bytes: Bytes) {
    if cx.settings().read_only {
        return;
    }
    let written = cx.apply([
        make_directory(layout::cache()),
        make_directory(place.parent()),
        Change::Remove { place: place.clone() },
        Change::Create { place, mode: layout::FILE_MODE, bytes },
    ]);
    let _ = written.await;
}

/// Removes the files in a directory, durably. It needs no room on the disk.
pub async fn empty_directory(cx: &Context, directory: &Place) -> IoResult<()> {
    let names = cx.names(directory).await?;
    if names.is_empty() {
        return Ok(());
    }
    let removals = names.into_iter().map(|name| Change::Remove { place: directory.child(name) });
    cx.apply(Vec::from_iter(removals.chain([Change::Sync { places: vec![directory.clone()] }]))).await
}

/// Gives each record a new name, durably, unless one has that already. A power failure can leave half a rename, so it
/// copies them first. The directories are there.
pub async fn move_records(cx: &Context, _: &Writing, moves: &[(Place, Place)]) -> IoResult<()> {
    for batch in moves.chunks(cx.tuning().batch(256)) {
        let (mut changes, mut staged) = (Vec::new(), Vec::new());
        for (from, to) in batch {
            if cx.inspect(to).await?.is_none()
                && let Some(bytes) = cx.read_file(from, sealed::RECORD_BYTES).await?
            {
                let place = layout::staging_file(cx);
                changes.push(Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes });
                staged.push((place, to.clone()));
            }
        }
        let sync_above = |places: &mut dyn Iterator<Item = &Place>| Change::Sync {
            places: BTreeSet::from_iter(places.map(Place::parent)).into_iter().collect(),
        };
        changes.push(Change::Sync { places: staged.iter().map(|(place, _)| place.clone()).collect() });
        changes.extend(staged.into_iter().map(|(from, to)| Change::Replace { from, to }));
        changes.push(sync_above(&mut batch.iter().map(|(_, to)| to)));
        changes.extend(batch.iter().map(|(from, _)| Change::Remove { place: from.clone() }));
        changes.push(sync_above(&mut batch.iter().map(|(from, _)| from)));
        cx.apply(changes).await?;
    }
    Ok(())
}
