//! Where new entries wait under temporary names, and how they take their places.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::String,
    vec::Vec,
};

use super::{
    Action, Mismatch, Why,
    plan::{Plan, Step},
};
use crate::{
    effect::{Base, Change, IoError, IoResult, Kind, Place, Stopped, ask},
    files::Located,
    path::RelPath,
    stash::{Result, StashError},
    task::{APPLY_BATCH, Context},
};

const OWNER_ONLY: u16 = 0o700;

pub struct Staging<'a> {
    cx: &'a Context,
    target: &'a Located,
    random: String,
    /// Where each new entry waits. What lies in a new directory keeps its own name there.
    places: BTreeMap<RelPath, Place>,
    /// The target and those above it, as far as they had to be made.
    made: Vec<Place>,
    /// Read-only directories that were opened for writing, and their modes.
    opened: BTreeMap<RelPath, u16>,
}

impl<'a> Staging<'a> {
    pub fn new(cx: &'a Context, target: &'a Located) -> Self {
        Self {
            cx,
            target,
            random: cx.random_name(),
            places: BTreeMap::new(),
            made: Vec::new(),
            opened: BTreeMap::new(),
        }
    }

    fn at(&self, path: &RelPath) -> Place {
        self.target.place.join(path)
    }

    /// Where the new entry for `path` waits.
    pub fn place(&self, path: &RelPath) -> Place {
        let waiting =
            path.ancestors().chain([path.as_bytes()]).find_map(|top| self.places.get_key_value(top));
        waiting
            .and_then(|(top, place)| Some(place.child(path.below(top)?)))
            .expect("each new entry has a place")
    }

    /// Makes the target, and the new directories in their waiting places.
    pub async fn prepare(&mut self, plan: &mut Plan) -> Result<()> {
        self.make_target().await.map_err(|error| StashError::Unwritable(RelPath::default(), error))?;
        let changes = self.preparations(plan);
        let mut taken = Vec::new();
        match apply_unless_taken(self.cx, changes, &mut taken).await {
            Err((_, IoError::Cancelled)) => return Err(IoError::Cancelled.into()),
            applied => applied.map_err(|(path, error)| StashError::Unwritable(path, error))?,
        }
        if !taken.is_empty() {
            let spare = |taken: &Mismatch| Change::RemoveDirectory { place: self.spare_beside(&taken.path) };
            self.cx.apply(Vec::from_iter(taken.iter().map(spare))).await?;
            plan.give_up(taken);
        }
        Ok(())
    }

    fn preparations(&mut self, plan: &Plan) -> Vec<(RelPath, Change)> {
        let (mut changes, mut have_subdirectory) = (Vec::new(), BTreeSet::new());
        let alters_parent = |step: &Step| step.action != Action::Chmod || step.saved_name.is_some();
        for (number, step) in plan.steps.iter().enumerate().filter(|(_, step)| alters_parent(step)) {
            let mut push = |change| changes.push((step.path.clone(), change));
            let parent = step.path.split().0;
            let existing = if parent.is_empty() {
                self.target.stat.as_ref()
            } else {
                plan.directory(parent).map(|found| &found.stat)
            };
            if let Some(mode) = existing.map(|stat| stat.mode).filter(|mode| mode & OWNER_ONLY != OWNER_ONLY)
                && self.opened.insert(step.path.parent(), mode).is_none()
            {
                push(Change::SetMode { place: self.at(&step.path.parent()), mode: mode | OWNER_ONLY });
            }
            let Some(node) = step.written() else { continue };
            let is_in_new_directory = existing.is_none() && !parent.is_empty();
            if !is_in_new_directory {
                let name = format!(".cairn-{}-{number}", self.random);
                self.places.insert(step.path.clone(), self.at(&step.path.parent()).child(name));
            }
            if !node.is_directory() {
                continue;
            }
            let place = self.place(&step.path);
            if is_in_new_directory && !have_subdirectory.insert(parent) {
                // Making a directory succeeds if one is there, which would merge `a` into `A` on a volume that
                // ignores case. A rename fails.
                let spare = self.spare_beside(&step.path);
                push(Change::MakeDirectory { place: spare.clone(), mode: OWNER_ONLY });
                push(Change::Rename { from: spare, to: place });
            } else {
                push(Change::MakeDirectory { place, mode: OWNER_ONLY });
            }
        }
        changes
    }

    /// Where a directory is made before it is renamed to the waiting place of `path`.
    fn spare_beside(&self, path: &RelPath) -> Place {
        self.place(path).parent().child(format!(".cairn-{}", self.random))
    }

    async fn make_target(&mut self) -> IoResult<()> {
        let mut place = self.target.place.clone();
        while !place.path.is_empty() && self.cx.inspect(&place).await?.is_none() {
            self.made.push(place.clone());
            place = place.parent();
        }
        let mode = if place.base == Base::Temp { OWNER_ONLY } else { 0o777 };
        self.cx
            .apply(Vec::from_iter(
                self.made.iter().rev().map(|place| Change::MakeDirectory { place: place.clone(), mode }),
            ))
            .await
    }

    /// Takes back all that was prepared.
    pub async fn abandon(&self, plan: &Plan) {
        self.cx.settle().await;
        let mut changes = self.removals_of_waiting(plan);
        changes.extend(
            self.opened
                .iter()
                .rev()
                .map(|(path, mode)| Change::SetMode { place: self.at(path), mode: *mode }),
        );
        changes.extend(self.made.iter().map(|place| Change::RemoveDirectory { place: place.clone() }));
        self.cx.apply_regardless(&changes).await;
    }

