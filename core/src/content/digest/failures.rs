//! The reports that test runners print of failed tests. One fault fails many tests in the same way, so each kind of
//! failure is shown once: its test, the error that ended it, and where that was raised.

use alloc::{string::String, vec::Vec};
use core::{cmp::Reverse, ops::Range};

use hashbrown::{HashMap, HashSet};

use super::{
    entry::Entry,
    log::Counts,
    signals::{Role, Signal, is_foreign},
    structure::{Outcome, steps},
    template::Template,
};

/// After a message, so many lines may tell what was expected and what came.
const DETAIL_LINES: usize = 6;
/// Of the project's own.
const FRAMES: usize = 2;
/// Of the lists of failed tests, so many names are shown.
const NAMES: usize = 5;

/// One message, with the same details, is shown at so many places.
const PLACES: usize = 3;
/// An error that a log has no more often than this is no part of the failure that repeats.
const RARE: u64 = 2;

/// The share of its weight that a line keeps in the report which stands for the most frequent failure.
const IN_FIRST: f32 = 0.5;

/// What one report comes to. Each number is the index of an entry.
struct TestReport {
    entries: Range<usize>,
    message: usize,
    /// The innermost first.
    places: Vec<usize>,
    /// The source that failed, the sides of a comparison, and the error that this one names as its cause.
    details: Vec<usize>,
    /// The errors that were caught on the way.
    handled: Range<usize>,
}

/// Tests that have failed with one message at one place.
pub struct Failure {
    pub message: usize,
    pub count: u64,
    /// With the message, they say what failed and where.
    pub essentials: Vec<usize>,
    pub details: Vec<usize>,
    /// 1 for the first, and less for one that is like those before it.
    pub novelty: f32,
}

/// Whether it is the title of a failed test's report.
fn is_title(entry: &Entry) -> bool {
    let (text, words) = (entry.text.as_str(), entry.text.trim_start());
    let is_numbered = || words.split_once(") ").is_some_and(|(number, _)| number.parse::<u32>().is_ok());
    match words.as_bytes() {
        _ if entry.signal == Signal::Tally && words.contains("Tests run:") => false,
        // pytest. It parts the frames of one test with spaced underscores.
        [b'_', ..] => {
            text.starts_with('_') && text.ends_with('_') && text.contains("_ ") && !text.starts_with("_ _")
        }
        // cargo and Go.
        [b'-', ..] => {
            text.starts_with("---- ") && text.ends_with(" stdout ----") || words.starts_with("--- FAIL: ")
        }
        _ if entry.signal < Signal::Alarm => false,
        // unittest.
        _ if text.starts_with("FAIL: ") || text.starts_with("ERROR: ") => {
            text.contains(" (") && text.ends_with([')', ']'])
        }
        // jest, node, TAP and vitest; Maven; mocha, RSpec and PHPUnit.
        _ => {
            words.starts_with("● ") && words != "● Console"
                || words.starts_with("✖ ") && words.ends_with("ms)")
                || words.starts_with("not ok ")
                || words.starts_with("FAIL  ") && words.contains(" > ")
                || words.ends_with("<<< FAILURE!")
                || words.ends_with("<<< ERROR!")
                || is_numbered()
        }
    }
}

/// Whether it names a line of a file that is no dependency's, as `a.rs:7` and `"a.py", line 7` do.
fn is_place(entry: &Entry) -> bool {
    let is_file = |before: &str| {
        before.rsplit_once('.').is_some_and(|(_, end)| {
            (1..=5).contains(&end.len()) && end.bytes().all(|byte| byte.is_ascii_alphabetic())
        })
    };
    let mut marks = entry.text.match_indices(':').chain(entry.text.match_indices("\", line "));
    let has_line = marks.any(|(at, mark)| {
        is_file(&entry.text[..at])
            && entry.text[at + mark.len()..].starts_with(|next: char| next.is_ascii_digit())
    });
    has_line && !entry.text.contains("(eval at ") && !is_foreign(&entry.text)
}

/// Python says so between two errors. Returns whether the first is the cause of the second.
fn link(entry: &Entry) -> Option<bool> {
    let words = entry.text.trim_start();
    let is_cause = words.starts_with("The above exception was the direct cause");
    (is_cause || words.starts_with("During handling of the above exception")).then_some(is_cause)
}

