//! The real watcher.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use cairn_proofs::{
    client::Event,
    watched::{self, start_watcher, watcher_of},
};
use rustix::process::{Signal, kill_process};
use serde_json::json;

use crate::home;

fn wait_until(what: &str, is_so: impl Fn() -> bool) -> Result<()> {
    let began = Instant::now();
    while !is_so() {
        ensure!(began.elapsed() < Duration::from_secs(60), "it never came to pass that {what}");
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

#[test]
fn its_checkpoints_are_those_of_walks() -> Result<()> {
    watched::run(env!("CARGO_BIN_EXE_cairn-under-test").as_ref(), 0..1, 120).map(drop)
}

#[test]
fn what_it_misses_is_found_after_the_turn_and_is_not_missed_again() -> Result<()> {
    let home = home()?;
    start_watcher(&home)?;
    // No event comes of a write through a link that has just been made outside the project.
    fs::hard_link(home.work().join("filler/7/7"), home.path("link"))?;
    // Files are stamped by a clock that lags a little.
    thread::sleep(Duration::from_millis(20));
    home.write("../script", "echo seen > filler/1/1; echo unseen > ../link")?;
    home.run_as_agent("sh ../script")?;
    assert_eq!(home.json("timeline")?["turns"][0]["files"], 1);
    home.hook("one", Event::Stop)?;
    let is_reported = || home.run("doctor").is_ok_and(|text| text.contains("missed a change to filler/7/7"));
    wait_until("doctor reports it", is_reported)?;
    let undone = home.command(["undo"]).output()?;
    let said = String::from_utf8_lossy(&[undone.stdout, undone.stderr].concat()).into_owned();
    assert!(undone.status.code() == Some(3) && said.contains("filler/7/7"), "{said}");
    assert_eq!(fs::read_to_string(home.work().join("filler/1/1"))?, "1");

    home.hook("one", Event::Prompt("Again"))?;
    home.write("../script", "echo again > ../link")?;
    home.run_as_agent("sh ../script")?;
    assert_eq!(home.json("timeline")?["turns"][0]["changes"][0]["path"], "filler/7/7");
    Ok(())
}

#[test]
fn what_it_missed_before_it_died_stays_with_the_turn_that_was_running() -> Result<()> {
    let home = home()?;
    start_watcher(&home)?;
    fs::hard_link(home.work().join("filler/7/7"), home.path("link"))?;
    home.write("../script", "sleep 0.1; echo unseen > ../link; echo seen > filler/1/1; sleep 0.1")?;
    home.run_as_agent("sh ../script")?;
    kill_process(watcher_of(&home.work()).context("it runs")?, Signal::KILL)?;
    home.hook("two", Event::Prompt("Something else"))?;
    let turn = home.json("timeline")?["turns"][0].take();
    assert_eq!(json!([turn["label"], turn["files"], turn["uncertain"]]), json!(["Change things", 2, 1]));
    Ok(())
}

#[test]
fn it_ends_with_its_project() -> Result<()> {
    let home = home()?;
    start_watcher(&home)?;
    fs::remove_dir_all(home.work())?;
    wait_until("it has ended", || watcher_of(&home.work()).is_none())
}

#[test]
fn none_starts_in_a_small_project_or_without_upkeep() -> Result<()> {
    let (small, quiet) = (home()?, home()?);
    quiet.run("config set upkeep false")?;
    assert!(start_watcher(&quiet).is_err_and(|error| error.to_string().contains("no hook has started")));
    small.write("file", "text")?;
    small.hook("one", Event::Prompt("Hello"))?;
    assert_eq!(watcher_of(&small.work()), None);
    Ok(())
}
