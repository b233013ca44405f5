//! What a work tree has checked out.

use alloc::string::String;

use serde::{Deserialize, Serialize};

use super::{
    directories,
    files::{inspect, read},
    pointer,
};
use crate::engine::{
    effect::IoResult,
    limits::MIB,
    path::{RelPath, spell},
    task::Context,
};

const PACKED_REFS_BYTES: usize = 256 * MIB;

/// Both are `None` outside git, and where references are kept in a reftable.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct GitHead {
    /// `None` if HEAD is detached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// `None` before the first commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl GitHead {
    /// Whether getting there took a checkout that may have changed files, as making a branch does not.
    pub fn is_switch_to(&self, later: &Self) -> bool {
        self.branch != later.branch && self.commit != later.commit && self.commit.is_some()
    }

    pub fn describe(&self) -> String {
        let commit = self.commit.as_deref().map(|commit| &commit[..commit.floor_char_boundary(7)]);
        match (&self.branch, commit) {
            (Some(branch), Some(commit)) => alloc::format!("{branch} ({commit})"),
            (branch, commit) => branch.as_deref().or(commit).unwrap_or("no commit").into(),
        }
    }
}

pub struct Checkout {
    own: RelPath,
    common: RelPath,
}

impl Checkout {
    /// `None` unless `top` is that of a work tree.
    pub async fn at(cx: &Context, top: &RelPath) -> IoResult<Option<Self>> {
        let Some(git) = inspect(cx, &top.child(".git")).await? else { return Ok(None) };
        let [own, common] = directories(cx, top, &git).await?;
        Ok(Some(Self { own, common }))
    }

    /// Whether `git worktree add` made it.
    pub fn is_linked(&self) -> bool {
        self.own != self.common
    }

    /// The file of ignore rules that is never committed.
    pub fn exclude_file(&self) -> RelPath {
        self.common.child("info/exclude")
    }

    pub async fn head(&self, cx: &Context) -> IoResult<GitHead> {
        let Some(head) = pointer(cx, &self.own.child("HEAD")).await? else { return Ok(GitHead::default()) };
        let Some(reference) = head.strip_prefix(b"ref: ").and_then(RelPath::new) else {
            return Ok(GitHead { branch: None, commit: commit(&head) });
        };
        let branch = reference.as_bytes().strip_prefix(b"refs/heads/").filter(|name| *name != b".invalid");
        let commit = match pointer(cx, &self.common.join(&reference)).await? {
            Some(loose) => commit(&loose),
            None => self.packed(cx, &reference).await?,
        };
        Ok(GitHead { branch: branch.map(spell), commit })
    }

    async fn packed(&self, cx: &Context, reference: &RelPath) -> IoResult<Option<String>> {
        let lines = read(cx, &self.common.child("packed-refs"), PACKED_REFS_BYTES).await?.unwrap_or_default();
        let end = memchr::memmem::find(&lines, &[b" ", reference.as_bytes(), b"\n"].concat());
        Ok(end.and_then(|end| commit(lines[..end].rsplit(|byte| *byte == b'\n').next()?)))
    }
}

fn commit(text: &[u8]) -> Option<String> {
    (matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)).then(|| spell(text))
}
