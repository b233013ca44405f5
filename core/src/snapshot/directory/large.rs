//! Reading one file by itself: a large one, or one that changed since it was listed.

use alloc::{sync::Arc, vec::Vec};

use bytes::Bytes;

use super::{
    FileError, Known, SkipReason,
    intake::{Taken, Tally},
};
use crate::{
    content::{
        detect::reads_as_text,
        secrets::{Rule, Scan, Scanner},
    },
    engine::{
        effect::{Compute, IoError, IoResult, Kind, Piece, Place, Stamp, only},
        hash::{Hash, HashFunction, Hasher},
        limits::MIB,
        path::RelPath,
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

pub struct FileReader<'a, 'w> {
    pub cx: &'a Context,
    pub top: &'a Place,
    /// Without one, the file is only hashed.
    pub writer: Option<&'a mut PackWriter<'w>>,
    pub scanner: Option<Arc<Scanner>>,
    pub tally: &'a mut Tally,
}

impl FileReader<'_, '_> {
    /// A file that changes is read again to the same length. If that gives the same bytes, it has
    /// only grown, as a live log does, and they are a true snapshot.
    pub async fn take(&mut self, path: &RelPath) -> Result<Result<Taken, SkipReason>, FileError> {
        let place = self.top.join(path);
        let failed = |error| match error {
            IoError::NotFound | IoError::WrongKind => Ok(Err(SkipReason::Vanished)),
            error => Err(FileError::Unreadable(path.clone(), error)),
        };
        for _ in 0..ATTEMPTS {
            let stamp = match self.cx.inspect(&place).await {
                Ok(Some(stat)) if stat.kind == Kind::File => stat.stamp,
                other => return failed(other.err().unwrap_or(IoError::NotFound)),
            };
            let mut earlier = None;
            for _ in 0..2 {
                match self.read(&place, stamp).await? {
                    Err(error) => return failed(error),
                    // Another file has taken its name, and may be longer than the length that was read.
                    Ok(pass) if pass.was_replaced => break,
                    Ok(Pass { known, length, is_steady, .. })
                        if is_steady || length == stamp.size && earlier == Some(known.hash) =>
                    {
                        return Ok(Ok(Taken { stamp: Stamp { size: length, ..stamp }, known }));
                    }
                    Ok(pass) => earlier = Some(pass.known.hash),
                }
            }
        }
        Ok(Err(SkipReason::Changing))
    }

    /// One pass over a file. Cutting goes in order; hashing chunks and scanning follow in parallel.
    async fn read(&mut self, place: &Place, stamp: Stamp) -> IoResult<IoResult<Pass>> {
        let (cx, is_stored) = (self.cx, self.writer.is_some());
        let start = |offset: u64, hasher| {
            let length = WINDOW_BYTES.min((stamp.size - offset) as usize);
            let overlap = Scan::OVERLAP_BYTES.min(offset as usize);
            let job = Cut {
                hasher,
                overlap,
                length,
                is_last: offset + length as u64 == stamp.size,
                wants_chunks: is_stored,
            };
            cx.work(Vec::from([place.span(offset - overlap as u64, overlap + length)]), job)
        };
        let (mut file, mut was_replaced) = (Assembly::default(), false);
        let (mut digests, mut offset, mut is_steady) = (Window::of_width(cx.settings().workers), 0, true);
        let (mut cutting, mut scanner) = (start(0, HashFunction::Blake3.hasher()), self.scanner.clone());
        let hash = loop {
            let Cuts { hasher, text, overlap, mut chunks, stamp: now, is_last } = match cutting.await? {
                Ok(cuts) => cuts,
                Err(error) => return Ok(Err(error)),
            };
            scanner = scanner.filter(|_| offset > 0 || reads_as_text(&text));
            is_steady &= now == stamp;
            was_replaced |= now.inode != stamp.inode;
            offset += (text.len() - overlap) as u64;
            self.tally.advance(cx, (text.len() - overlap) as u64);
            if is_last
                && offset <= CHUNK_MAX_BYTES as u64
                && let Some(writer) = &mut self.writer
            {
                writer.put(Role::Content, Hash::of(&text), Object::whole(text.clone())).await?;
                chunks.clear();
            }
            let digest = cx.compute(DigestChunks { text, overlap, chunks, scanner: scanner.clone() });
            if is_last {
                digests.push((), digest);
                break hasher.finish();
            }
            cutting = start(offset, hasher);
            if let Some(((), digested)) = digests.admit((), digest).await? {
                file.add(digested, &mut self.writer).await?;
            }
        };
        while let Some(((), digested)) = digests.next().await? {
            file.add(digested, &mut self.writer).await?;
        }
        if let Some(writer) = self.writer.as_mut().filter(|_| offset > CHUNK_MAX_BYTES as u64) {
            writer.put_recipe(file.recipe, hash).await?;
        }
        let findings = self.scanner.is_some().then_some(file.scan.findings);
        Ok(Ok(Pass { known: Known { hash, findings }, length: offset, is_steady, was_replaced }))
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
}

impl Assembly {
    async fn add(&mut self, digested: Digested, writer: &mut Option<&mut PackWriter<'_>>) -> IoResult<()> {
        self.scan.add(self.newlines.saturating_sub(digested.overlap_newlines), digested.found);
        self.newlines += digested.newlines;
        if let Some(writer) = writer {
            for (part, chunk) in digested.chunks {
                writer.put_chunk(&mut self.recipe, part, chunk).await?;
            }
        }
        Ok(())
    }
}

/// Cuts one window, which starts with `overlap` bytes of the one before, for the scan.
#[derive(Debug)]
struct Cut {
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

impl Compute for Cut {
    type Output = IoResult<Cuts>;

    fn run(mut self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        let Piece { bytes: mut text, stamp } = only(pieces)?;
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

#[derive(Debug)]
struct DigestChunks {
    text: Bytes,
    overlap: usize,
    chunks: Vec<Bytes>,
    scanner: Option<Arc<Scanner>>,
}

struct Digested {
    chunks: Vec<(Part, Bytes)>,
    found: Vec<(u64, Rule)>,
    overlap_newlines: u64,
    newlines: u64,
}

impl Compute for DigestChunks {
    type Output = Digested;

    fn run(self, _: Vec<IoResult<Piece>>) -> Digested {
        let (overlap, own) = self.text.split_at(self.overlap);
        Digested {
            chunks: self.chunks.into_iter().map(|chunk| (Part::of(&chunk), chunk)).collect(),
            overlap_newlines: count_newlines(overlap),
            newlines: if self.scanner.is_some() { count_newlines(own) } else { 0 },
            found: self.scanner.map(|scanner| scanner.find(&self.text)).unwrap_or_default(),
        }
    }
}
