//! Finding out what the files of a walk hold. Those that the stat cache does not know are read once, to be hashed,
//! scanned and stored.

use alloc::{boxed::Box, collections::VecDeque, sync::Arc, vec::Vec};

use super::{
    FileError, Known, Presence, Seen, SkipReason, StatCache, Walk,
    large::{FileReader, ReadError},
    stat_cache::Cached,
};
use crate::{
    content::secrets::{Scanner, scan_packed},
    engine::{
        effect::{IoResult, Kind, Piece, Stamp},
        hash::Hash,
        limits::MIB,
        task::{Context, Pending},
    },
    snapshot::tree::Node,
    store::pack::{Object, PackWriter, Packs, Role, Sink, recipe::CHUNK_MAX_BYTES},
};

const JOB_FILES: usize = 256;
const JOB_BYTES: u64 = MIB as u64;

/// Stands for content that was not read, because its size or its absence from the stored tree settles the matter.
pub const UNREAD: Hash = Hash([0; 32]);

/// A file as it was at one moment.
#[derive(Clone, Debug)]
pub struct Taken {
    pub stamp: Stamp,
    pub known: Known,
}

/// What became of an entry's content.
#[derive(Clone, Debug)]
pub enum Outcome {
    NotNeeded,
    /// It is still to be read. No entry leaves the intake so.
    Unknown(Stamp),
    Recalled(Cached),
    Read(Taken),
    Skipped(SkipReason),
}

pub struct Examined {
    pub seen: Seen,
    pub outcome: Outcome,
    /// Whether it is a file that the tree beside the stat cache has too.
    pub was_stored: bool,
}

impl Examined {
    pub fn known(&self) -> Option<&Known> {
        match &self.outcome {
            Outcome::Recalled(cached) => Some(&cached.known),
            Outcome::Read(taken) => Some(&taken.known),
            Outcome::NotNeeded | Outcome::Unknown(_) | Outcome::Skipped(_) => None,
        }
    }

    /// What the directory has here, as a tree would have it.
    pub fn node(&self) -> Option<Node> {
        let stat = self.seen.stat()?;
        let size = if let Outcome::Read(taken) = &self.outcome { taken.stamp.size } else { stat.stamp.size };
        let hash = self.known().map_or(UNREAD, |known| known.hash);
        Some(match &stat.kind {
            Kind::Directory => Node::directory(stat.mode),
            Kind::Symlink(target) => Node::symlink(target.clone()),
            kind => Node { kind: kind.clone(), ..Node::file(stat.mode, size, hash) },
        })
    }

    /// Why it cannot go into a tree, although it is wanted.
    pub fn skip_reason(&self) -> Option<SkipReason> {
        match (&self.seen.presence, &self.outcome) {
            (Presence::Unlisted(reason), _) | (_, Outcome::Skipped(reason)) => Some(*reason),
            (Presence::Refused(_), _) => Some(SkipReason::OverIgnoredLimit),
            (Presence::Found(stat), _) if stat.kind == Kind::Special => Some(SkipReason::Special),
            _ => None,
        }
    }

    /// The stamp of a file that is to be read along with others.
    fn small_and_unknown(&self) -> Option<Stamp> {
        match self.outcome {
            Outcome::Unknown(stamp) if stamp.size <= CHUNK_MAX_BYTES as u64 => Some(stamp),
            _ => None,
        }
    }
}

pub enum Purpose<'a, 'w> {
    /// Only a file that could be the stored one is hashed.
    Compare,
    Store {
        writer: &'a mut PackWriter<'w>,
        scans: bool,
    },
}

#[derive(Default)]
pub(super) struct Tally {
    read_bytes: u64,
    unknown_bytes: u64,
    is_all_listed: bool,
}

impl Tally {
    pub fn advance(&mut self, cx: &Context, bytes: u64) {
        self.read_bytes += bytes;
        cx.progress("reading", self.read_bytes, if self.is_all_listed { self.unknown_bytes } else { 0 });
    }
}

type Digests = Vec<IoResult<(Piece, Known)>>;

pub struct Intake<'a, 'w> {
    cx: Context,
    pub walk: Walk<'a>,
    pub purpose: Purpose<'a, 'w>,
    cache: Option<&'a mut StatCache>,
    /// Runs of entries, each with no more to read than one job takes.
    waiting: VecDeque<Vec<Examined>>,
    reading: VecDeque<(Vec<Examined>, Option<Pending<Digests>>)>,
    tally: Tally,
    gate: Option<Gate<'a>>,
}

/// It is shown each file that is about to be stored and what the store has grown by, and may refuse it.
type Gate<'a> = Box<dyn FnMut(&Examined, u64) -> Option<SkipReason> + 'a>;

