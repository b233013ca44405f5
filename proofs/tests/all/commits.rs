//! From turns to git commits.

use std::collections::BTreeSet;

use anyhow::Result;
use cairn_proofs::client::{Event, Home, items, text};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    assert_holds,
    memory::{exchange, project},
    sample,
};

pub fn flat(home: &Home, line: &str) -> Result<String> {
    Ok(home.shell(line)?.replace('\n', " "))
}

#[test]
fn only_the_agents_work_is_committed_and_the_persons_stays_as_it_is() -> Result<()> {
    let home = project("seq 3 > f && echo gone > gone && echo .env > .gitignore")?;
    home.shell("echo staged >> f && echo mine > mine && git add f mine && echo unstaged >> mine")?;
    exchange(&home, "Add a line", &["echo agent >> f", "echo secret > .env", "rm gone", "ln -s f link"], "")?;
    exchange(&home, "Go wrong", &["echo wrong >> f", "echo wrong > wrong"], "")?;
    home.run("undo")?;
    home.hook("one", Event::Prompt("Add a script"))?;
    home.run_as_agent("printf '\\0\\1' > run && chmod +x run")?;
    home.shell("git stash -qu")?;
    home.run("checkpoint")?;
    home.shell("git stash pop -q --index")?;
    let files = "ls -A; cat f mine";
    let before = home.shell(files)?;
    home.run("commit --each")?;
    assert_eq!(flat(&home, "git log --format=%s")?, "Add a script Add a line first");
    assert_eq!(
        flat(&home, "git ls-tree --format='%(objectmode) %(path)' HEAD")?,
        "100644 .gitignore 100644 f 120000 link 100755 run"
    );
    assert_eq!(flat(&home, "git show HEAD:f :f :mine")?, "1 2 3 agent 1 2 3 staged agent mine");
    assert_eq!((flat(&home, "git status --short")?, home.shell(files)?), ("M  f AM mine".into(), before));
    assert_holds(home.refuse("commit")?, "no agent's turn is left");
    assert!(!home.shell("ls .git")?.contains("cairn"));
    Ok(())
}

#[test]
fn a_turn_that_needs_another_says_which() -> Result<()> {
    let home = project("seq 3 > f")?;
    exchange(&home, "A", &["echo a > g"], "")?;
    home.shell("echo mine > f")?;
    exchange(&home, "B", &["echo b >> g"], "")?;
    exchange(&home, "C", &["echo c > f"], "")?;
    assert_holds(
        home.refuse("commit 3")?,
        "@3 builds on @1 in \"g\", which is not committed. To commit that too: cairn commit 1 3",
    );
    assert_holds(
        home.refuse("commit")?,
        "@4 builds on your @2 in \"f\", which is not committed. To commit that too: cairn commit 2 1..",
    );
    home.run("commit 2 1..")?;
    assert_eq!(flat(&home, "git status --short; git log -1 --format=%B")?, "A  - A - B - C");
    Ok(())
}

#[test]
fn the_persons_hooks_and_filters_apply_and_a_refusal_changes_nothing() -> Result<()> {
    let home = project("printf 'a\\r\\nb\\r\\n' > f && echo 'f text eol=crlf' > .gitattributes")?;
    exchange(&home, "A", &["printf 'c\\r\\n' >> f"], "")?;
    home.shell("mkdir -p .git/hooks && echo 'echo refused; test -e ../allowed' > .git/hooks/pre-commit && chmod +x .git/hooks/*")?;
    assert_holds(home.refuse("commit")?, "refused");
    assert_eq!(flat(&home, "git log --format=%s; git status --short; touch ../allowed")?, "first  M f");
    home.run("commit -m mine")?;
    assert_eq!(flat(&home, "git status --short; git log -1 --format=%s; git show HEAD:f")?, "mine a b c");
    Ok(())
}

#[test]
fn the_rest_of_a_turn_is_committed_after_the_person_has_committed_some() -> Result<()> {
    let home = project("seq 9 > f")?;
    exchange(&home, "A", &["(echo top; seq 9; echo end) > f"], "")?;
    home.shell("cp f ../all && (seq 9; echo end) > f && git commit -qam some && cp ../all f")?;
    home.run("commit")?;
    assert_eq!(flat(&home, "git status --short; git show --format=%s --numstat")?, "A  1\t0\tf");
    Ok(())
}

#[test]
fn lines_that_were_taken_back_stay_out() -> Result<()> {
    for lines in ["2", "3", "4", "2-3", "6", "7"] {
        let home = project("seq 6 > f")?;
        exchange(&home, "A", &["printf '%s\\n' 1 A B C 5 x y 6 > f"], "")?;
        home.run(&format!("undo 1 --path f:{lines}"))?;
        home.run("commit")?;
        assert_eq!(home.shell("git status --short")?, "", "{lines}");
    }
    Ok(())
}

