//! The projects of a history, and what each has put into the store.

use std::collections::BTreeSet;

use cairn::internal::Disk;
use cairn_core::effect::Change;

use super::words::{Word, Words};
use crate::{
    rig::{read_tree, work, write_tree},
    sim::{
        directory::{Directory, Editor},
        files::{Entry, GITIGNORE},
        surroundings::{Surroundings, git_init},
    },
};

/// Every text has it, so a search for it finds all that the caller sees.
pub const COMMON_WORD: &str = "harbour";
pub const IGNORED_FILE: &str = ".env";
pub const SUBDIRECTORY: &str = "src";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Stash,
    Run,
    Blob,
    Note,
    Turn,
}

#[derive(Debug)]
pub struct Thing {
    pub project: usize,
    pub kind: Kind,
    /// Anybody may guess it and ask by it.
    pub name: Word,
    /// If not, only its text has `name`, and it goes by a name that every project uses.
    pub has_own_name: bool,
    /// Nobody asks by it, so a reply can have it only from the thing itself.
    pub secret: Word,
    /// Its whole id or hash, once a reply has given that.
    pub key: Option<String>,
    /// It was acknowledged, and nothing has begun that may remove it.
    pub must_last: bool,
}

impl Thing {
    pub fn text(&self) -> String {
        format!("{} {} {COMMON_WORD}\n", self.name, self.secret)
    }

    /// Where a stash or a turn has its text.
    pub fn path(&self) -> String {
        format!("{SUBDIRECTORY}/{}.txt", self.name)
    }
}

pub struct Project {
    /// Its name is one of the project's words.
    pub directory: Directory,
    pub is_git: bool,
    /// One that has read all the files. Only what is written after it is sure to be in a turn.
    pub has_checkpoint: bool,
}

#[derive(Default)]
pub struct Model {
    pub projects: Vec<Project>,
    pub things: Vec<Thing>,
    pub words: Words,
    /// What only the things of a project that has been dropped held.
    pub erased: BTreeSet<Word>,
}

impl Model {
    pub fn add_project(&mut self, around: &Surroundings, is_git: bool) -> usize {
        let project = self.add_directory(is_git);
        if is_git {
            git_init(&around.disk, &self.projects[project].directory.name);
        }
        self.write(around, project, GITIGNORE, format!("{IGNORED_FILE}\n"));
        self.write(around, project, &format!("{SUBDIRECTORY}/main"), "the same in every project\n".into());
        self.write_ignored(around, project);
        project
    }

    fn add_directory(&mut self, is_git: bool) -> usize {
        let project = self.projects.len();
        let directory = Directory::new(self.words.plant(project).to_string());
        self.projects.push(Project { directory, is_git, has_checkpoint: false });
        project
    }

    pub fn add_thing(&mut self, project: usize, kind: Kind, has_own_name: bool) -> usize {
        let (name, secret) = (self.words.plant(project), self.words.plant(project));
        self.things.push(Thing { project, kind, name, has_own_name, secret, key: None, must_last: false });
        self.things.len() - 1
    }

    /// The project's things of these kinds need no longer last.
    pub fn doubt(&mut self, project: usize, is_meant: impl Fn(Kind) -> bool) {
        for thing in self.things.iter_mut().filter(|thing| thing.project == project && is_meant(thing.kind)) {
            thing.must_last = false;
        }
    }

    /// The words of stashes and turns are still in the project's files, and may be kept again.
    pub fn erase(&mut self, project: usize) {
        let own = self.things.iter().filter(|thing| thing.project == project);
        for thing in own.filter(|thing| !matches!(thing.kind, Kind::Stash | Kind::Turn)) {
            self.erased.extend([thing.name, thing.secret]);
        }
    }

    pub fn write(&mut self, around: &Surroundings, project: usize, path: &str, text: String) {
        let directory = &mut self.projects[project].directory;
        let mut files = directory.read(&around.disk);
        files.insert(path.into(), Entry::File(text));
        directory.write(&around.disk, files, Editor::InPlace);
    }

    pub fn write_ignored(&mut self, around: &Surroundings, project: usize) {
        let text = format!("{} {COMMON_WORD}\n", self.words.plant_ignored());
        self.write(around, project, IGNORED_FILE, text);
    }

    /// `mv`, within `/work`.
    pub fn rename(&mut self, around: &Surroundings, project: usize) {
        let (directory, name) =
            (&mut self.projects[project].directory, self.words.plant(project).to_string());
        let changes = [
            Change::Rename { from: work(&directory.name), to: work(&name) },
            Change::Sync { places: vec![work("")] },
        ];
        around.disk.apply(&changes).expect("a project can be renamed");
        directory.name = name;
    }

    /// `cp -a`. The copy has the words in the original's files, and none of its things.
    pub fn copy(&mut self, around: &Surroundings, original: usize) -> usize {
        let (copy, disk) = (self.add_directory(self.projects[original].is_git), &*around.disk);
        let from = &self.projects[original].directory;
        let (tree, files) = (read_tree(disk, &work(&from.name)), from.read(disk));
        // Of the times that `cp -a` keeps, this is the one by which a repository is known again.
        if let Ok(description) = disk.inspect(&[from.place(".git/description")]).remove(0) {
            disk.set_time(description.stamp.modified);
        }
        self.words.copy(&format!("{files:?}"), original, copy);
        let to = &mut self.projects[copy].directory;
        write_tree(disk, &work(&to.name), &tree);
        to.write(disk, files, Editor::InPlace);
        around.pass_time(0, 0);
        copy
    }
}
