//! Which warnings are in order. Any other is a fault of the engine's.

use std::time::Duration;

use serde_json::Value;

use super::{
    faults::Troubles,
    model::{Model, is_within},
    restores::NOTHING_DELETED,
    violation::{Verdict, require},
    workload::Intent,
};
use crate::client::{items, text};

/// How long a vacuum waits for the store before it gives up.
const VACUUM_PATIENCE: Duration = Duration::from_secs(120);

/// The shorter of a search's deadlines, for listing and for indexing.
const SEARCH_PATIENCE: Duration = Duration::from_secs(3);

/// All that a result says went wrong, but for the files that a restore names: its own model holds those.
pub fn warnings_of(result: &Value) -> Vec<String> {
    let single = ["warning", "index_error", "secrets_warning"].into_iter().map(|field| &result[field]);
    let all = single.filter(|value| !value.is_null()).chain(items(&result["warnings"]));
    let failed = items(&result["failed"]).map(|failure| {
        let what = failure.get("what").unwrap_or(&failure["id"]);
        format!("{}: {}", text(what), text(&failure["error"]))
    });
    let left_out = items(&result["left_out"])
        .map(|omission| format!("left out {}: {}", text(&omission["path"]), text(&omission["reason"])));
    all.map(text).chain(failed).chain(left_out).collect()
}

pub fn check_warnings(model: &Model, intent: &Intent, troubles: &Troubles, result: &Value) -> Verdict {
    for warning in warnings_of(result) {
        let is_explained =
            troubles.are_named_in(&warning) || model_predicts(model, intent, troubles, &warning);
        require!(
            WarningIsExplained,
            is_explained,
            "{} says {warning:?}, after {troubles:?}",
            intent.summary()
        );
    }
    Ok(())
}

fn model_predicts(model: &Model, intent: &Intent, troubles: &Troubles, warning: &str) -> bool {
    let is_out_of_time = troubles.time_passed >= SEARCH_PATIENCE;
    match intent {
        Intent::Restore(restore) => warning.starts_with(NOTHING_DELETED) && restore.may_not_know_rules(model),
        Intent::Vacuum => {
            warning.contains("other processes kept using the store")
                && troubles.waited_for_locks >= VACUUM_PATIENCE
        }
        // It also leaves the indexing to another process that holds the index's lock.
        Intent::Search { .. } if warning.starts_with("Not all searched yet") => {
            is_out_of_time || !troubles.waited_for_locks.is_zero()
        }
        Intent::Search { .. } => warning.starts_with("Not searched, for lack of time") && is_out_of_time,
        Intent::Connect { has_sources, .. } if warning.starts_with("The codebase has no files") => {
            !has_sources
        }
        Intent::Connect { directory, matching, .. } => {
            let struck = troubles.struck_in(directory);
            warning.starts_with("No file here is likely")
                && matching.iter().all(|path| is_within(&struck, path))
        }
        Intent::Diff { id, directory } => {
            match warning.strip_prefix("left out ").and_then(|it| it.split_once(": ")) {
                Some((path, "the save skipped it")) => model.stashes[id].skipped.contains(path),
                // A file that a diff has listed may be something else by the time that it is read.
                Some((path, "it cannot be read")) => {
                    troubles.struck_in(directory).contains(path) || troubles.met_edits
                }
                _ => false,
            }
        }
        // A revision may name a tree of which a part was collected.
        Intent::Push(_) => model.named_unchecked.iter().any(|root| {
            [root, "locks", "added"].iter().any(|subject| warning.starts_with(&format!("subject {subject}")))
        }),
        Intent::Pull(id) => warning.starts_with(&format!("{id}: stash not found")) && !model.is_present(id),
        _ => false,
    }
}
