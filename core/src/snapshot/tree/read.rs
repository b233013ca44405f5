//! Reading single trees out of the packs.

use alloc::vec::Vec;

use super::{Entry, Node, TreeError, is_tree, node};
use crate::{
    engine::{
        effect::{IoResult, only},
        error::Error,
        hash::Hash,
        limits::{MIB, TREE_BYTES},
        path::{RelPath, closest},
    },
    store::pack::{Chunks, Content, Fetch, HashSet, Packs},
};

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
    let request = TreeRequest::start(packs, Vec::from([(directory.clone(), hash)])).await?;
    request.finish(&mut Expansion::new(hash, u64::MAX)).await.map(only)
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

/// The same for a path that someone typed. It takes a name that only looks right, and stops at the first entry that is
/// no directory. With the entry comes what is left of the path.
pub async fn find_as_typed(
    packs: &Packs,
    root: Hash,
    path: &RelPath,
) -> Result<Option<(Entry, RelPath)>, TreeError> {
    let mut at = Entry { path: RelPath::default(), node: Node { hash: root, ..Node::directory(0) } };
    let mut names = path.names();
    while at.node.is_directory()
        && let Some(name) = names.next()
    {
        let entries = read_tree(packs, &at.path, at.node.hash).await?;
        let name = closest(name, entries.iter().map(|entry| entry.path.name()));
        let Some(entry) = entries.iter().find(|entry| Some(entry.path.name()) == name) else {
            return Ok(None);
        };
        at = entry.clone();
    }
    Ok(Some((at, names.fold(RelPath::default(), |rest, name| rest.child(name)))))
}

/// Trees that are on their way out of the packs.
pub struct TreeRequest {
    packs: Packs,
    directories: Vec<(RelPath, Hash)>,
    fetch: Fetch,
}

impl TreeRequest {
    pub async fn start(packs: &Packs, directories: Vec<(RelPath, Hash)>) -> IoResult<Self> {
        let fetch = packs.request_structure(directories.iter().map(|(_, hash)| *hash).collect()).await?;
        Ok(Self { packs: packs.clone(), directories, fetch })
    }

    /// The entries of each, in the order of the request.
    pub async fn finish(self, expansion: &mut Expansion) -> Result<Vec<Vec<Entry>>, TreeError> {
        let mut trees = Vec::with_capacity(self.directories.len());
        for ((directory, hash), fetched) in self.directories.into_iter().zip(self.fetch.finish().await?) {
            let content = fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash));
            let (entries, size) = children(&self.packs, &directory, hash, content).await?;
            expansion.add(hash, size, &entries)?;
            trees.push(entries);
        }
        Ok(trees)
    }
}

/// A few crafted trees can name 2^60 paths. What is read may be this much larger than its distinct trees.
const MOST_EXPANSION: usize = 64;
const FREE_BYTES: usize = 64 * MIB;

/// How far the trees below one root have unfolded.
pub struct Expansion {
    root: Hash,
    /// A record says that there are so many, however repetitive they are.
    vouched_entries: u64,
    distinct: HashSet,
    allowed_bytes: usize,
    spent_bytes: usize,
}

impl Expansion {
    pub fn new(root: Hash, vouched_entries: u64) -> Self {
        Self {
            root,
            vouched_entries,
            distinct: HashSet::default(),
            allowed_bytes: FREE_BYTES,
            spent_bytes: 0,
        }
    }

    fn add(&mut self, tree: Hash, size: usize, entries: &[Entry]) -> Result<(), TreeError> {
        if let Some(left) = self.vouched_entries.checked_sub(entries.len() as u64) {
            self.vouched_entries = left;
            return Ok(());
        }
        if self.distinct.insert(tree) {
            self.allowed_bytes += size * MOST_EXPANSION;
        }
        self.spent_bytes +=
            entries.iter().map(|entry| size_of::<Entry>() + entry.path.as_bytes().len()).sum::<usize>();
        if self.spent_bytes > self.allowed_bytes { Err(TreeError::Explodes(self.root)) } else { Ok(()) }
    }
}
