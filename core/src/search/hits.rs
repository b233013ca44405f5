//! What a search shows of the passages that it has found, and in which order.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};

use hashbrown::HashMap;
use serde::Serialize;

use super::{
    Mode, Result,
    library::{Document, Source},
    reading::{self, PassageText},
    rounded,
    snippet::{Snipper, Snippet},
    turns::{self, TurnPart},
};
use crate::{
    content::secrets::Scanner,
    engine::{effect::Extent, grants::is_granted, hash::Hash, task::Context},
    kept::What,
    project::{Project, Scope},
    stash::StashId,
    store::pack::Packs,
    timeline::{Point, Turn},
};

/// What a passage's score is multiplied by if it holds the query letter for letter.
const EXACT_BOOST: f32 = 1.5;

/// A hit that holds less than this share of what the best one holds of the query is a poor answer.
const POOR: f32 = 0.5;

const PROMPT_CHARACTERS: usize = 80;

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Hit {
    /// What `cas_read` takes to read it, which may be a run or a checkpoint.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stash_id: Option<StashId>,
    pub score: f64,
    pub text: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub file: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub source: Mode,
    /// `None` for a stash.
    #[serde(flatten)]
    pub origin: Option<Origin>,
    /// If it is not the caller's, and the caller may know its path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
}

/// A subject or a turn's number means another thing in another project, so a hit there is read by its hash.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Origin {
    Run {
        command: String,
    },
    Blob {
        hash: Hash,
    },
    Note {
        subject: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        hash: Option<Hash>,
    },
    Turn {
        turn: u64,
        part: TurnPart,
        prompt: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        hash: Option<Hash>,
    },
}

pub struct Candidate<'a> {
    pub document: &'a Document,
    pub extent: Extent,
    pub score: f32,
}

/// The caller's project comes first, but a poor answer there does not come before a good one elsewhere.
pub async fn show(
    cx: &Context,
    candidates: &[Candidate<'_>],
    query: &str,
    weights: BTreeMap<String, f32>,
    mode: Mode,
) -> Result<Vec<Hit>> {
    let passages = Vec::from_iter(candidates.iter().map(|candidate| (candidate.document, candidate.extent)));
    let texts = reading::read(&Packs::open(cx).await?, &passages).await?;
    let (query, scanner, scope) = (String::from(query), Scanner::shared(cx), Scope::of_caller(cx).await?);
    let snipped = cx.compute(move || snip_each(texts, Snipper::new(&query, weights, scanner))).await?;
    let found = without_repeats(
        candidates.iter().zip(snipped).filter_map(|(candidate, it)| Some((candidate, it?))).collect(),
    );
    let is_mixed =
        found.windows(2).any(|pair| pair[0].0.document.owner.is_own != pair[1].0.document.owner.is_own);
    let most = found.iter().map(|(_, (_, snippet))| snippet.weight).fold(0.0, f32::max);
    let mut hits = Vec::from_iter(found.into_iter().map(|(candidate, (passage, snippet))| {
        let tier = (is_mixed && snippet.weight < POOR * most, !candidate.document.owner.is_own);
        (tier, candidate.hit(cx, &scope, passage, snippet, mode))
    }));
    hits.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.score.total_cmp(&a.1.score)));
    // Programs may sort by score.
    let mut ceiling = f64::MAX;
    for (_, hit) in &mut hits {
        ceiling = ceiling.min(hit.score);
        hit.score = ceiling;
    }
    Ok(hits.into_iter().map(|(_, hit)| hit).collect())
}

type Found<'a> = (&'a Candidate<'a>, (PassageText, Snippet));

