//! Watchers of the simulated disk. Events wait and merge until one is asked, and it may overflow, answer late or die.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use cairn::internal::{DiskEvent, Journal, SimulatedDisk, Watchers};
use cairn_core::{
    RelPath,
    effect::{Base, Heard, IoError, IoResult, Token},
};
use fastrand::Rng;

use super::{sabotage::Sabotage, shipped::WORK};

pub struct SimulatedWatchers {
    disk: Arc<SimulatedDisk>,
    sabotage: Sabotage,
    running: Mutex<Running>,
}

struct Running {
    /// By the tops, from `/`.
    journals: BTreeMap<PathBuf, Journal>,
    random: Rng,
}

fn path(path: &RelPath) -> &Path {
    Path::new(OsStr::from_bytes(path.as_bytes()))
}

impl SimulatedWatchers {
    pub fn new(disk: Arc<SimulatedDisk>, sabotage: Sabotage, seed: u64) -> Self {
        Self {
            disk,
            sabotage,
            running: Running { journals: BTreeMap::new(), random: Rng::with_seed(seed) }.into(),
        }
    }

    fn caught_up(&self) -> MutexGuard<'_, Running> {
        let mut running = self.running.lock().unwrap();
        match self.disk.take_events() {
            Some(events) => events.into_iter().for_each(|event| self.deliver(&mut running, &event)),
            None => running.journals.clear(),
        }
        running
    }

    fn deliver(&self, running: &mut Running, event: &DiskEvent) {
        let (DiskEvent::Changed(place) | DiskEvent::Replaced(place)) = event;
        if place.base != Base::Root(0) || self.sabotage == Sabotage::LoseEvents {
            return;
        }
        let (changed, is_replaced) =
            (Path::new(WORK).join(path(&place.path)), matches!(event, DiskEvent::Replaced(_)));
        running.journals.retain(|top, _| !(is_replaced && top.starts_with(&changed)));
        for (top, journal) in &mut running.journals {
            match changed.strip_prefix(top) {
                Ok(inner) if !inner.parent().is_none_or(|parent| journal.watches(parent)) => {}
                Ok(inner) if is_replaced => journal.note_replaced(inner),
                Ok(inner) => journal.note(inner),
                Err(_) => {}
            }
        }
    }
}

impl Watchers for SimulatedWatchers {
    fn watch(&self, top: &RelPath, directories: Vec<RelPath>) -> IoResult<()> {
        let Running { journals, random } = &mut *self.caught_up();
        if random.u32(..20) == 0 {
            return Err(IoError::Other("the watcher did not take the message".into()));
        }
        let journal =
            journals.entry(Path::new("/").join(path(top))).or_insert_with(|| Journal::new(random.u64(..)));
        journal.watch(directories.iter().map(|directory| path(directory).into()).collect());
        Ok(())
    }

    fn changed_since(&self, top: &RelPath, token: Option<Token>) -> IoResult<Option<Heard>> {
        let (Running { journals, random }, top) = (&mut *self.caught_up(), Path::new("/").join(path(top)));
        match random.u32(..30) {
            0 => _ = journals.remove(&top),
            1 => _ = journals.get_mut(&top).map(Journal::lose_track),
            2 => return Err(IoError::Other("the watcher did not answer in time".into())),
            _ => {}
        }
        Ok(journals.get(&top).map(|journal| journal.since(token)))
    }
}
