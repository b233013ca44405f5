//! One file's text, with cairn's part put in or taken out.

use std::{cmp::Reverse, ops::Range, path::PathBuf};

use serde_json::Value;

use super::{
    json::{self, Addition},
    receipt::{Originals, SERVER, WHOLE},
    update::{is_our_server, may_have_our_command, updated_server},
};

type Result<T> = std::result::Result<T, String>;

const TOML_MARK: &str = "# Written by `cairn init`. `cairn init --remove` takes this table out.";

pub struct Document {
    pub path: PathBuf,
    pub content: Content,
}

pub enum Content {
    /// `skeleton` is what a new file begins as.
    Json { skeleton: Value, additions: Vec<Addition> },
    /// The server's table.
    TomlTable(Value),
    /// Lines that stay together.
    Lines(String),
    /// A file of cairn's own.
    Whole(String),
}

fn split_mark(text: &str) -> (&str, String) {
    let rest = text.trim_start_matches('\u{feff}');
    (&text[..text.len() - rest.len()], rest.into())
}

impl Content {
    /// Hooks count as there if the text may have them and cannot be parsed.
    pub fn is_in(&self, text: &str) -> bool {
        let (_, text) = split_mark(text);
        let is_there = |addition: &Addition| match (addition, addition.found_in(&text)) {
            (Addition::Hook { .. }, found) => may_have_our_command(&text) && found != Ok(None),
            (Addition::Server { value, .. }, found) => {
                found.is_ok_and(|it| it.is_some_and(|it| is_our_server(&it, value)))
            }
        };
        match self {
            Self::Json { additions, .. } => additions.iter().any(is_there),
            Self::TomlTable(_) => text.contains(TOML_MARK),
            Self::Lines(lines) => find(&text, lines).is_some(),
            Self::Whole(own) => is_version_of(&text, own),
        }
    }

    /// `is_first` says that no earlier `init` has set the project up, so that a server's entry is the person's own.
    pub fn put_into(&self, old: Option<&str>, is_first: bool, originals: &mut Originals) -> Result<String> {
        let (byte_order_mark, mut text) = split_mark(old.unwrap_or_default());
        if old.is_some() && self.is_empty(&text)? {
            originals.insert(WHOLE.into(), text.clone());
        }
        match self {
            Self::Json { skeleton, additions } => {
                if json::parse(&text)?.is_none() {
                    append(&mut text, &format!("{skeleton:#}"));
                }
                for addition in additions {
                    let is_server = matches!(addition, Addition::Server { .. });
                    if is_server && addition.found_in(&text)?.is_none() {
                        originals.remove(SERVER);
                    } else if is_server && is_first {
                        originals.insert(SERVER.into(), String::new());
                    }
                    if !(is_server && originals.contains_key(SERVER)) {
                        json::add(&mut text, addition, originals)?;
                    }
                }
            }
            Self::TomlTable(table) => put_table(&mut text, table, originals)?,
            Self::Lines(lines) if find(&text, lines).is_none() => append(&mut text, lines),
            Self::Lines(_) => {}
            Self::Whole(own) if old.is_none() || is_version_of(&text, own) => text.clone_from(own),
            Self::Whole(_) => return Err("cairn did not write this file, and needs its name".into()),
        }
        Ok(format!("{byte_order_mark}{text}"))
    }

    /// `None` if the file is to go.
    pub fn take_out_of(&self, old: &str, originals: &mut Originals) -> Result<Option<String>> {
        let (byte_order_mark, mut text) = split_mark(old);
        let (whole, has_own_server) = (originals.remove(WHOLE), originals.remove(SERVER).is_some());
        match self {
            Self::Json { .. } if text.trim().is_empty() => {}
            Self::Json { additions, .. } => {
                for addition in
                    additions.iter().rev().filter(|it| !has_own_server || matches!(it, Addition::Hook { .. }))
                {
                    json::remove(&mut text, addition, originals)?;
                }
                json::parse(&text)?;
            }
            Self::TomlTable(_) => take_tables_out(&mut text),
            Self::Lines(lines) => find(&text, lines).into_iter().for_each(|range| cut(&mut text, range)),
            Self::Whole(own) if is_version_of(&text, own) => text.clear(),
            Self::Whole(_) => {}
        }
        // Space aside, only what was there before is left, and the skeleton.
        let squeezed = |text: &str| String::from_iter(text.split_whitespace());
        let rest =
            squeezed(&text).strip_prefix(&squeezed(whole.as_deref().unwrap_or_default())).map(String::from);
        let is_skeleton =
            |rest: &str| matches!(self, Self::Json { skeleton, .. } if skeleton.to_string().as_str() == rest);
        let has_changed = text != old[byte_order_mark.len()..];
        let is_spent = has_changed && rest.is_some_and(|rest| rest.is_empty() || is_skeleton(&rest));
        Ok(if is_spent { whole } else { Some(text) }.map(|text| format!("{byte_order_mark}{text}")))
    }