fn is_pytests_error(entry: &Entry) -> bool {
    entry.text.starts_with("E ")
}

fn is_traceback(entry: &Entry) -> bool {
    entry.text.contains("Traceback (most recent call last)")
}

/// The first entry after the title that is no part of its report.
fn end_of_report(entries: &[Entry], title: usize) -> usize {
    let ends = |index: &usize| {
        let entry = &entries[*index];
        // Quoted source and the values of variables may look like anything.
        let is_verdict = matches!(entry.signal, Signal::Tally | Signal::Exit | Signal::Passed)
            && entry.indent() <= entries[title].indent()
            && !is_pytests_error(entry)
            && !entry.text.contains(" = ")
            && !entry.text.contains("Error: ")
            && !entry.text.starts_with('>')
            && *index > title + 1;
        let is_section =
            entry.text.starts_with("==") && entry.text.ends_with("==") || entry.text == "failures:";
        is_title(entry)
            || is_verdict
            || is_section
            || entry.marker.is_some()
            || !entries[index - 1].is_next_to(entry)
    };
    let end = (title + 1..entries.len()).find(ends).unwrap_or(entries.len());
    // Go indents all that a test says, but for its panic.
    let is_of_go = entries[title].text.trim_start().starts_with("--- FAIL: ");
    let unindented = (title + 1..end).find(|index| is_of_go && entries[*index].indent() == 0);
    unindented.filter(|index| !entries[*index].text.starts_with("panic: ")).unwrap_or(end)
}

/// The entries of one error, with its frames.
struct Raised<'a> {
    entries: &'a [Entry],
    range: Range<usize>,
}

impl Raised<'_> {
    fn read(&self) -> Option<TestReport> {
        let find =
            |is_wanted: fn(&Entry) -> bool| self.range.clone().find(|index| is_wanted(&self.entries[*index]));
        let is_panic = |index: &usize| {
            ["' panicked at ", ") panicked at "].iter().any(|mark| self.entries[*index].text.contains(mark))
        };
        let report = if let Some(message) = find(is_pytests_error) {
            self.of_pytest(message)
        } else if let Some(head) = find(is_traceback) {
            self.of_traceback(head)?
        } else if let Some(panic) = self.range.clone().rfind(is_panic) {
            self.of_panic(panic)
        } else {
            self.of_message_and_frames()
        };
        self.range.contains(&report.message).then_some(report)
    }

    fn report(&self, message: usize, places: Vec<usize>, details: Vec<usize>) -> TestReport {
        TestReport { entries: self.range.clone(), message, places, details, handled: 0..0 }
    }

    fn says(&self, index: usize, start: &str) -> bool {
        self.entries[index].text.trim_start().starts_with(start)
    }

    fn places(&self, among: impl Iterator<Item = usize>) -> Vec<usize> {
        among.filter(|index| is_place(&self.entries[*index])).take(FRAMES).collect()
    }

    fn is_frame(&self, index: usize) -> bool {
        self.entries[index].role == Role::Frame
    }

    /// The lines that go on with a message.
    fn following(&self, message: usize) -> impl Iterator<Item = usize> {
        let is_message = |index: &usize| {
            !matches!(self.entries[*index].role, Role::Frame | Role::ForeignFrame)
                && !self.says(*index, "stack:")
        };
        let tells = |index: &usize| {
            let entry = &self.entries[*index];
            // Of the source that jest quotes, only the line with an arrow.
            let is_quoted =
                entry.role == Role::Detail && entry.text.contains(" |") && !self.says(*index, "> ");
            !is_quoted && entry.signal != Signal::Advice
        };
        (message + 1..self.range.end).take_while(is_message).filter(tells).take(DETAIL_LINES)
    }

    fn of_pytest(&self, message: usize) -> TestReport {
        let at = |index: usize| &self.entries[index];
        // The short form of a frame has its source below it.
        let is_source =
            |index: &usize| at(*index).text.starts_with('>') || at(index - 1).text.contains(": in ");
        let source = (self.range.start..message).rfind(is_source);
        let rest = (message + 1..self.range.end).take_while(|index| is_pytests_error(at(*index)));
        let rest = rest.filter(|index| at(*index).text.len() > 1).take(DETAIL_LINES);
        let is_frame = |index: &usize| {
            at(*index).text.split(' ').next().is_some_and(|first| first.ends_with(':'))
                && at(*index).indent() == 0
        };
        self.report(
            message,
            self.places(self.range.clone().rev().filter(is_frame)),
            source.into_iter().chain(rest).collect(),
        )
    }

    fn of_traceback(&self, head: usize) -> Option<TestReport> {
        let indent = |index: usize| self.entries[index].indent();
        let message = (head + 1..self.range.end).find(|index| indent(*index) <= indent(head))?;
        let places = self.places((head..message).rev().filter(|index| self.is_frame(*index)));
        let source = places.first().map(|place| place + 1).filter(|source| *source < message);
        Some(self.report(message, places, source.into_iter().chain(self.following(message)).collect()))
    }

    /// Rust's.
    fn of_panic(&self, panic: usize) -> TestReport {
        let message =
            panic + usize::from(self.entries[panic].text.ends_with(':') && panic + 1 < self.range.end);
        let in_backtrace = self.places((message + 1..self.range.end).filter(|index| self.is_frame(*index)));
        let places = [panic].into_iter().chain(in_backtrace).take(FRAMES).collect();
        self.report(message, places, self.following(message).collect())
    }

    /// As in JavaScript, Java and Go.
    fn of_message_and_frames(&self) -> TestReport {
        let Range { start, end } = self.range;
        // TAP has the message among other fields, and if it is long on a line of its own.
        let message = match (start..end)
            .find(|index| self.says(*index, "error: ") && self.says(start, "duration_ms"))
        {
            Some(field) => field + usize::from(self.entries[field].text.ends_with("|-")),
            None => (start..end).find(|index| self.says(*index, "panic: ")).unwrap_or(start),
        };
        let cause =
            (start..end).rfind(|index| self.says(*index, "Caused by: ") || self.says(*index, "[cause]: "));
        let of_cause = cause
            .into_iter()
            .flat_map(|cause| [cause].into_iter().chain(self.places(cause..end).first().copied()));
        self.report(message, self.places(message..end), self.following(message).chain(of_cause).collect())
    }
}

