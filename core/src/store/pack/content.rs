//! Content in packs, whether it is stored whole or in chunks.

use alloc::{
    collections::{BTreeSet, VecDeque},
    vec::Vec,
};

use bytes::Bytes;

use super::{
    Fault, Form, Object, Packs, Role, Stream, Wanted,
    recipe::{Part, Recipe, count_newlines, decode_segment},
};
use crate::engine::{
    effect::IoResult,
    error::{Error, Result},
    hash::Hash,
};

/// A point in some content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub offset: u64,
    /// The newlines before it.
    pub newlines: u64,
}

/// Where to start reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seek {
    Byte(u64),
    AfterNewlines(u64),
}

impl Position {
    /// Moves over the leading `parts` that end before `seek`, and returns how many they are.
    pub fn skip(&mut self, seek: Seek, parts: &[Part]) -> usize {
        for (passed, part) in parts.iter().enumerate() {
            let end = Self { offset: self.offset + part.size, newlines: self.newlines + part.newlines };
            let is_before = match seek {
                Seek::Byte(offset) => end.offset <= offset,
                Seek::AfterNewlines(newlines) => end.newlines < newlines,
            };
            if !is_before {
                return passed;
            }
            *self = end;
        }
        parts.len()
    }

    /// Moves within the part that holds `seek`, and returns the rest of it.
    pub fn trim(&mut self, seek: Seek, part: &Bytes) -> Bytes {
        let skipped = match seek {
            Seek::Byte(offset) => (offset - self.offset).min(part.len() as u64) as usize,
            Seek::AfterNewlines(newlines) => match (newlines - self.newlines).checked_sub(1) {
                Some(before) => {
                    memchr::memchr_iter(b'\n', part).nth(before as usize).map_or(part.len(), |at| at + 1)
                }
                None => 0,
            },
        };
        self.offset += skipped as u64;
        self.newlines += count_newlines(&part[..skipped]);
        part.slice(skipped..)
    }
}

#[derive(Clone, Debug)]
pub enum Content {
    Whole(Bytes),
    Chunked(Recipe),
}

impl Content {
    pub fn from_object(object: Object) -> core::result::Result<Self, Fault> {
        match object.form {
            Form::Whole => Ok(Self::Whole(object.bytes)),
            Form::Recipe => Recipe::decode(&object.bytes).map(Self::Chunked).ok_or(Fault::Damaged),
        }
    }

    pub fn is_chunked(&self) -> bool {
        matches!(self, Self::Chunked(_))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Whole(bytes) => bytes.len() as u64,
            Self::Chunked(recipe) => recipe.size(),
        }
    }
}

impl Packs {
    pub async fn content(&self, hash: Hash) -> Result<Content> {
        self.fetch(hash).await?.and_then(Content::from_object).map_err(|fault| fault.about(hash))
    }

