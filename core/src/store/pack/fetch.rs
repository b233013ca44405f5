//! Getting objects out of packs, each checked against its hash.

use alloc::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    vec::Vec,
};
use core::cell::Cell;

use super::{
    Fault, Packs,
    catalog::{BlockId, Location},
    format::Object,
    reader::Located,
    unpack::{Unpacking, pick, unpack_all, unpack_some},
};
use crate::engine::{
    effect::{IoError, IoResult, only},
    hash::Hash,
    limits::MIB,
};

pub type Fetched = Result<Object, Fault>;

/// Objects are fetched in batches, so that neighbours share a block's decompression.
const BATCH_BYTES: u64 = 2 * MIB as u64;
const BATCH_BLOCKS: usize = 32;
const LOCATED_AHEAD: usize = 1024;

const RECENT_BYTES: usize = 16 * MIB;
const RECENT_BLOCK_BYTES: usize = 2 * MIB;

/// The last blocks that were read whole, with their sizes. The next level of a tree, or the next file of a diff, is most
/// often in one of them.
#[derive(Default)]
pub(super) struct RecentBlocks(VecDeque<(BlockId, usize, Rc<[Object]>)>);

impl RecentBlocks {
    fn get(&self, block: BlockId) -> Option<Rc<[Object]>> {
        self.0.iter().rfind(|(id, ..)| *id == block).map(|(.., objects)| objects.clone())
    }

