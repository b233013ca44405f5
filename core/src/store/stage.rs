//! Files that are being written, and those that dead processes left.

use alloc::vec::Vec;

use super::{
    Writing,
    layout::{self, STAGING_PREFIX, STREAM_PREFIX},
};
use crate::engine::{
    effect::{IoError, IoResult, Kind, LockMode, Place},
    task::{Context, Held},
};

/// An empty file in the stage that has a lock of its own. It can be filled from a slow pipe without the store's
/// lock, which would keep the collector waiting.
pub struct StreamFile {
    pub place: Place,
    _lock: Held,
}

impl StreamFile {
    /// The store's lock keeps the collector from finding the file before it is locked.
    pub async fn create(cx: &Context, _: Writing) -> IoResult<Self> {
        let place = layout::stream_file(cx);
        let lock = cx.try_lock(&place, LockMode::Exclusive).await?.ok_or(IoError::AlreadyExists)?;
        Ok(Self { place, _lock: lock })
    }
}

/// The staging files that nobody is writing, with their sizes. The caller holds the store's lock exclusively.
pub async fn leftovers(cx: &Context, _lock: &Held) -> IoResult<Vec<(Place, u64)>> {
    let mut leftovers = Vec::new();
    for (name, stat) in cx.list(&layout::stage()).await? {
        let place = layout::stage().child(&name);
        let is_stream = name.starts_with(STREAM_PREFIX.as_bytes()) && stat.kind == Kind::File;
        if name.starts_with(STAGING_PREFIX.as_bytes())
            || is_stream && cx.try_lock(&place, LockMode::Exclusive).await?.is_some()
        {
            leftovers.push((place, stat.stamp.size));
        }
    }
    Ok(leftovers)
}
