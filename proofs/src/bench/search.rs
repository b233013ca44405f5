//! Indexing and searching a large source tree.

use anyhow::{Result, ensure};
use serde_json::json;

use super::{Bench, Report, Run, git::check_out, median, report::Amount, shell, typical, warmed};
use crate::client::{Home, items};

const FTS5: &str = "create virtual table files using fts5(name, body, content='', tokenize='porter'); \
    insert into files select name, cast(data as text) from fsdir('tree') where mode & 61440 = 32768;";

const QUERIES: [&str; 5] = [
    "spin_lock_irqsave",
    "unable to handle page fault",
    "ENOTRECOVERABLE",
    "tcp_retransmit_timer",
    "out of memory",
];

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    bench.copy_source(home)?;
    home.run("save tree --name first")?;
    home.write("tree/one more file", "one more line\n")?;
    home.run("save tree --name second")?;
    let [first, second, sqlite] = bench.contest(|| {
        shell(home, "rm -rf ../.cas/_cairn/cache/search ../fts.db")?;
        Ok([
            warmed(home, "../.cas", "cairn analyze first")?,
            shell(home, "cairn analyze second")?,
            warmed(home, "tree", &format!("sqlite3 ../fts.db \"{FTS5}\""))?,
        ])
    })?;
    report.ratio("keyword indexing", first, "SQLite FTS5", sqlite, Some(0.5));
    report.limit("its peak memory", Amount::Mebibytes(first.mebibytes), Amount::Mebibytes(250.0));
    report.ratio("indexing a stash that differs by one file", second, "the first", first, Some(0.05));
    let (mut client, mut ours, mut theirs) = (home.serve(&[])?, Vec::new(), Vec::new());
    for query in QUERIES {
        let [found, listed] = bench.contest(|| {
            let search = |_| {
                ensure!(
                    items(&client.call("fcheap_search", json!({ "query": query }))?["result"]).count() > 0,
                    "{query} is not found"
                );
                Ok(())
            };
            Ok([typical(5, search)?, shell(home, &format!("rg -l --no-ignore -F '{query}' tree"))?])
        })?;
        ours.push(found.seconds);
        theirs.push(listed.seconds);
    }
    let [ours, theirs] = [ours, theirs].map(|seconds| Run { seconds: median(seconds), mebibytes: 0.0 });
    report.ratio("a query on a running server", ours, "rg -l", theirs, Some(0.05));
    Ok(())
}

pub fn connect(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    const CONNECT: &str = "cairn connect report tree | grep net/ipv4/tcp_timer.c:480";
    check_out(bench, home)?;
    home.write("report", "Retransmission stalls\nWARNING: CPU: 1 PID: 0 at net/ipv4/tcp_timer.c:480 tcp_retransmit_timer+0x8e\n")?;
    report.figure("first connect", warmed(home, "tree", CONNECT)?.into());
    let [ours, theirs] = bench.contest(|| {
        shell(home, "echo '/* edit */' >> tree/kernel/fork.c")?;
        Ok([shell(home, CONNECT)?, shell(home, "rg -l --no-ignore -F tcp_retransmit_timer tree")?])
    })?;
    report.ratio("connect after one edit", ours, "rg -l", theirs, Some(2.0));
    Ok(())
}
