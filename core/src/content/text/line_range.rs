//! Some lines of a file, as people name them.

use core::{fmt, ops::Range};

use serde::Serialize;

/// Counted from 1, with both ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LineRange {
    pub first: usize,
    pub last: usize,
}

impl LineRange {
    /// The file and the lines of `FILE:12`, `FILE:12-20`, `FILE:12-`, git's `FILE:12,20`, a link's `FILE#L12`, or a
    /// compiler's `FILE:12:5`.
    pub fn split_off(text: &str) -> Option<(&str, Self)> {
        fn split(text: &str) -> Option<(&str, LineRange)> {
            let (file, lines) = text.rsplit_once([':', '#'])?;
            let (first, last) = lines.split_once(['-', ',']).unwrap_or((lines, lines));
            let number = |digits: &str| digits.trim_start_matches('L').parse().ok();
            let last = if last.is_empty() { usize::MAX } else { number(last)? };
            Some((file, LineRange { first: number(first)?, last }))
        }
        let last = split(text.trim_end().trim_end_matches(':'))?;
        Some(split(last.0).unwrap_or(last))
    }

    /// `lines` count from 0. If there are none, it has the two around that gap.
    pub fn of(lines: &Range<usize>) -> Self {
        if lines.is_empty() {
            Self { first: lines.start, last: lines.start + 1 }
        } else {
            Self { first: lines.start + 1, last: lines.end }
        }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    pub fn covers(self, other: Self) -> bool {
        self.first <= other.first && other.last <= self.last
    }
}

impl fmt::Display for LineRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.first.max(1), self.last) {
            (first, usize::MAX) => write!(f, "{first}-"),
            (first, last) if first >= last => write!(f, "{first}"),
            (first, last) => write!(f, "{first}-{last}"),
        }
    }
}
