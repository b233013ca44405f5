//! Pushing a large source tree to an S3 server, and pulling a little of it.

use anyhow::{Context, Result};

use super::{Bench, Report, report::Amount, shell, warmed};
use crate::client::{Home, noise};

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let (bucket, endpoint) = (
        bench.bucket.as_ref().context("give --bucket")?,
        std::env::var("AWS_ENDPOINT").context("set AWS_ENDPOINT")?,
    );
    bench.copy_source(home)?;
    shell(home, "cairn save tree; restic -r ../restic init; restic -r ../restic backup tree")?;
    let mut remote = String::new();
    let [push, copy] = bench.contest(|| {
        remote = format!("{bucket}/{}", fastrand::u64(..));
        let restic = format!("restic -r s3:{endpoint}/{}-restic", remote.trim_start_matches("s3://"));
        shell(home, &format!("{restic} init"))?;
        let copy = format!("RESTIC_FROM_PASSWORD=$RESTIC_PASSWORD {restic} copy --from-repo ../restic");
        Ok([
            warmed(home, "../.cas", &format!("cairn push {remote} --allow-secrets"))?,
            warmed(home, "../restic", &copy)?,
        ])
    })?;
    report.ratio("first push", push, "restic copy", copy, Some(1.0));
    home.write("tree/README", "edited\n")?;
    home.run("save tree")?;
    let uploaded =
        home.json(&format!("push {remote} --allow-secrets"))?["bytes"].as_f64().context("no bytes")? / 1e6;
    report.limit("sent by a push after one edit", Amount::Megabytes(uploaded), Amount::Megabytes(1.0));
    let whole = Amount::Megabytes(super::megabytes(&home.store().join("_cairn/packs"))?);

    home.write("small/file", noise(1, 1_000_000))?;
    home.run("save small --name small")?;
    home.run(&format!("push {remote} --stash small"))?;
    let read = on_loopback(|| home.run(&format!("pull {remote} --store ../other --stash small")))?;
    report.ratio(
        "all loopback traffic of pulling a 1 MB stash",
        Amount::Megabytes(read),
        "the remote",
        whole,
        Some(0.05),
    );
    Ok(())
}

/// The megabytes that crossed the loopback interface meanwhile, the server's own traffic included.
fn on_loopback<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let count = || {
        Ok::<f64, anyhow::Error>(
            std::fs::read_to_string("/sys/class/net/lo/statistics/rx_bytes")?.trim().parse()?,
        )
    };
    let before = count()?;
    work()?;
    Ok((count()? - before) / 1e6)
}
