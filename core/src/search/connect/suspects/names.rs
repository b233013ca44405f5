//! What speaks for a file in its name and its path.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use super::{SCORED, Suspect, Suspects};
use crate::search::{
    connect::{signals::Signal, source},
    terms::Analyzer,
};

/// A word that is rarer than this tells no more about a name.
const RARE: f32 = 2.5;

impl Suspects<'_> {
    pub(super) fn note_mentions(&mut self) {
        for (key, strength) in self.paths.mentioned(&self.clues.paths) {
            self.suspect(key).strengths[Signal::Mention] = strength;
        }
    }

    /// A word of the title counts the more, the fewer names have it.
    pub(super) fn note_title_in_names(&mut self) {
        let (mut analyzer, mut by_term) = (Analyzer::default(), BTreeMap::<_, Vec<u64>>::new());
        let starts = Vec::from_iter(self.clues.title.keys().map(|term| &term[..term.floor_char_boundary(3)]));
        for (key, name) in self.paths.names_with(&starts) {
            let terms = analyzer.terms(name);
            for term in BTreeSet::from_iter(terms.split_terminator(' ')) {
                if let Some((term, _)) = self.clues.title.get_key_value(term) {
                    by_term.entry(term).or_default().push(key);
                }
            }
        }
        let mut scores = BTreeMap::new();
        for keys in by_term.into_values().filter(|keys| keys.len() <= SCORED) {
            let code = keys
                .iter()
                .filter(|key| source::prior(&self.codebase.files[*key].path) >= source::CODE)
                .count();
            for key in keys {
                *scores.entry(key).or_insert(0.0) += (code.max(1) as f32).sqrt().recip();
            }
        }
        for (key, score) in scores {
            self.suspect(key).strengths[Signal::TitleInName] = score / (score + 0.5);
        }
    }

    pub(super) fn note_paths(&mut self, rarities: &BTreeMap<String, f32>) {
        let (mut analyzer, mut directories, mut counts) = (Analyzer::default(), Vec::new(), BTreeMap::new());
        for (key, suspect) in &mut self.by_key {
            let name = String::from_utf8_lossy(suspect.path.name());
            let terms = analyzer.terms(name.rsplit_once('.').map_or(&name, |(stem, _)| stem));
            let found = terms.split_terminator(' ').filter_map(|term| rarities.get(term));
            suspect.strengths[Signal::FileName] = found.map(|rarity| rarity.min(RARE) / RARE).sum::<f32>()
                / terms.split_terminator(' ').count().max(1) as f32;
            let terms = analyzer.terms(&String::from_utf8_lossy(suspect.path.parent().as_bytes()));
            let found = BTreeMap::from_iter(
                terms.split_terminator(' ').filter_map(|term| self.clues.words.get_key_value(term)),
            );
            found.keys().for_each(|term| *counts.entry(*term).or_insert(0.0) += 1.0);
            directories.push((*key, found));
        }
        let total = directories.len() as f32;
        let score = |found: BTreeMap<&String, &f32>| {
            found.into_iter().map(|(term, weight)| weight * (total / counts[term]).ln()).sum()
        };
        let scores = directories.into_iter().map(|(key, found)| (key, score(found))).collect();
        self.relative(Signal::Directory, scores);
    }

    pub(super) fn note_twins(&mut self) {
        for (key, share) in self.best_of_any_kind(30) {
            let Suspect { path, prior, .. } = self.suspect(key).clone();
            for (topic, part) in source::topics(&path).iter().zip([1.0, 0.7]).filter(|_| prior < source::CODE)
            {
                let mut sources = Vec::from_iter(self.paths.called(topic).map(|(key, _)| *key));
                sources.retain(|key| source::prior(&self.codebase.files[key].path) >= source::CODE);
                let strength = part * share * share / (sources.len() as f32).sqrt();
                for key in sources {
                    let source = self.suspect(key);
                    if source.strengths[Signal::Twin] < strength {
                        (source.strengths[Signal::Twin], source.twin) = (strength, Some(path.clone()));
                    }
                }
            }
        }
    }
}
