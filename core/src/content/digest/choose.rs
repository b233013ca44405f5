//! Which lines a log offers to a digest, and in which order.

use alloc::{format, string::String, vec::Vec};
use core::ops::Range;

use hashbrown::HashMap;

use super::{
    clean::{LONGEST_LINE_BYTES, shorten},
    entry::Entry,
    failures::{self, Failure},
    log::{Counts, Log},
    signals::{Role, Signal},
    structure::end_of_piece,
    template::{Baseline, Template},
    weigh::weigh,
};

/// What a line is thought to cost beside its text, so that a short one does not win by being short.
const OVERHEAD_BYTES: f32 = 100.0;
/// With less weight, a line is not worth the reader's time even if there is room.
const LEAST_WEIGHT: f32 = 0.004;
const CALM_WEIGHT: f32 = 0.04;
/// A piece may take this share of the budget, and a cause's this one.
const PIECE_SHARE: f32 = 0.15;
const CAUSE_SHARE: f32 = 0.35;
/// The first cause has at least this share of the heaviest error's weight.
const SURE: f32 = 0.28;
const TORN: f32 = 0.6;
const CAUSE_BONUS: f32 = 3.0;
/// The worth of the most frequent failure, beside that of a line which is as heavy as the heaviest.
const FIRST_FAILURE: f32 = 8.0;
/// That of the second. The later ones have less.
const SECOND_FAILURE: f32 = 1.6;
const LATER_FAILURE: f32 = 0.8;
const FAILURE_DETAILS: f32 = 0.6;
const MESSAGE_BYTES: usize = 300;
const SHORT_LINE_BYTES: usize = 110;
const ERROR_LINE_BYTES: usize = 200;
/// With so few, there is room for long ones.
const FEW_LINES: usize = 8;
const MOST_REPEATS: u64 = 30;
const DETAIL_LINES: usize = 4;
const DEEPEST_INDENT: usize = 4;

/// A line as it would be shown.
#[derive(Clone, Debug)]
pub struct Shown {
    pub n: u64,
    /// The last line that it stands for.
    pub last: u64,
    pub text: String,
    /// Not shortened.
    pub words: String,
    pub is_new: bool,
}

/// Lines that are shown together or not at all.
#[derive(Debug)]
pub struct Offer {
    /// For each byte.
    pub worth: f32,
    /// That of its heaviest line.
    weight: f32,
    pub lines: Vec<Shown>,
}

#[derive(Debug)]
pub struct Offers {
    pub line_count: u64,
    /// The best first. They would fill the budget a few times over, and no more.
    pub offers: Vec<Offer>,
    /// The weight of its most telling error.
    pub trouble: f32,
    /// The line to read first, if anything went wrong.
    pub cause_line: Option<u64>,
}

impl Offers {
    pub fn has_news(&self) -> bool {
        self.offers.iter().flat_map(|offer| &offer.lines).any(|line| line.is_new)
    }

    /// For a command that has passed, of which little need be said.
    pub fn calm_down(&mut self) {
        self.offers.retain(|offer| offer.weight >= CALM_WEIGHT);
    }
}

struct Chooser {
    entries: Vec<Entry>,
    counts: Counts,
    weights: Vec<f32>,
    /// The error that weighs most, and the first that is nearly as sure.
    causes: Vec<usize>,
    failures: Vec<Failure>,
    /// That of the heaviest line, before the failures had lowered any.
    heaviest: f32,
    has_baseline: bool,
    /// The first and the last entry with each template.
    extremes: HashMap<Template, (usize, usize)>,
}

impl Log {
    pub fn into_offers(self, judged: Vec<Vec<Entry>>, baseline: Option<&Baseline>, budget: usize) -> Offers {
        let line_count = self.line_count;
        let (mut entries, counts) = self.into_entries(judged, baseline);
        // If nothing is new, the passing run is no help.
        let has_baseline = baseline.is_some() && entries.iter().any(|entry| !entry.is_old);
        entries.iter_mut().for_each(|entry| entry.is_old &= has_baseline);
        let mut weights = weigh(&entries, &counts, has_baseline);
        let most = weights.iter().copied().fold(0.0, f32::max);
        let fits = entries.iter().map(|entry| entry.text.len()).sum::<usize>() <= budget / 2;
        let failures = if fits { Vec::new() } else { failures::gather(&entries, &counts, &mut weights) };
        let heaviest = |is_wanted: fn(Signal) -> bool| {
            let wanted = (0..entries.len())
                .rev()
                .filter(|index| is_wanted(entries[*index].signal) && !entries[*index].is_old);
            wanted.max_by(|a, b| weights[*a].total_cmp(&weights[*b]))
        };
        let (cause, trouble) =
            (heaviest(|signal| signal == Signal::Error), heaviest(|signal| signal >= Signal::Alarm));
        let failure = failures.first().map(|failure| failure.message);
        let cause_line = failure.or(cause).or(trouble).map(|index| entries[index].n);
        let trouble = if failure.is_some() { most } else { trouble.map_or(0.0, |index| weights[index]) };
        let is_first_cause = |index: &usize| {
            entries[*index].signal == Signal::Error
                && cause.is_some_and(|cause| weights[*index] >= SURE * weights[cause])
        };
        // A failed test's name is often followed by its message.
        let first =
            (0..entries.len()).find(is_first_cause).map_or(0..0, |first| first..entries.len().min(first + 3));
        let causes =
            first.filter(|index| entries[*index].signal == Signal::Error).take(2).chain(cause).collect();
        let mut extremes = HashMap::new();
        for (index, entry) in entries.iter().enumerate() {
            extremes.entry(entry.template).or_insert((index, index)).1 = index;
        }
        let chooser =
            Chooser { entries, counts, weights, causes, failures, heaviest: most, has_baseline, extremes };
        Offers { line_count, offers: chooser.offers(budget), trouble, cause_line }
    }
}

