//! A restore changes working files and nothing else, and a save says what it lacks.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
    process::Stdio,
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use cairn::internal::{Disk, Stage};
use cairn_core::effect::Change;
use cairn_proofs::{
    client::{Home, files_below, text},
    repositories::{self, contents, git},
    rig::{Rig, work},
};
use serde_json::{Value, json};

use crate::{assert_holds, home};

fn git(home: &Home, line: &str) -> Result<String> {
    git::run(home, &home.work(), line)
}

fn commit(home: &Home, path: &str, content: &str) -> Result<String> {
    home.write(path, content)?;
    for line in ["init", &format!("add -f {path}"), "commit -m change"] {
        git(home, line)?;
    }
    git(home, "rev-parse HEAD")
}

fn exists(home: &Home, path: &str) -> bool {
    home.work().join(path).exists()
}

#[test]
fn generated_repositories_are_saved_and_rolled_back_as_git_sees_them() -> Result<()> {
    let cairn = Path::new(env!("CARGO_BIN_EXE_cairn-under-test"));
    // In the last, only the earlier excludes and the later `.gitignore` together would ignore a file.
    [0..crate::sample(14), 68..69].into_iter().try_for_each(|seeds| repositories::run(cairn, seeds))
}

#[test]
fn an_existing_git_is_written_only_on_request() -> Result<()> {
    let home = home()?;
    let first = commit(&home, "app", "one")?;
    let id = home.run("save .")?;
    let second = commit(&home, "app", "two")?;
    let restored = home.json(&format!("restore {id} --to . --delete"))?;
    assert_eq!((text(&restored["left_alone"][0]["path"]), &restored["written"]), (".git".into(), &json!(1)));
    assert_holds(home.refuse(&format!("restore {id} --to .git/hooks"))?, "--overwrite-git");
    assert_eq!(git(&home, "rev-parse HEAD")?, second);

    let undo = text(&home.json(&format!("restore {id} --to . --overwrite-git"))?["undo_stash_id"]);
    assert_eq!(git(&home, "rev-parse HEAD")?, first);
    home.run(&format!("restore {undo} --to . --overwrite-git"))?;
    assert_eq!(git(&home, "rev-parse HEAD")?, second);
    Ok(())
}

#[test]
fn undo_takes_back_a_restored_git_unless_it_was_used() -> Result<()> {
    let home = home()?;
    commit(&home, "app", "one")?;
    let id = home.run("save .")?;
    fs::remove_dir_all(home.work().join(".git"))?;
    for is_used in [false, true] {
        let undo = text(&home.json(&format!("restore {id} --to ."))?["undo_stash_id"]);
        let head = if is_used { commit(&home, "app", "two")? } else { String::new() };
        home.run(&format!("restore {undo} --to ."))?;
        assert_eq!(exists(&home, ".git"), is_used);
        assert!(!is_used || git(&home, "fsck").and(git(&home, "rev-parse HEAD"))? == head);
    }
    Ok(())
}

#[test]
fn delete_spares_a_repository_that_a_plain_save_does_not_hold() -> Result<()> {
    let home = home()?;
    home.write("later/old", "")?;
    git(&home, "init held")?;
    let id = home.run("save .")?;
    git(&home, "init later")?;
    ["held/new", "later/new"].iter().try_for_each(|path| home.write(path, ""))?;
    assert_eq!(home.json(&format!("restore {id} --to . --delete"))?["left_alone"][1]["path"], "later");
    assert_eq!([exists(&home, "held/new"), exists(&home, "later/new")], [false, true]);
    Ok(())
}

#[test]
fn what_a_restore_takes_the_rule_from_stays_until_a_stash_could_hold_it() -> Result<()> {
    let home = home()?;
    home.write(".gitignore", "")?;
    let id = home.run("save . --gitignore")?;
    home.write(".gitignore", "*.csv\n")?;
    home.write("results/run.csv", "")?;
    for flags in ["", "--delete", "--delete"] {
        home.run(&format!("restore {id} --to . {flags}"))?;
        assert!(exists(&home, "results/run.csv"));
    }
    fs::remove_file(home.work().join("results/run.csv"))?;
    let later = home.run("save . --gitignore")?;
    home.write("results/run.csv", "")?;
    home.run(&format!("restore {later} --to . --delete"))?;
    assert!(!exists(&home, "results/run.csv"));
    Ok(())
}

