//! A whole tree as one sorted list of paths, and the way there and back.

use alloc::{collections::BTreeMap, vec::Vec};

use bytes::Bytes;
use displaydoc::Display;

use super::node::{self, Entry, Node, is_tree};
use crate::{
    effect::{IoError, IoResult},
    error::{Error, ErrorKind, STORE_FAILED, wraps},
    hash::Hash,
    limits::{MIB, TREE_BYTES},
    pack::{Chunks, Content, HashSet, PackWriter, Packs, Role, Sink, Wanted},
    path::RelPath,
};

#[derive(Debug, Display)]
pub enum TreeError {
    #[displaydoc("cannot read the directory {path:?} of the stash: {cause}")]
    Unreadable { path: RelPath, cause: Error },
    #[displaydoc(
        "{0} is not a directory tree; give a stash's `content_hash`, or a revision whose snapshot is one"
    )]
    NotATree(Hash),
    #[displaydoc("tree {0} repeats its directories far more often than a real one does, and is refused")]
    Explodes(Hash),
    #[displaydoc("{STORE_FAILED}: {0}")]
    Io(IoError),
}

wraps!(TreeError: Io(IoError));

impl TreeError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unreadable { cause, .. } => cause.kind(),
            Self::Io(cause) => cause.into(),
            Self::NotATree(_) | Self::Explodes(_) => ErrorKind::Invalid,
        }
    }
}

/// A few crafted trees can name 2^60 paths. A listing may be this much larger than its distinct trees.
const EXPANSION: usize = 64;
const FREE_LISTING_BYTES: usize = 64 * MIB;

/// The files and directories that a call is limited to. None means all.
#[derive(Clone, Debug, Default)]
pub struct Selection(pub Vec<RelPath>);

impl Selection {
    pub fn holds(&self, path: &RelPath) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| path.starts_with(chosen))
    }

    /// Whether `path` is selected, or is on the way to something that is.
    pub fn touches(&self, path: &RelPath) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| path.overlaps(chosen))
    }
}

/// Files, links and directories in ascending order of path, so each comes after its directory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listing(Vec<Entry>);

impl Listing {
    pub fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Self(entries)
    }

    pub fn entries(&self) -> &[Entry] {
        &self.0
    }

    /// All but the directories.
    pub fn files(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.0.iter().filter(|entry| !entry.node.is_directory())
    }

    pub fn get(&self, path: &[u8]) -> Option<&Node> {
        self.0.binary_search_by(|entry| entry.path.as_bytes().cmp(path)).ok().map(|at| &self.0[at].node)
    }

    /// What a tree lists of `selection`. It may have `vouched` entries however repetitive it is.
    pub async fn read(
        packs: &Packs,
        root: Hash,
        selection: &Selection,
        vouched: u64,
    ) -> Result<Self, TreeError> {
        let (mut entries, mut distinct) = (Vec::new(), HashSet::default());
        let (mut spent, mut allowed) = (0, FREE_LISTING_BYTES);
        let mut level = Vec::from([Wanted { hash: root, size: 0, note: (RelPath::default(), root) }]);
        while !level.is_empty() {
            let mut trees = packs.stream_unordered(core::mem::take(&mut level));
            while let Some(((directory, hash), fetched)) = trees.next().await? {
                let content = fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash));
                let (children, size) = children(packs, &directory, hash, content).await?;
                allowed += if distinct.insert(hash) { size * EXPANSION } else { 0 };
                for entry in children.into_iter().filter(|entry| selection.touches(&entry.path)) {
                    let Entry { path, node } = &entry;
                    spent += size_of::<Entry>() + path.as_bytes().len();
                    if node.is_directory() {
                        level.push(Wanted {
                            hash: node.hash,
                            size: node.size,
                            note: (path.clone(), node.hash),
                        });
                    }
                    entries.push(entry);
                }
                if spent > allowed && entries.len() as u64 > vouched {
                    return Err(TreeError::Explodes(root));
                }
            }
        }
        Ok(Self::new(entries))
    }

    /// Stores the trees, the deepest first, and returns the hash of the root.
    pub async fn write(&mut self, writer: &mut PackWriter<'_>) -> IoResult<Hash> {
        let (root, trees) = self.build();
        for tree in trees {
            writer.put_bytes(Role::Structure, tree).await?;
        }
        Ok(root)
    }

    fn build(&mut self) -> (Hash, Vec<Bytes>) {
        let (mut open, mut trees) = (BTreeMap::<Vec<u8>, Vec<usize>>::new(), Vec::new());
        let mut close = |entries: &[Entry], children: Option<Vec<usize>>| {
            let tree = Bytes::from(node::encode(children.iter().flatten().rev().map(|at| &entries[*at])));
            trees.push(tree.clone());
            (tree.len() as u64, Hash::of(&tree))
        };
        for at in (0..self.0.len()).rev() {
            if self.0[at].node.is_directory() {
                (self.0[at].node.size, self.0[at].node.hash) =
                    close(&self.0, open.remove(self.0[at].path.as_bytes()));
            }
            let parent = self.0[at].path.split().0;
            match open.get_mut(parent) {
                Some(siblings) => siblings.push(at),
                None => drop(open.insert(parent.into(), Vec::from([at]))),
            }
        }
        (close(&self.0, open.remove(&[][..])).1, trees)
    }
}

/// The entries of one tree, and its size.
pub async fn children(
    packs: &Packs,
    directory: &RelPath,
    hash: Hash,
    content: Result<Content, Error>,
) -> Result<(Vec<Entry>, usize), TreeError> {
    let unreadable = |cause| TreeError::Unreadable { path: directory.clone(), cause };
    let content = content.map_err(unreadable)?;
    if let Content::Chunked(recipe) = &content {
        let mut chunks = Chunks::new(packs, hash, recipe.clone());
        if recipe.size() > TREE_BYTES as u64
            || !chunks.next().await.map_err(unreadable)?.is_some_and(|head| is_tree(&head))
        {
            return Err(TreeError::NotATree(hash));
        }
    }
    let bytes = packs.gather(hash, content).await.map_err(unreadable)?;
    Ok((node::decode(directory, &bytes).ok_or(TreeError::NotATree(hash))?, bytes.len()))
}

/// The entries of one tree, with `directory` as their parent.
pub async fn read_tree(packs: &Packs, directory: &RelPath, hash: Hash) -> Result<Vec<Entry>, TreeError> {
    Ok(children(packs, directory, hash, packs.content(hash).await).await?.0)
}

/// What is at `path`, reading only the trees on the way.
pub async fn find(packs: &Packs, root: Hash, path: &RelPath) -> Result<Option<Node>, TreeError> {
    let mut at = Entry { path: RelPath::default(), node: Node { hash: root, ..Node::directory(0) } };
    for name in path.names() {
        let entries =
            if at.node.is_directory() { read_tree(packs, &at.path, at.node.hash).await? } else { Vec::new() };
        let Some(entry) = entries.into_iter().find(|entry| entry.path.name() == name) else {
            return Ok(None);
        };
        at = entry;
    }
    Ok(Some(at.node))
}
