//! Properties of saving and restoring, on generated trees and ignore rules.

use cairn::internal::Quirks;
use cairn_proofs::{
    client::text,
    repositories::git,
    rig::{Item, Rig, Tree, work, write_tree},
};
use quickcheck::{Arbitrary, Gen};
use serde_json::json;

use crate::{for_all, home};

/// Few names, so that two trees often have other kinds at one path.
#[derive(Clone, Debug)]
struct AnyTree(Tree);

impl Arbitrary for AnyTree {
    fn arbitrary(random: &mut Gen) -> Self {
        let names: [&[u8]; 9] = [
            b"a",
            b"a.b",
            b"a b",
            b"build",
            b"x.log",
            b".git",
            b".gitignore",
            b"\xff\n",
            "é\u{fffd}".as_bytes(),
        ];
        let rules = ["", "build/\n", "*.log\n", "a*\n!a.b\n", "/a\r\n", ".gitignore\nbuild\n"];
        let (mut tree, mut directories) = (Tree::new(), vec![Vec::new()]);
        for _ in 0..usize::arbitrary(random) % 25 {
            let (parent, name) =
                (random.choose(&directories).unwrap().clone(), *random.choose(&names).unwrap());
            let path = [&parent[..], name].concat();
            let item = match u8::arbitrary(random) % 8 {
                _ if tree.contains_key(&path) => continue,
                _ if name == b".gitignore" => {
                    Item::File(0o644, random.choose(&rules).unwrap().as_bytes().into())
                }
                0..3 => Item::Directory(*random.choose(&[0o755, 0o700, 0o555]).unwrap()),
                3 => Item::Link(random.choose(&["a", "../outside", "/"]).unwrap().as_bytes().into()),
                _ => Item::File(
                    *random.choose(&[0o644, 0o755, 0o400]).unwrap(),
                    vec![u8::arbitrary(random) % 3; usize::arbitrary(random) % 3],
                ),
            };
            directories.extend(matches!(item, Item::Directory(_)).then(|| [&path[..], b"/"].concat()));
            tree.insert(path, item);
        }
        Self(tree)
    }
}

fn save(rig: &mut Rig, path: &str, gitignore: bool, exclude: &[&str]) -> String {
    text(
        &rig.call("fcheap_save", json!({ "path": path, "gitignore": gitignore, "exclude": exclude }))
            .unwrap()["manifest"]["id"],
    )
}

fn copy_of(rig: &mut Rig, id: &str, target: &str) -> Tree {
    rig.call("fcheap_restore", json!({ "stash_id": id, "target": target })).unwrap();
    rig.tree(target)
}

fn is_in_git(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| name == b".git")
}

#[test]
fn any_tree_comes_back_exactly() {
    for_all(300, 10, |AnyTree(tree)| {
        let mut rig = Rig::with_small_batches();
        write_tree(&*rig.disk, &work("source"), &tree);
        let id = save(&mut rig, "source", false, &[]);
        copy_of(&mut rig, &id, "copy") == tree && rig.tree("source") == tree
    });
}

#[test]
fn a_restore_never_destroys_what_it_has_not_saved_and_its_undo_is_exact() {
    for_all(
        crate::sample(600),
        10,
        |(AnyTree(saved), AnyTree(present), gitignore, excludes, deletes): (
            AnyTree,
            AnyTree,
            bool,
            bool,
            bool,
        )| {
            let (mut rig, exclude) = (Rig::with_small_batches(), if excludes { &["a.b"][..] } else { &[] });
            write_tree(&*rig.disk, &work("source"), &saved);
            write_tree(&*rig.disk, &work("target"), &present);
            let (id, visible) =
                (save(&mut rig, "source", gitignore, exclude), save(&mut rig, "target", gitignore, exclude));
            let (stashed, visible) =
                (copy_of(&mut rig, &id, "stashed"), copy_of(&mut rig, &visible, "visible"));
            let restore = |dry_run: bool| json!({ "stash_id": id, "target": "target", "delete": deletes, "allow_mismatch": true, "dry_run": dry_run });
            let planned = rig.call("fcheap_restore", restore(true)).unwrap();
            assert_eq!(rig.tree("target"), present, "a dry run changed something");
            let result = rig.call("fcheap_restore", restore(false)).unwrap();
            assert_eq!(planned["changes"], result["changes"]);

            let after = rig.tree("target");
            let is_in_present_git = |path: &[u8]| {
                let is_git = |above: &&Vec<u8>| above.rsplit(|byte| *byte == b'/').next() == Some(b".git");
                present
                    .keys()
                    .filter(is_git)
                    .any(|git| path == git || path.starts_with(&[git, &b"/"[..]].concat()))
            };
            assert!(
                result["verified"] == false
                    || stashed
                        .iter()
                        .all(|(path, item)| after.get(path) == Some(item) || is_in_present_git(path))
            );
            assert!(
                after
                    .keys()
                    .chain(present.keys())
                    .all(|path| !is_in_present_git(path) || after.get(path) == present.get(path))
            );
            for (path, item) in present.iter().filter(|(path, _)| !stashed.contains_key(*path)) {
                let is_displaced = stashed.iter().any(|(above, item)| {
                    !matches!(item, Item::Directory(_)) && path.starts_with(&[&above[..], b"/"].concat())
                });
                let must_stay = is_in_git(path) || !visible.contains_key(path) || !deletes && !is_displaced;
                assert!(!must_stay || after.get(path) == Some(item), "{} was touched", path.escape_ascii());
            }
            match result["undo_stash_id"].as_str() {
                Some(undo) => copy_of(&mut rig, undo, "target") == present,
                None => present.is_empty() || after == present,
            }
        },
    );
}

