//! The packs, held open for one operation.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    vec::Vec,
};
use core::{
    cell::{Cell, RefCell},
    ops::{Deref, RangeInclusive},
};

use bytes::Bytes;

use super::{
    Pack,
    catalog::{BlockId, Location, Unreadable},
    fetch::RecentBlocks,
    view::View,
};
use crate::{
    engine::{
        effect::{Base, Change, IoError, IoResult},
        error::{Error, Result},
        hash::Hash,
        task::Context,
    },
    store::{Reading, layout, storage::Storage},
};

/// Why an object could not be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    Missing,
    Damaged,
    /// Damaged or missing there.
    LostOnRemote,
    Unreadable(IoError),
}

impl Fault {
    pub fn about(self, hash: Hash) -> Error {
        match self {
            Self::Missing => Error::ContentMissing(hash),
            Self::Damaged => Error::Damaged(hash),
            Self::LostOnRemote => Error::LostOnRemote(hash),
            Self::Unreadable(error) => Error::Unreadable(hash, error),
        }
    }
}

pub type Located = core::result::Result<Location, Fault>;

/// The packs as they are now. While this lasts, none of them is removed.
#[derive(Clone)]
pub struct Packs {
    pub cx: Context,
    pub(super) view: Rc<View>,
    /// Remotes, for what these lack.
    backing: Vec<Rc<View>>,
    pub(super) shared: Rc<PerOperation>,
}

#[derive(Default)]
pub(super) struct PerOperation {
    /// Blocks that are not tried again.
    pub failed: RefCell<BTreeMap<BlockId, Fault>>,
    pub recent: RefCell<RecentBlocks>,
    reading: Cell<Option<Reading>>,
}

impl Packs {
    pub async fn open(cx: &Context) -> Result<Self> {
        let reading = Reading::begin(cx).await?;
        Ok(Self::new(cx, View::through_index(cx).await?, Some(reading)))
    }

    /// Awaits `records`, which reads what names packed content, and then opens the packs. Read earlier, a stash
    /// could be dropped and collected in between. Read later, it could lie in a pack that these do not know.
    pub async fn after<T, E: From<Error>>(
        cx: &Context,
        records: impl Future<Output = core::result::Result<T, E>>,
    ) -> core::result::Result<(T, Self), E> {
        let reading = Reading::begin(cx).await?;
        let records = records.await?;
        Ok((records, Self::new(cx, View::through_index(cx).await.map_err(Error::Store)?, Some(reading))))
    }

    fn new(cx: &Context, view: View, reading: Option<Reading>) -> Self {
        let shared = Rc::new(PerOperation { reading: reading.into(), ..PerOperation::default() });
        Self { cx: cx.clone(), view: Rc::new(view), backing: Vec::new(), shared }
    }

    /// It changes when damage is found or mended.
    pub fn known_damage(&self) -> [usize; 2] {
        [self.view.set_aside.borrow().len(), self.view.unreadable.borrow().len()]
    }

    pub fn stored_bytes(&self) -> u64 {
        self.view.files.pack_bytes()
    }

    /// Lets the collector in. Reads go on, and fail once their pack is gone.
    pub fn unlock(&self) {
        self.shared.reading.take();
    }

    pub fn backed_by(&self, remote: &Self) -> Self {
        let mut both = self.clone();
        both.backing.push(remote.view.clone());
        both
    }

    pub(super) fn storage_of(&self, block: BlockId) -> &Storage {
        let mut storages = self.views().map(|view| &view.storage);
        storages.find(|storage| storage.base == block.base).unwrap_or(&self.view.storage)
    }

    fn views(&self) -> impl Iterator<Item = &View> {
        [&self.view].into_iter().chain(&self.backing).map(Rc::as_ref)
    }

    pub fn is_set_aside(&self, block: &BlockId) -> bool {
        self.views().any(|view| view.is_set_aside(block))
    }

    /// Whether each has a copy that is not known to be damaged.
    pub async fn hold(&self, hashes: &[Hash]) -> IoResult<Vec<bool>> {
        let mut are_held = alloc::vec![false; hashes.len()];
        for view in self.views() {
            let is_sound = |locate: &dyn Fn() -> Location| {
                view.set_aside.borrow().is_empty() || !view.is_set_aside(&locate().block.id)
            };
            view.copies(&self.cx, hashes, &mut |at, locate| are_held[at] |= is_sound(locate)).await?;
        }
        Ok(are_held)
    }

