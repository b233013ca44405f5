//! Reading any content by its hash, loose or packed. Nothing is handed out unchecked.

use alloc::{collections::BTreeMap, rc::Rc, vec::Vec};
use core::cell::RefCell;

use bytes::Bytes;

use crate::{
    detect::{self, Detector, Verdict},
    effect::{Compute, IoError, IoResult, Piece, Stamp, only},
    error::{Error, Result},
    hash::{Hash, HashFunction, Hasher},
    limits::{INLINE_BYTES, MIB},
    pack::{
        Chunks, Content, Packs, Position, Seek,
        recipe::{Part, Recipe, count_newlines},
    },
    store::{self, layout},
    task::{Access, Context, Domain, Window},
};

/// A large loose blob is read in windows of this size.
const WINDOW_BYTES: usize = MIB;

pub struct Blob {
    cx: Context,
    pub hash: Hash,
    pub length: u64,
    body: Body,
}

enum Body {
    /// Checked, and in memory.
    Whole(Bytes),
    Loose(Stamp),
    Chunked(Packs, Recipe),
}

/// Large loose blobs that this engine has checked, with the file's stamp then and its windows.
#[derive(Default)]
struct Checked(RefCell<BTreeMap<Hash, (Stamp, Parts)>>);

type Parts = Rc<[Part]>;

const CHECKED_BLOBS_KEPT: usize = 256;

impl Blob {
    /// What is stored answers at once. Only a miss waits for the connection's earlier writes.
    pub async fn open(cx: &Context, hash: Hash) -> Result<Option<Self>> {
        for domain in [Domain::Blobs, Domain::Stashes] {
            let found = Self::find(cx, hash).await?;
            if found.is_some() {
                return Ok(found);
            }
            cx.after_earlier(Access::NONE.reads(domain)).await?;
        }
        Self::find(cx, hash).await
    }

    pub async fn require(cx: &Context, hash: Hash) -> Result<Self> {
        Self::open(cx, hash).await?.ok_or_else(|| Error::NoSuchHash(alloc::format!("{hash}")))
    }

    async fn find(cx: &Context, hash: Hash) -> Result<Option<Self>> {
        let start = store::check_and_read(cx, layout::blob(hash).span(0, INLINE_BYTES)).await?;
        let loose = Self::from_start(cx, hash, start);
        if matches!(loose, Ok(Some(_))) {
            return loose;
        }
        let packs = Packs::open(cx).await?;
        match packs.content(hash).await {
            Ok(content) => Ok(Some(Self::packed(&packs, hash, content))),
            Err(Error::ContentMissing(_)) => loose.and(packs.require_all_indexes(hash).map(|()| None)),
            Err(error) => Err(error),
        }
    }

    pub async fn loose(cx: &Context, hash: Hash) -> Result<Option<Self>> {
        Self::from_start(cx, hash, cx.read(layout::blob(hash).span(0, INLINE_BYTES)).await)
    }

    fn from_start(cx: &Context, hash: Hash, start: IoResult<Piece>) -> Result<Option<Self>> {
        let Piece { bytes, stamp } = match start {
            Err(IoError::NotFound) => return Ok(None),
            read => read.map_err(|error| Error::Unreadable(hash, error))?,
        };
        let body = match stamp.size {
            size if size > INLINE_BYTES as u64 => Body::Loose(stamp),
            _ if HashFunction::either_gives(hash, &bytes) => Body::Whole(bytes),
            _ => return Err(Error::Damaged(hash)),
        };
        Ok(Some(Self { cx: cx.clone(), hash, length: stamp.size, body }))
    }

    pub async fn in_packs(packs: &Packs, hash: Hash) -> Result<Self> {
        Ok(Self::packed(packs, hash, packs.content(hash).await?))
    }

    pub fn packed(packs: &Packs, hash: Hash, content: Content) -> Self {
        let length = content.size();
        let body = match content {
            Content::Whole(bytes) => Body::Whole(bytes),
            Content::Chunked(recipe) => Body::Chunked(packs.clone(), recipe),
        };
        Self { cx: packs.cx.clone(), hash, length, body }
    }

