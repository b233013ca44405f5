//! A tree of records in the packs, for what outlives a timeline's checkpoints. The timeline holds only its root.
//!
//! A record that the store has lost counts as not there, so that damage keeps nothing new from being stored.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Result, TimelineError, error::unless_damaged};
use crate::{
    engine::{hash::Hash, path::RelPath},
    snapshot::tree::{Editor, Node},
    store::{
        layout::FILE_MODE,
        pack::{PackWriter, Packs, Role, Sink},
    },
};

pub struct RecordTree {
    packs: Packs,
    editor: Editor,
    /// Whether something that was looked for is lost.
    pub is_damaged: bool,
}

impl RecordTree {
    pub async fn open(packs: &Packs, root: Option<Hash>) -> Result<Self> {
        let mut tree = Self { packs: packs.clone(), editor: Editor::empty(packs), is_damaged: false };
        if let Some(root) = root
            && let Some(editor) = tree.intact(Editor::open(packs, root).await)?
        {
            tree.editor = editor;
        }
        Ok(tree)
    }

    fn intact<T>(&mut self, outcome: core::result::Result<T, impl Into<TimelineError>>) -> Result<Option<T>> {
        let value = unless_damaged(outcome.map(Some).map_err(Into::into))?;
        self.is_damaged |= value.is_none();
        Ok(value)
    }

    async fn node(&mut self, path: &RelPath) -> Result<Option<Node>> {
        let node = self.editor.get(path).await;
        Ok(self.intact(node)?.flatten())
    }

    pub async fn read(&mut self, path: &RelPath) -> Result<Option<Bytes>> {
        let Some(node) = self.node(path).await? else { return Ok(None) };
        let bytes = self.packs.read_all(node.hash, node.size).await;
        self.intact(bytes)
    }

    pub async fn list(&mut self, directory: &RelPath) -> Result<Vec<RelPath>> {
        let paths = self.editor.entries(directory).await;
        Ok(self.intact(paths)?.unwrap_or_default())
    }

    /// `None` removes the record.
    pub async fn write(
        &mut self,
        writer: &mut PackWriter<'_>,
        path: &RelPath,
        bytes: Option<Bytes>,
    ) -> Result<()> {
        self.node(path).await?;
        let Some(bytes) = bytes else { return Ok(self.editor.remove(path).await?) };
        let (size, hash) = (bytes.len() as u64, writer.put_bytes(Role::Content, bytes).await?);
        Ok(self.editor.put(path, Node::file(FILE_MODE, size, hash)).await?)
    }

    /// Returns the new root.
    pub async fn finish(self, writer: &mut PackWriter<'_>) -> Result<Hash> {
        Ok(self.editor.finish(writer).await?)
    }
}
