//! An agent runs any git and shell commands in a generated repository. Undo must give back all that git can tell, and
//! redo must return.

mod commands;

use std::{collections::BTreeMap, fs, ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::commands::Commands;
use crate::{
    client::{Event, Home},
    repositories::{contents, git},
    rig::Item,
};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Format {
    Files,
    Reftable,
    Sha256,
    SparseIndex,
    /// It needs git-lfs.
    Lfs,
}

/// The formats take turns.
pub fn run(cairn: &Path, formats: &[Format], seeds: Range<u64>) -> Result<()> {
    for seed in seeds {
        let (home, format) = (Home::new(cairn)?, formats[seed as usize % formats.len()]);
        let mut story = Story { home: &home, commands: Commands::new(seed), told: String::new() };
        story.check(format).with_context(|| format!("seed {seed}, {format:?}:{}", story.told))?;
    }
    Ok(())
}

const FIRST_COMMITS: &str = "mkdir src far && seq 9 > far/c && seq 9 > a && seq 9 > src/b && seq 9 > big.bin && printf 'data/\n.env\n' > .gitignore \
    && git add -A && git commit -qm first && git branch one && git branch two && git tag v1";
const TEAMMATE: &str = "cd ../origin && sed -i.old 5s/$/t/ a && rm a.old && echo team | tee team far/c far/d && git add -A && git commit -qm team";
const BRANCHES: &str = "mkdir data && echo rows > data/rows && echo key > .env \
    && git switch -q one && echo one > a && git commit -qam one && git switch -q two && echo two >> src/b \
    && git commit -qam two && git switch -q main && echo main >> a && git commit -qam main";

/// What git says of a repository, and each of its files.
const QUESTIONS: [&str; 6] = [
    "git for-each-ref --format='%(refname) %(objectname) %(symref) %(HEAD) %(upstream)'",
    "git stash list --format='%H %gs'",
    // Git describes a detached HEAD by the reflog, which an undo adds to, and a sparse checkout by how its index is packed.
    "git status --untracked-files=all | sed -E 's/^(HEAD detached|Not currently on).*/detached/; s/ with [0-9]+% of tracked files present//'",
    "git ls-files -s -v",
    "git rev-parse HEAD 2>&1; git symbolic-ref -q HEAD; true",
    "git config --local --list",
];

#[derive(PartialEq)]
struct View(BTreeMap<String, String>);

impl View {
    fn expect(&self, expected: &Self, when: &str) -> Result<()> {
        for name in self.0.keys().chain(expected.0.keys()) {
            let [is, was] = [self, expected].map(|view| view.0.get(name).map_or("nothing", String::as_str));
            ensure!(is == was, "{when}, {name} gives\n{is}\nand not\n{was}");
        }
        Ok(())
    }
}

struct Story<'a> {
    home: &'a Home,
    commands: Commands,
    /// For the report of a failure.
    told: String,
}

impl Story<'_> {
    fn view(&self) -> Result<View> {
        let mut view = BTreeMap::new();
        for question in QUESTIONS {
            view.insert(question.into(), self.home.shell(question)?);
        }
        for (path, item) in contents(&self.home.work())? {
            let shown = match item {
                Item::File(mode, bytes) => format!("{mode:o} {:?}", String::from_utf8_lossy(&bytes)),
                other => format!("{other:?}"),
            };
            view.insert(String::from_utf8(path)?, shown);
        }
        view.retain(|path, _| !path.starts_with(".git/") || path.starts_with(".git/hooks/"));
        Ok(View(view))
    }

    fn set_up(&mut self, format: Format) -> Result<()> {
        git::configure(self.home)?;
        let (option, start) = match format {
            Format::Files | Format::Sha256 | Format::SparseIndex => ("", "true"),
            Format::Reftable => ("--ref-format=reftable", "true"),
            Format::Lfs => ("", "git lfs install --skip-repo && git lfs track '*.bin'"),
        };
        let hash = if matches!(format, Format::Sha256) { "sha256" } else { "sha1" };
        fs::create_dir(self.home.path("origin"))?;
        self.home.shell(&format!(
            "cd ../origin && git init -q --object-format={hash} && {start} && {FIRST_COMMITS}"
        ))?;
        self.home.shell(&format!("git clone -q {option} ../origin . && {BRANCHES}"))?;
        self.home.shell(TEAMMATE)?;
        if matches!(format, Format::SparseIndex) {
            self.home.shell("git sparse-checkout set --sparse-index src data")?;
        }
        self.by_hand(6)?;
        self.home.run("checkpoint").map(drop)
    }

    /// Many of the commands fail, as an agent's do.
    fn by_hand(&mut self, most: usize) -> Result<()> {
        for _ in 0..self.commands.random.usize(..=most) {
            let line = self.commands.any();
            self.told += &format!("\nperson: {line}");
            self.home.isolated("sh").args(["-c", &line]).output()?;
        }
        Ok(())
    }

    fn take_turn(&mut self) -> Result<()> {
        self.home.hook("one", Event::Prompt("Work"))?;
        for _ in 0..self.commands.random.usize(1..8) {
            let parts = if self.commands.random.u8(..4) == 0 { 2 } else { 1 };
            let line = Vec::from_iter((0..parts).map(|_| self.commands.any())).join("; ");
            self.told += &format!("\nagent: {line}");
            self.home.run_as_agent(&line)?;
        }
        self.home.hook("one", Event::Stop)
    }

    fn cairn(&mut self, line: &str, expected: &View) -> Result<()> {
        let said = self.home.run(line)?;
        self.told += &format!("\n{line}: {}", said.replace('\n', ", "));
        self.view()?.expect(expected, &format!("after `{line}`"))?;
        self.home.shell("git fsck --no-dangling").map(drop)
    }

    fn check(&mut self, format: Format) -> Result<()> {
        self.set_up(format)?;
        for _ in 0..2 {
            let before = self.view()?;
            self.take_turn()?;
            let after = self.view()?;
            if after != before {
                self.cairn("undo", &before)?;
                self.cairn("redo", &after)?;
                if self.commands.random.bool() {
                    self.cairn("undo", &before)?;
                }
            }
            self.by_hand(2)?;
        }
        Ok(())
    }
}
