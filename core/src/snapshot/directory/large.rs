//! Reading one file by itself: a large one, or one that changed since it was listed.

use alloc::{collections::VecDeque, sync::Arc, vec::Vec};

use bytes::Bytes;

use super::{
    Known,
    intake::{Taken, Tally},
};
use crate::{
    content::{
        secrets::{Findings, Rule, Scan, Scanner, scan_packed},
        view::{Codec, Reason, Shape},
    },
    engine::{
        effect::{IoError, IoResult, Kind, Piece, Place, Stamp, only},
        error::wraps,
        hash::{Hash, HashFunction, Hasher},
        limits::{MIB, SCANNED_ARCHIVE_BYTES},
        task::{Context, Window},
    },
    store::pack::{
        Object, PackWriter, Role, Sink,
        recipe::{self, CHUNK_MAX_BYTES, Part, RecipeBuilder, count_newlines},
    },
};

/// A large file is read this much at a time.
const WINDOW_BYTES: usize = 4 * MIB;

/// Reads of a file that changes, before it is given up.
const ATTEMPTS: usize = 3;

/// What is read of a file goes to the store this much later, so that a change that shows soon leaves nothing there.
const HELD_BYTES: usize = 16 * MIB;

pub enum ReadError {
    File(IoError),
    Store(IoError),
}

wraps!(ReadError: Store(IoError));

pub struct FileReader<'a, 'w> {
    pub cx: &'a Context,
    pub place: Place,
    /// Without one, the file is only hashed.
    pub writer: Option<&'a mut PackWriter<'w>>,
    pub scanner: Option<Arc<Scanner>>,
    pub tally: &'a mut Tally,
}

/// When a pass stores what it reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Storing {
    UntilItChanges,
    Never,
    /// The file is known to do no more than grow.
    Regardless,
}

impl FileReader<'_, '_> {
    /// `None` if the file keeps changing. One that changes is read again to the same length. If that gives the same
    /// bytes, it has only grown, as a live log does, and they are a true snapshot. Only then are they stored.
    pub async fn take(mut self) -> Result<Option<Taken>, ReadError> {
        for _ in 0..ATTEMPTS {
            let stat = self.cx.inspect(&self.place).await.map_err(ReadError::File)?;
            let stamp =
                stat.filter(|stat| stat.kind == Kind::File).ok_or(ReadError::File(IoError::NotFound))?.stamp;
            let mut last = self.read(stamp, Storing::UntilItChanges).await?;
            let mut is_true = last.is_steady;
            if !is_true {
                let first = last.known.hash;
                // Another file may have taken its name, and be longer than the length that was read.
                let is_same =
                    |pass: &Pass| !pass.was_replaced && pass.length == stamp.size && pass.known.hash == first;
                is_true = is_same(&last) && is_same(&self.read(stamp, Storing::Never).await?);
                if is_true && self.writer.is_some() {
                    last = self.read(stamp, Storing::Regardless).await?;
                    is_true = is_same(&last);
                }
            }
            if is_true {
                return Ok(Some(Taken { stamp: Stamp { size: last.length, ..stamp }, known: last.known }));
            }
        }
        Ok(None)
    }

    /// One pass over a file. Cutting goes in order; hashing chunks and scanning follow in parallel.
    async fn read(&mut self, stamp: Stamp, storing: Storing) -> Result<Pass, ReadError> {
        let (cx, place) = (self.cx, &self.place);
        let mut writer = self.writer.as_deref_mut().filter(|_| storing != Storing::Never);
        let is_stored = writer.is_some();
        let start = |offset: u64, hasher| {
            let length = WINDOW_BYTES.min((stamp.size - offset) as usize);
            let overlap = Scan::OVERLAP_BYTES.min(offset as usize);
            let window = Uncut {
                hasher,
                overlap,
                length,
                is_last: offset + length as u64 == stamp.size,
                wants_chunks: is_stored,
            };
            cx.work(Vec::from([place.span(offset - overlap as u64, overlap + length)]), |pieces| {
                window.cut(only(pieces))
            })
        };
        let (mut file, mut was_replaced) = (Assembly::default(), false);
        let (mut digests, mut offset, mut is_steady) = (Window::of_width(cx.settings().workers), 0, true);
        let (mut cutting, mut scanner) = (start(0, HashFunction::Blake3.hasher()), self.scanner.clone());
        let mut scanning = Scanning::AsItPasses;
        let hash = loop {
            let Cuts { hasher, text, overlap, mut chunks, stamp: now, is_last } =
                cutting.await?.map_err(ReadError::File)?;
            if offset == 0 && scanner.is_some() {
                scanning = Scanning::of(&text, stamp.size);
                scanner = scanner.filter(|_| matches!(scanning, Scanning::AsItPasses));
            }
            if let Scanning::Afterwards(gathered) = &mut scanning {
                gathered.extend_from_slice(&text[overlap..]);
            }
            is_steady &= now == stamp;
            writer = writer.filter(|_| is_steady || storing == Storing::Regardless);
            was_replaced |= now.inode != stamp.inode;
            offset += (text.len() - overlap) as u64;
            self.tally.advance(cx, (text.len() - overlap) as u64);
            if is_last
                && offset <= CHUNK_MAX_BYTES as u64
                && let Some(writer) = &mut writer
            {
                writer.put(Role::Content, Hash::of(&text), Object::whole(text.clone())).await?;
                chunks.clear();
            }
            let own_scanner = scanner.clone();
            let digest = cx.compute(move || digest_chunks(&text, overlap, chunks, own_scanner.as_deref()));
            if is_last {
                digests.push((), digest);
                break hasher.finish();
            }
            cutting = start(offset, hasher);
            if let Some(((), digested)) = digests.admit((), digest).await? {
                file.add(digested, &mut writer).await?;
            }
        };
        while let Some(((), digested)) = digests.next().await? {
            file.add(digested, &mut writer).await?;
        }
        if let Some(writer) = writer.filter(|_| offset > CHUNK_MAX_BYTES as u64) {
            file.store_held(writer, 0).await?;
            writer.put_recipe(file.recipe, hash).await?;
        }
        let findings = match scanning {
            Scanning::AsItPasses => scanner.map(|_| file.scan.findings),
            Scanning::Afterwards(gathered) => Some(scan_packed(cx, gathered.into()).await?),
            Scanning::Never(reason) => Some(Findings::passed_over(reason)),
        };
        Ok(Pass { known: Known { hash, findings }, length: offset, is_steady, was_replaced })
    }
}

