//! Matching lines, of one blob or of all the files below a directory.

use alloc::{collections::VecDeque, format, vec::Vec};

use super::{CasRead, Excerpt, FileCount, Target, View, last_that_fit};
use crate::{
    content::{
        Blob,
        text::{
            Line,
            grep::{Grep, Pattern, Sift, each_match},
        },
    },
    engine::{
        limits::{CONTEXT_LINES, MIB},
        page::Page,
        path::RelPath,
        task::{Context, Window},
    },
    snapshot::tree::Selection,
    stash::versions::Cursor,
    store::pack::Batch,
    tools::{ToolError, argument},
};

/// No line takes less of a page.
pub const SHORTEST_LINE_BYTES: usize = 30;

/// A file that may have a match.
struct Candidate<'a> {
    /// Its number among the target's files.
    index: usize,
    path: Option<&'a RelPath>,
    blob: &'a Blob,
}

/// What is done with each such file.
trait Visitor {
    /// Returns whether it wants more.
    async fn visit(&mut self, file: Candidate<'_>) -> Result<bool, ToolError>;
}

struct Search<'a> {
    cx: &'a Context,
    target: &'a Target,
    pattern: Pattern,
}

impl Search<'_> {
    /// Begins at file number `first`. Workers sift out the small files that have no match. Returns the length of all.
    async fn each_file(&self, first: usize, visitor: &mut impl Visitor) -> Result<u64, ToolError> {
        let (packs, record, path) = match self.target {
            Target::File(blob) => {
                return visitor.visit(Candidate { index: 0, path: None, blob }).await.map(|_| blob.length);
            }
            Target::Directory(packs, record, path) => (packs, record, path),
        };
        let mut cursor = record.cursor(packs, Selection(Vec::from([path.clone()])));
        let (mut passed, mut length, mut wants_more) = (0, 0u64, true);
        while let Some(files) = cursor.next_files().await? {
            let wanted = (passed..).zip(&files).filter(|(index, _)| *index >= first);
            let wanted = wanted.map(|(index, file)| file.node.wanted((index, &file.path)));
            let (mut batches, mut sifting) = (packs.batches(wanted), Window::new(self.cx));
            while wants_more {
                while sifting.has_room()
                    && let Some(batch) = batches.next().await?
                {
                    let sift = self
                        .cx
                        .compute(Sift { pattern: self.pattern.clone(), files: batch.whole_contents() });
                    sifting.push(batch, sift);
                }
                let Some((Batch(files), has_match)) = sifting.next().await.map_err(ToolError::io)? else {
                    break;
                };
                for (((index, path), hash, content), has_match) in files.into_iter().zip(has_match) {
                    let is_large = content.is_chunked();
                    let blob = &Blob::packed(packs, hash, content);
                    if wants_more && (has_match || is_large && blob.reads_as_text().await?) {
                        wants_more = visitor.visit(Candidate { index, path: Some(path), blob }).await?;
                    }
                }
            }
            passed += files.len();
            length = files.iter().map(|file| file.node.size).fold(length, u64::saturating_add);
        }
        Ok(length)
    }
}

/// A page of matches that is being filled. Its cursors name a file and a line.
struct Matches<'a> {
    search: &'a Search<'a>,
    call: &'a CasRead,
    start: Cursor,
    page: Page,
    wanted: usize,
    lines: Vec<Line>,
    next: Option<Cursor>,
}

impl Visitor for Matches<'_> {
    async fn visit(&mut self, Candidate { index, path, blob }: Candidate<'_>) -> Result<bool, ToolError> {
        let (Search { cx, pattern, .. }, context) = (self.search, self.call.context.unsigned_abs());
        let first = if index == self.start.index { self.start.offset.max(1) as u64 } else { 1 };
        // One more than is wanted shows whether there is a next page.
        let mut grep = Grep::new(cx, blob, pattern, first, context, self.wanted + 1).await?;
        while let Some(line) = grep.next().await? {
            let line = self.call.within_budget(Line { path: path.cloned(), ..line });
            if self.wanted == 0 && (line.is_match || !grep.is_trailing()) || !self.page.admits(&line) {
                self.next = Some(Cursor { index, offset: line.n as usize });
                return Ok(false);
            }
            self.wanted -= usize::from(line.is_match);
            self.lines.push(line);
        }
        Ok(true)
    }
}

