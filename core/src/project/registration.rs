//! What the store knows of one project.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use serde::{Deserialize, Serialize};

use super::{Fingerprint, ProjectId};
use crate::{
    engine::{hash::Hash, path::RelPath, task::Context},
    git::Lineage,
};

const SUFFIX_NAME_BYTES: usize = 24;
const SUFFIX_KEY_LENGTH: usize = 6;
/// An original that has not turned up while so many others took its place is taken for gone.
const MOST_HOLDERS: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Project {
    pub id: ProjectId,
    /// The directory that is the project now.
    pub holder: Holder,
    /// Those whose place a copy or a new clone has taken, the last one last. Each gets the project back if it turns up.
    pub former: Vec<Holder>,
    /// How many have ever taken another's place.
    takeovers: u32,
    pub lineage: Lineage,
    /// What tells its notes from other projects' of the same name.
    pub suffix: String,
    /// The store that `cairn init --store` gave it.
    pub store: Option<RelPath>,
    /// Whether it has been given what was kept in its directory before that became a project.
    pub has_gathered: bool,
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
        let mut suffix = Self::suffix_for(&top.path, top.path.as_bytes());
        if others.iter().any(|other| other.suffix == suffix) {
            suffix = Self::suffix_for(&top.path, id.to_string().as_bytes());
        }
        Self {
            id,
            holder: Holder { number: 0, top },
            former: Vec::new(),
            takeovers: 0,
            lineage: Lineage::default(),
            suffix,
            store: None,
            has_gathered: false,
        }
    }

    pub fn suffix_for(path: &RelPath, key: &[u8]) -> String {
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

    /// The project as `now` has it, if that is the directory which holds it, or one that has turned up again.
    pub(super) fn held_by(&self, now: &Fingerprint) -> Option<Self> {
        if self.holder.top.is_same_directory(now) {
            // A directory that has been deleted tells nothing new.
            let is_unknown = now.identity.is_none() && self.holder.top.identity.is_some();
            let top = if is_unknown { &self.holder.top } else { now }.clone();
            return Some(Self { holder: Holder { top, ..self.holder }, ..self.clone() });
        }
        let at =
            self.former.iter().position(|it| now.identity.is_some() && it.top.identity == now.identity)?;
        let holder = Holder { top: now.clone(), ..self.former[at] };
        Some(Self { holder, former: self.former[..at].into(), ..self.clone() })
    }

    pub(super) fn taken_over_by(mut self, now: Fingerprint) -> Self {
        self.takeovers += 1;
        self.former.push(core::mem::replace(&mut self.holder, Holder { number: self.takeovers, top: now }));
        self.former.drain(..self.former.len().saturating_sub(MOST_HOLDERS));
        self
    }
}
