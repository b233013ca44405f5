//! Matching a pattern in one block of text.

use alloc::{borrow::Cow, string::String, vec::Vec};
use core::ops::Range;

use bytes::Bytes;
use regex::bytes::{Regex, RegexBuilder};
use regex_syntax::hir::{Hir, HirKind};

use super::{Style, TextBlock, blocks::BLOCK_BYTES};
use crate::{
    content::view::{Encoding, Shape, with_line_ends},
    engine::limits::{KIB, LINE_BYTES, MATCHES_PER_LINE},
    store::pack::recipe::count_newlines,
};

/// Of the matches in a line that is not shown whole.
const SHOWN_MATCHES: usize = 16;
const GAP: &str = " … ";

/// A pattern of this weight goes over a whole block in about a second, at worst.
const LIGHT: usize = 128;

#[derive(Clone, Debug)]
pub struct Pattern {
    regex: Regex,
    pub style: Style,
    /// The most ways in which it can be partly matched at once. Each may cost a step at every byte.
    weight: usize,
    /// Whether it names no byte that is not UTF-8.
    is_utf8: bool,
    /// Whether the CR of CRLF counts as part of a line.
    sees_returns: bool,
}

#[derive(Debug, Default)]
pub struct Match {
    pub n: u64,
    /// The parts around the matches, if showing the line would not show them.
    pub excerpt: Option<String>,
    /// Only for a line that is not shown whole.
    pub count: usize,
}

impl Match {
    /// For what a later block has of the same line.
    pub fn absorb(&mut self, later: Self) {
        self.count = (self.count + later.count).min(MATCHES_PER_LINE);
        if let (Some(excerpt), Some(more)) = (&mut self.excerpt, later.excerpt)
            && excerpt.len() + GAP.len() + more.len() <= LINE_BYTES
        {
            excerpt.extend([GAP, &more]);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    LineNumbers,
    Excerpts,
}

fn weight(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => 0,
        HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len().div_ceil(8),
        HirKind::Capture(capture) => weight(&capture.sub),
        HirKind::Repetition(it) => weight(&it.sub).saturating_mul(it.max.unwrap_or(it.min).max(1) as usize),
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(weight).fold(0, usize::saturating_add)
        }
    }
}

impl Pattern {
    pub fn new(pattern: &str, ignores_case: bool, style: Style) -> Result<Self, regex::Error> {
        let regex =
            RegexBuilder::new(pattern).case_insensitive(ignores_case).multi_line(true).crlf(true).build()?;
        let hir = regex_syntax::ParserBuilder::new().utf8(false).build().parse(pattern);
        let (weight, is_utf8) = hir.map_or((0, false), |hir| (weight(&hir), hir.properties().is_utf8()));
        Ok(Self { regex, style, weight, is_utf8, sees_returns: style.is_raw || pattern.contains("\\r") })
    }

    /// So much that one job cannot take long.
    pub fn block_bytes(&self) -> usize {
        (BLOCK_BYTES * LIGHT / self.weight.max(LIGHT)).max(32 * KIB)
    }

