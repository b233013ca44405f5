//! Which pack holds which object: the packs' indexes, merged in memory and kept current.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    rc::Rc,
    vec::Vec,
};
use core::cell::RefCell;

use hashbrown::HashTable;

use super::format::{Block, Index, TRAILER_BYTES};
use crate::{
    effect::{Base, Compute, IoError, IoResult, Piece, Place, Span, ask},
    hash::Hash,
    store::layout,
    task::{Context, Turns, Window},
};

#[derive(Debug)]
pub struct Pack {
    /// The store, or the remote.
    pub base: Base,
    pub name: Hash,
    pub size: u64,
    pub index: Index,
}

pub fn pack_directory(base: Base) -> Place {
    if base == Base::Store { layout::packs() } else { Place::at(base).child("packs") }
}

pub fn pack_file(base: Base, name: Hash) -> Place {
    pack_directory(base).child(format!("{name}.pack"))
}

impl Pack {
    pub fn file(&self) -> Place {
        pack_file(self.base, self.name)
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

/// Where one copy of an object lies. These sort in the order of the bytes on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pack: u32,
    block: u32,
    object: u32,
}

impl Location {
    pub fn shares_block_with(self, other: Self) -> bool {
        (self.pack, self.block) == (other.pack, other.block)
    }
}

#[derive(Default)]
pub struct Catalog {
    packs: Vec<Rc<Pack>>,
    /// Looked up, never iterated. An object with several copies has several entries.
    table: HashTable<Location>,
    pub set_aside: BTreeSet<BlockId>,
    /// Packs whose index could not be read, with the I/O error if that was the cause.
    pub unreadable: BTreeMap<Hash, Option<IoError>>,
}

pub fn table_key(hash: &Hash) -> u64 {
    u64::from_le_bytes(*hash.0.first_chunk().expect("a hash is longer than a key"))
}

impl Catalog {
    pub fn packs(&self) -> &[Rc<Pack>] {
        &self.packs
    }

    pub fn copies(&self, hash: Hash) -> impl Iterator<Item = Location> {
        self.table.iter_hash(table_key(&hash)).copied().filter(move |at| hash_at(&self.packs, *at) == &hash)
    }

    /// Whether there is a copy that is not known to be damaged.
    pub fn holds(&self, hash: Hash) -> bool {
        self.copies(hash).any(|at| !self.is_set_aside(at))
    }

    pub fn is_set_aside(&self, at: Location) -> bool {
        !self.set_aside.is_empty() && self.set_aside.contains(&self.block_id(at))
    }

    pub fn block_id(&self, at: Location) -> BlockId {
        let pack = &self.packs[at.pack as usize];
        BlockId { base: pack.base, pack: pack.name, number: at.block }
    }

    /// The block at a location, and the object's position in it.
    pub fn block(&self, at: Location) -> (&Block, usize) {
        let block = &self.packs[at.pack as usize].index.blocks[at.block as usize];
        (block, at.object as usize - block.objects.start)
    }

    /// One catalog of both, which prefers the copies of `self`.
    pub fn joined(&self, other: &Self) -> Self {
        let mut joined = Self { set_aside: self.set_aside.clone(), ..Self::default() };
        self.packs.iter().chain(&other.packs).for_each(|pack| joined.insert(pack.clone()));
        joined
    }

    fn insert(&mut self, pack: Rc<Pack>) {
        let number = self.packs.len() as u32;
        self.packs.push(pack.clone());
        let rehash = |at: &Location| table_key(hash_at(&self.packs, *at));
        self.table.reserve(pack.index.objects.len(), rehash);
        for (block, Block { objects, .. }) in (0..).zip(&pack.index.blocks) {
            for object in objects.clone() {
                let at = Location { pack: number, block, object: object as u32 };
                self.table.insert_unique(table_key(&pack.index.objects[object]), at, rehash);
            }
        }
    }

