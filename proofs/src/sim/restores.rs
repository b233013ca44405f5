//! What a restore may and must do to a directory. The reply is held to that too, and excuses nothing by itself.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    files::{Files, Rules, changed_paths, paths_of},
    model::{Attempt, Model, Stash, Undo, is_within},
    surroundings::Surroundings,
    violation::{Verdict, require},
    warnings::warnings_of,
};
use crate::client::{items, text};

/// How the warning of a restore begins that does not know what its tree left out.
pub const NOTHING_DELETED: &str = "no extra file was deleted";

#[derive(Clone, Debug)]
pub enum Goal {
    Stash {
        id: String,
        deletes: bool,
    },
    /// That stash's tree, by its hash.
    Tree {
        id: String,
        deletes: bool,
    },
    Undo(Undo),
}

impl Goal {
    pub fn written<'a>(&'a self, model: &'a Model) -> &'a Files {
        match self {
            Self::Stash { id, .. } | Self::Tree { id, .. } => &model.stashes[id].files,
            Self::Undo(undo) => &undo.displaced,
        }
    }
}

/// A restore that has begun.
#[derive(Clone, Debug)]
pub struct Restore {
    pub goal: Goal,
    /// That of its call.
    pub number: u64,
    /// What the directory held.
    pub old: Files,
    /// The directory as it was whenever an earlier restore began to change its `.gitignore`.
    pub lost_rules: Vec<Files>,
    pub clock_jumps: usize,
}

/// What becomes of a file that the stash lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    Stays,
    MayStay,
    Goes,
}

/// The paths that a reply names as not restored, and as spared.
struct Named {
    mismatches: BTreeSet<String>,
    spared: BTreeSet<String>,
    /// A brief reply has only the first few of each.
    is_cut: bool,
}

impl Named {
    fn in_reply(result: &Value) -> Self {
        Self {
            mismatches: items(&result["mismatches"]).map(path_of_mismatch).collect(),
            spared: items(&result["left_alone"]).map(|spared| text(&spared["path"])).collect(),
            is_cut: result["lists_are_cut"] == true,
        }
    }
}

/// It reads `d/c (missing)`.
pub fn path_of_mismatch(mismatch: &Value) -> String {
    text(mismatch).split(" (").next().unwrap_or_default().into()
}

impl Restore {
    fn extra(&self, model: &Model, path: &str) -> Extra {
        let ignores = |rules: &Rules, stash: &Stash| {
            rules.leave_out(path, &self.old) || rules.leave_out(path, &stash.files)
        };
        let spares = |stash: &Stash| ignores(&stash.rules, stash) || is_within(&stash.skipped, path);
        match &self.goal {
            Goal::Undo(undo) if undo.created.contains(path) => Extra::Goes,
            Goal::Stash { id, deletes: true } if !spares(&model.stashes[id]) => Extra::Goes,
            Goal::Tree { id, deletes: true } => {
                // Other saves may have given the same tree under other rules, and any of them may be the one left.
                let stash = &model.stashes[id];
                let is_same = |attempt: &&Attempt| attempt.contradicts(&stash.files).is_none();
                let saves = Vec::from_iter(model.attempts.values().filter(is_same));
                if ignores(&Rules::GITIGNORE_ONLY, stash)
                    || model.is_present(id) && spares(stash)
                    || saves.iter().all(|save| save.leaves_out(path))
                {
                    Extra::Stays
                } else if saves.iter().any(|save| save.leaves_out(path) || save.may_skip(path)) {
                    Extra::MayStay
                } else {
                    Extra::Goes
                }
            }
            _ => Extra::Stays,
        }
    }

    /// Whether it was asked to delete by a tree that no stash may be left to vouch for, or that another restore's undo
    /// stash may hold as a mere part of a directory.
    pub fn may_not_know_rules(&self, model: &Model) -> bool {
        let Goal::Tree { id, deletes: true } = &self.goal else { return false };
        let holds_tree = |files: &Files| {
            model.stashes[id].files.iter().all(|(path, entry)| files.get(path) == Some(entry))
        };
        !model.is_present(id)
            || model.displaceable.iter().any(|(number, files)| *number != self.number && holds_tree(files))
    }

    fn may_lack_content(&self, model: &Model, path: &str) -> bool {
        let Goal::Tree { id, .. } = &self.goal else { return false };
        model.may_have_collected(id) && model.stashes[id].files.contains_key(path)
    }

