//! All the lines that a file has had, in one order, each with the edits that wrote and removed it.
//!
//! So the file can be had with any choice of edits, and the order in which they are chosen makes no difference.

use alloc::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    vec::Vec,
};

use bytes::Bytes;
use gix_imara_diff::{Algorithm, Diff};
use hashbrown::HashMap;

use super::moves::wording;
use crate::content::text::{
    changes::{Replacement, replacements},
    patch::intern,
};

/// A few rounds of trying each edit in and out settle any real history.
const ROUNDS: usize = 4;

/// One hunk of one change, by its position among all.
pub type Edit = usize;
/// For each edit, whether it is made.
pub type Made = Vec<bool>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// It takes back earlier edits, as an undo or a stash does. They are then as if never made.
    Back,
}

#[derive(Clone, Copy)]
struct Event {
    edit: Edit,
    is_undone: bool,
}

struct Line {
    text: Bytes,
    /// The same for lines that [`likeness`] takes for equal.
    token: usize,
    /// `None` for a line of the first version.
    birth: Option<Event>,
    death: Option<Event>,
}

impl Line {
    fn is_in(&self, is_made: impl Fn(Edit) -> bool) -> bool {
        let happens = |event: Event| !event.is_undone && is_made(event.edit);
        self.birth.is_none_or(happens) && !self.death.is_some_and(happens)
    }

    fn writer(&self) -> Option<Edit> {
        self.birth.map(|birth| birth.edit)
    }

    fn is_present(&self) -> bool {
        self.is_in(|_| true)
    }

    fn remove(&mut self, edit: Edit, direction: Direction) {
        match (direction, &mut self.birth, &mut self.death) {
            (Direction::Back, _, Some(event)) => event.is_undone = false,
            (Direction::Back, Some(event), None) => event.is_undone = true,
            _ => self.death = Some(Event { edit, is_undone: false }),
        }
    }

    fn bring_back(&mut self) {
        match (&mut self.birth, &mut self.death) {
            (Some(birth), _) if birth.is_undone => birth.is_undone = false,
            (_, Some(death)) => death.is_undone = true,
            _ => {}
        }
    }
}

