//! What a brief server costs, and how its replies lead on.

use anyhow::Result;
use cairn_proofs::client::{Client, Home, items, request, text};
use serde_json::{Value, json};

use crate::{assert_holds, home, turn};

pub fn reply(client: &mut Client, tool: &str, arguments: Value) -> Result<String> {
    client.begin(tool, arguments)?;
    let result = client.receive()?["result"].take();
    assert_eq!((&result["structuredContent"], &result["isError"]), (&Value::Null, &Value::Null), "{result}");
    Ok(text(&result["content"][0]["text"]))
}

/// Follows each `more:` line as it is written, and gives the lines of all pages.
pub fn all_lines(client: &mut Client, tool: &str, arguments: Value) -> Result<Vec<String>> {
    let page = reply(client, tool, arguments)?;
    assert!(page.len() <= 8192 && !page.contains("cut at 8 KiB"), "{tool} gave {} bytes", page.len());
    let mut lines = Vec::from_iter(page.lines().map(String::from));
    if let Some(more) = lines.pop_if(|last| last.starts_with("more: ")) {
        let (tool, arguments) = more["more: ".len()..].split_once(' ').expect("a tool and its arguments");
        lines.extend(all_lines(client, tool, serde_json::from_str(arguments)?)?);
    }
    Ok(lines)
}

fn write_files(home: &Home, content: &str) -> Result<()> {
    (0..900).try_for_each(|number| {
        home.write(format!("src/module_{number:03}.rs"), format!("{content} {number}\n"))
    })
}

#[test]
fn the_tools_and_instructions_fit_7000_bytes_and_tools_adds_the_rest() -> Result<()> {
    let home = home()?;
    let offered = |flags: &[&str]| -> Result<(Value, Value)> {
        let mut client = home.serve(flags)?;
        let version = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
        client.send(&request(8, "server/discover", json!({ "_meta": version })))?;
        let instructions = client.receive()?["result"]["instructions"].take();
        client.send(&request(9, "tools/list", json!({})))?;
        Ok((instructions, client.receive()?["result"].take()))
    };
    let (instructions, listed) = offered(&["--brief"])?;
    assert_holds(&instructions, "timeline_status");
    let bytes = instructions.to_string().len() + listed.to_string().len();
    assert!(bytes <= 7000, "{bytes}");
    let writers = items(&listed["tools"]).filter(|tool| tool["annotations"]["readOnlyHint"] != true);
    assert_eq!(
        Vec::from_iter(writers.map(|tool| text(&tool["name"]))),
        [
            "cas_add",
            "evo_add",
            "evo_merge",
            "fcheap_save",
            "fcheap_restore",
            "fcheap_connect",
            "timeline_undo"
        ]
    );
    assert_eq!(items(&offered(&["--brief", "--tools", "cas,evo,stash,timeline"])?.1["tools"]).count(), 31);
    Ok(())
}

#[test]
fn a_save_and_a_diff_are_short_and_no_page_passes_8_kib() -> Result<()> {
    let home = home()?;
    let mut client = home.serve(&["--brief"])?;
    for name in ["old", "new"] {
        write_files(&home, name)?;
        let saved = reply(&mut client, "fcheap_save", json!({ "path": ".", "name": name, "index": true }))?;
        assert_holds(&saved, "Saved 900 files");
        assert!(saved.len() <= 400, "{saved}");
    }
    let versions = json!({ "stash_id": "old", "other_stash_id": "new" });
    let changes = Vec::from_iter((0..900).map(|number| format!("M src/module_{number:03}.rs")));
    assert_eq!(all_lines(&mut client, "fcheap_diff", versions)?, changes);
    for (tool, arguments, mark, count) in [
        ("fcheap_diff", json!({ "stash_id": "old", "target_dir": ".", "patch": true }), "+new ", 900),
        ("fcheap_info", json!({ "stash_id": "latest" }), "src/module_", 900),
        ("cas_read", json!({ "stash_id": "new", "grep": "new" }), ":1:new ", 900),
    ] {
        let lines = all_lines(&mut client, tool, arguments)?;
        assert_eq!(lines.iter().filter(|line| line.contains(mark)).count(), count, "{tool}");
    }
    let found = all_lines(&mut client, "fcheap_search", json!({ "query": "new", "limit": 100 }))?;
    assert_holds(&found[0], "src/module_");
    let preview = json!({ "stash_id": "old", "target": ".", "dry_run": true });
    assert_holds(all_lines(&mut client, "fcheap_restore", preview)?.concat(), "900 written");
    Ok(())
}

#[test]
fn lines_are_as_grep_numbers_them() -> Result<()> {
    let home = home()?;
    let log = Vec::from_iter((1..=2000).map(|number| format!("step \"{number}\" is done")));
    home.write("log", log.join("\n"))?;
    let (hash, mut client) = (home.run("cas add log")?, home.serve(&["--brief"])?);
    let numbered = Vec::from_iter((1..).zip(&log).map(|(number, line)| format!("{number}:{line}")));
    assert_eq!(all_lines(&mut client, "cas_read", json!({ "hash": hash[..8], "grep": "done" }))?, numbered);
    assert_eq!(all_lines(&mut client, "cas_read", json!({ "hash": hash, "tail": 2 }))?, numbered[1998..]);
    let asked = reply(&mut client, "cas_read", json!({ "hash": hash, "grep": "done", "budget": 30_000 }))?;
    assert!((8192..=30_000).contains(&asked.len()), "{}", asked.len());
    Ok(())
}

#[test]
fn a_busy_projects_status_fits_1500_bytes_and_shows_nothing_of_others() -> Result<()> {
    let home = home()?;
    let long = "長い".repeat(20);
    let mut client = home.serve(&["--brief"])?;
    for number in 0..6 {
        let name = format!("{number}{long}");
        turn(&home, &long.repeat(9), || home.write(&name, "x"))?;
        home.run(&format!("run -- seq -f {long}%g 3000"))?;
        reply(&mut client, "fcheap_save", json!({ "path": name, "name": name, "tags": [long] }))?;
        reply(&mut client, "evo_add", json!({ "subject": name, "content": "x", "message": long.repeat(9) }))?;
    }
    let status = reply(&mut client, "timeline_status", json!({}))?;
    assert!(status.len() < 1500, "{} bytes: {status}", status.len());
    let listed = home.json("status")?;
    assert_eq!(["turns", "runs", "stashes", "notes"].map(|part| items(&listed[part]).count()), [4, 2, 2, 4]);

    std::fs::create_dir(home.path("other"))?;
    let elsewhere = home.command(["status", "--json"]).current_dir(home.path("other")).output()?;
    assert!(!String::from_utf8(elsewhere.stdout)?.contains("長"));
    Ok(())
}
