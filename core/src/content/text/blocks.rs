//! Content of any size in blocks of whole lines, for workers to go over side by side.

use alloc::vec::Vec;

use bytes::Bytes;

use crate::{
    content::{Blob, Reader},
    engine::{
        error::Result,
        limits::{KIB, MIB},
    },
    store::pack::{Position, Seek, recipe::count_newlines},
};

const BLOCK_BYTES: usize = MIB;

/// A line longer than a block is cut, and this much of it is repeated so that the cut hides nothing.
const OVERLAP_BYTES: usize = 16 * KIB;

#[derive(Debug)]
pub struct TextBlock {
    pub start: Position,
    pub pieces: Vec<Bytes>,
    pub starts_mid_line: bool,
    pub ends_mid_line: bool,
}

impl TextBlock {
    pub fn whole(text: Bytes) -> Self {
        Self {
            start: Position::default(),
            pieces: Vec::from([text]),
            starts_mid_line: false,
            ends_mid_line: false,
        }
    }

    pub fn length(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }

    pub fn text(&self) -> Bytes {
        if let [only] = self.pieces.as_slice() { only.clone() } else { self.pieces.concat().into() }
    }
}

pub struct Blocks {
    reader: Reader,
    open: TextBlock,
}

impl Blocks {
    pub async fn open(blob: &Blob, seek: Seek) -> Result<Self> {
        let reader = blob.reader(seek).await?;
        Ok(Self { open: TextBlock { start: reader.start, ..TextBlock::whole(Bytes::new()) }, reader })
    }

    pub async fn next(&mut self) -> Result<Option<TextBlock>> {
        while let Some(mut piece) = self.reader.next().await? {
            let length = self.open.length() + piece.len();
            match memchr::memrchr(b'\n', &piece) {
                Some(newline) if length >= BLOCK_BYTES => {
                    self.open.pieces.push(piece.split_to(newline + 1));
                    return Ok(Some(self.close(piece, 0)));
                }
                None if length >= 2 * BLOCK_BYTES => {
                    let overlap = piece.slice(piece.len().saturating_sub(OVERLAP_BYTES)..);
                    self.open.pieces.push(piece);
                    return Ok(Some(self.close(overlap.clone(), overlap.len())));
                }
                _ => self.open.pieces.push(piece),
            }
        }
        Ok((self.open.length() > 0).then(|| self.close(Bytes::new(), 0)))
    }

    /// Starts the next block with `rest`, of which `repeated` bytes are in this one too.
    fn close(&mut self, rest: Bytes, repeated: usize) -> TextBlock {
        let start = Position {
            offset: self.open.start.offset + (self.open.length() - repeated) as u64,
            newlines: self.open.start.newlines
                + self.open.pieces.iter().map(|piece| count_newlines(piece)).sum::<u64>(),
        };
        let next = TextBlock { start, starts_mid_line: repeated > 0, ..TextBlock::whole(rest) };
        TextBlock { ends_mid_line: repeated > 0, ..core::mem::replace(&mut self.open, next) }
    }
}
