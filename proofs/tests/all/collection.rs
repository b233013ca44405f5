//! What gives space back, and what must not stand in its way.

use std::{
    fs,
    io::{Read, Write},
    process::Stdio,
};

use anyhow::Result;
use cairn_core::{effect::Base, internal::Hash};
use cairn_proofs::{
    client::{items, noise, text},
    rig::{Item, Rig, at, read_tree},
};
use serde_json::{Value, json};

use crate::{assert_holds, home};

fn pack_bytes(rig: &Rig) -> usize {
    let size = |item| if let Item::File(_, bytes) = item { bytes.len() } else { 0 };
    read_tree(&*rig.disk, &at(Base::Store, "_cairn/packs")).into_values().map(size).sum()
}

/// Returns the manifest.
pub fn save(rig: &mut Rig, path: &str) -> Result<Value> {
    Ok(rig.call("fcheap_save", json!({ "path": path }))?["manifest"].take())
}

pub fn drop_stash(rig: &mut Rig, manifest: &Value) -> Result<()> {
    rig.call("fcheap_drop", json!({ "stash_id": manifest["id"], "force": true })).map(drop)
}

/// Ten packs of 100 KB, half of each dead.
fn half_dead_store() -> Result<Rig> {
    let mut rig = Rig::default();
    for number in 0..10 {
        rig.put(&format!("{number}/kept"), noise(number, 50_000));
        rig.put(&format!("{number}/dead"), noise(100 + number, 50_000));
        let both = save(&mut rig, &number.to_string())?;
        save(&mut rig, &format!("{number}/kept"))?;
        drop_stash(&mut rig, &both)?;
    }
    Ok(rig)
}

#[test]
fn vacuum_needs_room_for_only_one_pack_and_says_if_it_has_less() -> Result<()> {
    let mut rig = half_dead_store()?;
    rig.disk.set_room(Some(10_000));
    let refused = rig.call("fcheap_vacuum", json!({}))?;
    assert_holds(text(&refused["warning"]), "was freed, because the disk is too full");
    assert!(pack_bytes(&rig) > 1_000_000);

    rig.disk.set_room(Some(60_000));
    let vacuumed = rig.call("fcheap_vacuum", json!({}))?;
    assert_eq!(vacuumed["warning"], Value::Null);
    assert!(vacuumed["freed_bytes"].as_u64() > Some(500_000) && pack_bytes(&rig) < 510_000, "{vacuumed}");
    Ok(())
}

/// Leaves the root of `whole/` without its directory `d`. What `d` lists is dead, but still in a pack.
pub fn partly_collected_tree(rig: &mut Rig) -> Result<Value> {
    for (path, content) in [
        ("first/e/f", noise(1, 50_000)),
        ("first/other", noise(2, 10)),
        ("second/d/e/f", noise(1, 50_000)),
        ("whole/d/e/f", noise(1, 50_000)),
        ("whole/kept", noise(3, 10)),
    ] {
        rig.put(path, content);
    }
    let mut dropped = [save(rig, "first")?, save(rig, "second")?, save(rig, "whole")?];
    save(rig, "first/other")?;
    save(rig, "whole/kept")?;
    dropped.iter().try_for_each(|manifest| drop_stash(rig, manifest))?;
    Ok(dropped[2]["content_hash"].take())
}

#[test]
fn a_revision_that_names_a_partly_collected_tree_blocks_no_collection() -> Result<()> {
    for way in 0..3 {
        let mut rig = Rig::default();
        let root = partly_collected_tree(&mut rig)?;
        let checked = rig.call("evo_add", json!({ "subject": "s", "parents": [], "snapshot": root }));
        assert_holds(checked.unwrap_err(), "part of the snapshot");
        let revision = json!({ "dialect": "vnd.fjs.revision", "subject": "s", "parents": [], "snapshot": root, "generation": 0 });
        let (tool, arguments) = match way {
            0 => ("evo_add", json!({ "subject": root, "parents": [] })),
            1 => {
                ("evo_add", json!({ "subject": "s", "parents": [], "content": "", "lock": { "tree": root } }))
            }
            _ => ("cas_add", json!({ "content": revision.to_string() })),
        };
        rig.call(tool, arguments)?;
        assert_eq!(rig.call("fcheap_vacuum", json!({}))?["warning"], Value::Null);
        assert!(pack_bytes(&rig) < 5000);
        rig.call("cas_get", json!({ "hash": root }))?;
    }
    Ok(())
}

