//! What one line, taken alone, says of a failure.

use alloc::{boxed::Box, format, vec::Vec};

use aho_corasick::{AhoCorasick, MatchKind};
use once_cell::race::OnceBox;
use regex::bytes::RegexSet;

use super::clean::{Cleaned, Marker};

/// From the least telling to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    /// A test or a step went well.
    Passed,
    /// It says how to get more detail or help, as it does after any failure.
    Advice,
    /// A command ended with status 0.
    Succeeded,
    None,
    Warning,
    /// It begins with a file and a line, as a linter's finding does.
    Location,
    /// "cannot", "not found", "expected", or merely red.
    Complaint,
    /// A word such as "error" or "failed" somewhere in it.
    Alarm,
    /// It is an error's message or a failed test's name.
    Error,
    /// It counts the failures.
    Tally,
    /// A command ended with another status than 0.
    Exit,
}

/// The part that a line plays in a stack trace or a diagnostic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    None,
    /// Quoted source, a note, a side of a comparison.
    Detail,
    Frame,
    /// A frame of the runtime or of a dependency.
    ForeignFrame,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    Is(Signal),
    Plays(Role),
    /// "0 errors".
    AllClear,
    /// A logger's level below that of warnings.
    Routine,
}

/// `‹` and `›` stand for a word's edges. Unlike `\b`, they do not match inside a path, a flag or an identifier.
const WORD_START: &str = r#"(?:^|[\s\[(<'"`|*=>:])"#;
const WORD_END: &str = r#"(?:$|[\s:\])!,;>'"`(\[]|\.+(?:\s|$))"#;
/// `«` stands for the start of a line, with any bullets, numbers and labels that runners put there.
const LINE_START: &str = r"^(?:[^A-Za-z]|\S+\s+\|\s|\[[\w .:/-]+\]\s)*";

