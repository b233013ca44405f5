//! What a digest shows of a log, and what reading offers for one.

use std::fmt::Write;

use anyhow::Result;
use cairn_proofs::{
    client::{items, noise, text},
    logs::passing,
    rig::Rig,
};
use serde_json::{Value, json};

use crate::{assert_holds, home};

const TRACE: &str = "\
Traceback (most recent call last):
  File \"app/main.py\", line 12, in <module>
    start()
  File \"app/boot.py\", line 40, in start
    port = settings[\"port\"]
KeyError: 'port'
";

const DIAGNOSTIC: &str = "\
error[E0308]: mismatched types
 --> src/lib.rs:4:5
  |
4 |     \"five\"
  |     ^^^^^^ expected `u32`, found `&str`
";

fn save(rig: &mut Rig, name: &str, files: &[(&str, &[u8])]) -> Result<Value> {
    files.iter().for_each(|(file, bytes)| rig.put(&format!("{name}/{file}"), *bytes));
    Ok(rig.call("fcheap_save", json!({ "path": name }))?["manifest"]["id"].clone())
}

fn digest_with(log: impl AsRef<[u8]>, passed: Option<&str>, budget: usize) -> Result<String> {
    let mut rig = Rig::default();
    let against = passed.map(|passed| save(&mut rig, "passed", &[("log", passed.as_bytes())])).transpose()?;
    let id = save(&mut rig, "failed", &[("log", log.as_ref())])?;
    let arguments = json!({ "stash_id": id, "digest": true, "budget": budget, "against": against });
    let digest = text(&rig.reply("cas_read", arguments)?["result"]["content"][0]["text"]);
    assert!(digest.len() <= budget, "{digest}");
    Ok(digest)
}

fn digest(log: impl AsRef<[u8]>) -> Result<String> {
    digest_with(log, None, 4096)
}

/// As a digest numbers them, if they follow `before`.
fn numbered(before: &str, lines: &str, mark: char) -> String {
    let lines = (before.lines().count() + 1..).zip(lines.lines()).filter(|(_, line)| line.trim() != "|");
    lines.fold(String::new(), |mut text, (n, line)| {
        let _ = writeln!(text, "{n}{mark}{line}");
        text
    })
}

#[test]
fn a_trace_or_a_diagnostic_far_from_the_end_is_shown_whole_with_the_verdict() -> Result<()> {
    let (before, after) = (passing(1, 200_000), passing(2, 200_000));
    for failure in [TRACE, DIAGNOSTIC] {
        let digest = digest_with(format!("{before}{failure}{after}make: *** [check] Error 2\n"), None, 1500)?;
        assert_holds(&digest, &numbered(&before, failure, ':'));
        assert_holds(&digest, " lines\n");
        assert!(digest.ends_with(":make: *** [check] Error 2\n"), "{digest}");
    }
    Ok(())
}

#[test]
fn a_failure_in_the_middle_of_forty_megabytes_is_found() -> Result<()> {
    let (home, before, after) = (home()?, passing(1, 20_000_000), passing(2, 20_000_000));
    let failure = "thread 'ledger::balances' panicked at src/ledger.rs:88:9:\nthe books are off by 3 cents\n";
    home.write("log", format!("{before}{failure}{after}"))?;
    assert_holds(home.run("run -- cat log")?, &numbered(&before, failure, ':'));
    Ok(())
}

#[test]
fn a_line_that_is_only_out_of_place_is_found_at_any_size() -> Result<()> {
    for count in [500, 100_000] {
        let list = String::from_iter((0..count).map(|n| format!("copied part {n} of the archive\n")));
        assert_holds(
            digest(format!("{list}the widget came out purple\n{list}"))?,
            &format!("\n{}:the widget", count + 1),
        );
    }
    Ok(())
}

#[test]
fn times_colours_markers_and_progress_are_dropped() -> Result<()> {
    let log = "\u{feff}2027-01-31T12:00:00.1Z ##[group]Run make\r\n\
        build\tRun make\t2027-01-31T12:00:01.2Z ^[[1;32mfetched^[[0m all\n\
        [12:00:02] 10%\r[12:00:03] 70%\r[12:00:04] \x1b[Kdone\n\
        travis_fold:start:install\r\x1b[0K$ npm ci\n\
        2027-01-31 12:00:05,123 \x1b[31mno route\x1b[0m to\x07 host\n\
        ##[endgroup]\n\
        ##[error]Process completed with exit code 1.";
    let expected = "1:Run make\n2:fetched all\n3:done\n4:$ npm ci\n5:no route to host\n7:error: Process completed with exit code 1.\n";
    assert_eq!(digest(log)?, expected);
    Ok(())
}

#[test]
fn repeats_are_folded_and_counted() -> Result<()> {
    let retries = String::from_iter((0..3000).map(|n| format!("ERROR: lock {n} is held\nwaiting\n")));
    let digest = digest(format!("{}{retries}", "the same\n".repeat(5000)))?;
    assert!(digest.starts_with("1:the same [×5000]\n5001:ERROR: lock 0 is held [×3000]\n"), "{digest}");
    assert!(digest.len() < 1500, "{digest}");
    Ok(())
}

#[test]
fn against_a_passing_run_only_what_is_new_counts() -> Result<()> {
    let (before, after, change) = (passing(1, 100_000), passing(2, 100_000), "picked the slow resolver\n");
    let passed = passing(3, 2_000_000) + "12 passed, 0 failed in 4 s\n";
    let digest =
        digest_with(format!("{before}{change}{after}11 passed, 1 failed in 950 ms\n"), Some(&passed), 4096)?;
    let news = Vec::from_iter(
        digest.lines().filter(|line| line.trim_start_matches(char::is_numeric).starts_with('+')),
    );
    assert!(news.len() == 2 && news[1].ends_with("+11 passed, 1 failed in 950 ms"), "{digest}");
    assert_holds(&digest, &numbered(&before, change, '+'));
    assert!(digest_with(&before, Some(&passed), 4096)?.starts_with("No line is new.\n"));
    Ok(())
}

#[test]
fn one_failure_is_told_from_lines_that_look_like_it() -> Result<()> {
    let ticks = String::from_iter((0..900).map(|n| format!("✔ case {n} ({n}ms)\n")));
    assert_holds(
        digest_with(ticks.replace("✔ case 500", "✖ case 500"), Some(&ticks), 1000)?,
        "\n501+✖ case 500 (500ms)\n",
    );
    let entries = |level: &str, error: &str| format!("{{\"level\":\"{level}\",\"error\":{error}}}\n");
    let calm = String::from_iter((0..900).map(|n| n.to_string() + &entries("info", "null")));
    assert_holds(digest(format!("{calm}{}{calm}", entries("error", "\"no route\"")))?, "no route");
    let overdrawn = "test_error ... ok\r".repeat(500);
    assert_holds(digest(format!("{overdrawn}--- FAIL: TestSum\r{overdrawn}"))?, "1:--- FAIL: TestSum");
    assert_holds(
        digest([&b"\xcf\xf0\xe8\xe2\xe5\xf2\n".repeat(500)[..], b"error: boom\n"].concat())?,
        "501:error: boom",
    );
    let small = digest_with(
        format!(
            "{}{}",
            TRACE.replace("    start()\n", &"    start()\n    ^^^^^^^\n  File \"x.py\", line 1\n".repeat(20)),
            passing(1, 9000)
        ),
        None,
        500,
    )?;
    assert_holds(small, "KeyError: 'port'");
    Ok(())
}

#[test]
fn in_a_stash_the_log_that_failed_gets_the_room_and_the_rest_is_counted() -> Result<()> {
    let (mut rig, quiet) = (Rig::default(), "compiled one more file\n".repeat(3) + "done\n");
    let failed = format!("{}{TRACE}", passing(1, 50_000));
    let files = [("a.txt", quiet.as_bytes()), ("b/test.txt", failed.as_bytes()), ("core", &noise(1, 9000))];
    let id = save(&mut rig, "logs", &files)?;
    let digest =
        text(&rig.call("cas_read", json!({ "stash_id": id, "digest": true, "budget": 600 }))?["digest"]);
    assert!(digest.starts_with("== b/test.txt\n") && digest.len() <= 600, "{digest}");
    assert_holds(&digest, "KeyError: 'port'\n");
    assert_holds(&digest, "Passed over: core (not text)\n");
    assert_holds(
        rig.call("cas_read", json!({ "stash_id": id, "path": "core", "digest": true })).unwrap_err(),
        "not text",
    );
    Ok(())
}

#[test]
fn any_text_gives_a_digest_within_the_budget_whose_numbers_are_true() -> Result<()> {
    let parts = [
        "\r",
        " ",
        "\t",
        "error: ",
        "é語",
        "  at x (y:1)",
        "\x1b[",
        "^[[",
        "##[error]",
        "exited with 0.",
        "ok",
    ];
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lines = Vec::new();
        for n in 1..=random.usize(1..400) {
            let rest = String::from_iter(
                (0..random.usize(..9))
                    .map(|_| parts[random.usize(1..parts.len())].repeat(random.usize(1..40))),
            );
            lines.push(if random.bool() { format!("<{n}>{rest}") } else { parts[random.usize(..3)].into() });
        }
        let digest = digest_with(lines.join("\n"), None, random.usize(256..3000))?;
        for (n, text) in digest.lines().filter_map(|line| line.split_once(":<")) {
            assert!(text.starts_with(&format!("{n}>")), "seed {seed}: {digest}");
        }
        assert!(!digest.contains(['\x1b', '\r']), "seed {seed}: {digest:?}");
    }
    assert_holds(
        digest(format!("{} FATAL: out of disk {}", "x".repeat(3_000_000), "y".repeat(3_000_000)))?,
        "FATAL: out of disk",
    );
    assert_holds(digest("\n".repeat(3_000_000) + "the end")?, "3000001:the end\n");
    Ok(())
}

