//! Small facts about JSON text that serde does not offer.

use alloc::{borrow::Cow, string::String};

use serde::Serialize;

/// A bracket or a whole string of some JSON text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Open(u8),
    Close,
    /// With its quotes.
    String(&'a [u8]),
    Other(u8),
}

/// Splits JSON text without recursion, so that any depth is safe.
pub fn tokens(mut text: &[u8]) -> impl Iterator<Item = Token<'_>> {
    core::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let length = if *text.first()? == b'"' { string_length(text) } else { 1 };
        let token;
        (token, text) = text.split_at(length);
        Some(match token[0] {
            b'"' => Token::String(token),
            bracket @ (b'[' | b'{') => Token::Open(bracket),
            b']' | b'}' => Token::Close,
            other => Token::Other(other),
        })
    })
}

fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    text.len()
}

/// How many arrays and objects lie inside each other at the deepest point.
pub fn depth(text: &[u8]) -> usize {
    let levels = tokens(text).scan(0usize, |level, token| {
        match token {
            Token::Open(_) => *level += 1,
            Token::Close => *level = level.saturating_sub(1),
            Token::String(_) | Token::Other(_) => {}
        }
        Some(*level)
    });
    levels.max().unwrap_or(0)
}

/// Replaces each escape for half a surrogate pair, which no Rust string can hold, by `\ufffd`.
/// The text is borrowed if there was none.
pub fn mend_surrogates(text: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(text);
    let mut at = 0;
    while let Some(found) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    mended
}

/// Compact JSON of a value whose maps have string keys, as all of the engine's do.
pub fn to_string(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("the engine's values are plain JSON")
}

pub fn to_value(value: &(impl Serialize + ?Sized)) -> serde_json::Value {
    serde_json::to_value(value).expect("the engine's values are plain JSON")
}

/// Shortens the middle of a message that quotes a huge argument. Its end names the way out.
pub fn abridge(mut message: String) -> String {
    const KEPT_BYTES: usize = 2048;
    if message.len() > 2 * KEPT_BYTES {
        let middle =
            message.floor_char_boundary(KEPT_BYTES)..message.ceil_char_boundary(message.len() - KEPT_BYTES);
        message.replace_range(middle, "…");
    }
    message
}
