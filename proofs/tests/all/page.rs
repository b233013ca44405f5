//! Whom `cairn ui` serves, and what. The page itself is tested in a browser, by `proofs/peers/page`.

use std::{fs, os::unix::fs::PermissionsExt, thread, time::Duration};

use anyhow::{Context, Result};
use cairn_proofs::client::{Home, PageServer};
use serde_json::json;

use crate::{assert_holds, home, in_repository, read, turn};

fn start(home: &Home, flags: &[&str]) -> Result<PageServer> {
    PageServer::start(home.command(["ui", "--no-open"].iter().chain(flags)))
}

#[test]
fn each_file_of_the_page_is_served_under_the_policy_and_all_are_small() -> Result<()> {
    let home = home()?;
    let (server, mut served) = (start(&home, &[])?, String::new());
    for name in ["index.html", "icon.svg", "page.css", "page.js"] {
        let response = server.send(&format!("GET /{name}"), &server.signed("none"), "")?;
        assert_holds(&response, "content-security-policy: default-src 'none'; script-src 'self';");
        served += &response;
    }
    assert!(served.len() < 300_000, "{}", served.len());
    for entry in fs::read_dir(in_repository("drivers/page"))? {
        let path = entry?.path();
        let (name, text) = (path.display().to_string(), fs::read_to_string(&path)?);
        let longest = text.lines().filter(|line| !line.contains("import ") && !line.starts_with("export "));
        let is_served = served.contains(longest.max_by_key(|line| line.len()).context("it has lines")?);
        assert_eq!(is_served, !name.ends_with(".d.ts") && !name.ends_with(".json"), "{name}");
    }
    assert_holds(server.send("GET /main.js", &server.signed("none"), "")?, "404 Not Found");
    Ok(())
}

#[test]
fn a_call_needs_this_starts_token_and_the_pages_own_host_and_origin() -> Result<()> {
    let home = home()?;
    let (server, other) = (start(&home, &[])?, start(&home, &[])?);
    let own = server.signed(server.token());
    for (headers, status) in [
        (format!("{own}Origin: http://{}\r\n", server.site()), "200 OK"),
        (format!("Host: {}\r\n", server.site()), "401"),
        (server.signed(other.token()), "401"),
        (format!("{own}Origin: http://{}\r\n", other.site()), "403"),
        (format!("{own}Origin: null\r\n"), "403"),
        (own.replace("127.0.0.1", "example.com"), "403"),
    ] {
        let response = server.post(&headers, None, "page_status", &json!({}))?;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{headers}: {response}");
    }
    assert_holds(server.send("GET /", "Host: example.com\r\n", "")?, "403 Forbidden");
    let port = server.site().rsplit(':').next().context("it has a port")?;
    assert_holds(home.refuse(&format!("ui --no-open --port {port}"))?, "give another --port");
    Ok(())
}

#[test]
fn the_code_that_the_browser_is_given_buys_the_token_once() -> Result<()> {
    let home = home()?;
    home.write("browser", "#!/bin/sh\nprintf %s \"$1\" > opening && mv opening opened\n")?;
    fs::set_permissions(home.work().join("browser"), fs::Permissions::from_mode(0o755))?;
    let mut command = home.command(["ui"]);
    command.env("BROWSER", home.work().join("browser"));
    let server = PageServer::start(command)?;
    let wait = |_| {
        thread::sleep(Duration::from_millis(20));
        read(&home, "opened")
    };
    let opened = (0..3000).find_map(wait).context("no browser was opened")?;
    let code = opened.split_once("#enter=").context("it has a code")?.1;
    let enter = |code| server.send("POST /enter", &server.signed(code), "");
    assert_holds(server.post(&server.signed(code), None, "page_status", &json!({}))?, "401 Unauthorized");
    assert_holds(enter("wrong")?, "401 Unauthorized");
    assert!(enter(code)?.ends_with(server.token()));
    assert_holds(enter(code)?, "401 Unauthorized");
    Ok(())
}

#[test]
fn read_only_refuses_every_change() -> Result<()> {
    let home = home()?;
    for content in ["old", "new"] {
        home.write("file", content)?;
        home.run("checkpoint")?;
    }
    let (id, server) = (home.run("save file")?, start(&home, &["--read-only"])?);
    for (name, arguments) in [
        ("page_drop", json!({ "ids": [id] })),
        ("fcheap_vacuum", json!({})),
        ("page_undo", json!({ "turn": 2 })),
        ("page_discard", json!({ "whose": ["person"] })),
        ("page_commit", json!({ "turns": [2], "each": false })),
    ] {
        assert_holds(server.post(&server.signed(server.token()), None, name, &arguments)?, "read-only");
    }
    assert_holds(home.run("list")?, &id);
    assert_eq!(read(&home, "file").as_deref(), Some("new"));
    Ok(())
}

#[test]
fn a_prompt_that_was_cut_ends_in_an_ellipsis() -> Result<()> {
    let home = home()?;
    for prompt in ["short", &"é".repeat(300)] {
        turn(&home, prompt, || home.write("file", prompt))?;
    }
    let server = start(&home, &[])?;
    let response = server.post(&server.signed(server.token()), None, "page_turns", &json!({}))?;
    assert_holds(&response, r#""label":"short""#);
    assert_holds(&response, &format!(r#""label":"{}…""#, "é".repeat(200)));
    Ok(())
}
