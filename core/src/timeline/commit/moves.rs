//! Lines that an agent has moved, and that it had not written and git did not have. Their new place may be their only one.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use bytes::Bytes;

use super::{Refusal, revision::lines_of};
use crate::{
    content::text::trace::split,
    engine::path::RelPath,
    git::{Plumbing, Versions},
    snapshot::tree::Difference,
    store::pack::Packs,
    timeline::Result,
};

/// Fewer may be the same by chance, unless they are half of what was taken or written.
const TELLING_BYTES: usize = 60;

/// An agent's change to one file.
pub struct Change<'a> {
    pub turn: u64,
    pub difference: Difference,
    /// The commit of that time.
    pub commit: Option<&'a str>,
    pub starts_as_committed: bool,
}

/// A line without its indentation, if it has words in it.
pub fn wording(line: &[u8]) -> Option<&[u8]> {
    line.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()).then(|| line.trim_ascii())
}

type Wordings = BTreeSet<Bytes>;

/// Those that only the old version has, and those that only the new one has.
async fn lost_and_gained(packs: &Packs, Difference { old, new, .. }: &Difference) -> Result<[Wordings; 2]> {
    let [old, new] = [lines_of(packs, old).await?, lines_of(packs, new).await?];
    // The first line is the mode.
    let [old, new] = [&old, &new].map(|lines| lines.get(1..).unwrap_or_default());
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let [old, new] = [old, new].map(|lines| {
        BTreeSet::from_iter(lines[start..lines.len() - end].iter().filter_map(|it| wording(it)))
    });
    Ok([&old - &new, &new - &old].map(|lines| lines.into_iter().map(Bytes::copy_from_slice).collect()))
}

/// Those that a text has. What is not text is one line.
fn wordings_of(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    split(text).into_iter().chain([text]).filter_map(wording)
}

fn bytes_of(lines: &[&Bytes]) -> usize {
    lines.iter().map(|line| line.len()).sum()
}

/// Whether someone else may have written in a file before an agent changed it. If not, no file need be read.
fn follows_others(changes: &[Change]) -> bool {
    let mut latest = BTreeMap::new();
    changes.iter().any(|Change { difference: Difference { path, old, new }, starts_as_committed, .. }| {
        latest.insert(path, new) != Some(old) && old.is_some() && !starts_as_committed
    })
}

/// Each change that has gained such lines. With it comes a file that had them all, if the same turn has deleted one.
/// The oldest change comes first.
pub async fn find<'a>(
    packs: &Packs,
    git: &Plumbing,
    changes: &'a [Change<'a>],
    in_head: &Versions,
) -> Result<Vec<(&'a Change<'a>, Option<&'a RelPath>)>> {
    if !follows_others(changes) {
        return Ok(Vec::new());
    }
    let (mut lost, mut gained) = (Vec::new(), Vec::new());
    for change in changes {
        let [own_lost, own_gained] = lost_and_gained(packs, &change.difference).await?;
        lost.push(if change.starts_as_committed { Wordings::new() } else { own_lost });
        gained.push(own_gained);
    }
    forget_committed(git, changes.iter().zip(&mut lost)).await?;
    let (mut written, mut others) = (BTreeSet::new(), BTreeSet::<&[u8]>::new());
    for (at, Change { difference: Difference { path, .. }, .. }) in changes.iter().enumerate() {
        others.extend(lost[at].iter().filter(|line| !written.contains(&(path, *line))).map(|line| &line[..]));
        written.extend(gained[at].iter().map(|line| (path, line)));
    }
    if others.is_empty() {
        return Ok(Vec::new());
    }
    // Git may have them under an earlier name of their file.
    for version in in_head.values().flatten() {
        wordings_of(&version.bytes).for_each(|line| _ = others.remove(line));
    }
    let [taken, placed] = [&lost, &gained].map(|all| {
        Vec::from_iter(
            all.iter().map(|lines| Vec::from_iter(lines.iter().filter(|line| others.contains(&line[..])))),
        )
    });
    let [takings, placings] = [&taken, &placed].map(|all| positions(all));

    let mut moves = Vec::new();
    for (at, change) in changes.iter().enumerate().filter(|(at, _)| !placed[*at].is_empty()) {
        let (lines, is_in_turn) = (&placed[at], |other: &usize| changes[*other].turn == change.turn);
        // The lines that its turn has put nowhere else, by the change that took them last.
        let mut by_source = BTreeMap::<usize, Vec<&Bytes>>::new();
        for line in
            lines.iter().filter(|line| placings[*line].iter().filter(|it| is_in_turn(it)).nth(1).is_none())
        {
            let sources = takings.get(line).map_or(&[][..], Vec::as_slice);
            if let Some(source) = sources.iter().rfind(|source| **source < at || is_in_turn(source)) {
                by_source.entry(*source).or_default().push(line);
            }
        }
        let is_most_taken = |(source, own): (&usize, &Vec<&Bytes>)| {
            (is_in_turn(source) || own.len() > 1) && 2 * bytes_of(own) >= bytes_of(&taken[*source])
        };
        let half_written = bytes_of(&Vec::from_iter(&gained[at])).div_ceil(2);
        if bytes_of(lines) >= TELLING_BYTES.min(half_written) || by_source.iter().any(is_most_taken) {
            let had_all = |source: &usize| lines.iter().all(|line| lost[*source].contains(*line));
            let sources = by_source.into_keys().filter(is_in_turn).filter(had_all);
            let deleted = sources.map(|source| &changes[source].difference).find(|it| it.new.is_none());
            moves.push((change, deleted.map(|deletion| &deletion.path)));
        }
    }
    Ok(moves)
}

/// Of the lists that have each line.
fn positions<'a>(lists: &[Vec<&'a Bytes>]) -> BTreeMap<&'a Bytes, Vec<usize>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (at, lines) in lists.iter().enumerate() {
        lines.iter().for_each(|line| all.entry(*line).or_default().push(at));
    }
    all
}

/// Takes out of each change's lines those that its commit has in that file.
async fn forget_committed<'a>(
    git: &Plumbing,
    losses: impl Iterator<Item = (&'a Change<'a>, &'a mut Wordings)>,
) -> Result<()> {
    let mut by_file = BTreeMap::<_, Vec<_>>::new();
    for (change, lost) in losses.filter(|(_, lost)| !lost.is_empty()) {
        if let Some(commit) = change.commit {
            by_file.entry((commit, &change.difference.path)).or_default().push(lost);
        }
    }
    let texts = git.files(&Vec::from_iter(by_file.keys().copied())).await.map_err(Refusal::Git)?;
    for (losses, text) in by_file.into_values().zip(texts) {
        let text = text.unwrap_or_default();
        let committed = BTreeSet::from_iter(wordings_of(&text));
        losses.into_iter().for_each(|lost| lost.retain(|line| !committed.contains(&line[..])));
    }
    Ok(())
}
