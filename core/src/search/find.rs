//! Answering a query across stashes.

use alloc::{collections::BTreeMap, format, rc::Rc, string::String, vec::Vec};
use core::cell::{Cell, RefCell};

use super::{
    Hit, Mode, Query, Result, SearchResult, analyze,
    fulltext::{FullText, WriteLock, extents_of, rank},
    fused, keywords_only,
    library::{self, Document, Library, Source},
    passages::TEXT_STRIDE,
    rounded,
    snippet::{Snipper, Snippet, rarities},
    terms::Analyzer,
    vectors::Vectors,
};
use crate::{
    content::view::PassedOver,
    engine::{
        effect::{Compute, Extent, IoResult, Piece},
        task::Context,
    },
    stash::{Record, StashId, records},
    store::pack::Packs,
};

/// Each ranking is this much deeper than the hits that are wanted, since some of it is dropped or fused.
const EXTRA_DEPTH: usize = 200;

/// So that one long log does not crowd out every other file.
const HITS_PER_DOCUMENT: usize = 3;

/// What a passage's score is multiplied by if it holds the query letter for letter.
const EXACT_BOOST: f32 = 1.5;

/// The documents that a search covers.
struct Scope {
    stashes: Vec<StashId>,
    library: Library,
    /// The versions of the two indexes when they were last seen to hold all of it.
    complete_at: Cell<[Option<u64>; 2]>,
    passed_over: RefCell<PassedOver>,
}

/// The last scope of all stashes, and the last of one.
#[derive(Default)]
pub struct LastScopes([RefCell<Option<Rc<Scope>>>; 2]);

pub async fn find(cx: &Context, query: &Query<'_>, only: Option<&StashId>) -> Result<SearchResult> {
    let (now, all) = (cx.now().await?, records::all(cx).await?);
    let is_covered = |record: &&Record| {
        record.is_indexed() && only.map_or(!record.is_expired(now), |only| *only == record.id)
    };
    let records = Vec::from_iter(all.valid.iter().map(|record| &**record).filter(is_covered));
    let terms = Analyzer::default().query(query.text);
    if records.is_empty() || terms.is_empty() {
        let hint = "No stash in this search is indexed; fcheap_analyze, or `cairn analyze`, indexes one.";
        return Ok(SearchResult {
            warning: (records.is_empty() && !all.valid.is_empty()).then(|| hint.into()),
            ..SearchResult::default()
        });
    }
    let scope = Scope::open(cx, &records, only.is_some()).await?;
    let incomplete = scope.complete_indexes(cx, &records).await.err();
    let library = &scope.library;
    let mut warning = incomplete
        .as_ref()
        .or(library.failure.as_ref())
        .map(|why| format!("Some stashes were not searched: {why}."));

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
            Err(why) => (mode, warning) = (Mode::Keyword, warning.or(Some(keywords_only(&why)))),
        }
    }
    let mut shown = BTreeMap::new();
    ranking.retain(|(extent, _)| {
        *shown.entry((extent.key, extent.offset / TEXT_STRIDE)).and_modify(|count| *count += 1).or_insert(1)
            <= HITS_PER_DOCUMENT
    });
    let document = |(extent, score): (Extent, f32)| {
        Some((labelled.get(&extent.key).copied().or(library.by_key(extent.key))?, extent, score))
    };
    let best = Vec::from_iter(ranking.into_iter().filter_map(document).take(query.limit));
    Ok(SearchResult {
        hits: show(cx, &best, Snip { query: query.text.into(), weights, texts: Vec::new() }, mode).await?,
        warning,
        passed_over: scope.passed_over.borrow().clone(),
    })
}

impl Scope {
    async fn open(cx: &Context, records: &[&Record], is_single: bool) -> Result<Rc<Self>> {
        let scopes = &cx.caches().search_scopes;
        let (last, stashes) = (
            &scopes.0[usize::from(is_single)],
            Vec::from_iter(records.iter().map(|record| record.id.clone())),
        );
        if let Some(scope) =
            last.borrow().clone().filter(|scope| scope.stashes == stashes && scope.library.failure.is_none())
        {
            return Ok(scope);
        }
        let (library, _) = Library::open(cx, records).await?;
        let (complete_at, passed_over) = Default::default();
        Ok(last.borrow_mut().insert(Rc::new(Self { stashes, library, complete_at, passed_over })).clone())
    }

    /// The indexes are a cache, so they may have been damaged or deleted since a stash was indexed.
    async fn complete_indexes(&self, cx: &Context, records: &[&Record]) -> Result<()> {
        let (passages, labels, known) =
            (FullText::passages(cx), FullText::labels(cx), self.complete_at.get());
        if known != [None; 2]
            && matches!((passages.list(known[0]).await, labels.list(known[1]).await), (Ok(None), Ok(None)))
        {
            return Ok(());
        }
        if let (Ok(Some(passages)), Ok(Some(labels))) = (passages.list(None).await, labels.list(None).await) {
            let is_there = |document: &Document| {
                let is_labelled = !extents_of(&labels, document.label_key).is_empty();
                !extents_of(&passages, document.key).is_empty()
                    && (is_labelled || !analyze::has_text(&passages, document))
            };
            if self.library.documents.iter().all(is_there) {
                self.passed_over.replace(self.library.passed_over(&passages));
                self.complete_at.set([Some(passages.version), Some(labels.version)]);
                return Ok(());
            }
        }
        let lock = WriteLock::take(cx).await?;
        // What is missing may be of a stash that was dropped a moment ago.
        let (mut library, packs) = Library::open(cx, records).await?;
        let inventory = analyze::index(&packs, &lock, &library).await?;
        self.passed_over.replace(library.passed_over(&inventory));
        library.failure.take().map_or(Ok(()), Err)
    }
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

async fn show(cx: &Context, best: &[(&Document, Extent, f32)], snip: Snip, mode: Mode) -> Result<Vec<Hit>> {
    let passages = Vec::from_iter(best.iter().map(|(document, extent, _)| (*document, *extent)));
    let found = library::read(&Packs::open(cx).await?, &passages).await?;
    let (members, texts): (Vec<_>, _) =
        found.into_iter().map(|it| it.map(|it| (it.member, it.text)).unzip()).unzip();
    let snippets = cx.compute(Snip { texts, ..snip }).await?;
    let hit = |(at, snippet): (usize, Option<Snippet>)| {
        let ((document, extent, score), snippet, member) = (&best[at], snippet?, members[at].as_ref()?);
        Some(Hit {
            stash_id: (*document.stash).clone(),
            score: rounded(if snippet.holds_whole_query && mode != Mode::Semantic {
                score * EXACT_BOOST
            } else {
                *score
            }),
            text: snippet.text,
            file: if member.is_empty() {
                document.label.clone()
            } else {
                format!("{}/{member}", document.label)
            },
            line: matches!(document.source, Source::File(_)).then_some(extent.line + snippet.newlines),
            source: mode,
        })
    };
    let mut hits = Vec::from_iter(snippets.into_iter().enumerate().filter_map(hit));
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
    Ok(hits)
}

#[derive(Debug)]
struct Snip {
    query: String,
    weights: BTreeMap<String, f32>,
    texts: Vec<Option<String>>,
}

impl Compute for Snip {
    type Output = Vec<Option<Snippet>>;

    fn run(self, _: Vec<IoResult<Piece>>) -> Self::Output {
        let mut snipper = Snipper::new(&self.query, self.weights);
        self.texts.iter().map(|text| Some(snipper.snip(text.as_ref()?))).collect()
    }
}
