//! Hooks beside a shadow git repository. Each checkpoint is a new process, with one file changed.

use std::{
    fs,
    io::Write,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::{Bench, Report, Run, git::check_out, medians, report::Amount, shell, timed};
use crate::{
    client::{Event, Home, assert_silent, files_below, items, noise, output_of},
    logs::passing,
    repositories::git,
};

pub const SAMPLES: usize = 21;
const CHECKPOINTS: usize = 3000;
const SMALL_PROJECT_FILES: usize = 300;
const SHELL: [Event; 2] = [Event::BEFORE_SHELL, Event::Shell];

/// A project with both kinds of checkpoint.
pub struct Project<'a> {
    home: &'a Home,
    pub top: PathBuf,
    files: Vec<PathBuf>,
    shadow_commit: Option<String>,
    edits: usize,
}

impl<'a> Project<'a> {
    pub fn without_shadow(home: &'a Home, name: &str) -> Result<Self> {
        let top = home.work().join(name);
        let mut files = files_below(&top)?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == "c") && !file.is_symlink());
        fastrand::Rng::with_seed(1).shuffle(&mut files);
        output_of(home.command(["checkpoint"]).current_dir(&top))?;
        Ok(Self { home, top, files, shadow_commit: None, edits: 0 })
    }

    fn new(home: &'a Home, name: &str) -> Result<Self> {
        git::run(home, &home.work(), "init -q --bare shadow")?;
        let mut project = Self::without_shadow(home, name)?;
        project.shadow().map(|_| project)
    }

    /// The time of both hooks around a shell command that edits a file.
    pub fn run_command(&mut self) -> Result<Run> {
        self.call_tool(SHELL, rustix::fs::sync)
    }

    fn next_file(&self) -> PathBuf {
        self.files[self.edits % self.files.len()].clone()
    }

    fn edit(&mut self) -> Result<PathBuf> {
        let file = self.next_file();
        self.edits += 1;
        writeln!(fs::OpenOptions::new().append(true).open(&file)?, "/* edit {} */", self.edits)?;
        Ok(file)
    }

    pub fn hook(&self, event: Event) -> Result<Run> {
        let mut payload = event.payload("bench", &self.top);
        // It is kept as a run.
        if matches!(event, Event::Shell) {
            payload["tool_response"] = serde_json::json!({ "stdout": passing(1, 1000) });
        }
        let payload = payload.to_string();
        timed(|| assert_silent(self.home.start_hook("claude", payload)?))
    }

    /// With git's own defaults, by which it syncs none of this.
    fn shadow(&mut self) -> Result<Run> {
        let git = |arguments: &[&str]| {
            let mut command = Command::new("git");
            command
                .env("GIT_DIR", self.home.work().join("shadow"))
                .env("GIT_WORK_TREE", &self.top)
                .env("HOME", self.home.path(""));
            command.args(["-c", "user.name=bench", "-c", "user.email=bench@example.com"]).args(arguments);
            output_of(command.current_dir(&self.top).stdin(Stdio::null()))
        };
        timed(|| {
            git(&["add", "-A"])?;
            let (tree, parent) =
                (git(&["write-tree"])?, self.shadow_commit.iter().flat_map(|commit| ["-p", commit.as_str()]));
            let commit =
                git(&Vec::from_iter(["commit-tree", "-m", "checkpoint", &tree].into_iter().chain(parent)))?;
            git(&["update-ref", "refs/heads/main", self.shadow_commit.insert(commit)])
        })
    }

    /// The time of both hooks around a tool that edits a file.
    fn call_tool(&mut self, [start, end]: [Event; 2], after_edit: fn()) -> Result<Run> {
        let before = self.hook(start)?;
        self.edit()?;
        after_edit();
        let after = self.hook(end)?;
        Ok(Run { seconds: before.seconds + after.seconds, ..after })
    }

    /// The medians of cairn's hooks, and of one checkpoint by git.
    fn contest(&mut self, names_file: bool) -> Result<[Run; 2]> {
        medians(SAMPLES, || {
            let file = self.next_file().display().to_string();
            let events = if names_file { [Event::BeforeEdit(&file), Event::Edit(&file)] } else { SHELL };
            Ok([self.call_tool(events, rustix::fs::sync)?, self.shadow()?])
        })
    }

    pub fn timeline(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(&output_of(
            self.home.command(["timeline", "--json"]).current_dir(&self.top),
        )?)?)
    }
}

