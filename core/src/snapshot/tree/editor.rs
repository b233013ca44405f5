//! Changing a few paths of a tree. Only the directories above them are read and written.

use alloc::{collections::BTreeMap, vec::Vec};

use super::{Builder, Entry, Node, TreeError, read_tree};
use crate::{
    engine::{effect::IoResult, hash::Hash, path::RelPath},
    store::pack::{Packs, Sink},
};

type Result<T> = core::result::Result<T, TreeError>;

const NEW_DIRECTORY_MODE: u16 = 0o755;

pub struct Editor {
    packs: Packs,
    /// The entries of the root, and of each directory that has been opened. Those lack their trees.
    nodes: BTreeMap<RelPath, Node>,
}

impl Editor {
    pub fn empty(packs: &Packs) -> Self {
        Self { packs: packs.clone(), nodes: BTreeMap::new() }
    }

    pub async fn open(packs: &Packs, root: Hash) -> Result<Self> {
        let mut editor = Self::empty(packs);
        editor.read(&RelPath::default(), root).await.map(|()| editor)
    }

    async fn read(&mut self, directory: &RelPath, tree: Hash) -> Result<()> {
        let entries = read_tree(&self.packs, directory, tree).await?;
        self.nodes.extend(entries.into_iter().map(|Entry { path, node }| (path, node)));
        Ok(())
    }

    async fn enter(&mut self, directory: &[u8]) -> Result<()> {
        let Some(node) =
            self.nodes.get_mut(directory).filter(|node| node.is_directory() && !node.lacks_tree())
        else {
            return Ok(());
        };
        let tree = core::mem::replace(node, Node::directory(node.mode)).hash;
        self.read(&RelPath::default().child(directory), tree).await
    }

    /// As far as they have been read.
    fn below<'a>(&'a self, directory: &'a RelPath) -> impl Iterator<Item = (&'a RelPath, &'a Node)> {
        self.nodes.range(directory.child([0])..).take_while(|(path, _)| path.starts_with(directory))
    }

    pub async fn get(&mut self, path: &RelPath) -> Result<Option<Node>> {
        for above in path.ancestors() {
            self.enter(above).await?;
        }
        Ok(self.nodes.get(path).cloned())
    }

    /// The paths of a directory's entries.
    pub async fn entries(&mut self, directory: &RelPath) -> Result<Vec<RelPath>> {
        self.get(directory).await?;
        self.enter(directory.as_bytes()).await?;
        let paths = self.below(directory).map(|(path, _)| path);
        Ok(paths.filter(|path| path.split().0 == directory.as_bytes()).cloned().collect())
    }

    pub async fn is_empty_directory(&mut self, path: &RelPath) -> Result<bool> {
        let is_directory = self.get(path).await?.is_some_and(|node| node.is_directory());
        self.enter(path.as_bytes()).await?;
        Ok(is_directory && self.below(path).next().is_none())
    }

    /// Whether a file or link lies anywhere below `path`.
    pub async fn holds_files(&mut self, path: &RelPath) -> Result<bool> {
        self.get(path).await?;
        let mut unopened = Vec::from([path.clone()]);
        while let Some(directory) = unopened.pop() {
            self.enter(directory.as_bytes()).await?;
            for (path, node) in self.below(&directory) {
                if !node.is_directory() {
                    return Ok(true);
                }
                if !node.lacks_tree() {
                    unopened.push(path.clone());
                }
            }
        }
        Ok(false)
    }

    /// The file or link that stands where a directory above `path` would have to be.
    pub async fn file_above(&mut self, path: &RelPath) -> Result<Option<RelPath>> {
        self.get(path).await?;
        let nearest = path.ancestors().rev().find_map(|above| self.nodes.get_key_value(above));
        Ok(nearest.filter(|(_, node)| !node.is_directory()).map(|(path, _)| path.clone()))
    }

    /// With all below it.
    pub async fn remove(&mut self, path: &RelPath) -> Result<()> {
        self.get(path).await?;
        for below in Vec::from_iter(self.below(path).map(|(path, _)| path.clone())) {
            self.nodes.remove(&below);
        }
        self.nodes.remove(path);
        Ok(())
    }

    /// It replaces what is in the way, and makes the directories above. Of a directory only the mode counts: one that
    /// is there keeps its entries, and a new one is empty.
    pub async fn put(&mut self, path: &RelPath, node: Node) -> Result<()> {
        let old = self.get(path).await?;
        for above in path.ancestors() {
            if !self.nodes.get(above).is_some_and(Node::is_directory) {
                self.nodes.insert(RelPath::default().child(above), Node::directory(NEW_DIRECTORY_MODE));
            }
        }
        let node = match old.filter(Node::is_directory) {
            Some(old) if node.is_directory() => Node { mode: node.mode, ..old },
            None if node.is_directory() => Node::directory(node.mode),
            _ => self.remove(path).await.map(|()| node)?,
        };
        self.nodes.insert(path.clone(), node);
        Ok(())
    }

    /// Returns the new root.
    pub async fn finish(self, sink: &mut impl Sink) -> IoResult<Hash> {
        Ok(self.into_builder().finish(sink).await?.root)
    }

    pub fn into_builder(self) -> Builder {
        let mut builder = Builder::default();
        for (path, node) in self.nodes {
            builder.add(Entry { path, node });
        }
        builder
    }
}
