//! Tracing the lines of a text to those of an earlier version, so that each keeps its origin.
//!
//! A diff finds the lines that stayed, also with other white space. What is left may have been rewrapped by a formatter
//! ([`reformat`]), or moved, or removed earlier and now brought back ([`blocks`]). The rest is new.

mod blocks;
mod reformat;

use alloc::vec::Vec;
use core::{cell::OnceCell, iter::repeat_n};

use gix_imara_diff::{Algorithm, Diff, IndentHeuristic, IndentLevel, Token};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

pub use self::blocks::{Block, Return};
use self::{blocks::Pool, reformat::Rewrap};
use super::{changes::Replacement, patch::intern};

/// A change of only brackets, commas, quotes or spaces is an edit, unless there are so many of them, they are a good part
/// of all that has changed, and some lines show what only a formatter does.
const FORMATTERS_CHANGES: usize = 3;
const FORMATTERS_SIGNS: usize = 2;
const TAB_WIDTH: usize = 8;
const BLANK: u8 = u8::MAX;

/// What a line is known by once its text is gone. It is stored, so how it is made never changes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Print {
    /// FNV-1a of the line as [`normalize`] gives it.
    text: [u8; 4],
    indent: u8,
}

impl Print {
    pub fn of(line: &[u8]) -> Self {
        let mut text = 0x811c_9dc5_u32;
        normalize(line.trim_ascii(), |byte| text = (text ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let margin = &line[..line.len() - line.trim_ascii_start().len()];
        let width: usize = margin.iter().map(|byte| if *byte == b'\t' { TAB_WIDTH } else { 1 }).sum();
        let indent = if margin.len() == line.len() { BLANK } else { width.min(usize::from(BLANK) - 1) as u8 };
        Self { text: text.to_le_bytes(), indent }
    }

    pub fn has_text_of(self, other: Self) -> bool {
        self.text == other.text
    }

    fn level(self) -> IndentLevel {
        let line = repeat_n(b' ', self.indent.into()).chain([b'x']);
        IndentLevel::for_ascii_line(line.filter(|_| self.indent != BLANK), 1)
    }
}

/// Gives a line with one kind of quote, and with white space only in strings and between words. In what may be a shell's
/// line, all quotes and gaps have a meaning.
fn normalize(line: &[u8], mut give: impl FnMut(u8)) {
    let is_shells = memchr::memchr2(b'$', b'`', line).is_some();
    let (mut string_end, mut last, mut has_gap) = (0, 0, false);
    for (at, byte) in line.iter().copied().enumerate() {
        if at >= string_end && byte.is_ascii_whitespace() {
            has_gap = true;
            continue;
        }
        if has_gap && (is_shells || is_in_word(last) && is_in_word(byte)) {
            give(b' ');
        }
        if at >= string_end && matches!(byte, b'"' | b'\'') {
            string_end = memchr::memchr(byte, &line[at + 1..]).map_or(0, |length| at + length + 2);
        }
        give(if byte == b'\'' && !is_shells { b'"' } else { byte });
        (last, has_gap) = (byte, false);
    }
}

#[derive(Clone, Debug)]
pub struct Line<O> {
    pub print: Print,
    pub origin: O,
}

pub fn split(text: &[u8]) -> Vec<&[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', text).map(|newline| newline + 1);
    let last = (!text.is_empty() && !text.ends_with(b"\n")).then_some(text.len());
    ends.chain(last).map(|end| &text[core::mem::replace(&mut start, end)..end]).collect()
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

/// Its letters and digits. A line with none, such as a closing brace, is found everywhere, and so proves little.
fn weight(line: &[u8]) -> usize {
    line.iter().filter(|byte| is_in_word(**byte)).count()
}

fn hunks(old: &[Print], new: &[Print]) -> Vec<Replacement> {
    let input = intern(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_with_heuristic(
        &input,
        IndentHeuristic::new(|token: Token| input.interner[token].level()),
    );
    Replacement::all_of(&diff)
}

/// For each of `count` new lines, the old one that it is.
fn sources(hunks: &[Replacement], count: usize) -> Vec<Option<usize>> {
    let (mut sources, mut old) = (Vec::with_capacity(count), 0);
    for hunk in hunks {
        sources.extend((old..hunk.old.start).map(Some).chain(repeat_n(None, hunk.new.len())));
        old = hunk.old.end;
    }
    sources.extend((old..).map(Some).take(count - sources.len()));
    sources
}

/// Joins the hunks that have at most `most` lines with words between them.
fn joined(hunks: &[Replacement], new: &[&[u8]], most: usize) -> Vec<Replacement> {
    let mut joined = Vec::<Replacement>::new();
    for hunk in hunks {
        let is_near = |last: &&mut Replacement| {
            new[last.new.end..hunk.new.start].iter().filter(|line| weight(line) > 0).nth(most).is_none()
        };
        match joined.last_mut().filter(is_near) {
            Some(last) => (last.old.end, last.new.end) = (hunk.old.end, hunk.new.end),
            None => joined.push(hunk.clone()),
        }
    }
    joined
}

/// How surely a line of one version is in the other.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Unmatched,
    /// It has no words and lies among changed lines, so the diff may have paired it by chance.
    Doubtful,
    Matched,
}

/// One text on its way from an old version to a new one. Of several origins that a line has, the greatest counts.
pub struct Trace<'a, O> {
    old: Vec<Line<O>>,
    old_standings: Vec<Standing>,
    lines: Vec<&'a [u8]>,
    new: Vec<Line<Option<O>>>,
    standings: Vec<Standing>,
    rewraps: Vec<Rewrap>,
    /// The lines that stay, with other quotes or other spaces within them.
    respaced: usize,
    /// How often the new text has each line.
    copies: OnceCell<HashMap<[u8; 4], usize>>,
}

impl<'a, O: Clone + Ord> Trace<'a, O> {
    /// Without the old text, no line is traced through a rewrap.
    pub fn new(old: Vec<Line<O>>, old_text: Option<&[u8]>, text: &'a [u8]) -> Self {
        const LINES_WITHIN_REWRAP: usize = 4;
        let lines = split(text);
        let prints = [
            old.iter().map(|line| line.print).collect(),
            Vec::from_iter(lines.iter().map(|line| Print::of(line))),
        ];
        let hunks = hunks(&prints[0], &prints[1]);
        let mut sources = sources(&hunks, lines.len());
        let mut standings = alloc::vec![Standing::Matched; lines.len()];
        for hunk in joined(&hunks, &lines, 0) {
            match_reindented(&prints, &lines, &hunk, &mut sources);
            for at in hunk.new {
                standings[at] = match sources[at] {
                    None => Standing::Unmatched,
                    Some(_) if weight(lines[at]) == 0 => Standing::Doubtful,
                    Some(_) => Standing::Matched,
                };
            }
        }
        let mut old_standings = alloc::vec![Standing::Unmatched; old.len()];
        for (source, standing) in sources.iter().zip(&standings) {
            if let Some(source) = source {
                old_standings[*source] = *standing;
            }
        }
        let (mut rewraps, mut respaced) = (Vec::new(), 0);
        if let Some(old_lines) = old_text.map(split).filter(|old_lines| old_lines.len() == old.len()) {
            let kept =
                sources.iter().zip(&lines).filter_map(|(source, line)| Some((old_lines[(*source)?], line)));
            respaced = kept.filter(|(was, line)| was.trim_ascii() != line.trim_ascii()).count();
            for hunk in joined(&hunks, &lines, LINES_WITHIN_REWRAP) {
                if old_standings[hunk.old.clone()].contains(&Standing::Unmatched)
                    && standings[hunk.new.clone()].contains(&Standing::Unmatched)
                {
                    rewraps.extend(reformat::find(&old_lines, &lines, &hunk));
                }
            }
        }
        let line = |(print, source): (&Print, Option<usize>)| Line {
            print: *print,
            origin: source.map(|at| old[at].origin.clone()),
        };
        let new = prints[1].iter().zip(sources).map(line).collect();
        Self { old, old_standings, lines, new, standings, rewraps, respaced, copies: OnceCell::new() }
    }

    fn copies_of(&self, at: usize) -> usize {
        let count = || {
            let mut copies = HashMap::new();
            self.new.iter().for_each(|line| *copies.entry(line.print.text).or_default() += 1);
            copies
        };
        self.copies.get_or_init(count)[&self.new[at].print.text]
    }

    fn settle(&mut self, at: usize, origin: O) {
        (self.new[at].origin, self.standings[at]) = (Some(origin), Standing::Matched);
    }

    fn take_rewraps(&mut self, is_formatters: bool) {
        for rewrap in core::mem::take(&mut self.rewraps) {
            if rewrap.kind != reformat::Kind::Breaks && !is_formatters {
                continue;
            }
            for (at, sources) in rewrap.lines {
                // Among many rewrapped lines, the diff pairs some by chance.
                let is_open =
                    self.standings[at] == Standing::Unmatched || is_formatters && weight(self.lines[at]) > 0;
                if is_open
                    && let Some(origin) = self.old[sources.clone()].iter().map(|line| &line.origin).max()
                {
                    self.settle(at, origin.clone());
                    self.old_standings[sources].fill(Standing::Matched);
                }
            }
        }
    }

    /// A new line of only brackets goes with what they enclose.
    fn take_brackets(&mut self) {
        for at in 0..self.lines.len() {
            let inside = match self.lines[at].trim_ascii() {
                _ if self.standings[at] != Standing::Unmatched || weight(self.lines[at]) > 0 => None,
                [b')' | b']' | b'}', ..] => at.checked_sub(1),
                [.., b'(' | b'[' | b'{'] => Some(at + 1),
                _ => None,
            };
            if let Some(origin) = inside.and_then(|inside| self.new.get(inside)?.origin.clone()) {
                self.settle(at, origin);
            }
        }
    }

    /// The old lines that are gone, each run between its neighbours.
    fn removed(&self) -> Vec<Block<O>> {
        let (mut blocks, mut start) = (Vec::new(), 0);
        for run in self.old_standings.chunk_by(|a, b| (*a == Standing::Matched) == (*b == Standing::Matched))
        {
            let gone = start..start + run.len();
            if run.contains(&Standing::Unmatched) {
                let line = |at: usize| Line {
                    print: self.old[at].print,
                    origin: gone.contains(&at).then(|| self.old[at].origin.clone()),
                };
                blocks.push((start.saturating_sub(1)..self.old.len().min(gone.end + 1)).map(line).collect());
            }
            start = gone.end;
        }
        blocks
    }

    /// Looks for the lines that are still new among `blocks`, which earlier changes have removed, the oldest first.
    pub fn bring_back(&mut self, blocks: &mut Vec<Block<O>>, likelihood: Return) {
        if likelihood != Return::Excluded && self.standings.contains(&Standing::Unmatched) {
            let mut pool = Pool::new(core::mem::take(blocks));
            pool.give(self, |found| found.has_returned(likelihood));
            *blocks = pool.into_blocks().flatten().collect();
        }
    }

    /// The lines that are still new and that `text` has in the same place get this origin.
    pub fn credit(&mut self, text: &[u8], origin: &O) {
        let prints = [
            Vec::from_iter(split(text).into_iter().map(Print::of)),
            self.new.iter().map(|line| line.print).collect(),
        ];
        for (at, source) in sources(&hunks(&prints[0], &prints[1]), self.new.len()).into_iter().enumerate() {
            if source.is_some() && self.standings[at] == Standing::Unmatched {
                self.settle(at, origin.clone());
            }
        }
    }

    /// A new line has no origin.
    pub fn finish(self) -> Vec<Line<Option<O>>> {
        self.new
    }
}

/// Diffs a hunk again without regard to indentation, and takes that result if it matches a line with words.
fn match_reindented(
    [old, new]: &[Vec<Print>; 2],
    lines: &[&[u8]],
    hunk: &Replacement,
    all: &mut [Option<usize>],
) {
    let flat = |prints: &[Print]| Vec::from_iter(prints.iter().map(|print| Print { indent: 0, ..*print }));
    let found = sources(&hunks(&flat(&old[hunk.old.clone()]), &flat(&new[hunk.new.clone()])), hunk.new.len());
    if found.iter().zip(&lines[hunk.new.clone()]).any(|(source, line)| source.is_some() && weight(line) > 0) {
        for (at, source) in hunk.new.clone().zip(found) {
            all[at] = source.map(|source| hunk.old.start + source);
        }
    }
}

/// Follows the lines that one change has reformatted, or moved within and between its texts. Returns what it has
/// removed from each.
pub fn follow<O: Clone + Ord>(traces: &mut [Trace<'_, O>]) -> Vec<Vec<Block<O>>> {
    let rewraps =
        || traces.iter().flat_map(|trace| &trace.rewraps).filter(|it| it.kind != reformat::Kind::Same);
    let changed_lines =
        traces.iter().flat_map(|trace| &trace.standings).filter(|it| **it == Standing::Unmatched).count();
    let rewrapped_lines: usize = rewraps().map(|rewrap| rewrap.lines.len()).sum();
    let respaced: usize = traces.iter().map(|trace| trace.respaced).sum();
    let signs = respaced + rewraps().filter(|rewrap| rewrap.kind != reformat::Kind::Punctuation).count();
    let is_formatters = respaced + rewraps().count() >= FORMATTERS_CHANGES
        && signs >= FORMATTERS_SIGNS
        && 3 * (respaced + rewrapped_lines) >= changed_lines;
    let (mut blocks, mut owners) = (Vec::new(), Vec::new());
    for (number, trace) in traces.iter_mut().enumerate() {
        trace.take_rewraps(is_formatters);
        blocks.extend(trace.removed());
        owners.resize(blocks.len(), number);
    }
    let mut pool = Pool::new(blocks);
    for trace in traces.iter_mut() {
        pool.give(trace, blocks::Found::has_surely_moved);
    }
    for (number, trace) in traces.iter_mut().enumerate() {
        let is_sorted = is_formatters || trace.is_only_reordered();
        pool.give(trace, |found| owners[found.block] == number && found.has_moved_within_text(is_sorted));
    }
    for trace in traces.iter_mut() {
        pool.give(trace, blocks::Found::has_moved_between_texts);
        if is_formatters {
            trace.take_brackets();
        }
    }
    let mut removed = alloc::vec![Vec::new(); traces.len()];
    for (block, owner) in pool.into_blocks().zip(owners) {
        removed[owner].extend(block);
    }
    removed
}

impl<O> Trace<'_, O> {
    /// Whether it has the same lines in another order, as after its imports were sorted.
    fn is_only_reordered(&self) -> bool {
        fn unmatched<T>(lines: &[Line<T>], standings: &[Standing]) -> Vec<[u8; 4]> {
            let prints = lines
                .iter()
                .zip(standings)
                .filter(|(_, it)| **it == Standing::Unmatched)
                .map(|(line, _)| line.print);
            let mut texts =
                Vec::from_iter(prints.filter(|print| print.indent != BLANK).map(|print| print.text));
            texts.sort_unstable();
            texts
        }
        unmatched(&self.old, &self.old_standings) == unmatched(&self.new, &self.standings)
    }
}

#[cfg(test)]
mod tests;