    fn has_lost_its_rule(&self, path: &str) -> bool {
        self.lost_rules.iter().any(|files| Rules::GITIGNORE_ONLY.leave_out(path, files))
    }

    /// It holds however the restore ended.
    pub fn check_each_file_is_old_or_new(&self, model: &Model, actual: &Files) -> Verdict {
        let written = self.goal.written(model);
        for path in changed_paths(&self.old, actual) {
            if let Some(new) = written.get(&path) {
                require!(RestoreIsExact, actual.get(&path) == Some(new), "{path} is neither old nor new");
            } else {
                let may_go = self.extra(model, &path) != Extra::Stays;
                require!(
                    RestoreSpares,
                    may_go && !actual.contains_key(&path),
                    "{:?} did not spare {path}",
                    self.goal
                );
            }
        }
        Ok(())
    }

    /// For a restore that has answered. `struck` are the paths of the directory at which it met an I/O error.
    pub fn check_complete(
        &self,
        model: &Model,
        actual: &Files,
        struck: &BTreeSet<String>,
        result: &Value,
    ) -> Verdict {
        self.check_each_file_is_old_or_new(model, actual)?;
        let (written, named) = (self.goal.written(model), Named::in_reply(result));
        let deletes_nothing = self.may_not_know_rules(model)
            && warnings_of(result).iter().any(|warning| warning.starts_with(NOTHING_DELETED));
        for path in paths_of([written, &self.old]) {
            let is_given_up = (is_within(struck, path) || self.may_lack_content(model, path))
                && (named.is_cut || is_within(&named.mismatches, path));
            let is_spared = self.has_lost_its_rule(path) && (named.is_cut || is_within(&named.spared, path));
            let is_right = match (written.get(path), actual.get(path)) {
                (Some(new), now) => now == Some(new) || is_given_up,
                (None, None) => !deletes_nothing,
                (None, Some(_)) => {
                    self.extra(model, path) != Extra::Goes || deletes_nothing || is_spared || is_given_up
                }
            };
            require!(RestoreIsExact, is_right, "{path} is wrong after {:?}, which says {result}", self.goal);
        }
        for path in &named.mismatches {
            let has_cause = struck.contains(path) || self.may_lack_content(model, path);
            require!(WarningIsExplained, has_cause, "nothing kept {path} from being restored: {result}");
        }
        let changed = changed_paths(&self.old, actual);
        let deleted = changed.iter().filter(|path| !actual.contains_key(*path)).count();
        let least_written = changed.len() - deleted;
        let most_written = least_written + self.uncompared(model, struck).len();
        let is_counted = result["deleted"] == deleted
            && (least_written..=most_written).any(|count| result["written"] == count);
        require!(RestoreIsExact, is_counted, "a restore has changed {changed:?}, and says {result}");
        Ok(())
    }

    /// The files that were right already, and met a read error. A restore that cannot compare a file takes it for
    /// another, so it may write these anew and keep them in its undo stash.
    fn uncompared(&self, model: &Model, struck: &BTreeSet<String>) -> BTreeSet<String> {
        let written = self.goal.written(model);
        let is_right =
            |path: &&String| written.get(*path).is_some_and(|new| self.old.get(*path) == Some(new));
        struck.iter().filter(is_right).cloned().collect()
    }

    /// What the undo stash of a restore that has answered must hold, if it has one.
    pub fn undo_stash(
        &self,
        (model, around): (&Model, &Surroundings),
        actual: &Files,
        struck: &BTreeSet<String>,
        result: &Value,
    ) -> Verdict<Option<Undo>> {
        let Some(id) = result["undo_stash_id"].as_str() else {
            let needs_none = self.old.is_empty() || self.old == *actual;
            require!(RestoreSpares, needs_none, "{:?} made no undo stash", self.goal);
            return Ok(None);
        };
        let mut rewritten = self.uncompared(model, struck);
        if !rewritten.is_empty() {
            let manifest = around.manifest_of(id)?;
            rewritten.retain(|path| items(&manifest["files"]).any(|file| file["path"] == **path));
        }
        let mut displaced = self.old.clone();
        displaced.retain(|path, entry| actual.get(path) != Some(entry) || rewritten.contains(path));
        let created = actual.keys().filter(|path| !self.old.contains_key(*path)).cloned().collect();
        Ok(Some(Undo { id: id.into(), displaced, created, clock_jumps: self.clock_jumps }))
    }
}
