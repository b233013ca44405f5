//! A file as a reader wants it: decompressed, decoded, and with an archive's members below it like a directory's files.
//!
//! Reading, grep, digest, diff, the index and the secret scan all go through here, so they agree on paths and line
//! numbers. Nothing is stored. An [`Item`] opens to a text or to [`Members`], which are items again, and [`Texts`] walks
//! them all. What cannot be opened has a [`Reason`].

mod codec;
mod decoded;
mod members;
mod passed;
mod pdf;
mod shape;
pub mod tar;
mod texts;
mod zip;

use alloc::{boxed::Box, rc::Rc};
use core::{cell::Cell, ops::Range};

pub use encoding_rs::Encoding;

pub use self::{
    codec::Codec,
    decoded::Decoded,
    members::Members,
    passed::{Passed, PassedOver, Reason},
    shape::{Shape, with_line_ends},
    texts::Texts,
};
use super::{Blob, detect::SAMPLE_BYTES};
use crate::{
    engine::{
        error::Result,
        limits::{
            EXPANSION_FACTOR, INDEX_EXPANSION_BYTES, NESTING, READ_EXPANSION_BYTES, SCAN_EXPANSION_BYTES,
        },
        path::RelPath,
    },
    store::pack::Seek,
};

pub type Openable<T> = core::result::Result<T, Reason>;

/// It sets how far a file may expand.
#[derive(Clone, Copy)]
pub enum Purpose {
    Read,
    Index,
    Scan,
}

/// The bytes that may still come out of one stored file.
#[derive(Clone)]
struct Allowance(Rc<Cell<u64>>);

impl Allowance {
    /// Returns whether there was that much.
    fn spend(&self, bytes: u64) -> bool {
        self.0.replace(self.left().saturating_sub(bytes)) >= bytes
    }

    fn left(&self) -> u64 {
        self.0.get()
    }
}

/// A stored file, or a member of an archive.
#[derive(Clone)]
pub struct Item {
    pub path: RelPath,
    /// A member's is what its archive says.
    pub size: u64,
    pub content: Openable<Blob>,
    /// Of an archive, only what lies below this path is meant.
    scope: RelPath,
    /// Why some of the content is missing, if that is known before it is read.
    flaw: Option<Reason>,
    encoding: Option<&'static Encoding>,
    depth: u8,
    allowance: Allowance,
}

pub enum Opened {
    Text(Box<Text>),
    Archive(Box<Members>),
    Closed(Reason),
}

/// UTF-8, or some encoding in which ASCII is itself.
#[derive(Clone)]
pub struct Text {
    pub path: RelPath,
    pub blob: Blob,
    /// Whether an offset in it is the same offset in the item.
    pub is_verbatim: bool,
    known_flaw: Option<Reason>,
}

impl Text {
    /// Why it is not all there. That may show only once it has been read to its end.
    pub fn flaw(&self) -> Option<Reason> {
        self.blob.flaw().or(self.known_flaw)
    }
}

impl Item {
    pub fn new(blob: Blob, path: RelPath, purpose: Purpose) -> Self {
        let by_size = blob.length.saturating_mul(EXPANSION_FACTOR);
        let allowed = match purpose {
            Purpose::Read => by_size.saturating_add(READ_EXPANSION_BYTES),
            Purpose::Index => by_size.saturating_add(INDEX_EXPANSION_BYTES),
            Purpose::Scan => SCAN_EXPANSION_BYTES,
        };
        Self {
            scope: path.clone(),
            path,
            size: blob.length,
            content: Ok(blob),
            flaw: None,
            encoding: None,
            depth: 0,
            allowance: Allowance(Rc::new(allowed.into())),
        }
    }

    /// For each text in it that has no byte order mark.
    pub fn encoded(self, encoding: Option<&'static Encoding>) -> Self {
        Self { encoding, ..self }
    }

    pub fn is_member(&self) -> bool {
        self.depth > 0
    }

    /// Whether it stands for a directory inside an archive.
    pub fn is_directory(&self) -> bool {
        self.scope != self.path
    }