/// A line that git or the person has only taken away or put back counts as a hit in the earliest turn that has it.
fn without_repeats(mut found: Vec<Found<'_>>) -> Vec<Found<'_>> {
    let line = |(candidate, (passage, snippet)): &Found| {
        let turn = candidate.turn().filter(|_| passage.part.is_some_and(TurnPart::is_of_file))?;
        let top = candidate.document.owner.kept.top.as_ref().map(|top| top.path.clone());
        Some(((top, passage.member.clone(), snippet.print), turn.number))
    };
    let mut earliest = HashMap::new();
    for (line, turn) in found.iter().filter_map(line) {
        earliest.entry(line).and_modify(|first| *first = turn.min(*first)).or_insert(turn);
    }
    found.retain(|hit| {
        !hit.0.turn().is_some_and(turns::may_repeat)
            || line(hit).is_none_or(|(line, turn)| earliest[&line] == turn)
    });
    found
}

impl Candidate<'_> {
    pub fn turn(&self) -> Option<&Turn> {
        if let What::Turn(turn, _) = &self.document.owner.kept.what { Some(turn) } else { None }
    }

    fn hit(&self, cx: &Context, scope: &Scope, passage: PassageText, snippet: Snippet, mode: Mode) -> Hit {
        let Document { label, owner, source, .. } = self.document;
        let (id, origin) = match &owner.kept.what {
            What::Stash(_) | What::Checkpoint { .. } => (Some(owner.kept.id()), None),
            What::Run { run, .. } => {
                (Some(owner.kept.id()), Some(Origin::Run { command: run.command.clone() }))
            }
            What::Blob { hash, .. } => (None, Some(Origin::Blob { hash: *hash })),
            What::Note { name, .. } => {
                let hash = match source {
                    Source::File { hash, .. } | Source::Blob { hash, .. }
                        if !owner.is_own && !owner.kept.project.is_shared() =>
                    {
                        Some(*hash)
                    }
                    _ => None,
                };
                (None, Some(Origin::Note { subject: name.into(), hash }))
            }
            What::Turn(turn, _) => {
                let part = passage.part.unwrap_or(TurnPart::Prompt);
                let point = if part == TurnPart::Removed { Point::Before } else { Point::After }(turn.number);
                let prompt = turn.label.chars().take(PROMPT_CHARACTERS).collect();
                let hash = passage.hash.filter(|_| !owner.is_own);
                (
                    (owner.is_own && !turn.stretches.is_empty()).then(|| point.to_string()),
                    Some(Origin::Turn { turn: turn.number, part, prompt, hash }),
                )
            }
        };
        let is_exact = snippet.holds_whole_query && mode != Mode::Semantic;
        let has_lines =
            !matches!(source, Source::Derived(_)) && passage.part.is_none_or(TurnPart::is_of_file);
        let slash = if label.is_empty() || passage.member.is_empty() { "" } else { "/" };
        let top = scope
            .project(owner.kept.project)
            .filter(|_| !matches!(owner.kept.what, What::Turn(_, _)))
            .map(Project::path);
        let top = top.or(owner.kept.top.as_ref().map(|top| &top.path));
        let project = top.filter(|path| !owner.is_own && is_granted(cx, path));
        Hit {
            stash_id: id.and_then(|id| id.try_into().ok()),
            score: rounded(if is_exact { self.score * EXACT_BOOST } else { self.score }),
            // A script may print the commands that it runs.
            text: if owner.kept.run().is_some() {
                Scanner::shared(cx).mask_command(&snippet.text)
            } else {
                snippet.text
            },
            file: format!("{label}{slash}{}", passage.member),
            line: has_lines.then_some(self.extent.line + snippet.newlines),
            source: mode,
            origin,
            project: project.map(|path| path.absolute()),
        }
    }
}

fn snip_each(texts: Vec<Option<PassageText>>, mut snipper: Snipper) -> Vec<Option<(PassageText, Snippet)>> {
    let mut snip = |passage: PassageText| {
        let snippet = snipper.snip(&passage.text);
        (passage, snippet)
    };
    texts.into_iter().map(|passage| passage.map(&mut snip)).collect()
}
