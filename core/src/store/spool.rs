//! A stream that is written to a plain file as it comes. That needs none of the store's locks, and loses nothing to a kill.
//!
//! Each has a directory of its own. Its writer and its readers share a lock on it, so that it is removed only when unused.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{layout::FILE_MODE, make_directory};
use crate::engine::{
    effect::{Base, Change, IoError, IoResult, LockMode, Place},
    limits::MIB,
    task::{Context, Held, Window},
};

/// Syncing as it goes leaves little to wait for at the end.
const SYNC_BYTES: u64 = 64 * MIB as u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Spool(pub Place);

impl Spool {
    /// `None` if it is held the other way.
    pub async fn lock(&self, cx: &Context, mode: LockMode) -> IoResult<Option<Held>> {
        // A driver locks files in the store, and directories elsewhere.
        cx.try_lock(&if self.0.base == Base::Store { self.0.child("lock") } else { self.0.clone() }, mode)
            .await
    }

    /// Makes it, with one empty file.
    pub async fn create(&self, cx: &Context, name: &str) -> IoResult<SpoolWriter> {
        let file = self.0.child(name);
        let create = Change::Create { place: file.clone(), mode: FILE_MODE, bytes: Bytes::new() };
        cx.apply([make_directory(self.0.parent()), make_directory(self.0.clone()), create]).await?;
        let lock = self.lock(cx, LockMode::Shared).await?.ok_or(IoError::Busy)?;
        let (writing, syncing) = (Window::of_width(1), Window::of_width(1));
        Ok(SpoolWriter { cx: cx.clone(), file, length: 0, writing, syncing, _lock: lock })
    }

    /// Does nothing if it is in use.
    pub async fn remove(&self, cx: &Context) -> IoResult<()> {
        let Some(_lock) = self.lock(cx, LockMode::Exclusive).await? else { return Ok(()) };
        let files =
            cx.names(&self.0).await?.into_iter().map(|name| Change::Remove { place: self.0.child(name) });
        match cx.apply(Vec::from_iter(files.chain([Change::RemoveDirectory { place: self.0.clone() }]))).await
        {
            // A reader has made its lock anew. Upkeep clears that.
            Err(IoError::NotEmpty) => Ok(()),
            removed => removed,
        }
    }
}

pub struct SpoolWriter {
    cx: Context,
    pub file: Place,
    /// With what is still being written.
    pub length: u64,
    /// One write at a time, so that a kill leaves no hole.
    writing: Window<(), ()>,
    syncing: Window<(), ()>,
    _lock: Held,
}

impl SpoolWriter {
    /// A failure may show only at the next call.
    pub async fn append(&mut self, piece: Bytes) -> IoResult<()> {
        self.writing.finish().await?;
        let (offset, end) = (self.length, self.length + piece.len() as u64);
        if end / SYNC_BYTES > offset / SYNC_BYTES {
            self.syncing.finish().await?;
            self.syncing.push((), self.cx.apply([Change::Sync { places: Vec::from([self.file.clone()]) }]));
        }
        let write = Change::Write { place: self.file.clone(), offset, pieces: Vec::from([piece]) };
        self.writing.push((), self.cx.apply([write]));
        self.length = end;
        Ok(())
    }

    /// All of it is then in the file, though perhaps not durable.
    pub async fn flush(&mut self) -> IoResult<()> {
        self.writing.finish().await?;
        self.syncing.finish().await
    }
}
