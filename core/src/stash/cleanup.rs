//! Judging which stashes are no longer worth keeping.

use alloc::{collections::BTreeSet, format, rc::Rc, string::String, vec::Vec};

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::{
    engine::{
        effect::{IoError, Kind, Place},
        grants::within_grant,
        limits::{KIB, MIB},
        path::{RelPath, spell},
        task::Context,
    },
    snapshot::directory::{self, FileError},
};

const REBUILDABLE_TOOLS: [&str; 2] = ["codemap", "vecgrep"];
const EVIDENCE_TOOLS: [&str; 2] = ["vidtrace", "cairntrace"];
const DAY_SECONDS: i64 = 24 * 60 * 60;

pub struct Judge<'a> {
    pub cx: &'a Context,
    pub now: Timestamp,
    pub keep_tag: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Drop,
    Review,
    Keep,
}

pub struct Score {
    pub score: i32,
    pub verdict: Verdict,
    pub reasons: Vec<&'static str>,
}

/// A stash takes the first that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Category {
    Expired,
    Orphaned,
    Superseded,
    Duplicate,
    BranchGone,
    Stale,
    Keep,
}

impl Judge<'_> {
    /// Whether cleanup may remove it. Evidence whose source has vanished may be the only copy.
    pub fn is_deletable(&self, record: &Record) -> bool {
        (record.is_expired(self.now) || REBUILDABLE_TOOLS.contains(&record.tool.as_str()))
            && !record.has_tag(self.keep_tag)
    }

    fn is_older(&self, record: &Record, days: i64) -> bool {
        self.now.duration_since(record.created_at)
            > SignedDuration::from_secs(days.saturating_mul(DAY_SECONDS))
    }

    /// Scores `records`, which come newest first.
    pub async fn score(&self, records: &[Rc<Record>]) -> Vec<Score> {
        let (mut newer, mut scores) = (BTreeSet::new(), Vec::new());
        for record in records {
            let is_kept = record.has_tag(self.keep_tag);
            let signals = [
                (record.is_expired(self.now), 40, "expired"),
                (self.is_source_gone(record).await, 35, "source path is gone"),
                (REBUILDABLE_TOOLS.contains(&record.tool.as_str()), 25, "its tool can rebuild it"),
                (!newer.insert(record.root), 20, "a newer stash has the same content"),
                (self.is_older(record, 90), 15, "older than 90 days"),
                (record.total_size >= 100 * MIB as u64, 10, "100 MiB or more"),
                (EVIDENCE_TOOLS.contains(&record.tool.as_str()), -30, "evidence that cannot be rebuilt"),
                (is_kept, -50, "has the keep tag"),
            ];
            let met = signals.iter().filter(|(is_met, ..)| *is_met);
            let score = met.clone().map(|(_, points, _)| points).sum::<i32>().clamp(0, 100);
            let verdict = match score {
                60.. if !is_kept => Verdict::Drop,
                30.. if !is_kept => Verdict::Review,
                _ => Verdict::Keep,
            };
            scores.push(Score { score, verdict, reasons: met.map(|(.., reason)| *reason).collect() });
        }
        scores
    }

    /// The category of each of `records`, which come newest first, and the reason for it.
    pub async fn classify(&self, records: &[Rc<Record>], stale_days: Option<i64>) -> Vec<(Category, String)> {
        let (mut sources, mut roots, mut classes) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
        for record in records {
            let has_origin = !record.tool.is_empty() && record.source_path.is_some();
            let is_superseded = has_origin && !sources.insert((&record.tool, &record.source_path));
            let is_duplicate = !roots.insert(record.root);
            classes.push(if record.is_expired(self.now) {
                (Category::Expired, "its ttl has passed".into())
            } else if self.is_source_gone(record).await {
                (Category::Orphaned, "source path is gone".into())
            } else if is_superseded {
                (Category::Superseded, "a newer stash has the same tool and source".into())
            } else if is_duplicate {
                (Category::Duplicate, "a newer stash has the same content".into())
            } else if let Some(branch) = self.gone_branch(record).await {
                (Category::BranchGone, format!("branch {branch} is gone"))
            } else if let Some(days) = stale_days
                && self.is_older(record, days)
            {
                (Category::Stale, format!("older than {days} days"))
            } else {
                (Category::Keep, "no sign that it is unneeded".into())
            });
        }
        classes
    }

    /// Outside the grants nothing is looked at, so nothing there is gone.
    async fn is_source_gone(&self, record: &Record) -> bool {
        let Some(source) = &record.source_path else { return false };
        match directory::locate(self.cx, &source.absolute()).await {
            Ok(located) => located.stat.is_none(),
            Err(error) => matches!(error, FileError::Unusable(_, IoError::WrongKind)),
        }
    }

    async fn gone_branch<'r>(&self, record: &'r Record) -> Option<&'r str> {
        let mut branches = record
            .tags
            .iter()
            .filter_map(|tag| tag.strip_prefix("branch:"))
            .filter(|name| is_ref_name(name))
            .peekable();
        branches.peek()?;
        let git = self.git_directory(record.source_path.as_ref()?).await?;
        if self.cx.inspect(&git.child("reftable")).await.ok()?.is_some() {
            return None;
        }
        let packed = self.cx.read_file(&git.child("packed-refs"), 256 * MIB).await.ok()?.unwrap_or_default();
        for branch in branches {
            let name = format!("refs/heads/{branch}");
            let is_packed = packed
                .split(|byte| *byte == b'\n')
                .any(|line| line.trim_ascii().ends_with(format!(" {name}").as_bytes()));
            let is_loose = match self.cx.inspect(&git.child(&name)).await {
                Err(IoError::WrongKind) => false,
                stat => stat.ok()?.is_some_and(|stat| stat.kind != Kind::Directory),
            };
            if !is_packed && !is_loose {
                return Some(branch);
            }
        }
        None
    }

    /// The directory with the refs of the repository or worktree that encloses `source`.
    async fn git_directory(&self, source: &RelPath) -> Option<Place> {
        let mut at = directory::locate(self.cx, &source.absolute()).await.ok()?.real;
        let git = loop {
            let place = within_grant(self.cx, &at)?.child(".git");
            match self.cx.inspect(&place).await {
                Ok(Some(stat)) if stat.kind == Kind::Directory => return Some(place),
                Ok(Some(_)) => break self.follow(&at, &place, "gitdir:").await?,
                Ok(None) | Err(IoError::WrongKind) if !at.is_empty() => at = at.parent(),
                _ => return None,
            }
        };
        let common = git.place.child("commondir");
        Some(if self.cx.inspect(&common).await.ok()?.is_some() {
            self.follow(&git.real, &common, "").await?.place
        } else {
            git.place
        })
    }

    /// Follows one of git's files that hold a path, absolute or from `directory`.
    async fn follow(&self, directory: &RelPath, file: &Place, prefix: &str) -> Option<directory::Located> {
        let text = self.cx.read_file(file, 4 * KIB).await.ok()??;
        let path = spell(text.strip_prefix(prefix.as_bytes())?.trim_ascii());
        let path = if path.starts_with('/') { path } else { format!("/{directory}/{path}") };
        directory::locate(self.cx, &path).await.ok()?.directory().ok()
    }
}

/// git's rules, which also keep the name inside `refs/heads`.
fn is_ref_name(name: &str) -> bool {
    let is_component = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    name.split('/').all(is_component)
        && !name.ends_with('.')
        && !["..", "@{"].iter().any(|banned| name.contains(banned))
        && !name.contains(|character: char| character.is_ascii_control() || " ~^:?*[\\".contains(character))
}
