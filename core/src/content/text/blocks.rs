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
    cutter: BlockCutter,
}

impl Blocks {
    pub async fn open(blob: &Blob, seek: Seek) -> Result<Self> {
        let reader = blob.reader(seek).await?;
        Ok(Self { cutter: BlockCutter::at(reader.start), reader })
    }

    pub async fn next(&mut self) -> Result<Option<TextBlock>> {
        while let Some(piece) = self.reader.next().await? {
            if let Some(block) = self.cutter.push(piece) {
                return Ok(Some(block));
            }
        }
        Ok(self.cutter.finish())
    }
}

pub struct BlockCutter {
    open: TextBlock,
    length: usize,
}

impl BlockCutter {
    pub fn at(start: Position) -> Self {
        Self { open: TextBlock { start, ..TextBlock::whole(Bytes::new()) }, length: 0 }
    }

    /// Returns the block that this piece completes.
    pub fn push(&mut self, mut piece: Bytes) -> Option<TextBlock> {
        self.length += piece.len();
        match memchr::memrchr(b'\n', &piece) {
            Some(newline) if self.length >= BLOCK_BYTES => {
                self.open.pieces.push(piece.split_to(newline + 1));
                Some(self.close(piece, 0))
            }
            None if self.length >= 2 * BLOCK_BYTES => {
                let overlap = piece.slice(piece.len().saturating_sub(OVERLAP_BYTES)..);
                self.open.pieces.push(piece);
                Some(self.close(overlap.clone(), overlap.len()))
            }
            _ => {
                self.open.pieces.push(piece);
                None
            }
        }
    }

    pub fn finish(&mut self) -> Option<TextBlock> {
        (self.length > 0).then(|| self.close(Bytes::new(), 0))
    }

    /// Of all the blocks so far.
    pub fn newlines(&self) -> u64 {
        self.open.start.newlines
    }

    /// Starts the next block with `rest`, of which `repeated` bytes are in this one too.
    fn close(&mut self, rest: Bytes, repeated: usize) -> TextBlock {
        let start = Position {
            offset: self.open.start.offset + (self.open.length() - repeated) as u64,
            newlines: self.open.start.newlines
                + self.open.pieces.iter().map(|piece| count_newlines(piece)).sum::<u64>(),
        };
        self.length = rest.len();
        let next = TextBlock { start, starts_mid_line: repeated > 0, ..TextBlock::whole(rest) };
        TextBlock { ends_mid_line: repeated > 0, ..core::mem::replace(&mut self.open, next) }
    }
}
