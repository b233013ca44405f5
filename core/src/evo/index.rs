//! The index of revisions: a log in the cache that every writer extends, mirrored in memory.
//!
//! The file is a header (the body's length and hash) and a body of records. A writer voids the
//! header, durably, before a revision's blob appears, and writes a valid one afterwards. So a
//! valid header vouches for every revision, and after any crash or damage the blobs are scanned.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    string::String,
    vec::Vec,
};
use core::cell::{Cell, Ref, RefCell};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Entry, History, Revision};
use crate::{
    cas::{
        listing::{self, Sighting},
        loose,
    },
    effect::{Change, IoError, IoResult, Place},
    error::{Error, Result},
    hash::{Hash, HashFunction},
    store::{self, Lock, Writing, layout, make_directory},
    task::{Context, Held, Turn, Turns},
};

const KIND: &str = "cairn evo index 1";
const HEADER_BYTES: usize = 8 + 32;

#[derive(Serialize, Deserialize)]
enum Record {
    Revision(Hash, String, Entry),
    /// A blob that a scan has read, and need not read again.
    Other(Hash),
}

/// The subjects, and how much of the log they reflect.
struct Mirror {
    subjects: BTreeMap<String, History>,
    others: BTreeSet<Hash>,
    length: u64,
    hasher: blake3::Hasher,
}

impl Default for Mirror {
    fn default() -> Self {
        Self {
            subjects: BTreeMap::new(),
            others: BTreeSet::new(),
            length: 0,
            hasher: blake3::Hasher::new_derive_key(KIND),
        }
    }
}

fn header(length: u64, hasher: &blake3::Hasher) -> Bytes {
    [&length.to_le_bytes()[..], hasher.finalize().as_bytes()].concat().into()
}

impl Mirror {
    fn header(&self) -> Bytes {
        header(self.length, &self.hasher)
    }

    fn apply(&mut self, record: Record) {
        match record {
            Record::Revision(hash, subject, entry) => {
                self.subjects.entry(subject).or_default().insert(hash, entry)
            }
            Record::Other(hash) => _ = self.others.insert(hash),
        }
    }

    /// Applies records, and returns them as the log holds them.
    fn append(&mut self, records: impl IntoIterator<Item = Record>) -> Bytes {
        let mut bytes = Vec::new();
        for record in records {
            bytes = postcard::to_extend(&record, bytes).expect("records are plain data");
            self.apply(record);
        }
        self.hasher.update(&bytes);
        self.length += bytes.len() as u64;
        bytes.into()
    }

    /// Applies `tail` if the log then has `expected` as its header.
    fn follow(&mut self, mut tail: &[u8], expected: &[u8]) -> bool {
        let (length, mut hasher) = (self.length + tail.len() as u64, self.hasher.clone());
        if header(length, hasher.update(tail)) != expected {
            return false;
        }
        (self.length, self.hasher) = (length, hasher);
        while let Ok((record, rest)) = postcard::take_from_bytes(tail) {
            self.apply(record);
            tail = rest;
        }
        true
    }

    fn records(&self) -> impl Iterator<Item = Record> {
        let revisions = self.subjects.iter().flat_map(|(subject, history)| {
            history
                .revisions
                .iter()
                .map(|(hash, entry)| Record::Revision(*hash, subject.clone(), entry.clone()))
        });
        revisions.chain(self.others.iter().copied().map(Record::Other))
    }
}

#[derive(Default)]
struct Shared {
    mirror: RefCell<Mirror>,
    /// Whether this engine has looked for blobs that fjs wrote.
    has_scanned: Cell<bool>,
    /// The directories of revisions that a scan found. Their writer may have died before syncing them.
    unsynced: RefCell<BTreeSet<Place>>,
    turns: Turns,
}

/// The index, current as of its opening.
pub struct Index {
    cx: Context,
    shared: Rc<Shared>,
    _turn: Turn,
}

impl Index {
    pub async fn open(cx: &Context) -> Result<Self> {
        let function = store::check(cx).await?;
        let index = Self::take_turn(cx).await?;
        match function {
            // Reading creates no store, and any cairn that writes one leaves a marker.
            None if index.shared.has_scanned.get() => {}
            None => drop(index.scan().await?),
            Some(function) if index.trusts_log(function) && index.follow_log().await? => {}
            Some(function) => {
                // A void header is most often a writer at work.
                let _lock = match Lock::Evo.exclusive(cx).await {
                    Err(IoError::ReadOnly | IoError::PermissionDenied | IoError::NotFound) => None,
                    lock => Some(lock?),
                };
                index.catch_up(index.trusts_log(function)).await?;
            }
        }
        Ok(index)
    }

