//! `cairn init` and `cairn init --remove`, on files as people keep them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::{Command, Stdio},
};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, assert_silent, items, output_of, text},
    repositories::{contents, git},
    rig::Tree,
};
use serde_json::{Value, json};

use crate::{assert_holds, home, in_repository, read, turns};

const ALL: &str = "init claude codex gemini copilot cursor opencode";
const JSON_FILES: [&str; 9] = [
    "../.claude/settings.json",
    "../.claude.json",
    "../.codex/hooks.json",
    "../.gemini/settings.json",
    ".github/mcp.json",
    "../.cursor/hooks.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".claude/settings.local.json",
];

/// All of the home but the store, and the directory that cairn's configuration would lie in.
fn settings(home: &Home) -> Result<Tree> {
    let mut all = contents(&home.path(""))?;
    all.retain(|path, _| !path.starts_with(b".cas") && path != b".config");
    Ok(all)
}

fn json_in(home: &Home, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&read(home, path).unwrap_or_default())?)
}

fn assert_round_trip(home: &Home) -> Result<()> {
    let before = settings(home)?;
    home.run(&format!("{ALL} --dry-run"))?;
    assert!(settings(home)? == before && !home.store().exists());
    home.run(ALL)?;
    let after = settings(home)?;
    assert_eq!(home.json(ALL)?["files"], json!([]));
    assert!(settings(home)? == after && after != before);
    home.run("init --remove")?;
    let text = |tree: Tree| format!("{tree:?}");
    assert_eq!(text(settings(home)?), text(before));
    Ok(())
}