#[test]
fn a_history_is_spared_under_any_name() -> Result<()> {
    let home = home()?;
    git(&home, "init --separate-git-dir=.repo")?;
    commit(&home, "app", "one")?;
    home.write(".jj/repo/log", "one")?;
    let id = home.run("save .")?;
    let second = commit(&home, "app", "two")?;
    git(&home, "clone --bare . backup.git")?;
    for path in [".jj/repo/log", "other/.hg/log", "other/draft"] {
        home.write(path, "two")?;
    }
    let mut wanted = contents(&home.work())?;
    home.run(&format!("restore {id} --to . --delete"))?;
    assert_eq!(git(&home, "rev-parse HEAD")?, second);
    let mut restored = contents(&home.work())?;
    assert_ne!(restored.remove(&b"app"[..]), wanted.remove(&b"app"[..]));
    assert_eq!(restored, wanted);
    Ok(())
}

#[test]
fn what_lost_its_rule_stays_after_a_move_and_in_a_restore_of_a_part() -> Result<()> {
    let home = home()?;
    home.write("project/part/file", "")?;
    git(&home, "init project")?;
    let (whole, part) = (home.run("save project --gitignore")?, home.run("save project/part --gitignore")?);
    home.write("project/.gitignore", "*.env\n")?;
    home.write("project/part/local.env", "")?;
    home.run(&format!("restore {whole} --to project --delete"))?;
    fs::rename(home.work().join("project"), home.work().join("moved"))?;
    home.run(&format!("restore {whole} --to moved --delete"))?;
    home.run(&format!("restore {part} --to moved/part --delete"))?;
    assert!(exists(&home, "moved/part/local.env"));
    Ok(())
}

#[test]
fn an_undo_takes_all_files_of_a_database_back_to_one_time() -> Result<()> {
    for (is_saved, is_written_later) in [(false, false), (true, true)] {
        let home = home()?;
        home.write(".gitignore", "*-wal\n")?;
        home.write(if is_saved { "app.db" } else { "other" }, database(1))?;
        let id = home.run("save . --gitignore")?;
        std::thread::sleep(Duration::from_millis(20));
        home.write("app.db", database(1))?;
        home.write("app.db-wal", "committed")?;
        assert_eq!(home.json("save . --gitignore")?["skipped"][0]["path"], "app.db-wal");
        let before = contents(&home.work())?;
        let undo = text(&home.json(&format!("restore {id} --to . --delete"))?["undo_stash_id"]);
        if is_written_later {
            home.write("app.db", database(2))?;
        }
        home.run(&format!("restore {undo} --to . --path app.db-wal"))?;
        assert_eq!(contents(&home.work())?, before);
    }
    Ok(())
}

fn database(fill: u8) -> Vec<u8> {
    let mut bytes = b"SQLite format 3\0".to_vec();
    bytes.resize(1024, fill);
    bytes
}

#[test]
fn a_database_is_never_left_beside_a_later_journal() -> Result<()> {
    for (flags, is_edited) in [("", true), ("", false), ("--path app.db", true), ("--delete", false)] {
        let home = home()?;
        home.write(".gitignore", "*-shm\n")?;
        home.write("app.db", database(1))?;
        home.write("app.db-wal", "saved")?;
        home.write("diary", [0; 1024])?;
        let id = home.run("save . --gitignore")?;
        std::thread::sleep(Duration::from_millis(20));
        home.write("app.db", database(1 + u8::from(is_edited)))?;
        for journal in ["app.db-wal", "app.db-shm", "app.db-journal", "diary-shm"] {
            home.write(journal, "later")?;
        }
        let before = contents(&home.work())?;
        let undo = text(&home.json(&format!("restore {id} --to . {flags}"))?["undo_stash_id"]);
        assert_eq!(fs::read_to_string(home.work().join("app.db-wal"))?, "saved");
        assert_eq!(
            ["app.db-shm", "app.db-journal", "diary-shm"].map(|path| exists(&home, path)),
            [false, false, true]
        );
        home.run(&format!("restore {undo} --to ."))?;
        assert_eq!(contents(&home.work())?, before);
    }
    Ok(())
}

