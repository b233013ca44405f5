//! The indexes on disk, merging, and all else that keeps the cost of a call from growing with the store.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use anyhow::{Result, ensure};
use cairn::internal::{Blocking, Disk, Executor, SimulatedDisk, Stage, World};
use cairn_core::{
    State,
    effect::{Base, Change, Place},
    internal::{Diff, Hash, List, SaveStash, Upkeep},
};
use cairn_proofs::{
    client::{assert_same, files_below, items, noise, output_of, text},
    rig::{Item, Rig, at, read_tree, settings},
};
use serde_json::json;

use crate::{
    assert_holds,
    awkward_trees::Meddled,
    collection::{drop_stash, save},
    damage::flip,
    home,
};

fn files_in(rig: &Rig, directory: &str) -> Vec<(Place, Vec<u8>)> {
    let file = |(path, item): (Vec<u8>, Item)| match item {
        Item::File(_, bytes) => Some((at(Base::Store, [directory.as_bytes(), b"/", &path].concat()), bytes)),
        _ => None,
    };
    read_tree(&*rig.disk, &at(Base::Store, directory)).into_iter().filter_map(file).collect()
}

/// A new engine on the same disk, and the files of the store that it reads.
fn watched(rig: &Rig) -> (Rig, Arc<Mutex<Vec<String>>>) {
    let (disk, used) = (rig.disk.clone(), Arc::new(Mutex::new(Vec::new())));
    let log = used.clone();
    let watch = move |_: &dyn Disk, place: &Place| log.lock().unwrap().push(place.path.to_string());
    let world = Arc::new(Stage::simulated(disk.clone())).world();
    (
        Rig::on(disk.clone(), World { disk: Arc::new(Meddled(disk, Mutex::new(watch))), ..world }, [9; 32]),
        used,
    )
}

fn count(used: &Mutex<Vec<String>>, directory: &str) -> usize {
    used.lock().unwrap().iter().filter(|path| path.starts_with(directory)).count()
}

/// 1,500 files, which is enough for a segment of the index, saved 200 times.
fn busy_store() -> Result<Rig> {
    let mut rig = Rig::default();
    (0..1500).for_each(|file| rig.put(&format!("large/{}/{}/{file}", file % 5, file % 50), file.to_string()));
    save(&mut rig, "large")?;
    for number in 0..200 {
        rig.put("small/file", format!("version {number}"));
        save(&mut rig, "small")?;
        rig.engine.run(Upkeep).unwrap();
    }
    Ok(rig)
}

#[test]
fn a_new_process_reads_a_few_files_however_many_saves_there_were() -> Result<()> {
    let rig = busy_store()?;
    assert!(files_in(&rig, "_cairn/packs").len() < 20);

    let (mut cold, used) = watched(&rig);
    let listed =
        cold.engine.run(List { limit: std::num::NonZero::new(3), ..List::default() }).unwrap().result;
    assert_eq!((listed.len(), count(&used, "_cairn/projects/")), (3, 3));

    let (mut cold, used) = watched(&rig);
    let oldest = cold.call("cas_get", json!({ "hash": Hash::of(b"version 0"), "content": true }))?;
    assert_eq!(oldest["text"], "version 0");
    assert!(count(&used, "_cairn/packs/") < 20);
    Ok(())
}

#[test]
fn a_diff_of_two_stashes_reads_only_the_directories_that_differ() -> Result<()> {
    let mut rig = Rig::default();
    for file in 0..20 {
        rig.put(&format!("p/{file}/d/file"), file.to_string());
        save(&mut rig, "p")?;
    }
    let before = save(&mut rig, "p")?;
    rig.put("p/19/d/file", "edited");
    let after = save(&mut rig, "p")?;
    let (mut cold, used) = watched(&rig);
    let diff =
        Diff { stash_id: text(&before["id"]), other_stash_id: Some(text(&after["id"])), ..Diff::default() };
    let compared = cold.engine.run(diff).unwrap();
    assert_eq!((compared.changed.len(), compared.unchanged), (1, 19));
    // Each pack's index, and a block of each side.
    assert_eq!(count(&used, "_cairn/packs/"), 21 + 2);
    Ok(())
}

