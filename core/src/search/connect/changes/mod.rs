//! The hunks by which the project differs from when the command last passed, and which of them broke it.

mod risk;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    sync::Arc,
    vec::Vec,
};
use core::ops::Range;

use gix_imara_diff::{Algorithm, Diff as LineDiff};

use self::risk::Hunk;
use super::{
    Lead,
    codebase::Codebase,
    frames::{self, Role},
    paths::Paths,
    source::{self, enclosing},
};
use crate::{
    content::{
        detect::reads_as_text,
        secrets::{MASK, Scanner},
        text::patch::intern,
    },
    engine::{error::ErrorKind, hash::Hash, limits::SOURCE_FILE_BYTES, path::RelPath},
    runs::{Run, RunId},
    search::{Mode, Result, passages::legible, rounded, terms::Analyzer, words::words},
    snapshot::tree::{Diff, Difference, Node, Selection},
    store::pack::Packs,
};

/// With more changed files than this, as after a change of branch, it says nothing that one is among them.
pub const MOST_CHANGED: usize = 100;
/// So many of a file's hunks are judged, and so many of its frames, since each takes a pass over its lines.
const MOST_IN_FILE: usize = 200;
const MOST_LEADS: usize = 5;
/// A hunk with a smaller share of the best one's score is not listed.
const LEAST_SHARE: f32 = 0.3;
const SHOWN_LINES: usize = 6;
const LINE_BYTES: usize = 200;

/// What speaks for a hunk. That it is there at all counts for `BASE`.
const BASE: f32 = 0.4;
const IN_FRAME: f32 = 3.0;
const IN_FRAMES_FUNCTION: f32 = 1.0;
const QUOTED: f32 = 1.5;
const FUNCTION_NAMED: f32 = 0.8;
const WORDS: f32 = 0.6;
const FILE: f32 = 0.5;

pub struct ChangedFile {
    /// Among the codebase's files.
    pub key: u64,
    pub path: RelPath,
    texts: [String; 2],
}

/// The text files that differ between the checkpoints of two runs. `None` if either has none, or it has expired.
pub async fn between(
    packs: &Packs,
    codebase: &Codebase,
    top: &RelPath,
    [passed, failed]: [&Run; 2],
) -> Result<Option<Vec<ChangedFile>>> {
    let (Some(old), Some(new), Some(inner)) =
        (passed.origin, failed.origin, top.strip_prefix(&failed.top.path))
    else {
        return Ok(None);
    };
    match changed_files(packs, codebase, &inner, [old.root, new.root]).await {
        Err(error) if error.kind() != ErrorKind::Cancelled => Ok(None),
        changed => changed.map(Some),
    }
}

/// Only the codebase's files count, so nothing that git ignores is shown.
async fn changed_files(
    packs: &Packs,
    codebase: &Codebase,
    inner: &RelPath,
    [old, new]: [Hash; 2],
) -> Result<Vec<ChangedFile>> {
    let keys = BTreeMap::from_iter(codebase.files.iter().map(|(key, file)| (&file.path, *key)));
    let (mut diff, mut differences) =
        (Diff::new(packs, Some(old), new, Selection::default(), u64::MAX), Vec::new());
    while let Some(difference) = diff.next().await? {
        let Some(Difference { path, old, new }) = difference.in_files() else { continue };
        differences
            .extend(path.strip_prefix(inner).and_then(|path| Some((*keys.get(&path)?, path, [old, new]))));
        if differences.len() > MOST_CHANGED {
            return Ok(Vec::new());
        }
    }
    let mut changed = Vec::new();
    for (key, path, [old, new]) in differences {
        if let (Some(old), Some(new)) = (text_of(packs, old).await?, text_of(packs, new).await?) {
            changed.push(ChangedFile { key, path, texts: [old, new] });
        }
    }
    Ok(changed)
}

async fn text_of(packs: &Packs, node: Option<Node>) -> Result<Option<String>> {
    let Some(node) = node else { return Ok(Some(String::new())) };
    if node.size > SOURCE_FILE_BYTES as u64 {
        return Ok(None);
    }
    let bytes = packs.read_all(node.hash, node.size).await?;
    Ok(reads_as_text(&bytes).then(|| legible(&bytes)))
}

