//! Protecting, after the event, what has outgrown the checkpoints while it was changed.
//!
//! The later checkpoint lacks such a file or directory, so the two cannot be compared there. The earlier one still has it.

use alloc::{collections::BTreeMap, vec::Vec};

use jiff::Timestamp;

use super::{Author, Change, FileState, Protection, Shape, inspect_paths};
use crate::{
    engine::{
        effect::{self, Kind, Stat},
        limits::PROTECTED_COPY_BYTES,
        path::RelPath,
    },
    snapshot::tree::{Cursor, Entry, Node, Selection},
    store::{self, Writing, pack::Packs},
    timeline::{Checkpoint, Result, coverage::Coverage, model::SideEffect, whose::evidence::TICKS},
};

/// The files and directories that one checkpoint has, and the next has had to skip.
pub struct Outgrown<'a> {
    packs: &'a Packs,
    top: &'a RelPath,
    spots: Selection,
    /// By their paths from `/`.
    earlier: BTreeMap<RelPath, Node>,
}

impl<'a> Outgrown<'a> {
    /// `None` if there are none.
    pub async fn between(
        packs: &'a Packs,
        top: &'a RelPath,
        [before, after]: [&Checkpoint; 2],
    ) -> Result<Option<Self>> {
        if before.coverage == after.coverage {
            return Ok(None);
        }
        let (old, new) =
            (Coverage::read(packs, before.coverage).await?, Coverage::read(packs, after.coverage).await?);
        let spots =
            Selection(new.too_large().filter(|spot| old.blind_spot(spot).is_none()).cloned().collect());
        if spots.0.is_empty() {
            return Ok(None);
        }
        let entries = Cursor::new(packs, before.root, spots.clone(), u64::MAX).collect().await?.into_iter();
        let entries = entries.filter(|entry| spots.holds(&entry.path));
        let earlier = BTreeMap::from_iter(entries.map(|Entry { path, node }| (top.join(&path), node)));
        Ok((!earlier.is_empty()).then_some(Self { packs, top, spots, earlier }))
    }

    /// Whether a path from `/` lies in a directory of them.
    pub fn holds(&self, path: &RelPath) -> bool {
        let inner = path.strip_prefix(self.top).is_some_and(|inner| self.spots.holds(&inner));
        inner && path.ancestors().any(|above| self.earlier.contains_key(above))
    }

    /// Keeps those that have changed `since`, and notes those of the `named` paths that are new among them.
    pub async fn protect(
        &self,
        (protection, writing): (&Protection, &Writing),
        since: Timestamp,
        named: Vec<RelPath>,
        author: impl Fn(&RelPath, Option<&Stat>) -> Author,
    ) -> Result<Option<SideEffect>> {
        let mut paths = Vec::from_iter(named.into_iter().filter(|path| self.holds(path)));
        paths.extend(self.earlier.keys().cloned());
        paths.sort();
        paths.dedup();
        let stats = inspect_paths(&self.packs.cx, paths.iter()).await?;
        let (mut changes, mut room) = (Vec::new(), PROTECTED_COPY_BYTES);
        for (path, stat) in paths.into_iter().zip(stats) {
            let (Ok(stat), node) = (stat, self.earlier.get(&path)) else { continue };
            let author = author(&path, stat.as_ref());
            if author == Author::Person || is_unchanged(node, stat.as_ref(), since) {
                continue;
            }
            let (slot, mut before) = (changes.len(), None);
            if let Some(node) = node {
                before = Some((self.fill(protection, slot, node, &mut room).await?, slot));
            }
            let (after, is_uncertain) = (stat.as_ref().map(FileState::of), author == Author::Uncertain);
            changes.push(Change { path, before, after, is_uncertain });
        }
        if !changes.is_empty() {
            protection.conclude(writing, &changes).await?;
            protection.note_bytes(PROTECTED_COPY_BYTES - room).await?;
        }
        Ok(protection.side_effect(self.top, &changes))
    }

    /// A file that there is no `room` for leaves its slot empty, and so counts as lost.
    async fn fill(
        &self,
        protection: &Protection,
        slot: usize,
        node: &Node,
        room: &mut u64,
    ) -> Result<FileState> {
        let (cx, place) = (&self.packs.cx, protection.before(slot));
        if node.kind != Kind::File || node.size > *room {
            return Ok(FileState::of_node(node));
        }
        *room -= node.size;
        let bytes = self.packs.read_all(node.hash, node.size).await?;
        protection.make_directory().await?;
        cx.apply([
            store::make_directory(place.parent()),
            effect::Change::Remove { place: place.clone() },
            effect::Change::Create { place: place.clone(), mode: node.mode, bytes },
            effect::Change::Sync { places: Vec::from([place.clone(), place.parent()]) },
        ])
        .await?;
        Ok(cx.inspect(&place).await?.map_or_else(|| FileState::of_node(node), |stat| FileState::of(&stat)))
    }
}

fn is_unchanged(node: Option<&Node>, stat: Option<&Stat>, since: Timestamp) -> bool {
    let Some((node, stat)) = node.zip(stat) else { return node.is_none() && stat.is_none() };
    match FileState::of(stat).shape {
        Shape::File { size, .. } => {
            let is_old = i128::from(stat.stamp.changed) < since.as_nanosecond() - TICKS.as_nanos();
            node.kind == Kind::File && size == node.size && is_old
        }
        _ => node.kind == stat.kind,
    }
}
