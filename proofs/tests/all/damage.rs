//! Bit flips and truncation in each kind of file, crafted packs, and stores of each format.

use std::{fs, path::PathBuf, process::Command, sync::Arc};

use anyhow::Result;
use cairn::internal::{Disk, SimulatedDisk, Stage};
use cairn_core::{
    effect::{Base, Change},
    internal::Hash,
};
use cairn_proofs::{
    client::{Home, assert_same, files_below, items, noise, output_of, text},
    rig::{Rig, at, read_tree},
};
use serde_json::{Value, json};

use crate::{
    assert_holds,
    collection::{drop_stash, save},
    home, in_repository,
};

/// Flips a bit at one `part`th of the length.
pub fn flip(bytes: &[u8], part: usize) -> Vec<u8> {
    let mut flipped = bytes.to_vec();
    flipped[(bytes.len() - 1) / part] ^= 0x10;
    flipped
}

fn contents(home: &Home) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    files_below(&home.store())?.into_iter().map(|file| Ok((file.clone(), fs::read(file)?))).collect()
}

#[test]
fn damage_to_any_file_is_found_never_served_and_healed_by_storing_again() -> Result<()> {
    let home = home()?;
    home.write("tree/small", "small")?;
    home.write("tree/large", noise(1, 1_500_000))?;
    let id = home.run("save tree")?;
    let hashes = [home.run("cas add tree/small")?, home.run("cas add tree/large")?];
    let head = home.run("evo add --subject s --content x")?;
    let sound = contents(&home)?;
    for (file, bytes) in sound.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        for damaged in [flip(bytes, 2), flip(bytes, 1), bytes[..bytes.len() / 2].into()] {
            fs::write(file, damaged)?;
            let is = |kind: &str| file.to_string_lossy().contains(kind);
            let verified = home.command(["verify"]).output()?;
            assert_eq!(verified.status.code(), Some(i32::from(!is("/cache/"))), "{}", file.display());
            for (hash, name) in hashes.iter().zip(["small", "large"]) {
                let output = home.command(["cas", "get", hash, "-"]).output()?;
                assert!(
                    !output.status.success()
                        || output.stdout == fs::read(home.work().join("tree").join(name))?
                );
            }
            home.command(["verify", "--repair"]).output()?;
            if is("/stashes/") {
                home.run(&format!("drop {id} --force"))?;
            }
            for line in [
                "save tree",
                "cas add tree/small",
                "cas add tree/large",
                "evo add --subject s --content x",
                "verify",
                "vacuum",
            ] {
                home.run(line)?;
            }
            assert_eq!(home.run("evo head s")?, head);
            home.run(&format!("restore {} --to copy", if is("/stashes/") { "latest" } else { &id }))?;
            assert_same(&home.work().join("tree"), &home.work().join("copy"))?;
            [home.work().join("copy"), home.store()].iter().try_for_each(fs::remove_dir_all)?;
            sound.iter().try_for_each(|(file, bytes)| home.write(file, bytes))?;
        }
    }
    Ok(())
}

#[test]
fn one_damaged_block_costs_only_the_files_in_it() -> Result<()> {
    let home = home()?;
    (0..8).try_for_each(|file| home.write(format!("tree/{file}"), noise(file, 600_000)))?;
    home.run("save tree")?;
    for pack in files_below(&home.store().join("_cairn/packs"))? {
        let (mut bytes, start) = (fs::read(&pack)?, noise(3, 32));
        if let Some(at) = bytes.windows(32).position(|window| window == start) {
            bytes[at] ^= 1;
            fs::write(&pack, bytes)?;
        }
    }
    assert_holds(home.refuse("verify")?, "has lost:\n  2\n  3\n");
    assert_holds(home.refuse("restore latest --to copy")?, "2 (hash mismatch)");
    assert_eq!(files_below(&home.work().join("copy"))?.len(), 6);
    Ok(())
}

#[test]
fn a_few_trees_that_name_countless_paths_are_refused() -> Result<()> {
    let home = home()?;
    let mut tree = b"cairn tree 1\0".to_vec();
    for level in 0..60 {
        home.write(format!("trees/{level}"), &tree)?;
        let entry = |name: &[u8]| {
            [name, b"\0d", &0o755u16.to_le_bytes(), &(tree.len() as u64).to_le_bytes(), &Hash::of(&tree).0]
                .concat()
        };
        tree = [&b"cairn tree 1\0"[..], &entry(b"a"), &entry(b"b")].concat();
    }
    home.write("trees/top", &tree)?;
    home.run("save trees")?;
    assert_holds(home.refuse(&format!("restore --hash {} --to out", Hash::of(&tree)))?, "refused");
    let one_path = format!("restore --hash {} --to out --path {}", Hash::of(&tree), "a/".repeat(60));
    home.run(&one_path).map(drop)
}

