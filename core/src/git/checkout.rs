//! What a work tree has checked out.

use alloc::string::String;

use serde::{Deserialize, Serialize};

use super::{
    directories,
    files::{exists, inspect, read, unless_absent},
    pointer,
};
use crate::{
    engine::{
        effect::{IoResult, Stamp, ask},
        grants::anywhere,
        limits::{KIB, MIB},
        path::{RelPath, spell},
        task::Context,
    },
    store::pages::read_cached,
};

/// Its end, with some dozens of commits.
const REFLOG_BYTES: usize = 8 * KIB;
const WHOLE_REFLOG_BYTES: usize = 4 * MIB;
pub(super) const PACKED_REFS_BYTES: usize = 256 * MIB;

/// All are `None` outside git.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitHead {
    /// `None` if HEAD is detached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// `None` before the first commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The branch that the last checkout left, if that changed no commit, as `git switch -c` does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
    /// The commit whose changes a merge, cherry-pick or rebase has put in the files, and has not committed yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incoming: Option<String>,
}

impl GitHead {
    /// Whether getting there took a checkout that may have changed files, as making a branch or losing `.git` does not.
    pub fn is_switch_to(&self, later: &Self) -> bool {
        self.branch != later.branch
            && self.commit != later.commit
            && self.commit.is_some()
            && *later != Self::default()
            && (later.forked_from.is_none() || later.forked_from != self.branch)
    }

    pub fn has_moved_to(&self, later: &Self) -> bool {
        (&self.branch, &self.commit) != (&later.branch, &later.commit)
    }

    pub fn describe(&self) -> String {
        let commit = self.commit.as_deref().map(|commit| &commit[..commit.floor_char_boundary(7)]);
        match (&self.branch, commit) {
            (Some(branch), Some(commit)) => alloc::format!("{branch} ({commit})"),
            (branch, commit) => branch.as_deref().or(commit).unwrap_or("no commit").into(),
        }
    }
}

/// Git's two directories for a work tree.
#[derive(Clone, Debug)]
pub struct Checkout {
    /// It has `HEAD` and the index.
    pub(super) own: RelPath,
    /// It has the configuration and `info/exclude`. All the worktrees of a repository share it.
    pub(super) common: RelPath,
}

impl Checkout {
    /// `None` unless `top` is that of a work tree.
    pub async fn at(cx: &Context, top: &RelPath) -> IoResult<Option<Self>> {
        let Some(git) = inspect(cx, &top.child(".git")).await? else { return Ok(None) };
        let checkout = directories(cx, top, &git).await?;
        Ok(checkout.is_whole(cx).await?.then_some(checkout))
    }

