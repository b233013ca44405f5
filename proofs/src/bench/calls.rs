//! Small calls: alone, beside a long save, and from many HTTP clients.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Bench, Report, report::Amount, timed, typical};
use crate::client::{Home, initialize, items, outcome, request, text, tool_call};

pub fn small(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    const CALLS: usize = 1000;
    let (mut client, mut number) = (home.serve(&[])?, 0);
    let mut fresh = || {
        number += 1;
        format!("{number:01024}")
    };
    let hash = client.call("cas_add", json!({ "content": fresh() }))?["hash"].clone();
    let [add, bare, sequential, pipelined, get, ping] = bench.contest(|| {
        let add = typical(CALLS, |_| client.call("cas_add", json!({ "content": fresh() })))?;
        let bare = typical(CALLS, |_| {
            let (content, mut file) = (fresh(), File::create(home.path("staged"))?);
            file.write_all(content.as_bytes())?;
            file.sync_all()?;
            fs::rename(home.path("staged"), home.work().join(&content[1000..]))?;
            Ok(File::open(home.work())?.sync_all()?)
        })?;
        let sequential = timed(|| {
            (0..CALLS).try_for_each(|_| client.call("cas_add", json!({ "content": fresh() })).map(drop))
        })?;
        let lines = String::from_iter(
            (0..CALLS)
                .map(|id| format!("{}\n", tool_call(id as u64, "cas_add", json!({ "content": fresh() })))),
        );
        let mut input = client.input.take().context("the input is open")?;
        let pipelined = thread::scope(|scope| {
            scope.spawn(|| input.write_all(lines.as_bytes()));
            timed(|| (0..CALLS).try_for_each(|_| outcome(&client.receive()?).map(drop)))
        })?;
        client.input = Some(input);
        let get = typical(5 * CALLS, |_| client.call("cas_get", json!({ "hash": hash, "content": true })))?;
        let ping = typical(5 * CALLS, |_| {
            client.send(&request(1, "ping", json!({}))).and_then(|()| client.receive())
        })?;
        Ok([add, bare, sequential, pipelined, get, ping])
    })?;
    report.ratio("cas_add of 1 KiB", add, "a bare durable write", bare, Some(2.0));
    report.ratio("1,000 of them, pipelined", pipelined, "one by one", sequential, Some(1.0 / 3.0));
    report.ratio("cas_get of 1 KiB", get, "ping", ping, Some(3.0));
    Ok(())
}

pub fn busy(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    bench.copy_source(home)?;
    let mut client = home.serve(&[])?;
    let hash = client.call("cas_add", json!({ "content": "small" }))?["hash"].clone();
    let save = client.begin("fcheap_save", json!({ "path": "tree" }))?;
    thread::sleep(Duration::from_millis(1500));
    client.send(
        &json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": save } }),
    )?;
    // A list waits for the save before it.
    let cancel = timed(|| {
        let left = client.call("fcheap_list", json!({}))?;
        ensure!(
            items(&left["result"]).count() == 0 && fs::read_dir(home.store().join("_stage"))?.count() == 0,
            "the cancelled save left something"
        );
        Ok(())
    })?;
    let (save, mut waits, mut is_saved) =
        (client.begin("fcheap_save", json!({ "path": "tree" }))?, Vec::new(), false);
    while !is_saved {
        let (began, get) =
            (Instant::now(), client.begin("cas_get", json!({ "hash": hash, "content": true }))?);
        loop {
            let reply = client.receive()?;
            outcome(&reply)?;
            is_saved |= reply["id"] == save;
            if reply["id"] == get {
                break;
            }
        }
        waits.push(began.elapsed().as_secs_f64());
        thread::sleep(Duration::from_millis(2));
    }
    waits.sort_by(f64::total_cmp);
    report.limit(
        "cas_get during a save, 99th percentile",
        Amount::Seconds(waits[waits.len() * 99 / 100]),
        Amount::Seconds(0.02),
    );
    report.limit("cancelling that save", cancel, Amount::Seconds(1.0));
    Ok(())
}

/// A server on a port of the system's choosing.
pub struct HttpServer {
    pub process: Child,
    pub url: String,
}

impl HttpServer {
    pub const TOKEN: &str = "a token for the proofs";

