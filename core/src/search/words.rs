//! Finding the words of a text, and the parts of an identifier.

use alloc::{borrow::Cow, string::String, vec::Vec};

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Script {
    None,
    Spaced,
    /// Chinese, Japanese, Korean, Thai and the like, which are indexed by character and by pair.
    Unspaced,
}

pub fn script(character: char) -> Script {
    match character {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' => Script::Spaced,
        '\0'..='\x7f' => Script::None,
        _ if !character.is_alphanumeric() && !is_combining_mark(character) => Script::None,
        '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{11ff}'
        | '\u{1780}'..='\u{17ff}'
        | '\u{3005}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7ff}'
        | '\u{f900}'..='\u{faff}'
        | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{323af}' => Script::Unspaced,
        _ => Script::Spaced,
    }
}

/// Each run of letters, digits and underscores of one kind of script, with its offset.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    core::iter::from_fn(move || {
        let start = at + text[at..].find(|character| script(character) != Script::None)?;
        let kind = script(text[start..].chars().next()?);
        at = text[start..].find(|character| script(character) != kind).map_or(text.len(), |end| start + end);
        Some((start, &text[start..at]))
    })
}

/// `text`, followed by each word that an escape runs into, as in `stopped\ndeadlock` or `\u001b[31merror`.
///
/// Both readings are kept, since `C:\temp` looks the same.
pub fn unescaped(text: &str) -> Cow<'_, str> {
    let mut both = Cow::Borrowed(text);
    for backslash in memchr::memchr_iter(b'\\', text.as_bytes()) {
        let escape = &text[backslash + 1..];
        let colour =
            ["u001b[", "u001B[", "x1b[", "033[", "e["].iter().find_map(|start| escape.strip_prefix(start));
        let rest = match (colour, escape.as_bytes()) {
            (Some(codes), _) => {
                codes.trim_start_matches(|code: char| code.is_ascii_digit() || code == ';').get(1..)
            }
            (_, [b'n' | b'r' | b't' | b'f' | b'b', ..]) => escape.get(1..),
            (_, [b'u', b'0', b'0', ..]) => escape.get(5..),
            _ => None,
        };
        let starts_word = |rest: &&str| rest.starts_with(|character| script(character) == Script::Spaced);
        if let Some((_, word)) = rest.filter(starts_word).and_then(|rest| words(rest).next()) {
            both.to_mut().extend([" ", word]);
        }
    }
    both
}

/// The words of `text`, with no accents or compatibility forms, and with case only in ASCII.
/// An unspaced word is given as its characters and their pairs.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut plain = String::with_capacity(text.len());
    for (_, word) in words(text) {
        if word.starts_with(|character| script(character) == Script::Spaced) {
            let is_accent = |character: char| is_combining_mark(character) && character < '\u{370}';
            let letters =
                word.nfkd().filter(|character| !is_accent(*character) && !character.is_whitespace());
            let lower =
                |own: char| own.to_lowercase().map(move |lower| if own.is_ascii() { own } else { lower });
            for letter in letters.flat_map(lower).chain([' ']) {
                match letter {
                    // Their capitals are `SS` and `Σ`.
                    'ß' => plain.push_str("ss"),
                    'ς' => plain.push('σ'),
                    _ => plain.push(letter),
                }
            }
            continue;
        }
        let mut previous = None;
        for character in word.nfkc() {
            plain.extend([character, ' ']);
            plain.extend(
                previous.replace(character).into_iter().flat_map(|previous| [previous, character, ' ']),
            );
        }
    }
    plain.into()
}

/// Where each part of [`plain`] text starts and ends. Those of `HTTPServer_v2` are `HTTP`, `Server` and `v2`.
///
/// No branch depends on the text, since a processor cannot guess the length of a word.
pub fn parts(text: &str) -> Vec<[u32; 2]> {
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() | !byte.is_ascii();
    let edges_before = |before: u8, here: u8, next: u8, after: u8| {
        // The `s` of `URLs` opens no word.
        let opens_word = next.is_ascii_lowercase() & ((next != b's') | is_letter(after));
        let is_hump =
            here.is_ascii_uppercase() & is_letter(before) & (before.is_ascii_lowercase() | opens_word);
        u8::from(is_letter(before) != is_letter(here)) + 2 * u8::from(is_hump)
    };
    let padded = [b" ", text.as_bytes(), b"   "].concat();
    let near = padded.iter().zip(&padded[1..]).zip(padded[2..].iter().zip(&padded[3..]));
    let counts = Vec::from_iter(
        near.map(|((before, here), (next, after))| edges_before(*before, *here, *next, *after)),
    );
    let (mut parts, mut found) = (alloc::vec![[0; 2]; text.len() + 1], 0);
    let edges = parts.as_flattened_mut();
    for (at, count) in (0..).zip(counts) {
        edges[found..found + 2].fill(at);
        found += usize::from(count);
    }
    parts.truncate(found / 2);
    parts
}
