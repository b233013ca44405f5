//! From a bug's evidence to the source files most likely at fault.
//!
//! Whole files are ranked by the evidence's words and by the names that they define. The best are
//! then read, and ranked again with their best passage, their path and their kind.

mod clues;
mod codebase;
mod evidence;
mod judge;
mod source;

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};

use bytes::Bytes;

pub use self::evidence::evidence;
use self::{
    clues::Clues,
    codebase::Codebase,
    judge::{Examine, Examined},
};
use super::{
    Hit, Mode, Query, Result, SearchError, SearchResult,
    embed::{self, Deadline},
    fulltext::key_of,
    fused, keywords_only,
    passages::{cut, legible},
    rounded,
    snippet::rarities,
    vectors::Vectors,
};
use crate::{
    engine::{
        hash::Hash,
        limits::{MIB, SOURCE_FILE_BYTES},
        path::RelPath,
        task::Context,
    },
    snapshot::directory::Located,
    stash::{Record, StashId, scan},
    store::pack::Position,
};

/// Files that are scored, and of those the ones that are read, beyond the number of hits.
const SCORED: usize = 1000;
const EXAMINED: usize = 40;

// What each signal adds at its strongest. The evidence's words add 1.
const DEFINITION: f32 = 0.35;
const MENTION: f32 = 0.5;
const FILE_NAME: f32 = 0.25;
const PASSAGE: f32 = 0.6;

/// In hybrid mode, a place by vectors counts this much of a place by keywords.
const VECTORS: f32 = 0.25;

/// How much source the semantic mode goes through, likeliest files first.
const SEMANTIC_BYTES: usize = 16 * MIB;

pub struct Connect<'a> {
    pub stash: &'a StashId,
    /// The stash that the query is from, unless the caller gave one.
    pub drawn_from: Option<&'a Record>,
    pub codebase: &'a Located,
    pub rebuilds: bool,
}

struct Suspect {
    path: RelPath,
    score: f32,
    text: Bytes,
    best: Examined,
}

impl Connect<'_> {
    pub async fn run(self, cx: &Context, query: &Query<'_>) -> Result<SearchResult> {
        let codebase = Codebase::refresh(cx, self.codebase, self.rebuilds).await?;
        let (mut mode, mut warning) = (query.mode(cx), None);
        let mut suspects =
            suspects(cx, &codebase, query, mode == Mode::Semantic && cx.settings().embedder.is_some())
                .await?;
        if mode != Mode::Keyword {
            match self.rank_by_vectors(cx, &codebase, query.text, mode, &mut suspects).await {
                Ok(left_out) => warning = left_out,
                Err(SearchError::Guarded) if mode == Mode::Semantic => return Err(SearchError::Guarded),
                Err(why) => (mode, warning) = (Mode::Keyword, Some(keywords_only(&why))),
            }
        }
        let hit = |Suspect { path, score, best, .. }| Hit {
            stash_id: self.stash.clone(),
            score: rounded(score),
            text: best.snippet,
            file: path.to_string(),
            line: Some(best.line),
            source: mode,
        };
        Ok(SearchResult {
            passed_over: Default::default(),
            hits: suspects
                .into_iter()
                .filter(|suspect| suspect.score > 0.0)
                .take(query.limit)
                .map(hit)
                .collect(),
            warning,
        })
    }

    /// Returns a warning if the embedder refused something.
    async fn rank_by_vectors(
        &self,
        cx: &Context,
        codebase: &Codebase,
        query: &str,
        mode: Mode,
        suspects: &mut [Suspect],
    ) -> Result<Option<String>> {
        let stored_vectors = Vectors::of_codebases(cx).await?;
        if embed::is_guarded(cx) {
            let is_flagged = match self.drawn_from {
                Some(record) => {
                    scan::stash_holds_secret(cx, record).await?
                        || cx
                            .compute(scan::HoldsSecret::new(cx, Vec::from([query.to_string().into()])))
                            .await?
                }
                None => false,
            };
            if is_flagged || codebase.holds_secret(cx).await? {
                return Err(SearchError::Guarded);
            }
        }
        let keys = Vec::from_iter(suspects.iter().map(|suspect| key_of(Hash::of(&suspect.text))));
        let passages = suspects.iter().zip(&keys).flat_map(|(suspect, key)| {
            cut(*key, Position::default(), &suspect.text)
                .filter(|(extent, _)| mode == Mode::Semantic || extent.offset == suspect.best.offset)
        });
        let pending = passages
            .filter(|(extent, _)| !stored_vectors.holds(*extent))
            .map(|(extent, text)| (extent, legible(text)));
        stored_vectors.fill(pending.collect(), &Deadline::start(cx).await?).await?;
        let mut among = keys.clone();
        among.sort_unstable();
        let mut places = BTreeMap::new();
        for (extent, _) in stored_vectors.nearest(query, among.into(), usize::MAX).await? {
            let place = places.len();
            places.entry(extent.key).or_insert(place);
        }
        for (place, (suspect, key)) in suspects.iter_mut().zip(keys).enumerate() {
            let by_vectors = fused(places.get(&key).copied().unwrap_or(place));
            suspect.score =
                if mode == Mode::Semantic { by_vectors } else { fused(place) + VECTORS * by_vectors };
        }
        sort(suspects);
        Ok(stored_vectors.warning())
    }
}

