//! Stores with two projects, in format 2 and in format 3. `fixtures/stores/two-projects.sh` made both.

use std::{
    process::Command,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result, ensure};
use cairn::internal::{Disk, Listing, LockGuard, SimulatedDisk};
use cairn_core::{
    effect::{Base, Change, IoResult, LockMode, Piece, Place, Span, Stat, Stopped},
    internal::{
        CasRead, EvoList, List, ListProjects, ListRuns, Search, TimelineList, TimelineUndo, Vacuum, Verify,
    },
};
use cairn_proofs::{
    client::{items, output_of, text},
    rig::{Item, at, read_tree},
};
use jiff::SignedDuration;
use serde_json::{Value, from_value, json};

use crate::{
    assert_holds, has_part, home, in_repository, sample,
    simulated_machine::{Machine, Process, TOP},
};

fn read(process: &mut Process, arguments: Value) -> Result<String> {
    let excerpt = process.run(from_value::<CasRead>(arguments.clone())?).context(arguments)?;
    Ok(excerpt["text"].as_str().or(excerpt["lines"][0]["text"].as_str()).unwrap_or_default().into())
}

fn column(rows: &Value, field: &str) -> Vec<String> {
    items(rows).map(|row| text(&row[field])).collect()
}

/// The project has each of its things, with its content, and nothing of another's.
fn check_project(machine: &Machine, name: &str) -> Result<()> {
    let process = &mut machine.enter(name);
    let (runs, stashes) = (process.run(ListRuns { limit: 9 })?, process.run(List::default())?);
    let mut seen = [
        column(&process.run(TimelineList::default())?["turns"], "label"),
        column(&runs["runs"], "command"),
        column(&stashes["result"], "name"),
        items(&process.run(from_value::<EvoList>(json!({}))?)?["result"]).map(text).collect(),
    ]
    .concat();
    let checkpoints = [("@0", "app.txt"), ("@1.1", "app.txt"), ("@1.2", "new.txt"), ("@2", "app.txt")];
    for (stash, path) in checkpoints.into_iter().chain([("@1", ".env"), ("logs", "today.log")]) {
        seen.push(read(process, json!({ "stash_id": stash, "path": path }))?);
    }
    for run in column(&runs["runs"], "id") {
        seen.push(read(process, json!({ "hash": run }))?);
    }
    seen.push(read(process, json!({ "subject": format!("{name}-plan") }))?);
    let expected = "*prompt two, *prompt one, echo *spooled, echo *packed, logs, *-plan, \
                    *first, *second, *added, *third, KEY=*ignored, *stashed, *spooled, *packed, *note";
    ensure!(seen.join(", ") == expected.replace('*', name), "{name} has {seen:?}");
    Ok(())
}

fn check_store(machine: &Machine) -> Result<()> {
    ["blog", "shop"].into_iter().try_for_each(|name| check_project(machine, name))?;
    let listed = machine.enter("elsewhere").run(ListProjects)?;
    let describe = |row: &Value| {
        ["path", "is_gone", "turns", "runs", "stashes", "blobs"].map(|field| row[field].to_string()).join(" ")
    };
    let mut rows = Vec::from_iter(items(&listed["projects"]).map(describe));
    rows.sort();
    let [blog, shop] = ["blog", "shop"].map(|name| format!("\"/{TOP}/{name}\" false 2 2 1 4"));
    ensure!(rows == [&blog, &shop, "null false 0 1 1 0"], "the projects are {rows:?}");
    let marker = machine.store().into_iter().find(|(path, _)| path == "_cairn/format.json");
    let marker: Value = serde_json::from_slice(&marker.context("there is no marker")?.1)?;
    ensure!(marker == json!({ "format": 3, "hash": "blake3" }), "the marker is {marker}");
    Ok(())
}

fn assert_opens_whole(fixture: &str) -> Result<()> {
    let machine = Machine::with_fixture(fixture)?;
    check_store(&machine)?;
    let mut elsewhere = machine.enter("elsewhere");
    assert_eq!(column(&elsewhere.run(List::default())?["result"], "name"), ["outside"]);
    assert_eq!(read(&mut elsewhere, json!({ "hash": "last-run" }))?, "sharedpacked");
    assert_eq!(elsewhere.run(Vacuum {})?["warning"], Value::Null);
    assert!(elsewhere.0.run(Verify::Only).unwrap().sound);
    check_store(&machine)?;

    let mut shop = machine.enter("shop");
    for word in ["prompt", "added", "stashed", "packed", "spooled", "note"] {
        let query = format!("shop{word} blog{word} shared{word} shopignored shopchanged");
        let hits = shop.run(from_value::<Search>(json!({ "query": query }))?)?.to_string();
        assert_holds(&hits, &format!("shop{word}"));
        assert!(!["blog", "shared", "KEY="].iter().any(|other| hits.contains(other)), "{hits}");
    }
    shop.run(TimelineUndo::default())?;
    let files = read_tree(&*machine.disk, &at(Base::Root(0), TOP));
    assert_eq!(files[&b"shop/app.txt"[..]], Item::File(0o644, "shopsecond\n".into()));
    check_project(&machine, "blog")
}

#[test]
fn two_projects_of_format_2_open_whole_and_apart() -> Result<()> {
    assert_opens_whole("format-2-projects")
}

#[test]
fn the_store_of_format_3_opens_whole() -> Result<()> {
    assert_opens_whole("format-3")
}

