//! What taking back one turn must give, worked out from the files that the workload wrote.
//!
//! The workload renames nothing, so each path has its own outcome. Its texts all have the same number of lines, of which
//! no two that can change are neighbours, so a three-way merge goes line by line.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::history::{Stretch, Turn};
use crate::{
    client::{items, text},
    sim::{
        Verdict,
        files::{Entry, Files, changed_paths},
        model::is_within,
        restores::path_of_mismatch,
        violation::require,
    },
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    /// `None` if no file is there.
    Becomes(Option<Entry>),
    Conflicts,
}

/// `None` if both have changed it, and differently.
fn one_sided<T: PartialEq>(base: T, present: T, wanted: T) -> Option<T> {
    if present == base {
        Some(wanted)
    } else if wanted == base || wanted == present {
        Some(present)
    } else {
        None
    }
}

fn merge_lines([base, present, wanted]: [Option<&Entry>; 3]) -> Option<Entry> {
    let [base, present, wanted] =
        [base?.text()?, present?.text()?, wanted?.text()?].map(|text| text.split_inclusive('\n'));
    let lines =
        base.zip(present).zip(wanted).map(|((base, present), wanted)| one_sided(base, present, wanted));
    lines.collect::<Option<String>>().map(Entry::File)
}

fn revert(Stretch { before, after }: &Stretch, path: &str, so_far: &Outcome) -> Outcome {
    let Outcome::Becomes(present) = so_far else { return Outcome::Conflicts };
    let (base, present, wanted) = (after.files.get(path), present.as_ref(), before.files.get(path));
    match one_sided(base, present, wanted) {
        Some(whole) => Outcome::Becomes(whole.cloned()),
        None => merge_lines([base, present, wanted])
            .map_or(Outcome::Conflicts, |merged| Outcome::Becomes(Some(merged))),
    }
}

/// Whether something that was skipped has gone in this stretch. A file that is new in it may then be that one, moved.
fn has_lost_something_unseen(Stretch { before, after }: &Stretch) -> bool {
    before.skipped.iter().any(|spot| {
        !after.skips(spot) && !after.files.keys().any(|path| std::path::Path::new(path).starts_with(spot))
    })
}

pub struct Expectation<'a> {
    turn: &'a Turn,
    /// The project when the undo began.
    present: &'a Files,
    /// For each path that the turn changed. There are two only for a file that may have been moved.
    outcomes: BTreeMap<String, BTreeSet<Outcome>>,
    /// The paths that it must say it has left alone, and those that it may.
    left_alone: BTreeSet<String>,
    may_be_left_alone: BTreeSet<String>,
}

impl<'a> Expectation<'a> {
    /// `skipped` is what the undo's own checkpoint could not read.
    pub fn new(turn: &'a Turn, present: &'a Files, skipped: &BTreeSet<String>) -> Self {
        let (mut outcomes, mut left_alone) = (BTreeMap::new(), BTreeSet::new());
        let mut may_be_left_alone = skipped.clone();
        for stretch @ Stretch { before, after } in turn.stretches.iter().rev() {
            may_be_left_alone.extend(before.skipped.union(&after.skipped).cloned());
            for path in changed_paths(&before.files, &after.files) {
                if before.skips(&path) || after.skips(&path) || is_within(skipped, &path) {
                    let may_be_alike =
                        [before, after].iter().any(|end| end.may_also_hold.contains_key(&path));
                    if !may_be_alike {
                        left_alone.insert(path);
                    }
                    continue;
                }
                let as_it_is = || BTreeSet::from([Outcome::Becomes(present.get(&path).cloned())]);
                let so_far = outcomes.remove(&path).unwrap_or_else(as_it_is);
                let mut next =
                    BTreeSet::from_iter(so_far.iter().map(|outcome| revert(stretch, &path, outcome)));
                if !before.files.contains_key(&path) && has_lost_something_unseen(stretch) {
                    may_be_left_alone.insert(path.clone());
                    next.extend(so_far);
                }
                outcomes.insert(path, next);
            }
        }
        Self { turn, present, outcomes, left_alone, may_be_left_alone }
    }

