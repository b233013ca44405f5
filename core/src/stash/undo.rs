//! Restoring a stash or a tree, with an undo stash of what that displaces.

use alloc::collections::BTreeSet;

use jiff::SignedDuration;

use super::{
    Provenance, Record, Result, StashError, StashId, records, save::publish_from, source::Source, unignored,
};
use crate::{
    engine::{hash::Hash, path::RelPath, task::Context, time::whole_seconds},
    project::{self, Scope},
    snapshot::{
        Snapshot, TreeKind,
        directory::Located,
        restore::{Displaced, Restore, RestoreError, Restored},
        tree,
    },
    store::{Writing, pack::Packs},
};

pub const TOOL: &str = "cairn-undo";
const LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
const REPRIEVE: SignedDuration = SignedDuration::from_hours(24);

/// For a tree that is given by its hash.
pub async fn snapshot_of(cx: &Context, root: Hash) -> Result<Snapshot> {
    let (provenance, holder) = Provenance::of(cx, root).await?;
    let provenance = provenance.unwrap_or_default();
    Ok(Snapshot {
        totals: holder.map(|record| record.totals()).unwrap_or_default(),
        kind: provenance.is_directory.then_some(TreeKind::Directory),
        rules: provenance.rules(),
        skipped: provenance.skipped,
        ..Snapshot::of_tree(root)
    })
}

/// Also returns the undo stash, if anything was displaced.
pub async fn restore(packs: Packs, restore: Restore) -> Result<(Restored, Option<StashId>)> {
    let (cx, target, mut undo) = (packs.cx.clone(), restore.target.clone(), None);
    let ignored = restore.snapshot.ignored.clone();
    let keep = async |displaced| save(&cx, &target, displaced, &ignored).await.map(|id| undo = Some(id));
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
    ignored: &BTreeSet<RelPath>,
) -> core::result::Result<StashId, RestoreError> {
    let writing = Writing::begin(cx).await?;
    let (snapshot, created) = displaced.store(cx, &writing).await?;
    unignored::add(cx, &writing, target, &displaced.unignored).await?;
    let (now, mut held) = (cx.now().await?, BTreeSet::new());
    if !ignored.is_empty() {
        let packs = Packs::open(cx).await?;
        for path in ignored {
            held.extend(tree::find(&packs, snapshot.tree.root, path).await?.map(|_| path.clone()));
        }
    }
    let mut record = Record {
        project: project::owner_of(cx, &target.real).await?,
        source: Some(Source::of(cx, target).await?),
        source_path: Some(target.given.clone()),
        tool: TOOL.into(),
        expires_at: whole_seconds(now).checked_add(LIFE).ok(),
        kind: TreeKind::Undo { created },
        ignored: Some(held),
        ..Record::new(StashId::new(TOOL, now, &cx.random_for(b"undo")), now, &snapshot.tree)
    };
    record.note_scan(&snapshot.secrets);
    publish_from(cx, &writing, &mut record, &target.real).await?;
    let checked = displaced.check_unchanged(cx).await;
    if checked.is_err() {
        cx.discard([record.file()]).await;
    }
    checked.map(|()| record.id)
}

/// A restore may take only a part of an undo stash, so upkeep must leave the rest for a while.
pub async fn reprieve(cx: &Context, record: &Record) -> Result<()> {
    let until = whole_seconds(cx.now().await?).checked_add(REPRIEVE).ok();
    let ends_sooner = |record: &Record| record.expires_at.is_some() && record.expires_at < until;
    if cx.tuning().has_upkeep && record.is_undo() && ends_sooner(record) {
        Scope::of_caller(cx).await?.check_change(cx, record.project, &record.id)?;
        let extend = |record: &mut Record| {
            record.expires_at = record.expires_at.and(until.max(record.expires_at));
            Ok(())
        };
        records::update(cx, record, extend).await?;
    }
    Ok(())
}
