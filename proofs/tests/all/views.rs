//! Every reader sees the same text in an archive, a PDF or another encoding, and names what it cannot read.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use cairn_proofs::{
    client::{items, noise, text},
    repositories::git,
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{
    assert_holds, home,
    packing::{gzip, old_tar, pdf, replaced, tar, utf16, zip},
    reading::{pages, stashed},
};

const LOG: &str = "one\nerror E4711: no space\n";
/// What `xz` and `bzip2` make of it.
const XZ: &str = "/Td6WFoAAATm1rRGAgAhARYAAAB0L+WjAQAZb25lCmVycm9yIEU0NzExOiBubyBzcGFjZQoAAACQoylTyYnuUQABMhogGJQwH7bzfQEAAAAABFla";
const BZIP2: &str =
    "QlpoOTFBWSZTWRknK5gAAAndgAAQQAAkkAIAKgHYACAAMUwAAUaGT1G9SKxE8hJkeA6+szW2p/i7kinChIDJOVzA";

fn passed_over(report: &Value) -> Vec<String> {
    let entry = |file: &Value| format!("{}: {}", text(&file["path"]), text(&file["reason"]));
    items(&report["files"]).map(entry).collect()
}

fn grep(rig: &mut Rig, id: &Value, pattern: &str) -> Result<Vec<String>> {
    let pages = pages(rig, "cas_read", json!({ "stash_id": id, "grep": pattern }))?;
    let place = |line: &Value| format!("{}:{}", text(&line["path"]), line["n"]);
    Ok(pages.iter().flat_map(|page| items(&page["lines"]).map(place)).collect())
}

#[test]
fn grep_search_read_and_digest_agree_on_every_kind_of_file() -> Result<()> {
    let (log, long_name) = (LOG.as_bytes(), "deep/".repeat(30) + "a.log");
    let inner = zip(&[("empty", b""), ("build\\3_test.txt", &utf16(LOG))]);
    let files = [
        ("gzip", gzip(LOG), ""),
        ("joined", [gzip("one\nerror E4"), gzip("711: no space\n"), vec![0; 9]].concat(), ""),
        ("zstd", zstd::bulk::compress(log, 1)?, ""),
        ("xz", BASE64_STANDARD.decode(XZ)?, ""),
        ("bzip2", BASE64_STANDARD.decode(BZIP2)?, ""),
        ("utf16", utf16(&LOG.replace('\n', "\r\n")), ""),
        ("returns", LOG.replace('\n', "\r").into(), ""),
        ("padded", [&[0; 20_000], log].concat(), ""),
        ("gbk", [&b"\xd5\xfd\xd4\xda".repeat(30), log].concat(), ""),
        ("zip", zip(&[("../a.log", log)]), "/a.log"),
        ("tar", tar(&[("first", b"x"), (&long_name, log)]), &format!("/{long_name}")),
        (
            "jar",
            [&b"#!/bin/sh\n"[..], &b"# launch\n".repeat(2000), &zip(&[("a.log", log)])].concat(),
            "/a.log",
        ),
        ("exe", [&b"MZ\x90\0\x03\0"[..], &noise(1, 300_000), &zip(&[("a.log", log)])].concat(), "/a.log"),
        ("dos", replaced(zip(&[("Gr??e.log", log)]), b"Gr??e", b"Gr\x94\xe1e"), "/Größe.log"),
        ("v7", old_tar(b'0', &[("logs/", b""), ("logs/a.log", log)]), "/logs/a.log"),
        ("volume", [&old_tar(b'V', &[("Monday", b"")])[..512], &tar(&[("a.log", log)])].concat(), "/a.log"),
        ("nuls", LOG.replace('\n', "\0").into(), ""),
        ("tars", [tar(&[("a", b"old")]), tar(&[("a", log)])].concat(), "/a~2"),
        ("nested", gzip(tar(&[("logs.zip", &inner)])), "/logs.zip/build/3_test.txt"),
        (
            "pdf",
            pdf(
                &["BT /F 9 Tf (cover) Tj ET", "BT /F 9 Tf (one) Tj ET /X Do"],
                "BT /F 9 Tf 0 -20 Td [(err) 20 (or) -300 (E4711:)] TJ 90 0 Td (no space) Tj ET",
            ),
            "/page-2",
        ),
    ];
    for (name, content, member) in &files {
        let ((mut rig, id), path) = (stashed(&[(name, content)])?, format!("{name}{member}"));
        assert_eq!(grep(&mut rig, &id, "E4711")?, [format!("{path}:2")]);
        let read = rig.call("cas_read", json!({ "stash_id": id, "path": path, "tail": 1 }))?;
        assert_eq!(read["lines"], json!([{ "n": 2, "text": "error E4711: no space" }]), "{name}");
        let digest = rig.call("cas_read", json!({ "stash_id": id, "digest": true }))?;
        assert_holds(&digest["digest"], "error E4711");
        let found = rig.call("fcheap_analyze", json!({ "stash_id": id, "query": "E4711" }))?;
        assert_eq!(
            (&found["search_results"][0]["file"], &found["search_results"][0]["line"]),
            (&json!(path), &json!(2))
        );
        assert_eq!((&read["passed_over"], &found["passed_over"]), (&Value::Null, &Value::Null), "{name}");
    }
    Ok(())
}