#[test]
fn what_an_agent_does_to_the_index_and_the_stash_brings_nothing_in() -> Result<()> {
    let home = project("seq 6 > f")?;
    home.shell("echo mine >> f && git stash -q")?;
    exchange(&home, "A", &["git stash pop -q"], "")?;
    home.shell("echo mine > m")?;
    home.run("checkpoint")?;
    home.shell("git stash -qu -- m")?;
    exchange(&home, "B", &["git stash pop -q", "echo new > n; git add -N n"], "")?;
    let output = home.command(["commit"]).output()?;
    // No checkpoint saw the first stash being written.
    assert_holds(String::from_utf8(output.stderr)?, "the change to f in @1 may be yours");
    assert_eq!(home.shell("git status --short")?, "?? m");
    Ok(())
}

#[test]
fn a_note_gives_each_turns_lines_and_no_prompt() -> Result<()> {
    let home = project("seq 2 > 'a b'")?;
    exchange(&home, "private one", &["printf 'x\\ny\\n' >> 'a b'"], "Done.")?;
    exchange(&home, "private two", &["echo z >> 'a b'"], "Done.")?;
    let commit = text(&home.json("commit --notes -m work")?["commits"][0]["commit"]);
    let note = home.shell("git notes --ref ai show")?;
    let (lines, metadata) = note.split_once("\n---\n").unwrap();
    let metadata: Value = serde_json::from_str(metadata)?;
    // The first 14 digits of the SHA-256 of `claude:one`.
    let session = "s_61e4272d3f95fa";
    let ranges = lines
        .lines()
        .skip(1)
        .filter_map(|line| Some(line.strip_prefix(&format!("  {session}::t_"))?.split_at(14).1));
    assert_eq!((lines.lines().next(), BTreeSet::from_iter(ranges)), (Some("\"a b\""), [" 3-4", " 5"].into()));
    assert_eq!(
        metadata["sessions"][session]["agent_id"],
        json!({ "tool": "claude", "id": "one", "model": "mock-1" })
    );
    assert_eq!(metadata["base_commit_sha"], commit);
    assert!(!note.contains("private"));
    Ok(())
}

/// Three files, whose lines are often alike. The person only adds lines, which say so, and no agent changes those.
pub struct Generated {
    pub home: Home,
    pub random: Rng,
    written: usize,
}

impl Generated {
    fn edit(&mut self, author: &str) -> Result<()> {
        let name = format!("f{}", self.random.u8(..3));
        let old = crate::read(&self.home, &name).unwrap_or_default();
        let mut lines = Vec::from_iter(old.lines().map(String::from));
        for _ in 0..self.random.usize(1..3) {
            let at = self.random.usize(..=lines.len());
            let removable =
                lines[at..].iter().take_while(|line| author == "agent" && line.starts_with(['a', 'o']));
            let removed = removable.count().min(self.random.usize(..3));
            self.written += 1;
            let mut new = vec![format!("{author} {}", self.written)];
            if author == "agent" && self.random.bool() {
                new.extend(["}".into(), format!("agent {} again", self.written)]);
            }
            lines.splice(at..at + removed, new);
        }
        self.home.write(name, lines.join("\n") + "\n")
    }
}

/// Eight turns, some of them undone, with the person's edits between them.
pub fn generate(seed: u64) -> Result<Generated> {
    let home = project("for f in f0 f1 f2; do seq 12 | sed 's/^/old /' > $f; done")?;
    let mut project = Generated { home, random: Rng::with_seed(seed), written: 0 };
    for _ in 0..8 {
        let choice = project.random.u8(..8);
        if choice < 2 {
            project.edit("person")?;
        }
        project.home.hook("one", Event::Prompt("edit"))?;
        project.edit("agent")?;
        [Event::Shell, Event::Stop].into_iter().try_for_each(|event| project.home.hook("one", event))?;
        if choice == 2 {
            project.home.run("undo")?;
        }
    }
    Ok(project)
}

#[test]
fn any_grouping_of_all_turns_gives_the_files_less_the_persons_edits() -> Result<()> {
    for seed in 0..sample(32) {
        let Generated { home, mut random, .. } = generate(seed)?;
        let expected = home.shell("cat f0 f1 f2 | grep -v person")?;
        let listed = home.json("timeline --all")?;
        let is_open = |turn: &&Value| turn["kind"] == "agent" && turn["undone"] == false;
        let mut open =
            Vec::from_iter(items(&listed["turns"]).filter(is_open).map(|turn| turn["turn"].to_string()));
        for _ in 0..200 {
            if open.is_empty() {
                break;
            }
            random.shuffle(&mut open);
            let count = random.usize(1..=open.len().min(3));
            let each = if random.bool() { "--each" } else { "" };
            match home.run(&format!("commit {} {each}", open[..count].join(" "))) {
                Ok(_) => drop(open.drain(..count)),
                Err(refusal) => assert_holds(format!("seed {seed}: {refusal}"), "builds on @"),
            }
        }
        assert_eq!(home.shell("git show HEAD:f0 HEAD:f1 HEAD:f2")?, expected, "seed {seed}");
        assert_eq!(home.shell("git diff --cached")?, "", "seed {seed}");
    }
    Ok(())
}
