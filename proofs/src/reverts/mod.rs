//! Two conversations and a person edit one project. Their turns are then undone in any order, with real git as the
//! oracle.

mod edits;

use std::{collections::BTreeMap, fmt, fs, ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use self::edits::Editor;
use crate::{
    client::{Event, Home, items, text},
    repositories::{contents, git},
};

#[derive(Default)]
pub struct Tally {
    /// Undos that both found clean, with the same result.
    pub agreed: usize,
    pub conflicts: usize,
    /// Such as a file that comes back into a directory which has been renamed since.
    pub clean_only_for_cairn: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { agreed, conflicts, clean_only_for_cairn } = self;
        write!(
            f,
            "{agreed} undos gave what git gave, {conflicts} conflicted in both, and {clean_only_for_cairn} only in git"
        )
    }
}

pub fn run(cairn: &Path, seeds: Range<u64>) -> Result<Tally> {
    let mut tally = Tally::default();
    for seed in seeds {
        let home = Home::new(cairn)?;
        History::make(&home, seed)
            .and_then(|history| history.undo_all(&mut tally))
            .with_context(|| format!("seed {seed}"))?;
    }
    Ok(tally)
}

/// Git's names for the project before and after some steps in a row.
type Stretch = [String; 2];

struct History<'a> {
    home: &'a Home,
    editor: Editor,
    /// As git last saw the project.
    tree: String,
    /// What each prompt led to. The person's edits are listed in their order, under the empty prompt.
    stretches: BTreeMap<String, Vec<Stretch>>,
    /// Whose change was the last.
    last: String,
}

impl<'a> History<'a> {
    fn git(&self, line: &str) -> Result<String> {
        git::run(self.home, &self.home.path("oracle"), line)
    }

    fn present_tree(&self) -> Result<String> {
        let shadow = |line| {
            git::run(self.home, &self.home.work(), &format!("--git-dir=../shadow --work-tree=. {line}"))
        };
        shadow("add -A")?;
        shadow("write-tree")
    }

    fn note_change(&mut self, prompt: &str) -> Result<()> {
        let after = self.present_tree()?;
        let before = std::mem::replace(&mut self.tree, after.clone());
        if before != after {
            let stretches = self.stretches.entry(prompt.into()).or_default();
            let continued = stretches.pop_if(|_| !prompt.is_empty() && self.last == prompt);
            stretches.push([continued.map_or(before, |[start, _]| start), after]);
            self.last = prompt.into();
        }
        Ok(())
    }

    fn make(home: &'a Home, seed: u64) -> Result<Self> {
        git::run(home, &home.path(""), "init -q --bare shadow")?;
        git::run(home, &home.path(""), "init -q oracle")?;
        fs::write(home.path("oracle/.git/objects/info/alternates"), "../../../shadow/objects\n")?;
        let (tree, stretches, last) = Default::default();
        let mut history = Self { home, editor: Editor::new(seed, home.work()), tree, stretches, last };
        (0..8).try_for_each(|_| history.editor.create().map(drop))?;
        history.tree = history.present_tree()?;
        home.run("checkpoint")?;
        let mut prompts = [None, None];
        for number in 0..24 {
            let who = history.editor.random.usize(..2);
            history.act(["one", "two"][who], &mut prompts[who], number)?;
        }
        Ok(history)
    }

    /// `prompt` is that of the conversation's open turn.
    fn act(&mut self, conversation: &str, prompt: &mut Option<String>, number: usize) -> Result<()> {
        let home = self.home;
        match (prompt.clone(), self.editor.random.u8(..10)) {
            // A turn that was interrupted reports no end.
            (None, _) | (_, 0) => {
                if self.editor.random.bool() {
                    self.editor.edit()?;
                    self.note_change("")?;
                }
                home.hook(conversation, Event::Prompt(prompt.insert(format!("prompt {number}"))))
            }
            (_, 1 | 2) => prompt.take().map_or(Ok(()), |_| home.hook(conversation, Event::Stop)),
            (Some(prompt), kind) => {
                home.hook(conversation, Event::BEFORE_SHELL)?;
                self.editor.edit()?;
                if kind >= 6 {
                    self.editor.edit()?;
                }
                home.hook(conversation, Event::Shell)?;
                self.note_change(&prompt)
            }
        }
    }

    fn undo_all(mut self, tally: &mut Tally) -> Result<()> {
        let (listed, mut turns) = (self.home.json("timeline --all")?, Vec::new());
        for turn in items(&listed["turns"]) {
            let stretches = self
                .stretches
                .get_mut(&text(&turn["label"]))
                .context("a turn that changed nothing is listed")?;
            let own = if turn["kind"] == "outside" {
                Vec::from_iter(stretches.pop())
            } else {
                std::mem::take(stretches)
            };
            ensure!(turn["gaps"].is_null() && !own.is_empty(), "{turn} is not as it happened");
            turns.push((turn["turn"].clone(), own));
        }
        for stretches in self.stretches.values().filter(|stretches| !stretches.is_empty()) {
            // The steps of a turn may cancel out.
            ensure!(stretches.len() > 1 || stretches[0][0] == stretches[0][1], "the timeline lacks a turn");
        }
        self.editor.random.shuffle(&mut turns);
        for (number, stretches) in turns {
            if self.editor.random.u8(..4) == 0 {
                self.editor.edit()?;
            }
            self.undo(&number, &stretches, tally).with_context(|| format!("undo {number}"))?;
        }
        self.home.run("verify").map(drop)
    }

    fn undo(&mut self, turn: &Value, stretches: &[Stretch], tally: &mut Tally) -> Result<()> {
        let (home, before, expected) = (self.home, contents(&self.home.work())?, self.revert(stretches)?);
        let output = home.command(["undo", "--json", &turn.to_string()]).output()?;
        let result: Value = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
        let after = contents(&home.work())?;
        if result["status"] == "conflict" {
            ensure!(expected.is_none(), "git reverts it cleanly, and cairn says {result}");
            ensure!(output.status.code() == Some(1) && after == before, "a conflict has changed something");
            tally.conflicts += 1;
            return Ok(());
        }
        ensure!(output.status.success(), "{output:?}");
        match expected {
            Some(expected) => {
                let actual = self.present_tree()?;
                ensure!(
                    actual == expected,
                    "from git's result to cairn's:\n{}",
                    self.git(&format!("diff {expected} {actual}"))?
                );
                tally.agreed += 1;
            }
            None => tally.clean_only_for_cairn += 1,
        }
        home.run("redo")?;
        ensure!(contents(&home.work())? == before, "redo does not return to the byte");
        if self.editor.random.u8(..4) > 0 {
            home.run(&format!("undo {turn}"))?;
            ensure!(contents(&home.work())? == after, "the same undo gives something else");
        }
        Ok(())
    }

    /// The tree that `git revert` gives, unless it conflicts.
    fn revert(&self, stretches: &[Stretch]) -> Result<Option<String>> {
        let commit = |tree: &str, parent: &str| self.git(&format!("commit-tree -m commit {parent} {tree}"));
        self.git(&format!("reset -q --hard {}", commit(&self.present_tree()?, "")?))?;
        self.git("clean -qfd")?;
        for [before, after] in stretches.iter().rev() {
            let reverted = commit(after, &format!("-p {}", commit(before, "")?))?;
            if self.git(&format!("revert --no-commit {reverted}")).is_err() {
                return self.git("revert --quit").map(|_| None);
            }
            self.git("commit -q --allow-empty -m revert")?;
        }
        self.git("write-tree").map(Some)
    }
}