#[test]
fn a_damaged_or_missing_index_costs_only_time() -> Result<()> {
    let rig = busy_store()?;
    let caches = [files_in(&rig, "_cairn/cache/packs"), files_in(&rig, "_cairn/cache/stashes")];
    assert!(caches.iter().all(|files| !files.is_empty()));
    for (place, bytes) in caches.concat().into_iter().filter(|(_, bytes)| !bytes.is_empty()) {
        for damaged in
            [Some(flip(&bytes, 5)), Some(flip(&bytes, 1)), Some(bytes[..bytes.len() / 2].into()), None]
        {
            let disk = Arc::new(rig.disk.fork());
            let create =
                |bytes: Vec<u8>| Change::Create { place: place.clone(), mode: 0o600, bytes: bytes.into() };
            let changes = [Change::Remove { place: place.clone() }].into_iter().chain(damaged.map(create));
            disk.apply(&Vec::from_iter(changes)).unwrap();
            let mut cold = Rig::on(disk.clone(), Arc::new(Stage::simulated(disk)).world(), [9; 32]);
            assert_eq!(cold.engine.run(List::default()).unwrap().result.len(), 201);
            assert_eq!(cold.call("fcheap_save", json!({ "path": "large" }))?["stored_bytes"], 0);
        }
    }
    Ok(())
}

