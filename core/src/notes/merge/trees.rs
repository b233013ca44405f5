//! Merging trees, path by path. Only the directories that both sides changed are read.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use bytes::Bytes;

use super::{Merger, Outcome, Result};
use crate::{
    content::{Blob, text::merge::Merged},
    engine::{
        effect::Kind,
        hash::Hash,
        path::{RelPath, spell},
    },
    snapshot::{
        diff::one_sided,
        tree::{Builder, Entry, Expansion, Node, Row, Selection, SideBySide},
    },
    stash::Provenance,
    store::pack::{PackWriter, Packs, Role, Sink},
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

/// The tree of a directory that both sides still have, and that at most one has changed.
fn settled_tree(row: &Row<3>) -> Option<(u64, Hash)> {
    let trees @ [_, ours, theirs] =
        row.nodes.each_ref().map(|node| node.as_ref().and_then(|node| Some((node.size, node.tree()?))));
    ours.and(theirs).and(one_sided(trees)?)
}

/// What the merged directories hold.
#[derive(Default)]
struct Merging {
    nodes: BTreeMap<RelPath, Node>,
    texts: Vec<Bytes>,
    conflicts: BTreeMap<RelPath, String>,
    /// What ours and theirs have at each path that was entered.
    entered: BTreeMap<RelPath, [Option<Node>; 2]>,
}

impl Merger<'_> {
    pub(super) async fn trees(&self, roots: [Hash; 3]) -> Result<Outcome> {
        let packs = Packs::open(self.cx).await?;
        let mut merging = self.resolve_paths(&packs, roots).await?;
        self.keep_directories(&mut merging);
        let Merging { nodes, texts, conflicts, .. } = merging;
        if !conflicts.is_empty() {
            return Ok(Outcome::Conflicts(
                conflicts.into_iter().map(|(path, marked)| (Some(path), marked)).collect(),
            ));
        }
        let written = PackWriter::run(&packs, &self.writing, async |writer| {
            for text in texts {
                writer.put_bytes(Role::Content, text).await?;
            }
            let mut builder = Builder::default();
            for (path, node) in nodes {
                builder.add(Entry { path, node });
            }
            builder.finish(writer).await
        });
        let root = written.await?.value.root;
        let [ours, theirs] =
            [Provenance::of(self.cx, roots[1]).await?.0, Provenance::of(self.cx, roots[2]).await?.0];
        if let Some((ours, theirs)) = ours.zip(theirs) {
            ours.united(theirs).note(self.cx, &self.writing, root).await?;
        }
        Ok(Outcome::Stored(root.into()))
    }

    async fn resolve_paths(&self, packs: &Packs, roots: [Hash; 3]) -> Result<Merging> {
        let (expansion, mut merging) = (Expansion::new(roots[1], 0), Merging::default());
        let enters = |row: &Row<3>| settled_tree(row).is_none();
        let mut rows = SideBySide::new(packs, roots.map(Some), Selection::default(), expansion, enters);
        while let Some(row) = rows.next().await? {
            let (settled, Row { path, nodes }) = (settled_tree(&row), row);
            // A directory's content is merged apart from it, so only its mode counts here.
            let sides = nodes.map(|node| {
                node.map(|node| if node.is_directory() { Node::directory(node.mode) } else { node })
            });
            match self.path(packs, sides.each_ref().map(Option::as_ref)).await? {
                Resolved::Absent => {}
                Resolved::Stored(node) => {
                    let (size, hash) = settled.unwrap_or((node.size, node.hash));
                    merging.nodes.insert(path.clone(), Node { size, hash, ..node });
                }
                Resolved::Written(node, text) => {
                    merging.nodes.insert(path.clone(), node);
                    merging.texts.push(text);
                }
                Resolved::Conflict(marked) => _ = merging.conflicts.insert(path.clone(), marked),
            }
            if settled.is_none() && sides.iter().flatten().any(Node::is_directory) {
                let [_, ours, theirs] = sides;
                merging.entered.insert(path, [ours, theirs]);
            }
        }
        Ok(merging)
    }

    /// One side may have added a file to a directory that the other removed, or made a file of.
    fn keep_directories(&self, Merging { nodes, conflicts, entered, .. }: &mut Merging) {
        for (directory, sides) in entered.iter().rev() {
            let first_entry = nodes.range(directory.child([0])..).next();
            if !first_entry.is_some_and(|(path, _)| path.starts_with(directory)) {
                continue;
            }
            let own = sides.iter().flatten().find(|node| node.is_directory());
            let node =
                nodes.entry(directory.clone()).or_insert(own.cloned().unwrap_or(Node::directory(0o755)));
            if !node.is_directory() {
                conflicts.insert(
                    directory.clone(),
                    self.conflict(sides.each_ref().map(|node| describe(node.as_ref()))).text,
                );
            }
        }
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
            Merged { text, has_conflicts: true, .. } => Resolved::Conflict(text),
            Merged { text, .. } => {
                Resolved::Written(Node::file(mode, text.len() as u64, Hash::of(text.as_bytes())), text.into())
            }
        })
    }
}