#[test]
fn the_pages_of_a_grep_miss_nothing_in_members_larger_than_what_is_held() -> Result<()> {
    let filler =
        "a line that matches nothing at all, and is here only to take up room in the log\n".repeat(400);
    let log = (filler + "needle\n").repeat(600);
    let (mut rig, id) = stashed(&[(
        "all.tgz",
        &gzip(tar(&[("a", log.as_bytes()), ("b", b"needle"), ("c", log.as_bytes())])),
    )])?;
    let each = |name: &'static str| (1..=600).map(move |n| format!("all.tgz/{name}:{}", n * 401));
    let expected = Vec::from_iter(each("a").chain(["all.tgz/b:1".into()]).chain(each("c")));
    assert_eq!(grep(&mut rig, &id, "needle")?, expected);
    let last = rig.call("cas_read", json!({ "stash_id": id, "grep": "needle", "last_matches": 1 }))?;
    assert_eq!(
        last["lines"],
        json!([{ "path": "all.tgz/c", "n": 240_600, "text": "needle", "match": true }])
    );
    let window = rig.call(
        "cas_read",
        json!({ "stash_id": id, "path": "all.tgz/c", "start_line": 401, "line_count": 1 }),
    )?;
    assert_eq!((&window["length"], &window["lines"][0]["text"]), (&json!(log.len()), &json!("needle")));
    Ok(())
}

#[test]
fn what_cannot_be_read_is_named_by_grep_search_and_the_scan() -> Result<()> {
    let long = String::from_iter((0..20_000).map(|n| format!("line {n} E4711\n")));
    let (cut, mut flipped) = (gzip(&long), zip(&[("a", b"some text")]));
    let checksum = flipped.len() - 22 - 47 + 16;
    flipped[checksum] ^= 1;
    let mut rig = Rig::default();
    let files = [
        ("cut.gz", cut[..cut.len() / 2].into()),
        ("cut.zip", zip(&[("a", b"text")])[..40].into()),
        ("flipped.zip", flipped),
        ("deep.gz", (0..7).fold(LOG.into(), |inner: Vec<u8>, _| gzip(inner))),
        ("secret.zip", zip(&[("a.locked", b"text")])),
        ("scan.pdf", pdf(&[""], "")),
        ("loop.pdf", pdf(&["/X Do"], "/X Do /X Do")),
        ("program", noise(1, 500)),
    ];
    files.into_iter().for_each(|(name, content)| rig.put(&format!("tree/{name}"), content));
    let saved = rig.call("fcheap_save", json!({ "path": "tree", "index": true }))?;
    let found = rig.call("cas_read", json!({ "stash_id": "latest", "grep": "E4711", "count": true }))?;
    assert!((9000..11_000).contains(&found["count"].as_u64().unwrap()));
    let expected = |members: [&str; 4]| {
        [
            "cut.gz: damaged or cut short".to_string(),
            "cut.zip: damaged or cut short".into(),
            format!("flipped.zip{}: damaged or cut short", members[0]),
            "deep.gz: nested too deep".into(),
            format!("loop.pdf{}: nested too deep", members[1]),
            format!("secret.zip{}: encrypted", members[2]),
            format!("scan.pdf{}: a page without text", members[3]),
            "program: not text".into(),
        ]
    };
    assert_eq!(passed_over(&found["passed_over"]), expected(["/a", "/page-1", "/a.locked", "/page-1"]));
    let read = |rig: &mut Rig, path: &str| {
        rig.call("cas_read", json!({ "stash_id": "latest", "path": path, "offset": 0 }))
    };
    assert_holds(read(&mut rig, "cut.zip/a").unwrap_err(), "cut short");
    assert_holds(&read(&mut rig, "flipped.zip/a")?["warning"], "damaged");
    let listed = rig.call("fcheap_info", json!({ "stash_id": "latest", "prefix": "cut.zip/" }))?;
    assert_eq!(passed_over(&listed["passed_over"]), ["cut.zip: damaged or cut short"]);
    let searched = rig.call("fcheap_search", json!({ "query": "absent" }))?;
    for report in [&saved["not_scanned"], &saved["indexed"]["passed_over"], &searched["passed_over"]] {
        assert_eq!((passed_over(report), &report["count"]), (expected([""; 4]).into(), &json!(8)));
    }
    Ok(())
}