/// What it takes on the disk, in whole blocks.
pub fn disk(directory: &Path) -> Result<Amount> {
    let blocks = files_below(directory)?
        .iter()
        .filter_map(|file| file.symlink_metadata().ok())
        .map(|stat| stat.blocks())
        .sum::<u64>();
    Ok(Amount::Megabytes(blocks as f64 * 512.0 / 1e6))
}

/// Lets upkeep end, and files become old enough for a stat cache to trust them.
pub fn rest() {
    thread::sleep(Duration::from_secs(3));
}

pub fn large(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    check_out(bench, home)?;
    let mut project = Project::new(home, "tree")?;
    project.hook(Event::Prompt("Edit some files"))?;
    let [ours, gits] = project.contest(false)?;
    report.ratio("the hooks around a shell command", ours, "shadow git", gits, Some(0.1));
    let [ours, gits] = project.contest(true)?;
    report.ratio("the hooks around a tool that names its file", ours, "shadow git", gits, Some(0.15));
    ensure!(project.timeline()?["turns"][0]["steps"] == 2 * SAMPLES, "some hook took no checkpoint");

    git::run(home, &project.top, "-c gc.auto=0 -c maintenance.auto=false commit -qam source")?;
    undo(&mut project, report)?;
    git::run(home, &project.top, "worktree add -q ../second")?;
    // The first worktree's new index is no cost of the second.
    shell(home, "cd tree; cairn checkpoint")?;
    rest();
    let before = disk(&home.store())?;
    shell(home, "cd second; cairn checkpoint")?;
    report.ratio("the store with a second worktree", disk(&home.store())?, "with one", before, Some(1.01));
    Ok(())
}

/// Git reverts a commit that edits one file too.
fn undo(project: &mut Project, report: &mut Report) -> Result<()> {
    let (home, quiet) = (project.home, "-c gc.auto=0 -c maintenance.auto=false");
    let [ours, gits] = medians(5, || {
        project.hook(Event::Prompt("Edit a file"))?;
        project.run_command()?;
        project.hook(Event::Stop)?;
        rest();
        let ours = timed(|| output_of(home.command(["undo"]).current_dir(&project.top)))?;
        project.edit()?;
        git::run(home, &project.top, &format!("{quiet} commit -qam edit"))?;
        rest();
        Ok([ours, timed(|| git::run(home, &project.top, &format!("{quiet} revert --no-edit HEAD")))?])
    })?;
    report.ratio("undo of one small turn", ours, "git revert", gits, Some(0.25));
    Ok(())
}

/// The hook is registered for every project, and this directory is none.
pub fn outside_projects(_: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    home.write("../project/file", "text")?;
    output_of(home.command(["checkpoint"]).current_dir(home.path("project")))?;
    let events = [
        ("a prompt", Event::Prompt("Hello")),
        ("a command's start", SHELL[0]),
        ("its end", SHELL[1]),
        ("a turn's end", Event::Stop),
    ];
    for (name, event) in events {
        let payload = event.payload("bench", &home.work()).to_string();
        let [ours, version] = medians(201, || {
            Ok([
                timed(|| assert_silent(home.start_hook("claude --when-on", &payload)?))?,
                timed(|| home.run("--version"))?,
            ])
        })?;
        report.ratio(
            &format!("the hook for {name}, in no project"),
            ours,
            "`cairn --version`",
            version,
            Some(1.5),
        );
    }
    Ok(())
}

