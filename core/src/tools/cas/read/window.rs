//! Windows of lines and of bytes.

use alloc::{format, string::ToString, vec::Vec};

use super::{CasRead, Excerpt, View, grep::SHORTEST_LINE_BYTES, last_that_fit};
use crate::{
    content::{Blob, text::Lines},
    engine::{json, page::Page},
    tools::{ToolError, argument, declaration::Body},
};

const DEFAULT_LINES: u64 = 200;

/// Even the command line holds a window in memory.
const UNPAGED_BYTES: usize = 64 * crate::engine::limits::MIB;

impl CasRead {
    /// A window ends where it was asked to. With `pages_on`, each page leads to the next.
    pub(super) async fn read_lines(
        &self,
        blob: &Blob,
        mut page: Page,
        pages_on: bool,
    ) -> Result<Excerpt, ToolError> {
        let total = Lines::count(blob).await?;
        let (start, count) = match self.tail.map(u64::from) {
            Some(tail) if self.budget.is_some() => return self.read_end(blob, page, tail, total).await,
            Some(tail) => (total.saturating_sub(tail) + 1, tail),
            None => (self.start_line.map_or(1, u64::from), self.line_count.map_or(DEFAULT_LINES, u64::from)),
        };
        let first: u64 =
            argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(start).max(1);
        if first > total.max(1) {
            return Err(ToolError::invalid(format!(
                "line {first} is past the end: there are {total} lines; `tail` shows the last ones"
            )));
        }
        let end = if pages_on { first } else { start }.saturating_add(count).min(total + 1);
        let (mut reader, mut lines) = (Lines::new(blob, self.style()), Vec::new());
        let mut next = first;
        while next < end
            && let Some(line) = reader.get(next).await?.map(|line| self.within_budget(line))
            && page.admits(&line)
        {
            lines.push(line);
            next += 1;
        }
        let next_cursor = (next < end || pages_on && next <= total).then(|| next.to_string());
        let view = View::Lines { total_lines: Some(total), lines, omits_earlier: false };
        Ok(Excerpt::new(blob.length, view, next_cursor))
    }

    /// Of a tail that is over the budget, it is the end that matters.
    async fn read_end(&self, blob: &Blob, page: Page, tail: u64, total: u64) -> Result<Excerpt, ToolError> {
        let (mut reader, mut lines) = (Lines::new(blob, self.style()), Vec::new());
        let count = tail.min(total).min((page.room() / SHORTEST_LINE_BYTES * 2) as u64);
        for n in total + 1 - count..=total {
            lines.extend(reader.get(n).await?.map(|line| self.within_budget(line)));
        }
        let (lines, omits_earlier) = last_that_fit(page, lines.into_iter());
        let view = View::Lines { total_lines: Some(total), lines, omits_earlier };
        Ok(Excerpt::new(blob.length, view, None))
    }

    pub(super) async fn read_bytes(&self, blob: &Blob, page: Page) -> Result<Excerpt, ToolError> {
        let (blob, start) = (blob.measured().await?, self.offset.unwrap_or_default());
        let first = argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(start);
        if first >= blob.length.max(1) {
            let flaw = blob.flaw().map(|flaw| format!(" ({flaw})")).unwrap_or_default();
            return Err(ToolError::invalid(format!(
                "offset {first} is past the end: there are {} bytes{flaw}",
                blob.length
            )));
        }
        let end = self
            .byte_count
            .map_or(blob.length, |count| start.saturating_add(count.get() as u64).min(blob.length));
        let (room, is_text) = (page.room().min(UNPAGED_BYTES), blob.reads_as_text().await?);
        let mut bytes = blob.range(first, (end.saturating_sub(first) as usize).min(room)).await?;
        loop {
            // Only an offset that the caller chose may skip bytes, and no page comes after the last.
            let loses_nothing = |(skipped, text): &(usize, &str)| {
                (*skipped == 0 || first > 0 && self.cursor.is_none())
                    && (skipped + text.len() == bytes.len() || first + (bytes.len() as u64) < blob.length)
            };
            let (skipped, length, body) =
                match whole_characters(&bytes).filter(|text| is_text && loses_nothing(text)) {
                    Some((skipped, text)) => (skipped, text.len(), Body::Text(text.into())),
                    None => (0, bytes.len(), Body::blob(&bytes)),
                };
            let size = json::to_string(&body).len();
            if size <= room {
                let (offset, next) = (first + skipped as u64, first + (skipped + length) as u64);
                let next_cursor = (first + (bytes.len() as u64) < end).then(|| next.to_string());
                let warning = blob.flaw().map(|flaw| format!("this is not the whole, sound content: {flaw}"));
                let view = View::Bytes { offset, body };
                return Ok(Excerpt { warning, ..Excerpt::new(blob.length, view, next_cursor) });
            }
            bytes.truncate(bytes.len() * room / size - 16);
        }
    }
}

/// The text between the parts of characters at either end, and the length of the first such part.
fn whole_characters(bytes: &[u8]) -> Option<(usize, &str)> {
    let skipped = bytes.iter().take(3).take_while(|byte| **byte & 0xc0 == 0x80).count();
    let rest = &bytes[skipped..];
    let text = match str::from_utf8(rest) {
        Err(error) if error.error_len().is_none() => str::from_utf8(&rest[..error.valid_up_to()]),
        text => text,
    };
    Some((skipped, text.ok().filter(|text| !text.is_empty() || bytes.is_empty())?))
}
