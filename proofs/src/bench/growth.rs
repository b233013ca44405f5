//! Whether costs stay flat as a store grows, and time follows the work as a tree does.

use std::{thread, time::Duration};

use anyhow::Result;
use cairn_core::internal::Hash;
use serde_json::json;

use super::{Bench, Report, Run, report::Amount, shell, typical};
use crate::client::Home;

const CALLS: [&str; 9] = [
    "initialize",
    "cas_get",
    "evo_head",
    "evo_add",
    "a small save",
    "cas_list",
    "evo_list",
    "evo_log",
    "fcheap_list",
];

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    let (small, large) = (Home::new(&bench.cairn)?, Home::new(&bench.cairn)?);
    let stores = [(&small, fill(&small, 1)?), (&large, fill(&large, 100)?)];
    let [small_costs, large_costs] = stores.map(|(home, head)| measure(home, head));
    for ((call, small), large) in CALLS.iter().zip(small_costs?).zip(large_costs?) {
        report.ratio(&format!("{call}, on the large store"), large, "one hundredth of it", small, Some(2.0));
    }
    let [usual, tenfold] = [80_000, 800_000].map(|files| {
        (0..files).try_for_each(|file| {
            home.write(
                format!("{files}/{}/{}/{file}", file / 2000, file / 20 % 100),
                format!("{files} {file}\n").repeat(20),
            )
        })?;
        thread::sleep(Duration::from_secs(3));
        let save = format!("cairn --store ../store{files} save {files}");
        Ok::<_, anyhow::Error>([shell(home, &save)?, shell(home, &save)?])
    });
    for (work, (usual, tenfold)) in
        ["first save", "re-save"].into_iter().zip(usual?.into_iter().zip(tenfold?))
    {
        report.ratio(&format!("{work} of 800,000 files"), tenfold, "80,000", usual, Some(12.0));
        report.ratio(
            "its memory",
            Amount::Mebibytes(tenfold.mebibytes),
            "80,000",
            Amount::Mebibytes(usual.mebibytes),
            Some(10.0),
        );
    }
    Ok(())
}

/// At scale 100: 1,000,000 blobs, 100,000 revisions of one subject, 10,000 stashes and 1,000 packs.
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

fn measure(home: &Home, mut head: String) -> Result<[Run; CALLS.len()]> {
    const TIMES: usize = 51;
    shell(home, "cairn evo list")?;
    let start = typical(TIMES, |_| home.serve(&[]))?;
    let (mut client, blob) = (home.serve(&[])?, Hash::of(b"blob 0").to_string());
    let mut time =
        |tool, arguments: serde_json::Value| typical(TIMES, |_| client.call(tool, arguments.clone()));
    let (get, heads) = (
        time("cas_get", json!({ "hash": blob, "content": true }))?,
        time("evo_head", json!({ "subject": "plan" }))?,
    );
    let lists = [
        time("cas_list", json!({}))?,
        time("evo_list", json!({}))?,
        time("evo_log", json!({ "subject": "plan" }))?,
        time("fcheap_list", json!({}))?,
    ];
    let add = typical(TIMES, |_| {
        client
            .call("evo_add", json!({ "parents": [head] }))
            .map(|added| head = crate::client::text(&added["hash"]))
    })?;
    let save = typical(TIMES, |number| {
        home.write("small/file", format!("new {number}\n"))?;
        client.call("fcheap_save", json!({ "path": "small" }))
    })?;
    Ok([start, get, heads, add, save, lists[0], lists[1], lists[2], lists[3]])
}
