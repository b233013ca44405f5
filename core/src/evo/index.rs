//! The index of revisions: a log in the cache that every writer extends, mirrored in memory.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    string::String,
    vec::Vec,
};
use core::cell::{Cell, Ref, RefCell};

use bytes::Bytes;

use super::{
    History,
    log::{HEADER_BYTES, Mirror, Record, record},
};
use crate::{
    engine::{
        effect::{Change, IoError, IoResult, Place},
        error::{Error, Result},
        hash::{Hash, HashFunction},
        limits::KIB,
        task::{Context, Turn, Turns},
    },
    store::{
        self, Lock, layout,
        listing::{self, Inspected},
        make_directory,
        pages::read_cached,
    },
};

#[derive(Default)]
pub struct IndexState {
    pub(super) mirror: RefCell<Mirror>,
    /// Whether this engine has looked for blobs that fjs wrote.
    has_scanned: Cell<bool>,
    /// The directories of revisions that a scan found. Their writer may have died before syncing them.
    unsynced: RefCell<BTreeSet<Place>>,
    turns: Turns,
}

/// A summary is written when the log has grown by this much.
const UNSUMMARIZED_BYTES: usize = 32 * KIB;

/// Of each subject. They fill the first page of its log.
const SUMMARIZED_REVISIONS: usize = 256;

/// How much of each history a caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// It may be abridged.
    Recent,
    Whole,
}

/// The index, current as of its opening.
pub struct Index {
    pub(super) cx: Context,
    pub(super) state: Rc<IndexState>,
    _turn: Turn,
}

impl Index {
    pub async fn open(cx: &Context, extent: Extent) -> Result<Self> {
        let function = store::check(cx).await?;
        let index = Self::take_turn(cx).await?;
        match function {
            // Reading creates no store, and any cairn that writes one leaves a marker.
            None if index.state.has_scanned.get() => {}
            None => drop(index.scan().await?),
            Some(function) if index.trusts_log(function) && index.follow_log(extent).await? => {}
            Some(function) => {
                // A void header is most often a writer at work.
                let _lock = match Lock::Evo.exclusive(cx).await {
                    Err(IoError::ReadOnly | IoError::PermissionDenied | IoError::NotFound) => None,
                    lock => Some(lock?),
                };
                index.catch_up(index.trusts_log(function), extent).await?;
            }
        }
        index.summarize_if_due().await;
        Ok(index)
    }

    pub(super) async fn take_turn(cx: &Context) -> IoResult<Self> {
        let state = cx.caches().evo_index.clone();
        Ok(Self { cx: cx.clone(), _turn: cx.take_turn(&state.turns).await?, state })
    }

