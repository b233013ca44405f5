//! Sending what the remote lacks. Objects are packed afresh, so nothing else travels with them.

mod blobs;
mod repair;
mod shipment;
mod stashes;

use alloc::{collections::BTreeSet, vec::Vec};

use self::shipment::Shipment;
use super::{Choice, Depth, ROUNDS, Remote, Result, ShareError, Transfer};
use crate::{
    engine::task::Context,
    stash::{StashId, records},
    store::pack::Packs,
};

#[derive(Default)]
pub struct Push {
    pub choice: Choice,
    pub allows_secrets: bool,
    /// Read all that the remote holds, and take nothing there on trust.
    pub repairs: bool,
    /// Make a new remote an encrypted one, and refuse one that is not.
    pub encrypts: bool,
}

pub async fn push(cx: &Context, request: &Push) -> Result<Transfer> {
    let Push { choice, encrypts, .. } = request;
    let (all, local) = Packs::after(cx, records::all(cx)).await?;
    let (mut chosen, groups) = (choice.among(&all.valid)?, blobs::groups(cx, choice).await?);
    chosen.retain(|(record, is_named)| *is_named || !record.is_undo());

    let mut remote = Remote::open(cx, &choice.remote, Depth::Whole).await?;
    let mut transfer =
        Transfer { dry_run: choice.is_dry_run, new_remote: !remote.exists(), ..Transfer::default() };
    if transfer.new_remote {
        remote = remote.create(*encrypts, choice.is_dry_run).await?;
    }
    transfer.encrypted = if remote.exists() { remote.is_encrypted() } else { *encrypts };
    if *encrypts && !transfer.encrypted {
        return Err(ShareError::NotEncrypted);
    }
    let mut damaged = BTreeSet::new();
    if request.repairs {
        (remote, damaged) = repair::condemn_damage(remote, choice.is_dry_run).await?;
    } else {
        remote.require_sound_index()?;
    }

    for _ in 0..ROUNDS {
        transfer.failed.clear();
        transfer.dropped_there.clear();
        let mut shipment = Shipment::begin(&local, &remote, request, &damaged).await?;
        shipment.add_stashes(&chosen, &mut transfer).await?;
        shipment.add_blobs(&groups, &mut transfer).await?;
        transfer.bytes += shipment.deliver().await?;
        if choice.is_dry_run {
            return Ok(transfer);
        }
        // A vacuum that condemns a pack after this look is sure to see what was pushed.
        let later = remote.reopen(Depth::Stashes).await?;
        later.require_sound_index()?;
        if !later.has_moved_on_from(&remote) {
            return Ok(without_repeats(transfer));
        }
        remote = later.reopen(Depth::Whole).await?;
        remote.require_sound_index()?;
    }
    Err(ShareError::Busy)
}

/// A later round may have sent some again.
fn without_repeats(mut transfer: Transfer) -> Transfer {
    let mut seen = BTreeSet::new();
    let mut keep_first = |ids: &mut Vec<StashId>| ids.retain(|id| seen.insert(id.clone()));
    keep_first(&mut transfer.stashes);
    keep_first(&mut transfer.relabelled);
    transfer
}
