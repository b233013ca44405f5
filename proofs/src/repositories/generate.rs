//! A repository made from a seed, and what an agent may do to it.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::git;
use crate::client::{Home, noise};

/// There are few, so that files, links and directories often take each other's places.
const NAMES: [&str; 7] = ["a", "b", "build", "c.log", "keep.log", "d e.txt", "é"];
const RULES: [&str; 16] = [
    "*.log",
    "!keep.log",
    "build/",
    "/build",
    "!build",
    "a/",
    "/a/b",
    "**/b/é",
    "b/**",
    "!b/a",
    "*",
    "!*/",
    "!*.txt",
    ".gitignore",
    "d e.*",
    "[ab]",
];

pub const SUBMODULE: &str = "library";

pub struct Repository<'a> {
    home: &'a Home,
    random: fastrand::Rng,
    /// The main work tree, or a linked one.
    pub top: PathBuf,
    /// What is saved: the top, or a directory in it.
    pub source: PathBuf,
    others: usize,
}

impl<'a> Repository<'a> {
    pub fn new(home: &'a Home, seed: u64) -> Result<Self> {
        let (random, top) = (fastrand::Rng::with_seed(seed), home.work());
        let mut made = Self { home, random, source: top.clone(), top, others: 0 };
        made.configure()?;
        made.git(&made.top, if seed % 7 == 6 { "init --object-format=sha256" } else { "init" })?;
        made.git(&made.top, "commit --allow-empty -m first")?;
        if made.random.u8(..4) == 0 {
            made.git(&made.top, "worktree add ../linked")?;
            made.top = home.path("linked");
        }
        made.source = made.top.join(if made.random.u8(..4) == 0 { "part/b" } else { "" });
        fs::create_dir_all(&made.source)?;
        if seed % 7 < 3 {
            made.add_repository(&home.path(SUBMODULE))?;
            made.git(
                &made.source,
                &format!("submodule add -f {} {SUBMODULE}", home.path(SUBMODULE).display()),
            )?;
        }
        made.change(40)?;
        let layout = [
            "--index-version 2",
            "--index-version 3",
            "--index-version 4",
            "--split-index",
            "--untracked-cache",
        ];
        let layout = made.pick(&layout);
        made.git(&made.top, &format!("update-index {layout}"))?;
        made.change(8)?;
        Ok(made)
    }

    fn git(&self, directory: &Path, line: &str) -> Result<()> {
        git::run(self.home, directory, line).map(drop)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn rules(&mut self) -> String {
        let end = self.pick(&["\n", "\n", "\r\n"]);
        (0..self.random.u8(..4)).map(|_| format!("{}{end}", self.pick(&RULES))).collect()
    }

    fn configure(&mut self) -> Result<()> {
        let home = self.home;
        home.write("../.config/git/ignore", self.rules())?;
        home.write("../dotfiles/ignore", self.rules())?;
        home.write("../dotfiles/more", "[Core]\n\texcludesfile = \"~/dotfiles/ignore\" ; a comment\n")?;
        let config = self.pick(&[
            "",
            "[include]\npath = ~/dotfiles/more\n",
            "[includeIf \"gitdir:work/\"]\npath = ~/dotfiles/more\n",
        ]);
        home.write("../dotfiles/config", config)?;
        Ok(symlink("dotfiles/config", home.path(".gitconfig"))?)
    }

    fn add_repository(&mut self, top: &Path) -> Result<()> {
        fs::create_dir_all(top.join("build"))?;
        fs::write(top.join("build/c.log"), "tracked\n")?;
        ["init", "add -f .", "commit -m first"].iter().try_for_each(|line| self.git(top, line))
    }

    /// A path that nothing is at, in a directory that exists.
    fn free_path(&mut self, start: &Path, name: Option<&str>) -> Result<PathBuf> {
        let mut path = start.to_owned();
        for _ in 0..self.random.u8(..3) {
            path.push(self.pick(&NAMES));
            if path.is_symlink() || !path.is_dir() {
                remove(&path)?;
                fs::create_dir(&path)?;
            }
        }
        path.push(name.unwrap_or_else(|| self.pick(&NAMES)));
        remove(&path).map(|()| path)
    }

    pub fn change(&mut self, steps: usize) -> Result<()> {
        for _ in 0..steps {
            let submodule = self.source.join(SUBMODULE);
            let start =
                if submodule.exists() && self.random.u8(..4) == 0 { submodule } else { self.source.clone() };
            self.step(&start)?;
        }
        Ok(())
    }

    fn step(&mut self, start: &Path) -> Result<()> {
        match self.random.u8(..32) {
            0..=4 => fs::write(self.free_path(start, Some(".gitignore"))?, self.rules())?,
            5 => fs::write(self.top.join(".gitignore"), self.rules())?,
            6 => {
                let exclude =
                    git::run(self.home, start, "rev-parse --path-format=absolute --git-path info/exclude")?;
                fs::write(exclude, self.rules())?;
            }
            7 | 8 => {
                // Each leads to a later name, since `git apply` cannot replace a link that loops.
                let own = self.random.usize(..NAMES.len() - 1);
                symlink(self.pick(&NAMES[own + 1..]), self.free_path(start, Some(NAMES[own]))?)?;
            }
            9 => drop(self.free_path(start, None)?),
            10 | 11 => {
                let path = self.free_path(start, None)?;
                fs::write(&path, "tracked whatever the rules say\n")?;
                crate::client::output_of(git::command(self.home, start).args(["add", "-f"]).arg(&path))?;
            }
            12 => self.git(start, "commit --allow-empty -m later")?,
            13 => {
                self.others += 1;
                let path = self.source.join(format!("other{}", self.others));
                match self.random.bool() {
                    true => self.add_repository(&path)?,
                    false => self.git(&self.top, &format!("worktree add --detach {}", path.display()))?,
                }
                fs::write(path.join("draft"), "not committed\n")?;
            }
            14 => fs::write(self.free_path(start, None)?, noise(self.random.u64(..3), 5000))?,
            _ => {
                let (path, first) = (self.free_path(start, None)?, self.random.u8(..8));
                fs::write(
                    &path,
                    (first..first + 8).map(|line| format!("line {line}\n")).collect::<String>(),
                )?;
                fs::set_permissions(path, Permissions::from_mode(self.pick(&[0o644, 0o644, 0o755])))?;
            }
        }
        Ok(())
    }
}

fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(stat) if stat.is_dir() => fs::remove_dir_all(path)?,
        Ok(_) => fs::remove_file(path)?,
        Err(_) => {}
    }
    Ok(())
}
