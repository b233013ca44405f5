//! What a bug report holds: words, the names of code, and paths.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use super::source::definition_term;
use crate::{
    engine::path::RelPath,
    search::{
        terms::Analyzer,
        words::{parts, words},
    },
};

/// A report's first line is as a rule its title, and counts this many times more.
const TITLE_WEIGHT: f32 = 2.0;

/// A repeated term counts more, but never more than this, or a pasted log would drown the rest.
const MOST_REPEATS: f32 = 4.0;

pub struct Clues {
    pub words: BTreeMap<String, f32>,
    /// The terms for definitions of the identifiers that it names.
    pub names: BTreeMap<String, f32>,
    /// Paths and dotted module names, in lower case.
    paths: Vec<Vec<String>>,
}

fn segments(path: &str) -> Vec<String> {
    path.split(['/', '\\', '.', ':']).filter(|name| !name.is_empty()).map(str::to_lowercase).collect()
}

impl Clues {
    pub fn find(text: &str) -> Self {
        let (mut analyzer, title) =
            (Analyzer::default(), text.trim_start().lines().next().unwrap_or_default());
        let mut terms = analyzer.query(text);
        for (term, count) in analyzer.query(title) {
            terms.entry(term).and_modify(|weight| *weight += TITLE_WEIGHT * count);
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
        Self { words: terms, names, paths }
    }

    /// How clearly the report names each file, up to 1. Of the files that a mention fits, those
    /// that share most of its directories share it.
    pub fn mentions<'a>(&self, files: impl Iterator<Item = (u64, &'a RelPath)>) -> BTreeMap<u64, f32> {
        let mut by_stem: BTreeMap<String, Vec<(u64, Vec<String>, String)>> = BTreeMap::new();
        for (key, path) in files {
            let mut own = segments(&alloc::format!("{path}"));
            let extension = if path.name().contains(&b'.') { own.pop() } else { None }.unwrap_or_default();
            if let Some(stem) = own.pop() {
                by_stem.entry(stem).or_default().push((key, own, extension));
            }
        }
        let mut strengths = BTreeMap::new();
        for (mention, at) in
            self.paths.iter().flat_map(|mention| (0..mention.len()).map(move |at| (mention, at)))
        {
            let fit = |(key, directories, extension): &(u64, Vec<String>, String)| {
                let shared = directories
                    .iter()
                    .rev()
                    .zip(mention[..at].iter().rev())
                    .take_while(|(a, b)| a == b)
                    .count();
                (*key, shared + usize::from(mention.get(at + 1) == Some(extension)))
            };
            let fits = Vec::from_iter(by_stem.get(&mention[at]).into_iter().flatten().map(fit));
            let best = fits.iter().map(|(_, fit)| *fit).max().unwrap_or(0);
            let named = Vec::from_iter(fits.iter().filter(|(_, fit)| best > 0 && *fit == best));
            for (key, _) in &named {
                let strength: &mut f32 = strengths.entry(*key).or_default();
                *strength = strength.max(if best > 1 { 1.0 } else { 0.7 } / named.len() as f32);
            }
        }
        strengths
    }
}
