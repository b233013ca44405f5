//! Whose change it was, as the real hooks and commands have it. The simulator tries the rules that turn on time.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, thread, time::Duration};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, assert_silent, items, output_of, text},
    repositories::git,
};
use serde_json::{Value, json};

use crate::{assert_holds, home, read, turn, turns, undo_in_part};

/// Claude Code's hook for the conversation "one", in `directory`, with more fields.
fn send_in(home: &Home, directory: &Path, event: Event, fields: Value) -> Result<()> {
    let mut payload = event.payload("one", directory);
    fields.as_object().into_iter().flatten().for_each(|(name, value)| payload[name] = value.clone());
    fs::write(home.path("payload"), payload.to_string())?;
    let mut hook = home.command(["hook", "claude"]);
    output_of(hook.env("CLAUDE_PROJECT_DIR", home.work()).stdin(fs::File::open(home.path("payload"))?))
        .map(drop)
}

fn send(home: &Home, event: Event, fields: Value) -> Result<()> {
    send_in(home, &home.work(), event, fields)
}

fn repository(files: &[(&str, &str)]) -> Result<Home> {
    let home = home()?;
    files.iter().try_for_each(|(path, content)| home.write(path, content))?;
    for line in ["init -q", "add -A", "commit -qm first --allow-empty"] {
        git::run(&home, &home.work(), line)?;
    }
    Ok(home)
}

#[test]
fn a_save_beside_a_plain_command_is_the_persons() -> Result<()> {
    let home = repository(&[("d/old", "x"), ("d/kept", "x"), ("mine", "1")])?;
    let command = "mkdir -p d && cd d && mv old new && echo x > ../log";
    home.hook("one", Event::Prompt("move"))?;
    home.hook("one", Event::Before(command))?;
    output_of(home.isolated("sh").args(["-c", command]))?;
    ["mine", "d/kept", "fresh/draft"].iter().try_for_each(|path| home.write(path, "saved"))?;
    home.hook("one", Event::After(command))?;
    let expected =
        ["outside : modified d/kept added fresh/draft modified mine", "agent move: renamed d/new added log"];
    assert_eq!(turns(&home)?, expected);
    assert_eq!(home.run("undo")?, "R d/new -> d/old\nD log");
    assert_holds(home.run("timeline --steps")?, "mkdir -p d && cd d");
    Ok(())
}

#[test]
fn a_write_belongs_to_the_command_under_each_name_of_the_file() -> Result<()> {
    let home = repository(&[("a", "old\n")])?;
    home.shell("ln a b")?;
    home.hook("one", Event::Prompt("append"))?;
    home.run_as_agent("echo new >> a")?;
    assert_eq!(home.run("undo")?, "M a\nM b");
    assert_eq!(home.shell("cat a b")?, "old\nold");
    Ok(())
}

#[test]
fn a_line_that_the_person_changes_while_an_edit_waits_stays() -> Result<()> {
    let home = repository(&[("a", "one\r\n\r\ntwo\r\n")])?;
    let input = json!({ "file_path": home.work().join("a"), "old_string": "one", "new_string": "agent" });
    home.hook("one", Event::Prompt("edit"))?;
    send(&home, Event::Before(""), json!({ "tool_name": "Edit", "tool_input": input }))?;
    home.write("a", "agent\r\n\r\nmine\r\n")?;
    send(
        &home,
        Event::Edit("a"),
        json!({ "tool_input": input, "tool_response": { "originalFile": "one\n\nmine\n" } }),
    )?;
    home.run("undo")?;
    assert_eq!(read(&home, "a").as_deref(), Some("one\r\n\r\nmine\r\n"));
    Ok(())
}

#[test]
fn a_line_that_another_agent_changes_while_an_edit_waits_is_not_the_persons() -> Result<()> {
    let (home, command) = (repository(&[("a", "one\n\ntwo\n")])?, "sed -i s/two/other/ a");
    let input = json!({ "file_path": home.work().join("a"), "old_string": "one", "new_string": "agent" });
    home.hook("two", Event::Prompt("other"))?;
    home.hook("one", Event::Prompt("edit"))?;
    send(&home, Event::Before(""), json!({ "tool_name": "Edit", "tool_input": input }))?;
    home.hook("two", Event::Before(command))?;
    home.write("a", "agent\n\nother\n")?;
    let response = json!({ "originalFile": "one\n\nother\n" });
    send(&home, Event::Edit("a"), json!({ "tool_input": input, "tool_response": response }))?;
    home.hook("two", Event::After(command))?;
    assert_eq!(undo_in_part(&home, "undo 1")?["uncertain"], json!(["a"]));
    home.run("undo 1 --all")?;
    assert_eq!(read(&home, "a").as_deref(), Some("agent\n\ntwo\n"));
    Ok(())
}

