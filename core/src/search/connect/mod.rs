//! From a bug's evidence to the source files most likely at fault.

mod changes;
mod clues;
mod codebase;
mod evidence;
mod frames;
mod judge;
mod last_pass;
mod leads;
mod paths;
mod signals;
mod source;
mod suspects;

use alloc::{
    collections::BTreeMap,
    string::{String, ToString},
    vec::Vec,
};

use self::{
    changes::{RankHunks, frames_by_file},
    codebase::Codebase,
    last_pass::{LastPass, doubt, traced_text},
    leads::MakeLeads,
    signals::Signal,
    suspects::{Suspect, Suspects, order},
};
pub use self::{evidence::Evidence, leads::Lead};
use super::{
    Mode, Query, Result, SearchError, embed,
    fulltext::key_of,
    fused, keywords_only,
    passages::{cut, legible},
    rounded,
    vectors::Vectors,
};
use crate::{
    content::secrets::Scanner,
    engine::{hash::Hash, limits::MIB, task::Context},
    snapshot::directory::Located,
    stash::{StashId, scan},
    store::pack::{Packs, Position},
};

/// Files that are read, beyond the number of leads.
const EXAMINED: usize = 40;

/// Where hunks lead the list, so many other files of the trace follow them at most.
const FILES_AFTER_HUNKS: usize = 3;

/// In hybrid mode, a place by vectors counts this much of a place by keywords.
const VECTORS: f32 = 0.25;

/// How much source the semantic mode goes through, likeliest files first.
const SEMANTIC_BYTES: u64 = 16 * MIB as u64;

const NO_FILES: &str = "The codebase has no files, or git's rules ignore them all.";
const NOTHING_LIKELY: &str = "No file here is likely: the evidence names none, and none has much of its words. \
    Check that this is the right codebase, or give a stack trace or the message of the error.";

pub struct Connect<'a> {
    pub stash_id: Option<StashId>,
    /// What the query is drawn from, unless the caller typed it.
    pub evidence: Option<&'a Evidence>,
    pub codebase: &'a Located,
    pub rebuilds: bool,
}

pub struct Leads {
    pub leads: Vec<Lead>,
    pub warning: Option<String>,
}

