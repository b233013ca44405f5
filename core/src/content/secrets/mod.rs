//! Looking for credentials in text. Only a rule and a line are ever kept, never what matched.

mod opened;
mod passwords;
mod rules;
mod value;

use alloc::{collections::BTreeSet, string::String, sync::Arc, vec::Vec};
use core::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use bytes::Bytes;
use once_cell::race::OnceBox;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

pub use self::opened::{scan_blob, scan_packed};
use self::{
    passwords::{Passwords, Setting},
    rules::{PRIVATE_KEY, RULES},
};
use super::view::{Reason, Shape, with_line_ends};
use crate::{
    engine::{limits::KIB, path::RelPath, task::Context},
    store::pack::recipe::count_newlines,
};

pub const MASK: &str = "[secret]";
/// Setting this bit folds letters to lower case. It merges other bytes too, which an anchor can afford.
const FOLD: u8 = 0x20;

/// Folded at a time: little enough to stay in the processor's cache.
const FOLD_BYTES: usize = 32 * KIB;
const LONGEST_ANCHOR: usize = 8;

/// Findings listed for one file, beside the first of each rule. All are counted.
const LISTED_PER_FILE: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rule(u8);

impl Rule {
    pub fn name(self) -> &'static str {
        RULES[usize::from(self.0)].name
    }
}

/// What one file holds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Findings {
    pub count: u64,
    /// By line, counted from 1.
    pub listed: Vec<Listed>,
    /// Why it was not all scanned, and for how many of its members if that was the cause.
    pub passed: Vec<(Reason, Option<u64>)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    /// Empty unless it is in an archive.
    pub member: RelPath,
    pub line: u64,
    pub rule: Rule,
}

impl Findings {
    pub fn passed_over(reason: Reason) -> Self {
        Self { passed: Vec::from([(reason, None)]), ..Self::default() }
    }
}

/// A search for more at once stops so often in vain that two searches are quicker.
const ANCHORS_AT_ONCE: usize = 16;

#[derive(Debug)]
struct Anchors {
    finder: AhoCorasick,
    rules: Vec<Rule>,
}

impl Anchors {
    fn new(anchors: &[(Rule, &str)]) -> Self {
        let folded = anchors.iter().map(|(_, anchor)| Vec::from_iter(anchor.bytes().map(|byte| byte | FOLD)));
        let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(folded);
        Self {
            finder: finder.expect("the anchors are few"),
            rules: anchors.iter().map(|(rule, _)| *rule).collect(),
        }
    }
}

#[derive(Debug)]
pub struct Scanner {
    /// One short anchor would make the search for all the others stop far more often, so the shortest go apart.
    anchors: Vec<Anchors>,
    /// Compiling them all would cost more than the rest of a small save.
    patterns: [OnceBox<Regex>; RULES.len()],
    passwords: Passwords,
}

impl Scanner {
    pub fn shared(cx: &Context) -> Arc<Self> {
        cx.caches().scanner.get_or_init(|| Arc::new(Self::new())).clone()
    }

    fn new() -> Self {
        let mut anchors = Vec::from_iter(
            (0..)
                .zip(&RULES)
                .flat_map(|(number, rule)| rule.anchors.iter().map(move |anchor| (Rule(number), *anchor))),
        );
        anchors.sort_by_key(|(_, anchor)| anchor.len());
        Self {
            anchors: anchors.rchunks(ANCHORS_AT_ONCE).map(Anchors::new).collect(),
            patterns: Default::default(),
            passwords: Passwords::default(),
        }
    }

    fn pattern(&self, Rule(number): Rule) -> &Regex {
        let compile = || RegexBuilder::new(&RULES[usize::from(number)].pattern()).unicode(false).build();
        self.patterns[usize::from(number)].get_or_init(|| compile().expect("the rules are valid").into())
    }