#[test]
fn what_the_person_does_after_refusing_a_tool_is_theirs() -> Result<()> {
    let home = repository(&[("a", "old"), ("b", "old")])?;
    let write = json!({ "tool_name": "Write", "tool_input": { "file_path": home.work().join("a"), "content": "agent" } });
    for (refused, fields, path) in [("", write, "a"), ("rm b", json!({}), "b")] {
        home.hook("one", Event::Prompt(path))?;
        send(&home, Event::Before(refused), fields)?;
        home.write(path, "mine")?;
    }
    assert_holds(home.refuse("undo")?, "no turn of an agent");
    Ok(())
}

#[test]
fn a_refused_command_does_not_own_the_directory_that_it_named() -> Result<()> {
    let home = repository(&[("a", "old")])?;
    home.hook("one", Event::Prompt("reset"))?;
    home.hook("one", Event::Before("git checkout -- ."))?;
    ["a", "new"].iter().try_for_each(|path| home.write(path, "mine"))?;
    assert_eq!(undo_in_part(&home, "undo")?["uncertain"], json!(["a", "new"]));
    Ok(())
}

#[test]
fn a_slow_commands_output_claims_only_what_it_wrote() -> Result<()> {
    let files = ["gen/README.md", "docs/README.md", "listed", "a.js", "b.js"];
    let home = repository(&files.map(|path| (path, "old")))?;
    let command = "prettier --write . && cd gen && ./make && git diff --stat";
    home.hook("one", Event::Prompt("generate"))?;
    home.hook("one", Event::Before(command))?;
    files.iter().chain(&["c.js"]).try_for_each(|path| home.write(path, "new"))?;
    thread::sleep(Duration::from_millis(1600));
    let output = "a.js 12ms\nCreated README.md\n listed | 2 +-\n b.js | 2 +-";
    send(&home, Event::After(command), json!({ "tool_response": { "stdout": output } }))?;
    assert_eq!(
        undo_in_part(&home, "undo")?["uncertain"],
        json!(["b.js", "c.js", "docs/README.md", "listed"])
    );
    Ok(())
}

#[test]
fn a_slow_command_that_names_a_directory_owns_it_only_if_it_is_new() -> Result<()> {
    let home = repository(&[("src/a.py", "old")])?;
    home.hook("one", Event::Prompt("generate"))?;
    home.hook("one", Event::Before("./generate"))?;
    ["typings/shop/a.pyi", "src/mine.py", "notes/mine"]
        .iter()
        .try_for_each(|path| home.write(path, "new"))?;
    thread::sleep(Duration::from_millis(1600));
    let output = "Generated files under typings/shop/\nUpdated src/";
    send(&home, Event::After("./generate"), json!({ "tool_response": { "stdout": output } }))?;
    assert_eq!(undo_in_part(&home, "undo")?["uncertain"], json!(["notes/mine", "src/mine.py"]));
    assert_eq!(read(&home, "typings/shop/a.pyi"), None);
    Ok(())
}

#[test]
fn edits_of_one_file_that_overlap_are_both_the_agents() -> Result<()> {
    let home = repository(&[("a", "one\n\ntwo\n")])?;
    let edit = |old: &str| {
        let input = json!({ "file_path": home.work().join("a"), "old_string": old, "new_string": "agent" });
        json!({ "tool_name": "Edit", "tool_input": input, "tool_use_id": old })
    };
    home.hook("one", Event::Prompt("edit"))?;
    for (old, result) in [("one", "agent\n\ntwo\n"), ("two", "agent\n\nagent\n")] {
        send(&home, Event::Before(""), edit(old))?;
        home.write("a", result)?;
    }
    ["one", "two"].into_iter().try_for_each(|old| send(&home, Event::Edit("a"), edit(old)))?;
    home.run("undo")?;
    assert_eq!(read(&home, "a").as_deref(), Some("one\n\ntwo\n"));
    Ok(())
}

