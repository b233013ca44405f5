//! Telling a credential from the code, prose and placeholders that stand where one could.

use core::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD};

/// What people write in place of a secret.
const PLACEHOLDERS: [&str; 14] = [
    "example",
    "dummy",
    "change",
    "your",
    "test",
    "fake",
    "sample",
    "placeholder",
    "redacted",
    "secret",
    "passw",
    "token",
    "12345678",
    "abcdefg",
];
const SHORTEST_KEY: usize = 16;
/// Room for a name, and the quotes and colours after it.
const NAME_BYTES: usize = 32;
/// No word of a name is so long.
const LONG_RUN: usize = 16;

pub struct Value<'a> {
    bytes: &'a [u8],
    before: &'a [u8],
    is_quoted: bool,
    after: &'a [u8],
}

impl<'a> Value<'a> {
    pub fn at(text: &'a [u8], range: Range<usize>) -> Self {
        let is_quoted = text[..range.start].last().is_some_and(|before| b"\"'`;".contains(before));
        Self { after: &text[range.end..], before: &text[..range.start], bytes: &text[range], is_quoted }
    }

    /// A password may be shorter than a key.
    pub fn is_called_password(&self) -> bool {
        let name = self.before[self.before.len().saturating_sub(NAME_BYTES)..].to_ascii_lowercase();
        ["pass", "pwd"].iter().any(|word| memchr::memmem::find(&name, word.as_bytes()).is_some())
    }

    pub fn is_key(value: &Value) -> bool {
        value.bytes.len() >= SHORTEST_KEY && Self::is_password(value)
    }

    pub fn is_password(value: &Value) -> bool {
        !(value.is_code() || value.is_placeholder() || value.is_words())
    }

    /// Whether it is `user:password` in base64.
    pub fn is_login(value: &Value) -> bool {
        let login = BASE64_STANDARD.decode(value.bytes).unwrap_or_default();
        login.contains(&b':') && !login.iter().any(u8::is_ascii_control) && str::from_utf8(&login).is_ok()
    }

    /// A call, an index, a template, a variable, an address or a name.
    fn is_code(&self) -> bool {
        let goes_on = if self.is_quoted { &b"{"[..] } else { b"{([<>" };
        let is_name = |name: &[u8]| {
            let has_one_case = |part: &[u8]| {
                part.len() < LONG_RUN
                    && !(part.iter().any(u8::is_ascii_lowercase) && part.iter().any(u8::is_ascii_uppercase))
            };
            name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.:".contains(byte))
                && name.iter().any(|byte| b"_.:".contains(byte))
                && name.split(|byte| b"_.:".contains(byte)).all(has_one_case)
        };
        self.after.first().is_some_and(|next| goes_on.contains(next)) && !self.after.starts_with(b"</")
            || self.bytes.contains(&b'{')
            || self.bytes.starts_with(b"$")
                && self.bytes[1..].iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
            || self.bytes.starts_with(b"0x") && !self.is_quoted
            || self.bytes.windows(3).any(|three| three == b"://")
            || is_name(&self.bytes[self.bytes.iter().take_while(|byte| b"&*!%".contains(byte)).count()..])
    }

    fn is_placeholder(&self) -> bool {
        let lower = self.bytes.to_ascii_lowercase();
        PLACEHOLDERS.iter().any(|word| memchr::memmem::find(&lower, word.as_bytes()).is_some())
            || !lower.iter().any(u8::is_ascii_alphanumeric)
    }

    /// Whether words and what joins them make up most of it.
    fn is_words(&self) -> bool {
        let is_same_word = |a: &u8, b: &u8| {
            a.is_ascii_alphabetic() && b.is_ascii_lowercase()
                || a.is_ascii_uppercase() && b.is_ascii_uppercase()
        };
        let is_wordlike = |piece: &&[u8]| match piece {
            [only] => b"_-./:".contains(only),
            _ => {
                let vowels =
                    piece.iter().filter(|letter| b"aeiouy".contains(&letter.to_ascii_lowercase())).count();
                // In `ABCdef`, one case follows the other at random.
                let is_cased =
                    piece[1..].iter().all(u8::is_ascii_lowercase) || piece.iter().all(u8::is_ascii_uppercase);
                (3..LONG_RUN).contains(&piece.len()) && vowels * 6 >= piece.len() && is_cased
            }
        };
        self.bytes.chunk_by(is_same_word).filter(is_wordlike).map(<[u8]>::len).sum::<usize>() * 10
            >= self.bytes.len() * 7
    }
}
