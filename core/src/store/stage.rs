//! Files that are being written, and those that dead processes left.

use alloc::vec::Vec;
use core::time::Duration;

use super::{
    Lock,
    layout::{self, STAGING_PREFIX, STREAM_PREFIX},
};
use crate::engine::{
    effect::{Change, IoResult, Kind, LockMode, Place, Stat},
    task::{Context, Held},
};

/// A save takes less, so an older file is worth a look at the store's lock.
const STALE_NANOSECONDS: i128 = 60 * 1_000_000_000;

/// Removes what killed processes left, if there is any and no other process is writing. The caller holds no lock.
pub async fn clear_if_stale(cx: &Context) -> IoResult<()> {
    let (files, now) = (cx.list(&layout::stage()).await?, cx.now().await?.as_nanosecond());
    let is_stale = |(name, stat): &(Vec<u8>, Stat)| {
        [STAGING_PREFIX, STREAM_PREFIX].iter().any(|prefix| name.starts_with(prefix.as_bytes()))
            && i128::from(stat.stamp.modified) < now - STALE_NANOSECONDS
    };
    if files.iter().any(is_stale)
        && let Some(lock) = Lock::Store.within(cx, LockMode::Exclusive, Duration::ZERO).await?
    {
        let removals = leftovers(cx, &lock).await?.into_iter().map(|(place, _)| Change::Remove { place });
        cx.apply(Vec::from_iter(removals)).await?;
    }
    Ok(())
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