    /// Forgets the packs that are gone, and returns those of `present` that are new.
    fn reconcile(&mut self, mut present: BTreeSet<Hash>) -> Vec<Hash> {
        let kept: Vec<_> = self.packs.iter().filter(|pack| present.remove(&pack.name)).cloned().collect();
        if kept.len() < self.packs.len() {
            (self.packs, self.table) = Default::default();
            kept.into_iter().for_each(|pack| self.insert(pack));
        }
        present.into_iter().collect()
    }
}

fn hash_at(packs: &[Rc<Pack>], at: Location) -> &Hash {
    &packs[at.pack as usize].index.objects[at.object as usize]
}

/// The engine's one catalog.
#[derive(Default)]
pub struct Shared {
    pub catalog: RefCell<Catalog>,
    pub refreshing: Turns,
}

impl Shared {
    /// Catches up with what other processes have added and removed. The caller holds the store's
    /// lock, so no location that is in use goes stale.
    pub async fn refresh(&self, cx: &Context, base: Base) -> IoResult<()> {
        let _turn = cx.take_turn(&self.refreshing).await?;
        let (mut present, mut set_aside) = (BTreeSet::new(), BTreeSet::new());
        for file in cx.names(&pack_directory(base)).await? {
            match parse_file_name(&file) {
                Some((pack, None)) => _ = present.insert(pack),
                Some((pack, Some(number))) => _ = set_aside.insert(BlockId { base, pack, number }),
                None => {}
            }
        }
        let new = self.catalog.borrow_mut().reconcile(present);
        let mut unreadable = BTreeMap::new();
        let mut loading = Window::new(cx);
        let mut spans = index_spans(cx, base, &new, &mut unreadable).await?.into_iter();
        let mut start =
            || spans.next().map(|(name, span)| (name, cx.work(Vec::from([span]), ReadIndex { base, name })));
        while let Some((name, loaded)) = loading.pull(&mut start).await? {
            match loaded {
                Ok(Some(pack)) => self.catalog.borrow_mut().insert(Rc::new(pack)),
                failed => drop(unreadable.insert(name, failed.err())),
            }
        }
        let mut catalog = self.catalog.borrow_mut();
        (catalog.set_aside, catalog.unreadable) = (set_aside, unreadable);
        Ok(())
    }
}

/// A pack's name, and a block's number if the file is a damage note.
fn parse_file_name(file: &[u8]) -> Option<(Hash, Option<u32>)> {
    let (pack, rest) = str::from_utf8(file).ok()?.split_once('.')?;
    let number = if rest == "pack" { None } else { Some(rest.strip_suffix(".damaged")?.parse().ok()?) };
    Some((Hash::from_canonical(pack.as_bytes())?, number))
}

/// Finds each pack's index from its trailer.
async fn index_spans(
    cx: &Context,
    base: Base,
    names: &[Hash],
    unreadable: &mut BTreeMap<Hash, Option<IoError>>,
) -> IoResult<Vec<(Hash, Span)>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let places: Vec<_> = names.iter().map(|name| pack_file(base, *name)).collect();
    let stats = cx.ask(ask::Inspect { places: places.clone() }).await?;
    let tail =
        |place: &Place, size: u64, length: usize| place.span(size.saturating_sub(length as u64), length);
    let sizes = stats.iter().map(|stat| stat.as_ref().map_or(0, |stat| stat.stamp.size));
    let spans = places.iter().zip(sizes).map(|(place, size)| tail(place, size, TRAILER_BYTES)).collect();
    let trailers = cx.ask(ask::Read { spans }).await?;
    let mut found = Vec::new();
    for (((name, place), stat), trailer) in names.iter().zip(&places).zip(stats).zip(trailers) {
        match stat
            .and(trailer)
            .map(|piece| Index::length(&piece.bytes).map(|length| (piece.stamp.size, length)))
        {
            Ok(Some((size, length))) => found.push((*name, tail(place, size, length))),
            failed => drop(unreadable.insert(*name, failed.err())),
        }
    }
    Ok(found)
}

#[derive(Debug)]
struct ReadIndex {
    base: Base,
    name: Hash,
}

impl Compute for ReadIndex {
    type Output = IoResult<Option<Pack>>;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        let Piece { bytes, stamp } = crate::effect::only(pieces)?;
        Ok(Index::decode(self.name, &bytes).map(|index| Pack {
            base: self.base,
            name: self.name,
            size: stamp.size,
            index,
        }))
    }
}
