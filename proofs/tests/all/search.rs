use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use anyhow::Result;
use cairn::internal::stand_in_vector;
use cairn_proofs::{
    client::{Home, files_below, items, text},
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

/// Sets a recording server on loopback as the OpenAI endpoint, and returns the bodies that it gets.
fn record_embeddings(home: &Home) -> Result<Arc<Mutex<String>>> {
    let (listener, received) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(Mutex::new(String::new())));
    home.run("config set embedder OpenAI")?;
    home.run(&format!("config set openai_url http://{}/v1", listener.local_addr()?))?;
    let log = received.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (mut reader, mut body) = (BufReader::new(&stream), String::new());
            let head = Vec::from_iter(
                reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let length =
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap();
            reader.take(length).read_to_string(&mut body).unwrap();
            log.lock().unwrap().push_str(&body);
            let inputs = serde_json::from_str::<Value>(&body).unwrap()["input"].take();
            let data =
                Value::from_iter(items(&inputs).enumerate().map(
                    |(index, input)| json!({ "index": index, "embedding": stand_in_vector(&text(input)) }),
                ));
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{}", json!({ "data": data }))
                .unwrap();
        }
    });
    Ok(received)
}

#[test]
fn flagged_content_sends_nothing_to_a_remote_embedder() -> Result<()> {
    let home = home()?;
    let received = record_embeddings(&home)?;
    home.write("flagged/notes.py", "harmless words about a timeout\n")?;
    home.write("flagged/keys", format!("id = AKIA{}\n", "A".repeat(16)))?;
    home.write("clean/client.py", "def timeout(): pass\n")?;
    for line in
        ["save flagged --name scanned", "save flagged --name unscanned --no-scan", "save clean --name clean"]
    {
        home.run(line)?;
    }
    for line in [
        "analyze scanned",
        "analyze unscanned",
        "connect clean flagged --mode semantic",
        "connect scanned clean --mode semantic",
    ] {
        assert_holds(home.refuse(line)?, "allow_remote_secrets");
    }
    assert_holds(&home.json("save flagged --index")?["index_error"], "allow_remote_secrets");
    assert_holds(&home.json("connect clean flagged")?["warning"], "allow_remote_secrets");
    assert_eq!(*received.lock().unwrap(), "");

    assert_eq!(home.json("analyze clean")?["vectors_pending"], 0);
    assert_eq!(home.json("search timing")?[0]["source"], "hybrid");
    home.run("config set allow_remote_secrets true")?;
    home.run("analyze scanned")?;
    assert_holds(received.lock().unwrap().as_str(), "harmless");
    let sent = received.lock().unwrap().len();
    home.run("analyze unscanned")?;
    assert_eq!(received.lock().unwrap().len(), sent, "equal content was embedded twice");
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
