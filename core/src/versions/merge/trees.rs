//! Merging trees, path by path.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use bytes::Bytes;

use super::{Merger, Outcome, Result, one_sided};
use crate::{
    cas::Blob,
    effect::Kind,
    hash::Hash,
    pack::{PackWriter, Packs, Role, Sink},
    path::{RelPath, spell},
    text::merge::Merged,
    tree::{Entry, Listing, Node, Selection},
};

/// What one path comes to.
enum Resolved {
    Absent,
    Stored(Node),
    Written(Node, Bytes),
    Conflict(String),
}

fn describe(node: Option<&Node>) -> String {
    match node.map(|node| (&node.kind, node)) {
        None => "(deleted)".into(),
        Some((Kind::Directory, _)) => "(a directory)".into(),
        Some((Kind::Symlink(target), _)) => format!("(a link to {})", spell(target)),
        Some((_, node)) => format!("(a file with mode {:o}: {})", node.mode, node.hash),
    }
}

impl Merger<'_> {
    pub(super) async fn trees(&self, roots: [Hash; 3]) -> Result<Outcome> {
        let packs = Packs::open(self.cx).await?;
        let mut versions: BTreeMap<RelPath, [Option<Node>; 3]> = BTreeMap::new();
        for (side, root) in roots.into_iter().enumerate() {
            for Entry { path, node } in Listing::read(&packs, root, &Selection::default(), 0).await?.entries()
            {
                // A directory's content is merged path by path, so only its mode counts here.
                let node = if node.is_directory() { Node::directory(node.mode) } else { node.clone() };
                versions.entry(path.clone()).or_default()[side] = Some(node);
            }
        }
        let (mut nodes, mut texts, mut conflicts) = (BTreeMap::new(), Vec::new(), BTreeMap::new());
        for (path, sides) in &versions {
            match self.path(&packs, sides.each_ref().map(Option::as_ref)).await? {
                Resolved::Absent => {}
                Resolved::Stored(node) => _ = nodes.insert(path, node),
                Resolved::Written(node, text) => {
                    nodes.insert(path, node);
                    texts.push(text);
                }
                Resolved::Conflict(marked) => _ = conflicts.insert(path, marked),
            }
        }
        // One side may have added a file to a directory that the other removed, or made a file of.
        let kept = Vec::from_iter(nodes.keys().copied());
        for (above, [_, ours, theirs]) in
            kept.iter().flat_map(|path| path.ancestors()).filter_map(|above| versions.get_key_value(above))
        {
            let sides = [ours.as_ref(), theirs.as_ref()];
            let directory = sides.into_iter().flatten().find(|node| node.is_directory());
            if !nodes
                .entry(above)
                .or_insert_with(|| directory.cloned().unwrap_or(Node::directory(0o755)))
                .is_directory()
            {
                conflicts.insert(above, self.conflict(sides.map(describe)).text);
            }
        }
        if !conflicts.is_empty() {
            return Ok(Outcome::Conflicts(
                conflicts.into_iter().map(|(path, marked)| (Some(path.clone()), marked)).collect(),
            ));
        }
        let mut listing =
            Listing::new(nodes.into_iter().map(|(path, node)| Entry { path: path.clone(), node }).collect());
        let written = PackWriter::run(&packs, &self.writing, async |writer| {
            for text in texts {
                writer.put_bytes(Role::Content, text).await?;
            }
            listing.write(writer).await
        });
        Ok(Outcome::Stored(written.await?.0.into()))
    }

    async fn path(&self, packs: &Packs, sides: [Option<&Node>; 3]) -> Result<Resolved> {
        if let Some(node) = one_sided(sides) {
            return Ok(node.cloned().map_or(Resolved::Absent, Resolved::Stored));
        }
        let files @ [base, ours, theirs] = sides.map(|node| node.filter(|node| node.kind == Kind::File));
        let mode = one_sided(files.map(|node| node.map(|node| node.mode))).flatten();
        let (Some(mode), Some(_), Some(_)) = (mode, ours, theirs) else {
            return Ok(Resolved::Conflict(self.conflict([sides[1], sides[2]].map(describe)).text));
        };
        if let Some((size, hash)) =
            one_sided(files.map(|node| node.map(|node| (node.size, node.hash)))).flatten()
        {
            return Ok(Resolved::Stored(Node::file(mode, size, hash)));
        }
        let open = async |node: Option<&Node>| match node {
            Some(node) => Blob::in_packs(packs, node.hash).await.map(Some),
            None => Ok(None),
        };
        Ok(match self.blobs([open(base).await?, open(ours).await?, open(theirs).await?]).await? {
            Merged { text, has_conflicts: true } => Resolved::Conflict(text),
            Merged { text, .. } => {
                Resolved::Written(Node::file(mode, text.len() as u64, Hash::of(text.as_bytes())), text.into())
            }
        })
    }
}
