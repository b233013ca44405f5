//! Git's index: which paths it tracks, and what it has staged for each.

use alloc::{borrow::Cow, collections::BTreeMap, format, string::String, string::ToString, vec::Vec};
use core::ops::Range;

use bytes::Bytes;
use gix_index::{State, decode::Options, entry::Flags, hash::Kind};
use serde::{Deserialize, Serialize};

use super::{Checkout, GitError, Result, config::Config, files::read_strictly};
use crate::engine::{limits::MIB, path::RelPath, task::Context};

/// That of about ten million files.
const INDEX_BYTES: usize = 1024 * MIB;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Untracked,
    /// A tracked file, or a directory with one below it.
    Tracked,
    Submodule,
}

#[derive(Clone, Debug)]
struct Entry {
    path: Range<usize>,
    is_submodule: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Index {
    /// End to end, and in lower case if git ignores case.
    paths: Vec<u8>,
    /// In ascending order of path.
    entries: Vec<Entry>,
    ignores_case: bool,
}

/// Each path has one stage, or up to three while it conflicts.
pub type Staged = BTreeMap<RelPath, Vec<Stage>>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stage {
    pub number: u32,
    pub mode: u32,
    pub object: String,
    /// Of [`Self::KEPT_FLAGS`].
    flags: u32,
}

impl Stage {
    const KEPT_FLAGS: Flags = Flags::ASSUME_VALID.union(Flags::INTENT_TO_ADD).union(Flags::SKIP_WORKTREE);

    pub(super) fn has(&self, flag: Flags) -> bool {
        self.flags & flag.bits() != 0
    }

    pub(super) fn is_directory(&self) -> bool {
        self.mode == gix_index::entry::Mode::DIR.bits()
    }

    pub(super) fn with(&self, mode: u32, object: String) -> Self {
        Self { mode, object, ..*self }
    }

    /// Whether its object must be in this repository, as a submodule's commit need not.
    pub fn needs_object(&self) -> bool {
        self.mode != gix_index::entry::Mode::COMMIT.bits() && !self.has(Flags::INTENT_TO_ADD)
    }
}

impl Checkout {
    pub async fn staged(&self, cx: &Context) -> Result<Staged> {
        let add = |stages: &mut Vec<(RelPath, Stage)>, path: &[u8], entry: &gix_index::Entry| {
            let (number, flags) = (entry.stage_raw(), (entry.flags & Stage::KEPT_FLAGS).bits());
            let stage = Stage { number, mode: entry.mode.bits(), object: entry.id.to_string(), flags };
            stages.push((RelPath::new(path).unwrap_or_default(), stage));
        };
        let mut stages = read(cx, &self.own, &Config::load(cx, self).await?, Vec::new(), add).await?;
        // They are in order, unless the index is split. A map is built far sooner from all at once.
        stages.sort_by(|a, b| a.0.cmp(&b.0));
        let mut paths = Vec::<(RelPath, Vec<Stage>)>::with_capacity(stages.len());
        for (path, stage) in stages {
            match paths.last_mut() {
                Some((last, conflicting)) if *last == path => conflicting.push(stage),
                _ => paths.push((path, Vec::from([stage]))),
            }
        }
        Ok(paths.into_iter().collect())
    }
}

/// Adds each entry of the index in `directory` to `all`. A repository has no index until something is added.
async fn read<T: Clone + Send + 'static>(
    cx: &Context,
    directory: &RelPath,
    config: &Config,
    all: T,
    add: fn(&mut T, &[u8], &gix_index::Entry),
) -> Result<T> {
    let Some(own) = read_strictly(cx, &directory.child("index"), INDEX_BYTES).await? else { return Ok(all) };
    let hash = if config.is_sha256 { Kind::Sha256 } else { Kind::Sha1 };
    let decode_with = |shared| {
        let (own, all) = (own.clone(), all.clone());
        cx.compute(move || decode(&own, shared, hash, all, add))
    };
    let mut decoded = decode_with(None).await?;
    if let Some(Decoded::Needs(name)) = &decoded {
        decoded = decode_with(read_strictly(cx, &directory.child(name), INDEX_BYTES).await?).await?;
    }
    match decoded {
        Some(Decoded::Whole(all)) => Ok(all),
        Some(Decoded::Needs(_)) | None => Err(GitError::DamagedIndex),
    }
}

