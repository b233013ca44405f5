//! Drops, sweeps, vacuums and migrations of a remote. The simulator has their races.

use std::{
    fs::{self, File},
    process::Command,
    time::{Duration, SystemTime},
};

use anyhow::Result;
use cairn_core::internal::Hash;
use cairn_proofs::{
    client::{Home, assert_same, files_below, items, noise, output_of, text},
    sim::{Ending, RemoteAction, interrupt_at_every_request},
};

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
        let before = remote_bytes(&home)?;
        assert_eq!(names(&home)?, ["new", "old"]);
        assert_whole(&home, "other")?;
        assert_eq!(home.json("push team --dry-run --store ../other")?["blobs"], 0);
        home.run("sweep --remote team")?;
        assert!(remote_bytes(&home)? == before, "{name} was written to");
    }
    Ok(())
}

const UPGRADED_MARKER: &str = r#"{"format":2,"upgraded":true}"#;
const OLD: &str = "old_20261229";

fn assert_migrated(home: &Home) -> Result<()> {
    assert_eq!(fs::read_to_string(home.path("remote/format.json"))?, UPGRADED_MARKER);
    for folder in ["remote/stashes", "remote/blobs"] {
        assert_eq!(fs::read_dir(home.path(folder))?.count(), 0, "{folder}");
    }
    Ok(())
}

#[test]
fn each_kind_of_write_migrates_a_remote_of_format_1() -> Result<()> {
    for (write, left) in [
        ("push team", &["mine", "new", "old"][..]),
        ("push team --repair", &["mine", "new", "old"]),
        (&format!("drop {OLD} --remote team --force"), &["new"]),
        ("vacuum --remote team", &["new", "old"]),
    ] {
        let home = with_fixture("format-1")?;
        let labels = home.json("info team:new")?;
        home.write("file", "x")?;
        home.run("save file --name mine")?;
        assert_eq!(home.json(write)?["upgraded"], true, "{write}");
        assert_migrated(&home)?;
        assert_eq!(home.json("vacuum --remote team --idle")?["upgraded"], false);
        assert_eq!(names(&home)?, left, "{write}");
        assert_eq!(home.json("info team:new")?, labels);
        assert_whole(&home, "other")?;
    }
    Ok(())
}

/// A drop or a push once changed only the marker, and left the objects of format 1 to a later vacuum.
#[test]
fn objects_of_format_1_beside_an_index_are_listed_and_then_migrated() -> Result<()> {
    let home = with_fixture("format-1")?;
    let objects = ["stashes", "blobs"].map(|folder| (home.path("remote").join(folder), home.path(folder)));
    let labels = [home.json("info team:new")?, home.json("info team:old")?];
    // The index gets one stash, and none of the blobs.
    home.run("pull team --stash old")?;
    objects.iter().try_for_each(|(place, aside)| fs::rename(place, aside))?;
    home.run("push team")?;
    objects.iter().try_for_each(|(place, aside)| fs::rename(aside, place))?;

    assert_eq!(names(&home)?, ["new", "old"]);
    assert_whole(&home, "second")?;
    home.run("vacuum --remote team --idle")?;
    assert_migrated(&home)?;
    assert_eq!([home.json("info team:new")?, home.json("info team:old")?], labels);
    assert_whole(&home, "third")
}

#[test]
fn a_remote_of_format_1_that_has_lost_a_pack_can_be_repaired() -> Result<()> {
    for lost in 0..4 {
        let home = with_fixture("format-1")?;
        home.run("pull team")?;
        fs::remove_file(files_below(&home.path("remote/packs"))?.remove(lost))?;
        assert_holds(home.refuse("vacuum --remote team --idle")?, "is not whole");
        assert_eq!(names(&home)?, ["new", "old"]);
        home.run("push team --repair")?;
        assert_migrated(&home)?;
        home.run("vacuum --remote team --idle")?;
        assert_whole(&home, "other")?;
    }
    Ok(())
}

#[test]
fn a_record_of_format_1_whose_content_is_gone_can_be_dropped() -> Result<()> {
    let home = with_fixture("format-1")?;
    home.write("file", "x")?;
    let id = home.run("save file --name late")?;
    let record = fs::read_to_string(home.store().join("_cairn/stashes").join(&id))?;
    let json = record.lines().next().unwrap();
    fs::write(home.path(&format!("remote/stashes/{}.json", Hash::of(json.as_bytes()))), json)?;
    assert_holds(home.refuse("vacuum --remote team")?, &format!("the stash {id} is not whole"));
    home.run(&format!("drop {id} --remote team --force"))?;
    home.run("vacuum --remote team --idle")?;
    assert_migrated(&home)?;
    assert_eq!(names(&home)?, ["new", "old"]);
    assert_whole(&home, "other")
}

const VACUUM: RemoteAction = RemoteAction::Vacuum { is_idle: true };

#[test]
fn a_migration_can_be_killed_at_any_request() -> Result<()> {
    // A push migrates as a drop does.
    for write in [RemoteAction::Drop(0), VACUUM] {
        assert!(interrupt_at_every_request(write, &[], Ending::Killed)? > 20);
    }
    Ok(())
}

#[test]
fn a_migration_can_be_overtaken_by_another_and_by_a_vacuum_at_any_request() -> Result<()> {
    let meanwhile = [RemoteAction::Drop(1), VACUUM];
    assert!(interrupt_at_every_request(RemoteAction::Push, &meanwhile, Ending::Resumed)? > 20);
    Ok(())
}

#[test]
fn a_reader_of_format_1_can_be_overtaken_by_a_migration_at_any_request() -> Result<()> {
    for read in [RemoteAction::Read(0), RemoteAction::Pull] {
        for meanwhile in [&[RemoteAction::Drop(0)][..], &[RemoteAction::Drop(2), VACUUM]] {
            assert!(interrupt_at_every_request(read, meanwhile, Ending::Resumed)? > 10);
        }
    }
    Ok(())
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
