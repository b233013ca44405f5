//! Finding the words of a text, and the parts of an identifier.

use unicode_normalization::char::is_combining_mark;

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

/// The script of each ASCII byte, and `None` for the bytes that need decoding.
const ASCII: [Option<Script>; 256] = {
    let (mut table, mut byte) = ([None; 256], 0u8);
    while byte < 0x80 {
        table[byte as usize] =
            Some(if byte.is_ascii_alphanumeric() || byte == b'_' { Script::Spaced } else { Script::None });
        byte += 1;
    }
    table
};

/// Where the run of `kind` that starts at `at` ends.
fn end_of_run(text: &str, mut at: usize, kind: Script) -> usize {
    loop {
        at +=
            text.as_bytes()[at..].iter().take_while(|byte| ASCII[usize::from(**byte)] == Some(kind)).count();
        if text.as_bytes().get(at).is_none_or(u8::is_ascii) {
            return at;
        }
        match text[at..].chars().next() {
            Some(character) if script(character) == kind => at += character.len_utf8(),
            _ => return at,
        }
    }
}

/// Each run of letters, digits and underscores of one kind of script, with its offset.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    core::iter::from_fn(move || {
        let start = end_of_run(text, at, Script::None);
        at = end_of_run(text, start, script(text[start..].chars().next()?));
        Some((start, &text[start..at]))
    })
}

/// The parts of `HTTPServer_v2` are `HTTP`, `Server` and `v2`.
pub fn parts(word: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (word.as_bytes(), 0);
    // The `s` of `URLs` opens no word.
    let opens_word =
        move |at: usize| bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase) && &bytes[at + 1..] != b"s";
    let ends_part = move |at: usize| {
        bytes[at] == b'_'
            || bytes[at].is_ascii_uppercase() && (bytes[at - 1].is_ascii_lowercase() || opens_word(at))
    };
    core::iter::from_fn(move || {
        let start = (at..bytes.len()).find(|at| bytes[*at] != b'_')?;
        at = (start + 1..bytes.len()).find(|at| ends_part(*at)).unwrap_or(bytes.len());
        Some(&word[start..at])
    })
}
