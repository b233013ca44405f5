//! Bisect's moves from one point to the next, beside git's.

use std::{fs::OpenOptions, io::Write};

use anyhow::{Result, ensure};

use super::{Bench, Report, Run, median, timed};
use crate::{
    client::{Event, Home, files_below, items, text},
    repositories::git,
};

const TURNS: usize = 200;
const FILES_PER_TURN: usize = 3;
const BROKEN_TURN: usize = 77;

/// Each turn is committed too, so that git can go to the same points.
pub fn moves(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    git::configure(home)?;
    home.shell(&format!("cp -a '{}'/. . && rm .gitignore && git init -q", bench.source.display()))?;
    let mut files = files_below(&home.work())?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c") && !file.is_symlink());
    fastrand::Rng::with_seed(1).shuffle(&mut files);
    home.shell(
        "git config gc.auto 0 && git -c core.compression=0 add -A && git commit -qm first && git tag at0",
    )?;
    home.hook("bench", Event::Start("startup"))?;
    home.run("checkpoint")?;
    for (turn, edited) in (1..=TURNS).zip(files.chunks(FILES_PER_TURN)) {
        home.hook("bench", Event::Prompt("Edit"))?;
        edited
            .iter()
            .try_for_each(|file| writeln!(OpenOptions::new().append(true).open(file)?, "/* {turn} */"))?;
        home.write("turn", turn.to_string())?;
        [Event::Shell, Event::Stop].into_iter().try_for_each(|event| home.hook("bench", event))?;
        let names = String::from_iter(edited.iter().map(|file| format!(" '{}'", file.display())));
        home.shell(&format!("git update-index --add turn {names} && git tag at{turn} $(git commit-tree -m edit -p at{} $(git write-tree))", turn - 1))?;
    }
    home.shell(&format!("git reset -q at{TURNS}"))?;
    home.write("../check", format!("test ! -e turn || test $(cat turn) -lt {BROKEN_TURN}"))?;
    let (line, mut output) = (format!("bisect --json -- sh {}", home.path("check").display()), String::new());
    let whole = timed(|| home.run(&line).map(|printed| output = printed))?;
    let found: serde_json::Value = serde_json::from_str(&output)?;
    ensure!(found["step"] == format!("@{BROKEN_TURN}"), "{found}");
    let (mut ours, mut gits, runs) = (Vec::new(), Vec::new(), Vec::from_iter(items(&found["runs"])));
    for pair in runs.windows(2).filter(|pair| pair[0]["at"] != pair[1]["at"]) {
        ours.push(pair[1]["move_microseconds"].as_f64().unwrap_or_default() / 1e6);
        let checkout = format!("checkout -q {}", text(&pair[1]["at"]).replace('@', "at"));
        gits.push(timed(|| git::run(home, &home.work(), &checkout))?.seconds);
    }
    let [ours, gits] = [ours, gits].map(|all| Run { seconds: median(all), ..whole });
    report.ratio(
        "bisect's move to the next point, on the Linux source",
        ours,
        "git checkout",
        gits,
        Some(0.25),
    );
    report.figure("all of that bisect, with making and removing its copy", whole.into());
    Ok(())
}
