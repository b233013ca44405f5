//! What stays the same in a line from one time, one item or one run to the next.

use alloc::{sync::Arc, vec, vec::Vec};

const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// Lines that begin with so many equal words come from one statement, as a rule.
const FAMILY_WORDS: usize = 2;
const DATE_WORDS: [&str; 19] = [
    "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun", "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug",
    "Sep", "Oct", "Nov", "Dec",
];
const UNITS: [&str; 12] = ["ns", "us", "ms", "s", "sec", "seconds", "m", "min", "B", "kB", "KB", "MB"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Template(u64);

impl Template {
    const fn mixed(self, value: u64) -> Self {
        let product = (self.0 ^ value).wrapping_mul(MULTIPLIER);
        Self(product ^ (product >> 29))
    }

    fn followed_by(self, word: &str) -> Self {
        word.bytes().fold(self.mixed(1), |sum, byte| sum.mixed(byte.into()))
    }

    pub fn of_first_word(text: &str) -> Self {
        Self::default().followed_by(steady_words(text).next().unwrap_or_default())
    }

    /// That of the whole line, and that of its first words.
    pub fn with_family(text: &str) -> (Self, Self) {
        let (mut whole, mut family) = (Self::default(), Self::default());
        for (index, word) in steady_words(text).enumerate() {
            whole = whole.followed_by(word);
            if index < FAMILY_WORDS {
                family = whole;
            }
        }
        (whole, family)
    }

    /// Keeps "1 failed" apart from "0 failed", and a cross from a tick.
    pub fn marked(self, is_failure: bool) -> Self {
        self.mixed(is_failure.into())
    }
}

fn steady_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !varies(word))
}

/// Numbers, ids, dates, units and the names of temporary files.
fn varies(word: &str) -> bool {
    word.is_empty()
        || word.bytes().any(|byte| byte.is_ascii_digit())
        || word.len() >= 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit())
        || word.starts_with("tmp")
        || word.len() <= 7 && (DATE_WORDS.contains(&word) || UNITS.contains(&word))
}

/// A coarser template, of a line that has not been cleaned, for about a cycle a byte: which characters it has, other
/// than those of numbers and ids.
pub fn outline(line: &[u8]) -> Outline {
    const VALUES: [u64; 256] = {
        let (mut values, mut byte) = ([0; 256], 0);
        while byte < 256 {
            if !matches!(byte as u8, b'0'..=b'9' | b'a'..=b'f' | b' ' | b'.' | b',') {
                values[byte] = Template(0).mixed(byte as u64 + 1).mixed(1).0;
            }
            byte += 1;
        }
        values
    };
    Outline(line.iter().fold(0, |sum, byte| sum.wrapping_add(VALUES[usize::from(*byte)])))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Outline(u64);

/// The templates of a passing run, as a Bloom filter. With a million of them, one new line in 1,000 is taken for old.
#[derive(Clone, Debug)]
pub struct Baseline(Arc<Vec<u64>>);

impl Default for Baseline {
    fn default() -> Self {
        Self(Arc::new(vec![0; Self::BITS / 64]))
    }
}

impl Baseline {
    const BITS: usize = 1 << 26;

    fn bits(Template(hash): Template) -> [(usize, u64); 2] {
        [hash, hash >> 32].map(|half| (half as usize % Self::BITS / 64, 1 << (half % 64)))
    }

    pub fn extend(&mut self, templates: Vec<Template>) {
        let words = Arc::make_mut(&mut self.0);
        for (index, bit) in templates.into_iter().flat_map(Self::bits) {
            words[index] |= bit;
        }
    }

    pub fn has(&self, template: Template) -> bool {
        Self::bits(template).iter().all(|(index, bit)| self.0[*index] & bit != 0)
    }
}
