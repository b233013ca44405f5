//! The world that a transcript plays in: any disk, with the clock, faults and pages that it sets.

use std::{
    collections::BTreeMap,
    io::Cursor,
    slice,
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use cairn_core::{
    Embedder,
    effect::{Base, Change, IoError, IoResult, Kind, LockMode, Piece, Place, Span, Stat, Stopped, Tokens},
    internal::{stamped_caches, unspell},
};

use super::line::{Body, Entry, Fault, Line, Page, Tokenized, Use};
use crate::{
    disk::{Disk, Listing, LockGuard, SimulatedDisk, ancestry, apply_each, child, parent, places_of},
    executor::{Clock, Embedding, Fetched, Network, NoWatchers, Tantivy, World, stand_in_vector},
    locked,
};

/// 2026-01-01T00:00:00Z, until a transcript sets the clock.
const DAWN: i64 = 1_767_225_600_000_000_000;

pub struct Stage {
    disk: Arc<dyn Disk>,
    /// The same disk, if it is the simulated one.
    simulated: Option<Arc<SimulatedDisk>>,
    now: AtomicI64,
    fault: Mutex<Option<Fault>>,
    pages: Mutex<BTreeMap<String, Page>>,
    vectors: Mutex<BTreeMap<String, IoResult<Vec<f32>>>>,
    tokens: Mutex<BTreeMap<String, Result<Tokens, String>>>,
}

impl Stage {
    pub fn on(disk: Arc<dyn Disk>) -> Self {
        Self {
            disk,
            simulated: None,
            now: DAWN.into(),
            fault: Mutex::default(),
            pages: Mutex::default(),
            vectors: Mutex::default(),
            tokens: Mutex::default(),
        }
    }

    pub fn simulated(disk: Arc<SimulatedDisk>) -> Self {
        disk.set_time(DAWN);
        Self { simulated: Some(disk.clone()), ..Self::on(disk) }
    }

    pub fn world(self: &Arc<Self>) -> World {
        World {
            disk: self.clone(),
            clock: self.clone(),
            network: self.clone(),
            indexes: Arc::new(Tantivy::in_memory()),
            embedding: self.clone(),
            watchers: Arc::new(NoWatchers),
        }
    }

    /// Carries out a line that sets the scene.
    pub fn set(&self, line: &Line) -> IoResult<()> {
        // The clock may stand still, and then no stamp would show that the store was changed behind the engine's back.
        if let Line::Put(Entry { at, .. }) | Line::Remove(at) = line
            && at.0.base == Base::Store
        {
            stamped_caches().iter().try_for_each(|cache| self.remove(cache))?;
        }
        match line {
            Line::Clock(time) => {
                let now = i64::try_from(time.as_nanosecond())
                    .map_err(|_| IoError::Other("the time is out of range".into()))?;
                self.now.store(now, Ordering::Relaxed);
                self.simulated.iter().for_each(|disk| disk.set_time(now));
            }
            Line::Put(entry) => self.in_parent(&entry.at.0, || self.put(entry))?,
            Line::Remove(at) => self.in_parent(&at.0, || self.remove(&at.0))?,
            Line::Fail(fault) => locked(&self.fault).clone_from(fault),
            Line::Serve(page) => drop(locked(&self.pages).insert(page.url.clone(), page.clone())),
            Line::Embed(embedded) => {
                drop(locked(&self.vectors).insert(embedded.text.clone(), embedded.outcome()))
            }
            Line::Tokenize(Tokenized { text, answer }) => {
                drop(locked(&self.tokens).insert(text.clone(), answer.clone()))
            }
            Line::Start(_) | Line::Note(_) | Line::Send(_) | Line::SendRaw(_) | Line::Expect(_) => {}
        }
        Ok(())
    }

    fn change(&self, change: Change) -> IoResult<()> {
        self.disk.apply(&[change]).map_err(|stopped| stopped.error)
    }

    fn stat(&self, place: &Place) -> Option<Stat> {
        self.disk.inspect(slice::from_ref(place)).pop()?.ok()
    }

    /// Makes the directory that holds `place`, and lets `act` write there even if it is read-only.
    fn in_parent(&self, place: &Place, act: impl FnOnce() -> IoResult<()>) -> IoResult<()> {
        if place.path.as_bytes().is_empty() {
            return act();
        }
        let parent = parent(place);
        let mut missing = Vec::from_iter(ancestry(&parent).take_while(|place| self.stat(place).is_none()));
        while let Some(place) = missing.pop() {
            self.change(Change::MakeDirectory { place, mode: 0o755 })?;
        }
        let Some(mode) = self.stat(&parent).map(|stat| stat.mode).filter(|mode| mode & 0o700 != 0o700) else {
            return act();
        };
        self.change(Change::SetMode { place: parent.clone(), mode: 0o700 })?;
        act().and(self.change(Change::SetMode { place: parent, mode }))
    }

    fn put(&self, Entry { at, body, mode }: &Entry) -> IoResult<()> {
        let place = at.0.clone();
        let is_directory = matches!(body, Body::Directory(_));
        let mode = mode.as_deref().unwrap_or(if is_directory { "755" } else { "644" });
        let mode = u16::from_str_radix(mode, 8)
            .map_err(|_| IoError::Other("a mode is octal, such as 644".into()))?;
        if !(is_directory && self.stat(&place).is_some_and(|stat| stat.kind == Kind::Directory)) {
            self.remove(&place)?;
        }
        match (body, &self.simulated) {
            (Body::Directory(_), _) => {
                self.change(Change::MakeDirectory { place: place.clone(), mode: 0o700 })?;
                self.change(Change::SetMode { place, mode })
            }
            (Body::File(content), _) => {
                self.change(Change::Create { place, mode, bytes: content.bytes()?.into() })
            }
            (Body::Link(target), _) => self.change(Change::Symlink { place, target: unspell(target) }),
            (Body::Fifo(_), Some(disk)) => disk.add_special(&place),
            (Body::Fifo(_), None) => Err(IoError::Other("only the simulated disk makes a FIFO".into())),
        }
    }

    fn remove(&self, place: &Place) -> IoResult<()> {
        let mut stack = vec![place.clone()];
        while let Some(place) = stack.pop() {
            if self.stat(&place).is_none_or(|stat| stat.kind != Kind::Directory) {
                self.change(Change::Remove { place })?;
            } else if self.change(Change::RemoveDirectory { place: place.clone() }) == Err(IoError::NotEmpty)
            {
                self.change(Change::SetMode { place: place.clone(), mode: 0o700 })?;
                let names = self.disk.names(slice::from_ref(&place)).swap_remove(0)?;
                stack.push(place.clone());
                stack.extend(names.iter().map(|name| child(&place, name)));
            }
        }
        Ok(())
    }

    fn check(&self, on: Use, place: &Place) -> IoResult<()> {
        match &*locked(&self.fault) {
            Some(fault) if fault.on == on && ancestry(place).any(|place| place == fault.at.0) => {
                Err(fault.error.into())
            }
            _ => Ok(()),
        }
    }

    fn checked<'a, T>(
        &self,
        on: Use,
        places: impl IntoIterator<Item = &'a Place>,
        results: Vec<IoResult<T>>,
    ) -> Vec<IoResult<T>> {
        places.into_iter().zip(results).map(|(place, result)| self.check(on, place).and(result)).collect()
    }
}

