//! What the store knows of one project.

use alloc::{
    collections::BTreeMap,
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use super::{Client, Fingerprint, ProjectId, Switch};
use crate::{
    engine::{effect::IoResult, hash::Hash, json, path::RelPath, task::Context},
    git::Lineage,
};

const SUFFIX_NAME_BYTES: usize = 24;
const SUFFIX_KEY_LENGTH: usize = 6;
/// An original that has not turned up while so many others took its place is taken for gone.
const MOST_HOLDERS: usize = 8;
/// With so many linked worktrees, those that are gone are forgotten.
const MANY_LINKED: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    /// The directory that is the project now.
    pub holder: Holder,
    /// Those whose place a copy or a new clone has taken, the last one last. Each gets the project back if it turns up.
    pub former: Vec<Holder>,
    /// How many have ever taken another's place.
    takeovers: u32,
    /// The worktrees that `git worktree add` made. Git reuses its names for them, and their links break in a move.
    pub linked: Vec<Linked>,
    pub lineage: Lineage,
    /// What tells its notes from other projects' of the same name.
    pub suffix: String,
    /// The store that `cairn init --store` gave it.
    pub store: Option<RelPath>,
    /// Whether it has been given what was kept in its directory before that became a project.
    pub has_gathered: bool,
    /// The project that it stood in for, while that still has some of its things.
    pub parted_from: Option<ProjectId>,
    /// The clients that `cairn init` has turned on or off. Any other's hooks are on if the project has a timeline.
    #[serde(default)]
    pub hooks: BTreeMap<Client, Switch>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Linked {
    /// It names its timeline.
    pub name: String,
    pub top: Fingerprint,
    /// The number of the holder that it was added to.
    holder: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// No two of a project's have the same. Each goes on with a timeline in a record of its own.
    pub number: u32,
    pub top: Fingerprint,
}

impl Project {
    pub(super) fn new(cx: &Context, top: Fingerprint, others: &[Self]) -> Self {
        let id = ProjectId::from_random(&cx.random_for(format!("project {top:?}").as_bytes()));
        // By its path, a project has the same suffix in each store that a remote joins.
        let mut suffix = Self::suffix_by_path(&top.path);
        if others.iter().any(|other| other.suffix == suffix) {
            suffix = Self::suffix_by_id(&top.path, id);
        }
        Self {
            id,
            holder: Holder { number: 0, top },
            former: Vec::new(),
            takeovers: 0,
            linked: Vec::new(),
            lineage: Lineage::default(),
            suffix,
            store: None,
            has_gathered: false,
            parted_from: None,
            hooks: BTreeMap::new(),
        }
    }

    pub fn suffix_by_path(path: &RelPath) -> String {
        Self::suffix_for(path, path.as_bytes())
    }

    /// For where that by its path is taken.
    pub fn suffix_by_id(path: &RelPath, id: ProjectId) -> String {
        Self::suffix_for(path, id.to_string().as_bytes())
    }

    fn suffix_for(path: &RelPath, key: &[u8]) -> String {
        let letters = path.name().iter().filter(|byte| byte.is_ascii_alphanumeric()).take(SUFFIX_NAME_BYTES);
        let name = String::from_iter(letters.map(|byte| char::from(*byte)));
        format!("{name}-{:.SUFFIX_KEY_LENGTH$}", Hash::of(key))
    }

    pub fn is_suffix(text: &str) -> bool {
        text.rsplit_once('-').is_some_and(|(_, key)| key.len() == SUFFIX_KEY_LENGTH)
    }

    pub fn path(&self) -> &RelPath {
        &self.holder.top.path
    }

    /// The present one first.
    pub fn holders(&self) -> impl Iterator<Item = &Holder> {
        [&self.holder].into_iter().chain(self.former.iter().rev())
    }

    pub fn has_been(&self, top: &Fingerprint) -> bool {
        self.holders().any(|holder| holder.top.is_same_directory(top))
    }

    /// Whether that very directory is, or has been, one of its worktrees.
    pub fn has_worktree(&self, top: &Fingerprint) -> bool {
        let linked = self.linked.iter().map(|linked| &linked.top);
        self.holders().map(|holder| &holder.top).chain(linked).any(|known| known.is_identical(top))
    }

    /// The number of the holder whose worktree has this name.
    pub fn holder_of(&self, worktree: &str) -> u32 {
        self.linked
            .iter()
            .find(|linked| linked.name == worktree)
            .map_or(self.holder.number, |linked| linked.holder)
    }

    /// Notes a linked worktree as it is now, and returns its name.
    pub(super) async fn link(&mut self, cx: &Context, now: &Fingerprint) -> IoResult<String> {
        let mut known = self.linked.iter().position(|linked| linked.top.is_identical(now));
        for (at, Linked { top, .. }) in self.linked.iter().enumerate() {
            // It may have moved to another file system.
            if known.is_none() && top.has_git_of(now) && top.whereabouts(cx).await?.is_none() {
                known = Some(at);
            }
        }
        if let Some(at) = known {
            self.linked[at].top = now.clone();
            return Ok(self.linked[at].name.clone());
        }
        if self.linked.len() >= MANY_LINKED {
            for linked in core::mem::take(&mut self.linked) {
                if linked.top.whereabouts(cx).await?.is_some() {
                    self.linked.push(linked);
                }
            }
        }
        let name = format!("{:.12}", Hash::of(json::to_string(now).as_bytes()));
        self.linked.push(Linked { name: name.clone(), top: now.clone(), holder: self.holder.number });
        Ok(name)
    }

    /// The project as `now` has it, if that is the directory which holds it, or one that has turned up again.
    pub(super) fn held_by(&self, now: &Fingerprint) -> Option<Self> {
        if self.holder.top.is_identical(now) {
            // A directory that has been deleted tells nothing new.
            let is_unknown = now.identity.is_none() && self.holder.top.identity.is_some();
            let top = if is_unknown { &self.holder.top } else { now }.clone();
            return Some(Self { holder: Holder { top, ..self.holder }, ..self.clone() });
        }
        let at =
            self.former.iter().position(|it| now.identity.is_some() && it.top.identity == now.identity)?;
        let holder = Holder { top: now.clone(), ..self.former[at] };
        let mut project = Self { holder, former: self.former[..at].into(), ..self.clone() };
        project.linked.retain(|linked| linked.holder <= self.former[at].number);
        Some(project)
    }

    /// Whether it is `known` in another place, or back with an earlier holder.
    pub(super) fn has_moved_since(&self, known: &Self) -> bool {
        self.takeovers == known.takeovers && self.holder != known.holder
    }

    /// If `original` has turned up and takes this project back: a new one for the directory that stood in for it.
    pub(super) fn stand_in(&self, cx: &Context, original: &Holder, others: &[Self]) -> Option<Self> {
        let is_later = |number: u32| number > original.number;
        // A process that was killed may have got this far.
        let is_made = others.iter().any(|other| other.id != self.id && other.holder == self.holder);
        (is_later(self.holder.number) && !is_made).then(|| Self {
            holder: self.holder.clone(),
            former: self.former.iter().filter(|holder| is_later(holder.number)).cloned().collect(),
            takeovers: self.takeovers,
            linked: self.linked.iter().filter(|linked| is_later(linked.holder)).cloned().collect(),
            lineage: self.lineage.clone(),
            store: self.store.clone(),
            hooks: self.hooks.clone(),
            has_gathered: true,
            parted_from: Some(self.id),
            ..Self::new(cx, self.holder.top.clone(), others)
        })
    }

    pub(super) fn taken_over_by(mut self, now: Fingerprint) -> Self {
        self.takeovers += 1;
        self.former.push(core::mem::replace(&mut self.holder, Holder { number: self.takeovers, top: now }));
        self.former.drain(..self.former.len().saturating_sub(MOST_HOLDERS));
        self
    }
}
