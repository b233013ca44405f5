//! A terminal's escape sequences in a log: where they are, and which colours they set.

use alloc::{borrow::Cow, vec::Vec};
use core::iter;

use anstyle_parse::{
    Params, Parser, Perform,
    state::{State, state_change},
};

const ESCAPE: u8 = 0x1b;

/// An escape sequence, and the text from there to the next one.
pub struct Segment<'a> {
    /// Empty for the text before the first escape.
    pub sequence: &'a [u8],
    pub text: &'a [u8],
}

/// Only the sequences pass through the parser, so text costs one `memchr` and need not be UTF-8.
pub fn segments(mut rest: &[u8]) -> impl Iterator<Item = Segment<'_>> {
    iter::from_fn(move || {
        let length = if *rest.first()? == ESCAPE { sequence_length(rest) } else { 0 };
        let (sequence, after) = rest.split_at(length);
        let (text, next) = after.split_at(memchr::memchr(ESCAPE, after).unwrap_or(after.len()));
        rest = next;
        Some(Segment { sequence, text })
    })
}

/// No newline is ever removed, so lines keep their numbers.
pub fn strip_colours(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr(ESCAPE, text).is_none() {
        return Cow::Borrowed(text);
    }
    let mut plain = Vec::with_capacity(text.len());
    for segment in segments(text) {
        plain.extend_from_slice(segment.text);
    }
    Cow::Owned(plain)
}

/// The length of the sequence that `text` begins with.
///
/// A terminal waits for a sequence's end however long that takes. Here one that was cut short must not hide the text
/// after it, so it ends at the first byte that does not belong, and the content of a device's string counts as text.
fn sequence_length(text: &[u8]) -> usize {
    let mut state = State::Escape;
    for (at, &byte) in text.iter().enumerate().skip(1) {
        let belongs = match state {
            // A title or a link.
            State::OscString => byte != b'\n' && byte != ESCAPE,
            _ => byte == b' ' || byte.is_ascii_graphic(),
        };
        if !belongs {
            return at;
        }
        match state_change(state, byte).0 {
            State::Ground | State::DcsEntry | State::SosPmApcString => return at + 1,
            // The parser's word for no change.
            State::Anywhere => {}
            next => state = next,
        }
    }
    text.len()
}

impl Segment<'_> {
    /// The codes of ECMA-48's "select graphic rendition", if the sequence is one. `ESC [ 1 ; 31 m` gives 1 and 31.
    pub fn rendition(&self) -> Option<Vec<u16>> {
        if !self.sequence.ends_with(b"m") {
            return None;
        }
        let mut parser: Parser = Parser::default();
        let mut rendition = Rendition(None);
        for &byte in self.sequence {
            parser.advance(&mut rendition, byte);
        }
        rendition.0
    }
}

struct Rendition(Option<Vec<u16>>);

impl Perform for Rendition {
    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], _is_cut: bool, _action: u8) {
        if !intermediates.is_empty() {
            return;
        }
        let codes = self.0.insert(Vec::new());
        // A parameter may have parts, set off by colons. Those of a colour are given as if by semicolons.
        for parameter in parameters {
            match *parameter {
                [layer @ (38 | 48), 2, _space, red, green, blue] => {
                    codes.extend([layer, 2, red, green, blue])
                }
                [38 | 48, ..] => codes.extend(parameter),
                _ => codes.extend(parameter.first()),
            }
        }
    }
}

/// `gh run view --log` and `cat -v` spell the escape as `^[`. A pattern such as `^[[:alpha:]]` is left as it is.
pub fn with_real_escapes(raw: &[u8]) -> Cow<'_, [u8]> {
    let mut real = Vec::new();
    let mut from = 0;
    for at in memchr::memchr_iter(b'^', raw) {
        let Some(rest) = raw[at..].strip_prefix(b"^[[") else { continue };
        let action = rest.iter().find(|byte| !matches!(byte, b'0'..=b'9' | b';' | b'?'));
        if action.is_some_and(u8::is_ascii_alphabetic) {
            real.extend_from_slice(&raw[from..at]);
            real.push(ESCAPE);
            from = at + "^[".len();
        }
    }
    if real.is_empty() { raw.into() } else { [&real, &raw[from..]].concat().into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sequences_are_stripped_and_one_that_is_cut_short_hides_nothing() {
        let cases: [(&[u8], &[u8]); 8] = [
            (b"a\x1b[1;31mb\x1b[?25l\x1b(Bc\x1b7", b"abc"),
            (b"\x1b]8;;file:///\xc3\xa9\x1b\\link\x1b]8;;\x07.", b"link."),
            (b"\x1b[31m\xe9\0\x1b[m\xff", b"\xe9\0\xff"),
            (b"\x1b[3\nb\x1b]0;title\nc\x1b\nd\x1b", b"\nb\nc\nd"),
            (b"\x1b[3\xc3\xa9m", b"\xc3\xa9m"),
            (b"\x1b[3\x1b[0mb", b"b"),
            (b"\x1b[1?2mb", b"b"),
            (b"\x1b_bk;t=1\x07error", b"bk;t=1\x07error"),
        ];
        for (text, plain) in cases {
            assert_eq!(strip_colours(text), plain, "{}", text.escape_ascii());
        }
    }
}
