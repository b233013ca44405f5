//! Finding what is damaged on a remote, so that a push sends it again.

use alloc::{collections::BTreeSet, vec::Vec};

use crate::{
    share::{
        Depth, Remote, Result,
        remote::ledger::{Fate, Key},
    },
    store::pack::{AllPacks, read_indexes, verify::damaged_blocks},
};

/// Returns the remote as it is afterwards, and its damaged packs. The index is written anew, from the cache where that
/// has it, since a warm cache hides damage to it.
pub async fn condemn_damage(remote: Remote, is_dry_run: bool) -> Result<(Remote, BTreeSet<Key>)> {
    let (storage, packs) = (remote.storage.uncached(), remote.all_packs().await?);
    let unreadable =
        read_indexes(&storage, &Vec::from_iter(packs.iter().map(|pack| pack.file)), drop).await?;
    let (blocks, _) = damaged_blocks(&AllPacks::of_remote(storage, packs)).await?;
    let mut damaged = BTreeSet::from_iter(
        blocks.iter().map(|block| block.pack).chain(unreadable.into_keys()).map(Key::from),
    );

    // What the index has lost of a pack, no reader can use.
    let listed = BTreeSet::from_iter(remote.ledger.body.packs.keys().copied().map(Key::from));
    damaged.extend(remote.placed_packs().filter(|pack| !listed.contains(pack)));
    if is_dry_run {
        return Ok((remote, damaged));
    }
    remote.rewrite(damaged.iter().copied(), Fate::Condemned).await?;
    Ok((remote.reopen(Depth::Whole).await?, damaged))
}
