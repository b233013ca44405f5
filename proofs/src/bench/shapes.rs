//! Trees that are very large, very deep or very wide.

use std::{thread, time::Duration};

use anyhow::Result;

use super::{Bench, Report, Run, report::Amount, shell};
use crate::client::{Home, assert_same};

const WORK: [&str; 4] = ["first save", "re-save", "diff", "restore"];

/// Each round has a new store and a new target. No process may open more than 256 files.
fn round_trip(home: &Home, tree: &str, round: usize) -> Result<[Run; 4]> {
    let cairn = format!("ulimit -n 256; exec cairn --store ../{tree}-{round}");
    let run = |arguments: &str| shell(home, &format!("{cairn} {arguments}"));
    let save = format!("save {tree}");
    Ok([
        run(&save)?,
        run(&save)?,
        run(&format!("diff latest {tree}"))?,
        run(&format!("restore latest --to {tree}-{round}"))?,
    ])
}

/// The medians of two trees, which take turns.
fn contest(
    bench: &Bench,
    home: &Home,
    trees: [&str; 2],
) -> Result<impl Iterator<Item = (&'static str, Run, Run)>> {
    // A file that was changed just now is not trusted by any stat cache.
    thread::sleep(Duration::from_secs(3));
    let mut round = 0;
    let runs: [Run; 8] = bench.contest(|| {
        round += 1;
        let both = [round_trip(home, trees[0], round)?, round_trip(home, trees[1], round)?];
        Ok(std::array::from_fn(|at| both[at / 4][at % 4]))
    })?;
    for tree in trees {
        assert_same(&home.work().join(tree), &home.work().join(format!("{tree}-1")))?;
    }
    Ok((0..4).map(move |at| (WORK[at], runs[at], runs[4 + at])))
}

pub fn huge(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    for files in [80_000, 800_000] {
        for file in 0..files {
            home.write(
                format!("{files}/{}/{}/{file}", file / 2000, file / 20 % 100),
                format!("{files} {file}\n").repeat(20),
            )?;
        }
    }
    for (work, usual, tenfold) in contest(bench, home, ["80000", "800000"])? {
        report.ratio(&format!("{work} of 800,000 files"), tenfold, "80,000", usual, Some(11.0));
        report.limit("its memory", Amount::Mebibytes(tenfold.mebibytes), Amount::Mebibytes(150.0));
    }
    Ok(())
}

pub fn deep_and_wide(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    for level in 1..=1500 {
        home.write(format!("deep/{}file", "d/".repeat(level)), level.to_string())?;
        home.write(format!("flat/{level}/file"), level.to_string())?;
    }
    for (work, flat, deep) in contest(bench, home, ["flat", "deep"])? {
        report.ratio(&format!("{work} of a tree 1,500 deep"), deep, "a flat one", flat, Some(3.0));
    }
    (0..200_000).try_for_each(|file| home.write(format!("wide/{file}"), file.to_string()))?;
    let memory = round_trip(home, "wide", 1)?.iter().map(|run| run.mebibytes).fold(0.0, f64::max);
    assert_same(&home.work().join("wide"), &home.work().join("wide-1"))?;
    report.figure("memory for one directory of 200,000 files", Amount::Mebibytes(memory));
    shell(home, "rm -rf deep*").map(drop)
}
