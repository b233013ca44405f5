//! Taking the time off the start of a log's lines.

use alloc::{boxed::Box, vec::Vec};

use once_cell::race::OnceBox;
use regex::bytes::Regex;

/// ISO 8601 and its relatives, syslog's form, a time of day, and the kernel's seconds since boot.
const TIME: &str = r"(?x-u)
    (?: (?:\d{4}[-/]\d\d[-/]\d\d[T\ _] | [A-Z][a-z]{2}\ [\ \d]\d\ )? \d\d:\d\d:\d\d (?:[.,]\d+)? (?:Z|\ ?[+-]\d\d:?\d\d|\ UTC)? )";

fn pattern() -> &'static Regex {
    static PATTERN: OnceBox<Regex> = OnceBox::new();
    PATTERN.get_or_init(|| {
        let stamp = alloc::format!(r"(?:{TIME}:?|\[{TIME}\]:?|\[\ *\d+\.\d{{6}}\])(?:[\ \t]|\r?$)");
        // `gh run view --log` puts the job and the step before each time.
        let labels = r"(?:[^\t]+\t[^\t]+\t)?(?:\xef\xbb\xbf)?";
        Box::new(Regex::new(&alloc::format!(r"(?x-u)^{labels}(?:{stamp})+")).expect("the pattern is valid"))
    })
}

pub fn without_timestamp(line: &[u8]) -> &[u8] {
    &line[pattern().find(line).map_or(0, |stamp| stamp.end())..]
}

pub fn strip_timestamps(text: &[u8]) -> Vec<u8> {
    Vec::from_iter(text.split(|byte| *byte == b'\n').map(without_timestamp)).join(&b'\n')
}