fn copy_of_fixture() -> Result<Home> {
    let home = home()?;
    output_of(Command::new("cp").arg("-R").arg(in_repository("fixtures/stores/format-1")).arg(home.store()))?;
    Ok(home)
}

/// A list shows undo stashes only if it is asked for them.
fn all_stashes(home: &Home) -> Result<Vec<Value>> {
    let lists = [
        home.json("list --all-projects --include-expired --tool cairn-undo")?,
        home.json("list --all-projects --include-expired")?,
    ];
    Ok(lists.iter().flat_map(items).cloned().collect())
}

#[test]
fn the_store_of_format_1_opens_whole() -> Result<()> {
    let home = copy_of_fixture()?;
    let mut seen = json!({ "verify": home.json("verify")?, "blobs": home.json("cas list")?, "plan": home.json("evo log plan")?, "trees": home.json("evo log trees")? });
    for (number, stash) in all_stashes(&home)?.iter().enumerate() {
        let id = text(&stash["id"]);
        seen[&id] = home.json(&format!("info {id}"))?;
        home.run(&format!("restore {id} --to {number}"))?;
        // Equal content must go on getting equal trees, chunks and recipes.
        let again = home.json(&format!("save {number}"))?;
        assert_eq!(
            (&again["manifest"]["content_hash"], &again["stored_bytes"]),
            (&seen[&id]["content_hash"], &json!(0))
        );
    }
    home.run(&format!("restore --hash {} --to by-revision", home.run("evo head trees")?))?;
    assert_holds(home.run("search connection")?, "ci.log:2");
    insta::assert_json_snapshot!("format-1", seen);
    Ok(())
}

fn format_of(home: &Home) -> Result<Value> {
    Ok(serde_json::from_slice::<Value>(&fs::read(home.store().join("_cairn/format.json"))?)?["format"].take())
}

const OLD_STASH: &str = "logs_20261225_220907.522675657_9c11a5c939ea199650eb6b75";

#[test]
fn a_new_store_has_format_3() -> Result<()> {
    let home = home()?;
    home.run("evo add --subject s --content x")?;
    assert_eq!(format_of(&home)?, 3);
    Ok(())
}

#[test]
fn a_store_of_format_1_is_migrated_by_any_command_and_by_no_read_only_server() -> Result<()> {
    let (tag, drop) = (format!("tag {OLD_STASH} --add new"), format!("drop {OLD_STASH} --force"));
    for (write, stashes) in [
        ("list", 4),
        ("cas add file", 4),
        ("evo add --subject s --content x", 4),
        ("save file", 5),
        (&tag, 4),
        (&drop, 3),
        ("verify --repair", 4),
        ("checkpoint", 4),
    ] {
        let home = copy_of_fixture()?;
        home.write("file", "x")?;
        let listed = home
            .serve(&["--read-only", "--all-projects"])?
            .call("fcheap_list", json!({ "include_expired": true }))?;
        assert_eq!(items(&listed["result"]).count(), 3, "all but the undo stash");
        assert_eq!(format_of(&home)?, 1);
        home.run(write)?;
        assert_eq!(format_of(&home)?, 3, "{write}");
        assert_eq!(all_stashes(&home)?.len(), stashes, "{write}");
        home.run("verify")?;
    }
    Ok(())
}

/// The catalogue in the fixture was made while the store lacked that stash.
#[test]
fn a_record_that_was_added_to_a_store_of_format_1_without_its_catalogue_is_listed() -> Result<()> {
    let home = copy_of_fixture()?;
    for name in ["head", "pages"] {
        let bytes = fs::read(in_repository("fixtures/stores/format-1-catalogue").join(name))?;
        home.write(home.store().join("_cairn/cache/stashes").join(name), bytes)?;
    }
    let is_listed =
        || anyhow::Ok(items(&home.json("list --include-expired")?).any(|it| it["id"] == OLD_STASH));
    assert!(is_listed()?);
    home.run("evo add --subject s --content x")?;
    assert!(is_listed()?);
    Ok(())
}

