//! What a walk yields.

use serde::Serialize;

use crate::{
    engine::{effect::Stat, path::RelPath},
    snapshot::tree::Node,
};

#[derive(Clone, Debug)]
pub struct Found {
    pub path: RelPath,
    pub stat: Stat,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Skipped {
    pub path: RelPath,
    pub reason: SkipReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum SkipReason {
    #[serde(rename = "not a regular file, directory or symlink")]
    Special,
    #[serde(rename = "vanished before it was read")]
    Vanished,
    #[serde(rename = "kept changing while it was read")]
    Changing,
    #[serde(rename = "cannot be read")]
    Unreadable,
    #[serde(rename = "another repository, whose files git does not list; save it by itself")]
    Repository,
    #[serde(rename = "ignored, but the database beside it lacks its latest changes without it")]
    IgnoredJournal,
    #[serde(rename = "over the limit for one file, `checkpoint_file_limit`")]
    TooLarge,
    #[serde(rename = "there is no room for it in `checkpoint_ignored_limit`")]
    OverIgnoredLimit,
    #[serde(rename = "there is no room for it in `checkpoint_quota`")]
    OverQuota,
}

impl SkipReason {
    /// Whether it is there, belongs in the stash, and could not be had.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Changing | Self::Unreadable)
    }
}

/// What the directory has at a path.
#[derive(Clone, Debug)]
pub enum Presence {
    Absent,
    /// Something that is not wanted.
    Omitted(Stat),
    Found(Stat),
    /// Something ignored that is worth keeping, and has not been given room.
    Refused(Stat),
    /// A directory that was found, and whose listing is not to be had. This comes in place of its entries.
    Unlisted(SkipReason),
}

#[derive(Clone, Debug)]
pub struct Seen {
    /// As the directory spells it.
    pub path: RelPath,
    pub presence: Presence,
    pub stored: Option<Node>,
    pub status: GitStatus,
}

/// It is known only of a file that is found, and that is not in a tree beside the walk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GitStatus {
    Tracked,
    Untracked,
    Ignored,
}

impl Seen {
    pub(super) fn new(path: RelPath, presence: Presence, stored: Option<Node>) -> Self {
        Self { path, presence, stored, status: GitStatus::Untracked }
    }

    pub fn stat(&self) -> Option<&Stat> {
        match &self.presence {
            Presence::Found(stat) => Some(stat),
            Presence::Absent | Presence::Omitted(_) | Presence::Refused(_) | Presence::Unlisted(_) => None,
        }
    }
}

impl AsRef<RelPath> for Seen {
    fn as_ref(&self) -> &RelPath {
        &self.path
    }
}
