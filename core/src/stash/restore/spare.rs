//! The ignore rules that protect a file from `delete`, beside those that the walk has applied.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Restore, goal::Goal, spelling::Spellings};
use crate::{
    effect::Kind,
    files::{Found, GITIGNORE, GITIGNORE_BYTES, Ignore, Rules, Walked},
    pack::Packs,
    path::RelPath,
    stash::Result,
    tree::{self, Listing, Node},
};

/// What any of these rules leaves out is spared.
#[derive(Default)]
pub struct Spared {
    /// As they are now, will be after the restore, and were at the save.
    rules: Vec<Ignore>,
    /// The stash's own, which name paths in the stash's spelling. Only where the target has another.
    in_saved_spelling: Option<Ignore>,
}

impl Spared {
    pub async fn learn(
        packs: &Packs,
        restore: &Restore,
        stored: &Listing,
        goal: &Goal<'_>,
        walked: &Walked,
    ) -> Result<Self> {
        let (Restore { origin, target, .. }, mut spared) = (restore, Self::default());
        if !walked.found.iter().any(|found| goal.is_extra(found)) {
            return Ok(spared);
        }
        if !goal.as_saved.is_empty() {
            let mut saved = Ignore::new(&origin.rules);
            learn_all(packs, &mut saved, stored).await?;
            learn_above_selection(packs, &mut saved, restore).await?;
            spared.in_saved_spelling = Some(saved);
        }
        if origin.rules.gitignore {
            let after = rules_after(packs, goal, walked).await?;
            let mut saved = after.clone();
            learn_above_selection(packs, &mut saved, restore).await?;
            let outside = Rules::new(&packs.cx, target, true, Vec::new()).await?;
            spared.rules =
                Vec::from([walked.ignore.inheriting(&outside), after.inheriting(&outside), after, saved]);
        }
        Ok(spared)
    }

    pub fn covers(&self, Found { path, stat, .. }: &Found, as_saved: &Spellings) -> bool {
        let is_directory = stat.kind == Kind::Directory;
        self.rules.iter().any(|rules| rules.leaves_out(path, is_directory))
            || self
                .in_saved_spelling
                .iter()
                .any(|rules| rules.leaves_out(&as_saved.respell(path), is_directory))
    }
}

/// The rules once the stash's `.gitignore` files are back and the extra ones are gone.
async fn rules_after(packs: &Packs, goal: &Goal<'_>, walked: &Walked) -> Result<Ignore> {
    let mut after = walked.ignore.clone();
    learn_all(packs, &mut after, &goal.listing).await?;
    for directory in walked.ignore.directories() {
        let path = directory.child(GITIGNORE);
        let is_extra = goal.listing.get(path.as_bytes()).is_none()
            && walked.get(path.as_bytes()).is_some_and(|found| goal.is_extra(found));
        if is_extra && !after.leaves_out(&path, false) {
            after.remove_file(directory);
        }
    }
    Ok(after)
}

async fn learn_all(packs: &Packs, ignore: &mut Ignore, listing: &Listing) -> Result<()> {
    for entry in listing.entries().iter().filter(|entry| entry.path.name() == GITIGNORE) {
        learn(packs, ignore, &entry.path, Some(&entry.node)).await?;
    }
    Ok(())
}

/// The stash's files above the chosen paths are not restored, but the save obeyed them.
async fn learn_above_selection(packs: &Packs, ignore: &mut Ignore, restore: &Restore) -> Result<()> {
    let Restore { origin, selection, .. } = restore;
    for above in BTreeSet::from_iter(selection.0.iter().flat_map(|path| path.ancestors().chain([&[][..]]))) {
        let path = RelPath::new(above).unwrap_or_default().child(GITIGNORE);
        learn(packs, ignore, &path, tree::find(packs, origin.root, &path).await?.as_ref()).await?;
    }
    Ok(())
}

/// Takes what the stash has at `path` as that directory's `.gitignore`.
async fn learn(packs: &Packs, ignore: &mut Ignore, path: &RelPath, node: Option<&Node>) -> Result<()> {
    match node.filter(|node| node.kind == Kind::File && ignore.honours_gitignore) {
        Some(node) => {
            ignore.set_file(path.parent(), &packs.read_all(node.hash, GITIGNORE_BYTES as u64).await?)
        }
        None => ignore.remove_file(&path.parent()),
    }
    Ok(())
}
