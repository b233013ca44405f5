//! How a directory is known again after a move.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        effect::{IoResult, Kind, Stat, ask},
        grants::anywhere,
        path::RelPath,
        task::Context,
    },
    git::{find_top, inspect, unless_absent},
};

/// The top of a git work tree, or else a directory by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fingerprint {
    /// From `/`, with symlinks resolved.
    pub path: RelPath,
    pub is_git: bool,
    /// The directory's inode and when that was made. Both survive a rename, and the time tells a reused inode apart.
    pub identity: Option<(u64, i64)>,
    /// The mtime of a file that git writes only once. It survives a move to another file system, and also a copy.
    pub git_made_at: Option<i64>,
}

impl Fingerprint {
    /// `directory` need not exist.
    pub async fn of(cx: &Context, directory: &RelPath) -> IoResult<Self> {
        match find_top(cx, directory).await? {
            Some((top, git, _)) => Self::with_top(cx, top, Some(git)).await,
            None => Self::with_top(cx, directory.clone(), None).await,
        }
    }

    /// One of which only the path is known.
    pub fn of_path(path: RelPath) -> Self {
        Self { path, is_git: false, identity: None, git_made_at: None }
    }

    /// Each of these directories by itself, even if a work tree holds it.
    pub async fn of_each(cx: &Context, paths: Vec<RelPath>) -> IoResult<Vec<Self>> {
        let (paths, places): (Vec<_>, Vec<_>) =
            paths.into_iter().filter_map(|path| anywhere(cx, &path).map(|place| (path, place))).unzip();
        let (stats, details) =
            (cx.ask(ask::Inspect { places: places.clone() }).await?, cx.describe(places).await?);
        let mut all = Vec::new();
        for ((path, stat), details) in paths.into_iter().zip(stats).zip(details) {
            let inode = unless_absent(stat.map(|stat| Some(stat.stamp.inode)))?;
            all.push(Self {
                identity: inode.zip(details.and_then(|details| details.born)),
                ..Self::of_path(path)
            });
        }
        Ok(all)
    }

    /// The directory at `path` as a top, whether or not git takes it for one.
    pub(super) async fn at(cx: &Context, path: RelPath) -> IoResult<Self> {
        let git = inspect(cx, &path.child(".git")).await?;
        Self::with_top(cx, path, git).await
    }

    /// `git` is the status of its `.git`.
    pub(super) async fn with_top(cx: &Context, path: RelPath, git: Option<Stat>) -> IoResult<Self> {
        let written_once = match git {
            Some(Stat { kind: Kind::Directory, .. }) => inspect(cx, &path.child(".git/description")).await?,
            ref pointer => pointer.clone(),
        };
        let plain = Self::of_each(cx, Vec::from([path.clone()])).await?.pop();
        Ok(Self {
            path,
            is_git: git.is_some(),
            identity: plain.and_then(|plain| plain.identity),
            git_made_at: written_once.map(|stat| stat.stamp.modified),
        })
    }

    /// Whether the two are one directory, wherever each was seen.
    pub fn is_identical(&self, other: &Self) -> bool {
        match self.identity.zip(other.identity) {
            Some((own, others)) => own == others,
            None => {
                self.path == other.path
                    && self.git_made_at.zip(other.git_made_at).is_none_or(|(own, others)| own == others)
            }
        }
    }

    /// The same, or one is a copy in the other's place.
    pub fn is_same_directory(&self, other: &Self) -> bool {
        self.is_identical(other) || self.path == other.path && self.has_git_of(other)
    }

    /// Whether one is the other, or a copy of it.
    pub fn has_git_of(&self, other: &Self) -> bool {
        self.git_made_at.is_some() && self.git_made_at == other.git_made_at
    }

    /// Where the directory is now, if it is still at its path or has been renamed within its parent.
    pub async fn whereabouts(&self, cx: &Context) -> IoResult<Option<RelPath>> {
        let is_there = inspect(cx, &self.path).await?.is_some();
        if is_there && Self::at(cx, self.path.clone()).await?.is_identical(self) {
            return Ok(Some(self.path.clone()));
        }
        let (Some((inode, _)), Some(parent)) = (self.identity, anywhere(cx, &self.path.parent())) else {
            return Ok(None);
        };
        let siblings = unless_absent(cx.list(&parent).await.map(Some))?.unwrap_or_default();
        let likely = siblings.iter().filter(|(_, stat)| stat.stamp.inode == inode);
        let likely =
            Self::of_each(cx, likely.map(|(name, _)| self.path.parent().child(name)).collect()).await?;
        Ok(likely.into_iter().find(|sibling| sibling.identity == self.identity).map(|found| found.path))
    }

    /// A home directory, or one above it, is no project.
    pub fn is_too_wide(cx: &Context, directory: &RelPath) -> bool {
        directory.is_empty() || cx.settings().home.as_ref().is_some_and(|home| home.starts_with(directory))
    }
}
