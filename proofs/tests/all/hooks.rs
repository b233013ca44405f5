//! What a hook makes of each payload, and that nothing it meets gets in the agent's way.

use std::{
    fs::{self, File},
    os::unix::fs::symlink,
    process::Stdio,
    thread,
    time::Duration,
};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, assert_silent, files_below, items, output_of, text},
    repositories::git,
};
use serde_json::{Value, json};

use crate::{assert_holds, home, read, turn, turns};

fn send(home: &Home, line: &str, mut payload: Value) -> Result<()> {
    payload["cwd"] = json!(home.work());
    assert_silent(home.start_hook(line, payload.to_string())?)
}

fn causes(home: &Home) -> Result<Vec<String>> {
    Ok(items(&home.json("timeline")?["gaps"]).map(|gap| text(&gap["cause"])).collect())
}

#[test]
fn what_changes_after_a_turn_that_reported_no_end_is_the_persons() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("first"))?;
    home.write("a", "agent")?;
    home.hook("one", Event::Edit("a"))?;
    home.write("b", "person")?;
    send(&home, "claude", json!({ "hook_event_name": "SessionEnd", "session_id": "one" }))?;
    turn(&home, "second", || home.write("c", "agent"))?;
    assert_eq!(turns(&home)?, ["agent second: added c", "outside : added b", "agent first: added a"]);
    Ok(())
}

#[test]
fn a_tool_that_names_its_files_is_taken_at_its_word_until_the_next_walk() -> Result<()> {
    let home = home()?;
    home.write(".gitignore", "out/\n")?;
    home.write("real", "old")?;
    symlink("real", home.work().join("link"))?;
    home.hook("one", Event::Prompt("edit"))?;
    for path in ["link", "new/deep/file", "out/file", "unnamed", "moved"] {
        home.write(path, path)?;
    }
    ["link", "new/deep/file", "out/file"].iter().try_for_each(|path| home.hook("one", Event::Edit(path)))?;
    let patch = "*** Begin Patch\r\n*** Update File: gone\r\n*** Move to: moved\r\n*** End Patch";
    send(
        &home,
        "codex",
        json!({ "hook_event_name": "PostToolUse", "session_id": "one", "tool_name": "apply_patch", "tool_input": { "command": patch } }),
    )?;
    assert_eq!(turns(&home)?, ["agent edit: added moved added new/deep/file added out/file modified real"]);
    home.hook("one", Event::Stop)?;
    assert_eq!(turns(&home)?[0], "outside : added unnamed");
    let steps = Vec::from_iter(
        items(&home.json("timeline --steps")?["turns"][1]["step_list"])
            .map(|step| text(&step["changes"][0]["path"])),
    );
    assert_eq!(steps, ["real", "new/deep/file", "out/file", "moved"]);
    Ok(())
}

#[test]
fn hooks_that_fire_twice_or_at_once_leave_one_checkpoint() -> Result<()> {
    let home = home()?;
    let at_once = |event: Event| {
        let hooks = (0..4).map(|_| home.start_hook("claude", event.payload("one", &home.work()).to_string()));
        hooks.collect::<Result<Vec<_>>>()?.into_iter().try_for_each(assert_silent)
    };
    at_once(Event::Prompt("once"))?;
    home.write("a", "x")?;
    at_once(Event::Shell)?;
    at_once(Event::Stop)?;
    assert_eq!(
        (turns(&home)?, &home.json("timeline")?["turns"][0]["steps"]),
        (vec!["agent once: added a".into()], &json!(1))
    );
    let packs = files_below(&home.store().join("_cairn/packs"))?;
    turn(&home, "idle", || Ok(()))?;
    assert_eq!(files_below(&home.store().join("_cairn/packs"))?, packs);
    Ok(())
}

