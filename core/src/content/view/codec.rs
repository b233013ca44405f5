//! Turning compressed or encoded bytes into plain ones, a piece at a time, on a worker.

use alloc::{boxed::Box, string::ToString, vec::Vec};

use bytes::{Buf, Bytes};
use encoding_rs::{CoderResult, Encoding};
use flate2::{Crc, FlushDecompress};
use lzma_rust2::{Action, XzStream};
use zstd::stream::raw::Operation;

use super::{Openable, Reason};
use crate::{
    content::detect::end_lines_at_nuls,
    engine::limits::{KIB, MIB},
};

/// Every piece but the last is this long, so an offset says which piece holds it.
pub const PIECE_BYTES: usize = MIB;

const GZIP_WINDOW_BITS: u8 = 15;

/// What zstd allows by default, and twice what `xz -9` needs.
const XZ_MEMORY_KIB: u32 = 128 * KIB as u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Copy,
    Deflate,
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    /// To UTF-8.
    Text(&'static Encoding),
    /// Each NUL ends a line.
    Nuls,
}

enum Decoder {
    Copy,
    Nuls,
    Inflate(Box<flate2::Decompress>),
    Zstd(zstd::stream::raw::Decoder<'static>),
    Xz(Box<XzStream>),
    Bzip2(bzip2::Decompress),
    Text(encoding_rs::Decoder),
}

struct Step {
    read: usize,
    written: usize,
    /// Whether the stream has ended here.
    outcome: Openable<bool>,
}

impl Step {
    fn failed(reason: Reason) -> Self {
        Self { read: 0, written: 0, outcome: Err(reason) }
    }

    /// For a library that keeps the totals of what it has read and written.
    fn between(before: [u64; 2], after: [u64; 2], outcome: Openable<bool>) -> Self {
        Self { read: (after[0] - before[0]) as usize, written: (after[1] - before[1]) as usize, outcome }
    }
}

impl Decoder {
    fn new(codec: Codec) -> Option<Self> {
        Some(match codec {
            Codec::Copy => Self::Copy,
            Codec::Nuls => Self::Nuls,
            Codec::Deflate => Self::Inflate(flate2::Decompress::new(false).into()),
            Codec::Gzip => Self::Inflate(flate2::Decompress::new_gzip(GZIP_WINDOW_BITS).into()),
            Codec::Zstd => Self::Zstd(zstd::stream::raw::Decoder::new().ok()?),
            Codec::Xz => Self::Xz(XzStream::new_mem_limit(false, XZ_MEMORY_KIB).into()),
            Codec::Bzip2 => Self::Bzip2(bzip2::Decompress::new(false)),
            Codec::Text(encoding) => Self::Text(encoding.new_decoder()),
        })
    }

