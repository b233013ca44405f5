//! What programs do to files. Few names are in use, so that the changes run into each other.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use fastrand::Rng;
use rustix::fs::{CWD, RenameFlags, renameat_with};

const DIRECTORIES: [&str; 5] = ["a", "b", "c", "data", "node_modules"];
const FILES: [&str; 5] = ["one", "two", "three", "run.log", "c"];
const RULES: [&str; 4] = ["", "two\n", "b/\n", "!*.log\n"];

pub struct Changes {
    top: PathBuf,
    pub random: Rng,
    /// How many have succeeded.
    pub count: usize,
    told: Vec<String>,
}

impl Changes {
    pub fn new(top: PathBuf, seed: u64) -> Self {
        Self { top, random: Rng::with_seed(seed), count: 0, told: Vec::new() }
    }

    /// For the report of a failure.
    pub fn recent(&self) -> String {
        self.told[self.told.len().saturating_sub(30)..].join("\n")
    }

    /// Half of the time, they leave the directories as they are.
    pub fn make_some(&mut self) {
        let (goal, changes_directories) = (self.count + self.random.usize(1..8), self.random.bool());
        while self.count < goal {
            let is_of_directory = changes_directories && self.random.bool();
            if let Ok(what) = if is_of_directory { self.change_directory() } else { self.change_file() } {
                self.told.push(what);
                self.count += 1;
            }
        }
        self.told.push("--".into());
    }

    /// A link that is made, written through and removed between two checkpoints is found only by a walk.
    pub fn make_link(&mut self) {
        let (name, link) = (self.pick(&FILES), self.file());
        let file = self.top.join(name);
        if fs::hard_link(&file, &link).is_ok() {
            self.told.push(format!("link {} ({})", file.display(), link.display()));
            self.count += 1;
        }
    }

    fn pick(&mut self, names: &[&'static str]) -> &'static str {
        names[self.random.usize(..names.len())]
    }

    fn directory(&mut self, least_depth: usize) -> PathBuf {
        (0..self.random.usize(least_depth..4))
            .fold(self.top.clone(), |path, _| path.join(self.pick(&DIRECTORIES)))
    }

    fn file(&mut self) -> PathBuf {
        self.directory(0).join(self.pick(&FILES))
    }

    fn text(&mut self) -> String {
        let repeats = if self.random.u32(..40) == 0 { 140_000 } else { 1 };
        format!("{:08}\n", self.count).repeat(repeats)
    }

    fn change_file(&mut self) -> io::Result<String> {
        let (file, other, text) = (self.file(), self.file(), self.text());
        let is_regular = |path: &Path| path.symlink_metadata().is_ok_and(|stat| stat.is_file());
        if file.is_dir() || file.is_symlink() && self.random.bool() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let (what, outcome) = match self.random.u32(..24) {
            0..=5 | 22 => ("write", fs::write(&file, text)),
            6..=9 => ("append", File::options().append(true).open(&file)?.write_all(text.as_bytes())),
            10..=13 => (
                "save",
                fs::write(file.with_extension("new"), text)
                    .and_then(|()| fs::rename(file.with_extension("new"), &file)),
            ),
            14..=16 => ("remove", fs::remove_file(&file)),
            17 | 18 => ("rename", fs::rename(&file, &other)),
            19 | 20 if is_regular(&file) => (
                "chmod",
                fs::set_permissions(&file, Permissions::from_mode([0o644, 0o755][self.random.usize(..2)])),
            ),
            21 => ("symlink", symlink("nowhere", &file)),
            _ => ("truncate", File::options().write(true).open(&file)?.set_len(3)),
        };
        outcome.map(|()| format!("{what} {} ({})", file.display(), other.display()))
    }

    fn change_directory(&mut self) -> io::Result<String> {
        let (directory, other, outside) =
            (self.directory(1), self.directory(1), self.top.with_file_name("outside"));
        let (what, outcome) = match self.random.u32(..16) {
            0..=4 => (
                "make",
                fs::create_dir_all(&directory).and_then(|()| fs::write(directory.join("one"), self.text())),
            ),
            5..=7 => ("move", fs::rename(&directory, &other)),
            8 => (
                "swap",
                renameat_with(CWD, &directory, CWD, &other, RenameFlags::EXCHANGE).map_err(Into::into),
            ),
            9 => ("move out", fs::rename(&directory, &outside)),
            10 | 11 => ("move in", fs::rename(&outside, &directory)),
            12 => ("delete", fs::remove_dir_all(&directory)),
            13 => ("renew", fs::remove_dir_all(&directory).and_then(|()| fs::create_dir(&directory))),
            14 if directory.is_dir() => (
                "chmod",
                fs::set_permissions(
                    &directory,
                    Permissions::from_mode([0o700, 0o755][self.random.usize(..2)]),
                ),
            ),
            _ => ("rules in", fs::write(directory.join(".gitignore"), self.pick(&RULES))),
        };
        outcome.map(|()| format!("{what} {} ({})", directory.display(), other.display()))
    }
}
