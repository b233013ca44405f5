//! Files that have several names. A directory's watch hears only of writes through the name in it, so each such file
//! gets a watch of its own, and a change to one means that nobody knows which paths have changed.

use std::{
    collections::BTreeSet,
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Its paths start at `top`.
pub struct Links {
    top: PathBuf,
    known: BTreeSet<PathBuf>,
}

fn has_other_names(file: &Metadata) -> bool {
    file.is_file() && file.nlink() > 1
}

impl Links {
    pub fn new(top: &Path) -> Self {
        Self { top: top.into(), known: BTreeSet::new() }
    }

    pub fn count(&self) -> usize {
        self.known.len()
    }

    /// Returns those that it finds in these directories.
    pub fn scan<'a>(&mut self, directories: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
        let mut found = Vec::new();
        for directory in directories {
            let entries = self.top.join(directory).read_dir().into_iter().flatten().flatten();
            let linked = entries.filter(|entry| entry.metadata().is_ok_and(|file| has_other_names(&file)));
            found.extend(linked.map(|entry| directory.join(entry.file_name())));
        }
        self.known.extend(found.iter().cloned());
        found
    }

    /// `None` if nothing at or below `path` has, or had, another name. Otherwise those that have one now.
    pub fn follow_change(&mut self, path: &Path) -> Option<Vec<PathBuf>> {
        let below = self.known.range(path.to_owned()..).take_while(|file| file.starts_with(path));
        let (mut files, mut linked) = (BTreeSet::from_iter(below.cloned()), Vec::new());
        let had_any = !files.is_empty();
        files.insert(path.into());
        for file in files {
            if self.top.join(&file).symlink_metadata().is_ok_and(|it| has_other_names(&it)) {
                self.known.insert(file.clone());
                linked.push(file);
            } else {
                self.known.remove(&file);
            }
        }
        (had_any || !linked.is_empty()).then_some(linked)
    }
}
