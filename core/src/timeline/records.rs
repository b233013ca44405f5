//! A tree of records in the packs, for what outlives a timeline's checkpoints. The timeline holds only its root.
//!
//! A record that the store has lost counts as not there, so that damage keeps nothing new from being stored.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Result, error::unless_damaged};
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
}

impl RecordTree {
    pub async fn open(packs: &Packs, root: Option<Hash>) -> Result<Self> {
        let editor = match root {
            Some(root) => unless_damaged(async { Ok(Some(Editor::open(packs, root).await?)) }.await)?,
            None => None,
        };
        Ok(Self { packs: packs.clone(), editor: editor.unwrap_or_else(|| Editor::empty(packs)) })
    }

    async fn node(&mut self, path: &RelPath) -> Result<Option<Node>> {
        unless_damaged(self.editor.get(path).await.map_err(Into::into))
    }

    pub async fn read(&mut self, path: &RelPath) -> Result<Option<Bytes>> {
        let Some(node) = self.node(path).await? else { return Ok(None) };
        unless_damaged(self.packs.read_all(node.hash, node.size).await.map(Some).map_err(Into::into))
    }

    pub async fn list(&mut self, directory: &RelPath) -> Result<Vec<RelPath>> {
        let paths = self.editor.entries(directory).await;
        Ok(unless_damaged(paths.map(Some).map_err(Into::into))?.unwrap_or_default())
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
