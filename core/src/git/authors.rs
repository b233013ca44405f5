//! Asking git where some text has come from.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use jiff::Timestamp;
use serde::Serialize;

use super::{GitError, GitHead, Plumbing, Result, checkout::commit};
use crate::engine::path::{RelPath, unspell};

/// With more ranges of lines, git is asked for one that has them all.
const BLAMED_RANGES: usize = 1000;

#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Commit {
    pub commit: String,
    pub author: String,
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    pub summary: String,
}

struct Move {
    to: String,
    second: i64,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    /// Its commit has changes that were made here, and are in no earlier one.
    Commit,
    /// The same, beside what it merges.
    Merge,
    /// A step of a rebase, after its start.
    Replay,
    Other,
}

impl Action {
    /// A message is such as `commit (amend): Fix it` or `pull --rebase (pick): Fix it`.
    fn of(message: &str) -> Self {
        match message.split_once(": ").unwrap_or((message, "")) {
            ("commit (merge)", _) => Self::Merge,
            (command, _) if command.starts_with("commit") || command == "am" => Self::Commit,
            (_, rest) if rest.starts_with("Merge made") => Self::Merge,
            (command, _) if command.ends_with(')') && !command.ends_with("(start)") => Self::Replay,
            _ => Self::Other,
        }
    }
}

/// The reflog of HEAD, oldest first.
#[derive(Default)]
pub struct HeadLog(Vec<Move>);

impl HeadLog {
    /// The moves that led from one commit to another, at `since` or as soon after it as any did.
    fn between(&self, [from, to]: [Option<&String>; 2], since: i64) -> Option<&[Move]> {
        let (mut start, mut last) = (from.is_none().then_some(0), None);
        for (at, step) in self.0.iter().enumerate() {
            if Some(&step.to) == from {
                // HEAD may pass its first commit again on its way.
                start = start.filter(|start| self.0[*start].second >= since).or(Some(at + 1));
            } else if Some(&step.to) == to
                && let Some(start) = start.take()
            {
                last = Some(&self.0[start..=at]);
                if step.second >= since {
                    break;
                }
            }
        }
        last
    }

    /// The commits whose lines git may have put in the files while HEAD moved, from the second `since` on.
    pub fn brought(&self, [before, after]: [&GitHead; 2], since: i64) -> Vec<String> {
        let Some(moves) = self.between([before.commit.as_ref(), after.commit.as_ref()], since) else {
            return after.commit.iter().cloned().collect();
        };
        let authored = BTreeSet::from_iter(
            moves.iter().filter(|step| step.action == Action::Commit).map(|step| &step.to),
        );
        if authored.is_empty() && moves.iter().all(|step| step.action != Action::Merge) {
            return after.commit.iter().cloned().collect();
        }
        let brought = |step: &Move| match step.action {
            Action::Merge => Some(format!("{}^2", step.to)),
            Action::Other if !authored.contains(&step.to) => Some(step.to.clone()),
            Action::Commit | Action::Replay | Action::Other => None,
        };
        moves.iter().rev().filter_map(brought).collect()
    }
}

impl Plumbing {
    pub async fn head_log(&self) -> Result<HeadLog> {
        let arguments = ["log", "--walk-reflogs", "--date=unix", "--format=%H %gd %gs", "HEAD", "--"];
        let step = |line: &Vec<u8>| {
            let line = String::from_utf8_lossy(line);
            let (to, rest) = line.split_once(" HEAD@{")?;
            let (second, message) = rest.split_once("} ")?;
            Some(Move { to: to.into(), second: second.parse().ok()?, action: Action::of(message) })
        };
        Ok(HeadLog(self.lines(&arguments, Vec::new()).await?.iter().rev().filter_map(step).collect()))
    }

    /// What each commit has at each path, if that is a file.
    pub async fn files(&self, wanted: &[(&str, &RelPath)]) -> Result<Vec<Option<Bytes>>> {
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        let name = |(commit, path): &(&str, &RelPath)| match path.as_bytes() {
            // No line can name it.
            name if name.contains(&b'\n') => b"-\n".into(),
            _ => unspell(&format!("{commit}:{path}\n")),
        };
        let mut rest = self.run(&["cat-file", "--batch"], wanted.iter().flat_map(name).collect()).await?;
        // Each answer is a line with the object, its kind and its size, and then the content and a newline.
        let mut next = || {
            let header = rest.split_to(memchr::memchr(b'\n', &rest)? + 1);
            let mut words = str::from_utf8(&header).ok()?.trim_end().rsplit(' ');
            let size = words.next()?.parse::<usize>().ok().filter(|size| *size < rest.len())?;
            let content = rest.split_to(size + 1).slice(..size);
            (words.next()? == "blob").then_some(content)
        };
        Ok(wanted.iter().map(|_| next()).collect())
    }

    pub async fn is_in_history(&self, commit: &str) -> bool {
        self.checkout.logs_descent_from(&self.cx, commit).await.unwrap_or(false)
            || self.run(&["merge-base", "--is-ancestor", commit, "HEAD"], Vec::new()).await.is_ok()
    }

    /// The commit that wrote each of these lines of a file, counted from 0, as the commit `at` has it.
    pub async fn blame(
        &self,
        at: &str,
        path: &RelPath,
        lines: &BTreeSet<usize>,
    ) -> Result<BTreeMap<usize, Commit>> {
        let (lines, path) = (Vec::from_iter(lines.iter().map(|line| line + 1)), path.to_string());
        let mut runs = Vec::from_iter(lines.chunk_by(|a, b| a + 1 == *b));
        if runs.len() > BLAMED_RANGES {
            runs = Vec::from([&lines[..]]);
        }
        let ranges = Vec::from_iter(runs.iter().map(|run| format!("-L{},{}", run[0], run[run.len() - 1])));
        let words =
            ["blame", "--incremental", "--no-textconv"].into_iter().chain(ranges.iter().map(String::as_str));
        let mut words = Vec::from_iter(words.chain([at, "--", &path]));
        let mut output = self.run(&words, Vec::new()).await;
        // The person's settings may name a file of commits to ignore, which this repository lacks.
        if let Err(GitError::Failed(_)) = output {
            words.insert(1, "--no-ignore-revs-file");
            output = self.run(&words, Vec::new()).await;
        }
        Ok(parse_blame(&String::from_utf8_lossy(&output?)))
    }
}

/// An entry is a commit, its line there and here, and a count. The first of each commit goes on with its details.
fn parse_blame(output: &str) -> BTreeMap<usize, Commit> {
    let (mut commits, mut entries) = (BTreeMap::<&str, Commit>::new(), Vec::new());
    for (key, value) in output.lines().filter_map(|line| line.split_once(' ')) {
        if commit(key.as_bytes()).is_some() {
            if let [_, line @ (1..), count] =
                Vec::from_iter(value.split(' ').flat_map(str::parse::<usize>))[..]
            {
                commits.entry(key).or_default().commit = key.into();
                entries.push((key, line - 1..line - 1 + count));
            }
        } else if let Some(commit) = entries.last().and_then(|(key, _)| commits.get_mut(key)) {
            match key {
                "author" => commit.author = value.into(),
                "author-time" => {
                    commit.at =
                        value.parse().ok().and_then(|it| Timestamp::from_second(it).ok()).unwrap_or_default()
                }
                "summary" => commit.summary = value.into(),
                _ => {}
            }
        }
    }
    let commits = &commits;
    entries.into_iter().flat_map(|(key, lines)| lines.map(move |line| (line, commits[key].clone()))).collect()
}
