//! A line as a terminal would leave it, without what a CI service has put around it.

use alloc::{borrow::Cow, format, string::String};

use super::signals::find_stem;
use crate::content::text::{
    escapes::{segments, strip_colours, with_real_escapes},
    without_timestamp,
};

/// More of a line is never shown, nor judged.
pub const LONGEST_LINE_BYTES: usize = 500;

/// What a CI service says of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marker {
    /// A step begins with it.
    Step,
    /// It says why the step failed.
    Failure,
}

/// The start of a line, what takes its place, and what it means. `None` takes the place of the whole line.
const MARKERS: [(&str, Option<&str>, Option<Marker>); 19] = [
    ("##[group]Run ", Some("Run "), Some(Marker::Step)),
    ("##[group]", Some(""), None),
    ("##[endgroup]", Some(""), None),
    ("##[command]", Some(""), None),
    ("##[section]", Some(""), Some(Marker::Step)),
    ("##[error]", Some("error: "), Some(Marker::Failure)),
    ("##[warning]", Some("warning: "), None),
    ("##[debug]", Some("debug: "), None),
    ("::group::", Some(""), None),
    ("::endgroup::", Some(""), None),
    ("Post job cleanup.", None, Some(Marker::Step)),
    ("Cleaning up orphan processes", None, Some(Marker::Step)),
    ("travis_time:start:", None, Some(Marker::Step)),
    ("travis_time:end:", None, None),
    ("travis_fold:start:", None, Some(Marker::Step)),
    ("travis_fold:end:", None, None),
    ("section_start:", None, Some(Marker::Step)),
    ("section_end:", None, None),
    ("[Pipeline] ", None, None),
];

/// Some tools put these before blank lines too.
const LEVELS: [&str; 7] = ["[INFO]", "[WARNING]", "[ERROR]", "[info]", "[error]", "npm ERR!", "npm error"];

#[derive(Debug, Default)]
pub struct Cleaned {
    /// Empty if it has nothing to say, as a rule of dashes has not.
    pub text: String,
    pub marker: Option<Marker>,
    pub is_red: bool,
}

/// Shows `visit` each thing that was drawn on the line, of which a terminal would leave only the last.
pub fn clean(raw: &[u8], mut visit: impl FnMut(Cleaned)) {
    let raw = with_real_escapes(raw.strip_prefix("\u{feff}".as_bytes()).unwrap_or(raw));
    let (is_red, plain) = (has_red(&raw), strip_colours(&raw));
    for drawing in plain.split(|byte| *byte == b'\r').filter(|drawing| !drawing.is_empty()) {
        let (mut text, mut marker) = (String::from_utf8_lossy(without_timestamp(drawing)), None);
        if let Some((start, replacement, meaning)) =
            MARKERS.iter().find(|(start, ..)| text.starts_with(start))
        {
            marker = *meaning;
            text = replacement.map_or(String::new(), |new| format!("{new}{}", &text[start.len()..])).into();
        }
        let text = if has_content(&text) {
            printable(&shorten(text.trim_end(), LONGEST_LINE_BYTES))
        } else {
            String::new()
        };
        visit(Cleaned { text, marker, is_red });
    }
}

/// Only a pure red counts, and not the oranges and pinks that the page rounds to red.
fn has_red(raw: &[u8]) -> bool {
    segments(raw).filter_map(|segment| segment.rendition()).any(|codes| match &codes[..] {
        [38, extended @ ..] => matches!(extended, [5, 1 | 9 | 196]),
        _ => codes.iter().any(|code| matches!(code, 31 | 41 | 91)),
    })
}

fn has_content(text: &str) -> bool {
    let is_rule =
        |character| matches!(character, '-' | '=' | '_' | '*' | '#' | '+' | '|' | '\u{2500}'..='\u{259f}');
    let text = LEVELS.iter().find_map(|level| text.strip_prefix(level)).unwrap_or(text);
    !text.chars().all(|character| character.is_whitespace() || character.is_control() || is_rule(character))
}

/// A backspace takes back the character before it, and other control codes go.
fn printable(text: &str) -> String {
    let mut printed = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{8}' => drop(printed.pop()),
            '\t' => printed.push(character),
            '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {}
            _ if character.is_control() => {}
            _ => printed.push(character),
        }
    }
    printed
}

/// At most about `limit` bytes from the start. If the first sign of trouble comes later, also some from there.
pub fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    const SLACK_BYTES: usize = 12;
    if text.len() <= limit + SLACK_BYTES {
        return text.into();
    }
    let cut = |from: usize, to: usize| &text[text.floor_char_boundary(from)..text.floor_char_boundary(to)];
    let ending = |end: usize| if end < text.len() { "…" } else { "" };
    match find_stem(text.as_bytes()).filter(|at| *at > limit) {
        Some(at) => {
            let (start, end) = (at - limit / 4, at + limit / 2);
            format!("{}…{}{}", cut(0, limit / 2), cut(start, end), ending(end)).into()
        }
        None => format!("{}…", cut(0, limit)).into(),
    }
}
