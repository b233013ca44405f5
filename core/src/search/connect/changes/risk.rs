//! How likely a hunk is to change what a program does, by its text alone.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    vec::Vec,
};
use core::ops::Range;

use crate::{
    engine::path::RelPath,
    search::{connect::source::defined, words::words},
};

/// Only comments and layout have changed.
const COSMETIC: f32 = 0.03;
/// It adds a definition that nothing uses, gives something a new name, or turns a comparison round.
const TIDYING: f32 = 0.15;
/// Only parentheses have changed. That may regroup a sum, but seldom does.
const REGROUPING: f32 = 0.4;

pub struct Hunk<'a> {
    pub removed: &'a [&'a str],
    /// Where those were.
    pub from: Range<usize>,
    /// Where it is among `lines`, which are the file's afterwards.
    pub at: Range<usize>,
    pub lines: &'a [&'a str],
}

/// The words and the signs of some lines of code, without the lines that are only comments.
fn tokens<'a>(lines: &[&'a str], comments: &[&str]) -> Vec<&'a str> {
    let is_in_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut tokens = Vec::new();
    for mut line in lines
        .iter()
        .map(|line| line.trim())
        .filter(|line| !comments.iter().any(|mark| line.starts_with(mark) || *line == mark.trim()))
    {
        // Spaces in a string count.
        let keeps_spaces = line.contains(['"', '\'', '`']);
        while let Some(first) = line.chars().next() {
            let (token, rest) = line
                .split_at(line.find(|next| !is_in_word(next)).unwrap_or(line.len()).max(first.len_utf8()));
            if keeps_spaces || !first.is_whitespace() {
                tokens.push(token);
            }
            line = rest;
        }
    }
    tokens
}

impl<'a> Hunk<'a> {
    pub fn added(&self) -> &'a [&'a str] {
        &self.lines[self.at.clone()]
    }

    /// Those that only one of its sides has.
    pub fn changed_words(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let [old, new] = [self.removed, self.added()].map(|lines| {
            BTreeSet::from_iter(lines.iter().flat_map(|line| words(line)).map(|(_, word)| word))
        });
        (&old ^ &new).into_iter()
    }

    /// Whether it only adds a function or a constant that neither its file nor the failure names.
    fn is_unused_definition(&self, said: &BTreeSet<&str>) -> bool {
        let Some(first) = self
            .added()
            .iter()
            .find(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '/', '@']))
        else {
            return false;
        };
        let is_constant = |name: &&str| !name.contains(char::is_lowercase);
        let constant = first
            .split_once(" = ")
            .and_then(|(head, _)| words(head).last())
            .map(|(_, name)| name)
            .filter(is_constant);
        let indent = |line: &str| line.len() - line.trim_start().len();
        let is_one = self
            .added()
            .iter()
            .filter(|line| !line.trim().is_empty())
            .all(|line| indent(line) >= indent(first));
        let others = || self.lines[..self.at.start].iter().chain(&self.lines[self.at.end..]);
        let is_unused = |name: &str| {
            !name.starts_with("__") && !said.contains(name) && !others().any(|line| line.contains(name))
        };
        self.removed.is_empty() && is_one && defined(first).or(constant).is_some_and(is_unused)
    }
}

/// Whether one comparison is written the other way round, as linters have it.
fn is_mirrored(old: &[&str], new: &[&str]) -> bool {
    const OPERATORS: [[&str; 2]; 8] = [
        ["===", "==="],
        ["!==", "!=="],
        ["==", "=="],
        ["!=", "!="],
        ["<=", ">="],
        [">=", "<="],
        ["<", ">"],
        [">", "<"],
    ];
    const ARITHMETIC: [char; 5] = ['+', '-', '*', '/', '%'];
    let ([old], [new]) = (old, new) else { return false };
    let is_edge = |character: char| " ():{;".contains(character);
    OPERATORS.iter().any(|[operator, mirrored]| {
        old.match_indices(&format!(" {operator} ")).any(|(at, sign)| {
            let (before, after) = (&old[..at], &old[at + sign.len()..]);
            let start = before.trim_end_matches(|it| !is_edge(it));
            let end = after.trim_start_matches(|it| !is_edge(it));
            let (left, right) = (&before[start.len()..], &after[..after.len() - end.len()]);
            // Neither side may be a part of a sum.
            let is_sum = start.trim_end().ends_with(ARITHMETIC) || end.trim_start().starts_with(ARITHMETIC);
            !is_sum && *new == format!("{start}{right} {mirrored} {left}{end}")
        })
    })
}

/// The one name that stands for another, if that is all the difference, and how often.
fn substitution<'a>(old: &[&'a str], new: &[&'a str]) -> Option<([&'a str; 2], usize)> {
    let mut pairs = old.iter().zip(new).filter(|(old, new)| old != new).map(|(old, new)| [*old, *new]);
    let (first, count) = (pairs.next()?, pairs.clone().count() + 1);
    let are_names =
        first.iter().all(|name| name.starts_with(|first: char| first.is_alphabetic() || first == '_'));
    (old.len() == new.len() && are_names && pairs.all(|pair| pair == first)).then_some((first, count))
}

/// Up to 1 for each hunk of a file. `said` has the words of the failure.
pub fn of_each(path: &RelPath, old_text: &str, hunks: &[Hunk], said: &BTreeSet<&str>) -> Vec<f32> {
    let extension = path.name().rsplit(|byte| *byte == b'.').next().unwrap_or_default();
    let has_hashes = matches!(
        extension,
        b"py" | b"rb" | b"sh" | b"pl" | b"r" | b"toml" | b"yaml" | b"yml" | b"ex" | b"jl"
    );
    let comments: &[_] = if has_hashes { &["# "] } else { &["//", "/*", "* ", "*/"] };
    let sides = Vec::from_iter(
        hunks.iter().map(|hunk| [hunk.removed, hunk.added()].map(|lines| tokens(lines, comments))),
    );
    let mut substitutions = BTreeMap::new();
    for (pair, count) in sides.iter().filter_map(|[old, new]| substitution(old, new)) {
        *substitutions.entry(pair).or_insert(0) += count;
    }
    let risk = |(hunk, [old, new]): (&Hunk, &[Vec<&str>; 2])| {
        let is_kept = |token: &&&str| !matches!(**token, "(" | ")");
        let is_renaming = substitution(old, new)
            .is_some_and(|(pair @ [_, name], _)| substitutions[&pair] > 1 && !old_text.contains(name));
        // In Python, and in YAML, the depth of a line says where it belongs.
        let has_moved = has_hashes
            && !old.is_empty()
            && hunk.removed.len() == hunk.added().len()
            && hunk.removed.iter().zip(hunk.added()).any(|(old, new)| old.trim_start() == new.trim_start());
        if old == new && !has_moved {
            COSMETIC
        } else if is_renaming || hunk.is_unused_definition(said) || is_mirrored(hunk.removed, hunk.added()) {
            TIDYING
        } else if old != new && old.iter().filter(is_kept).eq(new.iter().filter(is_kept)) {
            REGROUPING
        } else {
            1.0
        }
    };
    hunks.iter().zip(&sides).map(risk).collect()
}
