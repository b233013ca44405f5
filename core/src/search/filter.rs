//! Which of the things that are kept a search is to cover.

use alloc::{string::String, vec::Vec};
use core::ops::Range;

use gix_glob::wildmatch::Mode;
use jiff::Timestamp;

use crate::{
    engine::path::RelPath,
    kept::{Kept, KeptKind},
};

pub struct Filter {
    pub kinds: Vec<KeptKind>,
    /// One stash, run or checkpoint.
    pub only: Option<Kept>,
    /// Any directory of the only project.
    pub project: Option<RelPath>,
    pub made: Range<Timestamp>,
    pub path: PathFilter,
}

/// A name, a path or a glob. It may fit anywhere in a file's path, since stashes begin at different directories.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct PathFilter(String);

impl PathFilter {
    pub fn new(pattern: &str) -> Self {
        let names = pattern.trim().split('/').filter(|name| !matches!(*name, "" | "."));
        Self(Vec::from_iter(names).join("/"))
    }

    pub(super) fn is_set(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn admits(&self, path: &str) -> bool {
        let slashes = || path.match_indices('/').map(|(at, _)| at);
        let fits = |part: &str| {
            let mode = Mode::NO_MATCH_SLASH_LITERAL | Mode::IGNORE_CASE;
            part == self.0 || gix_glob::wildmatch(self.0.as_str().into(), part.into(), mode)
        };
        let fits_from =
            |start| slashes().chain([path.len()]).any(|end| end > start && fits(&path[start..end]));
        !self.is_set() || [0].into_iter().chain(slashes().map(|at| at + 1)).any(fits_from)
    }

    /// The same, or the pattern goes on into this file as into an archive.
    pub(super) fn may_admit(&self, file: &str) -> bool {
        let name = file.rsplit('/').next().unwrap_or(file);
        self.admits(file) || self.0.split('/').rev().skip(1).any(|directory| directory == name)
    }
}
