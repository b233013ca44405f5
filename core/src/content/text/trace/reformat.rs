//! Finding the lines that a formatter has split, joined or punctuated anew.

use alloc::vec::Vec;
use core::ops::Range;

use gix_imara_diff::{Algorithm, Diff};

use super::{Print, Replacement, is_in_word};
use crate::content::text::patch::intern;

/// Formatters add and remove these.
const OPTIONAL: &[u8] = b"(){},;";
/// They also sort the names in a statement that begins with one of these.
const IMPORTS: [&[u8]; 4] = [b"use", b"import", b"from", b"export"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// One line that is as it was. A diff of lines may have paired it with its like.
    Same,
    /// One line with other brackets, commas, quotes or spaces.
    Punctuation,
    /// The same, and it has got or lost a semicolon at its end.
    Semicolon,
    /// Lines that break in other places.
    Breaks,
}

/// Some old lines and some new ones that say the same.
pub struct Rewrap {
    pub kind: Kind,
    /// Each new line, with the old ones that it is made of.
    pub lines: Vec<(usize, Range<usize>)>,
}

/// The tokens of some lines: each word, and each other character. A `(` that is closed at once counts as `()`, which
/// makes a call.
struct Tokens<'a> {
    texts: Vec<&'a [u8]>,
    lines: Vec<usize>,
}