impl Connect<'_> {
    pub async fn run(self, cx: &Context, query: &Query<'_>) -> Result<Leads> {
        let codebase = Codebase::refresh(cx, self.codebase, self.rebuilds).await?;
        let last_pass = LastPass::find(cx, &codebase, &self.codebase.real, self.evidence).await?;
        let doubt = match self.evidence {
            Some(Evidence::Run(run)) => doubt(cx, run, last_pass.as_ref()).await?,
            _ => None,
        };
        let Leads { leads, warning } = self.leads(cx, query, codebase, last_pass).await?;
        Ok(Leads {
            leads,
            warning: doubt.into_iter().chain(warning).reduce(|first, next| first + " " + &next),
        })
    }

    async fn leads(
        &self,
        cx: &Context,
        query: &Query<'_>,
        codebase: Codebase,
        last_pass: Option<LastPass>,
    ) -> Result<Leads> {
        let (mut mode, mut warning) = (query.mode(cx), None);
        let (passing_run, changed) = last_pass.as_ref().map(|it| (it.run, it.changed.as_slice())).unzip();
        let mut gathered = Suspects::gather(cx, &codebase, query.text, changed.unwrap_or_default()).await?;
        let hunks = self.hunks(cx, last_pass, &gathered, query.text).await?;
        let goes_wide = mode == Mode::Semantic && cx.settings().embedder.is_some();
        let mut suspects =
            gathered.likeliest(query.limit + EXAMINED, if goes_wide { SEMANTIC_BYTES } else { 0 }).await?;
        if !goes_wide
            && hunks.is_empty()
            && !suspects.iter().take(10).any(|suspect| gathered.is_likely(suspect))
        {
            let why = if codebase.files.is_empty() { NO_FILES } else { NOTHING_LIKELY };
            return Ok(Leads { leads: Vec::new(), warning: Some(why.into()) });
        }
        if mode != Mode::Keyword {
            match self.rank_by_vectors(cx, &codebase, query.text, mode, &mut suspects).await {
                Ok(left_out) => warning = left_out,
                Err(SearchError::Guarded) if mode == Mode::Semantic => return Err(SearchError::Guarded),
                Err(why) => (mode, warning) = (Mode::Keyword, Some(keywords_only(&why))),
            }
        }
        // A report may have only words to go by. A run has more, and many words that mean nothing.
        let goes_by_words = goes_wide || !matches!(self.evidence, Some(Evidence::Run(_)));
        let is_worth_listing = |suspect: &Suspect| {
            if hunks.is_empty() {
                goes_by_words || Suspects::is_pointed_to(suspect) || gathered.is_likely(suspect)
            } else {
                suspect.frame.is_some()
            }
        };
        let has_hunk = |suspect: &Suspect| hunks.iter().any(|hunk| hunk.file == suspect.path.to_string());
        suspects.retain(|suspect| suspect.score > 0.0 && is_worth_listing(suspect) && !has_hunk(suspect));
        suspects.truncate(if hunks.is_empty() { query.limit } else { FILES_AFTER_HUNKS });
        let (evidence, terms) = (query.text.into(), gathered.terms);
        let leads = MakeLeads {
            suspects,
            evidence,
            terms,
            stash_id: self.stash_id.clone(),
            scanner: Scanner::shared(cx),
            mode,
            passing_run,
        };
        let files = cx.compute(move || leads.run()).await?;
        // Scores descend, though a hunk's and a file's are not of one scale.
        let floor = files.first().map_or(0.0, |best| best.score);
        let hunks = hunks.into_iter().map(|hunk| Lead {
            stash_id: self.stash_id.clone(),
            score: rounded((hunk.score + floor) as f32),
            ..hunk
        });
        Ok(Leads { leads: hunks.chain(files).take(query.limit).collect(), warning })
    }

    async fn hunks(
        &self,
        cx: &Context,
        last_pass: Option<LastPass>,
        suspects: &Suspects<'_>,
        evidence: &str,
    ) -> Result<Vec<Lead>> {
        let (Some(Evidence::Run(failed)), Some(LastPass { run, files, .. })) = (self.evidence, last_pass)
        else {
            return Ok(Vec::new());
        };
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let ranking = RankHunks {
            files,
            frames: frames_by_file(&suspects.paths, &traced_text(cx, failed).await?),
            fits: suspects.fits(),
            evidence: evidence.into(),
            terms: suspects.terms.clone(),
            passing_run: run,
            scanner: Scanner::shared(cx),
        };
        Ok(cx.compute(move || ranking.run()).await?)
    }

    async fn is_flagged(&self, cx: &Context, codebase: &Codebase, query: &str) -> Result<bool> {
        if let Some(Evidence::Stash(record, _)) = self.evidence
            && scan::stash_holds_secret(&Packs::open(cx).await?, record).await?
        {
            return Ok(true);
        }
        let drawn = self.evidence.map(|_| query.to_string().into());
        Ok(scan::texts_hold_secret(cx, Vec::from_iter(drawn)).await? || codebase.holds_secret(cx).await?)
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
        if embed::is_guarded(cx) && self.is_flagged(cx, codebase, query).await? {
            return Err(SearchError::Guarded);
        }
        let examined = Vec::from_iter(suspects.iter().flat_map(|suspect| &suspect.examined));
        let keys = Vec::from_iter(examined.iter().map(|examined| key_of(Hash::of(&examined.text))));
        let passages = examined.iter().zip(&keys).flat_map(|(examined, key)| {
            cut(*key, Position::default(), &examined.text)
                .filter(|(extent, _)| mode == Mode::Semantic || extent.offset == examined.passage.offset)
        });
        let pending = passages
            .filter(|(extent, _)| !stored_vectors.holds(*extent))
            .map(|(extent, text)| (extent, legible(text)));
        stored_vectors.fill(pending.collect(), &embed::deadline(cx).await?).await?;
        let mut among = keys.clone();
        among.sort_unstable();
        let mut places = BTreeMap::new();
        for (extent, _) in stored_vectors.nearest(query, among.into(), usize::MAX).await? {
            let place = places.len();
            places.entry(extent.key).or_insert(place);
        }
        for (place, (suspect, key)) in suspects.iter_mut().zip(keys).enumerate() {
            let by_vectors = fused(places.get(&key).copied().unwrap_or(place));
            // No likeness of meaning outweighs a frame.
            let is_pinned = place == 0 && suspect.strengths[Signal::Innermost] > 0.0;
            suspect.score = match mode {
                Mode::Semantic => by_vectors,
                _ => fused(place) + VECTORS * if is_pinned { 1.0 } else { by_vectors },
            };
        }
        suspects.sort_by(order);
        Ok(stored_vectors.warning())
    }
}
