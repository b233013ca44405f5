//! The store: its layout, marker and locks, its loose blobs and packs, and their collection.

pub mod collect;
pub mod layout;
pub mod listing;
mod lock;
pub mod loose;
mod marker;
pub mod pack;
pub mod pages;
pub mod sealed;
pub mod stage;

use alloc::vec;

use bytes::Bytes;

pub use self::{
    lock::Lock,
    marker::{FORMAT, Reading, Writing, check, check_and_read, mend_marker, prepare},
};
use crate::engine::{
    effect::{Change, IoResult, Place},
    task::Context,
};

pub fn make_directory(place: Place) -> Change {
    Change::MakeDirectory { place, mode: layout::DIRECTORY_MODE }
}

/// Makes or replaces a small file, durably, so that readers see the old content or the new.
pub async fn replace_file(cx: &Context, _: &Writing, place: Place, bytes: Bytes) -> IoResult<()> {
    let staged = layout::staging_file(cx);
    let replaced = cx.apply([
        Change::Create { place: staged.clone(), mode: layout::FILE_MODE, bytes },
        Change::Sync { places: vec![staged.clone()] },
        Change::Replace { from: staged.clone(), to: place.clone() },
        Change::Sync { places: vec![place.parent()] },
    ]);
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
