//! The project that a directory belongs to, and how one is known again after a move.

use serde::{Deserialize, Serialize};

use super::{
    git::{find_top, inspect},
    reach::anywhere,
};
use crate::engine::{
    effect::{IoResult, Kind, Stat},
    path::RelPath,
    task::Context,
};

/// The top of a git work tree, or else a directory by itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    /// From `/`, with symlinks resolved.
    pub path: RelPath,
    pub is_git: bool,
    /// The directory's inode and when that was made. Both survive a rename, and the time tells a reused inode apart.
    pub identity: Option<(u64, i64)>,
    /// The mtime of a file that git writes only once. It survives a move to another file system, and also a copy.
    pub git_made_at: Option<i64>,
}

impl Project {
    /// `directory` need not exist.
    pub async fn of(cx: &Context, directory: &RelPath) -> IoResult<Self> {
        let (path, git) = find_top(cx, directory).await?.unzip();
        Self::with_top(cx, path.unwrap_or_else(|| directory.clone()), git).await
    }

    /// The directory by itself, even if a work tree holds it.
    pub async fn alone(cx: &Context, directory: RelPath) -> IoResult<Self> {
        Self::with_top(cx, directory, None).await
    }

    async fn with_top(cx: &Context, path: RelPath, git: Option<Stat>) -> IoResult<Self> {
        let written_once = match git {
            Some(Stat { kind: Kind::Directory, .. }) => inspect(cx, &path.child(".git/description")).await?,
            ref pointer => pointer.clone(),
        };
        let inode = inspect(cx, &path).await?.map(|stat| stat.stamp.inode);
        let details = cx.describe(anywhere(cx, &path).into_iter().collect()).await?.pop().flatten();
        Ok(Self {
            path,
            is_git: git.is_some(),
            identity: inode.zip(details.and_then(|details| details.born)),
            git_made_at: written_once.map(|stat| stat.stamp.modified),
        })
    }

    /// Whether the two are one directory, wherever each was seen.
    pub fn is_same_directory(&self, other: &Self) -> bool {
        match self.identity.zip(other.identity) {
            Some((own, others)) => own == others || self.path == other.path && self.has_git_of(other),
            None => self.path == other.path,
        }
    }

    /// Whether one is the other, or a copy of it.
    pub fn has_git_of(&self, other: &Self) -> bool {
        self.git_made_at.is_some() && self.git_made_at == other.git_made_at
    }

    /// Whether this project has since become `now`, by a move of any kind or by none.
    pub async fn has_become(&self, cx: &Context, now: &Self) -> IoResult<bool> {
        if self.is_same_directory(now) {
            return Ok(true);
        }
        Ok(self.has_git_of(now) && !Self::of(cx, &self.path).await?.has_git_of(self))
    }
}
