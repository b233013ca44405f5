//! Undo, redo and rewind.

use std::fs;

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, items, output_of, text},
    repositories::{contents, git},
    reverts,
};
use serde_json::json;

use crate::{agent, assert_holds, home, read, turn, turns, undo_in_part};

fn remove(home: &Home, path: &str) -> Result<()> {
    Ok(fs::remove_file(home.work().join(path))?)
}

#[test]
fn turns_that_are_undone_in_any_order_agree_with_git_revert() -> Result<()> {
    let tally = reverts::run(env!("CARGO_BIN_EXE_cairn-under-test").as_ref(), 0..4)?;
    assert!(tally.agreed >= 10 && tally.conflicts > 0, "{tally}");
    Ok(())
}

#[test]
fn repeating_undo_goes_further_back_and_redo_forward() -> Result<()> {
    let home = home()?;
    for (prompt, content) in [("first", "1"), ("second", "2")] {
        turn(&home, prompt, || home.write("a", content))?;
    }
    home.write("mine", "x")?;
    for (command, content) in
        [("undo", Some("1")), ("undo", None), ("redo", Some("1")), ("redo", Some("2")), ("undo", Some("1"))]
    {
        home.run(command)?;
        assert_eq!(
            (read(&home, "a").as_deref(), read(&home, "mine").as_deref()),
            (content, Some("x")),
            "{command}"
        );
    }
    assert_eq!(
        turns(&home)?[5..],
        ["outside : added mine", "agent second: modified a [undone]", "agent first: added a"]
    );
    home.run("rewind @1^")?;
    assert!(contents(&home.work())?.is_empty());
    assert_holds(home.refuse("undo")?, "no turn of an agent is left");
    home.run("redo")?;
    assert_eq!([read(&home, "a"), read(&home, "mine")], [Some("1".into()), Some("x".into())]);
    assert_eq!(home.json("list")?, json!([]));
    Ok(())
}

#[test]
fn a_step_or_a_path_is_taken_back_alone_and_a_dry_run_changes_nothing() -> Result<()> {
    let home = home()?;
    home.hook("one", Event::Prompt("three files"))?;
    for path in ["a", "d/b", "d/c"] {
        home.write(path, path)?;
        home.hook("one", Event::Edit(path))?;
    }
    home.write("mine", "x")?;
    assert_eq!(home.run("undo --dry-run")?, "D a\nD d/b\nD d/c");
    assert_eq!(turns(&home)?.len(), 1);
    assert_eq!(home.run("undo @1.2")?, "D d/b");
    assert_eq!(
        output_of(home.command(["undo", "1", "--path", "c"]).current_dir(home.work().join("d")))?,
        "D d/c"
    );
    assert_eq!(read(&home, "a").as_deref(), Some("a"));
    for (line, why) in [
        ("undo 1 --path mine", "did not change"),
        ("undo 9", "no turn 9"),
        ("undo 1.4", "no step"),
        ("undo 1^", "rewind"),
        ("undo 0", "first checkpoint"),
    ] {
        assert_holds(home.refuse(line)?, why);
    }
    Ok(())
}

#[test]
fn the_other_files_of_a_conflict_are_named_as_the_turn_had_them() -> Result<()> {
    let home = home()?;
    home.shell("mkdir d && seq 9 > a && seq 20 40 > b && seq 50 70 > d/c")?;
    turn(&home, "Edit", || home.shell("sed -i 1d a b d/c").map(drop))?;
    home.shell("echo mine > a && mv b renamed && mv d e")?;
    assert_holds(home.refuse("undo")?, "cairn undo 1 '--path=./d/c' '--path=./b'");
    assert_eq!(home.run("undo 1 --path=./d/c --path=./b")?, "M e/c\nM renamed");
    Ok(())
}

