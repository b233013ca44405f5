//! Finding what has changed in a directory tree, for little more than it costs to list it.
//!
//! A walk pays for every file: its path, its rules, its hash, its place in a tree. This only keeps a short key of each
//! entry's name and status, lists all the directories that it knows at once, and names the entries with other keys.

use alloc::{collections::BTreeMap, format, vec::Vec};

use jiff::Timestamp;

use super::is_settled;
use crate::{
    engine::{
        effect::{Change, IoError, IoResult, Place, Stamp, Stat, ask},
        hash::Hash,
        path::RelPath,
        task::{Context, Window},
    },
    store::{self, layout, pages::read_cached, sealed},
};

const KIND: &str = "cairn stamps 1";
const BATCH_ENTRIES: usize = 1024;

type Key = u64;

fn key(name: &[u8], Stat { mode, stamp: Stamp { size, inode, modified, changed }, .. }: &Stat) -> Key {
    let numbers = [u64::from(*mode), *size, *inode, *modified as u64, *changed as u64].map(u64::to_le_bytes);
    Key::from_le_bytes(Hash::of(&[numbers.as_flattened(), name].concat()).prefix())
}

fn file(top: &RelPath) -> Place {
    layout::stat_caches().child(format!("{}.stamps", Hash::of(top.as_bytes())))
}

pub struct Stamps {
    place: Place,
    /// When this was opened. Only what was settled by then is learned.
    began: Timestamp,
    /// All else that decides what a walk would take.
    circumstances: Hash,
    /// For each directory that is entered, the keys of its entries.
    directories: BTreeMap<RelPath, Vec<Key>>,
    has_changed: bool,
}

/// An entry that is not as it was, with its status unless it cannot be listed.
pub type Suspect = (RelPath, Option<Stat>);

impl Stamps {
    /// It knows nothing if the circumstances were others.
    pub async fn open(cx: &Context, top: &RelPath, circumstances: Hash) -> IoResult<Self> {
        let place = file(top);
        let (began, bytes) =
            (cx.now().await?, read_cached(cx, place.span(0, usize::MAX)).await?.unwrap_or_default());
        let stored = sealed::unseal::<(Hash, _)>(KIND, &bytes).filter(|(then, _)| *then == circumstances);
        let directories = stored.map(|(_, directories)| directories).unwrap_or_default();
        Ok(Self { place, began, circumstances, directories, has_changed: false })
    }

    pub fn enters(&self, directory: &RelPath) -> bool {
        self.directories.contains_key(directory)
    }

    /// Makes the next ones know nothing.
    pub fn removal(top: &RelPath) -> Change {
        Change::Remove { place: file(top) }
    }

    pub fn entered(&self) -> impl Iterator<Item = &RelPath> {
        self.directories.keys()
    }

    pub fn entry_count(&self) -> usize {
        self.directories.values().map(Vec::len).sum()
    }

    /// Whether the entry is as it was learned.
    pub fn knows(&self, path: &RelPath, stat: &Stat) -> bool {
        let (directory, name) = path.split();
        self.directories.get(directory).is_some_and(|keys| keys.contains(&key(name, stat)))
    }

    /// Lists the directories that `is_due` takes. A directory is among the suspects if an entry has left it. `None` if
    /// nothing is known, or there are more than `most`.
    pub async fn compare(
        &mut self,
        cx: &Context,
        top: &Place,
        is_due: impl Fn(&RelPath) -> bool,
        most: usize,
    ) -> IoResult<Option<Vec<Suspect>>> {
        let (mut suspects, mut window) = (Vec::new(), Window::new(cx));
        let (is_known, batch_entries) = (!self.directories.is_empty(), cx.tuning().batch(BATCH_ENTRIES));
        let mut unlisted = self.directories.iter_mut().filter(|(path, _)| is_due(path));
        let mut start = || {
            let (mut batch, mut entries) = (Vec::new(), 0);
            while entries < batch_entries
                && let Some((path, keys)) = unlisted.next()
            {
                entries += 1 + keys.len();
                batch.push((path, keys));
            }
            let directories = Vec::from_iter(batch.iter().map(|(path, _)| top.join(path)));
            (!batch.is_empty()).then(|| (batch, cx.ask(ask::List { directories })))
        };
        while let Some((batch, listings)) = window.pull(&mut start).await? {
            for ((directory, keys), listing) in batch.into_iter().zip(listings) {
                let mut still_there = Vec::with_capacity(keys.len());
                match listing {
                    Err(IoError::Cancelled) => return Err(IoError::Cancelled),
                    Err(_) => suspects.push((directory.clone(), None)),
                    Ok(entries) => {
                        for (name, stat) in entries {
                            match keys.binary_search(&key(&name, &stat)) {
                                Ok(at) => still_there.push(keys[at]),
                                Err(_) => suspects.push((directory.child(name), Some(stat))),
                            }
                        }
                    }
                }
                if still_there.len() != keys.len() {
                    still_there.sort_unstable();
                    (*keys, self.has_changed) = (still_there, true);
                }
            }
            if suspects.len() > most {
                return Ok(None);
            }
        }
        Ok(is_known.then_some(suspects))
    }

    /// With all below it. The empty path stands for everything.
    pub fn forget(&mut self, directory: &RelPath) {
        if self.enters(directory) {
            self.directories.retain(|path, _| !path.starts_with(directory));
            self.has_changed = true;
        }
    }

    /// For a directory that could not be listed. The entries beside it are all looked at again, and so it is too.
    pub fn distrust(&mut self, directory: &RelPath) {
        self.forget(directory);
        if let Some(keys) = self.directories.get_mut(directory.split().0) {
            keys.clear();
        }
    }

    /// Its entries are to be learned, and looked at from then on.
    pub fn enter(&mut self, directory: RelPath) {
        self.directories.entry(directory).or_default();
        self.has_changed = true;
    }

    /// The status was taken before the content was read.
    pub fn learn(&mut self, path: &RelPath, stat: &Stat) {
        let (directory, name) = path.split();
        if let Some(keys) =
            self.directories.get_mut(directory).filter(|_| is_settled(&stat.stamp, self.began))
        {
            keys.push(key(name, stat));
            self.has_changed = true;
        }
    }

    /// Call it only once what was learned is durable elsewhere, since no later comparison names it again.
    pub async fn store(&mut self, cx: &Context) {
        if self.has_changed {
            for keys in self.directories.values_mut() {
                keys.sort_unstable();
            }
            let sealed = sealed::seal(KIND, &(self.circumstances, &self.directories));
            store::write_cache(cx, self.place.clone(), sealed.into()).await;
        }
    }
}
