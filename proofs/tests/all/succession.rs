//! Directories that take a project's place, and worktrees that come and go.

use anyhow::Result;
use cairn_proofs::repositories::git;
use serde_json::json;

use crate::{
    neighbours::{Directory, filled, repository, within},
    read, without_upkeep,
};

fn git(directory: &Directory, line: &str) -> Result<()> {
    git::run(directory.home, &directory.path(), line).map(drop)
}

#[test]
fn a_stand_in_keeps_what_it_did_when_the_original_turns_up() -> Result<()> {
    for replacing in ["git clone -q attic/shop shop", "cp -a attic/shop shop"] {
        let home = without_upkeep("")?;
        repository(&home, "shop")?.fill()?;
        within(&home, "").shell(&format!("mkdir attic; mv shop attic; {replacing}"))?;
        let (stand_in, original) = (within(&home, "shop"), within(&home, "attic/shop"));
        stand_in.turn("later", &[("new", b"new")])?;
        stand_in.run("run -- echo later")?;
        stand_in.run("save new --name mine")?;
        stand_in.run("evo add --subject shopplan --next --content later")?;

        assert_eq!(original.listed()?, filled("shop"), "{replacing}");
        stand_in.run("vacuum")?;
        let listed = stand_in.listed()?;
        assert_eq!(
            Vec::from_iter(listed.iter().filter(|it| !it.is_empty())),
            ["later", "echo later", "mine", "shopplan"]
        );
        for project in [&stand_in, &original] {
            project.run(&format!("evo add --subject shopplan --next --content {}", project.name))?;
        }
        assert_eq!(original.run("cas read --subject shopplan")?, "attic/shop");
        assert_eq!(stand_in.run("cas read --subject shopplan")?, "shop");
        stand_in.run("undo")?;
        assert_eq!(read(&home, "shop/new"), None);
    }
    Ok(())
}

#[test]
fn a_new_directory_in_a_repositorys_place_inherits_only_when_a_person_goes_back() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    within(&home, "").shell("rm -rf shop; mkdir shop")?;
    assert_eq!(shop.json("search shopoutput")?.to_string(), "[]");
    shop.run("restore @1 --to .")?;
    assert_eq!(read(&home, "shop/src/app").as_deref(), Some("shopedited\n"));
    assert_eq!(shop.listed()?, filled("shop"));

    let blog = repository(&home, "blog")?;
    blog.fill()?;
    within(&home, "").shell("rm -rf blog; mkdir blog")?;
    blog.run("checkpoint")?;
    blog.turn("scaffold", &[("new", b"new")])?;
    git(&blog, "init")?;
    assert_eq!(blog.listed()?, ["scaffold"]);
    Ok(())
}

#[test]
fn a_worktree_has_its_own_timeline_whatever_git_calls_it() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    git(&shop, "worktree add ../a/side -b one")?;
    let first = within(&home, "a/side");
    first.turn("first", &[("new", b"new")])?;
    within(&home, "").shell("cp -a a/side copy")?;
    within(&home, "copy").turn("copied", &[("other", b"other")])?;
    assert_eq!(first.listed()?, ["first"]);

    git(&shop, "worktree remove --force ../a/side")?;
    git(&shop, "worktree add ../b/side -b two")?;
    assert!(within(&home, "b/side").listed()?.is_empty());
    Ok(())
}

#[test]
fn a_worktree_whose_link_is_broken_can_be_undone() -> Result<()> {
    for breaking in ["mv shop moved", "rm side/.git"] {
        let home = without_upkeep("")?;
        git(&repository(&home, "shop")?, "worktree add ../side -b one")?;
        let side = within(&home, "side");
        side.turn("first", &[("new", b"new")])?;
        within(&home, "").shell(breaking)?;
        side.run("undo")?;
        assert_eq!(read(&home, "side/new"), None, "{breaking}");
    }
    Ok(())
}

#[test]
fn a_repository_sees_what_its_directories_kept_before_it_was_one() -> Result<()> {
    let home = without_upkeep("")?;
    let (outer, inner) = (within(&home, "outer"), within(&home, "outer/inner"));
    inner.write("file", "")?;
    inner.run("evo add --subject early --content words")?;
    inner.run("checkpoint")?;
    inner.run("save file --name kept")?;
    git(&outer, "init")?;
    assert_eq!(outer.run("cas read --subject early")?, "words");
    assert_eq!(outer.json("list")?[0]["name"], "kept");
    assert!(repository(&home, "blog")?.run("cas read --subject early").is_err());
    Ok(())
}

#[test]
fn a_project_does_not_write_in_a_note_that_all_can_read() -> Result<()> {
    let home = without_upkeep("")?;
    let (shop, blog) = (repository(&home, "shop")?, repository(&home, "blog")?);
    let head = within(&home, "").run("evo add --subject plan --next --content public")?;
    let guarded = json!({ "subject": "plan", "content": "guarded", "expect_heads": [head] });
    repository(&home, "wiki")?.serve("--root .")?.call("evo_add", guarded)?;
    shop.run("evo add --subject plan --next --content private")?;
    assert_eq!(
        [shop.run("cas read --subject plan")?, blog.run("cas read --subject plan")?],
        ["private", "public"]
    );
    Ok(())
}

#[test]
fn among_many_projects_each_still_finds_all_of_its_own_blobs() -> Result<()> {
    let home = without_upkeep("")?;
    let names = Vec::from_iter((0..10).map(|number| format!("p{number}")));
    for name in &names {
        within(&home, "").shell(&format!("git init -q {name}"))?;
        within(&home, name).run(&format!("evo add --subject plan --next --content {name}"))?;
    }
    let first = within(&home, "p0");
    assert_eq!(first.run("cas list")?.lines().count(), 2);
    assert!(home.store().join("_cairn/cache/claims/whole").exists());
    first.run("evo add --subject todo --next --content later")?;
    assert_eq!((first.run("cas list")?.lines().count(), first.run("evo list")?), (4, "plan\ntodo".into()));
    assert_eq!(within(&home, "p9").run("cas read --subject plan")?, "p9");
    Ok(())
}

#[test]
fn a_conversation_that_goes_on_in_the_emptied_directory_can_get_the_files_back() -> Result<()> {
    let home = without_upkeep("")?;
    let shop = repository(&home, "shop")?;
    shop.fill()?;
    within(&home, "").shell("rm -rf shop; mkdir shop")?;
    shop.turn("where are my files", &[])?;
    shop.run("restore @1 --to .")?;
    assert_eq!(read(&home, "shop/src/app").as_deref(), Some("shopedited\n"));
    Ok(())
}

#[test]
fn a_worktree_keeps_the_turns_that_it_had_while_a_clone_stood_in() -> Result<()> {
    let home = without_upkeep("")?;
    git(&repository(&home, "shop")?, "worktree add ../side -b one")?;
    let side = within(&home, "side");
    side.turn("first", &[("one", b"")])?;
    within(&home, "").shell("mkdir attic; mv shop attic; git clone -q attic/shop shop")?;
    within(&home, "shop").turn("cloned", &[("new", b"")])?;
    side.turn("second", &[("two", b"")])?;
    within(&home, "attic/shop").run("list")?;
    assert_eq!(side.listed()?, ["second", "first"]);
    Ok(())
}
