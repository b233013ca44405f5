//! A checkpoint or a run in the place of a stash.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use super::{Point, Result, Site, Timeline, TimelineError, coverage::Coverage, runs};
use crate::{
    engine::{hash::Hash, json, path::RelPath, task::Context},
    snapshot::{
        directory::Located,
        tree::{Built, Cursor, Selection},
    },
    stash::{Record, StashError, StashId, lookup, project::Home, records, save::publish},
    store::{Writing, pack::Packs},
};

const TOOL: &str = "cairn-checkpoint";

fn point_of(argument: &str) -> Option<Point> {
    argument.parse().ok().filter(|_| argument.trim().starts_with('@'))
}

/// The stash, the checkpoint or the run that an argument names.
pub async fn named(cx: &Context, argument: &str) -> Result<Record> {
    named_for(cx, argument, None).await
}

/// The same, to be set beside a directory.
pub async fn named_for(cx: &Context, argument: &str, target: Option<&Located>) -> Result<Record> {
    if let Some(run) = runs::named(cx, argument).await? {
        return run.into_record(cx).await;
    }
    match point_of(argument) {
        Some(point) => match record_of(cx, point, target).await {
            // An imported stash may have any id, and a stash any name.
            Err(error) => lookup::named_for(cx, argument, target).await.map_err(|_| error),
            record => record,
        },
        None => Ok(lookup::named_for(cx, argument, target).await?),
    }
}

/// A stash, for what only a stash can have. A checkpoint or a run is made one, which outlives it.
pub async fn kept(cx: &Context, argument: &str) -> Result<Record> {
    if point_of(argument).is_none() && runs::named(cx, argument).await?.is_none() {
        return named(cx, argument).await;
    }
    let (writing, record) = (Writing::begin(cx).await?, named(cx, argument).await?);
    if !record.is_stand_in {
        return Ok(record);
    }
    let id = id_as_stash(&record);
    match records::read(cx, &id).await {
        Err(StashError::NotFound(_)) => {
            let record = Record { id, is_stand_in: false, ..record };
            publish(cx, &writing, &record).await?;
            Ok(record)
        }
        made_earlier => Ok(made_earlier?),
    }
}

/// The id that [`kept`] gives it, which is the same each time.
pub fn id_as_stash(record: &Record) -> StashId {
    if !record.is_stand_in {
        return record.id.clone();
    }
    let unique = Hash::of(json::to_string(&(&record.source_path, &record.id, record.root)).as_bytes());
    StashId::new(&record.name, record.created_at, &format!("{unique:.24}"))
}

/// A root is only a grant, so the target's project comes before it. With `/` granted, the working directory decides.
async fn timeline_for(cx: &Context, target: Option<&Located>) -> Result<Timeline> {
    let target = target.map(|target| &target.real);
    let directories = match cx.settings().roots.first().map(|root| &root.real) {
        Some(root) if root.is_empty() => [cx.tuning().working_directory(), target],
        root => [target, root],
    };
    for directory in directories.into_iter().flatten() {
        match Site::around(cx, directory).await {
            Err(TimelineError::TooWide) => {}
            site => {
                if let Some(timeline) = site?.read(cx).await? {
                    return Ok(timeline);
                }
            }
        }
    }
    Err(TimelineError::NoCheckpoints)
}

async fn record_of(cx: &Context, point: Point, target: Option<&Located>) -> Result<Record> {
    let (timeline, packs) = Packs::after(cx, timeline_for(cx, target)).await?;
    let resolved = timeline.resolve(&packs, point).await?;
    let (checkpoint, turn) = (resolved.checkpoint()?, &resolved.turn);
    let Coverage { rules, skipped, .. } = Coverage::read(&packs, checkpoint.coverage).await?;
    let totals = Cursor::new(&packs, checkpoint.root, Selection::default(), u64::MAX).count().await?;
    let (name, at) = match point {
        Point::After(number) => (format!("turn {number}"), turn.until),
        Point::Before(number) => (format!("before turn {number}"), turn.at),
        Point::Step(number, step) => (format!("turn {number} step {step}"), turn.at),
    };
    let label = (!turn.label.is_empty()).then(|| (String::from("label"), turn.label.clone()));
    let tree = Built { root: checkpoint.root, top: Vec::new(), totals };
    Ok(Record {
        name,
        tool: TOOL.into(),
        custom: label.into_iter().collect(),
        source_path: Some(timeline.project.path.clone()),
        home: Some(Home { project: timeline.project, directory: RelPath::default(), ran_in: Vec::new() }),
        rules,
        skipped: skipped.into_keys().collect(),
        is_stand_in: true,
        ..Record::new(point.to_string().try_into()?, at, &tree)
    })
}
