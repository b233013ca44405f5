//! Who wrote each line of a worktree's files. It outlives the checkpoints that it was worked out from.
//!
//! The turns' changes are replayed in the order in which they happened, and each line is traced through them by its
//! content. Upkeep does that for all files and stores the result, so a blame has only the last few changes to replay.

mod change;
mod earlier;
mod file;
mod replay;

use serde::{Deserialize, Serialize};

use self::replay::Replay;
pub use self::{file::Origin, replay::origins_of};
use super::{PATIENCE, Recorder, Result, Timeline, TimelineFile, model::Position, records::RecordTree};
use crate::{
    engine::{hash::Hash, task::Context},
    project::registry,
    store::pack::{PackWriter, Packs},
};

/// Storing a file's lines takes about as much room as a version of it, so upkeep waits for so many turns.
const TURNS_BETWEEN_UPDATES: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Authorship {
    /// A tree with a record for each file that a turn has changed.
    pub root: Option<Hash>,
    /// `None` until it is first stored.
    progress: Option<Progress>,
}

/// How far the stored records go.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// Of the last stretch in them.
    position: Option<Position>,
    /// No turn before this one could still change.
    first_open_turn: u64,
    last_turn: u64,
}

impl Authorship {
    /// Whether the records have all that this turn has changed.
    fn covers(&self, turn: u64) -> bool {
        self.progress.is_some_and(|progress| turn < progress.first_open_turn)
    }
}

impl Timeline {
    pub fn is_authorship_due(&self, cx: &Context) -> bool {
        let stored = self.authorship.progress.map_or(0, |progress| progress.last_turn);
        self.last_turn >= stored + cx.tuning().batch(TURNS_BETWEEN_UPDATES) as u64
    }
}

/// Updates the timelines where that is due, in every project.
pub async fn update_all(cx: &Context) -> Result<()> {
    for part in registry::parts(cx).await? {
        for file in TimelineFile::all(cx, part).await? {
            // Verify reports a damaged one.
            if file.read(cx).await.ok().flatten().is_some_and(|timeline| timeline.is_authorship_due(cx)) {
                update(cx, &file).await?;
            }
        }
    }
    Ok(())
}

/// Brings the stored records up to the last change that no later event can correct. Hooks go on meanwhile.
pub async fn update(cx: &Context, file: &TimelineFile) -> Result<()> {
    let (Some(record), packs) = Packs::after(cx, file.read_record(cx)).await? else { return Ok(()) };
    store(cx, file, &record.settled, packs).await
}

/// Call it before the checkpoints of turns up to `newest` expire, which settles all events too.
pub async fn update_before_expiry(cx: &Context, file: &TimelineFile, newest: u64) -> Result<()> {
    match Packs::after(cx, file.read(cx)).await? {
        (Some(timeline), packs) if !timeline.authorship.covers(newest) => {
            store(cx, file, &timeline, packs).await
        }
        _ => Ok(()),
    }
}

async fn store(cx: &Context, file: &TimelineFile, timeline: &Timeline, packs: Packs) -> Result<()> {
    let changes = change::since_update(timeline, &packs).await?;
    let mut replay = Replay::new(timeline, &timeline.top.path, packs).await?;
    for change in &changes {
        let files = replay.files(change, None).await?;
        replay.apply(change, files).await?;
    }
    let (records, earlier) = (replay.into_records(), timeline.authorship.progress);
    let progress = Some(Progress {
        position: changes
            .last()
            .map(|last| last.stretch.position)
            .max(earlier.map(|it| it.position))
            .flatten(),
        first_open_turn: timeline.turns.recent.first().map_or(timeline.last_turn, |turn| turn.number),
        last_turn: timeline.last_turn,
    });

    let Some(mut recorder) = Recorder::of_file(cx, file, PATIENCE).await? else { return Ok(()) };
    let is_cleared = recorder.timeline().last_event < timeline.last_event;
    let (stored, writing) = recorder.authorship();
    if *stored != timeline.authorship || is_cleared {
        return Ok(());
    }
    if !records.is_empty() {
        let packs = Packs::open(cx).await?;
        let storing = PackWriter::run(&packs, writing, async |writer| {
            let mut tree = RecordTree::open(&packs, stored.root).await?;
            for (path, record) in records {
                tree.write(writer, &file::record_of(&path), Some(record)).await?;
            }
            tree.finish(writer).await
        });
        stored.root = Some(storing.await?.value);
    }
    stored.progress = progress;
    recorder.commit().await
}
