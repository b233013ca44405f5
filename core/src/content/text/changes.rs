//! The changes between two texts, and making only some of them.

use alloc::vec::Vec;
use core::{hash::Hash, ops::Range};

use gix_imara_diff::{Algorithm, Diff};

use super::{LineRange, patch::intern};

/// Some old lines, and the new ones in their place.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// They are those that a patch shows.
pub fn replacements<T: AsRef<[u8]> + Copy + Default + Eq + Hash>(old: &[T], new: &[T]) -> Vec<Replacement> {
    let input = intern(old, new);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    Replacement::all_of(&diff)
}

impl Replacement {
    pub fn all_of(diff: &Diff) -> Vec<Self> {
        let widen = |range: Range<u32>| range.start as usize..range.end as usize;
        diff.hunks().map(|hunk| Self { old: widen(hunk.before), new: widen(hunk.after) }).collect()
    }

    /// One for each old line, if it only removes them, or has one new line for each.
    fn by_line(self) -> Vec<Self> {
        let step = usize::from(!self.new.is_empty());
        if self.old.is_empty() || step == 1 && self.new.len() != self.old.len() {
            return Vec::from([self]);
        }
        let new = |offset: usize| self.new.start + offset * step..self.new.start + (offset + 1) * step;
        self.old.clone().enumerate().map(|(offset, at)| Self { old: at..at + 1, new: new(offset) }).collect()
    }

    /// An insertion takes the lines on both its sides.
    fn is_chosen_by(&self, range: LineRange) -> bool {
        let own = LineRange::of(&self.old);
        if self.old.is_empty() { range.covers(own) } else { range.overlaps(own) }
    }
}

/// Where the old line at `at` is among the new ones, or what has taken its place begins.
pub fn position_after(replacements: &[Replacement], at: usize) -> usize {
    match replacements.iter().rfind(|it| it.old.start <= at) {
        Some(last) if at < last.old.end => last.new.start,
        Some(last) => last.new.end + at - last.old.end,
        None => at,
    }
}

/// Why some lines cannot be changed by themselves.
pub enum Misfit {
    /// They have no change.
    Idle(LineRange),
    /// They are only a part of these, which change as one.
    Within(LineRange),
}

/// `old` with only those changes towards `new` that lie in the `ranges`.
pub fn apply_within(old: &[&[u8]], new: &[&[u8]], ranges: &[LineRange]) -> Result<Vec<u8>, Misfit> {
    let all = Vec::from_iter(replacements(old, new).into_iter().flat_map(Replacement::by_line));
    let mut is_chosen = alloc::vec![false; all.len()];
    for range in ranges.iter().copied() {
        let mut own = Vec::from_iter((0..all.len()).filter(|at| all[*at].is_chosen_by(range)));
        if own.is_empty() {
            // It can only mean the insertions at its edges.
            own.extend((0..all.len()).filter(|at| range.overlaps(LineRange::of(&all[*at].old))));
        }
        if own.is_empty() {
            return Err(Misfit::Idle(range));
        }
        own.into_iter().for_each(|at| is_chosen[at] = true);
    }
    let (mut lines, mut done) = (Vec::<&[u8]>::new(), 0);
    for (change, _) in all.into_iter().zip(is_chosen).filter(|(_, is_chosen)| *is_chosen) {
        let is_named = |at: usize| ranges.iter().any(|range| range.covers(LineRange::of(&(at..at + 1))));
        if !change.old.clone().all(is_named) {
            return Err(Misfit::Within(LineRange::of(&change.old)));
        }
        lines.extend(old[done..change.old.start].iter().chain(&new[change.new]));
        done = change.old.end;
    }
    lines.extend(&old[done..]);
    Ok(join(lines))
}

/// A line that was a text's last may lack its newline, and gets one if another follows.
pub fn join<'a>(lines: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut text = Vec::new();
    for line in lines {
        if text.last().is_some_and(|last| *last != b'\n') {
            text.push(b'\n');
        }
        text.extend_from_slice(line);
    }
    text
}
