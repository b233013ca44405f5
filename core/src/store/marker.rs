//! The marker that gives a store its format and hash function.

use alloc::{format, string::String, vec, vec::Vec};

use serde::{Deserialize, Serialize};

use super::{
    Lock,
    layout::{self, FILE_MODE},
    make_directory,
};
use crate::engine::{
    effect::{Change, IoError, IoResult, LockMode, Piece, Span, ask, if_present, only},
    error::{Error, Result},
    hash::HashFunction,
    json,
    task::{Context, Held},
};

/// Format 1 is the same without timelines and runs. It is read as it is, and its first write changes the marker.
const FORMAT: u64 = 2;

const MARKER_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u64,
    hash: HashFunction,
    /// Of the file that it was read from.
    #[serde(skip)]
    length: usize,
}

fn marker_text(hash: HashFunction) -> String {
    json::to_string(&Marker { format: FORMAT, hash, length: 0 }) + "\n"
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
    Ok(read(cx).await?.map(|marker| marker.hash))
}

/// Whether the store exists and has the format that this cairn writes.
pub async fn has_current_format(cx: &Context) -> Result<bool> {
    Ok(read(cx).await?.is_some_and(|marker| marker.format == FORMAT))
}

async fn read(cx: &Context) -> Result<Option<Marker>> {
    judge(cx.read(layout::marker().span(0, MARKER_BYTES)).await)
}

/// Checks the store and reads `span` in one effect, which opens the store once for both.
pub async fn check_and_read(cx: &Context, span: Span) -> Result<IoResult<Piece>> {
    let mut pieces = cx.ask(ask::Read { spans: vec![layout::marker().span(0, MARKER_BYTES), span] }).await?;
    judge(pieces.remove(0))?;
    Ok(only(pieces))
}

fn judge(marker: IoResult<Piece>) -> Result<Option<Marker>> {
    let Some(Piece { bytes, .. }) = if_present(marker)? else { return Ok(None) };
    match (serde_json::from_slice(&bytes), serde_json::from_slice(&bytes)) {
        (Ok(Version { format }), _) if format > FORMAT => {
            Err(Error::NewerFormat { found: format, known: FORMAT })
        }
        (_, Ok(marker @ Marker { format: 1.., .. })) => Ok(Some(Marker { length: bytes.len(), ..marker })),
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
    _lock: Held,
}

impl Writing {
    pub async fn begin(cx: &Context) -> Result<Self> {
        let hash = prepare(cx).await?;
        Ok(Self { hash, _lock: Lock::Store.shared(cx).await? })
    }
}

/// Creates what the store lacks, migrates it if it has format 1, and returns its hash function.
pub async fn prepare(cx: &Context) -> Result<HashFunction> {
    let known = read(cx).await?;
    let prepared = &cx.caches().is_store_prepared;
    if let Some(Marker { format: FORMAT, hash, .. }) = known
        && prepared.get()
    {
        return Ok(hash);
    }
    let directories =
        [layout::root(), layout::stage(), layout::own(), layout::locks(), layout::packs(), layout::stashes()];
    let mut changes: Vec<_> = directories.into_iter().map(make_directory).collect();
    // Whoever wrote these may have died before syncing them, so each process syncs them once.
    let mut places = vec![layout::root(), layout::own()];
    if let Some(marker) = &known {
        if marker.format < FORMAT {
            changes.push(migration(marker));
        }
        places.push(layout::marker());
    }
    changes.push(Change::Sync { places });
    cx.apply(changes).await?;
    let hash = match known {
        Some(marker) => marker.hash,
        None => write_marker(cx).await?,
    };
    prepared.set(true);
    Ok(hash)
}

/// For one who only removes. That is safe under format 1, so a disk that is too full to migrate can still be emptied.
pub async fn prepare_to_remove(cx: &Context) -> Result<()> {
    match prepare(cx).await {
        Err(Error::Store(IoError::NoSpace)) => Ok(()),
        prepared => prepared.map(drop),
    }
}

/// Overwrites the marker in place. Only one digit changes, so it cannot tear, and needs no lock.
fn migration(old: &Marker) -> Change {
    let text = format!("{:width$}", marker_text(old.hash), width = old.length);
    Change::Write { place: layout::marker(), offset: 0, pieces: vec![text.into()] }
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
        Change::Create { place: staged.clone(), mode: FILE_MODE, bytes: marker_text(hash).into() },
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
    let text = marker_text(sample.unwrap_or(cx.settings().hash));
    cx.apply([make_directory(layout::stage()), make_directory(layout::locks())]).await?;
    let writing = Writing { hash: cx.settings().hash, _lock: Lock::Store.shared(cx).await? };
    Ok(super::replace_file(cx, &writing, layout::marker(), text.into()).await?)
}

/// Blobs without a marker were written by fjs.
async fn has_blobs(cx: &Context) -> Result<bool> {
    Ok(cx.names(&layout::root()).await?.iter().any(|name| layout::is_shard(name)))
}
