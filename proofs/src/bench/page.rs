//! The views of `cairn ui` in Chromium, each beside a small one of its kind.

use std::{path::Path, process::Command};

use anyhow::{Result, ensure};

use super::{Bench, Report, checkpoints::with_turns, large::write_log, report::Amount, shell};
use crate::client::{Home, PageServer, files_below, output_of};

/// A view's address, and its server.
type Shown<'a> = (&'a str, &'a PageServer);

fn compare(report: &mut Report, [large, small]: [&str; 2], selector: &str, views: [Shown; 2]) -> Result<()> {
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("peers/page/time.mjs")).arg(selector);
    node.args(views.iter().flat_map(|(view, server)| [*view, &server.url]));
    let times: [[f64; 2]; 2] = serde_json::from_str(&output_of(&mut node)?)?;
    for (way, [ours, peer]) in ["opened by its address", "after a click"].into_iter().zip(times) {
        let [ours, peer] = [ours, peer].map(Amount::Seconds);
        report.ratio(&format!("{large}, {way}"), ours, small, peer, Some(2.0));
    }
    Ok(())
}

pub fn run(bench: &Bench, home: &Home, report: &mut Report) -> Result<()> {
    timelines(bench, report)?;
    diffs(bench, report)?;
    let lines = write_log(home)?;
    shell(
        home,
        "head -n 1000 log > short.log; cairn save log --name long; cairn save short.log --name short",
    )?;
    let (server, middle) = (PageServer::start(home.command(["ui", "--no-open"]))?, lines / 2);
    let (long, short) = (format!("#/file?source=long&line={middle}"), "#/file?source=short&line=500");
    compare(
        report,
        ["the middle of a 1 GiB log", "of 1,000 lines"],
        "tr.wanted",
        [(&long, &server), (short, &server)],
    )
}

fn serve(home: &Home, project: &str) -> Result<PageServer> {
    let mut command = home.command(["ui", "--no-open"]);
    command.current_dir(home.work().join(project));
    PageServer::start(command)
}

fn timelines(bench: &Bench, report: &mut Report) -> Result<()> {
    let (old, young) = (with_turns(bench, 3000)?, with_turns(bench, 30)?);
    let (old, young) = (serve(&old, "small")?, serve(&young, "small")?);
    compare(report, ["3,000 turns", "30"], ".turn", [("#/timeline", &old), ("#/timeline", &young)])
}

/// Turn 2 changes 5,000 files of the source, and turn 3 the first ten of those.
fn diffs(bench: &Bench, report: &mut Report) -> Result<()> {
    let (home, mut files) = (Home::new(&bench.cairn)?, files_below(&bench.source.join("drivers"))?);
    files.retain(|file| file.extension().is_some_and(|extension| extension == "c") && !file.is_symlink());
    files.sort();
    for (turn, count) in [5000, 5000, 10].into_iter().enumerate() {
        for file in &files[..count] {
            let edited = [std::fs::read(file)?, format!("/* edit {turn} */\n").into()].concat();
            home.write(file.strip_prefix(&bench.source)?, edited)?;
        }
        // Unlike a hook, this does not go on in the background.
        home.run("checkpoint")?;
    }
    ensure!(home.json("timeline")?["turns"][1]["files"] == 5000, "some file is in no checkpoint");
    let server = serve(&home, "")?;
    let views = [("#/turn?n=2", &server), ("#/turn?n=3", &server)];
    compare(report, ["a diff of 5,000 files", "of 10"], ".diff", views)
}
