//! Answering a query across all that is kept.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use super::{
    Mode, Query, Result,
    filter::Filter,
    fulltext::{FullText, rank},
    fused,
    hits::{self, Candidate, Hit},
    keywords_only,
    library::{Document, Library},
    owners::{Body, Owners, Sight},
    passages::TEXT_STRIDE,
    rounded,
    scope::{Omissions, Patience, Scope, Unsearched},
    snippet::rarities,
    terms::Analyzer,
    vectors::Vectors,
};
use crate::{
    content::view::PassedOver,
    engine::{effect::Extent, path::RelPath, task::Context},
};

/// Each ranking is this much deeper than the hits that are wanted, since some of it is dropped or fused.
const EXTRA_DEPTH: usize = 200;

/// So that one long log, or the many runs of one command, do not crowd out everything else.
const HITS_PER_TEXT: usize = 3;

#[derive(Default)]
pub struct SearchResult {
    pub hits: Vec<Hit>,
    pub warnings: Vec<String>,
    pub unsearched: Vec<Unsearched>,
    pub passed_over: PassedOver,
}

pub async fn find(
    cx: &Context,
    query: &Query<'_>,
    filter: &Filter,
    patience: Patience,
) -> Result<SearchResult> {
    let Owners { listed, failure } = Owners::list(cx, filter, Sight::Caller).await?;
    let not_searched = |why| format!("Some of what is kept was not searched: {why}.");
    let mut warnings = Vec::from_iter(failure.as_ref().map(not_searched));
    let terms = Analyzer::default().query(query.text);
    if listed.is_empty() || terms.is_empty() {
        return Ok(SearchResult { warnings, ..SearchResult::default() });
    }
    let scope = Scope::open(cx, listed, &filter.path, patience).await?;
    let (library, Omissions { unsearched, passed_over, failure }) =
        (&scope.library, scope.complete(cx, patience).await?);
    warnings.extend(failure.as_ref().or(library.failure.as_ref()).map(not_searched));

    let depth = query.limit + EXTRA_DEPTH;
    let Keywords { mut ranking, labelled, weights } = Keywords::rank(cx, library, &terms, depth).await?;
    let mut mode = query.mode(cx);
    if mode != Mode::Keyword {
        let nearest = async {
            let stored_vectors = Vectors::of_stashes(cx).await?;
            Ok((stored_vectors.nearest(query.text, library.keys.clone(), depth).await?, stored_vectors))
        };
        match nearest.await {
            Ok((nearest, stored_vectors)) => ranking = fuse(mode, &stored_vectors, &ranking, &nearest),
            Err(why) => {
                mode = Mode::Keyword;
                warnings.push(keywords_only(&why));
            }
        }
    }
    let candidate = |(extent, score): (Extent, f32)| {
        let first = library.by_key(extent.key)?;
        let named = labelled.get(&extent.key).filter(|named| named.owner.is_own || !first.owner.is_own);
        Some(Candidate { document: named.copied().unwrap_or(first), extent, score })
    };
    // Which member of an archive or a turn a passage is in shows only when it is read.
    let each = if filter.path.is_set() { depth } else { query.limit };
    let candidates = shortlist(ranking.into_iter().filter_map(candidate).collect(), each);
    let mut hits = hits::show(cx, &candidates, query.text, weights, mode).await?;
    hits.retain(|hit| filter.path.admits(&hit.file));
    hits.truncate(query.limit);
    Ok(SearchResult { hits, warnings, unsearched, passed_over })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TextKey {
    Command(Option<RelPath>, String),
    Member(u64, u64),
}

/// The best so many of the caller's project, and as many others.
fn shortlist(mut candidates: Vec<Candidate<'_>>, each: usize) -> Vec<Candidate<'_>> {
    candidates.sort_by(|a, b| {
        rounded(b.score).total_cmp(&rounded(a.score)).then(a.document.order.cmp(&b.document.order))
    });
    let (mut by_text, mut by_project) = (BTreeMap::new(), [0, 0]);
    candidates.retain(|Candidate { document, extent, .. }| {
        let text = match &document.owner.body {
            Body::Run { command, .. } => TextKey::Command(document.owner.project.clone(), command.clone()),
            _ => TextKey::Member(extent.key, extent.offset / TEXT_STRIDE),
        };
        let (of_text, of_project) =
            (by_text.entry(text).or_insert(0), &mut by_project[usize::from(document.owner.is_own)]);
        let has_room = *of_text < HITS_PER_TEXT && *of_project < each;
        if has_room {
            (*of_text, *of_project) = (*of_text + 1, *of_project + 1);
        }
        has_room
    });
    candidates
}

struct Keywords<'a> {
    ranking: Vec<(Extent, f32)>,
    /// By the key of its text: the document whose label matches best.
    labelled: BTreeMap<u64, &'a Document>,
    weights: BTreeMap<String, f32>,
}

impl<'a> Keywords<'a> {
    /// A label's score goes to each passage of its document, or stands for the document's start.
    async fn rank(
        cx: &Context,
        library: &'a Library,
        terms: &BTreeMap<String, f32>,
        depth: usize,
    ) -> Result<Self> {
        const START_BYTES: u64 = 512;
        let passages = FullText::passages(cx).score(terms, library.keys.clone(), depth).await?;
        let labels = FullText::labels(cx).score(terms, library.label_keys.clone(), depth).await?;
        let (mut labelled, mut bonus) = (BTreeMap::new(), BTreeMap::new());
        for (document, score) in labels
            .passages
            .iter()
            .filter_map(|(extent, score)| Some((library.by_label_key(extent.key)?, *score)))
        {
            labelled.entry(document.key).or_insert(document);
            bonus.entry(document.key).or_insert(score);
        }
        let mut ranking = passages.passages;
        // The project's own must not be lost among the many hits of others.
        if ranking.len() >= depth && (1..library.keys.len()).contains(&library.own_keys.len()) {
            ranking
                .extend(FullText::passages(cx).score(terms, library.own_keys.clone(), depth).await?.passages);
            ranking.sort_by_key(|(extent, _)| *extent);
            ranking.dedup_by_key(|(extent, _)| *extent);
        }
        ranking.iter_mut().for_each(|(extent, score)| *score += bonus.get(&extent.key).unwrap_or(&0.0));
        ranking.iter().for_each(|(extent, _)| _ = bonus.remove(&extent.key));
        ranking.extend(
            bonus
                .into_iter()
                .map(|(key, score)| (Extent { key, offset: 0, length: START_BYTES, line: 1 }, score)),
        );
        rank(&mut ranking);
        Ok(Self { ranking, labelled, weights: rarities(terms, &passages.frequencies, library.keys.len()) })
    }
}

/// A passage that has no vector yet takes its place by keywords alone, in either mode.
fn fuse(
    mode: Mode,
    stored_vectors: &Vectors,
    keywords: &[(Extent, f32)],
    nearest: &[(Extent, f32)],
) -> Vec<(Extent, f32)> {
    let mut scores =
        BTreeMap::from_iter(nearest.iter().enumerate().map(|(place, (extent, _))| (*extent, fused(place))));
    for (place, (extent, _)) in keywords.iter().enumerate() {
        let votes = usize::from(mode == Mode::Hybrid) + usize::from(!stored_vectors.has_vector(*extent));
        if votes > 0 {
            *scores.entry(*extent).or_default() += votes as f32 * fused(place);
        }
    }
    let mut ranking = Vec::from_iter(scores);
    rank(&mut ranking);
    ranking
}
