//! The files and lines that stack traces and compilers name, in whatever language.

use alloc::{string::String, vec::Vec};

use regex::Regex;

use super::source::{defined, enclosing};
use crate::search::words::words;

/// A path with an extension, and its line: `a.rs:7`, `"a.py", line 7`, `a.ts(7,2)`, `A.java:[7,2]` or `a.js#L7`.
const PLACE: &str = r#"([0-9A-Za-z_@+~./\\\-[^\x00-\x7f\s]]+\.[A-Za-z][A-Za-z+]{0,5})(?:\?[0-9a-z=]*)?(?:", line |:line |:\[|:|\(|#L)([0-9]{1,7})([:,][0-9])?"#;

/// Frames with more lines than this between them are of different traces.
const GAP_LINES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Of a stack trace.
    Call,
    /// Of a compiler or a linter. The fault is in that very file, even if it is a test.
    Error,
    Warning,
}

#[derive(Clone, Debug)]
pub struct Frame {
    /// As far as it is known. That of a Java frame comes from its package.
    pub path: Vec<String>,
    pub line: u64,
    pub function: Option<String>,
    pub role: Role,
}

impl Frame {
    /// The index of its line. Its number is wrong if the file has changed since, or was compiled to another, but the
    /// function's name still holds.
    pub fn line_in(&self, lines: &[&str]) -> Option<usize> {
        let given = (self.line as usize).saturating_sub(1);
        let moved = self.function.as_deref().filter(|name| !enclosing(lines, given).contains(name)).and_then(
            |name| {
                let definitions = (0..lines.len()).filter(|index| defined(lines[*index]) == Some(name));
                definitions.min_by_key(|index| index.abs_diff(given))
            },
        );
        moved.or(Some(given).filter(|given| *given < lines.len()))
    }
}

/// The traces, each after its cause and with its innermost frame first.
pub fn traces(text: &str) -> Vec<Vec<Frame>> {
    let place = Regex::new(PLACE).expect("the pattern is valid");
    let (mut traces, mut last_at, mut previous) = (Vec::<Vec<Frame>>::new(), None, "");
    // Java prints a cause after the exception that wraps it.
    let (mut current, mut is_cause) = (0, false);
    for (at, line) in text.lines().enumerate() {
        if line.contains("Traceback (most") || line.trim_start().starts_with("Caused by:") {
            (last_at, is_cause) = (None, line.contains("Caused by:"));
        }
        for found in place.captures_iter(line) {
            let (Some(path), Ok(number)) = (found.get(1), found[2].parse()) else { continue };
            let (before, after) = (&line[..path.start()], &line[found.get_match().end()..]);
            if last_at.replace(at).is_none_or(|last| at - last > GAP_LINES) {
                if !core::mem::take(&mut is_cause) {
                    current = traces.len();
                }
                traces.insert(current, Vec::new());
            }
            let frame = Frame {
                path: package(before, path.as_str())
                    .chain(path.as_str().split(['/', '\\']))
                    .filter(|name| !matches!(*name, "" | "." | ".."))
                    .map(String::from)
                    .collect(),
                line: number,
                function: function(previous, before, after, path.as_str()).map(String::from),
                role: role(previous, before, after, found.get(3).is_some()),
            };
            traces[current].push(frame);
        }
        previous = line;
    }
    for trace in &mut traces {
        let is_python = |frame: &Frame| {
            frame.role == Role::Call && frame.path.last().is_some_and(|name| name.ends_with(".py"))
        };
        if trace.iter().filter(|frame| is_python(frame)).count() * 2 > trace.len() {
            trace.reverse();
        }
    }
    traces
}

/// The directories that `at shop.cart.Billing.sum(Billing.java:7)` implies.
fn package<'a>(before: &'a str, file: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_jvm = [".java", ".kt", ".scala", ".groovy"].iter().any(|extension| file.ends_with(extension));
    let method = before.strip_suffix('(').filter(|_| is_jvm).and_then(|call| call.rsplit([' ', '/']).next());
    method.and_then(|method| method.rsplitn(3, '.').nth(2)).into_iter().flat_map(|package| package.split('.'))
}

fn function<'a>(previous: &'a str, before: &'a str, after: &'a str, path: &str) -> Option<&'a str> {
    let last_word = |text: &'a str| words(text).last().map(|(_, word)| word);
    let called = |text: &'a str| last_word(text.rsplit_once('(').map_or(text, |(callee, _)| callee));
    if let Some(rest) = after.strip_prefix(", in ").or(after.strip_prefix(": in ")) {
        return words(rest).next().map(|(_, word)| word).filter(|_| !rest.starts_with('<'));
    }
    match before.trim() {
        // Go and Rust have the function on the line above.
        "" if path.ends_with(".go") && previous.ends_with(')') => called(previous),
        "at" if path.ends_with(".rs") => last_word(previous),
        before if before.starts_with("at ") && before.contains('(') => called(before),
        before if before.starts_with('#') => words(before.split_once(" in ")?.1).next().map(|(_, word)| word),
        _ => None,
    }
}

fn role(previous: &str, before: &str, after: &str, has_column: bool) -> Role {
    // rustc puts the place below the message.
    let (is_below, after) = (before.trim_end().ends_with("-->"), after.to_lowercase());
    let message =
        if is_below { previous } else { after.trim_start_matches(|sign: char| !sign.is_alphabetic()) };
    let is_aside =
        ["warning", "note", "help", "remark"].iter().any(|word| message.trim_start().starts_with(word));
    let begins_line = !before.chars().any(char::is_alphabetic) || before.contains("ERROR");
    if is_aside
        || before.contains("WARN")
        || message.split(':').next().is_some_and(|kind| kind.ends_with("warning"))
    {
        Role::Warning
    } else if is_below || begins_line && (has_column || message.starts_with("error")) {
        Role::Error
    } else {
        Role::Call
    }
}