    /// Where `text` meets the rule.
    fn secrets_in<'a>(&'a self, rule: Rule, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> + 'a {
        let values = self.pattern(rule).captures_iter(text).filter_map(|found| found.name("value"));
        let is_secret = RULES[usize::from(rule.0)].is_secret;
        values.map(|value| value.range()).filter(move |at| is_secret(&value::Value::at(text, at.clone())))
    }

    /// What a whole file holds. `None` if it takes [`scan_blob`] to tell.
    pub fn scan(&self, bytes: &Bytes) -> Option<Findings> {
        match Shape::of(bytes, None) {
            Shape::Text => {
                let mut scan = Scan::default();
                scan.add(0, self.find(&with_line_ends(bytes.clone())));
                Some(scan.findings)
            }
            Shape::Binary => Some(Findings::passed_over(Reason::NotText)),
            _ => None,
        }
    }

    /// `text` with each secret replaced, up to the end of its word. A private key takes all that follows with it.
    pub fn mask(&self, text: &str) -> String {
        self.mask_with(text, self.passwords.find(text, Setting::AnyText))
    }

    /// The same for a command line, where the words before a value say that it is a secret, whatever it looks like.
    pub fn mask_command(&self, command: &str) -> String {
        self.mask_with(command, self.passwords.find(command, Setting::Command))
    }

    fn mask_with(&self, text: &str, mut secrets: Vec<(usize, usize)>) -> String {
        for rule in BTreeSet::from_iter(self.find(text.as_bytes()).into_iter().map(|(_, rule)| rule)) {
            for Range { start, end } in self.secrets_in(rule, text.as_bytes()) {
                let (start, end) = (text.floor_char_boundary(start), text.ceil_char_boundary(end));
                let rest = text[end..].find(char::is_whitespace).filter(|_| rule.name() != PRIVATE_KEY);
                secrets.push((start, rest.map_or(text.len(), |length| end + length)));
            }
        }
        secrets.sort_unstable();
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end) in secrets {
            if start >= done {
                masked.extend([&text[done..start], MASK]);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }

    /// Where in `folded` each anchor starts, in order.
    fn anchors_in(&self, folded: &[u8]) -> Vec<(usize, Rule)> {
        let mut hits = Vec::new();
        for Anchors { finder, rules } in &self.anchors {
            let mut from = 0;
            while let Some(hit) = finder.find(&folded[from..]) {
                hits.push((from + hit.start(), rules[hit.pattern()]));
                from += hit.start() + 1;
            }
        }
        hits.sort_unstable();
        hits
    }

    /// Each rule that a line of `text` meets, with the number of newlines before that line.
    pub fn find(&self, text: &[u8]) -> Vec<(u64, Rule)> {
        let (mut found, mut folded) = (Vec::new(), Vec::new());
        let (mut line, mut tried, mut counted, mut newlines) = (0..0, 0u16, 0, 0);
        for start in (0..text.len()).step_by(FOLD_BYTES) {
            folded.clear();
            folded.extend(
                text[start..text.len().min(start + FOLD_BYTES + LONGEST_ANCHOR)]
                    .iter()
                    .map(|byte| byte | FOLD),
            );
            for (at, rule) in self.anchors_in(&folded).into_iter().take_while(|(at, _)| *at < FOLD_BYTES) {
                let at = start + at;
                if at >= line.end {
                    let begin = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
                    (line, tried) = (
                        begin..memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |length| at + length),
                        0,
                    );
                }
                if tried & 1 << rule.0 == 0 && self.secrets_in(rule, &text[line.clone()]).next().is_some() {
                    newlines += count_newlines(&text[counted..line.start]);
                    counted = line.start;
                    found.push((newlines, rule));
                }
                tried |= 1 << rule.0;
            }
        }
        found.sort_unstable();
        found
    }
}

/// Adds up what was found in one file, whose pieces overlap so that no cut hides a secret.
#[derive(Default)]
pub struct Scan {
    pub findings: Findings,
    /// For each rule, the last line that met it.
    last_lines: [u64; RULES.len()],
}

impl Scan {
    /// Longer than any match that begins with its anchor and proves itself, a long JWT included.
    pub const OVERLAP_BYTES: usize = 16 * KIB;

    /// `newlines` is the number before the text that `found` came from.
    pub fn add(&mut self, newlines: u64, found: Vec<(u64, Rule)>) {
        for (before, rule) in found {
            let (line, last) = (newlines + before + 1, &mut self.last_lines[usize::from(rule.0)]);
            if line > *last {
                self.findings.count += 1;
                if *last == 0 || self.findings.listed.len() < LISTED_PER_FILE {
                    self.findings.listed.push(Listed { member: RelPath::default(), line, rule });
                }
                *last = line;
            }
        }
    }
}
