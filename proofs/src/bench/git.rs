//! Beside git at git's own work: a checkout, and diffs that are hard for an algorithm.

use anyhow::Result;

use super::{Bench, Report, shell};
use crate::client::Home;

const GIT: &str =
    "git -C tree -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c maintenance.auto=false";
const LIMIT_BYTES: usize = 16 << 20;

/// Copies the source to `tree`, and has git track all of it.
pub fn check_out(bench: &Bench, home: &Home) -> Result<()> {
    bench.copy_source(home)?;
    // Debian's copy of the Linux source ends its rules with one that ignores everything.
    shell(home, &format!("sed -i '/^\\/\\*$/d' tree/.gitignore; {GIT} init -q; {GIT} add -A -f; sleep 3"))
        .map(drop)
}

pub fn checkout(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    check_out(bench, home)?;
    let (save, commit) =
        ("cairn save tree --gitignore", format!("{GIT} add -A; {GIT} commit -q --allow-empty -m save"));
    let [ours, gits] = bench.contest(|| {
        let _warm = [shell(home, save)?, shell(home, &commit)?];
        Ok([shell(home, save)?, shell(home, &commit)?])
    })?;
    report.ratio("unchanged re-save of a checkout, with `--gitignore`", ours, "git", gits, Some(1.0));
    Ok(())
}

pub fn diffs(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let framed = |middle: String| [format!("a\n{middle}b\n"), format!("c\n{middle}d\n")];
    let mut shuffled = |mut lines: Vec<String>| {
        let old = lines.concat();
        random.shuffle(&mut lines);
        [old, lines.concat()]
    };
    let cases = [
        ("100,000 equal lines", framed("same\n".repeat(100_000))),
        ("16 MiB of equal lines", framed("the same line\n".repeat(LIMIT_BYTES / 14 - 1))),
        ("16 MiB of blank lines", framed("\n".repeat(LIMIT_BYTES - 4))),
        ("100,000 shuffled lines", shuffled((0..100_000).map(|line| format!("line {line}\n")).collect())),
        (
            "16 MiB of shuffled lines",
            shuffled((0..LIMIT_BYTES / 40).map(|line| format!("{line:39}\n")).collect()),
        ),
        (
            "200,000 shuffled lines of ten kinds",
            shuffled((0..200_000).map(|line| format!("{}\n", line % 10)).collect()),
        ),
    ];
    for (name, [old, new]) in cases {
        home.write("old/file", old)?;
        home.write("new/file", new)?;
        let diff = format!("cairn diff {} new --patch", home.run("save old")?);
        let [ours, gits] = bench.contest(|| {
            Ok([shell(home, &diff)?, shell(home, "git diff --no-index old new || [ $? = 1 ]")?])
        })?;
        report.ratio(&format!("the patch of {name}"), ours, "git diff", gits, Some(3.0));
    }
    Ok(())
}
