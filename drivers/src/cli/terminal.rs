//! Writing for people. What came from a file or a remote never reaches a terminal as a control code.

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
};

use comfy_table::{Table, presets::NOTHING};
use indicatif::HumanBytes;
use serde::Serialize;

use super::{Failure, Result};

/// Control codes, and the marks that reorder the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: &[char], spell: impl Fn(char) -> String) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) && !kept.contains(&character) {
            safe += &spell(character)
        } else {
            safe.push(character)
        }
    }
    safe
}

/// A name, on one line.
pub fn plain(text: impl Display) -> String {
    escape(&text.to_string(), &[], |character| character.escape_default().to_string())
}

pub fn plain_lines(text: &str) -> String {
    escape(text, &['\n', '\t'], |character| character.escape_default().to_string())
}

/// Content goes into a pipe exactly as it is.
pub fn content(text: &str) -> String {
    if io::stdout().is_terminal() { plain_lines(text) } else { text.into() }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(escape(&serde_json::to_string_pretty(value)?, &['\n'], |character| {
        format!("\\u{:04x}", u32::from(character))
    }) + "\n")
}

pub fn size(bytes: u64) -> String {
    HumanBytes(bytes).to_string()
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}{}", if noun.ends_with("sh") { "es" } else { "s" }),
    }
}

pub fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| plain(item) + "\n").collect()
}

/// Nothing, if there are no rows. A header that is blank is left out.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).add_rows(rows.into_iter().map(|row| row.map(plain)));
    if table.is_empty() {
        return String::new();
    }
    if header != [""; N] {
        table.set_header(header);
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt() + "\n"
}

/// The name that JSON gives a value of a plain enum.
pub fn word(value: &impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

/// Parses such a name, for clap.
pub fn parse_word<T: serde::de::DeserializeOwned>(word: &str) -> serde_json::Result<T> {
    serde_json::from_value(word.trim().to_lowercase().into())
}

pub fn print(text: &str) -> Result {
    let mut output = io::stdout().lock();
    match output.write_all(text.as_bytes()).and_then(|()| output.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Err(Failure::OutputClosed),
        written => Ok(written?),
    }
}
