//! How a checkpoint was taken, and so what its tree says nothing about.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use super::{Checkpoint, capture::IgnoredData};
use crate::{
    engine::{
        effect::IoResult,
        error::{Error, Result},
        hash::Hash,
        json,
        limits::TREE_BYTES,
        path::{RelPath, covering},
    },
    snapshot::{
        Snapshot, TreeKind,
        directory::{Rules, SkipReason, Skipped},
        tree::Selection,
    },
    store::pack::{PackWriter, Packs, Role, Sink},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub rules: Rules,
    /// The files and directories in the tree that git ignores, and the inner repositories. Each stands for all below it.
    pub ignored: BTreeSet<RelPath>,
    /// `None` in format 2, which kept only small ignored files, and did not ask whose change to one it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<IgnoredData>,
    /// What was there, and was left out by the rules.
    pub omitted: BTreeSet<RelPath>,
    /// What was there, and could not be taken.
    pub skipped: BTreeMap<RelPath, Skip>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Skip(#[serde(with = "StoredReason")] pub SkipReason);

/// Replies give a reason in words, which may change. These names never do.
#[derive(Serialize, Deserialize)]
#[serde(remote = "SkipReason", rename_all = "snake_case")]
enum StoredReason {
    Special,
    Vanished,
    Changing,
    Unreadable,
    Repository,
    IgnoredJournal,
    TooLarge,
    OverIgnoredLimit,
    OverQuota,
}

impl Coverage {
    pub async fn read(packs: &Packs, hash: Hash) -> Result<Self> {
        serde_json::from_slice(&packs.read_all(hash, TREE_BYTES as u64).await?)
            .map_err(|_| Error::Damaged(hash))
    }

    /// A file is often written a turn before git is told to ignore it, so older turns go by the `latest` checkpoint too.
    pub async fn ignored_in(packs: &Packs, latest: Option<&Checkpoint>) -> Result<BTreeSet<RelPath>> {
        let Some(latest) = latest else { return Ok(BTreeSet::new()) };
        Ok(Self::read(packs, latest.coverage).await?.ignored)
    }

    pub async fn store(&self, writer: &mut PackWriter<'_>) -> IoResult<Hash> {
        writer.put_bytes(Role::Structure, json::to_string(self).into()).await
    }

    pub fn is_ignored(&self, path: &RelPath) -> bool {
        covering(&self.ignored, path).is_some()
    }

    /// The tops of the repositories below its own whose files it holds.
    pub fn repositories(&self) -> impl Iterator<Item = &RelPath> {
        self.rules.met.repositories.keys().chain(self.data.iter().flat_map(|data| &data.repositories))
    }

    /// What was left out at or above `path`, if anything was.
    pub fn blind_spot(&self, path: &RelPath) -> Option<&RelPath> {
        let skipped = || path.ancestors_and_self().find_map(|at| Some(self.skipped.get_key_value(at)?.0));
        covering(&self.omitted, path).or_else(skipped)
    }

    /// What it had no room for.
    pub fn too_large(&self) -> impl Iterator<Item = &RelPath> {
        let is_for_size = |reason| {
            matches!(reason, SkipReason::TooLarge | SkipReason::OverIgnoredLimit | SkipReason::OverQuota)
        };
        self.skipped.iter().filter(move |(_, Skip(reason))| is_for_size(*reason)).map(|(path, _)| path)
    }

    pub fn list_skipped(&self) -> Vec<Skipped> {
        self.skipped
            .iter()
            .map(|(path, Skip(reason))| Skipped { path: path.clone(), reason: *reason })
            .collect()
    }

    pub fn into_snapshot(self, root: Hash) -> Snapshot {
        Snapshot {
            kind: Some(TreeKind::Directory),
            rules: self.rules,
            skipped: self.skipped.into_keys().collect(),
            ignored: self.ignored,
            ..Snapshot::of_tree(root)
        }
    }

    /// Forgets what it says of paths that are about to be looked at again.
    pub fn forget(&mut self, selection: &Selection) {
        self.ignored.retain(|path| !selection.holds(path));
        self.omitted.retain(|path| !selection.holds(path));
        self.skipped.retain(|path, _| !selection.holds(path));
    }
}