/// By its key, the indices of each file's lines that frames in `log` name.
pub fn frames_by_file(paths: &Paths, log: &str) -> BTreeMap<u64, Vec<usize>> {
    let (mut by_file, mut seen) = (BTreeMap::<_, Vec<_>>::new(), BTreeSet::new());
    for frame in frames::traces(log).into_iter().flatten().filter(|frame| frame.role != Role::Warning) {
        if seen.insert((frame.path.clone(), frame.line)) {
            for (key, _) in paths.of_frame(&frame.path).into_iter().filter(|(_, certainty)| *certainty >= 0.5)
            {
                let own = by_file.entry(key).or_default();
                own.extend((own.len() < MOST_IN_FILE).then(|| (frame.line as usize).saturating_sub(1)));
            }
        }
    }
    by_file
}

pub struct RankHunks {
    pub files: Vec<ChangedFile>,
    pub frames: BTreeMap<u64, Vec<usize>>,
    /// By key: how well each file fits the evidence, up to 1.
    pub fits: BTreeMap<u64, f32>,
    pub evidence: String,
    /// How much each of the evidence's terms tells.
    pub terms: Arc<BTreeMap<String, f32>>,
    pub passing_run: RunId,
    pub scanner: Arc<Scanner>,
}

/// A file's hunks, and what the trace says of it.
struct Change<'a> {
    file: &'a ChangedFile,
    hunks: Vec<Hunk<'a>>,
    framed_lines: &'a [usize],
    framed_functions: BTreeSet<&'a str>,
}

struct Candidate<'a> {
    file: &'a ChangedFile,
    hunk: &'a Hunk<'a>,
    score: f32,
    /// The index of the line to look at.
    line: usize,
    function: Option<&'a str>,
    reasons: Vec<String>,
}

fn function_at<'a>(lines: &[&'a str], index: usize) -> Option<&'a str> {
    enclosing(lines, index).first().copied()
}

impl RankHunks {
    /// The likeliest, best first.
    pub fn run(self) -> Vec<Lead> {
        let said = BTreeSet::from_iter(words(&self.evidence).map(|(_, word)| word));
        let lines = Vec::from_iter(
            self.files.iter().map(|file| file.texts.each_ref().map(|text| Vec::from_iter(text.lines()))),
        );
        let changes = Vec::from_iter(
            self.files.iter().zip(&lines).map(|(file, lines)| self.change(file, lines, &said)),
        );
        let (mut analyzer, mut candidates) = (Analyzer::default(), Vec::new());
        for change in &changes {
            let risks = risk::of_each(&change.file.path, &change.file.texts[0], &change.hunks, &said);
            for (hunk, risk) in change.hunks.iter().zip(risks) {
                candidates.push(self.judge(change, hunk, risk, &said, &mut analyzer));
            }
        }
        candidates.sort_by(|a, b| b.score.total_cmp(&a.score));
        let least = candidates.first().map_or(0.0, |best| best.score * LEAST_SHARE);
        let best = candidates.into_iter().take_while(|candidate| candidate.score >= least).take(MOST_LEADS);
        best.map(|candidate| self.lead(candidate)).collect()
    }

