//! Taking dropped content out of the indexes and the vectors.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::{
    Result, SearchError,
    deadline::Deadline,
    filter::PathFilter,
    fulltext::{FullText, WriteLock},
    indexing::overrun_key,
    library::Library,
    owner::Owners,
    reading::is_lost,
    vectors::Vectors,
};
use crate::{
    engine::{effect::IoResult, task::Context},
    project::{ProjectId, registry},
    store::layout,
};

/// Its terms may stay on the disk until [`purge`].
pub async fn forget_dropped(cx: &Context) -> Result<()> {
    if indexed_parts(cx).await?.is_empty() && !has_vectors(cx).await? {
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
    retain_kept(cx, &lock, true).await
}

pub async fn erase_outdated(cx: &Context) -> Result<()> {
    let lock = WriteLock::take(cx).await?;
    for index in FullText::outdated(cx) {
        index.erase(&lock).await?;
    }
    Ok(())
}

pub async fn erase_project(cx: &Context, project: ProjectId) -> Result<()> {
    FullText::all_of(cx, project).erase(&WriteLock::take(cx).await?).await
}

pub async fn index_bytes(cx: &Context, project: ProjectId) -> IoResult<u64> {
    FullText::all_of(cx, project).bytes().await
}

/// Listing all that is kept takes time, which a store that was never searched need not spend.
async fn indexed_parts(cx: &Context) -> Result<Vec<ProjectId>> {
    let mut indexed = Vec::new();
    for part in registry::parts(cx).await? {
        for index in [FullText::passages(cx, part), FullText::labels(cx, part)] {
            // An index that does not exist has version 0.
            if indexed.last() != Some(&part) && !matches!(index.list(Some(0)).await, Ok(None)) {
                indexed.push(part);
            }
        }
    }
    Ok(indexed)
}

async fn has_vectors(cx: &Context) -> IoResult<bool> {
    Ok(!cx.names(&layout::vectors()).await?.is_empty())
}

/// The next search builds the indexes again.
pub async fn erase(cx: &Context) -> Result<()> {
    FullText::all(cx).erase(&WriteLock::take(cx).await?).await
}

async fn retain_kept(cx: &Context, lock: &WriteLock, scrubs: bool) -> Result<()> {
    let (indexed, has_vectors) = (indexed_parts(cx).await?, has_vectors(cx).await?);
    if indexed.is_empty() && !has_vectors {
        return Ok(());
    }
    // What could not be read just now must not lose its place. What is damaged must not keep others'.
    let check =
        |failure: Option<SearchError>| failure.filter(|failure| !is_lost(failure)).map_or(Ok(()), Err);
    let Owners { by_project, failure } = Owners::of_store(cx).await?;
    check(failure)?;
    let (mut by_project, mut keys) = (BTreeMap::from_iter(by_project), BTreeSet::new());
    for part in &indexed {
        by_project.entry(*part).or_default();
    }
    for (project, owners) in
        by_project.into_iter().filter(|(project, _)| has_vectors || indexed.contains(project))
    {
        let (mut library, _) =
            Library::open(cx, project, &owners, &PathFilter::default(), &Deadline::NONE).await?;
        check(library.failure.take())?;
        retain(FullText::passages(cx, project), lock, &library.keys, scrubs).await?;
        retain(FullText::labels(cx, project), lock, &library.label_keys, scrubs).await?;
        keys.extend(library.keys.iter());
    }
    Vectors::retain(cx, lock, &Vec::from_iter(keys)).await
}

async fn retain(index: FullText, lock: &WriteLock, keys: &[u64], scrubs: bool) -> Result<()> {
    let mut held = Vec::from_iter(index.list_or_reset(lock).await?.extents.iter().map(|extent| extent.key));
    held.dedup();
    let dead = Vec::from_iter(
        held.iter()
            .copied()
            .filter(|key| [*key, overrun_key(*key)].iter().all(|key| keys.binary_search(key).is_err())),
    );
    if dead.len() == held.len() {
        return index.erase(lock).await;
    }
    if !scrubs && dead.is_empty() {
        return Ok(());
    }
    match async { index.writer(lock).await?.commit(dead, scrubs).await }.await {
        // As on a full disk. Erasing needs no room, and the next search makes the index again.
        Err(SearchError::Index(_)) => index.erase(lock).await,
        outcome => outcome,
    }
}
