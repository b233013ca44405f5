//! Which loose blobs each part may have, so that a project among many finds its own without a walk of everyone's.
//!
//! It is a cache of empty files, `<part>/<hash>`, and may name too many. A writer adds to it once a blob is in place, and
//! only if it exists. Its builder makes it before the walk, so one of the two always notes a new blob.

use alloc::{collections::BTreeSet, string::ToString, vec::Vec};
use core::time::Duration;

use bytes::Bytes;

use super::{Lock, ProjectId, layout, listing::LooseCursor, make_directory, recreate_file};
use crate::engine::{
    effect::{Change, IoError, IoResult, LockMode, Place, ask, if_present},
    error::Result,
    hash::{Hash, HashFunction},
    task::Context,
};

fn top() -> Place {
    layout::cache().child("claims")
}

fn directory(part: ProjectId) -> Place {
    top().child(part.to_string())
}

/// It is there once the walk has ended.
fn seal() -> Place {
    top().child("whole")
}

/// Notes these blobs, durably. If it cannot, the index goes out of use.
pub async fn note(cx: &Context, blobs: &[(Hash, ProjectId)]) -> IoResult<()> {
    if cx.inspect(&top()).await == Ok(None) {
        return Ok(());
    }
    match add(cx, blobs).await {
        Ok(()) | Err(IoError::NotFound) => Ok(()),
        Err(_) => unseal(cx).await,
    }
}

async fn add(cx: &Context, blobs: &[(Hash, ProjectId)]) -> IoResult<()> {
    let directories = BTreeSet::from_iter(blobs.iter().map(|(_, part)| directory(*part)));
    let mut changes = Vec::from_iter(directories.iter().cloned().map(make_directory));
    for (hash, part) in blobs {
        changes.extend(recreate_file(directory(*part).child(hash.to_string()), Bytes::new()));
    }
    changes.push(Change::Sync { places: directories.into_iter().chain([top()]).collect() });
    cx.apply(changes).await
}

async fn unseal(cx: &Context) -> IoResult<()> {
    if_present(
        cx.apply([Change::Remove { place: seal() }, Change::Sync { places: Vec::from([top()]) }]).await,
    )
    .map(drop)
}

/// All the blobs that one of `parts` claims or that are public, and perhaps others. `None` if only a walk can tell.
pub async fn candidates(cx: &Context, parts: &[ProjectId]) -> Result<Option<BTreeSet<Hash>>> {
    // fjs tells no one what it writes.
    if super::check(cx).await?.is_none_or(|function| function == HashFunction::Sha256) {
        return Ok(None);
    }
    if cx.inspect(&seal()).await?.is_none() && (cx.settings().read_only || build(cx).await != Ok(true)) {
        return Ok(None);
    }
    let directories = parts.iter().copied().chain([ProjectId::SHARED]).map(directory).collect();
    let mut hashes = BTreeSet::new();
    for names in cx.ask(ask::Names { directories }).await? {
        hashes.extend(if_present(names)?.iter().flatten().filter_map(|name| Hash::from_canonical(name)));
    }
    // A vacuum may have begun to erase it.
    Ok(cx.inspect(&seal()).await?.map(|_| hashes))
}

/// Returns `false` if another process is at it.
async fn build(cx: &Context) -> IoResult<bool> {
    let Some(_lock) = Lock::Projects.within(cx, LockMode::Exclusive, Duration::ZERO).await? else {
        return Ok(false);
    };
    super::make_durable_directory(cx, top()).await?;
    let (mut cursor, mut blobs) = (LooseCursor::after(cx, None).await?, Vec::new());
    while let Some(batch) = cursor.next().await? {
        for (hash, claims) in batch {
            let parts = if claims.is_public() { Vec::from([ProjectId::SHARED]) } else { claims.0 };
            blobs.extend(parts.into_iter().map(|part| (hash, part)));
        }
    }
    add(cx, &blobs).await?;
    cx.apply(recreate_file(seal(), Bytes::new())).await.map(|()| true)
}

/// It names blobs that are gone.
pub async fn erase(cx: &Context) -> IoResult<()> {
    if cx.inspect(&top()).await?.is_none() {
        return Ok(());
    }
    let _lock = Lock::Projects.exclusive(cx).await?;
    unseal(cx).await?;
    for name in cx.names(&top()).await? {
        let place = top().child(name);
        super::empty_directory(cx, &place).await?;
        cx.apply_regardless(&[Change::RemoveDirectory { place }]).await;
    }
    cx.apply_regardless(&[Change::RemoveDirectory { place: top() }]).await;
    Ok(())
}
