//! Who wrote each line, through all that can happen to it.

use anyhow::Result;
use cairn_proofs::client::{Event, Home, items, text};
use serde_json::json;

use crate::{
    assert_holds,
    brief::{all_lines, reply},
    memory::{exchange, outlive},
    project,
};

const BLOCK: &str = "def price_of(basket):\n    return sum(item.price for item in basket)\n";

/// For each line: its agent's prompt, `you`, or the summary of its commit.
fn authors(home: &Home, file: &str) -> Result<String> {
    let (blamed, mut authors) = (home.json(&format!("blame {file}"))?, Vec::new());
    for lines in items(&blamed["lines"]) {
        let turn = items(&blamed["turns"]).find(|turn| turn["turn"] == lines["turn"]);
        let commit = items(&blamed["commits"]).find(|commit| commit["commit"] == lines["commit"]);
        let author = match (turn, commit) {
            (Some(turn), _) if turn["kind"] == "agent" => text(&turn["label"]),
            (Some(_), _) => "you".into(),
            (None, Some(commit)) => text(&commit["summary"]),
            (None, None) => "?".into(),
        };
        authors.extend(items(&lines["text"]).map(|_| author.clone()));
    }
    Ok(authors.join(" "))
}

/// `f` has a line of the first commit, one of the person's, and one of each of two turns. Nothing is committed.
fn written() -> Result<Home> {
    let home = project("", "echo 'old = 0' > f && git checkout -qb main")?;
    home.shell("git branch base && echo 'mine = 1' >> f")?;
    exchange(&home, "A", &["echo unrelated > g", "echo 'a = f(2, 3)' >> f"], "Because of A.")?;
    exchange(&home, "B", &["echo 'b = 4' >> f"], "")?;
    Ok(home)
}

const WRITTEN: &str = "first you A B";

#[test]
fn a_line_keeps_its_author_whoever_has_git_take_it_away_and_back() -> Result<()> {
    let commit = "git add -A && git commit -qm work";
    let histories: [&[&str]; 8] = [
        &[commit, "git commit -q --amend -m other", "git reset -q --soft base && git commit -qm squashed"],
        &["git stash -q", "echo x >> g", "git stash pop -q"],
        &[commit, "git switch -q base", "git switch -q main"],
        &[commit, "git switch -q base", "git merge -q --squash main && git commit -qm squashed"],
        &[commit, "git switch -q base", "git commit -q --allow-empty -m x && git cherry-pick main"],
        &[commit, "git reset -q --hard base", "git reset -q --hard ORIG_HEAD"],
        &[commit, "rm f", "git restore f"],
        &["git mv f moved", "mv moved f"],
    ];
    for (history, is_agent) in histories.iter().flat_map(|history| [(history, false), (history, true)]) {
        let home = written()?;
        for line in *history {
            if is_agent {
                exchange(&home, "git", &[line], "")?;
            } else {
                home.shell(line)?;
                exchange(&home, "look", &[], "")?;
            }
        }
        assert_eq!(authors(&home, "f")?, WRITTEN, "{history:?}, by an agent: {is_agent}");
    }
    Ok(())
}

/// Where many lines are alike, a diff to the old version and one back pair them differently.
#[test]
fn a_version_that_returns_has_the_authors_that_it_had() -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut line = || format!("license = {}\n", random.u8(..4));
    let mut lines = Vec::from_iter((0..60).map(|_| line()));
    let home = project("", &format!("printf '{}' > f && git checkout -qb main", lines.concat()))?;
    home.shell("git branch base")?;
    for (turn, prompt) in ["A", "B", "C", "D"].into_iter().enumerate() {
        lines.iter_mut().skip(turn).step_by(4).for_each(|own| *own = line());
        exchange(&home, prompt, &[&format!("printf '{}' > f && git commit -qam it", lines.concat())], "")?;
    }
    let written = authors(&home, "f")?;
    for branch in ["base", "main"] {
        exchange(&home, "git", &[&format!("git switch -q {branch}")], "")?;
    }
    assert_eq!(authors(&home, "f")?, written);
    Ok(())
}

#[test]
fn what_git_brings_is_gits_and_what_is_written_with_a_commit_is_not() -> Result<()> {
    let upstream = "git worktree add -q ../other base && cd ../other && (echo theirs; cat f) > t && mv t f && git commit -qam up";
    for bringing in [
        "git rebase -q base",
        "git merge -q --no-edit base",
        "git merge -q --no-commit base",
        "git cherry-pick base",
    ] {
        for is_agent in [false, true] {
            let home = project("", "printf 'a\\nb\\nc\\n' > f && git checkout -qb main")?;
            home.shell(&format!("git branch base && {upstream}"))?;
            exchange(&home, "A", &["echo own >> f && git commit -qam own"], "")?;
            if is_agent {
                exchange(&home, "git", &[bringing], "")?;
            } else {
                home.shell(bringing)?;
            }
            assert_eq!(authors(&home, "f")?, "up first first first A", "{bringing}, by an agent: {is_agent}");
        }
    }
    for bringing in [
        "git merge -q --squash base && git commit -qm up",
        "git cherry-pick -n base && git commit -qm up",
        "git config core.logAllRefUpdates false && rm -r .git/logs && git merge -q base; ./check || true",
    ] {
        let home = project("", "printf 'a\\nb\\nc\\n' > f && git checkout -qb main")?;
        home.shell(&format!("git branch base && {upstream} && git config blame.ignoreRevsFile missing"))?;
        exchange(&home, "git", &[bringing], "")?;
        assert_eq!(authors(&home, "f")?, "up first first first", "{bringing}");
    }
    let home = written()?;
    home.shell("git switch -qc x && echo 'mine = 5' >> f && git commit -qam mine && git switch -q main && git merge -q x")?;
    assert_eq!(authors(&home, "f")?, format!("{WRITTEN} you"));
    Ok(())
}

