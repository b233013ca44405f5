//! What a name or `latest` means, and where a restore by name may overwrite.

use std::{fs, process::Command};

use anyhow::Result;
use cairn_proofs::{
    client::{Home, items, output_of, text},
    repositories::git,
};

use crate::{assert_holds, home};

fn run_in(home: &Home, directory: &str, line: &str) -> Result<String> {
    output_of(home.command(line.split_whitespace()).current_dir(home.work().join(directory)))
}

fn read(home: &Home, path: &str) -> Result<String> {
    Ok(fs::read_to_string(home.work().join(path))?)
}

/// Each has a stash called `before`, and has been edited since. Returns their ids.
fn shop_and_blog(home: &Home, are_git: bool) -> Result<[String; 2]> {
    let make = |project: &str| {
        home.write(format!("{project}/src/name"), project)?;
        if are_git {
            git::run(home, &home.work().join(project), "init")?;
        }
        let id = run_in(home, project, "save . --gitignore --name before")?;
        home.write(format!("{project}/src/name"), "edited").map(|()| id)
    };
    Ok([make("shop")?, make("blog")?])
}

#[test]
fn a_name_means_the_stash_of_this_project_or_of_the_target() -> Result<()> {
    for (are_git, directory, line) in [
        (false, "shop", "restore before --to . --delete"),
        (false, "shop", "restore LATEST --to . --delete"),
        (false, ".", "restore latest --to shop"),
        (true, "shop/src", "restore before --to .."),
    ] {
        let home = home()?;
        shop_and_blog(&home, are_git)?;
        run_in(&home, directory, line)?;
        assert_eq!(read(&home, "shop/src/name")?, "shop", "{line}");
    }
    Ok(())
}

#[test]
fn a_name_overwrites_no_other_project() -> Result<()> {
    let home = home()?;
    let [shop, _] = shop_and_blog(&home, true)?;
    home.write("new/src/name", "new")?;
    home.write("logs/run.log", "")?;
    run_in(&home, "shop", "save ../logs --name logs")?;
    run_in(&home, "shop", "save src --name part")?;
    for (directory, line) in [
        ("new", "restore before --to ."),
        ("new", "restore latest --to . --delete"),
        ("shop/src", "restore before --to . --delete"),
        ("shop", "restore logs --to . --delete"),
        ("shop", "restore part --to . --delete"),
    ] {
        assert!(run_in(&home, directory, line).is_err(), "{line}");
        assert_holds(run_in(&home, directory, &format!("{line} --all-projects")).unwrap_err(), "give its id");
    }
    assert_holds(run_in(&home, "shop", "restore before --to ../blog").unwrap_err(), "give its id");
    assert_eq!([read(&home, "new/src/name")?, read(&home, "blog/src/name")?], ["new", "edited"]);
    run_in(&home, "new", "restore logs --to . --all-projects")?;
    run_in(&home, "shop", "restore before --to ../scratch")?;
    home.write("scratch/src/name", "edited")?;
    run_in(&home, "shop", "restore before --to ../scratch")?;
    run_in(&home, "new", &format!("restore {shop} --to ."))?;
    assert_eq!([read(&home, "new/src/name")?, read(&home, "scratch/src/name")?], ["shop", "shop"]);
    Ok(())
}

#[test]
fn a_project_keeps_its_stashes_through_a_move_and_gives_none_to_a_copy() -> Result<()> {
    let shell =
        |home: &Home, line| output_of(Command::new("sh").args(["-ec", line]).current_dir(home.work()));
    for (are_git, moving) in [(false, "mv shop moved"), (true, "cp -a shop moved; rm -r shop")] {
        let home = home()?;
        let [shop, _] = shop_and_blog(&home, are_git)?;
        shell(&home, "cp -a shop copy")?;
        assert_holds(
            run_in(&home, "copy", "restore before --to . --all-projects").unwrap_err(),
            "give its id",
        );
        shell(&home, moving)?;
        home.write("shop/src/name", "another")?;
        assert_holds(
            run_in(&home, "shop", "restore before --to . --all-projects").unwrap_err(),
            "give its id",
        );
        run_in(&home, "moved", "restore before --to .")?;
        assert_eq!(read(&home, "moved/src/name")?, "shop");
        let listed = serde_json::from_str(&run_in(&home, "moved", "list --here --json")?)?;
        assert_eq!(items(&listed).map(|stash| text(&stash["id"])).collect::<Vec<_>>(), [shop]);
    }
    Ok(())
}

#[test]
fn a_list_says_where_each_stash_came_from() -> Result<()> {
    let home = home()?;
    shop_and_blog(&home, false)?;
    assert_holds(home.run("list")?, "work/blog");
    let here = run_in(&home, "shop", "list --here")?;
    assert!(here.contains("work/shop") && !here.contains("work/blog"), "{here}");
    Ok(())
}

#[test]
fn the_start_of_an_id_never_stands_for_another_name() -> Result<()> {
    let home = home()?;
    home.write("file", "")?;
    let id = home.run("save . --name v10")?;
    for line in ["restore v1", "drop v1 --force", "info v"] {
        assert_holds(home.refuse(line)?, "stash not found");
    }
    home.run(&format!("drop {} --force", &id[..12])).map(drop)
}
