//! How a tree was taken, for a restore that is given only its hash.
//!
//! A stash's record says so. A revision can outlive the stash, so the same is noted beside the tree when a revision
//! is made of it.

use alloc::{collections::BTreeSet, rc::Rc, string::String, vec::Vec};

use serde::{Deserialize, Serialize};

use super::{Record, Result, lookup};
use crate::{
    engine::{
        effect::{IoResult, Place},
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        TreeKind,
        directory::{MetRules, Rules},
    },
    store::{
        self, Lock, Writing, layout,
        sealed::{RECORD_BYTES, from_checked_line, to_checked_line},
    },
};

/// All that any of the saves which gave one tree left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Provenance {
    /// Whether each of them was of a whole directory.
    pub is_directory: bool,
    /// None is a negation, so their order is of no account.
    exclude: BTreeSet<String>,
    inherited: Vec<(RelPath, String)>,
    pub skipped: BTreeSet<RelPath>,
    #[serde(flatten)]
    met: MetRules,
}

impl From<&Record> for Provenance {
    fn from(Record { kind, rules, skipped, .. }: &Record) -> Self {
        Self {
            is_directory: *kind == TreeKind::Directory,
            exclude: rules.exclude.iter().filter(|pattern| !pattern.starts_with('!')).cloned().collect(),
            inherited: rules.inherited.clone(),
            met: rules.met.clone(),
            skipped: skipped.iter().cloned().collect(),
        }
    }
}

fn note_file(root: Hash) -> Place {
    layout::rules().child(alloc::format!("{root}"))
}

impl Provenance {
    pub fn united(mut self, mut other: Self) -> Self {
        other.inherited.retain(|file| !self.inherited.contains(file));
        self.inherited.append(&mut other.inherited);
        self.met.repositories.append(&mut other.met.repositories);
        self.met.ignored_files.append(&mut other.met.ignored_files);
        self.exclude.append(&mut other.exclude);
        self.skipped.append(&mut other.skipped);
        Self { is_directory: self.is_directory && other.is_directory, ..self }
    }

    /// `.gitignore` files count whether or not they did for the saves.
    pub fn rules(&self) -> Rules {
        let exclude = self.exclude.iter().cloned().collect();
        Rules {
            gitignore: true,
            exclude,
            inherited: self.inherited.clone(),
            met: self.met.clone(),
            ..Rules::default()
        }
    }

    /// `None` if nothing is known. Also returns a stash that holds the tree.
    pub async fn of(cx: &Context, root: Hash) -> Result<(Option<Self>, Option<Rc<Record>>)> {
        let mut holders = lookup::with_root(cx, root).await?;
        let saves = holders.iter().map(|record| Self::from(&**record)).chain(Self::noted(cx, root).await?);
        Ok((saves.reduce(Self::united), holders.pop()))
    }

    /// A note that is damaged vouches for no directory.
    async fn noted(cx: &Context, root: Hash) -> IoResult<Option<Self>> {
        let bytes = cx.read_file(&note_file(root), RECORD_BYTES).await?;
        Ok(bytes.map(|bytes| from_checked_line(&bytes).unwrap_or_default()))
    }

    /// Adds this to the note of `root`, durably.
    pub async fn note(self, cx: &Context, writing: &Writing, root: Hash) -> IoResult<()> {
        let _lock = Lock::Records.exclusive(cx).await?;
        let united = Self::noted(cx, root).await?.into_iter().fold(self, Self::united);
        store::make_durable_directory(cx, layout::rules()).await?;
        store::replace_file(cx, writing, note_file(root), to_checked_line(&united).into()).await
    }

    /// The notes of the trees that are not alive.
    pub async fn outdated_notes(cx: &Context, is_alive: impl Fn(Hash) -> bool) -> IoResult<Vec<Place>> {
        let names = cx.names(&layout::rules()).await?;
        let roots = names.iter().filter_map(|name| Hash::from_canonical(name));
        Ok(roots.filter(|root| !is_alive(*root)).map(note_file).collect())
    }
}
