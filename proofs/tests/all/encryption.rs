//! An encrypted remote hides what it holds, and gives nothing that was tampered with.

use std::fs;

use anyhow::Result;
use cairn_core::internal::Hash;
use cairn_proofs::client::{Home, assert_same, files_below, noise, text};

use crate::{assert_holds, damage::flip, has_part, remote_bytes, with_remote};

const KEY: &str = "correct horse battery staple";

fn with_key() -> Result<Home> {
    let home = with_remote()?;
    home.write("key", KEY)?;
    home.run(&format!("config set remote_key_file {}", home.work().join("key").display()))?;
    home.write("tree/planted-file-name", noise(1, 40_000))?;
    Ok(home)
}

/// In a store that has nothing cached, and has never seen the remote.
fn pull_afresh(home: &Home) -> Result<String> {
    let _ = fs::remove_dir_all(home.path("fresh"));
    home.run("pull team --store ../fresh")
}

#[test]
fn no_content_name_tag_or_hash_shows() -> Result<()> {
    let home = with_key()?;
    let saved = home.json("save tree --name plantedname --tag planted-tag")?["manifest"].take();
    let revision = home.run("evo add --subject planted-subject --content planted-note")?;
    home.run("push team --encrypt")?;
    let names = format!("{:?}", files_below(&home.path("remote"))?);
    let all = [remote_bytes(&home)?, names.into()].concat();
    let spelled = [text(&saved["content_hash"]), text(&saved["files"][0]["hash"]), revision];
    for hash in &spelled {
        assert!(
            !has_part(&all, &hash[..12])
                && !has_part(&all, &Hash::from_canonical(hash.as_bytes()).unwrap().0[..8])
        );
    }
    const ZSTD_MAGIC: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
    for part in [b"planted", &noise(1, 16)[..], KEY.as_bytes(), ZSTD_MAGIC] {
        assert!(!has_part(&all, part), "{part:?}");
    }
    home.run("restore team:plantedname --to copy --store ../other")?;
    assert_same(&home.work().join("tree"), &home.work().join("copy"))
}

#[test]
fn each_fault_of_the_key_has_its_message() -> Result<()> {
    let home = with_key()?;
    home.write("key", "short")?;
    assert_holds(home.refuse("push team --encrypt")?, "at least 16 characters");
    assert!(!home.path("remote").exists());
    home.write("key", KEY)?;
    home.run("push team --encrypt")?;
    assert_holds(home.refuse("push ../plain")?, "--encrypt or --no-encrypt");
    assert!(!home.path("plain").exists());
    home.run("push ../plain --no-encrypt")?;
    assert_holds(home.refuse("push ../plain --encrypt")?, "is not encrypted");
    for (key, message) in [("", "there is no key"), ("another key that is long", "the key is wrong")] {
        home.write("key", key)?;
        for line in ["push team", "pull team", "list team:", "info team:latest", "vacuum --remote team"] {
            assert_holds(home.refuse(line)?, message);
        }
    }
    assert!(home.command(["list", "team:"]).env("CAIRN_REMOTE_KEY", KEY).status()?.success());
    home.write("key", format!("\u{feff}the key of another team\r\n {KEY}\r\n"))?;
    home.run("list team:")?;
    fs::remove_file(home.work().join("key"))?;
    assert_holds(home.refuse("list team:")?, "`remote_key_file` cannot be read");
    home.run("push ../plain").map(drop)
}

#[test]
fn every_object_that_is_changed_swapped_or_removed_is_noticed() -> Result<()> {
    let home = with_key()?;
    // The first push is so much larger that the index keeps two files.
    for number in 0..60 {
        home.write(format!("tree/{number}"), noise(number, 10))?;
    }
    for source in ["tree", "tree/planted-file-name"] {
        home.write("tree/planted-file-name", source)?;
        home.run(&format!("save {source}"))?;
        home.run("push team --encrypt")?;
    }
    let (packs, index) = (files_below(&home.path("remote/packs"))?, files_below(&home.path("remote/index"))?);
    assert_eq!((packs.len(), index.len()), (2, 2));
    for (file, other) in
        [(&packs[0], &packs[1]), (&packs[1], &packs[0]), (&index[0], &index[1]), (&index[1], &index[0])]
    {
        let original = fs::read(file)?;
        for changed in [flip(&original, 2), original[..original.len() - 1].into(), fs::read(other)?] {
            fs::write(file, changed)?;
            assert_holds(pull_afresh(&home).unwrap_err(), "damaged");
        }
        fs::remove_file(file)?;
        // Without its newest file, the index is as it once was. Only a store that has seen more can tell.
        let outcome = if *file == index[1] { home.run("list team:") } else { pull_afresh(&home) };
        assert_holds(outcome.unwrap_err(), "missing");
        fs::write(file, original)?;
    }
    assert_eq!(pull_afresh(&home)?.lines().count(), 2);

    fs::remove_dir_all(home.path("remote"))?;
    home.run("push team --no-encrypt --store ../empty")?;
    assert_holds(home.refuse("push team")?, "not the encrypted remote that this store has used");
    assert_eq!(files_below(&home.path("remote"))?.len(), 1);
    Ok(())
}

#[test]
fn a_key_is_the_same_however_its_accents_are_spelled_and_a_missing_share_is_named() -> Result<()> {
    let home = with_key()?;
    home.write("key", "un caf\u{e9} noir, sans sucre")?;
    home.run("save tree")?;
    home.run("push team --encrypt")?;
    home.write("key", "un cafe\u{301} noir, sans sucre")?;
    assert_holds(home.run("list team:")?, "tree");
    fs::rename(home.path("remote"), home.path("away"))?;
    assert_holds(home.refuse("push team")?, "check that it is mounted");
    Ok(())
}
