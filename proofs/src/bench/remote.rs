//! An encrypted remote of 10,000 stashes, on an S3 server that is 50 ms away.

use std::sync::Arc;

use anyhow::{Context, Result};
use cairn::internal::{Disk, SimulatedDisk, WithRemotes};
use cairn_core::{effect::Base, internal::RemoteAccess};
use serde_json::json;

use super::{
    Bench, Report, Run, large::write_log, median, report::Amount, shell, slow_link::SlowLink, warmed,
};
use crate::{client::Home, logs, rig::at};

const STASHES: u64 = 10_000;
/// A push merges the index every so often, which this many rounds average out.
const ROUNDS: u64 = 16;

struct Setting<'a> {
    home: &'a Home,
    link: SlowLink,
    prefix: String,
}

impl Setting<'_> {
    fn variables(&self) -> String {
        let remotes = ["few", "many", "rest"].map(|name| format!("{name}={}/{name}", self.prefix)).join(",");
        format!("export CAIRN_REMOTES={remotes} CAIRN_REMOTE_KEY='a key that is long enough'")
    }

    /// Without the delay.
    fn prepare(&self, line: &str) -> Result<Run> {
        shell(self.home, &format!("{}; {line}", self.variables()))
    }

    fn far(&self, line: &str) -> String {
        format!("{}; export AWS_ENDPOINT={}; {line}", self.variables(), self.link.url)
    }

    /// With the requests, and the bytes that it fetched.
    fn measure(&self, line: &str) -> Result<(Run, (usize, usize))> {
        self.link.take();
        Ok((shell(self.home, &self.far(line))?, self.link.take()))
    }

    /// What a failed run leaves: a log of its own, and a file that it shares with a hundred others.
    fn write_evidence(&self, number: u64) -> Result<()> {
        self.home.write("evidence/test.log", logs::passing(number, 20_000))?;
        self.home.write("evidence/environment", logs::passing(STASHES * 2 + number / 100, 5_000))
    }

    fn megabytes(&self, remote: &str) -> Result<Amount> {
        let access = RemoteAccess {
            name: remote.into(),
            address: format!("{}/{remote}", self.prefix),
            base: Base::Remote,
        };
        let disk = WithRemotes::new(Arc::new(SimulatedDisk::default()), &[access]);
        let mut bytes = 0;
        for listing in disk.list(&["", "index", "packs"].map(|directory| at(Base::Remote, directory))) {
            bytes += listing?.iter().map(|(_, stat)| stat.stamp.size).sum::<u64>();
        }
        Ok(Amount::Megabytes(bytes as f64 / 1e6))
    }
}

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let link = SlowLink::to(&std::env::var("AWS_ENDPOINT").context("set AWS_ENDPOINT")?)?;
    let prefix = format!("{}/{}", bench.bucket.as_ref().context("give --bucket")?, fastrand::u64(..));
    let (setting, mut client) = (Setting { home, link, prefix }, home.serve(&[])?);
    for number in 0..STASHES {
        setting.write_evidence(number)?;
        let tags = [["even", "odd"][number as usize % 2], if number < 10 { "first" } else { "later" }];
        client.call(
            "fcheap_save",
            json!({ "path": "evidence", "name": format!("build-{number}"), "tags": tags }),
        )?;
    }
    setting.prepare("cairn push few --encrypt --tag first; cairn push many --encrypt")?;
    small_commands(&setting, report)?;

    write_log(home)?;
    setting.prepare(
        "cairn save log --name log --tag extra --store ../large; cairn push many --store ../large; rm log",
    )?;
    let (_, (_, fetched)) = setting.measure("cairn cas read --stash many:log --tail 100 --store ../new")?;
    let fetched = Amount::Megabytes(fetched as f64 / 1e6);
    report.limit("fetched by a new store for the tail of a 1 GiB log", fetched, Amount::Megabytes(3.0));

    first_push(bench, &setting, report)?;

    setting.prepare("cairn drop --remote many --tag odd --force; cairn push rest --encrypt --tag even")?;
    report.figure("vacuum after dropping half", setting.measure("cairn vacuum --remote many")?.0.into());
    report.ratio(
        "the remote then",
        setting.megabytes("many")?,
        "a fresh push of the rest",
        setting.megabytes("rest")?,
        Some(1.15),
    );
    Ok(())
}

fn small_commands(setting: &Setting, report: &mut Report) -> Result<()> {
    const WORK: [&str; 2] = ["a small push", "the first page of the list"];
    let (mut seconds, mut requests) = ([[(); 2]; 2].map(|work| work.map(|()| Vec::new())), [[0; 2]; 2]);
    for round in 0..=ROUNDS {
        setting.write_evidence(STASHES + round)?;
        for (size, remote) in ["many", "few"].into_iter().enumerate() {
            setting.prepare(&format!("cairn save evidence --tag extra --store ../{remote}"))?;
            for (work, line) in
                [format!("push {remote}"), format!("list {remote}: --limit 20")].iter().enumerate()
            {
                let (run, (count, _)) = setting.measure(&format!("cairn {line} --store ../{remote}"))?;
                // The first round warms the cache.
                if round > 0 {
                    seconds[work][size].push(run.seconds);
                    requests[work][size] += count;
                }
            }
        }
    }
    for ((work, seconds), requests) in WORK.iter().zip(seconds).zip(requests) {
        let ([many, few], requests) =
            (seconds.map(|seconds| Amount::Seconds(median(seconds))), requests.map(Amount::Count));
        report.ratio(work, many, "with 10 stashes", few, Some(2.0));
        report.ratio(
            &format!("the requests of {ROUNDS} of them"),
            requests[0],
            "with 10 stashes",
            requests[1],
            Some(2.0),
        );
    }
    Ok(())
}

fn first_push(bench: &Bench, setting: &Setting, report: &mut Report) -> Result<()> {
    let home = setting.home;
    bench.copy_source(home)?;
    shell(home, "restic -r ../restic init; restic -r ../restic backup tree")?;
    let [push, copy] = bench.contest(|| {
        let restic = format!(
            "restic -r s3:{}/{}-restic{}",
            setting.link.url,
            setting.prefix.trim_start_matches("s3://"),
            fastrand::u32(..)
        );
        setting.prepare(&format!("{restic} init; cairn save tree --tag extra --store ../linux"))?;
        let copy = format!("RESTIC_FROM_PASSWORD=$RESTIC_PASSWORD {restic} copy --from-repo ../restic");
        let push = setting.far("cairn push many --encrypt --allow-secrets --store ../linux");
        let runs = [warmed(home, "../linux", &push)?, warmed(home, "../restic", &copy)?];
        setting.prepare("cairn drop --remote many --tag extra --force; cairn vacuum --remote many")?;
        Ok(runs)
    })?;
    report.ratio("first push of the Linux source", push, "restic copy", copy, Some(0.4));
    Ok(())
}
