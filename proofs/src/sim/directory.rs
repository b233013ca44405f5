//! A user's own directory, and the person who edits it.

use bytes::Bytes;
use cairn::internal::{Disk, SimulatedDisk, ancestry};
use cairn_core::effect::{Change, Place};

use super::{
    files::{Entry, Files, is_temporary, read_files},
    restores::Restore,
    shipped::WORK,
};
use crate::rig::{Item, Tree, read_tree, work, write_tree};

/// The call that has the directory, from when it begins until its process is next idle.
#[derive(Clone, Debug)]
pub enum Use {
    /// The save with this name.
    Save(String),
    /// A restore that has not been acknowledged.
    Restore(Restore),
    /// A call that only reads, or one that has answered.
    Unchanging,
}

/// How a person changes a file that is there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Editor {
    /// The inode stays, so only the size and the times can tell.
    InPlace,
    /// The file is old or new at every moment.
    ByRename,
}

pub struct Directory {
    /// From `/work`, which has the empty name.
    pub name: String,
    /// What it holds, unless a restore is using it.
    pub files: Files,
    pub used_by: Option<Use>,
    /// What it held whenever a restore began to change its `.gitignore`.
    pub lost_rules: Vec<Files>,
}

impl Directory {
    pub fn new(name: String) -> Self {
        Self { name, files: Files::new(), used_by: None, lost_rules: Vec::new() }
    }

    /// As a call names it.
    pub fn path(&self) -> String {
        format!("{WORK}/{}", self.name)
    }

    pub fn read(&self, disk: &SimulatedDisk) -> Files {
        read_files(disk, &self.name)
    }

    /// Makes it hold `files`, durably, and clears what restores left behind. People make room when they need it.
    pub fn write(&mut self, disk: &SimulatedDisk, files: Files, editor: Editor) {
        let top = work(&self.name);
        disk.set_room(None);
        write_tree(disk, &top, &Tree::new());
        let (old, mut changes) = (self.read(disk), Vec::new());
        for (path, item) in read_tree(disk, &top).iter().rev() {
            let path = String::from_utf8_lossy(path);
            let place = self.place(&path);
            match item {
                Item::Directory(_) if is_temporary(&path) => changes.push(Change::RemoveDirectory { place }),
                Item::Directory(_) => changes.push(Change::Sync { places: vec![place] }),
                _ if !files.contains_key(&*path) => changes.push(Change::Remove { place }),
                _ => {}
            }
        }
        for (path, entry) in &files {
            let place = self.place(path);
            let above = Vec::from_iter(ancestry(&place).skip(1));
            changes.extend(
                above.iter().rev().map(|place| Change::MakeDirectory { place: place.clone(), mode: 0o755 }),
            );
            if old.get(path) != Some(entry) {
                changes.extend(replace(&place, old.get(path), entry, editor));
            }
            let content = entry.text().map(|_| place);
            changes.push(Change::Sync { places: content.into_iter().chain(above).collect() });
        }
        changes.push(Change::Sync { places: ancestry(&top).collect() });
        disk.apply(&changes).expect("the user's own files can be written");
        self.files = files;
    }

    pub fn place(&self, path: &str) -> Place {
        work(format!("{}/{path}", self.name))
    }
}

fn replace(place: &Place, old: Option<&Entry>, new: &Entry, editor: Editor) -> [Change; 2] {
    if let (Editor::InPlace, Some(Entry::File(_)), Entry::File(text)) = (editor, old, new) {
        return [
            Change::Resize { place: place.clone(), size: 0 },
            Change::Write { place: place.clone(), offset: 0, pieces: vec![Bytes::from(text.clone())] },
        ];
    }
    let draft = work("draft");
    let make = match new {
        Entry::File(text) => Change::Create { place: draft.clone(), mode: 0o644, bytes: text.clone().into() },
        Entry::Link(target) => Change::Symlink { place: draft.clone(), target: target.clone().into() },
    };
    [make, Change::Replace { from: draft, to: place.clone() }]
}
