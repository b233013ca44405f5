//! From text to the terms that are indexed and searched for.
//!
//! An identifier gives its parts, stemmed, and then all of them joined. So `parseConfig`,
//! `parse_config` and "parse config" find each other, and the first two rank higher for each other.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use hashbrown::HashMap;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use super::words::{Script, parts, script, words};

/// Longer words are encoded data, and are found by their start.
const WORD_BYTES: usize = 96;

/// Further repeats within a passage hardly move its score, and are half of what source code would cost to index.
const REPEATS_PER_PASSAGE: u32 = 4;

const STOP_WORDS: &str = "a about after all also am an and any are as at be because been before being between \
    both but by can could did do does doing each for from had has have having he her here him his how i if \
    in into is it its just may me might more most must my no nor not of on once only or other our over own \
    s same shall she should so some such t than that the their them then there these they this those \
    through to too under until up us very was we were what when where which while who whom why will with \
    would you your";

/// A short part that was met before.
struct Seen {
    /// In [`Analyzer::stems`], with its space.
    stem: core::ops::Range<u32>,
    passage: u32,
    repeats: u32,
}

/// It remembers the parts that it has seen, since stemming costs far more than looking up.
pub struct Analyzer {
    stemmer: Stemmer,
    /// By their bytes in lower case. Looked up, never iterated.
    seen: HashMap<u128, Seen>,
    stems: String,
    joined: String,
    passage: u32,
    most_repeats: u32,
}

impl Default for Analyzer {
    fn default() -> Self {
        let stemmer = Stemmer::create(Algorithm::English);
        Self {
            stemmer,
            seen: HashMap::new(),
            stems: String::new(),
            joined: String::new(),
            passage: 0,
            most_repeats: u32::MAX,
        }
    }
}

impl Analyzer {
    pub fn for_passages() -> Self {
        Self { most_repeats: REPEATS_PER_PASSAGE, ..Self::default() }
    }

    /// The terms of `text`, each followed by a space.
    pub fn terms(&mut self, text: &str) -> String {
        self.passage += 1;
        let mut terms = String::with_capacity(text.len());
        words(text).for_each(|(_, word)| self.word(word, &mut terms));
        terms
    }

    pub fn word(&mut self, word: &str, terms: &mut String) {
        if word.is_ascii() {
            return self.spaced(word, terms);
        }
        if word.starts_with(|character| script(character) == Script::Spaced) {
            let is_accent = |character: char| is_combining_mark(character) && character < '\u{370}';
            let plain = word.nfkd().filter(|character| !is_accent(*character) && !character.is_whitespace());
            // The case of ASCII letters is still needed, to find the parts.
            let lower =
                |own: char| own.to_lowercase().map(move |lower| if own.is_ascii() { own } else { lower });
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
        self.joined.clear();
        for part in parts(word) {
            count += 1;
            self.part(part, terms);
            self.joined.push_str(part);
        }
        if count > 1 {
            self.joined.make_ascii_lowercase();
            terms.push_str(&self.joined);
            terms.push(' ');
        }
    }

    fn part(&mut self, part: &str, terms: &mut String) {
        if part.len() > size_of::<u128>() {
            return stem(&self.stemmer, part, terms);
        }
        let key = part.bytes().fold(0, |key, byte| key << 8 | u128::from(byte.to_ascii_lowercase()));
        let seen = self.seen.entry(key).or_insert_with(|| {
            let start = self.stems.len() as u32;
            stem(&self.stemmer, part, &mut self.stems);
            Seen { stem: start..self.stems.len() as u32, passage: 0, repeats: 0 }
        });
        seen.repeats = if seen.passage == self.passage { seen.repeats.saturating_add(1) } else { 1 };
        seen.passage = self.passage;
        if seen.repeats <= self.most_repeats {
            terms.push_str(&self.stems[seen.stem.start as usize..seen.stem.end as usize]);
        }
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

fn stem(stemmer: &Stemmer, part: &str, terms: &mut String) {
    let start = terms.len();
    terms.push_str(part);
    terms[start..].make_ascii_lowercase();
    if part.len() > 3 && part.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        let stem = stemmer.stem(&terms[start..]).into_owned();
        terms.replace_range(start.., &stem);
    }
    terms.push(' ');
}
