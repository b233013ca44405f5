//! Names that the target spells otherwise than the stash does.
//!
//! A volume that ignores case or normalisation has `Readme` as soon as it has `README`. Which names are one is
//! asked of the volume, since each kind folds them by its own tables. A restore is planned in the target's
//! spelling, and its last renames bring back the stash's.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::{Mismatch, Why};
use crate::{
    effect::{IoResult, Kind, Place, Stat, ask},
    files::{Walked, is_in_git},
    path::RelPath,
    stash::compare::pair,
    task::Context,
    tree::Listing,
};

/// Other last names for some paths.
#[derive(Default)]
pub struct Spellings(BTreeMap<RelPath, Vec<u8>>);

impl Spellings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The other name of `path` itself.
    pub fn name(&self, path: &RelPath) -> Option<&[u8]> {
        self.0.get(path).map(Vec::as_slice)
    }

    /// `path`, with the other name of itself and of each directory above it.
    pub fn respell(&self, path: &RelPath) -> RelPath {
        if self.is_empty() {
            return path.clone();
        }
        let prefixes = path.ancestors().chain([path.as_bytes()]);
        prefixes.zip(path.names()).fold(RelPath::default(), |above, (prefix, name)| {
            above.child(self.0.get(prefix).map_or(name, Vec::as_slice))
        })
    }

    /// Learns the way back from `other`, in which no path is below another.
    pub fn add_inverse(&mut self, other: &Self) {
        for (path, name) in &other.0 {
            self.0.insert(path.parent().child(name), path.name().into());
        }
    }
}

#[derive(Default)]
pub struct Aliases {
    /// How the target spells these paths of the stash.
    pub in_target: Spellings,
    /// Paths of the stash that the volume takes for another one of them, or for a `.git`.
    pub collisions: Vec<Mismatch>,
    /// What those paths lead to.
    pub contested: Vec<RelPath>,
}

/// Looks up the paths of `wanted` that the walk did not meet, in the directories that it did list.
pub async fn find_aliases(cx: &Context, top: &Place, wanted: &Listing, walked: &Walked) -> IoResult<Aliases> {
    let was_listed = |directory: &[u8]| {
        directory.is_empty() || walked.get(directory).is_some_and(|found| found.stat.kind == Kind::Directory)
    };
    let unmet = Vec::from_iter(
        pair(wanted.entries(), &walked.found, |entry| &entry.path, |found| &found.path)
            .filter(|(_, found)| found.is_none())
            .filter_map(|(entry, _)| Some(&entry?.path))
            .filter(|path| was_listed(path.split().0)),
    );
    let mut aliases = Aliases::default();
    if unmet.is_empty() || walked.is_empty() {
        return Ok(aliases);
    }
    let stats = cx.ask(ask::Inspect { places: unmet.iter().map(|path| top.join(path)).collect() }).await?;
    let mut by_directory = BTreeMap::<RelPath, Vec<(&RelPath, Stat)>>::new();
    for (path, stat) in unmet.into_iter().zip(stats) {
        if let Ok(stat) = stat {
            by_directory.entry(path.parent()).or_default().push((path, stat));
        }
    }
    for (directory, present) in by_directory {
        let names = names_by_inode(cx.list(&top.join(&directory)).await?);
        let mut claimed = BTreeSet::new();
        for (path, stat) in present {
            // Of several hard links it is unknown which was found. The commit then meets the name as taken.
            let Some([name]) = names.get(&stat.stamp.inode).map(Vec::as_slice) else { continue };
            let actual = directory.child(name);
            if wanted.get(actual.as_bytes()).is_some() || is_in_git(&actual) || !claimed.insert(name) {
                aliases.collisions.push(Mismatch { path: path.clone(), why: Why::NameTaken });
                aliases.contested.push(actual);
            } else {
                aliases.in_target.0.insert(path.clone(), name.clone());
            }
        }
    }
    Ok(aliases)
}

fn names_by_inode(entries: Vec<(Vec<u8>, Stat)>) -> BTreeMap<u64, Vec<Vec<u8>>> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for (name, stat) in entries {
        names.entry(stat.stamp.inode).or_default().push(name);
    }
    names
}
