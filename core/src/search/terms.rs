//! From text to the terms that are indexed and searched for.
//!
//! An identifier gives its parts, stemmed, and then all of them joined. So `parseConfig`,
//! `parse_config` and "parse config" find each other, and the first two rank higher for each other.

use alloc::{borrow::Cow, collections::BTreeMap, string::String, vec::Vec};

use hashbrown::HashMap;
use rust_stemmers::{Algorithm, Stemmer};

use super::words::{Script, parts, plain, script, unescaped, words};

/// Longer words are encoded data, and are found by their start.
const TERM_BYTES: usize = 96;

/// Further repeats within a passage hardly move its score, and are half of what source code would cost to index.
const REPEATS_PER_PASSAGE: u32 = 4;

/// A hash is also indexed by its start, as git shortens it, so that every longer start finds it too.
const SHORT_HASH_BYTES: usize = 7;

const STOP_WORDS: &str = "a about after all also am an and any are as at be because been before being between \
    both but by can could did do does doing each for from had has have having he her here him his how i if \
    in into is it its just may me might more most must my no nor not of on once only or other our over own \
    s same shall she should so some such t than that the their them then there these they this those \
    through to too under until up us very was we were what when where which while who whom why will with \
    would you your";

/// A part that fits in this with its space is moved and compared as one number.
const SHORT_BYTES: usize = size_of::<u128>();

/// A short part that was met before.
struct Seen {
    /// Padded with spaces.
    stem: [u8; SHORT_BYTES],
    length: u8,
    passage: u32,
    repeats: u32,
}

/// It remembers the parts that it has seen, since stemming costs far more than looking up.
pub struct Analyzer {
    stemmer: Stemmer,
    /// By their bytes in lower case. Looked up, never iterated.
    seen: HashMap<u128, Seen>,
    /// The terms so far. An index takes them in much faster when equal lengths follow each other.
    by_length: [Vec<u8>; SHORT_BYTES],
    passage: u32,
    most_repeats: u32,
}

impl Default for Analyzer {
    fn default() -> Self {
        Self {
            stemmer: Stemmer::create(Algorithm::English),
            seen: HashMap::new(),
            by_length: core::array::from_fn(|_| Vec::new()),
            passage: 0,
            most_repeats: u32::MAX,
        }
    }
}

impl Analyzer {
    pub fn for_passages() -> Self {
        Self { most_repeats: REPEATS_PER_PASSAGE, ..Self::default() }
    }

    /// The terms of `text`, shortest first, each followed by a space.
    pub fn terms(&mut self, text: &str) -> String {
        self.passage += 1;
        let text = unescaped(text);
        let text = plain(&text);
        let (parts, mut lower) = (parts(&text), [&*text, &" ".repeat(SHORT_BYTES)].concat());
        lower.make_ascii_lowercase();
        for [start, end] in &parts {
            let (rest, length) = (&lower[*start as usize..], (end - start) as usize);
            self.add_part(rest, length);
            if length > SHORT_HASH_BYTES && is_hash(&rest.as_bytes()[..length]) {
                self.add_part(rest, SHORT_HASH_BYTES);
            }
        }
        let is_one_word = |[_, end]: &[u32; 2], [start, _]: &[u32; 2]| {
            lower.as_bytes()[*end as usize..*start as usize].iter().all(|byte| *byte == b'_')
        };
        for word in parts.chunk_by(is_one_word) {
            if let [[start, _], .., [_, end]] = word {
                self.add_joined(&lower[*start as usize..*end as usize]);
            }
        }
        let terms = self.by_length.concat();
        self.by_length.iter_mut().for_each(Vec::clear);
        String::from_utf8(terms).expect("terms are cut between characters")
    }