#[test]
fn remove_leaves_each_file_to_the_byte() -> Result<()> {
    let theirs = r#"{"type": "command", "command": "other hook claude >/dev/null 2>&1 || true"}"#;
    let files = [
        ("".into(), ""),
        ("{}".into(), "\n"),
        ("{\n}\n".into(), "model = 'x' # mine"),
        ("{\n\n  \"a\": 1,\n\n  \"hooks\": { /* none */ }\n\n}\n".into(), ""),
        ("// only a comment".into(), "[mcp_servers.other]\r\ncommand = 'x'\r\n"),
        (r#"{"version":1}"#.into(), "\u{feff}# mine\n"),
        (r#"{"a":1,"hooks":{ },"mcpServers":{}}"#.into(), "[mcp_servers.cairn]\ncommand = 'mine'\n"),
        (
            r#"{"mcpServers": {"cairn": {"command": "mine"}}, "hooks": {"Stop": [], "stop": [/* none */]}}"#
                .into(),
            "",
        ),
        (
            format!(
                "\u{feff}// top\r\n{{\r\n\t\"hooks\": {{\r\n\t\t\"Stop\": [\r\n\t\t\t{theirs}, // mine\r\n\t\t],\r\n\t}} // last\r\n}}"
            ),
            "",
        ),
    ];
    for (json, toml) in files {
        let home = home()?;
        JSON_FILES.iter().try_for_each(|path| home.write(path, &json))?;
        home.write(".codex/config.toml", toml)?;
        fs::create_dir(home.work().join(".opencode"))?;
        assert_round_trip(&home)?;
    }
    Ok(())
}

#[test]
fn new_files_stay_out_of_commits_and_go_again() -> Result<()> {
    let home = home()?;
    git::run(&home, &home.work(), "init -q")?;
    assert_round_trip(&home)?;
    assert_holds(home.run(ALL)?, "approve the hooks with /hooks");
    assert_eq!(git::run(&home, &home.work(), "status --porcelain")?, "");
    assert!(turns(&home)?.is_empty());
    Ok(())
}

#[test]
fn what_is_added_between_init_and_remove_stays() -> Result<()> {
    let home = home()?;
    home.write("../real.json", "{}")?;
    fs::set_permissions(home.path("real.json"), PermissionsExt::from_mode(0o640))?;
    symlink("real.json", home.path(".claude.json"))?;
    home.run("init claude codex")?;
    let mut file = json_in(&home, JSON_FILES[0])?;
    file["hooks"]["Stop"].as_array_mut().unwrap().push(json!("mine"));
    home.write(JSON_FILES[0], format!("{file:#}"))?;
    home.write(".codex/config.toml", read(&home, ".codex/config.toml").unwrap() + "[mine]\n")?;
    home.run("init --remove")?;
    assert_eq!(json_in(&home, JSON_FILES[0])?, json!({ "hooks": { "Stop": ["mine"] } }));
    assert_eq!(read(&home, ".codex/config.toml").as_deref(), Some("[mine]\n"));
    assert!(
        home.path(".claude.json").is_symlink()
            && home.path("real.json").metadata()?.permissions().mode() & 0o777 == 0o640
    );
    Ok(())
}

#[test]
fn what_the_person_adds_to_cairns_own_entries_survives_another_init() -> Result<()> {
    let home = home()?;
    home.run("init gemini codex")?;
    let mut file = json_in(&home, JSON_FILES[3])?;
    file["hooks"]["AfterAgent"][0]["hooks"].as_array_mut().unwrap().push(json!({ "command": "mine" }));
    home.write(JSON_FILES[3], format!("{file:#}"))?;
    let mut file = json_in(&home, JSON_FILES[7])?;
    file["mcpServers"]["cairn"]["args"].as_array_mut().unwrap().push(json!("--read-only"));
    home.write(JSON_FILES[7], format!("{file:#}"))?;
    let added = "enabled = false\n[other]\n[mcp_servers.cairn.env]\nA = 'b'\n";
    home.write(".codex/config.toml", read(&home, ".codex/config.toml").unwrap() + added)?;
    assert_eq!(home.json("init gemini codex")?["files"], json!([]));
    home.run("init gemini codex --store ../other")?;
    for (path, part) in [
        (JSON_FILES[7], "--read-only"),
        (".codex/config.toml", "enabled = false"),
        (".codex/config.toml", "A = "),
    ] {
        assert_holds(read(&home, path).unwrap(), part);
        assert_holds(read(&home, path).unwrap(), &home.path("other").display().to_string());
    }
    home.run("init --remove")?;
    assert_eq!(
        json_in(&home, JSON_FILES[3])?,
        json!({ "hooks": { "AfterAgent": [{ "hooks": [{ "command": "mine" }] }] } })
    );
    assert_eq!(read(&home, ".codex/config.toml").as_deref(), Some("[other]\n"));
    Ok(())
}

#[test]
fn a_file_that_cannot_be_parsed_changes_none() -> Result<()> {
    for (path, content) in [
        (".gemini/settings.json", "{ broken"),
        ("../.gemini/settings.json", r#"{"hooks":[]}"#),
        (".codex/config.toml", "mcp_servers = {}"),
    ] {
        let home = home()?;
        home.write(path, content)?;
        let before = settings(&home)?;
        assert_holds(home.refuse(ALL)?, path.trim_start_matches(".."));
        assert!(settings(&home)? == before);
    }
    Ok(())
}

#[test]
fn the_registered_hook_reaches_the_right_store_and_survives_a_missing_binary() -> Result<()> {
    let home = home()?;
    let (program, store) = (home.path("it's here/cairn"), home.path("my $tore"));
    fs::create_dir(home.path("it's here"))?;
    output_of(Command::new("cp").arg(home.command([""; 0]).get_program()).arg(&program))?;
    home.run("init gemini")?;
    output_of(home.isolated(&program).args(["init", "gemini"]).env("CAIRN_STORE", &store))?;
    let hooks = json_in(&home, JSON_FILES[3])?["hooks"]["AfterTool"].take();
    assert_eq!(items(&hooks).count(), 1);
    fs::write(home.path("payload"), Event::Shell.payload("one", &home.work()).to_string())?;
    let run = || {
        let mut shell = home.isolated("/bin/sh");
        shell.env_remove("PATH");
        shell
            .args(["-c", &text(&hooks[0]["hooks"][0]["command"])])
            .stdin(fs::File::open(home.path("payload"))?);
        assert_silent(shell.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?)
    };
    home.write("a", "x")?;
    run()?;
    assert_holds(output_of(home.command(["show", "--stat", "--store"]).arg(&store))?, "a  +1");
    fs::remove_file(program)?;
    run()
}

#[test]
fn an_embedders_variables_are_forwarded_by_name() -> Result<()> {
    let home = home()?;
    output_of(
        home.command(ALL.split(' '))
            .env("CAIRN_EMBEDDER", "openai")
            .env("OPENAI_API_KEY", "not-to-be-written"),
    )?;
    assert_holds(
        read(&home, ".codex/config.toml").unwrap(),
        r#"env_vars = ["OPENAI_API_KEY", "CAIRN_EMBEDDER""#,
    );
    for (path, reference) in
        [(".gemini/settings.json", "${OPENAI_API_KEY}"), (".cursor/mcp.json", "${env:OPENAI_API_KEY}")]
    {
        assert_eq!(json_in(&home, path)?["mcpServers"]["cairn"]["env"]["OPENAI_API_KEY"], reference);
    }
    Ok(())
}

#[test]
fn the_plugins_listen_to_the_events_that_init_does() -> Result<()> {
    let home = home()?;
    home.run(ALL)?;
    let events = |file: Value| {
        Vec::from_iter(file["hooks"].as_object().into_iter().flatten().map(|(event, _)| event.clone()))
    };
    for (client, own) in [("claude", JSON_FILES[0]), ("gemini", JSON_FILES[3]), ("cursor", JSON_FILES[5])] {
        let plugin =
            fs::read_to_string(in_repository(&format!("packaging/plugins/{client}/hooks/hooks.json")))?;
        assert_eq!(events(serde_json::from_str(&plugin)?), events(json_in(&home, own)?));
    }
    Ok(())
}

/// Runs the registered hooks of a turn of Claude Code's that writes a file in `directory`, and says whether it got a checkpoint.
fn gets_checkpoints(home: &Home, directory: &Path) -> Result<bool> {
    let hooks = json_in(home, JSON_FILES[0]).unwrap_or_default();
    let name = format!("file{}", fs::read_dir(directory)?.count());
    for (event, told) in [("UserPromptSubmit", Event::Prompt(&name)), ("PostToolUse", Event::Edit(&name))] {
        fs::write(home.path("payload"), told.payload("one", directory).to_string())?;
        let command = text(&hooks["hooks"][event][0]["hooks"][0]["command"]);
        output_of(home.isolated("sh").args(["-c", &command]).stdin(fs::File::open(home.path("payload"))?))?;
        fs::write(directory.join(&name), event)?;
    }
    Ok(output_of(home.command(["timeline"]).current_dir(directory))?.contains(&name))
}

#[test]
fn the_accounts_hooks_work_where_a_project_is_on_and_go_with_the_last() -> Result<()> {
    let home = home()?;
    let [shop, blog, other, plain] = ["shop", "blog", "other", "plain"].map(|name| home.work().join(name));
    let run = |directory: &Path, line: &str| output_of(home.command(line.split(' ')).current_dir(directory));
    fs::create_dir(&plain)?;
    for top in [&shop, &blog, &other] {
        fs::create_dir_all(top.join("src"))?;
        ["init -q", "commit -qm first --allow-empty"]
            .iter()
            .try_for_each(|line| git::run(&home, top, line).map(drop))?;
    }
    [&shop, &blog].iter().try_for_each(|top| run(top, "init claude").map(drop))?;
    ["clean -qfdx -e src", "worktree add -q ../side"]
        .iter()
        .try_for_each(|line| git::run(&home, &shop, line).map(drop))?;
    let are_on = |directories: &[&Path]| {
        directories.iter().map(|it| gets_checkpoints(&home, it)).collect::<Result<Vec<_>>>()
    };
    assert_eq!(
        are_on(&[&shop.join("src"), &home.work().join("side"), &other, &plain])?,
        [true, true, false, false]
    );
    assert_eq!(items(&home.json("projects")?["projects"]).count(), 2);

    run(&shop, "init --remove")?;
    assert_eq!(are_on(&[&shop, &blog])?, [false, true]);
    run(&blog, "init --remove")?;
    assert_eq!(read(&home, JSON_FILES[0]), None);

    run(&home.path(""), "init claude --everywhere")?;
    assert_eq!(are_on(&[&shop, &other, &plain])?, [false, true, false]);
    run(&home.path(""), "init --remove --everywhere")?;
    assert_eq!(read(&home, JSON_FILES[0]), None);
    Ok(())
}

#[test]
fn the_hooks_that_an_earlier_release_put_in_the_project_move_to_the_account() -> Result<()> {
    let home = home()?;
    let hooks =
        json!({ "Stop": [{ "hooks": [{ "command": "/bin/cairn hook claude >/dev/null 2>&1 || true" }] }] });
    home.write(JSON_FILES[8], json!({ "hooks": hooks, "model": "mine" }).to_string())?;
    home.run("init claude")?;
    assert_eq!(json_in(&home, JSON_FILES[8])?, json!({ "model": "mine" }));
    assert!(gets_checkpoints(&home, &home.work())?);
    Ok(())
}

#[test]
fn status_and_doctor_say_when_hooks_have_never_fired_or_are_missing() -> Result<()> {
    let home = home()?;
    let said = || {
        let print = |command| home.command([command]).output().map(|it| [it.stdout, it.stderr].concat());
        anyhow::Ok([String::from_utf8(print("status")?)?, String::from_utf8(print("doctor")?)?])
    };
    home.run("init claude")?;
    said()?.iter().for_each(|text| assert_holds(text, "claude's hooks have never fired"));
    gets_checkpoints(&home, &home.work())?;
    assert!(!said()?.concat().contains("hooks"));
    let settings = read(&home, JSON_FILES[0]).unwrap_or_default();
    home.write(JSON_FILES[0], settings.replace("cairn-under-test", "cairn-gone"))?;
    said()?.iter().for_each(|text| assert_holds(text, "cairn-gone, which is gone"));
    home.write(JSON_FILES[0], "{}")?;
    said()?.iter().for_each(|text| assert_holds(text, "claude's hooks are missing"));
    Ok(())
}