    /// All of some content, whose size the caller has bounded.
    pub async fn gather(&self, hash: Hash, content: Content) -> Result<Bytes> {
        let recipe = match content {
            Content::Whole(bytes) => return Ok(bytes),
            Content::Chunked(recipe) => recipe,
        };
        let (mut chunks, mut bytes) = (Chunks::new(self, hash, recipe), Vec::new());
        while let Some(chunk) = chunks.next().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// All of some content that should have at most `limit` bytes.
    pub async fn read_all(&self, hash: Hash, limit: u64) -> Result<Bytes> {
        let fetched = self.fetch_among_others(hash).await?;
        let content = fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash))?;
        if content.size() > limit { Err(Error::Damaged(hash)) } else { self.gather(hash, content).await }
    }

    /// Shows `visit` the segments and chunks of each of `hashes`, or the fault that hides them.
    pub async fn parts(
        &self,
        hashes: Vec<Hash>,
        mut visit: impl FnMut(Hash, core::result::Result<(Role, Hash), Fault>),
    ) -> IoResult<()> {
        let mut recipes = self.stream_unordered(hashes.into_iter().map(Wanted::from));
        let mut segments = Vec::new();
        while let Some((owner, fetched)) = recipes.next().await? {
            match fetched.and_then(Content::from_object) {
                Ok(Content::Whole(_)) => {}
                Ok(Content::Chunked(recipe)) => {
                    segments.extend(recipe.segments.into_iter().map(|part| Wanted {
                        hash: part.hash,
                        size: 0,
                        note: (owner, part),
                    }));
                }
                Err(fault) => visit(owner, Err(fault)),
            }
        }
        let mut segments = self.stream_unordered(segments);
        while let Some(((owner, segment), fetched)) = segments.next().await? {
            match fetched.and_then(|object| decode_segment(segment, &object.bytes).ok_or(Fault::Damaged)) {
                Ok(chunks) => {
                    visit(owner, Ok((Role::Structure, segment.hash)));
                    chunks.iter().for_each(|chunk| visit(owner, Ok((Role::Content, chunk.hash))));
                }
                Err(fault) => visit(owner, Err(fault)),
            }
        }
        Ok(())
    }

    /// Those of `hashes` that lack a chunk, or have one that is known to be damaged.
    pub async fn incomplete(&self, hashes: Vec<Hash>) -> IoResult<BTreeSet<Hash>> {
        let (mut incomplete, mut owners, mut parts) = (BTreeSet::new(), Vec::new(), Vec::new());
        let visit = |owner, part: core::result::Result<(Role, Hash), Fault>| match part {
            Ok((_, hash)) => {
                owners.push(owner);
                parts.push(hash);
            }
            Err(_) => _ = incomplete.insert(owner),
        };
        self.parts(hashes, visit).await?;
        let lacking = owners.into_iter().zip(self.hold(&parts).await?).filter(|(_, is_held)| !is_held);
        incomplete.extend(lacking.map(|(owner, _)| owner));
        Ok(incomplete)
    }

    /// The chunks that a segment of the content `owner` lists.
    pub async fn segment(&self, owner: Hash, segment: Part) -> Result<Vec<Part>> {
        let object = self.fetch(segment.hash).await?.map_err(|fault| fault.about(owner))?;
        decode_segment(segment, &object.bytes).ok_or(Error::Damaged(owner))
    }
}

/// Reads chunked content in order, a little ahead of its consumer.
pub struct Chunks {
    packs: Packs,
    owner: Hash,
    segments: VecDeque<Part>,
    stream: Stream<u64>,
}

impl Chunks {
    pub fn new(packs: &Packs, owner: Hash, recipe: Recipe) -> Self {
        Self { packs: packs.clone(), owner, segments: recipe.segments.into(), stream: packs.stream([]) }
    }

    /// Goes to the start of the chunk that holds `seek`. Call it before reading.
    pub async fn skip_to(&mut self, seek: Seek) -> Result<Position> {
        let mut position = Position::default();
        let passed = position.skip(seek, self.segments.make_contiguous());
        self.segments.drain(..passed);
        if let Some(segment) = self.segments.pop_front() {
            let chunks = self.packs.segment(self.owner, segment).await?;
            self.follow(&chunks[position.skip(seek, &chunks)..]);
        }
        Ok(position)
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            if let Some((size, fetched)) = self.stream.next().await? {
                let chunk = fetched.map_err(|fault| fault.about(self.owner))?;
                let is_sound = chunk.form == Form::Whole && chunk.bytes.len() as u64 == size;
                return if is_sound { Ok(Some(chunk.bytes)) } else { Err(Error::Damaged(self.owner)) };
            }
            let Some(segment) = self.segments.pop_front() else { return Ok(None) };
            let chunks = self.packs.segment(self.owner, segment).await?;
            self.follow(&chunks);
        }
    }

    fn follow(&mut self, chunks: &[Part]) {
        let wanted =
            chunks.iter().map(|chunk| Wanted { hash: chunk.hash, size: chunk.size, note: chunk.size });
        self.stream = self.packs.stream(wanted);
    }
}
