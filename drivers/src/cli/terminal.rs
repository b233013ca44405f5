//! Writing for people. What came from a file or a remote never reaches a terminal as a control code.

use std::{
    fmt::Display,
    io::{self, ErrorKind, IsTerminal, Write},
};

use cairn_core::internal::brief::{Reader, Wording, escape};
pub use cairn_core::internal::brief::{count, plain, size, word};
use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use super::{Failure, Result};

pub fn wording() -> Wording {
    Wording { now: jiff::Timestamp::now(), reader: Reader::Person }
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

pub fn lines(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| plain(item) + "\n").collect()
}

/// Nothing, if there are no rows. A row of one cell spans all the columns, and a column that is blank has no header.
pub fn table<R: AsRef<[String]>>(header: &[&str], rows: impl IntoIterator<Item = R>) -> String {
    let (mut table, rows) = (Table::new(), Vec::from_iter(rows));
    let split = Vec::from_iter(rows.iter().map(R::as_ref).filter(|row| row.len() > 1));
    let is_used = |column: &usize| header.is_empty() || split.iter().any(|row| !row[*column].is_empty());
    let columns = Vec::from_iter((0..split.first().map_or(0, |row| row.len())).filter(is_used));
    table
        .load_style(NOTHING)
        .add_rows(split.iter().map(|row| columns.iter().map(|column| plain(&row[*column]))));
    let has_header = !header.is_empty() && !split.is_empty();
    if has_header {
        table.set_header(columns.iter().map(|column| header[*column]));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    let mut aligned = table.lines().map(|line| line.trim_end().to_owned() + "\n");
    let top = if has_header { aligned.next().unwrap_or_default() } else { String::new() };
    let line =
        |row: &R| if let [only] = row.as_ref() { lines([only]) } else { aligned.next().unwrap_or_default() };
    top + &String::from_iter(rows.iter().map(line))
}

/// Parses the name that JSON gives a value of a plain enum, for clap.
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

/// Asks until one of the `words`, or its first letter, is typed, and returns that letter. `None` at the end of the input.
pub fn choose(question: &str, words: &[&str]) -> Result<Option<char>> {
    loop {
        write!(io::stderr(), "{question} ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            return Ok(None);
        }
        let answer = answer.trim().to_lowercase();
        if let Some(word) = words.iter().find(|word| answer == **word || answer == word[..1]) {
            return Ok(word.chars().next());
        }
    }
}
