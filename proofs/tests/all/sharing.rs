//! Push and pull through a directory. `proofs/peers/s3.sh` does the same against a real S3 server.

use std::fs;

use anyhow::Result;
use cairn_proofs::client::{assert_same, files_below, items, noise};
use serde_json::json;

use crate::{assert_holds, damage::flip, has_part, home, remote_bytes};

const OTHER: &str = "--store ../other";

#[test]
fn a_stash_travels_alone_once_and_whole() -> Result<()> {
    let home = home()?;
    home.write("tree/large", noise(1, 3_000_000))?;
    home.write("tree/private", noise(2, 100))?;
    home.run("save tree")?;
    fs::remove_file(home.work().join("tree/private"))?;
    home.run("save tree --tag shared")?;
    assert_eq!(items(&home.json("push ../remote --tag shared --dry-run")?["stashes"]).count(), 1);
    assert_holds(home.refuse("pull ../remote")?, "nothing has been pushed");
    home.run("push ../remote --tag shared")?;
    assert!(!has_part(&remote_bytes(&home)?, noise(2, 100)));
    assert_eq!(home.json("push ../remote --tag shared")?["bytes"], 0);
    assert_eq!(items(&home.json("list --remote ../remote")?).count(), 1);
    home.run(&format!("pull ../remote {OTHER}"))?;
    home.run(&format!("restore latest --to copy {OTHER}"))?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn histories_unite_between_hash_functions_and_bring_their_trees() -> Result<()> {
    let home = home()?;
    home.write("tree/file", "in a tree")?;
    home.write("large", noise(1, 2_000_000))?;
    let saved = home.json("save tree")?["manifest"].take();
    let tree = saved["content_hash"].as_str().unwrap();
    home.run(&format!("evo add --subject tree --snapshot {tree}"))?;
    let base = home.run("evo add --subject plan --content base")?;
    home.run("push ../remote --subject plan --subject tree")?;
    home.run("config set hash sha256")?;
    home.run(&format!("pull ../remote {OTHER}"))?;
    let large = home.run(&format!("cas add large {OTHER}"))?;
    for (store, text) in [("", "ours"), (OTHER, "theirs")] {
        home.run(&format!("evo add --parent {base} --content {text} {store}"))?;
        home.run(&format!("push ../remote {store}"))?;
    }
    for store in ["", OTHER] {
        home.run(&format!("pull ../remote {store}"))?;
        assert_eq!(home.run(&format!("evo head plan {store}"))?.lines().count(), 2);
        assert_eq!(home.json(&format!("cas get {large} {store}"))?["length"], 2_000_000);
        home.run(&format!("verify {store}"))?;
    }
    home.run("pull ../remote --subject tree --store ../third")?;
    assert_eq!(home.json("evo list --store ../third")?, json!(["tree"]));
    home.run(&format!("restore --hash {tree} --to copy --store ../third"))?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn the_last_edit_of_each_label_wins_and_a_drop_is_remembered() -> Result<()> {
    let home = home()?;
    home.write("file", "x")?;
    let id = home.run("save file --tag old --tag both")?;
    let exchange = || {
        [
            "push ../remote",
            "pull ../remote --store ../other",
            "push ../remote --store ../other",
            "pull ../remote",
        ]
        .iter()
        .try_for_each(|line| home.run(line).map(drop))
    };
    exchange()?;
    for line in [
        "tag latest --add here --remove old",
        "ttl latest 9d",
        "tag latest --add there --store ../other",
        "ttl latest --store ../other",
    ] {
        home.run(line)?;
    }
    exchange()?;
    for store in ["", OTHER] {
        let mut info = home.json(&format!("info latest {store}"))?;
        info["tags"].as_array_mut().unwrap().sort_by_key(ToString::to_string);
        assert_eq!((&info["tags"], info["expires_at"].is_null()), (&json!(["both", "here", "there"]), true));
    }
    home.run(&format!("drop {id} --force"))?;
    assert_eq!(home.run("pull ../remote")?, "");
    assert_eq!(home.run(&format!("pull ../remote --stash {id}"))?, id);
    Ok(())
}

#[test]
fn secrets_stay_here_unless_allowed() -> Result<()> {
    let home = home()?;
    home.write("key", format!("ghp_{}\n", "a".repeat(36)))?;
    let tree = home.json("save key --no-scan")?["manifest"]["content_hash"].take();
    home.run("cas add key")?;
    home.run(&format!("evo add --subject tree --snapshot {}", tree.as_str().unwrap()))?;
    assert_eq!(home.refuse("push ../remote")?.matches("--allow-secrets").count(), 3);
    assert_eq!(files_below(&home.path("remote"))?.len(), 1, "only the marker");
    home.run("push ../remote --allow-secrets").map(drop)
}

#[test]
fn a_damaged_remote_object_is_named_and_publishes_nothing() -> Result<()> {
    let home = home()?;
    home.write("file", noise(1, 10_000))?;
    home.run("save file")?;
    home.run("push ../remote")?;
    for file in files_below(&home.path("remote"))? {
        let original = fs::read(&file)?;
        for damaged in [flip(&original, 2), original[..original.len() / 2].into(), Vec::new()] {
            fs::write(&file, damaged)?;
            let message = home.refuse(&format!("pull ../remote {OTHER}"))?;
            assert!(message.contains("damaged") || message.contains("missing"), "{message}");
            assert_eq!(home.json(&format!("list {OTHER}"))?, json!([]));
            home.run(&format!("verify {OTHER}"))?;
            // Its cache would stand in for what is damaged next.
            let _ = fs::remove_dir_all(home.path("other"));
        }
        fs::write(&file, original)?;
    }
    Ok(())
}

#[test]
fn a_repair_fetches_what_is_damaged_here() -> Result<()> {
    let home = home()?;
    home.write("tree/large", noise(1, 3_000_000))?;
    home.write("blob", "a blob")?;
    for line in ["save tree", "cas add blob", "push ../remote"] {
        home.run(line)?;
    }
    for file in
        files_below(&home.store())?.iter().filter(|file| fs::metadata(file).is_ok_and(|stat| stat.len() > 0))
    {
        fs::write(file, flip(&fs::read(file)?, 2))?;
    }
    assert_holds(home.run("verify --repair --from ../remote")?, "repaired");
    home.run("restore latest --to copy")?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn a_damaged_blob_on_the_remote_holds_back_no_other_and_a_push_mends_it() -> Result<()> {
    let home = home()?;
    home.write("file", noise(1, 10_000))?;
    for line in ["cas add file", "save file", "push ../remote"] {
        home.run(line)?;
    }
    let pack = files_below(&home.path("remote/packs"))?.remove(0);
    fs::write(&pack, flip(&fs::read(&pack)?, 2))?;
    home.run("evo add --subject plan --content text")?;
    home.write("other", "other")?;
    home.run("cas add other")?;
    home.run("push ../remote")?;
    assert_eq!(home.refuse(&format!("pull ../remote {OTHER}"))?.matches("push --repair").count(), 2);
    assert_eq!(home.run(&format!("cas list {OTHER}"))?.lines().count(), 3);
    home.run("push ../remote --repair")?;
    home.run(&format!("pull ../remote {OTHER}"))?;
    assert_eq!(home.run(&format!("cas list {OTHER}"))?, home.run("cas list")?);
    Ok(())
}

#[test]
fn a_new_remote_is_announced_once() -> Result<()> {
    let home = home()?;
    let remarks = |line: &str| {
        home.command(line.split(' '))
            .output()
            .map(|output| String::from_utf8_lossy(&output.stderr).into_owned())
    };
    assert_holds(remarks("push ../remot --dry-run")?, "It would make a new one");
    assert!(!home.path("remot").exists());
    assert_holds(remarks("push ../remot")?, "Made a new one, which is not encrypted");
    assert!(!remarks("push ../remot")?.contains("new one"));
    Ok(())
}

#[test]
fn a_repair_writes_a_damaged_index_again_from_the_cache() -> Result<()> {
    let home = home()?;
    home.write("file", "from another store")?;
    for line in
        ["save file --name theirs --store ../third", "push ../remote --store ../third", "push ../remote"]
    {
        home.run(line)?;
    }
    let segment = files_below(&home.path("remote/index"))?.remove(0);
    fs::write(&segment, flip(&fs::read(&segment)?, 4))?;
    for line in ["list --remote ../remote", "push ../remote", "vacuum --remote ../remote"] {
        assert_holds(home.refuse(&format!("{line} {OTHER}"))?, "push --repair");
    }
    home.run("push ../remote --repair")?;
    assert_holds(home.run(&format!("pull ../remote {OTHER}"))?, "theirs");
    Ok(())
}
