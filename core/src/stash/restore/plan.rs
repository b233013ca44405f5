//! Deciding what a restore changes, and above all what it may delete.

use alloc::{collections::BTreeSet, vec::Vec};

use serde::Serialize;

use super::{Changed, Mismatch, Restore, Restored, Why, goal::Goal, spare::Spared, spelling::Spellings};
use crate::{
    effect::Kind,
    files::{Found, Rules, StatCache, Walked},
    hash::Hash,
    pack::Packs,
    path::RelPath,
    stash::{
        Record, Result, Scope, StashError,
        compare::{identify, pair},
        records,
    },
    task::Context,
    tree::{Listing, Node},
};

/// The tree to restore, and what is known of how it was saved.
pub struct Origin {
    pub root: Hash,
    pub vouched_entries: u64,
    pub scope: Scope,
    pub rules: Rules,
    pub skipped: Vec<RelPath>,
}

impl From<&Record> for Origin {
    fn from(record: &Record) -> Self {
        let Record { root, scope, rules, skipped, .. } = record.clone();
        Self { root, vouched_entries: record.entry_count(), scope, rules, skipped }
    }
}

impl Origin {
    /// A tree by its hash spares all that `rules` name, and what the stashes that hold it left out. Without such
    /// a stash, nobody knows what it left out, so it stands for no whole directory.
    pub async fn bare(cx: &Context, root: Hash, rules: Rules) -> Result<Self> {
        let all = records::all(cx).await?;
        let holders = Vec::from_iter(all.valid.iter().filter(|record| record.root == root));
        let is_whole = !holders.is_empty() && holders.iter().all(|record| record.scope == Scope::Directory);
        let scope = if is_whole { Scope::Directory } else { Scope::File };
        let mut origin = Self { root, vouched_entries: 0, scope, rules, skipped: Vec::new() };
        for record in holders {
            origin.vouched_entries = record.entry_count();
            origin
                .rules
                .exclude
                .extend(record.rules.exclude.iter().filter(|pattern| !pattern.starts_with('!')).cloned());
            origin.skipped.extend(record.skipped.iter().cloned());
        }
        Ok(origin)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Replace,
    /// Only its permissions change, or the spelling of a directory's name.
    Chmod,
    Delete,
}

/// One path that changes.
#[derive(Debug)]
pub struct Step {
    pub path: RelPath,
    pub action: Action,
    pub old: Option<Found>,
    pub new: Option<Node>,
    /// The name that it ends with, if the target spells it otherwise than the stash.
    pub saved_name: Option<Vec<u8>>,
}

impl Step {
    /// What it writes.
    pub fn written(&self) -> Option<&Node> {
        self.new.as_ref().filter(|_| matches!(self.action, Action::Create | Action::Replace))
    }
}

pub struct Plan {
    /// In ascending order of path.
    pub steps: Vec<Step>,
    pub mismatches: Vec<Mismatch>,
    unchanged: u64,
    /// The directories that are in the target now.
    pub directories: Vec<Found>,
    pub is_target_empty: bool,
    /// All paths here are as the target spells them. This leads back to the stash's spelling.
    as_saved: Spellings,
}

impl Plan {
    pub async fn make(
        cx: &Context,
        packs: &Packs,
        restore: &Restore,
        stored: &Listing,
        cache: &mut StatCache,
    ) -> Result<Self> {
        let mut goal = Goal::new(packs, restore, stored).await?;
        let (walked, collisions) = goal.survey(cx, restore).await?;
        let is_known =
            |path: &&RelPath| path.is_empty() || goal.names(path) || walked.get(path.as_bytes()).is_some();
        if let Some(unknown) = goal.selection.0.iter().find(|path| !is_known(path)) {
            return Err(StashError::NoSuchPath(goal.as_saved.respell(unknown)));
        }
        let present = identify(cx, &restore.target.place, &walked.found, &goal.listing, cache).await?;
        let spared = Spared::learn(packs, restore, stored, &goal, &walked).await?;
        let may_delete = |found: &Found| goal.is_extra(found) && !spared.covers(found, &goal.as_saved);
        let mut plan = Self::compare(&goal, &walked, &present, may_delete);
        plan.give_up(collisions);
        Ok(Self { as_saved: goal.as_saved, ..plan })
    }

