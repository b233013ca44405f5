//! Whatever an agent destroys comes back: ignored data, files that no checkpoint holds, and the project itself.

use std::{fs, os::unix::fs::MetadataExt};

use anyhow::Result;
use cairn_proofs::{
    client::{Event, Home, assert_silent, files_below, noise, text},
    repositories::contents,
};
use serde_json::{Value, json};

use crate::{agent, assert_holds, project, read, turns, undo_in_part};

const SMALL_LIMITS: &str = "checkpoint_file_limit = '100 KB'\ncheckpoint_ignored_limit = '200 KB'\n";

/// Takes a turn, and checks that undo and redo each give every byte below `directory`.
fn assert_undone(home: &Home, directory: &str, lines: &[&str]) -> Result<()> {
    let files = || {
        let mut all = contents(&home.work().join(directory))?;
        all.retain(|path, _| !path.split(|byte| *byte == b'/').any(|name| name == b".git"));
        anyhow::Ok(all)
    };
    let before = files()?;
    agent(home, lines)?;
    let after = files()?;
    assert!(before != after, "{lines:?} changes nothing");
    for (command, expected) in [("undo", &before), ("redo", &after), ("undo", &before)] {
        let said = home.run(command)?;
        assert!(files()? == *expected, "{command} of {lines:?} said {said}");
    }
    Ok(())
}

fn protected_bytes(home: &Home) -> Result<u64> {
    let mut files = files_below(&home.store())?;
    files.retain(|file| file.iter().any(|name| name == "protected"));
    Ok(files.iter().flat_map(fs::metadata).map(|stat| stat.len()).sum())
}

#[test]
fn ignored_data_comes_back() -> Result<()> {
    let home = project(
        "",
        "printf '.env\n*.db\nnotes/\n' > .gitignore; mkdir -p notes/old; echo 1 > notes/old/a; echo 2 > .env",
    )?;
    home.write("app.db", noise(1, 2 << 20))?;
    for line in [
        "git clean -fdx",
        "rm -r notes",
        "echo x > .env",
        ": > app.db",
        "rm app.db && mkdir app.db",
        "mv notes kept",
        "echo new > notes/new",
        "sh -c 'eval \"$0\"' 'rm notes/old/a .env'",
    ] {
        assert_undone(&home, "", &[line])?;
    }
    Ok(())
}

#[test]
fn by_products_make_no_turn_and_are_never_deleted() -> Result<()> {
    let make = "mkdir -p target node_modules/a out data; date +%N | tee run.log target/a node_modules/a/b out/c data/$$";
    let home = project(
        "",
        &format!(
            "printf '*.log\ntarget/\nnode_modules/\nout/\ndata/\n' > .gitignore; echo '{make}' > make; sh make"
        ),
    )?;
    agent(&home, &["echo 1 > a"])?;
    agent(&home, &["sh make"])?;
    agent(&home, &["rm -rf node_modules target"])?;
    assert_eq!(turns(&home)?, ["agent echo 1 > a: added a"]);
    assert_eq!(home.run("undo")?, "D a");
    assert_eq!(files_below(&home.work().join("data"))?.len(), 2);
    Ok(())
}

#[test]
fn what_is_over_the_limits_is_named_beforehand_and_protected_when_a_tool_names_it() -> Result<()> {
    let home = project(SMALL_LIMITS, "printf 'data/\nnotes/\n' > .gitignore; mkdir notes; echo 1 > notes/a")?;
    for (seed, path) in [(1, "video"), (2, "data/a"), (3, "data/deep/b")] {
        home.write(path, noise(seed, 150_000))?;
    }
    for command in ["init claude", "status", "doctor"] {
        let output = home.command(command.split(' ')).output()?;
        let said = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(said.contains("checkpoint: data (") && said.contains("checkpoint: video ("), "{said}");
        assert!(!said.contains("checkpoint: notes"), "{said}");
    }
    for line in [
        "rm video",
        "echo x > video",
        "rm -r data",
        "rm data/*",
        "truncate -s0 data/a",
        "git clean -fdx",
        "mv video data/v",
    ] {
        assert_undone(&home, "", &[line])?;
    }
    Ok(())
}

