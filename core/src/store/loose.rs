//! Writing loose blobs: one plain file each, durable before anyone is told.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};
use core::cell::{OnceCell, RefCell};

use bytes::Bytes;

use super::{
    ProjectId, Writing, claim_index,
    claims::{self, Claims},
    layout, make_directory,
};
use crate::engine::{
    effect::{Change, IoError, IoResult, LockMode, Place, Source},
    error::{Error, Result},
    hash::{Hash, HashFunction, Hasher},
    limits::MIB,
    task::{Context, Pending, Turns, Window},
};

/// Blobs that wait while an earlier batch is synced, and then share the next sync.
#[derive(Default)]
pub struct AddQueue {
    waiting: RefCell<Vec<Rc<Waiting>>>,
    committing: Turns,
}

struct Waiting {
    hash: Hash,
    bytes: Bytes,
    outcome: OnceCell<IoResult<()>>,
}

/// Stores `bytes`. A copy that is already there is replaced, which mends a damaged one.
pub async fn add(cx: &Context, writing: &Writing, bytes: Bytes) -> IoResult<Hash> {
    let queue = &cx.caches().add_queue;
    let mine = Rc::new(Waiting { hash: writing.hash.hash(&bytes), bytes, outcome: OnceCell::new() });
    queue.waiting.borrow_mut().push(mine.clone());
    loop {
        cx.until(|| mine.outcome.get().is_some() || !queue.committing.is_taken()).await?;
        if let Some(outcome) = mine.outcome.get() {
            return outcome.clone().map(|()| mine.hash);
        }
        let _turn = cx.take_turn(&queue.committing).await?;
        let batch = queue.waiting.take();
        // The batch holds other callers' blobs, so this caller's cancellation must not stop it.
        let blobs = batch.iter().map(|blob| (blob.hash, blob.bytes.clone()));
        let outcome = add_all(&cx.shielded(), writing, blobs).await;
        for blob in batch {
            blob.outcome.get_or_init(|| outcome.clone());
        }
    }
}

/// Stores blobs, which the caller has hashed, with one round of syncs.
pub async fn add_all(
    cx: &Context,
    writing: &Writing,
    blobs: impl IntoIterator<Item = (Hash, Bytes)>,
) -> IoResult<()> {
    let (mut changes, mut staged) = (Vec::new(), Vec::new());
    for (hash, bytes) in blobs {
        let place = layout::staging_file(cx);
        changes.push(Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes });
        staged.push((place, hash));
    }
    let outcome = publish(cx, writing, changes, &staged).await;
    if outcome.is_err() {
        cx.discard(staged.into_iter().map(|(place, _)| place)).await;
    }
    outcome
}

/// Makes `changes`, which stage the files, and then gives each its name: the content is synced first.
async fn publish(
    cx: &Context,
    writing: &Writing,
    mut changes: Vec<Change>,
    staged: &[(Place, Hash)],
) -> IoResult<()> {
    let inner = BTreeSet::from_iter(staged.iter().map(|(_, hash)| layout::blob(*hash).parent()));
    let outer = BTreeSet::from_iter(inner.iter().map(Place::parent));
    let hashes = Vec::from_iter(staged.iter().map(|(_, hash)| *hash));
    let claims = claims::for_adding(cx, &writing.claimants, &hashes).await?;
    let is_claimed = !claims.is_empty();
    let make_shards = || outer.iter().chain(&inner).cloned().map(make_directory);
    // Even shards that were there are synced, as their maker may have died first. That overlaps with the rest.
    let above = Change::Sync { places: outer.iter().cloned().chain([layout::root()]).collect() };
    let shards = cx.apply(Vec::from_iter(make_shards().chain([above])));
    let content = Change::Sync { places: staged.iter().map(|(place, _)| place.clone()).collect() };
    changes.extend(make_shards().chain(claims));
    if !is_claimed {
        changes.push(content);
    } else {
        // A blob that outlived its claim in a power failure would be public. So the claims are synced beside the content.
        cx.apply(core::mem::take(&mut changes)).await?;
        let claiming = cx.apply([Change::Sync { places: inner.iter().cloned().collect() }]);
        cx.apply([content]).await.and(claiming.await)?;
    }
    changes.extend(
        staged.iter().map(|(from, hash)| Change::Replace { from: from.clone(), to: layout::blob(*hash) }),
    );
    changes.push(Change::Sync { places: inner.into_iter().collect() });
    cx.apply(changes).await.and(shards.await)?;
    let parts = if writing.claimants.is_empty() { &[ProjectId::SHARED][..] } else { &writing.claimants };
    let added = hashes.iter().flat_map(|hash| parts.iter().map(|part| (*hash, *part)));
    claim_index::note(cx, &Vec::from_iter(added)).await
}