#[test]
fn a_mode_is_not_changed_through_a_hard_link() -> Result<()> {
    let home = home()?;
    let [inside, outside] = [home.work().join("run"), home.path("run")];
    for (path, mode) in [(&inside, 0o755), (&outside, 0o600)] {
        fs::write(path, "same")?;
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    let id = home.run("save .")?;
    fs::remove_file(&inside)?;
    fs::hard_link(&outside, &inside)?;
    assert_eq!(home.json(&format!("restore {id} --to ."))?["changes"][0]["action"], "chmod");
    assert_eq!([inside.metadata()?.mode() & 0o777, outside.metadata()?.mode() & 0o777], [0o755, 0o600]);
    Ok(())
}

#[test]
fn two_restores_into_one_directory_leave_one_stash_or_the_other() -> Result<()> {
    let home = home()?;
    let mut stashes = Vec::new();
    for side in ["a", "b"] {
        (0..300).try_for_each(|file| home.write(format!("{side}/{side}{file}"), side))?;
        stashes.push((home.run(&format!("save {side}"))?, contents(&home.work().join(side))?));
    }
    for round in 0..4 {
        let target = format!("target{round}");
        let start = |id: &str| {
            home.command(["-q", "restore", id, "--delete", "--to", &target]).stdout(Stdio::null()).spawn()
        };
        for mut restore in [start(&stashes[0].0)?, start(&stashes[1].0)?] {
            assert!(restore.wait()?.success());
        }
        let left = contents(&home.work().join(target))?;
        assert!(stashes.iter().any(|(_, files)| *files == left), "{} files are left", left.len());
    }
    Ok(())
}

#[test]
fn a_restore_waits_for_one_from_another_store() -> Result<()> {
    let home = home()?;
    home.write("file", "saved")?;
    let id = home.run("save .")?;
    home.write("file", "edited")?;
    let directory = File::open(home.work())?;
    directory.lock()?;
    let mut restore = home.command(["-q", "restore", &id, "--to", "."]).stdout(Stdio::null()).spawn()?;
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(fs::read_to_string(home.work().join("file"))?, "edited");
    directory.unlock()?;
    assert!(restore.wait()?.success());
    Ok(())
}

fn set_mode(rig: &Rig, path: &str, mode: u16) {
    rig.disk.apply(&[Change::SetMode { place: work(path), mode }]).unwrap();
}

fn restore(rig: &mut Rig, saved: &Value) -> Result<Value> {
    let arguments = json!({ "stash_id": saved["manifest"]["id"], "target": "p", "delete": true });
    let reply = rig.reply("fcheap_restore", arguments)?;
    assert_eq!(
        reply["result"]["isError"] == true,
        reply["result"]["structuredContent"]["verified"] == false,
        "{reply}"
    );
    Ok(reply["result"]["structuredContent"].clone())
}

#[test]
fn a_save_names_what_it_cannot_read_and_a_restore_leaves_that_alone() -> Result<()> {
    let mut rig = Rig::default();
    for path in ["p/closed/file", "p/open", "p/secret"] {
        rig.put(path, "saved");
    }
    let whole = rig.call("fcheap_save", json!({ "path": "p" }))?;
    rig.put("p/secret", "edited");
    set_mode(&rig, "p/closed", 0);
    set_mode(&rig, "p/secret", 0);
    let partial = rig.call("fcheap_save", json!({ "path": "p" }))?;
    let reason = "cannot be read";
    assert_eq!(
        partial["skipped"],
        json!([{ "path": "closed", "reason": reason }, { "path": "secret", "reason": reason }])
    );
    assert_eq!((&partial["failed_count"], &partial["manifest"]["file_count"]), (&json!(2), &json!(1)));
    let diff = rig.call("fcheap_diff", json!({ "stash_id": whole["manifest"]["id"], "target_dir": "p" }))?;
    assert_eq!((&diff["left_out"][0]["path"], &diff["OnlyInStash"]), (&json!("closed"), &json!([])));
    let ids = json!({ "stash_id": whole["manifest"]["id"], "other_stash_id": partial["manifest"]["id"] });
    let diff = rig.call("fcheap_diff", ids)?;
    assert_eq!((&diff["left_out"][1]["path"], &diff["OnlyInStash"]), (&json!("secret"), &json!([])));

    rig.put("p/open", "edited");
    let restored = restore(&mut rig, &whole)?;
    assert_eq!((&restored["written"], &restored["mismatch_count"]), (&json!(1), &json!(2)));
    set_mode(&rig, "p/closed", 0o755);
    set_mode(&rig, "p/secret", 0o644);
    assert_eq!(restore(&mut rig, &partial)?["deleted"], 0);
    Ok(())
}

#[test]
fn a_restore_goes_on_past_what_it_cannot_write() -> Result<()> {
    let disk = Arc::new(cairn::internal::SimulatedDisk::default());
    let stage = Arc::new(Stage::simulated(disk.clone()));
    let mut rig = Rig::on(disk, stage.world(), [1; 32]);
    for path in ["p/app", "p/locked/new/file", "p/locked/out", "p/zone"] {
        rig.put(path, "saved");
    }
    let saved = rig.call("fcheap_save", json!({ "path": "p" }))?;
    let gone = [
        Change::Remove { place: work("p/locked/new/file") },
        Change::RemoveDirectory { place: work("p/locked/new") },
    ];
    rig.disk.apply(&gone).unwrap();
    for path in ["p/app", "p/locked/extra", "p/locked/out", "p/zone"] {
        rig.put(path, "edited");
    }
    let locked = rig.tree("p/locked");
    let failure = json!({ "fail": { "on": "change", "at": "root0:p/locked", "error": "permission_denied" } });
    stage.set(&serde_json::from_value(failure)?)?;
    let restored = restore(&mut rig, &saved)?;
    let refused =
        ["extra", "new", "out"].map(|name| format!("locked/{name} (cannot be written: permission denied)"));
    assert_eq!(
        (&restored["written"], &restored["deleted"], &restored["mismatches"]),
        (&json!(2), &json!(0), &json!(refused))
    );
    assert_eq!(rig.tree("p/locked"), locked);
    Ok(())
}

#[test]
fn rehash_reads_what_the_stamps_hide() -> Result<()> {
    let home = home()?;
    home.write("file", "content")?;
    std::thread::sleep(Duration::from_millis(2100));
    let first = home.json("save .")?;
    let pages =
        || anyhow::Ok(files_below(&home.store().join("_cairn/cache/stat"))?.pop().unwrap().metadata()?.ino());
    let learned = pages()?;
    home.run("save .")?;
    assert_eq!(pages()?, learned);
    assert_eq!(home.json("save . --rehash")?["manifest"]["content_hash"], first["manifest"]["content_hash"]);
    assert_ne!(pages()?, learned, "the cache was not learned anew");
    Ok(())
}

#[test]
fn a_save_clears_what_a_killed_one_left() -> Result<()> {
    let home = home()?;
    home.write("file", "")?;
    home.run("save .")?;
    let leftover = home.store().join("_stage/cairn_left");
    File::create(&leftover)?.set_modified(SystemTime::now() - Duration::from_secs(3600))?;
    home.run("save .")?;
    assert!(!leftover.exists());
    Ok(())
}

#[test]
fn a_damaged_index_fails_a_save_and_never_a_rollback() -> Result<()> {
    let home = home()?;
    commit(&home, "app", "one")?;
    let id = home.run("save . --gitignore")?;
    for path in [".git/index", "app", "extra"] {
        home.write(path, "DIRC and nothing that makes sense")?;
    }
    assert_holds(home.refuse("save . --gitignore")?, "index is damaged");
    assert_eq!(home.json(&format!("restore {id} --to . --delete"))?["deleted"], 1);
    Ok(())
}

#[test]
fn a_save_of_an_ignored_directory_says_so() -> Result<()> {
    let home = home()?;
    commit(&home, ".gitignore", "build/\n")?;
    home.write("build/logs/run", "")?;
    assert_holds(&home.json("save build/logs --gitignore")?["warning"], "git ignores this directory");
    Ok(())
}

#[test]
fn rules_are_found_through_a_link_and_past_a_stray_git() -> Result<()> {
    let home = home()?;
    commit(&home, ".gitignore", "by-file\r")?;
    std::os::unix::fs::symlink("work", home.path("link"))?;
    home.write("../.gitconfig", "[includeIf \"gitdir:~/link/\"]\npath = included\n")?;
    home.write("../included", "[core]\nexcludesFile = ~/ignored\n")?;
    home.write("../ignored", "by-setting\n")?;
    ["part/.git/stray", "part/by-file", "part/by-setting", "part/kept"]
        .iter()
        .try_for_each(|path| home.write(path, ""))?;
    let manifest = &home.json("save part --gitignore")?["manifest"];
    assert_eq!((&manifest["file_count"], &manifest["files"][0]["path"]), (&json!(1), &json!("kept")));
    Ok(())
}