impl TestReport {
    fn read(entries: &[Entry], range: Range<usize>) -> Option<Self> {
        let is_captured = |index: &usize| {
            entries[*index].text.starts_with("--") && entries[*index].text.contains(" Captured ")
        };
        let own = range.start + 1..range.clone().find(is_captured).unwrap_or(range.end);
        let links = Vec::from_iter(own.clone().filter(|index| link(&entries[*index]).is_some()));
        let last = links.last().map_or(own.start, |link| link + 1)..own.end;
        let mut report = Raised { entries, range: last.clone() }.read()?;
        (report.entries, report.handled) = (range, own.start..last.start);
        // An error that names its cause is often a mere wrapper.
        if let [earlier @ .., link_at] = &links[..]
            && link(&entries[*link_at]) == Some(true)
            && let Some(cause) =
                (Raised { entries, range: earlier.last().map_or(own.start, |link| link + 1)..*link_at })
                    .read()
        {
            report.places.extend([cause.message, *link_at].into_iter().chain(cause.places.first().copied()));
            report.details.extend(cause.details.first());
        }
        Some(report)
    }

    /// Addresses differ from one object to the next.
    fn kind(&self, entries: &[Entry]) -> (String, String) {
        let mut parts = entries[self.message].text.trim().split("0x");
        let start = parts.next();
        let message = start
            .into_iter()
            .chain(parts.map(|part| part.trim_start_matches(|it: char| it.is_ascii_hexdigit())));
        // A frame begins with the name of its function, which one line may be called by several of.
        let place = self
            .places
            .first()
            .and_then(|place| entries[*place].text.split([' ', '(']).rfind(|word| word.contains(':')));
        let place = self.places.first().map(|index| place.unwrap_or(&entries[*index].text));
        (message.collect(), place.unwrap_or_default().into())
    }
}

