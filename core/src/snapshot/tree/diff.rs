//! How two trees differ. Directories with equal hashes are never read.

use super::{Expansion, Node, Row, Selection, SideBySide, TreeError};
use crate::{
    engine::{hash::Hash, path::RelPath},
    store::pack::Packs,
};

/// One path on which two sides differ.
#[derive(Clone, Debug)]
pub struct Difference {
    pub path: RelPath,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

impl Difference {
    pub fn is_in_mode_only(&self) -> bool {
        self.old.as_ref().zip(self.new.as_ref()).is_some_and(|(old, new)| old.has_content_of(new))
    }

    /// What is left of it if directories count as absent.
    pub fn in_files(self) -> Option<Self> {
        let [old, new] = [self.old, self.new].map(|node| node.filter(|node| !node.is_directory()));
        (old != new).then_some(Self { path: self.path, old, new })
    }
}

pub struct Diff(SideBySide<2>);

impl Diff {
    /// Without `old`, every entry of `new` is a difference.
    pub fn new(
        packs: &Packs,
        old: Option<Hash>,
        new: Hash,
        selection: Selection,
        vouched_entries: u64,
    ) -> Self {
        let differs = |row: &Row<2>| matches!(row.trees(), [old, new] if old != new);
        Self(SideBySide::new(
            packs,
            [old, Some(new)],
            selection,
            Expansion::new(new, vouched_entries),
            differs,
        ))
    }

    /// A directory differs if anything below it does.
    pub async fn next(&mut self) -> Result<Option<Difference>, TreeError> {
        while let Some(Row { path, nodes: [old, new] }) = self.0.next().await? {
            if old != new {
                return Ok(Some(Difference { path, old, new }));
            }
        }
        Ok(None)
    }
}