impl Disk for Stage {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.checked(Use::List, directories, self.disk.names(directories))
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.checked(Use::List, directories, self.disk.list(directories))
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.disk.inspect(places)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        self.checked(Use::Read, spans.iter().map(|span| &span.place), self.disk.read(spans))
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        apply_each(changes, |change| {
            match places_of(change).into_iter().try_for_each(|place| self.check(Use::Change, place)) {
                // A sync needs no permission to write.
                Err(IoError::PermissionDenied) if matches!(change, Change::Sync { .. }) => {}
                checked => checked?,
            }
            self.change(change.clone())
        })
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.disk.try_lock(place, mode)
    }
}

impl Clock for Stage {
    fn now(&self) -> i64 {
        self.now.load(Ordering::Relaxed)
    }

    fn sleep(&self, _: Duration) {}
}

impl Network for Stage {
    fn get(&self, url: &str, _: Duration, _: Duration) -> IoResult<Fetched> {
        let page =
            locked(&self.pages).get(url).cloned().ok_or(IoError::Other("connection refused".into()))?;
        Ok(Fetched {
            status: page.status,
            location: page.location,
            length: None,
            body: Box::new(Cursor::new(page.body.bytes()?)),
        })
    }
}

impl Embedding for Stage {
    fn embed(&self, _: &Embedder, texts: &[String], _: Duration) -> IoResult<Vec<Vec<f32>>> {
        let vectors = locked(&self.vectors);
        texts
            .iter()
            .map(|text| vectors.get(text).cloned().unwrap_or_else(|| Ok(stand_in_vector(text))))
            .collect()
    }

    fn tokenize(&self, _: &Embedder, texts: &[String]) -> IoResult<Vec<Option<Tokens>>> {
        let tokens = locked(&self.tokens);
        texts.iter().map(|text| tokens.get(text).cloned().transpose().map_err(IoError::Other)).collect()
    }
}
