//! What the volumes of a Mac do otherwise than Linux's, on the simulated disk.

use anyhow::Result;
use cairn::internal::{Disk, Quirks};
use cairn_core::effect::{Base, Change};
use cairn_proofs::{
    client::{noise, text},
    rig::{Item, Rig, Tree, at, read_tree, work, write_tree},
};
use serde_json::{Value, json};

/// A path that ends in `/` is a directory. Those above each path are added.
fn tree(entries: &[(&str, &str)]) -> Tree {
    let mut tree = Tree::new();
    for (path, content) in entries {
        for (slash, _) in path.match_indices('/') {
            tree.insert(path[..slash].into(), Item::Directory(0o755));
        }
        if !path.ends_with('/') {
            tree.insert(path.as_bytes().into(), Item::File(0o644, content.as_bytes().into()));
        }
    }
    tree
}

/// A stash that was saved on Linux, and a directory on a Mac to restore it into.
struct Mac {
    rig: Rig,
    stash: String,
}

impl Mac {
    fn new(saved: &Tree, present: &Tree) -> Result<Self> {
        let mut rig = Rig::default();
        write_tree(&*rig.disk, &work("source"), saved);
        write_tree(&*rig.disk, &work("target"), present);
        let stash =
            text(&rig.call("fcheap_save", json!({ "path": "source", "gitignore": true }))?["manifest"]["id"]);
        rig.disk.set_quirks(Quirks::APFS);
        Ok(Self { rig, stash })
    }

    fn restore(&mut self, mut arguments: Value) -> Result<Value> {
        let fields = arguments.as_object_mut().unwrap();
        fields.entry("stash_id").or_insert(json!(self.stash));
        fields.extend([("target".into(), json!("target")), ("allow_mismatch".into(), json!(true))]);
        self.rig.call("fcheap_restore", arguments)
    }

    fn undo(&mut self, restored: &Value) -> Result<Tree> {
        self.restore(json!({ "stash_id": restored["undo_stash_id"] }))?;
        Ok(self.target())
    }

    fn target(&self) -> Tree {
        self.rig.tree("target")
    }
}

#[test]
fn a_restore_flushes_the_drive_twice_however_many_files_it_has_and_is_durable() -> Result<()> {
    let mut saved = Tree::from([(b"large".into(), Item::File(0o644, noise(1, 1_500_000)))]);
    for number in 0..2000 {
        saved.extend(tree(&[(&format!("{}/{}/{number}", number % 7, number % 50), &number.to_string())]));
    }
    let mut mac = Mac::new(&saved, &Tree::new())?;
    mac.rig.disk.apply(&[Change::Sync { places: vec![work("")] }]).unwrap();
    let before = mac.rig.disk.flushes();
    mac.restore(json!({}))?;
    assert_eq!(mac.rig.disk.flushes() - before, 2);
    for seed in 0..4 {
        let (disk, mut random) = (mac.rig.disk.fork(), fastrand::Rng::with_seed(seed));
        disk.lose_power(&mut |choices| random.usize(..choices));
        assert!(read_tree(&disk, &work("target")) == saved);
    }
    Ok(())
}

#[test]
fn one_sync_flushes_each_drive_that_it_touches() {
    let rig = Rig::default();
    rig.disk.set_quirks(Quirks::APFS);
    let (files, drives) = (tree(&[("a", "1"), ("b", "2")]), [Base::Root(0), Base::Temp]);
    for drive in drives {
        write_tree(&*rig.disk, &at(drive, ""), &files);
    }
    let places = drives.iter().flat_map(|drive| ["", "a", "b"].map(|path| at(*drive, path))).collect();
    rig.disk.apply(&[Change::Sync { places }]).unwrap();
    rig.disk.lose_power(&mut |choices| usize::from(choices == 2));
    assert_eq!(rig.disk.flushes(), 2);
    assert_eq!(drives.map(|drive| read_tree(&*rig.disk, &at(drive, ""))), [files.clone(), files]);
}

#[test]
fn a_volume_without_exclusive_rename_takes_a_store_and_a_restore_and_still_reports_a_collision() -> Result<()>
{
    let mut rig = Rig::default();
    write_tree(
        &*rig.disk,
        &work("source"),
        &tree(&[("A", "upper"), ("a", "lower"), ("d/e/f", ""), ("d/g/", "")]),
    );
    rig.disk.set_quirks(Quirks { lacks_exclusive_rename: true, ..Quirks::APFS });
    let id = rig.call("fcheap_save", json!({ "path": "source" }))?["manifest"]["id"].take();
    let restored =
        rig.call("fcheap_restore", json!({ "stash_id": id, "target": "copy", "allow_mismatch": true }))?;
    assert_eq!(restored["mismatches"], json!(["a (the file system takes its name for another)"]));
    assert_eq!(rig.tree("copy"), tree(&[("A", "upper"), ("d/e/f", ""), ("d/g/", "")]));
    Ok(())
}