const PATTERNS: &[(Pattern, &str)] = {
    use self::{Pattern::*, Signal::*};
    &[
        (
            Is(Advice),
            r"(?i)for more (?:info|detail|help)|(?:re-?)?run (?:\S+ )?(?:with|using)(?: the)? `?(?:-|\w+=)|full (?:stack ?|back)?trace|log of this run|please (?:refer|include|report)|support request|\[help \d\](?: http|$)|not a (?:bug|problem) (?:in|with)|get more help",
        ),
        (Is(Succeeded), r"\bexited with 0\.?$"),
        (
            Is(Exit),
            r"(?i)\bexit(?:ed|ing)?(?:[ _-](?:with|an?|error|exit|status|code|value|was|of|non-?zero))+[ :=(']+-?[1-9]",
        ),
        (
            Is(Exit),
            r"(?i)\b(?:failed|exited|ended) with (?:\w+ )?(?:code|status|signal)\b:? ?-?[1-9]|returned (?:a )?non-?zero",
        ),
        (
            Is(Exit),
            r"\*\*\* .*(?:Error \d+|Stop\.)|BUILD FAIL|(?i:no output has been received|exceeded the maximum)",
        ),
        (
            Is(Tally),
            r"(?i)(?:^|[^\w.:/-])[1-9]\d* (?:of \d+ )?(?:\w+ ){0,2}(?:failed|failures?|failing|errors?|problems?|offenses?)›",
        ),
        (Is(Tally), r"(?i)‹(?:failures?|errors|failed)(?: tests)?\s?[:=]\s*[1-9]\d*(?:$|[\s,.)])"),
        (
            Is(Error),
            r"«(?i:(?:fatal |parse |syntax )?error|fatal|panic|failure|exception|traceback|fail)(?:[:!\]\[(]| [A-Z]*\d+:|$)",
        ),
        (
            Is(Error),
            r"«(?:Error|ERROR|FATAL|FAIL|FAILED|FAILURE|CRITICAL|not ok|Traceback|Caused by|Uncaught|Unhandled)›",
        ),
        (
            Is(Error),
            r"[:)\]-] (?i:(?:fatal |parse |syntax )?error)(?:[:\[]| \w*\d+:)|^\s*\d+:\d+\s+error\s|^E {2,}\S|(?i:(?:level|severity)\x22?[:=] ?\x22?(?:error|fatal|critical))",
        ),
        (
            Is(Error),
            r"‹(?:[\w.:\\$]*[.:\\$])?[A-Z]\w*(?:Error|Exception|Failure)(?::\s|:?$|\])|Failure/Error|\.\.\. ?(?:FAIL|ERROR|Failed)|<<< (?:FAILURE|ERROR)| FAILED$",
        ),
        (
            Is(Error),
            r"(?i)panicked at|segmentation fault|core dumped|undefined reference|command not found|assertion .*failed|‹fatal \w* ?error|out of memory|\d Killed\b",
        ),
        (Is(Error), r"^\s*(?:\d+\) \S|(?u:[✗✘✕✖×❌●⨯]) ?\S)|^_{3,} .* _{3,}$"),
        (
            Is(Alarm),
            r"(?i)‹(?:errors?|errored|fail(?:s|ed|ing|ures?)?|fatal|panic|exception|abort(?:ed|ing)?|crashed|killed|denied|timed out|err!)›",
        ),
        (
            Is(Complaint),
            r"(?i)‹(?:cannot|can't|could not|couldn't|unable to|not found|no such|(?:does|did|is|was|do)(?: not|n't)|(?:un)?expected|actual|received|got|invalid|illegal|missing|undefined|unknown|unresolved|unrecognized|unsupported|refused|rejected|timeout|mismatch(?:ed)?|must|broken|conflicts?|please|assert\w*)›",
        ),
        (
            Is(Location),
            r"^\s*(?:\[\w+\] )?[\w./\\:-]+\.\w+(?::\[?\d+[:,]|\(\d+(?:,\d+)?\))|^\s*\d+:\d+\s|^\s*\d+ \| (?:ERROR|WARNING)",
        ),
        (Is(Warning), r"(?i)‹(?:warn(?:ing)?s?|deprecat\w+)›|\w+Warning: "),
        (Is(Passed), r"«(?:X?PASS(?:ED)?|ok|OK|SKIP(?:PED)?|XFAIL|RUN|PAUSE|CONT|Passed)›|^\s*(?u:[✓✔√])"),
        (
            Is(Passed),
            r"[\s.](?:X?PASS(?:ED)?|Passed|ok|OK|SKIPPED|Skipped|XFAIL|ignored)(?:\s+[\[(][^\])]*[\])])?$",
        ),
        (
            AllClear,
            r"(?i)(?:\b0|\bno|without) (?:\w+ )?(?:errors?|fail\w+)|(?:errors?|fail\w+)\x22?\s?[:=]\s*(?:(?:0|false|none|null|nil)\b|\x22\x22|\[\])",
        ),
        (Routine, r"‹(?:INFO|DEBUG|TRACE|info|debug)›|^\s*(?:checking|Checking for|-- |\+ |\$ )"),
        (
            Plays(Role::Detail),
            r"^\s*(?:>?\s*\d* ?\||-->|= \w+:|[\^~ ]+$|[-+?] |@@ |> )|‹(?:note|help|hint):|^\s*(?i:expected|actual|received|left|right|got|want)\b|most recent call first|(?i:stack ?(?:back)?trace):|^goroutine \d|required from",
        ),
        (
            Plays(Role::Frame),
            r#"^\s*(?:at \S|File ".*", line \d|from \S+:\d|# \S+:\d+|#\d+ +(?:0x|/|\[)|\d+: +(?:0x|<|\w+::)|\S+:\d+(?::in | \+0x|: in )|\.\.\. \d+ more)"#,
        ),
        (
            Plays(Role::ForeignFrame),
            r"node_modules|node:|\(internal/|(?:site|dist)-packages|/rustc/|\.cargo/registry|/gems/|/vendor/|/go/(?:src|pkg)/|/lib/python|<frozen|\b(?:at|\d+:) <?(?:javax?|jdk|sun|std|core|alloc|scala|kotlin|org\.(?:junit|apache\.maven|gradle|codehaus|opentest4j|assertj|hamcrest|mockito|testng)|junit)[.:]",
        ),
    ]
};

