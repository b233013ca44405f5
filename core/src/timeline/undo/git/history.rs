//! Which commits a turn has made, and who else has them by now.

use alloc::{
    collections::BTreeSet,
    string::{String, ToString},
    vec::Vec,
};

use crate::{
    engine::path::RelPath,
    git::{Plumbing, Reference, References, differing},
    timeline::Result,
};

/// If more remote refs have changed at once, that was a fetch.
const PUSHED_AT_ONCE: usize = 16;

pub fn is_remote(name: &RelPath) -> bool {
    name.as_bytes().starts_with(b"refs/remotes/")
}

fn objects<'a>(
    references: &'a References,
    is_chosen: impl Fn(&RelPath) -> bool + 'a,
) -> impl Iterator<Item = &'a String> {
    references.refs.iter().filter(move |(name, _)| is_chosen(name)).filter_map(|(_, value)| value.object())
}

/// What is known after one of a turn's changes.
struct Step {
    /// How many of the foreign tips there were.
    foreign_count: usize,
    /// The remote refs that it has pushed.
    pushed: BTreeSet<RelPath>,
}

pub struct History {
    /// The tips of what was there before the turn, and then of what it has fetched.
    foreign: Vec<String>,
    /// For each of the turn's changes.
    steps: Vec<Step>,
    /// Whether a command of the turn has pushed.
    pub has_pushed: bool,
    /// The tips of the remote refs, now.
    remote: Vec<String>,
    /// The branches that other worktrees have.
    pub elsewhere: BTreeSet<RelPath>,
}

impl History {
    pub async fn of(
        git: &Plumbing,
        changes: &[[References; 2]],
        now: &References,
        has_pushed: bool,
    ) -> Result<Self> {
        let mut history = Self {
            foreign: changes
                .iter()
                .take(1)
                .flat_map(|[first, _]| objects(first, |_| true))
                .cloned()
                .collect(),
            steps: Vec::new(),
            has_pushed,
            remote: objects(now, is_remote).cloned().collect(),
            elsewhere: BTreeSet::new(),
        };
        for [before, after] in changes {
            let mut moved = differing(&before.refs, &after.refs);
            moved.retain(|(name, ..)| is_remote(name));
            let (mut pushed, are_few) = (BTreeSet::new(), moved.len() <= PUSHED_AT_ONCE);
            for (name, _, new) in moved {
                let Some(Reference::Object(new)) = new else { continue };
                let may_be_push =
                    are_few || objects(after, |name| !is_remote(name)).any(|local| local == new);
                let log = if may_be_push {
                    git.reflog(&name.to_string()).await.unwrap_or_default()
                } else {
                    Vec::new()
                };
                if log.iter().any(|(commit, message)| commit == new && message == b"update by push") {
                    pushed.insert(name.clone());
                } else {
                    history.foreign.push(new.clone());
                }
            }
            history.steps.push(Step { foreign_count: history.foreign.len(), pushed });
        }
        if changes.iter().any(|[before, after]| before.refs != after.refs) {
            history.elsewhere = git.checked_out().await?;
            history.elsewhere.retain(|branch| Some(branch) != now.branch());
        }
        Ok(history)
    }

    /// The remote refs that the change with this number has pushed.
    pub fn pushed(&self, change: usize) -> &BTreeSet<RelPath> {
        &self.steps[change].pushed
    }

    fn foreign(&self, change: usize) -> &[String] {
        &self.foreign[..self.steps[change].foreign_count]
    }

    /// The turn's own commits that a ref has gained in one change.
    pub async fn gained(
        &self,
        git: &Plumbing,
        change: usize,
        [old, new]: [Option<&String>; 2],
    ) -> Result<Gained> {
        let Some(new) = new.filter(|new| !self.foreign(change).contains(new)) else {
            return Ok(Gained::default());
        };
        let base = Vec::from_iter(self.foreign(change).iter().chain(old).cloned());
        Ok(Gained { count: git.commits(new, &base).await?.len(), tip: new.clone(), base })
    }

    pub async fn is_pushed(&self, git: &Plumbing, gained: &Gained) -> Result<bool> {
        // A shallow clone has no remote ref to show what it pushed, and neither has a push to an address.
        let is_unknown = self.has_pushed && self.steps.iter().all(|step| step.pushed.is_empty());
        Ok(is_unknown && gained.count > 0 || gained.is_reached_by(git, &self.remote).await?)
    }

    /// The paths that differ between two commits because of commits that are not the turn's own.
    pub async fn brought(
        &self,
        git: &Plumbing,
        change: usize,
        ends: [Option<&String>; 2],
    ) -> Result<BTreeSet<RelPath>> {
        let mut others = BTreeSet::new();
        for [tip, other] in [ends, [ends[1], ends[0]]] {
            if let Some(tip) = tip {
                let own = git.commits(tip, self.foreign(change)).await?;
                others.extend(git.commits(tip, other).await?.difference(&own).cloned());
            }
        }
        if others.is_empty() {
            return Ok(BTreeSet::new());
        }
        Ok(&git.paths_of(others.iter()).await? & &git.paths_between(ends).await?)
    }
}

/// The commits that `tip` leads to, and none of `base` does.
#[derive(Default)]
pub struct Gained {
    tip: String,
    base: Vec<String>,
    count: usize,
}

impl Gained {
    /// Those of them that `commit` does not lead to.
    pub async fn beyond(&self, git: &Plumbing, commit: Option<&String>) -> Result<Self> {
        let base = Vec::from_iter(self.base.iter().chain(commit).cloned());
        let count = if self.count > 0 { git.commits(&self.tip, &base).await?.len() } else { 0 };
        Ok(Self { tip: self.tip.clone(), base, count })
    }

    /// Whether one of `tips` leads to any of them.
    pub async fn is_reached_by(&self, git: &Plumbing, tips: &[String]) -> Result<bool> {
        Ok(self.count > 0 && git.commits(&self.tip, self.base.iter().chain(tips)).await?.len() < self.count)
    }
}
