//! Getting objects out of packs, each checked against its hash.

use alloc::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    rc::Rc,
    vec::Vec,
};
use core::cell::{Cell, Ref, RefCell};

use bytes::Bytes;

use super::{
    catalog::{self, BlockId, Catalog, Location, pack_file},
    format::{Block, Frame, Object, decode_first},
};
use crate::{
    effect::{Base, Change, Compute, IoError, IoResult, Piece, only},
    error::{Error, Result},
    hash::Hash,
    limits::MIB,
    store::{Reading, layout},
    task::{Context, Held, Pending},
};

/// Why an object could not be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Missing,
    Damaged,
    Unreadable(IoError),
}

impl Fault {
    pub fn about(self, hash: Hash) -> Error {
        match self {
            Self::Missing => Error::ContentMissing(hash),
            Self::Damaged => Error::Damaged(hash),
            Self::Unreadable(error) => Error::Unreadable(hash, error),
        }
    }
}

pub type Fetched = core::result::Result<Object, Fault>;

/// The packs as they are now. While this lasts, none of them is removed.
#[derive(Clone)]
pub struct Packs {
    pub cx: Context,
    shared: Rc<catalog::Shared>,
    /// Blocks that failed during this operation, and are not tried again.
    failed: Rc<RefCell<BTreeMap<BlockId, Fault>>>,
    reading: Rc<Cell<Option<Reading>>>,
}

impl Packs {
    pub async fn open(cx: &Context) -> Result<Self> {
        let reading = Reading::begin(cx).await?;
        Self::load(cx, Some(reading)).await
    }

    /// Awaits `records`, which reads what names packed content, and then opens the packs. Read earlier, a stash
    /// could be dropped and collected in between. Read later, it could lie in a pack that these do not know.
    pub async fn after<T, E: From<Error>>(
        cx: &Context,
        records: impl Future<Output = core::result::Result<T, E>>,
    ) -> core::result::Result<(T, Self), E> {
        let reading = Reading::begin(cx).await?;
        let records = records.await?;
        Ok((records, Self::load(cx, Some(reading)).await?))
    }

    /// For the collector, which holds the store's lock exclusively.
    pub async fn open_locked(cx: &Context, _lock: &Held) -> Result<Self> {
        Self::load(cx, None).await
    }

    async fn load(cx: &Context, reading: Option<Reading>) -> Result<Self> {
        let shared = cx.memory::<catalog::Shared>();
        shared.refresh(cx, Base::Store).await?;
        Ok(Self { cx: cx.clone(), shared, failed: Rc::default(), reading: Rc::new(reading.into()) })
    }

    /// Reads every index again, as one may have been damaged since this engine did.
    pub async fn open_afresh(cx: &Context) -> Result<Self> {
        Self::apart(cx, Base::Store, Some(Reading::begin(cx).await?)).await
    }

    /// Nothing is ever removed from a remote, so there is no lock.
    pub async fn of_remote(cx: &Context) -> Result<Self> {
        Self::apart(cx, Base::Remote, None).await
    }

    async fn apart(cx: &Context, base: Base, reading: Option<Reading>) -> Result<Self> {
        let shared = Rc::new(catalog::Shared::default());
        shared.refresh(cx, base).await?;
        Ok(Self { cx: cx.clone(), shared, failed: Rc::default(), reading: Rc::new(reading.into()) })
    }

    /// Lets the collector in. Reads go on, and fail once their pack is gone.
    pub fn unlock(&self) {
        self.reading.take();
    }

    /// These packs, and `others` for what they lack.
    pub fn backed_by(&self, others: &Self) -> Self {
        let catalog = RefCell::new(self.catalog().joined(&others.catalog()));
        Self { shared: Rc::new(catalog::Shared { catalog, ..Default::default() }), ..self.clone() }
    }

    /// A request for an object whose size is not known.
    pub fn wanted(&self, hash: Hash) -> Wanted<Hash> {
        let average = |block: &Block| u64::from(block.frame.plain_length) / block.objects.len().max(1) as u64;
        Wanted {
            hash,
            size: self.locate(hash).map_or(0, |at| average(self.catalog().block(at).0)),
            note: hash,
        }
    }