#[test]
fn a_pack_that_is_lost_is_not_vouched_for_by_the_index_or_the_stat_cache() -> Result<()> {
    let home = home()?;
    (0..1100).try_for_each(|file| home.write(format!("tree/{}/{file}", file % 10), file.to_string()))?;
    thread::sleep(Duration::from_millis(2100));
    home.run("save tree")?;
    assert_eq!(files_below(&home.store().join("_cairn/cache"))?.len(), 5);
    files_below(&home.store().join("_cairn/packs"))?.iter().try_for_each(fs::remove_file)?;
    home.run("save tree")?;
    home.run("restore latest --to copy")?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn a_record_that_was_copied_in_is_listed_after_a_vacuum() -> Result<()> {
    let home = home()?;
    home.write("file", "")?;
    home.run("save file")?;
    let id = home.run("--store ../other save file --name foreign")?;
    fs::copy(home.path("other/_cairn/stashes").join(&id), home.store().join("_cairn/stashes").join(&id))?;
    home.run("vacuum")?;
    assert_eq!(items(&home.json("list")?).count(), 2);
    assert_eq!(home.json("info foreign")?["id"], id);
    Ok(())
}

#[test]
fn an_acknowledged_stash_is_listed_after_a_power_failure() -> Result<()> {
    let mut rig = Rig::default();
    rig.put("file", "");
    save(&mut rig, "file")?;
    let written_back =
        Vec::from_iter(files_in(&rig, "_cairn/cache/stashes").into_iter().map(|(place, _)| place));
    assert_eq!(written_back.len(), 2);
    rig.disk.apply(&[Change::Sync { places: written_back }]).unwrap();
    save(&mut rig, "file")?;
    for seed in 0..20 {
        let (disk, mut random) = (Arc::new(rig.disk.fork()), fastrand::Rng::with_seed(seed));
        disk.lose_power(&mut |choices| random.usize(..choices));
        let mut cold = Rig::on(disk.clone(), Arc::new(Stage::simulated(disk)).world(), [9; 32]);
        assert_eq!(cold.engine.run(List::default()).unwrap().result.len(), 2);
    }
    Ok(())
}

#[test]
fn versions_of_a_file_cost_about_their_edits_also_after_a_vacuum() -> Result<()> {
    let mut rig = Rig::default();
    let mut lines = Vec::from_iter((0..2000).map(|line| format!("{}\n", Hash::of(&noise(line, 8)))));
    let mut saved = Vec::new();
    for edit in 0..60 {
        lines[edit * 31] = format!("edit {edit}\n");
        rig.put("p/file", lines.concat());
        saved.push((save(&mut rig, "p")?, lines.concat()));
        rig.engine.run(Upkeep).unwrap();
    }
    drop_stash(&mut rig, &saved.swap_remove(30).0)?;
    rig.call("fcheap_vacuum", json!({}))?;
    // One version takes 70 KB.
    let stored: usize = files_in(&rig, "_cairn/packs").iter().map(|(_, bytes)| bytes.len()).sum();
    assert!(stored < 250_000, "{stored}");
    for (manifest, content) in saved {
        let read = rig.call("cas_get", json!({ "hash": manifest["files"][0]["hash"], "content": true }))?;
        assert!(read["text"] == content);
    }
    Ok(())
}

#[test]
fn upkeep_frees_what_was_dropped_even_if_the_disk_is_too_full_to_merge() -> Result<()> {
    let mut rig = Rig::default();
    for number in 0..120 {
        rig.put("small", noise(number, 100));
        save(&mut rig, "small")?;
    }
    rig.put("large", vec![0; 64 << 20]);
    let large = save(&mut rig, "large")?;
    let packs = files_in(&rig, "_cairn/packs").len();
    drop_stash(&mut rig, &large)?;
    assert_eq!(files_in(&rig, "_cairn/packs").len(), packs, "a drop leaves so many stashes to upkeep");
    rig.disk.set_room(Some(2000));
    assert_holds(rig.engine.run(Upkeep).unwrap_err(), "no space");
    assert_eq!(files_in(&rig, "_cairn/packs").len(), packs - 1);
    Ok(())
}

#[test]
fn commands_start_upkeep_by_themselves_unless_it_is_turned_off() -> Result<()> {
    let home = home()?;
    let packs =
        |store: &str| Ok::<_, anyhow::Error>(fs::read_dir(home.path(store).join("_cairn/packs"))?.count());
    for number in 0..20 {
        home.write("file", number.to_string())?;
        output_of(home.command(["--store", "../off", "save", "file"]).env("CAIRN_UPKEEP", "off"))?;
        home.run("save file")?;
    }
    for _ in 0..1000 {
        if packs(".cas")? < 10 {
            assert_eq!(packs("off")?, 20);
            return Ok(());
        }
        thread::sleep(Duration::from_millis(20));
    }
    anyhow::bail!("no packs were merged")
}

#[test]
fn a_command_that_waits_says_what_for_and_can_be_interrupted() -> Result<()> {
    let home = home()?;
    home.write("file", "")?;
    home.run("save file")?;
    let lock = fs::File::open(home.store().join("_cairn/locks/store"))?;
    lock.lock()?;
    let mut save = home.command(["save", "file"]).stderr(Stdio::piped()).spawn()?;
    let mut said = BufReader::new(save.stderr.take().unwrap()).lines();
    assert_holds(said.next().unwrap()?, "waiting for another cairn process to finish removing packs");
    output_of(Command::new("sh").arg("-c").arg(format!("kill -INT {}", save.id())))?;
    assert_eq!(said.collect::<Result<Vec<_>, _>>()?, ["interrupted"]);
    ensure!(save.wait()?.code() == Some(1));
    Ok(())
}

#[test]
fn a_panic_in_a_worker_fails_its_request_and_not_the_engine() {
    let disk = Arc::new(SimulatedDisk::default());
    let rig = Rig::on(disk.clone(), Arc::new(Stage::simulated(disk.clone())).world(), [1; 32]);
    ["bad", "good"].iter().for_each(|name| rig.put(name, "content"));
    let panics = |_: &dyn Disk, place: &Place| assert_ne!(place.path.as_bytes(), b"bad");
    let world = Arc::new(Stage::simulated(disk.clone())).world();
    let world = World { disk: Arc::new(Meddled(disk, Mutex::new(panics))), ..world };
    let mut driver = Blocking::new(State::new(settings(), [2; 32]), Executor::new(world));
    let mut save = |path: &str| driver.run(SaveStash { path: path.into(), ..SaveStash::default() }, drop);
    assert_holds(save("bad").unwrap_err(), "an internal error");
    assert_eq!(save("good").unwrap().manifest.file_count, 1);
}

#[test]
fn a_long_history_is_read_from_its_summary() -> Result<()> {
    let home = home()?;
    let (mut server, mut revisions) = (home.serve(&[])?, Vec::new());
    for _ in 0..700 {
        let parents = Vec::from_iter(revisions.last());
        let revision = json!({ "subject": "plan", "parents": parents, "snapshot": "abc" });
        revisions.push(text(&server.call("evo_add", revision)?["hash"]));
    }
    let (log, head) = (home.store().join("_cairn/cache/evo"), &revisions[699]);
    let mut damaged = fs::read(&log)?;
    damaged[100] ^= 1;
    fs::write(&log, &damaged)?;
    assert_eq!(home.run("evo head plan")?, *head);
    assert_eq!(items(&home.json("evo log plan --limit 100")?["revisions"]).count(), 100);
    assert_eq!(fs::read(&log)?, damaged, "the start of the log was read");

    let fork = home.run(&format!("evo add --parent {} --snapshot abd", revisions[3]))?;
    home.run(&format!("evo add --parent {} --snapshot abc", revisions[5]))?;
    let mut heads = [head.clone(), fork];
    heads.sort();
    assert_eq!(home.run("evo head plan")?, heads.join("\n"));
    assert_eq!(items(&home.json("evo log plan")?["revisions"]).count(), 701);
    Ok(())
}
