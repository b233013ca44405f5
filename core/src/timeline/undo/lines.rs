//! Taking back only some lines of a file.
//!
//! All of the file is taken back first, but for its conflicts. Of the way from the present to that, only the changes in
//! the chosen lines are then made. So lines always count as the file has them now.

use alloc::{collections::BTreeMap, vec::Vec};
use core::ops::Range;

use bytes::Bytes;

use super::{Clash, Conflict, revert::Reverter};
use crate::{
    content::text::{
        LineRange,
        changes::{Misfit, apply_within, position_after, replacements},
        merge::is_binary,
        trace::split,
    },
    engine::{effect::Kind, hash::Hash, limits::DIFF_BYTES, path::RelPath, task::Context},
    snapshot::tree::{self, Editor, Node},
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
    },
    timeline::{Point, Result, TimelineError},
};

#[derive(Clone, Debug, Default)]
pub struct ChosenLines {
    pub ranges: Vec<LineRange>,
    /// Of the file in which they were chosen, if it was shown.
    pub version: Option<Hash>,
}

pub type LinesByFile = BTreeMap<RelPath, ChosenLines>;

/// Lines of a file that have been changed since, as a merge has met them.
pub struct Overlap {
    pub path: RelPath,
    /// The file at that time. The later stretches had been taken back in it.
    pub text: Bytes,
    pub lines: Vec<Range<usize>>,
}

/// `None` unless it is a text that can be compared.
pub async fn text_of(packs: &Packs, node: Option<&Node>) -> Result<Option<Bytes>> {
    let Some(node) = node.filter(|node| node.kind == Kind::File && node.size <= DIFF_BYTES as u64) else {
        return Ok(None);
    };
    Ok(Some(packs.read_all(node.hash, node.size).await?).filter(|bytes| !is_binary(bytes)))
}

impl Overlap {
    /// With its lines as the tree `now` has them.
    async fn into_conflict(self, packs: &Packs, now: Hash) -> Result<Conflict> {
        let present = text_of(packs, tree::find(packs, now, &self.path).await?.as_ref()).await?;
        let present = present.unwrap_or(self.text.clone());
        let (present, shifts) = (split(&present), replacements(&split(&self.text), &split(&present)));
        let range = |lines: &Range<usize>| {
            let start = position_after(&shifts, lines.start);
            let own = LineRange::of(&(start..start + lines.len()));
            LineRange { first: own.first.max(1), last: own.last.min(present.len()).max(1) }
        };
        Ok(Conflict {
            lines: self.lines.iter().map(range).collect(),
            ..Conflict::new(self.path, Clash::Lines)
        })
    }
}

impl Reverter<'_> {
    /// Call it once all stretches are taken back. `now` is the tree that it began with.
    pub async fn settle_lines(
        &mut self,
        cx: &Context,
        writing: &Writing,
        now: Hash,
        of: Point,
    ) -> Result<()> {
        let (packs, request) = (Packs::open(cx).await?, self.request);
        for overlap in core::mem::take(&mut self.overlaps) {
            let mut conflict = overlap.into_conflict(&packs, now).await?;
            if let Some(chosen) = request.lines.get(&conflict.path) {
                conflict.lines.retain(|own| chosen.ranges.iter().any(|range| range.overlaps(*own)));
            }
            if request.marks_conflicts_in(&conflict.path) {
                self.marked.insert(conflict);
            } else if !conflict.lines.is_empty() {
                self.conflicts.insert(conflict);
            }
        }
        if request.lines.is_empty() || !self.conflicts.is_empty() || self.untouched_paths().next().is_some() {
            return Ok(());
        }
        let (mut goal, mut texts) = (Editor::open(&packs, self.goal.root).await?, Vec::new());
        for (path, chosen) in &request.lines {
            let (present, wanted) = (tree::find(&packs, now, path).await?, goal.get(path).await?);
            if chosen.version.is_some() && chosen.version != present.as_ref().map(|node| node.hash) {
                return Err(TimelineError::Outdated);
            }
            let sides = text_of(&packs, present.as_ref()).await?.zip(text_of(&packs, wanted.as_ref()).await?);
            let (Some((old, new)), Some(present)) = (sides, present) else {
                return Err(TimelineError::NoLines(path.clone()));
            };
            let text =
                apply_within(&split(&old), &split(&new), &chosen.ranges).map_err(|misfit| match misfit {
                    Misfit::Idle(range) => TimelineError::UntouchedLines(of, path.clone(), range),
                    Misfit::Within(range) => TimelineError::Indivisible(path.clone(), range),
                })?;
            if text != new {
                goal.put(path, Node::file(present.mode, text.len() as u64, Hash::of(&text))).await?;
                texts.push(text);
            }
        }
        let storing = PackWriter::run(&packs, writing, async |writer| {
            for text in texts {
                writer.put_bytes(Role::Content, text.into()).await?;
            }
            Ok::<_, TimelineError>(goal.finish(writer).await?)
        });
        self.goal.root = storing.await?.value;
        Ok(())
    }
}
