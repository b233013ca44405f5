//! Blame beside git's, and the room that conversations take.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::{
    Bench, Report,
    checkpoints::{SAMPLES, rest},
    medians, megabytes,
    report::Amount,
    timed,
};
use crate::{
    client::{Event, Home, files_below, items},
    repositories::git,
};

const FILE_LINES: usize = 2000;
const BLAMED_TURNS: usize = 3000;
const SPOKEN_TURNS: usize = 1000;

/// The files with this extension below a directory, one after another.
fn texts(directory: &Path, extension: &str) -> Result<String> {
    let mut files = files_below(directory)?;
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    Ok(files.iter().filter_map(|file| fs::read_to_string(file).ok()).collect())
}

/// Each turn rewrites two lines of `hot.c`, and every tenth also of `cold.c`. Each is committed.
pub fn blame(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let (source, mut random) = (texts(&bench.source.join("kernel"), "c")?, fastrand::Rng::with_seed(1));
    let mut fresh = source.split_inclusive('\n');
    let mut files = ["hot.c", "cold.c"].map(|name| (name, Vec::from_iter(fresh.by_ref().take(FILE_LINES))));
    files.iter().try_for_each(|(name, lines)| home.write(name, lines.concat()))?;
    git::configure(home)?;
    home.shell("git init -q && git config gc.auto 0 && git config maintenance.auto false && git add -A && git commit -qm first")?;
    home.run("checkpoint")?;
    for turn in 0..BLAMED_TURNS {
        home.hook("bench", Event::Prompt(&format!("Make edit number {turn}")))?;
        home.hook("bench", Event::BEFORE_SHELL)?;
        for (name, lines) in &mut files[..if turn % 10 == 0 { 2 } else { 1 }] {
            let at = random.usize(..FILE_LINES - 1);
            lines.splice(at..at + 2, fresh.by_ref().take(2));
            home.write(*name, lines.concat())?;
        }
        home.hook("bench", Event::Shell)?;
        home.hook("bench", Event::Reply("Done."))?;
        git::run(home, &home.work(), "commit -qam edit --allow-empty")?;
    }
    git::run(home, &home.work(), "gc -q")?;
    rest();
    let first = timed(|| home.run("blame hot.c"))?;
    report.figure("the first blame after 3,000 turns", first.into());
    for (name, share) in [("hot.c", "each"), ("cold.c", "every tenth")] {
        let [ours, gits] = medians(SAMPLES, || {
            let blame = format!("blame {name}");
            Ok([timed(|| home.run(&blame))?, timed(|| git::run(home, &home.work(), &blame))?])
        })?;
        report.ratio(
            &format!("blame of 2,000 lines that {share} of 3,000 turns changed"),
            ours,
            "git blame",
            gits,
            Some(0.5),
        );
        let is_known = |lines: &Value| lines.get("turn").or(lines.get("commit")).is_some();
        ensure!(
            items(&home.json(&format!("blame {name}"))?["lines"]).all(is_known),
            "some lines are nobody's"
        );
    }
    let [ours, gits] = medians(SAMPLES, || {
        Ok([
            timed(|| home.run("blame hot.c:1000"))?,
            timed(|| git::run(home, &home.work(), "blame -L1000,1000 hot.c"))?,
        ])
    })?;
    report.ratio("blame of one line, with its reply and step", ours, "git blame -L", gits, None);
    let recap = super::typical(SAMPLES, |_| home.told("bench", Event::Start("compact")))?;
    report.figure("the recap after a compaction there", recap.into());
    Ok(())
}

/// The text is the source's documentation, none of it twice. A prompt has 500 bytes, or for every tenth 10,000. A turn
/// has five commands of 80, and a reply of 2,000.
pub fn text(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let prose = texts(&bench.source.join("Documentation"), "rst")?;
    let mut unused = prose.as_str();
    let mut take = |bytes: usize| {
        let taken;
        (taken, unused) = unused.split_at(unused.floor_char_boundary(bytes));
        taken
    };
    home.write("file", "text")?;
    home.run("checkpoint")?;
    for turn in 0..SPOKEN_TURNS {
        home.hook("bench", Event::Prompt(take(if turn % 10 == 0 { 10_000 } else { 500 })))?;
        for _ in 0..5 {
            let command = format!("./check '{}'", take(70).replace(['\'', '<', '\n'], " "));
            [Event::Before(&command), Event::After(&command)]
                .into_iter()
                .try_for_each(|event| home.hook("bench", event))?;
        }
        home.hook("bench", Event::Reply(take(2000)))?;
    }
    rest();
    ensure!(items(&home.json("show 500")?["commands"]).count() == 5, "the text was not kept");
    report.figure("the text of 1,000 turns", Amount::Megabytes((prose.len() - unused.len()) as f64 / 1e6));
    report.limit(
        "the whole store with it",
        Amount::Megabytes(megabytes(&home.store())?),
        Amount::Megabytes(5.0),
    );
    Ok(())
}
