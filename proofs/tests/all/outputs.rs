//! What hooks do with the output of an agent's commands.

use std::{
    fs,
    process::Output,
    time::{Duration, Instant},
};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, items, output_of, text},
    logs::passing,
};
use serde_json::{Value, json};

use crate::{
    assert_holds, project, read,
    runs::{all_of, id_in},
};

const CAUSE: &str = "error: the ledger does not balance";
const OUTPUT: &str = "../claude-0/session/tasks/task.output";

fn log(half_bytes: usize) -> String {
    format!("{}{CAUSE}\n{}", passing(1, half_bytes), passing(2, half_bytes))
}

/// Returns its reply.
fn hook(home: &Home, client: &str, payload: &Value) -> Result<Value> {
    let output = home.start_hook(client, payload.to_string())?.wait_with_output()?;
    Ok(serde_json::from_slice(&output.stdout).unwrap_or_default())
}

/// A command whose end has these fields.
fn command(home: &Home, client: &str, line: &str, end: Value) -> Result<Value> {
    hook(home, client, &Event::Before(line).payload("one", &home.work()))?;
    let mut payload = Event::After(line).payload("one", &home.work());
    payload.as_object_mut().unwrap().extend(end.as_object().unwrap().clone());
    hook(home, client, &payload)
}

/// A hook gives up after a few seconds, which a debug build on a busy machine may need for megabytes.
fn in_time(attempt: impl Fn() -> Result<Value>) -> Result<Value> {
    for _ in 0..10 {
        let (began, reply) = (Instant::now(), attempt());
        if reply.as_ref().is_ok_and(|reply| !reply.is_null()) || began.elapsed() < Duration::from_secs(2) {
            return reply;
        }
    }
    attempt()
}

fn runs(home: &Home) -> Result<Vec<String>> {
    let row = |run: &Value| format!("{} {} {}", text(&run["command"]), run["status"], text(&run["step"]));
    Ok(items(&home.json("runs")?["runs"]).map(row).collect())
}

/// A project in which Claude Code has begun a turn.
fn session(settings: &str) -> Result<Home> {
    let home = project(settings, "echo 1 > app")?;
    home.write("../log", log(500_000))?;
    home.write("../print", "cat ~/log")?;
    home.write(
        "../start",
        json!({ "hook_event_name": "SessionStart", "session_id": "one", "cwd": home.work() }).to_string(),
    )?;
    home.write("../environment", "export OTHER=1")?;
    let mut start = home.command(["hook", "claude"]);
    start.env("CLAUDE_ENV_FILE", home.path("environment")).env("CLAUDE_PROJECT_DIR", home.work());
    output_of(start.stdin(fs::File::open(home.path("start"))?))?;
    home.hook("one", Event::Prompt("Test it"))?;
    Ok(home)
}

