//! Packs' own indexes: reading them, and looking objects up in several at once.

use alloc::{collections::BTreeMap, format, rc::Rc, vec::Vec};

use hashbrown::HashTable;

use super::format::{Block, Frame, Index};
use crate::{
    engine::{
        effect::{Base, IoError, IoResult, Place, only},
        hash::Hash,
        limits::KIB,
        task::Window,
    },
    store::{layout, storage::Storage},
};

/// This much of a pack's end is read first. It holds the whole index of a small one.
const TAIL_BYTES: usize = 4 * KIB;
const TAILS_AT_ONCE: usize = 256;

pub fn pack_directory(base: Base) -> Place {
    if base == Base::Store { layout::packs() } else { Place::at(base).child("packs") }
}

pub fn pack_file(base: Base, name: Hash) -> Place {
    pack_directory(base).child(format!("{name}.pack"))
}

/// A pack as a listing shows it. What was learned of it holds for as long as this is the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct PackFile {
    pub name: Hash,
    pub size: u64,
    pub modified: i64,
}

#[derive(Debug)]
pub struct Pack {
    /// The store, or the remote.
    pub base: Base,
    pub file: PackFile,
    pub index: Index,
}

impl Pack {
    /// From its index alone, if that is the one which `name` is the hash of.
    pub fn decode(base: Base, name: Hash, encoded: &[u8]) -> Option<Self> {
        let index = Index::decode(name, encoded)?;
        Some(Self {
            base,
            file: PackFile { name, size: index.end() + encoded.len() as u64, modified: 0 },
            index,
        })
    }

    pub fn place(&self) -> Place {
        pack_file(self.base, self.file.name)
    }

    pub fn blocks(&self) -> impl Iterator<Item = (StoredBlock, &[Hash])> {
        (0..).zip(&self.index.blocks).map(|(number, block @ &Block { offset, frame, .. })| {
            let (id, objects) =
                (BlockId { base: self.base, pack: self.file.name, number }, self.index.objects_of(block));
            (StoredBlock { id, offset, frame, objects: objects.len() as u32 }, objects)
        })
    }
}

/// One block of one pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockId {
    pub base: Base,
    pub pack: Hash,
    pub number: u32,
}

impl BlockId {
    /// An empty file beside the pack, which sets the block aside: what it holds is stored afresh.
    pub fn damage_note(self) -> Place {
        layout::packs().child(format!("{}.{}.damaged", self.pack, self.number))
    }
}

/// All that it takes to read a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct StoredBlock {
    pub id: BlockId,
    pub offset: u64,
    pub frame: Frame,
    pub objects: u32,
}

impl StoredBlock {
    pub fn span(&self) -> crate::engine::effect::Span {
        pack_file(self.id.base, self.id.pack).span(self.offset, self.frame.stored_length as usize)
    }
}

/// Where one copy of an object lies. These sort in the order of the bytes on disk, the store's first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub block: Rc<StoredBlock>,
    pub position: u32,
}

impl Location {
    /// The object's size, if it is like the others in its block.
    pub fn plain_share(&self) -> u64 {
        u64::from(self.block.frame.plain_length / self.block.objects.max(1))
    }

    pub fn stored_share(&self) -> u64 {
        u64::from(self.block.frame.stored_length / self.block.objects.max(1))
    }
}

/// Packs whose index could not be read, with the I/O error if that was the cause.
pub type Unreadable = BTreeMap<Hash, Option<IoError>>;

#[derive(Clone, Copy)]
struct Slot {
    pack: u32,
    /// In the pack's index.
    object: u32,
    /// In the catalog's list.
    block: u32,
}

/// The indexes of some packs, in memory.
#[derive(Default)]
pub struct Catalog {
    packs: Vec<Rc<Pack>>,
    blocks: Vec<Rc<StoredBlock>>,
    /// Looked up, never iterated. An object with several copies has several entries.
    table: HashTable<Slot>,
}

fn table_key(hash: &Hash) -> u64 {
    u64::from_le_bytes(hash.prefix())
}

