//! What a simulated engine has around it: a disk that can fail or lie, a clock, and a plain index.

use std::{
    collections::BTreeMap,
    slice,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use cairn::internal::{
    Clock, Disk, InMemory, IndexWriter, Indexes, Listing, LockGuard, Quirks, SimulatedDisk, Stage, World,
    apply_each,
};
use cairn_core::{
    State,
    effect::{
        Base, Change, Details, IndexName, Inventory, IoError, IoResult, Kind, LockMode, Passage, Piece,
        Place, Scores, Span, Stamp, Stat, Stopped,
    },
    internal::Info,
};
use serde_json::{Value, json};

use super::{
    faults::{Access, Faults, io_error},
    files::GITIGNORE,
    layout::{is_claim, without_project},
    process::operation,
    sabotage::Sabotage,
    shipped::{Launch, Program, Stress},
    violation::{Check, Verdict},
    watchers::SimulatedWatchers,
};
use crate::rig::{Item, Rig, Tree, at, read_tree, work, write_tree};

pub const SECOND: i64 = 1_000_000_000;
const DAWN: i64 = 1_800_000_000 * SECOND;

pub fn is_store_lock(place: &Place) -> bool {
    place.path.as_bytes() == b"_cairn/locks/store"
}

pub struct Surroundings {
    pub disk: Arc<SimulatedDisk>,
    pub sabotage: Sabotage,
    /// The setting `upkeep`.
    pub has_upkeep: bool,
    now: AtomicI64,
    faults: Mutex<Faults>,
    index: Arc<PlainIndexes>,
    watchers: Arc<SimulatedWatchers>,
}

/// The least that git takes for a repository.
pub fn git_init(disk: &SimulatedDisk, directory: &str) {
    let file = |text: &str| Item::File(0o644, text.into());
    let entries = [
        ("HEAD", file("ref: refs/heads/main\n")),
        ("description", file("Unnamed repository\n")),
        ("objects", Item::Directory(0o755)),
        ("refs", Item::Directory(0o755)),
    ];
    write_tree(
        disk,
        &work(format!("{directory}/.git")),
        &entries.map(|(name, item)| (name.into(), item)).into(),
    );
    let places = read_tree(disk, &work("")).into_keys().map(work).chain([work("")]).collect();
    disk.apply(&[Change::Sync { places }]).expect("what was just written can be synced");
}

impl Surroundings {
    /// In three histories of four, `/work` is a git repository.
    pub fn new(seed: u64, sabotage: Sabotage) -> Arc<Self> {
        let around = Self::without_repository(seed, sabotage);
        if seed / 4 % 4 != 3 {
            around.disk.set_time(0);
            git_init(&around.disk, "");
            around.disk.set_time(DAWN);
        }
        around
    }

    pub fn without_repository(seed: u64, sabotage: Sabotage) -> Arc<Self> {
        let disk = SimulatedDisk::default();
        // Of every four seeds, one has a Mac's own disk and one a share that is mounted there.
        if seed % 4 >= 2 {
            disk.set_quirks(Quirks { lacks_exclusive_rename: seed % 4 == 3, ..Quirks::APFS });
        }
        for base in [Base::Root(0), Base::Temp, Base::Machine] {
            write_tree(&disk, &at(base, ""), &Tree::new());
        }
        disk.set_time(DAWN);
        // One in eight has upkeep switched off.
        Self::on(disk, DAWN, sabotage, seed / 16 % 8 != 6, seed)
    }

    fn on(disk: SimulatedDisk, now: i64, sabotage: Sabotage, has_upkeep: bool, seed: u64) -> Arc<Self> {
        let (disk, faults, index) = (Arc::new(disk), Mutex::default(), Arc::default());
        let watchers = Arc::new(SimulatedWatchers::new(disk.clone(), sabotage, seed));
        Arc::new(Self { disk, sabotage, has_upkeep, now: now.into(), faults, index, watchers })
    }

    /// A copy, where nothing fails and nothing matters.
    pub fn fork(&self) -> Arc<Self> {
        Self::on(self.disk.fork(), self.now(), Sabotage::None, self.has_upkeep, self.now() as u64)
    }

    /// A copy that keeps the sabotage.
    pub fn fork_as_it_is(&self) -> Arc<Self> {
        Self::on(self.disk.fork(), self.now(), self.sabotage, self.has_upkeep, self.now() as u64)
    }

    pub fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap()
    }

    /// No error is left to strike, and the disk has room.
    pub fn mend(&self) {
        self.faults().clear();
        self.disk.set_room(None);
    }

    /// Files are stamped to the second, as on the coarsest file systems. `skew` tells apart a second that comes twice.
    pub fn pass_time(&self, nanoseconds: i64, skew: i64) {
        let now = self.now.fetch_add(nanoseconds, Relaxed) + nanoseconds;
        self.disk.set_time(now / SECOND * SECOND + skew);
    }

    pub fn world(self: &Arc<Self>, launch: Launch) -> World {
        let disk = Arc::new(View {
            shared: self.clone(),
            launch,
            is_collecting: false.into(),
            stashes_seen: Mutex::default(),
            kept_lock: Mutex::default(),
        });
        World {
            disk,
            clock: self.clone(),
            indexes: self.index.clone(),
            watchers: self.watchers.clone(),
            ..Arc::new(Stage::on(self.disk.clone())).world()
        }
    }

    /// A full server that has the disk to itself.
    pub fn server(self: &Arc<Self>, seed: [u8; 32]) -> Rig {
        let settings = Launch::from(Program::FullServer).settings(self.has_upkeep, Stress::default());
        Rig::with_settings(self.disk.clone(), self.world(Program::FullServer.into()), seed, settings)
    }

    /// The same for commands.
    pub fn command_line(self: &Arc<Self>) -> InMemory {
        let state =
            State::new(Launch::from(Program::Command).settings(self.has_upkeep, Stress::default()), [0; 32]);
        InMemory::new(state, self.world(Program::Command.into()))
    }

    /// Of a stash that a reply has just named.
    pub fn manifest_of(&self, id: &str) -> Verdict<Value> {
        let manifest = self.fork().command_line().run(operation::<Info>(json!({ "stash_id": id })));
        Ok(json!(manifest.map_err(|error| Check::AcknowledgedLasts.fails(format!("{id}: {error}")))?))
    }
}

