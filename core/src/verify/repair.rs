//! Setting damage aside, so that storing the same content again heals all that shares it.

use alloc::{format, vec::Vec};
use core::fmt::Display;

use super::Verified;
use crate::{
    engine::{
        effect::{Base, Change, IoResult, Place},
        error::Error,
        hash::HashFunction,
        limits::INLINE_BYTES,
        task::Context,
    },
    evo::LockedIndex,
    project::registry::{self, LockedRegistry},
    snapshot::directory::StatCache,
    stash::{Result, catalogue::Catalogue},
    store::{
        self, Writing, layout, listing,
        pack::{
            AllPacks, PackWriter,
            index::{self, Stale},
            pack_file,
            verify::salvage,
        },
    },
};

/// A damaged loose blob or stash's record stays where it is, and is replaced when it is stored again.
pub async fn repair(cx: &Context, damage: &Verified) -> Result<()> {
    let writing = Writing::begin(cx).await?;
    let packs = AllPacks::read(cx).await?;
    for block in &damage.new_blocks {
        packs.set_aside(*block).await;
    }
    for name in &damage.lost_indexes {
        PackWriter::run(&packs, &writing, async |writer| salvage(writer, *name).await).await?;
        // An undamaged salvage is the same pack again, and has taken its place.
        if packs.again().await?.unreadable().contains_key(name) {
            set_aside(cx, pack_file(Base::Store, *name), *name).await?;
        }
    }
    for file in &damage.unreadable_timelines {
        set_aside(cx, file.clone(), cx.random_name()).await?;
    }
    for revision in &damage.damaged_annotations {
        set_aside(cx, layout::annotation(*revision), revision).await?;
    }
    StatCache::prune(cx, |_| false).await?;
    index::erase(cx).await?;
    index::update(cx, Stale::Erased).await?;
    let mut locked = LockedRegistry::open(cx).await?;
    for id in &damage.damaged_projects {
        match locked.registry.get(*id).cloned() {
            Some(cached) => locked.put(&writing, cached).await?,
            // Its things stay, and `cairn projects` lists it without a path.
            None => set_aside(cx, layout::registration(*id), id).await?,
        }
    }
    drop(locked);
    for part in registry::parts(cx).await? {
        Catalogue::lock(cx, part).await?.erase().await?;
    }
    Ok(LockedIndex::open(cx, &writing).await?.rebuild().await?)
}

/// It stays in the stage until a vacuum.
async fn set_aside(cx: &Context, file: Place, name: impl Display) -> IoResult<()> {
    let aside = layout::stage().child(format!("{}{name}{}", layout::STAGING_PREFIX, layout::DAMAGED_SUFFIX));
    let sync = Change::Sync { places: Vec::from([file.parent()]) };
    cx.apply([Change::Replace { from: file, to: aside }, sync]).await
}

/// Rewrites the store's marker if it is damaged. Returns whether it was.
pub async fn repair_marker(cx: &Context) -> Result<bool> {
    const SAMPLED: usize = 16;
    if !matches!(store::check(cx).await, Err(Error::DamagedMarker)) {
        return Ok(false);
    }
    let mut function = None;
    for hash in listing::all(cx).await?.into_iter().take(SAMPLED) {
        let bytes = cx.read_file(&layout::blob(hash), INLINE_BYTES).await?.unwrap_or_default();
        function = function.or([HashFunction::Blake3, HashFunction::Sha256]
            .into_iter()
            .find(|function| function.hash(&bytes) == hash));
    }
    store::mend_marker(cx, function).await?;
    Ok(true)
}
