//! A file system in memory, which knows what has been synced and can lose the rest.

mod files;
mod power;
mod volume;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, Weak},
};

use cairn_core::effect::{Base, Change, IoError, IoResult, LockMode, Piece, Place, Span, Stat, Stopped};

use self::files::{Body, Files, Inode};
pub use self::volume::Quirks;
use super::{Disk, Listing, LockGuard, apply_each, places_of};
use crate::locked;

/// It holds its owner to the permission bits, as a real one holds all but root.
#[derive(Default)]
pub struct SimulatedDisk {
    files: Mutex<Files>,
    locks: Mutex<BTreeMap<Inode, Weak<LockMode>>>,
    /// `None` while nobody listens.
    events: Mutex<Option<Vec<DiskEvent>>>,
}

/// What the kernel would tell a watcher.
pub enum DiskEvent {
    Changed(Place),
    /// Something has come to this place, or has left it.
    Replaced(Place),
}

impl SimulatedDisk {
    fn files(&self) -> MutexGuard<'_, Files> {
        locked(&self.files)
    }

    /// Another disk in the same state, with no locks held.
    pub fn fork(&self) -> Self {
        Self { files: Mutex::new(self.files().clone()), ..Self::default() }
    }

    /// Sets the time that files are stamped with, in Unix nanoseconds.
    pub fn set_time(&self, now: i64) {
        self.files().now = now;
    }

    /// Lets this many more bytes be written, or any number. Removing a file makes room again.
    pub fn set_room(&self, room: Option<usize>) {
        self.files().room = room;
    }

    pub fn set_quirks(&self, quirks: Quirks) {
        self.files().quirks = quirks;
    }

    /// How often a drive has had to flush its cache.
    pub fn flushes(&self) -> usize {
        self.files().flushes
    }

    /// Makes a FIFO.
    pub fn add_special(&self, place: &Place) -> IoResult<()> {
        self.files().add(place, Body::Special, 0o644).map(drop)
    }

    /// Loses, tears and reorders what was not synced. `choose(n)` picks a number below `n`.
    pub fn lose_power(&self, choose: &mut dyn FnMut(usize) -> usize) {
        self.files().lose_power(choose);
        *locked(&self.events) = None;
    }

    /// The events since the last call. `None` at the first, and after a power failure.
    pub fn take_events(&self) -> Option<Vec<DiskEvent>> {
        locked(&self.events).replace(Vec::new())
    }

    fn announce(&self, change: &Change) {
        let event = match change {
            Change::Sync { .. } => return,
            Change::Write { .. } | Change::Resize { .. } | Change::SetMode { .. } => DiskEvent::Changed,
            _ => DiskEvent::Replaced,
        };
        if let Some(events) = &mut *locked(&self.events) {
            events.extend(places_of(change).into_iter().cloned().map(event));
        }
    }
}

impl Disk for SimulatedDisk {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        let names = |listing: Listing| listing.into_iter().map(|(name, _)| name).collect();
        self.list(directories).into_iter().map(|listing| listing.map(names)).collect()
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        let files = self.files();
        directories.iter().map(|place| files.list(place)).collect()
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        let files = self.files();
        places.iter().map(|place| files.find(place).map(|inode| files.stat(inode))).collect()
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        let files = self.files();
        spans.iter().map(|span| files.read(span)).collect()
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        let mut files = self.files();
        apply_each(changes, |change| {
            self.announce(change);
            files.change(change)
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        let mut files = self.files();
        if place.base == Base::Store && files.find(place) == Err(IoError::NotFound) {
            files.change(&Change::Create { place: place.clone(), mode: 0o600, bytes: Default::default() })?;
        }
        let mut locks = locked(&self.locks);
        let holders = locks.entry(files.find(place)?).or_default();
        let held = match holders.upgrade() {
            None => Arc::new(mode),
            Some(held) if (*held, mode) == (LockMode::Shared, LockMode::Shared) => held,
            Some(_) => return Ok(None),
        };
        *holders = Arc::downgrade(&held);
        Ok(Some(Box::new(held)))
    }
}
