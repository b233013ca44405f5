//! Pairing the files that are gone with those that are new, where they have the same or much the same content.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};
use core::cmp::Reverse;

use bytes::Bytes;

use super::{FileChange, Result, Side, patches::mark_blocked};
use crate::{
    content::text::patch::Rename,
    engine::{
        effect::Kind,
        hash::Hash,
        limits::{RENAME_BYTES, RENAME_FILES},
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::{UNREAD, is_in_git},
        tree::{Difference, Node},
    },
};

/// As in git.
const LEAST_SIMILARITY: u64 = 50;

/// A longer line counts as several, so that an edit to it leaves some in common.
const PIECE_BYTES: usize = 64;

pub struct Changes {
    /// In the order of the differences. A rename stands where its new path does.
    pub files: Vec<FileChange>,
    may_lack_renames: bool,
}

impl Changes {
    pub fn warning(&self) -> Option<&'static str> {
        self.may_lack_renames.then_some(
            "too many files are deleted and added to compare them all, so a rename may show as one of each; narrow the diff to some paths",
        )
    }
}

/// The positions of a deleted file and of an added one, and their similarity in percent.
type Pair = (usize, usize, u64);

pub async fn pair(cx: &Context, sides: &[Side; 2], mut differences: Vec<Difference>) -> Result<Changes> {
    let (mut gone, mut new) = (candidates(&differences, 0), candidates(&differences, 1));
    let mut may_lack_renames = !hash_new(cx, &sides[1], &mut differences, (&gone, &new)).await?;
    let mut pairs = equal(&differences, &gone, &new);
    let paired = BTreeSet::from_iter(pairs.iter().flat_map(|(from, to, _)| [*from, *to]));
    for positions in [&mut gone, &mut new] {
        positions.retain(|at| !paired.contains(at));
    }
    match similar(cx, sides, &differences, [gone, new]).await? {
        Some(similar) => pairs.extend(similar),
        None => may_lack_renames = true,
    }
    pairs.extend(empty_in_moved_directories(&differences, &pairs));
    let mut files = Vec::from_iter(differences.into_iter().map(|it| Some(FileChange::from(it))));
    for (from, to, similarity) in pairs {
        if let (Some(FileChange { difference: from, .. }), Some(to)) = (files[from].take(), &mut files[to]) {
            (to.difference.old, to.rename) = (from.old, Some(Rename { from: from.path, similarity }));
        }
    }
    let mut files = Vec::from_iter(files.into_iter().flatten());
    mark_blocked(&mut files);
    Ok(Changes { files, may_lack_renames })
}

/// The only side of a file that is gone or new.
fn node(Difference { old, new, .. }: &Difference) -> Option<&Node> {
    old.as_ref().xor(new.as_ref())
}

fn size(difference: &Difference) -> u64 {
    node(difference).map_or(0, |node| node.size)
}

/// The files that only this side has. All empty files are alike, so they say nothing.
fn candidates(differences: &[Difference], side: usize) -> Vec<usize> {
    let is_candidate = |difference: &Difference| {
        [&difference.old, &difference.new][side].is_some()
            && node(difference).is_some_and(|node| node.kind == Kind::File && node.size > 0)
            && !is_in_git(&difference.path)
    };
    (0..differences.len()).filter(|at| is_candidate(&differences[*at])).collect()
}

/// Hashes the new files of a directory that have the size of one that is gone. Returns whether it got to all.
async fn hash_new(
    cx: &Context,
    side: &Side,
    differences: &mut [Difference],
    (gone, new): (&[usize], &[usize]),
) -> Result<bool> {
    let (sizes, mut room) =
        (BTreeSet::from_iter(gone.iter().map(|at| size(&differences[*at]))), RENAME_BYTES);
    for at in new {
        let Difference { path, new: Some(node), .. } = &mut differences[*at] else { continue };
        if node.hash == UNREAD && sizes.contains(&node.size) {
            let Some(left) = room.checked_sub(node.size) else { return Ok(false) };
            room = left;
            if let Ok(bytes) = side.content(cx, path, node).await? {
                node.hash = cx.compute(move || Hash::of(&bytes)).await?;
            }
        }
    }
    Ok(true)
}

/// Of several equal files, one with the same name is preferred.
fn equal(differences: &[Difference], gone: &[usize], new: &[usize]) -> Vec<Pair> {
    let (mut pairs, mut paired) = (Vec::new(), BTreeSet::new());
    for is_by_name in [true, false] {
        let key = |at: usize| {
            (node(&differences[at]).map(|node| node.hash), is_by_name.then(|| differences[at].path.name()))
        };
        let mut unpaired = BTreeMap::<_, Vec<usize>>::new();
        for at in gone.iter().rev().filter(|at| !paired.contains(*at)) {
            unpaired.entry(key(*at)).or_default().push(*at);
        }
        for to in new {
            if !paired.contains(to)
                && let Some(from) = unpaired.get_mut(&key(*to)).and_then(Vec::pop)
            {
                paired.extend([from, *to]);
                pairs.push((from, *to, 100));
            }
        }
    }
    pairs
}