impl Clock for Surroundings {
    fn now(&self) -> i64 {
        self.now.load(Relaxed)
    }

    fn sleep(&self, _: Duration) {}
}

type Names = Vec<Vec<u8>>;

/// One process's way to the disk.
struct View {
    shared: Arc<Surroundings>,
    launch: Launch,
    is_collecting: AtomicBool,
    /// By the directory of each part.
    stashes_seen: Mutex<BTreeMap<String, Vec<IoResult<Names>>>>,
    kept_lock: Mutex<Option<LockGuard>>,
}

impl View {
    /// The place on the disk, unless a fault strikes the access.
    fn reach(&self, place: &Place, access: fn(&Place) -> Access) -> IoResult<Place> {
        let place = self.launch.on_disk(place);
        self.shared.faults().check(access(&place))?;
        Ok(place)
    }

    fn on_disk(&self, mut change: Change) -> Change {
        let places = match &mut change {
            Change::MakeDirectory { place, .. }
            | Change::Create { place, .. }
            | Change::Put { place, .. }
            | Change::Write { place, .. }
            | Change::Resize { place, .. }
            | Change::Symlink { place, .. }
            | Change::SetMode { place, .. }
            | Change::SetOwner { place, .. }
            | Change::Remove { place }
            | Change::RemoveDirectory { place } => vec![place],
            Change::Replace { from, to }
            | Change::Rename { from, to }
            | Change::Duplicate { from, to, .. } => vec![from, to],
            Change::Sync { places } => places.iter_mut().collect(),
        };
        for place in places {
            *place = self.launch.on_disk(place);
        }
        change
    }

    fn disguise(&self, stamp: &mut Stamp) {
        if self.shared.sabotage == Sabotage::IgnoreTimes {
            (stamp.modified, stamp.changed) = (0, 0);
        }
    }
}

impl Disk for View {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        let names_in = |listing: Listing| listing.into_iter().map(|(name, _)| name).collect();
        let names = Vec::from_iter(self.list(directories).into_iter().map(|listing| listing.map(names_in)));
        let (Sabotage::SkipRecheck, [only]) = (self.shared.sabotage, directories) else { return names };
        if without_project(only) != "_cairn/stashes" {
            return names;
        }
        let mut seen = self.stashes_seen.lock().unwrap();
        let seen = seen.entry(only.path.to_string()).or_insert_with(|| names.clone());
        if !self.is_collecting.load(Relaxed) {
            *seen = names;
        }
        seen.clone()
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        let list = |directory| {
            let mut listing =
                self.shared.disk.list(&[self.reach(directory, |it| Access::Read(it))?]).remove(0)?;
            if self.shared.sabotage == Sabotage::HideClaims {
                listing.retain(|(name, _)| !is_claim(directory, name));
            }
            for (_, stat) in &mut listing {
                self.disguise(&mut stat.stamp);
            }
            Ok(listing)
        };
        directories.iter().map(list).collect()
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        let inspect = |place| {
            let mut stat =
                self.shared.disk.inspect(&[self.reach(place, |it| Access::Look(it))?]).remove(0)?;
            self.disguise(&mut stat.stamp);
            Ok(stat)
        };
        places.iter().map(inspect).collect()
    }

    /// The disk never reuses an inode, so one time of birth for all directories gives each project its identity.
    fn describe(&self, places: &[Place]) -> Vec<IoResult<Details>> {
        let details =
            |stat: Stat| Details { born: (stat.kind == Kind::Directory).then_some(0), ..Details::default() };
        self.inspect(places).into_iter().map(|stat| stat.map(details)).collect()
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        let read = |span: &Span| {
            let place = self.reach(&span.place, |it| Access::Read(it))?;
            if self.shared.sabotage == Sabotage::FailForNoReason
                && without_project(&place).starts_with("_cairn/stashes")
            {
                return Err(io_error());
            }
            let mut piece = self.shared.disk.read(&[Span { place, ..*span }]).remove(0)?;
            self.disguise(&mut piece.stamp);
            if self.shared.sabotage == Sabotage::ForgetIgnoreRules
                && span.place.path.split().1 == GITIGNORE.as_bytes()
            {
                piece.bytes = vec![b'#'; piece.bytes.len()].into();
            }
            Ok(piece)
        };
        spans.iter().map(read).collect()
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        apply_each(changes, |change| {
            let change = self.on_disk(change.clone());
            self.shared.faults().check(Access::Change(&change))?;
            match (self.shared.sabotage, &change) {
                // It is acted out here, so that it also strikes the vacuum of the final audit.
                (Sabotage::KeepPacks, Change::Remove { place })
                    if place.path.as_bytes().ends_with(b".pack") =>
                {
                    Ok(())
                }
                (Sabotage::LeaveFileOut, Change::Replace { to, .. }) if to.base == Base::Root(0) => {
                    Err(IoError::PermissionDenied)
                }
                _ => self.shared.disk.apply(slice::from_ref(&change)).map_err(|stopped| stopped.error),
            }
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        let place = &self.reach(place, |it| Access::Look(it))?;
        let lock = self.shared.disk.try_lock(place, mode)?;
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