/// The first C files of the source's `lib` and `kernel`, in their directories.
pub fn copy_small_project(bench: &Bench, home: &Home) -> Result<()> {
    let mut files =
        [files_below(&bench.source.join("lib"))?, files_below(&bench.source.join("kernel"))?].concat();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c") && !file.is_symlink());
    for file in files.iter().take(SMALL_PROJECT_FILES) {
        home.write(Path::new("small").join(file.strip_prefix(&bench.source)?), fs::read(file)?)?;
    }
    git::run(home, &home.work().join("small"), "init -q")?;
    git::run(home, &home.work().join("small"), "add -A")?;
    rest();
    Ok(())
}

/// Each checkpoint is a turn of its own, which gives `timeline` the most to read.
fn take_turn(project: &mut Project) -> Result<Run> {
    project.hook(Event::Prompt(&format!("Make edit number {}", project.edits)))?;
    project.call_tool(SHELL, || ())
}

/// A home whose project `small` has had so many turns.
pub fn with_turns(bench: &Bench, turns: usize) -> Result<Home> {
    let home = Home::new(&bench.cairn)?;
    copy_small_project(bench, &home)?;
    let mut project = Project::new(&home, "small")?;
    (0..turns).try_for_each(|_| take_turn(&mut project).map(drop))?;
    rest();
    Ok(home)
}

pub fn many(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let young_home = Home::new(&bench.cairn)?;
    [home, &young_home].into_iter().try_for_each(|home| copy_small_project(bench, home))?;
    let (mut old, mut young) = (Project::new(home, "small")?, Project::new(&young_home, "small")?);
    let [ours, gits] = medians(CHECKPOINTS - SAMPLES, || Ok([take_turn(&mut old)?, old.shadow()?]))?;
    report.ratio("the hooks around a command, with 300 files", ours, "shadow git", gits, Some(0.8));
    (0..30 - SAMPLES / 2).try_for_each(|_| take_turn(&mut young).map(drop))?;
    let [late, early, _] =
        medians(SAMPLES, || Ok([take_turn(&mut old)?, take_turn(&mut young)?, old.shadow()?]))?;
    report.ratio("the 3,000th checkpoint", late, "the 30th", early, Some(1.3));
    rest();
    let [late, early] = medians(SAMPLES, || Ok([timed(|| old.timeline())?, timed(|| young.timeline())?]))?;
    report.ratio("`timeline` after 3,000", late, "after 40", early, Some(1.3));
    ensure!(old.timeline()?["turns"][0]["turn"] == CHECKPOINTS + 1, "some hook took no checkpoint");
    report.limit(
        "files in the store after 3,000",
        Amount::Count(files_below(&home.store())?.len()),
        Amount::Count(199),
    );
    report.ratio(
        "the store after 3,000",
        disk(&home.store())?,
        "shadow git",
        disk(&home.work().join("shadow"))?,
        Some(0.25),
    );
    Ok(())
}

/// An agent writes 10 GB that does not compress, in ten steps, and keeps half of it.
pub fn junk(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    copy_small_project(bench, home)?;
    let kept = home.run("save small")?;
    let mut project = Project::new(home, "small")?;
    let mut most = 0.0f64;
    for step in 0..10 {
        project.hook(Event::Prompt("Write junk"))?;
        for file in 0..25 {
            home.write(format!("small/junk/{}/{file}", step % 5), noise(step * 25 + file, 40_000_000))?;
        }
        let file = project.edit()?;
        project.hook(Event::Shell)?;
        // This waits for the hook, which may have gone on in the background.
        shell(home, "cd small; cairn checkpoint; sleep 3")?;
        let (listed, name) =
            (project.timeline()?, file.strip_prefix(&project.top)?.to_str().context("it is UTF-8")?);
        ensure!(
            items(&listed["turns"])
                .flat_map(|turn| items(&turn["changes"]))
                .any(|change| change["path"] == name),
            "{name} gave way to junk"
        );
        most = most.max(super::megabytes(&home.store())?);
    }
    ensure!(items(&project.timeline()?["turns"]).count() > 5, "most turns gave way to junk");
    home.run(&format!("restore {kept} --to kept"))?;
    report.limit(
        "the store, while an agent writes 10 GB of junk",
        Amount::Megabytes(most),
        Amount::Megabytes(2147.0),
    );
    Ok(())
}