    /// Whether git would take it for a repository.
    pub(super) async fn is_whole(&self, cx: &Context) -> IoResult<bool> {
        let parts = [self.own.child("HEAD"), self.common.child("objects"), self.common.child("refs")];
        let Some(places) = parts.iter().map(|part| anywhere(cx, part)).collect() else { return Ok(false) };
        for stat in cx.ask(ask::Inspect { places }).await? {
            if unless_absent(stat.map(Some))?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether it was one, as an empty `.git` never was.
    pub(super) async fn has_remains(&self, cx: &Context) -> IoResult<bool> {
        Ok(exists(cx, &self.own.child("HEAD")).await? || exists(cx, &self.own.child("index")).await?)
    }

    /// If `git worktree add` made it: the top of the repository's main work tree, or the repository itself if that is bare.
    pub fn linked_to(&self) -> Option<RelPath> {
        let main = if self.common.name() == b".git" { self.common.parent() } else { self.common.clone() };
        (self.own != self.common).then_some(main)
    }

    /// Git's directory for this work tree. That of a submodule or a linked worktree lies outside it.
    pub fn directory(&self) -> &RelPath {
        &self.own
    }

    pub async fn has_linked_worktrees(&self, cx: &Context) -> IoResult<bool> {
        exists(cx, &self.common.child("worktrees")).await
    }

    /// The file of ignore rules that is never committed.
    pub fn exclude_file(&self) -> RelPath {
        self.common.child("info/exclude")
    }

    /// The directories of its objects, and of its large files.
    pub fn object_directories(&self) -> [RelPath; 2] {
        [self.common.child("objects"), self.common.child("lfs/objects")]
    }

    /// It is there while a git command changes the index, and after one has been killed.
    pub async fn is_index_locked(&self, cx: &Context) -> IoResult<bool> {
        exists(cx, &self.own.child("index.lock")).await
    }

    /// It says nothing where the refs are in a reftable.
    pub async fn head(&self, cx: &Context) -> IoResult<GitHead> {
        let Some(head) = pointer(cx, &self.own.child("HEAD")).await? else { return Ok(GitHead::default()) };
        let Some(reference) = head.strip_prefix(b"ref: ").and_then(RelPath::new) else {
            return Ok(GitHead {
                commit: commit(&head),
                incoming: self.incoming(cx).await?,
                ..GitHead::default()
            });
        };
        let branch = reference.as_bytes().strip_prefix(b"refs/heads/").filter(|name| *name != b".invalid");
        let commit = match pointer(cx, &self.common.join(&reference)).await? {
            Some(loose) => commit(&loose),
            None => self.packed(cx, &reference).await?,
        };
        let incoming = if commit.is_some() { self.incoming(cx).await? } else { None };
        Ok(GitHead { branch: branch.map(spell), commit, forked_from: self.forked_from(cx).await?, incoming })
    }

    async fn incoming(&self, cx: &Context) -> IoResult<Option<String>> {
        let files = ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD", "SQUASH_MSG"];
        let spans = files.iter().filter_map(|name| Some(anywhere(cx, &self.own.child(name))?.span(0, 256)));
        let pieces = cx.ask(ask::Read { spans: spans.collect() }).await?;
        Ok(pieces
            .iter()
            .flatten()
            .find_map(|piece| piece.bytes.split(u8::is_ascii_whitespace).find_map(commit)))
    }

    /// A line of the reflog is the old commit, the new one, who and when, a tab, and what was done.
    pub(super) async fn end_of_reflog(&self, cx: &Context) -> IoResult<String> {
        let log = self.own.child("logs/HEAD");
        let Some((place, stat)) = anywhere(cx, &log).zip(inspect(cx, &log).await?) else {
            return Ok(String::new());
        };
        let start = stat.stamp.size.saturating_sub(REFLOG_BYTES as u64);
        Ok(spell(&read_cached(cx, place.span(start, REFLOG_BYTES)).await?.unwrap_or_default()))
    }

    /// Whether the reflog shows that HEAD has grown from this commit. Git takes far longer to walk a long history.
    pub(super) async fn logs_descent_from(&self, cx: &Context, ancestor: &str) -> IoResult<bool> {
        let log = read(cx, &self.own.child("logs/HEAD"), WHOLE_REFLOG_BYTES).await?.unwrap_or_default();
        let Some(head) = self.head(cx).await?.commit else { return Ok(false) };
        let mut reached = head.as_bytes();
        for line in log.rsplit(|byte| *byte == b'\n') {
            let mut words = line.splitn(3, |byte| *byte == b' ');
            let (Some(old), Some(new), Some(rest)) = (words.next(), words.next(), words.next()) else {
                continue;
            };
            let action = &rest[memchr::memchr(b'\t', rest).map_or(0, |tab| tab + 1)..];
            let adds = ["commit: ", "commit (merge): ", "merge ", "pull: "]
                .iter()
                .any(|it| action.starts_with(it.as_bytes()));
            if reached != ancestor.as_bytes() && new == reached && adds {
                reached = old;
            }
        }
        Ok(reached == ancestor.as_bytes())
    }

    async fn forked_from(&self, cx: &Context) -> IoResult<Option<String>> {
        let lines = self.end_of_reflog(cx).await?;
        let last = lines.lines().rev().find_map(|line| line.split_once("\tcheckout: moving from "));
        Ok(last.and_then(|(commits, branches)| {
            let mut commits = commits.split(' ');
            (commits.next()? == commits.next()?).then(|| branches.split(' ').next().map(String::from))?
        }))
    }

    /// One of these changes whenever git comes to track other files, or to ignore others by `info/exclude`.
    pub async fn stamps(&self, cx: &Context) -> IoResult<[Option<Stamp>; 2]> {
        let stats = [inspect(cx, &self.own.child("index")).await?, inspect(cx, &self.exclude_file()).await?];
        Ok(stats.map(|stat| stat.map(|stat| stat.stamp)))
    }

    async fn packed(&self, cx: &Context, reference: &RelPath) -> IoResult<Option<String>> {
        let lines = read(cx, &self.common.child("packed-refs"), PACKED_REFS_BYTES).await?.unwrap_or_default();
        let end = memchr::memmem::find(&lines, &[b" ", reference.as_bytes(), b"\n"].concat());
        Ok(end.and_then(|end| commit(lines[..end].rsplit(|byte| *byte == b'\n').next()?)))
    }
}

pub(super) fn commit(text: &[u8]) -> Option<String> {
    (matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)).then(|| spell(text))
}
