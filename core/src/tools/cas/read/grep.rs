//! Matching lines, of one blob or of all the files below a directory.

use alloc::{format, vec::Vec};

use super::{CasRead, Excerpt, View};
use crate::{
    content::{
        Blob,
        text::{
            Line,
            grep::{Grep, Pattern, Sift},
        },
    },
    engine::{
        limits::CONTEXT_LINES,
        page::Page,
        path::RelPath,
        task::{Context, Window},
    },
    snapshot::tree::{Entry, Selection},
    stash::{Record, versions::Cursor},
    store::pack::{Batch, Packs},
    tools::{ToolError, argument},
};

/// No line takes less of a page.
const SHORTEST_LINE_BYTES: usize = 30;

/// A page of matches that is being filled. Its cursors name a file and a line.
struct Matches<'a> {
    cx: &'a Context,
    pattern: Pattern,
    context: u64,
    start: Cursor,
    page: Page,
    wanted: usize,
    lines: Vec<Line>,
    next: Option<Cursor>,
}

impl<'a> Matches<'a> {
    fn new(cx: &'a Context, call: &CasRead) -> Result<Self, ToolError> {
        let pattern = Pattern::new(argument::query(&call.grep)?, call.ignore_case, call.raw).map_err(|error| {
            ToolError::invalid_arguments(format_args!("`grep` is no regular expression; put a backslash before a character that is meant literally. {error}"))
        })?;
        let context = call.context.unsigned_abs();
        if context > CONTEXT_LINES {
            return Err(ToolError::invalid_arguments(format!(
                "`context` may be {CONTEXT_LINES}; read more with `start_line`"
            )));
        }
        let (start, page) =
            (argument::cursor(&call.cursor, Cursor::parse)?.unwrap_or_default(), Page::new(cx));
        let wanted =
            argument::count(call.max_matches).unwrap_or(usize::MAX).min(page.room() / SHORTEST_LINE_BYTES);
        Ok(Self { cx, pattern, context, start, page, wanted, lines: Vec::new(), next: None })
    }

    /// Adds the matches of file number `index`, unless the page is full.
    async fn add(&mut self, index: usize, path: Option<&RelPath>, blob: &Blob) -> Result<(), ToolError> {
        if self.next.is_some() {
            return Ok(());
        }
        let first = if index == self.start.index { self.start.offset.max(1) as u64 } else { 1 };
        // One more than is wanted shows whether there is a next page.
        let mut grep = Grep::new(self.cx, blob, &self.pattern, first, self.context, self.wanted + 1).await?;
        while let Some(line) = grep.next().await? {
            let line = Line { path: path.cloned(), ..line };
            if self.wanted == 0 && (line.is_match || !grep.is_trailing()) || !self.page.admits(&line) {
                self.next = Some(Cursor { index, offset: line.n as usize });
                break;
            }
            self.wanted -= usize::from(line.is_match);
            self.lines.push(line);
        }
        Ok(())
    }

    /// Workers sift out the small files that have no match.
    async fn add_files(
        &mut self,
        packs: &Packs,
        files: impl Iterator<Item = (usize, &Entry)>,
    ) -> Result<(), ToolError> {
        let wanted = files.map(|(index, file)| file.node.wanted((index, &file.path)));
        let (mut batches, mut sifting) = (packs.batches(wanted), Window::new(self.cx));
        while self.next.is_none() {
            while sifting.has_room()
                && let Some(batch) = batches.next().await?
            {
                let sift =
                    self.cx.compute(Sift { pattern: self.pattern.clone(), files: batch.whole_contents() });
                sifting.push(batch, sift);
            }
            let Some((Batch(files), has_match)) = sifting.next().await.map_err(ToolError::io)? else { break };
            for (((index, path), hash, content), has_match) in files.into_iter().zip(has_match) {
                let is_large = content.is_chunked();
                let blob = Blob::packed(packs, hash, content);
                if has_match || is_large && blob.reads_as_text().await? {
                    self.add(index, Some(path), &blob).await?;
                }
            }
        }
        Ok(())
    }

    fn into_excerpt(self, length: u64) -> Excerpt {
        Excerpt {
            length,
            view: View::Lines { total_lines: None, lines: self.lines },
            next_cursor: self.next.map(Cursor::spell),
        }
    }
}

impl CasRead {
    pub(super) async fn grep_blob(&self, cx: &Context, blob: &Blob) -> Result<Excerpt, ToolError> {
        let mut matches = Matches::new(cx, self)?;
        matches.add(0, None, blob).await?;
        Ok(matches.into_excerpt(blob.length))
    }

    pub(super) async fn grep_directory(
        &self,
        cx: &Context,
        packs: &Packs,
        record: &Record,
        path: RelPath,
    ) -> Result<Excerpt, ToolError> {
        let (mut matches, mut passed, mut length) = (Matches::new(cx, self)?, 0, 0u64);
        let mut cursor = record.cursor(packs, Selection(Vec::from([path])));
        while let Some(files) = cursor.next_files().await? {
            let start = matches.start.index;
            matches.add_files(packs, (passed..).zip(&files).filter(|(index, _)| *index >= start)).await?;
            passed += files.len();
            length = files.iter().map(|file| file.node.size).fold(length, u64::saturating_add);
        }
        Ok(matches.into_excerpt(length))
    }
}
