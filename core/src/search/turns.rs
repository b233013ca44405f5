//! A turn as a document: its prompt, and then for each file the lines that it removed and those that it added.
//!
//! The lines that stayed are left empty, so that every line keeps its number.

use alloc::{collections::BTreeSet, vec::Vec};

use bytes::Bytes;
use gix_imara_diff::{Algorithm, Diff};
use serde::Serialize;

use super::Result;
use crate::{
    content::{detect::reads_as_text, text::patch::intern, view::Reason},
    engine::{effect::Kind, hash::Hash, limits::TURN_FILE_BYTES, path::RelPath},
    snapshot::tree::{Difference, Node},
    store::pack::Packs,
    timeline::{Turn, changes::Comparer},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum TurnPart {
    Prompt,
    Removed,
    Added,
}

/// The files whose lines changed. One that only moved is left out, as is one that git ignores.
pub async fn changed_files(packs: &Packs, turn: &Turn) -> Result<Vec<Difference>> {
    let mut comparer = Comparer::new(packs.clone());
    let (mut files, _) = comparer.shown_differences(&turn.stretches).await?;
    files.extend(comparer.passing(&turn.stretches).await?);
    for file in &mut files {
        for side in [&mut file.old, &mut file.new] {
            side.take_if(|node| node.kind != Kind::File);
        }
    }
    let alone =
        |one: &Option<Node>, other: &Option<Node>| Some(one.as_ref().filter(|_| other.is_none())?.hash);
    let deleted = BTreeSet::from_iter(files.iter().filter_map(|file| alone(&file.old, &file.new)));
    let added = BTreeSet::from_iter(files.iter().filter_map(|file| alone(&file.new, &file.old)));
    files.retain(|Difference { old, new, .. }| match (old, new) {
        (Some(old), Some(new)) => old.hash != new.hash,
        (Some(old), None) => !added.contains(&old.hash),
        (None, Some(new)) => !deleted.contains(&new.hash),
        (None, None) => false,
    });
    Ok(files)
}

/// The number of the text that a file's removed lines are. The next is its added lines.
pub fn first_text(file: usize) -> u64 {
    1 + 2 * file as u64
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

pub struct TurnText {
    pub part: TurnPart,
    pub path: RelPath,
    /// Of the version of the file that has these lines.
    pub hash: Option<Hash>,
    pub text: Bytes,
}

pub async fn text(packs: &Packs, turn: &Turn, files: &[Difference], number: u64) -> Result<Option<TurnText>> {
    let Some(number) = (number as usize).checked_sub(1) else {
        let text = turn.label.clone().into();
        return Ok(Some(TurnText { part: TurnPart::Prompt, path: RelPath::default(), hash: None, text }));
    };
    let Some(file) = files.get(number / 2) else { return Ok(None) };
    let Ok([removed, added]) = changed_lines(packs, file).await? else { return Ok(None) };
    let (part, node, text) = if number % 2 == 0 {
        (TurnPart::Removed, &file.old, removed)
    } else {
        (TurnPart::Added, &file.new, added)
    };
    Ok(Some(TurnText { part, path: file.path.clone(), hash: node.as_ref().map(|node| node.hash), text }))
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
