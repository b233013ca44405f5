//! What is known of a directory's files without reading them.

use alloc::{string::ToString, vec::Vec};

use hashbrown::HashTable;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Findings, Rules};
use crate::{
    effect::{Change, IoResult, Place, Stamp},
    hash::Hash,
    json,
    path::RelPath,
    store::{self, layout, sealed},
    task::Context,
};

const KIND: &str = "cairn stat cache 1";

/// FAT stamps files to two seconds, and other file systems to less.
const STAMP_GRAIN_NANOSECONDS: i128 = 2_000_000_000;

/// Whether any change after `now` must give the file another stamp.
pub fn is_settled(stamp: &Stamp, now: Timestamp) -> bool {
    i128::from(stamp.modified.max(stamp.changed)) < now.as_nanosecond() - STAMP_GRAIN_NANOSECONDS
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Known {
    pub hash: Hash,
    /// `None` if it was not scanned.
    pub findings: Option<Findings>,
}

/// The hash of a path and a stamp, so the cache holds no names.
type Key = [u8; 16];

#[derive(Serialize, Deserialize)]
struct Stored {
    /// The tree that all the hashes are from. The cache goes when that does.
    root: Hash,
    files: Vec<(Key, Known)>,
}

pub struct StatCache {
    place: Place,
    /// When the walk began.
    began: Timestamp,
    old: Option<Stored>,
    table: HashTable<u32>,
    /// The old entries that are still true.
    hits: Vec<u32>,
    fresh: Vec<(Key, Known)>,
}

fn key(path: &RelPath, stamp: &Stamp) -> Key {
    let numbers =
        [stamp.size, stamp.inode, stamp.modified as u64, stamp.changed as u64].map(u64::to_le_bytes);
    *Hash::of(&[numbers.as_flattened(), path.as_bytes()].concat())
        .0
        .first_chunk()
        .expect("a hash is longer than a key")
}

fn slot(key: &Key) -> u64 {
    u128::from_le_bytes(*key) as u64
}

async fn load(cx: &Context, place: &Place) -> Option<Stored> {
    sealed::unseal(KIND, &cx.read_file(place, usize::MAX).await.ok()??)
}

impl StatCache {
    /// Call it before the walk.
    pub async fn open(cx: &Context, directory: &RelPath, rules: &Rules) -> IoResult<Self> {
        let name = Hash::of(json::to_string(&(directory, rules.gitignore, &rules.exclude)).as_bytes());
        let place = layout::stat_caches().child(name.to_string());
        let (began, old) = (cx.now().await?, load(cx, &place).await);
        let files = old.as_ref().map_or(&[][..], |old| &old.files);
        let mut table = HashTable::with_capacity(files.len());
        for (at, (key, _)) in (0..).zip(files) {
            table.insert_unique(slot(key), at, |at| slot(&files[*at as usize].0));
        }
        Ok(Self { place, began, old, table, hits: Vec::new(), fresh: Vec::new() })
    }

    /// What is known of the file, if `accept` takes it. It is then kept for the next time.
    pub fn recall(
        &mut self,
        path: &RelPath,
        stamp: &Stamp,
        accept: impl FnOnce(&Known) -> bool,
    ) -> Option<Known> {
        let (files, key) = (&self.old.as_ref()?.files, key(path, stamp));
        let at = *self.table.find(slot(&key), |at| files[*at as usize].0 == key)?;
        let known = Some(&files[at as usize].1).filter(|known| accept(known))?;
        self.hits.push(at);
        Some(known.clone())
    }

    pub fn learn(&mut self, path: &RelPath, stamp: &Stamp, known: &Known) {
        if is_settled(stamp, self.began) {
            self.fresh.push((key(path, stamp), known.clone()));
        }
    }

    pub fn has_learned(&self) -> bool {
        !self.fresh.is_empty()
    }

    /// Keeps what was recalled or learned, as far as `is_in_root` says that `root` holds it.
    pub async fn store(self, cx: &Context, root: Hash, is_in_root: impl Fn(Hash) -> bool) {
        let Self { place, old, hits, fresh: mut files, .. } = self;
        if files.is_empty() && old.as_ref().is_none_or(|old| old.root == root) {
            return;
        }
        files.extend(old.iter().flat_map(|old| hits.iter().map(|at| old.files[*at as usize].clone())));
        files.retain(|(_, known)| is_in_root(known.hash));
        store::write_cache(cx, place, sealed::seal(KIND, &Stored { root, files }).into()).await;
    }

    /// Removes the caches of trees that are gone, and those that cannot be read.
    pub async fn prune(cx: &Context, is_alive: impl Fn(Hash) -> bool) -> IoResult<()> {
        for name in cx.names(&layout::stat_caches()).await? {
            let place = layout::stat_caches().child(name);
            if !load(cx, &place).await.is_some_and(|stored| is_alive(stored.root)) {
                cx.apply([Change::Remove { place }]).await?;
            }
        }
        Ok(())
    }
}