/// One of these is in nearly every line that is at least a [`Signal::Complaint`]. They are few, and
/// of four bytes or more, so that the search can use vector instructions. Most lack the first letter, whose case varies.
#[rustfmt::skip]
const STEMS: [&str; 40] = [
    "rror", "RROR", "ERR!", "ail:", "aile", "ailu", "aili", "FAIL", "atal", "ATAL",
    "anic", "xcepti", "raceback", "ssert", "not ok", "fault (", "n fault", "bort", "rash", "illed",
    "enied", "imed out", "annot", "ould not", "nable to", "not found", "o such", "xpected", "nvalid", "ndefined",
    "efused", "exit", "Exit", "ut of mem", "RITICAL", "✗ ", "✕ ", "✖ ", "❌ ", "● ",
];

/// A quick test of whether a text may be worth a closer look, and where.
pub fn find_stem(text: &[u8]) -> Option<usize> {
    static SEARCHER: OnceBox<AhoCorasick> = OnceBox::new();
    let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(STEMS);
    SEARCHER
        .get_or_init(|| Box::new(build().expect("the stems are few")))
        .find(text)
        .map(|found| found.start())
}

/// In one automaton the patterns' states multiply, until building them takes longer than the search.
const PATTERNS_PER_SET: usize = 6;

fn matching(text: &str) -> Vec<Pattern> {
    static SETS: OnceBox<Vec<RegexSet>> = OnceBox::new();
    let expand = |(_, pattern): &(Pattern, &str)| {
        format!("(?-u){}", pattern.replace('‹', WORD_START).replace('›', WORD_END).replace('«', LINE_START))
    };
    let compile =
        |patterns: &[_]| RegexSet::new(patterns.iter().map(expand)).expect("the patterns are valid");
    let sets = SETS.get_or_init(|| Box::new(PATTERNS.chunks(PATTERNS_PER_SET).map(compile).collect()));
    let mut found = Vec::new();
    for (set, patterns) in sets.iter().zip(PATTERNS.chunks(PATTERNS_PER_SET)) {
        found.extend(set.matches(text.as_bytes()).iter().map(|index| patterns[index].0));
    }
    found
}

/// Whether it names a file of the runtime or of a dependency.
pub fn is_foreign(text: &str) -> bool {
    matching(text).contains(&Pattern::Plays(Role::ForeignFrame))
}

/// A longer line is an error that ends with some.
const LONGEST_ADVICE_BYTES: usize = 140;

pub fn judge(line: &Cleaned) -> (Signal, Role) {
    let found = matching(&line.text);
    let is = |signal| found.contains(&Pattern::Is(signal));
    let plays = |role| found.contains(&Pattern::Plays(role));
    let role = match (plays(Role::Frame), plays(Role::ForeignFrame)) {
        (true, true) => Role::ForeignFrame,
        (true, false) => Role::Frame,
        (false, _) if plays(Role::Detail) => Role::Detail,
        (false, _) => Role::None,
    };
    let is_calm = found.contains(&Pattern::AllClear) || plays(Role::Frame);
    let is_routine = found.contains(&Pattern::Routine);
    let ranking = [
        (Signal::Exit, line.marker == Some(Marker::Failure)),
        (Signal::Succeeded, is(Signal::Succeeded)),
        (Signal::Passed, is(Signal::Passed) && !is(Signal::Tally) && !(is(Signal::Error) && line.is_red)),
        (Signal::Advice, is(Signal::Advice) && line.text.len() < LONGEST_ADVICE_BYTES),
        (Signal::Exit, is(Signal::Exit) && !is(Signal::Warning)),
        (Signal::Tally, is(Signal::Tally) && role == Role::None),
        (Signal::None, is_calm),
        (Signal::Error, is(Signal::Error) || is(Signal::Alarm) && line.is_red),
        (Signal::Warning, is(Signal::Warning) && !line.is_red),
        (Signal::Alarm, is(Signal::Alarm) && !is_routine),
        (Signal::Complaint, is(Signal::Alarm) || is(Signal::Complaint) && !is_routine || line.is_red),
        (Signal::Location, is(Signal::Location)),
    ];
    (ranking.iter().find(|(_, holds)| *holds).map_or(Signal::None, |(signal, _)| *signal), role)
}