    fn add(&mut self, block: BlockId, size: usize, objects: Rc<[Object]>) {
        self.0.push_back((block, size, objects));
        while self.0.len() > 128 || self.0.iter().map(|(_, size, _)| size).sum::<usize>() > RECENT_BYTES {
            self.0.pop_front();
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reuse {
    Unlikely,
    Likely,
}

enum Source {
    /// Only the wanted objects, checked by the worker.
    Some(Unpacking),
    All(Unpacking, usize),
    Recent(Rc<[Object]>),
}

struct BlockRead {
    id: BlockId,
    /// Each object's position in the block, and in the request.
    wanted: Vec<(u32, usize)>,
    source: Source,
}

/// Objects that are being read.
pub struct Fetch {
    packs: Packs,
    hashes: Vec<Hash>,
    reuse: Reuse,
    fetched: Vec<Fetched>,
    reads: Vec<BlockRead>,
}

impl Fetch {
    fn new(packs: &Packs, hashes: Vec<Hash>, located: Vec<Located>, reuse: Reuse) -> Self {
        let fetched = alloc::vec![Err(Fault::Missing); hashes.len()];
        let mut fetch = Self { packs: packs.clone(), hashes, reuse, fetched, reads: Vec::new() };
        fetch.start(located.into_iter().zip(0..));
        fetch
    }

    /// Starts one read for each block.
    fn start(&mut self, located: impl Iterator<Item = (Located, usize)>) {
        let mut found = Vec::new();
        for (location, at) in located {
            match location {
                Ok(location) => found.push((location, at)),
                Err(fault) => {
                    self.fetched[at] = self.packs.cx.caches().unstored_trees.get(self.hashes[at]).ok_or(fault)
                }
            }
        }
        found.sort_unstable();
        for group in found.chunk_by(|a, b| a.0.block.id == b.0.block.id) {
            let wanted = Vec::from_iter(group.iter().map(|(location, at)| (location.position, *at)));
            let source = self.source(&group[0].0, &wanted);
            self.reads.push(BlockRead { id: group[0].0.block.id, wanted, source });
        }
    }

    fn source(&self, Location { block, .. }: &Location, wanted: &[(u32, usize)]) -> Source {
        let size = block.frame.plain_length as usize;
        if let Some(objects) = self.packs.shared.recent.borrow().get(block.id) {
            return Source::Recent(objects);
        }
        let (frame, objects) = (block.frame, block.objects as usize);
        if self.reuse == Reuse::Likely && size <= RECENT_BLOCK_BYTES {
            let unpack = move |stored| unpack_all(frame, &stored);
            return Source::All(Unpacking::start(&self.packs, block, unpack), size);
        }
        let wanted =
            Vec::from_iter(wanted.iter().map(|(position, at)| (*position as usize, self.hashes[*at])));
        let unpack = move |stored| unpack_some(frame, &stored, objects, &wanted);
        Source::Some(Unpacking::start(&self.packs, block, unpack))
    }

    /// Item for item. It turns to other copies where a block fails.
    pub async fn finish(mut self) -> IoResult<Vec<Fetched>> {
        while let Some(BlockRead { id, wanted, source }) = self.reads.pop() {
            let positions = wanted.iter().map(|(position, at)| (*position as usize, self.hashes[*at]));
            let objects = match source {
                Source::Some(objects) => objects.finish(&self.packs.cx).await?,
                Source::Recent(all) => pick(&all, positions),
                Source::All(all, size) => all.finish(&self.packs.cx).await?.and_then(|all| {
                    let objects = pick(&all, positions);
                    self.packs.shared.recent.borrow_mut().add(id, size, all.into());
                    objects
                }),
            };
            match objects {
                Ok(objects) => {
                    for ((_, at), object) in wanted.into_iter().zip(objects) {
                        self.fetched[at] = Ok(object);
                    }
                }
                Err(fault) => {
                    self.try_elsewhere(id, fault, wanted.into_iter().map(|(_, at)| at).collect()).await?
                }
            }
        }
        Ok(self.fetched)
    }

    async fn try_elsewhere(&mut self, block: BlockId, fault: Fault, wanted: Vec<usize>) -> IoResult<()> {
        if fault == Fault::Damaged {
            self.packs.set_aside(block).await;
        }
        let is_lost = matches!(fault, Fault::Damaged | Fault::Unreadable(IoError::NotFound));
        let fault = if is_lost && block.base.is_remote() { Fault::LostOnRemote } else { fault };
        self.packs.shared.failed.borrow_mut().insert(block, fault);
        let located = self.packs.locate(&Vec::from_iter(wanted.iter().map(|at| self.hashes[*at]))).await?;
        self.start(located.into_iter().zip(wanted));
        Ok(())
    }
}

/// An object to fetch, and a note that comes back with it.
pub struct Wanted<N> {
    pub hash: Hash,
    /// Zero if it is not known.
    pub size: u64,
    pub note: N,
}

impl From<Hash> for Wanted<Hash> {
    fn from(hash: Hash) -> Self {
        Self { hash, size: 0, note: hash }
    }
}

impl Packs {
    pub async fn fetch(&self, hash: Hash) -> IoResult<Fetched> {
        let fetch = Fetch::new(self, Vec::from([hash]), self.locate(&[hash]).await?, Reuse::Unlikely);
        fetch.finish().await.map(only)
    }

    /// For one who goes on to the objects that were stored with it. Their block is decompressed only once.
    pub async fn fetch_among_others(&self, hash: Hash) -> IoResult<Fetched> {
        self.request_structure(Vec::from([hash])).await?.finish().await.map(only)
    }

    /// What `hashes` take on disk. Their share of a block that also holds others goes by size if `reads` are left to
    /// look into it, and otherwise by number.
    pub async fn weigh(&self, hashes: &[Hash], reads: &Cell<usize>) -> IoResult<u64> {
        let mut by_block = BTreeMap::<_, (Vec<Hash>, Vec<Located>)>::new();
        for (hash, location) in hashes.iter().zip(self.locate(hashes).await?) {
            let Ok(location) = location else { continue };
            by_block.entry(*location.block).or_default().extend([(*hash, Ok(location))]);
        }
        let mut total = 0;
        for (block, (hashes, located)) in by_block {
            let (mut part, mut whole) = (hashes.len() as u64, u64::from(block.objects));
            if part < whole && reads.replace(reads.get().saturating_sub(1)) > 0 {
                let objects = Fetch::new(self, hashes, located, Reuse::Likely).finish().await?;
                part = objects.iter().flatten().map(|object| object.bytes.len() as u64).sum();
                whole = block.frame.plain_length.into();
            }
            total += u64::from(block.frame.stored_length) * part / whole.max(1);
        }
        Ok(total)
    }

    /// For trees, whose neighbours are wanted next.
    pub async fn request_structure(&self, hashes: Vec<Hash>) -> IoResult<Fetch> {
        let located = self.locate(&hashes).await?;
        Ok(Fetch::new(self, hashes, located, Reuse::Likely))
    }

    /// Fetches `wanted`, and yields them in the same order.
    pub fn stream<N>(&self, wanted: impl IntoIterator<Item = Wanted<N>>) -> Stream<N> {
        let (located, flying, ready) = Default::default();
        let unlocated = wanted.into_iter().collect();
        Stream { packs: self.clone(), keeps_order: true, unlocated, located, flying, ready, batch_bytes: 0 }
    }

    /// Like [`Self::stream`], in the order that reads each block once.
    pub fn stream_unordered<N>(&self, wanted: impl IntoIterator<Item = Wanted<N>>) -> Stream<N> {
        Stream { keeps_order: false, batch_bytes: BATCH_BYTES, ..self.stream(wanted) }
    }
}

pub struct Stream<N> {
    packs: Packs,
    keeps_order: bool,
    unlocated: VecDeque<Wanted<N>>,
    located: VecDeque<(Wanted<N>, Located)>,
    flying: VecDeque<(Vec<N>, Fetch)>,
    ready: VecDeque<(N, Fetched)>,
    /// Zero until the first batch is in, so that a short read fetches little.
    batch_bytes: u64,
}

impl<N> Stream<N> {
    pub async fn next(&mut self) -> IoResult<Option<(N, Fetched)>> {
        if self.ready.is_empty() {
            if self.packs.cx.is_crowded() {
                self.batch_bytes = 0;
            }
            let depth = if self.batch_bytes == 0 { 1 } else { self.packs.cx.settings().workers + 1 };
            while self.flying.len() < depth && !(self.located.is_empty() && self.unlocated.is_empty()) {
                self.locate_more().await?;
                self.start_batch();
            }
            self.batch_bytes = BATCH_BYTES;
            if let Some((notes, fetch)) = self.flying.pop_front() {
                self.ready.extend(notes.into_iter().zip(fetch.finish().await?));
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn locate_more(&mut self) -> IoResult<()> {
        if self.unlocated.is_empty() || self.located.len() >= LOCATED_AHEAD {
            return Ok(());
        }
        let count =
            if self.keeps_order { self.unlocated.len().min(LOCATED_AHEAD) } else { self.unlocated.len() };
        let located =
            self.packs.locate(&Vec::from_iter(self.unlocated.range(..count).map(|item| item.hash))).await?;
        let mut wanted = Vec::from_iter(self.unlocated.drain(..count).map(Some));
        let order = if self.keeps_order { (0..count).collect() } else { in_order_on_disk(&located) };
        self.located
            .extend(order.into_iter().filter_map(|at| Some((wanted[at].take()?, located[at].clone()))));
        Ok(())
    }

    fn start_batch(&mut self) {
        let count = batch_length(
            &mut self.located.iter().map(|(item, located)| (item.size, located)),
            self.batch_bytes,
        );
        let (mut notes, mut hashes, mut locations) = (Vec::new(), Vec::new(), Vec::new());
        for (Wanted { hash, note, .. }, located) in self.located.drain(..count) {
            notes.push(note);
            hashes.push(hash);
            locations.push(located);
        }
        self.flying.push_back((notes, Fetch::new(&self.packs, hashes, locations, Reuse::Unlikely)));
    }
}

fn in_order_on_disk(located: &[Located]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..located.len());
    order.sort_by_key(|at| located[*at].as_ref().ok());
    order
}

/// Once a batch is large enough, it ends where the block changes.
fn batch_length(items: &mut dyn Iterator<Item = (u64, &Located)>, enough_bytes: u64) -> usize {
    let (mut length, mut bytes, mut blocks, mut last) = (0, 0u64, 0, None);
    for (size, located) in items {
        let block = located.as_ref().ok().map(|location| location.block.id);
        if block.is_none() || block != last {
            if blocks > 0 && (bytes >= enough_bytes || blocks >= BATCH_BLOCKS) {
                break;
            }
            (blocks, last) = (blocks + 1, block);
        }
        bytes = bytes.saturating_add(if size > 0 {
            size
        } else {
            located.as_ref().map_or(0, Location::plain_share)
        });
        length += 1;
    }
    length
}
