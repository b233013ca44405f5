//! From text to the terms that are indexed and searched for.
//!
//! An identifier gives its parts, stemmed, and then all of them joined. So `parseConfig`,
//! `parse_config` and "parse config" find each other, and the first two rank higher for each other.

use alloc::{collections::BTreeMap, string::String, vec::Vec};
use core::ops::Range;

use hashbrown::HashMap;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// Longer words are encoded data, and are found by their start.
const WORD_BYTES: usize = 96;

const STOP_WORDS: &str = "a about after all also am an and any are as at be because been before being between both but by can \
    could did do does doing each for from had has have having he her here him his how i if in into is it its just may me \
    might more most must my no nor not of on once only or other our over own s same shall she should so some such t than that the their \
    them then there these they this those through to too under until up us very was we were what when where which while \
    who whom why will with would you your";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Script {
    None,
    Spaced,
    /// Chinese, Japanese, Korean, Thai and the like, which are indexed by character and by pair.
    Unspaced,
}

fn script(character: char) -> Script {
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
        let (skipped, first) =
            text[at..].char_indices().find(|(_, character)| script(*character) != Script::None)?;
        let (start, kind) = (at + skipped, script(first));
        at = text[start..]
            .find(|character| script(character) != kind)
            .map_or(text.len(), |length| start + length);
        Some((start, &text[start..at]))
    })
}

/// The parts of `HTTPServer_v2` are `HTTP`, `Server` and `v2`.
pub fn parts(word: &str) -> impl Iterator<Item = &str> {
    word.split('_').flat_map(|mut rest| {
        core::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let starts_part = |at: &usize| {
                let opens_word =
                    || bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase) && &bytes[at + 1..] != b"s";
                bytes[*at].is_ascii_uppercase() && (bytes[at - 1].is_ascii_lowercase() || opens_word())
            };
            let part;
            (part, rest) = rest.split_at((1..bytes.len()).find(starts_part).unwrap_or(bytes.len()));
            (!part.is_empty()).then_some(part)
        })
    })
}

/// It remembers the words that it has seen, since stemming costs far more than looking up.
pub struct Analyzer {
    stemmer: Stemmer,
    /// Looked up, never iterated.
    stems: HashMap<String, Range<usize>>,
    stemmed: String,
}

impl Default for Analyzer {
    fn default() -> Self {
        Self { stemmer: Stemmer::create(Algorithm::English), stems: HashMap::new(), stemmed: String::new() }
    }
}

impl Analyzer {
    /// The terms of `text`, each followed by a space.
    pub fn terms(&mut self, text: &str) -> String {
        let mut terms = String::with_capacity(text.len() * 3 / 2);
        words(text).for_each(|(_, word)| self.word(word, &mut terms));
        terms
    }

    pub fn word(&mut self, word: &str, terms: &mut String) {
        if word.is_ascii() {
            return self.spaced(word, terms);
        }
        if word.starts_with(|character| script(character) == Script::Spaced) {
            let is_accent = |character: &char| ('\u{300}'..='\u{36f}').contains(character);
            let plain = word.nfkd().filter(|character| !is_accent(character) && !character.is_whitespace());
            let lower = |character: char| {
                character
                    .to_lowercase()
                    .map(move |lower| if character.is_ascii() { character } else { lower })
            };
            return self.spaced(&plain.flat_map(lower).collect::<String>(), terms);
        }
        let mut previous = None;
        for character in word.nfkc() {
            terms.extend([character, ' ']);
            terms.extend(
                previous.replace(character).into_iter().flat_map(|previous| [previous, character, ' ']),
            );
        }
    }

    fn spaced(&mut self, word: &str, terms: &mut String) {
        let word = &word[..word.floor_char_boundary(WORD_BYTES)];
        let mut count = 0;
        for part in parts(word) {
            count += 1;
            self.stem(part, terms);
        }
        if count > 1 {
            join(word, terms);
        }
    }

    fn stem(&mut self, part: &str, terms: &mut String) {
        let start = terms.len();
        terms.push_str(part);
        terms[start..].make_ascii_lowercase();
        if part.len() > 3 && part.bytes().all(|byte| byte.is_ascii_alphabetic()) {
            let stem = self.stems.entry_ref(&terms[start..]).or_insert_with(|| {
                let from = self.stemmed.len();
                self.stemmed += &self.stemmer.stem(&terms[start..]);
                from..self.stemmed.len()
            });
            let stem = &self.stemmed[stem.clone()];
            terms.truncate(start);
            terms.push_str(stem);
        }
        terms.push(' ');
    }

    /// The terms of a query, each with the number of times that it is there. Stop words count only
    /// if there is nothing else.
    pub fn query(&mut self, text: &str) -> BTreeMap<String, f32> {
        let is_telling =
            |(_, word): &(usize, &str)| !STOP_WORDS.split(' ').any(|stop| stop.eq_ignore_ascii_case(word));
        let telling = Vec::from_iter(words(text).filter(is_telling));
        let mut weights = BTreeMap::new();
        for (_, word) in if telling.is_empty() { words(text).collect() } else { telling } {
            let mut terms = String::new();
            self.word(word, &mut terms);
            // One character alone says little where its neighbours are known.
            let has_pairs = word.starts_with(|character| script(character) == Script::Unspaced)
                && word.chars().count() > 1;
            for term in terms.split_terminator(' ').filter(|term| !has_pairs || term.chars().count() > 1) {
                *weights.entry(term.into()).or_default() += 1.0;
            }
        }
        weights
    }
}

/// The term for a whole identifier.
pub fn join(word: &str, terms: &mut String) {
    let start = terms.len();
    word.split('_').for_each(|piece| terms.push_str(piece));
    terms[start..].make_ascii_lowercase();
    terms.push(' ');
}