impl<'a, 'w> Intake<'a, 'w> {
    pub fn new(
        cx: &Context,
        walk: Walk<'a>,
        purpose: Purpose<'a, 'w>,
        cache: Option<&'a mut StatCache>,
    ) -> Self {
        let (waiting, reading, tally) = Default::default();
        Self { cx: cx.clone(), walk, purpose, cache, waiting, reading, tally, gate: None }
    }

    pub fn gated(self, gate: impl FnMut(&Examined, u64) -> Option<SkipReason> + 'a) -> Self {
        Self { gate: Some(Box::new(gate)), ..self }
    }

    pub fn into_walk(self) -> Walk<'a> {
        self.walk
    }

    /// The next entries of the walk, in its order.
    pub async fn next_batch(&mut self) -> Result<Option<Vec<Examined>>, FileError> {
        while self.reading.len() < 2 * self.cx.settings().workers {
            if let Some(mut run) = self.waiting.pop_front() {
                for entry in run.iter_mut().filter(|entry| entry.small_and_unknown().is_some()) {
                    self.pass_gate(entry);
                }
                let digests = self.start_reading(&run);
                self.reading.push_back((run, digests));
            } else if let Some(batch) = self.walk.next_batch().await? {
                let batch = self.recall(batch).await?;
                self.cut_into_runs(batch);
            } else {
                break;
            }
        }
        self.tally.is_all_listed = self.walk.has_ended();
        let Some((mut run, digests)) = self.reading.pop_front() else { return Ok(None) };
        if let Some(digests) = digests {
            self.take_small(&mut run, digests.await?).await?;
        }
        self.take_rest(&mut run).await?;
        self.update_cache(&run).await;
        Ok(Some(run))
    }

    /// Returns whether the file is to be read.
    fn pass_gate(&mut self, entry: &mut Examined) -> bool {
        let (Some(gate), Purpose::Store { writer, .. }) = (&mut self.gate, &self.purpose) else {
            return true;
        };
        let Some(reason) = gate(entry, writer.stored_bytes()) else { return true };
        entry.outcome = Outcome::Skipped(reason);
        false
    }

    fn scanner(&self) -> Option<Arc<Scanner>> {
        matches!(self.purpose, Purpose::Store { scans: true, .. }).then(|| Scanner::shared(&self.cx))
    }

    /// The stamp of a file whose content matters.
    fn needed(&self, seen: &Seen) -> Option<Stamp> {
        let stamp = seen.stat().filter(|stat| stat.kind == Kind::File)?.stamp;
        let could_be_stored = |node: &Node| node.kind == Kind::File && node.size == stamp.size;
        let is_stored = matches!(self.purpose, Purpose::Store { .. });
        (is_stored || seen.stored.as_ref().is_some_and(could_be_stored)).then_some(stamp)
    }

    async fn recall(&mut self, batch: Vec<Seen>) -> IoResult<Vec<Examined>> {
        let mut examined = Vec::with_capacity(batch.len());
        for seen in batch {
            let mut was_stored = false;
            let outcome = match (self.needed(&seen), &mut self.cache) {
                (None, _) => Outcome::NotNeeded,
                (Some(stamp), None) => Outcome::Unknown(stamp),
                (Some(stamp), Some(cache)) => {
                    was_stored = cache.is_in_tree(&seen.path).await;
                    cache.recall(&seen.path, &stamp).await?.map_or(Outcome::Unknown(stamp), Outcome::Recalled)
                }
            };
            examined.push(Examined { seen, outcome, was_stored });
        }
        if let Purpose::Store { writer, scans } = &self.purpose {
            forget_unusable(writer.packs(), *scans, &mut examined).await?;
        }
        Ok(examined)
    }

    fn cut_into_runs(&mut self, mut batch: Vec<Examined>) {
        let (mut cuts, mut files, mut bytes) = (Vec::new(), 0, 0);
        for (at, entry) in batch.iter().enumerate() {
            let Outcome::Unknown(stamp) = entry.outcome else { continue };
            if files >= JOB_FILES || bytes >= JOB_BYTES {
                cuts.push(at);
                (files, bytes) = (0, 0);
            }
            self.tally.unknown_bytes += stamp.size;
            files += 1;
            bytes += entry.small_and_unknown().map_or(0, |stamp| stamp.size);
        }
        let later = Vec::from_iter(cuts.into_iter().rev().map(|at| batch.split_off(at)));
        self.waiting.push_back(batch);
        self.waiting.extend(later.into_iter().rev());
    }

    fn start_reading(&self, run: &[Examined]) -> Option<Pending<Digests>> {
        let small = run.iter().filter(|entry| entry.small_and_unknown().is_some());
        let spans =
            Vec::from_iter(small.map(|entry| self.walk.top.join(&entry.seen.path).span(0, CHUNK_MAX_BYTES)));
        (!spans.is_empty()).then(|| {
            let scanner = self.scanner();
            self.cx.work(spans, |pieces| digest_files(pieces, scanner))
        })
    }

    /// A file that is no longer as it was listed stays unknown.
    async fn take_small(&mut self, run: &mut [Examined], digests: Digests) -> IoResult<()> {
        let small = run.iter_mut().filter_map(|entry| Some((entry.small_and_unknown()?, entry)));
        let mut read_bytes = 0;
        for ((listed, entry), digest) in small.zip(digests) {
            let Ok((Piece { bytes, stamp }, mut known)) = digest else { continue };
            if stamp != listed || bytes.len() as u64 != stamp.size {
                continue;
            }
            if let Purpose::Store { writer, scans } = &mut self.purpose {
                if *scans && known.findings.is_none() {
                    known.findings = Some(scan_packed(&self.cx, bytes.clone()).await?);
                }
                writer.put(Role::Content, known.hash, Object::whole(bytes)).await?;
            }
            read_bytes += stamp.size;
            entry.outcome = Outcome::Read(Taken { stamp, known });
        }
        self.tally.advance(&self.cx, read_bytes);
        Ok(())
    }

    async fn take_rest(&mut self, run: &mut [Examined]) -> Result<(), FileError> {
        for entry in run.iter_mut().filter(|entry| matches!(entry.outcome, Outcome::Unknown(_))) {
            if !self.pass_gate(entry) {
                continue;
            }
            let scanner = self.scanner();
            let writer = match &mut self.purpose {
                Purpose::Store { writer, .. } => Some(&mut **writer),
                Purpose::Compare => None,
            };
            let place = self.walk.top.join(&entry.seen.path);
            let reader = FileReader { cx: &self.cx, place, writer, scanner, tally: &mut self.tally };
            entry.outcome = match reader.take().await {
                Ok(Some(taken)) => Outcome::Read(taken),
                Ok(None) => Outcome::Skipped(SkipReason::Changing),
                Err(ReadError::File(error)) => Outcome::Skipped(self.walk.excuse(&entry.seen.path, error)?),
                Err(ReadError::Store(error)) => return Err(error.into()),
            };
        }
        Ok(())
    }

    /// The cache is to hold only what the tree does: the one that is being stored, or the one beside the walk.
    async fn update_cache(&mut self, run: &[Examined]) {
        let Some(cache) = &mut self.cache else { return };
        let is_stored = matches!(self.purpose, Purpose::Store { .. });
        for entry @ Examined { seen, outcome, .. } in run {
            let hashes = (entry.known().map(|known| known.hash), seen.stored.as_ref().map(|node| node.hash));
            match outcome {
                _ if !is_stored && hashes.0 != hashes.1 => {}
                Outcome::Recalled(cached) => cache.keep(&seen.path, cached.clone()),
                Outcome::Read(taken) => cache.learn(&seen.path, &taken.stamp, &taken.known),
                Outcome::NotNeeded | Outcome::Unknown(_) | Outcome::Skipped(_) => {}
            }
        }
        cache.write_some().await;
    }
}