#[test]
fn a_line_whose_parts_move_each_others_targets_is_undone_whole() -> Result<()> {
    for command in
        ["mv d d.old && mv e d", "rm -r d && cp -r e d", "cd nope; echo x > f", "ln -s d l && echo x > l/f"]
    {
        let home = repository(&[("d/f", "d"), ("e/f", "e"), ("e/g", "e")])?;
        home.hook("one", Event::Prompt("move"))?;
        home.hook("one", Event::Before(command))?;
        output_of(home.isolated("sh").args(["-c", command]))?;
        home.hook("one", Event::After(command))?;
        // On a busy machine, a command that is not plain may not count as brief.
        home.run("undo --all")?;
        assert_eq!(git::run(&home, &home.work(), "status --porcelain")?, "", "{command}");
    }
    Ok(())
}

/// An interrupted `make` has deleted one file and may have changed another. The turn's own edit is certain.
fn interrupted() -> Result<Home> {
    let home = repository(&[("gone", "x"), ("doubted", "old")])?;
    turn(&home, "good", || home.write("feature", "wanted"))?;
    home.hook("one", Event::Prompt("build"))?;
    for content in ["1", "2"] {
        home.write("own", content)?;
        home.hook("one", Event::Edit("own"))?;
    }
    home.hook("one", Event::Before("make"))?;
    fs::remove_file(home.work().join("gone"))?;
    home.write("doubted", "new")?;
    Ok(home)
}

#[test]
fn uncertain_changes_are_named_and_the_turn_is_not_passed_over_until_they_are_settled() -> Result<()> {
    for (flag, doubted) in [("--all", "old"), ("--keep", "new")] {
        let home = interrupted()?;
        for _ in 0..2 {
            let result = undo_in_part(&home, "undo")?;
            assert_eq!([&result["of"], &result["uncertain"]], [&json!("@2"), &json!(["doubted"])]);
        }
        let state =
            || ["own", "gone", "doubted", "feature"].map(|path| read(&home, path).unwrap_or_default());
        assert_eq!(state(), ["", "x", "new", "wanted"]);
        assert_holds(
            String::from_utf8(home.command(["undo"]).output()?.stderr)?,
            &format!("cairn undo 2 {flag}"),
        );
        home.run(&format!("undo {flag}"))?;
        assert_eq!(state(), ["", "x", doubted, "wanted"]);
        assert_eq!(home.run("undo")?, "D feature");
    }
    Ok(())
}

#[test]
fn a_file_whose_uncertain_change_is_in_the_way_is_left_whole() -> Result<()> {
    let home = interrupted()?;
    home.write("own", "someone's")?;
    assert_eq!(undo_in_part(&home, "undo")?["uncertain"], json!(["doubted", "own"]));
    home.run("undo --all")?;
    assert_eq!(read(&home, "own"), None);
    Ok(())
}

#[test]
fn commands_that_run_at_once_get_their_own_files() -> Result<()> {
    let home = repository(&[])?;
    let agents = Vec::from_iter((0..8).map(|agent| (agent.to_string(), format!("echo x > file{agent}"))));
    let all = |event: &dyn Fn(&(String, String)) -> Event| {
        let start =
            |agent| home.start_hook("claude", event(agent).payload(&agent.0, &home.work()).to_string());
        agents.iter().map(start).collect::<Result<Vec<_>>>()?.into_iter().try_for_each(assert_silent)
    };
    agents.iter().try_for_each(|(agent, _)| home.hook(agent, Event::Prompt(agent)))?;
    all(&|(_, command)| Event::Before(command))?;
    (0..8).try_for_each(|agent| home.write(format!("file{agent}"), agent.to_string()))?;
    all(&|(_, command)| Event::After(command))?;
    let without_marks = |turn: &String| turn.replace(" [late]", "");
    let expected = Vec::from_iter((0..8).rev().map(|agent| format!("agent {agent}: added file{agent}")));
    assert_eq!(Vec::from_iter(turns(&home)?.iter().map(without_marks)), expected);
    assert_holds(home.run("timeline")?, "claude/");
    assert_holds(home.run("timeline")?, "running");
    Ok(())
}