#[test]
fn projects_that_are_gone_at_the_upgrade_keep_their_things_until_they_are_dropped() -> Result<()> {
    let home = home()?;
    output_of(
        Command::new("cp")
            .arg("-R")
            .arg(in_repository("fixtures/stores/format-2-projects"))
            .arg(home.store()),
    )?;
    let listed = home.json("projects")?;
    let gone = items(&listed["projects"]).filter(|row| row["is_gone"] == true);
    assert_eq!(
        Vec::from_iter(gone.map(|row| (row["turns"].as_u64(), row["runs"].as_u64()))),
        [(Some(2), Some(2)); 2]
    );
    assert_eq!(column(&home.json("list")?, "name"), ["outside"]);
    assert_eq!(column(&home.json("list --all-projects")?, "name"), ["outside", "logs", "logs"]);
    home.run(&format!("drop --project /{TOP}/shop --force"))?;
    let hits = home.run("search shopstashed blogstashed --all-projects")?;
    assert!(hits.contains("blogstashed") && !hits.contains("shop"), "{hits}");
    home.run("verify").map(drop)
}

#[test]
fn a_server_that_cannot_upgrade_shows_no_project_the_others_things() -> Result<()> {
    let (home, fixture) = (home()?, in_repository("fixtures/stores/format-2-projects"));
    output_of(Command::new("cp").arg("-R").arg(fixture).arg(home.store()))?;
    let list = |flags| home.serve(flags)?.call("fcheap_list", json!({}));
    assert_holds(list(&["--read-only"]).unwrap_err(), "run `cairn list` once");
    assert_eq!(items(&list(&["--read-only", "--all-projects"])?["result"]).count(), 3);
    home.run("list")?;
    assert_eq!(column(&list(&["--read-only"])?["result"], "name"), ["outside"]);
    Ok(())
}

/// Keeps a copy of the disk as it is before each change, also in the middle of a request.
struct Filmed {
    disk: Arc<SimulatedDisk>,
    moments: Mutex<Vec<SimulatedDisk>>,
}

impl Disk for Filmed {
    fn names(&self, directories: &[Place]) -> Vec<IoResult<Vec<Vec<u8>>>> {
        self.disk.names(directories)
    }

    fn list(&self, directories: &[Place]) -> Vec<IoResult<Listing>> {
        self.disk.list(directories)
    }

    fn inspect(&self, places: &[Place]) -> Vec<IoResult<Stat>> {
        self.disk.inspect(places)
    }

    fn read(&self, spans: &[Span]) -> Vec<IoResult<Piece>> {
        self.disk.read(spans)
    }

    fn apply(&self, changes: &[Change]) -> Result<(), Stopped> {
        for done in 0..changes.len() {
            let moment = self.disk.fork();
            if moment.apply(&changes[..done]).is_ok() {
                self.moments.lock().unwrap().push(moment);
            }
        }
        self.disk.apply(changes)
    }

    fn try_lock(&self, place: &Place, mode: LockMode) -> IoResult<Option<LockGuard>> {
        self.disk.try_lock(place, mode)
    }
}

/// The machine an hour after an upgrade stopped, for each moment of that and for its end.
fn moments_of_upgrade() -> Result<Vec<Machine>> {
    let machine = Machine::with_fixture("format-2-projects")?;
    let filmed = Arc::new(Filmed { disk: machine.disk.clone(), moments: Mutex::default() });
    machine.enter_through(filmed.clone(), "shop").run(List::default())?;
    let mut moments = std::mem::take(&mut *filmed.moments.lock().unwrap());
    moments.push(machine.disk.fork());
    assert!(moments.len() > 50);
    // By then what a killed process left is old enough to be cleared.
    let now = machine.now + SignedDuration::from_hours(1);
    Ok(moments.into_iter().map(|disk| Machine { disk: disk.into(), now }).collect())
}

/// The vacuum comes first, since it would destroy whatever had been left out of sight.
fn check_recovery(machine: &Machine) -> Result<()> {
    // An earlier version's collector knows nothing of projects, so the marker must stop it before any record moves.
    let files = machine.store();
    let is_old = files.iter().any(|(path, bytes)| path == "_cairn/format.json" && has_part(bytes, ":2,"));
    ensure!(
        !is_old || !files.iter().any(|(path, _)| path.starts_with("_cairn/projects/")),
        "the marker is old"
    );
    let vacuumed = machine.enter("elsewhere").run(Vacuum {})?;
    ensure!(vacuumed["warning"].is_null(), "{vacuumed}");
    check_store(machine)
}

/// Every fourth, unless the long checks run.
fn sampled(moments: &[Machine]) -> impl Iterator<Item = (usize, &Machine)> {
    moments.iter().enumerate().rev().step_by((4 / sample(4)) as usize)
}

#[test]
fn an_upgrade_can_be_killed_at_any_change() -> Result<()> {
    for (number, machine) in sampled(&moments_of_upgrade()?) {
        check_recovery(machine).with_context(|| format!("killed before change {number}"))?;
    }
    Ok(())
}

#[test]
fn an_upgrade_survives_a_power_failure_at_any_change() -> Result<()> {
    for (number, moment) in sampled(&moments_of_upgrade()?) {
        for round in 0..sample(4) {
            let machine = Machine { disk: moment.disk.fork().into(), now: moment.now };
            let mut random = fastrand::Rng::with_seed(round << 32 | number as u64);
            machine.disk.lose_power(&mut |choices| random.usize(..choices));
            check_recovery(&machine).with_context(|| format!("before change {number}, in round {round}"))?;
        }
    }
    Ok(())
}
