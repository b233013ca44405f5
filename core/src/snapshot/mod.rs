//! Directories into trees and back. It knows nothing of who keeps a tree, or why.

pub mod diff;
pub mod directory;
pub mod restore;
pub mod save;
pub mod tree;

use alloc::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::{
    directory::{GITIGNORE, Ignore, Rules},
    tree::{Builder, Cursor, Editor, Selection, Totals, TreeError},
};
use crate::{
    engine::{effect::Stamp, error::Error, hash::Hash, limits::GITIGNORE_BYTES, path::RelPath},
    store::pack::Packs,
};

/// A tree, and what is known of how it was taken.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub root: Hash,
    /// All zero if they are not known.
    pub totals: Totals,
    /// `None` if it is not known to stand for a whole directory.
    pub kind: Option<TreeKind>,
    pub rules: Rules,
    /// What was there and could not be taken, so that no restore deletes it.
    pub skipped: BTreeSet<RelPath>,
    /// The files and directories in it that git ignores, and that are kept only to be put back.
    pub ignored: BTreeSet<RelPath>,
    pub saved_at: Option<Timestamp>,
}

/// What the tree stands for, and so what a restore may delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TreeKind {
    Directory,
    /// One file of a directory.
    File,
    /// What a restore replaced. `created` names the list of the paths that it made, each ending in a NUL.
    Undo {
        created: Hash,
    },
}

impl Snapshot {
    /// One of which nothing is known but its hash.
    pub fn of_tree(root: Hash) -> Self {
        Self {
            root,
            totals: Totals::default(),
            kind: None,
            rules: Rules::default(),
            skipped: BTreeSet::new(),
            ignored: BTreeSet::new(),
            saved_at: None,
        }
    }

    /// The same with its totals, for a tree that is trusted not to unfold without end.
    pub async fn counted(packs: &Packs, root: Hash) -> Result<Self, TreeError> {
        let totals = Cursor::new(packs, root, Selection::default(), u64::MAX).count().await?;
        Ok(Self { totals, ..Self::of_tree(root) })
    }

    /// Its tree without the ignored files, but for those that are `asked` for.
    pub(crate) async fn without_ignored(
        &self,
        packs: &Packs,
        asked: &[RelPath],
    ) -> Result<Builder, TreeError> {
        let mut editor = Editor::open(packs, self.root).await?;
        for path in self.ignored.iter().filter(|path| !asked.iter().any(|asked| asked.starts_with(path))) {
            editor.remove(path).await?;
        }
        Ok(editor.into_builder())
    }

    /// For one that does not say which of its files are ignored: they are those that its rules name.
    pub async fn finding_ignored<E: From<TreeError> + From<Error>>(
        mut self,
        packs: &Packs,
    ) -> Result<Self, E> {
        let (mut rules, mut files) =
            (Ignore::new(&self.rules), self.cursor(packs, Selection::default()).collect().await?);
        files.retain(|entry| !entry.node.is_directory());
        for file in files
            .iter()
            .filter(|file| file.path.name() == GITIGNORE && file.node.size <= GITIGNORE_BYTES as u64)
        {
            rules.set_file(file.path.parent(), &packs.read_all(file.node.hash, file.node.size).await?);
        }
        self.ignored =
            files.into_iter().map(|file| file.path).filter(|path| rules.leaves_out(path, false)).collect();
        Ok(self)
    }

    pub fn entry_count(&self) -> u64 {
        self.totals.files.saturating_add(self.totals.directories)
    }

    pub fn cursor(&self, packs: &Packs, selection: Selection) -> Cursor {
        Cursor::new(packs, self.root, selection, self.entry_count())
    }

    /// Whether the file may have been written since the save.
    pub fn is_older_than(&self, file: &Stamp) -> bool {
        self.saved_at.is_none_or(|saved_at| saved_at.as_nanosecond() < file.modified.into())
    }
}