#[test]
fn the_scan_opens_archives_up_to_its_limits() -> Result<()> {
    let (mut rig, key) =
        (Rig::default(), format!("one\nlogin with gh{}\n", "p_7Qm2Zx9LkV4tB8nRw3YcH6sJd1FgP5aUe0Ti"));
    rig.put("tree/large.zip", zip(&[("noise", &noise(1, 1_500_000)), ("network.log", key.as_bytes())]));
    rig.put("tree/small.gz", gzip(tar(&[("shell.txt", &utf16(&key))])));
    rig.put("tree/bomb.zst", zstd::bulk::compress(&[b'\n'; 1 << 20], 1)?.repeat(4096));
    rig.put("tree/over.gz", [gzip(&key), vec![0; 33 << 20]].concat());
    for _ in 0..2 {
        let saved = rig.call("fcheap_save", json!({ "path": "tree" }))?;
        let places = Vec::from_iter(
            items(&saved["secrets"]).map(|it| format!("{}:{}", text(&it["file"]), it["line"])),
        );
        assert_eq!(places, ["large.zip/network.log:2", "small.gz/shell.txt:2"]);
        assert_eq!(
            passed_over(&saved["not_scanned"]),
            ["bomb.zst: expands past the limit", "over.gz: too large to open", "large.zip: not text"]
        );
    }
    Ok(())
}

#[test]
fn an_archive_is_listed_like_a_directory_and_still_gives_its_bytes() -> Result<()> {
    let archive = zip(&[("build/1.txt", b"first"), ("build/2.txt", b"second"), ("top.txt", b"first")]);
    let (mut rig, id) = stashed(&[("logs.zip", &archive)])?;
    let in_build =
        json!([{ "path": "logs.zip/build/1.txt", "size": 5 }, { "path": "logs.zip/build/2.txt", "size": 6 }]);
    assert_eq!(
        rig.call("cas_read", json!({ "stash_id": id, "path": "logs.zip/build" }))?["members"],
        in_build
    );
    assert_eq!(
        rig.call("fcheap_info", json!({ "stash_id": id, "prefix": "logs.zip/bu" }))?["files"],
        in_build
    );
    let whole = rig.call("cas_read", json!({ "stash_id": id, "path": "logs.zip" }))?;
    assert_eq!(items(&whole["members"]).count(), 3);
    let bytes = rig.call("cas_read", json!({ "stash_id": id, "path": "logs.zip", "offset": 0 }))?;
    assert_eq!(text(&bytes["blob"]), BASE64_STANDARD.encode(&archive));
    let hash = rig.call("fcheap_info", json!({ "stash_id": id }))?["files"][0]["hash"].take();
    let found = rig.call("cas_read", json!({ "hash": hash, "path": "build", "grep": "first" }))?;
    assert_eq!(found["lines"], json!([{ "path": "build/1.txt", "n": 1, "text": "first", "match": true }]));
    assert_holds(
        rig.call("cas_read", json!({ "hash": hash, "path": "none" })).unwrap_err(),
        "the archive has no",
    );
    Ok(())
}

