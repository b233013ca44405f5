//! The quick pass over a block of a huge log: it keeps only what surrounds the few lines that stand out.

use alloc::{sync::Arc, vec::Vec};
use core::cmp::Reverse;

use bytes::Bytes;
use hashbrown::{HashMap, HashSet};

use super::{
    entry::{Company, Entry, lines},
    signals::{Signal, find_stem},
    template::{Baseline, Outline, Template, outline},
};
use crate::{engine::limits::KIB, store::pack::recipe::count_newlines};

const FINDS_PER_BLOCK: usize = 24;
const FINDS_PER_FAMILY: usize = 3;
const BYTES_BEFORE: usize = KIB;
const BYTES_AFTER: usize = 4 * KIB;
/// A line that is alone of its kind is odd, if at most so many in its block are.
const MOST_ODD_LINES: usize = 8;

/// Whole lines in a row.
pub struct Stretch {
    pub first_line: u64,
    pub text: Bytes,
}

/// A line that stands out, among its neighbours.
pub struct Find {
    pub entry: Entry,
    pub before: Stretch,
    pub after: Stretch,
}

pub struct Sifted {
    pub finds: Vec<Find>,
    /// The template and the family of the lines that may be trouble, and how many they are.
    pub counts: Vec<(Template, Template, u64)>,
    pub judged: Vec<(Outline, Judgement)>,
}

/// The template and the family of a line that may be trouble.
pub type Judgement = Option<(Template, Template)>;

/// What earlier blocks have shown of each outline, so that its lines need only be counted.
pub type Known = Arc<HashMap<Outline, Judgement>>;

/// The first line with some outline.
struct Kind<'a> {
    n: u64,
    start: usize,
    line: &'a [u8],
    outline: Outline,
    count: u64,
}

fn kinds(block: &Stretch) -> Vec<Kind<'_>> {
    let (mut kinds, mut indexes) = (Vec::<Kind>::new(), HashMap::<Outline, usize>::with_capacity(4096));
    for (n, (start, line)) in (block.first_line..).zip(lines(&block.text)) {
        let outline = outline(line);
        let index = *indexes.entry(outline).or_insert(kinds.len());
        match kinds.get_mut(index) {
            Some(kind) => kind.count += 1,
            None => kinds.push(Kind { n, start, line, outline, count: 1 }),
        }
    }
    kinds
}

pub fn sift(block: &Stretch, known: &Known, baseline: Option<&Baseline>) -> Sifted {
    let kinds = kinds(block);
    let are_singles_odd = kinds.iter().filter(|kind| kind.count == 1).count() <= MOST_ODD_LINES;
    let (mut candidates, mut families) = (Vec::new(), HashMap::<Template, u64>::new());
    let (mut counts, mut judged) = (Vec::new(), Vec::new());
    for kind in &kinds {
        if let Some(judgement) = known.get(&kind.outline) {
            counts.extend(judgement.map(|(template, family)| (template, family, kind.count)));
            continue;
        }
        let is_odd = are_singles_odd && kind.count == 1;
        if !is_odd && baseline.is_none() && find_stem(kind.line).is_none() {
            judged.push((kind.outline, None));
            continue;
        }
        let entry = Entry {
            company: if is_odd { Company::Odd } else { Company::Mixed },
            ..Entry::new(kind.n, kind.line, baseline)
        };
        let stands_out = is_odd || baseline.is_some() || entry.signal > Signal::None;
        let is_candidate = stands_out && !entry.is_old && !entry.text.is_empty();
        judged.push((kind.outline, is_candidate.then_some((entry.template, entry.family))));
        if is_candidate {
            counts.push((entry.template, entry.family, kind.count));
            *families.entry(entry.family).or_default() += kind.count;
            candidates.push((entry, kind));
        }
    }
    candidates
        .sort_by_cached_key(|(entry, kind)| Reverse(promise(entry, kind.count, families[&entry.family])));
    let mut taken = HashMap::<Template, usize>::new();
    candidates.retain(|(entry, _)| {
        *taken.entry(entry.family).and_modify(|count| *count += 1).or_insert(1) <= FINDS_PER_FAMILY
    });
    candidates.truncate(FINDS_PER_BLOCK);
    let find = |(entry, kind): (Entry, &Kind)| Find {
        before: ending_at(block, kind.start, kind.n, BYTES_BEFORE),
        after: beginning_at(block, kind.start + kind.line.len() + 1, kind.n + 1, BYTES_AFTER),
        entry,
    };
    Sifted { finds: candidates.into_iter().map(find).collect(), counts, judged }
}

/// How likely a line is to be worth keeping, if so many have its template and so many are of its family.
pub fn promise(entry: &Entry, alike: u64, related: u64) -> u64 {
    let severity = match entry.signal {
        Signal::Error | Signal::Tally | Signal::Exit => 1000,
        Signal::Alarm => 500,
        Signal::Complaint => 250,
        _ => 100,
    };
    severity / u64::from(2 + 2 * alike.ilog2() + related.ilog2())
}

/// The whole lines in the `bytes` before `end`, where line `n` begins. They are copied, so that the block can go.
pub fn ending_at(block: &Stretch, end: usize, n: u64, bytes: usize) -> Stretch {
    let start = end.checked_sub(bytes).map_or(0, |cut| {
        memchr::memchr(b'\n', &block.text[cut..end]).map_or(end, |newline| cut + newline + 1)
    });
    let text = &block.text[start..end];
    Stretch { first_line: n - count_newlines(text), text: Bytes::copy_from_slice(text) }
}

/// The same after `start`, where line `n` begins.
pub fn beginning_at(block: &Stretch, start: usize, n: u64, bytes: usize) -> Stretch {
    let rest = block.text.get(start..).unwrap_or_default();
    let length =
        rest.get(..bytes).map_or(rest.len(), |cut| memchr::memrchr(b'\n', cut).map_or(0, |at| at + 1));
    Stretch { first_line: n, text: Bytes::copy_from_slice(&rest[..length]) }
}

/// All that a passing run's block has.
pub fn templates(block: &Stretch) -> Vec<Template> {
    let mut seen = HashSet::new();
    // Lines with one outline can still differ in their templates, so only those that differ in numbers are spared.
    let is_first = |(_, line): &(usize, &[u8])| {
        let without_numbers = line.iter().filter(|byte| !byte.is_ascii_digit()).copied();
        seen.insert(Vec::from_iter(without_numbers)) || find_stem(line).is_some()
    };
    lines(&block.text).filter(is_first).map(|(_, line)| Entry::new(0, line, None).template).collect()
}
