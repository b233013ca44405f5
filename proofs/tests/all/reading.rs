//! Windows, matches and patches, page by page, against plain models.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use cairn_proofs::{
    client::{items, noise, text},
    rig::Rig,
};
use serde_json::{Value, json};

use crate::assert_holds;

pub fn stashed(files: &[(&str, &[u8])]) -> Result<(Rig, Value)> {
    let mut rig = Rig::default();
    files.iter().for_each(|(name, bytes)| rig.put(&format!("tree/{name}"), *bytes));
    let id = rig.call("fcheap_save", json!({ "path": "tree" }))?["manifest"]["id"].clone();
    Ok((rig, id))
}

/// Follows the cursors, and holds each page to the limit.
pub fn pages(rig: &mut Rig, tool: &str, mut arguments: Value) -> Result<Vec<Value>> {
    let mut pages = Vec::new();
    loop {
        let page = rig.call(tool, arguments.clone())?;
        assert!(page.to_string().len() <= 32 * 1024);
        arguments["cursor"] = page["next_cursor"].clone();
        pages.push(page);
        if arguments["cursor"].is_null() {
            return Ok(pages);
        }
    }
}

fn lines(rig: &mut Rig, arguments: Value) -> Result<Vec<(u64, String, bool)>> {
    let line = |line: &Value| (line["n"].as_u64().unwrap(), text(&line["text"]), line["match"] == true);
    Ok(pages(rig, "cas_read", arguments)?.iter().flat_map(|page| items(&page["lines"]).map(line)).collect())
}

#[test]
fn windows_and_matches_of_a_chunked_log_are_those_of_its_lines() -> Result<()> {
    let plain = |n: u64| {
        format!("line {n} {}", if n % 97 < 2 { "ERROR here" } else { "is fine, with some more words" })
    };
    let log = Vec::from_iter((1..=80_000).map(|n| plain(n).replace("ERROR", "\x1b[1;31mERROR\x1b[0m")))
        .join("\r\n");
    let (mut rig, id) = stashed(&[("log", log.as_bytes())])?;
    let window = |range: std::ops::RangeInclusive<u64>| Vec::from_iter(range.map(|n| (n, plain(n), false)));
    assert_eq!(
        lines(&mut rig, json!({ "stash_id": id, "start_line": 39_000, "line_count": 3000 }))?,
        window(39_000..=41_999)
    );
    assert_eq!(lines(&mut rig, json!({ "stash_id": id, "tail": 2000 }))?, window(78_001..=80_000));
    let near_match = |n: &u64| (n.saturating_sub(3).max(1)..=80_000.min(n + 3)).any(|near| near % 97 < 2);
    let expected = Vec::from_iter((1..=80_000).filter(near_match).map(|n| (n, plain(n), n % 97 < 2)));
    assert_eq!(
        lines(&mut rig, json!({ "stash_id": id, "grep": "error here$", "ignore_case": true, "context": 3 }))?,
        expected
    );
    assert_holds(
        rig.call("cas_read", json!({ "stash_id": id, "start_line": 80_001 })).unwrap_err(),
        "80000 lines",
    );
    Ok(())
}

#[test]
fn a_huge_line_is_cut_and_a_match_deep_in_it_is_shown() -> Result<()> {
    let log = format!("first\n{}needle{}\nlast \u{e9}", "x".repeat(5_000_000), "y".repeat(3_000_000));
    let (mut rig, id) = stashed(&[("log", &log.as_bytes()[..log.len() - 1])])?;
    let all = rig.call("cas_read", json!({ "stash_id": id }))?["lines"].take();
    assert_eq!(
        (&all[1]["truncated"], &all[1]["offset"], &all[2]["text"]),
        (&json!(true), &json!(6), &json!("last \u{fffd}"))
    );
    let [(2, excerpt, true)] = &lines(&mut rig, json!({ "stash_id": id, "grep": "needle" }))?[..] else {
        panic!("not one match on line 2")
    };
    assert_holds(excerpt, "xneedley");
    assert_eq!(lines(&mut rig, json!({ "stash_id": id, "grep": r"x$|^y|first\s+x" }))?, []);
    Ok(())
}

#[test]
fn byte_pages_join_into_the_content() -> Result<()> {
    let (words, binary) = ("語\"\u{1}🦀".repeat(20_000), noise(1, 100_000));
    let (mut rig, id) = stashed(&[("words", words.as_bytes()), ("binary", &binary)])?;
    let read = pages(&mut rig, "cas_read", json!({ "stash_id": id, "path": "words", "offset": 0 }))?;
    assert_eq!(String::from_iter(read.iter().map(|page| text(&page["text"]))), words);
    let read = pages(&mut rig, "cas_read", json!({ "stash_id": id, "path": "binary" }))?;
    assert_eq!(
        Vec::from_iter(read.iter().flat_map(|page| BASE64_STANDARD.decode(text(&page["blob"])).unwrap())),
        binary
    );
    Ok(())
}

#[test]
fn long_lists_and_patches_come_in_pages_that_miss_nothing() -> Result<()> {
    let names = Vec::from_iter((0..1500).map(|number| format!("directory/file-{number:04}")));
    let (mut rig, id) = stashed(&Vec::from_iter(names.iter().map(|name| (name.as_str(), &b"old\n"[..]))))?;
    let paths = |pages: &[Value], list: &str, key: &str| {
        Vec::from_iter(pages.iter().flat_map(|page| items(&page[list]).map(|item| text(&item[key]))))
    };
    assert_eq!(paths(&pages(&mut rig, "fcheap_info", json!({ "stash_id": id }))?, "files", "path"), names);
    assert_eq!(
        paths(&pages(&mut rig, "cas_read", json!({ "stash_id": id, "grep": "old" }))?, "lines", "path"),
        names
    );
    let content =
        |name: &String| if name.ends_with("0700") { "new\n".repeat(30_000) } else { "new\n".into() };
    names.iter().for_each(|name| rig.put(&format!("tree/{name}"), content(name)));
    let compared =
        pages(&mut rig, "fcheap_diff", json!({ "stash_id": id, "target_dir": "tree", "patch": true }))?;
    assert_eq!(paths(&compared, "Changed", "Path"), names);
    let patch = |name: &String| {
        let added = content(name).replace("new", "+new");
        format!(
            "diff --git a/{name} b/{name}\n--- a/{name}\n+++ b/{name}\n@@ -1,1 +1,{} @@\n-old\n{added}",
            added.lines().count()
        )
    };
    assert!(
        String::from_iter(compared.iter().map(|page| text(&page["patch"])))
            == String::from_iter(names.iter().map(patch))
    );
    Ok(())
}

#[test]
fn the_byte_pages_of_broken_text_join_to_the_whole() -> Result<()> {
    let log = [b"\x80", "\u{20ac}".repeat(40_000).as_bytes(), b"\xe2\x82"].concat();
    let (mut rig, id) = stashed(&[("log", &log)])?;
    let mut joined = Vec::new();
    for page in pages(&mut rig, "cas_read", json!({ "stash_id": id, "offset": 0 }))? {
        match page["text"].as_str() {
            Some(text) => joined.extend(text.bytes()),
            None => joined.extend(BASE64_STANDARD.decode(text(&page["blob"]))?),
        }
    }
    assert!(joined == log);
    Ok(())
}
