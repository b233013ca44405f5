//! Which failures are in order. Any other is a fault of the engine's.

use cairn_core::internal::ErrorKind;

use super::{
    faults::Troubles,
    model::Model,
    process::Failure,
    restores::Goal,
    violation::{Verdict, require},
    workload::Intent,
};

pub fn check_error(model: &Model, intent: &Intent, troubles: &Troubles, failure: &Failure) -> Verdict {
    let Failure { kind, message } = failure;
    let is_explained = troubles.explain(*kind) || model_explains(model, intent, *kind);
    require!(FailureIsExplained, is_explained, "{} failed with {kind:?}: {message}", intent.summary());
    Ok(())
}

fn model_explains(model: &Model, intent: &Intent, kind: ErrorKind) -> bool {
    let stash_is_gone = |id: &str| kind == ErrorKind::NotFound && !model.is_present(id);
    // Collection may have taken a part of a tree, and left its root.
    let tree_is_gone =
        |id: &str| matches!(kind, ErrorKind::NotFound | ErrorKind::Damaged) && model.may_have_collected(id);
    match intent {
        Intent::Read { id, .. }
        | Intent::Tag { id, .. }
        | Intent::Ttl(id)
        | Intent::Expire(id)
        | Intent::Pin(id)
        | Intent::Connect { id, .. }
        | Intent::Diff { id, .. }
        | Intent::Describe(id) => stash_is_gone(id),
        Intent::Drop(id) => kind == ErrorKind::NotFound && model.stashes[id].removals_begun > 1,
        Intent::Drain { id, .. } | Intent::DescribeTree(id) => tree_is_gone(id),
        Intent::Restore(restore) => match &restore.goal {
            Goal::Stash { id, .. } => stash_is_gone(id),
            Goal::Tree { id, .. } => tree_is_gone(id),
            Goal::Undo(undo) => kind == ErrorKind::NotFound && model.may_have_expired(undo),
        },
        Intent::Revise { subject, parents, is_guarded: true } => {
            kind == ErrorKind::Conflict
                && (model.unknown_revisions[subject] > 1 || model.heads(subject) != *parents)
        }
        Intent::Merge => kind == ErrorKind::Conflict,
        _ => false,
    }
}
