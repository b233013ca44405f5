//! Grouping new objects into blocks, which workers compress.

use alloc::vec::Vec;

use bytes::Bytes;
use hashbrown::HashTable;

use super::{
    Packs,
    format::{Compression, Frame, Object, Role, encode_block},
    segment::KEY_BYTES,
};
use crate::engine::{effect::IoResult, hash::Hash, limits::KIB, task::Window};

/// The index on disk is asked about this much at a time.
const CANDIDATES: usize = 1024;
const CANDIDATE_BYTES: usize = 512 * KIB;

/// As many as fill a table of 25 MiB. Of two equal files with more others between them, both are stored, until a
/// vacuum.
const REMEMBERED_OBJECTS: usize = 900_000;

/// The objects of a block that is yet to be compressed.
#[derive(Debug, Default)]
pub struct OpenBlock {
    pub hashes: Vec<Hash>,
    objects: Vec<Object>,
    pub bytes: usize,
}

impl OpenBlock {
    pub fn push(&mut self, hash: Hash, object: Object) {
        self.bytes += 4 + object.bytes.len();
        self.hashes.push(hash);
        self.objects.push(object);
    }
}

/// A compressed block, with the names of its objects.
pub struct MadeBlock {
    pub hashes: Vec<Hash>,
    pub frame: Frame,
    pub stored: Bytes,
}

pub struct BlockMaker {
    pub packs: Packs,
    /// Objects that the packs may have already.
    candidates: Vec<(Role, Hash, Object)>,
    candidate_bytes: usize,
    taken: HashTable<[u8; KEY_BYTES]>,
    open: [OpenBlock; 2],
    compressing: Window<(), MadeBlock>,
}

impl BlockMaker {
    pub fn new(packs: &Packs) -> Self {
        let (candidates, candidate_bytes, taken, open) = Default::default();
        Self {
            packs: packs.clone(),
            candidates,
            candidate_bytes,
            taken,
            open,
            compressing: Window::new(&packs.cx),
        }
    }

    /// Takes an object unless the packs have it.
    pub async fn offer(&mut self, role: Role, hash: Hash, object: Object) -> IoResult<()> {
        self.candidate_bytes += object.bytes.len();
        self.candidates.push((role, hash, object));
        let is_enough = self.candidates.len() >= CANDIDATES || self.candidate_bytes >= CANDIDATE_BYTES;
        if is_enough { self.sift().await } else { Ok(()) }
    }

    async fn sift(&mut self) -> IoResult<()> {
        let candidates = core::mem::take(&mut self.candidates);
        self.candidate_bytes = 0;
        let are_held = self.packs.hold(&Vec::from_iter(candidates.iter().map(|(_, hash, _)| *hash))).await?;
        for ((role, hash, object), is_held) in candidates.into_iter().zip(are_held) {
            if !is_held {
                self.push(role, hash, object);
            }
        }
        Ok(())
    }

    /// Takes an object unless it has before.
    pub fn push(&mut self, role: Role, hash: Hash, object: Object) {
        let slot = |key: &[u8; KEY_BYTES]| key.first_chunk().copied().map_or(0, u64::from_le_bytes);
        let key = hash.prefix();
        if self.taken.find(slot(&key), |taken| *taken == key).is_some() {
            return;
        }
        if self.taken.len() >= REMEMBERED_OBJECTS {
            self.taken.clear();
        }
        self.taken.insert_unique(slot(&key), key, slot);
        let block = &mut self.open[role as usize];
        block.push(hash, object);
        if block.bytes >= role.block_bytes() {
            let full = core::mem::take(block);
            self.compress(full, Compression::Quick);
        }
    }

    pub fn compress(&mut self, block: OpenBlock, compression: Compression) {
        let compressed = self.packs.cx.compute(move || {
            let (frame, stored) = encode_block(&block.objects, compression);
            MadeBlock { hashes: block.hashes, frame, stored }
        });
        self.compressing.push((), compressed);
    }

    /// The oldest block, while the window is full.
    pub async fn surplus(&mut self) -> IoResult<Option<MadeBlock>> {
        if self.compressing.has_room() { Ok(None) } else { self.oldest().await }
    }

    /// The blocks that are left, one by one.
    pub async fn drain(&mut self) -> IoResult<Option<MadeBlock>> {
        self.sift().await?;
        for block in core::mem::take(&mut self.open).into_iter().filter(|block| !block.hashes.is_empty()) {
            self.compress(block, Compression::Quick);
        }
        self.oldest().await
    }

    async fn oldest(&mut self) -> IoResult<Option<MadeBlock>> {
        Ok(self.compressing.next().await?.map(|((), block)| block))
    }
}
