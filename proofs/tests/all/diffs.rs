//! Renames, modes, binary files and what a patch leaves out.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
};

use anyhow::Result;
use cairn_proofs::{
    client::{Home, noise},
    repositories::{contents, git},
};
use serde_json::json;

use crate::{assert_holds, home};

fn numbered(lines: std::ops::Range<u32>) -> String {
    lines.map(|line| format!("line {line}\n")).collect()
}

/// Applies the patch from the latest stash to the directory, to a copy of that stash.
fn apply_to_copy(home: &Home) -> Result<()> {
    fs::write(home.path("patch"), home.command(["diff", "latest", ".", "--patch"]).output()?.stdout)?;
    home.run("restore latest --to ../copy")?;
    git::run(home, &home.path("copy"), "apply ../patch").map(drop)
}

#[test]
fn renames_and_modes_are_changes() -> Result<()> {
    let home = home()?;
    for (path, lines) in [("moved", 0..10), ("edited", 20..30), ("gone", 40..50), ("run", 0..1)] {
        home.write(path, numbered(lines))?;
    }
    home.run("save .")?;
    ["moved", "edited", "gone"].iter().try_for_each(|path| fs::remove_file(home.work().join(path)))?;
    for (path, lines) in [("to/mo ved", 0..10), ("to/edited", 21..31), ("new", 48..58)] {
        home.write(path, numbered(lines))?;
    }
    fs::set_permissions(home.work().join("run"), Permissions::from_mode(0o755))?;
    assert_eq!(
        home.run("diff latest .")?,
        "D gone\nA new\nM run\nR edited -> to/edited\nR moved -> to/mo ved"
    );
    let compared = home.json("diff latest .")?;
    assert_eq!(compared["OnlyInStash"], json!(["edited", "gone", "moved"]));
    assert_eq!((&compared["Changed"][0]["TargetMode"], &compared["Unchanged"]), (&json!("755"), &json!(0)));
    let stat = home.run("diff latest . --stat")?;
    for part in ["edited -> to/edited  +1 -1", "mode 644 -> 755", "5 files, +11 -11"] {
        assert_holds(&stat, part);
    }
    apply_to_copy(&home)?;
    assert_eq!(contents(&home.path("copy"))?, contents(&home.work())?);
    Ok(())
}

#[test]
fn a_patch_applies_where_only_binary_files_and_git_differ() -> Result<()> {
    let home = home()?;
    git::run(&home, &home.work(), "init")?;
    home.write("picture", noise(1, 50_000))?;
    home.write("icon", noise(2, 51))?;
    let id = home.run("save .")?;
    home.write("picture", noise(3, 50_001))?;
    home.write("icon", noise(4, 104))?;
    git::run(&home, &home.work(), "commit --allow-empty -m later")?;
    apply_to_copy(&home)?;
    for name in ["picture", "icon"] {
        assert_eq!(fs::read(home.path("copy").join(name))?, fs::read(home.work().join(name))?);
    }
    let for_a_model =
        home.serve(&[])?.call("fcheap_diff", json!({ "stash_id": id, "target_dir": ".", "patch": true }))?;
    assert_eq!(
        [&for_a_model["left_out"][0]["path"], &for_a_model["left_out"][1]["path"]],
        [".git", "picture"]
    );
    assert_holds(&for_a_model["patch"], "literal 104");
    Ok(())
}

#[test]
fn many_equal_lines_give_a_small_patch() -> Result<()> {
    let home = home()?;
    let equal = "same\n".repeat(100_000);
    home.write("file", format!("a\n{equal}b\n"))?;
    home.run("save .")?;
    home.write("file", format!("c\n{equal}d\n"))?;
    assert_holds(home.run("diff latest . --stat")?, "1 file, +2 -2");
    Ok(())
}

#[test]
fn a_patch_leaves_out_what_an_undeletable_file_is_in_the_way_of() -> Result<()> {
    let home = home()?;
    git::run(&home, &home.work(), "init repository")?;
    home.write("large", vec![b'a'; 17 << 20])?;
    home.run("save .")?;
    fs::remove_dir_all(home.work().join("repository"))?;
    fs::remove_file(home.work().join("large"))?;
    ["repository", "large/inner", "plain"].iter().try_for_each(|path| home.write(path, "new\n"))?;
    apply_to_copy(&home)?;
    assert!(home.path("copy/plain").exists());
    Ok(())
}
