//! Content addresses and their cBase32 spelling.

use alloc::{boxed::Box, string::String};
use core::{fmt, ops::RangeInclusive};

use displaydoc::Display;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::Digest;

pub const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

/// 256 bits and the closing `1` bit, in groups of five.
const SPELLED_LENGTH: usize = 52;

/// The 256-bit name of some content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The name of `bytes` inside packs, where the function is always BLAKE3.
    pub fn of(bytes: &[u8]) -> Self {
        blake3::hash(bytes).into()
    }

    /// Its first bytes, as a checksum or a key.
    pub(crate) fn prefix<const N: usize>(&self) -> [u8; N] {
        core::array::from_fn(|at| self.0[at])
    }

    /// Reads the canonical spelling only, as the store's file names have it.
    pub fn from_canonical(spelling: &[u8]) -> Option<Self> {
        let spelling: &[u8; SPELLED_LENGTH] = spelling.try_into().ok()?;
        let mut bytes = [0; 32];
        let (mut bits, mut held, mut filled) = (0u32, 0, 0);
        for character in spelling {
            bits = bits << 5 | ALPHABET.binary_search(character).ok()? as u32;
            held += 5;
            if held >= 8 {
                held -= 8;
                bytes[filled] = (bits >> held) as u8;
                filled += 1;
            }
        }
        (bits & 0b1111 == 0b1000).then_some(Self(bytes))
    }

    fn spelling(&self) -> [u8; SPELLED_LENGTH] {
        let byte = |index: usize| u16::from(self.0.get(index).copied().unwrap_or(0x80));
        core::array::from_fn(|position| {
            let (index, skip) = (position * 5 / 8, position * 5 % 8);
            ALPHABET[usize::from((byte(index) << 8 | byte(index + 1)) >> (11 - skip) & 31)]
        })
    }
}

impl From<blake3::Hash> for Hash {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash.into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(str::from_utf8(&self.spelling()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Hash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Deserialize::deserialize(deserializer).map(Self);
        }
        Self::from_canonical(String::deserialize(deserializer)?.as_bytes())
            .ok_or(de::Error::custom("not a hash"))
    }
}

/// A well-formed cBase32 string of any length, in its canonical spelling.
///
/// fjs never checks a hash's length, and that decides which blobs count as revisions. So `he11`
/// is a valid reference, though nothing can be stored under it.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(transparent)]
#[displaydoc("{0}")]
pub struct Reference(Box<str>);

/// In lower case, and with the letters that are mistaken for digits replaced.
fn fold(spelling: &str) -> Option<String> {
    let fold = |byte: u8| match byte.to_ascii_lowercase() {
        b'i' | b'l' => Some('1'),
        b'o' => Some('0'),
        other => ALPHABET.contains(&other).then_some(char::from(other)),
    };
    spelling.bytes().map(fold).collect()
}

/// The start of a hash's spelling.
#[derive(Clone, Debug)]
pub struct Prefix(String);

impl Prefix {
    pub const SHORTEST: usize = 8;

    pub fn from_argument(argument: &str) -> Option<Self> {
        let argument = argument.trim();
        let folded = fold(argument.strip_prefix("cas:").unwrap_or(argument))?;
        // To fjs, a hash that has lost its last character is another one.
        (Self::SHORTEST..SPELLED_LENGTH - 1).contains(&folded.len()).then_some(Self(folded))
    }

    /// The least and the greatest hash that begin so.
    pub fn range(&self) -> RangeInclusive<Hash> {
        let padded = |digit: u8, last: u8| {
            let mut spelling = [digit; SPELLED_LENGTH];
            spelling[..self.0.len()].copy_from_slice(self.0.as_bytes());
            spelling[SPELLED_LENGTH - 1] = last;
            Hash::from_canonical(&spelling).expect("it ends as every hash does")
        };
        padded(b'0', b'8')..=padded(b'z', b'r')
    }
}

impl Reference {
    /// Reads a hash as stored documents spell it: any letter case, aliases, trailing zeros.
    pub fn parse(spelling: &str) -> Option<Self> {
        let folded = fold(spelling)?;
        let canonical = folded.trim_end_matches('0');
        (!canonical.is_empty()).then(|| Self(canonical.into()))
    }

    /// Reads a hash as a caller may type it: also with blanks around it, or as its `cas:` URI.
    pub fn from_argument(argument: &str) -> Option<Self> {
        let trimmed = argument.trim();
        match trimmed.split_once(':') {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("cas") => Self::parse(rest),
            _ => Self::parse(trimmed),
        }
    }

    /// The hash, if this has the length of one.
    pub fn hash(&self) -> Option<Hash> {
        Hash::from_canonical(self.0.as_bytes())
    }
}

impl From<Hash> for Reference {
    fn from(hash: Hash) -> Self {
        Self(hash.spelling().iter().copied().map(char::from).collect())
    }
}

/// The function that names a store's loose blobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HashFunction {
    /// The default for a new store.
    #[default]
    Blake3,
    /// What fjs uses.
    Sha256,
}

impl HashFunction {
    pub(crate) fn hasher(self) -> Hasher {
        match self {
            Self::Blake3 => Hasher::Blake3(Box::default()),
            Self::Sha256 => Hasher::Sha256(sha2::Sha256::new()),
        }
    }

    pub(crate) fn hash(self, bytes: &[u8]) -> Hash {
        match self {
            Self::Blake3 => Hash::of(bytes),
            Self::Sha256 => Hash(sha2::Sha256::digest(bytes).into()),
        }
    }

    pub(crate) fn other(self) -> Self {
        match self {
            Self::Blake3 => Self::Sha256,
            Self::Sha256 => Self::Blake3,
        }
    }

    /// A loose blob is intact if either function gives its name.
    pub(crate) fn either_gives(name: Hash, bytes: &[u8]) -> bool {
        Self::Blake3.hash(bytes) == name || Self::Sha256.hash(bytes) == name
    }
}

/// A hash in progress.
#[derive(Clone, Debug)]
pub enum Hasher {
    Blake3(Box<blake3::Hasher>),
    Sha256(sha2::Sha256),
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Blake3(hasher) => drop(hasher.update(bytes)),
            Self::Sha256(hasher) => hasher.update(bytes),
        }
    }

    pub fn finish(self) -> Hash {
        match self {
            Self::Blake3(hasher) => hasher.finalize().into(),
            Self::Sha256(hasher) => Hash(hasher.finalize().into()),
        }
    }
}
