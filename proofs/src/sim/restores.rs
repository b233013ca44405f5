//! What a restore may and must do to a directory.

use serde_json::Value;

use super::{
    files::{Files, Rules, paths_of},
    model::{Attempt, Model, Stash, Undo, is_within},
    violation::{Verdict, require},
};
use crate::client::items;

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

/// What becomes of a file that the stash lacks.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Extra {
    Stays,
    MayStay,
    Goes,
}

impl Goal {
    fn extra(&self, model: &Model, path: &str, old: &Files) -> Extra {
        let ignores =
            |rules: &Rules, stash: &Stash| rules.leave_out(path, old) || rules.leave_out(path, &stash.files);
        let spares = |stash: &Stash| ignores(&stash.rules, stash) || is_within(&stash.skipped, path);
        match self {
            Self::Undo(undo) if undo.created.contains(path) => Extra::Goes,
            Self::Stash { id, deletes: true } if !spares(&model.stashes[id]) => Extra::Goes,
            Self::Tree { id, deletes: true } => {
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

    pub fn written<'a>(&'a self, model: &'a Model) -> &'a Files {
        match self {
            Self::Stash { id, .. } | Self::Tree { id, .. } => &model.stashes[id].files,
            Self::Undo(undo) => &undo.displaced,
        }
    }

    /// It holds however the restore ended.
    pub fn check_each_file_is_old_or_new(&self, model: &Model, old: &Files, actual: &Files) -> Verdict {
        let written = self.written(model);
        for path in paths_of([old, actual]).into_iter().filter(|path| old.get(*path) != actual.get(*path)) {
            if let Some(new) = written.get(path) {
                require!(RestoreIsExact, actual.get(path) == Some(new), "{path} is neither old nor new");
            } else {
                let may_go = self.extra(model, path, old) != Extra::Stays;
                require!(
                    RestoreSpares,
                    may_go && !actual.contains_key(path),
                    "{self:?} did not spare {path}"
                );
            }
        }
        Ok(())
    }

    /// Holds a restore that reported success to the model, and returns its undo stash.
    pub fn check_complete(
        &self,
        model: &Model,
        (old, actual): (&Files, &Files),
        result: &Value,
        clock_jumps: usize,
    ) -> Verdict<Option<Undo>> {
        self.check_each_file_is_old_or_new(model, old, actual)?;
        let (written, says_it_deleted_nothing) = (self.written(model), result["warning"].is_string());
        let has_lost_its_rule =
            |path| model.replaced_rules.iter().any(|files| Rules::GITIGNORE_ONLY.leave_out(path, files));
        for path in paths_of([written, actual]) {
            let is_right = match written.get(path) {
                Some(new) => actual.get(path) == Some(new),
                None => {
                    says_it_deleted_nothing
                        || has_lost_its_rule(path)
                        || self.extra(model, path, old) != Extra::Goes
                }
            };
            require!(RestoreIsExact, is_right, "{self:?} left {path} as it was");
        }
        let mut displaced = old.clone();
        // A restore may write a file anew with the content that it had, and must then keep that too.
        let is_replaced =
            |path: &str| items(&result["changes"]).any(|it| it["path"] == path && it["action"] == "replace");
        displaced.retain(|path, entry| actual.get(path) != Some(entry) || is_replaced(path));
        let created = actual.keys().filter(|path| !old.contains_key(*path)).cloned().collect();
        let id = result["undo_stash_id"].as_str();
        require!(RestoreSpares, id.is_some() || displaced.is_empty(), "{self:?} made no undo stash");
        Ok(id.map(|id| Undo { id: id.into(), displaced, created, clock_jumps }))
    }
}
