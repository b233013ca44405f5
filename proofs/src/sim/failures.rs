//! Which failures are in order. Any other is a fault of the engine's.

use std::time::Duration;

use cairn_core::internal::ErrorKind;
use serde_json::Value;

use super::{
    model::Model,
    restores::Goal,
    violation::{Verdict, require},
    workload::Intent,
};
use crate::client::{items, text};

/// How long a vacuum waits for the store before it gives up.
const VACUUM_PATIENCE: Duration = Duration::from_secs(120);

/// What has struck a call's engine while the call ran.
#[derive(Clone, Copy, Debug, Default)]
pub struct Troubles {
    pub io_error: bool,
    pub full_disk: bool,
    pub waited_for_locks: Duration,
}

#[derive(Debug)]
pub struct Failure {
    pub kind: ErrorKind,
    pub message: String,
}

pub fn check_error(model: &Model, intent: &Intent, troubles: Troubles, failure: &Failure) -> Verdict {
    let is_explained = match failure.kind {
        ErrorKind::Io => troubles.io_error,
        ErrorKind::NoSpace => troubles.full_disk,
        kind => model_explains(model, intent, kind),
    };
    let Failure { kind, message } = failure;
    require!(FailureIsExplained, is_explained, "{} failed with {kind:?}: {message}", intent.summary());
    Ok(())
}

fn model_explains(model: &Model, intent: &Intent, kind: ErrorKind) -> bool {
    let stash_is_gone = |id: &str| kind == ErrorKind::NotFound && !model.is_present(id);
    // Collection may have taken a part of a tree, and left its root.
    let tree_is_gone =
        |id: &str| matches!(kind, ErrorKind::NotFound | ErrorKind::Damaged) && !model.is_present(id);
    match intent {
        Intent::Read { id, .. }
        | Intent::Restore { goal: Goal::Stash { id, .. }, .. }
        | Intent::Tag { id, .. }
        | Intent::Ttl(id)
        | Intent::Expire(id)
        | Intent::Pin(id)
        | Intent::Describe(id) => stash_is_gone(id),
        Intent::Drop(id) => kind == ErrorKind::NotFound && model.stashes[id].removals_begun > 1,
        Intent::Restore { goal: Goal::Tree { id, .. }, .. }
        | Intent::Drain { id, .. }
        | Intent::DescribeTree(id) => tree_is_gone(id),
        Intent::Restore { goal: Goal::Undo(undo), .. } => {
            kind == ErrorKind::NotFound && model.may_have_expired(undo)
        }
        Intent::Revise { subject, parents, is_guarded: true } => {
            kind == ErrorKind::Conflict
                && (model.unknown_revisions[subject] > 1 || model.heads(subject) != *parents)
        }
        Intent::Merge => kind == ErrorKind::Conflict,
        _ => false,
    }
}

/// A result may tell of a part that failed.
pub fn check_complaints(model: &Model, intent: &Intent, troubles: Troubles, result: &Value) -> Verdict {
    let texts =
        ["warning", "index_error"].into_iter().map(|key| &result[key]).filter(|value| !value.is_null());
    for complaint in texts.chain(items(&result["failed"])).chain(items(&result["mismatches"])) {
        let is_explained = match intent {
            // Any other I/O error ends a restore. It is no reason to leave out one file.
            Intent::Restore { .. } if text(complaint).contains("what is there cannot be read") => {
                troubles.io_error
            }
            Intent::Restore { goal: Goal::Tree { id, .. }, .. } => {
                let may_be_an_undo_stashs_too = model.restores_begun > 1;
                !model.is_present(id) || *complaint == result["warning"] && may_be_an_undo_stashs_too
            }
            Intent::Restore { .. } => false,
            _ if troubles.io_error || troubles.full_disk => true,
            Intent::Vacuum => troubles.waited_for_locks >= VACUUM_PATIENCE,
            // The simulated clock may leap past a search's deadline.
            Intent::Search { .. } => ["Not all searched yet", "Not searched, for lack of time"]
                .iter()
                .any(|start| text(complaint).starts_with(start)),
            Intent::Describe(_) => ["No file here is likely", "The codebase has no files"]
                .iter()
                .any(|start| text(complaint).starts_with(start)),
            Intent::Push(_) => {
                !model.named_unchecked.is_empty() && text(&complaint["what"]).starts_with("subject ")
            }
            Intent::Pull => {
                text(&complaint["error"]).starts_with("stash not found")
                    && !model.is_present(&text(&complaint["what"]))
            }
            _ => false,
        };
        require!(FailureIsExplained, is_explained, "{} says {complaint}", intent.summary());
    }
    Ok(())
}
