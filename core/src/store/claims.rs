//! Which projects have added a loose blob. Each claim is an empty file beside the blob, `<blob>.<project>`.
//!
//! There it shares the blob's sync and its listing, and fjs passes over it for its dot.

use alloc::{collections::BTreeSet, vec::Vec};

use bytes::Bytes;

use super::{ProjectId, claim_index, layout};
use crate::engine::{
    effect::{Change, IoResult, ask, if_present},
    hash::Hash,
    task::Context,
};

/// The projects that claim one blob.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claims(pub Vec<ProjectId>);

impl Claims {
    /// `names` are those in the blob's directory.
    pub fn among(names: &[Vec<u8>], blob: &[u8]) -> Self {
        let claimant = |name: &Vec<u8>| ProjectId::parse(name.strip_prefix(blob)?.strip_prefix(b".")?);
        Self(names.iter().filter_map(claimant).collect())
    }

    pub async fn of_each(cx: &Context, hashes: &[Hash]) -> IoResult<Vec<Self>> {
        let listings = beside(cx, hashes).await?.into_iter().zip(hashes);
        Ok(listings.map(|(names, hash)| Self::among(&names, layout::blob(*hash).path.name())).collect())
    }

    /// Whether every project sees the blob, as it does one of fjs's or one that was added outside any project.
    pub fn is_public(&self) -> bool {
        self.0.is_empty() || self.0.contains(&ProjectId::SHARED)
    }
}

/// The names in the directory of each blob.
async fn beside(cx: &Context, hashes: &[Hash]) -> IoResult<Vec<Vec<Vec<u8>>>> {
    if hashes.is_empty() {
        return Ok(Vec::new());
    }
    let directories = hashes.iter().map(|hash| layout::blob(*hash).parent()).collect();
    let listings = cx.ask(ask::Names { directories }).await?;
    listings.into_iter().map(|names| Ok(if_present(names)?.unwrap_or_default())).collect()
}

/// A claim that is there already is never absent, even for a moment, since its blob would then be public.
fn make(cx: &Context, hash: Hash, project: ProjectId) -> [Change; 2] {
    let staged = layout::staging_file(cx);
    [
        Change::Create { place: staged.clone(), mode: layout::FILE_MODE, bytes: Bytes::new() },
        Change::Replace { from: staged, to: layout::claim(hash, project) },
    ]
}

/// Claims, durably, those of the blobs that are loose.
pub async fn add(cx: &Context, claims: impl IntoIterator<Item = (Hash, ProjectId)>) -> IoResult<()> {
    let (mut changes, mut shards) = (Vec::new(), BTreeSet::new());
    let claims = Vec::from_iter(BTreeSet::from_iter(claims));
    for (hash, project) in claims.iter().copied() {
        if cx.inspect(&layout::blob(hash)).await?.is_some() {
            changes.extend(make(cx, hash, project));
            shards.insert(layout::blob(hash).parent());
        }
    }
    changes.push(Change::Sync { places: shards.into_iter().collect() });
    cx.apply(changes).await?;
    claim_index::note(cx, &claims).await
}

/// The claims to make before these blobs appear. A public blob stays public, and so gets none.
pub async fn for_adding(cx: &Context, claimants: &[ProjectId], hashes: &[Hash]) -> IoResult<Vec<Change>> {
    let mut changes = Vec::new();
    if claimants.is_empty() {
        return Ok(changes);
    }
    // One new blob, the usual case, needs no listing.
    if let [hash] = *hashes
        && !claimants.contains(&ProjectId::SHARED)
        && cx.inspect(&layout::blob(hash)).await?.is_none()
    {
        return Ok(claimants.iter().flat_map(|claimant| make(cx, hash, *claimant)).collect());
    }
    for (names, hash) in beside(cx, hashes).await?.into_iter().zip(hashes) {
        let blob = layout::blob(*hash);
        let Claims(known) = Claims::among(&names, blob.path.name());
        let is_public = known.is_empty() && names.iter().any(|name| name == blob.path.name());
        for claimant in claimants.iter().filter(|claimant| !known.contains(claimant)) {
            // The shared part has to say so only where a project has been first.
            let is_needed = if claimant.is_shared() { !known.is_empty() } else { !is_public };
            if is_needed {
                changes.extend(make(cx, *hash, *claimant));
            }
        }
    }
    Ok(changes)
}
