//! Finding the step that broke a command.

use std::fs;

use anyhow::Result;
use cairn_proofs::client::{Home, items};
use serde_json::Value;

use crate::{agent, assert_holds, memory::project, turns};

/// Eight turns of two steps each count up in `n`, so it is 7 after @4.1.
fn counted() -> Result<Home> {
    let home = project("echo 0 > n && printf 'node_modules\\ntarget\\n' > .gitignore")?;
    for turn in 0..8 {
        let steps = [1, 2].map(|step| format!("echo {} > n", 2 * turn + step));
        agent(&home, &[&steps[0], &steps[1]])?;
    }
    Ok(home)
}

fn bisect(home: &Home, flags: &str, line: &str) -> Result<Value> {
    let words =
        ["bisect", "--json"].into_iter().chain(flags.split_whitespace()).chain(["--", "sh", "-c", line]);
    let output = home.command(words).output()?;
    let result: Value = serde_json::from_slice(&output.stdout).map_err(|_| anyhow::anyhow!("{output:?}"))?;
    assert_eq!(output.status.success(), result["verdict"] == "found");
    Ok(result)
}

const BELOW_SEVEN: &str = "test $(cat n) -lt 7 || { echo error: too many; exit 1; }";

#[test]
fn it_names_the_step_and_changes_nothing() -> Result<()> {
    let home = counted()?;
    home.shell("mkdir -p node_modules/dep node_modules/@own target && echo x > node_modules/dep/f && ln -s ../../n node_modules/@own/n")?;
    let (state, before) = ("find . -path ./.git -prune -o -print | sort; cat n", turns(&home)?);
    let files = home.shell(state)?;
    let line = "mkdir -p target node_modules/.cache; touch target/o node_modules/.cache/o; cat node_modules/dep/f || exit 9; \
        test $(cat node_modules/@own/n) -lt 7 || { echo error: too many; exit 1; }";
    let found = bisect(&home, "", line)?;
    assert_eq!((&found["step"], items(&found["runs"]).count()), (&"@4.1".into(), 8));
    assert_holds(&found["digest"], "error: too many");
    assert_holds(&found["change"]["patch"], "+7");
    assert_eq!((home.shell(state)?, turns(&home)?), (files, before));
    assert!(!home.shell("ls $TMPDIR")?.contains("cairn-bisect"));
    Ok(())
}

#[test]
fn kept_runs_and_a_good_point_spare_runs() -> Result<()> {
    let home = counted()?;
    assert_eq!(bisect(&home, "--good 3", BELOW_SEVEN)?["steps"], 10);
    home.write("check", "test $(cat n) -lt 18")?;
    for count in 17..=20 {
        agent(&home, &[&format!("echo {count} > n")])?;
        home.command(["run", "--", "sh", "-c", "sh check"]).output()?;
    }
    let found = bisect(&home, "", "sh check")?;
    assert_eq!((&found["steps"], &found["change"]["label"]), (&1.into(), &"echo 18 > n".into()));
    Ok(())
}

#[test]
fn what_cannot_be_pinned_on_a_step_is_not() -> Result<()> {
    let home = counted()?;
    let skipping = bisect(&home, "", &format!("test $(cat n) = 6 && exit 125; {BELOW_SEVEN}"))?;
    assert_eq!(skipping["among"], serde_json::json!(["@3.2", "@4.1"]));
    assert_eq!(bisect(&home, "", "true")?["verdict"], "does_not_fail");
    let every_other = "echo >> ~/count; test $(($(wc -l < ~/count) % 2)) = 0";
    for flags in ["", "--good 1", "--good 3", "--good 4"] {
        home.shell("rm -f ~/count")?;
        assert_eq!(bisect(&home, flags, every_other)?["verdict"], "flaky", "{flags}");
    }
    assert_holds(home.refuse("bisect -- ./missing")?, "cannot run");
    Ok(())
}

#[test]
fn a_command_that_points_back_at_the_project_runs_in_place() -> Result<()> {
    let (home, line) = (counted()?, "test $(cat ~/work/n) -lt 7");
    let output = home.command(["bisect", "--", "sh", "-c", line]).output()?;
    assert_holds(String::from_utf8(output.stdout)?, "--in-place");
    agent(&home, &["echo .venv >> .gitignore && mkdir .venv && echo kept > .venv/f"])?;
    home.write("mine", "unsaved by any hook")?;
    assert_eq!(bisect(&home, "--in-place", line)?["step"], "@4.1");
    assert_eq!(home.shell("cat n .venv/f mine")?, "16\nkept\nunsaved by any hook");
    assert!(!turns(&home)?.iter().any(|turn| turn.starts_with("agent") && turn.contains("undone")));

    let stopping = "test $(cat n) = 16 && exit 1; kill -TERM $PPID; sleep 5; echo late > n";
    assert!(!home.command(["bisect", "--in-place", "--", "sh", "-c", stopping]).output()?.status.success());
    assert_eq!(fs::read_to_string(home.work().join("n"))?, "16\n");
    Ok(())
}
