//! Stash ids.

use alloc::{format, string::String, vec::Vec};
use core::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StashError;
use crate::{
    engine::{effect::Place, hash::Hash},
    store::layout,
};

const SLUG_BYTES: usize = 48;
const NAME_BYTES: usize = 255;

/// Any string that is safe as one file name. Imported ids have other shapes than ours, so none is parsed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct StashId(String);

impl StashId {
    pub fn new(label: &str, time: Timestamp, random: &str) -> Self {
        let label = label.to_lowercase();
        let words =
            label.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut slug = words.collect::<Vec<_>>().join("_");
        slug.truncate(SLUG_BYTES);
        let slug = Some(slug.trim_end_matches('_')).filter(|slug| !slug.is_empty()).unwrap_or("stash");
        Self(format!(
            "{slug}_{}.{:09}_{random}",
            time.strftime("%Y%m%d_%H%M%S"),
            time.subsec_nanosecond().unsigned_abs()
        ))
    }

    pub fn from_argument(argument: &str) -> Result<Self, StashError> {
        String::from(argument.trim()).try_into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn record_file(&self) -> Place {
        layout::stashes().child(&self.0)
    }

    /// An empty file that says the stash was dropped here. Its name gives nothing away.
    pub(crate) fn tombstone(&self) -> Place {
        layout::dropped().child(format!("{}", Hash::of(self.0.as_bytes())))
    }
}

impl TryFrom<String> for StashId {
    type Error = StashError;

    fn try_from(id: String) -> Result<Self, StashError> {
        let folded = id.to_ascii_lowercase();
        let is_reserved = matches!(folded.as_str(), "" | "." | ".." | "fcheap.db" | "fcheap.veclite")
            || ["fcheap.db-", "fcheap.veclite."].iter().any(|prefix| folded.starts_with(prefix));
        if is_reserved || id.len() > NAME_BYTES || id.contains(['/', '\\', '\0']) {
            Err(StashError::InvalidId(id))
        } else {
            Ok(Self(id))
        }
    }
}

impl fmt::Display for StashId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
