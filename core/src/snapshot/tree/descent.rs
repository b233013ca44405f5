//! Going through a hierarchy in order, while the directories that come next are read in batches.

use alloc::{
    collections::BTreeMap,
    vec::{self, Vec},
};

use crate::engine::path::RelPath;

const BATCH_ENTRIES: usize = 2048;
const BATCH_DIRECTORIES: usize = 64;

/// Once this many entries wait for their turn, a directory is read only when it is needed.
const READ_AHEAD_ENTRIES: usize = 32 * 1024;

/// A directory's path and a slash, which sorts where its entries belong.
type Position = Vec<u8>;

fn position(directory: &RelPath) -> Position {
    [directory.as_bytes(), b"/"].concat()
}

enum Step<T> {
    Yield(T),
    Enter(Position),
}

pub enum Next<T> {
    Entry(T),
    /// A directory must be supplied first.
    Blocked,
    End,
}

/// It yields entries `T`. A `D` is what its owner needs in order to read a directory.
pub struct Descent<T, D> {
    unread: BTreeMap<Position, D>,
    supplied: BTreeMap<Position, Vec<Step<T>>>,
    supplied_entries: usize,
    /// The rest of each directory from the top down to the current one.
    open: Vec<vec::IntoIter<Step<T>>>,
    awaited: Option<Position>,
    /// A running average, which keeps batches of large directories small.
    entries_per_directory: usize,
}

impl<T: AsRef<RelPath>, D> Descent<T, D> {
    pub fn into_directory(path: &RelPath, directory: D) -> Self {
        let mut descent = Self::over(Vec::new());
        descent.unread.insert(position(path), directory);
        Self { awaited: Some(position(path)), ..descent }
    }

    /// `entries` ascend by path, and none lies below one that is to be entered.
    pub fn over(entries: Vec<(T, Option<D>)>) -> Self {
        let mut descent = Self {
            unread: BTreeMap::new(),
            supplied: BTreeMap::new(),
            supplied_entries: 0,
            open: Vec::new(),
            awaited: None,
            entries_per_directory: BATCH_ENTRIES / 8,
        };
        let steps = descent.arrange(entries);
        descent.open.push(steps.into_iter());
        descent
    }

    pub fn next(&mut self) -> Next<T> {
        loop {
            if let Some(awaited) = &self.awaited {
                let Some(steps) = self.supplied.remove(awaited) else { return Next::Blocked };
                self.supplied_entries -= steps.len();
                self.open.push(steps.into_iter());
                self.awaited = None;
            }
            let Some(current) = self.open.last_mut() else { return Next::End };
            match current.next() {
                Some(Step::Yield(entry)) => return Next::Entry(entry),
                Some(Step::Enter(position)) => self.awaited = Some(position),
                None => drop(self.open.pop()),
            }
        }
    }

    /// Until it has been taken, the top.
    pub fn first_unread(&mut self) -> Option<&mut D> {
        self.unread.values_mut().next()
    }

    /// The directories that are needed soonest, or a share of them if there are several readers.
    pub fn take_batch(&mut self, readers: usize) -> Vec<D> {
        let is_needed_now = self.awaited.as_ref().is_some_and(|awaited| self.unread.contains_key(awaited));
        if self.supplied_entries >= READ_AHEAD_ENTRIES && !is_needed_now {
            return Vec::new();
        }
        let most = (BATCH_ENTRIES / self.entries_per_directory.max(1)).clamp(1, BATCH_DIRECTORIES);
        let count = self.unread.len().div_ceil(readers).min(most);
        (0..count).filter_map(|_| self.unread.pop_first()).map(|(_, directory)| directory).collect()
    }

    /// The entries of a directory in ascending order, each with a `D` if it is to be entered.
    pub fn supply(&mut self, directory: &RelPath, entries: Vec<(T, Option<D>)>) {
        self.entries_per_directory = (7 * self.entries_per_directory + entries.len()).div_ceil(8);
        let steps = self.arrange(entries);
        self.supplied_entries += steps.len();
        self.supplied.insert(position(directory), steps);
    }

    /// `a.c` comes between the directory `a` and its entries, so a directory is not always entered at once.
    fn arrange(&mut self, entries: Vec<(T, Option<D>)>) -> Vec<Step<T>> {
        let (mut steps, mut postponed) = (Vec::with_capacity(entries.len()), Vec::<Position>::new());
        for (entry, directory) in entries {
            let path = entry.as_ref();
            while let Some(due) = postponed.pop_if(|position| position.as_slice() < path.as_bytes()) {
                steps.push(Step::Enter(due));
            }
            if let Some(directory) = directory {
                self.unread.insert(position(path), directory);
                postponed.push(position(path));
            }
            steps.push(Step::Yield(entry));
        }
        steps.extend(postponed.into_iter().rev().map(Step::Enter));
        steps
    }
}

#[cfg(test)]
mod tests {
    use alloc::string::{String, ToString};

    use super::*;

    struct Named(RelPath);

    impl AsRef<RelPath> for Named {
        fn as_ref(&self) -> &RelPath {
            &self.0
        }
    }

    #[test]
    fn entries_ascend_by_path_whatever_sorts_before_a_slash() {
        let paths = ["a", "a-b", "a-b.c", "a-b/x", "a.c", "a/b", "a/b!", "a/b/c", "a0", "b", "b/a"];
        let all = paths.map(|path| RelPath::from_spelling(path).unwrap());
        let entry = |path: &RelPath| {
            let is_directory = all.iter().any(|other| other.parent() == *path);
            (Named(path.clone()), is_directory.then(|| path.clone()))
        };
        let mut descent = Descent::into_directory(&RelPath::default(), RelPath::default());
        let mut yielded = Vec::<String>::new();
        loop {
            match descent.next() {
                Next::Entry(Named(path)) => yielded.push(path.to_string()),
                Next::End => break,
                Next::Blocked => {
                    for directory in descent.take_batch(1) {
                        let entries = all.iter().filter(|path| path.parent() == directory).map(entry);
                        descent.supply(&directory, entries.collect());
                    }
                }
            }
        }
        assert_eq!(yielded, paths);
    }
}
