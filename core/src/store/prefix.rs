//! Completing the start of a hash.

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use super::{layout, pack::Packs};
use crate::engine::{
    error::{Error, Result},
    hash::{Hash, Prefix},
    task::Context,
};

const LISTED_CANDIDATES: usize = 8;

/// Anything else than the start of a hash that the store has is returned as it is.
pub async fn complete(cx: &Context, spelling: &str) -> Result<String> {
    let Some(range) = Prefix::from_argument(spelling).map(|prefix| prefix.range()) else {
        return Ok(spelling.into());
    };
    let mut found = Packs::open(cx).await?.hashes_in(&range).await?;
    let shard = layout::blob(*range.start()).parent();
    let (outer, inner) = shard.path.split();
    let loose = cx
        .names(&shard)
        .await?
        .into_iter()
        .filter_map(|name| Hash::from_canonical(&[outer, inner, &name].concat()));
    found.extend(loose.filter(|hash| range.contains(hash)));
    match Vec::from_iter(found.iter().take(LISTED_CANDIDATES).map(Hash::to_string)).as_slice() {
        [] => Ok(spelling.into()),
        [only] => Ok(only.clone()),
        several => Err(Error::AmbiguousHash(spelling.into(), several.join(", "))),
    }
}

pub async fn complete_all(cx: &Context, spellings: impl IntoIterator<Item = &mut String>) -> Result<()> {
    for spelling in spellings {
        *spelling = complete(cx, spelling).await?;
    }
    Ok(())
}
