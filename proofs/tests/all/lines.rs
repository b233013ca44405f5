//! Lines that a terminal would not show as they are stored, and words that hide in them.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use anyhow::Result;
use cairn::internal::{Clock, SimulatedDisk, Stage, World};
use cairn_proofs::{client::text, rig::Rig};
use serde_json::{Value, json};

use crate::{assert_holds, reading::stashed};

fn read(content: &str, mut arguments: Value) -> Result<Value> {
    let (mut rig, id) = stashed(&[("log", content.as_bytes())])?;
    (arguments["stash_id"], arguments["path"]) = (id, json!("log"));
    Ok(rig.call("cas_read", arguments)?["lines"].take())
}

#[test]
fn a_carriage_return_draws_over_its_line_and_hides_no_match() -> Result<()> {
    let bar = String::from_iter((0..3000).map(|step| format!("\rcopying {step}/3000")));
    let log = format!("starting\r\r\n{bar}\rerror: no space\r\x1b[K\ndone");
    assert_eq!(
        read(&log, json!({ "tail": 3 }))?,
        json!([{ "n": 1, "text": "starting" }, { "n": 2, "text": "error: no space", "redrawn": true }, { "n": 3, "text": "done" }])
    );
    assert_eq!(
        read(&log, json!({ "grep": " 2999/" }))?,
        json!([{ "n": 2, "text": "copying 2999/3000", "match": true, "redrawn": true }])
    );
    assert_eq!(read("a\rb\r\n", json!({ "raw": true }))?, json!([{ "n": 1, "text": "a\rb" }]));
    Ok(())
}

#[test]
fn a_pattern_matches_the_same_lines_whatever_ends_them() -> Result<()> {
    let log = "a\n\n\nb \nc\nd\n";
    for pattern in [r"^\s*$", r"\s$", "[^a-z]", r"c\s", "d$"] {
        let [unix, windows] =
            [log, &log.replace('\n', "\r\n")].map(|log| read(log, json!({ "grep": pattern })));
        assert_eq!(unix?, windows?, "{pattern}");
    }
    assert_eq!(read("a\nb\r\n", json!({ "grep": r"\r" }))?[0]["n"], 2);
    Ok(())
}

#[test]
fn every_match_in_a_long_line_is_shown_or_counted() -> Result<()> {
    let line = |matches: usize, gap: usize| {
        String::from_iter((0..matches).map(|n| format!("FAILED-{n}{}", ".".repeat(gap))))
    };
    let few = read(&line(5, 9000), json!({ "grep": "FAILED" }))?;
    assert_eq!(few[0]["match_count"], 5);
    (0..5).for_each(|n| assert_holds(text(&few[0]["text"]), &format!("FAILED-{n}")));
    assert_eq!(read(&line(900, 7000), json!({ "grep": "FAILED" }))?[0]["match_count"], 900);
    Ok(())
}

#[test]
fn search_finds_a_word_after_an_escape_and_a_hash_by_its_start() -> Result<()> {
    let log = r#"{"out":"é stopped\ndeadlock \u001b[1;31mfatal"} C:\temp\report 12345678e4b0c44298fc1c149afbf4c8996fb924"#;
    let (mut rig, id) = stashed(&[("log", log.as_bytes())])?;
    rig.call("fcheap_analyze", json!({ "stash_id": id }))?;
    for word in ["deadlock", "fatal", "temp", "report", "1234567", "12345678", "12345678E4B0"] {
        assert_eq!(
            rig.call("fcheap_search", json!({ "query": word }))?["result"][0]["file"],
            "log",
            "{word}"
        );
    }
    assert_eq!(rig.call("fcheap_search", json!({ "query": "1234569" }))?["result"], json!([]));
    Ok(())
}

/// Three seconds pass between any two looks at it.
struct Hurried(AtomicI64);

impl Clock for Hurried {
    fn now(&self) -> i64 {
        self.0.fetch_add(3_000_000_000, Ordering::Relaxed)
    }
}

#[test]
fn a_slow_pattern_stops_at_its_budget_and_says_how_far_it_got() -> Result<()> {
    let (disk, clock) = (Arc::new(SimulatedDisk::default()), Arc::new(Hurried(0.into())));
    let mut rig = Rig::on(disk.clone(), World { clock, ..Arc::new(Stage::simulated(disk)).world() }, [1; 32]);
    rig.put("tree/log", "seventh\n".repeat(100_000));
    rig.call("fcheap_save", json!({ "path": "tree" }))?;
    let counted =
        rig.call("cas_read", json!({ "stash_id": "latest", "grep": "a[ab]{9000}c|seventh", "count": true }))?;
    let count = counted["count"].as_u64().unwrap();
    assert!((1..100_000).contains(&count));
    assert_holds(&counted["warning"], &format!("at line {} (byte {}) of log", count + 1, count * 8));
    Ok(())
}