    fn removals_of_waiting(&self, plan: &Plan) -> Vec<Change> {
        let is_waiting = |step: &&Step| {
            step.path.ancestors().chain([step.path.as_bytes()]).any(|top| self.places.contains_key(top))
        };
        let mut removals = Vec::new();
        for step in plan.steps.iter().rev().filter(is_waiting) {
            let Some(node) = step.written() else { continue };
            removals.push(removal(self.place(&step.path), &node.kind));
            if node.is_directory() {
                removals.push(Change::RemoveDirectory { place: self.spare_beside(&step.path) });
            }
        }
        removals
    }

    /// Removes, renames and sets modes. It is not cancelled, since it is short and must not stop halfway.
    pub async fn commit(&self, plan: &mut Plan) -> core::result::Result<(), (RelPath, IoError)> {
        let (cx, mut taken) = (self.cx.shielded(), Vec::new());
        let outcome = apply_unless_taken(&cx, self.final_changes(plan), &mut taken).await;
        // A directory that was only to be deleted, and has gained a file meanwhile, just stays.
        taken.retain(|mismatch| self.places.contains_key(&mismatch.path));
        if outcome.is_err() || !taken.is_empty() {
            cx.apply_regardless(&self.removals_of_waiting(plan)).await;
        }
        plan.give_up(taken);
        outcome
    }

    fn final_changes(&self, plan: &Plan) -> Vec<(RelPath, Change)> {
        let mut changes = Vec::new();
        let mut modes = self.opened.clone();
        let mut touched = BTreeSet::from_iter(self.made.iter().map(Place::parent));
        for Step { path, old, new, .. } in plan.steps.iter().rev() {
            let Some(old) = old.as_ref().map(|old| &old.stat.kind) else { continue };
            // A rename replaces a file or link in one step, but never a directory, nor with one.
            if new.as_ref().is_none_or(|new| new.is_directory() != (*old == Kind::Directory)) {
                changes.push((path.clone(), removal(self.at(path), old)));
                modes.remove(path);
                touched.remove(&self.at(path));
                touched.insert(self.at(&path.parent()));
            }
        }
        for step @ Step { path, action, old, new, .. } in &plan.steps {
            if let Some(node) = new.as_ref().filter(|node| node.is_directory() || *action == Action::Chmod) {
                modes.insert(path.clone(), node.mode);
            }
            let (Some(from), Some(node)) = (self.places.get(path).cloned(), step.written()) else { continue };
            let replaces =
                !node.is_directory() && old.as_ref().is_some_and(|old| old.stat.kind != Kind::Directory);
            let to = self.at(path);
            touched.insert(to.parent());
            changes.push((
                path.clone(),
                if replaces { Change::Replace { from, to } } else { Change::Rename { from, to } },
            ));
        }
        for Step { path, saved_name, .. } in plan.steps.iter().rev() {
            let Some(name) = saved_name else { continue };
            // The volume takes both for one name, so this replaces nothing.
            let (from, to) = (self.at(path), self.at(&path.parent()).child(name));
            touched.insert(to.parent());
            changes.push((path.clone(), Change::Replace { from, to }));
        }
        changes.push((RelPath::default(), Change::Sync { places: touched.into_iter().collect() }));
        changes.extend(
            modes
                .into_iter()
                .rev()
                .map(|(path, mode)| (path.clone(), Change::SetMode { place: self.at(&path), mode })),
        );
        changes
    }
}

/// Makes the changes in order. A path that proves to be taken goes into `taken`, and no further change is made
/// at or below it, since what is there belongs to another entry.
async fn apply_unless_taken(
    cx: &Context,
    changes: Vec<(RelPath, Change)>,
    taken: &mut Vec<Mismatch>,
) -> core::result::Result<(), (RelPath, IoError)> {
    let (mut rest, mut barred) = (changes.as_slice(), BTreeSet::<&[u8]>::new());
    while !rest.is_empty() {
        let is_free =
            |path: &RelPath| !path.ancestors().chain([path.as_bytes()]).any(|at| barred.contains(at));
        let length = rest.len().min(APPLY_BATCH);
        let sent = Vec::from_iter((0..length).filter(|at| barred.is_empty() || is_free(&rest[*at].0)));
        let changes = sent.iter().map(|at| rest[*at].1.clone()).collect();
        let applied = cx.ask(ask::Apply { changes }).await.map_err(|error| (rest[0].0.clone(), error))?;
        let Err(Stopped { index, error }) = applied else {
            rest = &rest[length..];
            continue;
        };
        let path = &rest[sent[index]].0;
        let why = match error {
            IoError::AlreadyExists => Why::NameTaken,
            IoError::NotEmpty => Why::Occupied,
            error => return Err((path.clone(), error)),
        };
        taken.push(Mismatch { path: path.clone(), why });
        barred.insert(path.as_bytes());
        rest = &rest[sent[index] + 1..];
    }
    Ok(())
}

fn removal(place: Place, kind: &Kind) -> Change {
    if *kind == Kind::Directory { Change::RemoveDirectory { place } } else { Change::Remove { place } }
}