    /// Lets the collector move the content, after which a read fails and the blob must be opened again.
    pub fn unlock(&self) {
        if let Body::Chunked(packs, _) = &self.body {
            packs.unlock();
        }
    }

    /// The content, if it is within the inline limit.
    pub fn inline(&self) -> Option<&Bytes> {
        match &self.body {
            Body::Whole(bytes) if bytes.len() <= INLINE_BYTES => Some(bytes),
            _ => None,
        }
    }

    /// Whether it can be read by line, scanned and indexed.
    pub async fn reads_as_text(&self) -> Result<bool> {
        Ok(detect::reads_as_text(&self.range(0, detect::SAMPLE_BYTES).await?))
    }

    /// At most `length` bytes from `offset`.
    pub async fn range(&self, offset: u64, length: usize) -> Result<Bytes> {
        let (mut reader, mut bytes) = (self.reader(Seek::Byte(offset)).await?, Vec::new());
        while bytes.len() < length
            && let Some(piece) = reader.next().await?
        {
            bytes.extend_from_slice(&piece[..piece.len().min(length - bytes.len())]);
        }
        Ok(bytes.into())
    }

    pub async fn newlines(&self) -> Result<u64> {
        let sum = |parts: &[Part]| parts.iter().map(|part| part.newlines).sum();
        Ok(match &self.body {
            Body::Whole(bytes) => count_newlines(bytes),
            Body::Loose(stamp) => sum(&self.check(*stamp).await?),
            Body::Chunked(_, recipe) => sum(&recipe.segments),
        })
    }

    pub async fn reader(&self, seek: Seek) -> Result<Reader> {
        let mut start = Position::default();
        let mut rest = match &self.body {
            Body::Whole(bytes) => Rest::Whole(Some(bytes.clone())),
            Body::Loose(stamp) => {
                start.skip(seek, &self.check(*stamp).await?);
                Rest::Loose(Windows::new(self, *stamp, start.offset, Keep))
            }
            Body::Chunked(packs, recipe) => {
                let mut chunks = Chunks::new(packs, self.hash, recipe.clone());
                start = chunks.skip_to(seek).await?;
                Rest::Chunked(chunks)
            }
        };
        let first = rest.next().await?.map(|part| start.trim(seek, &part));
        Ok(Reader { start, first, rest })
    }

    /// The type. It reads only as far as the verdict needs, so a large loose blob is not hashed for it.
    pub async fn verdict(&self) -> Result<Verdict> {
        let mut detector = Detector::default();
        if let Body::Loose(stamp) = self.body {
            let mut windows = Windows::new(self, stamp, 0, Condense);
            while !detector.is_settled()
                && let Some(condensed) = windows.next().await?
            {
                detector.feed(&condensed);
            }
        } else {
            let mut reader = self.reader(Seek::Byte(0)).await?;
            while !detector.is_settled()
                && let Some(piece) = reader.next().await?
            {
                detector.feed(&piece);
            }
        }
        Ok(detector.verdict())
    }

    /// Reads all of it, and fails if it is not what its name says.
    pub async fn verify(&self) -> Result<()> {
        match self.body {
            Body::Whole(_) => Ok(()),
            Body::Loose(stamp) => self.check_afresh(stamp).await.map(drop),
            Body::Chunked(..) => {
                let (mut reader, mut hasher) =
                    (self.reader(Seek::Byte(0)).await?, HashFunction::Blake3.hasher());
                while let Some(bytes) = reader.next().await? {
                    hasher = self.cx.compute(super::loose::Absorb { hasher, bytes }).await?;
                }
                if hasher.finish() == self.hash { Ok(()) } else { Err(Error::Damaged(self.hash)) }
            }
        }
    }

    /// Hashes a large loose blob, once for as long as its file is unchanged.
    async fn check(&self, stamp: Stamp) -> Result<Rc<[Part]>> {
        let checked = self.cx.memory::<Checked>();
        if let Some((_, windows)) = checked.0.borrow().get(&self.hash).filter(|(then, _)| *then == stamp) {
            return Ok(windows.clone());
        }
        let windows = self.check_afresh(stamp).await?;
        let mut checked = checked.0.borrow_mut();
        if checked.len() >= CHECKED_BLOBS_KEPT {
            checked.clear();
        }
        checked.insert(self.hash, (stamp, windows.clone()));
        Ok(windows)
    }