#[test]
fn matches_are_counted_and_the_last_ones_kept_within_a_budget() -> Result<()> {
    let line =
        |n: u64| format!("2027-01-31T12:00:00Z {} {n}\n", if n.is_multiple_of(100) { "hit" } else { "miss" });
    let (mut rig, log) = (Rig::default(), String::from_iter((1..=90_000).map(line)));
    let id = save(&mut rig, "logs", &[("a", log.as_bytes()), ("b", b"hit 1\nhit 2\n"), ("c", b"miss\n")])?;
    let mut read = |mut arguments: Value| {
        arguments["stash_id"] = id.clone();
        let result = rig.call("cas_read", arguments.clone())?;
        assert!(
            arguments["budget"].as_u64().is_none_or(|budget| result.to_string().len() as u64 <= budget),
            "{result}"
        );
        anyhow::Ok((Vec::from_iter(items(&result["lines"]).map(|line| text(&line["text"]))), result))
    };
    let (_, counted) = read(json!({ "grep": "hit", "count": true }))?;
    assert_eq!(counted["count"], 902);
    assert_eq!(counted["files"], json!([{ "path": "a", "count": 900 }, { "path": "b", "count": 2 }]));
    let (last, _) = read(json!({ "grep": "^hit", "last_matches": 3, "context": 1, "no_timestamps": true }))?;
    assert_eq!(last, ["miss 89999", "hit 90000", "hit 1", "hit 2"]);
    for mut arguments in [json!({ "grep": "hit", "last_matches": 500 }), json!({ "tail": 500 })] {
        (arguments["path"], arguments["budget"]) = ("a".into(), 700.into());
        let (lines, result) = read(arguments)?;
        assert!(
            lines.len() > 5
                && lines[lines.len() - 1].ends_with("Z hit 90000")
                && result["omits_earlier"] == true
        );
    }
    let (first, result) = read(json!({ "path": "a", "budget": 300, "no_timestamps": true }))?;
    assert_eq!((first[0].as_str(), text(&result["next_cursor"])), ("miss 1", (first.len() + 1).to_string()));
    assert_holds(read(json!({ "path": "a", "count": true })).unwrap_err(), "need `grep`");
    assert_holds(read(json!({ "path": "a", "budget": 5 })).unwrap_err(), "from 256");
    Ok(())
}