    /// The copy to read of each: one that is set aside only if there is no other.
    pub async fn locate(&self, hashes: &[Hash]) -> IoResult<Vec<Located>> {
        let mut located: Vec<Located> = alloc::vec![Err(Fault::Missing); hashes.len()];
        let mut consider = |at: usize, locate: &dyn Fn() -> Location| {
            let copy = locate();
            let rank = |copy: &Location| (self.is_set_aside(&copy.block.id), copy.block.id);
            match (self.shared.failed.borrow().get(&copy.block.id), &located[at]) {
                (Some(fault), Err(Fault::Missing)) => located[at] = Err(fault.clone()),
                (Some(_), _) => {}
                (None, Ok(best)) if rank(best) <= rank(&copy) => {}
                (None, _) => located[at] = Ok(copy),
            }
        };
        for view in self.views() {
            view.copies(&self.cx, hashes, &mut consider).await?;
        }
        if let Some(error) = self.view.unreadable.borrow().values().flatten().next() {
            for missing in located.iter_mut().filter(|located| **located == Err(Fault::Missing)) {
                *missing = Err(Fault::Unreadable(error.clone()));
            }
        }
        Ok(located)
    }

    /// Whether each has a copy that may be readable.
    pub async fn have_all(&self, hashes: &[Hash]) -> IoResult<bool> {
        Ok(self.locate(hashes).await?.iter().all(Located::is_ok))
    }

    /// Whether any pack has it, which cannot be told while one has no index.
    pub async fn have_for_sure(&self, hash: Hash) -> Result<bool> {
        if self.have_all(&[hash]).await? {
            return Ok(true);
        }
        self.require_all_indexes(hash).map(|()| false)
    }

    /// Fails if a pack has no index, and so may hold what `hash` lacks.
    pub fn require_all_indexes(&self, hash: Hash) -> Result<()> {
        match self.view.unreadable.borrow().values().max_by_key(|cause| cause.is_some()) {
            Some(Some(cause)) => Err(Error::Unreadable(hash, cause.clone())),
            Some(None) => Err(Error::MaybeInDamagedPack(hash)),
            None => Ok(()),
        }
    }

    /// About what `hashes` come to, plain and as stored.
    pub async fn estimate(&self, hashes: &[Hash]) -> IoResult<Estimate> {
        let located = self.locate(hashes).await?;
        let sum = |share: fn(&Location) -> u64| located.iter().flatten().map(share).sum();
        Ok(Estimate { plain_bytes: sum(Location::plain_share), stored_bytes: sum(Location::stored_share) })
    }

    pub async fn hashes_in(&self, range: &RangeInclusive<Hash>) -> IoResult<BTreeSet<Hash>> {
        self.view.hashes_in(&self.cx, range).await
    }

    /// Notes the damage for every process, so that the next save of this content heals it.
    pub async fn set_aside(&self, block: BlockId) {
        let Some(view) = self.views().find(|view| view.storage.base == block.base) else { return };
        let is_new = !self.cx.settings().read_only && view.set_aside.borrow_mut().insert(block);
        if is_new && block.base == Base::Store {
            let note =
                Change::Create { place: block.damage_note(), mode: layout::FILE_MODE, bytes: Bytes::new() };
            let _ = self.cx.apply([note, Change::Sync { places: Vec::from([layout::packs()]) }]).await;
        }
    }

    /// What removes the notes of a pack that goes, or is mended.
    pub fn removals_of_notes(&self, pack: Hash) -> Vec<Change> {
        let set_aside = self.view.set_aside.borrow();
        let notes = set_aside.iter().filter(|block| block.pack == pack);
        notes.map(|block| Change::Remove { place: block.damage_note() }).collect()
    }
}

pub struct Estimate {
    pub plain_bytes: u64,
    pub stored_bytes: u64,
}

/// Every pack with its own index in memory, for work on a whole store or remote. For a store, the caller holds its lock.
#[derive(Clone)]
pub struct AllPacks(Packs);

impl AllPacks {
    pub async fn read(cx: &Context) -> IoResult<Self> {
        Ok(Self(Packs::new(cx, View::of_own_indexes(cx, &Rc::default()).await?, None)))
    }

    pub fn of_remote(storage: Storage, packs: Vec<Rc<Pack>>) -> Self {
        Self(Packs::new(&storage.cx.clone(), View::of_remote(storage, packs), None))
    }

    /// The packs as they are by now. It reads only the new indexes.
    pub async fn again(&self) -> IoResult<Self> {
        let view = View::of_own_indexes(&self.cx, &self.view.catalog).await?;
        Ok(Self(Packs::new(&self.cx, view, None)))
    }

    pub fn list(&self) -> &[Rc<Pack>] {
        self.view.catalog.packs()
    }

    pub fn unreadable(&self) -> Unreadable {
        self.view.unreadable.borrow().clone()
    }

    /// The blocks that have a copy of it.
    pub fn blocks_with(&self, hash: Hash) -> impl Iterator<Item = BlockId> {
        self.view.catalog.copies(hash).map(|copy| copy.block.id)
    }
}

impl Deref for AllPacks {
    type Target = Packs;

    fn deref(&self) -> &Packs {
        &self.0
    }
}