    async fn take_turn(cx: &Context) -> IoResult<Self> {
        let shared = cx.memory::<Shared>();
        Ok(Self { cx: cx.clone(), _turn: cx.take_turn(&shared.turns).await?, shared })
    }

    pub fn subjects(&self) -> Ref<'_, BTreeMap<String, History>> {
        Ref::map(self.shared.mirror.borrow(), |mirror| &mirror.subjects)
    }

    pub fn heads(&self, subject: &str) -> Vec<Hash> {
        self.subjects()
            .get(subject)
            .map(|history| history.heads.iter().copied().collect())
            .unwrap_or_default()
    }

    /// fjs tells no one what it writes, so each engine looks once in a store that it may share.
    fn trusts_log(&self, function: HashFunction) -> bool {
        function != HashFunction::Sha256 || self.shared.has_scanned.get()
    }

    /// Reads what others have appended. Returns whether the log is valid.
    async fn follow_log(&self) -> IoResult<bool> {
        let read = async |offset, length| match self.cx.read(layout::evo_index().span(offset, length)).await {
            Err(IoError::Cancelled) => Err(IoError::Cancelled),
            piece => Ok(piece.map(|piece| piece.bytes).unwrap_or_default()),
        };
        let expected = read(0, HEADER_BYTES).await?;
        let Some(length) = expected.first_chunk().copied().map(u64::from_le_bytes) else { return Ok(false) };
        let known = self.shared.mirror.borrow().length;
        if let Some(more) = length.checked_sub(known) {
            let tail = if more == 0 {
                Bytes::new()
            } else {
                read(HEADER_BYTES as u64 + known, more as usize).await?
            };
            if self.shared.mirror.borrow_mut().follow(&tail, &expected) {
                return Ok(true);
            }
        }
        let mut rewritten = Mirror::default();
        let is_valid =
            known > 0 && rewritten.follow(&read(HEADER_BYTES as u64, length as usize).await?, &expected);
        if is_valid {
            self.shared.mirror.replace(rewritten);
        }
        Ok(is_valid)
    }

    /// With the lock held: brings the mirror up to date, and the log too if it was not.
    async fn catch_up(&self, trusts_log: bool) -> Result<()> {
        let is_valid = self.follow_log().await?;
        if is_valid && trusts_log {
            return Ok(());
        }
        let body = match self.scan().await? {
            None if is_valid => return Ok(()),
            Some(body) => body,
            None => self.rebuild(|_| true, Vec::new()),
        };
        if !self.cx.settings().read_only {
            // If this fails, the next reader scans again.
            let _ = self.rewrite_log(body).await;
        }
        Ok(())
    }

    /// Compares the mirror with the blobs. Returns the new log if they differed.
    async fn scan(&self) -> Result<Option<Bytes>> {
        let present = listing::all(&self.cx).await?;
        let known: BTreeSet<Hash> = {
            let mirror = self.shared.mirror.borrow();
            mirror
                .subjects
                .values()
                .flat_map(|history| history.revisions.keys())
                .chain(&mirror.others)
                .copied()
                .collect()
        };
        let unknown: Vec<_> = present.iter().copied().filter(|hash| !known.contains(hash)).collect();
        let mut found = Vec::new();
        listing::survey(&self.cx, &unknown, |hash, sighting| {
            match sighting {
                Sighting::Candidate { bytes, is_intact: true } => found.push(record(hash, &bytes)),
                Sighting::Other => found.push(Record::Other(hash)),
                Sighting::Unreadable(error) if error != IoError::PermissionDenied => {
                    return Err(Error::Unreadable(hash, error));
                }
                // One bad blob must not hide every history. The next scan looks at it again.
                _ => {}
            }
            Ok(())
        })
        .await?;
        self.shared.has_scanned.set(true);
        let revisions = found
            .iter()
            .filter_map(|record| if let Record::Revision(hash, ..) = record { Some(*hash) } else { None });
        let shards = revisions.map(|hash| layout::blob(hash).parent());
        self.shared
            .unsynced
            .borrow_mut()
            .extend(shards.flat_map(|shard| [shard.parent(), shard, layout::root()]));
        let is_unchanged = found.is_empty() && known.len() + unknown.len() == present.len();
        Ok((!is_unchanged).then(|| self.rebuild(|hash| present.binary_search(&hash).is_ok(), found)))
    }

    fn rebuild(&self, keep: impl Fn(Hash) -> bool, more: Vec<Record>) -> Bytes {
        let old = self.shared.mirror.take();
        let kept = old.records().filter(|(Record::Revision(hash, ..) | Record::Other(hash))| keep(*hash));
        self.shared.mirror.borrow_mut().append(kept.chain(more))
    }

    async fn rewrite_log(&self, body: Bytes) -> IoResult<()> {
        // The log must not vouch for a revision that a power failure could still take away.
        let places = Vec::from_iter(self.shared.unsynced.borrow().iter().cloned());
        self.cx.apply([Change::Sync { places }]).await?;
        self.shared.unsynced.take();
        let place = layout::evo_index();
        let header = self.shared.mirror.borrow().header();
        self.cx
            .apply([
                make_directory(layout::cache()),
                Change::Remove { place: place.clone() },
                Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes: Bytes::new() },
                // Once this file is valid, no power failure may bring back an older one.
                Change::Sync { places: Vec::from([layout::cache(), layout::own()]) },
                Change::Write { place, offset: 0, pieces: Vec::from([header, body]) },
            ])
            .await
    }
}

