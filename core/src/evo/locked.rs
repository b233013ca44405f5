//! Changing the revisions, and the index with them.

use alloc::{collections::BTreeSet, vec::Vec};

use bytes::Bytes;

use super::{
    Extent, Index,
    log::{HEADER_BYTES, record},
};
use crate::{
    engine::{
        effect::{Change, IoError, IoResult},
        error::Result,
        hash::Hash,
        task::{Context, Held},
    },
    store::{Lock, Writing, layout, loose},
};

/// The index with its lock held: no process changes any subject's heads meanwhile.
pub struct LockedIndex<'a> {
    _lock: Held,
    pub index: Index,
    writing: &'a Writing,
}

impl<'a> LockedIndex<'a> {
    pub async fn open(cx: &Context, writing: &'a Writing) -> Result<Self> {
        let index = Index::take_turn(cx).await?;
        let lock = Lock::Evo.exclusive(cx).await?;
        index.catch_up(index.trusts_log(writing.hash), Extent::Recent).await?;
        index.summarize_if_due().await;
        Ok(Self { _lock: lock, index, writing })
    }

    /// Looks for blobs that came or went behind the index's back.
    pub async fn rescan(&self) -> Result<()> {
        self.index.catch_up(false, Extent::Whole).await
    }

    /// Forgets everything, and reads every blob again.
    pub async fn rebuild(&self) -> Result<()> {
        self.void_log().await?;
        self.index.state.mirror.take();
        self.rescan().await
    }

    /// Stores blobs, and indexes the revisions among them.
    pub async fn add(&self, blobs: Vec<(Hash, Bytes)>) -> Result<()> {
        let (cx, records) =
            (&self.index.cx, Vec::from_iter(blobs.iter().map(|(hash, bytes)| record(*hash, bytes))));
        if !matches!(&records[..], [only] if self.index.state.mirror.borrow().can_place(only)) {
            self.read_whole().await?;
        }
        self.void_log().await?;
        loose::add_all(cx, self.writing, blobs.iter().cloned()).await?;
        let changes = {
            let mut mirror = self.index.state.mirror.borrow_mut();
            let offset = HEADER_BYTES as u64 + mirror.length;
            let records = mirror.append(records);
            let write = |offset, bytes| Change::Write {
                place: layout::evo_index(),
                offset,
                pieces: Vec::from([bytes]),
            };
            [write(offset, records), write(0, mirror.header())]
        };
        // The blobs are durable. If this fails or is lost, the header stays void and a scan finds them.
        let _ = cx.shielded().apply(changes).await;
        Ok(())
    }

    pub async fn remove(&self, hashes: &[Hash]) -> Result<()> {
        self.read_whole().await?;
        self.void_log().await?;
        loose::remove(&self.index.cx, hashes).await?;
        let gone = BTreeSet::from_iter(hashes);
        let _ = self.index.rewrite_log(self.index.rebuild(|other| !gone.contains(&other), Vec::new())).await;
        Ok(())
    }

    async fn read_whole(&self) -> Result<()> {
        let is_abridged = self.index.state.mirror.borrow().is_abridged;
        if is_abridged { self.index.catch_up(true, Extent::Whole).await } else { Ok(()) }
    }

    async fn void_log(&self) -> IoResult<()> {
        let (place, cx) = (layout::evo_index(), &self.index.cx);
        let void = Change::Write {
            place: place.clone(),
            offset: 0,
            pieces: Vec::from([Bytes::from_static(&[0; HEADER_BYTES])]),
        };
        match cx.apply([void, Change::Sync { places: Vec::from([place]) }]).await {
            // No log vouches for anything.
            Err(IoError::NotFound | IoError::WrongKind) => Ok(()),
            outcome => outcome,
        }
    }
}
