//! What a simulated engine has around it: a disk that can fail or lie, a clock, and a plain index.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use cairn::internal::{
    Clock, Disk, IndexWriter, Indexes, Listing, LockGuard, Quirks, SimulatedDisk, Stage, World, apply_each,
};
use cairn_core::effect::{
    Base, Change, IndexName, Inventory, IoError, IoResult, LockMode, Passage, Piece, Place, Scores, Span,
    Stamp, Stat, Stopped,
};

use super::sabotage::Sabotage;
use crate::rig::{Tree, at, write_tree};

pub const SECOND: i64 = 1_000_000_000;

pub fn is_store_lock(place: &Place) -> bool {
    place.path.as_bytes() == b"_cairn/locks/store"
}

fn io_error() -> IoError {
    IoError::Other("Input/output error".into())
}

pub struct Surroundings {
    pub disk: Arc<SimulatedDisk>,
    pub now: AtomicI64,
    /// Whether the effect being carried out meets an I/O error.
    pub is_failing: AtomicBool,
    pub sabotage: Sabotage,
    pub index: Arc<PlainIndexes>,
}

impl Surroundings {
    pub fn new(seed: u64, sabotage: Sabotage) -> Arc<Self> {
        let disk = Arc::new(SimulatedDisk::default());
        // Of every four seeds, one has a Mac's own disk and one a share that is mounted there.
        if seed % 4 >= 2 {
            disk.set_quirks(Quirks { lacks_exclusive_rename: seed % 4 == 3, ..Quirks::APFS });
        }
        for base in [Base::Root(0), Base::Temp] {
            write_tree(&*disk, &at(base, ""), &Tree::new());
        }
        Arc::new(Self {
            disk,
            now: (1_800_000_000 * SECOND).into(),
            is_failing: false.into(),
            sabotage,
            index: Arc::default(),
        })
    }

    pub fn world(self: &Arc<Self>) -> World {
        let disk = Arc::new(View {
            shared: self.clone(),
            is_collecting: false.into(),
            stashes_seen: Mutex::default(),
            kept_lock: Mutex::default(),
        });
        World {
            disk,
            clock: self.clone(),
            indexes: self.index.clone(),
            ..Arc::new(Stage::on(self.disk.clone())).world()
        }
    }

    fn check(&self) -> IoResult<()> {
        if self.is_failing.swap(false, Relaxed) { Err(io_error()) } else { Ok(()) }
    }

    fn checked<T>(&self, results: Vec<IoResult<T>>) -> Vec<IoResult<T>> {
        results.into_iter().map(|result| self.check().and(result)).collect()
    }
}

impl Clock for Surroundings {
    fn now(&self) -> i64 {
        self.now.load(Relaxed)
    }

    fn sleep(&self, _: Duration) {}
}

/// One engine's way to the disk.
struct View {
    shared: Arc<Surroundings>,
    is_collecting: AtomicBool,
    stashes_seen: Mutex<Vec<IoResult<Vec<Vec<u8>>>>>,
    kept_lock: Mutex<Option<LockGuard>>,
}

impl View {
    fn disguise(&self, stamp: &mut Stamp) {
        if self.shared.sabotage == Sabotage::IgnoreTimes {
            (stamp.modified, stamp.changed) = (0, 0);
        }
    }
}

