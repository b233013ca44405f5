//! Results in short plain text. Each has one rendering, which a brief server sends and the command line prints.

mod bisect;
mod blame;
mod blobs;
mod commits;
mod conversations;
pub mod daily;
mod diffs;
mod housekeeping;
mod next;
mod projects;
mod remote;
mod revisions;
mod search;
mod stashes;
mod turns;
mod words;

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt::Display;

use jiff::Timestamp;

pub use self::{
    remote::Carried,
    turns::{change_line, describe_conflict, describe_gap, skips},
    words::{count, escape, excerpt, one_line, plain, size, word},
};
use crate::{content::view::PassedOver, project::Elsewhere, stash::StashId};

pub trait Tell {
    fn tell(&self, wording: &Wording) -> Brief;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// It pays for each token, and calls tools.
    Model,
    /// Or a script, which may keep an id for good.
    Person,
}

/// How ids, hashes and times are written, which depends on who reads them and when.
pub struct Wording {
    pub now: Timestamp,
    pub reader: Reader,
}

/// Two more than a prefix needs, so that it stays unique in the largest store.
const SHORT_HASH_LENGTH: usize = 10;

impl Wording {
    fn is_for_model(&self) -> bool {
        self.reader == Reader::Model
    }

    fn either<T>(&self, for_model: T, for_person: T) -> T {
        if self.is_for_model() { for_model } else { for_person }
    }

    fn id(&self, id: &StashId) -> String {
        self.either(id.shortened(), id.as_str()).into()
    }

    fn hash(&self, hash: impl Display) -> String {
        hash.to_string().chars().take(self.either(SHORT_HASH_LENGTH, usize::MAX)).collect()
    }

    /// Of a list of warnings.
    fn most_listed(&self) -> usize {
        self.either(3, 10)
    }

    pub fn age(&self, at: Timestamp) -> String {
        match self.now.duration_since(at).as_mins() {
            ..1 => "just now".into(),
            minutes @ ..120 => format!("{minutes} min ago"),
            minutes @ ..2880 => format!("{} hours ago", minutes / 60),
            minutes @ ..1_051_200 => format!("{} days ago", minutes / 1440),
            minutes => format!("{} years ago", minutes / 525_600),
        }
    }
}

#[derive(Debug)]
pub enum Part {
    /// From a file, to be passed on as it is.
    Content(String),
    /// The same, and a terminal gives it colour and a pager.
    Patch(String),
    /// For a person the columns are aligned, under the header. A row of one cell spans them all.
    Table {
        header: &'static [&'static str],
        rows: Vec<Vec<String>>,
    },
    /// What a reader would like to know, and a script would not.
    Remark(String),
    Warning(String),
    /// The cursor of the next page.
    More(String),
}

#[derive(Debug, Default)]
pub struct Brief(pub Vec<Part>);

impl Brief {
    fn with(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.0.extend(parts);
        self
    }

    fn and(self, other: Self) -> Self {
        self.with(other.0)
    }

    fn content(self, text: impl Into<String>) -> Self {
        self.with([Part::Content(text.into())])
    }

    fn patch(self, text: impl Into<String>) -> Self {
        self.with([Part::Patch(text.into())])
    }

    fn table<R: Into<Vec<String>>>(
        self,
        header: &'static [&'static str],
        rows: impl IntoIterator<Item = R>,
    ) -> Self {
        self.with([Part::Table { header, rows: rows.into_iter().map(Into::into).collect() }])
    }

    fn lines(self, lines: impl IntoIterator<Item = impl Display>) -> Self {
        self.table(&[], lines.into_iter().map(|line| [line.to_string()]))
    }

    fn remarks(self, remarks: impl IntoIterator<Item = impl Display>) -> Self {
        self.with(remarks.into_iter().map(|remark| Part::Remark(remark.to_string())))
    }

    fn warnings(self, warnings: impl IntoIterator<Item = impl Display>) -> Self {
        self.with(warnings.into_iter().map(|warning| Part::Warning(warning.to_string())))
    }

    /// That pictures and programs are no text is only a remark.
    fn passed_over(self, wording: &Wording, what: &str, passed: &PassedOver) -> Self {
        let line = (!passed.is_empty()).then(|| format!("{what}: {}", passed.describe(wording.either(2, 5))));
        if passed.is_surprising() { self.warnings(line) } else { self.remarks(line) }
    }

    /// Tells a person that other projects have more of `thing`.
    fn elsewhere(self, elsewhere: Option<Elsewhere>, thing: &str) -> Self {
        self.remarks(elsewhere.map(|elsewhere| match elsewhere {
            Elsewhere::Things(things) => {
                format!("Not shown: {} of other projects; --all-projects shows all.", count(things, thing))
            }
            Elsewhere::Projects(projects) => {
                format!("Not shown: {}; --all-projects shows all.", count(projects, "other project"))
            }
        }))
    }

    fn more(self, cursor: &Option<String>) -> Self {
        self.with(cursor.clone().map(Part::More))
    }

    /// For a model. `next_call` says how to go on from a cursor.
    pub fn into_text(self, next_call: impl Fn(&str) -> String) -> String {
        let mut text = String::new();
        for part in self.0 {
            let lines = match part {
                Part::Content(content) | Part::Patch(content) => {
                    text += &content;
                    continue;
                }
                Part::Table { rows, .. } => Vec::from_iter(rows.into_iter().map(|mut cells| {
                    cells.retain(|cell| !cell.is_empty());
                    cells.join("  ")
                })),
                Part::Remark(remark) => Vec::from([remark]),
                Part::Warning(warning) => Vec::from([format!("warning: {warning}")]),
                Part::More(cursor) => Vec::from([next_call(&cursor)]),
            };
            for line in lines {
                text.extend([
                    if text.is_empty() || text.ends_with('\n') { "" } else { "\n" },
                    &plain(line),
                    "\n",
                ]);
            }
        }
        if text.is_empty() { "(none)".into() } else { text }
    }
}

/// The first few of `total` lines, and how many are left out.
fn first_few(wording: &Wording, lines: impl Iterator<Item = String>, total: usize) -> Vec<String> {
    let mut shown = Vec::from_iter(lines.take(wording.most_listed()));
    if total > shown.len() {
        shown.push(format!("and {} more{}", total - shown.len(), wording.either("", "; --json lists them")));
    }
    shown
}
