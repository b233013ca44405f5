//! Single files of gigabytes.

use std::{
    fs::File,
    io::{BufWriter, Write},
};

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Bench, Report, megabytes, report::Amount, shell, timed, typical, warmed};
use crate::client::{Home, items, noise, text};

const MIB: usize = 1 << 20;

fn write_noise(home: &Home, name: &str, mebibytes: u64) -> Result<()> {
    let mut file = File::create(home.work().join(name))?;
    (0..mebibytes).try_for_each(|seed| Ok(file.write_all(&noise(seed, MIB))?))
}

/// A CI log of 1 GiB, with one failure in the middle. Returns the number of its lines.
pub(super) fn write_log(home: &Home) -> Result<u64> {
    let (mut file, mut random) =
        (BufWriter::new(File::create(home.work().join("log"))?), fastrand::Rng::with_seed(1));
    let lines = 1024 * MIB as u64 / 80;
    for line in 0..lines {
        let verdict = if line == lines / 2 { "FAILED" } else { "passed" };
        writeln!(
            file,
            "2027-01-31T12:00:00Z \x1b[32mINFO\x1b[0m test suite_{:03}::case_{line:08} {verdict} {:04}ms",
            random.u32(..1000),
            random.u32(..10_000)
        )?;
    }
    file.flush()?;
    Ok(lines)
}

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    write_noise(home, "two", 2048)?;
    write_noise(home, "one", 1024)?;
    let [save, backup] = bench.contest(|| {
        shell(home, "rm -rf ../.cas ../restic; restic -r ../restic init")?;
        Ok([warmed(home, "two", "cairn save two")?, warmed(home, "two", "restic -r ../restic backup two")?])
    })?;
    report.ratio("save 2 GiB that do not compress", save, "restic", backup, Some(1.0 / 3.0));
    let before = megabytes(&home.store())?;
    shell(
        home,
        "rm -r ../restic; (head -c 1000 two; echo inserted; tail -c +1001 two) > shifted; cairn save shifted; rm shifted",
    )?;
    report.limit(
        "added by inserting bytes near its start",
        Amount::Megabytes(megabytes(&home.store())? - before),
        Amount::Megabytes(3.0),
    );

    let [add, copy] = bench.contest(|| {
        shell(home, "rm -rf ../.cas copy")?;
        Ok([
            warmed(home, "one", "cairn cas add one")?,
            warmed(home, "one", "cp --reflink=never one copy; sync copy")?,
        ])
    })?;
    report.ratio("`cas add` of 1 GiB", add, "cp and sync", copy, Some(1.3));
    let there_and_back = shell(home, "rm copy; cairn cas get $(cairn cas add two) copy")?;
    shell(home, "cmp two copy; rm -r one two copy ../.cas")?;
    report.limit(
        "memory of `cas add` and `cas get`, 2 GiB",
        Amount::Mebibytes(there_and_back.mebibytes),
        Amount::Mebibytes(32.0),
    );
    write_noise(home, "five", 5120)?;
    let five = shell(home, "cairn save five; cairn restore latest --to out")?;
    shell(home, "cmp five out/five; rm -r five out ../.cas")?;
    report.limit(
        "memory to save and restore 5 GiB",
        Amount::Mebibytes(five.mebibytes),
        Amount::Mebibytes(150.0),
    );

    write_log(home)?;
    let (hash, mut client) = (home.run("cas add log")?, home.serve(&[])?);
    let [metadata, cat] = bench.contest(|| {
        Ok([timed(|| client.call("cas_get", json!({ "hash": hash })))?, warmed(home, "log", "cat log")?])
    })?;
    report.ratio("cas_get metadata of 1 GiB of text", metadata, "cat", cat, Some(2.0));
    Ok(())
}

pub fn log(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let lines = write_log(home)?;
    shell(home, "zstd -q log")?;
    let (saved, mut client) = (home.json("save log")?["manifest"].clone(), home.serve(&[])?);
    let hash = text(&saved["files"][0]["hash"]);
    let [all, tail, window, grep, peer] = bench.contest(|| {
        let mut read = |times, mut arguments: serde_json::Value, expected: usize| {
            arguments["hash"] = hash.clone().into();
            typical(times, |_| {
                let found = items(&client.call("cas_read", arguments.clone())?["lines"]).count();
                ensure!(found == expected, "{arguments} gave {found} lines");
                Ok(())
            })
        };
        Ok([
            shell(home, &format!("cairn cas get {hash} -"))?,
            read(5, json!({ "tail": 100 }), 100)?,
            read(5, json!({ "start_line": lines / 2, "line_count": 60 }), 60)?,
            read(1, json!({ "grep": "FAILED" }), 1)?,
            warmed(home, "log.zst", "zstd -dc log.zst | rg FAILED")?,
        ])
    })?;
    report.ratio("tail of a stashed 1 GiB log", tail, "reading it all", all, Some(0.05));
    report.ratio("a window in its middle", window, "reading it all", all, Some(0.05));
    report.ratio("grep in it", grep, "zstd -dc and rg", peer, Some(2.0));
    shell(home, "gzip -1 log && cairn save log.gz")?;
    let [grep, peer] = bench.contest(|| {
        Ok([
            warmed(home, "log.gz", "cairn cas read --stash latest --grep FAILED | grep FAILED")?,
            warmed(home, "log.gz", "rg -z FAILED log.gz")?,
        ])
    })?;
    report.ratio("grep in it, stashed as a `.gz`", grep, "rg -z", peer, Some(1.5));
    Ok(())
}