impl Index {
    pub(super) async fn load(cx: &Context, directory: &RelPath, config: &Config) -> Result<Self> {
        let empty = Self { ignores_case: config.ignores_case, ..Self::default() };
        let mut index = read(cx, directory, config, empty, Self::add).await?;
        let Self { paths, entries, .. } = &mut index;
        entries.sort_by_key(|entry| &paths[entry.path.clone()]);
        Ok(index)
    }

    /// `directory` starts at the top of the work tree.
    pub fn within(&self, directory: &RelPath) -> Tracked<'_> {
        let all = Tracked { index: self, entries: &self.entries, start: 0 };
        if directory.is_empty() { all } else { all.below(&self.spelled(directory.as_bytes())) }
    }

    fn spelled<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        if self.ignores_case { path.to_ascii_lowercase().into() } else { path.into() }
    }

    fn add(&mut self, path: &[u8], entry: &gix_index::Entry) {
        let start = self.paths.len();
        self.paths.extend_from_slice(&self.spelled(path));
        self.entries.push(Entry { path: start..self.paths.len(), is_submodule: entry.mode.is_submodule() });
    }
}

/// What is tracked at or below one directory.
#[derive(Clone, Copy)]
pub struct Tracked<'a> {
    index: &'a Index,
    entries: &'a [Entry],
    /// The length of the directory's path, with its slash.
    start: usize,
}

impl<'a> Tracked<'a> {
    pub fn standing(&self, name: &[u8], is_directory: bool) -> Standing {
        let name = self.index.spelled(name);
        let exact = self.entries.binary_search_by(|entry| self.rest(entry).cmp(&name)).ok();
        match exact.map(|at| &self.entries[at]) {
            Some(_) if !is_directory => Standing::Tracked,
            Some(entry) if entry.is_submodule => Standing::Submodule,
            _ if is_directory && !self.below(&name).entries.is_empty() => Standing::Tracked,
            _ => Standing::Untracked,
        }
    }

    fn rest(&self, entry: &Entry) -> &'a [u8] {
        &self.index.paths[entry.path.start + self.start..entry.path.end]
    }

    fn below(&self, directory: &[u8]) -> Self {
        let prefix = [directory, b"/"].concat();
        let later = &self.entries[self.entries.partition_point(|entry| self.rest(entry) < &prefix[..])..];
        let entries = &later[..later.partition_point(|entry| self.rest(entry).starts_with(&prefix))];
        Self { index: self.index, entries, start: self.start + prefix.len() }
    }
}

enum Decoded<T> {
    Whole(T),
    /// The name of the shared index.
    Needs(String),
}

/// `shared` is what a split index holds only the changes to.
fn decode<T>(
    own: &[u8],
    shared: Option<Bytes>,
    hash: Kind,
    mut all: T,
    add: fn(&mut T, &[u8], &gix_index::Entry),
) -> Option<Decoded<T>> {
    let parse = |bytes: &[u8]| {
        let options =
            Options { thread_limit: Some(1), alloc_limit_bytes: Some(INDEX_BYTES), ..Options::default() };
        State::from_bytes(bytes, filetime::FileTime::zero(), hash, options).ok().map(|(state, _)| state)
    };
    let own = parse(own)?;
    let mut added = own.entries().iter();
    if let Some(link) = own.link().filter(|link| !link.shared_index_checksum.is_null()) {
        let Some(shared) = &shared else {
            return Some(Decoded::Needs(format!("sharedindex.{}", link.shared_index_checksum)));
        };
        let shared = parse(shared)?;
        let mut kept = Vec::from_iter(shared.entries().iter().cloned().map(Some));
        if let Some(bitmaps) = &link.bitmaps {
            // The entries that replace shared ones come first, and have no paths.
            bitmaps.replace.for_each_set_bit(|at| {
                let (old, new) = (kept.get_mut(at)?.as_mut()?, added.next()?);
                (old.mode, old.id, old.flags) = (new.mode, new.id, new.flags);
                Some(())
            })?;
            bitmaps.delete.for_each_set_bit(|at| kept.get_mut(at).map(|entry| *entry = None))?;
        }
        kept.iter().flatten().for_each(|entry| add(&mut all, entry.path(&shared), entry));
    }
    added.for_each(|entry| add(&mut all, entry.path(&own), entry));
    Some(Decoded::Whole(all))
}
