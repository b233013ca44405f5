//! Dividing the way between two checkpoints among several owners, by checkpoints in between that never were on the disk.

use alloc::{collections::BTreeMap, vec::Vec};

use crate::{
    engine::path::RelPath,
    snapshot::tree::{Difference, Editor, Node},
    store::pack::PackWriter,
    timeline::{
        Checkpoint, Result,
        changes::Comparer,
        log::{Owner, Share},
        model::Stretch,
    },
};

/// What each owner has made of some paths.
pub type Parts = BTreeMap<Owner, Vec<(RelPath, Option<Node>)>>;

pub fn share(owner: Owner, before: Checkpoint, after: Checkpoint, deletes: bool) -> Share {
    let is_uncertain = matches!(owner, Owner::Uncertain(_));
    Share { owner, stretch: Stretch { is_uncertain, ..Stretch::new(before, after) }, deletes, found_files: 0 }
}

pub fn deletes(part: &[(RelPath, Option<Node>)]) -> bool {
    part.iter().any(|(_, node)| node.is_none())
}

/// `directories` are those that came or went with what is in them.
pub async fn split(
    writer: &mut PackWriter<'_>,
    comparer: &mut Comparer,
    [before, after]: [&Checkpoint; 2],
    parts: Parts,
    directories: &[Difference],
) -> Result<Vec<Share>> {
    // What `before` did not see stays unknown until the last share, and what either ignores is never shown.
    let mut coverage = (*comparer.coverage(before).await?).clone();
    let later = comparer.coverage(after).await?;
    coverage.ignored.extend(later.ignored.iter().cloned());
    coverage.data.clone_from(&later.data);
    let coverage = coverage.store(writer).await?;

    let (mut shares, mut reached, mut nodes) = (Vec::new(), before.clone(), BTreeMap::new());
    let mut parts = parts.into_iter().peekable();
    while let Some((owner, part)) = parts.next() {
        let deletes = deletes(&part);
        nodes.extend(part);
        let next = match parts.peek() {
            Some(_) => {
                let mut editor = Editor::open(&comparer.packs, before.root).await?;
                edit(&mut editor, &nodes, directories).await?;
                Checkpoint { root: editor.finish(writer).await?, coverage, head: before.head.clone() }
            }
            None => after.clone(),
        };
        if next.root != reached.root {
            shares.push(share(owner, core::mem::replace(&mut reached, next.clone()), next, deletes));
        }
    }
    Ok(shares)
}

async fn edit(
    editor: &mut Editor,
    nodes: &BTreeMap<RelPath, Option<Node>>,
    directories: &[Difference],
) -> Result<()> {
    // A path sorts before those below it, so a file makes way for a directory of its name.
    for (path, node) in nodes {
        match node {
            Some(node) => editor.put(path, node.clone()).await?,
            None => editor.remove(path).await?,
        }
    }
    for Difference { path, new, .. } in directories.iter().rev() {
        match new {
            Some(node) if editor.get(path).await?.is_some_and(|present| present.is_directory()) => {
                editor.put(path, node.clone()).await?
            }
            None if editor.is_empty_directory(path).await? => editor.remove(path).await?,
            _ => {}
        }
    }
    Ok(())
}
