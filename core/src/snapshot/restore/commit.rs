//! How the waiting entries take their places.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::{
    Mismatch, Why,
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

#[derive(Default)]
pub struct Refusals {
    /// Nothing at or below these has changed.
    pub paths: Vec<Mismatch>,
    /// Directories that keep their modes.
    pub modes: Vec<Mismatch>,
}

/// Removes, renames and sets modes. It is not cancelled, since it is short and must not stop halfway.
pub async fn commit(staging: &Staging<'_>, plan: &Plan) -> Result<Refusals, Failed> {
    let (cx, (changes, modes), mut refused) =
        (staging.cx.shielded(), changes(staging, plan), Refusals::default());
    let outcome = apply_unless_refused(&cx, changes, &mut refused.paths).await;
    if outcome.is_err() || !refused.paths.is_empty() || plan.has_given_up() {
        staging.remove_waiting().await;
    }
    outcome?;
    // A directory that was only to be deleted, and has gained a file meanwhile, just stays.
    refused
        .paths
        .retain(|Mismatch { path, why }| *why != Why::Occupied || staging.waiting.contains_key(path));
    let is_done = |path: &RelPath| !refused.paths.iter().any(|refusal| path.starts_with(&refusal.path));
    let modes = modes.into_iter().rev().filter(|(path, _)| is_done(path));
    let modes = modes
        .map(|(path, mode)| (path.clone(), Change::SetMode { place: staging.at(&path), mode }))
        .collect();
    apply_unless_refused(&cx, modes, &mut refused.modes).await?;
    Ok(refused)
}

/// Also returns the modes that directories end with.
fn changes(staging: &Staging, plan: &Plan) -> (Vec<(RelPath, Change)>, BTreeMap<RelPath, u16>) {
    let (mut changes, mut modes) = (Vec::new(), staging.opened.clone());
    let still_open = staging.still_open.iter().filter(|(path, _)| !plan.is_given_up(path));
    modes.extend(still_open.map(|(path, mode)| (path.clone(), *mode)));
    let mut touched = BTreeSet::from_iter(staging.made.iter().map(Place::parent));
    for Step { path, old, new, .. } in plan.steps.iter().rev() {
        let Some(old) = old.as_ref().map(|old| &old.kind) else { continue };
        // A rename replaces a file or link in one step, but never a directory, nor with one.
        if new.as_ref().is_none_or(|new| new.is_directory() != (*old == Kind::Directory)) {
            // If a journal cannot be removed, its database must stay too.
            changes.push((plan.databases.get(path).unwrap_or(path).clone(), removal(staging.at(path), old)));
            modes.remove(path);
            touched.remove(&staging.at(path));
            touched.insert(staging.at(&path.parent()));
        }
    }
    for step @ Step { path, old, new, .. } in &plan.steps {
        if let Some(node) = new.as_ref().filter(|node| node.is_directory()) {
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
    (changes, modes)
}

/// Makes the changes in order. A path whose change is refused goes into `refused`, and no further change is made at or
/// below it: what is there may belong to another entry.
pub async fn apply_unless_refused(
    cx: &Context,
    changes: Vec<(RelPath, Change)>,
    refused: &mut Vec<Mismatch>,
) -> Result<(), Failed> {
    let (mut rest, mut barred) = (changes.as_slice(), BTreeSet::<&[u8]>::new());
    while !rest.is_empty() {
        let is_free = |path: &RelPath| !path.ancestors_and_self().any(|at| barred.contains(at));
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
        let Some(why) = Why::of_refusal(&error).filter(|_| !path.is_empty()) else {
            return Err(Failed { path: path.clone(), cause: error });
        };
        refused.push(Mismatch { path: path.clone(), why });
        barred.insert(path.as_bytes());
        rest = &rest[sent[index] + 1..];
    }
    Ok(())
}

pub fn removal(place: Place, kind: &Kind) -> Change {
    if *kind == Kind::Directory { Change::RemoveDirectory { place } } else { Change::Remove { place } }
}