#[test]
fn background_work_and_queued_prompts_stay_with_their_turn() -> Result<()> {
    let home = repository(&[])?;
    let of = |prompt: &str| json!({ "prompt_id": prompt });
    let write = |path: &str, fields: Value| {
        let command = format!("touch {path}");
        send(&home, Event::Before(&command), fields.clone())?;
        home.write(path, path)?;
        send(&home, Event::After(&command), fields)
    };
    send(&home, Event::Prompt("first"), of("1"))?;
    send(&home, Event::Before("slow > shell"), of("1"))?;
    send(
        &home,
        Event::After("slow > shell"),
        json!({ "prompt_id": "1", "tool_response": { "backgroundTaskId": "b" } }),
    )?;
    send(&home, Event::Prompt("queued"), of("1"))?;
    write("queued", of("1"))?;
    send(
        &home,
        Event::Stop,
        json!({ "prompt_id": "1", "background_tasks": [{ "id": "b" }, { "id": "a" }] }),
    )?;
    send(&home, Event::Prompt("second"), of("2"))?;
    write("second", of("2"))?;
    write("subagent", json!({ "prompt_id": "2", "agent_id": "a" }))?;
    send(&home, Event::Stop, json!({ "prompt_id": "2", "background_tasks": [{ "id": "b" }] }))?;
    home.write("shell", "shell")?;
    send(&home, Event::Prompt("<task-notification>\n<task-id>b</task-id>"), of("3"))?;
    write("followed", of("3"))?;
    send(&home, Event::Stop, of("3"))?;
    home.write("mine", "mine")?;
    home.run("checkpoint")?;
    let first = "agent first: added followed added queued added shell added subagent";
    assert_eq!(turns(&home)?, ["manual : added mine", "agent second: added second", first]);
    Ok(())
}

#[test]
fn a_file_that_a_turn_made_and_deleted_again_can_be_found() -> Result<()> {
    let home = repository(&[])?;
    home.hook("one", Event::Prompt("try"))?;
    home.write("scratch.py", "needle\n")?;
    home.hook("one", Event::Shell)?;
    fs::remove_file(home.work().join("scratch.py"))?;
    home.hook("one", Event::Shell)?;
    assert_eq!(home.json("timeline scratch.py --steps")?["turns"][0]["step_list"][0]["step"], "@1.1");
    assert_eq!(home.run("cas read --stash @1.1 --path scratch.py")?, "1:needle");
    assert_holds(home.run("search needle")?, "scratch.py");
    Ok(())
}

#[test]
fn a_sandboxs_placeholders_are_no_change() -> Result<()> {
    let home = repository(&[])?;
    home.run("checkpoint")?;
    for path in [".bashrc", ".claude/skills"] {
        home.write(path, "")?;
        fs::set_permissions(home.work().join(path), PermissionsExt::from_mode(0o444))?;
    }
    home.write(".profile", "")?;
    home.hook("two", Event::Prompt("meanwhile"))?;
    assert_eq!(turns(&home)?, ["outside : added .profile"]);
    Ok(())
}

#[test]
fn a_turn_that_wrote_where_no_checkpoint_looks_is_not_passed_over() -> Result<()> {
    let home = repository(&[(".gitignore", "build/\n"), ("build/a", "x")])?;
    turn(&home, "good", || home.write("feature", "wanted"))?;
    // With no hook before the edit, nothing has kept these.
    for path in ["../.zshrc", "build/a"] {
        home.hook("one", Event::Prompt(path))?;
        home.write(path, "changed")?;
        home.hook("one", Event::Edit(path))?;
        assert_holds(&undo_in_part(&home, "undo")?["unseen"], path.trim_start_matches(".."));
    }
    let command = "date > /var/tmp/log; rm -r build";
    for event in [Event::Prompt(command), Event::Before(command), Event::After(command)] {
        home.hook("one", event)?;
    }
    assert_eq!(home.run("undo")?, "D feature");
    Ok(())
}

#[test]
fn a_turn_goes_on_in_a_worktree_and_its_agents_undo_follows_it() -> Result<()> {
    for place in ["work/.claude/worktrees/side", "side"] {
        let (home, prompt) = (repository(&[("a", "old")])?, json!({ "prompt_id": "1" }));
        turn(&home, "good", || home.write("feature", "wanted"))?;
        let side = home.path(place);
        send(&home, Event::Prompt("aside"), prompt.clone())?;
        git::run(&home, &home.work(), &format!("worktree add -q {}", side.display()))?;
        send_in(&home, &side, Event::Before("touch a"), prompt.clone())?;
        fs::write(side.join("a"), "new")?;
        send_in(&home, &side, Event::After("touch a"), prompt)?;
        let listed = output_of(home.command(["timeline"]).current_dir(&side))?;
        assert!(listed.contains("aside") && !listed.contains("start"), "{listed}");
        assert_holds(&home.json("undo --dry-run")?["unseen"], "side");

        let mut client = home.serve(&[])?;
        let mut call = |tool, arguments| {
            let fields =
                json!({ "prompt_id": "1", "tool_name": format!("mcp__cairn__{tool}"), "tool_use_id": tool });
            send_in(&home, &side, Event::Before(""), fields)?;
            client.call(tool, arguments)
        };
        assert_eq!(call("timeline_list", json!({ "path": "a" }))?["turns"][0]["label"], "aside");
        call("timeline_undo", json!({}))?;
        assert_eq!(
            (fs::read_to_string(side.join("a"))?, read(&home, "feature").is_some()),
            ("old".into(), true)
        );
    }
    Ok(())
}

