//! Deciding what a restore changes.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use serde::Serialize;

use super::{
    Changed, LeftAlone, Mismatch, Reason, Restore, RestoreError, Restored, Result, Why,
    goal::{Extras, directories_above},
    journals::Journals,
    spare::Spared,
    survey::{Disagreement, Survey},
};
use crate::{
    engine::{
        effect::{IoError, Kind, Stat, ask},
        hash::Hash,
        path::RelPath,
        task::APPLY_BATCH,
    },
    snapshot::{
        directory::{FileError, Spellings, StatCache},
        tree::{Cursor, Entry, Node, Selection},
    },
    store::pack::Packs,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Replace,
    /// Only its permissions change, or the spelling of a directory's name.
    Chmod,
    Delete,
}

/// One path that changes. A directory that is written comes with all that is selected below it.
#[derive(Debug)]
pub struct Step {
    pub path: RelPath,
    pub action: Action,
    pub old: Option<Stat>,
    pub new: Option<Node>,
    /// The name that it ends with, if the target spells it otherwise than the stash.
    pub saved_name: Option<Vec<u8>>,
}

impl Step {
    /// What it writes. A file gets a new mode by being written anew, since it may be a hard link to one elsewhere.
    pub fn written(&self) -> Option<&Node> {
        self.new.as_ref().filter(|new| self.action != Action::Chmod || !new.is_directory())
    }

    /// Whether a file or link that is there is changed or removed.
    pub fn displaces(&self) -> bool {
        self.old.as_ref().is_some_and(|old| old.kind != Kind::Directory)
    }

    /// Directories come and go with their files, and are not reported.
    fn reported_action(&self) -> Option<Action> {
        let has_file = self.new.as_ref().is_some_and(|new| !new.is_directory());
        if has_file { Some(self.action) } else { self.displaces().then_some(Action::Delete) }
    }
}

/// All its paths are as the target spells them.
pub struct Plan {
    packs: Packs,
    root: Hash,
    selection: Selection,
    as_saved: Spellings,
    /// In ascending order of path.
    pub steps: Vec<Step>,
    /// Nothing at or below these is changed.
    given_up: BTreeMap<RelPath, Why>,
    /// Directories that keep their modes, although all else in them is restored.
    pub unmoded: Vec<Mismatch>,
    left_alone: BTreeMap<RelPath, Reason>,
    /// What is ignored only until the plan is carried out.
    pub unignored: Vec<RelPath>,
    /// For each journal that changes, its database.
    pub databases: BTreeMap<RelPath, RelPath>,
    /// The directories above the steps.
    pub directories: BTreeMap<RelPath, Stat>,
    pub is_target_empty: bool,
    pub bytes_to_write: u64,
    file_count: u64,
    unchanged: u64,
}

impl Plan {
    pub async fn make(packs: &Packs, restore: &Restore, cache: &mut StatCache) -> Result<Self> {
        let extras = Extras::of(packs, restore).await?;
        let (mut survey, ignore) = Survey::take(packs, restore, &extras, cache).await?;
        let journals = Journals::find(packs, restore, &mut survey, &ignore).await?;
        let Spared { paths: spared, noteworthy: mut left_alone, unignored } =
            Spared::find(packs, restore, (&extras, &survey, &journals), ignore).await?;
        let Survey { disagreements, holding_others, aliases, .. } = survey;
        left_alone.extend(survey.avoided_gits.into_iter().map(|git| (git, Reason::Git)));
        // A directory stays as long as anything in it does.
        let mut occupied = directories_above(spared.iter().chain(&holding_others));
        occupied.extend(holding_others);
        let mut plan = Self {
            packs: packs.clone(),
            root: restore.snapshot.root,
            selection: Selection(
                restore.selection.0.iter().map(|path| aliases.as_saved.spell_back(path)).collect(),
            ),
            as_saved: aliases.as_saved,
            steps: Vec::new(),
            given_up: BTreeMap::new(),
            unmoded: Vec::new(),
            left_alone,
            unignored,
            databases: journals.databases,
            directories: BTreeMap::new(),
            is_target_empty: survey.is_target_empty,
            bytes_to_write: survey.differing_bytes,
            file_count: survey.file_count,
            unchanged: survey.unchanged,
        };
        let mut blocked =
            Vec::from_iter(aliases.collisions.into_iter().map(|path| Mismatch { path, why: Why::NameTaken }));
        blocked.extend(survey.unreadable.into_iter().map(|path| Mismatch { path, why: Why::Unreadable }));
        for disagreement in
            disagreements.into_iter().filter(|Disagreement { path, .. }| !spared.contains(path))
        {
            let is_occupied = occupied.contains(&disagreement.path);
            match plan.step(disagreement, is_occupied) {
                Ok(step) => plan.steps.extend(step),
                Err(mismatch) => blocked.push(mismatch),
            }
        }
        plan.give_up(blocked);
        plan.give_up_unreadable(restore).await?;
        plan.inspect_directories(restore).await?;
        Ok(plan)
    }

