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
        directory::database::{could_be_database, database_of, journals_of},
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

/// Whether a program seems to have the database open. It would go on writing to journals that had been replaced.
pub async fn is_open(present: &mut Editor, database: &RelPath) -> Result<bool> {
    let [log, shared_memory, _] = journals_of(database);
    Ok(present.get(&log).await?.is_some_and(|node| node.size > 0)
        && present.get(&shared_memory).await?.is_some())
}

/// The SQLite database that `path` is a file of, if it is open or has transactions in a journal that is not to be `changed`.
pub async fn live_database(
    present: &mut Editor,
    now: &Coverage,
    path: &RelPath,
    changed: &BTreeSet<&RelPath>,
) -> Result<Option<RelPath>> {
    let database = database_of(path).unwrap_or_else(|| path.clone());
    if !present.get(&database).await?.is_some_and(|node| could_be_database(&node.kind, node.size)) {
        return Ok(None);
    }
    let [log, _shared_memory, journal] = journals_of(&database);
    for journal in [log, journal].iter().filter(|journal| !changed.contains(journal)) {
        if now.blind_spot(journal).is_some() || present.get(journal).await?.is_some_and(|node| node.size > 0)
        {
            return Ok(Some(database));
        }
    }
    Ok(is_open(present, &database).await?.then_some(database))
}
