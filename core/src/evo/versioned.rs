//! A blob or a tree, as a hash or a revision names it.

use alloc::string::ToString;

use super::Revision;
use crate::{
    content::Blob,
    engine::{
        error::{Error, Result},
        hash::Hash,
        task::Context,
    },
    snapshot::tree::is_tree,
};

/// What a hash stands for. A revision stands for its snapshot.
pub enum Versioned {
    Tree(Hash),
    Blob(Blob),
}

impl Versioned {
    pub async fn open(cx: &Context, hash: Hash) -> Result<Self> {
        let blob = Blob::require(cx, hash).await?;
        match blob.inline().and_then(|bytes| Revision::parse(bytes)) {
            Some(revision) => Self::snapshot(cx, &revision.snapshot).await,
            None => Self::of(blob).await,
        }
    }

    pub async fn snapshot(cx: &Context, snapshot: &crate::engine::hash::Reference) -> Result<Self> {
        let hash = snapshot.hash().ok_or_else(|| Error::NoSuchHash(snapshot.to_string()))?;
        Self::of(Blob::require(cx, hash).await?).await
    }

    async fn of(blob: Blob) -> Result<Self> {
        Ok(if is_tree(&blob.range(0, 64).await?) { Self::Tree(blob.hash) } else { Self::Blob(blob) })
    }
}
