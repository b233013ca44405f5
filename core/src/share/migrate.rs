//! Taking a remote from format 1 to format 2, which every command does before it writes there.
//!
//! The marker changes first, and then says that objects of format 1 may lie beside the index. Next the index gets all that
//! they list, and only then are they removed. Readers unite both, so the remote is whole after each step. A step may be
//! done twice, so one writer can finish what another has begun.

use alloc::collections::BTreeSet;

use super::{Depth, Remote, Result, vacuum::evacuate};
use crate::engine::error::ErrorKind;

/// Returns whether the remote had format 1.
pub async fn migrate(remote: &mut Remote) -> Result<bool> {
    let was_first = remote.upgrade_marker().await?;
    let mut stashes = remote.ledger.head.stashes.values();
    let index_lacks_some = stashes.any(|stash| stash.placement_without(|_| false).is_none());
    if was_first || index_lacks_some {
        move_into_index(remote).await?;
    }
    Ok(was_first)
}

/// It reads `remote` again if there was anything to move. What it cannot do is left to a vacuum.
pub async fn move_into_index(remote: &mut Remote) -> Result<()> {
    if !remote.has_first_objects() {
        return Ok(());
    }
    let whole = remote.reopen(Depth::Whole).await?;
    whole.require_sound_index()?;
    match evacuate(&whole, &BTreeSet::new()).await {
        // A push needs no right to delete.
        Ok(_) => _ = whole.remove_first_objects().await,
        // It must stay possible to drop what is not whole, or to push it again.
        Err(error) if error.kind() == ErrorKind::Damaged => {}
        Err(error) => return Err(error),
    }
    *remote = whole.reopen(Depth::Whole).await?;
    Ok(())
}
