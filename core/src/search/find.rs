//! Answering a query across all that is kept.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    rc::Rc,
    string::String,
    vec::Vec,
};

use super::{
    Mode, PathFilter, Query, Result, SearchError,
    corpus::{Corpus, Omissions, Patience, Unsearched},
    filter::Filter,
    fulltext::{FullText, rank},
    fused,
    hits::{self, Candidate, Hit},
    keywords_only,
    library::{Document, Library},
    owner::Owners,
    passages::TEXT_STRIDE,
    rounded,
    snippet::rarities,
    terms::Analyzer,
    turns,
    vectors::Vectors,
};
use crate::{
    content::view::PassedOver,
    engine::{
        effect::Extent,
        limits::{INDEXING_SECONDS, LISTING_SECONDS},
        task::Context,
    },
    kept::What,
    project::ProjectId,
};

/// Each ranking is this much deeper than the hits that are wanted, since some of it is dropped or fused.
const EXTRA_DEPTH: usize = 200;

/// So that one long log, or the many runs of one command, do not crowd out everything else.
const HITS_PER_TEXT: usize = 3;

/// So many hits that may turn out to repeat another are read besides those that are wanted.
const POSSIBLE_REPEATS: usize = 100;

#[derive(Default)]
pub struct SearchResult {
    pub hits: Vec<Hit>,
    pub warnings: Vec<String>,
    pub unsearched: Vec<Unsearched>,
    pub passed_over: PassedOver,
    /// The projects whose indexes have grown.
    pub indexed: Vec<ProjectId>,
}

impl SearchResult {
    fn warn(&mut self, failure: Option<&SearchError>) {
        let warning = failure.map(|why| format!("Some of what is kept was not searched: {why}."));
        self.warnings.extend(warning.filter(|warning| !self.warnings.contains(warning)));
    }

    /// Makes the projects' indexes hold their documents, as far as there is time.
    async fn prepare(
        &mut self,
        cx: &Context,
        owners: Owners,
        path: &PathFilter,
        mut patience: Patience,
    ) -> Result<Vec<Rc<Corpus>>> {
        let (deadline, mut corpora) =
            (patience.deadline(cx, LISTING_SECONDS + INDEXING_SECONDS).await?, Vec::new());
        for (project, owners) in owners.by_project {
            if !corpora.is_empty() && deadline.has_passed(cx).await? {
                patience = Patience::Spent;
            }
            let corpus = Corpus::open(cx, project, owners, path, patience).await?;
            let Omissions { has_indexed, unsearched, passed_over, failure } =
                corpus.complete(cx, patience).await?;
            self.warn(failure.as_ref().or(corpus.library.failure.as_ref()));
            unsearched.into_iter().for_each(|more| more.add_to(&mut self.unsearched));
            self.passed_over.append(passed_over);
            self.indexed.extend(has_indexed.then_some(project));
            corpora.push(corpus);
        }
        Ok(corpora)
    }
}