#[test]
fn each_way_on_from_a_conflict_does_what_it_says() -> Result<()> {
    let home = home()?;
    home.write("-it's here", "old\n")?;
    turn(&home, "edit", || home.write("-it's here", "agent\n").and(home.write("other", "x")))?;
    home.write("-it's here", "person\n")?;
    let (before, refusal) = (contents(&home.work())?, home.refuse("undo")?);
    assert_holds(&refusal, "conflict  -it's here");
    assert!(contents(&home.work())? == before);
    let ways = Vec::from_iter(refusal.lines().filter_map(|line| Some(line.split_once(": cairn ")?.1)));
    assert_eq!(ways.len(), 5);
    for way in ways {
        let mut shell = home.isolated("sh");
        shell.args(["-c", &format!("$0 {way}")]).arg(home.command([""; 0]).get_program());
        let expected = if way.contains("--merge") { 3 } else { 0 };
        assert_eq!(shell.output()?.status.code(), Some(expected), "{way}");
    }
    assert_eq!([read(&home, "-it's here"), read(&home, "other")], [Some("old\n".into()), None]);
    Ok(())
}

#[test]
fn an_ignored_file_that_no_tool_named_is_never_deleted_and_a_rewind_overwrites_none() -> Result<()> {
    let home = home()?;
    for (path, content) in [(".gitignore", "*.env\n"), ("gone.env", "1"), ("edited.env", "1")] {
        home.write(path, content)?;
    }
    home.write("wreck", "rm gone.env; printf 2 | tee edited.env new.env")?;
    agent(&home, &["sh wreck"])?;
    let state = || ["gone.env", "edited.env", "new.env"].map(|path| read(&home, path).unwrap_or_default());
    for (command, left_alone, expected) in [("undo", 0, ["1", "1", "2"]), ("rewind @0", 2, ["1", "2", "2"])] {
        assert_eq!(items(&home.json(command)?["left_alone"]).count(), left_alone);
        assert_eq!(state(), expected);
        home.run("redo")?;
        assert_eq!(state(), ["", "2", "2"]);
    }
    home.run("rewind @0 --path edited.env --path new.env")?;
    assert_eq!(state(), ["", "1", "2"]);
    Ok(())
}

#[test]
fn what_the_earlier_checkpoint_did_not_see_no_undo_touches() -> Result<()> {
    let home = home()?;
    let resize = |path: &str, bytes| Ok(fs::File::create(home.work().join(path))?.set_len(bytes)?);
    home.write(".gitignore", "deps/\n")?;
    ["deps/precious", "node_modules/a", "grows"].iter().try_for_each(|path| home.write(path, "x"))?;
    resize("shrinks", 51 << 20)?;
    turn(&home, "wreck", || {
        remove(&home, ".gitignore").and(resize("shrinks", 1)).and(resize("grows", 51 << 20))
    })?;
    assert_eq!(turns(&home)?, ["agent wreck: deleted .gitignore"]);
    assert_eq!(home.json("timeline")?["skipped"][0]["path"], "grows");
    let left_alone =
        Vec::from_iter(items(&undo_in_part(&home, "undo")?["left_alone"]).map(|it| text(&it["path"])));
    assert_eq!(left_alone, ["deps", "shrinks"]);
    undo_in_part(&home, "rewind @0")?;
    let size = |path: &str| home.work().join(path).metadata().map(|stat| stat.len()).ok();
    assert_eq!(["deps/precious", "node_modules/a", "grows", "shrinks"].map(size), [1, 1, 1, 1].map(Some));
    Ok(())
}

#[test]
fn a_change_of_branch_is_refused_and_a_commit_is_mentioned() -> Result<()> {
    let home = home()?;
    let git = |line: &str| git::run(&home, &home.work(), line).map(drop);
    home.write("a", "main")?;
    ["init -q -b main", "add -A", "commit -qm one", "pack-refs --all"].into_iter().try_for_each(git)?;
    home.hook("one", Event::Prompt("work on a branch"))?;
    git("switch -qc other")?;
    home.write("a", "other")?;
    home.hook("one", Event::Shell)?;
    git("commit -qam two")?;
    home.write("b", "x")?;
    home.hook("one", Event::Shell)?;
    let history = contents(&home.work().join(".git"))?;
    assert_holds(&home.json("undo")?["warnings"][0], "HEAD has moved from main (");
    assert_eq!((read(&home, "a").as_deref(), read(&home, "b")), (Some("main"), None));
    assert!(contents(&home.work().join(".git"))? == history);
    home.run("redo")?;
    turn(&home, "switch", || git("switch -q main"))?;
    for command in ["undo", "rewind @1"] {
        assert_holds(home.refuse(command)?, "a change of branch is not undone");
    }
    Ok(())
}