/// How much of a stream is read at a time.
pub const STREAM_PIECE_BYTES: usize = MIB / 2;

/// A stream is synced this often, so that the disk works while the rest is still being read.
const STREAM_SYNC_BYTES: u64 = 32 * MIB as u64;

/// Stores `head` and the rest of `source`, in constant memory.
pub async fn add_stream(
    cx: &Context,
    claimants: &[ProjectId],
    head: Bytes,
    source: Source,
    limit: u64,
) -> Result<Hash> {
    let (mut head, mut reading, mut length) = (Some(head), cx.receive(source, STREAM_PIECE_BYTES), 0);
    let next = async || {
        let piece = match head.take() {
            Some(head) => head,
            None => (&mut reading).await.map_err(Error::Input).inspect(|piece| {
                if !piece.is_empty() {
                    reading = cx.receive(source, STREAM_PIECE_BYTES);
                }
            })?,
        };
        length += piece.len() as u64;
        if length > limit { Err(Error::DownloadTooLarge) } else { Ok((!piece.is_empty()).then_some(piece)) }
    };
    add_pieces(cx, claimants, Naming::ByStore, next).await
}

/// How a blob gets its name.
#[derive(Clone, Copy)]
pub enum Naming {
    ByStore,
    /// It has one already, which the function must give.
    Checked(HashFunction, Hash),
}

/// Stores what `next` yields, in constant memory. The store is not locked while it waits for `next`.
pub async fn add_pieces(
    cx: &Context,
    claimants: &[ProjectId],
    naming: Naming,
    next: impl AsyncFnMut() -> Result<Option<Bytes>>,
) -> Result<Hash> {
    let writing = Writing::begin(cx).await?;
    let function = match naming {
        Naming::ByStore => writing.hash,
        Naming::Checked(function, _) => function,
    };
    // With a lock of its own, the file can be filled from a slow pipe and keep no collector waiting. Until it has that,
    // the store's lock keeps the collector from finding it.
    let file = layout::stream_file(cx);
    let _lock = cx.try_lock(&file, LockMode::Exclusive).await?.ok_or(IoError::AlreadyExists)?;
    drop(writing);
    let outcome = async {
        let hash = fill(cx, &file, function, next).await?;
        if let Naming::Checked(_, name) = naming
            && name != hash
        {
            return Err(Error::Damaged(name));
        }
        let writing = Writing::for_blobs(cx, claimants).await?;
        publish(cx, &writing, Vec::new(), &[(file.clone(), hash)]).await?;
        Ok(hash)
    };
    let outcome = outcome.await;
    if outcome.is_err() {
        cx.discard([file]).await;
    }
    outcome
}

/// Writes what `next` yields to an empty file, and returns its hash.
async fn fill(
    cx: &Context,
    place: &Place,
    function: HashFunction,
    mut next: impl AsyncFnMut() -> Result<Option<Bytes>>,
) -> Result<Hash> {
    let (mut writes, mut syncs) = (Window::of_width(2), Window::of_width(2));
    let mut hashing = absorb(cx, function.hasher(), Bytes::new());
    let (mut offset, mut synced) = (0, 0);
    while let Some(piece) = next().await? {
        let end = offset + piece.len() as u64;
        let write =
            cx.apply([Change::Write { place: place.clone(), offset, pieces: Vec::from([piece.clone()]) }]);
        hashing = absorb(cx, hashing.await?, piece);
        writes.admit((), write).await?;
        if end - synced >= STREAM_SYNC_BYTES {
            syncs.admit((), cx.apply([Change::Sync { places: Vec::from([place.clone()]) }])).await?;
            synced = end;
        }
        offset = end;
    }
    writes.finish().await?;
    syncs.finish().await?;
    Ok(hashing.await?.finish())
}

/// Has a worker add `bytes` to a hash.
pub fn absorb(cx: &Context, mut hasher: Hasher, bytes: Bytes) -> Pending<Hasher> {
    cx.compute(move || {
        hasher.update(&bytes);
        hasher
    })
}

/// Their claims go last, so that no crash leaves a blob public.
pub async fn remove(cx: &Context, hashes: &[Hash]) -> IoResult<()> {
    let shards = BTreeSet::from_iter(hashes.iter().map(|hash| layout::blob(*hash).parent()));
    let mut changes = Vec::from_iter(hashes.iter().map(|hash| Change::Remove { place: layout::blob(*hash) }));
    changes.push(Change::Sync { places: shards.into_iter().collect() });
    for (Claims(projects), hash) in Claims::of_each(cx, hashes).await?.into_iter().zip(hashes) {
        changes.extend(
            projects.into_iter().map(|project| Change::Remove { place: layout::claim(*hash, project) }),
        );
    }
    cx.apply(changes).await
}