#[test]
fn each_step_goes_to_the_conversation_that_reported_it_and_a_subagents_to_its_parent() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("first"))?;
    home.hook("two", Event::Prompt("second"))?;
    let child = |fields: Value| {
        let mut payload = json!({ "sessionId": "child", "parentAgentId": "one" });
        fields.as_object().into_iter().flatten().for_each(|(name, value)| payload[name] = value.clone());
        send(&home, "copilot", payload)
    };
    child(json!({ "prompt": "a task" }))?;
    child(json!({ "toolName": "bash", "toolArgs": { "command": "touch a" } }))?;
    home.write("a", "x")?;
    child(json!({ "toolName": "bash", "toolArgs": { "command": "touch a" }, "toolResult": {} }))?;
    child(json!({ "stopReason": "end_turn" }))?;
    for (conversation, path) in [("two", "b"), ("one", "c")] {
        home.hook(conversation, Event::BEFORE_SHELL)?;
        home.write(path, path)?;
        home.hook(conversation, Event::Shell)?;
    }
    assert_eq!(turns(&home)?, ["agent second: added b", "agent first: added a added c"]);
    home.run("undo 1")?;
    assert_eq!(["a", "b", "c"].map(|path| read(&home, path).is_some()), [false, true, false]);
    Ok(())
}

#[test]
fn a_label_is_short_hides_secrets_and_never_drives_a_terminal() -> Result<()> {
    let home = home()?;
    let prompt = format!("\u{1b}[2J use ghp_{} and\n{}", "a1".repeat(18), "é".repeat(300));
    turn(&home, &prompt, || home.write("a", "x"))?;
    let label = text(&home.json("timeline")?["turns"][0]["label"]);
    assert!(label.starts_with("\u{1b}[2J use [secret] and\né") && label.chars().count() == 200, "{label}");
    assert!(!home.run("timeline")?.contains('\u{1b}'));
    Ok(())
}

#[test]
fn garbage_bad_flags_and_a_bad_configuration_are_silent_and_show_as_gaps() -> Result<()> {
    let home = home()?;
    turn(&home, "kept", || home.write("a", "x"))?;
    let deep = "[".repeat(100_000);
    for garbage in [&b""[..], b"\xff\0\x01", b"[1]", b"{}", b"{\"cwd\":", deep.as_bytes()] {
        assert_silent(home.start_hook("claude", garbage)?)?;
    }
    let config = home.run("config path")?;
    home.write(&config, "no such = [")?;
    home.hook("one", Event::Prompt("lost"))?;
    fs::remove_file(config)?;
    home.write("b", "x")?;
    assert_silent(home.start_hook(
        "nobody --no-such-flag",
        format!("\u{feff}{}\r\n", Event::Shell.payload("one", &home.work())),
    )?)?;
    assert_eq!(causes(&home)?, ["bad_configuration", "bad_payload"]);
    assert_eq!(turns(&home)?, ["agent : added b [start_not_captured]", "agent kept: added a"]);
    assert_holds(home.run("timeline")?, "(6 times): the hook was sent something that it could not read");
    assert_holds(home.run("doctor")?, "configuration had an error");
    Ok(())
}

#[test]
fn a_hook_does_not_wait_for_a_pipe_that_stays_open() -> Result<()> {
    let home = home()?;
    home.run("checkpoint")?;
    let mut hook = home.command(["hook", "claude"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let _open = hook.stdin.take();
    assert_silent(hook)?;
    assert_eq!(causes(&home)?, ["bad_payload"]);
    Ok(())
}

#[test]
fn a_hook_that_meets_a_locked_store_returns_and_its_work_goes_on() -> Result<()> {
    let home = home()?;
    turn(&home, "kept", || home.write("a", "x"))?;
    let lock = File::open(home.store().join("_cairn/locks/store"))?;
    lock.lock()?;
    home.hook("one", Event::Prompt("late"))?;
    home.write("b", "x")?;
    thread::sleep(Duration::from_millis(200));
    drop(lock);
    home.hook("one", Event::Shell)?;
    assert_eq!(causes(&home)?, ["late"]);
    assert_eq!(
        turns(&home)?,
        ["agent late: added b [uncertain] [start_not_captured]", "agent kept: added a"]
    );
    Ok(())
}

#[test]
fn a_hook_that_hands_its_work_over_never_looks_like_one_that_has_failed() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("slow"))?;
    let lock = File::open(home.store().join("_cairn/locks/store"))?;
    lock.lock()?;
    let hook = home.start_hook("claude", Event::Shell.payload("one", &home.work()).to_string())?;
    let attempts = || -> Result<Vec<_>> {
        let entries = fs::read_dir(home.store().join("_cairn/attempts"))?;
        Ok(entries.flatten().map(|entry| entry.path()).collect())
    };
    while attempts()?.len() < 2 {
        if let [first] = &attempts()?[..] {
            let is_alive = File::open(first)?.try_lock_shared().is_err();
            assert!(is_alive || attempts()?.len() == 2);
        }
        thread::sleep(Duration::from_millis(1));
    }
    drop(lock);
    assert_silent(hook)
}

