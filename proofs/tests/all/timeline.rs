//! Checkpoints as they lie in a store: their names, their expiry, their format and their damage.

use std::{fs, process::Command, sync::Arc};

use anyhow::Result;
use cairn::internal::{InMemory, RealDisk, Stage};
use cairn_core::{
    RelPath, Root, Settings, State,
    internal::{RestoreStash, TimelineList},
};
use cairn_proofs::{
    client::{Event, Home, files_below, items, noise, output_of, text},
    repositories::git,
};
use serde_json::json;

use crate::{assert_holds, home, in_repository, read, turn, turns, undo_in_part, without_upkeep};

fn pack_bytes(home: &Home) -> Result<u64> {
    files_below(&home.store().join("_cairn/packs"))?.iter().map(|pack| Ok(pack.metadata()?.len())).sum()
}

#[test]
fn a_checkpoint_stands_in_for_a_stash_and_a_tag_makes_it_one() -> Result<()> {
    let home = home()?;
    home.write("a", "old needle\n")?;
    turn(&home, "edit", || home.write("a", "new\n"))?;
    assert_eq!(home.run("diff @1^ .")?, "M a");
    assert_eq!(home.run("cas read --stash @1.1 --path a")?, "1:new");
    assert_holds(home.run("show")?, "-old needle\n+new");
    assert_holds(home.run("connect @1^ . --query new")?, "a:1");
    home.run("restore @1^ --to ../copy")?;
    assert_holds(home.run("search needle --stash @1^")?, "a:1");
    assert_eq!(home.json("list")?, json!([]));
    fs::create_dir(home.path("remote"))?;
    home.run("push ../remote")?;
    assert!(!home.path("remote/packs").exists());

    let id = text(&home.json("tag @1^ --add keep")?["stash_id"]);
    assert_eq!(home.json("analyze @1^")?["stash_id"], id);
    home.run("timeline --clear --force")?;
    home.run("vacuum")?;
    assert_holds(home.refuse("info @1")?, "expired");
    assert_eq!(home.run(&format!("cas read --stash {id} --path a"))?, "1:old needle");
    Ok(())
}

#[test]
fn a_long_timeline_is_whole_after_a_vacuum_and_a_move() -> Result<()> {
    let home = home()?;
    for number in 1..=70 {
        home.hook("one", Event::Prompt(&format!("turn {number}")))?;
        home.write(format!("file{number}"), number.to_string())?;
        home.hook("one", Event::Shell)?;
    }
    home.run("vacuum")?;
    assert_eq!((turns(&home)?.len(), items(&home.json("timeline")?["turns"]).count()), (70, 20));
    assert_eq!(home.json("timeline file3 --steps")?["turns"][0]["step_list"][0]["step"], "@3.1");
    fs::rename(home.work(), home.path("moved"))?;
    assert_eq!(output_of(home.command(["undo", "2"]).current_dir(home.path("moved")))?, "D file2");
    assert_eq!(crate::records(&home, "timelines")?.len(), 1);
    Ok(())
}

#[test]
fn a_new_repository_at_the_old_path_does_not_take_a_moved_ones_timeline() -> Result<()> {
    let home = home()?;
    for name in ["old", "new"] {
        git::run(&home, &home.work(), "init -q")?;
        turn(&home, name, || home.write(name, "x"))?;
        assert_eq!(turns(&home)?, [format!("agent {name}: added {name}")]);
        fs::rename(home.work(), home.path(name))?;
        fs::create_dir(home.work())?;
    }
    home.run("vacuum")?;
    assert_eq!(output_of(home.command(["undo"]).current_dir(home.path("old")))?, "D old");
    Ok(())
}

/// Stamps count only for files that are two seconds old.
#[test]
fn a_checkpoint_from_stamps_follows_each_change_of_what_git_sees() -> Result<()> {
    let home = home()?;
    let git = |line: &str| git::run(&home, &home.work(), line).map(drop);
    git("init -q")?;
    for path in ["dist/forced", "d/obj/f", "d/gone", "build/file", "kind"] {
        home.write(path, path)?;
    }
    home.write(".gitignore", "dist/\n")?;
    std::thread::sleep(std::time::Duration::from_millis(2100));
    home.run("checkpoint")?;
    let changes: [(&dyn Fn() -> Result<()>, &str); 6] = [
        (&|| home.write("d/obj/f", "other"), "M d/obj/f"),
        (&|| Ok(fs::remove_file(home.work().join("d/gone"))?), "D d/gone"),
        (
            &|| fs::remove_file(home.work().join("kind")).map_err(Into::into).and(home.write("kind/x", "x")),
            "D kind\nA kind/x",
        ),
        (&|| git("add -f dist/forced"), "A dist/forced"),
        (&|| home.write(".git/info/exclude", "build/\n"), "D build/file"),
        (&|| home.write("d/.gitignore", "obj/\n"), "A d/.gitignore\nD d/obj/f"),
    ];
    for (number, (change, expected)) in (2..).zip(changes) {
        change()?;
        assert_eq!(home.run("checkpoint")?, format!("@{number}"));
        assert_eq!(home.run(&format!("diff @{number}^ @{number}"))?, expected);
    }
    Ok(())
}

