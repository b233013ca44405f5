//! What must be true, in plain maps.

use std::collections::{BTreeMap, BTreeSet};

use cairn::internal::Disk;

use crate::rig::{Item, read_tree, work};

/// A directory's files, by path.
pub type Files = BTreeMap<String, String>;

/// What a restore leaves under a temporary name when it is cut off is no file of the user's.
pub fn read_files(disk: &dyn Disk, directory: &str) -> Files {
    let file = |(path, item): (Vec<u8>, Item)| match item {
        Item::File(_, bytes) => {
            Some((String::from_utf8_lossy(&path).into_owned(), String::from_utf8_lossy(&bytes).into_owned()))
        }
        Item::Directory(_) | Item::Link(_) => None,
    };
    read_tree(disk, &work(directory))
        .into_iter()
        .filter_map(file)
        .filter(|(path, _)| !path.contains(".cairn-"))
        .collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Present,
    /// A call that may drop it has begun, or one that may bring it back.
    Uncertain,
    Dropped,
}

/// A stash whose save was acknowledged.
#[derive(Clone, Debug)]
pub struct Stash {
    pub files: Files,
    pub root: String,
    pub fate: Fate,
    pub tags: BTreeSet<String>,
    pub must_expire: bool,
    pub was_pulled: bool,
}

#[derive(Default)]
pub struct Model {
    /// Every save that was begun, by its name.
    pub attempted: BTreeMap<String, Files>,
    pub stashes: BTreeMap<String, Stash>,
    pub blobs: BTreeMap<String, String>,
    /// Each with its subject.
    pub revisions: BTreeMap<String, String>,
    pub superseded: BTreeSet<String>,
    /// Each subject and `expect_heads` with which an add has won.
    pub won: BTreeSet<(String, Vec<String>)>,
    /// The heads that a client last saw.
    pub seen_heads: BTreeMap<String, Vec<String>>,
    /// Trees that a revision named while a stash still held them.
    pub pinned: BTreeMap<String, Files>,
    pub pushed: BTreeSet<String>,
}

impl Model {
    pub fn is_present(&self, id: &str) -> bool {
        self.stashes.get(id).is_some_and(|stash| stash.fate == Fate::Present)
    }

    pub fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Stash)) {
        if let Some(stash) = self.stashes.get_mut(id) {
            edit(stash);
        }
    }
}