/// The reports in the steps that have failed, and the titles that have none.
fn reports(entries: &[Entry]) -> (Vec<TestReport>, Vec<usize>) {
    let (mut reports, mut names) = (Vec::new(), Vec::new());
    let failed =
        steps(entries).into_iter().filter(|step| matches!(step.outcome, Outcome::Failed | Outcome::Suspect));
    for title in failed
        .flat_map(|step| step.entries)
        .filter(|index| is_title(&entries[*index]) && !entries[*index].is_old)
    {
        match TestReport::read(entries, title..end_of_report(entries, title))
            .filter(|report| !report.places.is_empty())
        {
            Some(report) => reports.push(report),
            None => names.push(title),
        }
    }
    (reports, names)
}

/// The kinds of failure, the most frequent first. It lowers the weights of the lines that they make needless.
pub fn gather(entries: &[Entry], counts: &Counts, weights: &mut [f32]) -> Vec<Failure> {
    let (reports, names) = reports(entries);
    let (mut kinds, mut by_kind, mut seen) =
        (Vec::<(&TestReport, u64)>::new(), HashMap::new(), HashSet::new());
    for report in &reports {
        let (kind, count) = (report.kind(entries), kinds.len());
        // jest prints them all again at the end.
        let is_new = seen.insert((entries[report.entries.start].text.as_str(), kind.clone()));
        let index = *by_kind.entry(kind).or_insert(count);
        if index == count {
            kinds.push((report, 0));
        }
        kinds[index].1 += u64::from(is_new);
    }
    let Some(most) = (0..kinds.len()).min_by_key(|index| Reverse(kinds[*index].1)) else { return Vec::new() };
    // The earliest comes next, since it may have led to the others.
    kinds[..=most].rotate_right(1);
    if let Some(later) = kinds.get_mut(2..) {
        later.sort_by_key(|(_, count)| Reverse(*count));
    }
    let (first, _) = kinds[0];
    for report in &reports {
        for index in report.entries.clone() {
            // Before the message comes quoted source, and after it what the test has printed.
            let tells_more =
                || index > report.message || !report.handled.contains(&index) && is_place(&entries[index]);
            let is_other_error = || {
                index > report.message
                    && entries[index].signal == Signal::Error
                    && counts.alike(&entries[index]) <= RARE
                    && !is_pytests_error(&entries[index])
                    && !is_place(&entries[index])
            };
            let is_kept = report.message == first.message && tells_more() || is_other_error();
            weights[index] *= if is_kept { IN_FIRST } else { 0.0 };
        }
    }
    lower_names(entries, &reports, &names, weights);
    let mut places = HashMap::<Vec<&str>, usize>::new();
    kinds.retain(|(report, _)| {
        let said = report.details.iter().chain([&report.message]).filter(|index| **index >= report.message);
        let count = places.entry(said.map(|index| entries[*index].text.as_str()).collect()).or_default();
        *count += 1;
        *count <= PLACES
    });
    let mut shown = HashMap::<Template, f32>::new();
    let failure = |(report, count): (&TestReport, u64)| {
        let share = shown.entry(entries[report.message].template).or_insert(1.0);
        let novelty = core::mem::replace(share, *share / 2.0);
        let essentials =
            [report.entries.start, report.message].into_iter().chain(report.places.iter().copied()).collect();
        Failure { message: report.message, count, essentials, details: report.details.clone(), novelty }
    };
    kinds.into_iter().map(failure).collect()
}

/// A runner also lists the failed tests, as it goes or at the end.
fn lower_names(entries: &[Entry], reports: &[TestReport], titles: &[usize], weights: &mut [f32]) {
    let is_reported = |index: &usize| {
        let before = reports.partition_point(|report| report.entries.start <= *index);
        reports[..before].last().is_some_and(|report| report.entries.contains(index))
    };
    let is_name = |index: &usize| {
        let text = &entries[*index].text;
        titles.binary_search(index).is_ok()
            || text.starts_with("FAILED ")
            || text.starts_with("ERROR ") && text.contains(".py")
            || text.ends_with(" FAILED")
            || text.starts_with("[ERROR]   ")
    };
    let most = weights.iter().copied().fold(0.0, f32::max);
    for (rank, index) in (0..entries.len()).filter(|index| is_name(index) && !is_reported(index)).enumerate()
    {
        weights[index] = match rank {
            // It says how to run one of them again.
            0 => weights[index].max(most * IN_FIRST),
            1..NAMES => weights[index],
            _ => 0.0,
        };
    }
}