    pub fn start(home: &Home) -> Result<Self> {
        let mut process = home
            .command(["mcp", "--root", ".", "--http", "0"])
            .env("CAIRN_TOKEN", Self::TOKEN)
            .stderr(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(process.stderr.as_mut().context("it was piped")?)
            .lines()
            .next()
            .context("the server ended")??;
        Ok(Self { url: line.rsplit(' ').next().unwrap_or_default().into(), process })
    }

    /// Opens a session, and returns the way to call tools in it.
    pub fn session(&self) -> Result<impl FnMut(&str, Value) -> Result<Value>> {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let post = move |session: Option<&str>, message: Value| {
            let request = agent
                .post(&self.url)
                .content_type("application/json")
                .header("authorization", format!("Bearer {}", Self::TOKEN));
            session
                .into_iter()
                .fold(request, |request, id| request.header("mcp-session-id", id))
                .send(message.to_string())
        };
        let opened = post(None, request(0, "initialize", initialize("2025-11-25")))?;
        let session = opened.headers().get("mcp-session-id").context("no session")?.to_str()?.to_owned();
        Ok(move |tool: &str, arguments| {
            outcome(&serde_json::from_str(
                &post(Some(&session), tool_call(1, tool, arguments))?.body_mut().read_to_string()?,
            )?)
        })
    }

    fn mebibytes(&self) -> Result<f64> {
        memory_of(&self.process, "VmRSS")
    }
}

/// One of the figures that Linux keeps of a process, in mebibytes.
fn memory_of(process: &Child, figure: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix(figure)).context("no such figure")?;
    Ok(line.trim_matches(|character: char| !character.is_ascii_digit()).parse::<f64>()? / 1024.0)
}

impl Drop for HttpServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn http(_: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    const LENGTH: Duration = Duration::from_secs(60);
    home.write("small/file", "content\n")?;
    let (server, began) = (HttpServer::start(home)?, Instant::now());
    let client = |number: usize| -> Result<Vec<String>> {
        let (mut call, mut written) = (server.session()?, Vec::new());
        while began.elapsed() < LENGTH {
            let content = format!("client {number}, write {}", written.len());
            let hash = call("cas_add", json!({ "content": content }))?["hash"].clone();
            ensure!(
                call("cas_get", json!({ "hash": hash, "content": true }))?["text"] == content,
                "a write came back changed"
            );
            match written.len() % 40 {
                10 => drop(call(
                    "evo_add",
                    json!({ "subject": format!("subject {number}"), "parents": [], "snapshot": hash }),
                )?),
                20 => drop(call("fcheap_save", json!({ "path": "small" }))?),
                30 => drop(call("fcheap_list", json!({ "limit": 5 }))?),
                _ => drop(call("cas_list", json!({ "limit": 5 }))?),
            }
            written.push(text(&hash));
        }
        Ok(written)
    };
    let (written, memory) = thread::scope(|scope| {
        let clients = Vec::from_iter((0..64).map(|number| scope.spawn(move || client(number))));
        let memory = [LENGTH / 3, LENGTH * 3 / 5].map(|pause| (thread::sleep(pause), server.mebibytes()).1);
        (
            clients
                .into_iter()
                .map(|client| client.join().unwrap_or(Err(anyhow!("a client panicked"))))
                .collect::<Result<Vec<_>>>(),
            memory,
        )
    });
    let (written, listed, [early, late]) = (written?.concat(), home.run("cas list")?, memory);
    let listed = std::collections::BTreeSet::from_iter(listed.lines());
    ensure!(written.iter().all(|hash| listed.contains(hash.as_str())), "a write is lost");
    let work = format!(
        "memory after 56 s of 64 HTTP clients ({} calls, no error, no write lost)",
        written.len() * 3
    );
    report.ratio(&work, Amount::Mebibytes(late?), "after 20 s", Amount::Mebibytes(early?), Some(1.25));

    Ok(())
}

/// Small reads of one blob of 16 MB, loose and in a stash, all sent at once.
pub fn pipelined_reads(_: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    for (kind, seed) in [("loose", 1), ("stashed", 2)] {
        let mut random = fastrand::Rng::with_seed(seed);
        home.write(
            "log",
            String::from_iter((0..400_000).map(|line| format!("{line:06} {:032x}\n", random.u128(..)))),
        )?;
        let hash = match kind {
            "loose" => home.run("cas add log")?,
            _ => text(&home.json("save log")?["manifest"]["files"][0]["hash"]),
        };
        let mut client = home.serve(&[])?;
        for read in 0..64 {
            client
                .begin("cas_read", json!({ "hash": hash, "start_line": 1 + read * 6000, "line_count": 5 }))?;
        }
        (0..64).try_for_each(|_| outcome(&client.receive()?).map(drop))?;
        let peak = memory_of(&client.process, "VmHWM")?;
        report.limit(
            &format!("64 small reads at once of a {kind} 16 MB blob"),
            Amount::Mebibytes(peak),
            Amount::Mebibytes(100.0),
        );
    }
    Ok(())
}
