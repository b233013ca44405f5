//! How the waiting entries take their places.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{
    Action, Mismatch, Why,
    plan::{Plan, Step},
    staging::Staging,
};
use crate::engine::{
    effect::{Change, IoError, Kind, Place, Stopped, ask},
    path::RelPath,
    task::{APPLY_BATCH, Context},
};

pub struct Failed {
    pub path: RelPath,
    pub cause: IoError,
}

/// Removes, renames and sets modes, and returns the paths that proved to be taken. It is not cancelled, since it is
/// short and must not stop halfway.
pub async fn commit(staging: &Staging<'_>, plan: &Plan) -> Result<Vec<Mismatch>, Failed> {
    let mut taken = Vec::new();
    let outcome = apply_unless_taken(&staging.cx.shielded(), changes(staging, plan), &mut taken).await;
    // A directory that was only to be deleted, and has gained a file meanwhile, just stays.
    taken.retain(|mismatch| staging.waiting.contains_key(&mismatch.path));
    if outcome.is_err() || !taken.is_empty() {
        staging.remove_waiting().await;
    }
    outcome.map(|()| taken)
}

fn changes(staging: &Staging, plan: &Plan) -> Vec<(RelPath, Change)> {
    let (mut changes, mut modes) = (Vec::new(), staging.opened.clone());
    let still_open = staging.still_open.iter().filter(|(path, _)| !plan.is_given_up(path));
    modes.extend(still_open.map(|(path, mode)| (path.clone(), *mode)));
    let mut touched = BTreeSet::from_iter(staging.made.iter().map(Place::parent));
    for Step { path, old, new, .. } in plan.steps.iter().rev() {
        let Some(old) = old.as_ref().map(|old| &old.kind) else { continue };
        // A rename replaces a file or link in one step, but never a directory, nor with one.
        if new.as_ref().is_none_or(|new| new.is_directory() != (*old == Kind::Directory)) {
            changes.push((path.clone(), removal(staging.at(path), old)));
            modes.remove(path);
            touched.remove(&staging.at(path));
            touched.insert(staging.at(&path.parent()));
        }
    }
    for step @ Step { path, action, old, new, .. } in &plan.steps {
        if let Some(node) = new.as_ref().filter(|node| node.is_directory() || *action == Action::Chmod) {
            modes.insert(path.clone(), node.mode);
        }
        let Some(node) = step.written() else { continue };
        let replaces = !node.is_directory() && old.as_ref().is_some_and(|old| old.kind != Kind::Directory);
        let (from, to) = (staging.place(path), staging.at(path));
        touched.insert(to.parent());
        changes.push((
            path.clone(),
            if replaces { Change::Replace { from, to } } else { Change::Rename { from, to } },
        ));
    }
    for Step { path, saved_name, .. } in plan.steps.iter().rev() {
        let Some(name) = saved_name else { continue };
        // The volume takes both for one name, so this replaces nothing.
        let (from, to) = (staging.at(path), staging.at(&path.parent()).child(name));
        touched.insert(to.parent());
        changes.push((path.clone(), Change::Replace { from, to }));
    }
    changes.push((RelPath::default(), Change::Sync { places: touched.into_iter().collect() }));
    for (path, mode) in modes.into_iter().rev() {
        let place = staging.at(&path);
        changes.push((path, Change::SetMode { place, mode }));
    }
    changes
}

/// Makes the changes in order. A path that proves to be taken goes into `taken`, and no further change is made
/// at or below it, since what is there belongs to another entry.
pub async fn apply_unless_taken(
    cx: &Context,
    changes: Vec<(RelPath, Change)>,
    taken: &mut Vec<Mismatch>,
) -> Result<(), Failed> {
    let (mut rest, mut barred) = (changes.as_slice(), BTreeSet::<&[u8]>::new());
    while !rest.is_empty() {
        let is_free =
            |path: &RelPath| !path.ancestors().chain([path.as_bytes()]).any(|at| barred.contains(at));
        let length = rest.len().min(APPLY_BATCH);
        let sent = Vec::from_iter((0..length).filter(|at| barred.is_empty() || is_free(&rest[*at].0)));
        let changes = sent.iter().map(|at| rest[*at].1.clone()).collect();
        let applied = cx
            .ask(ask::Apply { changes })
            .await
            .map_err(|cause| Failed { path: rest[0].0.clone(), cause })?;
        let Err(Stopped { index, error }) = applied else {
            rest = &rest[length..];
            continue;
        };
        let path = &rest[sent[index]].0;
        let why = match error {
            IoError::AlreadyExists => Why::NameTaken,
            IoError::NotEmpty => Why::Occupied,
            cause => return Err(Failed { path: path.clone(), cause }),
        };
        taken.push(Mismatch { path: path.clone(), why });
        barred.insert(path.as_bytes());
        rest = &rest[sent[index] + 1..];
    }
    Ok(())
}

pub fn removal(place: Place, kind: &Kind) -> Change {
    if *kind == Kind::Directory { Change::RemoveDirectory { place } } else { Change::Remove { place } }
}
