//! Keeping the index of packs, so that a process need not read every pack's own.
//!
//! A new segment takes in those that are at most twice as large, so there are few, and an object is indexed again only
//! a few times. No lock is needed: each segment stands by itself, and one too many or too few costs only time.

use alloc::vec::Vec;

use super::{
    catalog::{PackFile, read_indexes},
    segment::{SegmentBuilder, new_segment_file},
    view::{Cover, Files},
};
use crate::{
    engine::{
        effect::{Change, IoResult},
        task::Context,
    },
    store::{layout, make_directory, storage::Storage},
};

/// A segment is made in memory, at 28 bytes an object.
const SEGMENT_OBJECTS: usize = 1 << 20;

/// Reading the indexes of this many objects, or packs, costs a process about what opening a segment does.
const UNCOVERED_OBJECTS: usize = 1024;
const UNCOVERED_PACKS: usize = 32;

const PACKS_AT_ONCE: usize = 16;

pub(super) fn is_due(cx: &Context, uncovered_packs: usize, uncovered_objects: usize) -> bool {
    uncovered_packs > cx.tuning().batch(UNCOVERED_PACKS) || uncovered_objects > UNCOVERED_OBJECTS
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stale {
    /// What a segment says of packs that are gone may stay, up to half of it.
    Tolerated,
    Erased,
}

pub async fn erase(cx: &Context) -> IoResult<()> {
    let segments = Files::list(cx).await?.segments.into_iter();
    cx.apply(Vec::from_iter(segments.map(|(place, _)| Change::Remove { place }))).await
}

pub async fn update(cx: &Context, stale: Stale) -> IoResult<()> {
    let files = Files::list(cx).await?;
    let (covers, mut uncovered) = files.cover(cx, &[]).await?;
    let is_worth_keeping = |cover: &Cover| match stale {
        Stale::Tolerated => 2 * cover.object_count() > cover.segment.object_count(),
        Stale::Erased => cover.packs().count() == cover.segment.packs.len(),
    };
    let (mut kept, outdated): (Vec<_>, Vec<_>) = covers.into_iter().partition(is_worth_keeping);
    uncovered.extend(outdated.iter().flat_map(Cover::packs).map(|(pack, _)| pack));
    // Without a segment, the packs' own indexes serve. The outdated ones go in any case.
    let _ = write_segments(cx, &uncovered, &mut kept).await;
    let retired =
        files.segments.into_iter().filter(|(file, _)| !kept.iter().any(|cover| cover.segment.file == *file));
    let removals = Vec::from_iter(retired.map(|(place, _)| Change::Remove { place }));
    if !removals.is_empty() {
        cx.apply(removals).await?;
    }
    Ok(())
}

/// Takes from `kept`, which descends by size, the segments that the last new one replaces.
async fn write_segments(cx: &Context, uncovered: &[PackFile], kept: &mut Vec<Cover>) -> IoResult<()> {
    let mut builder = SegmentBuilder::default();
    add(cx, &mut builder, uncovered).await?;
    if !is_due(cx, uncovered.len(), builder.len()) {
        return Ok(());
    }
    let fits = |cover: &Cover, new: usize| {
        cover.object_count() <= (2 * new).min(SEGMENT_OBJECTS.saturating_sub(new))
    };
    while let Some(cover) = kept.pop_if(|cover| fits(cover, builder.len())) {
        add(cx, &mut builder, &Vec::from_iter(cover.packs().map(|(pack, _)| pack))).await?;
    }
    write(cx, builder).await
}

/// Writes the segment whenever it is full.
async fn add(cx: &Context, builder: &mut SegmentBuilder, packs: &[PackFile]) -> IoResult<()> {
    for batch in packs.chunks(PACKS_AT_ONCE) {
        if builder.len() >= SEGMENT_OBJECTS {
            write(cx, core::mem::take(builder)).await?;
        }
        read_indexes(&Storage::local(cx), batch, |pack| builder.add(&pack)).await?;
    }
    Ok(())
}

async fn write(cx: &Context, builder: SegmentBuilder) -> IoResult<()> {
    if !builder.has_packs() {
        return Ok(());
    }
    let ([pages, header], staged) = (cx.compute(move || builder.build()).await?, layout::staging_file(cx));
    let (offset, file) = (pages.len() as u64, new_segment_file(cx, pages.len()));
    let written = cx.apply([
        make_directory(layout::cache()),
        make_directory(layout::pack_index()),
        Change::Create { place: staged.clone(), mode: layout::FILE_MODE, bytes: pages },
        Change::Write { place: staged.clone(), offset, pieces: Vec::from([header]) },
        Change::Replace { from: staged.clone(), to: file },
    ]);
    let outcome = written.await;
    if outcome.is_err() {
        cx.discard([staged]).await;
    }
    outcome
}