#[test]
fn a_deleted_file_is_held_by_a_link_and_one_that_survives_is_let_go() -> Result<()> {
    let home = project(&format!("{SMALL_LIMITS}checkpoint_protected_limit = '50 MB'\n"), "true")?;
    home.write("video", vec![0; 34_000_000])?;
    let inode = || anyhow::Ok(fs::metadata(home.work().join("video"))?.ino());
    let first = inode()?;
    agent(&home, &["false && rm video"])?;
    assert_eq!((protected_bytes(&home)?, fs::metadata(home.work().join("video"))?.nlink()), (0, 1));
    // The second time, the first link takes none of the room.
    for _ in 0..2 {
        agent(&home, &["rm video"])?;
        home.run("vacuum")?;
        assert_eq!(home.run("undo")?, "A video");
        assert_eq!(inode()?, first);
    }
    Ok(())
}

#[test]
fn what_an_unknown_program_destroys_unprotected_is_named_by_the_undo() -> Result<()> {
    let home = project(SMALL_LIMITS, "echo 'rm video; echo 1 > a' > tidy")?;
    home.write("video", noise(1, 150_000))?;
    agent(&home, &["sh tidy"])?;
    assert_eq!(undo_in_part(&home, "undo")?["unseen"], json!([home.work().join("video")]));
    assert_eq!(read(&home, "a"), None);
    Ok(())
}

#[test]
fn the_client_is_asked_only_before_what_cannot_be_kept_is_destroyed() -> Result<()> {
    let home = project(&format!("{SMALL_LIMITS}checkpoint_protected_limit = '500 KB'\n"), "true")?;
    home.write("small", noise(1, 150_000))?;
    home.write("huge", noise(2, 600_000))?;
    let reply = |line| {
        let payload = Event::Before(line).payload("one", &home.work()).to_string();
        anyhow::Ok(home.start_hook("claude", payload)?.wait_with_output()?.stdout)
    };
    for line in
        ["rm small", "cat huge", "mv huge other", "rm -rf node_modules", "echo >> huge", "chmod 600 huge"]
    {
        assert_eq!(reply(line)?, b"", "{line}");
    }
    for line in ["rm huge", "echo > huge", "git clean -f"] {
        let reply: Value = serde_json::from_slice(&reply(line)?)?;
        assert_eq!(reply["hookSpecificOutput"]["permissionDecision"], "ask", "{line}");
        assert_holds(text(&reply["hookSpecificOutput"]["permissionDecisionReason"]), "work/huge");
    }
    agent(&home, &["git stash -qu"])?;
    assert_holds(&undo_in_part(&home, "undo")?["left_alone"], "huge");
    Ok(())
}

#[test]
fn files_outside_the_project_come_back() -> Result<()> {
    let home =
        project("", "mkdir -p ../else/old && cd ../else && seq 9 > rc && echo 1 > old/a && ln -s rc link")?;
    for line in [
        "echo more >> ~/else/rc",
        "sed -i s/5/five/ ../else/rc",
        "rm -rf ../else/old ../else/link",
        "mkdir -p ../else/new/deep && echo 1 > ../else/new/deep/a",
        "cd ../else && mv old/a b",
        "echo through > ../else/link",
        "mv ../else/rc .",
    ] {
        assert_undone(&home, "../else", &[line])?;
    }
    assert_eq!(read(&home, "rc"), None);
    Ok(())
}

#[test]
fn a_later_edit_outside_the_project_stays() -> Result<()> {
    let home = project("", "seq 5 > ../rc")?;
    agent(&home, &["sed -i s/1/agent/ ~/rc"])?;
    home.shell("sed -i s/5/mine/ ../rc")?;
    home.run("undo")?;
    assert_eq!(read(&home, "../rc").as_deref(), Some("1\n2\n3\n4\nmine\n"));
    agent(&home, &["sed -i s/1/agent/ ~/rc"])?;
    home.shell("sed -i s/agent/mine/ ../rc")?;
    assert_holds(&undo_in_part(&home, "undo")?["left_alone"], "changed since");
    assert_eq!(read(&home, "../rc").as_deref(), Some("mine\n2\n3\n4\nmine\n"));
    home.shell("mv ../rc ../aside")?;
    home.run("undo")?;
    assert_eq!(read(&home, "../rc").as_deref(), Some("1\n2\n3\n4\nmine\n"));
    Ok(())
}

