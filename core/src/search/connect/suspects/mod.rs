//! Gathering what speaks for each file.
//!
//! The index and the paths say much about every file. The likeliest are then read, which tells more about them, and
//! points to the files that they import.

mod failure;
mod names;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    sync::Arc,
    vec::Vec,
};

use super::{
    clues::Clues,
    codebase::Codebase,
    frames::Frame,
    judge::{Examined, Examiner},
    paths::Paths,
    signals::{Signal, Strengths},
    source,
};
use crate::{
    engine::{limits::SOURCE_FILE_BYTES, path::RelPath, task::Context},
    search::{Result, rounded, snippet},
};

/// Files that each query of the index scores.
const SCORED: usize = 1000;
/// Those whose imports count, tests among them.
const IMPORTERS: usize = 8;
/// Unless the evidence points to it, a likely file holds such a share of the weight of these words.
const LIKELY_OF_TITLE: f32 = 0.33;
const LIKELY_OF_ALL: f32 = 0.15;

#[derive(Clone, Default)]
pub struct Suspect {
    pub path: RelPath,
    pub size: u64,
    /// How likely a file of its kind is at fault.
    pub prior: f32,
    pub strengths: Strengths,
    pub score: f32,
    /// The strongest that names it.
    pub frame: Option<Frame>,
    pub twin: Option<RelPath>,
    pub importer: Option<RelPath>,
    pub examined: Option<Examined>,
}

pub struct Suspects<'a> {
    cx: &'a Context,
    codebase: &'a Codebase,
    pub paths: Paths<'a>,
    clues: Arc<Clues>,
    /// How much each of the evidence's terms tells.
    pub terms: Arc<BTreeMap<String, f32>>,
    title_terms: Arc<BTreeMap<String, f32>>,
    by_key: BTreeMap<u64, Suspect>,
    /// Those that have been read, whatever came of it.
    read: BTreeSet<u64>,
}

impl<'a> Suspects<'a> {
    pub async fn gather(
        cx: &'a Context,
        codebase: &'a Codebase,
        evidence: &str,
        changed: &[u64],
    ) -> Result<Self> {
        let (clues, keys) = (Arc::new(Clues::find(evidence)), codebase.keys());
        let score = |terms| codebase.index.score(terms, keys.clone(), SCORED);
        let (by_words, by_names, by_title) =
            (score(&clues.words).await?, score(&clues.names).await?, score(&clues.title).await?);
        let rarities = snippet::rarities(&clues.words, &by_words.frequencies, codebase.files.len());
        let title_terms =
            Arc::new(snippet::rarities(&clues.title, &by_title.frequencies, codebase.files.len()));
        let mut suspects = Self {
            title_terms,
            cx,
            codebase,
            paths: Paths::new(codebase.files.iter().map(|(key, file)| (*key, &file.path))),
            terms: Arc::new(
                rarities.iter().map(|(term, rarity)| (term.clone(), rarity * clues.words[term])).collect(),
            ),
            clues: clues.clone(),
            by_key: BTreeMap::new(),
            read: BTreeSet::new(),
        };
        for (signal, scores) in
            [(Signal::Words, by_words), (Signal::Definition, by_names), (Signal::Title, by_title)]
        {
            suspects.relative(
                signal,
                scores.passages.iter().map(|(extent, score)| (extent.key, *score)).collect(),
            );
        }
        suspects.note_frames(evidence);
        suspects.note_changes(changed);
        suspects.note_mentions();
        suspects.note_title_in_names();
        suspects.note_paths(&rarities);
        suspects.note_twins();
        Ok(suspects)
    }

    fn suspect(&mut self, key: u64) -> &mut Suspect {
        let file = &self.codebase.files[&key];
        self.by_key.entry(key).or_insert_with(|| {
            let (size, mut strengths) = (file.stat.stamp.size, Strengths::default());
            strengths[Signal::Size] = ((size as f32 / 1e3).ln() / 100f32.ln()).clamp(0.0, 1.0);
            let (path, prior) = (file.path.clone(), source::prior(&file.path));
            Suspect { path, size, prior, strengths, ..Suspect::default() }
        })
    }

    /// Scales the scores so that the best one, once its prior has been applied, is 1.
    fn relative(&mut self, signal: Signal, scores: Vec<(u64, f32)>) {
        let best = scores
            .iter()
            .map(|(key, score)| score * self.suspect(*key).prior)
            .fold(f32::MIN_POSITIVE, f32::max);
        for (key, score) in scores {
            self.suspect(key).strengths[signal] = score / best;
        }
    }

    /// The keys of the best, with the share of the best's score that each has. Tests count as much as other files.
    fn best_of_any_kind(&self, count: usize) -> Vec<(u64, f32)> {
        let mut scored =
            Vec::from_iter(self.by_key.iter().map(|(key, suspect)| (*key, suspect.strengths.weighed())));
        scored.sort_by(|a, b| {
            rounded(b.1).total_cmp(&rounded(a.1)).then(self.by_key[&a.0].path.cmp(&self.by_key[&b.0].path))
        });
        let best = scored.first().map_or(1.0, |(_, score)| *score);
        scored.into_iter().take(count).map(|(key, score)| (key, score / best)).collect()
    }

    async fn note_imports(&mut self) -> Result<()> {
        let importers = self.best_of_any_kind(IMPORTERS);
        self.examine(importers.iter().map(|(key, _)| *key).collect()).await?;
        for (importer, share) in importers {
            let Suspect { path, examined: Some(examined), .. } = &self.by_key[&importer] else { continue };
            let (path, mut imported) = (path.clone(), self.paths.mentioned(&examined.imports));
            imported.remove(&importer);
            let dilution = imported.values().sum::<f32>().max(1.0).sqrt();
            for (key, certainty) in imported {
                let suspect = self.suspect(key);
                let sum = suspect.strengths[Signal::Imported] + share * certainty / dilution;
                suspect.strengths[Signal::Imported] = sum.min(1.0);
                if certainty > 0.5 {
                    suspect.importer.get_or_insert_with(|| path.clone());
                }
            }
        }
        Ok(())
    }

