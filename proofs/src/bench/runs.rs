//! Digests and runs of a gibibyte, and what Claude Code's shell is given to do.

use std::{fs::File, io::Write, path::Path};

use anyhow::Result;

use super::{Bench, Report, medians, report::Amount, shell, timed, warmed};
use crate::{
    client::{Event, Home, files_below, output_of},
    logs::passing,
};

const MIB: usize = 1 << 20;
/// `cat` would have the kernel copy or share the file, and so print nothing itself.
const PRINT: &str = "dd if=log bs=128K status=none";
const FAILURE: &str = "thread 'ledger::balances' panicked at src/ledger.rs:88:9:";

/// The trap that a session's start gives each shell, beside a shell without it.
fn trap(home: &Home, report: &mut Report) -> Result<()> {
    const OUTPUT: &str = "claude/tasks/one.output";
    home.write("../trapped/log", passing(1, MIB))?;
    home.write("../trapped/fail", "cat log; exit 1")?;
    home.write("../start", r#"{"hook_event_name":"SessionStart"}"#)?;
    home.write("../none", "")?;
    home.write(home.path(OUTPUT), "")?;
    let (top, mut start) = (home.path("trapped"), home.command(["hook", "claude"]));
    start.env("CLAUDE_ENV_FILE", home.path("trap")).env("CLAUDE_PROJECT_DIR", &top).current_dir(&top);
    output_of(start.stdin(File::open(home.path("start"))?))?;
    for (name, line) in [("a shell that passes", "true"), ("a shell that fails after 1 MiB", "sh fail")] {
        let time = |environment: &str| {
            let (mut bash, script) =
                (home.isolated("bash"), format!("source ~/{environment} && eval '{line}'"));
            bash.args(["-c", &script]).current_dir(&top).stdout(File::create(home.path(OUTPUT))?);
            timed(|| Ok(bash.status()?))
        };
        let [bare, trapped] = medians(21, || {
            home.start_hook("claude", Event::Before(line).payload("bench", &top).to_string())?.wait()?;
            let times = [time("none")?, time("trap")?];
            home.start_hook("claude", Event::After(line).payload("bench", &top).to_string())?.wait()?;
            Ok(times)
        })?;
        report.ratio(name, trapped, "without cairn", bare, None);
    }
    shell(home, &format!("grep -F '[cairn: exit 1' ../{OUTPUT}")).map(drop)
}

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    trap(home, report)?;
    let mut file = File::create(home.work().join("log"))?;
    for seed in 0..1024 {
        file.write_all(passing(seed, MIB).as_bytes())?;
        if seed == 512 {
            writeln!(file, "{FAILURE}")?;
        }
    }
    let [digest, search] = bench.contest(|| {
        Ok([
            warmed(home, "log", "cairn digest log > digest")?,
            warmed(home, "log", "rg -ci 'error|fail' log")?,
        ])
    })?;
    report.ratio("digest of a 1 GiB log", digest, "rg -ci", search, Some(3.0));
    report.limit("its memory", Amount::Mebibytes(digest.mebibytes), Amount::Mebibytes(100.0));
    let [run, packing, redirect] = bench.contest(|| {
        shell(home, "rm -rf ../.cas copy")?;
        Ok([
            warmed(home, "log", &format!("cairn run -- {PRINT} 2>&1 | cat > printed"))?,
            shell(
                home,
                "timeout 300 sh -c 'while test -n \"$(ls ../.cas/_cairn/spool)\"; do sleep 0.1; done'",
            )?,
            warmed(home, "log", &format!("{PRINT} > copy && sync"))?,
        ])
    })?;
    shell(
        home,
        &format!(
            "grep -F \"{FAILURE}\" digest; grep -F \"{FAILURE}\" printed; cairn cas get last-run - | cmp - log"
        ),
    )?;
    report.ratio("`run` of a command that prints it", run, "> file && sync", redirect, Some(1.3));
    report.figure("packing it, afterwards and in the background", packing.into());
    bench.logs.as_ref().map_or(Ok(()), |logs| real_logs(bench, home, logs, report))
}

fn real_logs(bench: &Bench, home: &Home, logs: &Path, report: &mut Report) -> Result<()> {
    let mut files = files_below(logs)?;
    files.sort();
    let all = files.iter().map(std::fs::read).collect::<Result<Vec<_>, _>>()?.concat();
    home.write("log", all.repeat(1_000_000_000 / all.len().max(1)))?;
    let [digest, search] = bench.contest(|| {
        Ok([warmed(home, "log", "cairn digest log")?, warmed(home, "log", "rg -ci 'error|fail' log")?])
    })?;
    report.ratio("digest of real logs, repeated to 1 GB", digest, "rg -ci", search, Some(2.5));
    Ok(())
}
