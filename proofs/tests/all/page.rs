//! Whom `cairn ui` serves, and what. The page itself is tested in a browser, by `proofs/peers/page`.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use cairn_proofs::client::{Home, PageServer, request};
use serde_json::json;

use crate::{assert_holds, home, in_repository, read, turn};

fn start(home: &Home, flags: &[&str]) -> Result<PageServer> {
    PageServer::start(home.command(["ui", "--no-open"].iter().chain(flags)))
}

/// The whole response. `headers` has the Host, and each of its lines ends.
fn send(server: &PageServer, line: &str, headers: &str, body: &str) -> Result<String> {
    let (mut stream, mut response) = (TcpStream::connect(server.site())?, String::new());
    let length = body.len();
    write!(
        stream,
        "{line} HTTP/1.1\r\n{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )?;
    stream.read_to_string(&mut response)?;
    Ok(response)
}

fn signed(server: &PageServer, token: &str) -> String {
    format!("Host: {}\r\nAuthorization: Bearer {token}\r\n", server.site())
}

fn call(server: &PageServer, headers: &str, name: &str, arguments: serde_json::Value) -> Result<String> {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let body = request(1, "tools/call", json!({ "name": name, "arguments": arguments, "_meta": meta }));
    let headers = format!(
        "{headers}Content-Type: application/json\r\nMcp-Protocol-Version: 2026-07-28\r\n\
         Mcp-Method: tools/call\r\nMcp-Name: {name}\r\n"
    );
    send(server, "POST /mcp", &headers, &body.to_string())
}

#[test]
fn each_file_of_the_page_is_served_under_the_policy_and_all_are_small() -> Result<()> {
    let home = home()?;
    let (server, mut bytes) = (start(&home, &[])?, 0);
    for entry in fs::read_dir(in_repository("drivers/page"))? {
        let path = entry?.path();
        let name = path.file_name().context("it has a name")?.display().to_string();
        let response = send(&server, &format!("GET /{name}"), &signed(&server, "none"), "")?;
        if name.ends_with(".d.ts") || name == "tsconfig.json" {
            assert_holds(response, "404 Not Found");
            continue;
        }
        assert!(response.ends_with(&fs::read_to_string(&path)?), "{name}: {response}");
        assert_holds(&response, "content-security-policy: default-src 'none'; script-src 'self';");
        bytes += response.len();
    }
    assert!((50_000..300_000).contains(&bytes), "{bytes}");
    Ok(())
}

#[test]
fn a_call_needs_this_starts_token_and_the_pages_own_host_and_origin() -> Result<()> {
    let home = home()?;
    let (server, other) = (start(&home, &[])?, start(&home, &[])?);
    let own = signed(&server, server.token());
    for (headers, status) in [
        (format!("{own}Origin: http://{}\r\n", server.site()), "200 OK"),
        (format!("Host: {}\r\n", server.site()), "401"),
        (signed(&server, other.token()), "401"),
        (format!("{own}Origin: http://{}\r\n", other.site()), "403"),
        (format!("{own}Origin: null\r\n"), "403"),
        (own.replace("127.0.0.1", "example.com"), "403"),
    ] {
        let response = call(&server, &headers, "page_status", json!({}))?;
        assert!(response.starts_with(&format!("HTTP/1.1 {status}")), "{headers}: {response}");
    }
    assert_holds(send(&server, "GET /", "Host: example.com\r\n", "")?, "403 Forbidden");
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
    let enter = |code| send(&server, "POST /enter", &signed(&server, code), "");
    assert_holds(call(&server, &signed(&server, code), "page_status", json!({}))?, "401 Unauthorized");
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
    ] {
        assert_holds(call(&server, &signed(&server, server.token()), name, arguments)?, "read-only");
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
    let response = call(&server, &signed(&server, server.token()), "page_turns", json!({}))?;
    assert_holds(&response, r#""label":"short""#);
    assert_holds(&response, &format!(r#""label":"{}…""#, "é".repeat(200)));
    Ok(())
}
