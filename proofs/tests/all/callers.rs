//! An operation does the same for the command line, a full server and a brief one, and only its rendering differs.

use std::fs;

use anyhow::Result;
use cairn_proofs::client::{Client, Event, Home, items, text};
use cairn_proofs::repositories::git;
use insta::{assert_json_snapshot, assert_snapshot};
use serde_json::{Value, json};

use crate::{assert_holds, home, read, with_remote};

const MODES: [&[&str]; 2] = [&[], &["--brief", "--tools", "cas,evo,stash,timeline"]];

/// The whole result, whether or not it is an error.
fn result(client: &mut Client, tool: &str, arguments: Value) -> Result<Value> {
    client.begin(tool, arguments)?;
    Ok(client.receive()?["result"].take())
}

fn said(client: &mut Client, tool: &str, arguments: Value) -> Result<String> {
    Ok(text(&result(client, tool, arguments)?["content"][0]["text"]))
}

/// Step 3.3 edits `app.toml` and moves a file, and the person then edits the same line.
fn with_conflicting_step() -> Result<Home> {
    let home = home()?;
    home.write("app.toml", "port = 1\n")?;
    home.write("old name", "a text that is moved\n")?;
    home.run("checkpoint")?;
    home.write("notes", "mine\n")?;
    home.run("checkpoint")?;
    home.hook("one", Event::Prompt("Set the port"))?;
    for port in 2..=4 {
        home.write("app.toml", format!("port = {port}\n"))?;
        if port == 4 {
            fs::rename(home.work().join("old name"), home.work().join("new name"))?;
        }
        home.hook("one", Event::Shell)?;
    }
    home.hook("one", Event::Stop)?;
    home.write("app.toml", "port = 5\n")?;
    Ok(home)
}

#[test]
fn each_rendering_spells_the_same_ways_past_a_conflict() -> Result<()> {
    let (home, undo) = (with_conflicting_step()?, json!({ "turn": 3, "step": 3 }));
    let data =
        result(&mut home.serve(&[])?, "timeline_undo", undo.clone())?["structuredContent"]["next"].take();
    assert_json_snapshot!("conflict-data", data);
    assert_snapshot!("conflict-commands", home.refuse("undo 3.3")?);
    let mut client = home.serve(&["--brief"])?;
    let refusal = said(&mut client, "timeline_undo", undo)?;
    assert_snapshot!("conflict-calls", refusal);

    let mut replies = Vec::new();
    for line in refusal.lines().filter(|line| line.starts_with("To ")) {
        let (tool, arguments) = line.split_once(": ").and_then(|(_, call)| call.split_once(' ')).unwrap();
        replies.push(format!("{tool}\n{}", said(&mut client, tool, serde_json::from_str(arguments)?)?));
    }
    assert_snapshot!("conflict-replies", replies.join("\n"));
    let files = ["app.toml", "old name", "new name"].map(|path| read(&home, path));
    let marked = "<<<<<<< now\nport = 5\n=======\nport = 3\n>>>>>>> undone\n";
    assert_eq!(files, [Some(marked.into()), Some("a text that is moved\n".into()), None]);
    Ok(())
}

#[test]
fn a_near_miss_of_a_guard_is_refused_in_every_mode() -> Result<()> {
    for flags in MODES {
        let home = home()?;
        let mut client = home.serve(flags)?;
        for (tool, miss, guard) in [
            ("evo_add", "expect_head", "expect_heads"),
            ("evo_add", "expectedHeads", "expect_heads"),
            ("evo_add", "if_head", "expect_heads"),
            ("evo_add", "parent", "parents"),
            ("evo_merge", "head", "heads"),
        ] {
            // An unknown argument that comes first must not hide it.
            let call = json!({ "generation": 1, "subject": "plan", "content": "one", miss: [] });
            assert_eq!(
                client.call(tool, call).unwrap_err().to_string(),
                format!(
                    "invalid arguments: unknown argument `{miss}`; did you mean `{guard}`? Nothing was changed"
                )
            );
        }
        assert_eq!(home.json("evo list")?, json!([]));
    }
    Ok(())
}

#[test]
fn other_unknown_arguments_are_ignored_where_fjs_ignores_them() -> Result<()> {
    let home = home()?;
    let call =
        json!({ "subject": "plan", "parents": [], "snapshot": "he11", "generation": 7, "overhead": 1 });
    let added = home.serve(&[])?.call("evo_add", call)?;
    assert_eq!(home.json("evo head plan")?, json!([added["hash"]]));
    Ok(())
}

#[test]
fn a_next_version_never_continues_another_projects_plan() -> Result<()> {
    for flags in [None, Some(MODES[0]), Some(MODES[1])] {
        let home = home()?;
        fs::create_dir(home.path("other"))?;
        git::run(&home, &home.path("other"), "init")?;
        let elsewhere = |line: &str| {
            let mut command = home.command(line.split_whitespace());
            cairn_proofs::client::output_of(command.current_dir(home.path("other")))
        };
        elsewhere("evo add --subject plan --next --content theirs")?;
        for content in ["one", "two", "two"] {
            match flags {
                Some(flags) => {
                    _ = home
                        .serve(flags)?
                        .call("evo_add", json!({ "subject": "plan", "content": content }))?
                }
                None => _ = home.run(&format!("evo add --subject plan --next --content {content}"))?,
            }
        }
        assert_eq!(
            [home.run("cas read --subject plan")?, elsewhere("cas read --subject plan")?],
            ["two", "theirs"]
        );
        assert_eq!(items(&home.json("evo log plan")?["revisions"]).count(), 2, "{flags:?}");
    }
    Ok(())
}