#[test]
fn a_branch_that_is_made_and_committed_to_in_one_command_is_no_switch() -> Result<()> {
    let home = home()?;
    let git = |line: &str| git::run(&home, &home.work(), line).map(drop);
    home.write("a", "old")?;
    ["init -q -b main", "add -A", "commit -qm one"].into_iter().try_for_each(git)?;
    turn(&home, "commit", || git("switch -qc new").and(home.write("a", "new")).and(git("commit -qam two")))?;
    // Where the turn's change is absent, undoing it does not make it count as undone.
    git("switch -q main")?;
    home.run("undo")?;
    git("switch -q new")?;
    assert_eq!(home.run("undo")?, "M a");
    Ok(())
}

#[test]
fn what_a_move_has_brought_into_view_is_not_deleted_as_new() -> Result<()> {
    let home = home()?;
    for (path, content) in [(".gitignore", "/build/\n"), ("build/precious", "only copy")] {
        home.write(path, content)?;
    }
    turn(&home, "move", || {
        // A file's time of birth may lag the clock by a tick.
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::rename(home.work().join("build"), home.work().join("moved"))?;
        home.write("moved/new", "x")
    })?;
    assert_eq!(
        undo_in_part(&home, "undo")?["changes"],
        json!([{ "path": "moved/new", "change": "deleted" }])
    );
    assert_eq!(read(&home, "moved/precious").as_deref(), Some("only copy"));
    Ok(())
}

#[test]
fn a_database_with_later_transactions_in_its_journal_conflicts() -> Result<()> {
    let home = home()?;
    let page = |fill: &str| format!("SQLite format 3\0{}", fill.repeat(496));
    home.write("db", page("a"))?;
    turn(&home, "migrate", || home.write("db", page("b")))?;
    home.write("db-wal", "a later commit")?;
    assert_holds(home.refuse("undo")?, "later changes in its journal");
    remove(&home, "db-wal")?;
    assert_eq!(home.run("undo")?, "M db");
    Ok(())
}

#[test]
fn the_journals_of_an_open_database_are_not_replaced() -> Result<()> {
    let home = home()?;
    home.write("db", [1; 512])?;
    let commit = |text| ["db-wal", "db-shm"].iter().try_for_each(|path| home.write(path, text));
    commit("first")?;
    turn(&home, "insert", || commit("second").and_then(|()| home.write("code", "new")))?;
    let refusal = home.refuse("undo")?;
    assert_holds(&refusal, "close the program that has it open");
    assert!(refusal.contains("--path=./code") && !refusal.contains("--path=./db"), "{refusal}");
    home.refuse("undo --path db-wal")?;
    assert_eq!(read(&home, "db-wal").as_deref(), Some("second"));
    Ok(())
}

#[test]
fn the_tools_list_read_and_undo_turns_within_the_grant() -> Result<()> {
    let home = home()?;
    git::run(&home, &home.work(), "init -q")?;
    home.write("d/a", "old\n")?;
    turn(&home, "edit", || home.write("d/a", "new\n"))?;
    let mut client = home.serve(&[])?;
    assert_eq!(client.call("timeline_list", json!({ "path": "d" }))?["turns"][0]["label"], "edit");
    assert_holds(
        client.call("fcheap_diff", json!({ "stash_id": "@1^", "other_stash_id": "@1", "patch": true }))?,
        "-old\\n+new",
    );
    assert_holds(client.call("cas_read", json!({ "stash_id": "@1^", "path": "d/a" }))?, "old");
    let mut narrow = cairn_proofs::client::Client::start(&mut home.command(["mcp", "--root", "d"]))?;
    assert_holds(narrow.call("timeline_undo", json!({})).unwrap_err(), "above the granted directory");
    assert_holds(client.call("timeline_undo", json!({ "project": "/" })).unwrap_err(), "outside the granted");
    client.call("timeline_undo", json!({}))?;
    assert_eq!(read(&home, "d/a").as_deref(), Some("old\n"));
    Ok(())
}
