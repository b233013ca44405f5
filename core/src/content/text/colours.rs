//! Taking a terminal's escape sequences out of a log.

use alloc::{borrow::Cow, vec::Vec};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// No newline is ever removed, so lines keep their numbers.
pub fn strip_colours(text: &[u8]) -> Cow<'_, [u8]> {
    let mut escapes = memchr::memchr_iter(ESCAPE, text).peekable();
    if escapes.peek().is_none() {
        return Cow::Borrowed(text);
    }
    let (mut plain, mut from) = (Vec::with_capacity(text.len()), 0);
    for at in escapes {
        if at >= from {
            plain.extend_from_slice(&text[from..at]);
            from = at + 1 + sequence_length(&text[at + 1..]);
        }
    }
    plain.extend_from_slice(&text[from..]);
    Cow::Owned(plain)
}

/// The length of what follows an escape, by ECMA-48.
pub(super) fn sequence_length(rest: &[u8]) -> usize {
    let through_final = |start: usize, inner: core::ops::RangeInclusive<u8>| {
        let end = start + rest[start..].iter().take_while(|byte| inner.contains(byte)).count();
        end + usize::from(rest.get(end).is_some_and(u8::is_ascii_graphic))
    };
    match rest.first() {
        Some(b'[') => through_final(1, 0x20..=0x3f),
        // A title or a link. It ends at a bell, or at an escape that is then stripped in its turn.
        Some(b']') => match memchr::memchr3(BELL, ESCAPE, b'\n', rest) {
            Some(end) => end + usize::from(rest[end] == BELL),
            None => rest.len(),
        },
        _ => through_final(0, 0x20..=0x2f),
    }
}
