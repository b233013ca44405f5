//! Where in a suspect file to look, and why.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};

use serde::Serialize;

use super::{
    frames::Role,
    judge::{Examined, without_imports},
    signals::{Signal, WEIGHTS},
    source::enclosing,
    suspects::Suspect,
};
use crate::{
    content::secrets::Scanner,
    runs::RunId,
    search::{Mode, passages::legible, rounded, snippet::Snipper, terms::Analyzer, words::words},
    stash::StashId,
};

const LINE_BYTES: usize = 200;
const MOST_REASONS: usize = 3;
const MOST_NAMED: usize = 4;
/// A signal that adds less to the score is not given as a reason.
const LEAST_PART: f32 = 0.08;

#[derive(Debug, Serialize)]
pub struct Lead {
    /// Where the evidence is from, if from a stash or a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stash_id: Option<StashId>,
    pub score: f64,
    pub text: String,
    pub file: String,
    pub line: u64,
    pub source: Mode,
    /// The one around that line.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub why: Vec<String>,
    /// What has changed there since the last passing run. Each line begins with `-` or `+`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hunk: Vec<String>,
}

pub struct MakeLeads {
    pub suspects: Vec<Suspect>,
    pub evidence: String,
    pub terms: Arc<BTreeMap<String, f32>>,
    pub stash_id: Option<StashId>,
    pub scanner: Arc<Scanner>,
    pub mode: Mode,
    pub passing_run: Option<RunId>,
}

impl MakeLeads {
    pub fn run(self) -> Vec<Lead> {
        let (mut snipper, mut analyzer) =
            (Snipper::by_terms((*self.terms).clone(), self.scanner.clone()), Analyzer::default());
        let spellings = BTreeMap::from_iter(
            words(&self.evidence).filter_map(|(_, word)| Some((analyzer.term_of(word)?, word))),
        );
        let lead = |suspect: &Suspect| {
            let examined = suspect.examined.as_ref()?;
            let passage = legible(
                &examined.text[examined.passage.offset as usize..][..examined.passage.length as usize],
            );
            let snippet = snipper.snip(&without_imports(&passage));
            let text = legible(&examined.text);
            let lines = Vec::from_iter(text.lines());
            let snipped = (examined.passage.line + snippet.newlines) as usize - 1;
            let index = telling_line(suspect, examined, &lines).unwrap_or(snipped);
            let shown = match lines.get(index).map(|line| line.trim()) {
                // Of a long line, the snippet has the part that matters.
                Some(line) if line.len() <= LINE_BYTES || index != snipped => {
                    let line = self.scanner.mask(line);
                    line[..line.floor_char_boundary(LINE_BYTES)].into()
                }
                _ => snippet.text,
            };
            Some(Lead {
                stash_id: self.stash_id.clone(),
                score: rounded(suspect.score),
                text: shown,
                file: suspect.path.to_string(),
                line: index as u64 + 1,
                source: self.mode,
                function: enclosing(&lines, index).first().map(|name| String::from(*name)),
                why: self.reasons(suspect, examined, &spellings),
                hunk: Vec::new(),
            })
        };
        self.suspects.iter().filter_map(lead).collect()
    }

    fn reasons(
        &self,
        suspect: &Suspect,
        examined: &Examined,
        spellings: &BTreeMap<String, &str>,
    ) -> Vec<String> {
        let is_framed = suspect.frame.is_some();
        let reason = |signal| match signal {
            Signal::Frame => {
                Some(match (suspect.frame.as_ref()?.role, suspect.strengths[Signal::Innermost] > 0.0) {
                    (Role::Call, true) => "the project's innermost frame".into(),
                    (Role::Call, false) => "a frame of the trace".into(),
                    (Role::Error, _) => "an error is reported here".into(),
                    (Role::Warning, _) => "a warning is reported here".into(),
                })
            }
            Signal::Changed => Some(format!("the file has changed since {} passed", self.passing_run?)),
            Signal::Mention if !is_framed => Some("the evidence names it".into()),
            Signal::Definition if !examined.definitions.is_empty() => {
                let mut names = Vec::from_iter(examined.definitions.iter().map(|(name, _)| name.as_str()));
                names.sort_by_key(|name| (usize::MAX - name.len(), *name));
                names.dedup();
                Some(format!("defines {}", names[..names.len().min(2)].join(", ")))
            }
            Signal::Phrase => {
                quoted_line(examined).map(|index| format!("the evidence quotes line {}", index + 1))
            }
            Signal::Twin => Some(format!("{} fits the evidence", suspect.twin.as_ref()?)),
            Signal::Imported => Some(format!("imported by {}", suspect.importer.as_ref()?)),
            _ => None,
        };
        let counted = WEIGHTS.iter().filter(|(signal, weight)| {
            weight * suspect.strengths[*signal] >= LEAST_PART || *signal == Signal::Frame
        });
        let mut reasons = Vec::from_iter(counted.filter_map(|(signal, _)| reason(*signal)));
        reasons.dedup();
        reasons.truncate(MOST_REASONS);
        let mut held = Vec::from_iter(
            examined.terms.iter().filter_map(|term| Some((self.terms[term], *spellings.get(term)?))),
        );
        held.sort_by(|a, b| b.0.total_cmp(&a.0));
        let held = Vec::from_iter(held.into_iter().take(MOST_NAMED).map(|(_, word)| word));
        if reasons.len() < 2 && !held.is_empty() {
            reasons.push(format!("has the words {}", held.join(", ")));
        }
        if reasons.is_empty() {
            reasons.push(
                if self.mode == Mode::Keyword { "its name fits the evidence" } else { "near in meaning" }
                    .into(),
            );
        }
        reasons
    }
}

/// The index of the line that a frame names, that holds a message of the evidence, or that defines one of its names.
fn telling_line(suspect: &Suspect, examined: &Examined, lines: &[&str]) -> Option<usize> {
    let first = examined.passage.line as usize - 1;
    let nearest_definition =
        examined.definitions.iter().map(|(_, index)| *index).min_by_key(|index| index.abs_diff(first));
    let in_passage = |index: &usize| {
        lines[first.min(*index)..*index].iter().map(|line| line.len() as u64).sum::<u64>()
            < examined.passage.length
            && *index >= first
    };
    let by_frame = suspect.frame.as_ref().and_then(|frame| frame.line_in(lines));
    by_frame
        .or(quoted_line(examined))
        .or(nearest_definition.filter(|index| examined.definitions.len() == 1 || in_passage(index)))
}

/// The line with the most phrases, if they make five words or more.
fn quoted_line(examined: &Examined) -> Option<usize> {
    let mut counts = BTreeMap::new();
    examined.phrases.values().for_each(|index| *counts.entry(*index).or_insert(0) += 1);
    counts
        .into_iter()
        .rev()
        .max_by_key(|(_, count)| *count)
        .filter(|(_, count)| *count >= 3)
        .map(|(index, _)| index)
}