/// The same tree with some of its names in capitals.
fn recased(tree: &Tree, seed: u8) -> Tree {
    let recase = |(depth, name): (usize, &[u8])| {
        let is_chosen = (seed >> ((name.len() + depth) % 8)) & 1 == 1 && !name.starts_with(b".git");
        if is_chosen { name.to_ascii_uppercase() } else { name.into() }
    };
    let path =
        |path: &[u8]| Vec::from_iter(path.split(|byte| *byte == b'/').enumerate().map(recase)).join(&b'/');
    tree.iter().map(|(old, item)| (path(old), item.clone())).collect()
}

#[test]
fn where_case_is_ignored_a_restore_ends_as_if_the_names_had_matched_and_its_undo_is_exact() {
    for_all(
        crate::sample(300),
        255,
        |(AnyTree(saved), AnyTree(present), seed, deletes): (AnyTree, AnyTree, u8, bool)| {
            let outside_git =
                |tree: Tree| Tree::from_iter(tree.into_iter().filter(|(path, _)| !is_in_git(path)));
            let (mut rig, saved, present) =
                (Rig::with_small_batches(), outside_git(saved), outside_git(present));
            let renamed = recased(&present, seed);
            for (path, tree) in [("source", &saved), ("matching", &present), ("renamed", &renamed)] {
                write_tree(&*rig.disk, &work(path), tree);
            }
            rig.disk.set_quirks(Quirks::APFS);
            let id = save(&mut rig, "source", false, &[]);
            let [_, result] = ["matching", "renamed"].map(|target| {
                rig.call("fcheap_restore", json!({ "stash_id": id, "target": target, "delete": deletes }))
                    .unwrap()
            });
            let after = rig.tree("renamed");
            assert!(saved.iter().all(|(path, item)| after.get(path) == Some(item)));
            assert_eq!(recased(&after, u8::MAX), recased(&rig.tree("matching"), u8::MAX));
            match result["undo_stash_id"].as_str() {
                Some(undo) => copy_of(&mut rig, undo, "renamed") == renamed,
                None => renamed.is_empty() || after == renamed,
            }
        },
    );
}

#[test]
fn delete_spares_what_a_gitignore_outside_the_restored_part_names() -> anyhow::Result<()> {
    let home = home()?;
    git::run(&home, &home.work(), "init")?;
    for (path, content) in [("package/.gitignore", "*.key\n"), ("package/src/code", "")] {
        home.write(path, content)?;
    }
    home.run("save package --gitignore")?;
    home.write(".gitignore", "*.local\n")?;
    home.write("package/.gitignore", "")?;
    ["a.key", "a.local", "extra"]
        .iter()
        .try_for_each(|name| home.write(format!("package/src/{name}"), ""))?;
    let restored = home.json("restore latest --to package --path src --delete")?;
    assert_eq!(restored["changes"], json!([{ "path": "src/extra", "action": "delete" }]));
    Ok(())
}

#[test]
fn an_expired_undo_stash_outlives_a_restore_of_part_of_it() -> anyhow::Result<()> {
    let home = home()?;
    let write_both = |content| ["tree/a", "tree/b"].iter().try_for_each(|path| home.write(path, content));
    write_both("saved")?;
    home.run("save tree")?;
    write_both("edited")?;
    let undo = cairn_proofs::client::text(&home.json("restore latest --to tree")?["undo_stash_id"]);
    home.run(&format!("ttl {undo} 0s"))?;
    for name in ["a", "b"] {
        home.run(&format!("restore {undo} --to tree --path {name}"))?;
        assert_eq!(std::fs::read(home.work().join("tree").join(name))?, b"edited");
    }
    assert!(home.run("list --tool cairn-undo")?.contains(&undo), "it has expired, and upkeep may take it");
    Ok(())
}
