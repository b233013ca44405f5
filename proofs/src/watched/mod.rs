//! Random changes under a real watcher, which overflows and is killed. Each checkpoint that a hook takes must be the one
//! that a whole walk takes into another store.

mod changes;

use std::{
    fmt, fs,
    ops::Range,
    path::{Path, PathBuf},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, ensure};
use cairn_core::internal::derive_timeline;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use self::changes::Changes;
use crate::client::{Event, Home, files_below};

/// More than the kernel queues by default.
const FLOOD_EVENTS: usize = 20_000;

#[derive(Default)]
pub struct Tally {
    changes: usize,
    checkpoints: usize,
    /// The checkpoints that took a change, and listed no directory for it.
    advised: usize,
    overflows: usize,
    kills: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { changes, checkpoints, advised, overflows, kills } = self;
        write!(
            f,
            "{changes} changes, {overflows} overflows and {kills} kills: all {checkpoints} checkpoints are as a walk takes them, "
        )?;
        write!(f, "and {advised} took a change on the watcher's word alone")
    }
}

/// Each seed makes `changes` changes in a project of its own.
pub fn run(cairn: &Path, seeds: Range<u64>, changes: usize) -> Result<Tally> {
    let mut tally = Tally::default();
    for seed in seeds {
        let home = Home::new(cairn)?;
        start_watcher(&home)?;
        let mut story = Story { home: &home, changes: Changes::new(home.work(), seed), tally: &mut tally };
        let outcome = story.play(changes);
        outcome.with_context(|| format!("seed {seed}, after {}", story.changes.recent()))?;
    }
    ensure!(tally.advised * 10 > tally.checkpoints, "the watcher was hardly used: {tally}");
    Ok(tally)
}

/// Makes the work directory a repository that is large enough for a watcher, and takes checkpoints until one advises.
pub fn start_watcher(home: &Home) -> Result<()> {
    for number in 0..1100 {
        home.write(format!("filler/{}/{number}", number % 10), number.to_string())?;
    }
    home.write(".gitignore", "*.log\ndata/\nnode_modules/\n")?;
    home.shell("git init -q && git add -A")?;
    // Only files that have been left alone for a while are counted.
    thread::sleep(Duration::from_millis(2100));
    (0..3).try_for_each(|_| home.hook("one", Event::Prompt("Change things")))?;
    watcher_of(&home.work()).map(drop).context("no hook has started a watcher")
}

pub fn watcher_of(top: &Path) -> Option<Pid> {
    let end = format!("\0watch\0{}\0", top.display());
    let is_watcher = |process: &fs::DirEntry| {
        fs::read(process.path().join("cmdline")).is_ok_and(|words| words.ends_with(end.as_bytes()))
    };
    Pid::from_raw(fs::read_dir("/proc").ok()?.flatten().find(is_watcher)?.file_name().to_str()?.parse().ok()?)
}

/// The tree of the latest checkpoint in a store that has one timeline.
pub fn latest_tree(store: &Path) -> Result<Value> {
    let records = files_below(&store.join("_cairn/projects"))?;
    let record = records.iter().find(|file| file.ends_with("timelines/main.0")).context("no timeline")?;
    Ok(derive_timeline(&fs::read(record)?.into()).context("the record is damaged")?["latest"]["root"].take())
}

fn stamps_file(store: &Path) -> Option<PathBuf> {
    let mut files = fs::read_dir(store.join("_cairn/cache/stat")).ok()?.flatten().map(|file| file.path());
    files.find(|file| file.extension().is_some_and(|extension| extension == "stamps"))
}

struct Story<'a> {
    home: &'a Home,
    changes: Changes,
    tally: &'a mut Tally,
}

impl Story<'_> {
    fn play(&mut self, changes: usize) -> Result<()> {
        while self.changes.count < changes {
            match self.changes.random.u32(..60) {
                0 => self.overflow()?,
                1 | 2 => self.kill_watcher()?,
                3..=8 => self.change_during_hook()?,
                9..=12 => self.changes.make_link(),
                _ => self.changes.make_some(),
            }
            self.check()?;
        }
        self.tally.changes += self.changes.count;
        Ok(())
    }

    fn signal(&self, signal: Signal) -> usize {
        usize::from(watcher_of(&self.home.work()).is_some_and(|it| kill_process(it, signal).is_ok()))
    }

    /// The changes that follow the flood are lost with it.
    fn overflow(&mut self) -> Result<()> {
        self.tally.overflows += self.signal(Signal::STOP);
        let files = [
            fs::File::open(self.home.work().join("filler/0/0"))?,
            fs::File::open(self.home.work().join("filler/1/1"))?,
        ];
        for file in files.iter().cycle().take(FLOOD_EVENTS) {
            file.set_modified(SystemTime::now())?;
        }
        self.changes.make_some();
        self.signal(Signal::CONT);
        Ok(())
    }

    fn kill_watcher(&mut self) -> Result<()> {
        self.changes.make_some();
        self.tally.kills += self.signal(Signal::KILL);
        self.changes.make_some();
        Ok(())
    }

    /// Half of these hooks are killed.
    fn change_during_hook(&mut self) -> Result<()> {
        self.changes.make_some();
        let mut hook =
            self.home.start_hook("claude", Event::Shell.payload("one", &self.home.work()).to_string())?;
        thread::sleep(Duration::from_micros(self.changes.random.u64(..8000)));
        self.changes.make_some();
        if self.changes.random.bool() {
            hook.kill()?;
            self.tally.kills += 1;
        }
        Ok(hook.wait().map(drop)?)
    }

    fn check(&mut self) -> Result<()> {
        let (watched, walked) = (self.home.store(), self.home.path("walked"));
        let stamped_at = || stamps_file(&watched)?.metadata().ok()?.modified().ok();
        let (before, was_stamped_at) = (latest_tree(&watched)?, stamped_at());
        self.home.hook("one", Event::Prompt("Go on"))?;
        let after = latest_tree(&watched)?;
        self.tally.checkpoints += 1;
        self.tally.advised += usize::from(before != after && stamped_at() == was_stamped_at);
        // Without its stamps, a checkpoint is a whole walk.
        stamps_file(&walked).map(fs::remove_file).transpose()?;
        self.home.run("--store ../walked checkpoint")?;
        ensure!(after == latest_tree(&walked)?, "the hook's checkpoint differs from a walk's");
        Ok(())
    }
}
