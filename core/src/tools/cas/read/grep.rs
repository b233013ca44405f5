//! Matching lines, of one file or of all the files below a directory.

use alloc::{collections::VecDeque, format, vec::Vec};

use super::{
    CasRead, Excerpt, FileCount, Target, View, last_that_fit,
    search::{Search, Searched, Spot, Visitor},
};
use crate::{
    content::{
        text::{
            Line, Pattern,
            grep::{Grep, Searcher},
        },
        view::Text,
    },
    engine::{
        limits::{CONTEXT_LINES, MIB},
        page::Page,
        path::RelPath,
        task::Context,
    },
    tools::{ToolError, argument},
};

/// No line takes less of a page.
pub const SHORTEST_LINE_BYTES: usize = 30;

/// A page of matches that is being filled.
struct Matches<'a> {
    searcher: &'a Searcher,
    call: &'a CasRead,
    page: Page,
    wanted: usize,
    lines: Vec<Line>,
    next: Option<Spot>,
}

impl Visitor for Matches<'_> {
    async fn visit(&mut self, start: Spot, path: Option<&RelPath>, text: &Text) -> Result<bool, ToolError> {
        let context = self.call.context;
        // One more than is wanted shows whether there is a next page.
        let mut grep = Grep::new(self.searcher, &text.blob, start.line, context, self.wanted + 1).await?;
        while let Some(line) = grep.next().await? {
            let offset = line.offset.filter(|_| text.is_verbatim);
            let line = self.call.within_budget(Line { path: path.cloned(), offset, ..line });
            if self.wanted == 0 && (line.is_match || !grep.is_trailing()) || !self.page.admits(&line) {
                self.next = Some(Spot { line: line.n, ..start });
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
    searcher: &'a Searcher,
    count: u64,
    files: Vec<FileCount>,
    remembered: usize,
    last: VecDeque<Spot>,
}

impl Visitor for Tally<'_> {
    async fn visit(&mut self, start: Spot, path: Option<&RelPath>, text: &Text) -> Result<bool, ToolError> {
        let mut count = 0;
        let note = |line| {
            count += 1;
            self.last.push_back(Spot { line, ..start });
            if self.last.len() > self.remembered {
                self.last.pop_front();
            }
        };
        self.searcher.each_line(&text.blob, note).await?;
        self.count += count;
        self.files.extend(path.filter(|_| count > 0).map(|path| FileCount { path: path.clone(), count }));
        Ok(true)
    }
}

impl<'a> Tally<'a> {
    fn new(search: &'a Search<'a>, remembered: usize) -> Self {
        Self { searcher: &search.searcher, count: 0, files: Vec::new(), remembered, last: VecDeque::new() }
    }

    /// Where to start for all but the first of the remembered matches, with their context. `None` if there are fewer.
    fn start_of_last(&self, context: u64) -> Option<Spot> {
        let (before, first) =
            (self.last.front()?, self.last.get(1).filter(|_| self.last.len() == self.remembered)?);
        let earliest = if before.is_in_text_of(*first) { before.line + 1 } else { 1 };
        Some(Spot { line: first.line.saturating_sub(context).max(earliest), ..*first })
    }
}

impl CasRead {
    pub(super) async fn grep(&self, cx: &Context, target: &Target) -> Result<Excerpt, ToolError> {
        let pattern = Pattern::new(argument::query(self.grep.as_deref().unwrap_or_default())?, self.ignore_case, self.style()).map_err(|error| {
            ToolError::invalid_arguments(format_args!("`grep` is no regular expression; put a backslash before a character that is meant literally. {error}"))
        })?;
        if self.context > CONTEXT_LINES {
            return Err(ToolError::invalid_arguments(format!(
                "`context` may be {CONTEXT_LINES}; read more with `start_line`"
            )));
        }
        let encoding = argument::encoding(&self.encoding)?;
        let search = Search { searcher: Searcher::new(cx, pattern), target, encoding };
        let page = self.page(cx)?;
        let room_for_names = page.share(16).room();
        let page = Page::of(page.room() - room_for_names);
        let (view, next, Searched { length, passed, warning }) = if self.count {
            count_matches(&search, page).await?
        } else {
            self.list_matches(&search, page).await?
        };
        let passed_over = passed.within(room_for_names);
        Ok(Excerpt { passed_over, warning, ..Excerpt::new(length, view, next.map(Spot::spell)) })
    }

    async fn list_matches(
        &self,
        search: &Search<'_>,
        page: Page,
    ) -> Result<(View, Option<Spot>, Searched), ToolError> {
        let (most, last) = ((page.room() / SHORTEST_LINE_BYTES).max(1), self.last_matches.map(usize::from));
        // Of the last matches that are over the budget, it is the end that matters.
        let keeps_end = last.is_some() && self.budget.is_some();
        let (start, is_cut, whole) = match (argument::cursor(&self.cursor, Spot::parse)?, last) {
            (None, Some(last)) => {
                let wanted = if keeps_end { last.min(most) } else { last };
                let mut tally = Tally::new(search, wanted + 1);
                let whole = search.each_text(Spot::default(), &mut tally).await?;
                let start = tally.start_of_last(self.context);
                (start.unwrap_or_default(), start.is_some() && wanted < last, Some(whole))
            }
            (cursor, _) => (cursor.unwrap_or_default(), false, None),
        };
        let wanted = self.max_matches.map_or(most, usize::from).min(most);
        let room = if keeps_end { Page::of(4 * MIB) } else { page };
        let searcher = &search.searcher;
        let mut matches = Matches { searcher, call: self, page: room, wanted, lines: Vec::new(), next: None };
        let searched = search.each_text(start, &mut matches).await?;
        let (lines, is_over) =
            if keeps_end { last_that_fit(page, matches.lines.into_iter()) } else { (matches.lines, false) };
        let searched = match whole {
            Some(whole) => Searched { warning: whole.warning.or(searched.warning), ..whole },
            None => searched,
        };
        let view = View::Lines { total_lines: None, lines, omits_earlier: is_cut || is_over };
        Ok((view, matches.next, searched))
    }
}

async fn count_matches(
    search: &Search<'_>,
    mut page: Page,
) -> Result<(View, Option<Spot>, Searched), ToolError> {
    let mut tally = Tally::new(search, 0);
    let searched = search.each_text(Spot::default(), &mut tally).await?;
    let has_files = matches!(search.target, Target::Directory(..)) || !tally.files.is_empty();
    let file_count = has_files.then_some(tally.files.len());
    Ok((View::Count { count: tally.count, files: page.cut(tally.files), file_count }, None, searched))
}
