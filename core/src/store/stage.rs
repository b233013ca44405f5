//! Files that are being written, and those that dead processes left.

use alloc::vec::Vec;

use super::layout::{self, STAGING_PREFIX};
use crate::{
    effect::{IoResult, Place},
    task::{Context, Held},
};

/// The staging files that nobody is writing, with their sizes. The caller holds the store's lock exclusively.
pub async fn leftovers(cx: &Context, _lock: &Held) -> IoResult<Vec<(Place, u64)>> {
    let mut leftovers = Vec::new();
    for (name, stat) in cx.list(&layout::stage()).await? {
        let place = layout::stage().child(&name);
        if name.starts_with(STAGING_PREFIX.as_bytes()) {
            leftovers.push((place, stat.stamp.size));
        }
    }
    Ok(leftovers)
}
