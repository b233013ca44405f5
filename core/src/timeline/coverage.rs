//! How a checkpoint was taken, and so what its tree says nothing about.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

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
        directory::{Rules, SkipReason, Skipped},
        tree::{Builder, Editor, Selection, TreeError},
    },
    store::pack::{PackWriter, Packs, Role, Sink},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Coverage {
    pub rules: Rules,
    /// The files in the tree that git ignores.
    pub ignored: BTreeSet<RelPath>,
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
    OverQuota,
}

impl Coverage {
    pub async fn read(packs: &Packs, hash: Hash) -> Result<Self> {
        serde_json::from_slice(&packs.read_all(hash, TREE_BYTES as u64).await?)
            .map_err(|_| Error::Damaged(hash))
    }

    pub async fn store(&self, writer: &mut PackWriter<'_>) -> IoResult<Hash> {
        writer.put_bytes(Role::Structure, json::to_string(self).into()).await
    }

    /// What was left out at or above `path`, if anything was.
    pub fn blind_spot(&self, path: &RelPath) -> Option<&RelPath> {
        let skipped = || path.ancestors_and_self().find_map(|at| Some(self.skipped.get_key_value(at)?.0));
        covering(&self.omitted, path).or_else(skipped)
    }

    pub fn list_skipped(&self) -> Vec<Skipped> {
        self.skipped
            .iter()
            .map(|(path, Skip(reason))| Skipped { path: path.clone(), reason: *reason })
            .collect()
    }

    /// The tree of a checkpoint without the files that git ignores, but for those that are `asked` for.
    pub async fn without_ignored(
        &self,
        packs: &Packs,
        root: Hash,
        asked: &[RelPath],
    ) -> core::result::Result<Builder, TreeError> {
        let mut editor = Editor::open(packs, root).await?;
        for path in self.ignored.iter().filter(|path| !asked.iter().any(|asked| asked.starts_with(path))) {
            editor.remove(path).await?;
        }
        Ok(editor.into_builder())
    }

    /// Forgets what it says of paths that are about to be looked at again.
    pub fn forget(&mut self, selection: &Selection) {
        self.ignored.retain(|path| !selection.holds(path));
        self.omitted.retain(|path| !selection.holds(path));
        self.skipped.retain(|path, _| !selection.holds(path));
    }
}
