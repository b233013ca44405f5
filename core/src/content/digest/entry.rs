//! The lines that a digest chooses from.

use alloc::{string::String, vec::Vec};

use super::{
    clean::{Cleaned, Marker, clean},
    signals::{Role, Signal, find_stem, judge},
    template::{Baseline, Template},
};

/// A line with something to say.
#[derive(Clone, Debug)]
pub struct Entry {
    pub n: u64,
    /// The blank lines and the exact repeats that follow it reach to here.
    pub last: u64,
    /// How often it comes in a row.
    pub times: u64,
    pub text: String,
    pub signal: Signal,
    pub role: Role,
    pub marker: Option<Marker>,
    pub begins_paragraph: bool,
    pub template: Template,
    pub family: Template,
    /// Whether a passing run had it too.
    pub is_old: bool,
    pub company: Company,
}

/// How a line compares with those around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Mixed,
    /// It is one of a long list.
    Alike,
    /// It interrupts a long list.
    Odd,
}

impl Entry {
    /// Its text is empty if the line is blank.
    pub fn new(n: u64, raw: &[u8], baseline: Option<&Baseline>) -> Self {
        let cleaned = most_telling(raw);
        let (signal, role) =
            if cleaned.text.is_empty() { (Signal::None, Role::None) } else { judge(&cleaned) };
        let (template, family) = Template::with_family(&cleaned.text);
        let template = template.marked(signal >= Signal::Alarm);
        Self {
            n,
            last: n,
            times: 1,
            text: cleaned.text,
            signal,
            role,
            marker: cleaned.marker,
            begins_paragraph: false,
            template,
            family,
            is_old: baseline.is_some_and(|baseline| baseline.has(template)),
            company: Company::Mixed,
        }
    }

    pub fn indent(&self) -> usize {
        self.text.bytes().take_while(u8::is_ascii_whitespace).count()
    }

    pub fn is_next_to(&self, next: &Self) -> bool {
        self.last + 1 == next.n
    }
}

/// Whether the end of a log has a test runner's or a build's word that all is well, and no error.
pub fn ends_well(end: &[u8]) -> bool {
    let entries = Vec::from_iter(lines(end).map(|(_, line)| Entry::new(0, line, None)));
    let is_good_verdict = |text: &str| {
        let counts =
            |word: &str| text.match_indices(word).any(|(at, _)| text[..at].ends_with(char::is_numeric));
        counts(" passed")
            || counts(" passing")
            || text.ends_with(" fail 0")
            || text.contains("BUILD SUCCESS")
            || text.starts_with("ok  ")
            || text.split(" (").next() == Some("OK")
    };
    entries.iter().all(|entry| entry.signal < Signal::Error)
        && entries.iter().any(|entry| is_good_verdict(&entry.text))
}

/// The last drawing on a line, unless that has drawn over an error.
fn most_telling(raw: &[u8]) -> Cleaned {
    let (mut last, mut error, mut marker) = (Cleaned::default(), None, None);
    clean(raw, |drawing| {
        marker = drawing.marker.or(marker);
        if !drawing.text.is_empty() {
            let hidden = core::mem::replace(&mut last, drawing);
            if error.is_none()
                && find_stem(hidden.text.as_bytes()).is_some()
                && judge(&hidden).0 == Signal::Error
            {
                error = Some(hidden);
            }
        }
    });
    Cleaned { marker, ..error.unwrap_or(last) }
}

/// Entries in the order of their lines.
#[derive(Default)]
pub struct Entries {
    pub list: Vec<Entry>,
    /// The last line that was added, blank or not.
    reached: u64,
    follows_blank: bool,
    /// The marker of a blank line goes to the next one.
    marker: Option<Marker>,
}

impl Entries {
    pub fn has_passed(&self, n: u64) -> bool {
        n < self.reached
    }

    pub fn add(&mut self, mut entry: Entry) {
        // Stretches may overlap, and a very long line comes in parts.
        if entry.n == self.reached {
            if let Some(same) =
                self.list.last_mut().filter(|same| same.n == entry.n && same.signal < entry.signal)
            {
                *same = entry;
            }
            return;
        }
        self.reached = entry.n;
        let previous = self.list.last_mut().filter(|previous| previous.is_next_to(&entry));
        if entry.text.is_empty() {
            (self.follows_blank, self.marker) = (true, entry.marker.or(self.marker));
            if let Some(previous) = previous {
                previous.last = entry.n;
            }
        } else if let Some(previous) = previous.filter(|previous| previous.text == entry.text) {
            (previous.last, previous.times) = (entry.n, previous.times + 1);
        } else {
            entry.begins_paragraph = core::mem::take(&mut self.follows_blank);
            entry.marker = entry.marker.or(self.marker.take());
            self.list.push(entry);
        }
    }
}

/// Without their newlines, and with where each begins.
pub fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let unfinished = text.last().is_some_and(|byte| *byte != b'\n').then_some(text.len());
    memchr::memchr_iter(b'\n', text).chain(unfinished).scan(0, |next, end| {
        let start = core::mem::replace(next, end + 1);
        Some((start, &text[start..end]))
    })
}