#[test]
fn edits_in_a_sibling_and_in_an_inner_repository_are_undone() -> Result<()> {
    let home = project("", "true")?;
    for top in ["../sibling", "inner"] {
        home.shell(&format!(
            "git init -q {top} && cd {top} && echo 80 > a && git add a && git commit -qm first"
        ))?;
        let path = format!("{top}/a");
        home.hook("one", Event::Prompt("Set the port"))?;
        home.hook("one", Event::BeforeEdit(&path))?;
        home.write(&path, "8080")?;
        home.hook("one", Event::Edit(&path))?;
        home.run("undo")?;
        assert_eq!(read(&home, &path).as_deref(), Some("80\n"));
        agent(&home, &[&format!("rm -rf {top}")])?;
        home.run("undo")?;
        assert_eq!(
            home.shell(&format!("cd {top} && git fsck && git status -s && git log --format=%s"))?,
            "first"
        );
    }
    agent(&home, &["cd inner && echo 1 > a && git commit -qam second"])?;
    home.run("undo")?;
    assert_eq!(home.shell("cd inner && git status -s && git log --format=%s")?, "first");
    Ok(())
}

#[test]
fn a_deleted_repository_or_project_comes_back_with_its_unpushed_commits() -> Result<()> {
    for lines in [
        &["rm -rf .git"][..],
        &["git checkout -q --orphan trial && git rm -rfq .", "rm -rf .git"],
        &["cd .. && rm -rf work"],
        &["rm -rf ./* ./.[a-z]*"],
    ] {
        let home = project("", "echo 1 > a; echo .env > .gitignore; echo 2 > .env")?;
        home.shell("echo 3 > draft; echo 4 > staged; git add staged")?;
        let view = "git fsck; git status -sb; git log --format=%H; cat a .env draft staged";
        let before = home.shell(view)?;
        agent(&home, lines)?;
        fs::create_dir_all(home.work())?;
        home.run("undo")?;
        assert_eq!(home.shell(view)?, before, "{lines:?}");
    }
    Ok(())
}

#[test]
fn after_a_fresh_clone_the_files_come_back_and_the_old_history_lies_beside_the_new() -> Result<()> {
    let home = project("", "echo 1 > a")?;
    home.shell("git clone -q . ../origin; echo 2 > a; git commit -qam unpushed; echo 3 > draft")?;
    agent(&home, &["cd .. && rm -rf work && git clone -q origin work"])?;
    assert_holds(&home.json("undo")?["warnings"], ".git-before-undo");
    assert_eq!(home.shell("cat a draft; git status -s; git log --format=%s")?, "2\n3\n M a\n?? draft\nfirst");
    assert_eq!(home.shell("git --git-dir=.git-before-undo log --format=%s")?, "unpushed\nfirst");
    Ok(())
}

#[test]
fn a_small_new_file_is_kept_after_a_flood() -> Result<()> {
    let home = project("checkpoint_quota = '4 MB'\n", "true")?;
    home.hook("one", Event::Prompt("Flood"))?;
    (0..600).try_for_each(|number| home.write(format!("junk/{number}"), noise(number, 10_000)))?;
    // Until their stamps have settled, each checkpoint reads them again.
    std::thread::sleep(std::time::Duration::from_millis(2100));
    home.hook("one", Event::Shell)?;
    home.write("source", noise(1000, 10_000))?;
    agent(&home, &["sh -c 'eval \"$0\"' 'rm source'"])?;
    assert_eq!(home.run("undo")?, "A source");
    Ok(())
}

#[test]
fn undo_follows_a_large_directory_that_was_renamed_since() -> Result<()> {
    let home = project("", "mkdir old && cd old && for n in $(seq 2500); do echo $n > $n; done")?;
    agent(&home, &["echo agent > old/7; rm old/8; echo new > old/new"])?;
    home.shell("mv old new")?;
    assert_eq!(home.run("undo")?, "M new/7\nA new/8\nD new/new");
    assert!(!home.work().join("old").exists());
    Ok(())
}