    pub fn catalog(&self) -> Ref<'_, Catalog> {
        self.shared.catalog.borrow()
    }

    /// The copy to read: one that is set aside only if there is no other.
    pub fn locate(&self, hash: Hash) -> Option<Location> {
        let (catalog, failed) = (self.catalog(), self.failed.borrow());
        let untried = |at: &Location| failed.is_empty() || !failed.contains_key(&catalog.block_id(*at));
        catalog.copies(hash).filter(untried).min_by_key(|at| (catalog.is_set_aside(*at), *at))
    }

    /// Whether any pack has it, which cannot be told while one has no index.
    pub fn holds_for_sure(&self, hash: Hash) -> Result<bool> {
        if self.locate(hash).is_some() {
            return Ok(true);
        }
        self.require_all_indexes(hash).map(|()| false)
    }

    /// Fails if a pack has no index, and so may hold what `hash` lacks.
    pub fn require_all_indexes(&self, hash: Hash) -> Result<()> {
        match self.catalog().unreadable.values().max_by_key(|cause| cause.is_some()) {
            Some(Some(cause)) => Err(Error::Unreadable(hash, cause.clone())),
            Some(None) => Err(Error::MaybeInDamagedPack(hash)),
            None => Ok(()),
        }
    }

    fn fault(&self, hash: Hash) -> Fault {
        let (catalog, failed) = (self.catalog(), self.failed.borrow());
        let tried = catalog
            .copies(hash)
            .filter_map(|at| failed.get_key_value(&catalog.block_id(at)))
            .min_by_key(|(id, _)| **id);
        let unread_index = || catalog.unreadable.values().flatten().next().cloned().map(Fault::Unreadable);
        tried.map(|(_, fault)| fault.clone()).or_else(unread_index).unwrap_or(Fault::Missing)
    }

    pub async fn fetch(&self, hash: Hash) -> IoResult<Fetched> {
        let mut fetched = self.complete(self.start([hash])).await?;
        Ok(fetched.remove(&hash).ok_or_else(|| self.fault(hash)))
    }

    pub async fn hold(&self, hashes: &[Hash]) -> IoResult<Vec<bool>> {
        Ok(hashes.iter().map(|hash| self.catalog().holds(*hash)).collect())
    }

    pub async fn request_structure(&self, hashes: Vec<Hash>) -> IoResult<Fetch> {
        Ok(Fetch { packs: self.clone(), reads: self.start(hashes.iter().copied()), hashes })
    }

    /// Fetches `wanted`, each with its size if known, and yields them in the same order.
    pub fn stream<N>(&self, wanted: impl IntoIterator<Item = Wanted<N>>) -> Stream<N> {
        Stream {
            packs: self.clone(),
            wanted: wanted.into_iter().collect(),
            flying: VecDeque::new(),
            ready: VecDeque::new(),
            batch_bytes: 0,
        }
    }

    /// Like [`Self::stream`], in the order that reads each block once.
    pub fn stream_unordered<N>(&self, wanted: impl IntoIterator<Item = Wanted<N>>) -> Stream<N> {
        let mut wanted: Vec<_> = wanted.into_iter().collect();
        wanted.sort_by_cached_key(|item| self.locate(item.hash));
        Stream { batch_bytes: BATCH_BYTES, ..self.stream(wanted) }
    }

    /// Starts one read for each block that holds any of `hashes`.
    fn start(&self, hashes: impl IntoIterator<Item = Hash>) -> Vec<BlockRead> {
        let located: BTreeSet<_> =
            hashes.into_iter().filter_map(|hash| Some((self.locate(hash)?, hash))).collect();
        let located = Vec::from_iter(located);
        let catalog = self.catalog();
        let read = |group: &[(Location, Hash)]| {
            let (id, (block, _)) = (catalog.block_id(group[0].0), catalog.block(group[0].0));
            let span = pack_file(id.base, id.pack).span(block.offset, block.frame.stored_length as usize);
            let wanted = group.iter().map(|(at, hash)| (catalog.block(*at).1, *hash)).collect();
            let objects = self.cx.work(Vec::from([span]), Unpack { frame: block.frame, wanted });
            BlockRead { id, hashes: group.iter().map(|(_, hash)| *hash).collect(), objects }
        };
        located.chunk_by(|a, b| a.0.shares_block_with(b.0)).map(read).collect()
    }

    /// Awaits the reads, and turns to other copies where a block fails.
    async fn complete(&self, mut reads: Vec<BlockRead>) -> IoResult<BTreeMap<Hash, Object>> {
        let mut fetched = BTreeMap::new();
        while let Some(BlockRead { id, hashes, objects }) = reads.pop() {
            match objects.await? {
                Ok(objects) => fetched.extend(hashes.into_iter().zip(objects)),
                Err(fault) => {
                    if fault == Fault::Damaged {
                        self.set_aside(id).await;
                    }
                    self.failed.borrow_mut().insert(id, fault);
                    reads.extend(self.start(hashes));
                }
            }
        }
        Ok(fetched)
    }

    /// Notes the damage for every process, so that the next save of this content heals it.
    pub async fn set_aside(&self, block: BlockId) {
        let is_new =
            !self.cx.settings().read_only && self.shared.catalog.borrow_mut().set_aside.insert(block);
        if is_new && block.base == Base::Store {
            let note =
                Change::Create { place: block.damage_note(), mode: layout::FILE_MODE, bytes: Bytes::new() };
            let _ = self.cx.apply([note, Change::Sync { places: Vec::from([layout::packs()]) }]).await;
        }
    }
}

