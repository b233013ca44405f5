//! Putting objects into new packs. None is visible until all are committed.

use alloc::vec::Vec;

use bytes::Bytes;
use hashbrown::HashTable;

use super::{
    Packs,
    catalog::{pack_file, table_key},
    format::{BLOCK_TARGET_BYTES, Frame, Index, Object, encode_block},
    sink::Sink,
};
use crate::{
    effect::{Base, Change, Compute, IoError, IoResult, Piece, Place},
    hash::Hash,
    limits::MIB,
    store::{Writing, layout},
    task::{Context, Window},
};

/// A pack is closed at this size: small enough to rewrite cheaply when part of it dies.
const PACK_TARGET_BYTES: u64 = 32 * MIB as u64;
const PACK_TARGET_OBJECTS: usize = 256 * 1024;

/// What an object is for. Structure gets blocks of its own, so that walking it reads no content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Content,
    /// Trees, recipes and segments.
    Structure,
}

#[derive(Default)]
struct OpenBlock {
    hashes: Vec<Hash>,
    objects: Vec<Object>,
    bytes: usize,
}

/// Groups objects into blocks and has workers compress them.
pub struct BlockMaker {
    cx: Context,
    open: [OpenBlock; 2],
    compressing: Window<Vec<Hash>, (Frame, Bytes)>,
}

/// A compressed block, with the names of its objects.
pub type MadeBlock = (Vec<Hash>, (Frame, Bytes));

impl BlockMaker {
    pub fn new(cx: &Context) -> Self {
        Self { cx: cx.clone(), open: Default::default(), compressing: Window::new(cx) }
    }

    /// Returns an earlier block whenever the window is full.
    pub async fn push(&mut self, role: Role, hash: Hash, object: Object) -> IoResult<Option<MadeBlock>> {
        let block = &mut self.open[role as usize];
        block.bytes += 4 + object.bytes.len();
        block.hashes.push(hash);
        block.objects.push(object);
        if block.bytes < BLOCK_TARGET_BYTES {
            return Ok(None);
        }
        let OpenBlock { hashes, objects, .. } = core::mem::take(block);
        self.compressing.admit(hashes, self.cx.compute(Compress { objects })).await
    }

    /// The blocks that are left, one by one.
    pub async fn drain(&mut self) -> IoResult<Option<MadeBlock>> {
        for block in self.open.iter_mut().filter(|block| !block.objects.is_empty()) {
            let OpenBlock { hashes, objects, .. } = core::mem::take(block);
            self.compressing.push(hashes, self.cx.compute(Compress { objects }));
        }
        self.compressing.next().await
    }
}

#[derive(Debug)]
struct Compress {
    objects: Vec<Object>,
}

impl Compute for Compress {
    type Output = (Frame, Bytes);

    fn run(self, _: Vec<IoResult<Piece>>) -> Self::Output {
        encode_block(&self.objects)
    }
}

/// A set of hashes. Each is its own key, so equal insertions give an equal order.
#[derive(Default)]
pub struct HashSet(HashTable<Hash>);

impl HashSet {
    pub fn contains(&self, hash: Hash) -> bool {
        self.0.find(table_key(&hash), |held| *held == hash).is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = Hash> {
        self.0.iter().copied()
    }

    /// Returns whether `hash` is new.
    pub fn insert(&mut self, hash: Hash) -> bool {
        let is_new = !self.contains(hash);
        if is_new {
            self.0.insert_unique(table_key(&hash), hash, table_key);
        }
        is_new
    }
}

pub struct Written<T> {
    pub value: T,
    /// What the store grew by.
    pub stored_bytes: u64,
    pub packs: Vec<Hash>,
}

pub struct PackWriter<'a> {
    cx: Context,
    packs: Packs,
    _writing: &'a Writing,
    written: HashSet,
    blocks: BlockMaker,
    open: Option<(Place, Index)>,
    /// Every staging file, and the name of its pack once that is closed.
    staged: Vec<(Place, Option<Hash>)>,
    writes: Window<(), ()>,
    syncs: Window<(), ()>,
    stored_bytes: u64,
}

