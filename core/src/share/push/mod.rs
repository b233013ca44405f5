//! Sending what the remote lacks. Objects are packed afresh, so nothing else travels with them.

mod blobs;
mod repair;
mod shipment;
mod stashes;

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};

use self::shipment::Shipment;
use super::{
    Choice, Depth, ROUNDS, Remote, Result, ShareError, Transfer,
    migrate::{migrate, move_into_index},
};
use crate::{
    engine::task::Context,
    stash::{Record, StashId, lookup, records},
    store::pack::Packs,
};

#[derive(Default)]
pub struct Push {
    pub choice: Choice,
    pub allows_secrets: bool,
    /// Read all that the remote holds, and take nothing there on trust.
    pub repairs: bool,
    pub secrecy: Secrecy,
}

/// What the person has said about encryption.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Secrecy {
    /// Make a new remote an encrypted one, and refuse one that is not.
    Required,
    /// Make a new remote a plain one.
    Declined,
    /// With a key at hand, a new remote is more likely a mistyped address than meant to be plain.
    #[default]
    Unstated,
}

pub async fn push(cx: &Context, request: &Push) -> Result<Transfer> {
    let (choice, encrypts) = (&request.choice, request.secrecy == Secrecy::Required);
    let (all, local) = Packs::after(cx, candidates(cx, choice)).await?;
    let (mut chosen, groups) = (choice.among(&all)?, blobs::groups(cx, choice).await?);
    chosen.retain(|(record, is_named)| *is_named || !record.is_undo());

    let mut remote = Remote::open(cx, &choice.remote, Depth::Whole).await?;
    let mut transfer =
        Transfer { dry_run: choice.is_dry_run, new_remote: !remote.exists(), ..Transfer::default() };
    if transfer.new_remote {
        let has_key = !cx.tuning().remote_keys.0.as_ref().is_ok_and(Vec::is_empty);
        if has_key && request.secrecy == Secrecy::Unstated {
            return Err(ShareError::SecrecyUnstated);
        }
        remote = remote.create(encrypts, choice.is_dry_run).await?;
    }
    transfer.encrypted = if remote.exists() { remote.is_encrypted() } else { encrypts };
    if encrypts && !transfer.encrypted {
        return Err(ShareError::NotEncrypted);
    }
    if !choice.is_dry_run {
        // A repair finishes the migration last, when the remote has what it had lost.
        transfer.upgraded =
            if request.repairs { remote.upgrade_marker().await? } else { migrate(&mut remote).await? };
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
        let mut later = remote.reopen(Depth::Stashes).await?;
        later.require_sound_index()?;
        if !later.has_moved_on_from(&remote) {
            if request.repairs {
                move_into_index(&mut later).await?;
            }
            return Ok(without_repeats(transfer));
        }
        remote = later.reopen(Depth::Whole).await?;
        remote.require_sound_index()?;
    }
    Err(ShareError::Busy)
}

/// The stashes that the caller sees, and those of other projects that it names by their whole ids. Newest first.
async fn candidates(cx: &Context, choice: &Choice) -> Result<Vec<Rc<Record>>> {
    let mut records = records::in_scope(cx).await?.valid.clone();
    let mut foreign = Vec::new();
    for name in &choice.stashes {
        foreign.extend(lookup::elsewhere(cx, name).await?);
    }
    // They come last, so that no name or `latest` means one, and count as chosen only for being named.
    records.append(&mut foreign);
    let mut seen = BTreeSet::new();
    records.retain(|record| seen.insert(record.id.clone()));
    Ok(records)
}

/// A later round may have sent some again.
fn without_repeats(mut transfer: Transfer) -> Transfer {
    let mut seen = BTreeSet::new();
    let mut keep_first = |ids: &mut Vec<StashId>| ids.retain(|id| seen.insert(id.clone()));
    keep_first(&mut transfer.stashes);
    keep_first(&mut transfer.relabelled);
    transfer
}
