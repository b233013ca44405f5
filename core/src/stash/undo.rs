//! Restoring a stash or a tree, with an undo stash of what that displaces.

use alloc::vec::Vec;

use jiff::SignedDuration;

use super::{
    Provenance, Record, Result, StashError, StashId,
    lifecycle::{self, Dropped},
    lookup,
    project::Home,
    records,
    save::publish,
    unignored,
    when::whole_seconds,
};
use crate::{
    engine::{hash::Hash, task::Context},
    snapshot::{
        directory::Located,
        restore::{Displaced, Origin, Restore, RestoreError, Restored},
        scope::Scope,
    },
    store::{Writing, pack::Packs},
};

pub const TOOL: &str = "cairn-undo";
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
const REPRIEVE: SignedDuration = SignedDuration::from_hours(24);

impl From<&Record> for Origin {
    fn from(record: &Record) -> Self {
        let Record { root, scope, rules, skipped, .. } = record.clone();
        let (skipped, saved_at) = (skipped.into_iter().collect(), Some(record.created_at));
        Self { root, vouched_entries: record.entry_count(), scope: Some(scope), rules, skipped, saved_at }
    }
}

/// For a tree that is given by its hash.
pub async fn origin_of(cx: &Context, root: Hash) -> Result<Origin> {
    let (provenance, holder) = Provenance::of(cx, root).await?;
    let provenance = provenance.unwrap_or_default();
    Ok(Origin {
        root,
        vouched_entries: holder.map_or(0, |record| record.entry_count()),
        scope: provenance.is_directory.then_some(Scope::Directory),
        rules: provenance.rules(),
        skipped: provenance.skipped,
        saved_at: None,
    })
}

/// Also returns the undo stash, if anything was displaced.
pub async fn restore(packs: Packs, restore: Restore) -> Result<(Restored, Option<StashId>)> {
    let (cx, target, mut undo) = (packs.cx.clone(), restore.target.clone(), None);
    let keep = async |displaced| save(&cx, &target, displaced).await.map(|id| undo = Some(id));
    match (restore.run(packs, keep).await, undo) {
        (Ok(restored), undo) => Ok((restored, undo)),
        (Err(error), Some(undo)) => Err(StashError::Undoable(error.into(), undo)),
        (Err(error), None) => Err(error.into()),
    }
}

async fn save(
    cx: &Context,
    target: &Located,
    displaced: Displaced,
) -> core::result::Result<StashId, RestoreError> {
    let writing = Writing::begin(cx).await?;
    let (snapshot, created) = displaced.store(cx, &writing).await?;
    unignored::add(cx, &writing, target, &displaced.unignored).await?;
    let now = cx.now().await?;
    let mut record = Record {
        home: Some(Home::of(cx, target).await?),
        source_path: Some(target.given.clone()),
        tool: TOOL.into(),
        expires_at: whole_seconds(now).checked_add(LIFE).ok(),
        scope: Scope::Undo { created },
        ..Record::new(StashId::new(TOOL, now, &cx.random_for(b"undo")), now, &snapshot.tree)
    };
    record.note_scan(&snapshot.secrets);
    publish(cx, &writing, &record).await?;
    let checked = displaced.check_unchanged(cx).await;
    if checked.is_err() {
        cx.discard([record.id.record_file()]).await;
    }
    checked.map(|()| record.id)
}

/// A restore may take only a part of an undo stash, so upkeep must leave the rest for a while.
pub async fn reprieve(cx: &Context, record: &Record) -> Result<()> {
    let until = whole_seconds(cx.now().await?).checked_add(REPRIEVE).ok();
    let ends_sooner = |record: &Record| record.expires_at.is_some() && record.expires_at < until;
    if cx.tuning().has_upkeep && record.is_undo() && ends_sooner(record) {
        let extend = |record: &mut Record| {
            record.expires_at = record.expires_at.and(until.max(record.expires_at));
            Ok(())
        };
        records::update(cx, &record.id, extend).await?;
    }
    Ok(())
}

/// Removes the undo stashes that have expired and that nobody has tagged to keep. The one that was just
/// restored stays, since that may have been only a part of it.
pub async fn remove_expired(cx: &Context, restored: &str) -> Result<Dropped> {
    let now = cx.now().await?;
    let is_due =
        |record: &Record| record.is_undo() && record.is_expired(now) && !record.has_tag(super::KEEP_TAG);
    let records = lookup::undo_stashes(cx).await?;
    let due = records
        .iter()
        .map(|record| &**record)
        .filter(|record| is_due(record) && record.id.as_str() != restored);
    Ok(lifecycle::remove_many(cx, &Vec::from_iter(due), is_due).await)
}
