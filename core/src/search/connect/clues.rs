//! What a bug report holds: words, phrases, the names of code, and paths.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use regex::Regex;

use super::{
    paths::{folded, segments},
    source::{definition_term, phrases},
};
use crate::search::{
    terms::{Analyzer, whole},
    words::{parts, words},
};

/// The instructions of an issue's template, and the addresses of its pictures.
const CLUTTER: &str = r"(?s-u)<!--(?u:.)*?-->|!\[[ -\\]*\]\([!-(*-~]*\)|<img [ -=?-~]*>";

/// A report's first line is as a rule its title, and counts this many times more.
const TITLE_WEIGHT: f32 = 2.0;

/// A repeated term counts more, but never more than this, or a pasted log would drown the rest.
const MOST_REPEATS: f32 = 4.0;

#[derive(Debug)]
pub struct Clues {
    pub words: BTreeMap<String, f32>,
    pub title: BTreeMap<String, f32>,
    /// The terms for definitions of the identifiers that it names.
    pub names: BTreeMap<String, f32>,
    /// Paths and dotted module names, in lower case.
    pub paths: Vec<Vec<String>>,
    pub phrases: BTreeSet<u64>,
}

impl Clues {
    pub fn find(text: &str) -> Self {
        let text = &*Regex::new(CLUTTER).expect("the pattern is valid").replace_all(text, " ");
        let (mut analyzer, title) =
            (Analyzer::default(), text.trim_start().lines().next().unwrap_or_default());
        let mut terms = analyzer.query(text);
        for (term, count) in analyzer.query(title) {
            terms.entry(term).and_modify(|weight| *weight += TITLE_WEIGHT * count);
        }
        // `--dry-run` is `dry_run` in the code.
        for token in text.split(|sign: char| !sign.is_alphanumeric() && sign != '-') {
            if token.trim_matches('-').contains('-') && token.len() < 40 && !token.contains(char::is_numeric)
            {
                *terms.entry(whole(&folded(token))).or_default() += 1.0;
            }
        }
        let mut title_terms = analyzer.query(title);
        for pair in Vec::from_iter(words(title).map(|(_, word)| folded(word))).windows(2) {
            let joined = pair.concat();
            title_terms.extend(
                joined.strip_suffix('s').into_iter().chain([&*joined]).map(|term| (whole(term), 0.5)),
            );
        }
        let mut names = BTreeMap::new();
        for (at, word) in words(text).filter(|(_, word)| word.len() > 2) {
            let (before, after) = (&text[..at], &text[at + word.len()..]);
            let is_marked = before.ends_with(['`', '.', ':', '@', '#']) || after.starts_with(['(', '`']);
            // A stack frame ends with its function: `line 7, in main`.
            let is_frame = before.ends_with(" in ") && after.starts_with(['\r', '\n']);
            if is_marked || is_frame || parts(word).len() > 1 {
                *names.entry(definition_term(word)).or_default() += 1.0;
            }
        }
        for weight in terms.values_mut().chain(names.values_mut()) {
            *weight = *weight * MOST_REPEATS / (*weight + MOST_REPEATS - 1.0);
        }
        let tokens =
            text.split(|character: char| !character.is_alphanumeric() && !"_-./\\:".contains(character));
        let mut paths = Vec::from_iter(tokens.map(segments).filter(|segments| segments.len() > 1));
        paths.sort();
        paths.dedup();
        Self {
            words: terms,
            title: title_terms,
            names,
            paths,
            phrases: text.lines().flat_map(phrases).collect(),
        }
    }
}
