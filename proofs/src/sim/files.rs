//! The files that simulated people keep, and the rules that leave some out of a save.

use std::collections::{BTreeMap, BTreeSet};

use cairn::internal::Disk;
use cairn_core::effect::Place;
use fastrand::Rng;

use crate::rig::{Item, read_tree, work};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    File(String),
    Link(String),
}

impl Entry {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::File(text) => Some(text),
            Self::Link(_) => None,
        }
    }
}

/// A directory's files and links, by path.
pub type Files = BTreeMap<String, Entry>;

pub const GITIGNORE: &str = ".gitignore";
const PATHS: [&str; 7] = ["a", "b", "d/c", "d/e/f", "d/y.log", "g/h", "x.log"];
const DIRECTORIES: [&str; 3] = ["d", "d/e", "g"];
const PATTERNS: [&str; 3] = ["*.log", "g/", "d/e/"];
const LINK_TARGETS: [&str; 3] = ["a", "d", "../outside"];

/// What a restore leaves under a temporary name when it is cut off is no file of the user's.
pub fn is_temporary(path: &str) -> bool {
    path.contains(".cairn-")
}

pub fn read_files(disk: &dyn Disk, directory: &str) -> Files {
    read_files_at(disk, &work(directory))
}

pub fn read_files_at(disk: &dyn Disk, top: &Place) -> Files {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let entry = |(path, item): (Vec<u8>, Item)| match item {
        Item::File(_, bytes) => Some((text(&path), Entry::File(text(&bytes)))),
        Item::Link(target) => Some((text(&path), Entry::Link(text(&target)))),
        Item::Directory(_) => None,
    };
    let tree = read_tree(disk, top);
    tree.into_iter().filter_map(entry).filter(|(path, _)| !is_temporary(path)).collect()
}

pub fn paths_of<'a>(trees: impl IntoIterator<Item = &'a Files>) -> BTreeSet<&'a String> {
    trees.into_iter().flat_map(Files::keys).collect()
}

pub fn changed_paths(old: &Files, new: &Files) -> BTreeSet<String> {
    paths_of([old, new]).into_iter().filter(|path| old.get(*path) != new.get(*path)).cloned().collect()
}

/// Of a file or a directory.
pub fn any_path(random: &mut Rng) -> &'static str {
    random.choice([&PATHS[..], &DIRECTORIES].concat()).expect("there are paths")
}

/// Each is in a sixth of the texts, for a search to find.
pub fn word(random: &mut Rng) -> String {
    format!("word{}", random.usize(2..8))
}

/// Half of them recur, so that what was dropped is soon saved again. The rest are new, and die with their stash.
pub fn text(random: &mut Rng) -> String {
    let word = word(random);
    match random.u8(..8) {
        0 => String::new(),
        1..5 => format!("{word} plain\n").repeat(20),
        _ => format!("{word} edit{:05}\n", random.u16(..)).repeat(3),
    }
}

/// It is stored in chunks.
pub fn large_text() -> String {
    (0..70_000).map(|line| format!("large line {line}\n")).collect()
}

/// Writes, links or removes one path.
pub fn edit(files: &mut Files, random: &mut Rng) {
    let path = PATHS[random.usize(..PATHS.len())].to_owned();
    match random.u8(..8) {
        0 | 1 => files.remove(&path),
        2 => files.insert(path, Entry::Link(LINK_TARGETS[random.usize(..LINK_TARGETS.len())].into())),
        _ => files.insert(path, Entry::File(text(random))),
    };
}

pub fn edit_gitignore(files: &mut Files, random: &mut Rng) {
    match PATTERNS.get(random.usize(..=PATTERNS.len())) {
        Some(pattern) => files.insert(GITIGNORE.into(), Entry::File(format!("{pattern}\n"))),
        None => files.remove(GITIGNORE),
    };
}

#[derive(Clone, Debug, Default)]
pub struct Rules {
    pub exclude: Vec<&'static str>,
    pub gitignore: bool,
}

impl Rules {
    pub const GITIGNORE_ONLY: Self = Self { exclude: Vec::new(), gitignore: true };

    pub fn random(random: &mut Rng) -> Self {
        let exclude = Vec::from_iter(PATTERNS.into_iter().filter(|_| random.u8(..6) == 0));
        Self { exclude, gitignore: random.u8(..3) == 0 }
    }

    /// Whether they name `path`, in a directory that has the `.gitignore` of `files`.
    pub fn leave_out(&self, path: &str, files: &Files) -> bool {
        let gitignore = files.get(GITIGNORE).and_then(Entry::text).filter(|_| self.gitignore);
        let matches = |pattern: &str| match pattern.strip_prefix('*') {
            Some(ending) => path.ends_with(ending),
            None => path.starts_with(pattern),
        };
        self.exclude.iter().copied().chain(gitignore.into_iter().flat_map(str::lines)).any(matches)
    }
}