/// An empty file has moved if it is gone from a directory, and new where other files of that directory went.
fn empty_in_moved_directories(differences: &[Difference], pairs: &[Pair]) -> Vec<Pair> {
    let is_empty =
        |at: &usize| node(&differences[*at]).is_some_and(|it| it.kind == Kind::File && it.size == 0);
    let (gone, new): (Vec<_>, Vec<_>) =
        (0..differences.len()).filter(is_empty).partition(|at| differences[*at].new.is_none());
    if gone.is_empty() || new.is_empty() {
        return Vec::new();
    }
    let mut new = BTreeMap::from_iter(new.into_iter().map(|at| (&differences[at].path, at)));
    let moves =
        pairs.iter().filter_map(|(from, to, _)| moved_directory([from, to].map(|at| &differences[*at].path)));
    let moves = BTreeMap::from_iter(moves.map(|[from, to]| (from, to)));
    let follow = |from: usize| {
        let path = &differences[from].path;
        let (old, moved) = path.ancestors().rev().find_map(|above| moves.get_key_value(above))?;
        Some((from, new.remove(&moved.join(&path.strip_prefix(old)?))?, 100))
    };
    gone.into_iter().filter_map(follow).collect()
}

/// The directory whose move explains that of a file, and where it went. `None` if the file has another name.
pub fn moved_directory(paths: [&RelPath; 2]) -> Option<[RelPath; 2]> {
    let mut directories = paths.map(RelPath::parent);
    while directories.iter().all(|it| !it.parent().is_empty())
        && directories[0].name() == directories[1].name()
    {
        directories = directories.map(|it| it.parent());
    }
    (paths[0].name() == paths[1].name()).then_some(directories)
}

/// `None` if there is too much to compare.
async fn similar(
    cx: &Context,
    sides: &[Side; 2],
    differences: &[Difference],
    positions: [Vec<usize>; 2],
) -> Result<Option<Vec<Pair>>> {
    if positions.iter().any(Vec::is_empty) {
        return Ok(Some(Vec::new()));
    }
    let all = positions.iter().flatten();
    if all.clone().count() > RENAME_FILES
        || all.map(|at| size(&differences[*at])).fold(0, u64::saturating_add) > RENAME_BYTES
    {
        return Ok(None);
    }
    let mut contents = [Vec::new(), Vec::new()];
    for ((side, positions), contents) in sides.iter().zip(positions).zip(&mut contents) {
        for at in positions {
            let Some(node) = node(&differences[at]) else { continue };
            contents.extend(side.content(cx, &differences[at].path, node).await?.map(|bytes| (at, bytes)));
        }
    }
    Ok(Some(cx.compute(move || match_similar(&contents)).await?))
}

/// Each distinct line, with the bytes that all its copies take.
fn weighed_lines(content: &[u8]) -> BTreeMap<&[u8], u64> {
    let mut lines = BTreeMap::new();
    for piece in content.split_inclusive(|byte| *byte == b'\n').flat_map(|line| line.chunks(PIECE_BYTES)) {
        *lines.entry(piece).or_default() += piece.len() as u64;
    }
    lines
}

/// Similarity is the share of the larger file that lies in lines which both have.
fn match_similar([gone, new]: &[Vec<(usize, Bytes)>; 2]) -> Vec<Pair> {
    let mut holders = BTreeMap::<_, Vec<_>>::new();
    for (number, (_, content)) in gone.iter().enumerate() {
        for (line, weight) in weighed_lines(content) {
            holders.entry(line).or_default().push((number, weight));
        }
    }
    let mut pairs = Vec::new();
    for (to, content) in new {
        let mut shared = alloc::vec![0; gone.len()];
        for (line, weight) in weighed_lines(content) {
            for (number, other) in holders.get(line).into_iter().flatten() {
                shared[*number] += weight.min(*other);
            }
        }
        let scored = gone.iter().zip(shared).map(|((from, old), shared)| {
            (*from, *to, (100 * shared / old.len().max(content.len()).max(1) as u64).min(99))
        });
        pairs.extend(scored.filter(|(.., similarity)| *similarity >= LEAST_SIMILARITY));
    }
    pairs.sort_by_key(|(.., similarity)| Reverse(*similarity));
    let mut paired = BTreeSet::new();
    pairs.retain(|(from, to, _)| {
        let is_free = !paired.contains(from) && !paired.contains(to);
        paired.extend([*from, *to].into_iter().filter(|_| is_free));
        is_free
    });
    pairs
}
