//! A revision's lock: hashes of what it depends on, under names nested to any depth.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use serde_json::Value;

use crate::engine::{
    error::{Error, Result},
    hash::Reference,
    json::{self, Token},
    limits::JSON_DEPTH,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lock {
    Hash(Reference),
    Map(BTreeMap<String, Lock>),
    /// A map that nests too deep to print. Its revision still counts, and keeps these alive.
    TooDeep(Vec<Reference>),
}

/// The order of a map's keys.
#[derive(Clone, Copy)]
pub enum KeyOrder {
    /// By UTF-16 code unit, as in a stored revision.
    Stored,
    /// As JavaScript lists an object: array indexes first, by value.
    Shown,
}

impl KeyOrder {
    fn sort<'a, T>(self, entries: impl IntoIterator<Item = (&'a String, T)>) -> Vec<(&'a String, T)> {
        let mut entries = Vec::from_iter(entries);
        entries.sort_by_cached_key(|(key, _)| {
            let index = key.parse::<u32>().ok().filter(|index| alloc::format!("{index}") == **key);
            let rank = index.filter(|_| matches!(self, Self::Shown)).unwrap_or(u32::MAX);
            (rank, key.encode_utf16().collect::<Vec<_>>())
        });
        entries
    }
}

impl Lock {
    /// Reads the valid JSON `text` of a stored lock.
    pub fn from_stored(text: &str) -> Option<Self> {
        if json::depth(text.as_bytes()) > JSON_DEPTH {
            return values_of_deep_map(text).map(Self::TooDeep);
        }
        Self::read(&serde_json::from_str(text).ok()?, Reference::parse, &mut Vec::new()).ok()
    }

    pub fn from_argument(value: &Value) -> Result<Self> {
        Self::read(value, Reference::from_argument, &mut Vec::new())
    }

    fn read<'a>(
        value: &'a Value,
        parse: fn(&str) -> Option<Reference>,
        keys: &mut Vec<&'a str>,
    ) -> Result<Self> {
        let Value::Object(entries) = value else {
            let spelling = value.as_str().unwrap_or_default();
            return parse(spelling).map(Self::Hash).ok_or_else(|| match keys.as_slice() {
                [] => Error::InvalidLockReference(spelling.into()),
                keys => Error::InvalidLockValue { keys: keys.join("/"), value: spelling.into() },
            });
        };
        let mut map = BTreeMap::new();
        for (key, value) in KeyOrder::Shown.sort(entries) {
            keys.push(key);
            map.insert(key.clone(), Self::read(value, parse, keys)?);
            keys.pop();
        }
        Ok(Self::Map(map))
    }

    pub fn to_json(&self, order: KeyOrder) -> Result<Value> {
        match self {
            Self::Hash(reference) => Ok(json::to_value(reference)),
            Self::Map(map) => order
                .sort(map)
                .into_iter()
                .map(|(key, lock)| Ok((key.clone(), lock.to_json(order)?)))
                .collect(),
            Self::TooDeep(_) => Err(Error::LockTooDeep),
        }
    }

    pub fn references(&self) -> Vec<&Reference> {
        match self {
            Self::Hash(reference) => Vec::from([reference]),
            Self::Map(map) => map.values().flat_map(Self::references).collect(),
            Self::TooDeep(references) => references.iter().collect(),
        }
    }
}

/// The values of nested objects, if all of them are hashes.
fn values_of_deep_map(text: &str) -> Option<Vec<Reference>> {
    let (mut values, mut follows_key) = (Vec::new(), false);
    for token in json::tokens(text.as_bytes()) {
        match token {
            Token::String(quoted) if follows_key => {
                values.push(Reference::parse(&serde_json::from_slice::<String>(quoted).ok()?)?);
            }
            Token::String(_) | Token::Open(b'{') | Token::Close | Token::Other(b':' | b',') => {}
            Token::Open(_) | Token::Other(_) => return None,
        }
        follows_key = token == Token::Other(b':');
    }
    Some(values)
}
