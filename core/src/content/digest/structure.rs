//! How a log's lines belong together: in the steps of a job, in lists, and in stack traces and diagnostics.

use alloc::vec::Vec;
use core::ops::Range;

use super::{
    clean::Marker,
    entry::{Company, Entry},
    signals::{Role, Signal},
    template::Template,
};

/// A step's exit status is among its last so many lines.
const CLOSING_LINES: usize = 4;
/// So many lines in a row that begin with the same word are a list.
const LIST_LINES: usize = 8;
const LONGEST_INTERRUPTION: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The first that failed. Where none says so, each that does not say otherwise.
    Failed,
    /// It failed later, or may be part of the first that did.
    Suspect,
    /// Before the failure, with no status of its own.
    Unknown,
    /// It ended well, or only cleaned up after the failure.
    Harmless,
}

pub struct Step {
    pub entries: Range<usize>,
    pub outcome: Outcome,
    /// The entry that the step's trouble leads up to.
    pub verdict: Option<usize>,
}

/// A log without a CI service's markers is one step.
pub fn steps(entries: &[Entry]) -> Vec<Step> {
    let begins_step = |index: &usize| {
        let has_ended = |previous: usize| closes_step(&entries[previous]);
        entries[*index].marker == Some(Marker::Step) || index.checked_sub(1).is_none_or(has_ended)
    };
    let bounds = Vec::from_iter((0..entries.len()).filter(begins_step).chain([entries.len()]));
    let mut steps = Vec::from_iter(bounds.windows(2).map(|pair| step(entries, pair[0]..pair[1])));
    match steps.iter().position(|step| step.outcome == Outcome::Failed) {
        Some(first) => {
            // A script's own markers may have cut the status off from what led to it.
            if let [.., before, failed] = &mut steps[..=first]
                && failed.entries.len() <= CLOSING_LINES
                && before.outcome == Outcome::Unknown
            {
                before.outcome = Outcome::Suspect;
            }
            for step in &mut steps[first + 1..] {
                match step.outcome {
                    // A job's last words repeat its status, and say nothing of the clean-up that they follow.
                    Outcome::Failed
                        if step.entries.end == entries.len() && !has_own_status(entries, step) =>
                    {
                        step.outcome = Outcome::Harmless
                    }
                    Outcome::Failed => step.outcome = Outcome::Suspect,
                    _ => step.outcome = Outcome::Harmless,
                }
            }
        }
        None => {
            for step in steps.iter_mut().filter(|step| step.outcome == Outcome::Unknown) {
                step.outcome = Outcome::Failed;
            }
            if let Some(last) = steps.last_mut() {
                last.verdict = last.verdict.or(Some(last.entries.end - 1));
            }
        }
    }
    steps
}

fn closes_step(entry: &Entry) -> bool {
    entry.signal == Signal::Succeeded
        || entry.signal == Signal::Exit && entry.text.contains("\" exited with ")
}

fn has_own_status(entries: &[Entry], step: &Step) -> bool {
    entries[step.entries.start..step.entries.end - 1].iter().any(|entry| entry.signal == Signal::Exit)
}

fn step(entries: &[Entry], range: Range<usize>) -> Step {
    let is_exit = |index: &usize| entries[*index].signal == Signal::Exit;
    let marked = range.clone().rfind(|index| entries[*index].marker == Some(Marker::Failure));
    let verdict = marked.or(range.clone().rev().take(CLOSING_LINES).find(is_exit));
    match verdict {
        _ if entries[range.end - 1].signal == Signal::Succeeded => {
            Step { entries: range, outcome: Outcome::Harmless, verdict: None }
        }
        Some(_) => Step { entries: range, outcome: Outcome::Failed, verdict },
        None => Step { entries: range, outcome: Outcome::Unknown, verdict },
    }
}

/// The end of the stack trace or diagnostic that begins at `head`.
pub fn end_of_piece(entries: &[Entry], head: usize) -> usize {
    let (indent, mut end) = (entries[head].indent(), head + 1);
    while let Some(next) =
        entries.get(end).filter(|next| entries[end - 1].is_next_to(next) && next.marker.is_none())
    {
        // An indented message may go on at its own depth, if a side of a comparison or a frame comes next.
        let leads_on = indent > 0
            && next.indent() == indent
            && next.signal < Signal::Error
            && entries.get(end + 1).is_some_and(|after| after.role != Role::None);
        let goes_on = next.indent() > indent || next.role != Role::None || leads_on;
        // Python names the exception after its frames, and Java names the cause there.
        let explains = next.signal == Signal::Error
            && !next.begins_paragraph
            && (next.text.trim_start().starts_with("Caused by")
                || entries[head].text.contains("Traceback") && entries[end - 1].indent() > indent);
        let is_other_matter = matches!(next.signal, Signal::Passed | Signal::Succeeded | Signal::Exit)
            || next.signal == Signal::Error && next.family == entries[head].family;
        if is_other_matter || !goes_on && !explains {
            break;
        }
        end += 1;
    }
    end
}

/// Sets the company of each entry.
pub fn find_lists(entries: &mut [Entry]) {
    let first_words = Vec::from_iter(entries.iter().map(|entry| Template::of_first_word(&entry.text)));
    let (mut start, mut last_list) = (0, None);
    for run in first_words.chunk_by(|a, b| a == b) {
        let range = start..start + run.len();
        start = range.end;
        if run.len() < LIST_LINES {
            continue;
        }
        entries[range.clone()].iter_mut().for_each(|entry| entry.company = Company::Alike);
        if let Some((word, end)) = last_list.replace((run[0], range.end))
            && word == run[0]
            && range.start - end <= LONGEST_INTERRUPTION
        {
            entries[end..range.start].iter_mut().for_each(|entry| entry.company = Company::Odd);
        }
    }
}
