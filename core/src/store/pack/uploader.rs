//! Putting objects into new packs on the remote. Each is visible as soon as it is whole, so an
//! interrupted push is not sent again.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{
    Packs, Sink,
    blocks::{BlockMaker, MadeBlock},
    format::Index,
    pack_file,
};
use crate::engine::{
    effect::{Base, Change, IoResult},
    hash::Hash,
    limits::MIB,
    task::Window,
};

/// A pack waits in memory until it is sent, in one request.
const PACK_TARGET_BYTES: u64 = 16 * MIB as u64;
const PACK_TARGET_OBJECTS: usize = 256 * 1024;
const UPLOADS_AT_ONCE: usize = 4;

pub struct Uploader {
    blocks: BlockMaker,
    index: Index,
    pieces: Vec<Bytes>,
    uploads: Window<(), ()>,
    sent_bytes: u64,
}

impl Uploader {
    pub fn new(remote: &Packs) -> Self {
        let (index, pieces, sent_bytes) = Default::default();
        Self {
            blocks: BlockMaker::new(remote),
            index,
            pieces,
            uploads: Window::of_width(UPLOADS_AT_ONCE),
            sent_bytes,
        }
    }

    /// Closes the pack, so that what follows shares none with what came before.
    pub async fn flush(&mut self) -> IoResult<()> {
        self.append_all().await?;
        self.send().await
    }

    /// Returns the bytes that were sent.
    pub async fn finish(mut self) -> IoResult<u64> {
        self.flush().await?;
        self.uploads.finish().await.map(|()| self.sent_bytes)
    }

    async fn send(&mut self) -> IoResult<()> {
        let (index, mut pieces) = (core::mem::take(&mut self.index), core::mem::take(&mut self.pieces));
        if pieces.is_empty() {
            return Ok(());
        }
        let encoded = index.encode();
        let place = pack_file(Base::Remote, Hash::of(&encoded));
        self.sent_bytes += index.end() + encoded.len() as u64;
        pieces.push(encoded.into());
        self.uploads.admit((), self.blocks.packs.cx.apply([Change::Put { place, pieces }])).await.map(drop)
    }
}

impl Sink for Uploader {
    fn blocks(&mut self) -> &mut BlockMaker {
        &mut self.blocks
    }

    fn packs(&self) -> &Packs {
        &self.blocks.packs
    }

    async fn append(&mut self, MadeBlock { hashes, frame, stored }: MadeBlock) -> IoResult<()> {
        self.index.push(frame, hashes);
        self.pieces.push(stored);
        if self.index.end() < PACK_TARGET_BYTES && self.index.objects.len() < PACK_TARGET_OBJECTS {
            Ok(())
        } else {
            self.send().await
        }
    }
}
