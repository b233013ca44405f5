//! How likely each line is to explain the failure.
//!
//! A line has weight of its own for what it says, less each time that this has been said. Its neighbours get a share
//! of that. Any line has some for being near the verdict. All of it counts for less outside the step that failed.

use alloc::{vec, vec::Vec};

use hashbrown::HashMap;

use super::{
    entry::{Company, Entry},
    log::Counts,
    signals::{Role, Signal},
    structure::{Outcome, Step, end_of_piece, steps},
    template::Template,
};

const ALARM: f32 = 0.5;
const COMPLAINT: f32 = 0.25;
const LOCATION: f32 = 0.25;
const WARNING: f32 = 0.06;
const ODD: f32 = 0.12;
const NEW: f32 = 0.1;
const UNHEARD_OF: f32 = 0.6;
const OLD_NEIGHBOUR: f32 = 0.4;
/// What is said far from the verdict keeps this share.
const FAR: f32 = 0.33;
const FAR_BYTES: f32 = 8000.0;
/// The weight of being right before the verdict, and the distance at which half of that is left.
const NEAR: f32 = 0.35;
const NEAR_BYTES: f32 = 1200.0;
/// The start of a step says what it is.
const OPENING: f32 = 0.15;
const REPEATED: f32 = 0.35;
/// A line that comes more often is shown once at most, with its count, and has this share of its weight.
const COMMON_COUNT: u64 = 100;
const HABITUAL: f32 = 0.2;
const FAMILIAR: f32 = 0.2;
const RELATIVE: f32 = 0.35;
/// After so many errors, a further one is worth half of the first.
const CROWD: f32 = 12.0;
const NEXT: f32 = 0.75;
const ONWARD_IN_PIECE: f32 = 0.93;
const ONWARD: f32 = 0.8;
const OVER_BLANK: f32 = 0.8;
const PREVIOUS: f32 = 0.55;
const BACKWARD: f32 = 0.6;
const FOREIGN: f32 = 0.25;
const PASSED: f32 = 0.15;
const LISTED: f32 = 0.3;
/// Among so many lines with its signal, a weak one is worth half.
const BABBLE: f32 = 40.0;
const COMMON: f32 = 0.15;
const SUSPECT: f32 = 0.7;
const UNKNOWN: f32 = 0.2;
const HARMLESS: f32 = 0.06;
/// What a passing run had too has no weight of its own, and this share of that of its place.
const OLD: f32 = 0.013;
/// They say where it happened, whoever wrote them.
const TOP_FRAMES: usize = 3;
const NEGLIGIBLE: f32 = 0.004;

pub fn weigh(entries: &[Entry], counts: &Counts, has_baseline: bool) -> Vec<f32> {
    let (mut weights, mut said) = (vec![0.0; entries.len()], Said::default());
    let mut steps = steps(entries);
    let distances = distances(entries, &steps);
    // What the failed step says is a repeat only if that step has said it before.
    steps.sort_by_key(|step| step.outcome != Outcome::Failed);
    for step in steps {
        let share = match step.outcome {
            Outcome::Failed => 1.0,
            Outcome::Suspect => SUSPECT,
            Outcome::Unknown => UNKNOWN,
            Outcome::Harmless => HARMLESS,
        };
        let range = step.entries;
        let (entries, distances) = (&entries[range.clone()], &distances[range.clone()]);
        let babble = |signal| {
            let voices =
                entries.iter().filter(|entry| entry.signal == signal && counts.alike(entry) <= COMMON_COUNT);
            1.0 / (1.0 + voices.count() as f32 / BABBLE)
        };
        let (alarm_share, complaint_share) = (babble(Signal::Alarm), babble(Signal::Complaint));
        let own = Vec::from_iter(entries.iter().zip(distances).map(|(entry, distance)| {
            let closeness = FAR + (1.0 - FAR) / (1.0 + distance / FAR_BYTES);
            let credit = match entry.signal {
                Signal::Alarm => alarm_share,
                Signal::Complaint => complaint_share,
                _ => 1.0,
            };
            said.add(entry, counts, has_baseline) * closeness * credit
        }));
        for (index, weight) in spread(entries, &own).into_iter().enumerate() {
            let entry = &entries[index];
            let near = NEAR / (1.0 + (distances[index] / NEAR_BYTES) * (distances[index] / NEAR_BYTES));
            let opening = if step.verdict.is_some() { OPENING / (1 + index * index) as f32 } else { 0.0 };
            let placed = (near + opening) * if entry.is_old { OLD } else { 1.0 };
            let weight = weight * if entry.is_old { OLD_NEIGHBOUR } else { 1.0 };
            let borrowed = (weight + placed) * kind_share(entries, index, counts);
            weights[range.start + index] = share * own[index].max(borrowed);
        }
        if let Some(verdict) = step.verdict {
            weights[verdict] = weights[verdict].max(share);
        }
    }
    weights
}

