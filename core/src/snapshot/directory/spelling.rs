//! Names that a directory spells otherwise than a stored tree does.
//!
//! A volume that ignores case or normalisation has `Readme` as soon as it has `README`. Which names are one is
//! asked of the volume, since each kind folds them by its own tables. A restore is planned in the target's
//! spelling, and its last renames bring back the stash's.

use alloc::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::{is_in_git, walk::Level};
use crate::engine::{
    effect::{IoResult, Place, ask},
    path::RelPath,
    task::Context,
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

    /// The path that [`Self::respell`] turns into `other`.
    pub fn spell_back(&self, other: &RelPath) -> RelPath {
        // Of a directory and a path below it, the second comes later.
        let longest =
            self.0.keys().rev().find_map(|path| Some(path.child(other.below(&self.respell(path))?)));
        longest.unwrap_or_else(|| other.clone())
    }

    /// `path`, with the other name of itself and of each directory above it.
    pub fn respell<'a>(&self, path: &'a RelPath) -> Cow<'a, RelPath> {
        if self.is_empty() {
            return Cow::Borrowed(path);
        }
        let prefixes = path.ancestors_and_self();
        Cow::Owned(prefixes.zip(path.names()).fold(RelPath::default(), |above, (prefix, name)| {
            above.child(self.0.get(prefix).map_or(name, Vec::as_slice))
        }))
    }
}

/// All paths here are as the directory spells those above them.
#[derive(Default)]
pub struct Aliases {
    /// The way from the directory's spelling to the tree's.
    pub as_saved: Spellings,
    /// Paths of the tree that the volume takes for another one of them, or for a `.git`.
    pub collisions: Vec<RelPath>,
    /// What those paths lead to.
    pub contested: Vec<RelPath>,
}

impl Aliases {
    /// Looks up the stored names that the listings lack, and gives those that are there the listed spelling.
    pub(super) async fn resolve(&mut self, cx: &Context, top: &Place, levels: &mut [Level]) -> IoResult<()> {
        let unlisted = Vec::from_iter(levels.iter().map(unlisted));
        let places = levels
            .iter()
            .zip(&unlisted)
            .flat_map(|(level, unlisted)| unlisted.iter().map(|at| top.join(&level.stored[*at].path)));
        let places = Vec::from_iter(places);
        if places.is_empty() {
            return Ok(());
        }
        let mut stats = cx.ask(ask::Inspect { places }).await?.into_iter();
        for (level, unlisted) in levels.iter_mut().zip(unlisted) {
            let looked_up = unlisted.into_iter().zip(stats.by_ref());
            let present =
                Vec::from_iter(looked_up.filter_map(|(at, stat)| Some((at, stat.ok()?.stamp.inode))));
            if !present.is_empty() {
                self.respell(level, present);
            }
        }
        Ok(())
    }

    /// `present` has the position of each stored entry that is there under another name, and its inode.
    fn respell(&mut self, level: &mut Level, present: Vec<(usize, u64)>) {
        let mut names_by_inode = BTreeMap::<_, Vec<_>>::new();
        for (name, stat) in &level.names {
            names_by_inode.entry(stat.stamp.inode).or_default().push(name);
        }
        let mut claimed = BTreeSet::from_iter(level.stored.iter().map(|entry| entry.path.clone()));
        for (at, inode) in present {
            // Of several hard links it is unknown which was found. The commit then meets the name as taken.
            let Some([name]) = names_by_inode.get(&inode).map(Vec::as_slice) else { continue };
            let (saved, actual) = (&mut level.stored[at].path, level.path.child(name));
            if is_in_git(&actual) || !claimed.insert(actual.clone()) {
                self.collisions.push(saved.clone());
                self.contested.push(actual);
            } else {
                self.as_saved.0.insert(actual.clone(), saved.name().into());
                *saved = actual;
            }
        }
        level.stored.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    }
}

/// The positions of the stored entries that could be there under another name.
fn unlisted(Level { names, stored, .. }: &Level) -> Vec<usize> {
    if names.is_empty() {
        return Vec::new();
    }
    let mut listed = names.iter().map(|(name, _)| name.as_slice()).peekable();
    let mut unlisted = Vec::new();
    for (at, entry) in stored.iter().enumerate() {
        let name = entry.path.name();
        while listed.next_if(|listed| *listed < name).is_some() {}
        if listed.peek() != Some(&name) {
            unlisted.push(at);
        }
    }
    unlisted
}