impl<'a> PackWriter<'a> {
    /// Runs `fill`, then makes what it wrote durable and visible. On failure nothing is left.
    pub async fn run<T, E: From<IoError>>(
        packs: &Packs,
        writing: &'a Writing,
        fill: impl AsyncFnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Written<T>, E> {
        let cx = &packs.cx;
        let mut writer = Self {
            cx: cx.clone(),
            packs: packs.clone(),
            _writing: writing,
            written: HashSet::default(),
            blocks: BlockMaker::new(cx),
            open: None,
            staged: Vec::new(),
            // Writes to one file take turns in the kernel, and those that wait spin.
            writes: Window::of_width(2),
            syncs: Window::of_width(4),
            stored_bytes: 0,
        };
        let outcome = async {
            let value = fill(&mut writer).await?;
            writer.commit().await?;
            let packs = writer.staged.iter().filter_map(|(_, name)| *name).collect();
            Ok(Written { value, stored_bytes: writer.stored_bytes, packs })
        };
        let outcome = outcome.await;
        if outcome.is_err() {
            cx.discard(writer.staged.into_iter().map(|(place, _)| place)).await;
        }
        outcome
    }

    async fn append(&mut self, (hashes, (frame, stored)): MadeBlock) -> IoResult<()> {
        let (place, mut index) = match self.open.take() {
            Some(open) => open,
            None => {
                let place = layout::staging_file(&self.cx);
                self.staged.push((place.clone(), None));
                let create =
                    Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes: Bytes::new() };
                self.cx.apply([create]).await?;
                (place, Index::default())
            }
        };
        let write = Change::Write { place: place.clone(), offset: index.end(), pieces: Vec::from([stored]) };
        self.writes.admit((), self.cx.apply([write])).await?;
        index.push(frame, hashes);
        if index.end() < PACK_TARGET_BYTES && index.objects.len() < PACK_TARGET_OBJECTS {
            self.open = Some((place, index));
            return Ok(());
        }
        self.close(place, &index).await
    }

    /// Writes the index, and starts a sync that overlaps with the next pack.
    async fn close(&mut self, place: Place, index: &Index) -> IoResult<()> {
        self.writes.finish().await?;
        let encoded = index.encode();
        let name = Hash::of(&encoded);
        if !self.packs.catalog().packs().iter().any(|pack| pack.name == name) {
            self.stored_bytes += index.end() + encoded.len() as u64;
        }
        if let Some((_, staged)) = self.staged.last_mut() {
            *staged = Some(name);
        }
        let write =
            Change::Write { place: place.clone(), offset: index.end(), pieces: Vec::from([encoded.into()]) };
        let sync = self.cx.apply([write, Change::Sync { places: Vec::from([place]) }]);
        self.syncs.admit((), sync).await.map(drop)
    }

    async fn commit(&mut self) -> IoResult<()> {
        while let Some(block) = self.blocks.drain().await? {
            self.append(block).await?;
        }
        if let Some((place, index)) = self.open.take() {
            self.close(place, &index).await?;
        }
        self.syncs.finish().await?;
        let mut changes = Vec::new();
        for (from, name) in self.staged.iter().filter_map(|(place, name)| Some((place.clone(), (*name)?))) {
            // Equal content makes an equal pack, which then mends a damaged one in place.
            changes.push(Change::Replace { from, to: pack_file(Base::Store, name) });
            let catalog = self.packs.catalog();
            let notes = catalog.set_aside.iter().filter(|block| block.pack == name);
            changes.extend(notes.map(|block| Change::Remove { place: block.damage_note() }));
        }
        // Even with nothing new: the packs that were reused may be from a writer that died before its sync.
        changes.push(Change::Sync { places: Vec::from([layout::packs()]) });
        self.cx.apply(changes).await
    }
}

impl Sink for PackWriter<'_> {
    fn packs(&self) -> &Packs {
        &self.packs
    }

    async fn copy(&mut self, role: Role, hash: Hash, object: Object) -> IoResult<()> {
        if self.written.insert(hash)
            && let Some(block) = self.blocks.push(role, hash, object).await?
        {
            self.append(block).await?;
        }
        Ok(())
    }
}
