//! Looking for credentials in text. Only a rule and a line are ever kept, never what matched.

use alloc::{collections::BTreeSet, string::String, sync::Arc, vec::Vec};

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::memmem::Finder;
use once_cell::race::OnceBox;
use regex::bytes::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};

use super::detect::reads_as_text;
use crate::{
    engine::{limits::KIB, task::Context},
    store::pack::recipe::count_newlines,
};

struct Definition {
    name: &'static str,
    /// One of these, in any case, is in every match. Finding them is far cheaper than the pattern.
    anchors: &'static [&'static str],
    pattern: &'static str,
}

const PRIVATE_KEY: &str = "private-key";

const RULES: [Definition; 11] = [
    Definition { name: "aws-access-key", anchors: &["akia"], pattern: r"AKIA[A-Z0-9]{16}" },
    Definition {
        name: "github-token",
        anchors: &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_"],
        pattern: r"gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{22}",
    },
    Definition {
        name: "slack-token",
        anchors: &["xoxb", "xoxa", "xoxp", "xoxr", "xoxs"],
        pattern: r"xox[baprs]-[A-Za-z0-9-]{10}",
    },
    Definition { name: "google-api-key", anchors: &["aiza"], pattern: r"AIza[\w-]{35}" },
    Definition {
        name: PRIVATE_KEY,
        anchors: &["-begin "],
        pattern: r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----",
    },
    Definition { name: "jwt", anchors: &["eyj"], pattern: r"eyJ[\w-]{10,}\.[\w-]{10,}\.[\w-]{10}" },
    Definition {
        name: "sk-api-key",
        anchors: &["sk-"],
        pattern: r"\bsk-((proj|ant|svcacct|admin|or)-[\w-]{20}|[A-Za-z0-9]{20})",
    },
    Definition {
        name: "stripe-secret-key",
        anchors: &["k_live", "k_test"],
        pattern: r"\b[sr]k_(live|test)_[A-Za-z0-9]{16}",
    },
    Definition { name: "npm-token", anchors: &["npm_"], pattern: r"npm_[A-Za-z0-9]{36}" },
    Definition { name: "bearer-token", anchors: &["bearer"], pattern: r"(?i)\bbearer[ \t]+[\w.~+/-]{20}" },
    Definition {
        name: "generic-secret",
        anchors: &["secret", "token", "passw", "apikey", "i_key", "i-key", "sskey", "s_key", "s-key"],
        pattern: r#"(?i)(secret|token|password|passwd|(api|access)[_-]?key)["' \t]*[:=]["' \t]*[\w/+-]{16}"#,
    },
];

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
    pub listed: Vec<(u64, Rule)>,
}

#[derive(Debug)]
pub struct Scanner {
    /// One short anchor would make the search for all the others stop far more often, so those go apart.
    anchors: AhoCorasick,
    rule_of_anchor: Vec<Rule>,
    short_anchors: Vec<(Rule, Finder<'static>)>,
    /// Compiling them all would cost more than the rest of a small save.
    patterns: [OnceBox<Regex>; RULES.len()],
}

impl Scanner {
    pub fn shared(cx: &Context) -> Arc<Self> {
        cx.caches().scanner.get_or_init(|| Arc::new(Self::new())).clone()
    }

    fn new() -> Self {
        let anchors = (0..)
            .zip(&RULES)
            .flat_map(|(number, rule)| rule.anchors.iter().map(move |anchor| (Rule(number), anchor)));
        let folded =
            anchors.map(|(rule, anchor)| (rule, Vec::from_iter(anchor.bytes().map(|byte| byte | FOLD))));
        let (short, long): (Vec<_>, Vec<_>) = folded.partition(|(_, anchor)| anchor.len() < 4);
        let (rule_of_anchor, anchors): (_, Vec<_>) = long.into_iter().unzip();

        Self {
            anchors: AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostFirst)
                .build(anchors)
                .expect("the anchors are few"),
            rule_of_anchor,
            short_anchors: short
                .iter()
                .map(|(rule, anchor)| (*rule, Finder::new(anchor).into_owned()))
                .collect(),
            patterns: Default::default(),
        }
    }

    fn pattern(&self, Rule(number): Rule) -> &Regex {
        let compile = || RegexBuilder::new(RULES[usize::from(number)].pattern).unicode(false).build();
        self.patterns[usize::from(number)].get_or_init(|| compile().expect("the rules are valid").into())
    }

    /// What a whole file holds. One that is not text holds nothing.
    pub fn scan(&self, bytes: &[u8]) -> Findings {
        let mut scan = Scan::default();
        if reads_as_text(bytes) {
            scan.add(0, self.find(bytes));
        }
        scan.findings
    }

    /// `text` with each secret replaced, up to the end of its word. A private key takes all that follows with it.
    pub fn mask(&self, text: &str) -> String {
        let mut secrets = Vec::new();
        for rule in BTreeSet::from_iter(self.find(text.as_bytes()).into_iter().map(|(_, rule)| rule)) {
            for found in self.pattern(rule).find_iter(text.as_bytes()) {
                let rest =
                    text[found.end()..].find(char::is_whitespace).filter(|_| rule.name() != PRIVATE_KEY);
                secrets.push((found.start(), rest.map_or(text.len(), |length| found.end() + length)));
            }
        }
        secrets.sort_unstable();
        let (mut masked, mut done) = (String::new(), 0);
        for (start, end) in secrets {
            if start >= done {
                masked.extend([&text[done..start], "[secret]"]);
            }
            done = done.max(end);
        }
        masked + &text[done..]
    }

    /// Where in `folded` each anchor starts, in order.
    fn anchors_in(&self, folded: &[u8]) -> Vec<(usize, Rule)> {
        let short = self
            .short_anchors
            .iter()
            .flat_map(|(rule, anchor)| anchor.find_iter(folded).map(|at| (at, *rule)));
        let (mut hits, mut from) = (Vec::from_iter(short), 0);
        while let Some(hit) = self.anchors.find(&folded[from..]) {
            hits.push((from + hit.start(), self.rule_of_anchor[hit.pattern()]));
            from += hit.start() + 1;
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
                if tried & 1 << rule.0 == 0 && self.pattern(rule).is_match(&text[line.clone()]) {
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
                self.findings.listed.extend(
                    (*last == 0 || self.findings.listed.len() < LISTED_PER_FILE).then_some((line, rule)),
                );
                *last = line;
            }
        }
    }
}
