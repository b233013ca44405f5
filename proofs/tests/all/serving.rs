//! Real processes: several at once, pipelined, cancelled, ended, and over HTTP.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use anyhow::Result;
use cairn::internal::{Engine, STREAM};
use cairn_core::{Effect, Input, Settings, State, internal::Hash};
use cairn_proofs::{
    bench::HttpServer,
    client::{Client, Home, initialize, items, noise, outcome, output_of, request, tool_call},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{assert_holds, home};

#[test]
fn two_servers_adding_at_once_each_list_all_revisions() -> Result<()> {
    let home = home()?;
    let mut clients = [home.serve(&[])?, home.serve(&["--driver", "blocking"])?];
    for (number, client) in (0..30).flat_map(|number| [(number, 0), (number, 1)]) {
        clients[client].begin(
            "evo_add",
            json!({ "subject": "s", "parents": [], "content": format!("{client} {number}") }),
        )?;
    }
    clients
        .iter_mut()
        .try_for_each(|client| (0..30).try_for_each(|_| outcome(&client.receive()?).map(drop)))?;
    for client in &mut clients {
        assert_eq!(items(&client.call("evo_head", json!({ "subject": "s" }))?["result"]).count(), 60);
    }
    Ok(())
}

#[test]
fn of_twenty_racing_writes_one_wins() -> Result<()> {
    let home = home()?;
    let (head, mut clients) =
        (home.run("evo add --subject s --content base")?, [home.serve(&[])?, home.serve(&[])?]);
    for number in 0..20 {
        clients[number % 2].begin(
            "evo_add",
            json!({ "parents": [head], "expect_heads": [head], "content": format!("{number}") }),
        )?;
    }
    let replies: Vec<_> = (0..20).map(|number| clients[number % 2].receive()).collect::<Result<_>>()?;
    assert_eq!(replies.iter().filter(|reply| outcome(reply).is_ok()).count(), 1);
    Ok(())
}

#[test]
fn a_script_from_a_file_sees_its_own_writes_and_every_call_is_answered() -> Result<()> {
    let home = home()?;
    let adds = (1..=100).map(|id| tool_call(id, "cas_add", json!({ "content": id.to_string() })));
    let reads = [
        tool_call(101, "cas_get", json!({ "hash": Hash::of(b"100") })),
        tool_call(102, "cas_list", json!({})),
    ];
    let script = [request(0, "initialize", initialize("2025-11-25"))].into_iter().chain(adds).chain(reads);
    home.write("script", Vec::from_iter(script.map(|message| message.to_string())).join("\n"))?;
    let output = output_of(home.command(["mcp"]).stdin(File::open(home.work().join("script"))?))?;
    let replies: Vec<Value> = output.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    assert_eq!(replies.iter().filter(|reply| outcome(reply).is_ok()).count(), 103);
    assert_eq!(
        replies
            .iter()
            .find(|reply| reply["id"] == 102)
            .map(|reply| items(&reply["result"]["structuredContent"]["result"]).count()),
        Some(100)
    );
    Ok(())
}

/// A server that has begun to save a terabyte of holes, and the hash of a blob that it holds.
fn saving(home: &Home) -> Result<(Client, Value)> {
    File::create(home.work().join("endless"))?.set_len(1 << 40)?;
    let mut client = home.serve(&[])?;
    let hash = client.call("cas_add", json!({ "content": "stored" }))?["hash"].take();
    client.send(&request(77, "tools/call", json!({ "name": "fcheap_save", "arguments": { "path": "endless" }, "_meta": { "progressToken": "p" } })))?;
    assert_eq!(client.receive()?["params"]["progressToken"], "p");
    Ok((client, hash))
}

fn assert_nothing_saved(home: &Home) -> Result<()> {
    assert_eq!((home.json("list")?, fs::read_dir(home.store().join("_stage"))?.count()), (json!([]), 0));
    Ok(())
}

#[test]
fn a_long_save_delays_no_read_and_a_cancel_leaves_nothing() -> Result<()> {
    let home = home()?;
    let (mut client, hash) = saving(&home)?;
    let answer = |client: &mut Client| {
        std::iter::repeat_with(|| client.receive().unwrap()).find(|message| !message["id"].is_null()).unwrap()
            ["id"]
            .take()
    };
    let get = client.begin("cas_get", json!({ "hash": hash }))?;
    assert_eq!(answer(&mut client), get);
    client.send(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 77 } }),
    )?;
    let list = client.begin("fcheap_list", json!({}))?;
    assert_eq!(answer(&mut client), list);
    assert_nothing_saved(&home)
}

#[test]
fn sigterm_cancels_and_exits_cleanly() -> Result<()> {
    let home = home()?;
    let (mut client, _) = saving(&home)?;
    kill_process(Pid::from_child(&client.process), Signal::TERM)?;
    assert!(client.process.wait()?.success());
    assert_nothing_saved(&home)
}

