//! Finding the lines that match a pattern, on all cores.

use alloc::{collections::VecDeque, string::String, vec::Vec};
use core::ops::Range;

use bytes::Bytes;
use regex::bytes::{Regex, RegexBuilder};

use super::{Blocks, Line, Lines, Style, TextBlock};
use crate::{
    content::{Blob, detect::reads_as_text},
    engine::{
        effect::{Compute, IoResult, Piece},
        error::Result,
        limits::LINE_BYTES,
        task::{Context, Window},
    },
    store::pack::{Seek, recipe::count_newlines},
};

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    style: Style,
}

#[derive(Debug)]
struct Match {
    n: u64,
    /// The part around the match, if the line is too long to show whole.
    excerpt: Option<String>,
}

impl Pattern {
    pub fn new(pattern: &str, ignores_case: bool, style: Style) -> core::result::Result<Self, regex::Error> {
        let regex =
            RegexBuilder::new(pattern).case_insensitive(ignores_case).multi_line(true).crlf(true).build()?;
        Ok(Self { regex, style })
    }

    fn search(&self, block: &TextBlock, limit: usize) -> Vec<Match> {
        let whole = block.text();
        let whole =
            whole.strip_prefix("\u{feff}".as_bytes()).filter(|_| block.start.offset == 0).unwrap_or(&whole);
        let text = self.style.apply(whole);
        // Where a line was cut is neither its start nor its end.
        let mut from = usize::from(block.starts_mid_line);
        let is_real =
            |found: &Range<usize>| !block.ends_mid_line || found.end < text.len() || found.len() > LINE_BYTES;
        let (mut matches, mut counted, mut newlines, mut spans_lines) =
            (Vec::new(), 0, block.start.newlines, false);
        while from < text.len() && matches.len() < limit {
            // A pattern that can run over newlines would make leaping ahead quadratic.
            let leap = if spans_lines {
                Some(from..from)
            } else {
                self.regex.find_at(&text, from).map(|found| found.range())
            };
            let Some(leap) = leap else { break };
            let start = memchr::memrchr(b'\n', &text[..leap.start]).map_or(0, |newline| newline + 1);
            let end =
                memchr::memchr(b'\n', &text[leap.start..]).map_or(text.len(), |length| leap.start + length);
            spans_lines |= leap.end > end;
            let found = if spans_lines {
                self.regex.find_at(&text[..end], from.max(start)).map(|found| found.range())
            } else {
                Some(leap)
            };
            if let Some(found) = found.filter(|found| start < text.len() && is_real(found)) {
                newlines += count_newlines(&text[counted..start]);
                counted = start;
                let is_hidden = found.end - start > LINE_BYTES || start == 0 && block.starts_mid_line;
                let around = found.start.saturating_sub(LINE_BYTES / 4).max(start);
                let excerpt = is_hidden
                    .then(|| String::from_utf8_lossy(&text[around..end.min(around + LINE_BYTES / 2)]).into());
                matches.push(Match { n: newlines + 1, excerpt });
            }
            from = end + 1;
        }
        matches
    }
}

/// Says which of many small files are text and have a match.
#[derive(Debug)]
pub struct Sift {
    pub pattern: Pattern,
    pub files: Vec<Bytes>,
}

impl Compute for Sift {
    type Output = Vec<bool>;

    fn run(self, _: Vec<IoResult<Piece>>) -> Vec<bool> {
        let has_match =
            |file: Bytes| reads_as_text(&file) && !self.pattern.search(&TextBlock::whole(file), 1).is_empty();
        self.files.into_iter().map(has_match).collect()
    }
}

#[derive(Debug)]
struct Search {
    pattern: Pattern,
    block: TextBlock,
    limit: usize,
}

impl Compute for Search {
    type Output = Vec<Match>;

    fn run(self, _: Vec<IoResult<Piece>>) -> Vec<Match> {
        self.pattern.search(&self.block, self.limit)
    }
}

/// Shows `visit` the number of each line that matches, in order.
pub async fn each_match(
    cx: &Context,
    blob: &Blob,
    pattern: &Pattern,
    mut visit: impl FnMut(u64),
) -> Result<()> {
    let (mut blocks, mut window, mut last) = (Blocks::open(blob, Seek::Byte(0)).await?, Window::new(cx), 0);
    loop {
        while window.has_room()
            && let Some(block) = blocks.next().await?
        {
            window.push((), cx.compute(Search { pattern: pattern.clone(), block, limit: usize::MAX }));
        }
        let Some(((), matches)) = window.next().await? else { return Ok(()) };
        for Match { n, .. } in matches {
            // A very long line is in several blocks.
            if core::mem::replace(&mut last, n) < n {
                visit(n);
            }
        }
    }
}

/// The matching lines of one blob and the lines around them, in order and each once.
pub struct Grep<'a> {
    lines: Lines<'a>,
    context: u64,
    /// Those not yet shown.
    matches: VecDeque<Match>,
    /// The next line that may be shown.
    next: u64,
    /// The last line that is context of a match already shown.
    trailing: u64,
}

impl<'a> Grep<'a> {
    /// Shows the lines from `first` on, for at most `limit` matches.
    pub async fn new(
        cx: &Context,
        blob: &'a Blob,
        pattern: &Pattern,
        first: u64,
        context: u64,
        limit: usize,
    ) -> Result<Self> {
        // A match just before `first` may still be owed some of its context.
        let mut blocks = Blocks::open(blob, Seek::AfterNewlines(first.saturating_sub(context + 1))).await?;
        let (mut window, mut matches) = (Window::new(cx), VecDeque::<Match>::new());
        let wanted = limit.saturating_add(context as usize);
        while matches.len() < wanted {
            let found = match blocks.next().await? {
                Some(block) => {
                    window
                        .admit((), cx.compute(Search { pattern: pattern.clone(), block, limit: wanted }))
                        .await?
                }
                None => match window.next().await? {
                    None => break,
                    found => found,
                },
            };
            for found in found.into_iter().flat_map(|((), found)| found) {
                matches.extend(matches.back().is_none_or(|last| last.n < found.n).then_some(found));
            }
        }
        let shown = matches.partition_point(|found| found.n < first);
        let trailing = matches.drain(..shown).next_back().map_or(0, |found| found.n + context);
        matches.truncate(limit);
        Ok(Self { lines: Lines::new(blob, pattern.style), context, matches, next: first, trailing })
    }

    pub async fn next(&mut self) -> Result<Option<Line>> {
        if self.next > self.trailing {
            let Some(found) = self.matches.front() else { return Ok(None) };
            self.next = self.next.max(found.n.saturating_sub(self.context));
        }
        let Some(mut line) = self.lines.get(self.next).await? else { return Ok(None) };
        self.next += 1;
        if let Some(found) = self.matches.pop_front_if(|found| found.n == line.n) {
            (line.is_match, self.trailing) = (true, line.n + self.context);
            line.text = found.excerpt.unwrap_or(line.text);
        }
        Ok(Some(line))
    }

    /// Whether the line just shown was context of a match before it.
    pub fn is_trailing(&self) -> bool {
        self.next <= self.trailing + 1
    }
}
