//! Reading any content by its hash, loose or packed. Nothing is handed out unchecked.

use alloc::{rc::Rc, vec::Vec};

use bytes::Bytes;

use super::{
    detect::{self, Detector, Verdict},
    loose_file::{LooseFile, Windows},
    view::{Decoded, Reason},
};
use crate::{
    engine::{
        effect::{IoError, IoResult, Piece, Place},
        error::{Error, Result},
        hash::{Hash, HashFunction},
        limits::INLINE_BYTES,
        task::{Access, Context, Domain, Held},
    },
    store::{
        self, layout,
        pack::{
            Chunks, Content, Packs, Position, Seek,
            recipe::{Part, Recipe, count_newlines},
        },
    },
};

#[derive(Clone)]
pub struct Blob {
    cx: Context,
    /// Of what is stored, even if this is only a view of that.
    pub hash: Hash,
    /// For decoded content it is `u64::MAX`, until that is [`measured`](Self::measured).
    pub length: u64,
    body: Body,
}

#[derive(Clone)]
enum Body {
    /// Checked, and in memory.
    Whole(Bytes),
    Loose(LooseFile),
    Chunked(Packs, Recipe),
    Decoded(Rc<Decoded>),
}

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
            size if size > INLINE_BYTES as u64 => Body::Loose(LooseFile::of_blob(cx, hash, stamp)),
            _ if HashFunction::either_gives(hash, &bytes) => Body::Whole(bytes),
            _ => return Err(Error::Damaged(hash)),
        };
        Ok(Some(Self { cx: cx.clone(), hash, length: stamp.size, body }))
    }

    /// What a file that may still be growing holds now. `lock` is kept for as long as that is read.
    pub async fn of_log(cx: &Context, place: Place, lock: Option<Held>) -> Result<Self> {
        let stamp = cx.inspect(&place).await?.ok_or(IoError::NotFound)?.stamp;
        let file = LooseFile::of_log(cx, place, stamp, lock).await?;
        Ok(Self { cx: cx.clone(), hash: file.hash, length: stamp.size, body: Body::Loose(file) })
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

    /// Content that is in no store, and has no hash.
    pub fn held(cx: &Context, bytes: Bytes) -> Self {
        Self { cx: cx.clone(), hash: Hash([0; 32]), length: bytes.len() as u64, body: Body::Whole(bytes) }
    }

    pub(super) fn decoded(&self, decoded: Decoded) -> Self {
        Self { cx: self.cx.clone(), hash: self.hash, length: u64::MAX, body: Body::Decoded(decoded.into()) }
    }

    pub(super) fn is_decoded(&self) -> bool {
        matches!(self.body, Body::Decoded(_))
    }

    pub(super) fn context(&self) -> &Context {
        &self.cx
    }

    /// Why decoded content has ended early.
    pub fn flaw(&self) -> Option<Reason> {
        if let Body::Decoded(decoded) = &self.body { decoded.flaw() } else { None }
    }

    /// With its true length. Decoded content is read to its end for that.
    pub async fn measured(&self) -> Result<Self> {
        let length = match &self.body {
            Body::Decoded(decoded) => decoded.before_newline(u64::MAX).await?.offset,
            _ => self.length,
        };
        Ok(Self { length, ..self.clone() })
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

    /// Whether it is UTF-8 as it lies, or nearly so.
    pub async fn reads_as_text(&self) -> Result<bool> {
        Ok(detect::reads_as_text(&self.range(0, detect::SAMPLE_BYTES).await?))
    }

    /// Its last `length` bytes, or all if it has fewer.
    pub async fn end(&self, length: usize) -> Result<Bytes> {
        self.range(self.length.saturating_sub(length as u64), length).await
    }

    /// At most `length` bytes from `offset`.
    pub async fn range(&self, offset: u64, length: usize) -> Result<Bytes> {
        if let Body::Whole(bytes) = &self.body {
            let rest = bytes.slice(offset.min(self.length) as usize..);
            return Ok(rest.slice(..length.min(rest.len())));
        }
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
            Body::Loose(file) => sum(&file.check().await?),
            Body::Chunked(_, recipe) => sum(&recipe.segments),
            Body::Decoded(decoded) => decoded.before_newline(u64::MAX).await?.newlines,
        })
    }

    pub async fn reader(&self, seek: Seek) -> Result<Reader> {
        let mut start = Position::default();
        let mut rest = match &self.body {
            Body::Whole(bytes) => Rest::Whole(Some(bytes.clone())),
            Body::Loose(file) => {
                start.skip(seek, &file.check().await?);
                Rest::Loose(file.windows(start.offset))
            }
            Body::Chunked(packs, recipe) => {
                let mut chunks = Chunks::new(packs, self.hash, recipe.clone());
                start = chunks.skip_to(seek).await?;
                Rest::Chunked(chunks)
            }
            Body::Decoded(decoded) => {
                start = match seek {
                    // No reader by offset asks for the line, and an archive's would pay for it at each member.
                    Seek::Byte(offset) => Position { offset, newlines: 0 },
                    Seek::AfterNewlines(newlines) => decoded.before_newline(newlines).await?,
                };
                Rest::Decoded(decoded.clone(), start.offset)
            }
        };
        let first = rest.next().await?.map(|part| start.trim(seek, &part));
        Ok(Reader { start, first, rest })
    }

    /// The type. It reads only as far as the verdict needs, so a large loose blob is not hashed for it.
    pub async fn verdict(&self) -> Result<Verdict> {
        let mut detector = Detector::default();
        if let Body::Loose(file) = &self.body {
            let mut windows = file.condensed();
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
        match &self.body {
            Body::Whole(_) | Body::Decoded(_) => Ok(()),
            Body::Loose(file) => file.check_afresh().await.map(drop),
            Body::Chunked(..) => {
                let (mut reader, mut hasher) =
                    (self.reader(Seek::Byte(0)).await?, HashFunction::Blake3.hasher());
                while let Some(bytes) = reader.next().await? {
                    hasher = crate::store::loose::absorb(&self.cx, hasher, bytes).await?;
                }
                if hasher.finish() == self.hash { Ok(()) } else { Err(Error::Damaged(self.hash)) }
            }
        }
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
    Loose(Windows),
    Chunked(Chunks),
    /// With the offset to go on from.
    Decoded(Rc<Decoded>, u64),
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
            Self::Decoded(decoded, offset) => {
                Ok(decoded.read(*offset).await?.inspect(|piece| *offset += piece.len() as u64))
            }
        }
    }
}
