//! The pieces of an undo, for a person to choose from.

use alloc::{string::String, vec::Vec};

use super::lines::{ChosenLines, text_of};
use crate::{
    content::text::{
        LineRange,
        changes::{Replacement, replacements},
        patch::{Patch, groups, lines},
    },
    engine::{hash::Hash, page::Page, path::spell},
    snapshot::diff::{Binaries, FileChange, PatchPage},
    timeline::{
        Result, Stretch,
        changes::{Comparer, PathChange, by_path},
    },
};

const CONTEXT: usize = 3;

#[derive(Clone, Debug)]
pub struct Hunk {
    /// What the undo does to its file.
    pub file: PathChange,
    /// `None` if the file goes back only as a whole.
    pub lines: Option<ChosenLines>,
    /// From the present to what is to be. It is empty for what is binary or ignored.
    pub patch: String,
    /// The smaller ones that it can be split into.
    pub parts: Vec<Self>,
}

/// `way` leads from the present to the goal.
pub async fn of(comparer: &mut Comparer, way: &Stretch) -> Result<Vec<Hunk>> {
    let (cx, mut hunks) = (comparer.packs.cx.clone(), Vec::new());
    let coverages = [comparer.coverage(&way.before).await?, comparer.coverage(&way.after).await?];
    for change in comparer.files(core::slice::from_ref(way)).await?.files {
        let Some(file) = by_path(core::slice::from_ref(&change)).pop() else { continue };
        let mut whole = Hunk { file, lines: None, patch: String::new(), parts: Vec::new() };
        if coverages.iter().any(|coverage| change.paths().iter().any(|path| coverage.is_ignored(path))) {
            hunks.push(whole);
        } else if let Some((version, texts)) = edit(comparer, &change).await? {
            hunks.extend(divide(&whole, version, texts));
        } else {
            let mut patches = PatchPage::new(&cx, comparer.sides(), CONTEXT as u32, Binaries::Named);
            patches.add(&mut Page::new(&cx), &change, 0).await?;
            whole.patch = patches.patch.text;
            hunks.push(whole);
        }
    }
    Ok(hunks)
}

/// The present version and both texts, if it changes lines of a file that keeps its name.
async fn edit(comparer: &Comparer, change: &FileChange) -> Result<Option<(Hash, [String; 2])>> {
    let [Some(old), Some(new)] = change.nodes() else { return Ok(None) };
    if change.rename.is_some() || old.has_content_of(new) {
        return Ok(None);
    }
    let texts = text_of(&comparer.packs, Some(old)).await?.zip(text_of(&comparer.packs, Some(new)).await?);
    // The spelling is reversible, so lines differ exactly where their bytes do.
    Ok(texts.map(|(before, after)| (old.hash, [spell(&before), spell(&after)])))
}

fn divide(whole: &Hunk, version: Hash, [old, new]: [String; 2]) -> Vec<Hunk> {
    let (old, new) = (lines(&old), lines(&new));
    let hunk = |group: &[Replacement], context: [usize; 2]| {
        let mut patch = Patch::default();
        patch.write_hunk([&old, &new], group, context);
        let ranges = group.iter().map(|change| LineRange::of(&change.old)).collect();
        Hunk {
            lines: Some(ChosenLines { ranges, version: Some(version) }),
            patch: patch.text,
            ..whole.clone()
        }
    };
    let with_parts = |group: &[Replacement]| {
        let gap = |at: usize| match (at.checked_sub(1), group.get(at)) {
            (Some(before), Some(next)) => (next.old.start - group[before].old.end).min(CONTEXT),
            _ => CONTEXT,
        };
        let parts = (0..group.len()).map(|at| hunk(&group[at..=at], [gap(at), gap(at + 1)]));
        Hunk {
            parts: if group.len() > 1 { parts.collect() } else { Vec::new() },
            ..hunk(group, [CONTEXT; 2])
        }
    };
    groups(&replacements(&old, &new), CONTEXT).map(with_parts).collect()
}