impl Chooser {
    fn offers(&self, budget: usize) -> Vec<Offer> {
        let mut ranked = self.groups(budget);
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut offers, mut bytes) = (self.failure_offers(budget), 0);
        for (worth, group) in ranked {
            if bytes > 4 * budget {
                break;
            }
            let weight = group.iter().map(|index| self.weights[*index]).fold(0.0, f32::max);
            let lines = Vec::from_iter(group.into_iter().map(|index| self.show(index)));
            bytes += lines.iter().map(|line| line.text.len()).sum::<usize>();
            offers.push(Offer { worth, weight, lines });
        }
        offers.sort_by(|a, b| b.worth.total_cmp(&a.worth));
        offers
    }

    /// For each kind of failure its essentials, and for less the same with its details.
    fn failure_offers(&self, budget: usize) -> Vec<Offer> {
        let (mut offers, mut bonus) = (Vec::new(), SECOND_FAILURE);
        for (rank, failure) in self.failures.iter().enumerate().take(budget.div_ceil(SHORT_LINE_BYTES)) {
            let own_bonus = if rank == 0 { FIRST_FAILURE } else { bonus * failure.novelty };
            if rank > 0 && failure.novelty == 1.0 {
                bonus *= LATER_FAILURE;
            }
            let worth = self.heaviest * own_bonus / (OVERHEAD_BYTES + SHORT_LINE_BYTES as f32 / 2.0);
            let whole = [&failure.essentials[..], &failure.details].concat();
            for (share, mut group) in [(1.0, failure.essentials.clone()), (FAILURE_DETAILS, whole)] {
                group.sort_unstable();
                group.dedup();
                let lines = group.into_iter().map(|index| self.show_of(failure, index)).collect();
                offers.push(Offer { worth: worth * share, weight: self.heaviest, lines });
            }
        }
        offers
    }

    /// A frame keeps its end, where its file and its line are.
    fn show_of(&self, failure: &Failure, index: usize) -> Shown {
        let (shown, is_message) = (self.show(index), index == failure.message);
        let words = shown.words.as_str();
        let text = match self.entries[index].role {
            Role::Frame if words.len() > ERROR_LINE_BYTES => {
                format!("…{}", &words[words.ceil_char_boundary(words.len() - ERROR_LINE_BYTES)..])
            }
            _ => shorten(words, if is_message { MESSAGE_BYTES } else { ERROR_LINE_BYTES }).into(),
        };
        let indent = " ".repeat(self.entries[index].indent().min(DEEPEST_INDENT));
        let count =
            if is_message && failure.count > 1 { format!(" [×{}]", failure.count) } else { String::new() };
        Shown { text: [indent, text, count].concat(), ..shown }
    }

    /// Each with its worth. A piece comes whole, as far as that fits its share. Failing that, its errors come alone.
    fn groups(&self, budget: usize) -> Vec<(f32, Vec<usize>)> {
        let (mut groups, mut head) = (Vec::new(), 0);
        while head < self.entries.len() {
            let is_head =
                matches!(self.entries[head].signal, Signal::Warning | Signal::Alarm | Signal::Error);
            let piece = head..if is_head { end_of_piece(&self.entries, head) } else { head + 1 };
            let share =
                if self.causes.iter().any(|cause| piece.contains(cause)) { CAUSE_SHARE } else { PIECE_SHARE };
            let core = self.core(piece.clone(), (budget as f32 * share) as usize);
            let is_torn = |index: &usize| core.len() > 1 && core.binary_search(index).is_ok();
            for index in
                piece.clone().filter(|index| !is_torn(index) || self.entries[*index].signal >= Signal::Alarm)
            {
                let group = self.with_subject(index);
                groups.push((self.worth(&group) * if is_torn(&index) { TORN } else { 1.0 }, group));
            }
            if core.len() > 1 {
                groups.push((self.worth(&core), core));
            }
            head = piece.end;
        }
        if !self.failures.is_empty() {
            // A piece must not bring back the reports that are repeats.
            for (_, group) in &mut groups {
                group.retain(|index| self.weights[*index] > 0.0);
            }
        }
        let bytes: usize = self.entries.iter().map(|entry| entry.text.len()).sum();
        if bytes > budget || self.has_baseline {
            groups.retain(|(_, group)| {
                group.iter().any(|index| {
                    self.weights[*index] >= LEAST_WEIGHT
                        && !self.is_folded(*index)
                        && !self.is_worn_out(*index)
                })
            });
        }
        groups
    }

    /// Quoted source and underlines say nothing without the lines that they belong to.
    fn with_subject(&self, index: usize) -> Vec<usize> {
        let earliest = index.saturating_sub(DETAIL_LINES);
        let is_subject = |at: &usize| self.entries[*at].role != Role::Detail;
        ((earliest..=index).rfind(is_subject).unwrap_or(earliest)..=index).collect()
    }

    /// All of a piece if it fits. Otherwise it loses the frames of libraries, and then its end, but never
    /// the error that a trace ends with.
    fn core(&self, piece: Range<usize>, room: usize) -> Vec<usize> {
        let bytes = |index: usize| self.entries[index].text.len().min(SHORT_LINE_BYTES);
        if piece.len() == 1 || piece.clone().map(bytes).sum::<usize>() <= room {
            return piece.collect();
        }
        let (mut core, mut taken) = (Vec::from([piece.start]), 0);
        for index in piece.clone().skip(1).filter(|index| self.entries[*index].role != Role::ForeignFrame) {
            taken += bytes(index);
            if taken > room / 2 {
                break;
            }
            core.push(index);
        }
        let last = piece.end - 1;
        if self.entries[last].signal == Signal::Error && !core.contains(&last) {
            core.push(last);
        }
        core
    }

    fn worth(&self, group: &[usize]) -> f32 {
        let bytes = |index: &usize| {
            OVERHEAD_BYTES + self.entries[*index].text.trim().len().min(SHORT_LINE_BYTES) as f32
        };
        let weights = || group.iter().map(|index| self.weights[*index]);
        let (mean, most) = (weights().sum::<f32>() / group.len() as f32, weights().fold(0.0, f32::max));
        let bonus = if self.causes.iter().any(|cause| group.contains(cause)) { CAUSE_BONUS } else { 1.0 };
        (mean + most) / 2.0 * bonus * group.len() as f32 / group.iter().map(bytes).sum::<f32>()
    }

    /// Whether it lies between two lines that differ from it only in numbers, and tells of no trouble.
    fn is_folded(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        let is_alike = |other: Option<&Entry>| other.is_some_and(|other| other.template == entry.template);
        let (before, after) = (self.entries[..index].last(), self.entries.get(index + 1));
        entry.signal <= Signal::Warning && entry.role == Role::None && is_alike(before) && is_alike(after)
    }

    /// Of a line that comes very often, the first and the last time are enough. One without words is no repeat.
    fn is_worn_out(&self, index: usize) -> bool {
        let entry = &self.entries[index];
        let (first, last) = self.extremes[&entry.template];
        let is_frequent = self.counts.alike(entry) > MOST_REPEATS && entry.family != Template::default();
        is_frequent
            && entry.role == Role::None
            && index != first
            && index != last
            && !self.causes.contains(&index)
    }

    /// How many lines it stands for.
    fn times(&self, index: usize) -> u64 {
        let (entry, rest) = (&self.entries[index], &self.entries[index..]);
        if entry.signal >= Signal::Warning && entry.role == Role::None {
            return self.counts.alike(entry).max(entry.times);
        }
        if rest.len() > 1 && !self.is_folded(index) && self.is_folded(index + 1) {
            return rest
                .iter()
                .take_while(|next| next.template == entry.template)
                .map(|next| next.times)
                .sum();
        }
        entry.times
    }

    fn show(&self, index: usize) -> Shown {
        let entry = &self.entries[index];
        let limit = match entry.signal {
            _ if self.causes.contains(&index) || self.entries.len() <= FEW_LINES => LONGEST_LINE_BYTES,
            Signal::Error | Signal::Tally | Signal::Exit if self.weights[index] > 0.5 => ERROR_LINE_BYTES,
            _ => SHORT_LINE_BYTES,
        };
        let (indent, words) = (entry.indent(), entry.text.trim_ascii_start());
        // An underline must stay beneath what it points at.
        let near = &self.entries[index.saturating_sub(1)..self.entries.len().min(index + 2)];
        let (indent, words) = match near.iter().any(is_underline) || entry.role == Role::Detail {
            true => (entry.text[..indent.min(SHORT_LINE_BYTES)].into(), words.into()),
            false => {
                (" ".repeat(indent.min(DEEPEST_INDENT)), Vec::from_iter(words.split_whitespace()).join(" "))
            }
        };
        let count = Some(self.times(index)).filter(|times| *times > 1).map(|times| format!(" [×{times}]"));
        let text = [indent, shorten(&words, limit).into(), count.unwrap_or_default()].concat();
        Shown { n: entry.n, last: entry.last, text, words, is_new: self.has_baseline && !entry.is_old }
    }
}

fn is_underline(entry: &Entry) -> bool {
    entry.text.trim_start_matches([' ', '\t', '|']).starts_with(['^', '~'])
}