#[test]
fn an_edit_in_another_project_gets_a_checkpoint_there_without_the_prompt() -> Result<()> {
    let (home, prompt) = (repository(&[])?, "secretword");
    home.write("../library/a", "old")?;
    let library = home.path("library");
    git::run(&home, &library, "init -q")?;
    let in_library = |line: &str| output_of(home.command(line.split(' ')).current_dir(&library));
    in_library("checkpoint")?;
    home.hook("one", Event::Prompt(prompt))?;
    home.hook("one", Event::Before("cd ../library && touch a"))?;
    home.write("../library/a", "new")?;
    home.hook("one", Event::After("cd ../library && touch a"))?;
    home.hook("one", Event::Stop)?;
    let listed = in_library("timeline")?;
    assert!(listed.contains("claude") && !listed.contains(prompt) && !listed.contains("running"), "{listed}");
    assert_eq!(in_library("undo")?, "M a");
    Ok(())
}

#[test]
fn an_agent_that_was_started_where_checkpoints_are_off_still_has_its_turn() -> Result<()> {
    for place in ["elsewhere", "work"] {
        let home = repository(&[("a", "old")])?;
        turn(&home, "good", || home.write("feature", "wanted"))?;
        fs::create_dir(home.path("elsewhere"))?;
        git::run(&home, &home.path("elsewhere"), "init -q")?;
        let fire = |event: Event| {
            fs::write(home.path("payload"), event.payload("two", &home.path(place)).to_string())?;
            let mut hook = home.command(["hook", "claude", "--when-on"]);
            output_of(
                hook.env("CLAUDE_PROJECT_DIR", home.path("elsewhere"))
                    .stdin(fs::File::open(home.path("payload"))?),
            )
        };
        fire(Event::Prompt("secretword"))?;
        fire(Event::Before("echo secretword > ../work/a"))?;
        home.write("a", "new")?;
        fire(Event::After("echo secretword > ../work/a"))?;
        assert!(!home.run("timeline --steps")?.contains("secretword"));
        assert_eq!(home.run("undo")?, "M a");
    }
    Ok(())
}

#[test]
fn a_tool_that_cannot_tell_who_is_asking_lists_the_candidates() -> Result<()> {
    let home = repository(&[])?;
    for agent in ["one", "two"] {
        home.hook(agent, Event::Prompt(agent))?;
        home.write(agent, agent)?;
        home.hook(agent, Event::Edit(agent))?;
        home.hook(agent, Event::Stop)?;
    }
    let mut client = home.serve(&[])?;
    assert_holds(client.call("timeline_undo", json!({})).unwrap_err(), r#"2 "two", 1 "one""#);
    // An agent's own command means its own turn.
    home.hook("one", Event::Prompt("take that back"))?;
    home.hook("one", Event::Before("cairn undo"))?;
    let changes = home.json("undo")?["changes"].take();
    assert_eq!(Vec::from_iter(items(&changes).map(|change| text(&change["path"]))), ["one"]);
    home.hook("one", Event::After("cairn undo"))?;
    // And its redo means its own undo.
    home.hook("two", Event::Prompt("bring it back"))?;
    home.hook("two", Event::Before("cairn redo"))?;
    assert_holds(home.refuse("redo")?, "Undo @1");
    Ok(())
}

#[test]
fn a_step_shows_no_command_that_has_the_content_of_an_ignored_file() -> Result<()> {
    let (home, command) = (repository(&[(".gitignore", ".env\n")])?, "echo PIN=1234 >> .env");
    home.hook("one", Event::Prompt("configure"))?;
    for content in ["new", "changed"] {
        home.hook("one", Event::Before(command))?;
        home.write(".env", content)?;
        home.hook("one", Event::After(command))?;
    }
    let steps = home.json("timeline --steps")?["turns"][0]["step_list"].take();
    assert_eq!(Vec::from_iter(items(&steps).map(|step| text(&step["command"]))), ["echo …"; 2]);
    Ok(())
}