    fn step(&mut self, input: &[u8], output: &mut [u8], is_last: bool) -> Step {
        match self {
            Self::Copy => {
                let length = input.len().min(output.len());
                output[..length].copy_from_slice(&input[..length]);
                Step { read: length, written: length, outcome: Ok(is_last && length == input.len()) }
            }
            Self::Nuls => {
                let step = Self::Copy.step(input, output, is_last);
                end_lines_at_nuls(&mut output[..step.written]);
                step
            }
            Self::Inflate(decoder) => {
                let before = [decoder.total_in(), decoder.total_out()];
                let status = decoder.decompress(input, output, FlushDecompress::None);
                let outcome = status.map(|it| it == flate2::Status::StreamEnd).or(Err(Reason::Damaged));
                Step::between(before, [decoder.total_in(), decoder.total_out()], outcome)
            }
            Self::Bzip2(decoder) => {
                let before = [decoder.total_in(), decoder.total_out()];
                let status = decoder.decompress(input, output);
                let outcome = status.map(|it| it == bzip2::Status::StreamEnd).or(Err(Reason::Damaged));
                Step::between(before, [decoder.total_in(), decoder.total_out()], outcome)
            }
            Self::Zstd(decoder) => match decoder.run_on_buffers(input, output) {
                Ok(it) => {
                    Step { read: it.bytes_read, written: it.bytes_written, outcome: Ok(it.remaining == 0) }
                }
                Err(error) if error.to_string().contains("too much memory") => Step::failed(Reason::TooLarge),
                Err(_) => Step::failed(Reason::Damaged),
            },
            Self::Xz(decoder) => match decoder.process(input, output, Action::Run) {
                Ok(it) => Step {
                    read: it.bytes_consumed,
                    written: it.bytes_produced,
                    outcome: Ok(it.status == lzma_rust2::Status::StreamEnd),
                },
                Err(_) if decoder.memory_usage() > Some(XZ_MEMORY_KIB) => Step::failed(Reason::TooLarge),
                Err(_) => Step::failed(Reason::Damaged),
            },
            Self::Text(decoder) => {
                let (result, read, written, _) = decoder.decode_to_utf8(input, output, is_last);
                Step { read, written, outcome: Ok(is_last && result == CoderResult::InputEmpty) }
            }
        }
    }
}

/// A stream that is being decoded. It goes to a worker and comes back.
pub struct Decoding {
    codec: Codec,
    /// `None` before each stream. `cat` may have joined several.
    decoder: Option<Decoder>,
    /// What it should come to, and what it has come to.
    checksum: Option<(u32, Crc)>,
    pub input: Bytes,
    /// Whether no input comes after this.
    pub is_last: bool,
    pub output: Vec<u8>,
    pub end: Option<Openable<()>>,
}

impl Decoding {
    pub fn new(codec: Codec, checksum: Option<u32>) -> Self {
        let (checksum, input) = (checksum.map(|expected| (expected, Crc::new())), Bytes::new());
        Self { codec, decoder: None, checksum, input, is_last: false, output: Vec::new(), end: None }
    }

    /// Returns whether it can go on without more input.
    fn advance(&mut self) -> Openable<bool> {
        let is_joinable = matches!(self.codec, Codec::Gzip | Codec::Zstd | Codec::Xz | Codec::Bzip2);
        if self.decoder.is_none() && is_joinable {
            // Zeros may pad a stream to the size of a block.
            self.input.advance(self.input.iter().take_while(|byte| **byte == 0).count());
            if self.input.is_empty() {
                self.end = self.is_last.then(|| self.verdict());
                return Ok(false);
            }
        }
        let mut decoder = self.decoder.take().or_else(|| Decoder::new(self.codec)).ok_or(Reason::TooLarge)?;
        // Most members are small, so the room starts so. There is always some for the longest character.
        let filled = self.output.len();
        self.output.resize(filled + (3 * filled).max(16 * KIB).min(PIECE_BYTES + 8 - filled), 0);
        let Step { read, written, outcome } =
            decoder.step(&self.input, &mut self.output[filled..], self.is_last);
        self.input.advance(read);
        self.output.truncate(filled + written);
        if let Some((_, actual)) = &mut self.checksum {
            actual.update(&self.output[filled..]);
        }
        match outcome? {
            true if is_joinable => {}
            true => self.end = Some(self.verdict()),
            false if read + written == 0 && (self.is_last || !self.input.is_empty()) => {
                return Err(Reason::Damaged);
            }
            false => self.decoder = Some(decoder),
        }
        Ok(read + written > 0 || self.decoder.is_none())
    }

    fn verdict(&self) -> Openable<()> {
        let is_sound = self.checksum.as_ref().is_none_or(|(expected, actual)| *expected == actual.sum());
        if is_sound { Ok(()) } else { Err(Reason::Damaged) }
    }

    /// Goes on until it has a whole piece, needs more input, or has ended.
    pub fn fill(mut self) -> Self {
        while self.end.is_none() && self.output.len() < PIECE_BYTES {
            match self.advance() {
                Ok(true) => {}
                Ok(false) => break,
                Err(reason) => self.end = Some(Err(reason)),
            }
        }
        self
    }
}
