//! Numbers and names as a reader is shown them.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt::Display;

use serde::Serialize;

use crate::engine::json;

const LABEL_WIDTH: usize = 50;

/// Control codes, and the marks that reorder the text around them.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn escape(text: &str, kept: &[char], spell: impl Fn(char) -> String) -> String {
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

/// The start of a prompt, a command or a message.
pub fn one_line(text: &str) -> String {
    one_line_of(text, LABEL_WIDTH)
}

pub fn one_line_of(text: &str, width: usize) -> String {
    let line = Vec::from_iter(text.split_whitespace()).join(" ");
    match line.chars().nth(width) {
        Some(_) => line.chars().take(width - 1).chain(['…']).collect(),
        None => line,
    }
}

/// At most so many bytes of a text. Its end often says what is to come next, so the middle gives way.
pub fn excerpt(text: &str, bytes: usize) -> String {
    const GAP: &str = " […] ";
    if text.len() <= bytes {
        return text.into();
    }
    let Some(room) = bytes.checked_sub(GAP.len()) else { return String::new() };
    let (start, end) =
        (text.floor_char_boundary(room * 2 / 3), text.ceil_char_boundary(text.len() - room / 3));
    format!("{}{GAP}{}", text[..start].trim_end(), text[end..].trim_start())
}

pub fn size(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1024);
    match ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"].get((power as usize).wrapping_sub(1)) {
        Some(unit) => format!("{:.2} {unit}", bytes as f64 / 1024_u64.pow(power) as f64),
        None => format!("{bytes} B"),
    }
}

pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}{}", if noun.ends_with("sh") { "es" } else { "s" }),
    }
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// The name that JSON gives a value of a plain enum.
pub fn word(value: &impl Serialize) -> String {
    json::to_value(value).as_str().unwrap_or_default().into()
}