/// Objects that are being read.
pub struct Fetch {
    packs: Packs,
    hashes: Vec<Hash>,
    reads: Vec<BlockRead>,
}

impl Fetch {
    pub async fn finish(self) -> IoResult<Vec<Fetched>> {
        let fetched = self.packs.complete(self.reads).await?;
        let outcome = |hash| fetched.get(&hash).cloned().ok_or_else(|| self.packs.fault(hash));
        Ok(self.hashes.into_iter().map(outcome).collect())
    }
}

struct BlockRead {
    id: BlockId,
    hashes: Vec<Hash>,
    objects: Pending<core::result::Result<Vec<Object>, Fault>>,
}

/// Decompresses a block, and checks the objects wanted from it.
#[derive(Debug)]
pub(super) struct Unpack {
    pub frame: Frame,
    pub wanted: Vec<(usize, Hash)>,
}

impl Compute for Unpack {
    type Output = core::result::Result<Vec<Object>, Fault>;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        let stored = only(pieces).map_err(Fault::Unreadable)?.bytes;
        let most = self.wanted.iter().map(|(at, _)| at + 1).max().unwrap_or(0);
        let objects = decode_first(most, self.frame, &stored).ok_or(Fault::Damaged)?;
        let checked = |(at, hash): &(usize, Hash)| {
            objects.get(*at).filter(|object| object.name() == Some(*hash)).cloned()
        };
        self.wanted.iter().map(checked).collect::<Option<_>>().ok_or(Fault::Damaged)
    }
}

/// An object to fetch, and a note that comes back with it.
pub struct Wanted<N> {
    pub hash: Hash,
    pub size: u64,
    pub note: N,
}

/// Objects are fetched in batches, so that neighbours share a block's decompression.
const BATCH_BYTES: u64 = 2 * MIB as u64;
const BATCH_BLOCKS: usize = 32;

pub struct Stream<N> {
    packs: Packs,
    wanted: VecDeque<Wanted<N>>,
    flying: VecDeque<(Vec<Wanted<N>>, Vec<BlockRead>)>,
    ready: VecDeque<(N, Fetched)>,
    /// Zero until the first batch is in, so that a short read fetches little.
    batch_bytes: u64,
}

impl<N> Stream<N> {
    pub async fn next(&mut self) -> IoResult<Option<(N, Fetched)>> {
        if self.ready.is_empty() {
            let depth = if self.batch_bytes == 0 { 1 } else { self.packs.cx.settings().workers + 1 };
            while self.flying.len() < depth && !self.wanted.is_empty() {
                let batch = self.next_batch();
                let reads = self.packs.start(batch.iter().map(|item| item.hash));
                self.flying.push_back((batch, reads));
            }
            self.batch_bytes = BATCH_BYTES;
            if let Some((batch, reads)) = self.flying.pop_front() {
                let fetched = self.packs.complete(reads).await?;
                let outcome = |hash| fetched.get(&hash).cloned().ok_or_else(|| self.packs.fault(hash));
                self.ready.extend(batch.into_iter().map(|item| (item.note, outcome(item.hash))));
            }
        }
        Ok(self.ready.pop_front())
    }

    /// Once a batch is large enough, it ends where the block changes.
    fn next_batch(&mut self) -> Vec<Wanted<N>> {
        let (mut bytes, mut blocks, mut last) = (0u64, 0, None::<Location>);
        let fits = |item: &&Wanted<N>| {
            let at = self.packs.locate(item.hash);
            let moves_on = !matches!((last, at), (Some(last), Some(at)) if last.shares_block_with(at));
            let is_full = blocks > 0 && (bytes >= self.batch_bytes || blocks >= BATCH_BLOCKS);
            (bytes, blocks, last) = (bytes.saturating_add(item.size), blocks + usize::from(moves_on), at);
            !(is_full && moves_on)
        };
        let length = self.wanted.iter().take_while(fits).count();
        self.wanted.drain(..length).collect()
    }
}
