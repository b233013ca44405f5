//! The tree to restore, and which entries of the target the restore is about.

use alloc::collections::BTreeSet;

use super::{Restore, Result};
use crate::{
    engine::{limits::TREE_BYTES, path::RelPath},
    snapshot::{
        TreeKind,
        directory::{Want, is_in_git},
    },
    store::pack::Packs,
};

/// What is to become of the entries that the tree lacks. Its paths are in the stash's spelling.
pub enum Extras {
    /// Only those go that are in the way of a file. If the restore can change what is ignored, the rest are looked at too.
    Stay {
        looks_at_all: bool,
    },
    Go,
    /// Of an undo stash: those go that the restore to be undone created.
    GoIfCreated {
        created: BTreeSet<RelPath>,
        above: BTreeSet<RelPath>,
    },
}

impl Extras {
    pub async fn of(packs: &Packs, restore: &Restore) -> Result<Self> {
        Ok(match restore.snapshot.kind {
            Some(TreeKind::Undo { created }) => {
                let created =
                    super::displaced::decode_paths(&packs.read_all(created, TREE_BYTES as u64).await?);
                Self::GoIfCreated { above: directories_above(&created), created }
            }
            Some(TreeKind::Directory) if restore.deletes => Self::Go,
            Some(TreeKind::Directory) => Self::Stay { looks_at_all: restore.snapshot.rules.gitignore },
            Some(TreeKind::File) | None => Self::Stay { looks_at_all: false },
        })
    }

    pub fn want(&self, path: &RelPath, is_displaced: bool) -> Want {
        match self {
            Self::GoIfCreated { created, above } if created.contains(path) || above.contains(path) => {
                Want::Always
            }
            Self::Go if !is_in_git(path) => Want::UnlessIgnored,
            Self::Stay { looks_at_all } if (is_displaced || *looks_at_all) && !is_in_git(path) => {
                Want::UnlessIgnored
            }
            _ => Want::Never,
        }
    }

    pub fn created(&self) -> impl Iterator<Item = &RelPath> {
        let created = if let Self::GoIfCreated { created, .. } = self { Some(created) } else { None };
        created.into_iter().flatten()
    }
}

pub fn directories_above<'a>(paths: impl IntoIterator<Item = &'a RelPath>) -> BTreeSet<RelPath> {
    let mut directories = BTreeSet::<RelPath>::new();
    for path in paths {
        for above in path.ancestors().rev() {
            if directories.contains(above) {
                break;
            }
            directories.insert(RelPath::default().child(above));
        }
    }
    directories
}