impl Disk for View {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        let names = self.shared.checked(self.shared.disk.names(directories));
        if self.shared.sabotage != Sabotage::SkipRecheck
            || !matches!(directories, [only] if only.path.as_bytes() == b"_cairn/stashes")
        {
            return names;
        }
        let mut seen = self.stashes_seen.lock().unwrap();
        if !self.is_collecting.swap(false, Relaxed) {
            *seen = names;
        }
        seen.clone()
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        let mut listings = self.shared.checked(self.shared.disk.list(directories));
        for (_, stat) in listings.iter_mut().flatten().flatten() {
            self.disguise(&mut stat.stamp);
        }
        listings
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        let mut stats = self.shared.checked(self.shared.disk.inspect(places));
        for stat in stats.iter_mut().flatten() {
            self.disguise(&mut stat.stamp);
        }
        stats
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        let mut pieces = self.shared.checked(self.shared.disk.read(spans));
        for (span, piece) in spans.iter().zip(&mut pieces) {
            let is_record = span.place.path.as_bytes().starts_with(b"_cairn/stashes");
            match piece {
                _ if is_record && self.shared.sabotage == Sabotage::FailForNoReason => {
                    *piece = Err(io_error())
                }
                Ok(piece) => self.disguise(&mut piece.stamp),
                Err(_) => {}
            }
        }
        pieces
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        apply_each(changes, |change| {
            self.shared.check()?;
            // It is acted out here, so that it also strikes the vacuum of the final audit.
            if let (Sabotage::KeepPacks, Change::Remove { place }) = (self.shared.sabotage, change)
                && place.path.as_bytes().ends_with(b".pack")
            {
                return Ok(());
            }
            self.shared.disk.apply(std::slice::from_ref(change)).map_err(|stopped| stopped.error)
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        let lock = self.shared.check().and_then(|()| self.shared.disk.try_lock(place, mode))?;
        self.is_collecting
            .store(mode == LockMode::Exclusive && is_store_lock(place) && lock.is_some(), Relaxed);
        if mode == LockMode::Shared && is_store_lock(place) && self.shared.sabotage == Sabotage::KeepLock {
            *self.kept_lock.lock().unwrap() = self.shared.disk.try_lock(place, mode)?;
        }
        Ok(lock)
    }
}

/// Lists of passages, scored by the weights of the terms that they hold. It needs no threads.
#[derive(Default)]
pub struct PlainIndexes(Mutex<BTreeMap<IndexName, Arc<Mutex<Vec<Passage>>>>>);

impl PlainIndexes {
    fn named(&self, name: &IndexName) -> Arc<Mutex<Vec<Passage>>> {
        self.0.lock().unwrap().entry(name.clone()).or_default().clone()
    }
}

struct PlainWriter {
    index: Arc<Mutex<Vec<Passage>>>,
    added: Mutex<Vec<Passage>>,
}

impl Indexes for PlainIndexes {
    fn list(&self, index: &IndexName, unless: Option<u64>) -> IoResult<Option<Inventory>> {
        let extents = Vec::from_iter(self.named(index).lock().unwrap().iter().map(|passage| passage.extent));
        let version = extents.iter().fold(0, |sum: u64, extent| sum.wrapping_add(extent.key));
        Ok((unless != Some(version)).then_some(Inventory { version, extents }))
    }

    fn open(&self, index: &IndexName) -> IoResult<Arc<dyn IndexWriter>> {
        Ok(Arc::new(PlainWriter { index: self.named(index), added: Mutex::default() }))
    }

    fn erase(&self, prefix: &IndexName) -> IoResult<()> {
        self.0.lock().unwrap().retain(|name, _| !name.0.starts_with(&prefix.0));
        Ok(())
    }

    fn score(&self, index: &IndexName, terms: &[(String, f32)], among: &[u64], _: usize) -> IoResult<Scores> {
        let score = |passage: &Passage| {
            let held = terms.iter().filter(|(term, _)| passage.terms.split(' ').any(|own| own == term));
            held.map(|(_, weight)| *weight).reduce(|a, b| a + b).map(|score| (passage.extent, score))
        };
        let passages = self
            .named(index)
            .lock()
            .unwrap()
            .iter()
            .filter(|passage| among.contains(&passage.extent.key))
            .filter_map(score)
            .collect();
        Ok(Scores { passages, frequencies: vec![1; terms.len()] })
    }
}

impl IndexWriter for PlainWriter {
    fn add(&self, passages: Vec<Passage>) -> IoResult<()> {
        self.added.lock().unwrap().extend(passages);
        Ok(())
    }

    fn commit(&self, remove: &[u64], _: bool) -> IoResult<()> {
        let mut index = self.index.lock().unwrap();
        index.append(&mut self.added.lock().unwrap());
        index.retain(|passage| !remove.contains(&passage.extent.key));
        Ok(())
    }
}