    pub async fn open(&self) -> Result<Opened> {
        let mut item = self.clone();
        loop {
            let blob = match item.content.clone() {
                Ok(blob) => blob,
                Err(reason) => return Ok(Opened::Closed(reason)),
            };
            let head = blob.range(0, SAMPLE_BYTES).await?;
            let (start, codec) = match Shape::of_blob(&blob, &head, item.encoding).await? {
                Shape::Text if head.is_empty() && blob.flaw().is_some() => {
                    return Ok(Opened::Closed(blob.flaw().unwrap_or(Reason::Damaged)));
                }
                Shape::Text => {
                    let (blob, is_verbatim) = (shape::in_lines(blob, &head).await?, item.depth == self.depth);
                    let text = Text { path: item.path, blob, is_verbatim, known_flaw: item.flaw };
                    return Ok(Opened::Text(text.into()));
                }
                Shape::Binary => return Ok(Opened::Closed(blob.flaw().unwrap_or(Reason::NotText))),
                _ if item.depth >= NESTING => return Ok(Opened::Closed(Reason::TooDeep)),
                Shape::Archive(kind) => {
                    return Ok(Members::open(item, blob, kind)
                        .await?
                        .map_or_else(Opened::Closed, Opened::Archive));
                }
                Shape::Stream(codec) => (0, codec),
                Shape::Padded => match first_non_zero(&blob, 0).await? {
                    Some(start) => (start, Codec::Copy),
                    None => return Ok(Opened::Closed(blob.flaw().unwrap_or(Reason::NotText))),
                },
            };
            item.encoding = item.encoding.filter(|_| !matches!(codec, Codec::Text(_)));
            item.content = Ok(item.decode(&blob, start..u64::MAX, codec, None));
            item.depth += 1;
        }
    }

    fn decode(&self, source: &Blob, range: Range<u64>, codec: Codec, checksum: Option<u32>) -> Blob {
        source.decoded(Decoded::new(source.clone(), range, codec, checksum, self.allowance.clone()))
    }

    /// The member or directory at `path` below this item. A name that looks like the one given will do.
    /// If it is not found, the reason says why it may be there all the same.
    pub async fn find(self, path: &RelPath) -> Result<core::result::Result<Self, Option<Reason>>> {
        let (mut item, mut rest) = (self, path.clone());
        while !rest.is_empty() {
            let mut members = match item.open().await? {
                Opened::Archive(members) => members,
                Opened::Text(_) | Opened::Closed(Reason::NotText) => return Ok(Err(None)),
                Opened::Closed(reason) => return Ok(Err(Some(reason))),
            };
            let (wanted, mut best) = (item.path.join(&rest), None);
            while let Some(member) = members.next().await? {
                let Some(spelt) = wanted.respelt_as(&member.path) else { continue };
                let is_exact = spelt == wanted;
                if is_exact || best.is_none() {
                    best = Some((spelt, member));
                }
                if is_exact {
                    break;
                }
            }
            let Some((spelt, member)) = best else { return Ok(Err(members.flaw)) };
            match spelt.strip_prefix(&member.path) {
                Some(below) => (item, rest) = (member, below),
                None => return Ok(Ok(Self { scope: spelt, ..item })),
            }
        }
        Ok(Ok(item))
    }
}

/// All of `source` through `codec`. It ends early, with a flaw, once it passes `most_bytes`.
pub fn decode(source: &Blob, codec: Codec, most_bytes: u64) -> Blob {
    let allowance = Allowance(Rc::new(most_bytes.into()));
    source.decoded(Decoded::new(source.clone(), 0..u64::MAX, codec, None, allowance))
}

async fn first_non_zero(blob: &Blob, mut offset: u64) -> Result<Option<u64>> {
    let mut reader = blob.reader(Seek::Byte(offset)).await?;
    while let Some(piece) = reader.next().await? {
        // Going by blocks lets the compiler use vectors.
        let is_zeros = |block: &&[u8]| block.iter().fold(0, |all, byte| all | byte) == 0;
        let passed: usize = piece.chunks(4096).take_while(is_zeros).map(<[u8]>::len).sum();
        if let Some(at) = piece[passed..].iter().position(|byte| *byte != 0) {
            return Ok(Some(offset + (passed + at) as u64));
        }
        offset += piece.len() as u64;
    }
    Ok(None)
}
