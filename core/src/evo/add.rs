//! Adding blobs and revisions, and removing blobs, with the index kept current.

use alloc::{
    collections::BTreeSet,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use serde_json::Value;

use super::{Document, LockedIndex, Revision, document::MAX_GENERATION, lock::Lock, named};
use crate::{
    content::Blob,
    engine::{
        effect::{Change, IoResult, Source},
        error::{Error, Result},
        hash::{Hash, Reference},
        limits::INLINE_BYTES,
        task::Context,
    },
    store::{
        self, ProjectId, Writing, layout,
        loose::{self, STREAM_PIECE_BYTES},
        make_directory,
    },
};

/// Stores a small blob. Whatever reads as a revision is one, however it arrives.
pub async fn add_blob(cx: &Context, claimants: &[ProjectId], bytes: Bytes) -> Result<Hash> {
    let writing = Writing::for_blobs(cx, claimants).await?;
    if Revision::parse(&bytes).is_none() {
        return Ok(loose::add(cx, &writing, bytes).await?);
    }
    let hash = writing.hash.hash(&bytes);
    LockedIndex::open(cx, &writing).await?.add(Vec::from([(hash, bytes)])).await?;
    Ok(hash)
}

/// Stores a stream of at most `limit` bytes.
pub async fn add_stream(cx: &Context, claimants: &[ProjectId], source: Source, limit: u64) -> Result<Hash> {
    let mut head = Vec::new();
    while head.len() <= INLINE_BYTES {
        let piece = cx.receive(source, STREAM_PIECE_BYTES).await.map_err(Error::Input)?;
        if piece.is_empty() {
            return add_blob(cx, claimants, head.into()).await;
        }
        head.extend_from_slice(&piece);
    }
    loose::add_stream(cx, claimants, head.into(), source, limit).await
}

/// Removes a loose blob that no revision names, or that is damaged.
pub async fn remove_blob(cx: &Context, hash: Hash) -> Result<()> {
    store::check(cx).await?;
    if cx.inspect(&layout::blob(hash)).await?.is_none() {
        return Err(Error::NotLoose(hash));
    }
    let writing = Writing::begin(cx).await?;
    let index = LockedIndex::open(cx, &writing).await?;
    let named = named::Named::find(cx).await?;
    match named.by.get(&hash).filter(|_| !named.damaged.contains(&hash)) {
        Some(revision) => Err(Error::NamedByRevision { hash, revision: *revision }),
        None => {
            index.remove(&[hash]).await?;
            cx.discard([layout::annotation(hash)]).await;
            Ok(())
        }
    }
}

/// Reads a revision from its blob.
pub async fn read_revision(cx: &Context, spelling: &str) -> Result<Revision> {
    let reference =
        Reference::from_argument(spelling).ok_or_else(|| Error::InvalidRevisionHash(spelling.into()))?;
    let missing = || Error::RevisionNotFound(spelling.into());
    let unreadable = |cause: Error| Error::RevisionUnreadable(spelling.into(), cause.into());
    let blob = Blob::open(cx, reference.hash().ok_or_else(missing)?)
        .await
        .map_err(unreadable)?
        .ok_or_else(missing)?;
    let bytes = blob.inline().ok_or_else(|| unreadable(Error::RevisionTooLarge(blob.length as usize)))?;
    Revision::parse(bytes).ok_or_else(|| Error::NotARevision(spelling.into()))
}

/// What a new revision points at.
pub enum NewSnapshot {
    /// The only parent's, or else the subject.
    Implied,
    Spelled(String),
    /// Stored along with the revision.
    Content(Bytes),
}

/// A revision as a caller describes it.
pub struct Draft {
    pub parents: Vec<String>,
    pub subject: Option<String>,
    pub snapshot: NewSnapshot,
    pub archived: bool,
    pub lock: Option<Value>,
    /// Add the revision only if these are the subject's heads.
    pub expect_heads: Option<BTreeSet<Reference>>,
    /// Kept beside the revision, unless that is there already.
    pub annotation: Bytes,
    /// The projects that it belongs to.
    pub claimants: Vec<ProjectId>,
}

impl Draft {
    /// The checks run in fjs's order, so that the same failure is the one reported.
    pub async fn add(self, cx: &Context) -> Result<(Hash, Revision)> {
        let parents = read_parents(cx, &self.parents).await?;
        // fjs takes the subject from one parent only, and has no `content`.
        let may_share = matches!(self.snapshot, NewSnapshot::Content(_));
        let subject = match (self.subject, parents.as_slice()) {
            (Some(subject), _) => subject,
            (None, [(_, only)]) => only.subject.clone(),
            (None, [(_, first), ..]) if may_share => first.subject.clone(),
            (None, _) => return Err(Error::SubjectRequired),
        };
        if let Some((_, foreign)) = parents.iter().find(|(_, parent)| parent.subject != subject) {
            return Err(Error::ForeignParent { theirs: foreign.subject.clone(), subject });
        }
        let mut blobs = Vec::new();
        let snapshot = match (self.snapshot, parents.as_slice()) {
            (NewSnapshot::Spelled(hash), _) => {
                Reference::from_argument(&hash).ok_or(Error::InvalidSnapshot(hash))?
            }
            (NewSnapshot::Content(bytes), _) => {
                let hash = store::prepare(cx).await?.hash(&bytes);
                blobs.push((hash, bytes));
                hash.into()
            }
            (NewSnapshot::Implied, [(_, only)]) => only.snapshot.clone(),
            (NewSnapshot::Implied, []) => Reference::parse(&subject)
                .filter(|reference| reference.hash().is_some())
                .ok_or_else(|| Error::SubjectIsNoHash(subject.clone()))?,
            (NewSnapshot::Implied, _) => return Err(Error::SnapshotRequired),
        };
        let lock = self.lock.as_ref().map(Lock::from_argument).transpose()?;
        let generation = parents.iter().map(|(_, parent)| parent.generation + 1).max().unwrap_or(0);
        if generation > MAX_GENERATION {
            return Err(Error::GenerationTooLarge(generation));
        }
        let parents = parents.into_iter().map(|(reference, _)| reference).collect();
        let revision = Revision { subject, parents, snapshot, generation, archived: self.archived, lock };
        let bytes = revision.encode()?;
        let stored = async {
            let writing = Writing::for_blobs(cx, &self.claimants).await?;
            store_revision(cx, &writing, &revision.subject, self.expect_heads, blobs, bytes, self.annotation)
                .await
        };
        let hash = stored.await.map_err(|error| match error {
            Error::Store(cause) => Error::RevisionNotWritten(cause),
            other => other,
        })?;
        Ok((hash, revision))
    }
}

async fn read_parents(cx: &Context, spellings: &[String]) -> Result<Vec<(Reference, Revision)>> {
    // More could not be encoded, and reading them all would take long.
    if spellings.len() > INLINE_BYTES / 52 {
        return Err(Error::RevisionTooLarge(spellings.len() * 55));
    }
    let mut parents = Vec::new();
    for spelling in spellings {
        let reference =
            Reference::from_argument(spelling).ok_or_else(|| Error::InvalidParent(spelling.clone()))?;
        let parent = read_revision(cx, spelling).await.map_err(|error| match error {
            Error::RevisionNotFound(parent) | Error::NotARevision(parent) => {
                Error::ParentIsNoRevision(parent)
            }
            other => other,
        })?;
        parents.push((reference, Revision { lock: None, ..parent }));
    }
    Ok(parents)
}

async fn store_revision(
    cx: &Context,
    writing: &Writing,
    subject: &str,
    expect_heads: Option<BTreeSet<Reference>>,
    content: Vec<(Hash, Bytes)>,
    revision: Bytes,
    annotation: Bytes,
) -> Result<Hash> {
    let locked = LockedIndex::open(cx, writing).await?;
    if let Some(expected) = expect_heads {
        let heads = locked.index.heads(subject);
        if !heads.iter().copied().map(Reference::from).eq(expected) {
            return Err(Error::HeadsMoved(Vec::from_iter(heads.iter().map(Hash::to_string)).join(", ")));
        }
    }
    // The snapshot is durable before anything refers to it.
    if content.iter().any(|(_, bytes)| matches!(Document::parse(bytes), Some(Document::Revision(_)))) {
        locked.add(content).await?;
    } else if !content.is_empty() {
        loose::add_all(cx, writing, content).await?;
    }
    let hash = writing.hash.hash(&revision);
    if cx.inspect(&layout::blob(hash)).await?.is_none() {
        annotate(cx, writing, Vec::from([(hash, annotation)])).await?;
    }
    locked.add(Vec::from([(hash, revision)])).await?;
    Ok(hash)
}

/// Call it before the revisions appear. One that a crash has torn then belongs to none, and is written again.
pub async fn annotate(cx: &Context, _: &Writing, annotations: Vec<(Hash, Bytes)>) -> IoResult<()> {
    let Some(directory) = annotations.first().map(|(hash, _)| layout::annotation(*hash).parent()) else {
        return Ok(());
    };
    let (mut changes, mut places) =
        (Vec::from([make_directory(directory.clone())]), Vec::from([layout::own(), directory]));
    for (hash, bytes) in annotations {
        let place = layout::annotation(hash);
        changes.extend(store::recreate_file(place.clone(), bytes));
        places.push(place);
    }
    changes.push(Change::Sync { places });
    cx.apply(changes).await
}
