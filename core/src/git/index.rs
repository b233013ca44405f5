//! Which paths git tracks.

use alloc::{borrow::Cow, format, string::String, vec::Vec};
use core::ops::Range;

use bytes::Bytes;
use gix_index::{State, decode::Options, hash::Kind};

use super::{GitError, Result, config::Config, files::read_strictly};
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

#[derive(Debug)]
struct Entry {
    path: Range<usize>,
    is_submodule: bool,
}

#[derive(Debug, Default)]
pub struct Index {
    /// End to end, and in lower case if git ignores case.
    paths: Vec<u8>,
    /// In ascending order of path.
    entries: Vec<Entry>,
    ignores_case: bool,
}

impl Index {
    /// A repository has no index until something is added.
    pub(super) async fn load(cx: &Context, directory: &RelPath, config: &Config) -> Result<Self> {
        let Some(own) = read_strictly(cx, &directory.child("index"), INDEX_BYTES).await? else {
            return Ok(Self::default());
        };
        let (hash, ignores_case) =
            (if config.is_sha256 { Kind::Sha256 } else { Kind::Sha1 }, config.ignores_case);
        let decode_with = |shared| {
            let own = own.clone();
            cx.compute(move || decode(&own, shared, hash, ignores_case))
        };
        let mut decoded = decode_with(None).await?;
        if let Some(Decoded::Needs(name)) = &decoded {
            decoded = decode_with(read_strictly(cx, &directory.child(name), INDEX_BYTES).await?).await?;
        }
        match decoded {
            Some(Decoded::Whole(index)) => Ok(index),
            Some(Decoded::Needs(_)) | None => Err(GitError::DamagedIndex),
        }
    }

    /// `directory` starts at the top of the work tree.
    pub fn within(&self, directory: &RelPath) -> Tracked<'_> {
        let all = Tracked { index: self, entries: &self.entries, start: 0 };
        if directory.is_empty() { all } else { all.below(&self.spelled(directory.as_bytes())) }
    }

    fn spelled<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        if self.ignores_case { path.to_ascii_lowercase().into() } else { path.into() }
    }

    fn add(&mut self, state: &State, entry: &gix_index::Entry) {
        let start = self.paths.len();
        self.paths.extend_from_slice(&self.spelled(entry.path(state)));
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

enum Decoded {
    Whole(Index),
    /// The name of the shared index.
    Needs(String),
}

/// `shared` is what a split index holds only the changes to.
fn decode(own: &[u8], shared: Option<Bytes>, hash: Kind, ignores_case: bool) -> Option<Decoded> {
    let parse = |bytes: &[u8]| {
        let options =
            Options { thread_limit: Some(1), alloc_limit_bytes: Some(INDEX_BYTES), ..Options::default() };
        State::from_bytes(bytes, filetime::FileTime::zero(), hash, options).ok().map(|(state, _)| state)
    };
    let own = parse(own)?;
    let mut index = Index { ignores_case, ..Index::default() };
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
                kept.get_mut(at)?.as_mut()?.mode = added.next()?.mode;
                Some(())
            })?;
            bitmaps.delete.for_each_set_bit(|at| kept.get_mut(at).map(|entry| *entry = None))?;
        }
        kept.iter().flatten().for_each(|entry| index.add(&shared, entry));
    }
    added.for_each(|entry| index.add(&own, entry));
    let Index { paths, entries, .. } = &mut index;
    entries.sort_by_key(|entry| &paths[entry.path.clone()]);
    Some(Decoded::Whole(index))
}
