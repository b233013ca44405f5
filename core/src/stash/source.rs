//! Where a stash came from, which decides what a name means and where a restore by name may overwrite.

use alloc::{collections::BTreeSet, vec::Vec};

use serde::{Deserialize, Serialize};

use super::{Record, Result, catalogue::Entry, lookup::Query};
use crate::{
    engine::{effect::Kind, error, hash::Hash, json, path::RelPath, task::Context},
    project::{Fingerprint, OutsideGit, ProjectId, Scope, Worktree},
    snapshot::{TreeKind, directory::Located},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// The top of the work tree that held it, or else the directory itself.
    #[serde(rename = "project")]
    pub top: Fingerprint,
    /// From there to the directory that its paths start at.
    pub directory: RelPath,
    /// Where the command or server ran, if that was somewhere else. The last counts.
    pub ran_in: Vec<Fingerprint>,
}

impl Source {
    pub async fn of(cx: &Context, source: &Located) -> error::Result<Self> {
        let is_file = source.stat.as_ref().is_some_and(|stat| stat.kind != Kind::Directory);
        let directory = if is_file { source.real.parent() } else { source.real.clone() };
        let top = Fingerprint::of(cx, &directory).await?;
        let ran_in = Vec::from_iter(here(cx).await?.filter(|here| *here != top));
        Ok(Self { directory: directory.strip_prefix(&top.path).unwrap_or_default(), top, ran_in })
    }

    pub fn at(top: Fingerprint) -> Self {
        Self { top, directory: RelPath::default(), ran_in: Vec::new() }
    }

    pub fn path(&self) -> RelPath {
        self.top.path.join(&self.directory)
    }

    /// Where the caller worked, and then where the files were.
    pub fn tops(&self) -> impl Iterator<Item = &Fingerprint> {
        self.ran_in.iter().rev().chain([&self.top])
    }
}

/// The top of the caller's project, or else the directory where it works.
pub async fn here(cx: &Context) -> error::Result<Option<Fingerprint>> {
    Ok(match (&Scope::of_caller(cx).await?.home, cx.home_directory()) {
        (Some(home), _) => Some(home.top.clone()),
        (None, Some(directory)) => Some(Fingerprint::of(cx, directory).await?),
        (None, None) => None,
    })
}

/// For the catalogue: the start of the hash of something that a directory is known by.
pub type Key = [u8; 4];

pub fn keys(Fingerprint { path, identity, .. }: &Fingerprint) -> impl Iterator<Item = Key> + use<> {
    let marks = [Some(path.absolute()), identity.as_ref().map(json::to_string)];
    marks.into_iter().flatten().map(|mark| Hash::of(mark.as_bytes()).prefix())
}

impl Record {
    /// For one that is pulled or imported outside any project: notes where, in case that directory becomes one.
    pub async fn note_arrival(&mut self, cx: &Context) -> error::Result<()> {
        if let Some(here) = here(cx)
            .await?
            .filter(|here| self.project.is_shared() && !Fingerprint::is_too_wide(cx, &here.path))
        {
            let top = Fingerprint::of_path(self.source_directory().unwrap_or_default());
            self.source.get_or_insert(Source::at(top)).ran_in = Vec::from([here]);
        }
        Ok(())
    }

    /// Whether it was saved in or of this work tree or directory, under whatever name.
    pub fn was_saved_in(&self, top: &Fingerprint) -> bool {
        match &self.source {
            Some(source) => source.tops().any(|then| then.is_same_directory(top)),
            None => {
                let below = self.source_directory().and_then(|source| source.strip_prefix(&top.path));
                below.is_some_and(|below| below.is_empty() || top.is_git)
            }
        }
    }

    /// Whether it holds the files of `directory`, which lies at or below `top`.
    pub fn is_of_directory(&self, top: &Fingerprint, directory: &RelPath) -> bool {
        match &self.source {
            Some(source) => {
                source.top.is_same_directory(top) && top.path.join(&source.directory) == *directory
            }
            None => self.source_directory().as_ref() == Some(directory),
        }
    }

    /// The directory that its paths start at, as it was typed.
    pub fn source_directory(&self) -> Option<RelPath> {
        let source = self.source_path.as_ref()?;
        Some(if self.kind == TreeKind::File { source.parent() } else { source.clone() })
    }

    /// Whether a restore that was given only a name may overwrite and delete files in `target`. It may where the
    /// stash came from. If the stash is the caller's, it also may in a directory that is nobody's work.
    pub async fn may_overwrite(&self, cx: &Context, target: &Located) -> Result<bool> {
        let (there, scope) = (Fingerprint::of(cx, &target.real).await?, Scope::of_caller(cx).await?);
        if self.is_of_directory(&there, &target.real)
            || self.source.is_none() && self.is_of_directory(&there, &target.given)
        {
            return Ok(true);
        }
        let worktree = Worktree::around(cx, &target.real, OutsideGit::Nearest).await?;
        // The project may have moved to another file system, or have been cloned anew.
        if let Some((source, worktree)) =
            self.source.as_ref().zip(worktree.as_ref().filter(|it| !it.is_linked()))
            && worktree.project.has_been(&source.top)
            && worktree.top.path.join(&source.directory) == target.real
        {
            return Ok(true);
        }
        let is_own = match &scope.home {
            Some(home) => home.id() == Some(self.project),
            None => here(cx).await?.is_some_and(|here| self.was_saved_in(&here)),
        };
        let is_in_other_work = match &worktree {
            Some(worktree) if worktree.top.path == target.real => true,
            Some(worktree) if there.is_git => {
                !self.was_saved_in(&there) && worktree.id() != Some(self.project)
            }
            Some(worktree) => worktree.id().is_none_or(|id| id != self.project),
            None => there.is_git && !self.was_saved_in(&there),
        };
        let source =
            self.source.as_ref().map(Source::path).or_else(|| self.source_directory()).unwrap_or_default();
        // As when `--to .` is typed in a subdirectory.
        let is_part_of_source = target.real.starts_with(&source)
            && cx.working_directory().is_some_and(|here| here.starts_with(&target.real));
        if !is_own || is_in_other_work || is_part_of_source || source.starts_with(&target.real) {
            return Ok(false);
        }
        let is_candidate = &|entry: &Entry| !entry.is_undo && entry.may_be_saved_in(&there);
        let is_wanted = &|other: &Self| {
            let is_saved_there = if there.is_git {
                other.is_of_directory(&there, &target.real)
            } else {
                other.was_saved_in(&there)
            };
            !other.is_undo() && is_saved_there
        };
        let parts = BTreeSet::from_iter(scope.parts.iter().copied().chain([ProjectId::SHARED]));
        Ok(Query { is_candidate, is_wanted, most: 1 }.run(cx, &Vec::from_iter(parts)).await?.is_empty())
    }
}
