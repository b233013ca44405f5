//! Hooks that have a watcher, beside jj with Watchman, and on a tree ten times as large. It needs both programs.

use std::{fs, thread, time::Duration};

use anyhow::{Context, Result, ensure};

use super::{
    Bench, Report,
    checkpoints::{Project, SAMPLES, rest},
    git::check_out,
    medians,
    report::Amount,
    shell, timed,
};
use crate::{
    client::{Event, Home, output_of},
    watched::watcher_of,
};

const GIANT_FILES: usize = 800_000;

/// The first hooks start the watcher.
fn watched<'a>(home: &'a Home, name: &str) -> Result<Project<'a>> {
    let mut project = Project::without_shadow(home, name)?;
    project.hook(Event::Prompt("Edit some files"))?;
    for _ in 0..6 {
        project.run_command()?;
        rest();
    }
    ensure!(watcher_of(&project.top).is_some(), "no hook has started a watcher");
    Ok(project)
}

/// The peak of its memory, and the clock ticks for which it has run.
fn usage(project: &Project) -> Result<(Amount, usize)> {
    let process =
        format!("/proc/{}", watcher_of(&project.top).context("the watcher has ended")?.as_raw_pid());
    let (status, stat) =
        (fs::read_to_string(format!("{process}/status"))?, fs::read_to_string(format!("{process}/stat"))?);
    let peak =
        status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next()).context("no peak")?;
    let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<usize>).sum::<Result<_, _>>()?;
    Ok((Amount::Mebibytes(peak.parse::<f64>()? / 1024.0), ticks))
}

pub fn beside_watchman(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    check_out(bench, home)?;
    let (top, socket) = (home.work().join("tree"), home.path("watchman"));
    let mut server = home.isolated("watchman");
    server
        .args(["--foreground", "--no-save-state", "--logfile=/dev/null", "--pidfile"])
        .arg(home.path("watchman.pid"));
    let mut server = server.arg("--sockname").arg(&socket).spawn().context("cannot start watchman")?;
    let jj = |line: &str| {
        let mut command = home.isolated("jj");
        command.args(["--config=fsmonitor.backend=watchman", "--config=snapshot.max-new-file-size=0"]);
        output_of(command.args(line.split(' ')).env("WATCHMAN_SOCK", &socket).current_dir(&top))
    };
    let mut compare = || {
        let mut project = watched(home, "tree")?;
        let [ours] = medians(SAMPLES, || Ok([project.run_command()?]))?;
        // jj comes second, since it rewrites git's index, which a hook would then have to read.
        // Without `new`, its status would list every file as added.
        ["git init --colocate", "new", "status"].into_iter().try_for_each(|line| jj(line).map(drop))?;
        let [peers] = medians(SAMPLES, || {
            shell(home, "echo >> tree/Makefile")?;
            Ok([timed(|| jj("status"))?])
        })?;
        ensure!(jj("debug watchman status")?.contains("working correctly"), "jj has not used Watchman");
        report.ratio(
            "the hooks around a shell command",
            ours,
            "`jj status` with Watchman",
            peers,
            Some(0.25),
        );
        let (memory, ticks) = usage(&project)?;
        report.limit("the watcher's memory", memory, Amount::Mebibytes(40.0));
        thread::sleep(Duration::from_secs(20));
        report.limit(
            "its clock ticks in 20 idle seconds",
            Amount::Count(usage(&project)?.1 - ticks),
            Amount::Count(0),
        );
        Ok(())
    };
    let compared = compare();
    server.kill()?;
    server.wait()?;
    compared
}

pub fn giant(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let source_home = &Home::new(&bench.cairn)?;
    check_out(bench, source_home)?;
    for file in 0..GIANT_FILES {
        home.write(
            format!("giant/{}/{}/{file}.c", file / 2000, file / 16 % 125),
            format!("{file}\n").repeat(20),
        )?;
    }
    // Git's objects are no concern of a hook's, and would take minutes to write.
    shell(home, "cd giant; git init -q; git add --intent-to-add -A; sleep 3")?;
    let (mut giant, mut source) = (watched(home, "giant")?, watched(source_home, "tree")?);
    let [ours, sources] = medians(3 * SAMPLES, || Ok([giant.run_command()?, source.run_command()?]))?;
    ensure!(
        giant.timeline()?["turns"][0]["steps"].as_u64() >= Some(3 * SAMPLES as u64),
        "some hook took no checkpoint"
    );
    report.ratio(
        "the hooks around a shell command, with 800,000 files",
        ours,
        "the source",
        sources,
        Some(1.5),
    );
    report.figure("its watcher's memory", usage(&giant)?.0);
    Ok(())
}
