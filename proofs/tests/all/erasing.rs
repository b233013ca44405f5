//! Dropping a run or a project leaves no trace of it, says truly what it frees, and needs no room.

use std::{collections::BTreeSet, fs, os::unix::fs::MetadataExt};

use anyhow::{Context, Result};
use cairn_core::internal::{DropProject, DropStash, ListRuns, Vacuum};
use cairn_proofs::client::{Home, files_below, items, noise, text};
use serde_json::Value;

use crate::{
    assert_holds, has_part,
    neighbours::{filled, repository, within},
    simulated_machine::{Machine, TOP},
    without_upkeep,
};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// It also looks into each compressed block.
fn holds_word(bytes: &[u8], word: &str) -> bool {
    let is_in_frame = |start: usize| {
        let length = zstd::zstd_safe::find_frame_compressed_size(&bytes[start..]).unwrap_or(0);
        zstd::decode_all(&bytes[start..][..length]).is_ok_and(|block| has_part(&block, word))
    };
    has_part(bytes, word)
        || (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&ZSTD_MAGIC)).any(is_in_frame)
}

/// The files of the store that have the word in their name or their content.
fn traces(home: &Home, word: &str) -> Result<Vec<String>> {
    let mut traces = Vec::new();
    for file in files_below(&home.store())? {
        let name = file.strip_prefix(home.store())?.display().to_string();
        if name.contains(word) || holds_word(&fs::read(&file)?, word) {
            traces.push(name);
        }
    }
    Ok(traces)
}

#[track_caller]
fn assert_no_trace(home: &Home, word: &str) {
    assert_eq!(traces(home, word).unwrap(), [""; 0], "these have {word:?}");
}

#[test]
fn a_dropped_run_is_in_no_file_after_a_vacuum() -> Result<()> {
    let home = without_upkeep("checkpoint_quota = '4 MiB'")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    let index_files = || files_below(&home.store().join("_cairn/cache/search")).map(BTreeSet::from_iter);
    home.write("packed", "zqxpacked\n".repeat(30_000))?;
    for (command, word, place) in
        [("cat ../packed", "zqxpacked", "_cairn/packs/"), ("echo zqxspooled", "zqxspooled", "_cairn/spool/")]
    {
        shop.run("search anything --wait")?;
        let (old_index, id) = (index_files()?, shop.keep_run(command)?);
        assert_holds(shop.run(&format!("search {word} --wait"))?, &id);
        assert_holds(shop.printed(&format!("drop {id}"))?, "--force");
        assert_holds(traces(&home, word)?.join(" "), place);
        // An index spells no word out, so each file that was written for this run has to go.
        let written = &index_files()? - &old_index;
        assert!(!written.is_empty());

        shop.run(&format!("drop {id} --force"))?;
        assert!(shop.run(&format!("cas read {id}")).is_err());
        shop.run("vacuum")?;
        assert_no_trace(&home, word);
        assert_eq!(&index_files()? & &written, BTreeSet::new());
        assert_eq!(shop.run(&format!("search {word} --all-projects --json"))?, "[]");
    }
    assert_eq!(shop.listed()?, filled("shop"));
    assert_holds(shop.run("search shopoutput")?, "echo shopoutput");
    shop.run("verify").map(drop)
}

#[test]
fn a_dropped_project_is_in_no_file_and_its_neighbour_is_whole() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = (repository(&home, "shop")?, repository(&home, "blog")?);
    for project in [&shop, &blog] {
        project.fill()?;
        project.run("cas add .gitignore")?;
        project.run("search anything --wait")?;
    }
    shop.write("saved", "shopoverwritten")?;
    shop.run(&format!("restore {} --to .", text(&shop.json("info latest")?["id"])))?;
    let words = ["first", "edited", "ignored", "prompt", "saved", "stash", "tag", "output", "plan", "note"];
    let words =
        Vec::from_iter(words.iter().chain(&["why", "blob", "overwritten"]).map(|it| format!("shop{it}")));
    let id = text(&shop.project()?["id"]);
    let has_index =
        || anyhow::Ok(traces(&home, &id)?.iter().any(|file| file.starts_with("_cairn/cache/search/")));
    assert!(has_index()?);
    assert_holds(shop.printed("drop --project .")?, "--force");
    for word in &words {
        assert!(!traces(&home, word)?.is_empty(), "{word} was never kept");
    }

    shop.run("drop --project . --force")?;
    words.iter().for_each(|word| assert_no_trace(&home, word));
    assert!(!has_index()? && shop.listed()?.is_empty());
    assert_eq!(shop.shell("cat src/app")?, "shopedited");
    // Its path is known for as long as it is there.
    fs::remove_dir_all(shop.path())?;
    home.run("drop --project shop --force")?;
    assert_no_trace(&home, "shop");

    assert_eq!(blog.listed()?, filled("blog"));
    assert_eq!(items(&blog.json("cas list")?).count(), 4);
    blog.run("undo")?;
    blog.run("verify").map(drop)
}

