//! The name of a project's part of the store.

use alloc::string::{String, ToString};
use core::fmt;

use serde::{Deserialize, Serialize};

/// Twelve random hex digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ProjectId(u64);

impl ProjectId {
    /// The part for what is done outside any project.
    pub const SHARED: Self = Self(0);
    const DIGITS: usize = 12;

    /// `random` is in hex.
    pub fn from_random(random: &str) -> Self {
        Self::parse(&random.as_bytes()[..Self::DIGITS]).filter(|id| !id.is_shared()).unwrap_or(Self(1))
    }

    pub fn parse(name: &[u8]) -> Option<Self> {
        match str::from_utf8(name).ok()? {
            "shared" => Some(Self::SHARED),
            digits if digits.len() == Self::DIGITS => u64::from_str_radix(digits, 16).ok().map(Self),
            _ => None,
        }
    }

    pub fn is_shared(self) -> bool {
        self == Self::SHARED
    }
}

impl fmt::Display for ProjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_shared() { f.write_str("shared") } else { write!(f, "{:01$x}", self.0, Self::DIGITS) }
    }
}

impl From<ProjectId> for String {
    fn from(id: ProjectId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for ProjectId {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        Self::parse(name.as_bytes()).ok_or("expected a project's id")
    }
}
