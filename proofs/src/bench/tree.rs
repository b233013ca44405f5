//! Saving, comparing and restoring a large source tree.

use std::fs;

use anyhow::Result;

use super::{
    Bench, Report, Run, megabytes,
    report::{Amount, chart},
    shell, warmed,
};
use crate::client::{Home, assert_same, files_below};

const GIT: &str = "git --git-dir=../git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 -c maintenance.auto=false";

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
            warmed(home, "../restic", &format!("restic -r ../restic restore latest --target {restic}"))?,
            warmed(home, "../git", &format!("{GIT} --work-tree={git} checkout-index -a"))?,
            warmed(home, "../tree.tar.zst", &format!("zstd -dc ../tree.tar.zst | tar xf - -C {tar}"))?,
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
    let outside_cache =
        || Ok::<_, anyhow::Error>(megabytes(&home.store())? - megabytes(&home.store().join("_cairn/cache"))?);
    let before = outside_cache()?;
    fs::write(&edited, "edited again\n")?;
    shell(home, save)?;

    let named = |runs: &[Run]| {
        Vec::from_iter(["cairn", "restic", "git", "tar + zstd"].into_iter().zip(runs.iter().copied()))
    };
    let (fastest, peer) = named(&restores)
        .into_iter()
        .skip(1)
        .min_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds))
        .unwrap_or_default();
    report.ratio("first save", first[0], "restic", first[1], Some(0.25));
    report.ratio("first save", first[0], "git", first[2], None);
    report.ratio("first save", first[0], "tar + zstd", first[3], None);
    report.ratio("unchanged re-save", again, "git", git_again, Some(1.25));
    report.ratio("unchanged re-save", again, "restic", restic_again, Some(0.1));
    report.ratio("diff against the directory", diff, "git's re-save", git_again, Some(1.25));
    report.ratio("restore into an empty directory", restores[0], fastest, peer, Some(1.0));
    report.ratio("restore over one changed file", roll_back, "the re-save", again, Some(2.0));
    report.ratio(
        "store, with its stat cache",
        Amount::Megabytes(sizes[0]),
        "restic",
        Amount::Megabytes(sizes[1]),
        Some(0.85),
    );
    report.limit(
        "added by a save after one edit",
        Amount::Megabytes(outside_cache()? - before),
        Amount::Megabytes(1.0),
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
