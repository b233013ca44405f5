//! Reading a compressed file as a stream, in bounded memory.

use alloc::{boxed::Box, vec, vec::Vec};
use core::fmt;

use bytes::Bytes;
use flate2::{Decompress, FlushDecompress, Status};
use zstd::stream::raw::{Decoder, Operation};

use super::{ImportError, Result};
use crate::engine::{
    effect::{Compute, IoResult, Piece, Place, only},
    limits::MIB,
    task::Context,
};

const READ_BYTES: usize = MIB;
const OUTPUT_BYTES: usize = 4 * MIB;
const GZIP_WINDOW_BITS: u8 = 15;

#[derive(Clone, Copy)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

enum Codec {
    None,
    Gzip(Box<Decompress>),
    Zstd(Decoder<'static>),
}

pub struct Unpacker {
    cx: Context,
    place: Place,
    offset: u64,
    codec: Codec,
    ready: Bytes,
}

impl Unpacker {
    pub fn new(cx: &Context, place: Place, compression: Compression) -> Result<Self> {
        let codec = match compression {
            Compression::None => Codec::None,
            Compression::Gzip => Codec::Gzip(Box::new(Decompress::new_gzip(GZIP_WINDOW_BITS))),
            Compression::Zstd => {
                Codec::Zstd(Decoder::new().map_err(|_| ImportError::Archive("zstd is out of memory"))?)
            }
        };
        Ok(Self { cx: cx.clone(), place, offset: 0, codec, ready: Bytes::new() })
    }

    /// At most `length` bytes. None means the end.
    pub async fn some(&mut self, length: usize) -> Result<Bytes> {
        while self.ready.is_empty() {
            let job = Decode(core::mem::replace(&mut self.codec, Codec::None));
            let read;
            (self.codec, read, self.ready) =
                self.cx.work(Vec::from([self.place.span(self.offset, READ_BYTES)]), job).await??;
            self.offset += read as u64;
            if read == 0 {
                break;
            }
        }
        Ok(self.ready.split_to(length.min(self.ready.len())))
    }

    pub async fn exactly(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < length {
            bytes.extend(
                Some(self.some(length - bytes.len()).await?)
                    .filter(|piece| !piece.is_empty())
                    .ok_or(CUT_SHORT)?,
            );
        }
        Ok(bytes)
    }
}

pub const CUT_SHORT: ImportError = ImportError::Archive("it is cut short");

struct Decode(Codec);

impl fmt::Debug for Decode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Decode")
    }
}

impl Compute for Decode {
    /// With the number of bytes consumed, and what they gave.
    type Output = Result<(Codec, usize, Bytes)>;

    fn run(mut self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        const DAMAGED: ImportError = ImportError::Archive("its compression is damaged");
        let (input, mut output) = (only(pieces)?.bytes, vec![0; OUTPUT_BYTES]);
        let (read, written) = match &mut self.0 {
            Codec::None => return Ok((self.0, input.len(), input)),
            Codec::Zstd(decoder) => decoder
                .run_on_buffers(&input, &mut output)
                .map(|status| (status.bytes_read, status.bytes_written))
                .map_err(|_| DAMAGED)?,
            Codec::Gzip(decoder) => {
                let before = (decoder.total_in(), decoder.total_out());
                let status =
                    decoder.decompress(&input, &mut output, FlushDecompress::None).map_err(|_| DAMAGED)?;
                let counts =
                    ((decoder.total_in() - before.0) as usize, (decoder.total_out() - before.1) as usize);
                if status == Status::StreamEnd {
                    **decoder = Decompress::new_gzip(GZIP_WINDOW_BITS);
                }
                counts
            }
        };
        output.truncate(written);
        Ok((self.0, read, output.into()))
    }
}