impl Catalog {
    /// It takes from `earlier` the indexes that it has read, and is that one if nothing has changed.
    pub async fn of(
        storage: &Storage,
        files: &[PackFile],
        earlier: &Rc<Self>,
        unreadable: &mut Unreadable,
    ) -> IoResult<Rc<Self>> {
        if earlier.packs.iter().map(|pack| &pack.file).eq(files) {
            return Ok(earlier.clone());
        }
        let known = BTreeMap::from_iter(earlier.packs.iter().map(|pack| (pack.file, pack)));
        let mut packs = Vec::from_iter(files.iter().filter_map(|file| known.get(file).copied().cloned()));
        let new = Vec::from_iter(files.iter().copied().filter(|file| !known.contains_key(file)));
        unreadable.extend(read_indexes(storage, &new, |pack| packs.push(Rc::new(pack))).await?);
        packs.sort_by_key(|pack| pack.file.name);
        Ok(Rc::new(Self::new(packs)))
    }

    pub fn new(packs: Vec<Rc<Pack>>) -> Self {
        let table = HashTable::with_capacity(packs.iter().map(|pack| pack.index.objects.len()).sum());
        let mut catalog = Self { packs: Vec::with_capacity(packs.len()), blocks: Vec::new(), table };
        for pack in packs {
            catalog.add(pack);
        }
        catalog
    }

    pub fn add(&mut self, pack: Rc<Pack>) {
        let Self { packs, blocks, table } = self;
        let (number, mut objects) = (packs.len() as u32, 0..);
        packs.push(pack.clone());
        for (block, hashes) in pack.blocks() {
            for (hash, object) in hashes.iter().zip(objects.by_ref()) {
                let slot = Slot { pack: number, object, block: blocks.len() as u32 };
                table.insert_unique(table_key(hash), slot, |slot| table_key(hash_at(packs, slot)));
            }
            blocks.push(Rc::new(block));
        }
    }

    pub fn packs(&self) -> &[Rc<Pack>] {
        &self.packs
    }

    pub fn object_count(&self) -> usize {
        self.table.len()
    }

    fn slots(&self, hash: Hash) -> impl Iterator<Item = &Slot> {
        self.table.iter_hash(table_key(&hash)).filter(move |slot| *hash_at(&self.packs, slot) == hash)
    }

    /// The earliest that has it.
    pub fn pack_with(&self, hash: Hash) -> Option<&Rc<Pack>> {
        self.slots(hash).map(|slot| slot.pack).min().map(|pack| &self.packs[pack as usize])
    }

    pub fn copies(&self, hash: Hash) -> impl Iterator<Item = Location> {
        self.slots(hash).map(|slot| {
            let block = self.blocks[slot.block as usize].clone();
            let first = self.packs[slot.pack as usize].index.blocks[block.id.number as usize].objects.start;
            Location { block, position: slot.object - first as u32 }
        })
    }
}

fn hash_at<'a>(packs: &'a [Rc<Pack>], slot: &Slot) -> &'a Hash {
    &packs[slot.pack as usize].index.objects[slot.object as usize]
}

/// Shows `visit` each pack whose index is sound, and returns the others.
pub async fn read_indexes(
    storage: &Storage,
    files: &[PackFile],
    mut visit: impl FnMut(Pack),
) -> IoResult<Unreadable> {
    let base = storage.base;
    let end = |file: &PackFile, length| {
        pack_file(base, file.name).span(file.size.saturating_sub(length as u64), length)
    };
    let (mut unreadable, mut long) = (Unreadable::new(), Vec::new());
    let mut take = |file: PackFile, index: IoResult<Option<Index>>| match index {
        Ok(Some(index)) => visit(Pack { base, file, index }),
        failed => _ = unreadable.insert(file.name, failed.err()),
    };
    for batch in files.chunks(TAILS_AT_ONCE) {
        let tails = storage.read(batch.iter().map(|file| end(file, TAIL_BYTES)).collect()).await?;
        for (file, tail) in batch.iter().zip(tails) {
            match tail.map(|tail| (Index::length(&tail.bytes), tail.bytes)) {
                Ok((Some(length), tail)) if length > tail.len() => long.push((*file, length)),
                Ok((Some(length), tail)) => {
                    take(*file, Ok(Index::decode(file.name, &tail[tail.len() - length..])))
                }
                failed => take(*file, failed.map(|_| None)),
            }
        }
    }
    let (mut window, mut long) = (Window::new(&storage.cx), long.into_iter());
    let mut start = || {
        let (file, length) = long.next()?;
        let decoding = storage.work(Vec::from([end(&file, length)]), move |pieces| {
            only(pieces).map(|tail| Index::decode(file.name, &tail.bytes))
        });
        Some((file, decoding))
    };
    while let Some((file, index)) = window.pull(&mut start).await? {
        take(file, index);
    }
    Ok(unreadable)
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
