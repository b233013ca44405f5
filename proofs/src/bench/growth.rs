//! Whether the cost of a command, as a new process, stays flat as a store grows.

use anyhow::Result;
use cairn_core::internal::Hash;
use serde_json::json;

use super::{Bench, Report, Run, typical};
use crate::client::Home;

const WORK: [&str; 9] = [
    "initialize",
    "cas get",
    "evo head",
    "evo add",
    "a small save",
    "cas_list",
    "evo list",
    "evo_log",
    "fcheap_list",
];

pub fn run(bench: &Bench, _: &Home, report: &mut Report) -> Result<()> {
    let (small, large) = (Home::new(&bench.cairn)?, Home::new(&bench.cairn)?);
    let stores = [(&small, fill(&small, 1)?), (&large, fill(&large, 100)?)];
    let [small_costs, large_costs] = stores.map(|(home, head)| measure(home, head));
    for ((work, small), large) in WORK.iter().zip(small_costs?).zip(large_costs?) {
        report.ratio(&format!("{work}, on the large store"), large, "one hundredth of it", small, Some(2.0));
    }
    Ok(())
}

/// At scale 100: 1,000,000 blobs, 100,000 revisions of one subject and 10,000 stashes.
/// Returns that subject's head.
fn fill(home: &Home, scale: usize) -> Result<String> {
    let mut client = home.serve(&[])?;
    for stash in 0..100 * scale {
        home.write("small/file", format!("{}\n", stash / 10))?;
        client.call("fcheap_save", json!({ "path": "small" }))?;
    }
    // Blobs are plain files, and this is far quicker than syncing each.
    let put = |content: String| {
        let name = Hash::of(content.as_bytes()).to_string();
        home.write(home.store().join(&name[..2]).join(&name[2..4]).join(&name[4..]), content).map(|()| name)
    };
    (0..9000 * scale).try_for_each(|blob| put(format!("blob {blob}")).map(drop))?;
    let mut parents = Vec::new();
    for generation in 0..1000 * scale {
        parents = vec![put(json!({ "dialect": "vnd.fjs.revision", "subject": "plan", "parents": parents, "snapshot": "abc", "generation": generation }).to_string())?];
    }
    Ok(parents.remove(0))
}

/// A command lists everything, so the first page of a list is asked of a new server.
fn measure(home: &Home, mut head: String) -> Result<[Run; WORK.len()]> {
    const TIMES: usize = 21;
    home.run("evo list")?;
    rustix::fs::sync();
    let command = |line: &str| typical(TIMES, |_| home.run(line));
    let first_call = |tool, arguments: serde_json::Value| {
        typical(TIMES, |_| home.serve(&[])?.call(tool, arguments.clone()))
    };
    Ok([
        typical(TIMES, |_| home.serve(&[]))?,
        command(&format!("cas get {} -", Hash::of(b"blob 0")))?,
        command("evo head plan")?,
        typical(TIMES, |_| home.run(&format!("evo add --parent {head}")).map(|added| head = added))?,
        typical(TIMES, |number| {
            home.write("small/file", format!("new {number}\n"))?;
            home.run("save small")
        })?,
        first_call("cas_list", json!({}))?,
        command("evo list")?,
        first_call("evo_log", json!({ "subject": "plan" }))?,
        first_call("fcheap_list", json!({}))?,
    ])
}
