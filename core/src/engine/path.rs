//! Relative paths as bytes, and their reversible spelling as text.

use alloc::{collections::BTreeSet, string::String, vec::Vec};
use core::{borrow::Borrow, fmt, fmt::Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use unicode_normalization::UnicodeNormalization;

/// Names joined by `/`. No name is empty, `.` or `..`, or holds a NUL, so the path cannot leave
/// the directory that it starts from. The empty path is that directory itself.
///
/// As text, a byte that is not UTF-8 is spelled `U+FFFD` and two hex digits. So are the bytes of
/// a real `U+FFFD`, which keeps the spelling reversible.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RelPath(Vec<u8>);

impl RelPath {
    /// Drops empty and `.` segments. `None` if the path holds `..` or a NUL.
    pub fn new(path: &[u8]) -> Option<Self> {
        segments(path).try_fold(Self::default(), |path, name| is_name(name).then(|| path.child(name)))
    }

    /// Reads the spelling that [`Display`](fmt::Display) writes.
    pub fn from_spelling(spelling: &str) -> Option<Self> {
        Self::new(&unspell(spelling))
    }

    /// The names and the slashes between them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The directory that holds this path, and its last name.
    pub fn split(&self) -> (&[u8], &[u8]) {
        match memchr::memrchr(b'/', &self.0) {
            Some(slash) => (&self.0[..slash], &self.0[slash + 1..]),
            None => (&[], &self.0),
        }
    }

    /// This path followed by `rest`.
    pub fn join(&self, rest: &Self) -> Self {
        self.child(&rest.0)
    }

    /// For names that are known to be sound: from a directory listing, a checked tree, or the source.
    pub(crate) fn child(&self, name: impl AsRef<[u8]>) -> Self {
        let name = name.as_ref();
        let slash: &[u8] = if self.0.is_empty() || name.is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, name].concat())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn name(&self) -> &[u8] {
        self.split().1
    }

    pub(crate) fn parent(&self) -> Self {
        Self(self.split().0.into())
    }

    pub(crate) fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        segments(&self.0)
    }

    /// Every directory between the start and this path, outermost first, both ends left out.
    pub(crate) fn ancestors(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        memchr::memchr_iter(b'/', &self.0).map(|slash| &self.0[..slash])
    }

    pub(crate) fn ancestors_and_self(&self) -> impl Iterator<Item = &[u8]> {
        self.ancestors().chain([self.as_bytes()])
    }

    /// What follows `prefix`, by whole names: `ab` is not below `a`.
    pub(crate) fn below(&self, prefix: &Self) -> Option<&[u8]> {
        match self.0.strip_prefix(prefix.0.as_slice())? {
            rest if prefix.is_empty() || rest.is_empty() => Some(rest),
            rest => rest.strip_prefix(b"/"),
        }
    }

    pub(crate) fn strip_prefix(&self, prefix: &Self) -> Option<Self> {
        self.below(prefix).map(|rest| Self(rest.into()))
    }

    pub(crate) fn starts_with(&self, prefix: &Self) -> bool {
        self.below(prefix).is_some()
    }

    /// Whether all that can lie below `directory` sorts before this path.
    pub(crate) fn sorts_after_entries_of(&self, directory: &Self) -> bool {
        match self.0.strip_prefix(directory.0.as_slice()) {
            Some(rest) => rest.first() > Some(&b'/'),
            None => self > directory,
        }
    }

    /// Whether one of the two paths is the other or lies below it.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.starts_with(other) || other.starts_with(self)
    }

    /// This path in `other`'s spelling, if the two look alike for as long as both go on.
    pub(crate) fn respelt_as(&self, other: &Self) -> Option<Self> {
        let mut theirs = other.names();
        self.names().try_fold(Self::default(), |path, name| {
            let spelt = theirs.next().unwrap_or(name);
            looks_like(name, spelt).then(|| path.child(spelt))
        })
    }

    /// The spelling of this path when it starts at `/`.
    pub(crate) fn absolute(&self) -> String {
        alloc::format!("/{self}")
    }
}

/// The segments of any path, `..` included.
pub fn segments(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|byte| *byte == b'/').filter(|name| !matches!(*name, b"" | b"."))
}

/// Whether `name` can be one entry of a directory.
pub fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && memchr::memchr2(b'/', 0, name).is_none()
}

/// Whether two names are the same, or differ only in what a reader cannot see: normalisation, or the kind of a space.
pub fn looks_like(a: &[u8], b: &[u8]) -> bool {
    fn seen(name: &str) -> impl Iterator<Item = char> {
        let visible =
            name.nfkd().filter(|it| !matches!(it, '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}'));
        visible.map(|character| if character == '\u{2019}' { '\'' } else { character })
    }
    let may_differ_unseen = !(a.is_ascii() && b.is_ascii());
    a == b || may_differ_unseen && seen(&spell(a)).eq(seen(&spell(b)))
}

/// The one of `names` that is `name`, or else the only one that looks like it.
pub fn closest<'a>(name: &[u8], names: impl Iterator<Item = &'a [u8]> + Clone) -> Option<&'a [u8]> {
    names.clone().find(|it| *it == name).or_else(|| {
        let mut alike = names.filter(|it| looks_like(it, name));
        alike.next().filter(|_| alike.next().is_none())
    })
}

const ESCAPE: char = char::REPLACEMENT_CHARACTER;

/// Any bytes in the reversible spelling of [`RelPath`].
pub fn spell(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(&chunk.valid().replace(ESCAPE, "\u{fffd}ef\u{fffd}bf\u{fffd}bd"));
        for byte in chunk.invalid() {
            let _ = write!(text, "{ESCAPE}{byte:02x}");
        }
    }
    text
}

/// The bytes that [`spell`] spelled.
pub fn unspell(text: &str) -> Vec<u8> {
    let mut pieces = text.split(ESCAPE);
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte @ 0x80..) => bytes.extend([byte].iter().chain(&piece.as_bytes()[2..])),
            _ => bytes.extend("\u{fffd}".bytes().chain(piece.bytes())),
        }
    }
    bytes
}

/// The member of `set` that is `path` or lies above it.
pub fn covering<'a>(set: &'a BTreeSet<RelPath>, path: &RelPath) -> Option<&'a RelPath> {
    path.ancestors_and_self().take_while(|_| !set.is_empty()).find_map(|at| set.get(at))
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spell(&self.0))
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&spell(&self.0), f)
    }
}

impl Serialize for RelPath {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&spell(&self.0))
    }
}

impl<'de> Deserialize<'de> for RelPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_spelling(&String::deserialize(deserializer)?)
            .ok_or(de::Error::custom("a path may hold neither `..` nor a NUL"))
    }
}
