//! A remote as it is at one moment, read and checked.

mod election;
mod first_format;
mod index;
pub(super) mod ledger;
mod marker;
mod packs;
mod seen;
mod segment;

use alloc::{rc::Rc, string::ToString, vec::Vec};
use core::cmp::Reverse;

use self::{
    first_format::FirstObjects,
    index::{Index, Listing},
    ledger::{Fate, Key, Ledger, Placed, Placement, SharedStash},
    marker::{FIRST_FORMAT, Marker},
    seen::Seen,
};
pub use self::{marker::DerivedKeys, packs::PARTIAL_SUFFIX};
use super::{Failure, Result, ShareError, Transfer, bundle::Blobs};
use crate::{
    engine::{effect::Place, task::Context, tuning::RemoteAccess},
    stash::{Record, StashId},
    store::{
        self,
        storage::{SpanCache, Storage},
    },
};

/// Each attempt fails only if another client has merged the index in the moment between listing and reading it.
const ATTEMPTS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Stashes,
    /// Also the loose blobs, and what each pack holds.
    Whole,
}

pub struct Remote {
    access: RemoteAccess,
    pub(super) storage: Storage,
    /// `None` if nothing has been pushed.
    marker: Option<Marker>,
    index: Index,
    first_objects: FirstObjects,
    pub(super) ledger: Ledger,
}

impl Remote {
    pub(super) async fn open(cx: &Context, name: &str, depth: Depth) -> Result<Self> {
        let access = cx.tuning().remote(name).ok_or_else(|| ShareError::NoSuchRemote(name.into()))?;
        // The cache needs a store, but a remote can be read without one.
        if store::check(cx).await?.is_none() && !cx.settings().read_only {
            let _ = store::prepare(cx).await;
        }
        Self::read(access, Storage { cx: cx.clone(), base: access.base, cipher: None, cache: None }, depth)
            .await
    }

    /// It fails unless the remote exists, and all that it lists is sound.
    pub async fn open_sound(cx: &Context, name: &str, depth: Depth) -> Result<Self> {
        let remote = Self::open(cx, name, depth).await?.existing()?;
        remote.require_sound().map(|()| remote)
    }

    pub(super) async fn reopen(&self, depth: Depth) -> Result<Self> {
        Self::read(&self.access, self.storage.clone(), depth).await
    }

    async fn read(access: &RemoteAccess, mut storage: Storage, depth: Depth) -> Result<Self> {
        // Another process of this store may note a later write, which a listing from before would lack.
        let seen = Seen::read(&storage.cx, access).await?;
        let mut is_first_look = true;
        for _ in 0..ATTEMPTS {
            let Some(remote) = Self::look(access, &mut storage, depth, seen).await? else { continue };
            // A listing can show a new file, and miss one that came just before it.
            let lacks_marker = !remote.exists() && !remote.index.is_empty();
            if is_first_look && (lacks_marker || remote.index.has_lost_writes()) {
                is_first_look = false;
                continue;
            }
            // An index that cannot be read under a marker of format 1 is that of an encrypted remote.
            if lacks_marker || remote.has_first_marker() && remote.index.damage().is_some() {
                return Err(ShareError::DamagedMarker);
            }
            remote.remember(seen).await;
            return Ok(remote);
        }
        Err(ShareError::Busy)
    }

    /// `None` if a file of the index was merged away before it could be read.
    async fn look(
        access: &RemoteAccess,
        storage: &mut Storage,
        depth: Depth,
        seen: Option<Seen>,
    ) -> Result<Option<Self>> {
        let cx = storage.cx.clone();
        let (marker, listing) =
            (Marker::request(&cx, &marker::place(storage.base)), Listing::request(storage));
        if storage.cache.is_none() {
            storage.cache = Some(SpanCache::open(&cx).await.into());
        }
        let (mut names, marker) = (listing.names().await?, Marker::parse(marker.await)?);
        let encryption = marker.and_then(|marker| marker.encryption);
        if seen.is_some_and(|seen| Some(seen.check) != encryption.map(|encryption| encryption.check)) {
            let is_empty = marker.is_none() && names.is_empty();
            let error = if is_empty { ShareError::Vanished } else { ShareError::Replaced };
            return Err(error(seen::name(access)));
        }
        storage.cipher = match encryption {
            Some(encryption) => Some(encryption.unlock(&cx, storage.base).await?),
            None => None,
        };
        let (mut first_objects, mut first_ledger) = Default::default();
        if encryption.is_none() && marker.is_some_and(|marker| marker.upgraded) {
            (first_objects, first_ledger) = FirstObjects::read(storage).await?;
            // What a migration has removed meanwhile, it put into the index first.
            names = Listing::request(storage).names().await?;
        }
        let Some((mut index, ledgers)) = Index::read(storage, &names, depth).await? else { return Ok(None) };
        let ledger = Ledger::united(ledgers.into_iter().chain([first_ledger]));
        index.look_for_lost_writes(&ledger, seen.and_then(|seen| seen.write));
        Ok(Some(Self {
            access: access.clone(),
            storage: storage.clone(),
            marker,
            index,
            first_objects,
            ledger,
        }))
    }

