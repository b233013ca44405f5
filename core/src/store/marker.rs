//! The marker that gives a store its format and hash function.

use alloc::{string::String, vec, vec::Vec};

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

/// A store has this format until it has a checkpoint or a packed run, so that the first release can share it for as long as is safe.
const FIRST_FORMAT: u64 = 1;
/// It adds timelines and runs, whose content the first release would collect as garbage.
const NEWEST_FORMAT: u64 = 2;

const MARKER_BYTES: usize = 4096;

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u64,
    hash: HashFunction,
}

impl Marker {
    fn encode(&self) -> String {
        json::to_string(self) + "\n"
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
    Ok(read(cx).await?.map(|marker| marker.hash))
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
    let known = NEWEST_FORMAT;
    match (serde_json::from_slice(&bytes), serde_json::from_slice(&bytes)) {
        (Ok(Version { format }), _) if format > known => Err(Error::NewerFormat { found: format, known }),
        (_, Ok(marker @ Marker { format: FIRST_FORMAT.., .. })) => Ok(Some(marker)),
        _ => Err(Error::DamagedMarker),
    }
}

/// Makes the store one that may have timelines and packed runs, durably.
pub async fn allow_timelines(cx: &Context, writing: &Writing) -> Result<()> {
    if read(cx).await?.is_none_or(|marker| marker.format < NEWEST_FORMAT) {
        let text = Marker { format: NEWEST_FORMAT, hash: writing.hash }.encode();
        super::replace_file(cx, writing, layout::marker(), text.into()).await?;
    }
    let sync = Change::Sync { places: vec![layout::own()] };
    Ok(cx
        .apply([sync.clone(), make_directory(layout::timelines()), make_directory(layout::runs()), sync])
        .await?)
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

/// Creates what the store lacks, and returns its hash function.
pub async fn prepare(cx: &Context) -> Result<HashFunction> {
    let known = check(cx).await?;
    let prepared = &cx.caches().is_store_prepared;
    if let Some(hash) = known
        && prepared.get()
    {
        return Ok(hash);
    }
    // Whoever made these may have died before syncing them, so each process syncs them once.
    let directories =
        [layout::root(), layout::stage(), layout::own(), layout::locks(), layout::packs(), layout::stashes()];
    let mut changes: Vec<_> = directories.into_iter().map(make_directory).collect();
    changes.push(Change::Sync { places: vec![layout::root(), layout::own()] });
    cx.apply(changes).await?;
    let hash = match known {
        Some(hash) => hash,
        None => write_marker(cx).await?,
    };
    prepared.set(true);
    Ok(hash)
}

async fn write_marker(cx: &Context) -> Result<HashFunction> {
    // Readers of a store on a read-only disk can only lock files that exist.
    for lock in Lock::ALL {
        lock.within(cx, LockMode::Shared, core::time::Duration::ZERO).await?;
    }
    let _staging = Lock::Store.shared(cx).await?;
    let hash = if has_blobs(cx).await? { HashFunction::Sha256 } else { cx.settings().hash };
    let staged = layout::staging_file(cx);
    let text = Marker { format: FIRST_FORMAT, hash }.encode();
    let written = cx.apply([
        Change::Create { place: staged.clone(), mode: FILE_MODE, bytes: text.into() },
        Change::Sync { places: vec![staged.clone()] },
        Change::Rename { from: staged.clone(), to: layout::marker() },
    ]);
    match written.await {
        Ok(()) => {}
        Err(error) => {
            cx.discard([staged]).await;
            // If another process was first, its choice stands.
            if error != IoError::AlreadyExists {
                return Err(error.into());
            }
        }
    }
    cx.apply([Change::Sync { places: vec![layout::own()] }]).await?;
    check(cx).await?.ok_or(Error::DamagedMarker)
}

/// Replaces a marker that cannot be read. Either function gives a valid store, so a sample of the blobs decides.
pub async fn mend_marker(cx: &Context, sample: Option<HashFunction>) -> Result<()> {
    let format = if cx.inspect(&layout::timelines()).await?.is_some() { NEWEST_FORMAT } else { FIRST_FORMAT };
    let text = Marker { format, hash: sample.unwrap_or(cx.settings().hash) }.encode();
    cx.apply([make_directory(layout::stage()), make_directory(layout::locks())]).await?;
    let writing = Writing { hash: cx.settings().hash, _lock: Lock::Store.shared(cx).await? };
    Ok(super::replace_file(cx, &writing, layout::marker(), text.into()).await?)
}

/// Blobs without a marker were written by fjs.
async fn has_blobs(cx: &Context) -> Result<bool> {
    Ok(cx.names(&layout::root()).await?.iter().any(|name| layout::is_shard(name)))
}
