//! One test binary, since linking is most of what a test costs here.

mod awkward_trees;
mod bisect;
mod blame;
mod brief;
mod callers;
mod checkpoints;
mod collection;
mod commits;
mod connect;
mod damage;
mod diffs;
mod digests;
mod disk_contract;
mod embedders;
mod encryption;
mod erasing;
mod git_state;
mod hooks;
mod housekeeping;
mod ignored;
mod images;
mod import;
mod init;
mod layers;
mod lines;
mod local_model;
mod macos;
mod manual;
mod memory;
mod mock_server;
mod moves;
mod names;
mod neighbours;
mod outputs;
mod packing;
mod page;
mod parts;
mod path_rules;
mod projects;
mod properties;
mod quota;
mod races;
mod reading;
mod reclaiming;
mod recovery;
mod regressions;
mod remote_reads;
mod rollback;
mod runs;
mod s3;
mod scope;
mod search;
mod secrets;
mod serving;
mod sharing;
mod simulated_machine;
mod simulation;
mod snapshots;
mod succession;
mod surroundings;
mod timeline;
mod transcripts;
mod uncommitted;
mod undo;
mod upgrade;
mod upkeep;
mod views;
#[cfg(target_os = "linux")]
mod watcher;
mod whose;

use std::path::{Path, PathBuf};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, items, text},
    repositories::git,
};

fn home() -> Result<Home> {
    Home::new(env!("CARGO_BIN_EXE_cairn-under-test"))
}

/// With the directory `remote` beside the work directory, under the name `team`.
fn with_remote() -> Result<Home> {
    let home = home()?;
    home.run(&format!("config set remotes.team {}", home.path("remote").display()))?;
    Ok(home)
}

/// Every object of that remote, one after another.
fn remote_bytes(home: &Home) -> Result<Vec<u8>> {
    let files = cairn_proofs::client::files_below(&home.path("remote"))?;
    Ok(files.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?.concat())
}

fn has_part(bytes: &[u8], part: impl AsRef<[u8]>) -> bool {
    bytes.windows(part.as_ref().len()).any(|window| window == part.as_ref())
}

/// Upkeep runs in the background, and holds two copies of a pack while it merges.
fn without_upkeep(settings: &str) -> Result<Home> {
    let home = home()?;
    home.write(home.run("config path")?, format!("upkeep = false\n{settings}"))?;
    Ok(home)
}

/// A repository whose first commit and first checkpoint have what the line of shell makes.
fn project(settings: &str, line: &str) -> Result<Home> {
    let home = without_upkeep(settings)?;
    git::configure(&home)?;
    home.shell(&format!("git init -q && ({line}) && git add -A && git commit -qm first --allow-empty"))?;
    home.run("checkpoint")?;
    Ok(home)
}

/// One whole turn, in which an agent really runs these lines. The first is its prompt.
fn agent(home: &Home, lines: &[&str]) -> Result<()> {
    home.hook("one", Event::Prompt(lines[0]))?;
    lines.iter().try_for_each(|line| home.run_as_agent(line))
}

/// Runs an undo that must leave something, and returns its result.
fn undo_in_part(home: &Home, line: &str) -> Result<serde_json::Value> {
    let output = home.command(line.split_whitespace()).arg("--json").output()?;
    assert_eq!(output.status.code(), Some(3), "{output:?}");
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// One whole turn of an agent, in which a shell command does `work`.
fn turn(home: &Home, prompt: &str, work: impl FnOnce() -> Result<()>) -> Result<()> {
    home.hook("one", Event::Prompt(prompt))?;
    work()?;
    home.hook("one", Event::Shell)?;
    home.hook("one", Event::Stop)
}

/// Each turn as `kind label: changes [marks]`, newest first.
fn turns(home: &Home) -> Result<Vec<String>> {
    let describe = |turn: &serde_json::Value| {
        let changes =
            items(&turn["changes"]).map(|it| format!(" {} {}", text(&it["change"]), text(&it["path"])));
        let is_marked = |mark: &&str| turn[mark] == true || turn[mark].is_u64();
        let marks = ["undone", "uncertain", "passing", "wrote_unseen"]
            .into_iter()
            .filter(is_marked)
            .map(String::from);
        let marks =
            String::from_iter(marks.chain(items(&turn["gaps"]).map(text)).map(|mark| format!(" [{mark}]")));
        format!("{} {}:{}{marks}", text(&turn["kind"]), text(&turn["label"]), String::from_iter(changes))
    };
    Ok(items(&home.json("timeline --all")?["turns"]).map(describe).collect())
}

fn read(home: &Home, path: &str) -> Option<String> {
    std::fs::read_to_string(home.work().join(path)).ok()
}

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// A quarter of `full`, unless `.ci/run long` runs the tests.
fn sample(full: u64) -> u64 {
    if std::env::var_os("CAIRN_CI_LONG").is_some() { full } else { full.div_ceil(4) }
}

/// Checks a property on values from fixed seeds, so that a failure comes back.
fn for_all<A: quickcheck::Arbitrary + std::fmt::Debug>(cases: u64, size: usize, property: fn(A) -> bool) {
    quickcheck::QuickCheck::new()
        .rng(quickcheck::Gen::from_size_and_seed(size, 1))
        .tests(cases)
        .quickcheck(property);
}

#[track_caller]
fn assert_holds(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// The records of one kind, such as `stashes`, in whichever part of the store they are.
fn records(home: &Home, kind: &str) -> Result<Vec<PathBuf>> {
    let is_record = |file: &PathBuf| file.parent().is_some_and(|directory| directory.ends_with(kind));
    let mut files = cairn_proofs::client::files_below(&home.store().join("_cairn"))?;
    files.retain(|file| is_record(file) && !file.starts_with(home.store().join("_cairn/cache")));
    Ok(files)
}
