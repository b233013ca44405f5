//! Stash ids.

use alloc::{format, string::String, vec::Vec};

use displaydoc::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::StashError;
use crate::{
    engine::{effect::Place, hash::Hash},
    project::ProjectId,
    store::layout,
};

const SLUG_BYTES: usize = 48;
const NAME_BYTES: usize = 255;

/// Any string that is safe as one file name. Imported ids have other shapes than ours, so none is parsed.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(try_from = "String")]
#[displaydoc("{0}")]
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

    /// For replies only: it is no file's name.
    pub(crate) fn on_remote(&self, remote: &str) -> Self {
        Self(format!("{remote}:{self}"))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A start that no other id is likely to have: as far as the milliseconds.
    pub fn shortened(&self) -> &str {
        let end = self.name_length().map(|name| name + "_20270131_120000.000".len());
        end.and_then(|end| self.0.get(..end)).unwrap_or(&self.0)
    }

    /// Whether `start` may stand for this id. It must hold all of the name that the id begins with, so that `v1` never
    /// means `v10`, and after that at least the year, so that `v1_2` never means `v1`.
    pub fn is_shortened_to(&self, start: &str) -> bool {
        let Some(name) = self.name_length().filter(|_| self.0.starts_with(start)) else {
            return self.0 == start;
        };
        (name..=name + 1).contains(&start.len()) || start.len() >= name + "_2027".len()
    }

    /// Whether `start` says more of this id than its name.
    pub fn is_singled_out_by(&self, start: &str) -> bool {
        self.is_shortened_to(start) && self.name_length().is_none_or(|name| start.len() > name + 1)
    }

    /// Whether it has the time of its save, as those have that cairn and fcheap make.
    pub fn has_time(&self) -> bool {
        self.name_length().is_some()
    }

    /// How much comes before `_YYYYMMDD_hhmmss`, if the id has that.
    fn name_length(&self) -> Option<usize> {
        const SHAPE: &[u8] = b"_00000000_000000";
        let fits =
            |(byte, shape): (&u8, &u8)| if *shape == b'0' { byte.is_ascii_digit() } else { byte == shape };
        let before_fraction = self.0.as_bytes().split(|byte| *byte == b'.').next()?;
        before_fraction.windows(SHAPE.len()).rposition(|window| window.iter().zip(SHAPE).all(fits))
    }

    pub(crate) fn record_file(&self, project: ProjectId) -> Place {
        layout::stashes(project).child(&self.0)
    }

    /// An empty file that says the stash was dropped here. Its name gives nothing away.
    pub(crate) fn tombstone(&self, project: ProjectId) -> Place {
        layout::dropped(project).child(format!("{}", Hash::of(self.0.as_bytes())))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_never_stands_for_another_name() {
        let id = |name| StashId::new(name, Timestamp::UNIX_EPOCH, "abc");
        for (name, start, is_accepted) in [
            ("v10", "v1", false),
            ("v1.2", "v1", false),
            ("v1.2", "v1_", false),
            ("v1", "v1_1", false),
            ("v1 19700101 000000", "v1_19700101", false),
            ("v1", "", false),
            ("v1", "v1", true),
            ("v1", "v1_1970", true),
            ("v1.2", "v1_2_19700101_000000.0", true),
        ] {
            assert_eq!(id(name).is_shortened_to(start), is_accepted, "{start} for {name}");
        }
    }
}