#[test]
fn a_rename_of_only_case_or_normalisation_is_restored_and_undone() -> Result<()> {
    let saved = tree(&[("Readme", "old"), ("caf\u{e9}", "same"), ("Src/Deep/A", "old"), ("Kind", "file")]);
    let present = tree(&[
        ("README", "new"),
        ("cafe\u{301}", "same"),
        ("src/deep/a", "new"),
        ("kind/", ""),
        ("src/more", ""),
    ]);
    for deletes in [false, true] {
        let mut mac = Mac::new(&saved, &present)?;
        let planned = mac.restore(json!({ "delete": deletes, "dry_run": true }))?;
        let restored = mac.restore(json!({ "delete": deletes }))?;
        assert_eq!((&restored["changes"], &restored["verified"]), (&planned["changes"], &json!(true)));
        assert_eq!((&restored["written"], &restored["deleted"]), (&json!(4), &json!(u8::from(deletes))));
        let mut expected = saved.clone();
        if !deletes {
            expected.extend(tree(&[("Src/more", "")]));
        }
        assert_eq!(mac.target(), expected);
        assert_eq!(mac.restore(json!({ "delete": deletes }))?["changes"], json!([]));
        assert_eq!(mac.undo(&restored)?, present);
    }
    Ok(())
}

#[test]
fn a_directory_with_another_spelling_keeps_what_either_spelling_ignores() -> Result<()> {
    let saved = tree(&[(".gitignore", "/Src/then\n"), ("Src/code", "old"), ("Src/gone", "")]);
    let present =
        tree(&[(".gitignore", "/src/now\n"), ("src/code", "new"), ("src/then", ""), ("src/now", "")]);
    let mut mac = Mac::new(&saved, &present)?;
    let restored = mac.restore(json!({ "delete": true }))?;
    assert_eq!(mac.target(), saved.into_iter().chain(tree(&[("Src/then", ""), ("Src/now", "")])).collect());
    assert_eq!(mac.undo(&restored)?, present);
    Ok(())
}

#[test]
fn a_gitignore_with_another_spelling_still_spares_what_it_named() -> Result<()> {
    let (saved, present) =
        (tree(&[(".gitignore", ".env\n")]), tree(&[(".GitIgnore", ".env\n"), (".env", "key")]));
    assert_eq!(Mac::new(&saved, &present)?.restore(json!({ "delete": true }))?["deleted"], 0);
    Ok(())
}

#[test]
fn a_part_is_restored_into_the_directory_as_it_is_spelled_now() -> Result<()> {
    let mut mac =
        Mac::new(&tree(&[("Src/A", "old"), ("Src/b", "old")]), &tree(&[("src/a", "new"), ("src/b", "new")]))?;
    let restored = mac.restore(json!({ "paths": ["Src/A"] }))?;
    assert_eq!(restored["changes"], json!([{ "path": "Src/A", "action": "replace" }]));
    assert_eq!(mac.target(), tree(&[("src/A", "old"), ("src/b", "new")]));
    Ok(())
}

#[test]
fn two_names_that_collide_are_reported_and_never_merged() -> Result<()> {
    let kinds = [["A", "a"], ["A/x", "a/y"], ["A/s/x", "a/s/y"], ["A/x", "a"], ["E\u{301}", "\u{e9}"]];
    for ([first, second], above) in kinds.into_iter().flat_map(|kind| [(kind, ""), (kind, "in/")]) {
        let (first, second) = (format!("{above}{first}"), format!("{above}{second}"));
        let loser =
            &second[..second[above.len()..].find('/').map_or(second.len(), |slash| above.len() + slash)];
        let (winner, mut saved) = (tree(&[(&first, "1")]), tree(&[(&first, "1"), (&second, "2")]));
        // The loser's mode must not reach the winner.
        if let Some(Item::Directory(mode)) = saved.get_mut(loser.as_bytes()) {
            *mode = 0o700;
        }
        let mut mac = Mac::new(&saved, &Tree::new())?;
        for _into_nothing_then_over_the_winner in 0..2 {
            let restored = mac.restore(json!({ "delete": true }))?;
            assert_eq!(
                restored["mismatches"],
                json!([format!("{loser} (the file system takes its name for another)")])
            );
            assert_eq!(mac.target(), winner, "{first} and {second}");
        }
    }
    Ok(())
}

#[test]
fn nothing_is_deleted_from_a_directory_that_two_of_the_stash_lead_to() -> Result<()> {
    let merged = tree(&[("a/x", "1"), ("a/y", "2")]);
    let mut mac = Mac::new(&tree(&[("A/x", "1"), ("a/y", "2")]), &merged)?;
    assert_eq!(mac.restore(json!({ "delete": true }))?["mismatch_count"], 1);
    assert_eq!(mac.target(), merged);
    Ok(())
}

#[test]
fn another_spelling_never_leads_into_a_repository() -> Result<()> {
    let present = tree(&[(".git/config", "mine")]);
    let mut mac = Mac::new(&tree(&[(".GIT/config", "theirs")]), &present)?;
    assert_eq!(mac.restore(json!({}))?["mismatch_count"], 1);
    assert_eq!(mac.target(), present);
    Ok(())
}