/// Runs a line as Claude Code does, and returns what it would then read.
fn shell(home: &Home, line: &str) -> Result<(Output, String)> {
    home.write(OUTPUT, "")?;
    let file = fs::File::options().append(true).open(home.work().join(OUTPUT))?;
    let script = format!(
        "source ../environment && eval '{}' < /dev/null && pwd -P >| ~/cwd",
        line.replace('\'', r#"'"'"'"#)
    );
    let output =
        home.isolated("bash").args(["-c", &script]).stdout(file.try_clone()?).stderr(file).output()?;
    Ok((output, read(home, OUTPUT).unwrap()))
}

/// The same for a line that fails, between its hooks.
fn failure(home: &Home, line: &str) -> Result<String> {
    home.hook("one", Event::Before(line))?;
    let (output, printed) = shell(home, line)?;
    assert_eq!(output.status.code(), Some(3), "{line}");
    let mut payload = Event::After(line).payload("one", &home.work());
    payload["hook_event_name"] = "PostToolUseFailure".into();
    payload["error"] = format!("Exit code 3\n{printed:.10000}").into();
    hook(home, "claude", &payload).map(|_| printed)
}

#[test]
fn the_shell_of_a_failure_leaves_a_digest_and_a_run_of_its_step() -> Result<()> {
    let home = session("")?;
    let line = "set -eux; echo 'it''s' > app; cd /; sh ~/print; exit 3";
    let digest = failure(&home, line)?;
    assert!(digest.len() <= 4096 && digest.ends_with("]\n"), "{digest}");
    assert_holds(&digest, CAUSE);
    assert!(String::from_utf8(all_of(&home, id_in(&digest)?)?)?.contains(&log(500_000)));
    assert_eq!(failure(&home, "./missing 2>/dev/null; echo short; exit 3")?, "short\n");
    assert_eq!(
        runs(&home)?,
        ["./missing 2>/dev/null; echo short; exit 3 3 @2".into(), format!("{line} 3 @2.1")]
    );
    assert_eq!(home.json("status")?["spared_bytes"], 10_000 - digest.len());
    assert_holds(home.run("status")?, "spared the agents");
    Ok(())
}

#[test]
fn the_shell_touches_nothing_that_was_asked_for_or_is_not_the_agents() -> Result<()> {
    let (home, whole) = (session("")?, log(500_000));
    assert!(failure(&home, "./missing 2>/dev/null; cat ../log; exit 3")? == whole);
    assert_eq!(failure(&home, "exec >../own; sh ~/print; exit 3")?, "");
    assert!(read(&home, "../own") == Some(whole.clone()));
    // A person's own command has no hook before it.
    assert!(shell(&home, "sh ~/print; exit 3")?.1 == whole);
    home.write(home.run("config path")?, "shorten_output = false")?;
    assert!(failure(&home, "sh ~/print; exit 3")? == whole);
    assert_eq!(runs(&home)?.len(), 2);
    home.shell(
        "sed -i.old 's| /[^ ]*cairn[^ /]* hook| /gone hook|' ../environment && grep -q /gone ../environment",
    )?;
    assert_eq!(failure(&home, "set -e; echo one; exit 3")?, "one\n");
    Ok(())
}

#[test]
fn a_run_from_a_sandbox_is_taken_into_the_store() -> Result<()> {
    let home = session("")?;
    let (spools, line) = (home.store().join("_cairn/spool"), "sh ~/print; exit 3");
    home.hook("one", Event::Before(line))?;
    home.write(&spools, "in the way")?;
    let digest = shell(&home, line)?.1;
    fs::remove_file(spools)?;
    let mut payload = Event::After(line).payload("one", &home.work());
    payload["error"] = format!("Exit code 3\n{digest}").into();
    hook(&home, "claude", &payload)?;
    assert_eq!(home.shell("ls -A")?, ".git\napp");
    assert!(all_of(&home, id_in(&digest)?)? == log(500_000).as_bytes());
    assert_eq!(runs(&home)?, [format!("{line} 3 @2")]);
    Ok(())
}

#[test]
fn what_passes_is_replaced_unless_it_is_there_to_be_read() -> Result<()> {
    let (home, long) = (session("")?, log(5000));
    let passed = |line, output: &str| {
        command(&home, "claude", line, json!({ "tool_response": { "stdout": output, "stderr": "kept" }}))
    };
    let result = &passed("npm install", &long)?["hookSpecificOutput"]["updatedToolOutput"];
    assert!(text(&result["stdout"]).len() <= 4096 && result["stderr"] == "kept", "{result}");
    assert!(all_of(&home, id_in(&text(&result["stdout"]))?)? == long.as_bytes());
    let json = json!(Vec::from_iter(long.lines())).to_string();
    for (line, output) in
        [("cat log", &long), ("make | tail -500", &long), ("./report", &json), ("mv app new", &String::new())]
    {
        assert_eq!(passed(line, output)?, Value::Null, "{line}");
    }
    passed("echo KEY=1 > ../.env; make", "")?;
    assert_eq!(
        runs(&home)?,
        ["echo … 0 @2", "./report 0 @2", "make | tail -500 null @2", "npm install 0 @2"]
    );
    Ok(())
}

#[test]
fn a_file_that_only_the_command_names_is_not_read() -> Result<()> {
    let home = session("")?;
    let said = format!(
        "Output too large to read at once (1 MB). Saved to: {}\n\n<shellId: 0 completed with exit code 1>",
        home.path("log").display()
    );
    assert_eq!(
        command(&home, "copilot", "./test", json!({ "toolResult": { "textResultForLlm": said }}))?,
        Value::Null
    );
    assert!(all_of(&home, "last-run")?.len() < 1000);
    Ok(())
}

#[test]
fn a_client_that_cannot_replace_is_given_the_id_and_what_it_cut_off() -> Result<()> {
    let home = session("")?;
    for (half_bytes, is_cut_off) in [(5000, false), (1_500_000, true)] {
        let content = format!("Output: {}\nExit Code: 2\nProcess Group PGID: 7", log(half_bytes));
        let end = json!({ "tool_response": { "llmContent": content }});
        let reply = in_time(|| command(&home, "gemini", "make", end.clone()))?;
        let note = text(&reply["hookSpecificOutput"]["additionalContext"]);
        assert!(
            note.starts_with("[cairn: exit 2") && note.contains(&format!(r#": "{CAUSE}""#)) == is_cut_off,
            "{note}"
        );
        assert!(all_of(&home, id_in(&note)?)? == log(half_bytes).as_bytes());
    }
    let output = json!({ "exitCode": 1, "output": log(5000) }).to_string();
    assert_holds(
        &command(&home, "cursor", "make", json!({ "tool_output": output }))?["additional_context"],
        "[cairn: exit 1",
    );
    Ok(())
}

#[test]
fn a_report_beside_something_to_read_is_left_whole_and_annotated() -> Result<()> {
    let (home, line) = (session("")?, "ls && sh ~/print; exit 3");
    home.hook("one", Event::Before(line))?;
    let printed = shell(&home, line)?.1;
    assert!(printed == format!("app\n{}", log(500_000)));
    let mut payload = Event::After(line).payload("one", &home.work());
    payload["error"] = format!("Exit code 3\n{printed:.5000}\n... [20000 characters truncated] ...\n").into();
    let note = text(&hook(&home, "claude", &payload)?["hookSpecificOutput"]["additionalContext"]);
    assert_holds(&note, CAUSE);
    assert!(all_of(&home, id_in(&note)?)? == printed.as_bytes());
    assert_eq!(runs(&home)?, [format!("{line} 3 @2")]);
    Ok(())
}

#[test]
fn two_shells_of_one_command_at_once_keep_a_run_each() -> Result<()> {
    let (home, line) = (session("")?, "sh ~/print; echo $$; exit 3");
    home.hook("one", Event::Before(line))?;
    let digests = [shell(&home, line)?.1, shell(&home, line)?.1];
    assert!(all_of(&home, id_in(&digests[0])?)? != all_of(&home, id_in(&digests[1])?)?);
    Ok(())
}

#[test]
fn a_pass_is_known_under_another_spelling_and_with_its_status_hidden() -> Result<()> {
    let home = session("")?;
    let ran = |line, output| command(&home, "claude", line, json!({ "tool_response": { "stdout": output }}));
    ran("timeout 60 pytest 2>&1 | tail -5", "== 94 passed in 0.2s ==\n")?;
    home.write("app", "2\n")?;
    for _ in 0..2 {
        ran("python -m pytest | tee ../log", "== 4 failed, 90 passed in 0.2s ==\n")?;
    }
    let connected = home.json("connect last-run")?;
    assert_eq!(
        (&connected["matches"][0]["hunk"], &connected["warning"]),
        (&json!(["- 1", "+ 2"]), &Value::Null)
    );
    ran("pytest other || true", "== 4 failed in 0.2s ==\n")?;
    assert_holds(&home.json("connect last-run")?["warning"], "No earlier run like");
    Ok(())
}