    fn step(
        &self,
        disagreement: Disagreement,
        is_occupied: bool,
    ) -> core::result::Result<Option<Step>, Mismatch> {
        let Disagreement { path, old, new } = disagreement;
        let saved_name = self.as_saved.name(&path).filter(|_| self.selection.holds(&path));
        let action = match (old.as_ref().map(|(_, node)| node), &new) {
            (_, None) if is_occupied => return Ok(None),
            (_, None) => Action::Delete,
            (None, Some(_)) => Action::Create,
            (Some(old), Some(new)) if old.has_content_of(new) => {
                if saved_name.is_some() && !new.is_directory() { Action::Replace } else { Action::Chmod }
            }
            (Some(old), Some(_)) if old.kind == Kind::Special => {
                return Err(Mismatch { path, why: Why::Special });
            }
            (Some(_), Some(_)) if is_occupied => return Err(Mismatch { path, why: Why::Occupied }),
            (Some(_), Some(_)) => Action::Replace,
        };
        Ok(Some(Step {
            saved_name: saved_name.map(Vec::from),
            path,
            action,
            old: old.map(|(stat, _)| stat),
            new,
        }))
    }

    /// A file that cannot be read cannot be put into the undo stash, and so must stay.
    async fn give_up_unreadable(&mut self, restore: &Restore) -> Result<()> {
        let is_file = |step: &&Step| step.old.as_ref().is_some_and(|old| old.kind == Kind::File);
        let (files, mut unreadable) = (Vec::from_iter(self.steps.iter().filter(is_file)), Vec::new());
        for batch in files.chunks(APPLY_BATCH) {
            let spans = batch.iter().map(|step| restore.target.place.join(&step.path).span(0, 0)).collect();
            for (step, read) in batch.iter().zip(self.packs.cx.ask(ask::Read { spans }).await?) {
                if read == Err(IoError::PermissionDenied) {
                    unreadable.push(Mismatch { path: step.path.clone(), why: Why::Unreadable });
                }
            }
        }
        self.give_up(unreadable);
        Ok(())
    }

    async fn inspect_directories(&mut self, restore: &Restore) -> Result<()> {
        let paths = directories_above(self.steps.iter().map(|step| &step.path));
        if paths.is_empty() {
            return Ok(());
        }
        let places = paths.iter().map(|path| restore.target.place.join(path)).collect();
        for (path, stat) in paths.into_iter().zip(self.packs.cx.ask(ask::Inspect { places }).await?) {
            match stat {
                Ok(stat) if stat.kind == Kind::Directory => _ = self.directories.insert(path, stat),
                Ok(_) | Err(IoError::NotFound | IoError::WrongKind) => {
                    return Err(RestoreError::TargetChanged(path));
                }
                Err(error) => return Err(FileError::Unreadable(path, error).into()),
            }
        }
        Ok(())
    }

    /// Leaves these paths, and all below them, as they are.
    pub fn give_up(&mut self, mismatches: Vec<Mismatch>) {
        if !mismatches.is_empty() {
            self.given_up.extend(mismatches.into_iter().map(|Mismatch { path, why }| (path, why)));
            self.give_up_whole_databases();
            let mut steps = core::mem::take(&mut self.steps);
            steps.retain(|step| !self.is_given_up(&step.path));
            self.steps = steps;
        }
    }