    pub fn subjects(&self) -> Ref<'_, BTreeMap<String, History>> {
        Ref::map(self.state.mirror.borrow(), |mirror| &mirror.subjects)
    }

    pub fn heads(&self, subject: &str) -> Vec<Hash> {
        self.subjects()
            .get(subject)
            .map(|history| history.heads.iter().copied().collect())
            .unwrap_or_default()
    }

    /// fjs tells no one what it writes, so each engine looks once in a store that it may share.
    pub(super) fn trusts_log(&self, function: HashFunction) -> bool {
        function != HashFunction::Sha256 || self.state.has_scanned.get()
    }

    /// Reads what others have appended. Returns whether the log is valid.
    async fn follow_log(&self, extent: Extent) -> IoResult<bool> {
        let read = async |span| IoResult::Ok(read_cached(&self.cx, span).await?.unwrap_or_default());
        let expected = read(layout::evo_index().span(0, HEADER_BYTES)).await?;
        let Some(length) = expected.first_chunk().copied().map(u64::from_le_bytes) else { return Ok(false) };
        let tail = async |known: u64| match length.saturating_sub(known) {
            0 => Ok(Bytes::new()),
            more => read(layout::evo_index().span(HEADER_BYTES as u64 + known, more as usize)).await,
        };
        let Mirror { length: known, is_abridged, .. } = *self.state.mirror.borrow();
        if known > 0 && (extent == Extent::Recent || !is_abridged) {
            let tail = tail(known).await?;
            if self.state.mirror.borrow_mut().follow(&tail, &expected) {
                return Ok(true);
            }
        }
        let mut summary = None;
        if extent == Extent::Recent && length > self.cx.tuning().batch(UNSUMMARIZED_BYTES) as u64 {
            summary = Mirror::from_summary(&read(layout::evo_summary().span(0, usize::MAX)).await?);
        }
        for mut start in summary.into_iter().chain([Mirror::default()]) {
            if start.follow(&tail(start.length).await?, &expected) {
                self.state.mirror.replace(start);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A reader checks a summary against the log, so anyone may write one, and fail to.
    pub(super) async fn summarize_if_due(&self) {
        let Mirror { length, summarized, .. } = *self.state.mirror.borrow();
        let tuning = self.cx.tuning();
        if length - summarized > tuning.batch(UNSUMMARIZED_BYTES) as u64 && !self.cx.settings().read_only {
            let summary = self.state.mirror.borrow_mut().summarize(tuning.batch(SUMMARIZED_REVISIONS));
            let _ = self.cx.apply(store::recreate_file(layout::evo_summary(), summary)).await;
        }
    }

    /// With the lock held: brings the mirror up to date, and the log too if it was not.
    pub(super) async fn catch_up(&self, trusts_log: bool, extent: Extent) -> Result<()> {
        let is_valid = self.follow_log(if trusts_log { extent } else { Extent::Whole }).await?;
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
        if self.state.mirror.borrow().is_abridged {
            self.state.mirror.take();
        }
        let present = listing::all(&self.cx).await?;
        let known: BTreeSet<Hash> = {
            let mirror = self.state.mirror.borrow();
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
        listing::survey(&self.cx, &unknown, |hash, inspected| {
            match inspected {
                Inspected::Candidate { bytes, is_intact: true } => found.push(record(hash, &bytes)),
                Inspected::Other => found.push(Record::Other(hash)),
                Inspected::Unreadable(error) if error != IoError::PermissionDenied => {
                    return Err(Error::Unreadable(hash, error));
                }
                // One bad blob must not hide every history. The next scan looks at it again.
                _ => {}
            }
            Ok(())
        })
        .await?;
        self.state.has_scanned.set(true);
        let revisions = found
            .iter()
            .filter_map(|record| if let Record::Revision(hash, ..) = record { Some(*hash) } else { None });
        let shards = revisions.map(|hash| layout::blob(hash).parent());
        self.state
            .unsynced
            .borrow_mut()
            .extend(shards.flat_map(|shard| [shard.parent(), shard, layout::root()]));
        let is_unchanged = found.is_empty() && known.len() + unknown.len() == present.len();
        Ok((!is_unchanged).then(|| self.rebuild(|hash| present.binary_search(&hash).is_ok(), found)))
    }

    pub(super) fn rebuild(&self, keep: impl Fn(Hash) -> bool, more: Vec<Record>) -> Bytes {
        let old = self.state.mirror.take();
        let kept = old.records().filter(|(Record::Revision(hash, ..) | Record::Other(hash))| keep(*hash));
        self.state.mirror.borrow_mut().append(kept.chain(more))
    }

    pub(super) async fn rewrite_log(&self, body: Bytes) -> IoResult<()> {
        // The log must not vouch for a revision that a power failure could still take away.
        let places = Vec::from_iter(self.state.unsynced.borrow().iter().cloned());
        self.cx.apply([Change::Sync { places }]).await?;
        self.state.unsynced.take();
        let place = layout::evo_index();
        let header = self.state.mirror.borrow().header();
        self.cx
            .apply([
                make_directory(layout::cache()),
                Change::Remove { place: layout::evo_summary() },
                Change::Remove { place: place.clone() },
                Change::Create { place: place.clone(), mode: layout::FILE_MODE, bytes: Bytes::new() },
                // Once this file is valid, no power failure may bring back an older one.
                Change::Sync { places: Vec::from([layout::cache(), layout::own()]) },
                Change::Write { place, offset: 0, pieces: Vec::from([header, body]) },
            ])
            .await
    }
}