/// In bytes that could be shown, to the next verdict.
fn distances(entries: &[Entry], steps: &[Step]) -> Vec<f32> {
    let (mut distances, mut distance) = (vec![0.0; entries.len()], 1e9);
    for step in steps.iter().rev() {
        for index in step.entries.clone().rev() {
            let left_out = entries.get(index + 1).map_or(0, |next| next.n - entries[index].last - 1);
            let entry = &entries[index];
            let is_filler = entry.company == Company::Alike && entry.signal <= Signal::Warning
                || entry.role == Role::ForeignFrame;
            distance += (entry.text.len().min(120) as f32) * if is_filler { LISTED } else { 1.0 }
                + 80.0 * left_out as f32;
            if step.verdict == Some(index) {
                distance = 0.0;
            }
            distances[index] = distance;
        }
    }
    distances
}

/// For lines that are likely to be filler, wherever they stand.
fn kind_share(entries: &[Entry], index: usize, counts: &Counts) -> f32 {
    let entry = &entries[index];
    let is_top_frame = || {
        entries[..index]
            .iter()
            .rev()
            .take(TOP_FRAMES)
            .any(|above| above.signal == Signal::Error || above.role == Role::Detail)
    };
    match (entry.signal, entry.role) {
        (Signal::Passed | Signal::Advice | Signal::Succeeded, _) => PASSED,
        (_, Role::ForeignFrame) if !is_top_frame() => FOREIGN,
        (Signal::None | Signal::Warning, Role::None) if entry.company == Company::Alike => LISTED,
        (Signal::None | Signal::Warning, Role::None) => {
            1.0 / (1.0 + COMMON * counts.related(entry).ilog2() as f32)
        }
        _ => 1.0,
    }
}

#[derive(Default)]
struct Said {
    templates: HashMap<Template, f32>,
    families: HashMap<Template, f32>,
    errors: f32,
}

impl Said {
    /// Returns the line's own weight.
    fn add(&mut self, entry: &Entry, counts: &Counts, has_baseline: bool) -> f32 {
        let severity = match entry.signal {
            Signal::Exit | Signal::Tally | Signal::Error => 1.0,
            Signal::Alarm => ALARM,
            Signal::Complaint => COMPLAINT,
            Signal::Location => LOCATION,
            Signal::Warning => WARNING,
            Signal::None | Signal::Passed | Signal::Advice | Signal::Succeeded => 0.0,
        };
        let severity = match entry {
            Entry { is_old: true, .. } => return 0.0,
            Entry { signal: Signal::Passed | Signal::Advice | Signal::Succeeded, .. } => return 0.0,
            Entry { company: Company::Odd, .. } => severity.max(ODD),
            _ if has_baseline && counts.related(entry) == 1 => severity.max(UNHEARD_OF),
            _ if has_baseline => severity.max(NEW),
            _ => severity,
        };
        if severity == 0.0 {
            return 0.0;
        }
        let count = |seen: &mut HashMap<Template, f32>, key| {
            let times = seen.entry(key).or_default();
            core::mem::replace(times, *times + 1.0)
        };
        let (repeats, is_common) =
            (count(&mut self.templates, entry.template), counts.alike(entry) > COMMON_COUNT);
        if is_common {
            return if repeats > 0.0 { 0.0 } else { severity * HABITUAL };
        }
        let relatives = count(&mut self.families, entry.family);
        let freshness = if repeats > 0.0 { REPEATED / repeats } else { 1.0 } / (1.0 + RELATIVE * relatives);
        let rarity = 1.0 / (1.0 + FAMILIAR * counts.related(entry).ilog2().saturating_sub(3) as f32);
        let order = if entry.signal >= Signal::Tally { 1.0 } else { 1.0 / (1.0 + self.errors / CROWD) };
        if entry.signal == Signal::Error {
            self.errors += freshness * rarity * rarity;
        }
        severity * freshness * rarity * order
    }
}

/// What each line gets from its neighbours.
fn spread(entries: &[Entry], own: &[f32]) -> Vec<f32> {
    let mut shares = vec![0.0_f32; entries.len()];
    let step_over = |before: usize| match &entries[before + 1] {
        next if !entries[before].is_next_to(next) => 0.0,
        next if next.begins_paragraph => OVER_BLANK,
        _ => 1.0,
    };
    for source in (0..entries.len()).filter(|index| own[*index] > NEGLIGIBLE) {
        let ahead = &entries[source..entries.len().min(source + 100)];
        let (end, mut share) = (source + end_of_piece(ahead, 0), own[source] * NEXT);
        for index in source + 1..source + ahead.len() {
            share *= if index < end { 1.0 } else { ONWARD * step_over(index - 1) };
            if share < NEGLIGIBLE || entries[index].signal == Signal::Passed {
                break;
            }
            shares[index] = shares[index].max(share);
            share *= ONWARD_IN_PIECE;
        }
        let mut share = own[source] * PREVIOUS;
        for index in (0..source).rev() {
            share *= step_over(index);
            if share < NEGLIGIBLE || entries[index].signal == Signal::Passed {
                break;
            }
            shares[index] = shares[index].max(share);
            share *= BACKWARD;
        }
    }
    shares
}
