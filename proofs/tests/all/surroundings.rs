//! Which repository above a directory counts, with real git as the oracle.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use cairn_proofs::{
    client::{Home, items, output_of, text},
    repositories::git,
};
use serde_json::Value;

use crate::home;

/// The work directory holds `outer/inner`, and each of the three ignores one file in `inner`.
fn nested() -> Result<(Home, PathBuf)> {
    let home = home()?;
    for (directory, name) in [(".", "by-work"), ("outer", "by-outer"), ("outer/inner", "by-inner")] {
        home.write(format!("{directory}/.gitignore"), name)?;
        home.write(format!("outer/inner/{name}"), "")?;
    }
    let inner = home.work().join("outer/inner");
    Ok((home, inner))
}

/// What git, cairn's timeline and cairn's ignore rules make of `inner`.
#[derive(Debug, PartialEq)]
struct Seen {
    top_of_git: Option<PathBuf>,
    /// The path of a new file in `inner`, from the top of the project.
    in_timeline: String,
    saved: Vec<String>,
}

fn look(home: &Home, inner: &Path, variables: &[(&str, PathBuf)]) -> Result<Seen> {
    let run = |mut command: Command, line: &str| {
        output_of(command.args(line.split_whitespace()).current_dir(inner).envs(variables.iter().cloned()))
    };
    let json =
        |line: &str| -> Result<Value> { Ok(serde_json::from_str(&run(home.command(["--json"]), line)?)?) };
    let saved =
        items(&json("save . --gitignore")?["manifest"]["files"]).map(|it| text(&it["path"])).collect();
    json("checkpoint")?;
    fs::write(inner.join("new"), "")?;
    json("checkpoint")?;
    Ok(Seen {
        top_of_git: run(git::command(home, inner), "rev-parse --show-toplevel").ok().map(PathBuf::from),
        in_timeline: text(&json("timeline --all")?["turns"][0]["changes"][0]["path"]),
        saved,
    })
}

fn outside_git() -> Seen {
    let saved = [".gitignore", "by-outer", "by-work"].map(String::from).into();
    Seen { top_of_git: None, in_timeline: "new".into(), saved }
}

fn in_work(home: &Home) -> Seen {
    Seen {
        top_of_git: Some(home.work()),
        in_timeline: "outer/inner/new".into(),
        saved: vec![".gitignore".into()],
    }
}

#[test]
fn a_git_directory_that_git_refuses_is_no_project() -> Result<()> {
    for names in [&[][..], &["HEAD"], &["HEAD", "refs/x"], &["objects/x", "refs/x"]] {
        let (home, inner) = nested()?;
        fs::create_dir(home.work().join("outer/.git"))?;
        for name in names {
            home.write(format!("outer/.git/{name}"), "ref: refs/heads/main\n")?;
        }
        // What is left of a repository still keeps its ignored files out of a save.
        let mut expected = outside_git();
        expected.saved.retain(|name| name != "by-outer" || !names.contains(&"HEAD"));
        assert_eq!(look(&home, &inner, &[])?, expected, "{names:?}");
    }
    Ok(())
}

#[test]
fn a_worktree_whose_repository_has_moved_keeps_its_ignore_rules() -> Result<()> {
    let (home, inner) = nested()?;
    home.write("outer/.git", "gitdir: ../gone/.git/worktrees/outer\n")?;
    assert_eq!(look(&home, &inner, &[])?.saved, [".gitignore", "by-work"]);
    Ok(())
}

#[test]
fn the_files_of_a_turn_that_wrecked_the_repository_come_back() -> Result<()> {
    for wrecked in [".git/objects", ".git/refs", ".git"] {
        let home = home()?;
        home.write("file", "kept")?;
        for line in ["init", "add file", "commit -m first"] {
            git::run(&home, &home.work(), line)?;
        }
        crate::turn(&home, "wreck", || {
            fs::remove_file(home.work().join("file"))?;
            Ok(fs::remove_dir_all(home.work().join(wrecked))?)
        })?;
        home.run("undo")?;
        assert_eq!(crate::read(&home, "file").as_deref(), Some("kept"), "{wrecked}");
    }
    Ok(())
}

#[test]
fn an_empty_git_directory_hides_no_repository_above_it() -> Result<()> {
    let (home, inner) = nested()?;
    git::run(&home, &home.work(), "init")?;
    fs::create_dir(home.work().join("outer/.git"))?;
    assert_eq!(look(&home, &inner, &[])?, in_work(&home));
    Ok(())
}

#[test]
fn no_repository_is_found_in_or_above_a_ceiling() -> Result<()> {
    // Git does not count the directory where it starts.
    for (ceiling, is_found) in
        [("work", false), ("work/outer", false), ("link", false), ("work/outer/inner", true)]
    {
        let (home, inner) = nested()?;
        git::run(&home, &home.work(), "init")?;
        std::os::unix::fs::symlink("work", home.path("link"))?;
        let seen = look(&home, &inner, &[("GIT_CEILING_DIRECTORIES", home.path(ceiling))])?;
        assert_eq!(seen, if is_found { in_work(&home) } else { outside_git() }, "{ceiling}");
    }
    Ok(())
}