    fn give_up_whole_databases(&mut self) {
        let is_lost = |(journal, database): &(&RelPath, &RelPath)| {
            self.is_given_up(journal) || self.is_given_up(database)
        };
        let lost = BTreeSet::from_iter(self.databases.iter().filter(is_lost).map(|(_, database)| database));
        for (journal, database) in self.databases.iter().filter(|(_, database)| lost.contains(database)) {
            for path in [journal, database] {
                self.given_up.entry(path.clone()).or_insert(Why::PartOfDatabase);
            }
        }
    }

    pub fn has_given_up(&self) -> bool {
        !self.given_up.is_empty()
    }

    pub fn is_given_up(&self, path: &RelPath) -> bool {
        self.has_given_up() && path.ancestors_and_self().any(|at| self.given_up.contains_key(at))
    }

    pub fn step_at(&self, path: &RelPath) -> Option<&Step> {
        self.steps.binary_search_by(|step| step.path.cmp(path)).ok().map(|at| &self.steps[at])
    }

    /// What the steps write, to be read with [`Self::next_written`].
    pub fn written(&self) -> Cursor {
        let entry = |step: &Step| Some(Entry { path: step.path.clone(), node: step.written()?.clone() });
        self.all_of(self.steps.iter().filter_map(entry))
    }

    /// These entries, and all that is selected below them.
    pub fn all_of(&self, entries: impl IntoIterator<Item = Entry>) -> Cursor {
        Cursor::over(&self.packs, self.root, self.selection.clone(), entries.into_iter())
    }

    pub async fn next_written(&self, cursor: &mut Cursor) -> Result<Option<Vec<Entry>>> {
        let Some(mut batch) = cursor.next_batch().await? else { return Ok(None) };
        batch.retain(|entry| !self.is_given_up(&entry.path));
        Ok(Some(batch))
    }

    /// It lists the first `listed_changes` of them.
    pub async fn report(&self, listed_changes: usize) -> Result<Restored> {
        let mut report =
            Restored { file_count: self.file_count, unchanged: self.unchanged, ..Restored::default() };
        let of_steps = self.steps.iter().filter_map(|step| Some((&step.path, step.reported_action()?)));
        let deleted = of_steps.clone().filter(|(_, action)| *action == Action::Delete).count();
        (report.written, report.deleted) = (of_steps.clone().count() - deleted, deleted);
        let (mut below_steps, mut cursor) = (Vec::new(), self.written());
        while let Some(batch) = self.next_written(&mut cursor).await? {
            for entry in batch.into_iter().filter(|entry| !entry.node.is_directory()) {
                if self.step_at(&entry.path).is_none() {
                    report.written += 1;
                    if below_steps.len() < listed_changes {
                        below_steps.push(Changed { path: entry.path, action: Action::Create });
                    }
                }
            }
        }
        report.changes = below_steps;
        report.changes.extend(
            of_steps.take(listed_changes).map(|(path, action)| Changed { path: path.clone(), action }),
        );
        report.changes.sort_by(|a, b| a.path.cmp(&b.path));
        report.changes.truncate(listed_changes);
        for change in report.changes.iter_mut().filter(|_| !self.as_saved.is_empty()) {
            change.path = self.as_saved.respell(&change.path).into_owned();
        }
        let left_alone =
            self.left_alone.iter().map(|(path, reason)| LeftAlone { path: path.clone(), reason: *reason });
        Ok(Restored { mismatches: self.mismatches(), left_alone: left_alone.collect(), ..report })
    }

    pub fn mismatches(&self) -> Vec<Mismatch> {
        let mismatch = |(path, why): (&RelPath, &Why)| Mismatch {
            path: self.as_saved.respell(path).into_owned(),
            why: why.clone(),
        };
        let unmoded = self.unmoded.iter().map(|Mismatch { path, why }| (path, why));
        BTreeSet::from_iter(self.given_up.iter().chain(unmoded).map(mismatch)).into_iter().collect()
    }
}
