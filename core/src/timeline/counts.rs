//! How many files and lines a turn has changed. Counting a wide turn reads all of it, so the cache keeps those numbers,
//! and upkeep works them out once the turn has ended.

use alloc::vec::Vec;

use serde::{Deserialize, Serialize};

use super::{
    Result, Timeline, TimelineFile, Turn,
    changes::{Comparer, by_path},
    model::Stretch,
};
use crate::{
    engine::{effect::IoResult, hash::Hash, limits::MIB, task::Context},
    project::registry,
    snapshot::{
        diff::{Binaries, FileChange, PatchPage, Side},
        tree::Selection,
    },
    store::{self, layout, pack::Packs, pages::read_cached, sealed},
};

const KIND: &str = "cairn counts 1";

/// A turn with fewer files is counted in about the time that it takes to start a process.
const WIDE_FILES: u64 = 32;
/// Of all projects together. The cache holds only numbers, so it tells none of them about another.
const KEPT_TURNS: usize = 1024;
/// Upkeep counts the turns that a first page shows.
const PREPARED_TURNS: usize = 20;

/// The lines of a turn are counted only up to so many files and bytes, so that a listing stays quick.
const COUNTED_FILES: usize = 2000;
const COUNTED_BYTES: u64 = 32 * MIB as u64;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Lines {
    pub added: u64,
    pub removed: u64,
}

impl Lines {
    /// `None` if there is too much to count.
    pub async fn of(cx: &Context, sides: [Side; 2], files: &[FileChange]) -> Result<Option<Self>> {
        let nodes = files.iter().flat_map(|file| [&file.difference.old, &file.difference.new]).flatten();
        if files.len() > COUNTED_FILES || nodes.map(|node| node.size).sum::<u64>() > COUNTED_BYTES {
            return Ok(None);
        }
        let (patches, mut lines) = (PatchPage::new(cx, sides, 0, Binaries::Small), Self::default());
        for file in files {
            let counts = patches.count(file).await?;
            lines = Self { added: lines.added + counts.added, removed: lines.removed + counts.removed };
        }
        Ok(Some(lines))
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Counts {
    pub files: usize,
    pub lines: Option<Lines>,
    /// The files that may have been changed by someone else.
    pub uncertain: usize,
    /// The files that it made and deleted again.
    pub passing: usize,
}

impl Counts {
    /// `files` are those that differ over `stretches`. No line is counted.
    pub async fn of_files(
        comparer: &mut Comparer,
        stretches: &[Stretch],
        files: &[FileChange],
    ) -> Result<Self> {
        let uncertain = Vec::from_iter(stretches.iter().filter(|stretch| stretch.is_uncertain).cloned());
        let mut uncertain = comparer.differences(&uncertain, &Selection::default()).await?;
        uncertain.dedup_by(|a, b| a.path == b.path);
        let passing = comparer.passing(stretches).await?.len();
        Ok(Self { files: by_path(files).len(), lines: None, uncertain: uncertain.len(), passing })
    }
}

fn is_wide(turn: &Turn) -> bool {
    turn.found_files >= WIDE_FILES
}

/// Whether one of the turns that a prompt, or the end of a turn, may have closed is wide and has not been counted.
pub async fn are_due(cx: &Context, timeline: &Timeline) -> bool {
    let mut counter = Counter::default();
    for turn in timeline.turns.recent.iter().rev().take(3).filter(|turn| is_wide(turn)) {
        if matches!(counter.recall(cx, turn).await, Ok(None)) {
            return true;
        }
    }
    false
}

/// The cache of counts. It is read when the first wide turn is met.
#[derive(Default)]
pub struct Counter {
    /// Oldest first, each with the hash of its turn's stretches.
    known: Option<Vec<(Hash, Counts)>>,
    has_learned: bool,
}

fn key(stretches: &[Stretch]) -> Hash {
    let ends = |it: &Stretch| {
        (it.before.root, it.before.coverage, it.after.root, it.after.coverage, it.is_uncertain)
    };
    Hash::of(&sealed::encode(&Vec::from_iter(stretches.iter().map(ends))))
}

impl Counter {
    async fn known(&mut self, cx: &Context) -> IoResult<&mut Vec<(Hash, Counts)>> {
        if self.known.is_none() {
            let bytes = read_cached(cx, layout::counts().span(0, MIB)).await?;
            self.known = bytes.and_then(|bytes| sealed::unseal(KIND, &bytes));
        }
        Ok(self.known.get_or_insert_default())
    }

    async fn find(&mut self, cx: &Context, stretches: &[Stretch]) -> IoResult<Option<Counts>> {
        let key = key(stretches);
        Ok(self.known(cx).await?.iter().rfind(|(known, _)| *known == key).map(|(_, counts)| *counts))
    }

    pub async fn recall(&mut self, cx: &Context, turn: &Turn) -> IoResult<Option<Counts>> {
        if is_wide(turn) { self.find(cx, &turn.stretches).await } else { Ok(None) }
    }

    /// `files` are those that differ over the stretches of a turn or a step. `found_files` says how wide that is.
    pub async fn count(
        &mut self,
        comparer: &mut Comparer,
        stretches: &[Stretch],
        files: &[FileChange],
        found_files: u64,
    ) -> Result<Counts> {
        let (cx, is_kept) = (comparer.packs.cx.clone(), found_files >= WIDE_FILES);
        if is_kept && let Some(counts) = self.find(&cx, stretches).await? {
            return Ok(counts);
        }
        let lines = Lines::of(&cx, comparer.sides(), files).await?;
        let counts = Counts { lines, ..Counts::of_files(comparer, stretches, files).await? };
        if is_kept {
            self.known(&cx).await?.push((key(stretches), counts));
            self.has_learned = true;
        }
        Ok(counts)
    }

    pub async fn store(self, cx: &Context) {
        if let (Some(known), true) = (self.known, self.has_learned) {
            let kept = &known[known.len().saturating_sub(KEPT_TURNS)..];
            store::write_cache(cx, layout::counts(), sealed::seal(KIND, &kept).into()).await;
        }
    }
}

/// Counts the wide turns that have ended in the last day, in every project.
pub async fn count_wide_turns(cx: &Context) -> Result<()> {
    let (mut counter, now) = (Counter::default(), cx.now().await?);
    for part in registry::parts(cx).await? {
        for file in TimelineFile::all(cx, part).await? {
            // Verify reports a damaged one.
            let Ok(Some(timeline)) = file.read(cx).await else { continue };
            for turn in timeline.turns.recent.iter().rev().take(PREPARED_TURNS) {
                let is_due =
                    now.duration_since(turn.until).as_hours() < 24 && !timeline.is_running(turn.number, now);
                if is_due && is_wide(turn) && counter.recall(cx, turn).await?.is_none() {
                    // It may have expired meanwhile.
                    let _ = prepare(cx, &mut counter, turn).await;
                }
            }
        }
    }
    counter.store(cx).await;
    Ok(())
}

async fn prepare(cx: &Context, counter: &mut Counter, turn: &Turn) -> Result<Counts> {
    let mut comparer = Comparer::new(Packs::open(cx).await?);
    let files = comparer.files(&turn.stretches).await?.files;
    counter.count(&mut comparer, &turn.stretches, &files, turn.found_files).await
}
