//! Whether a command, as a new process, costs the same however many other projects the store has.

use std::{cell::Cell, fs, path::Path};

use anyhow::Result;

use super::{Bench, Report, medians, timed};
use crate::{
    client::{Event, Home, assert_silent, output_of},
    repositories::git,
};

const PROJECTS: usize = 200;
/// The commands take milliseconds, so the two stores take turns many times.
const ROUNDS: usize = 101;

pub fn run(bench: &Bench, crowded: &Home, report: &mut Report) -> Result<()> {
    let lonely = &Home::new(&bench.cairn)?;
    for number in 1..PROJECTS {
        fill(crowded, &crowded.path(&format!("others/{number}")))?;
    }
    for home in [crowded, lonely] {
        fill(home, &home.work())?;
        home.run("vacuum")?;
    }
    rustix::fs::sync();
    let edits = Cell::new(0);
    let mut row = |name: &str, work: &dyn Fn(&Home) -> Result<()>| {
        let [ours, alone] = medians(ROUNDS, || {
            edits.set(edits.get() + 1);
            let once = |home: &Home| {
                home.write("src/app", format!("edit {}\n", edits.get()))?;
                timed(|| work(home))
            };
            Ok([once(crowded)?, once(lonely)?])
        })?;
        report.ratio(
            &format!("{name}, among {PROJECTS} projects"),
            ours,
            "as the only one",
            alone,
            Some(1.2),
        );
        anyhow::Ok(())
    };
    // Those that read come first, so that both stores are as `fill` left them.
    for line in ["list", "status", "search refused", "save src", "run -- echo passed"] {
        row(&format!("`{line}`"), &|home| home.run(line).map(drop))?;
    }
    row("a hook", &|home| home.hook("one", Event::Edit("src/app")))
}

/// Makes a repository with a turn, a run, a stash, a note and a search index, none with another's content.
fn fill(home: &Home, top: &Path) -> Result<()> {
    let name = top.file_name().unwrap_or_default().display();
    let hook =
        |event: Event| assert_silent(home.start_hook("claude", event.payload("one", top).to_string())?);
    home.write(top.join("src/app"), format!("project {name}\n"))?;
    for line in ["init", "add .", "commit -m first"] {
        git::run(home, top, line)?;
    }
    hook(Event::Prompt("Find why the connection is refused"))?;
    fs::write(top.join("src/app"), format!("project {name}, edited\n"))?;
    hook(Event::Edit("src/app"))?;
    hook(Event::Stop)?;
    for line in [
        &format!("run -- echo connection {name} refused"),
        "save src --name before",
        &format!("evo add --subject plan --next --content plan-{name}"),
        "search refused --wait",
    ] {
        output_of(home.command(line.split_whitespace()).current_dir(top))?;
    }
    Ok(())
}