enum Scanning {
    AsItPasses,
    /// It is gathered, to be opened.
    Afterwards(Vec<u8>),
    Never(Reason),
}

impl Scanning {
    fn of(head: &[u8], size: u64) -> Self {
        match Shape::of(head, None) {
            Shape::Text | Shape::Padded | Shape::Stream(Codec::Nuls) => Self::AsItPasses,
            Shape::Binary => Self::Never(Reason::NotText),
            _ if size > SCANNED_ARCHIVE_BYTES => Self::Never(Reason::TooLarge),
            _ => Self::Afterwards(Vec::with_capacity(size as usize)),
        }
    }
}

struct Pass {
    known: Known,
    length: u64,
    is_steady: bool,
    was_replaced: bool,
}

/// What the windows of one file add up to.
#[derive(Default)]
struct Assembly {
    recipe: RecipeBuilder,
    scan: Scan,
    newlines: u64,
    held: VecDeque<(Part, Bytes)>,
    held_bytes: usize,
}

impl Assembly {
    async fn add(&mut self, digested: Digested, writer: &mut Option<&mut PackWriter<'_>>) -> IoResult<()> {
        self.scan.add(self.newlines.saturating_sub(digested.overlap_newlines), digested.found);
        self.newlines += digested.newlines;
        let Some(writer) = writer else { return Ok(()) };
        self.held_bytes += digested.chunks.iter().map(|(_, chunk)| chunk.len()).sum::<usize>();
        self.held.extend(digested.chunks);
        self.store_held(writer, HELD_BYTES).await
    }

    async fn store_held(&mut self, writer: &mut PackWriter<'_>, kept_bytes: usize) -> IoResult<()> {
        while self.held_bytes > kept_bytes
            && let Some((part, chunk)) = self.held.pop_front()
        {
            self.held_bytes -= chunk.len();
            writer.put_chunk(&mut self.recipe, part, chunk).await?;
        }
        Ok(())
    }
}

/// One window that is yet to be cut. It starts with `overlap` bytes of the one before, for the scan.
struct Uncut {
    hasher: Hasher,
    overlap: usize,
    length: usize,
    is_last: bool,
    wants_chunks: bool,
}

struct Cuts {
    hasher: Hasher,
    /// The overlap, then the chunks. The next window starts where they end.
    text: Bytes,
    overlap: usize,
    chunks: Vec<Bytes>,
    stamp: Stamp,
    is_last: bool,
}

impl Uncut {
    fn cut(mut self, read: IoResult<Piece>) -> IoResult<Cuts> {
        let Piece { bytes: mut text, stamp } = read?;
        let (overlap, is_last) =
            (self.overlap.min(text.len()), self.is_last || text.len() < self.overlap + self.length);
        let mut chunks = if self.wants_chunks { recipe::cut(&text.slice(overlap..)) } else { Vec::new() };
        if let Some(unfinished) = chunks.pop_if(|_| !is_last) {
            text.truncate(text.len() - unfinished.len());
        }
        self.hasher.update(&text[overlap..]);
        Ok(Cuts { hasher: self.hasher, text, overlap, chunks, stamp, is_last })
    }
}

struct Digested {
    chunks: Vec<(Part, Bytes)>,
    found: Vec<(u64, Rule)>,
    overlap_newlines: u64,
    newlines: u64,
}

fn digest_chunks(text: &Bytes, overlap: usize, chunks: Vec<Bytes>, scanner: Option<&Scanner>) -> Digested {
    let (overlap, own) = text.split_at(overlap);
    Digested {
        chunks: chunks.into_iter().map(|chunk| (Part::of(&chunk), chunk)).collect(),
        overlap_newlines: count_newlines(overlap),
        newlines: if scanner.is_some() { count_newlines(own) } else { 0 },
        found: scanner.map(|scanner| scanner.find(text)).unwrap_or_default(),
    }
}
