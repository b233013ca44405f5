//! Taking dropped content out of the indexes and the vectors.

use alloc::vec::Vec;

use super::{
    Result,
    fulltext::{FullText, WriteLock},
    library::Library,
    vectors::Vectors,
};
use crate::{
    engine::{error::ErrorKind, task::Context},
    stash::records,
};

/// No search finds it afterwards, but its terms may stay on the disk until [`purge`].
pub async fn forget_dropped(cx: &Context) -> Result<()> {
    retain_stashes(cx, &WriteLock::take(cx).await?, false).await
}

/// Leaves nothing but what the stashes hold. A codebase's index may hold the same words, so it goes too.
pub async fn purge(cx: &Context) -> Result<()> {
    let lock = WriteLock::take(cx).await?;
    FullText::all_codebases(cx).erase(&lock).await?;
    for index in FullText::outdated(cx) {
        index.erase(&lock).await?;
    }
    retain_stashes(cx, &lock, true).await
}

/// The next search builds the indexes again.
pub async fn erase(cx: &Context) -> Result<()> {
    FullText::all(cx).erase(&WriteLock::take(cx).await?).await
}

async fn retain_stashes(cx: &Context, lock: &WriteLock, scrubs: bool) -> Result<()> {
    let all = records::all(cx).await?;
    let indexed =
        Vec::from_iter(all.valid.iter().map(|record| &**record).filter(|record| record.is_indexed()));
    let (mut library, _) = Library::open(cx, &indexed).await?;
    // A stash that could not be read just now must not lose its place. One that is damaged must not keep others'.
    if let Some(failure) = library.failure.take_if(|failure| failure.kind() != ErrorKind::Damaged) {
        return Err(failure);
    }
    for (index, keys) in
        [(FullText::passages(cx), &library.keys), (FullText::labels(cx), &library.label_keys)]
    {
        let mut held =
            Vec::from_iter(index.list_or_reset(lock).await?.extents.iter().map(|extent| extent.key));
        held.dedup();
        let dead = Vec::from_iter(held.iter().copied().filter(|key| keys.binary_search(key).is_err()));
        if dead.len() == held.len() {
            index.erase(lock).await?;
        } else if scrubs || !dead.is_empty() {
            index.writer(lock).await?.commit(dead, scrubs).await?;
        }
    }
    Vectors::retain(cx, lock, &library.keys).await
}