/// How many matches there are, and where the last ones lie.
struct Tally<'a> {
    search: &'a Search<'a>,
    count: u64,
    files: Vec<FileCount>,
    remembered: usize,
    last: VecDeque<Cursor>,
}

impl Visitor for Tally<'_> {
    async fn visit(&mut self, Candidate { index, path, blob }: Candidate<'_>) -> Result<bool, ToolError> {
        let mut count = 0;
        let note = |n| {
            count += 1;
            self.last.push_back(Cursor { index, offset: n as usize });
            if self.last.len() > self.remembered {
                self.last.pop_front();
            }
        };
        each_match(self.search.cx, blob, &self.search.pattern, note).await?;
        self.count += count;
        self.files.extend(path.filter(|_| count > 0).map(|path| FileCount { path: path.clone(), count }));
        Ok(true)
    }
}

impl<'a> Tally<'a> {
    fn new(search: &'a Search<'a>, remembered: usize) -> Self {
        Self { search, count: 0, files: Vec::new(), remembered, last: VecDeque::new() }
    }
}

/// Where to start for the last `wanted` matches with their context, and whether any come before.
async fn start_of_last(
    search: &Search<'_>,
    wanted: usize,
    context: usize,
) -> Result<(Cursor, bool), ToolError> {
    let mut tally = Tally::new(search, wanted + 1);
    search.each_file(0, &mut tally).await?;
    if tally.last.len() <= wanted {
        return Ok((Cursor::default(), false));
    }
    let (before, Cursor { index, offset }) = (tally.last[0], tally.last[1]);
    let earliest = if before.index == index { before.offset + 1 } else { 1 };
    Ok((Cursor { index, offset: offset.saturating_sub(context).max(earliest) }, true))
}

impl CasRead {
    pub(super) async fn grep(&self, cx: &Context, target: &Target) -> Result<Excerpt, ToolError> {
        let pattern = Pattern::new(argument::query(&self.grep)?, self.ignore_case, self.style()).map_err(|error| {
            ToolError::invalid_arguments(format_args!("`grep` is no regular expression; put a backslash before a character that is meant literally. {error}"))
        })?;
        if self.context.unsigned_abs() > CONTEXT_LINES {
            return Err(ToolError::invalid_arguments(format!(
                "`context` may be {CONTEXT_LINES}; read more with `start_line`"
            )));
        }
        let search = Search { cx, target, pattern };
        if self.count { self.count_matches(&search).await } else { self.list_matches(&search).await }
    }

    async fn count_matches(&self, search: &Search<'_>) -> Result<Excerpt, ToolError> {
        let mut tally = Tally::new(search, 0);
        let length = search.each_file(0, &mut tally).await?;
        let file_count = matches!(search.target, Target::Directory(..)).then_some(tally.files.len());
        let view =
            View::Count { count: tally.count, files: self.page(search.cx)?.cut(tally.files), file_count };
        Ok(Excerpt::new(length, view, None))
    }

    async fn list_matches(&self, search: &Search<'_>) -> Result<Excerpt, ToolError> {
        let page = self.page(search.cx)?;
        let (most, last) = (page.room() / SHORTEST_LINE_BYTES, argument::count(self.last_matches));
        // Of the last matches that are over the budget, it is the end that matters.
        let keeps_end = last.is_some() && self.budget > 0;
        let (start, is_cut) = match (argument::cursor(&self.cursor, Cursor::parse)?, last) {
            (None, Some(last)) => {
                let wanted = if keeps_end { last.min(most) } else { last };
                let (start, has_earlier) = start_of_last(search, wanted, self.context as usize).await?;
                (start, has_earlier && wanted < last)
            }
            (cursor, _) => (cursor.unwrap_or_default(), false),
        };
        let (wanted, room) = (
            argument::count(self.max_matches).unwrap_or(most).min(most),
            if keeps_end { Page::of(4 * MIB) } else { page },
        );
        let mut matches =
            Matches { search, call: self, start, page: room, wanted, lines: Vec::new(), next: None };
        let length = search.each_file(start.index, &mut matches).await?;
        let (lines, is_over) =
            if keeps_end { last_that_fit(page, matches.lines.into_iter()) } else { (matches.lines, false) };
        let view = View::Lines { total_lines: None, lines, omits_earlier: is_cut || is_over };
        Ok(Excerpt::new(length, view, matches.next.map(Cursor::spell)))
    }
}