/// Git may give a file other line endings than it was written with.
pub fn likeness(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

pub fn slices(lines: &[Bytes]) -> Vec<&[u8]> {
    lines.iter().map(|line| &line[..]).collect()
}

#[derive(Default)]
pub struct Weave {
    lines: Vec<Line>,
    tokens: HashMap<(Bytes, bool), usize>,
    /// For each edit: its turn, and the number of its change.
    edits: Vec<(u64, usize)>,
}

impl Weave {
    pub fn new(first: &[Bytes]) -> Self {
        let mut weave = Self::default();
        weave.lines = first.iter().map(|text| weave.line(text, None)).collect();
        weave
    }

    fn token(&mut self, text: &Bytes) -> usize {
        let next = self.tokens.len();
        *self.tokens.entry((text.slice_ref(likeness(text)), text.ends_with(b"\n"))).or_insert(next)
    }

    fn line(&mut self, text: &Bytes, edit: Option<Edit>) -> Line {
        let birth = edit.map(|edit| Event { edit, is_undone: false });
        Line { text: text.clone(), token: self.token(text), birth, death: None }
    }

    /// Adds the next version.
    pub fn add(&mut self, turn: u64, direction: Direction, version: &[Bytes]) {
        let present = Vec::from_iter((0..self.lines.len()).filter(|at| self.lines[*at].is_present()));
        let old = Vec::from_iter(present.iter().map(|at| self.lines[*at].text.clone()));
        let change = self.edits.last().map_or(0, |(_, last)| last + 1);
        let hunks = match direction {
            Direction::Forward => replacements(&slices(&old), &slices(version)),
            Direction::Back => match self.go_back(&present, version) {
                Some(rest) => rest,
                None => return,
            },
        };
        // From the end, so that the positions stay true.
        for Replacement { old, new } in hunks.into_iter().rev() {
            let edit = self.edits.len();
            self.edits.push((turn, change));
            let start = old.start.checked_sub(1).map_or(0, |before| present[before] + 1);
            let end = present.get(old.end).copied().unwrap_or(self.lines.len());
            let gap = Vec::from_iter(self.lines.drain(start..end));
            let was_present = Vec::from_iter(gap.iter().map(Line::is_present));
            let (mut woven, mut rest) = (Vec::new(), VecDeque::from_iter(gap.into_iter().zip(was_present)));
            for (line, _) in rest.iter_mut().filter(|(_, was_present)| *was_present) {
                line.remove(edit, direction);
            }
            // What the line before has replaced stays with that line, so their order holds whichever of the two is in.
            let mut replacers =
                BTreeSet::from_iter(start.checked_sub(1).and_then(|at| self.lines[at].writer()));
            while let Some((line, _)) = rest.pop_front_if(|(line, was_present)| {
                direction == Direction::Forward
                    && !*was_present
                    && line.death.is_some_and(|it| replacers.contains(&it.edit))
            }) {
                replacers.extend(line.writer());
                woven.push(line);
            }
            // An undo may take back one line of several, and looks for the old one beside it.
            let is_paired = direction == Direction::Forward && old.len() == new.len();
            let mut displaced = Vec::new();
            for text in &version[new] {
                let earlier = match direction {
                    Direction::Back => {
                        rest.iter().position(|(line, was_present)| !was_present && line.text == text)
                    }
                    Direction::Forward => None,
                };
                woven.extend(rest.drain(..earlier.map_or(0, |at| at + 1)).map(|(line, _)| line));
                match woven.last_mut().filter(|_| earlier.is_some()) {
                    Some(line) => line.bring_back(),
                    None => woven.push(self.line(text, Some(edit))),
                }
                let replaced = rest.iter().position(|(_, was_present)| *was_present).filter(|_| is_paired);
                woven.extend(rest.drain(..replaced.map_or(0, |at| at + 1)).map(|(line, _)| line));
                displaced.extend(Some(text).filter(|_| direction == Direction::Back && earlier.is_none()));
            }
            self.give_to_remover(edit, &displaced);
            // New lines stand where the lines that they replace did, before any that went earlier.
            woven.extend(rest.into_iter().map(|(line, _)| line));
            self.lines.splice(start..start, woven);
        }
    }

    /// Lines that come back in another place stay removed in the old one. So that removal must not go without `edit`.
    /// If only some of their words were ever removed, they are other lines.
    fn give_to_remover(&mut self, edit: Edit, texts: &[&Bytes]) {
        let remover = |text: &Bytes| {
            let deaths = self.lines.iter().filter(|line| line.text == text).filter_map(|line| line.death);
            deaths.filter(|death| !death.is_undone).map(|death| death.edit).max()
        };
        if texts.iter().all(|text| wording(text).is_none() || remover(text).is_some())
            && let Some(remover) = texts.iter().filter_map(|text| remover(text)).max()
        {
            self.edits[edit].0 = self.edits[remover].0;
        }
    }

    /// Whether an edit has written this line, even if another has removed it since.
    pub fn has_written(&self, text: &[u8]) -> bool {
        self.lines.iter().any(|line| line.text == text && line.birth.is_some_and(|birth| !birth.is_undone))
    }

    /// The edit that has removed a line and the one that has written it again, wherever one turn has done both to a line
    /// of such a writer.
    pub fn moves(&self, is_meant: impl Fn(Option<Edit>) -> bool) -> impl Iterator<Item = [Edit; 2]> {
        let keyed = |line: &Line, event: Option<Event>| {
            let edit = event.filter(|it| !it.is_undone)?.edit;
            Some(((self.turn_of(edit), line.text.slice_ref(wording(&line.text)?)), edit))
        };
        let meant = self.lines.iter().filter(|line| is_meant(line.writer()));
        let removers = BTreeMap::from_iter(meant.filter_map(|line| keyed(line, line.death)));
        let writers = self.lines.iter().filter_map(move |line| keyed(line, line.birth));
        writers.filter_map(move |(key, writer)| Some([*removers.get(&key)?, writer]))
    }

    /// The same as [`Self::text`], but the present lines at these positions stay.
    pub fn text_keeping(&self, made: &Made, is_kept: impl Fn(usize) -> bool) -> Vec<Bytes> {
        let mut position = 0;
        let stays = |line: &&Line| {
            position += usize::from(line.is_present());
            line.is_in(|edit| made[edit]) || line.is_present() && is_kept(position - 1)
        };
        self.lines.iter().filter(stays).map(|line| line.text.clone()).collect()
    }

    /// The turns that have removed lines which these edits wrote.
    pub fn removers(&self, edits: &BTreeSet<Edit>) -> BTreeSet<u64> {
        let own = self
            .lines
            .iter()
            .filter(|line| line.birth.is_some_and(|it| !it.is_undone && edits.contains(&it.edit)));
        own.filter_map(|line| line.death)
            .filter(|death| !death.is_undone)
            .map(|death| self.turn_of(death.edit))
            .collect()
    }

    /// Takes back whole changes, or makes them again, as far as that leads to `version`. A diff may pair like lines
    /// otherwise than the change did. Returns the hunks to weave in if that does not get there.
    fn go_back(&mut self, present: &[usize], version: &[Bytes]) -> Option<Vec<Replacement>> {
        let changes = self.edits.last().map_or(0, |(_, last)| last + 1);
        for first in (0..changes).rev() {
            // One change, or all from it on.
            for last in [first, changes] {
                let flip = |event: Option<Event>| {
                    event.map(|it| Event {
                        is_undone: it.is_undone != (first..=last).contains(&self.edits[it.edit].1),
                        ..it
                    })
                };
                let flipped = |line: &Line| [flip(line.birth), flip(line.death)];
                let is_there = |line: &&Line| {
                    let [birth, death] = flipped(line);
                    birth.is_none_or(|it| !it.is_undone) && death.is_none_or(|it| it.is_undone)
                };
                if self.lines.iter().filter(is_there).map(|line| &line.text).eq(version) {
                    let events = Vec::from_iter(self.lines.iter().map(flipped));
                    for (line, events) in self.lines.iter_mut().zip(events) {
                        [line.birth, line.death] = events;
                    }
                    return None;
                }
            }
        }
        let old = Vec::from_iter(present.iter().map(|at| &self.lines[*at].text[..]));
        Some(replacements(&old, &slices(version)))
    }

    pub fn turn_of(&self, edit: Edit) -> u64 {
        self.edits[edit].0
    }

    fn with<'a>(&'a self, made: &'a Made) -> impl Iterator<Item = &'a Line> {
        self.lines.iter().filter(|line| line.is_in(|edit| made[edit]))
    }

    pub fn text(&self, made: &Made) -> Vec<Bytes> {
        self.with(made).map(|line| line.text.clone()).collect()
    }

    /// For each line of [`Self::text`], the edit that wrote it.
    pub fn writers(&self, made: &Made) -> Vec<Option<Edit>> {
        self.with(made).map(Line::writer).collect()
    }

    /// For each line of [`Self::text`], the edit that has removed it since.
    pub fn fates(&self, made: &Made) -> Vec<Option<Edit>> {
        self.with(made)
            .map(|line| line.death.filter(|death| !death.is_undone).map(|death| death.edit))
            .collect()
    }

    /// The edits that still count.
    pub fn effective(&self) -> BTreeSet<Edit> {
        let written = self.lines.iter().filter(|line| line.birth.is_none_or(|birth| !birth.is_undone));
        let events = written.flat_map(|line| [line.birth, line.death]).flatten();
        events.filter(|event| !event.is_undone).map(|event| event.edit).collect()
    }

    /// The edits that bring it nearest to `version`, and whether that is all the way.
    pub fn locate(&mut self, version: &[Bytes]) -> (Made, bool) {
        let goal = Vec::from_iter(version.iter().map(|text| self.token(text)));
        let distance = |made: &Made| {
            let own = Vec::from_iter(self.with(made).map(|line| line.token));
            let diff = Diff::compute(Algorithm::Myers, &intern(&own, &goal));
            diff.count_additions() + diff.count_removals()
        };
        let numbers = Vec::from_iter(0..self.edits.len());
        let changes = Vec::from_iter(numbers.chunk_by(|a, b| self.edits[*a].1 == self.edits[*b].1));
        let mut made = alloc::vec![false; numbers.len()];
        let (mut best, mut least) = (made.clone(), distance(&made));
        // Commits mostly have the earliest changes, and of those perhaps only some hunks.
        for change in &changes {
            change.iter().for_each(|edit| made[*edit] = true);
            if least > 0 && distance(&made) < least {
                (least, best) = (distance(&made), made.clone());
            }
        }
        for _ in 0..ROUNDS {
            let before = least;
            for group in changes.iter().copied().chain(numbers.chunks(1)) {
                if least == 0 {
                    break;
                }
                let (mut other, is_made) = (best.clone(), !best[group[0]]);
                group.iter().for_each(|edit| other[*edit] = is_made);
                let own = distance(&other);
                if own < least {
                    (least, best) = (own, other);
                }
            }
            if least == before {
                break;
            }
        }
        (best, least == 0)
    }

    /// The edits that are not made, and whose lines one of the `new` ones removes or writes between. Each comes with that one.
    pub fn missing(&self, made: &Made, new: &BTreeSet<Edit>) -> BTreeSet<[Edit; 2]> {
        let live = |event: Option<Event>| event.filter(|it| !it.is_undone).map(|it| it.edit);
        let lacking = |line: &Line| live(line.birth).filter(|edit| !made[*edit]);
        let mut missing = BTreeSet::new();
        for line in &self.lines {
            missing.extend(
                live(line.death).filter(|edit| new.contains(edit)).zip(lacking(line)).map(<[Edit; 2]>::from),
            );
        }
        let mut start = 0;
        for run in self.lines.chunk_by(|a, b| live(a.birth) == live(b.birth)) {
            if let Some(edit) = live(run[0].birth).filter(|edit| new.contains(edit)) {
                let was_there = |line: &&Line| line.is_in(|other| self.edits[other].1 < self.edits[edit].1);
                let before = self.lines[..start].iter().rfind(was_there);
                let after = self.lines[start + run.len()..].iter().find(was_there);
                // The first line stands for the file itself.
                let file = self.lines.iter().find(was_there).and_then(lacking);
                let around = before.and_then(lacking).filter(|own| Some(*own) == after.and_then(lacking));
                missing.extend(file.or(around).map(|needed| [edit, needed]));
            }
            start += run.len();
        }
        missing
    }
}
