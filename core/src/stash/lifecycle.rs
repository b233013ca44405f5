//! What happens to a stash after it is saved: new labels, and being dropped.

use alloc::{
    collections::BTreeSet,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use serde::Serialize;

use super::{Record, Result, StashError, StashId, When, catalogue::Catalogue, record::check_labels, records};
use crate::{
    engine::{effect::Change, task::Context},
    project::ProjectId,
    store::{self, layout, make_directory},
};

pub async fn set_ttl(cx: &Context, record: &Record, ttl: &str) -> Result<Record> {
    let now = cx.now().await?;
    records::update(cx, record, |record| {
        record.expires_at = When::expiry(ttl, record.created_at, now)?;
        record.expiry_edited = Some(after(record.expiry_edited, now));
        Ok(())
    })
    .await
}

pub async fn edit_tags(
    cx: &Context,
    record: &Record,
    add: Vec<String>,
    remove: Vec<String>,
) -> Result<Record> {
    check_labels(&(&add, &remove))?;
    let now = cx.now().await?;
    records::update(cx, record, |record| {
        record.tags.retain(|tag| !remove.contains(tag));
        for tag in &add {
            if !record.has_tag(tag) {
                record.tags.push(tag.clone());
            }
        }
        for tag in add.into_iter().chain(remove) {
            let edited = after(record.tags_edited.get(&tag).copied(), now);
            record.tags_edited.insert(tag, edited);
        }
        check_labels(&(&record.name, &record.tool, &record.tags))
    })
    .await
}

/// An edit outranks the one that it follows, even if that came from a clock that is ahead.
fn after(earlier: Option<jiff::Timestamp>, now: jiff::Timestamp) -> jiff::Timestamp {
    earlier
        .and_then(|earlier| earlier.checked_add(jiff::SignedDuration::from_nanos(1)).ok())
        .map_or(now, |next| next.max(now))
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Failure {
    pub id: StashId,
    pub stage: Stage,
    pub error: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Drop,
    Index,
}

/// Removes one record, unless `is_eligible` refuses it as it is now.
async fn remove(
    cx: &Context,
    project: ProjectId,
    id: &StashId,
    is_eligible: impl Fn(Option<&Record>) -> bool,
    dropped: &mut Dropped,
) -> Result<()> {
    store::check(cx).await?;
    let missing = || StashError::NotFound(id.to_string());
    cx.inspect(&id.record_file(project)).await?.ok_or_else(missing)?;
    store::prepare_to_remove(cx).await?;
    let mut catalogue = Catalogue::lock(cx, project).await?;
    let size = cx.inspect(&id.record_file(project)).await?.ok_or_else(missing)?.stamp.size;
    let record = records::load(cx, project, core::slice::from_ref(id)).await?.valid.pop();
    if !is_eligible(record.as_deref()) {
        return Ok(());
    }
    // An undo stash never travels, so no pull can bring it back.
    if !record.as_deref().is_some_and(Record::is_undo) {
        let buried = cx.apply([
            make_directory(layout::dropped(project)),
            Change::Create { place: id.tombstone(project), mode: layout::FILE_MODE, bytes: Bytes::new() },
            Change::Sync { places: Vec::from([layout::dropped(project), layout::part(project)]) },
        ]);
        // A full disk must not stand in the way of making room.
        let _ = buried.await;
    }
    let total_size = record.as_ref().map_or(0, |record| record.total_size);
    catalogue.remove(id, total_size).await?;
    dropped.ids.push(id.clone());
    dropped.projects.insert(project);
    dropped.reclaimed = dropped.reclaimed.saturating_add(total_size);
    dropped.freed_bytes += size;
    Ok(())
}

/// What dropping some stashes came to.
#[derive(Debug, Default)]
pub struct Dropped {
    pub ids: Vec<StashId>,
    /// Those that they were in.
    pub projects: BTreeSet<ProjectId>,
    pub failed: Vec<Failure>,
    /// The sum of their `total_size`.
    pub reclaimed: u64,
    pub freed_bytes: u64,
}

/// Drops one stash, even if its record is damaged. Like [`drop_many`], it leaves the packs as they are.
pub async fn drop_one(cx: &Context, project: ProjectId, id: &StashId) -> Result<Dropped> {
    let mut dropped = Dropped::default();
    remove(cx, project, id, |_| true, &mut dropped).await?;
    Ok(dropped)
}

/// Drops those of `chosen` that are still eligible once the lock is held.
pub async fn drop_many(cx: &Context, chosen: &[&Record], is_eligible: impl Fn(&Record) -> bool) -> Dropped {
    let mut dropped = Dropped::default();
    for Record { project, id, .. } in chosen {
        match remove(cx, *project, id, |record| record.is_some_and(&is_eligible), &mut dropped).await {
            Ok(()) | Err(StashError::NotFound(_)) => {}
            Err(error) => {
                dropped.failed.push(Failure { id: id.clone(), stage: Stage::Drop, error: error.to_string() })
            }
        }
    }
    dropped.ids.sort();
    dropped.failed.sort();
    dropped
}