#[test]
fn steps_expire_before_their_turns_and_no_number_is_used_twice() -> Result<()> {
    let home = without_upkeep("")?;
    home.hook("one", Event::Prompt("two steps"))?;
    for seed in 0..2 {
        home.write("a", noise(seed, 100_000))?;
        home.hook("one", Event::Shell)?;
    }
    let vacuum = |key: &str| output_of(home.command(["vacuum"]).env(key, "0"));
    vacuum("CAIRN_CHECKPOINT_STEP_TTL")?;
    assert_holds(home.refuse("undo 1.1")?, "no step that is still kept");
    assert!((100_000..110_000).contains(&pack_bytes(&home)?));
    assert_eq!(home.run("undo --dry-run")?, "D a");
    vacuum("CAIRN_CHECKPOINT_TURN_TTL")?;
    assert!(pack_bytes(&home)? < 1000);
    home.run("timeline --clear --force")?;
    vacuum("CAIRN_CONVERSATION_TTL")?;
    assert_eq!((pack_bytes(&home)?, home.run("checkpoint")?), (0, "@2".into()));
    Ok(())
}

#[test]
fn junk_makes_the_oldest_turns_give_way_and_neither_source_nor_stashes() -> Result<()> {
    const QUOTA: u64 = 8_000_000;
    let home = without_upkeep("checkpoint_quota = '8MB'")?;
    home.write("../kept/file", noise(1000, 100_000))?;
    let kept = home.run("save ../kept")?;
    for number in 1..=12 {
        let replace =
            |part: u64| home.write(format!("output{part}"), noise(2000 + number * 4 + part, 250_000));
        turn(&home, "replace", || (0..4).try_for_each(replace))?;
        assert!(pack_bytes(&home)? < QUOTA + 110_000);
    }
    assert!((4..8).contains(&turns(&home)?.len()));
    turn(&home, "flood", || {
        (0..30).try_for_each(|file| home.write(format!("junk/{file}"), noise(100 + file, 1_000_000)))?;
        home.write("source", "small")
    })?;
    assert!(pack_bytes(&home)? < QUOTA + 110_000);
    assert_holds(&home.json("timeline")?["skipped"][0]["reason"], "checkpoint_quota");
    assert_holds(&undo_in_part(&home, "undo")?["unseen"], "junk/0");
    assert_eq!(read(&home, "source"), None);
    home.run(&format!("restore {kept} --to ../copy"))?;
    home.run("verify").map(drop)
}

#[test]
fn a_large_file_that_is_rewritten_each_turn_gives_way_before_the_days_turns() -> Result<()> {
    let home = without_upkeep("checkpoint_quota = '8MB'")?;
    turn(&home, "edit", || home.write("source", "small"))?;
    for number in 1..=12 {
        turn(&home, "replace", || home.write("output", noise(number, 1_000_000)))?;
    }
    assert_eq!(home.json("timeline")?["skipped"][0]["path"], "output");
    assert_eq!(home.run("undo 1")?, "D source");
    Ok(())
}

/// Its project was in `/project`, where no test may write, so an engine is told that its root is there.
#[test]
fn the_store_of_format_2_opens_whole() -> Result<()> {
    let (home, mut settings) = (home()?, Settings::default());
    output_of(Command::new("cp").arg("-R").arg(in_repository("fixtures/stores/format-2")).arg(home.store()))?;
    let project = RelPath::from_spelling("project").unwrap();
    settings.roots = vec![Root { given: project.clone(), real: project }];
    let disk = RealDisk::new(home.store(), home.path(""), &[home.work()])?;
    let mut engine =
        InMemory::new(State::new(settings, [0; 32]), Arc::new(Stage::on(Arc::new(disk))).world());
    let listed = engine
        .run(TimelineList { steps: true, limit: std::num::NonZero::new(100), ..TimelineList::default() })
        .unwrap();
    assert_eq!(listed.overview.turns.len(), 60);
    let [newest, oldest] = [&listed.overview.turns[..3], &listed.overview.turns[57..]];
    insta::assert_json_snapshot!(
        "format-2",
        json!([newest, oldest, listed.overview.gaps, listed.overview.skipped])
    );
    engine
        .run(RestoreStash {
            stash_id: Some("@1.1".into()),
            target: Some(".".into()),
            ..RestoreStash::default()
        })
        .unwrap();
    assert_eq!(
        [read(&home, "app.toml"), read(&home, ".env")],
        [Some("port = 1\n".into()), Some("DEBUG=1\n".into())]
    );
    home.run("verify").map(drop)
}

#[test]
fn a_damaged_timeline_stops_the_collector_until_it_is_set_aside() -> Result<()> {
    let home = without_upkeep("")?;
    turn(&home, "edit", || home.write("a", "x"))?;
    fs::write(&crate::records(&home, "timelines")?[0], "damaged")?;
    let bytes = pack_bytes(&home)?;
    home.hook("one", Event::Prompt("lost"))?;
    for line in ["timeline", "vacuum", "verify"] {
        assert_holds(home.refuse(line)?, "the record of a timeline or a run is damaged");
    }
    assert_eq!(pack_bytes(&home)?, bytes);
    home.run("verify --repair")?;
    turn(&home, "again", || home.write("b", "x"))?;
    assert_eq!(turns(&home)?, ["agent again: added b"]);
    Ok(())
}

#[test]
fn a_checkpoint_heals_what_the_one_before_has_lost() -> Result<()> {
    let home = home()?;
    home.write("a", "x")?;
    home.hook("one", Event::Prompt("edit"))?;
    files_below(&home.store().join("_cairn/packs"))?.iter().try_for_each(fs::remove_file)?;
    assert_holds(home.refuse("verify")?, "have lost something");
    home.write("b", "x")?;
    home.hook("one", Event::Edit("b"))?;
    assert_eq!(home.run("cas read --stash @1 --path a")?, "1:x");
    Ok(())
}
