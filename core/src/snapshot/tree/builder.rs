//! Writing a tree from a stream of entries, with one directory in memory for each depth.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Entry, Node, node};
use crate::{
    engine::{effect::IoResult, hash::Hash, limits::KIB, path::RelPath, task::Context},
    store::pack::{Role, Sink},
};

/// Finished trees wait until they are this many bytes, and are then stored in the order of their paths.
const BATCH_BYTES: usize = 256 * KIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// Symlinks among them.
    pub files: u64,
    pub directories: u64,
    pub bytes: u64,
}

impl Totals {
    pub fn add(&mut self, node: &Node) {
        if node.is_directory() {
            self.directories += 1;
        } else {
            self.files += 1;
            self.bytes = self.bytes.saturating_add(node.size);
        }
    }
}

pub struct Built {
    pub root: Hash,
    /// The entries of the root.
    pub top: Vec<Entry>,
    /// Of the entries that were added.
    pub totals: Totals,
}

#[derive(Default)]
struct OpenDirectory {
    path: RelPath,
    entries: Vec<Entry>,
}

#[derive(Default)]
pub struct Builder {
    root: OpenDirectory,
    /// From the root's child down to the directory of the last entry.
    below: Vec<OpenDirectory>,
    finished: Vec<(RelPath, Hash, Bytes)>,
    finished_bytes: usize,
    totals: Totals,
}

impl Builder {
    /// Entries ascend by path, and the directories above each have been added. A directory that is given with its
    /// hash keeps it, unless entries of it follow.
    pub fn add(&mut self, entry: Entry) {
        let parent = entry.path.split().0;
        while self.below.last().is_some_and(|open| !entry.path.starts_with(&open.path)) {
            self.close_deepest();
        }
        if self.deepest().path.as_bytes() != parent {
            self.below.push(OpenDirectory { path: entry.path.parent(), entries: Vec::new() });
        }
        self.totals.add(&entry.node);
        self.deepest().entries.push(entry);
    }

    /// Takes back a directory, at the point in the stream where its entries would have come.
    pub fn remove_directory(&mut self, path: &RelPath) {
        while self.below.last().is_some_and(|open| !path.starts_with(&open.path)) {
            self.close_deepest();
        }
        let siblings = &mut self.deepest().entries;
        if let Some(at) = siblings.iter().rposition(|entry| entry.path == *path) {
            siblings.remove(at);
        }
        self.totals.directories -= 1;
    }

    /// Call it now and then, so that finished trees do not pile up.
    pub async fn store_finished(&mut self, sink: &mut impl Sink) -> IoResult<()> {
        if self.finished_bytes >= sink.packs().cx.tuning().batch(BATCH_BYTES) {
            self.store_all(sink).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self, sink: &mut impl Sink) -> IoResult<Built> {
        let built = self.close_all();
        self.store_all(sink).await.map(|()| built)
    }

    /// Returns the root, and stores nothing. Only this engine can read the new trees, and only for a while.
    pub fn finish_unstored(mut self, cx: &Context) -> Hash {
        let root = self.close_all().root;
        cx.caches()
            .unstored_trees
            .add(self.finished.into_iter().map(|(_, hash, tree)| (hash, tree)).collect());
        root
    }

    fn deepest(&mut self) -> &mut OpenDirectory {
        self.below.last_mut().unwrap_or(&mut self.root)
    }

    fn close_all(&mut self) -> Built {
        while !self.below.is_empty() {
            self.close_deepest();
        }
        let mut root = core::mem::take(&mut self.root);
        Built { root: self.encode(&mut root).1, top: root.entries, totals: self.totals }
    }

    fn close_deepest(&mut self) {
        let Some(mut directory) = self.below.pop() else { return };
        let (size, hash) = self.encode(&mut directory);
        let siblings = &mut self.deepest().entries;
        let own = siblings.iter_mut().rfind(|entry| entry.path == directory.path);
        let node = &mut own.expect("a directory is added before its entries").node;
        (node.size, node.hash) = (size, hash);
    }

    fn encode(&mut self, directory: &mut OpenDirectory) -> (u64, Hash) {
        for Entry { path, node } in directory.entries.iter_mut().filter(|entry| entry.node.lacks_tree()) {
            (node.size, node.hash) = self.keep(path.clone(), node::encode([]));
        }
        self.keep(directory.path.clone(), node::encode(&directory.entries))
    }

    fn keep(&mut self, path: RelPath, tree: Vec<u8>) -> (u64, Hash) {
        let (size, hash) = (tree.len(), Hash::of(&tree));
        self.finished_bytes += size;
        self.finished.push((path, hash, tree.into()));
        (size as u64, hash)
    }

    async fn store_all(&mut self, sink: &mut impl Sink) -> IoResult<()> {
        self.finished_bytes = 0;
        self.finished.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        while let Some((_, hash, tree)) = self.finished.pop() {
            sink.put_hashed(Role::Structure, hash, tree).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A path that ends in a slash is a directory.
    fn builder_of(paths: &[&str]) -> Builder {
        let mut builder = Builder::default();
        for path in paths {
            let node = if path.ends_with('/') { Node::directory(0o755) } else { Node::symlink(b"x".into()) };
            builder.add(Entry { path: RelPath::from_spelling(path).unwrap(), node });
        }
        builder
    }

    #[test]
    fn a_directory_has_the_hash_that_it_would_have_as_a_root() {
        let built = builder_of(&["a/", "a-b/", "a-b/x", "a.c", "a/y", "a/z/", "empty/"]).close_all();
        let root_of = |paths| builder_of(paths).close_all().root;
        let trees = Vec::from_iter(built.top.iter().filter_map(|entry| entry.node.tree()));
        assert_eq!(trees, [root_of(&["y", "z/"]), root_of(&["x"]), root_of(&[])]);
        assert_eq!(built.totals, Totals { files: 3, directories: 4, bytes: 3 });
    }

    #[test]
    fn a_directory_that_is_taken_back_leaves_no_trace() {
        let mut builder = builder_of(&["d/", "d/a/", "d/a-b/", "d/a-b/x"]);
        builder.remove_directory(&RelPath::from_spelling("d/a").unwrap());
        let (built, expected) = (builder.close_all(), builder_of(&["d/", "d/a-b/", "d/a-b/x"]).close_all());
        assert_eq!((built.root, built.totals), (expected.root, expected.totals));
    }
}
