//! What a remote's index says. Ledgers unite in any order, any number of times, so writers need not take turns.

use alloc::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    format,
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{hash::Hash, json},
    share::{Result, ShareError, bundle::Bundle, versions},
    stash::{Record, StashId},
    store::pack::Pack,
};

/// The start of a hash. A remote keeps one for good of each stash that is dropped and each pack that is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key([u8; 16]);

impl From<Hash> for Key {
    fn from(hash: Hash) -> Self {
        Self(hash.prefix())
    }
}

impl Key {
    /// A stash that is pushed again after a drop has its next life.
    pub fn of_stash(record: &Record, life: u32) -> Self {
        Hash::of(format!("{}/{}/{life}", record.id, record.root).as_bytes()).into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    /// It can still be read, and no push may rely on it.
    Condemned,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PackRef {
    pub name: Hash,
    pub index_offset: u64,
    pub index_length: u32,
}

/// Packs that hold all of an item between them. What format 1 lists names none, and may lie in any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement(pub Vec<PackRef>);

impl Placement {
    pub fn of(packs: &[Rc<Pack>]) -> Self {
        let reference = |pack: &Rc<Pack>| PackRef {
            name: pack.file.name,
            index_offset: pack.index.end(),
            index_length: (pack.file.size - pack.index.end()) as u32,
        };
        Self(packs.iter().map(reference).collect())
    }

    pub fn is_unknown(&self) -> bool {
        self.0.is_empty()
    }

    pub fn packs(&self) -> impl Iterator<Item = Key> {
        self.0.iter().map(|pack| pack.name.into())
    }
}

/// It is listed for as long as one of its placements has no deleted pack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Placed<T> {
    pub item: T,
    pub placements: Vec<Placement>,
}

impl<T> Placed<T> {
    pub fn new(item: T, placement: Placement) -> Self {
        Self { item, placements: Vec::from([placement]) }
    }

    /// One that is known, and has none of these packs.
    pub fn placement_without(&self, is_going: impl Fn(Key) -> bool) -> Option<&Placement> {
        self.placements.iter().find(|placement| !placement.is_unknown() && !placement.packs().any(&is_going))
    }
}

/// The record is parsed only when it is needed, which most commands do of few.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedStash {
    pub id: StashId,
    pub created_at: Timestamp,
    pub json: String,
}

impl SharedStash {
    pub fn new(record: &Record) -> Self {
        Self { id: record.id.clone(), created_at: record.created_at, json: json::to_string(record) }
    }

    pub fn record(&self) -> Result<Record> {
        let record = serde_json::from_str(&self.json).ok().filter(|record: &Record| record.id == self.id);
        record.ok_or_else(|| ShareError::DamagedObject(format!("record of {}", self.id)))
    }

