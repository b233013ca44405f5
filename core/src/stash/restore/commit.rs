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
    effect::{Base, Change, IoError, IoResult, Kind, Place, ask},
    files::Located,
    path::RelPath,
    stash::{Result, StashError},
    task::Context,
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
    pub async fn prepare(&mut self, plan: &Plan) -> Result<()> {
        self.make_target().await.map_err(|error| StashError::Unwritable(RelPath::default(), error))?;
        let mut changes = Vec::new();
        for (number, step) in plan.steps.iter().enumerate().filter(|(_, step)| step.action != Action::Chmod) {
            let parent = step.path.split().0;
            let existing = if parent.is_empty() {
                self.target.stat.as_ref()
            } else {
                plan.directory(parent).map(|found| &found.stat)
            };
            if let Some(mode) = existing.map(|stat| stat.mode).filter(|mode| mode & OWNER_ONLY != OWNER_ONLY)
                && self.opened.insert(step.path.parent(), mode).is_none()
            {
                changes.push((
                    step,
                    Change::SetMode { place: self.at(&step.path.parent()), mode: mode | OWNER_ONLY },
                ));
            }
            let Some(node) = step.written() else { continue };
            if existing.is_some() || parent.is_empty() {
                let name = format!(".cairn-{}-{number}", self.random);
                self.places.insert(step.path.clone(), self.at(&step.path.parent()).child(name));
            }
            if node.is_directory() {
                changes
                    .push((step, Change::MakeDirectory { place: self.place(&step.path), mode: OWNER_ONLY }));
            }
        }
        let (steps, changes): (Vec<&Step>, _) = changes.into_iter().unzip();
        let applied = self.cx.ask(ask::Apply { changes }).await?;
        applied.map_err(|stopped| StashError::Unwritable(steps[stopped.index].path.clone(), stopped.error))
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

    /// Gives up the files that could not be written.
    pub async fn forget(&self, plan: &mut Plan, failed: Vec<Mismatch>) {
        // Where a name is taken, what is there belongs to another entry.
        let partial = failed.iter().filter(|mismatch| mismatch.why != Why::NameTaken);
        self.cx.discard(partial.map(|mismatch| self.place(&mismatch.path))).await;
        plan.give_up(failed);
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
        let _ = self.cx.shielded().apply_despite(changes, |_, _| true).await;
    }

    fn removals_of_waiting(&self, plan: &Plan) -> Vec<Change> {
        let is_waiting = |step: &&Step| {
            step.path.ancestors().chain([step.path.as_bytes()]).any(|top| self.places.contains_key(top))
        };
        let waiting = plan.steps.iter().rev().filter(is_waiting);
        waiting.filter_map(|step| Some(removal(self.place(&step.path), &step.written()?.kind))).collect()
    }

    /// Removes, renames and sets modes. It is not cancelled, since it is short and must not stop halfway.
    pub async fn commit(&self, plan: &mut Plan) -> core::result::Result<(), (RelPath, IoError)> {
        let cx = self.cx.shielded();
        let (paths, changes): (Vec<RelPath>, Vec<Change>) = self.final_changes(plan).into_iter().unzip();
        let mut taken: Vec<Mismatch> = Vec::new();
        let tolerate = |index: usize, error: &IoError| {
            let path = &paths[index];
            if *error == IoError::AlreadyExists
                || *error == IoError::NotEmpty && self.places.contains_key(path)
            {
                taken.push(Mismatch {
                    path: path.clone(),
                    why: if *error == IoError::NotEmpty { Why::Occupied } else { Why::NameTaken },
                });
            }
            // A directory that has gained a file meanwhile stays.
            *error == IoError::NotEmpty || taken.iter().any(|mismatch| path.starts_with(&mismatch.path))
        };
        let outcome = cx.apply_despite(changes, tolerate).await;
        if outcome.is_err() || !taken.is_empty() {
            let _ = cx.apply_despite(self.removals_of_waiting(plan), |_, _| true).await;
        }
        taken.dedup_by(|a, b| a.path == b.path);
        plan.give_up(taken);
        outcome.map_err(|stopped| (paths[stopped.index].clone(), stopped.error))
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
        for step @ Step { path, action, old, new } in &plan.steps {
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

fn removal(place: Place, kind: &Kind) -> Change {
    if *kind == Kind::Directory { Change::RemoveDirectory { place } } else { Change::Remove { place } }
}