#[test]
fn a_hook_that_may_not_write_shows_as_a_gap() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("struck"))?;
    home.write("a", "x")?;
    fs::write(home.path("payload"), Event::Shell.payload("one", &home.work()).to_string())?;
    let cairn = home.command([""; 0]);
    let mut shell = home.isolated("sh");
    shell.args(["-c", "ulimit -c 0; ulimit -f 0; exec $0 hook claude <../payload"]).arg(cairn.get_program());
    assert_silent(shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?)?;
    assert_eq!(causes(&home)?, ["failed"]);
    home.hook("one", Event::Stop)?;
    assert_eq!(
        (causes(&home)?, turns(&home)?),
        (vec!["failed".into()], vec!["agent struck: added a [uncertain] [missed]".into()])
    );
    Ok(())
}

#[test]
fn a_hook_that_is_killed_shows_as_a_gap() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("struck"))?;
    let lock = File::open(home.store().join("_cairn/locks/store"))?;
    lock.lock()?;
    let mut hook = home.start_hook("claude", Event::Shell.payload("one", &home.work()).to_string())?;
    while files_below(&home.store().join("_cairn/attempts"))?.is_empty() {
        thread::sleep(Duration::from_millis(1));
    }
    hook.kill()?;
    hook.wait()?;
    drop(lock);
    assert_eq!(causes(&home)?, ["unfinished"]);
    Ok(())
}

#[test]
fn an_end_with_no_start_began_at_its_conversations_last_event() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("long"))?;
    home.write("a", "a")?;
    home.hook("two", Event::Prompt("question"))?;
    assert_eq!(turns(&home)?, ["outside : added a"]);
    home.hook("one", Event::After("touch a"))?;
    assert_eq!(turns(&home)?, ["agent long: added a"]);
    Ok(())
}

#[test]
fn a_huge_payload_takes_little_memory() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("ask a server"))?;
    let rows = vec![r#"{"a":1}"#; 2_500_000].join(",");
    let rest = Event::After("touch a").payload("one", &home.work()).to_string();
    fs::write(home.path("payload"), format!(r#"{{"tool_response":[{rows}],{}"#, &rest[1..]))?;
    home.write("a", "x")?;
    let (mut shell, cairn) = (home.isolated("sh"), home.command([""; 0]));
    // A limit on data counts each thread's whole stack, so it is looser than one on what is used.
    output_of(
        shell.args(["-c", "ulimit -d 200000; exec $0 hook claude <../payload"]).arg(cairn.get_program()),
    )?;
    home.run("checkpoint")?;
    assert_holds(&turns(&home)?[0], "agent ask a server: added a");
    Ok(())
}

#[test]
fn a_home_directory_is_no_project() -> Result<()> {
    let home = home()?;
    git::run(&home, &home.path(""), "init -q")?;
    assert_silent(
        home.start_hook("claude", Event::Prompt("no").payload("one", &home.path("")).to_string())?,
    )?;
    assert!(!home.store().exists());
    assert_holds(output_of(home.command(["doctor"]).current_dir(home.path("")))?, "a home directory");
    // Its repository of dotfiles does not swallow the projects below it.
    turn(&home, "yes", || home.write("a", "x"))?;
    assert_eq!(turns(&home)?, ["agent yes: added a"]);
    Ok(())
}

#[test]
fn claude_stays_with_its_project_when_its_directory_moves() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("wander"))?;
    home.write("a", "x")?;
    fs::create_dir(home.path("elsewhere"))?;
    fs::write(
        home.path("payload"),
        Event::After("touch ../work/a").payload("one", &home.path("elsewhere")).to_string(),
    )?;
    output_of(
        home.command(["hook", "claude"])
            .env("CLAUDE_PROJECT_DIR", home.work())
            .stdin(File::open(home.path("payload"))?),
    )?;
    assert_eq!(turns(&home)?, ["agent wander: added a"]);
    Ok(())
}