    fn unite(&mut self, other: Self) {
        if self.json != other.json
            && let (Ok(mut ours), Ok(theirs)) = (self.record(), other.record())
            && versions::unite(&mut ours, &theirs).is_ok_and(|has_changed| has_changed)
        {
            *self = Self::new(&ours);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedBundle(String);

impl SharedBundle {
    pub fn new(bundle: &Bundle) -> Self {
        Self(json::to_string(bundle))
    }

    pub fn key(&self) -> Key {
        Hash::of(self.0.as_bytes()).into()
    }

    pub fn bundle(&self) -> Result<Bundle> {
        serde_json::from_str(&self.0).map_err(|_| ShareError::DamagedObject("list of blobs".to_string()))
    }
}

/// All that it takes to list stashes and to read one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Head {
    pub stashes: BTreeMap<Key, Placed<SharedStash>>,
    pub dropped: BTreeSet<Key>,
    pub retired: BTreeMap<Key, Fate>,
    /// A random number for each write to the index that went into this. They show when a file of it is missing.
    pub writes: BTreeSet<u64>,
}

/// What only pushes, pulls and vacuums need.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Body {
    /// Each pack's own index.
    pub packs: BTreeMap<Hash, Vec<u8>>,
    pub bundles: BTreeMap<Key, Placed<SharedBundle>>,
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub head: Head,
    pub body: Body,
}

fn add_item<T>(
    items: &mut BTreeMap<Key, Placed<T>>,
    key: Key,
    new: Placed<T>,
    unite: impl FnOnce(&mut T, T),
) {
    let known = match items.entry(key) {
        Entry::Vacant(entry) => {
            entry.insert(new);
            return;
        }
        Entry::Occupied(entry) => entry.into_mut(),
    };
    unite(&mut known.item, new.item);
    for placement in new.placements {
        if !known.placements.contains(&placement) {
            known.placements.push(placement);
        }
    }
}

impl Ledger {
    /// What one of them drops or deletes is gone from all.
    pub fn united(ledgers: impl IntoIterator<Item = Self>) -> Self {
        let mut ledgers = Vec::from_iter(ledgers);
        ledgers.sort_by_key(|ledger| ledger.head.writes.len() + ledger.head.stashes.len());
        let mut all = ledgers.pop().unwrap_or_default();
        for Self { head, body } in ledgers {
            for (key, stash) in head.stashes {
                all.add_stash(key, stash);
            }
            for (key, bundle) in body.bundles {
                all.add_bundle(key, bundle);
            }
            for (pack, fate) in head.retired {
                all.retire(pack, fate);
            }
            all.head.dropped.extend(head.dropped);
            all.head.writes.extend(head.writes);
            all.body.packs.extend(body.packs);
        }
        all.forget_what_is_gone();
        all
    }

    fn forget_what_is_gone(&mut self) {
        let Self { head: Head { stashes, dropped, retired, .. }, body: Body { packs, bundles } } = self;
        let is_deleted = |pack: Key| retired.get(&pack) == Some(&Fate::Deleted);
        let is_listed = |placements: &mut Vec<Placement>| {
            placements.retain(|placement| !placement.packs().any(is_deleted));
            !placements.is_empty()
        };
        stashes.retain(|key, stash| !dropped.contains(key) && is_listed(&mut stash.placements));
        bundles.retain(|_, bundle| is_listed(&mut bundle.placements));
        packs.retain(|name, _| !is_deleted((*name).into()));
    }

    pub fn add_stash(&mut self, key: Key, stash: Placed<SharedStash>) {
        add_item(&mut self.head.stashes, key, stash, SharedStash::unite);
    }

    /// Two with one key differ only if one is of format 1, and lacks the list of what its blobs name.
    pub fn add_bundle(&mut self, key: Key, bundle: Placed<SharedBundle>) {
        let keep_fuller = |ours: &mut SharedBundle, theirs: SharedBundle| {
            if theirs.0.len() > ours.0.len() {
                *ours = theirs;
            }
        };
        add_item(&mut self.body.bundles, key, bundle, keep_fuller);
    }

    /// Lists those of `packs` that `known` does not.
    pub fn place(&mut self, packs: &[Rc<Pack>], known: &Self) -> Placement {
        for pack in packs.iter().filter(|pack| !known.body.packs.contains_key(&pack.file.name)) {
            self.body.packs.entry(pack.file.name).or_insert_with(|| pack.index.encode());
        }
        Placement::of(packs)
    }

    pub fn retire(&mut self, pack: Key, fate: Fate) {
        let known = self.head.retired.entry(pack).or_insert(fate);
        *known = fate.max(*known);
    }

    pub fn is_retired(&self, pack: Key) -> bool {
        self.head.retired.contains_key(&pack)
    }

    pub fn is_deleted(&self, pack: Key) -> bool {
        self.head.retired.get(&pack) == Some(&Fate::Deleted)
    }

    pub fn is_empty(&self) -> bool {
        let Head { stashes, dropped, retired, .. } = &self.head;
        stashes.is_empty() && dropped.is_empty() && retired.is_empty() && self.body.bundles.is_empty()
    }

    /// The key that a stash has now, or gets when it is pushed. Also whether it was dropped before.
    pub fn key_for(&self, record: &Record) -> (Key, bool) {
        let mut life = 0;
        while self.head.dropped.contains(&Key::of_stash(record, life)) {
            life += 1;
        }
        (Key::of_stash(record, life), life > 0)
    }
}
