//! The part of a tree that a call is limited to.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{TreeError, find_as_typed};
use crate::{
    engine::{hash::Hash, path::RelPath},
    store::pack::Packs,
};

/// Files and directories. None means all.
#[derive(Clone, Debug, Default)]
pub struct Selection(pub Vec<RelPath>);

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.0.is_empty() || self.0.iter().any(RelPath::is_empty)
    }

    pub fn holds(&self, path: &RelPath) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| path.starts_with(chosen))
    }

    /// Whether `path` is selected, or is on the way to something that is.
    pub fn touches(&self, path: &RelPath) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| path.overlaps(chosen))
    }
}

/// The selected paths that a stream has not come by. One that is left at the end is a typing mistake.
pub struct Unmet(BTreeSet<RelPath>);

impl Unmet {
    pub fn new(selection: &Selection) -> Self {
        Self(selection.0.iter().filter(|path| !path.is_empty()).cloned().collect())
    }

    pub fn meet(&mut self, path: &RelPath) {
        self.0.remove(path);
    }

    pub fn meet_all_in(&mut self, directory: &RelPath) {
        self.0.retain(|path| !path.starts_with(directory));
    }

    /// `root` is the tree in which they were meant to be.
    pub async fn finish(mut self, packs: &Packs, root: Hash) -> Result<(), TreeError> {
        let Some(typed) = self.0.pop_first() else { return Ok(()) };
        Err(match find_as_typed(packs, root, &typed).await? {
            Some((entry, rest)) if rest.is_empty() && entry.path != typed => {
                TreeError::SpeltOtherwise { typed, stored: entry.path }
            }
            _ => TreeError::NoSuchPath(typed),
        })
    }
}