fn record(hash: Hash, bytes: &[u8]) -> Record {
    match Revision::parse(bytes) {
        Some(revision) => Record::Revision(hash, revision.subject.clone(), revision.into()),
        None => Record::Other(hash),
    }
}

/// The index with its lock held: no process changes any subject's heads meanwhile.
pub struct LockedIndex<'a> {
    _lock: Held,
    pub index: Index,
    writing: &'a Writing,
}

impl<'a> LockedIndex<'a> {
    pub async fn open(cx: &Context, writing: &'a Writing) -> Result<Self> {
        let index = Index::take_turn(cx).await?;
        let lock = Lock::Evo.exclusive(cx).await?;
        index.catch_up(index.trusts_log(writing.hash)).await?;
        Ok(Self { _lock: lock, index, writing })
    }

    /// Looks for blobs that came or went behind the index's back.
    pub async fn rescan(&self) -> Result<()> {
        self.index.catch_up(false).await
    }

    /// Forgets everything, and reads every blob again.
    pub async fn rebuild(&self) -> Result<()> {
        self.void_log().await?;
        self.index.shared.mirror.take();
        self.rescan().await
    }

    /// Stores blobs, and indexes the revisions among them.
    pub async fn add(&self, blobs: Vec<(Hash, Bytes)>) -> Result<()> {
        let cx = &self.index.cx;
        self.void_log().await?;
        loose::add_all(cx, self.writing, blobs.iter().cloned()).await?;
        let changes = {
            let mut mirror = self.index.shared.mirror.borrow_mut();
            let offset = HEADER_BYTES as u64 + mirror.length;
            let records = mirror.append(blobs.iter().map(|(hash, bytes)| record(*hash, bytes)));
            let write = |offset, bytes| Change::Write {
                place: layout::evo_index(),
                offset,
                pieces: Vec::from([bytes]),
            };
            [write(offset, records), write(0, mirror.header())]
        };
        // The blobs are durable. If this fails or is lost, the header stays void and a scan finds them.
        let _ = cx.shielded().apply(changes).await;
        Ok(())
    }

    pub async fn remove(&self, hash: Hash) -> Result<()> {
        self.void_log().await?;
        loose::remove(&self.index.cx, self.writing, hash).await?;
        let _ = self.index.rewrite_log(self.index.rebuild(|other| other != hash, Vec::new())).await;
        Ok(())
    }

    async fn void_log(&self) -> IoResult<()> {
        let (place, cx) = (layout::evo_index(), &self.index.cx);
        let void = Change::Write {
            place: place.clone(),
            offset: 0,
            pieces: Vec::from([Bytes::from_static(&[0; HEADER_BYTES])]),
        };
        match cx.apply([void, Change::Sync { places: Vec::from([place]) }]).await {
            // No log vouches for anything.
            Err(IoError::NotFound | IoError::WrongKind) => Ok(()),
            outcome => outcome,
        }
    }
}