#[test]
fn the_next_undo_finishes_one_that_was_killed_and_clears_what_it_left() -> Result<()> {
    let home = project("", "mkdir d && cd d && for n in $(seq 1500); do echo $n > $n; done")?;
    let before = contents(&home.work().join("d"))?;
    agent(&home, &["sed -i 's/$/x/' d/* && git commit -qam second"])?;
    let is_waiting = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".cairn-");
    let mut undo = home.command(["undo"]).spawn()?;
    while !fs::read_dir(home.work().join("d"))?.flatten().any(|entry| is_waiting(&entry)) {
        assert!(undo.try_wait()?.is_none(), "it has ended before it could be killed");
    }
    undo.kill()?;
    undo.wait()?;
    home.run("undo")?;
    assert!(contents(&home.work().join("d"))? == before);
    assert_eq!(home.shell("git status -s; git log --format=%s")?, "first");
    Ok(())
}

#[test]
fn what_is_moved_out_of_by_products_goes_back() -> Result<()> {
    let home = project("", "echo build > .gitignore; mkdir build ../else; echo only > build/result")?;
    for line in ["mv build/result .", "mv build/result ../else/"] {
        assert_undone(&home, "", &[line])?;
    }
    Ok(())
}

#[test]
fn a_moved_file_comes_back_as_it_was_although_it_is_overwritten_in_its_new_place() -> Result<()> {
    let home = project(SMALL_LIMITS, "head -c 34000000 /dev/zero > big; echo big* > .gitignore")?;
    for lines in [&["mv big big.old", "echo x > big.old"][..], &["mv big big.old && echo x > big.old"]] {
        agent(&home, lines)?;
        home.run("undo")?;
        assert_eq!(home.shell("wc -c big*")?, "34000000 big", "{lines:?}");
    }
    Ok(())
}

#[test]
fn source_beside_a_tag_of_a_build_comes_back() -> Result<()> {
    let home =
        project("", "mkdir -p ../else/Pods ../else/venv; cd ../else; touch pyvenv.cfg a.py Pods/b venv/c")?;
    for line in ["rm -rf ../else/*", "rm ../else/venv/c", "find ../else -name '*.py' -delete"] {
        assert_undone(&home, "../else", &[line])?;
    }
    assert_eq!(fs::metadata(home.path("else/a.py"))?.nlink(), 1);
    Ok(())
}

#[test]
fn an_old_journal_is_never_put_beside_a_newer_database() -> Result<()> {
    let home = project("", "mkdir ../app; head -c 4096 /dev/zero | tee ../app/db > ../app/db-wal")?;
    agent(&home, &["rm -r ../app"])?;
    home.write("../app/db", noise(1, 8192))?;
    assert_holds(&undo_in_part(&home, "undo")?["left_alone"], "app/db");
    assert_eq!(home.shell("ls ../app")?, "db");
    home.shell("rm ../app/db")?;
    home.run("undo 2")?;
    assert_eq!(home.shell("ls ../app")?, "db\ndb-wal");
    Ok(())
}

#[test]
fn what_the_person_saves_outside_the_project_while_a_tool_waits_for_permission_stays() -> Result<()> {
    let home = project("", "mkdir ../else; echo 1 > a; seq 5 > ../rc")?;
    home.hook("one", Event::Prompt("Copy"))?;
    home.run_as_agent_after("cp ./* ../else/", || {
        home.shell("echo mine > ../else/thesis; sleep 3.5").map(drop)
    })?;
    let edit = |event: Event, response: Value| {
        let mut payload = event.payload("one", &home.work());
        payload["tool_input"] =
            json!({ "file_path": home.path("rc"), "old_string": "1", "new_string": "agent" });
        payload["tool_response"] = response;
        assert_silent(home.start_hook("claude", payload.to_string())?)
    };
    edit(Event::BeforeEdit("../rc"), Value::Null)?;
    home.shell("echo mine >> ../rc; sed -i s/1/agent/ ../rc")?;
    edit(Event::Edit("../rc"), json!({ "originalFile": "1\n2\n3\n4\n5\nmine\n" }))?;
    home.run("undo")?;
    assert_eq!(home.shell("ls ../else; xargs < ../rc")?, "thesis\n1 2 3 4 5 mine");
    Ok(())
}

