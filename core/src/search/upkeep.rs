//! Taking dropped content out of the indexes and the vectors.

use alloc::vec::Vec;

use super::{
    Result,
    deadline::Deadline,
    filter::{Filter, PathFilter},
    fulltext::{FullText, WriteLock},
    library::Library,
    owners::{Owners, Sight},
    reading::is_lost,
    vectors::Vectors,
};
use crate::{engine::task::Context, store::layout};

/// Its terms may stay on the disk until [`purge`].
pub async fn forget_dropped(cx: &Context) -> Result<()> {
    if is_unused(cx).await {
        return Ok(());
    }
    retain_kept(cx, &WriteLock::take(cx).await?, false).await
}

/// Leaves nothing but what is kept. A codebase's index may hold the same words, so it goes too.
pub async fn purge(cx: &Context) -> Result<()> {
    let lock = WriteLock::take(cx).await?;
    FullText::all_codebases(cx).erase(&lock).await?;
    for index in FullText::outdated(cx) {
        index.erase(&lock).await?;
    }
    if is_unused(cx).await {
        FullText::labels(cx).erase(&lock).await
    } else {
        retain_kept(cx, &lock, true).await
    }
}

/// Listing all that is kept takes time, which a store that was never searched need not spend.
async fn is_unused(cx: &Context) -> bool {
    // An index that does not exist has version 0.
    matches!(FullText::passages(cx).list(Some(0)).await, Ok(None))
        && cx.names(&layout::vectors()).await.is_ok_and(|names| names.is_empty())
}

/// The next search builds the indexes again.
pub async fn erase(cx: &Context) -> Result<()> {
    FullText::all(cx).erase(&WriteLock::take(cx).await?).await
}

async fn retain_kept(cx: &Context, lock: &WriteLock, scrubs: bool) -> Result<()> {
    let Owners { listed, failure } = Owners::list(cx, &Filter::everything(), Sight::Store).await?;
    let (mut library, _) = Library::open(cx, &listed, &PathFilter::default(), &Deadline::NONE).await?;
    // What could not be read just now must not lose its place. What is damaged must not keep others'.
    if let Some(failure) = failure.into_iter().chain(library.failure.take()).find(|failure| !is_lost(failure))
    {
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
