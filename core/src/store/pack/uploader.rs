//! Putting objects into new packs on a remote.

use alloc::{collections::BTreeMap, rc::Rc, vec::Vec};

use bytes::Bytes;

use super::{
    Object, Pack, PackFile, Packs, Role, Sink,
    blocks::{BlockMaker, MadeBlock},
    catalog::Catalog,
    format::{Index, encode_salt},
};
use crate::{
    engine::{effect::IoResult, hash::Hash, limits::MIB, task::Window},
    store::storage::{REQUESTS_AT_ONCE, Storage},
};

/// A pack waits in memory until it is sent, in one request.
const PACK_TARGET_BYTES: u64 = 16 * MIB as u64;
const PACK_TARGET_OBJECTS: usize = 256 * 1024;
const BYTES_IN_FLIGHT: u64 = 4 * PACK_TARGET_BYTES;

pub struct Uploader {
    storage: Storage,
    blocks: BlockMaker,
    index: Index,
    pieces: Vec<Bytes>,
    /// Each with its size.
    uploads: Window<u64, ()>,
    bytes_in_flight: u64,
    /// The packs there that may be relied on, and those that this has closed.
    usable: Catalog,
    /// Every object that [`Sink::put`] was given, sent or not.
    pub offered: Vec<Hash>,
    pub sent_packs: usize,
    pub sent_bytes: u64,
}

impl Uploader {
    pub fn new(source: &Packs, storage: Storage, usable: Vec<Rc<Pack>>) -> Self {
        let (index, pieces, bytes_in_flight, offered, sent_packs, sent_bytes) = Default::default();
        Self {
            storage,
            blocks: BlockMaker::new(source),
            index,
            pieces,
            uploads: Window::of_width(REQUESTS_AT_ONCE),
            bytes_in_flight,
            usable: Catalog::new(usable),
            offered,
            sent_packs,
            sent_bytes,
        }
    }

    pub fn rely_on(&mut self, pack: Rc<Pack>) {
        self.usable.add(pack);
    }

    pub fn holds(&self, hash: Hash) -> bool {
        self.usable.pack_with(hash).is_some()
    }

    /// Packs that hold all of `objects` once the uploads are done, or else an object that none holds. Flush first.
    pub fn packs_with(&self, objects: impl IntoIterator<Item = Hash>) -> Result<Vec<Rc<Pack>>, Hash> {
        let mut packs = BTreeMap::new();
        for hash in objects {
            let pack = self.usable.pack_with(hash).ok_or(hash)?;
            packs.entry(pack.file.name).or_insert_with(|| pack.clone());
        }
        Ok(packs.into_values().collect())
    }

    /// Closes the pack, so that what follows shares none with what came before.
    pub async fn flush(&mut self) -> IoResult<()> {
        self.append_all().await?;
        self.send().await
    }

    /// Waits until all is there.
    pub async fn finish(&mut self) -> IoResult<()> {
        self.flush().await?;
        self.bytes_in_flight = 0;
        self.uploads.finish().await
    }

    async fn send(&mut self) -> IoResult<()> {
        let (mut index, mut pieces) = (core::mem::take(&mut self.index), core::mem::take(&mut self.pieces));
        if pieces.is_empty() {
            return Ok(());
        }
        // A request to delete a pack may arrive at any later time, and must not hit the same content sent again.
        let (frame, salt) = encode_salt(self.storage.cx.random_name().as_bytes());
        index.push(frame, []);
        let encoded = index.encode();
        let file =
            PackFile { name: Hash::of(&encoded), size: index.end() + encoded.len() as u64, modified: 0 };
        let pack = Pack { base: self.storage.base, file, index };
        pieces.extend([salt, encoded.into()]);
        let put = self.storage.prepare_put(pack.place(), pieces).await?;
        self.uploads.push(file.size, self.storage.cx.apply([put]));
        self.usable.add(pack.into());
        self.sent_packs += 1;
        self.sent_bytes += file.size;
        self.bytes_in_flight += file.size;
        while (self.bytes_in_flight >= BYTES_IN_FLIGHT || !self.uploads.has_room())
            && let Some((size, ())) = self.uploads.next().await?
        {
            self.bytes_in_flight -= size;
        }
        Ok(())
    }
}

impl Sink for Uploader {
    fn blocks(&mut self) -> &mut BlockMaker {
        &mut self.blocks
    }

    fn packs(&self) -> &Packs {
        &self.blocks.packs
    }

    async fn put(&mut self, role: Role, hash: Hash, object: Object) -> IoResult<()> {
        self.offered.push(hash);
        if self.holds(hash) { Ok(()) } else { self.copy(role, hash, object).await }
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
