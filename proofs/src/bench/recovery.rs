//! What it costs to keep the things that git does not list.

use std::fs;

use anyhow::{Result, ensure};

use super::{
    Bench, Report, Run,
    checkpoints::{SAMPLES, copy_small_project, disk, rest},
    medians,
    report::Amount,
    shell, timed,
};
use crate::client::{Event, Home, assert_silent, files_below, noise, output_of};

const DATA_BYTES: usize = 200_000_000;

fn hook(home: &Home, event: Event) -> Result<Run> {
    let payload = event.payload("bench", &home.work().join("small")).to_string();
    timed(|| assert_silent(home.start_hook("claude", payload)?))
}

fn ignore(home: &Home, rules: &str) -> Result<()> {
    home.write("small/.git/info/exclude", rules)
}

/// A hundred to a directory.
fn write_files(home: &Home, directory: &str, files: usize, bytes: usize) -> Result<()> {
    (0..files).try_for_each(|file| {
        home.write(format!("{directory}/{}/{file}.dat", file / 100), noise(file as u64, bytes))
    })
}

/// The hook's time before an agent deletes a directory, beside the time that deleting it takes without cairn.
pub fn deletions(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    copy_small_project(bench, home)?;
    ignore(home, "data/\n")?;
    for (what, path, files, bytes) in [
        ("10 GB in 100 ignored files", "data", 100, 100_000_000),
        ("50,000 small ignored files", "data", 50_000, 1000),
        ("50,000 small files outside the project", "../elsewhere", 50_000, 1000),
    ] {
        let (line, directory) = (format!("rm -rf {path}"), format!("small/{path}"));
        write_files(home, &directory, files, bytes)?;
        rest();
        let [wait] = bench.contest(|| {
            shell(home, "cd small; cairn checkpoint; sleep 3; cairn checkpoint")?;
            hook(home, Event::Prompt("Tidy up"))?;
            let wait = hook(home, Event::Before(&line))?;
            shell(home, &format!("cd small; {line}"))?;
            hook(home, Event::After(&line))?;
            shell(home, "cd small; cairn undo")?;
            ensure!(files_below(&home.work().join(&directory))?.len() == files, "not all came back");
            Ok([wait])
        })?;
        // The store's links would spare `rm` the freeing of the files.
        fs::remove_dir_all(home.store())?;
        let plain = shell(home, &format!("cd small; {line}"))?;
        let at_most = Some((1.0 / plain.seconds).max(1.0));
        report.ratio(&format!("the wait before `rm -rf` of {what}"), wait, "the `rm`", plain, at_most);
    }
    Ok(())
}

/// A checkpoint that finds no change, with and without dependencies, build output and data.
pub fn ignored(bench: &Bench, bare: &Home, report: &mut Report) -> Result<()> {
    let checkpoint = |home: &Home| {
        timed(|| output_of(home.command(["checkpoint"]).current_dir(home.work().join("small"))))
    };
    let hook = |home: &Home| {
        let payload = Event::Prompt("Go on").payload("bench", &home.work().join("small")).to_string();
        timed(|| assert_silent(home.start_hook("claude", payload)?))
    };
    copy_small_project(bench, bare)?;
    for files in [200, 20_000] {
        let full = &Home::new(&bench.cairn)?;
        copy_small_project(bench, full)?;
        ignore(full, "data/\nnode_modules/\ntarget/\n")?;
        write_files(full, "small/node_modules", 30_000, 3000)?;
        write_files(full, "small/target", 5000, 100_000)?;
        write_files(full, "small/data", files, DATA_BYTES / files)?;
        for _ in 0..2 {
            checkpoint(full).and(checkpoint(bare))?;
            rest();
        }
        ensure!(super::megabytes(&full.store())? > 200.0, "the data was not kept");
        let beside = format!("beside `node_modules`, `target` and 200 MB in {files} ignored files");
        let [with, without] = medians(SAMPLES, || Ok([checkpoint(full)?, checkpoint(bare)?]))?;
        report.ratio(
            &format!("`checkpoint`, which always walks, {beside}"),
            with,
            "without them",
            without,
            Some(1.3),
        );
        let [with, without] = medians(SAMPLES, || Ok([hook(full)?, hook(bare)?]))?;
        report.ratio(&format!("a hook's checkpoint {beside}"), with, "without them", without, Some(1.3));
    }
    Ok(())
}

/// A hundred turns each change one row of a database that does not compress.
pub fn database(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let sqlite = |statement: &str| format!("sqlite3 app.db '{statement}'");
    let run = |line: &str| home.shell(&format!("cd small; {line}"));
    copy_small_project(bench, home)?;
    ignore(home, "*.db\n")?;
    run(&sqlite("create table t as select randomblob(1000) as v from generate_series(1, 196000)"))?;
    let (mut random, sum) = (fastrand::Rng::with_seed(1), "sha256sum app.db");
    let mut change_row = || {
        let line =
            sqlite(&format!("update t set v = randomblob(1000) where rowid = {}", random.u32(1..196_000)));
        hook(home, Event::Prompt("Change a row"))?;
        hook(home, Event::Before(&line))?;
        run(&line)?;
        Ok([hook(home, Event::After(&line))?])
    };
    shell(home, "cd small; cairn checkpoint")?;
    let [after] = medians(99, &mut change_row)?;
    let before_last = run(sum)?;
    change_row()?;
    rest();
    let size = Amount::Megabytes(home.work().join("small/app.db").metadata()?.len() as f64 / 1e6);
    report.ratio(
        "the store after 100 turns that change a row",
        disk(&home.store())?,
        "the database",
        size,
        Some(1.5),
    );
    report.figure("the hook after such a change", after.into());
    shell(home, "cd small; cairn undo")?;
    ensure!(run(sum)? == before_last, "the last change was not taken back");
    Ok(())
}
