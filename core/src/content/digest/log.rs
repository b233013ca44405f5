//! What is kept of a log of any size while it is read: its end whole, and of the rest what has stood out.

use alloc::{collections::VecDeque, sync::Arc, vec::Vec};
use core::cmp::Reverse;

use hashbrown::HashMap;

use super::{
    entry::{Company, Entries, Entry, lines},
    sift::{Find, Known, Sifted, Stretch, beginning_at, ending_at, promise},
    structure::find_lists,
    template::{Baseline, Template},
};
use crate::{
    engine::limits::{KIB, MIB},
    store::pack::recipe::count_newlines,
};

/// So much of the end is judged line by line.
const WHOLE_BYTES: usize = 4 * MIB;
const WHOLE_LINES: u64 = 40_000;
/// A worker that judges fewer would spend as long on building its own matchers.
const PART_LINES: usize = 4096;
const HEAD_BYTES: usize = 2 * KIB;
/// The last block may have too many lines to be kept whole.
const TAIL_BYTES: usize = 64 * KIB;
const FINDS: usize = 256;
/// Each block in flight may hold a copy of them.
const KNOWN_OUTLINES: usize = 50_000;
const COUNTED_TEMPLATES: usize = 200_000;

/// How many lines have each template, and each family. Past the limit, a new one counts as rare.
#[derive(Default)]
pub struct Counts {
    templates: HashMap<Template, u64>,
    families: HashMap<Template, u64>,
}

impl Counts {
    fn add(&mut self, template: Template, family: Template, count: u64) {
        for (counts, key) in [(&mut self.templates, template), (&mut self.families, family)] {
            if counts.len() < COUNTED_TEMPLATES || counts.contains_key(&key) {
                *counts.entry(key).or_default() += count;
            }
        }
    }

    pub fn alike(&self, entry: &Entry) -> u64 {
        self.templates.get(&entry.template).copied().unwrap_or(1)
    }

    pub fn related(&self, entry: &Entry) -> u64 {
        self.families.get(&entry.family).copied().unwrap_or(1)
    }
}

#[derive(Default)]
pub struct Log {
    pub line_count: u64,
    /// Each with its number of lines.
    end: VecDeque<(Stretch, u64)>,
    edges: Vec<Stretch>,
    finds: Vec<Find>,
    counts: Counts,
    pub known: Known,
}

impl Log {
    /// Adds the next block, which ends with line `last_line`. Returns those that are now to be sifted.
    pub fn push(&mut self, block: Stretch, last_line: u64) -> Vec<Stretch> {
        let line_count = last_line + 1 - block.first_line;
        self.edges.truncate(1);
        if self.edges.is_empty() {
            self.edges.push(beginning_at(&block, 0, 1, HEAD_BYTES));
        }
        if line_count > WHOLE_LINES {
            let after_last_newline = block.first_line + count_newlines(&block.text);
            self.edges.push(ending_at(&block, block.text.len(), after_last_newline, TAIL_BYTES));
        }
        self.line_count = last_line;
        self.end.push_back((block, line_count));
        let mut passed = Vec::new();
        while self.end.iter().map(|(block, _)| block.text.len()).sum::<usize>() > WHOLE_BYTES
            || self.end.iter().map(|(_, lines)| lines).sum::<u64>() > WHOLE_LINES
        {
            passed.extend(self.end.pop_front().map(|(block, _)| block));
        }
        passed
    }

    pub fn add_sifted(&mut self, Sifted { mut finds, counts, judged }: Sifted) {
        if !judged.is_empty() && self.known.len() < KNOWN_OUTLINES {
            Arc::make_mut(&mut self.known).extend(judged);
        }
        finds.retain(|find| !self.counts.templates.contains_key(&find.entry.template));
        self.finds.extend(finds);
        for (template, family, count) in counts {
            self.counts.add(template, family, count);
        }
        if self.finds.len() > 2 * FINDS {
            self.finds.sort_by_key(|find| {
                Reverse(promise(
                    &find.entry,
                    self.counts.alike(&find.entry),
                    self.counts.related(&find.entry),
                ))
            });
            self.finds.truncate(FINDS);
        }
    }

    /// The end that is kept whole, in parts that workers can judge side by side.
    pub fn end_in_parts(&self) -> Vec<Stretch> {
        let mut parts = Vec::new();
        for (block, _) in &self.end {
            let starts = Vec::from_iter(lines(&block.text).map(|(start, _)| start).step_by(PART_LINES));
            let ends = starts.iter().skip(1).copied().chain([block.text.len()]);
            for ((first_line, start), end) in (block.first_line..).step_by(PART_LINES).zip(&starts).zip(ends)
            {
                parts.push(Stretch { first_line, text: block.text.slice(*start..end) });
            }
        }
        parts
    }

    /// `judged` are the lines of [`Self::end_in_parts`].
    pub fn into_entries(self, judged: Vec<Vec<Entry>>, baseline: Option<&Baseline>) -> (Vec<Entry>, Counts) {
        enum Part {
            Found(Entry),
            Around(Stretch),
            End(Vec<Entry>),
        }
        let Self { end, edges, finds, mut counts, .. } = self;
        let whole_from = end.front().map_or(u64::MAX, |(block, _)| block.first_line);
        let odd = Vec::from_iter(
            finds.iter().filter(|find| find.entry.company == Company::Odd).map(|find| find.entry.n),
        );
        let found = finds.into_iter().flat_map(|Find { entry, before, after }| {
            [Part::Around(before), Part::Found(entry), Part::Around(after)]
        });
        let edges = edges.into_iter().filter(|edge| edge.first_line < whole_from).map(Part::Around);
        let mut parts = Vec::from_iter(found.chain(edges).chain(judged.into_iter().map(Part::End)));
        parts.sort_by_key(|part| match part {
            Part::Found(entry) => entry.n,
            Part::Around(stretch) => stretch.first_line,
            Part::End(entries) => entries.first().map_or(0, |first| first.n),
        });
        let mut entries = Entries::default();
        for part in parts {
            match part {
                Part::Found(entry) if entries.has_passed(entry.n) => {}
                Part::Found(entry) => entries.add(entry),
                Part::Around(stretch) => {
                    for (n, (_, line)) in (stretch.first_line..).zip(lines(&stretch.text)) {
                        if !entries.has_passed(n) {
                            entries.add(Entry::new(n, line, baseline));
                        }
                    }
                }
                // Sifting has not counted these.
                Part::End(judged) => {
                    for entry in judged {
                        if entries.has_passed(entry.n) {
                            continue;
                        }
                        if !entry.text.is_empty() {
                            counts.add(entry.template, entry.family, 1);
                        }
                        entries.add(entry);
                    }
                }
            }
        }
        find_lists(&mut entries.list);
        entries
            .list
            .iter_mut()
            .filter(|entry| odd.contains(&entry.n))
            .for_each(|entry| entry.company = Company::Odd);
        (entries.list, counts)
    }
}

pub fn judge_all(part: &Stretch, baseline: Option<&Baseline>) -> Vec<Entry> {
    (part.first_line..).zip(lines(&part.text)).map(|(n, (_, line))| Entry::new(n, line, baseline)).collect()
}
