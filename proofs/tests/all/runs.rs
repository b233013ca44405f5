//! `cairn run` around real processes.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, Output, Stdio},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use cairn_proofs::{
    client::{Home, files_below, items, noise, output_of, text},
    logs::passing,
};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde_json::json;

use crate::{assert_holds, has_part, home, read, turn, turns, without_upkeep};

fn script(home: &Home, script: &str) -> Command {
    let mut command = home.command(["run", "--", "sh", "-c", script]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into()
}

pub fn id_in(digest: &str) -> Result<&str> {
    let at = digest.rfind("run-").with_context(|| format!("no id is in {digest}"))?;
    Ok(&digest[at..at + 14])
}

pub fn all_of(home: &Home, id: &str) -> Result<Vec<u8>> {
    Ok(home.command(["cas", "get", id, "-"]).output()?.stdout)
}

/// Returns once the run has printed `line`.
fn start_until(home: &Home, command: &mut Command, line: &str) -> Result<Child> {
    let child = command.process_group(0).spawn()?;
    for _ in 0..2000 {
        if home.run("cas read last-run --tail 1").is_ok_and(|last| last.ends_with(line)) {
            return Ok(child);
        }
        thread::sleep(Duration::from_millis(10));
    }
    bail!("it never printed {line}")
}

#[test]
fn output_that_fits_and_the_status_and_the_input_pass_through() -> Result<()> {
    let home = home()?;
    let mut child = script(&home, r"cat; printf '\033[31m\377\r' >&2; exit 42").spawn()?;
    child.stdin.take().unwrap().write_all(b"typed")?;
    let output = child.wait_with_output()?;
    assert_eq!(
        (output.status.code(), &output.stdout[..], &output.stderr[..]),
        (Some(42), &b"typed"[..], &b"\x1b[31m\xff\r"[..])
    );
    let both = fs::File::create(home.work().join("both"))?;
    script(&home, "echo 1; echo 2 >&2; echo 3").stdout(both.try_clone()?).stderr(both).status()?;
    assert_eq!(read(&home, "both").as_deref(), Some("1\n2\n3\n"));
    assert_eq!(all_of(&home, "last-run")?, b"1\n2\n3\n");
    assert_eq!(home.command(["run", "no-such-program", "--json"]).output()?.status.code(), Some(127));
    Ok(())
}

#[test]
fn a_long_output_is_kept_to_the_byte_and_compared_with_the_last_that_passed() -> Result<()> {
    let (home, command) = (without_upkeep("")?, "cat log; test ! -e broken");
    home.run("checkpoint")?;
    home.write("log", passing(1, 1_000_000))?;
    let passed = printed(&script(&home, command).output()?);
    let failed = [passing(2, 50_000), "picked the slow resolver\n".into(), passing(3, 50_000)].concat();
    home.write("log", &failed)?;
    home.write("broken", "")?;
    let output = script(&home, command).output()?;
    let digest = printed(&output);
    assert!(digest.len() <= 4096 && output.status.code() == Some(1), "{output:?}");
    assert_holds(String::from_utf8(output.stderr)?, "this is a digest");
    assert_holds(&digest, "+picked the slow resolver\n");
    assert_holds(&digest, &format!("new since {} passed", id_in(&passed)?));
    let (id, mut client) = (id_in(&digest)?, home.serve(&[])?);
    for is_packed in [false, true] {
        assert!(all_of(&home, id)? == failed.as_bytes());
        assert_eq!(
            client.call("cas_read", json!({ "stash_id": id, "grep": "resolver", "count": true }))?["count"],
            1
        );
        assert_holds(home.run(&format!("digest {id} --against {}", id_in(&passed)?))?, "+picked the slow");
        assert_eq!(!crate::records(&home, "runs")?.is_empty(), is_packed);
        assert_eq!(home.json(&format!("info {id}"))?["custom"]["exit"], "exit 1");
        home.run("vacuum")?;
    }
    assert_eq!(home.json("list")?, json!([]));
    home.run("verify").map(drop)
}

#[test]
fn a_signal_reaches_the_command_and_a_kill_keeps_what_it_wrote() -> Result<()> {
    let home = home()?;
    let child = start_until(
        &home,
        &mut script(&home, "trap 'echo bye; exit 7' TERM; echo one; while :; do sleep 0.05; done"),
        "one",
    )?;
    assert_eq!(home.json("runs")?["runs"][0]["is_running"], true);
    assert_holds(home.refuse("tag last-run --add keep")?, "still running");
    kill_process(Pid::from_child(&child), Signal::TERM)?;
    let output = child.wait_with_output()?;
    assert_eq!((output.status.code(), printed(&output).as_str()), (Some(7), "one\nbye\n"));
    for (signal, line) in [(Signal::INT, "two"), (Signal::KILL, "three")] {
        let child = start_until(&home, &mut script(&home, &format!("printf {line}; exec sleep 100")), line)?;
        kill_process_group(Pid::from_child(&child), signal)?;
        assert_eq!(child.wait_with_output()?.status.signal(), Some(signal.as_raw()));
        assert_eq!(all_of(&home, "last-run")?, line.as_bytes());
    }
    assert_holds(home.run("runs")?, "cut off");
    Ok(())
}

#[test]
fn a_daemon_that_the_command_leaves_does_not_hold_it_up() -> Result<()> {
    let home = home()?;
    assert_eq!(printed(&script(&home, "sleep 30 & echo $! > pid; echo started").output()?), "started\n");
    output_of(Command::new("sh").args(["-c", "kill $(cat pid)"]).current_dir(home.work()))?;
    assert!(script(&home, "(while echo; do sleep 0.01; done) &").output()?.status.success());
    Ok(())
}

#[test]
fn a_daemon_lives_on_when_it_prints_again() -> Result<()> {
    let (home, daemon) =
        (home()?, "(until test -e go; do sleep 0.02; done; echo late; touch lived) & echo started");
    for is_to_file in [false, true] {
        let mut command = script(&home, daemon);
        if is_to_file {
            command.stdout(fs::File::create(home.work().join("out"))?);
        }
        assert!(command.output()?.status.success());
        home.shell("touch go; timeout 20 sh -c 'until test -e lived; do sleep 0.02; done' && rm go lived")?;
    }
    home.shell("timeout 20 sh -c 'until grep -q late out; do sleep 0.02; done'").map(drop)
}

#[test]
fn a_file_gets_all_of_the_output_and_a_failed_write_is_an_error() -> Result<()> {
    let (home, log) = (home()?, passing(1, 100_000));
    home.write("log", &log)?;
    let to = |path: &str| fs::File::create(home.work().join(path));
    let output = script(&home, "cat log; echo done >&2").stdout(to("copy")?).output()?;
    assert!(read(&home, "copy") == Some(log.clone()) && output.stderr == b"done\n", "{output:?}");
    let output = script(&home, "echo result; cat log >&2").stdout(to("copy")?).output()?;
    assert!(read(&home, "copy").as_deref() == Some("result\n") && output.stderr.len() <= 4096);
    assert_eq!(all_of(&home, id_in(&String::from_utf8(output.stderr)?)?)?.len(), log.len() + 7);
    home.write("claude-0/session/tasks/a.output", "")?;
    script(&home, "cat log").stdout(to("claude-0/session/tasks/a.output")?).output()?;
    assert_holds(read(&home, "claude-0/session/tasks/a.output").unwrap(), "[cairn: exit 0");
    for (command, status) in [("echo one", 1), ("cat log; exit 4", 4)] {
        let output = script(&home, command).stdout(fs::File::open(home.work().join("log"))?).output()?;
        assert!(
            output.status.code() == Some(status) && has_part(&output.stderr, "cannot write the output"),
            "{output:?}"
        );
    }
    Ok(())
}

#[test]
fn a_command_that_keeps_running_shows_its_first_lines_and_its_id() -> Result<()> {
    let home = home()?;
    let mut child = script(&home, "echo listening on 5173; read line; echo bye").spawn()?;
    let [mut first, mut notice] = [String::new(), String::new()];
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut first)?;
    BufReader::new(child.stderr.take().unwrap()).read_line(&mut notice)?;
    assert_eq!(all_of(&home, id_in(&notice)?)?, first.as_bytes());
    child.stdin.take().unwrap().write_all(b"\n")?;
    output.read_to_string(&mut first)?;
    assert_eq!((first.as_str(), child.wait()?.code()), ("listening on 5173\nbye\n", Some(0)));
    Ok(())
}

