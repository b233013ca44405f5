//! SIGKILL in the middle of a save, a vacuum and a merge, on a real disk, while a server goes on using the same store.

use std::{
    fs,
    path::Path,
    process::Stdio,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use cairn_core::internal::Hash;
use serde_json::json;

use crate::client::{Home, assert_same, items, noise, output_of, text};

/// Half of it is shared with every other tree, and some of it is chunked.
fn write_tree(home: &Home, name: &str, seed: u64) -> Result<()> {
    (0..24).try_for_each(|file| {
        let length = if file < 2 { 1_500_000 } else { 20_000 };
        home.write(
            format!("{name}/{}/{file}", file % 3),
            noise(if file % 2 == 0 { file } else { seed * 100 + file }, length),
        )
    })
}

pub fn run(cairn: &Path, count: usize) -> Result<()> {
    let (home, is_over) = (Home::new(cairn)?, AtomicBool::new(false));
    let (killed, rounds) = thread::scope(|scope| {
        let live = scope.spawn(|| stay_alive(&home, &is_over));
        let killed = kill(&home, count);
        is_over.store(true, Relaxed);
        (killed, live.join().unwrap_or(Err(anyhow!("the live client panicked"))))
    });
    let ([saves, vacuums, merges], rounds) = (killed?, rounds?);
    home.run("vacuum")?;
    home.run("verify")?;
    ensure!(fs::read_dir(home.store().join("_stage"))?.count() == 0, "vacuum left staging files");
    println!(
        "{saves} saves, {vacuums} vacuums and {merges} merges were killed while they ran, beside {rounds} rounds of a live server"
    );
    Ok(())
}

fn stay_alive(home: &Home, is_over: &AtomicBool) -> Result<u64> {
    let (mut client, mut rounds) = (home.serve(&[])?, 0);
    while !is_over.load(Relaxed) {
        rounds += 1;
        write_tree(home, "live", rounds % 3)?;
        let id =
            client.call("fcheap_save", json!({ "path": "live", "tool": "live" }))?["manifest"]["id"].clone();
        thread::sleep(Duration::from_millis(100));
        client.call("fcheap_restore", json!({ "stash_id": id, "target": "live-copy" }))?;
        assert_same(&home.work().join("live"), &home.work().join("live-copy"))?;
        fs::remove_dir_all(home.work().join("live-copy"))?;
        client.call("fcheap_drop", json!({ "stash_id": id, "force": true }))?;
    }
    Ok(rounds)
}

/// Leaves packs that are due to be merged. Returns each stash with its content.
fn save_versions(home: &Home, seed: u64) -> Result<Vec<(String, Vec<u8>)>> {
    let mut content = noise(!seed, 200_000);
    let save = |version: usize| {
        content[version * 1000] ^= 1;
        home.write("version", &content)?;
        Ok((output_of(home.command(["save", "version"]).env("CAIRN_UPKEEP", "off"))?, content.clone()))
    };
    (0..4).map(save).collect()
}

/// Only a process that the signal ended counts.
fn kill(home: &Home, count: usize) -> Result<[usize; 3]> {
    let (mut random, mut killed, mut lives) =
        (fastrand::Rng::with_seed(1), [0; 3], [Duration::from_millis(20); 3]);
    write_tree(home, "kept", 1000)?;
    let kept = home.run("save kept")?;
    for round in 0.. {
        if killed.iter().sum::<usize>() >= count {
            break;
        }
        let kind = (0..3).min_by_key(|kind| killed[*kind]).unwrap_or(0);
        write_tree(home, "victim", round % 5)?;
        let mut versions = Vec::new();
        match kind {
            1 => drop(home.run(&format!("drop {} --force", home.run("save victim")?))?),
            2 => versions = save_versions(home, round)?,
            _ => {}
        }
        let mut process = home
            .command([&["save", "victim", "--tool", "victim"][..], &["vacuum"], &["upkeep"]][kind])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let (began, delay) = (Instant::now(), lives[kind].mul_f64(random.f64()));
        thread::sleep(delay);
        process.kill()?;
        // The window follows how long the command takes, so that every stage of it is struck.
        match process.wait()?.code() {
            None => (killed[kind], lives[kind]) = (killed[kind] + 1, lives[kind].mul_f64(1.05)),
            Some(0) => lives[kind] = lives[kind].mul_f64(0.9).max(began.elapsed() / 2),
            Some(code) => return Err(anyhow!("a command ended with {code}")),
        }
        home.run("verify")?;
        for (id, content) in versions {
            let read = home.command(["cas", "get", &Hash::of(&content).to_string(), "-"]).output()?;
            ensure!(read.stdout == content, "a version of {id} is lost");
            home.run(&format!("drop {id} --force"))?;
        }
        let survivors = Vec::from_iter(
            items(&home.json("list --tool victim")?).map(|stash| (text(&stash["id"]), "victim")),
        );
        for (id, source) in survivors.iter().chain([&(kept.clone(), "kept")]) {
            home.run(&format!("restore {id} --to copy"))?;
            assert_same(&home.work().join(source), &home.work().join("copy"))?;
            fs::remove_dir_all(home.work().join("copy"))?;
        }
        survivors.iter().try_for_each(|(id, _)| home.run(&format!("drop {id} --force")).map(drop))?;
    }
    Ok(killed)
}
