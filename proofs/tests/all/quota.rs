//! What expires by itself, and whose things may push out whose.

use std::{path::Path, time::Duration};

use anyhow::Result;
use cairn_core::{
    effect::Base,
    internal::{Client, Hook, ListRuns, TimelineList, Upkeep, Vacuum},
};
use cairn_proofs::{
    client::{Event, files_below, items, noise, text},
    rig::{Item, Tree, at, write_tree},
};
use jiff::SignedDuration;

use crate::{
    assert_holds,
    neighbours::{filled, repository},
    simulated_machine::{Machine, TOP},
    without_upkeep,
};

const QUOTA: u64 = 1 << 20;

#[test]
fn junk_in_two_projects_evicts_only_their_own_things() -> Result<()> {
    let home = without_upkeep("checkpoint_quota = '1 MiB'")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    for (seeds, name) in [(0..6, "one"), (6..12, "two")] {
        let project = repository(&home, name)?;
        for seed in seeds {
            let files =
                Vec::from_iter((0..10).map(|file| (format!("junk/{file}"), noise(seed << 8 | file, 20_000))));
            project.turn("junk", &Vec::from_iter(files.iter().map(|(path, bytes)| (&**path, &**bytes))))?;
            if seed % 3 == 0 {
                home.write("printed", noise(1000 + seed, 100_000))?;
                project.run("run -- cat ../printed")?;
            }
        }
        project.run("vacuum")?;
        let row = project.project()?;
        assert!((QUOTA / 2..=QUOTA).contains(&row["bytes"].as_u64().unwrap_or(0)), "{row}");
        assert!(row["turns"].as_u64() < Some(6), "{row}");
    }
    assert_eq!(shop.listed()?, filled("shop"));
    assert_eq!(shop.run("cas read last-run")?, "1:shopoutput");
    assert_eq!(shop.run("undo")?, "M .env\nM src/app");
    Ok(())
}

#[test]
fn the_search_index_counts_towards_the_quota_and_gives_way_to_checkpoints() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = (repository(&home, "shop")?, repository(&home, "blog")?);
    let words = noise(1, 60_000);
    let line = |bytes: &[u8]| {
        String::from_iter(bytes.chunks(3).map(|it| format!("w{}x{}x{} ", it[0], it[1], it[2])))
    };
    let lines = Vec::from_iter(words.chunks(30).map(line)).join("\n");
    shop.turn("words", &[("words", lines.as_bytes())])?;
    blog.turn("little", &[("words", b"few")])?;
    let bytes = || anyhow::Ok(shop.project()?["bytes"].as_u64().unwrap_or(0));
    let index_bytes = || -> Result<u64> {
        let files = files_below(&home.store().join("_cairn/cache/search"))?;
        files.iter().map(|file| Ok(file.metadata()?.len())).sum()
    };
    let without_index = bytes()?;
    blog.run("search few --wait")?;
    let of_blog = index_bytes()?;
    shop.run("search words --wait")?;
    let of_shop = index_bytes()? - of_blog;
    assert!(of_shop > without_index, "{of_shop} is too small an index for this test");
    assert!((bytes()? - without_index).abs_diff(of_shop) < of_shop / 10);

    // The checkpoints fit, but not with the index.
    let quota = 2 * without_index;
    shop.run(&format!("config set checkpoint_quota {quota}B"))?;
    shop.run("vacuum")?;
    assert!(bytes()? <= quota && index_bytes()? == of_blog);
    assert_eq!(shop.listed()?, ["words"]);
    assert_holds(shop.run(&format!("search {} --wait", line(&words[..3])))?, "words:1");
    Ok(())
}

fn turn(machine: &Machine, prompt: &str) {
    let top = format!("/{TOP}/shop");
    let hook = |event: Event| {
        let hook = Hook {
            client: Some(Client::Claude),
            event: None,
            payload: event.payload("one", Path::new(&top)).to_string().into(),
            working_directory: top.clone(),
            project_directory: None,
            called_at: machine.now,
            takes_over: false,
            own_time: Duration::MAX,
            patience: Duration::from_secs(5),
            is_misconfigured: false,
            extent: Default::default(),
            is_store_given: true,
            shell: None,
        };
        machine.enter("shop").0.run(hook).unwrap();
    };
    hook(Event::Prompt(prompt));
    let file = Tree::from([(prompt.into(), Item::File(0o644, prompt.into()))]);
    write_tree(&*machine.disk, &at(Base::Root(0), &top[1..]), &file);
    hook(Event::Shell);
    hook(Event::Stop);
    let mut process = machine.enter("shop");
    process.0.run(Upkeep).unwrap();
    process.0.run(Vacuum {}).unwrap();
}

/// Each turn of an agent with the number of its steps, and how many runs there are.
fn history(machine: &Machine, name: &str) -> Result<(Vec<String>, usize)> {
    let mut process = machine.enter(name);
    let listed = process.run(TimelineList { steps: true, ..TimelineList::default() })?;
    let of_agent = items(&listed["turns"]).filter(|turn| turn["kind"] == "agent");
    let turns =
        of_agent.map(|turn| format!("{} {}", text(&turn["label"]), items(&turn["step_list"]).count()));
    Ok((turns.collect(), items(&process.run(ListRuns { limit: 9 })?["runs"]).count()))
}

#[test]
fn a_clock_that_is_90_days_off_for_one_turn_erases_nothing() -> Result<()> {
    for days in [90, -90] {
        let mut machine = Machine::with_fixture("format-3")?;
        let (today, blog) = (machine.now, history(&machine, "blog")?);
        machine.now += SignedDuration::from_hours(24 * days);
        turn(&machine, "wrong");
        machine.now = today + SignedDuration::from_hours(25);
        turn(&machine, "right");
        let turns = ["right 1", "wrong 1", "shopprompt two 2", "shopprompt one 2"].map(String::from);
        assert_eq!(history(&machine, "shop")?, (turns.into(), 2), "{days} days");
        assert_eq!(history(&machine, "blog")?, blog, "{days} days");
    }
    Ok(())
}

#[test]
fn days_of_use_expire_that_projects_steps_and_runs_alone() -> Result<()> {
    let mut machine = Machine::with_fixture("format-3")?;
    let blog = history(&machine, "blog")?;
    for day in 1..=8 {
        machine.now += SignedDuration::from_hours(25);
        turn(&machine, &format!("day{day}"));
    }
    let (turns, runs) = history(&machine, "shop")?;
    assert_eq!((&*turns[0], &*turns[9], runs), ("day8 1", "shopprompt one 0", 0));
    assert_eq!(history(&machine, "blog")?, blog);
    Ok(())
}

#[test]
fn a_unit_that_people_read_in_two_ways_is_refused() -> Result<()> {
    let home = without_upkeep("")?;
    home.write("file", "x")?;
    home.run("save file --ttl 90min")?;
    for line in [
        "save file --ttl 1M",
        "save file --ttl 6M",
        "ttl latest 1M",
        "list --since 1M",
        "drop --before 3M --force",
    ] {
        assert_holds(home.refuse(line)?, "minutes or months");
    }
    for line in [
        "save file --ttl 1mo",
        "save file --ttl 1y",
        "config set checkpoint_turn_ttl 1M",
        "config set default_ttl 1M",
    ] {
        home.refuse(line)?;
    }
    let refused = home.serve(&[])?.call("fcheap_save", serde_json::json!({ "path": "file", "ttl": "1M" }));
    assert_holds(refused.unwrap_err(), "minutes or months");
    assert_eq!(items(&home.json("list --include-expired")?).count(), 1);
    Ok(())
}
