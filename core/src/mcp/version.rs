//! The protocol's revisions.

/// Later ones compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    November2024,
    March2025,
    June2025,
    November2025,
    July2026,
}

impl Version {
    pub const ALL: [Self; 5] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025, Self::November2024];

    pub const NEWEST_LEGACY: Self = Self::November2025;

    pub fn parse(date: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|version| version.date() == date)
    }

    pub fn date(self) -> &'static str {
        match self {
            Self::November2024 => "2024-11-05",
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    /// Whether it opens with `initialize`.
    pub fn is_legacy(self) -> bool {
        self <= Self::NEWEST_LEGACY
    }

    pub fn has_batches(self) -> bool {
        self == Self::March2025
    }

    /// Tool annotations, the `completions` capability and progress messages came together.
    pub fn has_annotations(self) -> bool {
        self >= Self::March2025
    }

    pub fn has_structured_content(self) -> bool {
        self >= Self::June2025
    }

    /// Whether an error that answers no known request leaves `id` out, rather than null.
    pub fn omits_unknown_id(self) -> bool {
        self >= Self::November2025
    }
}
