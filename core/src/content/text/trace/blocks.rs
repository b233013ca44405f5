//! Finding new lines among those that have been removed.

use alloc::vec::Vec;
use core::ops::Range;

use hashbrown::HashMap;

use super::{Line, Standing, Trace, weight};

/// The letters and digits that make a block a moved one, and no coincidence. They are git's for `-M` and `-C`.
const MOVED_WITHIN_TEXT: usize = 20;
const MOVED_BETWEEN_TEXTS: usize = 40;
/// So many are matched first, before a few common lines elsewhere can use them up.
const SURELY_MOVED: usize = 120;
/// A line that a text has more often, as in a lock file, is no sign of a move.
const RARE_COPIES: usize = 2;
/// A common line is looked for only in so many of the newest blocks that have it.
const TRIED_PLACES: usize = 32;

/// Lines that were removed together. Their neighbours, and those that have been found again, have no origin.
pub type Block<O> = Vec<Line<Option<O>>>;

/// How likely a change is to bring back lines that were removed earlier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Return {
    /// It is known to be an edit.
    Excluded,
    /// It may be an edit.
    Possible,
    /// It is an undo, or git's.
    Likely,
    /// It makes the text as it once was.
    Certain,
}

/// New lines that a block has too.
pub struct Found {
    pub block: usize,
    start: usize,
    new: Range<usize>,
    /// Of the lines that would get their origin from it.
    weight: usize,
    /// Of the rare ones among them.
    rare_weight: usize,
    /// The other lines that agree.
    neighbours: usize,
    /// Whether it has all that is left of the block, and no new line lies next to it.
    is_whole: bool,
}

impl Found {
    pub fn has_surely_moved(&self) -> bool {
        self.weight >= SURELY_MOVED
    }

    pub fn has_moved_within_text(&self, is_sorted: bool) -> bool {
        self.rare_weight >= MOVED_WITHIN_TEXT || is_sorted && self.weight > 0
    }

    pub fn has_moved_between_texts(&self) -> bool {
        self.rare_weight >= MOVED_BETWEEN_TEXTS
    }

    pub fn has_returned(&self, likelihood: Return) -> bool {
        match likelihood {
            Return::Excluded => false,
            Return::Possible => self.is_whole && self.neighbours >= 2,
            Return::Likely => {
                let evidence = [self.weight > 0, self.neighbours > 0, self.is_whole];
                evidence.into_iter().filter(|it| *it).count() >= 2 || self.weight >= MOVED_WITHIN_TEXT
            }
            Return::Certain => true,
        }
    }
}

pub struct Pool<O> {
    blocks: Vec<Block<O>>,
    /// By a line's text: its blocks and its place in each.
    places: HashMap<[u8; 4], Vec<(usize, usize)>>,
}

impl<O: Clone + Ord> Pool<O> {
    pub fn new(blocks: Vec<Block<O>>) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (number, block) in blocks.iter().enumerate() {
            for (at, line) in block.iter().enumerate().filter(|(_, line)| line.origin.is_some()) {
                places.entry(line.print.text).or_default().push((number, at));
            }
        }
        Self { blocks, places }
    }

    /// `None` for each block that has been used up.
    pub fn into_blocks(self) -> impl Iterator<Item = Option<Block<O>>> {
        self.blocks.into_iter().map(|block| block.iter().any(|line| line.origin.is_some()).then_some(block))
    }

    /// Gives the new lines of `trace` their origins, wherever the best match is one that `is_taken`.
    pub fn give(&mut self, trace: &mut Trace<'_, O>, is_taken: impl Fn(&Found) -> bool) {
        // Lines with words go first, and take their neighbours along.
        for has_words in [true, false] {
            let mut at = 0;
            while at < trace.new.len() {
                let is_sought =
                    trace.standings[at] == Standing::Unmatched && (weight(trace.lines[at]) > 0) == has_words;
                let matches = if is_sought { self.matches(trace, at) } else { Vec::new() };
                // A long run that proves nothing is not tried again from each of its lines.
                at = matches.iter().map(|found| found.new.end).min().unwrap_or(at + 1);
                let rank = |found: &Found| (found.new.len(), found.is_whole, found.block);
                if let Some(found) = matches.into_iter().filter(&is_taken).max_by_key(rank) {
                    self.take(trace, found);
                }
            }
        }
    }

    fn matches(&self, trace: &Trace<'_, O>, at: usize) -> Vec<Found> {
        let places = self.places.get(&trace.new[at].print.text).into_iter().flatten().rev();
        let free = places.filter(|(block, position)| self.blocks[*block][*position].origin.is_some());
        free.take(TRIED_PLACES).map(|(block, position)| self.extend(trace, at, *block, *position)).collect()
    }

    /// The lines around `at` that are those around `position`.
    fn extend(&self, trace: &Trace<'_, O>, at: usize, number: usize, position: usize) -> Found {
        let (block, is_same) =
            (&self.blocks[number], |(a, b): &(&Line<_>, &Line<_>)| a.print.has_text_of(b.print));
        let before =
            block[..position].iter().rev().zip(trace.new[..at].iter().rev()).take_while(is_same).count();
        let after = block[position..].iter().zip(&trace.new[at..]).take_while(is_same).count();
        let (start, new) = (position - before, at - before..at + after);
        let mut found = Found {
            block: number,
            start,
            new: new.clone(),
            weight: 0,
            rare_weight: 0,
            neighbours: 0,
            is_whole: false,
        };
        for (line, at) in block[start..].iter().zip(new.clone()) {
            if trace.standings[at] == Standing::Matched {
                found.neighbours += 1;
            } else if line.origin.is_some() {
                let own = weight(trace.lines[at]);
                found.weight += own;
                found.rare_weight += if trace.copies_of(at) <= RARE_COPIES { own } else { 0 };
            }
        }
        // The start and the end of a text are neighbours too.
        let has_origin = |line: Option<&Line<Option<O>>>| line.is_some_and(|line| line.origin.is_some());
        found.neighbours += usize::from(new.start == 0 && start == 0 && has_origin(block.first()));
        found.neighbours += usize::from(
            new.end == trace.new.len() && position + after == block.len() && has_origin(block.last()),
        );
        let is_new = |at: usize| trace.standings.get(at) == Some(&Standing::Unmatched);
        let rest = block[..start].iter().rev().take(1).chain(block[position + after..].iter().take(1));
        found.is_whole = rest.into_iter().all(|line| line.origin.is_none())
            && !(is_new(new.start) && new.start > 0 && is_new(new.start - 1)
                || is_new(new.end - 1) && is_new(new.end));
        found
    }

    fn take(&mut self, trace: &mut Trace<'_, O>, found: Found) {
        for (line, at) in self.blocks[found.block][found.start..].iter_mut().zip(found.new) {
            if let Some(origin) = line.origin.take_if(|_| trace.standings[at] != Standing::Matched) {
                trace.settle(at, origin);
            }
        }
    }
}