#[test]
fn the_command_line_and_a_tool_give_the_same_results() -> Result<()> {
    let home = home()?;
    home.write("tree/log", "a needle\n")?;
    home.write("utf16", b"\xff\xfeh\0i\0\n\0")?;
    let hash = home.run("cas add utf16")?;
    home.run("save tree --name logs")?;
    home.run("evo add --subject plan --next --content needle")?;
    home.write("tree/log", "edited\n")?;
    home.run("restore logs --to tree")?;
    let mut client = home.serve(&[])?;
    for (command, tool, arguments, count) in [
        ("list", "fcheap_list", json!({}), 1),
        ("list --tool cairn-undo", "fcheap_list", json!({ "tool": "cairn-undo" }), 1),
        (
            "search needle --kind stash,note",
            "fcheap_search",
            json!({ "query": "needle", "kinds": ["stash", "note"] }),
            2,
        ),
    ] {
        let listed = home.json(command)?;
        assert_eq!((items(&listed).count(), &listed), (count, &client.call(tool, arguments)?["result"]));
    }
    for (command, tool, arguments) in [
        (format!("cas read {hash}"), "cas_read", json!({ "hash": hash })),
        ("info logs".into(), "fcheap_info", json!({ "stash_id": "logs" })),
        ("cleanup --smart".into(), "fcheap_cleanup", json!({ "smart": true })),
    ] {
        assert_eq!(home.json(&command)?, client.call(tool, arguments)?, "{command}");
    }
    Ok(())
}

#[test]
fn a_blank_or_a_zero_is_an_argument_that_is_not_given() -> Result<()> {
    let home = home()?;
    home.write("log", "one\ntwo\n")?;
    home.run("save log --name logs")?;
    let mut client = home.serve(&[])?;
    for (tool, given, blanks) in [
        ("fcheap_list", json!({}), json!({ "tag": "", "tool": "", "since": "", "limit": 0, "cursor": "" })),
        ("fcheap_search", json!({ "query": "two" }), json!({ "limit": -1, "mode": "", "stash_id": "" })),
        ("fcheap_cleanup", json!({ "smart": true }), json!({ "keep_tag": "", "stale_days": "0" })),
        (
            "cas_read",
            json!({ "stash_id": "logs" }),
            json!({ "hash": "", "grep": "", "tail": 0, "budget": 0 }),
        ),
    ] {
        let mut padded = given.clone();
        padded.as_object_mut().unwrap().extend(blanks.as_object().unwrap().clone());
        assert_eq!(client.call(tool, padded)?, client.call(tool, given)?, "{tool}");
    }
    for name in ["paths", "dry_run"] {
        let call = json!({ "stash_id": "logs", "target": ".", "delete": true, name: "" });
        assert_holds(
            client.call("fcheap_restore", call).unwrap_err(),
            &format!("invalid arguments: `{name}`"),
        );
    }
    let bytes = client.call("cas_read", json!({ "stash_id": "logs", "offset": 0 }))?;
    assert_eq!(bytes, json!({ "length": 8, "offset": 0, "text": "one\ntwo\n" }));
    Ok(())
}

#[test]
fn digest_connect_and_diff_tell_a_path_from_an_id_alike() -> Result<()> {
    let home = home()?;
    home.write("src/parser.py", "def parse_config():\n    pass\n")?;
    home.write("src/pool.py", "def open_socket():\n    pass\n")?;
    for (name, function) in [("crash", "open_socket"), ("before", "parse_config")] {
        home.write("kept/log", format!("error in {function}\n"))?;
        home.run(&format!("save kept --name {name}"))?;
    }
    let both = || -> Result<[String; 2]> {
        let leads = home.json("connect crash src")?;
        Ok([home.run("digest crash")?, text(&leads["matches"][0]["file"])])
    };
    assert_eq!(both()?, ["1:error in open_socket", "pool.py"]);
    assert_eq!(home.run("diff before crash")?, "M log");
    home.write("crash", "error in parse_config\n")?;
    assert_eq!(both()?, ["1:error in parse_config", "parser.py"]);
    assert_eq!(home.run("diff before crash")?, "M log");

    let lines =
        ["digest typo", "connect typo", "diff before typo", "digest src", "connect src", "digest ./typo"];
    let refusals = lines.map(|line| home.refuse(line).map(|refusal| format!("$ cairn {line}\n{refusal}")));
    assert_snapshot!("neither-path-nor-id", refusals.into_iter().collect::<Result<String>>()?);
    Ok(())
}

#[test]
fn an_id_that_a_remote_lists_is_read_pulled_and_dropped_as_it_is() -> Result<()> {
    let home = with_remote()?;
    home.write("log", "kept")?;
    let own = home.run("save log")?;
    home.run("push team")?;
    let id = text(&home.json("list --remote team")?[0]["id"]);
    assert_eq!(id, format!("team:{own}"));
    assert_eq!(home.run(&format!("cas read --stash {id} --offset 0"))?, "kept");
    home.run(&format!("pull team --stash {id} --store ../second"))?;
    assert_eq!(home.json("list --store ../second")?[0]["id"], own);
    home.run(&format!("drop {id} --remote team --force"))?;
    assert_eq!(home.json("list --remote team")?, json!([]));
    Ok(())
}
