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
    /// Each with the number of its last change.
    changed: BTreeMap<PathBuf, u64>,
    watched: BTreeSet<PathBuf>,
}

impl Journal {
    /// No other watcher has had this `name`.
    pub fn new(name: u64) -> Self {
        let now = Token { watcher: name, changes: 0 };
        Self { now, complete_from: 0, changed: BTreeMap::new(), watched: BTreeSet::new() }
    }

    pub fn watches(&self, directory: &Path) -> bool {
        self.watched.contains(directory)
    }

    /// The content or the status of `path` has changed.
    pub fn note(&mut self, path: &Path) {
        self.now.changes += 1;
        if path.as_os_str().is_empty() || self.changed.len() >= MOST_PATHS {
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

    /// No token so far gets an answer.
    pub fn lose_track(&mut self) {
        self.now.changes += 1;
        self.complete_from = self.now.changes;
        self.changed.clear();
    }

    /// Returns those that are newly watched, parents first, and those that no longer are.
    pub fn watch(&mut self, directories: BTreeSet<PathBuf>) -> [Vec<PathBuf>; 2] {
        let added = Vec::from_iter(directories.difference(&self.watched).cloned());
        let dropped = self.watched.difference(&directories).cloned().collect();
        self.watched = directories;
        // They may have changed since they were listed.
        for directory in &added {
            self.note(directory);
        }
        [added, dropped]
    }

    pub fn since(&self, token: Option<Token>) -> Heard {
        let is_known = |token: &Token| {
            token.watcher == self.now.watcher
                && token.changes >= self.complete_from
                && self.watches(Path::new(""))
        };
        let paths = token.filter(is_known).and_then(|token| {
            let later = self.changed.iter().filter(|(_, change)| **change > token.changes);
            later.map(|(path, _)| RelPath::new(path.as_os_str().as_bytes())).collect()
        });
        Heard { token: self.now, paths }
    }
}