    /// The part is the first `length` bytes of `text`, which is padded.
    fn add_part(&mut self, text: &str, length: usize) {
        let Some(bytes) = text.as_bytes().first_chunk().filter(|_| length < SHORT_BYTES) else {
            return self.add(stem(&self.stemmer, start_of(&text[..length])).as_bytes());
        };
        let seen = self.seen.entry(u128::from_le_bytes(*bytes) & !(u128::MAX << (8 * length)));
        let seen = seen.or_insert_with(|| {
            let (stemmed, mut padded) = (stem(&self.stemmer, &text[..length]), [b' '; SHORT_BYTES]);
            padded[..stemmed.len()].copy_from_slice(stemmed.as_bytes());
            Seen { stem: padded, length: stemmed.len() as u8, passage: 0, repeats: 0 }
        });
        seen.repeats = seen.repeats * u32::from(seen.passage == self.passage) + 1;
        seen.passage = self.passage;
        let terms = &mut self.by_length[usize::from(seen.length)];
        let kept = usize::from(seen.length + 1) * usize::from(seen.repeats <= self.most_repeats);
        terms.extend_from_slice(&seen.stem);
        terms.truncate(terms.len() - SHORT_BYTES + kept);
    }

    fn add_joined(&mut self, word: &str) {
        let (mut joined, mut length) = ([0; TERM_BYTES], 0);
        for byte in start_of(word).bytes() {
            joined[length] = byte;
            length += usize::from(byte != b'_');
        }
        self.add(&joined[..length]);
    }

    fn add(&mut self, term: &[u8]) {
        let term = if term.len() < SHORT_BYTES { term } else { &abbreviation(term) };
        let terms = &mut self.by_length[term.len()];
        terms.extend_from_slice(term);
        terms.push(b' ');
    }

    /// The one of a word's terms that stands for all of it.
    pub fn term_of(&mut self, word: &str) -> Option<String> {
        let terms = self.terms(word);
        let term = terms
            .split_terminator(' ')
            .max_by_key(|term| (term.as_bytes().first() == Some(&ABBREVIATED), term.len()));
        term.map(String::from)
    }

    /// The terms of a query, each with the number of times that it is there. Stop words count only
    /// if there is nothing else.
    pub fn query(&mut self, text: &str) -> BTreeMap<String, f32> {
        let is_telling =
            |(_, word): &(usize, &str)| !STOP_WORDS.split(' ').any(|stop| stop.eq_ignore_ascii_case(word));
        let telling = Vec::from_iter(words(text).filter(is_telling));
        let mut weights = BTreeMap::new();
        for (_, word) in if telling.is_empty() { words(text).collect() } else { telling } {
            let mut terms = self.terms(word);
            // The start of a hash may happen to have no letter.
            if word.len() > SHORT_HASH_BYTES && word.bytes().all(|byte| byte.is_ascii_digit()) {
                terms += &self.terms(&word[..SHORT_HASH_BYTES]);
            }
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

/// What an abbreviation begins with, and no other term.
const ABBREVIATED: u8 = b'#';

/// Stands for a long term. Most distinct terms of source code are long, and an index spends its time and memory on them.
fn abbreviation(term: &[u8]) -> [u8; 9] {
    let mix = |sum: u64, chunk: &[u8; 8]| {
        let product = u128::from(sum ^ u64::from_le_bytes(*chunk)) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let sum = term.as_chunks().0.iter().chain(term.last_chunk()).fold(term.len() as u64, mix);
    let mut letters = [ABBREVIATED; 9];
    letters[1..].copy_from_slice(&sum.to_le_bytes().map(|byte| b'0' + byte % 64));
    letters
}

/// The term for an identifier as a whole, from its parts joined in lower case.
pub fn whole(joined: &str) -> String {
    if joined.len() < SHORT_BYTES {
        joined.into()
    } else {
        abbreviation(start_of(joined).as_bytes()).map(char::from).iter().collect()
    }
}

fn is_hash(part: &[u8]) -> bool {
    part.iter().all(u8::is_ascii_hexdigit) && part.iter().any(u8::is_ascii_alphabetic)
}

fn start_of(word: &str) -> &str {
    &word[..word.floor_char_boundary(TERM_BYTES)]
}

/// Never longer than `part`.
fn stem<'a>(stemmer: &Stemmer, part: &'a str) -> Cow<'a, str> {
    let is_word = part.len() > 3 && part.bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_word { stemmer.stem(part) } else { part.into() }
}