impl<'a> Tokens<'a> {
    fn of(lines: &[&'a [u8]]) -> Self {
        let mut tokens = Self { texts: Vec::new(), lines: Vec::new() };
        for (number, line) in lines.iter().enumerate() {
            let mut rest = line.trim_ascii();
            while !rest.is_empty() {
                let word = rest.iter().take_while(|byte| is_in_word(**byte)).count();
                let (token, after) = rest.split_at(word.max(1));
                if let Some(last) = tokens.texts.last_mut().filter(|last| (**last, token) == (b"(", b")")) {
                    *last = b"()";
                }
                // A key may have quotes or not.
                if let (
                    [.., b"{" | b",", open @ b"\"", _, close @ b"\""] | [open @ b"\"", _, close @ b"\""],
                    b":",
                ) = (&mut tokens.texts[..], token)
                {
                    (*open, *close) = (b",", b",");
                }
                tokens.texts.push(match (token, after.first()) {
                    (b"'", _) => b"\"",
                    // Python's old mark of a Unicode string.
                    (b"u", Some(b'"' | b'\'')) => b",",
                    // It continues the line, or escapes a quote, and so is optional too.
                    (b"\\", None | Some(b'"' | b'\'')) => b",",
                    _ => token,
                });
                tokens.lines.push(number);
                rest = after.trim_ascii_start();
            }
        }
        tokens
    }

    fn is_needed(&self, at: usize) -> bool {
        !matches!(self.texts[at], [byte] if OPTIONAL.contains(byte))
    }

    /// The needed ones of these lines, sorted, if the lines are an import.
    fn imported(&self, lines: &Range<usize>) -> Option<Vec<&[u8]>> {
        let [start, end] = [lines.start, lines.end].map(|line| self.lines.partition_point(|own| *own < line));
        let mut names =
            Vec::from_iter((start..end).filter(|at| self.is_needed(*at)).map(|at| self.texts[at]));
        let is_import = names.iter().take(2).any(|word| IMPORTS.contains(word));
        names.sort_unstable();
        is_import.then_some(names)
    }

    /// For each of `count` lines: whether it has a needed token for which `is_chosen` holds.
    fn lines_with(&self, count: usize, is_chosen: impl Fn(u32) -> bool) -> Vec<bool> {
        let mut lines = alloc::vec![false; count];
        for at in (0..self.texts.len()).filter(|at| self.is_needed(*at) && is_chosen(*at as u32)) {
            lines[self.lines[at]] = true;
        }
        lines
    }
}

fn widen(range: &mut Range<usize>, line: usize) {
    *range = if Range::is_empty(range) { line } else { range.start }..line + 1;
}

pub fn find(all_old: &[&[u8]], all_new: &[&[u8]], hunk: &Replacement) -> Vec<Rewrap> {
    let (old_lines, new_lines) = (&all_old[hunk.old.clone()], &all_new[hunk.new.clone()]);
    let (old, new) = (Tokens::of(old_lines), Tokens::of(new_lines));
    let diff = Diff::compute(Algorithm::Myers, &intern(&old.texts, &new.texts));
    let is_old_edited = old.lines_with(old_lines.len(), |at| diff.is_removed(at));
    let is_new_edited = new.lines_with(new_lines.len(), |at| diff.is_added(at));
    let has_needed = new.lines_with(new_lines.len(), |_| true);

    // Lines that share a needed token form a group.
    let (mut groups, mut sources) = (Vec::<Replacement>::new(), alloc::vec![0..0; new_lines.len()]);
    let kept = (0..old.texts.len()).filter(|at| !diff.is_removed(*at as u32));
    for (from, to) in kept.zip((0..new.texts.len()).filter(|at| !diff.is_added(*at as u32))) {
        let (old_line, new_line) = (old.lines[from], new.lines[to]);
        if new.is_needed(to) || !has_needed[new_line] {
            widen(&mut sources[new_line], old_line);
        }
        match groups.last_mut().filter(|last| old_line < last.old.end || new_line < last.new.end) {
            _ if !new.is_needed(to) => {}
            Some(last) => (last.old.end, last.new.end) = (old_line + 1, new_line + 1),
            None => groups.push(Replacement { old: old_line..old_line + 1, new: new_line..new_line + 1 }),
        }
    }
    groups.retain(|group| {
        let is_edited = is_old_edited[group.old.clone()].contains(&true)
            || is_new_edited[group.new.clone()].contains(&true);
        !is_edited || old.imported(&group.old).is_some_and(|names| Some(names) == new.imported(&group.new))
    });

    let kind_of = |from: usize, to: usize| {
        let [old, new] = [old_lines[from], new_lines[to]];
        if Print::of(old).has_text_of(Print::of(new)) {
            Kind::Same
        } else if old.trim_ascii_end().ends_with(b";") == new.trim_ascii_end().ends_with(b";") {
            Kind::Punctuation
        } else {
            Kind::Semicolon
        }
    };
    let is_blank = |line: usize| new_lines[line].trim_ascii().is_empty();
    let place = |line: usize, from: Range<usize>| {
        (hunk.new.start + line, hunk.old.start + from.start..hunk.old.start + from.end)
    };
    let (mut rewraps, mut is_taken) = (Vec::new(), alloc::vec![false; new_lines.len()]);
    for group in groups {
        let is_one_line = group.old.len() == 1 && group.new.len() == 1;
        let kind = if is_one_line { kind_of(group.old.start, group.new.start) } else { Kind::Breaks };
        // Its outer brackets may have got lines of their own.
        let is_own = |line: &usize| {
            let is_within = sources[*line].is_empty() || group.old.contains(&sources[*line].start);
            kind != Kind::Same && is_within && !has_needed[*line] && !is_blank(*line) && !is_taken[*line]
        };
        let start = group.new.start - (0..group.new.start).rev().take_while(is_own).count();
        let end = group.new.end + (group.new.end..new_lines.len()).take_while(is_own).count();
        let from = |line: usize| {
            if sources[line].is_empty() {
                group.old.start..group.old.start + 1
            } else {
                sources[line].clone()
            }
        };
        let lines = (start..end).filter(|line| !is_blank(*line)).map(|line| place(line, from(line)));
        rewraps.push(Rewrap { kind, lines: lines.collect() });
        is_taken[start..end].fill(true);
    }
    for line in (0..new_lines.len())
        .filter(|line| !is_taken[*line] && !has_needed[*line] && !sources[*line].is_empty())
    {
        let from = sources[line].clone();
        if !is_old_edited[from.clone()].contains(&true) {
            rewraps.push(Rewrap { kind: kind_of(from.start, line), lines: Vec::from([place(line, from)]) });
        }
    }
    rewraps
}
