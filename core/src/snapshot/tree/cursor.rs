//! Reading a tree, or several side by side, with only a few directories in memory.

use alloc::vec::Vec;

use super::{Descent, Entry, Expansion, Next, Node, Selection, Totals, TreeError, TreeRequest};
use crate::{
    engine::{effect::Kind, hash::Hash, path::RelPath},
    store::pack::Packs,
};

/// Enough that reading their contents in the order of the packs decompresses few blocks twice.
const BATCH_ENTRIES: usize = 16 * 1024;

/// What each of several trees has at one path.
#[derive(Clone, Debug)]
pub struct Row<const N: usize> {
    pub path: RelPath,
    pub nodes: [Option<Node>; N],
}

impl<const N: usize> AsRef<RelPath> for Row<N> {
    fn as_ref(&self) -> &RelPath {
        &self.path
    }
}

impl<const N: usize> Row<N> {
    /// The tree of each side that has a directory here.
    pub fn trees(&self) -> [Option<Hash>; N] {
        self.nodes.each_ref().map(|node| node.as_ref().and_then(Node::tree))
    }
}

type Directory<const N: usize> = (RelPath, [Option<Hash>; N]);

pub struct SideBySide<const N: usize> {
    packs: Packs,
    selection: Selection,
    enters: fn(&Row<N>) -> bool,
    expansion: Expansion,
    descent: Descent<Row<N>, Directory<N>>,
}

impl<const N: usize> SideBySide<N> {
    /// It passes over what lies below the rows that `enters` refuses.
    pub fn new(
        packs: &Packs,
        roots: [Option<Hash>; N],
        selection: Selection,
        expansion: Expansion,
        enters: fn(&Row<N>) -> bool,
    ) -> Self {
        let descent = Descent::into_directory(&RelPath::default(), (RelPath::default(), roots));
        Self { packs: packs.clone(), selection, enters, expansion, descent }
    }

    pub async fn next(&mut self) -> Result<Option<Row<N>>, TreeError> {
        loop {
            match self.descent.next() {
                Next::Entry(row) => return Ok(Some(row)),
                Next::End => return Ok(None),
                Next::Blocked => self.read_batch().await?,
            }
        }
    }

    async fn read_batch(&mut self) -> Result<(), TreeError> {
        let batch = self.descent.take_batch(1);
        let wanted =
            batch.iter().flat_map(|(path, trees)| trees.iter().flatten().map(|hash| (path.clone(), *hash)));
        let request = TreeRequest::start(&self.packs, wanted.collect()).await?;
        let mut read = request.finish(&mut self.expansion).await?.into_iter();
        for (path, trees) in batch {
            let rows = join_by_path(trees.map(|tree| tree.and_then(|_| read.next()).unwrap_or_default()));
            let selected = rows.filter(|row| self.selection.touches(&row.path));
            self.descent.supply(&path, selected.map(|row| with_directory(row, self.enters)).collect());
        }
        Ok(())
    }
}

fn with_directory<const N: usize>(
    row: Row<N>,
    enters: fn(&Row<N>) -> bool,
) -> (Row<N>, Option<Directory<N>>) {
    let trees = row.trees();
    let directory = (trees.iter().any(Option::is_some) && enters(&row)).then(|| (row.path.clone(), trees));
    (row, directory)
}

/// Each side ascends by path.
fn join_by_path<const N: usize>(sides: [Vec<Entry>; N]) -> impl Iterator<Item = Row<N>> {
    let mut sides = sides.map(Vec::into_iter);
    core::iter::from_fn(move || {
        let heads =
            sides.iter().enumerate().filter_map(|(at, side)| Some((&side.as_slice().first()?.path, at)));
        let first = heads.min()?.1;
        let Entry { path, node } = sides[first].next()?;
        let mut nodes = [const { None }; N];
        nodes[first] = Some(node);
        for at in first + 1..N {
            if sides[at].as_slice().first().is_some_and(|entry| entry.path == path) {
                nodes[at] = sides[at].next().map(|entry| entry.node);
            }
        }
        Some(Row { path, nodes })
    })
}

/// The entries of one tree.
pub struct Cursor(SideBySide<1>);

impl Cursor {
    /// The tree may have `vouched_entries` however repetitive it is.
    pub fn new(packs: &Packs, root: Hash, selection: Selection, vouched_entries: u64) -> Self {
        Self(SideBySide::new(packs, [Some(root)], selection, Expansion::new(root, vouched_entries), |_| true))
    }

    /// These entries of a tree that has been read before, and what is selected below them.
    pub fn over(
        packs: &Packs,
        root: Hash,
        selection: Selection,
        entries: impl Iterator<Item = Entry>,
    ) -> Self {
        let rows = entries.map(|Entry { path, node }| Row { path, nodes: [Some(node)] });
        let descent = Descent::over(rows.map(|row| with_directory(row, |_| true)).collect());
        Self(SideBySide { descent, ..Self::new(packs, root, selection, u64::MAX).0 })
    }

    pub async fn next(&mut self) -> Result<Option<Entry>, TreeError> {
        Ok(self.0.next().await?.and_then(|Row { path, nodes: [node] }| Some(Entry { path, node: node? })))
    }

    pub async fn next_batch(&mut self) -> Result<Option<Vec<Entry>>, TreeError> {
        let mut batch = Vec::new();
        while batch.len() < self.0.packs.cx.tuning().batch(BATCH_ENTRIES)
            && let Some(entry) = self.next().await?
        {
            batch.push(entry);
        }
        Ok((!batch.is_empty()).then_some(batch))
    }

    /// The regular files of the next batch, which may be none.
    pub async fn next_files(&mut self) -> Result<Option<Vec<Entry>>, TreeError> {
        let is_file = |entry: &Entry| entry.node.kind == Kind::File;
        Ok(self.next_batch().await?.map(|batch| batch.into_iter().filter(is_file).collect()))
    }

    /// All that is left, for a caller whose result is that large anyway.
    pub async fn collect(mut self) -> Result<Vec<Entry>, TreeError> {
        let mut entries = Vec::new();
        while let Some(entry) = self.next().await? {
            entries.push(entry);
        }
        Ok(entries)
    }

    pub async fn count(mut self) -> Result<Totals, TreeError> {
        let mut totals = Totals::default();
        while let Some(entry) = self.next().await? {
            totals.add(&entry.node);
        }
        Ok(totals)
    }
}

/// A cursor that keeps in step with another stream.
pub struct Follower {
    /// `None` once it has ended or failed.
    cursor: Option<Cursor>,
    current: Option<Entry>,
}

impl Follower {
    pub fn new(packs: &Packs, root: Hash) -> Self {
        Self { cursor: Some(Cursor::new(packs, root, Selection::default(), u64::MAX)), current: None }
    }

    /// The paths ascend. A tree that cannot be read has no more files.
    pub async fn hash_at(&mut self, path: &RelPath) -> Option<Hash> {
        while self.current.as_ref().is_none_or(|entry| entry.path < *path) {
            self.current = self.cursor.as_mut()?.next().await.unwrap_or(None);
            if self.current.is_none() {
                self.cursor = None;
            }
        }
        self.current.as_ref().filter(|entry| entry.path == *path).map(|entry| entry.node.hash)
    }
}