#[test]
fn a_client_that_stops_reading_stops_being_read() {
    let mut engine = Engine::new(State::new(Settings::default(), [0; 32]));
    engine.step(Input::Connected(STREAM));
    let effects = engine
        .step(Input::Received(STREAM, format!("{}\n", request(1, "ping", json!({}))).repeat(1000).into()));
    assert!(effects.len() == 64 && effects.iter().all(|effect| matches!(effect, Effect::Send(..))));
    assert!(matches!(engine.step(Input::Sent(STREAM))[..], [Effect::Send(..)]));
}

#[test]
fn a_line_of_64_mib_is_refused_by_its_id_and_the_server_goes_on() -> Result<()> {
    let home = home()?;
    let mut client = home.serve(&[])?;
    let line =
        tool_call(9, "cas_add", json!({ "content": "@" })).to_string().replace('@', &"x".repeat(64 << 20))
            + "\n";
    client.input.as_mut().unwrap().write_all(line.as_bytes())?;
    let reply = client.receive()?;
    assert_eq!((&reply["id"], &reply["error"]["code"]), (&json!(9), &json!(-32600)));
    client.call("cas_list", json!({})).map(drop)
}

#[test]
fn http_refuses_the_wrong_requests_while_others_go_on() -> Result<()> {
    let home = home()?;
    let server = HttpServer::start(&home)?;
    let (mut call, address) =
        (server.session()?, server.url.trim_start_matches("http://").trim_end_matches("/mcp"));
    let mut stalled = TcpStream::connect(address)?;
    stalled.write_all(b"POST /mcp HTTP/1.1\r\nHost: loc")?;
    let token = format!("Authorization: Bearer {}\r\n", HttpServer::TOKEN);
    let chunked = format!(
        "Host: localhost\r\n{token}Transfer-Encoding: chunked\r\n\r\n500000\r\n{}",
        "x".repeat(0x50_0000)
    );
    for (rest, status) in [
        ("Host: localhost\r\nAuthorization: Bearer wrong\r\n".into(), "401"),
        ("Host: localhost\r\n".into(), "401"),
        (format!("Host: localhost\r\n{token}Origin: https://example.com\r\n"), "403"),
        (format!("Host: example.com\r\n{token}"), "403"),
        (format!("Host: localhost\r\n{token}Content-Length: 5000000\r\n"), "413"),
        (chunked, "413"),
        (format!("Host: localhost\r\n{token}Mcp-Session-Id: ended\r\n"), "404"),
    ] {
        let (mut stream, mut line) = (TcpStream::connect(address)?, String::new());
        write!(stream, "POST /mcp HTTP/1.1\r\nContent-Type: application/json\r\n{rest}\r\n")?;
        BufReader::new(stream).read_line(&mut line)?;
        assert_holds(line, status);
        call("cas_add", json!({ "content": status }))?;
    }
    stalled.set_read_timeout(Some(Duration::from_secs(120)))?;
    stalled.read_to_end(&mut Vec::new())?;
    assert_holds(home.refuse("mcp --http 0")?, "CAIRN_TOKEN");
    assert_holds(home.refuse("mcp --http 0.0.0.0:0 --no-auth")?, "loopback");
    Ok(())
}

#[test]
fn a_download_follows_redirects_on_allowed_hosts_only_and_gives_up_on_silence() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (home, address, body) = (home()?, listener.local_addr()?, noise(1, 3_000_000));
    let expected = json!(Hash::of(&body));
    thread::spawn(move || {
        let mut open = Vec::new();
        for mut stream in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let (status, body) = match head[0].split(' ').nth(1).unwrap() {
                "/moved" => ("302 Found\r\nLocation: /file".into(), &[][..]),
                "/away" => {
                    (format!("302 Found\r\nLocation: http://localhost:{}/file", address.port()), &[][..])
                }
                "/huge" => ("200 OK\r\nContent-Length: 2000000000".into(), &[][..]),
                "/stalls" => ("200 OK".into(), &body[..10]),
                _ => (format!("200 OK\r\nContent-Length: {}", body.len()), &body[..]),
            };
            let _ = stream.write_all(&[format!("HTTP/1.1 {status}\r\n\r\n").as_bytes(), body].concat());
            open.push(stream);
        }
    });
    let fetch = |client: &mut Client, path: &str| {
        client.call("cas_add", json!({ "type": "url", "content": format!("http://{address}/{path}") }))
    };
    assert_holds(fetch(&mut home.serve(&[])?, "file").unwrap_err(), "--allow-url");
    let mut client = home.serve(&["--allow-url", "127.0.0.1"])?;
    assert_eq!(fetch(&mut client, "moved")?["hash"], expected);
    for (path, why) in [("away", "not an allowed host"), ("huge", "over the limit"), ("stalls", "timeout")] {
        assert_holds(fetch(&mut client, path).unwrap_err(), why);
    }
    Ok(())
}
