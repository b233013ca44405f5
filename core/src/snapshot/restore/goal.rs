//! The tree to restore, and which entries of the target the restore is about.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Restore, Result};
use crate::{
    engine::{hash::Hash, limits::TREE_BYTES, path::RelPath},
    snapshot::{
        directory::{Extra, Rules, Want, is_in_git},
        scope::Scope,
    },
    store::pack::Packs,
};

/// A tree, and what is known of how it was saved.
pub struct Origin {
    pub root: Hash,
    pub vouched_entries: u64,
    /// `None` if it is not known to stand for a whole directory.
    pub scope: Option<Scope>,
    pub rules: Rules,
    pub skipped: Vec<RelPath>,
}

/// What is to become of the entries that the tree lacks. Its paths are in the stash's spelling.
pub enum Extras {
    /// Only those go that are in the way of a file.
    Stay,
    Go,
    /// Of an undo stash: those go that the restore to be undone created.
    GoIfCreated {
        created: BTreeSet<RelPath>,
        above: BTreeSet<RelPath>,
    },
}

impl Extras {
    pub async fn of(packs: &Packs, restore: &Restore) -> Result<Self> {
        Ok(match restore.origin.scope {
            Some(Scope::Undo { created }) => {
                let created =
                    super::displaced::decode_paths(&packs.read_all(created, TREE_BYTES as u64).await?);
                Self::GoIfCreated { above: directories_above(&created), created }
            }
            Some(Scope::Directory) if restore.deletes => Self::Go,
            Some(Scope::Directory | Scope::File) | None => Self::Stay,
        })
    }

    pub fn want(&self, Extra { path, is_displaced }: Extra) -> Want {
        match self {
            Self::GoIfCreated { created, above } if created.contains(path) || above.contains(path) => {
                Want::Always
            }
            Self::Go if !is_in_git(path) => Want::UnlessIgnored,
            Self::Stay if is_displaced && !is_in_git(path) => Want::UnlessIgnored,
            _ => Want::Never,
        }
    }

    pub fn created(&self) -> impl Iterator<Item = &RelPath> {
        let created = if let Self::GoIfCreated { created, .. } = self { Some(created) } else { None };
        created.into_iter().flatten()
    }

    /// Whether an entry that was wanted is to go, and was not merely on the way to one that is.
    pub fn includes(&self, path: &RelPath) -> bool {
        match self {
            Self::GoIfCreated { created, .. } => created.contains(path),
            Self::Stay | Self::Go => true,
        }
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
