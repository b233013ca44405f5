//! The line of a passage that best answers a query, and the text around it.

use alloc::{collections::BTreeMap, format, string::String, sync::Arc};
use core::ops::Range;

use regex::{Regex, RegexBuilder};

use super::{terms::Analyzer, words::words};
use crate::content::{secrets::Scanner, text::trace::Print};

const SNIPPET_BYTES: usize = 200;

pub struct Snippet {
    pub text: String,
    /// Before its line, in the passage.
    pub newlines: u64,
    /// That of its line.
    pub print: Print,
    pub holds_whole_query: bool,
    /// Of the distinct terms of the query that the passage holds.
    pub weight: f32,
}

pub struct Snipper {
    analyzer: Analyzer,
    whole: Option<Regex>,
    weights: BTreeMap<String, f32>,
    scanner: Arc<Scanner>,
}

impl Snipper {
    /// `weights` says how telling each term of the query is.
    pub fn new(query: &str, weights: BTreeMap<String, f32>, scanner: Arc<Scanner>) -> Self {
        let literal = Some(query.trim()).filter(|query| query.len() <= 2 * SNIPPET_BYTES).map(regex::escape);
        let whole =
            literal.and_then(|literal| RegexBuilder::new(&literal).case_insensitive(true).build().ok());
        Self { whole, ..Self::by_terms(weights, scanner) }
    }

    pub fn by_terms(weights: BTreeMap<String, f32>, scanner: Arc<Scanner>) -> Self {
        Self { analyzer: Analyzer::default(), whole: None, weights, scanner }
    }

    pub fn snip(&mut self, passage: &str) -> Snippet {
        let whole = self.whole.as_ref().and_then(|whole| whole.find(passage)).map(|found| found.start());
        let at = whole.unwrap_or_else(|| self.best_line(passage));
        let line_start = passage[..at].rfind('\n').map_or(0, |newline| newline + 1);
        Snippet {
            print: Print::of(passage[line_start..].lines().next().unwrap_or_default().trim().as_bytes()),
            text: self.masked_around(passage, at),
            newlines: crate::store::pack::recipe::count_newlines(&passage.as_bytes()[..at]),
            holds_whole_query: whole.is_some(),
            weight: self.matched(passage).into_values().sum(),
        }
    }

    /// A secret is known by its whole line, and a private key by its first one.
    fn masked_around(&self, passage: &str, at: usize) -> String {
        let line_start = |at: usize| passage[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let Range { start, end } = window(passage, at);
        let key =
            passage[..start].rfind("-----BEGIN ").filter(|key| !passage[*key..start].contains("-----END "));
        let lines = line_start(key.unwrap_or(start))
            ..passage[end..].find('\n').map_or(passage.len(), |rest| end + rest);
        let masked = self.scanner.mask(&passage[lines.clone()]);
        if masked == passage[lines.clone()] {
            return around(passage, at);
        }
        let before = self.scanner.mask(&passage[lines.start..at]);
        around(&[&passage[..lines.start], &masked].concat(), lines.start + before.len().min(masked.len()))
    }

    fn matched(&mut self, text: &str) -> BTreeMap<&String, &f32> {
        let terms = self.analyzer.terms(text);
        terms.split_terminator(' ').filter_map(|term| self.weights.get_key_value(term)).collect()
    }

    /// Where the first matching word is, on the line whose distinct terms weigh most.
    fn best_line(&mut self, passage: &str) -> usize {
        let (mut most, mut best, mut start) = (0.0, (0, ""), 0);
        for line in passage.split_inclusive('\n') {
            let weight: f32 = self.matched(line).into_values().sum();
            if weight > most {
                (most, best) = (weight, (start, line));
            }
            start += line.len();
        }
        let (start, line) = best;
        let first = words(line).find_map(|(at, word)| {
            // In a script without spaces, the word may be a whole paragraph.
            let within = |term: &String| word.find(term).filter(|_| !word.is_ascii()).unwrap_or(0);
            let word = line[..at + word.len()]
                .get(at.saturating_sub(1)..)
                .filter(|it| it.starts_with('\\'))
                .unwrap_or(word);
            self.matched(word).into_keys().map(|term| at + within(term)).min()
        });
        start + first.unwrap_or(0)
    }
}

fn window(text: &str, at: usize) -> Range<usize> {
    let start = text.floor_char_boundary(at.saturating_sub(SNIPPET_BYTES / 2));
    start..text.floor_char_boundary(start + SNIPPET_BYTES)
}

fn around(text: &str, at: usize) -> String {
    let (Range { start, end }, dots) = (window(text, at), |is_cut| if is_cut { "..." } else { "" });
    format!("{}{}{}", dots(start > 0), text[start..end].trim(), dots(end < text.trim_end().len()))
}

/// How telling a term is that so many of `total` passages hold.
pub fn rarity(frequency: u64, total: usize) -> f32 {
    (1.0 + total as f32 / (frequency as f32 + 0.5)).ln()
}

pub fn rarities(terms: &BTreeMap<String, f32>, frequencies: &[u64], total: usize) -> BTreeMap<String, f32> {
    terms.keys().cloned().zip(frequencies.iter().map(|frequency| rarity(*frequency, total))).collect()
}