    fn change<'a>(
        &'a self,
        file: &'a ChangedFile,
        [old, new]: &'a [Vec<&'a str>; 2],
        said: &BTreeSet<&str>,
    ) -> Change<'a> {
        let input = intern(old, new);
        let mut diff = LineDiff::compute(Algorithm::Histogram, &input);
        diff.postprocess_lines(&input);
        let range = |lines: Range<u32>| lines.start as usize..lines.end as usize;
        let mut hunks = Vec::from_iter(diff.hunks().map(|hunk| Hunk {
            removed: &old[range(hunk.before.clone())],
            from: range(hunk.before),
            at: range(hunk.after),
            lines: new,
        }));
        let framed_lines = self.frames.get(&file.key).map_or(&[][..], Vec::as_slice);
        if hunks.len() > MOST_IN_FILE {
            hunks.sort_by_cached_key(|hunk| {
                (
                    !framed_lines.iter().any(|line| hunk.at.contains(line)),
                    !hunk.changed_words().any(|word| said.contains(word)),
                )
            });
            hunks.truncate(MOST_IN_FILE);
        }
        let framed_functions = framed_lines.iter().filter_map(|line| function_at(new, *line)).collect();
        Change { file, hunks, framed_lines, framed_functions }
    }

    /// How much of the evidence's weight these terms have, up to 1.
    fn fit(&self, text: &str, analyzer: &mut Analyzer) -> f32 {
        let (terms, most) =
            (analyzer.terms(text), self.terms.values().copied().fold(f32::MIN_POSITIVE, f32::max));
        let held = BTreeSet::from_iter(terms.split_terminator(' '));
        let sum: f32 = held.iter().filter_map(|term| self.terms.get(*term)).sum();
        sum / (sum + most / 3.0)
    }

    fn judge<'a>(
        &self,
        change: &Change<'a>,
        hunk: &'a Hunk<'a>,
        risk: f32,
        said: &BTreeSet<&str>,
        analyzer: &mut Analyzer,
    ) -> Candidate<'a> {
        let (file, first) = (change.file, hunk.at.start.min(hunk.lines.len().saturating_sub(1)));
        let function = function_at(hunk.lines, first);
        let framed = change.framed_lines.iter().copied().find(|line| hunk.at.contains(line));
        let by_trace = match (framed, function) {
            (Some(_), _) => (IN_FRAME, "the trace goes through it"),
            (None, Some(function)) if change.framed_functions.contains(function) => {
                (IN_FRAMES_FUNCTION, "the trace goes through its function")
            }
            _ => (0.0, ""),
        };
        let quoted =
            Vec::from_iter(hunk.changed_words().filter(|word| word.len() > 2 && said.contains(word)));
        let signs = [
            (by_trace.0, by_trace.1.into()),
            (
                QUOTED * self.fit(&quoted.join(" "), analyzer),
                format!("the failure has {}", quoted[..quoted.len().min(3)].join(", ")),
            ),
            (
                FUNCTION_NAMED * self.fit(function.unwrap_or_default(), analyzer),
                "its function's name fits the failure".into(),
            ),
            (WORDS * self.fit(&[hunk.removed, hunk.added()].concat().join("\n"), analyzer), String::new()),
            (FILE * self.fits.get(&file.key).unwrap_or(&0.0), String::new()),
        ];
        let prior = source::prior(&file.path).max(if framed.is_some() { source::CODE } else { 0.0 });
        let score = risk * prior * (BASE + signs.iter().map(|(strength, _)| strength).sum::<f32>());
        let reasons = signs.into_iter().filter(|(strength, reason)| *strength >= BASE && !reason.is_empty());
        let reasons = reasons.map(|(_, reason)| reason).collect();
        Candidate { file, hunk, score, line: framed.unwrap_or(first), function, reasons }
    }

    fn lead(&self, Candidate { file, hunk, score, line, function, reasons }: Candidate) -> Lead {
        // A line of a private key is known only by what stands before it.
        let masked = file.texts.each_ref().map(|text| self.scanner.mask(text));
        let [old, new] = masked.each_ref().map(|text| Vec::from_iter(text.lines()));
        let written = hunk.removed.iter().chain(hunk.added()).filter(|line| !line.trim().is_empty());
        let indent = written.map(|line| line.len() - line.trim_ascii_start().len()).min().unwrap_or(0);
        let shown = |lines: &[&str], index: usize| {
            let line =
                lines.get(index).map_or(MASK, |line| line.get(indent..).unwrap_or_default().trim_end());
            line[..line.floor_char_boundary(LINE_BYTES)].to_string()
        };
        let side = |sign: char, lines: &[&str], range: Range<usize>| {
            let more = (range.len() > SHOWN_LINES)
                .then(|| format!("{sign} … {} more lines", range.len() - SHOWN_LINES));
            Vec::from_iter(
                range.take(SHOWN_LINES).map(|index| format!("{sign} {}", shown(lines, index))).chain(more),
            )
        };
        let reasons = reasons.iter().map(|reason| self.scanner.mask(reason));
        Lead {
            stash_id: None,
            score: rounded(score),
            text: if hunk.lines.is_empty() { String::new() } else { shown(&new, line).trim().into() },
            file: file.path.to_string(),
            line: line as u64 + 1,
            source: Mode::Keyword,
            function: function.map(String::from),
            why: [format!("changed since {} passed", self.passing_run)].into_iter().chain(reasons).collect(),
            hunk: [side('-', &old, hunk.from.clone()), side('+', &new, hunk.at.clone())].concat(),
        }
    }
}
