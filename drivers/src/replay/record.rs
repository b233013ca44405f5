//! Writing a transcript of a real session.
//!
//! A simulated disk shadows the real one. Whatever the engine looks at is compared between the two
//! first, and each difference becomes a `put` or `remove` before the message being served. So a
//! transcript holds just the part of the world that its replay needs.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader, Cursor, Read, Write},
    slice,
    sync::{Arc, Mutex},
    time::Duration,
};

use cairn_core::{
    Embedder, Settings,
    effect::{
        Change, Details, GitCall, GitReply, IoError, IoResult, Kind, LockMode, Piece, Place, Span, Stat,
        Stopped, Tokens,
    },
    internal::{spell, stamped_caches},
};
use jiff::Timestamp;
use serde_json::value::RawValue;

use super::{
    Stage,
    line::{Address, Body, Content, Embedded, Entry, Line, Page, Start, Tokenized},
};
use crate::{
    disk::{Disk, Listing, LockGuard, ancestry, apply_each, child, io_error, places_of},
    executor::{Clock, Embedding, Fetched, Network, NoWatchers, Tantivy, World},
    locked,
};

/// A listed file is captured up to this size, as the replay has no stat cache to spare it the read.
const LISTED_FILE_BYTES: u64 = 4 << 20;

/// How much of a place has to be the same on both disks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    Name,
    Status,
    Content,
}

pub struct Recorder {
    real: World,
    shadow: Stage,
    page: Mutex<Pending>,
    file: Mutex<Box<dyn Write + Send>>,
}

/// The exchange being served.
#[derive(Default)]
struct Pending {
    scene: Vec<Line>,
    talk: Vec<Line>,
    /// The clock stands still during an exchange.
    now: Option<i64>,
    compared: BTreeSet<Place>,
}

impl Recorder {
    /// Returns the engine's seed as well.
    pub fn start(
        real: World,
        settings: &Settings,
        seed: String,
        file: impl Write + Send + 'static,
    ) -> (Arc<Self>, [u8; 32]) {
        let start = Start::new(seed, settings.clone());
        let seed = start.seed();
        let page = Mutex::new(Pending { scene: vec![Line::Start(Box::new(start))], ..Pending::default() });
        let shadow = Stage::simulated(Arc::default());
        (Arc::new(Self { real, shadow, page, file: Mutex::new(Box::new(file)) }), seed)
    }

    /// Its search indexes start empty, as a replay's do, so the transcript holds what they are built from.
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

    /// Hands over one line at a time, so that each exchange is known from the next.
    pub fn tap_input<R: Read>(self: &Arc<Self>, input: R) -> impl Read + use<R> {
        InputTap { recorder: self.clone(), input: BufReader::new(input), line: Cursor::default() }
    }

    pub fn tap_output<W: Write>(self: &Arc<Self>, output: W) -> impl Write + use<W> {
        OutputTap { recorder: self.clone(), output }
    }

    /// Writes out the exchange that has ended.
    pub fn flush(&self) -> io::Result<()> {
        let Pending { scene, talk, .. } = std::mem::take(&mut *locked(&self.page));
        let mut file = locked(&self.file);
        scene.iter().chain(&talk).try_for_each(|line| writeln!(file, "{}", serde_json::to_string(line)?))?;
        file.flush()
    }

    fn observe(&self, page: &mut Pending, place: &Place, depth: Depth) {
        for above in Vec::from_iter(ancestry(place).skip(1)).iter().rev() {
            self.mirror(page, above, Depth::Status);
        }
        self.mirror(page, place, depth);
    }