#[test]
fn names_that_end_with_nuls_are_lines() -> Result<()> {
    let home = home()?;
    for width in [4, 90] {
        let names = String::from_iter((0..3000).map(|number| format!("./{number:0width$}.rs\0")));
        home.write("names", &names)?;
        assert_holds(home.run("run -- cat names")?, "exit 0, 3000 lines");
        assert_holds(home.run("cas read last-run --grep 2999")?, "3000");
        assert!(all_of(&home, "last-run")? == names.as_bytes());
    }
    Ok(())
}

#[test]
fn a_store_that_cannot_be_written_changes_nothing_and_the_id_still_works() -> Result<()> {
    let (home, log) = (home()?, passing(1, 50_000));
    home.write("log", &log)?;
    home.run("checkpoint")?;
    home.write(home.store().join("_cairn/spool"), "in the way")?;
    let output = script(&home, "cat log; exit 3").output()?;
    fs::remove_file(home.store().join("_cairn/spool"))?;
    let digest = printed(&output);
    assert!(output.status.code() == Some(3) && !has_part(&output.stderr, "warning"), "{output:?}");
    // A sandbox has a temporary directory of its own.
    let outside = home.command(["cas", "get", id_in(&digest)?, "-"]).env("TMPDIR", "/").output()?;
    assert!(outside.stdout == log.as_bytes());
    let read =
        home.serve(&["--read-only"])?.call("cas_read", json!({ "stash_id": id_in(&digest)?, "tail": 1 }))?;
    assert_eq!(read["total_lines"], log.lines().count());
    home.write(home.run("config path")?, "stoer = 1")?;
    let output = script(&home, "cat log; exit 3").output()?;
    assert!(output.status.code() == Some(3) && printed(&output) == log);
    assert_holds(String::from_utf8(output.stderr)?, "unknown key");
    Ok(())
}

