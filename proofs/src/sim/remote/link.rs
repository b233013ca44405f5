//! A store's way to the shared remote, and the process that uses it.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use cairn::internal::{
    Clock, Disk, Engine, Executor, Listing, LockGuard, SimulatedDisk, Stage, World, places_of,
};
use cairn_core::{
    Effect, Input, Outcome, Settings, State, Ticket,
    effect::{Change, IoError, IoResult, LockMode, Piece, Place, Request, Span, Stat, Stopped},
    internal::RemoteKeys,
};

use super::model::{Certain, Intent};
use crate::rig::{Rig, settings_with_remote};

pub fn outage() -> IoError {
    IoError::Other("the remote failed".into())
}

pub struct Link {
    pub local: Arc<SimulatedDisk>,
    remote: Arc<SimulatedDisk>,
    /// By this machine's clock, which may be days off.
    pub now: AtomicI64,
    /// Whether the next request to the remote fails.
    pub is_down: AtomicBool,
    pub keeps_packs: AtomicBool,
}

impl Link {
    pub fn new(remote: &Arc<SimulatedDisk>, now: i64) -> Arc<Self> {
        Arc::new(Self {
            local: Arc::default(),
            remote: remote.clone(),
            now: now.into(),
            is_down: false.into(),
            keeps_packs: false.into(),
        })
    }

    fn world(self: &Arc<Self>) -> World {
        World { disk: self.clone(), clock: self.clone(), ..Arc::new(Stage::on(self.local.clone())).world() }
    }

    /// An engine whose requests are answered at once.
    pub fn rig(self: &Arc<Self>, seed: [u8; 32]) -> Rig {
        Rig::with_settings(self.local.clone(), self.world(), seed, with_key(seed))
    }

    fn each<T>(
        &self,
        first: Option<&Place>,
        ask: impl FnOnce(&SimulatedDisk) -> Vec<IoResult<T>>,
    ) -> Vec<IoResult<T>> {
        if !first.is_some_and(|place| place.base.is_remote()) {
            return ask(&self.local);
        }
        let answers = ask(&self.remote).into_iter();
        answers.map(|answer| if self.is_down.swap(false, Relaxed) { Err(outage()) } else { answer }).collect()
    }
}

/// What ships, but for a key that is quick to derive, and for small batches in half of the processes.
fn with_key(seed: [u8; 32]) -> Settings {
    let mut settings = settings_with_remote();
    settings.tuning.remote_keys = RemoteKeys(Ok(vec!["a key that is long enough".into()]));
    settings.tuning.key_memory_kib = Some(8);
    // With small batches, even a small push looks for the packs of interrupted ones.
    settings.tuning.largest_batch = seed[0].is_multiple_of(2).then_some(1);
    settings
}

impl Clock for Link {
    fn now(&self) -> i64 {
        self.now.fetch_add(1_000_000, Relaxed)
    }

    fn sleep(&self, _: Duration) {}
}

impl Disk for Link {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.each(directories.first(), |disk| disk.names(directories))
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.each(directories.first(), |disk| disk.list(directories))
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.each(places.first(), |disk| disk.inspect(places))
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        self.each(spans.first().map(|span| &span.place), |disk| disk.read(spans))
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        if self.keeps_packs.load(Relaxed)
            && matches!(changes, [Change::Remove { place }] if place.path.as_bytes().starts_with(b"packs/"))
        {
            return Ok(());
        }
        // The server has no conditional writes.
        if let [Change::Create { place, bytes, .. }] = changes
            && place.base.is_remote()
        {
            return self.remote.apply(&[Change::Put { place: place.clone(), pieces: vec![bytes.clone()] }]);
        }
        let is_remote = changes.iter().flat_map(places_of).any(|place| place.base.is_remote());
        if is_remote { &self.remote } else { &self.local }.apply(changes)
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.local.try_lock(place, mode)
    }
}

pub struct Sent {
    pub ticket: Ticket,
    pub request: Request,
    /// Of a listing that comes in two pages: the first, and the name at which the second begins.
    pub first_page: Option<(Vec<Vec<u8>>, Vec<u8>)>,
}

/// One command. Only its requests to the remote take time.
pub struct Process {
    engine: Engine,
    pub executor: Executor,
    pub intent: Intent,
    /// When it began.
    pub certain: Certain,
    pub sent: Vec<Sent>,
    pub has_met_fault: bool,
    /// The files of the index that it can see, if it is blind to others.
    pub known_segments: Option<BTreeSet<Vec<u8>>>,
}

impl Process {
    pub fn new(link: &Arc<Link>, seed: [u8; 32], intent: Intent, certain: Certain) -> Self {
        let (engine, executor) = (Engine::new(State::new(with_key(seed), seed)), Executor::new(link.world()));
        Self {
            engine,
            executor,
            intent,
            certain,
            sent: Vec::new(),
            has_met_fault: false,
            known_segments: None,
        }
    }

    /// Goes on until it has ended, or waits only for the remote.
    pub fn feed(&mut self, input: Input) -> Option<Outcome> {
        let mut inputs = vec![input];
        while let Some(input) = inputs.pop() {
            for effect in self.engine.step(input) {
                match effect {
                    Effect::Perform(ticket, request) if request.is_remote() => {
                        self.sent.push(Sent { ticket, request, first_page: None })
                    }
                    Effect::Perform(ticket, request) => {
                        inputs.push(Input::Answered(ticket, self.executor.perform(request)))
                    }
                    Effect::Finished(outcome) => return Some(outcome),
                    _ => {}
                }
            }
        }
        None
    }
}
