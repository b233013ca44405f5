//! What a restore is to bring about, in the target's own spelling of each path.

use alloc::{borrow::Cow, collections::BTreeSet, vec::Vec};

use super::{
    Mismatch, Restore,
    spelling::{Aliases, Spellings, find_aliases},
};
use crate::{
    effect::Kind,
    files::{self, Found, Walked, Want, is_in_git},
    limits::TREE_BYTES,
    pack::Packs,
    path::RelPath,
    stash::{Result, Scope},
    task::Context,
    tree::{Entry, Listing, Selection},
};

pub struct Goal<'a> {
    pub listing: Cow<'a, Listing>,
    pub selection: Selection,
    /// Of an undo stash: the paths that the restore to be undone created.
    created: Option<BTreeSet<RelPath>>,
    /// Nothing at or below these is deleted.
    kept: Vec<RelPath>,
    deletes: bool,
    /// The way back to the stash's spelling.
    pub as_saved: Spellings,
}

impl<'a> Goal<'a> {
    pub async fn new(packs: &Packs, restore: &Restore, stored: &'a Listing) -> Result<Self> {
        let Restore { origin, selection, .. } = restore;
        let created = match origin.scope {
            Scope::Undo { created } => {
                Some(super::undo::decode_paths(&packs.read_all(created, TREE_BYTES as u64).await?))
            }
            Scope::Directory | Scope::File => None,
        };
        Ok(Self {
            listing: Cow::Borrowed(stored),
            selection: selection.clone(),
            created,
            kept: origin.skipped.clone(),
            deletes: restore.deletes && origin.scope == Scope::Directory,
            as_saved: Spellings::default(),
        })
    }

    /// Walks the part of the target that the restore is about. Also returns the paths that can have no place there.
    pub async fn survey(&mut self, cx: &Context, restore: &Restore) -> Result<(Walked, Vec<Mismatch>)> {
        let Restore { origin, target, .. } = restore;
        if target.stat.is_none() {
            return Ok((Walked::nothing(&origin.rules), Vec::new()));
        }
        // A directory with another spelling is entered only once that is known, and may hold more of them.
        loop {
            let above_created =
                BTreeSet::from_iter(self.created.iter().flatten().flat_map(RelPath::ancestors));
            let want = |path: &RelPath| self.want(path, &above_created);
            let walked = files::walk(cx, &target.place, &origin.rules, want).await?;
            let Aliases { in_target, collisions, contested } =
                find_aliases(cx, &target.place, &self.listing, &walked).await?;
            if in_target.is_empty() {
                // `a/file` may be the stash's `A/file`, which cannot be written back.
                self.kept.extend(contested);
                return Ok((walked, collisions));
            }
            self.respell(&in_target);
        }
    }

    fn want(&self, path: &RelPath, above_created: &BTreeSet<&[u8]>) -> Want {
        if !self.selection.touches(path) {
            Want::Never
        } else if self.names(path) || above_created.contains(path.as_bytes()) {
            Want::Always
        } else if self.created.is_none() && !is_in_git(path) && (self.deletes || self.displaces(path)) {
            Want::UnlessIgnored
        } else {
            Want::Never
        }
    }

    /// Whether `path` is to be there, or is to go because it was created by the restore to be undone.
    pub fn names(&self, path: &RelPath) -> bool {
        self.listing.get(path.as_bytes()).is_some()
            || self.created.as_ref().is_some_and(|created| created.contains(path))
    }

    /// Whether a file or link is to take the place of a directory above `path`.
    fn displaces(&self, path: &RelPath) -> bool {
        path.ancestors().any(|above| self.listing.get(above).is_some_and(|node| !node.is_directory()))
    }

    /// Whether something that the stash lacks is to go, unless an ignore rule spares it.
    pub fn is_extra(&self, found: &Found) -> bool {
        let is_asked = match &self.created {
            Some(created) => created.contains(&found.path),
            None => !is_in_git(&found.path) && !found.is_ignored,
        };
        let is_kept = self.kept.iter().any(|kept| found.path.starts_with(kept));
        is_asked && !is_kept && self.selection.holds(&found.path) && found.stat.kind != Kind::Special
    }

    fn respell(&mut self, in_target: &Spellings) {
        let entry =
            |Entry { path, node }: &Entry| Entry { path: in_target.respell(path), node: node.clone() };
        self.listing = Cow::Owned(Listing::new(self.listing.entries().iter().map(entry).collect()));
        for path in self.selection.0.iter_mut().chain(&mut self.kept) {
            *path = in_target.respell(path);
        }
        if let Some(created) = &mut self.created {
            *created = created.iter().map(|path| in_target.respell(path)).collect();
        }
        self.as_saved.add_inverse(in_target);
    }
}