    async fn remember(&self, earlier: Option<Seen>) {
        let (cx, encryption) = (&self.storage.cx, self.marker.and_then(|marker| marker.encryption));
        let seen =
            encryption.map(|encryption| Seen { check: encryption.check, write: self.index.newest_write() });
        if let Some(seen) =
            seen.filter(|_| seen != earlier && self.index.damage().is_none() && !cx.settings().read_only)
        {
            // A store that cannot be written to can still read a remote.
            let _ = seen.note(cx, &self.access).await;
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.access.name
    }

    pub(super) fn exists(&self) -> bool {
        self.marker.is_some()
    }

    pub(super) fn existing(self) -> Result<Self> {
        if self.exists() { Ok(self) } else { Err(ShareError::Empty) }
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.storage.cipher.is_some()
    }

    fn has_first_marker(&self) -> bool {
        self.marker.is_some_and(|marker| marker.format == FIRST_FORMAT)
    }

    /// Makes the remote. With `is_dry_run`, it only sees whether it could.
    pub(super) async fn create(self, is_encrypted: bool, is_dry_run: bool) -> Result<Self> {
        let Storage { cx, base, .. } = &self.storage;
        let marker = Marker::new(cx, *base, is_encrypted).await?;
        if is_dry_run {
            return Ok(self);
        }
        election::elect(cx, *base, marker).await?;
        let made = self.reopen(Depth::Whole).await?.existing()?;
        // Without its salt nothing can be read, so the marker has a copy.
        if let Some(marker) = made.marker.filter(|marker| marker.encryption.is_some()) {
            marker.put(cx, self.storage.place("format.copy.json")).await?;
        }
        Ok(made)
    }

    /// Moves the marker from format 1 to format 2. Returns whether it had to.
    pub(super) async fn upgrade_marker(&self) -> Result<bool> {
        let is_due = self.has_first_marker();
        if is_due {
            Marker::UPGRADED.put(&self.storage.cx, marker::place(self.storage.base)).await?;
        }
        Ok(is_due)
    }

    pub(super) fn require_sound_index(&self) -> Result<()> {
        self.index.damage().map_or(Ok(()), |damage| Err(ShareError::DamagedIndex(damage)))
    }

    pub(super) fn require_sound(&self) -> Result<()> {
        self.require_sound_index()?;
        self.first_objects.damaged.first().map_or(Ok(()), |name| Err(ShareError::DamagedObject(name.clone())))
    }

    pub(super) fn report_damage(&self, transfer: &mut Transfer) {
        let index = self.require_sound_index().err().map(|error| ("the index".into(), error));
        let damaged = self.first_objects.damaged.iter();
        let objects = damaged.map(|name| (name.clone(), ShareError::DamagedObject(name.clone())));
        for (what, error) in objects.chain(index) {
            transfer.failed.push(Failure { what, error: error.to_string() });
        }
    }

    /// Whether a vacuum has done anything since `earlier` that could have got in the way of its reader.
    pub(super) fn has_moved_on_from(&self, earlier: &Self) -> bool {
        self.ledger.head.retired != earlier.ledger.head.retired
    }

    fn placements(&self) -> impl Iterator<Item = &Placement> {
        let stashes = self.ledger.head.stashes.values().flat_map(|stash| &stash.placements);
        stashes.chain(self.ledger.body.bundles.values().flat_map(|bundle| &bundle.placements))
    }

    pub(super) fn placed_packs(&self) -> impl Iterator<Item = Key> {
        self.placements().flat_map(Placement::packs)
    }

    /// Whether it lists anything from objects of format 1, which do not name their packs.
    pub(super) fn has_unplaced_items(&self) -> bool {
        self.placements().any(Placement::is_unknown)
    }

    /// Newest first.
    pub(super) fn stashes(&self) -> Vec<&Placed<SharedStash>> {
        let mut stashes = Vec::from_iter(self.ledger.head.stashes.values());
        stashes.sort_unstable_by_key(|stash| Reverse((stash.item.created_at, &stash.item.id)));
        stashes
    }

    /// The newest so many that are wanted.
    pub fn records(&self, is_wanted: impl Fn(&Record) -> bool, most: usize) -> Result<Vec<Rc<Record>>> {
        let records = self.stashes().into_iter().map(|stash| stash.item.record().map(Rc::new));
        records.filter(|record| record.as_ref().map_or(true, |record| is_wanted(record))).take(most).collect()
    }

    pub(super) fn blobs(&self, is_counted: impl Fn(&[Placement]) -> bool) -> Result<Blobs> {
        let mut blobs = Blobs::default();
        for bundle in self.ledger.body.bundles.values().filter(|bundle| is_counted(&bundle.placements)) {
            blobs.add(bundle.item.bundle()?);
        }
        Ok(blobs)
    }

    /// Adds to the index. This view does not change.
    pub(super) async fn publish(&self, ledger: Ledger) -> Result<()> {
        if ledger.is_empty() { Ok(()) } else { self.index.append(&self.storage, ledger).await }
    }

    pub(super) fn is_compact(&self) -> bool {
        self.index.segments.len() <= 1
    }

    /// Writes all of the index as one file, in which these packs have this fate.
    pub(super) async fn rewrite(&self, packs: impl IntoIterator<Item = Key>, fate: Fate) -> Result<()> {
        let mut ledger = self.ledger.clone();
        for pack in packs {
            ledger.retire(pack, fate);
        }
        let stashes = ledger.head.stashes.values_mut().map(|stash| &mut stash.placements);
        for placements in stashes.chain(ledger.body.bundles.values_mut().map(|bundle| &mut bundle.placements))
        {
            placements.retain(|placement| !placement.is_unknown());
        }
        self.index.rewrite(&self.storage, Vec::from([ledger])).await
    }

    pub(super) fn has_first_objects(&self) -> bool {
        !self.first_objects.sound.is_empty()
    }

    /// For when the index has all that they say.
    pub(super) async fn remove_first_objects(&self) -> Result<()> {
        self.storage.remove(self.first_objects.sound.clone()).await.map_err(ShareError::Remote)
    }

    pub(super) fn index_directory(&self) -> Place {
        segment::directory(&self.storage)
    }

    /// How a stash of this remote is named to other commands and tools.
    pub fn qualify(&self, id: &StashId) -> StashId {
        id.on_remote(&self.access.name)
    }
}
