//! Drops, sweeps and vacuums of a remote. The simulator has their races.

use std::{
    fs::{self, File},
    process::Command,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use cairn_proofs::client::{Home, assert_same, files_below, items, noise, output_of, text};

use crate::{assert_holds, has_part, in_repository, read, remote_bytes, with_remote};

fn names(home: &Home) -> Result<Vec<String>> {
    Ok(items(&home.json("list --remote team --include-expired")?).map(|stash| text(&stash["name"])).collect())
}

fn age_by_two_days(home: &Home) -> Result<()> {
    for file in files_below(&home.path("remote"))? {
        File::open(file)?.set_modified(SystemTime::now() - Duration::from_secs(2 * 86_400))?;
    }
    Ok(())
}

#[test]
fn a_vacuum_erases_what_was_dropped_and_a_push_does_not_bring_it_back() -> Result<()> {
    let home = with_remote()?;
    home.write("tree/shared", noise(1, 2_000_000))?;
    home.write("tree/secret", noise(2, 100))?;
    let first = home.run("save tree --name first")?;
    fs::remove_file(home.work().join("tree/secret"))?;
    home.run("save tree --name second")?;
    home.run("push team")?;
    assert_holds(home.refuse(&format!("drop {first} --remote team"))?, "--force");
    assert_holds(home.refuse("drop latest --remote team --force")?, "never a name");
    home.run(&format!("drop team:{first} --remote team --force"))?;
    assert_eq!(home.json("push team")?["dropped_there"][0], *first);
    assert_eq!(names(&home)?, ["second"]);
    assert!(has_part(&remote_bytes(&home)?, noise(2, 100)));
    home.run("vacuum --remote team")?;
    assert!(!has_part(&remote_bytes(&home)?, noise(2, 100)) && remote_bytes(&home)?.len() < 2_020_000);
    home.run("restore team:second --to copy --store ../other")?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))?;
    assert_eq!(home.json("vacuum --remote team")?["freed_bytes"], 0);
    home.run(&format!("push team --stash {first}"))?;
    assert_eq!(names(&home)?, ["second", "first"]);
    Ok(())
}

#[test]
fn filters_and_sweeps_spare_what_is_tagged_keep() -> Result<()> {
    let home = with_remote()?;
    home.write("file", "x")?;
    for labels in ["expired --ttl 0s", "kept --ttl 0s --tag keep,ci", "ci --tag ci", "other"] {
        home.run(&format!("save file --name {labels}"))?;
    }
    home.run("push team")?;
    home.run("sweep --remote team")?;
    assert_eq!(names(&home)?.len(), 4);
    home.run("sweep --remote team --apply")?;
    home.run("drop --remote team --tag ci --include-expired --force")?;
    assert_eq!(names(&home)?, ["other", "kept"]);
    assert_eq!(items(&home.json("list --include-expired")?).count(), 4);
    Ok(())
}

#[test]
fn what_a_dead_push_left_goes_after_a_day_by_the_remotes_clock() -> Result<()> {
    let home = with_remote()?;
    home.write("file", noise(1, 100_000))?;
    home.run("save file")?;
    home.run("push team")?;
    fs::remove_dir_all(home.path("remote/index"))?;
    fs::write(home.path("remote/packs/.tmp123.partial"), noise(2, 50_000))?;
    assert!(home.json("vacuum --remote team")?["unfinished_bytes"].as_u64() > Some(150_000));
    age_by_two_days(&home)?;
    assert!(home.json("vacuum --remote team")?["freed_bytes"].as_u64() > Some(150_000));
    assert_eq!(files_below(&home.path("remote/packs"))?.len(), 0);
    Ok(())
}

#[test]
fn a_vacuum_stops_at_a_stash_that_is_not_whole() -> Result<()> {
    let home = with_remote()?;
    home.write("file", "x")?;
    let id = home.run("save file")?;
    home.run("push team")?;
    fs::remove_file(files_below(&home.path("remote/packs"))?.remove(0))?;
    assert_holds(home.refuse("vacuum --remote team")?, &format!("the stash {id} is not whole"));
    home.run("push team --repair")?;
    home.run("vacuum --remote team")?;
    assert_eq!(home.run("pull team --store ../other")?, id);
    Ok(())
}

fn with_fixture(name: &str) -> Result<Home> {
    let home = with_remote()?;
    output_of(
        Command::new("cp")
            .arg("-R")
            .arg(in_repository("fixtures/remotes").join(name))
            .arg(home.path("remote")),
    )?;
    Ok(home)
}

/// Each fixture has the stashes `old` and `new`, and the subjects `plan` and `tree`.
fn assert_whole(home: &Home, store: &str) -> Result<()> {
    let run = |line: &str| home.run(&format!("{line} --store ../{store}"));
    assert_holds(run("cas read --stash team:new --path note.txt")?, "the second version");
    run("pull team")?;
    run("verify")?;
    assert_holds(run("cas read --subject plan")?, "step two");
    run(&format!("restore --hash {} --to {store}", run("evo head tree")?))?;
    assert_eq!(read(home, &format!("{store}/note.txt")).as_deref(), Some("the first version\n"));
    Ok(())
}

#[test]
fn the_remotes_of_every_format_open() -> Result<()> {
    for name in ["format-1", "format-2", "format-2-encrypted"] {
        let home = with_fixture(name)?;
        home.write("key", "the key of the fixture")?;
        home.run(&format!("config set remote_key_file {}", home.work().join("key").display()))?;
        assert_eq!(names(&home)?, ["new", "old"]);
        assert_whole(&home, "other")?;
    }
    Ok(())
}

#[test]
fn a_remote_of_the_first_release_stays_so_until_something_is_dropped() -> Result<()> {
    let home = with_fixture("format-1")?;
    let format = || {
        anyhow::Ok(serde_json::from_slice::<serde_json::Value>(&fs::read(home.path("remote/format.json"))?)?["format"].take())
    };
    home.write("file", noise(1, 100_000))?;
    home.run("save file --name mine")?;
    home.run("push team")?;
    assert_eq!((format()?, files_below(&home.path("remote/stashes"))?.len()), (1.into(), 4));

    let [mine, old] =
        ["mine", "old"].map(|name| text(&home.json(&format!("info team:{name}")).unwrap()["id"]));
    assert_eq!(home.json(&format!("drop {mine} {old} --remote team --force"))?["upgraded"], true);
    assert_eq!(format()?, 2);
    assert!(home.json("vacuum --remote team")?["waits_until"].is_string());
    assert!(has_part(&remote_bytes(&home)?, noise(1, 100)));
    assert_whole(&home, "second")?;
    age_by_two_days(&home)?;
    home.run("vacuum --remote team")?;
    assert!(!has_part(&remote_bytes(&home)?, noise(1, 100)));
    assert_eq!((names(&home)?, files_below(&home.path("remote/stashes"))?.len()), (vec!["new".into()], 0));
    assert_whole(&home, "third")
}

#[test]
fn a_newer_remote_is_refused_and_left_untouched() -> Result<()> {
    let home = with_fixture("format-2")?;
    fs::write(home.path("remote/format.json"), r#"{"format":3,"encryption":"other"}"#)?;
    let before = remote_bytes(&home)?;
    for line in
        ["push team", "pull team", "info team:new", "vacuum --remote team", "sweep --remote team --apply"]
    {
        assert_holds(home.refuse(line)?, "format 3");
    }
    assert_eq!(remote_bytes(&home)?, before);
    Ok(())
}
