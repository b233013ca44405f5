//! What one watcher has heard. The real watcher and the simulated one share it.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use cairn_core::{
    RelPath,
    effect::{Heard, Token},
};

/// With more, it forgets them all, which costs one walk.
const MOST_PATHS: usize = 4096;

/// Its paths start at the top of the project.
pub struct Journal {
    now: Token,
    /// It knows of every change after this one.
    complete_from: u64,
    /// An earlier token gets no answer, although no event was lost.
    vouches_from: u64,
    /// Each with the number of its last change.
    changed: BTreeMap<PathBuf, u64>,
    watched: BTreeSet<PathBuf>,
}

impl Journal {
    /// No other watcher has had this `name`.
    pub fn new(name: u64) -> Self {
        let now = Token { watcher: name, changes: 0 };
        Self { now, complete_from: 0, vouches_from: 0, changed: BTreeMap::new(), watched: BTreeSet::new() }
    }

    pub fn watches(&self, directory: &Path) -> bool {
        self.watched.contains(directory)
    }

    pub fn watched(&self) -> &BTreeSet<PathBuf> {
        &self.watched
    }

    /// The content or the status of `path` has changed.
    pub fn note(&mut self, path: &Path) {
        self.now.changes += 1;
        if path.as_os_str().is_empty() {
            self.refuse_earlier_tokens();
        } else if self.changed.len() >= MOST_PATHS {
            self.lose_track();
        } else {
            self.changed.insert(path.into(), self.now.changes);
        }
    }

    /// Something has come to `path` or has left it, so what is there now is not watched.
    pub fn note_replaced(&mut self, path: &Path) {
        let below = self.watched.range(path.to_owned()..).take_while(|directory| directory.starts_with(path));
        for directory in Vec::from_iter(below.cloned()) {
            self.watched.remove(&directory);
        }
        self.note(path);
    }

    pub fn refuse_earlier_tokens(&mut self) {
        self.now.changes += 1;
        self.vouches_from = self.now.changes;
    }

    /// It forgets all that it has heard.
    pub fn lose_track(&mut self) {
        self.now.changes += 1;
        self.complete_from = self.now.changes;
        self.changed.clear();
    }

    /// Returns those that are newly watched, parents first, and those that no longer are.
    pub fn watch(&mut self, directories: BTreeSet<PathBuf>) -> [Vec<PathBuf>; 2] {
        let added = Vec::from_iter(directories.difference(&self.watched).cloned());
        let dropped = Vec::from_iter(self.watched.difference(&directories).cloned());
        self.watched = directories;
        // The new ones may have changed since they were listed, and for the others it can no longer vouch.
        if added.len() + dropped.len() > MOST_PATHS / 2 {
            self.refuse_earlier_tokens();
        } else {
            added.iter().chain(&dropped).for_each(|directory| self.note(directory));
        }
        [added, dropped]
    }

    pub fn since(&self, token: Option<Token>) -> Heard {
        match token {
            Some(token)
                if token.watcher == self.now.watcher
                    && token.changes >= self.vouches_from
                    && self.watches(Path::new("")) =>
            {
                self.events_since(token)
            }
            _ => Heard { token: self.now, paths: None },
        }
    }

    /// The paths of the events since one of its own tokens, whether or not they are all that has changed.
    pub fn events_since(&self, token: Token) -> Heard {
        let later = self.changed.iter().filter(|(_, change)| **change > token.changes);
        let paths = later.map(|(path, _)| RelPath::new(path.as_os_str().as_bytes()));
        Heard {
            token: self.now,
            paths: if token.changes < self.complete_from { None } else { paths.collect() },
        }
    }
}
