use std::{fs, io::Write, os::unix::fs::PermissionsExt};

use anyhow::Result;
use cairn_proofs::client::{Home, assert_same, files_below, items, noise};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{assert_holds, home};

fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes `tree`, and returns its manifest as fcheap would have it.
fn write_tree(home: &Home) -> Result<Value> {
    let long = format!("{}/file", "n".repeat(150));
    // In the order of fcheap's walk, where `a/b` comes before `a.txt`.
    let files = [
        ("a/b", b"1".to_vec()),
        ("a.txt", b"needle".to_vec()),
        ("large", noise(1, 5_000_000)),
        (&long, Vec::new()),
    ];
    files.iter().try_for_each(|(path, bytes)| home.write(format!("tree/{path}"), bytes))?;
    fs::create_dir(home.work().join("tree/empty"))?;
    fs::set_permissions(home.work().join("tree/a.txt"), fs::Permissions::from_mode(0o750))?;
    std::os::unix::fs::symlink("a/b", home.work().join("tree/z"))?;
    let entries =
        Vec::from_iter(files.iter().map(|(path, bytes)| (*path, bytes.len(), sha256(bytes))).chain([(
            "z",
            3,
            sha256(b"symlink:a/b"),
        )]));
    Ok(json!({
        "schema_version": "1.0", "name": "Old", "created_at": "2025-03-04T05:06:07Z", "tags": ["b", "a"], "file_count": 5,
        "total_size": entries.iter().map(|entry| entry.1).sum::<usize>(),
        "content_hash": sha256(String::from_iter(entries.iter().map(|(path, _, hash)| format!("{path}{hash}"))).as_bytes()),
        "files": Value::from_iter(entries.iter().map(|(path, size, hash)| json!({ "path": path, "size": size, "hash": hash }))),
        "custom": { "ticket": "7", "indexed": "true" },
    }))
}

#[test]
fn every_kind_of_payload_is_imported_once_and_bad_stashes_are_reported() -> Result<()> {
    let home = home()?;
    let mut manifest = write_tree(&home)?;
    let mut builder = tar::Builder::new(Vec::new());
    builder.follow_symlinks(false);
    builder.append_dir_all("", home.work().join("tree"))?;
    let (tar, mut gzip) =
        (builder.into_inner()?, flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    gzip.write_all(&tar)?;
    let gzip = gzip.finish()?;
    let mut wrong_checksum = gzip.clone();
    wrong_checksum[gzip.len() - 8] ^= 1;
    let escaping = [&b"../x\0"[..], &tar[5..]].concat();
    let at = tar.windows(6).position(|window| window == b"needle").unwrap();
    for (id, file, bytes) in [
        ("plain", "content.tar", tar.clone()),
        ("gzip", "content.tar.gz", gzip),
        ("bad-sum", "content.tar.gz", wrong_checksum),
        ("zstd", "content.tar.zst", zstd::encode_all(&tar[..], 1)?),
        ("bad-cut", "content.tar", tar[..tar.len() / 2].into()),
        ("bad-escaping", "content.tar", escaping),
        ("bad-hash", "content.tar", [&tar[..at], b"noodle", &tar[at + 6..]].concat()),
        ("loose", ".fcheap.lock", Vec::new()),
    ] {
        manifest["id"] = id.into();
        home.write(format!("vault/{id}/manifest.json"), manifest.to_string())?;
        home.write(format!("vault/{id}/{file}"), bytes)?;
    }
    tar::Archive::new(&tar[..]).unpack(home.work().join("vault/loose/content"))?;
    home.write("vault/.recompress/leftover", "")?;
    let before = files_below(&home.work().join("vault"))?;

    let import = || {
        Ok::<Value, anyhow::Error>(serde_json::from_slice(
            &home.command(["import", "vault", "--json"]).output()?.stdout,
        )?)
    };
    let report = import()?;
    assert_eq!(report["imported"], json!(["gzip", "loose", "plain", "zstd"]));
    for (failure, why) in items(&report["failed"]).zip(["cut short", "outside", "a.txt", "damaged"]) {
        assert_holds(&failure["error"], why);
    }
    for id in ["gzip", "loose", "plain", "zstd"] {
        let info = home.json(&format!("info {id}"))?;
        assert_eq!(
            [&info["created_at"], &info["tags"], &info["custom"]["ticket"]],
            [&manifest["created_at"], &manifest["tags"], &json!("7")]
        );
        home.run(&format!("restore {id} --to {id}"))?;
        assert_same(&home.work().join("tree"), &home.work().join(id))?;
        assert_eq!(home.work().join(id).join("a.txt").metadata()?.permissions().mode() & 0o777, 0o750);
    }
    assert_holds(home.run("search needle")?, "a.txt:1");
    let again = import()?;
    assert_eq!(
        (&again["imported"], &again["present"], items(&again["failed"]).count()),
        (&json!([]), &report["imported"], 4)
    );
    assert_eq!(files_below(&home.work().join("vault"))?, before);
    Ok(())
}

#[test]
fn the_vault_is_where_fcheaps_settings_say() -> Result<()> {
    let home = home()?;
    let mut manifest = write_tree(&home)?;
    manifest["id"] = "moved".into();
    home.write("my vault/moved/manifest.json", manifest.to_string())?;
    fs::rename(home.work().join("tree"), home.work().join("my vault/moved/content"))?;
    home.write(
        "../.config/fcheap/config.yaml",
        "\u{feff}compression: zstd\r\nstash_dir: \"~/work/my vault\" # moved\r\n",
    )?;
    assert_eq!(home.json("import")?["imported"], json!(["moved"]));
    home.write("../.config/fcheap/config.yaml", "stash_dir: [")?;
    assert_holds(home.refuse("import")?, "config.yaml");
    Ok(())
}
