//! `REMOTE:STASH`: reading a stash that was never pulled.

use std::{fmt::Write, fs};

use anyhow::Result;
use cairn_proofs::client::{Home, files_below, items, noise, text};
use serde_json::json;

use crate::{assert_holds, damage::flip, read, with_remote};

const CI: &str = "--store ../ci";

fn with_two_runs() -> Result<Home> {
    let home = with_remote()?;
    home.write("out/blob", noise(1, 6_000_000))?;
    for (name, end) in [("passed", "all is well"), ("failed", "error: the disk is on fire")] {
        let mut log = String::new();
        (0..300).try_for_each(|step| writeln!(log, "step {step} ok"))?;
        home.write("out/build.log", format!("{log}{end}\n"))?;
        home.run(&format!("save out --name {name} --tag ci {CI}"))?;
    }
    home.run(&format!("push team {CI}"))?;
    Ok(home)
}

fn cached_bytes(home: &Home) -> Result<u64> {
    files_below(&home.store().join("_cairn/cache/remotes"))?
        .iter()
        .map(|file| Ok(fs::metadata(file)?.len()))
        .sum()
}

#[test]
fn commands_fetch_only_what_they_show_and_keep_no_stash() -> Result<()> {
    let home = with_two_runs()?;
    assert_eq!(home.run("list team:")?, home.run("list --remote team")?);
    assert_holds(home.run("info team:latest")?, "team:failed_");
    assert_holds(home.run("cas read --stash team:failed --path build.log --tail 1")?, "on fire");
    assert_holds(home.run("digest team:failed --path build.log")?, "on fire");
    assert_holds(home.run("diff team:passed --stash team:failed --patch")?, "+error: the disk");
    assert_holds(home.run("diff team:passed out")?, "build.log");
    home.run("restore team:failed --to copy --path build.log")?;
    assert_eq!(
        (read(&home, "copy/build.log"), read(&home, "copy/blob")),
        (read(&home, "out/build.log"), None)
    );
    assert!(cached_bytes(&home)? < 2_500_000);
    assert_eq!(home.json("list")?, json!([]));
    assert_holds(home.refuse("info team:missing")?, "the remote has no stash");
    assert_holds(home.refuse("pull team --stash missing")?, "the remote has no stash");
    assert_holds(home.refuse("info taem:failed")?, "a name from `remotes`");
    assert_holds(home.run("pull team: --stash team:failed --dry-run --store ../other")?, "failed_");

    // The cache serves, and is checked like the remote.
    fs::rename(home.path("remote/packs"), home.path("packs"))?;
    assert_holds(home.run("digest team:failed --path build.log")?, "on fire");
    for file in files_below(&home.store().join("_cairn/cache/remotes"))? {
        fs::write(&file, flip(&fs::read(&file)?, 2))?;
    }
    assert_holds(home.refuse("digest team:failed --path build.log")?, "missing on the remote");
    fs::rename(home.path("packs"), home.path("remote/packs"))?;
    assert_holds(home.run("digest team:failed --path build.log")?, "on fire");
    home.run("vacuum")?;
    assert_eq!(cached_bytes(&home)?, 0);
    Ok(())
}

#[test]
fn a_model_lists_a_remote_and_passes_on_the_ids() -> Result<()> {
    let home = with_two_runs()?;
    let mut client = home.serve(&["--read-only"])?;
    let listed = client.call("fcheap_list", json!({ "remote": "team", "tag": "ci", "limit": 1 }))?;
    let id = text(&listed["result"][0]["id"]);
    assert!(id.starts_with("team:failed_"), "{id}");
    assert_eq!(items(&client.call("fcheap_info", json!({ "stash_id": id }))?["files"]).count(), 2);
    assert_holds(
        client.call("cas_read", json!({ "stash_id": id, "path": "build.log", "grep": "error" }))?,
        "on fire",
    );
    assert!(!home.store().exists());
    assert_holds(
        client.call("fcheap_list", json!({ "remote": "../remote" })).unwrap_err(),
        "there is no remote",
    );
    assert_holds(
        client.call("fcheap_info", json!({ "stash_id": "../remote:latest" })).unwrap_err(),
        "a name from `remotes`",
    );
    Ok(())
}

#[test]
fn a_name_here_comes_first_and_a_restore_over_work_can_be_undone() -> Result<()> {
    let home = with_two_runs()?;
    home.write("own/build.log", "my own")?;
    let own = home.run("save own --name team:passed")?;
    assert_eq!(home.json("info team:passed")?["id"], *own);
    let id = text(&home.json("info team:failed")?["id"]);
    let undo = home.json(&format!("restore {id} --to own --path build.log"))?["undo_stash_id"].take();
    assert_eq!(read(&home, "own/build.log"), read(&home, "out/build.log"));
    fs::remove_dir_all(home.path("remote"))?;
    home.run(&format!("restore {} --to own", text(&undo)))?;
    assert_eq!(read(&home, "own/build.log").as_deref(), Some("my own"));
    Ok(())
}