#[test]
fn lines_are_followed_through_undo_renames_moves_a_formatter_and_expiry() -> Result<()> {
    let home = written()?;
    home.write("../block", BLOCK)?;
    exchange(&home, "C", &["cat ../block >> f"], "")?;
    home.run("undo")?;
    home.hook("two", Event::Prompt("between"))?;
    assert_eq!(authors(&home, "f")?, WRITTEN);
    home.run("redo")?;
    exchange(&home, "move", &["tail -n 2 f >> g", "sed -i 5,6d f"], "")?;
    exchange(&home, "rename", &["git mv f h"], "")?;
    exchange(&home, "format", &[r"sed -i 's/ = /=/; s/(2, 3)/(\n  2,\n  3,\n)/' h"], "")?;
    let expected = ["first you A A A A B", "A C C"];
    assert_eq!([authors(&home, "h")?, authors(&home, "g")?], expected);
    let listed = home.json("timeline h")?;
    let labels = Vec::from_iter(
        items(&listed["turns"]).filter(|turn| turn["kind"] == "agent").map(|turn| text(&turn["label"])),
    );
    assert_eq!(labels, ["format", "rename", "move", "C", "B", "A"]);

    outlive(&home, &["checkpoint_turn_ttl"])?;
    assert_eq!([authors(&home, "h")?, authors(&home, "g")?], expected);
    assert_holds(home.run("blame h:3")?, "> Because of A.");
    home.shell("sed -i 1d g")?;
    exchange(&home, "D", &["echo d >> g"], "")?;
    assert_eq!(authors(&home, "g")?, "C C D");
    outlive(&home, &["conversation_ttl"])?;
    assert_eq!(items(&home.json("blame g")?["turns"]).count(), 2);
    Ok(())
}

#[test]
fn an_older_line_has_the_commit_that_is_in_the_history_now() -> Result<()> {
    let home = written()?;
    home.shell("git commit -qam work")?;
    assert_eq!(authors(&home, "f")?, WRITTEN);
    home.shell(
        "git reset -q --soft base && git commit -q --amend -m rewritten && git commit -qm more --allow-empty",
    )?;
    assert_eq!(authors(&home, "f")?, "rewritten you A B");
    Ok(())
}

#[test]
fn a_line_that_an_agent_writes_anew_is_its_own() -> Result<()> {
    let home = written()?;
    exchange(&home, "remove", &["sed -i 3d f"], "")?;
    exchange(&home, "again", &["sed -i '3i a = f(2, 3)' f && echo more >> f"], "Shall I add the rest?")?;
    exchange(
        &home,
        "yes",
        &["git diff > ../patch; git apply -R ../patch; sed -i s/more/rest/ ../patch; git apply ../patch"],
        "",
    )?;
    assert_eq!(authors(&home, "f")?, "first you again B yes ← Shall I add the rest?");
    assert_holds(home.run("blame f:5")?, "It answers @6:\n> Shall I add the rest?");
    Ok(())
}

#[test]
fn turns_that_run_at_once_keep_their_own_lines_also_when_stored_midway() -> Result<()> {
    let (home, mut expected) = (project("", "touch f")?, Vec::new());
    for round in 0..10 {
        for name in ["x", "y"] {
            home.hook(name, Event::Prompt(&format!("{name}{round}")))?;
        }
        for (number, name) in ["y", "x", "y", "y"].into_iter().enumerate() {
            let line = format!("echo line {round} {number} >> f");
            home.hook(name, Event::Before(&line))?;
            home.shell(&line)?;
            home.hook(name, Event::After(&line))?;
            expected.push(format!("{name}{round}"));
            if round >= 7 {
                assert_eq!(authors(&home, "f")?, expected.join(" "));
            }
        }
    }
    Ok(())
}

#[test]
fn one_line_comes_with_its_reason_however_it_is_asked_for() -> Result<()> {
    let home = written()?;
    home.shell("ln -s f link && echo x > 'odd:2'")?;
    for spelling in ["f:3", "./f:3-3", "f:3,3", "f:3:14:", "f#L3", "link:3"] {
        let blamed = home.json(&format!("blame {spelling}"))?;
        let reason = [&blamed["prompt"], &blamed["reply"], &blamed["step"]["step"]];
        assert_eq!(reason.map(text), ["A", "Because of A.", "@3.2"], "{spelling}");
    }
    assert_eq!(
        [authors(&home, "odd:2")?, authors(&home, "f:2-99")?, authors(&home, "f:3-")?],
        ["you", "you A B", "A B"]
    );
    home.shell("echo secret > .gitignore && echo x > secret && printf '\\0\\1' > binary")?;
    for (spelling, why) in [
        ("f:5", "ends with line 4"),
        ("f:0", "count from 1"),
        ("f:3-2", "ascends"),
        ("missing:3", "missing"),
        ("secret", "git ignores it"),
        ("binary", "not text"),
        (".", "no file"),
    ] {
        assert_holds(home.refuse(&format!("blame {spelling}"))?, why);
    }

    let mut client = home.serve(&["--brief"])?;
    let told = reply(&mut client, "timeline_blame", json!({ "path": "f:3" }))?;
    assert!(told.starts_with("3  @3  claude") && told.contains("> Because of A."), "{told}");
    assert!(!reply(&mut client, "timeline_blame", json!({ "path": "f" }))?.contains("mine"));
    exchange(&home, "odd", &["seq 1 2 3999 > long"], "")?;
    exchange(&home, "even", &["seq 4000 > long"], "")?;
    assert_eq!(all_lines(&mut client, "timeline_blame", json!({ "path": "long" }))?.len(), 4000);
    Ok(())
}