#[test]
fn a_named_encoding_is_decoded_and_a_dot_matches_without_one() -> Result<()> {
    let (mut rig, id) = stashed(&[("app.log", b"\xce\xf8\xe8\xe1\xea\xe0 E4711 \xe1\xe0\xe7\xe0 end\n")])?;
    assert_eq!(grep(&mut rig, &id, "E4711.*end")?, ["app.log:1"]);
    let found = rig.call("cas_read", json!({ "stash_id": id, "grep": "Ошибка", "encoding": "CP1251" }))?;
    assert_eq!(found["lines"][0]["text"], "Ошибка E4711 база end");
    assert_holds(
        rig.call("cas_read", json!({ "stash_id": id, "encoding": "klingon" })).unwrap_err(),
        "windows-1251",
    );
    Ok(())
}

#[test]
fn a_patch_shows_the_lines_of_what_git_takes_for_binary_and_still_applies() -> Result<()> {
    let home = home()?;
    let write = |price: u8| -> Result<()> {
        let line = format!("-- @@ -1 +1 @@\nint price = {price};\n");
        home.write("a.txt", &line)?;
        home.write("latin.c", [b"/* caf\xe9 */\n", line.as_bytes()].concat())?;
        home.write("wide.txt", utf16(&line))?;
        home.write("z.zip", zip(&[("same", b"same\n"), ("in.txt", line.as_bytes())]))
    };
    write(3)?;
    let before = home.run("save .")?;
    write(4)?;
    let patch = home.run(&format!("diff {before} . --patch"))?;
    assert_eq!(patch.lines().filter(|line| *line == "+int price = 4;").count(), 4);
    assert_holds(&patch, "# \"z.zip/in.txt\" as text");
    assert_holds(home.run(&format!("diff {before} . --stat"))?, "4 files, +3 -3");
    let after = home.run("save .")?;
    home.write("../patch", patch + "\n\n")?;
    write(3)?;
    git::run(&home, &home.work(), "apply ../patch")?;
    assert_eq!(home.run(&format!("diff {after} ."))?, "");
    Ok(())
}

#[test]
fn a_file_is_digested_without_unpacking_or_saving_it() -> Result<()> {
    let home = home()?;
    home.write(
        "logs.zip",
        zip(&[("ok.txt", b"fine\n"), ("test.txt", LOG.as_bytes()), ("core", &noise(1, 500))]),
    )?;
    let digest = home.run("digest logs.zip")?;
    assert!(
        digest.starts_with("== test.txt\n") && digest.ends_with("Passed over: core (not text)"),
        "{digest}"
    );
    home.write("plain", LOG)?;
    assert_eq!(home.run("digest logs.zip --path test.txt")?, home.run("digest plain")?);
    Ok(())
}

#[test]
fn a_name_that_looks_right_is_read_and_is_suggested_where_files_are_at_stake() -> Result<()> {
    let (stored, typed) = ("cafe\u{301}/4.05\u{202f}PM", "caf\u{e9}/4.05 PM");
    let (mut rig, id) = stashed(&[(stored, b"file"), ("a.zip", &zip(&[(stored, b"member")]))])?;
    for (path, expected) in [(typed.into(), "file"), (format!("a.zip/{typed}"), "member")] {
        assert_eq!(
            rig.call("cas_read", json!({ "stash_id": id, "path": path }))?["lines"][0]["text"],
            expected
        );
    }
    let restore = json!({ "stash_id": id, "target": "tree", "paths": [typed] });
    assert_holds(rig.call("fcheap_restore", restore).unwrap_err(), stored);
    assert_holds(rig.call("fcheap_save", json!({ "path": format!("tree/{typed}") })).unwrap_err(), stored);

    let home = home()?;
    home.write("my\u{a0}root/file", "")?;
    let started = home.command(["mcp", "--root", "my root"]).output()?;
    assert_holds(String::from_utf8(started.stderr)?, "my\u{a0}root");
    let refused = home
        .serve(&["--root", "my\u{a0}root"])?
        .call("fcheap_save", json!({ "path": home.work().join("my root") }));
    assert_holds(refused.unwrap_err(), "my\u{a0}root");
    Ok(())
}
