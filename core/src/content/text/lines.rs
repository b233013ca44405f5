//! Reading numbered lines from anywhere in content of any size.

use alloc::{borrow::Cow, string::String, vec::Vec};

use bytes::{Buf, Bytes};
use serde::Serialize;

use super::{strip_colours, timestamps::strip_timestamps};
use crate::{
    content::{Blob, Reader},
    engine::{error::Result, limits::LINE_BYTES, path::RelPath},
    store::pack::{Position, Seek},
};

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Line {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<RelPath>,
    pub n: u64,
    pub text: String,
    #[serde(rename = "match", skip_serializing_if = "core::ops::Not::not")]
    pub is_match: bool,
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub truncated: bool,
    /// Where a truncated line starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// Whether a carriage return has drawn this over other text. `raw` shows all of it.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub redrawn: bool,
    /// Of a line that is not shown whole, if it has several matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub match_count: Option<usize>,
}

/// What is taken out of lines before they are matched or shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// With colour codes, and all that carriage returns have drawn over.
    pub is_raw: bool,
    /// With colour codes, even if it is not raw.
    pub keeps_colours: bool,
    pub drops_timestamps: bool,
}

impl Style {
    pub fn apply(self, text: &[u8]) -> Cow<'_, [u8]> {
        let text = if self.is_raw || self.keeps_colours { text.into() } else { strip_colours(text) };
        if self.drops_timestamps { strip_timestamps(&text).into() } else { text }
    }
}

/// Colour codes may take up most of a line, so more is read of it than is shown.
const KEPT_BYTES: usize = 8 * LINE_BYTES;

/// Passing over more lines than this costs more than seeking.
const NEAR_LINES: u64 = 4096;

pub struct Lines<'a> {
    blob: &'a Blob,
    style: Style,
    reading: Option<(Reader, Bytes)>,
    at: Position,
}

impl<'a> Lines<'a> {
    pub fn new(blob: &'a Blob, style: Style) -> Self {
        Self { blob, style, reading: None, at: Position::default() }
    }

    /// A last line counts even if no newline ends it.
    pub async fn count(blob: &Blob) -> Result<u64> {
        let last = blob.range(blob.length.saturating_sub(1), 1).await?;
        Ok(blob.newlines().await? + u64::from(!last.is_empty() && last != b"\n"[..]))
    }

    /// Line `n`, counted from 1. It is quickest when the numbers ascend.
    pub async fn get(&mut self, n: u64) -> Result<Option<Line>> {
        let before = n.saturating_sub(1);
        if self.reading.is_none() || before.checked_sub(self.at.newlines).is_none_or(|gap| gap > NEAR_LINES) {
            let reader = self.blob.reader(Seek::AfterNewlines(before)).await?;
            (self.at, self.reading) = (reader.start, Some((reader, Bytes::new())));
        }
        loop {
            let newlines = self.at.newlines;
            let Some((drawing, redrawn)) = self.take_line().await? else { return Ok(None) };
            if newlines == before {
                return Ok(Some(Line { n, redrawn, ..self.show(&drawing) }));
            }
        }
    }

    /// Moves over one line. Returns what a terminal would leave of it, and whether that has drawn over other text.
    async fn take_line(&mut self) -> Result<Option<(Drawing, bool)>> {
        let (start, mut shown, mut is_redrawn) = (self.at.offset, Drawing::default(), false);
        loop {
            let (drawing, end) = self.take_drawing().await?;
            if shown.kept.is_empty() {
                shown = drawing;
            } else if !drawing.is_blank() {
                is_redrawn |= !shown.is_blank();
                shown = drawing;
            }
            if end != Some(b'\r') {
                self.at.newlines += u64::from(end.is_some());
                return Ok((self.at.offset > start).then_some((shown, is_redrawn)));
            }
        }
    }

    /// With the byte that has ended it.
    async fn take_drawing(&mut self) -> Result<(Drawing, Option<u8>)> {
        let mut drawing = Drawing { offset: self.at.offset, ..Drawing::default() };
        let other_end = if self.style.is_raw { b'\n' } else { b'\r' };
        while let Some((reader, unread)) = &mut self.reading {
            if unread.is_empty() {
                let Some(piece) = reader.next().await? else { break };
                *unread = piece;
            }
            let length = memchr::memchr2(b'\n', other_end, unread).unwrap_or(unread.len());
            let (end, room) = (unread.get(length).copied(), KEPT_BYTES - drawing.kept.len());
            drawing.kept.extend_from_slice(&unread[..length.min(room)]);
            drawing.is_cut |= length > room;
            let taken = length + usize::from(end.is_some());
            unread.advance(taken);
            self.at.offset += taken as u64;
            if end.is_some() {
                return Ok((drawing, end));
            }
        }
        Ok((drawing, None))
    }

    fn show(&self, Drawing { offset, kept, is_cut }: &Drawing) -> Line {
        let line = kept.strip_suffix(b"\r").unwrap_or(kept);
        let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| *offset == 0).unwrap_or(line);
        let mut text = String::from_utf8_lossy(&self.style.apply(line)).into_owned();
        let truncated = *is_cut || text.len() > LINE_BYTES;
        text.truncate(text.floor_char_boundary(LINE_BYTES));
        Line { text, truncated, offset: truncated.then_some(*offset), ..Line::default() }
    }
}

/// A line, or the part of one between two carriage returns.
#[derive(Default)]
struct Drawing {
    offset: u64,
    /// Its start.
    kept: Vec<u8>,
    is_cut: bool,
}

impl Drawing {
    fn is_blank(&self) -> bool {
        !self.is_cut && strip_colours(&self.kept).trim_ascii().is_empty()
    }
}