    /// Whether it would be taken for a file that only `init` had written to.
    fn is_empty(&self, text: &str) -> Result<bool> {
        Ok(match self {
            Self::Json { skeleton, .. } => {
                json::parse(text)?.is_none_or(|value| value == *skeleton || value == serde_json::json!({}))
            }
            _ => text.trim().is_empty(),
        })
    }
}

fn is_version_of(text: &str, own: &str) -> bool {
    own.split(':').next().is_some_and(|title| text.starts_with(title))
}

fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

/// A file that does not end in a newline still does not afterwards, so that [`cut`] can tell.
fn append(text: &mut String, lines: &str) {
    let (newline, is_whole) = (newline(text), text.is_empty() || text.ends_with('\n'));
    let lines = lines.trim_end().replace('\n', newline);
    text.extend(if is_whole { [&lines, newline] } else { [newline, &lines] });
}

fn find(text: &str, lines: &str) -> Option<Range<usize>> {
    let lines = lines.trim_end().replace('\n', newline(text));
    text.find(&lines).map(|start| start..start + lines.len())
}

/// The reverse of [`append`].
fn cut(text: &mut String, lines: Range<usize>) {
    let length = newline(text).len();
    let range = match text[lines.end..].is_empty() {
        true => lines.start.saturating_sub(length)..lines.end,
        false => lines.start..text.ceil_char_boundary(lines.end + length),
    };
    text.replace_range(range, "");
}

/// The server's table with the mark above it, and then each table below that, as far as its last value.
fn find_tables(text: &str) -> Option<Vec<Range<usize>>> {
    let (mark, document) = (text.find(TOML_MARK)?, toml_edit::Document::parse(text).ok()?);
    let server = document.get("mcp_servers")?.get("cairn")?.as_table()?;
    let (mut ranges, mut tables) = (Vec::new(), vec![server]);
    while let Some(table) = tables.pop() {
        tables.extend(table.iter().filter_map(|(_, item)| item.as_table()));
        let Some(header) = table.span().filter(|_| !table.is_implicit() && !table.is_dotted()) else {
            continue;
        };
        let end = table
            .get_values()
            .iter()
            .filter_map(|(_, value)| value.span())
            .fold(header.end, |end, span| end.max(span.end));
        ranges.push(header.start..text[end..].find(['\r', '\n']).map_or(text.len(), |rest| end + rest));
    }
    let own = ranges
        .first_mut()
        .filter(|own| text.get(mark + TOML_MARK.len()..own.start).is_some_and(|it| it.trim().is_empty()))?;
    own.start = mark;
    Some(ranges)
}

fn take_tables_out(text: &mut String) {
    let mut ranges = find_tables(text).unwrap_or_default();
    ranges.sort_by_key(|range| Reverse(range.start));
    ranges.into_iter().for_each(|range| cut(text, range));
}

fn put_table(text: &mut String, server: &Value, originals: &mut Originals) -> Result<()> {
    let parse = |text: &str| toml::from_str::<Value>(text).map_err(|error| error.message().to_owned());
    let present = parse(text)?.pointer("/mcp_servers/cairn").cloned();
    originals.remove(SERVER);
    let server = match present {
        Some(_) if find_tables(text).is_none() => {
            originals.insert(SERVER.into(), String::new());
            return Ok(());
        }
        Some(old) if updated_server(&old, server) == old => return Ok(()),
        Some(old) => updated_server(&old, server),
        None => server.clone(),
    };
    take_tables_out(text);
    let table = toml::to_string(&serde_json::json!({ "mcp_servers": { "cairn": server } }))
        .map_err(|error| error.to_string())?;
    // A blank line between two of the tables would stay behind when they are taken out.
    append(text, &format!("{TOML_MARK}\n{}", table.trim().replace("\n\n[", "\n[")));
    parse(text).map(drop).map_err(|_| {
        "`mcp_servers` is written inline, so no server can be added; give each its own [mcp_servers.NAME]"
            .into()
    })
}
