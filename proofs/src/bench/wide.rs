//! Turns that change thousands of files, and archives with many members.

use std::{fs, io::Write, path::PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{
    Bench, Report, Run,
    checkpoints::{SAMPLES, rest},
    medians,
    report::Amount,
    shell, timed,
};
use crate::client::{Event, Home, files_below};

const TURNS: usize = 20;
const GIT: &str =
    "git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c maintenance.auto=false";

/// Commits so many of the source's C files in the work directory, each with at most `most_bytes`.
fn copy_files(bench: &Bench, home: &Home, count: usize, most_bytes: u64) -> Result<Vec<PathBuf>> {
    let mut files = files_below(&bench.source)?;
    files.retain(|file| {
        file.extension().is_some_and(|extension| extension == "c")
            && file.symlink_metadata().is_ok_and(|stat| stat.is_file() && stat.len() <= most_bytes)
    });
    files.sort();
    let mut copies = Vec::new();
    for file in &files[..count] {
        let copy = home.work().join(file.strip_prefix(&bench.source)?);
        home.write(&copy, fs::read(file)?)?;
        copies.push(copy);
    }
    shell(home, &format!("git init -q; git add -A -f; {GIT} commit -qm first; sleep 3; cairn checkpoint"))?;
    Ok(copies)
}

fn take_turn(home: &Home, files: &[PathBuf], number: usize) -> Result<()> {
    home.hook("bench", Event::Prompt("Edit them all"))?;
    home.hook("bench", Event::BEFORE_SHELL)?;
    for file in files {
        writeln!(fs::OpenOptions::new().append(true).open(file)?, "/* edit {number} */")?;
    }
    home.hook("bench", Event::Shell)?;
    home.hook("bench", Event::Stop)
}

/// The files are small enough for their lines to be counted.
pub fn turns(bench: &Bench, wide: &Home, report: &mut Report) -> Result<()> {
    let narrow = &Home::new(&bench.cairn)?;
    for (home, width) in [(narrow, 2), (wide, 1900)] {
        let files = copy_files(bench, home, 1900, 16_000)?;
        (0..TURNS).try_for_each(|number| take_turn(home, &files[..width], number))?;
    }
    rest();
    let mut row = |name: &str, rounds, target, work: &dyn Fn(&Home) -> Result<()>| {
        let [ours, narrows] = medians(rounds, || Ok([timed(|| work(wide))?, timed(|| work(narrow))?]))?;
        report.ratio(&format!("{name} after {TURNS} turns of 1,900 files"), ours, "of 2", narrows, target);
        anyhow::Ok(())
    };
    row("the first `timeline`", 1, Some(2.0), &|home| home.run("timeline").map(drop))?;
    for line in ["timeline", "status"] {
        row(&format!("`{line}`"), SAMPLES, Some(2.0), &|home| home.run(line).map(drop))?;
    }
    for tool in ["timeline_status", "timeline_list"] {
        let call = |home: &Home| home.serve(&["--brief"])?.call(tool, json!({})).map(drop);
        row(&format!("a brief server's first `{tool}`"), SAMPLES, Some(2.0), &call)?;
    }
    for line in ["timeline --json", "timeline --steps", "timeline arch", "undo --dry-run", "doctor"] {
        row(&format!("`{line}`"), 3, None, &|home| home.run(line).map(drop))?;
    }
    row("the first `search`", 1, None, &|home| home.run("search edit").map(drop))?;
    ensure!(wide.json("timeline")?["turns"][0]["added"] == 1900, "the lines were not counted");
    Ok(())
}

pub fn show(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    take_turn(home, &copy_files(bench, home, 20_000, u64::MAX)?, 0)?;
    shell(home, &format!("cairn checkpoint; {GIT} commit -qam edit; sleep 3"))?;
    let [ours, gits] =
        bench.contest(|| Ok([shell(home, "cairn show > ../ours")?, shell(home, "git show > ../gits")?]))?;
    shell(home, "test $(grep -c '^+/. edit' ../ours) -ge 19990")?;
    report.ratio("`show` of a turn of 20,000 files", ours, "git show", gits, Some(1.0));
    Ok(())
}

/// The times of a save, a grep and the first search. Each has a new store.
fn read_zip(home: &Home, members: usize) -> Result<[Run; 3]> {
    let last = format!("needle{}x", members - 1);
    shell(home, "rm -rf ../.cas")?;
    Ok([
        shell(home, &format!("cairn save {members}"))?,
        shell(home, &format!("cairn cas read --stash latest --grep {last} | grep -q {last}"))?,
        shell(home, &format!("cairn search {last} | grep -q {last}"))?,
    ])
}

pub fn zip(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let text = String::from_utf8_lossy(&fs::read(bench.source.join("MAINTAINERS"))?).into_owned();
    let (words, mut random) = (Vec::from_iter(text.split_whitespace()), fastrand::Rng::with_seed(1));
    for members in [10_000, 100_000] {
        for member in 0..members {
            let line = Vec::from_iter((0..30).map(|_| words[random.usize(..words.len())])).join(" ");
            home.write(
                format!("members/{}/{member}.txt", member / 1000),
                format!("{line}\nneedle{member}x\n"),
            )?;
        }
        shell(
            home,
            &format!("mkdir {members}; python3 -m zipfile -c {members}/all.zip members; rm -r members"),
        )?;
    }
    let runs: [Run; 6] = bench.contest(|| {
        let both = [read_zip(home, 100_000)?, read_zip(home, 10_000)?];
        Ok(std::array::from_fn(|at| both[at / 3][at % 3]))
    })?;
    for (at, work) in ["save of", "grep in", "first search of"].into_iter().enumerate() {
        report.ratio(
            &format!("{work} a zip of 100,000 members"),
            runs[at],
            "of 10,000",
            runs[3 + at],
            Some(12.0),
        );
    }
    report.limit("that search", runs[2], Amount::Seconds(5.0));
    Ok(())
}
