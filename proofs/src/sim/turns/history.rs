//! The model of a timeline: its turns, each with the files that the workload had written before and after it.

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use cairn_core::internal::TurnKind;

use super::record::{CheckpointId, Heading};
use crate::sim::{
    Verdict,
    files::{Entry, Files, changed_paths},
    model::is_within,
    surroundings::SECOND,
    violation::require,
};

pub const DAY: i64 = 86_400 * SECOND;
pub const STEP_LIFE: i64 = 7 * DAY;
const TURN_LIFE: i64 = 30 * DAY;

/// What a turn is taken back by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aim {
    /// The newest turn of an agent that is not undone.
    LastTurn,
    Turn(u64),
    Redo,
}

#[derive(Debug)]
pub struct Checkpoint {
    pub id: CheckpointId,
    pub files: Files,
    /// What an I/O error kept it from reading.
    pub skipped: BTreeSet<String>,
    /// A hook that looks only at the file which a tool named takes that one, even in a directory that stays skipped.
    pub may_also_hold: Files,
}

impl Checkpoint {
    /// `named` is the file that a hook was told of.
    pub fn of(project: &Files, id: CheckpointId, skipped: BTreeSet<String>, named: Option<&str>) -> Self {
        let mut may_also_hold = project.clone();
        may_also_hold.retain(|path, _| Some(path.as_str()) == named && is_within(&skipped, path));
        Self { id, files: without(project, &skipped), skipped, may_also_hold }
    }

    /// One that never was on the disk, and divides the changes between two that were. `skipped` is the first one's.
    pub fn in_between(stored: Files, id: CheckpointId, skipped: BTreeSet<String>) -> Self {
        let mut may_also_hold = stored.clone();
        may_also_hold.retain(|path, _| is_within(&skipped, path));
        Self { id, files: without(&stored, &skipped), skipped, may_also_hold }
    }

    pub fn may_restore_to(&self, mut files: Files) -> bool {
        files.retain(|path, entry| self.may_also_hold.get(path) != Some(entry));
        files == self.files
    }

    /// Whether each file is as in this one or as in `later`. A step has only its own part of the way between two.
    pub fn may_divide(&self, later: &Self, files: &Files) -> bool {
        let is_as_in = |end: &Self, path: &String| {
            end.files.get(path) == files.get(path)
                || end.may_also_hold.get(path).is_some_and(|it| Some(it) == files.get(path))
        };
        changed_paths(&self.files, files).iter().all(|path| is_as_in(self, path) || is_as_in(later, path))
    }

    pub fn skips(&self, path: &str) -> bool {
        is_within(&self.skipped, path)
    }
}

/// What a checkpoint of the project holds, if it skips these paths.
pub fn without(project: &Files, skipped: &BTreeSet<String>) -> Files {
    let mut files = project.clone();
    files.retain(|path, _| !path.starts_with(".git/") && !is_within(skipped, path));
    files
}

/// A part of a turn, with nobody else's step in between.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub before: Rc<Checkpoint>,
    pub after: Rc<Checkpoint>,
}

impl Stretch {
    /// Where either end skipped a path, nothing is known of it.
    pub fn changed_paths(&self) -> BTreeSet<String> {
        let mut paths = changed_paths(&self.before.files, &self.after.files);
        paths.retain(|path| !self.before.skips(path) && !self.after.skips(path));
        paths
    }
}

#[derive(Clone, Debug)]
pub struct Turn {
    pub heading: Heading,
    pub stretches: Vec<Stretch>,
    /// No later than any of its steps.
    pub began_at: i64,
    pub can_be_redone: bool,
}

impl Turn {
    /// One stretch may put back what an earlier one changed.
    fn changes_files(&self) -> bool {
        let mut edits = BTreeMap::<String, Vec<[Option<&Entry>; 2]>>::new();
        for stretch in &self.stretches {
            for path in stretch.changed_paths() {
                let (old, new) = (stretch.before.files.get(&path), stretch.after.files.get(&path));
                let edits = edits.entry(path).or_default();
                let old = edits.pop_if(|[_, last]| *last == old).map_or(old, |[first, _]| first);
                if old != new {
                    edits.push([old, new]);
                }
            }
        }
        edits.values().any(|edits| !edits.is_empty())
    }

    fn may_have_expired(&self, now: i64) -> bool {
        now - self.began_at >= TURN_LIFE
    }
}

/// The turns that an undo may take back. There are several only if some may have expired.
pub struct Targets {
    pub turns: Vec<u64>,
    pub may_find_none: bool,
}

impl Targets {
    /// To the one that the undo is known to have chosen, if it is.
    pub fn narrow(&mut self, chosen: Option<u64>) -> Verdict {
        if let Some(chosen) = chosen {
            require!(
                UndoIsExact,
                self.turns.contains(&chosen),
                "turn {chosen} was taken back, not {:?}",
                self.turns
            );
            self.turns = vec![chosen];
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub latest: Option<Rc<Checkpoint>>,
    /// Those that have expired too.
    pub turns: BTreeMap<u64, Turn>,
    /// How many checkpoints have differed from the one before.
    pub changes: usize,
}

impl History {
    /// An undo that has been taken back itself no longer counts.
    pub fn is_undone(&self, number: u64) -> bool {
        let mut later = self.turns.range(number + 1..);
        later.any(|(undo, turn)| turn.heading.takes_back() == Some(number) && !self.is_undone(*undo))
    }

    pub fn targets(&self, aim: Aim, now: i64) -> Targets {
        let is_meant = |(number, turn): &(&u64, &Turn)| match aim {
            Aim::Turn(named) => **number == named && !turn.heading.is_first,
            Aim::LastTurn => {
                let has_effect = turn.changes_files() || !turn.heading.unseen.is_empty();
                turn.heading.kind == TurnKind::Agent && !self.is_undone(**number) && has_effect
            }
            Aim::Redo => turn.can_be_redone && !self.is_undone(**number),
        };
        let mut turns = Vec::new();
        for (number, turn) in self.turns.iter().rev().filter(is_meant) {
            turns.push(*number);
            if !turn.may_have_expired(now) {
                return Targets { turns, may_find_none: false };
            }
        }
        Targets { turns, may_find_none: true }
    }
}