    async fn examine(&mut self, mut keys: Vec<u64>) -> Result<()> {
        keys.retain(|key| self.read.insert(*key));
        let start = |batch: &[u64]| {
            let paths = Vec::from_iter(batch.iter().map(|key| self.by_key[key].path.clone()));
            let spans =
                paths.iter().map(|path| self.codebase.top.join(path).span(0, SOURCE_FILE_BYTES)).collect();
            let examiner = Examiner {
                clues: self.clues.clone(),
                terms: self.terms.clone(),
                title_terms: self.title_terms.clone(),
            };
            self.cx.work(spans, move |pieces| examiner.examine_each(&paths, pieces))
        };
        for (batch, examined) in Vec::from_iter(keys.chunks(4).map(|batch| (batch, start(batch)))) {
            for (key, examined) in batch.iter().zip(examined.await?) {
                self.suspect(*key).examined = examined;
            }
        }
        Ok(())
    }

    /// A phrase counts the less, the more files hold it.
    fn note_contents(&mut self) {
        let examined = Vec::from_iter(
            self.by_key.iter().filter_map(|(key, suspect)| Some((*key, suspect.examined.as_ref()?))),
        );
        let mut counts = BTreeMap::new();
        for phrase in examined.iter().flat_map(|(_, examined)| examined.phrases.keys()) {
            *counts.entry(*phrase).or_insert(0.0) += 1.0;
        }
        let passages = examined.iter().map(|(key, examined)| (*key, examined.score)).collect();
        let titles = examined.iter().map(|(key, examined)| (*key, examined.title_score)).collect();
        self.relative(Signal::Passage, passages);
        self.relative(Signal::TitlePassage, titles);
        for suspect in self.by_key.values_mut() {
            let phrases = suspect.examined.iter().flat_map(|examined| examined.phrases.keys());
            let sum: f32 = phrases.map(|phrase| 1.0 / counts[phrase]).sum();
            suspect.strengths[Signal::Phrase] = sum / (sum + 5.0);
        }
    }

    /// Scores only compare files with each other. This says whether one has anything to do with the evidence.
    pub fn is_likely(&self, suspect: &Suspect) -> bool {
        let Some(examined) = &suspect.examined else { return false };
        // In a small codebase most words are absent, so such a word weighs no more than one that a single file has.
        let rarest = snippet::rarity(1, self.codebase.files.len());
        let weight = |term: &String| self.terms[term].min(rarest * self.clues.words[term]);
        let share_of = |is_counted: &dyn Fn(&String) -> bool| {
            let counted = self.terms.keys().filter(|term| is_counted(term));
            let held = counted.clone().filter(|term| examined.terms.contains(*term));
            held.map(weight).sum::<f32>() / counted.map(weight).sum::<f32>()
        };
        let is_in_title = |term: &String| self.title_terms.contains_key(term);
        let has_body = !self.terms.keys().all(is_in_title);
        let pointers = [Signal::Mention, Signal::Changed, Signal::Definition, Signal::Phrase];
        pointers.iter().any(|signal| suspect.strengths[*signal] > 0.5)
            || suspect.frame.is_some()
            || share_of(&is_in_title) >= LIKELY_OF_TITLE
            || has_body && share_of(&|_| true) >= LIKELY_OF_ALL
    }

    /// Whether the evidence leads to it by more than words.
    pub fn is_pointed_to(suspect: &Suspect) -> bool {
        let pointers = [
            Signal::Mention,
            Signal::Changed,
            Signal::Definition,
            Signal::Phrase,
            Signal::Twin,
            Signal::Imported,
        ];
        suspect.frame.is_some() || pointers.iter().any(|signal| suspect.strengths[*signal] > 0.3)
    }

    /// By key: the share of the best score that each file has so far.
    pub fn fits(&self) -> BTreeMap<u64, f32> {
        self.best_of_any_kind(usize::MAX).into_iter().collect()
    }

    fn ranked(&mut self) -> Vec<u64> {
        for suspect in self.by_key.values_mut() {
            suspect.score = suspect.prior * suspect.strengths.weighed();
        }
        let mut keys = Vec::from_iter(self.by_key.keys().copied());
        keys.sort_by(|a, b| order(&self.by_key[a], &self.by_key[b]));
        keys
    }

    /// The likeliest `count`, best first. Any other files follow as far as `room` bytes go.
    pub async fn likeliest(&mut self, count: usize, mut room: u64) -> Result<Vec<Suspect>> {
        self.note_imports().await?;
        if room > 0 {
            self.codebase.files.keys().for_each(|key| _ = self.suspect(*key));
        }
        let mut keys = self.ranked();
        let fitting = keys
            .iter()
            .map_while(|key| room.checked_sub(self.by_key[key].size).map(|left| room = left))
            .count();
        keys.truncate(fitting.max(count));
        self.examine(keys).await?;
        self.check_frames();
        self.note_contents();
        let suspects = self.ranked().into_iter().filter_map(|key| self.by_key.remove(&key));
        Ok(suspects.filter(|suspect| suspect.examined.is_some()).collect())
    }
}

pub fn order(a: &Suspect, b: &Suspect) -> core::cmp::Ordering {
    rounded(b.score).total_cmp(&rounded(a.score)).then(a.path.cmp(&b.path))
}