fn sort(suspects: &mut [Suspect]) {
    suspects.sort_by(|a, b| rounded(b.score).total_cmp(&rounded(a.score)).then(a.path.cmp(&b.path)));
}

/// The likeliest files, best first. With `goes_wide`, the others follow as far as there is room.
async fn suspects(
    cx: &Context,
    codebase: &Codebase,
    query: &Query<'_>,
    goes_wide: bool,
) -> Result<Vec<Suspect>> {
    let clues = Clues::find(query.text);
    let by_words = codebase.index.score(&clues.words, codebase.keys(), SCORED).await?;
    let by_names = codebase.index.score(&clues.names, codebase.keys(), SCORED).await?;
    let rarities = rarities(&clues.words, &by_words.frequencies, codebase.files.len());
    let mut scores = BTreeMap::from_iter(codebase.files.iter().map(|(key, file)| (*key, (file, 0.0))));
    for (weight, ranking) in [(1.0, &by_words.passages), (DEFINITION, &by_names.passages)] {
        let weighed = Vec::from_iter(ranking.iter().filter_map(|(extent, score)| {
            Some((extent.key, score * source::prior(&codebase.files.get(&extent.key)?.path)))
        }));
        let best = weighed.iter().map(|(_, score)| *score).fold(f32::MIN_POSITIVE, f32::max);
        for (key, score) in weighed {
            scores.entry(key).and_modify(|(_, sum)| *sum += weight * score / best);
        }
    }
    let mentions = clues.mentions(codebase.files.iter().map(|(key, file)| (*key, &file.path)));
    let mut namer = judge::Namer::new(&rarities);
    for (key, (file, score)) in &mut scores {
        let named = if *score > 0.0 { namer.likeness(&file.path) } else { 0.0 };
        *score +=
            source::prior(&file.path) * (MENTION * mentions.get(key).unwrap_or(&0.0) + FILE_NAME * named);
    }
    let mut ranked = Vec::from_iter(scores.into_values().filter(|(_, score)| goes_wide || *score > 0.0));
    ranked.sort_by(|a, b| rounded(b.1).total_cmp(&rounded(a.1)).then(a.0.path.cmp(&b.0.path)));
    let mut room = if goes_wide { SEMANTIC_BYTES as u64 } else { 0 };
    let fitting = ranked
        .iter()
        .map_while(|(file, _)| room.checked_sub(file.stat.stamp.size).map(|left| room = left))
        .count();
    ranked.truncate(fitting.max(query.limit + EXAMINED));

    let weights = Arc::new(BTreeMap::from_iter(
        rarities.iter().map(|(term, rarity)| (term.clone(), rarity * clues.words[term])),
    ));
    let examine = |batch: &[(&crate::snapshot::directory::Found, f32)]| {
        let spans =
            batch.iter().map(|(file, _)| codebase.top.join(&file.path).span(0, SOURCE_FILE_BYTES)).collect();
        cx.work(spans, Examine { weights: weights.clone() })
    };
    let mut suspects = Vec::new();
    for (batch, examined) in Vec::from_iter(ranked.chunks(8).map(|batch| (batch, examine(batch)))) {
        let found =
            batch.iter().zip(examined.await?).filter_map(|(ranked, examined)| Some((ranked, examined?)));
        suspects.extend(found.map(|((file, score), (text, best))| Suspect {
            path: file.path.clone(),
            score: *score,
            text,
            best,
        }));
    }
    let passage_score = |suspect: &Suspect| suspect.best.score * source::prior(&suspect.path);
    let best = suspects.iter().map(passage_score).fold(f32::MIN_POSITIVE, f32::max);
    suspects.iter_mut().for_each(|suspect| suspect.score += PASSAGE * passage_score(suspect) / best);
    sort(&mut suspects);
    Ok(suspects)
}
