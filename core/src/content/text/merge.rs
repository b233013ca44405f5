//! The three-way merge of lines. As in git, changes that overlap or touch conflict.

use alloc::{format, string::String, vec::Vec};
use core::{fmt::Display, iter::Peekable, ops::Range};

use bytes::Bytes;
use gix_imara_diff::{Algorithm, Diff, Hunk};

use super::patch::{as_text, intern, lines, slice};
use crate::engine::hash::Hash;

#[derive(Debug, Default)]
pub struct Merged {
    /// With conflict markers, if there are conflicts.
    pub text: String,
    pub has_conflicts: bool,
    /// Our lines in each conflict of a merge of lines, counted from 0.
    pub clashes: Vec<Range<usize>>,
}

impl Merged {
    pub fn conflict(&mut self, names: [impl Display; 2], ours: &[&str], theirs: &[&str]) {
        self.has_conflicts = true;
        for (marker, side) in [(format!("<<<<<<< {}\n", names[0]), ours), ("=======\n".into(), theirs)] {
            self.text += &marker;
            self.text.extend(side.iter().copied());
            self.text.extend((!self.text.ends_with('\n')).then_some('\n'));
        }
        self.text += &format!(">>>>>>> {}\n", names[1]);
    }
}

/// One side's changes, taken in order.
struct Side<'a> {
    lines: Vec<&'a str>,
    hunks: Peekable<alloc::vec::IntoIter<Hunk>>,
    /// Where the last hunk taken ends, in the base and here.
    passed: (u32, u32),
}

impl<'a> Side<'a> {
    fn new(base: &[&'a str], text: &'a str, algorithm: Algorithm) -> Self {
        let lines = lines(text);
        let input = intern(base, &lines);
        let mut diff = Diff::compute(algorithm, &input);
        diff.postprocess_no_heuristic(&input);
        Self { hunks: Vec::from_iter(diff.hunks()).into_iter().peekable(), lines, passed: (0, 0) }
    }

    /// This side's number for an unchanged line of the base.
    fn position(&self, in_base: u32) -> u32 {
        self.passed.1 + (in_base - self.passed.0)
    }

    /// Takes the next hunk if it touches `region`, which grows to cover it.
    fn absorb(&mut self, region: &mut Range<u32>) -> bool {
        let Some(hunk) = self.hunks.next_if(|hunk| hunk.before.start <= region.end) else { return false };
        region.end = region.end.max(hunk.before.end);
        self.passed = (hunk.before.end, hunk.after.end);
        true
    }
}

/// `names` is what the markers call the two sides. `None` unless all three are text.
pub fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8], names: [Hash; 2]) -> Option<Merged> {
    Some(merge(
        [as_text(base)?, as_text(ours)?, as_text(theirs)?],
        Some([&names[0], &names[1]]),
        Algorithm::Myers,
    ))
}

/// Git takes a file for binary if there is a NUL among so many of its first bytes.
const GIT_SAMPLE_BYTES: usize = 8000;

pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().take(GIT_SAMPLE_BYTES).any(|byte| *byte == 0)
}

/// The base, ours and theirs, merged as `git revert` does it: in any encoding, and by its algorithm. Also returns our
/// lines in each conflict. Without `markers` to name the sides, those stay. `None` if one is binary.
pub fn merge_bytes(
    versions: [Bytes; 3],
    markers: Option<[&dyn Display; 2]>,
) -> Option<(Bytes, Vec<Range<usize>>)> {
    if versions.iter().any(|bytes| is_binary(bytes)) {
        return None;
    }
    // One character for each byte, so that any content is text.
    let texts = versions.map(|bytes| String::from_iter(bytes.iter().copied().map(char::from)));
    let merged = merge(texts.each_ref().map(String::as_str), markers, Algorithm::Histogram);
    Some((merged.text.chars().map(|character| character as u8).collect(), merged.clashes))
}

/// The same, but `None` if they conflict.
pub fn merge_cleanly(versions: [Bytes; 3]) -> Option<Bytes> {
    merge_bytes(versions, None).filter(|(_, clashes)| clashes.is_empty()).map(|(text, _)| text)
}

fn merge(
    [base, ours, theirs]: [&str; 3],
    markers: Option<[&dyn Display; 2]>,
    algorithm: Algorithm,
) -> Merged {
    let base = lines(base);
    let mut sides = [ours, theirs].map(|text| Side::new(&base, text, algorithm));
    let (mut merged, mut done) = (Merged::default(), 0);
    while let Some(start) = sides.iter_mut().filter_map(|side| Some(side.hunks.peek()?.before.start)).min() {
        let (mut region, starts) = (start..start, sides.each_ref().map(|side| side.position(start)));
        while sides.iter_mut().any(|side| side.absorb(&mut region)) {}
        let [ours, theirs] =
            [0, 1].map(|at| slice(&sides[at].lines, starts[at]..sides[at].position(region.end)));
        merged.text.extend(slice(&base, done..start).iter().copied());
        done = region.end;
        match slice(&base, region) {
            original if ours == original => merged.text.extend(theirs.iter().copied()),
            original if theirs == original || ours == theirs => merged.text.extend(ours.iter().copied()),
            _ => {
                merged.clashes.push(starts[0] as usize..starts[0] as usize + ours.len());
                match markers {
                    Some(names) => merged.conflict(names, ours, theirs),
                    None => merged.text.extend(ours.iter().copied()),
                }
            }
        }
    }
    merged.text.extend(base[done as usize..].iter().copied());
    merged
}
