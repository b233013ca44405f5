use std::fs;

use anyhow::Result;
use cairn_proofs::{
    client::{Client, Home, files_below, items, output_of, text},
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{assert_holds, home, turn, without_upkeep};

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
        ("german", "Die Straße, ΟΔΟΣ"),
        ("french", "un cafe\u{301} noir"),
    ];
    files.iter().for_each(|(name, content)| rig.put(&format!("tree/{name}"), *content));
    for _ in 0..2 {
        assert_eq!(
            rig.call("fcheap_save", json!({ "path": "tree", "index": true }))?["indexed"]["files_indexed"],
            7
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
    for query in ["STRASSE", "straße", "οδος"] {
        assert_eq!(find(query), ["german:1"]);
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

/// Each hit as `kind place`.
fn found(home: &Home, arguments: &str) -> Result<Vec<String>> {
    let describe = |hit: &Value| {
        let kind = hit["part"].as_str().or(hit["kind"].as_str()).unwrap_or("stash");
        format!("{kind} {}:{}", text(&hit["file"]), hit["line"])
    };
    Ok(items(&home.json(&format!("search {arguments}"))?).map(describe).collect())
}

/// A word is planted in each kind of thing, and `everywhere` in them all.
fn planted() -> Result<Home> {
    let home = without_upkeep("")?;
    home.write("src/lib.rs", "fn kept() {}\n\nfn walrus() { everywhere() }\n")?;
    home.write("src/moved.rs", "fn unicorn() {}\n")?;
    turn(&home, "Drop the tapir", || {
        fs::rename(home.work().join("src/moved.rs"), home.work().join("src/there.rs"))?;
        home.write("src/lib.rs", "fn kept() {}\nfn gecko() {}\n\n")
    })?;
    home.write("../logs/ci/app.log", "one\nan ibex, everywhere\n")?;
    home.write("../blob", "a lemur, everywhere\n")?;
    for line in [
        "save ../logs",
        "cas add ../blob",
        "run -- echo everywhere",
        "run -- true dingo",
        "run -- printf \\n\\nok%s api",
        "evo add --next --subject plan --content dodo",
        "evo add --next --subject plan --content heron,everywhere",
    ] {
        home.run(line)?;
    }
    Ok(home)
}

#[test]
fn a_word_in_each_kind_of_thing_is_found_by_the_next_search() -> Result<()> {
    let home = planted()?;
    for (word, expected) in [
        ("ibex", &["stash ci/app.log:2"][..]),
        ("okapi", &["run :3"]),
        ("dingo", &["run :1"]),
        ("lemur", &["blob :1"]),
        ("heron", &["note :1"]),
        ("tapir", &["prompt :null"]),
        ("walrus", &["removed src/lib.rs:3"]),
        ("gecko", &["added src/lib.rs:2"]),
        ("dodo", &[]),
        ("kept", &[]),
        ("unicorn", &[]),
    ] {
        assert_eq!(found(&home, word)?, expected, "{word}");
    }
    let removed = text(&home.json("search walrus")?[0]["stash_id"]);
    assert_holds(home.run(&format!("cas read --stash {removed} --path src/lib.rs"))?, "walrus");
    home.run("vacuum")?;
    assert_eq!(found(&home, "everywhere")?.len(), 5);
    Ok(())
}

#[test]
fn filters_narrow_by_kind_age_and_path() -> Result<()> {
    let home = planted()?;
    for (filter, expected) in [
        ("--kind Blob", &["blob :1"][..]),
        ("--kind notes --since 1h", &["note :1"]),
        ("--before 1h", &[]),
        ("--path *.log", &["stash ci/app.log:2"]),
        ("--path ./src/", &["removed src/lib.rs:3"]),
        ("--path rc", &[]),
    ] {
        assert_eq!(found(&home, &format!("everywhere {filter}"))?, expected, "{filter}");
    }
    assert_eq!(found(&home, "okapi --stash last-run")?, ["run :3"]);
    assert_eq!(found(&home, "unicorn --stash @1")?, ["stash src/there.rs:1"]);
    Ok(())
}

#[test]
fn fcheaps_call_finds_only_stashes_and_a_brief_one_everything() -> Result<()> {
    let home = planted()?;
    let mut client = home.serve(&[])?;
    let mut count =
        |arguments| client.call("fcheap_search", arguments).map(|hits| items(&hits["result"]).count());
    assert_eq!(count(json!({ "query": "everywhere" }))?, 1);
    assert_eq!(count(json!({ "query": "everywhere", "kinds": ["run", "turn"] }))?, 2);
    let mut client = home.serve(&["--brief"])?;
    client.begin("fcheap_search", json!({ "query": "everywhere" }))?;
    let reply = text(&client.receive()?["result"]["content"][0]["text"]);
    for part in [
        "src/lib.rs:3  in @1^, removed by turn 1 (Drop the tapir)",
        "(echo everywhere)",
        "in note plan",
        "in blob ",
    ] {
        assert_holds(&reply, part);
    }
    Ok(())
}

#[test]
fn this_project_comes_first_unless_it_has_only_a_poor_answer() -> Result<()> {
    let home = home()?;
    home.write("../other/theirs", "timeout timeout in zebra quagga\n")?;
    home.write("ours", format!("{} one timeout\n", "filler ".repeat(300)))?;
    home.run("save ours")?;
    output_of(home.command(["save", "theirs"]).current_dir(home.path("other")))?;
    assert_eq!(found(&home, "timeout")?, ["stash ours:1", "stash theirs:1"]);
    assert_eq!(found(&home, "timeout --limit 1")?, ["stash ours:1"]);
    assert_eq!(found(&home, "timeout zebra quagga")?, ["stash theirs:1", "stash ours:1"]);
    assert_eq!(found(&home, "timeout --here")?, ["stash ours:1"]);
    assert_eq!(found(&home, "timeout --project ../other")?, ["stash theirs:1"]);
    Ok(())
}

#[test]
fn a_client_is_not_shown_the_turns_or_runs_of_a_project_that_it_was_not_granted() -> Result<()> {
    let home = planted()?;
    home.write("../other/file", "")?;
    let mut client = Client::start(&mut home.command(["mcp", "--root", "../other"]))?;
    let hits = client.call("fcheap_search", json!({ "query": "everywhere", "kinds": ["turn", "run"] }))?;
    assert_eq!(hits["result"], json!([]));
    assert!(!hits.to_string().contains(&*home.work().to_string_lossy()));
    Ok(())
}

#[test]
fn a_turn_or_a_note_of_another_project_is_read_by_its_hash() -> Result<()> {
    let home = planted()?;
    home.write("../other/file", "")?;
    for (word, filter) in [("walrus", "--all-projects"), ("heron", "--project=../work")] {
        let search =
            output_of(home.command(["search", word, filter, "--json"]).current_dir(home.path("other")))?;
        let hit = serde_json::from_str::<Value>(&search)?[0].take();
        assert_eq!((&hit["stash_id"], &hit["project"]), (&Value::Null, &json!(home.work())));
        assert_holds(home.run(&format!("cas read {}", text(&hit["hash"])))?, word);
    }
    Ok(())
}

#[test]
fn what_is_not_searched_is_named() -> Result<()> {
    let home = home()?;
    home.write("small/log", "a needle\n")?;
    home.run("save small")?;
    let hits = home.serve(&["--read-only"])?.call("fcheap_search", json!({ "query": "needle" }))?;
    assert_eq!(hits["unsearched"][0]["reason"], "not_indexed_yet");
    assert_holds(&hits["warning"], "--read-only");

    home.write("large/core", vec![0; 65 << 20])?;
    home.run("save large")?;
    let mut client = home.serve(&[])?;
    let hits = client.call("fcheap_search", json!({ "query": "needle" }))?;
    assert_eq!(
        (places(&hits["result"]), &hits["unsearched"][0]["reason"]),
        (vec!["log:1".into()], &json!("too_large"))
    );
    assert_holds(&hits["unsearched"][0]["names"], "large_");
    home.run("search needle --wait")?;
    assert_eq!(client.call("fcheap_search", json!({ "query": "needle" }))?["unsearched"], Value::Null);
    Ok(())
}

#[test]
fn a_damaged_blob_holds_up_nothing_else() -> Result<()> {
    let home = planted()?;
    let hash = text(&home.json("search lemur")?[0]["hash"]);
    fs::remove_dir_all(home.store().join("_cairn/cache/search"))?;
    let file = home.store().join(&hash[..2]).join(&hash[2..4]).join(&hash[4..]);
    fs::remove_file(&file)?;
    fs::write(file, "spoilt")?;
    let hits = home
        .serve(&[])?
        .call("fcheap_search", json!({ "query": "everywhere", "kinds": ["blob", "stash", "turn"] }))?;
    assert_eq!(items(&hits["result"]).count(), 2);
    assert_holds(&hits["warning"], "damaged");
    Ok(())
}

#[test]
fn a_pulled_stash_is_found_until_it_is_dropped() -> Result<()> {
    let home = home()?;
    home.write("log", "one\nthe quokka escaped\n")?;
    for line in ["save log --store ../ci", "push ../remote --store ../ci"] {
        home.run(line)?;
    }
    let id = home.run("pull ../remote")?;
    assert_holds(home.run("search quokka")?, "log:2");
    home.run(&format!("drop {id} --force"))?;
    assert!(!home.run("search quokka")?.contains("log:2"));
    Ok(())
}
