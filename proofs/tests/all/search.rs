use std::fs;

use anyhow::Result;
use cairn_proofs::{
    client::{files_below, items, text},
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{assert_holds, home};

fn places(hits: &Value) -> Vec<String> {
    items(hits).map(|hit| format!("{}:{}", text(&hit["file"]), hit["line"])).collect()
}

#[test]
fn identifiers_paths_codes_and_scripts_without_spaces_are_found() -> Result<()> {
    let mut rig = Rig::default();
    let long =
        format!("{}\x1b[31merror\x1b[0m[E0308]: \"mismatched\" (types)\n", "filler line\n".repeat(100_000));
    let files = [
        ("camel", "x\nparseConfig(path)\n"),
        ("snake", "def parse_config():\n"),
        ("prose", "We parse the config.\n"),
        ("ci/build-output.log", &long),
        ("japanese", "一行目\nデータベース接続に失敗しました\n"),
        ("french", "un cafe\u{301} noir"),
    ];
    files.iter().for_each(|(name, content)| rig.put(&format!("tree/{name}"), *content));
    for _ in 0..2 {
        assert_eq!(
            rig.call("fcheap_save", json!({ "path": "tree", "index": true }))?["indexed"]["files_indexed"],
            6
        );
    }
    let mut find = |query: &str| {
        let mut found = places(&rig.call("fcheap_search", json!({ "query": query })).unwrap()["result"]);
        found.sort();
        found
    };
    for query in ["parseConfig", "parse_config", "Parse config", "parsing CONFIGS"] {
        assert_eq!(find(query), ["camel:2", "prose:1", "snake:1"]);
    }
    for query in ["e0308", "error[E0308]: \"mismatched", "field:(types AND -x* ^"] {
        assert!(find(query).contains(&"ci/build-output.log:100001".into()), "{query}");
    }
    assert_eq!(
        [find("build-output.log"), find("接続"), find("CAFÉ"), find("  ")],
        [vec!["ci/build-output.log:1"], vec!["japanese:2"], vec!["french:1"], vec![]]
    );
    Ok(())
}

#[test]
fn a_damaged_or_deleted_index_is_rebuilt_under_a_running_server() -> Result<()> {
    let home = home()?;
    home.write("tree/log", "one\nthe needle\n")?;
    let (mut client, index) = (home.serve(&[])?, home.store().join("_cairn/cache/search"));
    home.run("save tree --index")?;
    let mut is_found = || {
        client
            .call("fcheap_search", json!({ "query": "needle" }))
            .map(|hits| places(&hits["result"]) == ["log:2"])
    };
    assert!(is_found()?);
    for extension in ["json", "idx", "term", "fast", "fieldnorm"] {
        for file in
            files_below(&index)?.iter().filter(|file| file.extension().is_some_and(|own| own == extension))
        {
            fs::write(file, "garbage")?;
        }
        assert!(is_found()?, "{extension}");
    }
    fs::remove_dir_all(home.store().join("_cairn/cache"))?;
    assert!(is_found()?);
    Ok(())
}

#[test]
fn connect_uses_frames_and_definitions_in_any_language() -> Result<()> {
    let mut rig = Rig::default();
    for (name, content) in [
        ("pkg/store/cache.go", "package store\n\nfunc (c *Cache) evictOldest() {\n}\n"),
        ("pkg/api/handler.go", "package api\n// calls evictOldest\nfunc Handle() { c.evictOldest() }\n"),
        ("pkg/store/cache_test.go", "func TestEvictOldest() { c.evictOldest(); c.evictOldest() }\n"),
        ("src/Billing.java", "class Billing {\n  int sum(List items) {\n  }\n}\n"),
        ("docs/billing.md", "Billing sum NullPointerException Billing sum\n"),
        ("build/Billing.java", "class Billing { }\n"),
        (".gitignore", "build/\n"),
    ] {
        rig.put(&format!("code/{name}"), content);
    }
    let noisy = format!(
        "{}java.lang.NullPointerException\n\tat shop.Billing.sum(Billing.java:2)\n",
        "handler api ok\n".repeat(5000)
    );
    for (evidence, culprit) in [("evictOldest() hangs", "pkg/store/cache.go:"), (&noisy, "src/Billing.java:")]
    {
        rig.put("bug/log", evidence);
        let id = rig.call("fcheap_save", json!({ "path": "bug" }))?["manifest"]["id"].take();
        let found = places(
            &rig.call("fcheap_connect", json!({ "stash_id": id, "codebase_dir": "code" }))?["matches"],
        );
        assert_holds(&found[0], culprit);
        assert!(!found.iter().any(|place| place.starts_with("build/")));
    }
    Ok(())
}