pub async fn find(
    cx: &Context,
    query: &Query<'_>,
    filter: Filter,
    patience: Patience,
) -> Result<SearchResult> {
    let (path, mut result) = (filter.path.clone(), SearchResult::default());
    let (owners, terms) = (Owners::sought(cx, filter).await?, Analyzer::default().query(query.text));
    result.warn(owners.failure.as_ref());
    if owners.by_project.is_empty() || terms.is_empty() {
        return Ok(result);
    }
    let corpora = result.prepare(cx, owners, &path, patience).await?;
    let libraries = Vec::from_iter(corpora.iter().map(|corpus| &corpus.library));

    let depth = query.limit + EXTRA_DEPTH;
    let Keywords { mut ranking, labelled, weights } = Keywords::rank(cx, &libraries, &terms, depth).await?;
    let mut mode = query.mode(cx);
    if mode != Mode::Keyword {
        let nearest = async {
            let stored_vectors = Vectors::of_stashes(cx).await?;
            let keys = BTreeSet::from_iter(libraries.iter().flat_map(|library| library.keys.iter().copied()));
            Ok((stored_vectors.nearest(query.text, keys.into_iter().collect(), depth).await?, stored_vectors))
        };
        match nearest.await {
            Ok((nearest, stored_vectors)) => ranking = fuse(mode, &stored_vectors, &ranking, &nearest),
            Err(why) => {
                mode = Mode::Keyword;
                result.warnings.push(keywords_only(&why));
            }
        }
    }
    let candidate = |(extent, score): (Extent, f32)| {
        let first = libraries.iter().find_map(|library| library.by_key(extent.key))?;
        let named = labelled.get(&extent.key).filter(|named| named.owner.is_own || !first.owner.is_own);
        Some(Candidate { document: named.copied().unwrap_or(first), extent, score })
    };
    // Which member of an archive or a turn a passage is in shows only when it is read.
    let each = if path.is_set() { depth } else { query.limit };
    let candidates = shortlist(ranking.into_iter().filter_map(candidate).collect(), each);
    let mut hits = hits::show(cx, &candidates, query.text, weights, mode).await?;
    hits.retain(|hit| path.admits(&hit.file));
    hits.truncate(query.limit);
    Ok(SearchResult { hits, ..result })
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TextKey {
    Command(ProjectId, String),
    Member(u64, u64),
}

/// The best so many of the caller's project, and as many others.
fn shortlist(mut candidates: Vec<Candidate<'_>>, each: usize) -> Vec<Candidate<'_>> {
    candidates.sort_by(|a, b| {
        rounded(b.score).total_cmp(&rounded(a.score)).then(a.document.order.cmp(&b.document.order))
    });
    let (mut by_text, mut by_project, mut repeats) = (BTreeMap::new(), [0, 0], 0);
    candidates.retain(|candidate @ &Candidate { document, extent, .. }| {
        let text = match &document.owner.kept.what {
            What::Run { run, .. } => TextKey::Command(document.owner.kept.project, run.command.clone()),
            _ => TextKey::Member(extent.key, extent.offset / TEXT_STRIDE),
        };
        let (of_text, of_project) =
            (by_text.entry(text).or_insert(0), &mut by_project[usize::from(document.owner.is_own)]);
        let has_room = *of_text < HITS_PER_TEXT && *of_project < each;
        if has_room {
            *of_text += 1;
            if repeats < POSSIBLE_REPEATS && candidate.turn().is_some_and(turns::may_repeat) {
                repeats += 1;
            } else {
                *of_project += 1;
            }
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
    async fn rank(
        cx: &Context,
        libraries: &[&'a Library],
        terms: &BTreeMap<String, f32>,
        depth: usize,
    ) -> Result<Self> {
        let mut keywords = Self { ranking: Vec::new(), labelled: BTreeMap::new(), weights: BTreeMap::new() };
        let mut frequencies = alloc::vec![0; terms.len()];
        for library in libraries {
            let more = keywords.add(cx, library, terms, depth).await?;
            frequencies.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
        }
        rank(&mut keywords.ranking);
        // Several projects may have one text.
        let mut seen = BTreeSet::new();
        keywords.ranking.retain(|(extent, _)| seen.insert(*extent));
        keywords.weights =
            rarities(terms, &frequencies, libraries.iter().map(|library| library.keys.len()).sum());
        Ok(keywords)
    }

    /// A label's score goes to each passage of its document, or stands for the document's start. Returns how many
    /// passages hold each term.
    async fn add(
        &mut self,
        cx: &Context,
        library: &'a Library,
        terms: &BTreeMap<String, f32>,
        depth: usize,
    ) -> Result<Vec<u64>> {
        const START_BYTES: u64 = 512;
        let passages =
            FullText::passages(cx, library.project).score(terms, library.keys.clone(), depth).await?;
        let labels =
            FullText::labels(cx, library.project).score(terms, library.label_keys.clone(), depth).await?;
        let mut bonus = BTreeMap::new();
        for (document, score) in labels
            .passages
            .iter()
            .filter_map(|(extent, score)| Some((library.by_label_key(extent.key)?, *score)))
        {
            self.labelled.entry(document.key).or_insert(document);
            bonus.entry(document.key).or_insert(score);
        }
        let with_bonus =
            |(extent, score): &(Extent, f32)| (*extent, score + bonus.get(&extent.key).unwrap_or(&0.0));
        self.ranking.extend(passages.passages.iter().map(with_bonus));
        for (extent, _) in &passages.passages {
            bonus.remove(&extent.key);
        }
        let start = |(key, score)| (Extent { key, offset: 0, length: START_BYTES, line: 1 }, score);
        self.ranking.extend(bonus.into_iter().map(start));
        Ok(passages.frequencies)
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
