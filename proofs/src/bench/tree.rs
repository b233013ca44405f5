//! Saving, comparing and restoring a large source tree.

use std::{fs, path::Path, process::Command};

use anyhow::Result;

use super::{
    Bench, GIT, Report, Run, megabytes,
    report::{Amount, chart},
    shell, typical, warmed,
};
use crate::client::{Home, assert_same, files_below, output_of};

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    bench.copy_source(home)?;
    let commit =
        format!("{GIT} --work-tree=tree add -A -f; {GIT} --work-tree=tree commit -q --allow-empty -m save");
    let (save, backup, pack) = (
        "cairn save tree",
        "restic -r ../restic backup tree",
        "tar cf - tree | zstd -q -f -3 -T2 -o ../tree.tar.zst",
    );
    let first = bench.contest(|| {
        shell(home, &format!("rm -rf ../.cas ../restic ../git ../.cache; restic -r ../restic init; {GIT} --work-tree=tree init -q"))?;
        Ok([warmed(home, "tree", save)?, warmed(home, "tree", backup)?, warmed(home, "tree", &commit)?, warmed(home, "tree", pack)?])
    })?;
    let sizes = [megabytes(&home.store())?, megabytes(&home.path("restic"))?];
    let [again, restic_again, git_again, diff] = bench.contest(|| {
        let _warm = [shell(home, save)?, shell(home, &commit)?];
        Ok([
            shell(home, save)?,
            shell(home, backup)?,
            shell(home, &commit)?,
            shell(home, "cairn diff latest tree")?,
        ])
    })?;
    let mut round = 0;
    let restores = bench.contest(|| {
        // Deleting a tree slows the creation of files for a while, so each restore gets a new directory.
        round += 1;
        let [ours, restic, git, tar] = ["cairn", "restic", "git", "tar"].map(|name| format!("{name}{round}"));
        shell(home, &format!("mkdir {ours} {restic} {git} {tar}"))?;
        Ok([
            warmed(home, "../.cas", &format!("cairn restore latest --to {ours}"))?,
            warmed(
                home,
                "../restic",
                &format!("restic -r ../restic restore latest --target {restic}; sync"),
            )?,
            warmed(home, "../git", &format!("{GIT} --work-tree={git} checkout-index -a; sync"))?,
            warmed(home, "../tree.tar.zst", &format!("zstd -dc ../tree.tar.zst | tar xf - -C {tar}; sync"))?,
        ])
    })?;
    assert_same(&home.work().join("tree"), &home.work().join("cairn1"))?;
    shell(home, "tar cf - tree | cat")?;
    let edited =
        files_below(&home.work().join("tree"))?.into_iter().rfind(|file| file.is_file()).unwrap_or_default();
    let edit = || fs::write(&edited, "edited\n");
    let [roll_back] = bench.contest(|| {
        edit().map_err(Into::into).and_then(|()| Ok([shell(home, "cairn restore latest --to tree")?]))
    })?;
    let [after_edit, git_after_edit] = bench.contest(|| {
        round += 1;
        fs::write(&edited, format!("edit {round}\n"))?;
        // So that the stat cache takes the file in, and is written to.
        std::thread::sleep(std::time::Duration::from_millis(2100));
        Ok([shell(home, save)?, shell(home, &commit)?])
    })?;
    let written = bytes_written_after_edit(home, &edited)?;
    let [ours_diff, git_diff] = diffs_of_two_saves(home, &edited, &commit)?;

    let named = |runs: &[Run]| {
        Vec::from_iter(["cairn", "restic", "git", "tar + zstd"].into_iter().zip(runs.iter().copied()))
    };
    report.ratio("first save", first[0], "restic", first[1], Some(0.2));
    report.ratio("first save", first[0], "git", first[2], None);
    report.ratio("first save", first[0], "tar + zstd", first[3], None);
    report.ratio("unchanged re-save", again, "git", git_again, Some(1.25));
    report.ratio("unchanged re-save", again, "restic", restic_again, Some(0.1));
    report.ratio("re-save after one edit", after_edit, "git", git_after_edit, Some(0.8));
    report.limit("all that it writes", Amount::Megabytes(written / 1e6), Amount::Megabytes(0.1));
    report.ratio(
        "diff of two stashes that differ by one file",
        ours_diff,
        "git diff-tree -r",
        git_diff,
        Some(2.0),
    );
    report.ratio("diff against the directory", diff, "git's re-save", git_again, Some(1.25));
    report.ratio(
        "restore into an empty directory",
        restores[0],
        "tar + zstd, and sync",
        restores[3],
        Some(0.7),
    );
    report.ratio("restore over one changed file", roll_back, "the re-save", again, Some(2.0));
    report.ratio(
        "store, with its stat cache",
        Amount::Megabytes(sizes[0]),
        "restic",
        Amount::Megabytes(sizes[1]),
        Some(0.85),
    );
    let memory =
        [first[0], again, diff, restores[0], roll_back].iter().map(|run| run.mebibytes).fold(0.0, f64::max);
    report.limit("peak memory of all these", Amount::Mebibytes(memory), Amount::Mebibytes(150.0));
    let groups = [
        ("First save", named(&first)),
        ("Unchanged re-save", named(&[again, restic_again, git_again])),
        ("Restore", named(&restores)),
    ];
    bench.chart.iter().try_for_each(|path| Ok(fs::write(path, chart(&groups))?))
}

/// As the kernel counts them. A shell's count takes in the children that it has waited for.
fn bytes_written_after_edit(home: &Home, edited: &Path) -> Result<f64> {
    fs::write(edited, "counted\n")?;
    shell(home, "sleep 2.1; cairn -q save tree; sed -n 's/^wchar: //p' /proc/$$/io > ../written")?;
    Ok(fs::read_to_string(home.path("written"))?.trim().parse()?)
}

fn diffs_of_two_saves(home: &Home, edited: &Path, commit: &str) -> Result<[Run; 2]> {
    const TIMES: usize = 101;
    for name in ["before", "after"] {
        fs::write(edited, name)?;
        shell(home, &format!("cairn save tree --name {name}; {commit}"))?;
    }
    let mut git = Command::new("git");
    git.args(["--git-dir=../git", "diff-tree", "-r", "HEAD~", "HEAD"]).current_dir(home.work());
    Ok([typical(TIMES, |_| home.run("diff before --stash after"))?, typical(TIMES, |_| output_of(&mut git))?])
}