    fn mirror(&self, page: &mut Pending, place: &Place, depth: Depth) {
        let stat = |disk: &dyn Disk| disk.inspect(slice::from_ref(place)).swap_remove(0).ok();
        let line = match (stat(&*self.real.disk), stat(&self.shadow)) {
            (None, None) => return,
            (None, Some(_)) => Line::Remove(Address(place.clone())),
            (Some(real), shadow) => match self.difference(page, place, &real, shadow, depth) {
                Some(body) => Line::Put(Entry {
                    at: Address(place.clone()),
                    body,
                    mode: Some(format!("{:o}", real.mode)),
                }),
                None => return,
            },
        };
        if let Err(error) = self.shadow.set(&line) {
            tracing::warn!("the transcript may not replay: {error}");
        }
        page.scene.push(line);
    }

    fn difference(
        &self,
        page: &mut Pending,
        place: &Place,
        real: &Stat,
        shadow: Option<Stat>,
        depth: Depth,
    ) -> Option<Body> {
        let looks_alike = shadow.is_some_and(|shadow| {
            shadow.kind == real.kind && (shadow.mode == real.mode || depth == Depth::Name)
        });
        let body = match &real.kind {
            Kind::Directory => Body::Directory(true),
            Kind::Symlink(target) => Body::Link(spell(target)),
            Kind::Special => Body::Fifo(true),
            Kind::File if depth == Depth::Name => Body::File(Content::Zeros(0)),
            Kind::File => {
                let whole = Span { place: place.clone(), offset: 0, length: usize::MAX };
                let read = |disk: &dyn Disk| {
                    disk.read(slice::from_ref(&whole)).swap_remove(0).map(|piece| piece.bytes)
                };
                if depth == Depth::Status && real.stamp.size > LISTED_FILE_BYTES {
                    let is_same = looks_alike
                        && read(&self.shadow).is_ok_and(|bytes| bytes.len() as u64 == real.stamp.size);
                    return (!is_same).then_some(Body::File(Content::Zeros(real.stamp.size as usize)));
                }
                let bytes = page.compared.insert(place.clone()).then(|| read(&*self.real.disk).ok())??;
                return (!looks_alike || read(&self.shadow).as_ref() != Ok(&bytes))
                    .then(|| Body::File(Content::of(&bytes)));
            }
        };
        (!looks_alike).then_some(body)
    }

    /// The page stays locked while the caller uses the real disk, so the two disks move together.
    fn observing<'a, T>(
        &self,
        places: impl IntoIterator<Item = &'a Place>,
        depth: Depth,
        act: impl FnOnce(&dyn Disk) -> T,
    ) -> T {
        let mut page = locked(&self.page);
        places.into_iter().for_each(|place| self.observe(&mut page, place, depth));
        act(&*self.real.disk)
    }

    fn observe_entries(&self, directories: &[Place], depth: Depth) {
        let mut page = locked(&self.page);
        for directory in directories {
            self.observe(&mut page, directory, Depth::Status);
            let listings = [&*self.real.disk, &self.shadow]
                .map(|disk| disk.names(slice::from_ref(directory)).swap_remove(0));
            for name in BTreeSet::from_iter(listings.into_iter().flatten().flatten()) {
                self.mirror(&mut page, &child(directory, &name), depth);
            }
        }
    }
}

impl Disk for Recorder {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.observe_entries(directories, Depth::Name);
        self.real.disk.names(directories)
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.observe_entries(directories, Depth::Status);
        self.real.disk.list(directories)
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.observing(places, Depth::Status, |disk| disk.inspect(places))
    }

    fn describe(&self, places: &[Place]) -> Vec<IoResult<Details>> {
        self.real.disk.describe(places)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        // These caches go by stamps, which a replay does not have. Without them, the engine reads what a replay will.
        let is_hidden =
            |place: &Place| stamped_caches().iter().any(|cache| ancestry(place).any(|at| at == *cache));
        let shown = spans.iter().map(|span| &span.place).filter(|place| !is_hidden(place));
        let pieces = self.observing(shown, Depth::Content, |disk| disk.read(spans));
        let hide =
            |(span, piece): (&Span, _)| if is_hidden(&span.place) { Err(IoError::NotFound) } else { piece };
        spans.iter().zip(pieces).map(hide).collect()
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        apply_each(changes, |change| {
            let change = slice::from_ref(change);
            let both = |disk: &dyn Disk| disk.apply(change).map(|()| drop(self.shadow.apply(change)));
            self.observing(places_of(&change[0]), Depth::Name, both).map_err(|stopped| stopped.error)
        })
    }

    fn git(&self, call: GitCall) -> IoResult<GitReply> {
        self.real.disk.git(call)
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.observing([place], Depth::Name, |disk| {
            drop(self.shadow.try_lock(place, mode));
            disk.try_lock(place, mode)
        })
    }
}