#[test]
fn runs_give_way_within_the_quota_and_take_no_checkpoint_or_stash_with_them() -> Result<()> {
    let home = without_upkeep("checkpoint_quota = '4 MB'")?;
    home.write("source", "one")?;
    turn(&home, "Edit", || home.write("source", "two"))?;
    for seed in 0..20 {
        fs::write(home.path("junk"), noise(seed, 400_000))?;
        assert_holds(home.run("run -- cat ../junk")?, "400000 bytes that are not text");
        if seed == 0 {
            home.run("tag last-run --add keep")?;
        }
    }
    let stored: u64 =
        files_below(&home.store())?.iter().map(|file| file.metadata().map_or(0, |it| it.len())).sum();
    assert!(stored < 4_000_000, "{stored}");
    assert_eq!(
        (home.json("runs")?["total"].clone(), turns(&home)?),
        (json!(2), vec!["agent Edit: modified source".into()])
    );
    home.run("restore latest --to ../kept")?;
    assert!(fs::read(home.path("kept/output.log"))? == noise(0, 400_000));
    assert_holds(
        printed(&script(&home, "yes | head -c 5000000").output()?),
        "only 4000000 of 5000000 bytes are kept",
    );
    output_of(home.command(["vacuum"]).env("CAIRN_CHECKPOINT_STEP_TTL", "1ms"))?;
    assert_eq!(home.json("runs")?["total"], 0);
    home.run("verify").map(drop)
}

#[test]
fn standard_input_is_saved_as_a_stash_of_this_project() -> Result<()> {
    let (home, log) = (home()?, passing(1, 3_000_000));
    fs::write(home.path("log"), &log)?;
    let save = |flags: &[&str]| {
        output_of(home.command(["save", "-"]).args(flags).stdin(fs::File::open(home.path("log"))?))
    };
    assert!(save(&["--name", "ci"])?.starts_with("ci_"));
    home.run("restore ci --to out")?;
    assert!(read(&home, "out/stdin") == Some(log));
    assert_holds(save(&["--ttl", "soon"]).unwrap_err(), "invalid time");
    assert_eq!(items(&home.json("list")?).count(), 1);
    assert_eq!(fs::read_dir(home.store().join("_cairn/spool"))?.count(), 0);
    Ok(())
}

#[test]
fn init_offers_two_lines_for_agents_and_takes_them_out_again() -> Result<()> {
    let home = home()?;
    home.write("AGENTS.md", "# Mine\r\n")?;
    assert_holds(home.run("init codex")?, "`cairn run -- COMMAND`");
    assert_eq!(read(&home, "AGENTS.md").as_deref(), Some("# Mine\r\n"));
    home.run("init codex --agents-md")?;
    assert_eq!(read(&home, "AGENTS.md").unwrap().matches("\r\n").count(), 3);
    assert!(!items(&home.json("init codex")?["notes"]).any(|note| text(note).contains("AGENTS.md")));
    home.run("init --remove")?;
    assert_eq!(read(&home, "AGENTS.md").as_deref(), Some("# Mine\r\n"));
    assert!(!home.run("init claude")?.contains("AGENTS.md"));
    home.write("CLAUDE.md", "# Own\n")?;
    home.run("init claude gemini --agents-md")?;
    for file in ["CLAUDE.md", "GEMINI.md"] {
        assert_holds(read(&home, file).unwrap(), "\n@./AGENTS.md\n");
    }
    home.run("init --remove")?;
    assert_eq!([read(&home, "CLAUDE.md"), read(&home, "GEMINI.md")], [Some("# Own\n".into()), None]);
    Ok(())
}
