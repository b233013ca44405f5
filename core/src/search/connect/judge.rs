//! Looking closely at a suspect file.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    sync::Arc,
    vec::Vec,
};

use bytes::Bytes;

use super::{
    clues::Clues,
    source::{defined, definition_term, imports, is_import, phrases},
};
use crate::{
    content::detect::reads_as_text,
    engine::{
        effect::{Extent, IoResult, Piece},
        path::RelPath,
    },
    search::{
        passages::{cut, legible},
        terms::Analyzer,
    },
    store::pack::Position,
};

/// BM25's `k1`: how soon further occurrences of a term stop counting.
const SATURATION: f32 = 1.2;

/// Words within so many lines are likely to be about one thing.
const NEAR_LINES: usize = 16;

#[derive(Clone, Debug)]
pub struct Examined {
    pub text: Bytes,
    /// The best passage, and its score.
    pub passage: Extent,
    pub score: f32,
    /// That of the few lines that fit the title best.
    pub title_score: f32,
    /// The evidence's terms that the file holds.
    pub terms: BTreeSet<String>,
    /// The evidence's phrases that it holds, each with the index of its first line.
    pub phrases: BTreeMap<u64, usize>,
    /// The evidence's names that it defines, each with the index of its line.
    pub definitions: Vec<(String, usize)>,
    pub imports: Vec<Vec<String>>,
}

/// A block of imports is full of names, and is hardly ever where the fault is.
pub fn without_imports(passage: &str) -> String {
    passage.split_inclusive('\n').map(|line| if is_import(line) { "\n" } else { line }).collect()
}

pub struct Examiner {
    pub clues: Arc<Clues>,
    /// Each with how much it tells.
    pub terms: Arc<BTreeMap<String, f32>>,
    pub title_terms: Arc<BTreeMap<String, f32>>,
}

impl Examiner {
    /// `None` for a file that is gone or is not text.
    pub fn examine_each(&self, paths: &[RelPath], pieces: Vec<IoResult<Piece>>) -> Vec<Option<Examined>> {
        let mut analyzer = Analyzer::default();
        let examine =
            |(path, piece): (_, IoResult<Piece>)| self.examine(&mut analyzer, path, piece.ok()?.bytes);
        paths.iter().zip(pieces).map(examine).collect()
    }

    fn examine(&self, analyzer: &mut Analyzer, path: &RelPath, bytes: Bytes) -> Option<Examined> {
        if !reads_as_text(&bytes) {
            return None;
        }
        let (mut terms, mut best, mut title_score) = (BTreeSet::new(), None, 0.0);
        for (extent, passage) in cut(0, Position::default(), &bytes) {
            let passage = without_imports(&legible(passage));
            let mut counts = BTreeMap::new();
            for lines in Vec::from_iter(passage.split_inclusive('\n')).chunks(NEAR_LINES) {
                let own = analyzer.terms(&lines.concat());
                count(&own, &self.terms, &mut counts);
                let mut of_title = BTreeMap::new();
                count(&own, &self.title_terms, &mut of_title);
                title_score = score(&of_title, &self.title_terms).max(title_score);
            }
            let score = score(&counts, &self.terms);
            terms.extend(counts.into_keys().cloned());
            best = best.filter(|(best, _)| *best >= score).or(Some((score, extent)));
        }
        let (score, passage) = best?;
        let (text, mut shared, mut definitions) = (legible(&bytes), BTreeMap::new(), Vec::new());
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !is_import(line)) {
            for phrase in phrases(line).filter(|phrase| self.clues.phrases.contains(phrase)) {
                shared.entry(phrase).or_insert(index);
            }
            if let Some(name) =
                defined(line).filter(|name| self.clues.names.contains_key(&definition_term(name)))
            {
                definitions.push((name.into(), index));
            }
        }
        Some(Examined {
            text: bytes,
            passage,
            score,
            title_score,
            terms,
            phrases: shared,
            definitions,
            imports: imports(path, &text),
        })
    }
}

fn count<'a>(terms: &str, weights: &'a BTreeMap<String, f32>, counts: &mut BTreeMap<&'a String, f32>) {
    for (term, _) in terms.split_terminator(' ').filter_map(|term| weights.get_key_value(term)) {
        *counts.entry(term).or_default() += 1.0;
    }
}

fn score(counts: &BTreeMap<&String, f32>, weights: &BTreeMap<String, f32>) -> f32 {
    counts.iter().map(|(term, count)| weights[*term] * count / (count + SATURATION)).sum()
}
