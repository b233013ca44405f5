//! Checkpoints, and the way from one to another with its side effects.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};
use core::ops::Not;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    content::command::Writer,
    engine::{
        error::{Error, Result},
        hash::Hash,
        path::RelPath,
    },
    git::{GitHead, References, Staged},
    project::holds::Holds,
    store::pack::Packs,
    timeline::protection::ProtectionId,
};

pub fn holds<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> Holds {
    let hashes = checkpoints.into_iter().map(|checkpoint| (checkpoint.root, checkpoint.coverage));
    let (trees, files): (BTreeSet<_>, BTreeSet<_>) = hashes.unzip();
    Holds { trees: trees.into_iter().collect(), files: files.into_iter().collect(), pages: Vec::new() }
}

pub fn holds_of_stretches<'a>(stretches: impl IntoIterator<Item = &'a Stretch>) -> Holds {
    let stretches = Vec::from_iter(stretches);
    let mut all = holds(stretches.iter().flat_map(|stretch| [&stretch.before, &stretch.after]));
    let changes = stretches.iter().flat_map(|stretch| stretch.git_changes());
    all.add(GitState::holds(changes.flat_map(|change| [change.before, change.after])));
    all
}

/// A repository at one moment, but for its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitState {
    pub references: Hash,
    pub index: Hash,
}

async fn read<T: DeserializeOwned>(packs: &Packs, hash: Hash) -> Result<T> {
    postcard::from_bytes(&packs.read_all(hash, u64::MAX).await?).map_err(|_| Error::Damaged(hash))
}

impl GitState {
    pub async fn read_references(self, packs: &Packs) -> Result<References> {
        read(packs, self.references).await
    }

    pub async fn read_index(self, packs: &Packs) -> Result<Staged> {
        read(packs, self.index).await
    }

    pub fn parts(self) -> [Hash; 2] {
        [self.references, self.index]
    }

    pub fn holds(states: impl Iterator<Item = Self>) -> Holds {
        Holds { files: states.flat_map(Self::parts).collect(), ..Holds::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitChange {
    /// Its top, from the project's.
    pub repository: RelPath,
    pub before: GitState,
    pub after: GitState,
}

/// Whether these stretches leave some repository in another state than they found it in.
pub fn has_changed_git(stretches: &[Stretch]) -> bool {
    let mut net = Vec::<GitChange>::new();
    for change in stretches.iter().flat_map(Stretch::git_changes) {
        match net.iter_mut().rfind(|last| last.repository == change.repository && last.after == change.before)
        {
            Some(last) => last.after = change.after,
            None => net.push(change.clone()),
        }
    }
    net.iter().any(|change| change.before != change.after)
}

/// A change that the tree of no checkpoint shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SideEffect {
    Git(GitChange),
    Protected(ProtectedFiles),
}

/// The files that a call or an undo has changed, and that a protection holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProtectedFiles {
    pub id: ProtectionId,
    pub count: usize,
    /// From the project's top, or else from `/`.
    pub first: String,
}

/// What these stretches have changed outside the checkpoints, in a few words.
pub fn describe_protected(stretches: &[Stretch]) -> Option<String> {
    let all = Vec::from_iter(stretches.iter().flat_map(Stretch::protected));
    let first = &all.first()?.first;
    let is_alone = all.iter().all(|files| files.count == 1 && files.first == *first);
    Some(if is_alone { first.clone() } else { format!("{first} and more") })
}

/// The project at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub root: Hash,
    /// It names a [`Coverage`](crate::timeline::coverage::Coverage).
    pub coverage: Hash,
    pub head: GitHead,
}

/// From one checkpoint to a later one, with nobody else's change in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub before: Checkpoint,
    pub after: Checkpoint,
    /// Whether it may be someone else's all the same.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_uncertain: bool,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub side_effects: Vec<SideEffect>,
    /// Only a turn's stretches have one, and none of format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// It is known only in the turns of agents.
    #[serde(default, skip_serializing_if = "Writer::is_other")]
    pub writer: Writer,
}

/// Where a stretch comes among those of all turns, which may have run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The event that found its last change, and which of that event's shares this was.
    pub end: (u64, usize),
    /// The second of the checkpoint that it starts from.
    pub since: i64,
}

impl Stretch {
    pub fn new(before: Checkpoint, after: Checkpoint) -> Self {
        Self {
            before,
            after,
            is_uncertain: false,
            side_effects: Vec::new(),
            position: None,
            writer: Writer::Other,
        }
    }

    pub fn at(checkpoint: &Checkpoint) -> Self {
        Self::new(checkpoint.clone(), checkpoint.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.before.root == self.after.root
    }

    /// Whether it changes nothing at all.
    pub fn is_blank(&self) -> bool {
        self.is_empty() && self.side_effects.is_empty()
    }

    pub fn git_changes(&self) -> impl DoubleEndedIterator<Item = &GitChange> {
        self.side_effects
            .iter()
            .filter_map(|effect| if let SideEffect::Git(change) = effect { Some(change) } else { None })
    }

    pub fn protected(&self) -> impl DoubleEndedIterator<Item = &ProtectedFiles> {
        self.side_effects
            .iter()
            .filter_map(|effect| if let SideEffect::Protected(files) = effect { Some(files) } else { None })
    }

    /// Whether its files may have changed because git has moved to another commit, here or in an inner repository.
    pub fn may_follow_git(&self) -> bool {
        self.git_changes().any(|change| change.before.references != change.after.references)
    }

    /// Extends it by `next`, if that follows on. What git has brought stays apart from edits, since an undo may have to
    /// leave it.
    pub fn join(&mut self, next: &Self) -> bool {
        let branch = &self.before.head.branch;
        let is_alike = self.is_empty() || next.is_empty() || self.writer == next.writer;
        let goes_on = self.after.root == next.before.root
            && is_alike
            && self.is_uncertain == next.is_uncertain
            && (self.is_blank() || !self.may_follow_git() && !next.may_follow_git())
            && [&self.after, &next.before, &next.after].iter().all(|end| end.head.branch == *branch);
        if goes_on {
            let since =
                self.position.filter(|_| !self.is_blank()).or(next.position).map_or(0, |first| first.since);
            self.position = next.position.map(|last| Position { since, ..last });
            self.writer = if self.is_empty() { next.writer } else { self.writer };
            self.after = next.after.clone();
            self.side_effects.extend_from_slice(&next.side_effects);
        }
        goes_on
    }
}
