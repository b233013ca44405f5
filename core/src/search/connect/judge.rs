//! Looking closely at a suspect file.

use alloc::{collections::BTreeMap, string::String, sync::Arc, vec::Vec};

use bytes::Bytes;

use crate::{
    content::detect::reads_as_text,
    engine::{
        effect::{Compute, IoResult, Piece},
        path::RelPath,
    },
    search::{
        passages::{cut, legible},
        snippet::Snipper,
        terms::Analyzer,
    },
    store::pack::Position,
};

/// BM25's `k1`: how soon further occurrences of a term stop counting.
const SATURATION: f32 = 1.2;

/// A file's best passage.
pub struct Examined {
    pub score: f32,
    pub offset: u64,
    pub line: u64,
    pub snippet: String,
}

#[derive(Debug)]
pub struct Examine {
    pub weights: Arc<BTreeMap<String, f32>>,
}

impl Compute for Examine {
    /// `None` for a file that is gone or is not text.
    type Output = Vec<Option<(Bytes, Examined)>>;

    fn run(self, pieces: Vec<IoResult<Piece>>) -> Self::Output {
        let (mut analyzer, mut snipper) = (Analyzer::default(), Snipper::by_terms((*self.weights).clone()));
        let examine = |piece: IoResult<Piece>| {
            let text = Some(piece.ok()?.bytes).filter(|bytes| reads_as_text(bytes))?;
            let scored = cut(0, Position::default(), &text)
                .map(|(extent, passage)| (self.score(&analyzer.terms(&legible(passage))), extent, passage));
            let (score, extent, passage) =
                scored.reduce(|best, next| if next.0 > best.0 { next } else { best })?;
            let snippet = snipper.snip(&legible(passage));
            Some((
                text.clone(),
                Examined {
                    score,
                    offset: extent.offset,
                    line: extent.line + snippet.newlines,
                    snippet: snippet.text,
                },
            ))
        };
        pieces.into_iter().map(examine).collect()
    }
}

impl Examine {
    fn score(&self, terms: &str) -> f32 {
        let mut counts: BTreeMap<&str, f32> = BTreeMap::new();
        for term in terms.split_terminator(' ').filter(|term| self.weights.contains_key(*term)) {
            *counts.entry(term).or_default() += 1.0;
        }
        counts.into_iter().map(|(term, count)| self.weights[term] * count / (count + SATURATION)).sum()
    }
}

/// Tells how much of a file's name is among the evidence's words.
pub struct Namer<'a> {
    analyzer: Analyzer,
    rarities: &'a BTreeMap<String, f32>,
}

impl<'a> Namer<'a> {
    pub fn new(rarities: &'a BTreeMap<String, f32>) -> Self {
        Self { analyzer: Analyzer::default(), rarities }
    }

    /// Up to 1. A word that most files hold counts for little.
    pub fn likeness(&mut self, path: &RelPath) -> f32 {
        const RARE: f32 = 2.5;
        let name = String::from_utf8_lossy(path.name());
        let terms = self.analyzer.terms(name.rsplit_once('.').map_or(&name, |(stem, _)| stem));
        let found = terms
            .split_terminator(' ')
            .filter_map(|term| self.rarities.get(term))
            .map(|rarity| rarity.min(RARE) / RARE);
        found.sum::<f32>() / terms.split_terminator(' ').count().max(1) as f32
    }
}