#[test]
fn a_store_of_format_1_on_a_full_disk_can_be_emptied() -> Result<()> {
    let disk = Arc::new(SimulatedDisk::default());
    let engine = |seed| Rig::on(disk.clone(), Arc::new(Stage::simulated(disk.clone())).world(), [seed; 32]);
    let mut rig = engine(1);
    rig.put("file", noise(1, 100_000));
    let stash = save(&mut rig, "file")?;
    let pieces = vec![r#"{"format":1"#.into()];
    disk.apply(&[Change::Write { place: at(Base::Store, "_cairn/format.json"), offset: 0, pieces }]).unwrap();
    disk.set_room(Some(0));
    drop_stash(&mut engine(2), &stash)?;
    assert!(read_tree(&*disk, &at(Base::Store, "_cairn/packs")).is_empty());
    Ok(())
}

#[test]
fn a_newer_format_is_refused_untouched() -> Result<()> {
    let home = copy_of_fixture()?;
    home.write("file", "x")?;
    fs::write(home.store().join("_cairn/format.json"), r#"{"format":4,"hash":"new"}"#)?;
    let before = contents(&home)?;
    for line in [
        "cas add file",
        "cas list",
        "evo list",
        "save file",
        "list",
        "search x",
        "vacuum",
        "verify --repair",
        "doctor",
        "sweep --apply",
        "push ../remote",
    ] {
        assert_holds(home.refuse(line)?, "upgrade cairn");
    }
    assert!(contents(&home)? == before);
    Ok(())
}

/// A tree that only a revision keeps, in two packs. Returns the revision and the tree's newer pack.
fn tree_of_a_revision(home: &Home) -> Result<(String, PathBuf)> {
    home.write("tree/old/file", noise(1, 100_000))?;
    let (first, packs) = (home.run("save tree")?, || files_below(&home.store().join("_cairn/packs")));
    let older = packs()?;
    home.write("tree/new", noise(2, 100_000))?;
    let second = home.json("save tree")?["manifest"].take();
    let revision = home.run(&format!("evo add --subject s --snapshot {}", text(&second["content_hash"])))?;
    home.run(&format!("drop {first} --force"))?;
    home.run(&format!("drop {} --force", text(&second["id"])))?;
    Ok((revision, packs()?.into_iter().find(|pack| !older.contains(pack)).unwrap()))
}

#[test]
fn damage_that_hides_what_a_revision_holds_stops_collection() -> Result<()> {
    let home = home()?;
    let (revision, pack) = tree_of_a_revision(&home)?;
    let blob = home.store().join(&revision[..2]).join(&revision[2..4]).join(&revision[4..]);
    for (file, why) in [(pack, "a damaged one may hold it"), (blob, "may be a revision")] {
        let bytes = fs::read(&file)?;
        fs::write(&file, &bytes[..bytes.len() - 1])?;
        assert_holds(home.refuse("vacuum")?, why);
        fs::write(&file, bytes)?;
    }
    home.run(&format!("restore --hash {revision} --to copy"))?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn damage_below_a_revision_is_named_until_it_is_mended() -> Result<()> {
    let home = home()?;
    let (revision, pack) = tree_of_a_revision(&home)?;
    home.run("push ../remote")?;
    fs::write(&pack, flip(&fs::read(&pack)?, 2))?;
    assert_holds(home.refuse("verify --repair")?, &format!("revision {revision} has lost"));
    home.run("verify --repair --from ../remote")?;
    home.run(&format!("restore --hash {revision} --to copy"))?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn a_revision_cannot_name_a_tree_that_is_partly_collected() -> Result<()> {
    let home = home()?;
    home.write("tree/old/file", "old")?;
    let first = home.run("save tree")?;
    home.write("tree/new/file", "new")?;
    let second = home.json("save tree")?["manifest"].take();
    home.run("save tree/new")?;
    home.run(&format!("drop {first} --force"))?;
    home.run(&format!("drop {} --force", text(&second["id"])))?;
    let add = format!("evo add --subject s --snapshot {}", text(&second["content_hash"]));
    assert_holds(home.refuse(&add)?, "save that directory again");
    ["save tree", &add, "vacuum"].iter().try_for_each(|line| home.run(line).map(drop))
}