    /// The text as it is shown, so that `.` matches a byte of another encoding.
    fn prepare<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let text = self.style.apply(text);
        if self.is_utf8 && simdutf8::basic::from_utf8(&text).is_err() {
            return String::from_utf8_lossy(&text).into_owned().into_bytes().into();
        }
        text
    }

    pub fn search(&self, block: &TextBlock, limit: usize, detail: Detail) -> Vec<Match> {
        let whole = block.text();
        let whole =
            whole.strip_prefix("\u{feff}".as_bytes()).filter(|_| block.start.offset == 0).unwrap_or(&whole);
        let text = self.prepare(whole);
        let own_length =
            text.len().saturating_sub(self.prepare(&whole[whole.len() - block.repeated_bytes..]).len());
        // Where a line was cut is neither its start nor its end.
        let mut from = usize::from(block.starts_mid_line);
        let is_real = |found: &Range<usize>| {
            block.repeated_bytes == 0 || found.end < text.len() || found.len() > LINE_BYTES
        };
        let (mut matches, mut counted, mut newlines, mut spans_lines) =
            (Vec::new(), 0, block.start.newlines, false);
        while from < text.len() && matches.len() < limit {
            // A pattern that can run over newlines would make leaping ahead quadratic.
            let leap = if spans_lines { Some(from..from) } else { self.find(&text, from) };
            let Some(leap) = leap else { break };
            let start = memchr::memrchr(b'\n', &text[..leap.start]).map_or(0, |newline| newline + 1);
            let end =
                memchr::memchr(b'\n', &text[leap.start..]).map_or(text.len(), |length| leap.start + length);
            let unseen = text[start..end]
                .iter()
                .rev()
                .take_while(|byte| **byte == b'\r' && !self.sees_returns)
                .count();
            spans_lines |= leap.end > end - unseen;
            let found =
                if spans_lines { self.find(&text[..end - unseen], from.max(start)) } else { Some(leap) };
            // Cut off there, a CR would seem to be followed by an empty line.
            let found = found.filter(|found| found.start < end || !text[start..end].ends_with(b"\r"));
            if let Some(found) = found.filter(|found| start < text.len() && is_real(found)) {
                newlines += count_newlines(&text[counted..start]);
                counted = start;
                let line = Stretch {
                    text: &text[start..end],
                    starts_mid_line: start == 0 && block.starts_mid_line,
                    own_length: own_length.saturating_sub(start),
                };
                let described = match detail {
                    Detail::LineNumbers => Match::default(),
                    Detail::Excerpts => self.describe(line, found.start - start..found.end - start),
                };
                matches.push(Match { n: newlines + 1, ..described });
            }
            from = end + 1;
        }
        matches
    }

    pub fn matches_in(&self, line: &str) -> impl Iterator<Item = Range<usize>> {
        let all = self.regex.find_iter(line.as_bytes()).map(|found| found.range());
        all.filter(|found| !found.is_empty()).take(MATCHES_PER_LINE)
    }

    fn find(&self, text: &[u8], from: usize) -> Option<Range<usize>> {
        self.regex.find_at(text.get(..from).and(Some(text))?, from).map(|found| found.range())
    }

    fn describe(&self, Stretch { text, starts_mid_line, own_length }: Stretch, first: Range<usize>) -> Match {
        let is_redrawn = !self.style.is_raw && text.trim_ascii().contains(&b'\r');
        if !is_redrawn && !starts_mid_line && text.len() <= LINE_BYTES {
            return Match::default();
        }
        let next = |found: &Range<usize>| self.find(text, found.end.max(found.start + 1));
        let all = Vec::from_iter(core::iter::successors(Some(first), next).take(MATCHES_PER_LINE));
        let shown = &all[..all.len().min(SHOWN_MATCHES)];
        let is_hidden = is_redrawn || starts_mid_line || shown.iter().any(|found| found.end > LINE_BYTES);
        let count = all.iter().filter(|found| found.start <= own_length).count();
        Match { n: 0, excerpt: is_hidden.then(|| excerpt(text, shown, is_redrawn)), count }
    }
}

/// As much of one line as a block has.
struct Stretch<'a> {
    text: &'a [u8],
    starts_mid_line: bool,
    /// A match that starts later is counted with the next block.
    own_length: usize,
}

fn excerpt(line: &[u8], matches: &[Range<usize>], is_redrawn: bool) -> String {
    let (width, mut parts) = (LINE_BYTES / 2 / matches.len(), Vec::<Range<usize>>::new());
    for found in matches {
        let mut start = found.start.saturating_sub(width / 2);
        let mut end = line.len().min(start + width);
        if is_redrawn {
            start += memchr::memrchr(b'\r', &line[start..found.start]).map_or(0, |at| at + 1);
            end = memchr::memchr(b'\r', &line[found.start..end]).map_or(end, |at| found.start + at);
        }
        match parts.last_mut() {
            Some(last) if start <= last.end => last.end = end.max(last.end),
            _ => parts.push(start..end),
        }
    }
    let text =
        |part: Range<usize>| String::from(String::from_utf8_lossy(&line[part]).trim_matches('\u{fffd}'));
    Vec::from_iter(parts.into_iter().map(text)).join(GAP)
}

/// Says which of many small files need a closer look: all but the plain texts without a match.
pub fn sift(pattern: &Pattern, encoding: Option<&'static Encoding>, files: &[Bytes]) -> Vec<bool> {
    let needs_look = |file: Bytes| {
        pattern.weight > LIGHT
            || Shape::of(&file, encoding) != Shape::Text
            || !pattern.search(&TextBlock::whole(with_line_ends(file)), 1, Detail::LineNumbers).is_empty()
    };
    files.iter().cloned().map(needs_look).collect()
}