#[test]
fn a_revision_keeps_what_its_tree_left_out_and_without_that_nothing_is_deleted() -> Result<()> {
    for (tool, expected) in [("evo_add", &["code", "extra"][..]), ("cas_add", &["code"])] {
        let mut rig = Rig::default();
        rig.put("p/code", "old");
        rig.put("p/local.db", "precious");
        let manifest =
            rig.call("fcheap_save", json!({ "path": "p", "exclude": ["*.db"] }))?["manifest"].take();
        let mut revision = json!({ "subject": "s", "parents": [], "snapshot": manifest["content_hash"] });
        if tool == "cas_add" {
            (revision["dialect"], revision["generation"]) = (json!("vnd.fjs.revision"), json!(0));
            revision = json!({ "content": revision.to_string() });
        }
        let revision = rig.call(tool, revision)?;
        drop_stash(&mut rig, &manifest)?;
        rig.call("fcheap_vacuum", json!({}))?;
        rig.put("p/code", "new");
        rig.put("p/extra", "extra");
        let restored =
            rig.call("fcheap_restore", json!({ "hash": revision["hash"], "target": "p", "delete": true }))?;
        assert_eq!(Vec::from_iter(items(&restored["changes"]).map(|change| text(&change["path"]))), expected);
        assert_eq!(restored["warning"].is_string(), tool == "cas_add");
        assert!(rig.tree("p").contains_key(&b"local.db"[..]));
    }
    Ok(())
}

#[test]
fn a_trees_rules_travel_with_its_revision_and_go_with_it() -> Result<()> {
    let (home, other) = (home()?, "--store ../other");
    home.write("p/code", "old")?;
    let manifest = home.json("save p --exclude *.db")?["manifest"].take();
    let revision =
        home.run(&format!("evo add --subject s --snapshot {}", text(&manifest["content_hash"])))?;
    home.run("push ./remote --subject s")?;
    home.run(&format!("{other} pull ./remote"))?;
    ["p/local.db", "p/extra"].iter().try_for_each(|path| home.write(path, ""))?;
    let restored = home.json(&format!("{other} restore --hash {revision} --to p --delete"))?;
    assert_eq!(restored["changes"], json!([{ "path": "extra", "action": "delete" }]));

    home.run(&format!("{other} cas rm {revision}"))?;
    home.run(&format!("{other} vacuum"))?;
    assert_eq!(fs::read_dir(home.path("other/_cairn/rules"))?.count(), 0);
    Ok(())
}

#[test]
fn pipes_that_stall_hold_off_no_vacuum_and_lose_nothing_to_it() -> Result<()> {
    let (home, large, piped) = (home()?, noise(1, 24_000_000), noise(2, 3_000_000));
    home.write("both/large", &large)?;
    home.write("both/dead", noise(3, 500_000))?;
    let both = home.run("save both")?;
    home.run("save both/large")?;

    let mut adding =
        home.command(["cas", "add", "-"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut input = adding.stdin.take().unwrap();
    input.write_all(&piped[..2_000_000])?;
    let hash = Hash::of(&large).to_string();
    let mut getting = home.command(["cas", "get", &hash, "-"]).stdout(Stdio::piped()).spawn()?;
    let (mut output, mut written) = (getting.stdout.take().unwrap(), vec![0]);
    output.read_exact(&mut written)?;

    home.run(&format!("drop {both} --force"))?;
    let vacuumed = home.json("vacuum")?;
    assert!(vacuumed["warning"].is_null() && vacuumed["freed_bytes"].as_u64() > Some(500_000), "{vacuumed}");

    output.read_to_end(&mut written)?;
    assert!(getting.wait()?.success() && written == large);
    input.write_all(&piped[2_000_000..])?;
    drop(input);
    assert_eq!(String::from_utf8(adding.wait_with_output()?.stdout)?.trim(), Hash::of(&piped).to_string());
    assert_eq!(fs::read_dir(home.store().join("_stage"))?.count(), 0);
    Ok(())
}
