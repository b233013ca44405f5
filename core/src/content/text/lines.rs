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
}

/// What is taken out of lines before they are matched or shown.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub keeps_colours: bool,
    pub drops_timestamps: bool,
}

impl Style {
    pub fn apply(self, text: &[u8]) -> Cow<'_, [u8]> {
        let text = if self.keeps_colours { text.into() } else { strip_colours(text) };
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
        while self.at.offset < self.blob.length {
            let start = self.at;
            let kept = self.take_line().await?;
            if start.newlines == before {
                let is_cut = self.at.offset - start.offset > kept.len() as u64;
                return Ok(Some(self.show(start, &kept, is_cut)));
            }
        }
        Ok(None)
    }

    /// Moves over one line, and returns the start of it.
    async fn take_line(&mut self) -> Result<Vec<u8>> {
        let mut kept = Vec::new();
        while let Some((reader, unread)) = &mut self.reading {
            if unread.is_empty() {
                let Some(piece) = reader.next().await? else { break };
                *unread = piece;
            }
            let newline = memchr::memchr(b'\n', unread);
            let length = newline.map_or(unread.len(), |at| at + 1);
            kept.extend_from_slice(&unread[..length.min(KEPT_BYTES - kept.len())]);
            unread.advance(length);
            self.at.offset += length as u64;
            if newline.is_some() {
                self.at.newlines += 1;
                return Ok(kept);
            }
        }
        self.at.offset = self.blob.length;
        Ok(kept)
    }

    fn show(&self, start: Position, line: &[u8], is_cut: bool) -> Line {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| start.offset == 0).unwrap_or(line);
        let mut text = String::from_utf8_lossy(&self.style.apply(line)).into_owned();
        let truncated = is_cut || text.len() > LINE_BYTES;
        text.truncate(text.floor_char_boundary(LINE_BYTES));
        Line {
            n: start.newlines + 1,
            text,
            truncated,
            offset: truncated.then_some(start.offset),
            ..Line::default()
        }
    }
}
