//! The marker that gives a store its format and hash function.

use alloc::{vec, vec::Vec};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Lock, ProjectId,
    layout::{self, FILE_MODE},
    make_directory,
};
use crate::engine::{
    effect::{Change, IoError, IoResult, LockMode, Piece, Place, Span, ask, if_present, only},
    error::{Error, Result},
    hash::HashFunction,
    json,
    task::{Context, Held},
};

/// Formats 1 and 2 are the same with everything in the shared part.
const FORMAT: u64 = 3;

const MARKER_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u64,
    hash: HashFunction,
    /// Whether things of an earlier format may not have reached their projects yet.
    #[serde(default, skip_serializing_if = "core::ops::Not::not")]
    upgrading: bool,
}

impl Marker {
    fn new(hash: HashFunction) -> Self {
        Self { format: FORMAT, hash, upgrading: false }
    }

    fn text(&self) -> Bytes {
        (json::to_string(self) + "\n").into()
    }

    async fn replace(&self, cx: &Context) -> IoResult<()> {
        super::replace_file(cx, &Writing::lock(cx, self.hash).await?, layout::marker(), self.text()).await
    }
}

/// The one field that every later format keeps.
#[derive(Deserialize)]
struct Version {
    format: u64,
}

/// The store's hash function, or `None` if cairn has never written to it.
///
/// # Errors
/// If the store is of a newer format. Every operation asks before it touches anything else.
pub async fn check(cx: &Context) -> Result<Option<HashFunction>> {
    if let Some(hash) = cx.caches().store_hash.get(cx) {
        return Ok(Some(hash));
    }
    Ok(read(cx).await?.map(|marker| marker.hash))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Age {
    /// Cairn has never written to it.
    Unborn,
    /// It has an earlier format, or its upgrade is unfinished.
    Old,
    Current,
}

pub async fn age(cx: &Context) -> Result<Age> {
    if cx.caches().is_store_current.get() {
        return Ok(Age::Current);
    }
    Ok(match read(cx).await? {
        None => Age::Unborn,
        Some(Marker { format: FORMAT, upgrading: false, .. }) => Age::Current,
        Some(_) => Age::Old,
    })
}

pub async fn finish_upgrade(cx: &Context, writing: &Writing) -> IoResult<()> {
    super::replace_file(cx, writing, layout::marker(), Marker::new(writing.hash).text()).await
}

async fn read(cx: &Context) -> Result<Option<Marker>> {
    judge(cx, cx.read(layout::marker().span(0, MARKER_BYTES)).await)
}

/// Checks the store and reads `span` in one effect, which opens the store once for both.
pub async fn check_and_read(cx: &Context, span: Span) -> Result<IoResult<Piece>> {
    let mut pieces = cx.ask(ask::Read { spans: vec![layout::marker().span(0, MARKER_BYTES), span] }).await?;
    judge(cx, pieces.remove(0))?;
    Ok(only(pieces))
}

fn judge(cx: &Context, marker: IoResult<Piece>) -> Result<Option<Marker>> {
    let Some(Piece { bytes, .. }) = if_present(marker)? else { return Ok(None) };
    match (serde_json::from_slice(&bytes), serde_json::from_slice(&bytes)) {
        (Ok(Version { format }), _) if format > FORMAT => {
            Err(Error::NewerFormat { found: format, known: FORMAT })
        }
        (_, Ok(marker @ Marker { format: FORMAT, upgrading: false, .. })) => {
            cx.caches().is_store_current.set(true);
            cx.caches().store_hash.set(cx, marker.hash);
            Ok(Some(marker))
        }
        (_, Ok(marker @ Marker { format: 1.., .. })) => Ok(Some(marker)),
        _ => Err(Error::DamagedMarker),
    }
}

/// Permission to read packs: while it lasts, the collector removes nothing.
pub struct Reading {
    _lock: Option<Held>,
}

impl Reading {
    pub async fn begin(cx: &Context) -> Result<Self> {
        if check(cx).await?.is_none() {
            return Ok(Self { _lock: None });
        }
        match Lock::Store.shared(cx).await {
            // A copy of a store may lack its empty files, and then nobody is collecting.
            Err(IoError::NotFound | IoError::ReadOnly) => Ok(Self { _lock: None }),
            held => Ok(Self { _lock: Some(held?) }),
        }
    }
}

/// Permission to add to the store, which exists: while it lasts, the collector removes nothing.
pub struct Writing {
    pub hash: HashFunction,
    /// The projects that claim the loose blobs which are added under it.
    pub claimants: Vec<ProjectId>,
    _lock: Held,
}

impl Writing {
    pub async fn begin(cx: &Context) -> Result<Self> {
        Ok(Self::lock(cx, prepare(cx).await?).await?)
    }

    pub async fn for_blobs(cx: &Context, claimants: &[ProjectId]) -> Result<Self> {
        Ok(Self { claimants: claimants.into(), ..Self::begin(cx).await? })
    }

    async fn lock(cx: &Context, hash: HashFunction) -> IoResult<Self> {
        Ok(Self { hash, claimants: Vec::new(), _lock: Lock::Store.shared(cx).await? })
    }
}

fn directories() -> [Place; 6] {
    [
        layout::root(),
        layout::stage(),
        layout::own(),
        layout::locks(),
        layout::packs(),
        layout::stashes(ProjectId::SHARED),
    ]
}

/// Creates what the store lacks, and returns its hash function. An earlier format gets the marker that shuts
/// earlier versions out.
pub async fn prepare(cx: &Context) -> Result<HashFunction> {
    let known = read(cx).await?;
    let prepared = &cx.caches().is_store_prepared;
    if let Some(Marker { format: FORMAT, hash, .. }) = known
        && prepared.get()
    {
        return Ok(hash);
    }
    let mut changes = Vec::from(directories().map(make_directory));
    // Whoever wrote these may have died before syncing them, so each process syncs them once.
    let mut places = vec![layout::root(), layout::own()];
    places.extend(known.as_ref().map(|_| layout::marker()));
    changes.push(Change::Sync { places });
    cx.apply(changes).await?;
    let hash = match known {
        Some(Marker { format: FORMAT, hash, .. }) => hash,
        Some(Marker { hash, .. }) => {
            Marker { upgrading: true, ..Marker::new(hash) }.replace(cx).await.map(|()| hash)?
        }
        None => write_marker(cx).await?,
    };
    prepared.set(true);
    Ok(hash)
}

/// For one who has found a timeline's record. Its writer had made the store durable, so nothing need be synced again.
pub async fn prepare_after_other(cx: &Context) -> Result<()> {
    if age(cx).await? == Age::Current && !cx.caches().is_store_prepared.get() {
        // A copy of a store may lack its empty directories.
        let found = cx.ask(ask::Inspect { places: directories().into() }).await?;
        cx.caches().is_store_prepared.set(found.iter().all(IoResult::is_ok));
    }
    Ok(())
}

/// For one who only removes. That is safe under every format, so a disk that is too full to migrate can still be emptied.
pub async fn prepare_to_remove(cx: &Context) -> Result<()> {
    match prepare(cx).await {
        Err(Error::Store(IoError::NoSpace)) => Ok(()),
        prepared => prepared.map(drop),
    }
}

async fn write_marker(cx: &Context) -> Result<HashFunction> {
    // Readers of a store on a read-only disk can only lock files that exist.
    for lock in Lock::ALL {
        lock.within(cx, LockMode::Shared, core::time::Duration::ZERO).await?;
    }
    let _staging = Lock::Store.shared(cx).await?;
    let hash = if has_blobs(cx).await? { HashFunction::Sha256 } else { cx.settings().hash };
    let staged = layout::staging_file(cx);
    let written = cx.apply([
        Change::Create { place: staged.clone(), mode: FILE_MODE, bytes: Marker::new(hash).text() },
        Change::Sync { places: vec![staged.clone()] },
        Change::Rename { from: staged.clone(), to: layout::marker() },
    ]);
    if let Err(error) = written.await {
        cx.discard([staged]).await;
        // If another process was first, its choice stands.
        if error != IoError::AlreadyExists {
            return Err(error.into());
        }
    }
    cx.apply([Change::Sync { places: vec![layout::own()] }]).await?;
    check(cx).await?.ok_or(Error::DamagedMarker)
}

/// Replaces a marker that cannot be read. Either function gives a valid store, so a sample of the blobs decides.
pub async fn mend_marker(cx: &Context, sample: Option<HashFunction>) -> Result<()> {
    cx.apply([make_directory(layout::stage()), make_directory(layout::locks())]).await?;
    // Its format is not known either, and an upgrade does no harm to a store that needs none.
    Ok(Marker { upgrading: true, ..Marker::new(sample.unwrap_or(cx.settings().hash)) }.replace(cx).await?)
}

/// Blobs without a marker were written by fjs.
async fn has_blobs(cx: &Context) -> Result<bool> {
    Ok(cx.names(&layout::root()).await?.iter().any(|name| layout::is_shard(name)))
}
