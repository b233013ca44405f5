//! The ignore rules that protect a file from `delete`, beside those that the walk has applied.

use alloc::{collections::BTreeSet, vec::Vec};

use super::Restore;
use crate::{
    effect::Kind,
    files::{Found, GITIGNORE, GITIGNORE_BYTES, Ignore, Rules, Walked},
    pack::Packs,
    path::RelPath,
    stash::Result,
    tree::{self, Listing, Node},
};

/// What any of these leaves out is spared: the rules now, after the restore, and as they were saved.
pub async fn rules(
    packs: &Packs,
    Restore { origin, target, selection, .. }: &Restore,
    stored: &Listing,
    walked: &Walked,
    is_extra: impl Fn(&Found) -> bool,
) -> Result<Vec<Ignore>> {
    if !origin.rules.gitignore || !walked.found.iter().any(&is_extra) {
        return Ok(Vec::new());
    }
    let after = rules_after(packs, stored, walked, is_extra).await?;
    // The stash's files above the chosen paths are not restored, but the save obeyed them.
    let mut saved = after.clone();
    for above in BTreeSet::from_iter(selection.0.iter().flat_map(|path| path.ancestors().chain([&[][..]]))) {
        let path = RelPath::new(above).unwrap_or_default().child(GITIGNORE);
        learn(packs, &mut saved, &path, tree::find(packs, origin.root, &path).await?.as_ref()).await?;
    }
    let outside = Rules::new(&packs.cx, target, true, Vec::new()).await?;
    Ok(Vec::from([walked.ignore.inheriting(&outside), after.inheriting(&outside), after, saved]))
}

/// The rules once the stash's `.gitignore` files are back and the extra ones are gone.
async fn rules_after(
    packs: &Packs,
    stored: &Listing,
    walked: &Walked,
    is_extra: impl Fn(&Found) -> bool,
) -> Result<Ignore> {
    let mut after = walked.ignore.clone();
    for entry in stored.entries().iter().filter(|entry| entry.path.name() == GITIGNORE) {
        learn(packs, &mut after, &entry.path, Some(&entry.node)).await?;
    }
    for directory in walked.ignore.directories() {
        let path = directory.child(GITIGNORE);
        let is_extra =
            stored.get(path.as_bytes()).is_none() && walked.get(path.as_bytes()).is_some_and(&is_extra);
        if is_extra && !after.leaves_out(&path, false) {
            after.remove_file(directory);
        }
    }
    Ok(after)
}

/// Takes what the stash has at `path` as that directory's `.gitignore`.
async fn learn(packs: &Packs, ignore: &mut Ignore, path: &RelPath, node: Option<&Node>) -> Result<()> {
    match node.filter(|node| node.kind == Kind::File) {
        Some(node) => {
            ignore.set_file(path.parent(), &packs.read_all(node.hash, GITIGNORE_BYTES as u64).await?)
        }
        None => ignore.remove_file(&path.parent()),
    }
    Ok(())
}