    fn allows(&self, path: &str, entry: Option<&Entry>) -> bool {
        match self.outcomes.get(path) {
            Some(outcomes) => outcomes.contains(&Outcome::Becomes(entry.cloned())),
            None => entry == self.present.get(path),
        }
    }

    fn certain_conflicts(&self) -> BTreeSet<String> {
        let certain = self.outcomes.iter().filter(|(_, outcomes)| outcomes.iter().eq([&Outcome::Conflicts]));
        certain.map(|(path, _)| path.clone()).collect()
    }

    /// It holds however the undo ended.
    pub fn check_each_file_is_old_or_new(&self, actual: &Files) -> Verdict {
        for path in changed_paths(self.present, actual) {
            let is_right = self.certain_conflicts().is_empty() && self.allows(&path, actual.get(&path));
            require!(UndoIsExact, is_right, "{path} is {:?}, against {:?}", actual.get(&path), self.outcomes);
        }
        Ok(())
    }

    /// For an undo that has answered. `struck` are the paths at which it met an I/O error.
    pub fn check_complete(&self, actual: &Files, struck: &BTreeSet<String>, result: &Value) -> Verdict {
        self.check_each_file_is_old_or_new(actual)?;
        if result["status"] == "conflict" {
            self.check_conflict(actual, result)?;
        } else {
            self.check_done(actual, struck, result)?;
        }
        let named = paths_in(&result["left_alone"]);
        let is_right = named.is_subset(&self.may_be_left_alone)
            && self.left_alone.iter().all(|path| is_within(&named, path));
        require!(WarningIsExplained, is_right, "{:?} were to be left alone: {result}", self.left_alone);

        let heading = &self.turn.heading;
        let doubt = format!("turn {} may not be exact", heading.number);
        let warnings = Vec::from_iter(items(&result["warnings"]).map(text));
        let is_one_for_each_mark = warnings.len() == heading.flaws.len()
            && warnings.iter().all(|warning| warning.starts_with(&doubt));
        require!(WarningIsExplained, is_one_for_each_mark, "an undo of {heading:?} warns {warnings:?}");
        Ok(())
    }

    fn check_conflict(&self, actual: &Files, result: &Value) -> Verdict {
        let named = paths_in(&result["conflicts"]);
        let may_conflict = |path| self.outcomes.get(path).is_some_and(|it| it.contains(&Outcome::Conflicts));
        let is_right = !named.is_empty()
            && named.iter().all(may_conflict)
            && named.is_superset(&self.certain_conflicts());
        require!(UndoIsExact, is_right, "the model has {:?}, and the undo says {result}", self.outcomes);
        require!(UndoIsExact, actual == self.present, "a conflict has changed files");
        Ok(())
    }

    fn check_done(&self, actual: &Files, struck: &BTreeSet<String>, result: &Value) -> Verdict {
        let failed = BTreeSet::from_iter(items(&result["failed"]).map(path_of_mismatch));
        require!(WarningIsExplained, failed.is_subset(struck), "only {struck:?} met an error: {result}");
        for (path, outcomes) in &self.outcomes {
            let is_right = self.allows(path, actual.get(path)) || is_within(&failed, path);
            require!(UndoIsExact, is_right, "{path} is {:?}, not {outcomes:?}: {result}", actual.get(path));
        }
        let mut listed = paths_in(&result["changes"]);
        listed.retain(|path| !is_within(&failed, path));
        let has_left = !self.left_alone.is_empty() || !self.turn.heading.unseen.is_empty();
        let is_status_right = match result["status"].as_str() {
            Some("done_in_part") => !failed.is_empty(),
            Some("incomplete") => failed.is_empty() && (has_left || result["left_alone"].is_array()),
            Some("done") => failed.is_empty() && !has_left,
            _ => false,
        };
        let changed = changed_paths(self.present, actual);
        require!(UndoIsExact, is_status_right && listed == changed, "{changed:?} changed: {result}");
        Ok(())
    }
}

fn paths_in(list: &Value) -> BTreeSet<String> {
    items(list).map(|item| text(&item["path"])).collect()
}
