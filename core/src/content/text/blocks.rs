//! Content of any size in blocks of whole lines, for workers to go over side by side.

use alloc::vec::Vec;

use bytes::Bytes;

use crate::{
    content::{Blob, Reader, view::with_line_ends},
    engine::{
        error::Result,
        limits::{KIB, MIB},
    },
    store::pack::{Position, Seek, recipe::count_newlines},
};

pub const BLOCK_BYTES: usize = MIB;

/// A line longer than a block is cut, and this much of it is repeated so that the cut hides nothing.
const OVERLAP_BYTES: usize = 16 * KIB;

#[derive(Default)]
pub struct TextBlock {
    pub start: Position,
    pub pieces: Vec<Bytes>,
    pub starts_mid_line: bool,
    /// If it ends in the middle of a line: how much of its end the next block has too.
    pub repeated_bytes: usize,
}

impl TextBlock {
    pub fn whole(text: Bytes) -> Self {
        Self { pieces: Vec::from([text]), ..Self::default() }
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
    unread: Bytes,
    cutter: BlockCutter,
}

impl Blocks {
    pub async fn open(blob: &Blob, seek: Seek) -> Result<Self> {
        let reader = blob.reader(seek).await?;
        Ok(Self { cutter: BlockCutter::at(reader.start), reader, unread: Bytes::new() })
    }

    /// For work that is slow, so that no job takes long.
    pub fn of_size(mut self, block_bytes: usize) -> Self {
        self.cutter.block_bytes = block_bytes;
        self
    }

    pub async fn next(&mut self) -> Result<Option<TextBlock>> {
        loop {
            if self.unread.is_empty() {
                let Some(piece) = self.reader.next().await? else { return Ok(self.cutter.finish()) };
                self.unread = piece;
            }
            let piece = self.unread.split_to(self.unread.len().min(self.cutter.block_bytes));
            if let Some(block) = self.cutter.push(piece) {
                return Ok(Some(block));
            }
        }
    }
}

pub struct BlockCutter {
    open: TextBlock,
    length: usize,
    block_bytes: usize,
}

impl BlockCutter {
    pub fn at(start: Position) -> Self {
        Self {
            open: TextBlock { start, ..TextBlock::whole(Bytes::new()) },
            length: 0,
            block_bytes: BLOCK_BYTES,
        }
    }

    /// Returns the block that this piece completes.
    pub fn push(&mut self, mut piece: Bytes) -> Option<TextBlock> {
        self.length += piece.len();
        match memchr::memrchr(b'\n', &piece) {
            Some(newline) if self.length >= self.block_bytes => {
                self.open.pieces.push(piece.split_to(newline + 1));
                Some(self.close(piece, 0))
            }
            None if self.length >= 2 * self.block_bytes => {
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
        if self.open.start.offset == 0 && self.open.pieces.iter().all(|piece| !piece.contains(&b'\n')) {
            self.open.pieces = Vec::from([with_line_ends(self.open.text())]);
        }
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
        TextBlock { repeated_bytes: repeated, ..core::mem::replace(&mut self.open, next) }
    }
}
