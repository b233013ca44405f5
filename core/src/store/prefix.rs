//! Finding the hashes that begin in some way.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use super::{claims::Claims, layout};
use crate::engine::{effect::IoResult, hash::Hash, task::Context};

/// The loose blobs in `range`, which lies within one shard.
pub async fn loose(cx: &Context, range: &RangeInclusive<Hash>) -> IoResult<Vec<(Hash, Claims)>> {
    let shard = layout::blob(*range.start()).parent();
    let ((outer, inner), names) = (shard.path.split(), cx.names(&shard).await?);
    let blob = |name: &Vec<u8>| {
        let hash = Hash::from_canonical(&[outer, inner, name].concat())?;
        range.contains(&hash).then(|| (hash, Claims::among(&names, name)))
    };
    Ok(names.iter().filter_map(blob).collect())
}
