//! What was not read, and why. A miss that says nothing would be taken for proof that there is nothing to find.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::{json, path::RelPath};

/// Named for each reason. All are counted.
const MOST_NAMED: u64 = 1000;

/// The most surprising first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Reason {
    #[serde(rename = "damaged or cut short")]
    Damaged,
    #[serde(rename = "expands past the limit")]
    Expands,
    #[serde(rename = "too large to open")]
    TooLarge,
    #[serde(rename = "nested too deep")]
    TooDeep,
    #[serde(rename = "encrypted")]
    Encrypted,
    #[serde(rename = "unsupported format")]
    Unsupported,
    #[serde(rename = "a page without text")]
    BlankPage,
    #[serde(rename = "not text")]
    NotText,
}

impl Reason {
    pub const ALL: [Self; 8] = [
        Self::Damaged,
        Self::Expands,
        Self::TooLarge,
        Self::TooDeep,
        Self::Encrypted,
        Self::Unsupported,
        Self::BlankPage,
        Self::NotText,
    ];
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(json::to_value(self).as_str().unwrap_or_default())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Passed {
    /// Empty for a blob that was named by its hash.
    pub path: RelPath,
    pub reason: Reason,
    /// If it is only so many members of this archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub members: Option<u64>,
}

/// Files that were left out, in whole or in part.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PassedOver {
    count: u64,
    files: Vec<Passed>,
    #[serde(skip)]
    counts: BTreeMap<Reason, u64>,
}

impl PassedOver {
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether something that may well be text is among them.
    pub fn is_surprising(&self) -> bool {
        self.counts.keys().any(|reason| *reason != Reason::NotText)
    }

    pub fn add(&mut self, path: RelPath, reason: Reason) {
        self.add_entry(Passed { path, reason, members: None });
    }

    pub fn add_entry(&mut self, passed: Passed) {
        let count = self.counts.entry(passed.reason).or_default();
        (self.count, *count) = (self.count + 1, *count + 1);
        if *count <= MOST_NAMED {
            self.files.push(passed);
        }
    }

    pub fn append(&mut self, other: Self) {
        for (reason, more) in other.counts {
            let count = self.counts.entry(reason).or_default();
            let room = MOST_NAMED.saturating_sub(*count) as usize;
            self.files.extend(other.files.iter().filter(|file| file.reason == reason).take(room).cloned());
            (self.count, *count) = (self.count + more, *count + more);
        }
    }

    /// For all that was passed over in one file without a path: each reason, and how many members it was for.
    pub fn by_reason(&self) -> impl Iterator<Item = (Reason, Option<u64>)> {
        self.counts.iter().map(|(reason, count)| {
            let is_of_whole = self.files.iter().any(|file| file.reason == *reason && file.path.is_empty());
            (*reason, (!is_of_whole).then_some(*count))
        })
    }

    /// It names as many as fit `room` bytes of a reply.
    pub fn within(mut self, mut room: usize) -> Self {
        self.files.sort_by(|a, b| (a.reason, &a.path).cmp(&(b.reason, &b.path)));
        self.files.retain(|file| {
            let rest = room.checked_sub(json::to_string(file).len() + 1);
            room = rest.unwrap_or(0);
            rest.is_some()
        });
        self
    }

    /// On one line, with up to `most` names for each reason.
    pub fn describe(&self, most: usize) -> String {
        let group = |(reason, count): (&Reason, &u64)| {
            let name = |file: &Passed| {
                let name = if file.path.is_empty() { "this file".into() } else { format!("{}", file.path) };
                file.members.map_or_else(|| name.clone(), |members| format!("{members} in {name}"))
            };
            let names =
                Vec::from_iter(self.files.iter().filter(|file| file.reason == *reason).take(most).map(name));
            match (names.join(", "), count - names.len() as u64) {
                (names, 0) => format!("{names} ({reason})"),
                (names, all) if names.is_empty() => format!("{all} ({reason})"),
                (names, others) => format!("{names} and {others} more ({reason})"),
            }
        };
        Vec::from_iter(self.counts.iter().map(group)).join("; ")
    }
}
