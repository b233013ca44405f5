//! fjs's JSON dialects: revisions, locks and notes.

use alloc::{collections::BTreeMap, string::String, vec::Vec};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::lock::{KeyOrder, Lock};
use crate::engine::{
    error::{Error, Result},
    hash::{Hash, Reference},
    json,
    limits::INLINE_BYTES,
};

const REVISION: &str = "vnd.fjs.revision";

/// The largest whole number that JavaScript holds exactly.
pub const MAX_GENERATION: u64 = (1 << 53) - 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub subject: String,
    pub parents: Vec<Reference>,
    pub snapshot: Reference,
    pub generation: u64,
    pub archived: bool,
    pub lock: Option<Lock>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Document {
    Revision(Revision),
    Lock(Lock),
    Note,
}

/// An object's fields, unparsed, so that an unknown one may hold anything. The last of a repeated key wins.
struct Fields<'a>(BTreeMap<String, &'a RawValue>);

impl Fields<'_> {
    fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// `None` if the field is there and `read` refuses it.
    fn optional<T>(&self, name: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<Option<T>> {
        self.0.get(name).map_or(Some(None), |raw| read(raw.get()).map(Some))
    }
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        if bytes.len() > INLINE_BYTES || !bytes.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        let text = json::mend_surrogates(str::from_utf8(bytes).ok()?);
        let fields = Fields(serde_json::from_str(&text).ok()?);
        match fields.get::<String>("dialect")?.as_str() {
            REVISION => Revision::from_fields(&fields).map(Self::Revision),
            "vnd.fjs.lock" => fields
                .optional("lock", Lock::from_stored)?
                .filter(|lock| !matches!(lock, Lock::Hash(_)))
                .map(Self::Lock),
            "vnd.fjs.note" => {
                let is_priority = |name: &String| matches!(name.as_bytes(), [b'P', b'1'..=b'5']);
                fields.get::<String>("text")?;
                fields.optional("dependencies", |raw| serde_json::from_str::<Vec<String>>(raw).ok())?;
                fields.optional("priority", |raw| serde_json::from_str(raw).ok().filter(is_priority))?;
                Some(Self::Note)
            }
            _ => None,
        }
    }

    pub fn mime_type(&self) -> &'static str {
        match self {
            Self::Revision(_) => "application/vnd.fjs.revision+json",
            Self::Lock(_) => "application/vnd.fjs.lock+json",
            Self::Note => "application/vnd.fjs.note+json",
        }
    }

    /// Every hash that the document names.
    pub fn hashes(&self) -> Vec<Hash> {
        let references = match self {
            Self::Revision(Revision { parents, snapshot, lock, .. }) => {
                parents.iter().chain([snapshot]).chain(lock.iter().flat_map(Lock::references)).collect()
            }
            Self::Lock(lock) => lock.references(),
            Self::Note => Vec::new(),
        };
        references.into_iter().filter_map(Reference::hash).collect()
    }
}

impl Revision {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        match Document::parse(bytes)? {
            Document::Revision(revision) => Some(revision),
            Document::Lock(_) | Document::Note => None,
        }
    }

    fn from_fields(fields: &Fields) -> Option<Self> {
        let generation: f64 = fields.get("generation")?;
        let parents: Vec<String> = fields.get("parents")?;
        Some(Self {
            subject: fields.get("subject")?,
            parents: parents.iter().map(|parent| Reference::parse(parent)).collect::<Option<_>>()?,
            snapshot: Reference::parse(&fields.get::<String>("snapshot")?)?,
            generation: Some(generation as u64)
                .filter(|whole| *whole as f64 == generation && *whole <= MAX_GENERATION)?,
            archived: fields.optional("archived", |raw| (raw == "true").then_some(()))?.is_some(),
            lock: fields.optional("lock", Lock::from_stored)?,
        })
    }

    /// The bytes are the revision's identity, so they are exactly those that fjs writes.
    pub fn encode(&self) -> Result<Bytes> {
        #[derive(Serialize)]
        struct Sorted<'a> {
            #[serde(skip_serializing_if = "core::ops::Not::not")]
            archived: bool,
            dialect: &'a str,
            generation: u64,
            #[serde(skip_serializing_if = "Option::is_none")]
            lock: Option<Value>,
            parents: &'a [Reference],
            snapshot: &'a Reference,
            subject: &'a str,
        }

        let text = json::to_string(&Sorted {
            archived: self.archived,
            dialect: REVISION,
            generation: self.generation,
            lock: self.lock.as_ref().map(|lock| lock.to_json(KeyOrder::Stored)).transpose()?,
            parents: &self.parents,
            snapshot: &self.snapshot,
            subject: &self.subject,
        });
        if text.len() > INLINE_BYTES { Err(Error::RevisionTooLarge(text.len())) } else { Ok(text.into()) }
    }
}