impl Clock for Recorder {
    fn now(&self) -> i64 {
        let Pending { now, scene, .. } = &mut *locked(&self.page);
        *now.get_or_insert_with(|| {
            let now = self.real.clock.now();
            scene.insert(0, Line::Clock(Timestamp::from_nanosecond(now.into()).unwrap_or_default()));
            now
        })
    }
}

impl Network for Recorder {
    fn get(&self, url: &str, stall: Duration, total: Duration) -> IoResult<Fetched> {
        let (fetched, mut bytes) = (self.real.network.get(url, stall, total)?, Vec::new());
        fetched.body.take((1 << 30) + 1).read_to_end(&mut bytes).map_err(io_error)?;
        let page = Page {
            url: url.into(),
            status: fetched.status,
            location: fetched.location.clone(),
            body: Content::of(&bytes),
        };
        locked(&self.page).scene.push(Line::Serve(page));
        Ok(Fetched { body: Box::new(Cursor::new(bytes)), ..fetched })
    }
}

impl Embedding for Recorder {
    fn embed(&self, embedder: &Embedder, texts: &[String], timeout: Duration) -> IoResult<Vec<Vec<f32>>> {
        let vectors = self.real.embedding.embed(embedder, texts, timeout);
        for (at, text) in texts.iter().enumerate() {
            let answer = vectors.as_ref().map(|vectors| vectors.get(at).cloned().unwrap_or_default());
            locked(&self.page).scene.push(Line::Embed(Embedded::new(text.clone(), answer)));
        }
        vectors
    }

    fn tokenize(&self, embedder: &Embedder, texts: &[String]) -> IoResult<Vec<Option<Tokens>>> {
        let tokens = self.real.embedding.tokenize(embedder, texts);
        for (at, text) in texts.iter().enumerate() {
            let answer = tokens.as_ref().map(|tokens| tokens[at].clone()).map_err(ToString::to_string);
            if let Some(answer) = answer.transpose() {
                locked(&self.page).scene.push(Line::Tokenize(Tokenized { text: text.clone(), answer }));
            }
        }
        tokens
    }
}

struct InputTap<R> {
    recorder: Arc<Recorder>,
    input: BufReader<R>,
    line: Cursor<Vec<u8>>,
}

impl<R: Read> Read for InputTap<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.fill_buf()?.is_empty() {
            self.recorder
                .flush()
                .inspect_err(|error| tracing::error!("cannot write the transcript: {error}"))?;
            let mut line = Vec::new();
            if self.input.read_until(b'\n', &mut line)? > 0 {
                line.pop_if(|last| *last == b'\n');
                let json = serde_json::from_slice::<Box<RawValue>>(&line)
                    .ok()
                    .filter(|json| !json.get().contains('\r'));
                locked(&self.recorder.page)
                    .talk
                    .push(json.map_or_else(|| Line::SendRaw(Content::of(&line)), Line::Send));
                line.push(b'\n');
            }
            self.line = Cursor::new(line);
        }
        self.line.read(buffer)
    }
}

struct OutputTap<W> {
    recorder: Arc<Recorder>,
    output: W,
}

impl<W: Write> Write for OutputTap<W> {
    /// The driver writes one whole line at a time.
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        locked(&self.recorder.page).talk.push(Line::Expect(serde_json::from_slice(line)?));
        self.output.write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
