//! What takes the space, and getting rid of it.

use anyhow::Result;
use cairn_proofs::client::{Home, items, noise, text};

use crate::{assert_holds, home, turn};

const MEGABYTE: usize = 1 << 20;

/// All that a command prints, whether or not it succeeds.
fn said(home: &Home, line: &str) -> Result<String> {
    let output = home.command(line.split(' ')).output()?;
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
}

/// Runs the command that `line` suggests after `lead`.
fn follow(home: &Home, line: &str, lead: &str) -> Result<String> {
    let said = said(home, line)?;
    let advice = said.split_once(lead).and_then(|(_, rest)| rest.lines().next()?.split_once("cairn "));
    home.run(advice.unwrap_or_else(|| panic!("no command follows {lead:?} in {said}")).1)
}

fn names(home: &Home) -> Result<Vec<String>> {
    let mut names =
        Vec::from_iter(items(&home.json("list --include-expired")?).map(|stash| text(&stash["name"])));
    names.sort();
    Ok(names)
}

#[test]
fn the_list_says_what_a_drop_then_frees() -> Result<()> {
    let home = home()?;
    home.write("shared", noise(1, 3 * MEGABYTE))?;
    home.run("save . --name base")?;
    home.write("own", noise(2, MEGABYTE))?;
    let id = home.run("save . --name more")?;
    let listed = home.json("list --frees")?;
    let megabytes =
        |bytes: &serde_json::Value| bytes.as_u64().map(|bytes| (bytes as usize + MEGABYTE / 2) / MEGABYTE);
    let frees =
        |name: &str| items(&listed).find(|it| it["name"] == name).and_then(|it| megabytes(&it["frees"]));
    assert_eq!((frees("base"), frees("more")), (Some(0), Some(1)));
    assert_holds(home.run("list")?, "FREES");
    let space = home.json("doctor")?["store"]["space"][0].take();
    assert_eq!((megabytes(&space["bytes"]), text(&space["kind"])), (Some(4), "stashes".into()));
    assert_holds(&space["project"], "work");
    assert_eq!(megabytes(&home.json(&format!("drop {id} --force"))?["freed_bytes"]), Some(1));
    Ok(())
}

#[test]
fn a_file_that_shares_a_block_counts_by_its_size() -> Result<()> {
    let home = home()?;
    (0..20).try_for_each(|seed| home.write(format!("small{seed}"), noise(seed, 100)))?;
    home.write("large", noise(99, 100_000))?;
    let id = home.run("save .")?;
    home.run("save . --exclude large")?;
    let frees =
        items(&home.json("list --frees")?).find(|it| it["id"] == id).and_then(|it| it["frees"].as_u64());
    assert!(frees.is_some_and(|frees| (95_000..105_000).contains(&frees)), "{frees:?}");
    Ok(())
}

#[test]
fn many_are_dropped_only_after_a_preview_and_a_filter_spares_keep() -> Result<()> {
    let home = home()?;
    home.write("a", "x")?;
    let ids = ["a", "b", "c --tag ci", "d --tag ci --tag keep"]
        .map(|name| home.run(&format!("save . --name {name}")).unwrap());
    assert_holds(home.refuse("drop --tag ci")?, "--force");
    assert_holds(home.refuse("drop --tag= --force")?, "not blank");
    home.refuse(&format!("drop {} missing_20200101 --force", ids[0]))?;
    home.run("drop --before 1d --force")?;
    assert_eq!(names(&home)?, ["a", "b", "c", "d"]);
    home.run("drop --tag ci --force")?;
    home.run(&format!("drop {} {} --force", ids[0], ids[1]))?;
    assert_eq!(names(&home)?, ["d"]);
    Ok(())
}

#[test]
fn cleanup_advises_only_what_works() -> Result<()> {
    for mode in ["cleanup", "cleanup --smart"] {
        let home = home()?;
        for name in ["gone", "here"] {
            home.write(format!("{name}/a"), name)?;
            home.run(&format!("save {name} --name {name}"))?;
        }
        std::fs::remove_dir_all(home.work().join("gone"))?;
        assert!(!said(&home, mode)?.contains("--apply"), "{mode}");
        home.write("map/a", "map")?;
        home.run("save map --tool codemap")?;
        std::fs::remove_dir_all(home.work().join("map"))?;
        assert_holds(said(&home, mode)?, "--apply drops 1 stash.");
        home.run(&format!("{mode} --apply"))?;
        assert_eq!(names(&home)?, ["gone", "here"]);
        if mode.ends_with("smart") {
            follow(&home, mode, "To drop")?;
            assert_eq!(names(&home)?, ["here"]);
        }
    }
    Ok(())
}

#[test]
fn the_ways_back_work_and_undo_stashes_stay_out_of_the_table() -> Result<()> {
    let home = home()?;
    let content = || crate::read(&home, "a").unwrap_or_default();
    home.write("a", "saved")?;
    let id = home.run("save .")?;
    home.write("a", "edited")?;
    follow(&home, &format!("restore {id} --to ."), "back")?;
    assert_eq!(content(), "edited");
    assert_eq!((home.run("list")?.lines().count(), items(&home.json("list")?).count()), (2, 1));
    assert_eq!(follow(&home, "list", "To list the undo stashes")?.lines().count(), 3);

    turn(&home, "edit", || home.write("a", "by the agent"))?;
    follow(&home, "undo", "that back")?;
    assert_eq!(content(), "by the agent");
    Ok(())
}