#[test]
fn results_that_a_script_deletes_come_back_but_a_build_makes_no_turn() -> Result<()> {
    let build = "rm -f out/js/*; date +%N | tee out/js/$$ lib.a coverage.xml; sleep 1.6";
    let home = project(
        "",
        &format!(
            "printf 'out/\n*.a\n*.xml\n' > .gitignore; mkdir -p out/js; echo 1 > out/result; echo '{build}' > build; sh build"
        ),
    )?;
    agent(&home, &["sh build"])?;
    assert_eq!(turns(&home)?, [""; 0]);
    assert_undone(&home, "", &["echo out/result | xargs rm"])
}

#[test]
fn a_file_or_directory_that_outgrows_the_checkpoints_is_still_undone() -> Result<()> {
    let home = project(SMALL_LIMITS, "echo data > .gitignore; mkdir data; echo 1 | tee a data/n data/m")?;
    home.write("../large", noise(1, 150_000))?;
    for lines in [
        &["cp ../large a"][..],
        &["cp ../large a", "echo 2 > a", "echo 3 >> a"],
        &["rm data/m; echo 2 > data/n; cp ../large data/x; cp ../large data/y"],
        &["echo 2 > data/n", "cp ../large data/x; cp ../large data/y"],
    ] {
        assert_undone(&home, "", lines)?;
    }
    agent(&home, &["rm data/m; echo 2 > data/n"])?;
    home.shell("cp ../large data/x; cp ../large data/y")?;
    assert_eq!(home.run("undo")?, "A data/m\nM data/n");
    assert_undone(&home, "", &["rm data/x", "echo 3 > data/n"])
}

#[test]
fn a_large_file_that_the_turn_made_anew_comes_back() -> Result<()> {
    let home = project(SMALL_LIMITS, "head -c 150000 /dev/zero > video")?;
    assert_undone(&home, "", &["rm video", "echo new > video", "echo more >> video"])
}

#[test]
fn a_rewind_brings_back_what_later_turns_destroyed_in_the_project() -> Result<()> {
    let home = project(SMALL_LIMITS, "head -c 150000 /dev/zero > video")?;
    agent(&home, &["rm -rf .git video", "echo 1 > ../rc"])?;
    home.run("rewind @1")?;
    assert_eq!(home.shell("git status -s; git log --format=%s; cat ../rc")?, "first\n1");
    Ok(())
}

#[test]
fn a_script_that_deletes_from_a_directory_which_is_too_large_is_named_and_one_that_adds_is_not() -> Result<()>
{
    let home = project(
        SMALL_LIMITS,
        "echo data > .gitignore; mkdir data; head -c 150000 /dev/zero | tee data/a data/b > data/c",
    )?;
    agent(&home, &["sh -c 'eval \"$0\"' 'sleep 0.1; touch data/new'"])?;
    assert_eq!(turns(&home)?, [""; 0]);
    std::thread::sleep(std::time::Duration::from_millis(200));
    agent(&home, &["sh -c 'eval \"$0\"' 'sleep 0.1; rm data/a'"])?;
    assert_holds(&undo_in_part(&home, "undo")?["unseen"], "work/data");
    Ok(())
}

#[test]
fn logs_among_data_come_back_with_it_and_lost_build_output_is_named() -> Result<()> {
    let home = project(
        "",
        "printf 'data/\nbuild/\n*.log\n' > .gitignore; mkdir -p data/build build; echo 1 | tee data/a data/a.log data/build/b build/c",
    )?;
    assert_undone(&home, "", &["rm -r data"])?;
    agent(&home, &["git clean -fdx"])?;
    assert_holds(home.run("timeline")?, "also data/a.log and more");
    assert_eq!(home.json("undo")?["left_alone"][0]["path"], "build");
    assert_eq!(files_below(&home.work().join("data"))?.len(), 3);
    Ok(())
}