#[test]
fn tests_that_fail_alike_are_shown_once_with_the_error_that_ended_them() -> Result<()> {
    let pytest = "_____ test_# _____\n\n    def test_#():\n>       cache[key]\nE       KeyError: 'index'\n\nshop/cache.py:8: KeyError\n\n\
        During handling of the above exception, another exception occurred:\n\n>       total(None)\n\
        E       TypeError: no cart at 0x7f#\n\nshop/cart.py:31: TypeError\n";
    let unittest = "ERROR: test_# (tests.Cart.test_#)\nTraceback (most recent call last):\n  File \"shop/cache.py\", line 8, in get\n    cache[key]\n\
        KeyError: 'index'\n\nDuring handling of the above exception, another exception occurred:\n\nTraceback (most recent call last):\n  \
        File \"shop/cart.py\", line 31, in total\n    check()\n  File \"/usr/lib/python3.11/json.py\", line 2, in check\nTypeError: no cart\n";
    let node = "✖ sums # (1.2ms)\n  TypeError: no cart\n      at check (node:assert:5:1)\n      at total (/app/shop/cart.js:31:9)\n\n";
    let cargo = "---- sums_# stdout ----\nKeyError is not it\nthread 'sums_#' panicked at shop/cart.rs:31:5:\nTypeError: no cart\n\n";
    for (report, place) in [
        (pytest, "cart.py:31"),
        (unittest, "cart.py\", line 31"),
        (node, "cart.js:31"),
        (cargo, "cart.rs:31"),
    ] {
        let reports = (0..153).map(|number| report.replace('#', &number.to_string()));
        let rare = report.replace('#', "x").replace("no cart", "no coupon");
        let names = (0..153).map(|number| {
            format!(
                "FAILED tests/test_cart.py::test_{}\n",
                "abcdefg".repeat(number % 7 + 1) + &"z".repeat(number)
            )
        });
        let log = String::from_iter(reports.chain([rare, "== short summary ==\n".into()]).chain(names))
            + "== 154 failed ==\n";
        let digest = digest(log)?;
        assert_eq!(
            ["no cart", "[×153]", "no coupon", "KeyError"].map(|part| digest.matches(part).count()),
            [1, 1, 1, 0],
            "{digest}"
        );
        assert!(
            digest.contains(place) && digest.contains("154 failed") && digest.matches("FAILED").count() <= 5,
            "{digest}"
        );
    }
    Ok(())
}

#[test]
fn a_failure_that_repeats_hides_no_other() -> Result<()> {
    let go = "--- FAIL: TestA (0.00s)\n    a_test.go:10: got 1\n--- FAIL: TestB (0.00s)\n    a_test.go:10: got 1\n\
        fatal error: concurrent map writes\n\ngoroutine 7 [running]:\nFAIL\tex/p\t0.1s\n";
    assert_holds(digest(passing(1, 20_000) + go)?, "concurrent map writes");
    let names = ["alpha", "beta", "gamma", "delta", "omega", "sigma", "kappa"];
    let cargo = "---- #::works stdout ----\nthread '#::works' panicked at src/#.rs:16:9:\n\
        assertion `left == right` failed\n  left: \"#\"\n right: \"x#\"\n\n";
    let digest = digest(passing(1, 20_000) + &names.map(|name| cargo.replace('#', name)).concat())?;
    names.iter().for_each(|name| assert_holds(&digest, &format!("src/{name}.rs:16")));
    Ok(())
}