/// A file is read after all if the packs have lost some of it, or if it is to be scanned and never was.
async fn forget_unusable(packs: &Packs, scans: bool, entries: &mut [Examined]) -> IoResult<()> {
    let recalled =
        entries.iter().filter_map(|entry| Some((entry.known()?.hash, entry.seen.stat()?.stamp.size)));
    let large = recalled.clone().filter(|(_, size)| *size > CHUNK_MAX_BYTES as u64);
    let incomplete = packs.incomplete(large.map(|(hash, _)| hash).collect()).await?;
    let mut are_held = packs.hold(&Vec::from_iter(recalled.map(|(hash, _)| hash))).await?.into_iter();
    for entry in entries {
        let Some((known, stat)) = entry.known().zip(entry.seen.stat()) else { continue };
        let is_whole = are_held.next() == Some(true) && !incomplete.contains(&known.hash);
        if !is_whole || scans && known.findings.is_none() {
            entry.outcome = Outcome::Unknown(stat.stamp);
        }
    }
    Ok(())
}

fn digest_files(pieces: Vec<IoResult<Piece>>, scanner: Option<Arc<Scanner>>) -> Digests {
    let digest = |piece: Piece| {
        let findings = scanner.as_ref().and_then(|scanner| scanner.scan(&piece.bytes));
        let known = Known { hash: Hash::of(&piece.bytes), findings };
        (piece, known)
    };
    pieces.into_iter().map(|piece| piece.map(digest)).collect()
}