#[test]
fn a_project_that_is_gone_or_displaced_is_listed_and_can_be_dropped() -> Result<()> {
    for (change, is_gone) in [
        ("rm -rf shop", true),
        ("rm -rf shop; git init shop", true),
        ("git clone --bare shop origin; rm -rf shop; git clone origin shop", false),
    ] {
        let home = without_upkeep("")?;
        let shop = repository(&home, "shop")?;
        shop.fill()?;
        let id = text(&shop.project()?["id"]);
        within(&home, "").shell(change)?;
        if shop.path().exists() {
            shop.turn("successor", &[("new", b"new")])?;
        }
        let listed = home.json("projects")?;
        let row = items(&listed["projects"]).find(|row| row["id"] == *id).context("it is not listed")?;
        assert_eq!(row["is_gone"], is_gone, "{change}");
        assert_eq!([&row["runs"], &row["stashes"], &row["blobs"]], [1, 1, 3], "{change}");
        assert!(row["bytes"].as_u64() > Some(500), "{row}");

        home.run(&format!("drop --project {id} --force"))?;
        for word in ["shopedited", "shopignored", "shopprompt", "shopoutput", "shopsaved", "shopnote"] {
            assert_no_trace(&home, word);
        }
        assert_eq!(home.run("projects")?.contains(&id), !is_gone, "{change}");
        if is_gone && shop.path().exists() {
            assert_eq!(shop.listed()?, ["successor"]);
        }
    }
    Ok(())
}

/// As `du` counts, but for the directories.
fn bytes_on_disk(home: &Home) -> Result<u64> {
    files_below(&home.store())?.iter().map(|file| Ok(file.metadata()?.blocks() * 512)).sum()
}

#[test]
fn what_a_drop_or_a_vacuum_says_it_frees_is_what_the_disk_gains() -> Result<()> {
    const MB: usize = 1_000_000;
    let home = without_upkeep("")?;
    let (shop, blog) = (repository(&home, "shop")?, repository(&home, "blog")?);
    for (seed, name) in (1..).zip(["printed", "saved", "blob", "common"]) {
        home.write(name, noise(seed, 2 * MB))?;
    }
    let (run, stash) = (shop.keep_run("cat ../printed")?, shop.run("save ../saved")?);
    shop.run("cas add ../blob")?;
    shop.run("save ../common")?;
    blog.run("save ../common")?;
    shop.turn("large", &[("large", &noise(5, 2 * MB))])?;
    blog.turn("large", &[("large", &noise(6, 2 * MB))])?;
    let assert_near = |said: &Value, real: u64, what: &str| {
        let said = said.as_u64().unwrap_or_default();
        assert!(real > MB as u64 && said.abs_diff(real) < real / 10, "`{what}` says {said} for {real}");
    };
    assert_near(&shop.project()?["bytes"], 10 * MB as u64, "projects");
    blog.run("timeline --clear --force")?;
    for line in [
        "vacuum",
        &format!("drop {run} --force"),
        &format!("drop {stash} --force"),
        "drop --project . --force",
    ] {
        let before = bytes_on_disk(&home)?;
        let said = shop.json(line)?;
        assert_near(&said["freed_bytes"], before - bytes_on_disk(&home)?, line);
    }
    blog.run("verify").map(drop)
}

#[test]
fn runs_and_projects_can_be_erased_on_a_full_disk() -> Result<()> {
    let machine = Machine::with_fixture("format-3")?;
    let on_full_disk = |directory| {
        machine.disk.set_room(Some(0));
        machine.enter(directory)
    };
    let is_kept = |word| machine.store().iter().any(|(_, bytes)| holds_word(bytes, word));
    let runs = on_full_disk("blog").run(ListRuns { limit: 9 })?;
    on_full_disk("blog").run(DropStash { stash_id: text(&runs["runs"][0]["id"]), force: true })?;
    on_full_disk("blog").run(Vacuum {})?;
    assert!(!is_kept("blogspooled"));

    let shop = DropProject { id: String::new(), path: format!("/{TOP}/shop"), force: true };
    assert_eq!(on_full_disk("elsewhere").run(shop)?["warning"], Value::Null);
    for word in ["shopfirst", "shopprompt", "shoppacked", "shopspooled", "shopstashed", "shopnote"] {
        assert!(!is_kept(word), "{word}");
    }
    assert!(is_kept("blogpacked") && is_kept("blogthird"));
    Ok(())
}

/// Only a real file system says how much room it has left.
#[cfg(target_os = "linux")]
#[test]
fn a_flood_of_output_leaves_room_for_checkpoints() -> Result<()> {
    const FLOOD: &str = r#"
        mount -t tmpfs -o size=8m none "$HOME/disk"
        export CAIRN_STORE="$HOME/disk/store"
        "$0" run -- sh -c 'head -c 12000000 /dev/urandom; exit 3' >../printed 2>&1 || test $? = 3
        tail -c 300 ../printed
        head -c 2000000 /dev/urandom >large
        "$0" checkpoint
        "$0" restore @1 --to ../copy
        cmp large ../copy/large"#;
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    fs::create_dir(home.path("disk"))?;
    let unshared = || {
        let mut command = home.isolated("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-ec"]).current_dir(shop.path());
        command
    };
    if !unshared().arg("mount -t tmpfs none \"$HOME/disk\"").output().is_ok_and(|it| it.status.success()) {
        eprintln!("skipped: this machine lets no test mount a file system");
        return Ok(());
    }
    let printed = cairn_proofs::client::output_of(unshared().arg(FLOOD).arg(shop.command("").get_program()))?;
    assert_holds(&printed, "the disk is nearly full");
    Ok(())
}

#[test]
fn a_vacuum_erases_the_message_of_a_revision_that_a_kill_kept_from_being_added() -> Result<()> {
    let home = without_upkeep("")?;
    let [kept, lost] = ["kept", "lost"]
        .map(|word| home.run(&format!("evo add --subject {word} --content x --message {word}")));
    let (kept, lost) = (kept?, lost?);
    std::fs::remove_file(home.store().join(&lost[..2]).join(&lost[2..4]).join(&lost[4..]))?;
    home.run("vacuum")?;
    assert_eq!(
        [kept, lost].map(|hash| home.store().join("_cairn/annotations").join(hash).exists()),
        [true, false]
    );
    Ok(())
}