    fn compare(goal: &Goal, walked: &Walked, present: &[Node], may_delete: impl Fn(&Found) -> bool) -> Self {
        let pairs = || {
            pair(
                goal.listing.entries(),
                walked.found.iter().zip(present),
                |entry| &entry.path,
                |(found, _)| &found.path,
            )
        };
        // A directory stays as long as anything in it does.
        let spared = pairs()
            .filter_map(|(entry, found)| found.filter(|(found, _)| entry.is_none() && !may_delete(found)));
        let spared = Vec::from_iter(spared.map(|(found, _)| &found.path));
        let occupied =
            BTreeSet::from_iter(spared.iter().copied().chain(&walked.omitted).flat_map(RelPath::ancestors));
        let mut plan = Self {
            steps: Vec::new(),
            mismatches: Vec::new(),
            unchanged: 0,
            directories: walked
                .found
                .iter()
                .filter(|found| found.stat.kind == Kind::Directory)
                .cloned()
                .collect(),
            is_target_empty: walked.is_empty(),
            as_saved: Spellings::default(),
        };
        let mut blocked = Vec::new();
        for (entry, found) in pairs() {
            let (new, old) = (entry.map(|entry| &entry.node), found.map(|(_, node)| node));
            let Some(path) = entry.map(|entry| &entry.path).or(found.map(|(found, _)| &found.path)) else {
                continue;
            };
            let is_occupied = || occupied.contains(path.as_bytes());
            // What is only on the way to the selection keeps its mode and its spelling.
            let is_selected = goal.selection.holds(path);
            let saved_name = goal.as_saved.name(path).filter(|_| is_selected);
            let action = match (old, new) {
                (_, None) if is_occupied() || spared.binary_search(&path).is_ok() => continue,
                (_, None) => Action::Delete,
                (None, Some(_)) => Action::Create,
                (Some(old), Some(new)) if old.has_content_of(new) => match saved_name {
                    Some(_) if new.is_directory() => Action::Chmod,
                    Some(_) => Action::Replace,
                    None if is_selected && old.mode != new.mode => Action::Chmod,
                    None => {
                        plan.unchanged += u64::from(!new.is_directory());
                        continue;
                    }
                },
                (Some(old), Some(_)) if old.kind == Kind::Special || is_occupied() => {
                    let why = if old.kind == Kind::Special { Why::Special } else { Why::Occupied };
                    blocked.push(Mismatch { path: path.clone(), why });
                    continue;
                }
                (Some(_), Some(_)) => Action::Replace,
            };
            plan.steps.push(Step {
                path: path.clone(),
                action,
                old: found.map(|(found, _)| found.clone()),
                new: new.cloned(),
                saved_name: saved_name.map(Vec::from),
            });
        }
        plan.give_up(blocked);
        plan
    }

    /// Leaves these paths, and all below them, as they are.
    pub fn give_up(&mut self, mismatches: Vec<Mismatch>) {
        if mismatches.is_empty() {
            return;
        }
        let paths = BTreeSet::from_iter(mismatches.iter().map(|mismatch| mismatch.path.as_bytes()));
        self.steps.retain(|step| {
            !step.path.ancestors().chain([step.path.as_bytes()]).any(|path| paths.contains(path))
        });
        self.mismatches.extend(mismatches);
    }

    pub fn directory(&self, path: &[u8]) -> Option<&Found> {
        self.directories
            .binary_search_by(|found| found.path.as_bytes().cmp(path))
            .ok()
            .map(|at| &self.directories[at])
    }

    /// Directories come and go with their files, and are not reported.
    pub fn into_report(mut self) -> Restored {
        let change = |Step { path, action, old, new, .. }| {
            let path = self.as_saved.respell(&path);
            let had_file = old.is_some_and(|old| old.stat.kind != Kind::Directory);
            match (had_file, new.is_some_and(|new| !new.is_directory())) {
                (false, false) => None,
                (true, false) => Some(Changed { path, action: Action::Delete }),
                (_, true) => Some(Changed { path, action }),
            }
        };
        for mismatch in &mut self.mismatches {
            mismatch.path = self.as_saved.respell(&mismatch.path);
        }
        self.mismatches.sort();
        let changes = self.steps.into_iter().filter_map(change).collect();
        Restored { changes, unchanged: self.unchanged, mismatches: self.mismatches, ..Restored::default() }
    }
}
