//! What content is, judged by its bytes and never by its name.

use alloc::vec::Vec;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};

use super::{codec::Codec, members::Kind, tar, zip};
use crate::{
    content::{
        Blob,
        detect::{Format, SAMPLE_BYTES, is_legible, is_parted_by_nuls},
    },
    engine::{error::Result, limits::MIB},
};

/// No common binary format starts with so many.
const PADDING: [u8; 64] = [0; 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Text,
    Binary,
    Stream(Codec),
    Archive(Kind),
    /// It starts with NULs, as a log does that was truncated under its writer.
    Padded,
}

impl Shape {
    /// `content` may be only the start, but a zip that has something before it shows only in the whole.
    pub fn of(content: &[u8], encoding: Option<&'static Encoding>) -> Self {
        let head = &content[..content.len().min(SAMPLE_BYTES)];
        Self::of_start(head, encoding).with_end(head, content)
    }

    /// `head` is the blob's sample. What is decoded has no end that can be looked at cheaply.
    pub async fn of_blob(blob: &Blob, head: &[u8], encoding: Option<&'static Encoding>) -> Result<Self> {
        let shape = Self::of(head, encoding);
        if !shape.may_precede_zip(head) || blob.is_decoded() || blob.length <= head.len() as u64 {
            return Ok(shape);
        }
        Ok(shape.with_end(head, &blob.end(zip::END_BYTES).await?))
    }

    /// As the script of an executable jar does, or a program that unpacks itself.
    fn may_precede_zip(self, head: &[u8]) -> bool {
        self == Self::Binary && Format::of(head).is_none() || self == Self::Text && head.starts_with(b"#!")
    }

    fn with_end(self, head: &[u8], end: &[u8]) -> Self {
        if self.may_precede_zip(head) && zip::ends(end) { Self::Archive(Kind::Zip) } else { self }
    }

    fn of_start(head: &[u8], encoding: Option<&'static Encoding>) -> Self {
        let encoding = Encoding::for_bom(head).map(|(marked, _)| marked).or(encoding);
        match (head, Format::of(head), encoding.filter(|encoding| *encoding != UTF_8)) {
            (_, Some(Format::Zip), _) => Self::Archive(Kind::Zip),
            (_, Some(Format::Pdf), _) => Self::Archive(Kind::Pdf),
            (_, Some(_), _) => Self::Binary,
            ([0x1f, 0x8b, 8, ..], ..) => Self::Stream(Codec::Gzip),
            // The second is a frame to skip, with which pzstd begins.
            ([0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..], ..) => {
                Self::Stream(Codec::Zstd)
            }
            ([0xfd, b'7', b'z', b'X', b'Z', 0, ..], ..) => Self::Stream(Codec::Xz),
            ([b'B', b'Z', b'h', b'1'..=b'9', block @ ..], ..)
                if block.starts_with(b"1AY&SY") || block.starts_with(b"\x17rE8P\x90") =>
            {
                Self::Stream(Codec::Bzip2)
            }
            _ if tar::begins(head) => Self::Archive(Kind::Tar),
            _ if head.starts_with(&PADDING) => Self::Padded,
            (.., Some(encoding)) => Self::Stream(Codec::Text(encoding)),
            _ if is_parted_by_nuls(head) => Self::Stream(Codec::Nuls),
            _ if is_legible(head) => Self::Text,
            _ => Self::Binary,
        }
    }

    /// Whether it is text in some encoding, and not packed.
    pub fn is_plain_text(self) -> bool {
        matches!(self, Self::Text | Self::Stream(Codec::Text(_)))
    }

    /// Whether it takes [`Item::open`](super::Item::open) to tell what it holds.
    pub fn needs_opening(self) -> bool {
        !matches!(self, Self::Text | Self::Binary)
    }
}

fn has_only_returns(text: &[u8]) -> bool {
    memchr::memchr(b'\n', text).is_none() && memchr::memchr(b'\r', text).is_some()
}

/// In a whole text of up to a mebibyte that has no line feed, a carriage return ends a line. Offsets stay as they are.
pub fn with_line_ends(text: Bytes) -> Bytes {
    if text.len() > MIB || !has_only_returns(&text) {
        return text;
    }
    Vec::from_iter(text.iter().map(|byte| if *byte == b'\r' { b'\n' } else { *byte })).into()
}

pub(super) async fn in_lines(blob: Blob, head: &[u8]) -> Result<Blob> {
    if memchr::memchr(b'\n', head).is_some() {
        return Ok(blob);
    }
    let text = blob.range(0, MIB + 1).await?;
    let is_changed = text.len() <= MIB && has_only_returns(&text) && blob.flaw().is_none();
    Ok(if is_changed { Blob::held(blob.context(), with_line_ends(text)) } else { blob })
}
