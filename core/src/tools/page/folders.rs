//! A big change at a glance: the files that moved or went with their folder count as one.

use alloc::{collections::BTreeMap, vec::Vec};

use crate::{
    engine::path::RelPath,
    snapshot::diff::{FileChange, renames::moved_directory},
    timeline::changes::{ChangeKind, PathChange, by_path},
};

/// Fewer files are quicker to read one by one.
const LEAST_FILES: usize = 4;

/// One line of a diff's list.
pub struct Unit<'a> {
    pub name: PathChange,
    /// Those of a folder, or the changes to one file. It has several if two conversations edited it by turns.
    pub files: Vec<&'a FileChange>,
    pub is_folder: bool,
}

impl Unit<'_> {
    /// What was deleted comes last, since it takes the least reading.
    pub fn rank(&self) -> (bool, &RelPath, bool) {
        (self.name.change == ChangeKind::Deleted, &self.name.path, self.is_folder)
    }
}

pub fn single_files<'a>(files: &'a [FileChange], is_wanted: impl Fn(&FileChange) -> bool) -> Vec<Unit<'a>> {
    let each = files
        .chunk_by(|a, b| a.difference.path == b.difference.path)
        .filter(|all| all.iter().any(&is_wanted));
    let unit = |all: &'a [FileChange]| {
        Some(Unit { name: by_path(all).pop()?, files: all.iter().collect(), is_folder: false })
    };
    let mut units = Vec::from_iter(each.filter_map(unit));
    units.sort_by_key(|unit| unit.rank().0);
    units
}

/// The folder that it would count with, and where that was.
fn folder_of(Unit { name, files, .. }: &Unit) -> Option<(RelPath, Option<RelPath>)> {
    match (name.change, &files[..]) {
        (ChangeKind::Deleted, _) => Some((name.path.parent(), None)).filter(|(folder, _)| !folder.is_empty()),
        (ChangeKind::Renamed, [file]) if file.difference.old == file.difference.new => {
            moved_directory(file.paths()).map(|[from, to]| (to, Some(from)))
        }
        _ => None,
    }
}

pub fn with_folders(singles: Vec<Unit<'_>>) -> Vec<Unit<'_>> {
    let (mut folders, mut units) = (BTreeMap::<_, Vec<Unit>>::new(), Vec::new());
    for unit in singles {
        match folder_of(&unit) {
            Some(folder) => folders.entry(folder).or_default().push(unit),
            None => units.push(unit),
        }
    }
    while let Some(((path, from), mut members)) = folders.pop_first() {
        if from.is_none() {
            let below = folders.keys().take_while(|(inner, _)| inner.starts_with(&path));
            for inner in Vec::from_iter(below.filter(|(_, from)| from.is_none()).cloned()) {
                members.extend(folders.remove(&inner).into_iter().flatten());
            }
        }
        if members.len() < LEAST_FILES || path.is_empty() {
            units.append(&mut members);
        } else {
            let name = PathChange { path, change: members[0].name.change, from };
            units.push(Unit {
                name,
                files: members.into_iter().flat_map(|it| it.files).collect(),
                is_folder: true,
            });
        }
    }
    units.sort_by(|a, b| a.rank().cmp(&b.rank()));
    units
}
