//! Which of the things that are kept a search is to cover.

use alloc::{rc::Rc, string::String, vec::Vec};
use core::ops::Range;

use gix_glob::wildmatch::Mode;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{engine::path::RelPath, stash::Record, timeline::runs::RunId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Sought {
    #[serde(alias = "stashes")]
    Stash,
    #[serde(alias = "runs")]
    Run,
    #[serde(alias = "blobs")]
    Blob,
    #[serde(alias = "notes", alias = "plan", alias = "plans")]
    Note,
    #[serde(alias = "turns")]
    Turn,
}

impl Sought {
    pub const ALL: [Self; 5] = [Self::Stash, Self::Run, Self::Blob, Self::Note, Self::Turn];
}

pub enum Only {
    /// It may stand in for a checkpoint.
    Stash(Rc<Record>),
    Run(RunId),
}

pub struct Filter {
    pub kinds: Vec<Sought>,
    pub only: Option<Only>,
    /// Any directory of the only project.
    pub project: Option<RelPath>,
    pub made: Range<Timestamp>,
    pub path: PathFilter,
}

impl Filter {
    pub fn everything() -> Self {
        let (only, project, path) = Default::default();
        Self { kinds: Sought::ALL.into(), only, project, made: Timestamp::MIN..Timestamp::MAX, path }
    }

    pub(super) fn wants(&self, kind: Sought) -> bool {
        let is_only = match self.only {
            Some(Only::Stash(_)) => kind == Sought::Stash,
            Some(Only::Run(_)) => kind == Sought::Run,
            None => true,
        };
        is_only && self.kinds.contains(&kind)
    }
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