    async fn check_afresh(&self, stamp: Stamp) -> Result<Rc<[Part]>> {
        let likely = store::check(&self.cx).await?.unwrap_or(HashFunction::Sha256);
        for function in [likely, likely.other()] {
            let (mut windows, mut parts) = (Windows::new(self, stamp, 0, Keep), Vec::new());
            let mut hasher = function.hasher();
            while let Some(bytes) = windows.next().await? {
                let (size, newlines) = (bytes.len() as u64, 0);
                let mut part = Part { hash: self.hash, size, newlines };
                (hasher, part.newlines) = self.cx.compute(Tally { hasher, bytes }).await?;
                parts.push(part);
            }
            if hasher.finish() == self.hash {
                return Ok(parts.into());
            }
        }
        Err(Error::Damaged(self.hash))
    }
}

/// The bytes of a blob from some position on, in pieces of up to a mebibyte.
pub struct Reader {
    pub start: Position,
    first: Option<Bytes>,
    rest: Rest,
}

enum Rest {
    Whole(Option<Bytes>),
    Loose(Windows<Keep>),
    Chunked(Chunks),
}

impl Reader {
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        match self.first.take().filter(|first| !first.is_empty()) {
            Some(first) => Ok(Some(first)),
            None => self.rest.next().await,
        }
    }
}

impl Rest {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        match self {
            Self::Whole(bytes) => Ok(bytes.take()),
            Self::Loose(windows) => windows.next().await,
            Self::Chunked(chunks) => chunks.next().await,
        }
    }
}

/// Reads a loose blob's file ahead of its consumer, passing each window through `job`.
struct Windows<J> {
    cx: Context,
    hash: Hash,
    stamp: Stamp,
    offset: u64,
    job: J,
    reading: Window<(), IoResult<Piece>>,
}

impl<J: Compute<Output = IoResult<Piece>> + Copy> Windows<J> {
    fn new(blob: &Blob, stamp: Stamp, offset: u64, job: J) -> Self {
        Self { cx: blob.cx.clone(), hash: blob.hash, stamp, offset, job, reading: Window::of_width(4) }
    }

    async fn next(&mut self) -> Result<Option<Bytes>> {
        let start = || {
            let span = (self.offset < self.stamp.size)
                .then(|| layout::blob(self.hash).span(self.offset, WINDOW_BYTES))?;
            self.offset += WINDOW_BYTES as u64;
            Some(((), self.cx.work(Vec::from([span]), self.job)))
        };
        let Some(((), read)) = self.reading.pull(start).await? else { return Ok(None) };
        let Piece { bytes, stamp } = read.map_err(|error| Error::Unreadable(self.hash, error))?;
        // Another inode is the same blob, added again. The same inode with another stamp was written to.
        let is_sound =
            stamp == self.stamp || stamp.inode != self.stamp.inode && stamp.size == self.stamp.size;
        if is_sound { Ok(Some(bytes)) } else { Err(Error::ChangedWhileRead(self.hash)) }
    }
}

#[derive(Clone, Copy, Debug)]
struct Keep;

impl Compute for Keep {
    type Output = IoResult<Piece>;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        only(pieces)
    }
}

#[derive(Clone, Copy, Debug)]
struct Condense;

impl Compute for Condense {
    type Output = IoResult<Piece>;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        only(pieces).map(|piece| Piece { bytes: detect::condense(&piece.bytes).into(), ..piece })
    }
}

#[derive(Debug)]
struct Tally {
    hasher: Hasher,
    bytes: Bytes,
}

impl Compute for Tally {
    type Output = (Hasher, u64);

    fn run(mut self, _: Vec<IoResult<Piece>>) -> Self::Output {
        self.hasher.update(&self.bytes);
        (self.hasher, count_newlines(&self.bytes))
    }
}
