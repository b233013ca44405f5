//! A turn as a document: its prompt, its commands, its reply, and then for each file the lines that it removed and those that it added.
//!
//! The lines that stayed are left empty, so that every line keeps its number.

use alloc::vec::Vec;

use bytes::Bytes;
use gix_imara_diff::{Algorithm, Diff};
use serde::Serialize;

use super::Result;
use crate::{
    content::{detect::reads_as_text, text::patch::intern, view::Reason},
    engine::{effect::Kind, hash::Hash, limits::TURN_FILE_BYTES, path::RelPath},
    snapshot::{diff::FileChange, tree::Difference},
    store::pack::Packs,
    timeline::{self, Timeline, Turn, changes::Comparer},
};

/// Raise it when a turn's texts get other numbers, so that the turns are indexed again.
pub const EDITION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum TurnPart {
    Prompt,
    Command,
    Reply,
    Removed,
    Added,
}

impl TurnPart {
    /// The first texts of a turn.
    const SAID: [Self; 3] = [Self::Prompt, Self::Command, Self::Reply];

    pub fn is_of_file(self) -> bool {
        !Self::SAID.contains(&self)
    }
}

/// The first texts of a turn. One of which no prompt is kept has its label.
pub async fn said(packs: &Packs, turn: &Turn, timeline: &Timeline) -> Result<[Bytes; 3]> {
    let text = timeline.journal.open(packs).await?.text(turn.number).await?;
    let is_quoted = turn.kind == timeline::Kind::Undo;
    let prompt = if text.prompt.is_empty() && !is_quoted { turn.label.clone() } else { text.prompt };
    Ok([prompt, text.commands.join("\n"), text.reply].map(Bytes::from))
}

/// Whether a turn may only have put back, or taken away, lines that another wrote: by an undo, a switch or a reset.
pub fn may_repeat(turn: &Turn) -> bool {
    turn.kind != timeline::Kind::Agent
        || turn.stretches.iter().any(|it| !it.is_empty() && it.may_follow_git())
}

/// The files whose lines changed. One that only moved is left out, as is one that git ignores. An undo has none, since
/// its lines are another turn's.
pub async fn changed_files(packs: &Packs, turn: &Turn) -> Result<Vec<FileChange>> {
    if turn.kind == timeline::Kind::Undo {
        return Ok(Vec::new());
    }
    let mut comparer = Comparer::new(packs.clone());
    let mut files = comparer.shown_files(&turn.stretches).await?.0.files;
    files.extend(comparer.passing(&turn.stretches).await?.into_iter().map(FileChange::from));
    files.retain_mut(|FileChange { difference: Difference { old, new, .. }, .. }| {
        let [old, new] = [old, new].map(|side| {
            side.take_if(|node| node.kind != Kind::File);
            side.as_ref().map(|node| node.hash)
        });
        old != new
    });
    Ok(files)
}

/// The number of the text that a file's removed lines are. The next is its added lines.
pub fn first_text(file: usize) -> u64 {
    (TurnPart::SAID.len() + 2 * file) as u64
}

/// The removed and the added lines, or why they cannot be had.
pub async fn changed_lines(
    packs: &Packs,
    file: &Difference,
) -> Result<core::result::Result<[Bytes; 2], Reason>> {
    let mut versions = [Bytes::new(), Bytes::new()];
    for (bytes, node) in versions.iter_mut().zip([&file.old, &file.new]) {
        match node {
            Some(node) if node.size > TURN_FILE_BYTES => return Ok(Err(Reason::TooLarge)),
            Some(node) => *bytes = packs.read_all(node.hash, TURN_FILE_BYTES).await?,
            None => {}
        }
    }
    Ok(packs.cx.compute(move || removed_and_added(&versions)).await?.ok_or(Reason::NotText))
}

pub struct Text {
    pub part: TurnPart,
    pub path: RelPath,
    /// Of the version of the file that has these lines.
    pub hash: Option<Hash>,
    pub text: Bytes,
}

pub async fn text(
    packs: &Packs,
    said: &[Bytes; 3],
    files: &[FileChange],
    number: u64,
) -> Result<Option<Text>> {
    if let Some((part, text)) = TurnPart::SAID.into_iter().zip(said).nth(number as usize) {
        return Ok(Some(Text { part, path: RelPath::default(), hash: None, text: text.clone() }));
    }
    let number = number as usize - said.len();
    let Some(file) = files.get(number / 2) else { return Ok(None) };
    let Ok(texts) = changed_lines(packs, &file.difference).await? else { return Ok(None) };
    let side = number % 2;
    Ok(Some(Text {
        part: [TurnPart::Removed, TurnPart::Added][side],
        path: file.paths()[side].clone(),
        hash: file.nodes()[side].map(|node| node.hash),
        text: texts[side].clone(),
    }))
}

/// `None` unless both versions are text.
fn removed_and_added(versions: &[Bytes; 2]) -> Option<[Bytes; 2]> {
    if !versions.iter().all(|version| version.is_empty() || reads_as_text(version)) {
        return None;
    }
    let [old, new] =
        versions.each_ref().map(|text| Vec::from_iter(text.split_inclusive(|byte| *byte == b'\n')));
    let diff = Diff::compute(Algorithm::Myers, &intern(&old, &new));
    let keep = |lines: &[&[u8]], is_changed: &dyn Fn(u32) -> bool| {
        let kept = (0..).zip(lines).map(|(number, line)| if is_changed(number) { *line } else { b"\n" });
        Bytes::from(Vec::from_iter(kept).concat())
    };
    Some([keep(&old, &|line| diff.is_removed(line)), keep(&new, &|line| diff.is_added(line))])
}
