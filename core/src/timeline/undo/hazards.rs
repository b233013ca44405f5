//! Two ways in which a clean merge would still destroy work, since a file's worth can lie outside its checkpoints.

use alloc::{collections::BTreeSet, vec::Vec};

use jiff::Timestamp;

use crate::{
    engine::{
        effect::{IoResult, Place, ask},
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::database::{could_be_database, journals_of},
        tree::Editor,
    },
    timeline::{Result, coverage::Coverage},
};

/// Whether something that `before` left out is no longer where it was. `mv` may have brought it into view under
/// another name, where it looks like a new file. `is_safe` takes the spots that are still in place, or come back.
pub fn has_unseen_moved(before: &Coverage, after: &Coverage, is_safe: impl Fn(&RelPath) -> bool) -> bool {
    let mut unseen = before.omitted.iter().chain(before.skipped.keys());
    unseen.any(|spot| after.blind_spot(spot).is_none() && !is_safe(spot))
}

/// Those of the files that were made before `time`. Where a volume does not know, those last written before it.
pub async fn older_than(
    cx: &Context,
    top: &Place,
    files: Vec<&RelPath>,
    time: Timestamp,
) -> IoResult<BTreeSet<RelPath>> {
    let places = Vec::from_iter(files.iter().map(|path| top.join(path)));
    let (details, stats) = (cx.describe(places.clone()).await?, cx.ask(ask::Inspect { places }).await?);
    let made = details.into_iter().zip(stats).map(|(details, stat)| {
        details.and_then(|details| details.born).or(stat.ok().map(|stat| stat.stamp.modified))
    });
    let older = files
        .into_iter()
        .zip(made)
        .filter(|(_, made)| made.is_some_and(|made| i128::from(made) < time.as_nanosecond()));
    Ok(older.map(|(path, _)| path.clone()).collect())
}

/// Whether `path` is a SQLite database with transactions in a journal that is not among the files to be `changed`.
pub async fn has_live_journal(
    present: &mut Editor,
    now: &Coverage,
    path: &RelPath,
    changed: &BTreeSet<&RelPath>,
) -> Result<bool> {
    if !present.get(path).await?.is_some_and(|node| could_be_database(&node.kind, node.size)) {
        return Ok(false);
    }
    let [log, _shared_memory, journal] = journals_of(path);
    for journal in [log, journal].iter().filter(|journal| !changed.contains(journal)) {
        if now.blind_spot(journal).is_some() || present.get(journal).await?.is_some_and(|node| node.size > 0)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
