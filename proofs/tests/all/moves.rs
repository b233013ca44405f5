//! Which project a directory is, after moves and copies.

use anyhow::Result;

use crate::{
    neighbours::{filled, repository, within},
    read, without_upkeep,
};

#[test]
fn turns_runs_and_notes_follow_a_move() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    let id = shop.project()?["id"].clone();
    for (moving, to) in [
        ("mv shop renamed", "renamed"),
        ("mkdir far; mv renamed far/away", "far/away"),
        // As `mv` does it between file systems.
        ("cp -a far/away across; rm -rf far", "across"),
    ] {
        within(&home, "").shell(moving)?;
        let moved = within(&home, to);
        assert_eq!(moved.listed()?, filled("shop"), "{moving}");
        moved.run("checkpoint")?;
        assert_eq!(moved.project()?["id"], id, "{moving}");
    }
    let moved = within(&home, "across");
    assert_eq!(moved.run("cas read last-run")?, "1:shopoutput");
    moved.run("undo 1")?;
    assert_eq!(read(&home, "across/src/app").as_deref(), Some("shopfirst\n"));
    assert!(repository(&home, "shop")?.listed()?.is_empty());
    Ok(())
}

#[test]
fn a_copy_starts_anew_even_if_the_original_moves_and_the_copy_is_used_first() -> Result<()> {
    for (copying, original) in [("cp -a shop backup", "shop"), ("cp -a shop backup; mv shop moved", "moved")]
    {
        let home = without_upkeep("")?;
        repository(&home, "shop")?.fill()?;
        within(&home, "").shell(copying)?;
        let backup = within(&home, "backup");
        backup.turn("copied", &[("new", b"new")])?;
        backup.run("run -- echo copied")?;
        assert_eq!(backup.listed()?, ["copied", "echo copied"], "{copying}");
        assert_eq!(within(&home, original).listed()?, filled("shop"), "{copying}");
    }
    Ok(())
}

/// Until the original is seen again, this cannot be told from a move between file systems.
#[test]
fn a_copy_gives_the_timeline_back_when_the_original_turns_up() -> Result<()> {
    let home = without_upkeep("")?;
    repository(&home, "shop")?.fill()?;
    within(&home, "").shell("cp -a shop backup; mkdir far; mv shop far/away")?;
    let (backup, original) = (within(&home, "backup"), within(&home, "far/away"));
    backup.turn("copied", &[("new", b"new")])?;
    original.turn("again", &[("other", b"other")])?;
    backup.turn("anew", &[("new", b"newer")])?;
    assert_eq!(original.listed()?, [&["again".into()][..], &filled("shop")].concat());
    assert_eq!(backup.listed()?, ["anew", "copied"]);
    Ok(())
}

#[test]
fn a_run_in_a_subdirectory_is_the_projects_and_an_empty_git_is_no_repository() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    within(&home, "").shell("mkdir -p shop/vendor/.git plain/.git plain/below")?;
    for directory in ["shop/src", "shop/vendor", "plain/below"] {
        within(&home, directory).run(&format!("run -- echo {directory}"))?;
    }
    assert_eq!(shop.listed()?, ["echo shop/vendor", "echo shop/src"]);
    assert_eq!(within(&home, "shop/vendor").run("cas read last-run")?, "1:shop/vendor");
    for directory in ["plain", "plain/below", "shop/vendor"] {
        assert!(within(&home, directory).project().is_err(), "{directory} is a project");
    }
    Ok(())
}
