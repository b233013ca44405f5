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

    pub fn into_entries(self, baseline: Option<&Baseline>) -> (Vec<Entry>, Counts) {
        enum Part {
            Found(Entry),
            Counted(Stretch),
            Uncounted(Stretch),
        }
        let Self { end, edges, finds, mut counts, .. } = self;
        let whole_from = end.front().map_or(u64::MAX, |(block, _)| block.first_line);
        let odd = Vec::from_iter(
            finds.iter().filter(|find| find.entry.company == Company::Odd).map(|find| find.entry.n),
        );
        let found = finds.into_iter().flat_map(|Find { entry, before, after }| {
            [Part::Counted(before), Part::Found(entry), Part::Counted(after)]
        });
        let edges = edges.into_iter().filter(|edge| edge.first_line < whole_from).map(Part::Counted);
        let mut parts =
            Vec::from_iter(found.chain(edges).chain(end.into_iter().map(|(it, _)| Part::Uncounted(it))));
        parts.sort_by_key(|part| match part {
            Part::Found(entry) => entry.n,
            Part::Counted(stretch) | Part::Uncounted(stretch) => stretch.first_line,
        });
        let mut entries = Entries::default();
        for part in parts {
            let (stretch, is_counted) = match part {
                Part::Found(entry) if entries.has_passed(entry.n) => continue,
                Part::Found(entry) => {
                    entries.add(entry);
                    continue;
                }
                Part::Counted(stretch) => (stretch, true),
                Part::Uncounted(stretch) => (stretch, false),
            };
            for (n, (_, line)) in (stretch.first_line..).zip(lines(&stretch.text)) {
                if entries.has_passed(n) {
                    continue;
                }
                let entry = Entry::new(n, line, baseline);
                if !is_counted && !entry.text.is_empty() {
                    counts.add(entry.template, entry.family, 1);
                }
                entries.add(entry);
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
