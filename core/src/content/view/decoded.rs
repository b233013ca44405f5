//! Decoded content of any size, read from any offset in bounded memory.
//!
//! The last few pieces are kept. A read before them decodes again from the start, so readers go forwards.

use alloc::{boxed::Box, collections::VecDeque, vec::Vec};
use core::{
    cell::{Cell, RefCell},
    ops::Range,
};

use bytes::Bytes;

use super::{
    Allowance, Openable, Reason,
    codec::{Codec, Decoding, PIECE_BYTES},
};
use crate::{
    content::{Blob, Reader},
    engine::error::Result,
    store::pack::{Position, Seek, recipe::count_newlines},
};

const KEPT_PIECES: usize = 16;

pub struct Decoded {
    source: Blob,
    /// It ends at `u64::MAX` if it takes all the rest of the source.
    range: Range<u64>,
    codec: Codec,
    checksum: Option<u32>,
    allowance: Allowance,
    pass: Cell<Option<Box<Pass>>>,
    /// Where each piece ends, as far as any pass has come.
    marks: RefCell<Vec<Position>>,
    end: Cell<Option<Openable<()>>>,
}

/// One run of the decoder over the source.
struct Pass {
    input: Reader,
    unread_bytes: u64,
    decoding: Decoding,
    kept: VecDeque<Bytes>,
    /// The number of pieces before those that are kept.
    dropped: usize,
}

impl Decoded {
    pub(super) fn new(
        source: Blob,
        range: Range<u64>,
        codec: Codec,
        checksum: Option<u32>,
        allowance: Allowance,
    ) -> Self {
        let (pass, marks, end) = Default::default();
        Self { source, range, codec, checksum, allowance, pass, marks, end }
    }

    /// Why it ends early, once its end has been reached.
    pub fn flaw(&self) -> Option<Reason> {
        self.end.get()?.err()
    }

    /// The rest of the piece that holds `offset`.
    pub async fn read(&self, offset: u64) -> Result<Option<Bytes>> {
        let (index, skipped) = ((offset / PIECE_BYTES as u64) as usize, offset as usize % PIECE_BYTES);
        let piece = Box::pin(self.piece(index)).await?;
        Ok(piece.filter(|piece| skipped < piece.len()).map(|piece| piece.slice(skipped..)))
    }

    /// The start of the piece that holds newline number `newlines`, or else the end of all.
    pub async fn before_newline(&self, newlines: u64) -> Result<Position> {
        loop {
            let known = self.marks.borrow().len();
            let passed = self.marks.borrow().partition_point(|mark| mark.newlines < newlines);
            if newlines == 0 || passed < known || self.end.get().is_some() {
                return Ok(passed
                    .checked_sub(1)
                    .map_or_else(Position::default, |at| self.marks.borrow()[at]));
            }
            Box::pin(self.piece(known)).await?;
        }
    }

    async fn piece(&self, index: usize) -> Result<Option<Bytes>> {
        let is_past_end = |index: usize| self.end.get().is_some() && index >= self.marks.borrow().len();
        if is_past_end(index) {
            return Ok(None);
        }
        let mut pass = match self.pass.take().filter(|pass| pass.dropped <= index) {
            Some(pass) => pass,
            None => Box::new(Pass {
                input: self.source.reader(Seek::Byte(self.range.start)).await?,
                unread_bytes: self.range.end - self.range.start,
                decoding: Decoding::new(self.codec, self.checksum),
                kept: VecDeque::new(),
                dropped: 0,
            }),
        };
        while pass.next_index() <= index && !is_past_end(pass.next_index()) {
            let (piece, end) = pass.decode(self).await?;
            if pass.next_index() == self.marks.borrow().len() {
                self.note(&piece, end);
            }
            pass.kept.push_back(piece);
            if pass.kept.len() > KEPT_PIECES {
                pass.kept.pop_front();
                pass.dropped += 1;
            }
        }
        let piece = pass.kept.get(index - pass.dropped).cloned();
        self.pass.set(Some(pass));
        Ok(piece)
    }

    /// For a piece that no pass has reached before.
    fn note(&self, piece: &[u8], end: Option<Openable<()>>) {
        let mut marks = self.marks.borrow_mut();
        let Position { offset, newlines } = marks.last().copied().unwrap_or_default();
        marks.push(Position {
            offset: offset + piece.len() as u64,
            newlines: newlines + count_newlines(piece),
        });
        let is_allowed = self.allowance.spend(piece.len() as u64);
        self.end.set(match end {
            None if is_allowed => None,
            None => Some(Err(Reason::Expands)),
            Some(Ok(())) if self.range.end < u64::MAX => end,
            // Where the source has stopped early, that is the real cause.
            Some(own) => Some(self.source.flaw().map_or(own, Err)),
        });
    }
}

impl Pass {
    fn next_index(&self) -> usize {
        self.dropped + self.kept.len()
    }

    /// The next piece. With the last comes how the content has ended.
    async fn decode(&mut self, of: &Decoded) -> Result<(Bytes, Option<Openable<()>>)> {
        while self.decoding.end.is_none() && self.decoding.output.len() < PIECE_BYTES {
            if self.decoding.input.is_empty() && !self.decoding.is_last {
                let input = if self.unread_bytes > 0 { self.input.next().await? } else { None };
                self.decoding.is_last = input.is_none();
                let mut input = input.unwrap_or_default();
                input.truncate(usize::try_from(self.unread_bytes).unwrap_or(usize::MAX));
                self.unread_bytes -= input.len() as u64;
                self.decoding.is_last |= self.unread_bytes == 0;
                self.decoding.input = input;
            }
            let decoding = core::mem::replace(&mut self.decoding, Decoding::new(of.codec, None));
            self.decoding = of.source.context().compute(move || decoding.fill()).await?;
        }
        let output = &mut self.decoding.output;
        let rest = output.split_off(output.len().min(PIECE_BYTES));
        let piece = core::mem::replace(output, rest);
        let is_cut_short = of.range.end < u64::MAX && self.decoding.is_last && self.unread_bytes > 0;
        let end = self.decoding.end.filter(|_| self.decoding.output.is_empty());
        Ok((piece.into(), end.map(|end| if is_cut_short { Err(Reason::Damaged) } else { end })))
    }
}
