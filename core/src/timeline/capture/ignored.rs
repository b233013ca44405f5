//! Which ignored data a checkpoint has room for: the smallest directories first.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        effect::{IoResult, Kind, Stat},
        limits::{KIB, MIB},
        path::{RelPath, covering},
        task::Context,
    },
    git::{self, Checkout},
    snapshot::directory::{Count, Extras, Inventory, Omit, SkipReason, by_product, is_git},
    timeline::coverage::{Coverage, Skip},
};

/// An ignored file up to this size is taken as source code is, within the quota.
const SMALL_BYTES: u64 = MIB as u64;
/// Files weigh what they take on a disk, which also bounds how many there are to look at.
const BLOCK_BYTES: u64 = 4 * KIB as u64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IgnoredData {
    /// Of each directory, larger file or repository that needs room. One over the limit is not weighed to its end.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    weights: BTreeMap<RelPath, u64>,
    /// Those that are no submodules.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub repositories: BTreeSet<RelPath>,
}

/// Where the data lies, and when it was last looked at.
#[derive(Clone, Copy)]
pub struct Weigher<'a> {
    pub cx: &'a Context,
    pub top: &'a RelPath,
    pub looked_at: Timestamp,
}

impl IgnoredData {
    pub fn extras(&self, cx: &Context) -> Extras {
        let mut lightest_first = Vec::from_iter(&self.weights);
        lightest_first.sort_by_key(|(_, weight)| **weight);
        let (mut room, mut admitted) = (cx.tuning().retention.ignored_bytes, BTreeSet::new());
        for (path, weight) in lightest_first {
            let Some(left) = room.checked_sub(*weight) else { break };
            room = left;
            admitted.insert(path.clone());
        }
        Extras { small_bytes: SMALL_BYTES, admitted, repositories: self.repositories.clone() }
    }

    /// Forgets what `coverage` no longer has.
    pub fn keep_only(&mut self, coverage: &Coverage) {
        let is_there = |path: &RelPath| coverage.ignored.contains(path) || is_refused(coverage, path);
        self.weights.retain(|path, _| is_there(path));
        self.repositories.retain(is_there);
    }
}

fn is_refused(coverage: &Coverage, path: &RelPath) -> bool {
    matches!(coverage.skipped.get(path), Some(Skip(SkipReason::OverIgnoredLimit)))
}

impl Weigher<'_> {
    /// Weighs again what `is_due` takes, before a walk reads any of it.
    pub async fn reweigh(self, data: &mut IgnoredData, is_due: impl Fn(&RelPath) -> bool) -> IoResult<()> {
        for path in Vec::from_iter(data.repositories.iter().filter(|path| is_due(path)).cloned()) {
            if !self.is_repository(&path).await? {
                data.repositories.remove(&path);
            }
        }
        for (path, weight) in data.weights.iter_mut().filter(|(path, _)| is_due(path)) {
            // Finding out once more that it is too heavy would take as long as looking at all the rest.
            let is_as_it_was = |stat: Stat| i128::from(stat.stamp.changed) < self.looked_at.as_nanosecond();
            let stays_out = *weight > self.cx.tuning().retention.ignored_bytes
                && git::inspect(self.cx, &self.top.join(path)).await?.is_some_and(is_as_it_was);
            if !stays_out {
                *weight = self.weigh(path).await?;
            }
        }
        Ok(())
    }

    /// Weighs what a walk has come upon for the first time. Returns the paths that it should have taken and has not, or
    /// the reverse.
    pub async fn unsettled(self, coverage: &mut Coverage) -> IoResult<Vec<RelPath>> {
        let (mut data, mut unsettled) = (coverage.data.take().unwrap_or_default(), Vec::new());
        for (path, Skip(reason)) in &coverage.skipped {
            let is_new_repository = *reason == SkipReason::Repository
                && !coverage.is_ignored(path)
                && !data.repositories.contains(path)
                && self.is_repository(path).await?;
            if is_new_repository {
                data.repositories.insert(path.clone());
                unsettled.push(path.clone());
            }
            if is_new_repository || is_refused(coverage, path) && !data.weights.contains_key(path) {
                data.weights.insert(path.clone(), self.weigh(path).await?);
            }
        }
        let admitted = data.extras(self.cx).admitted;
        let is_misplaced = |path: &&RelPath| admitted.contains(*path) == is_refused(coverage, path);
        unsettled.extend(data.weights.keys().filter(is_misplaced).cloned());
        // One that has come to lie in another is taken with that.
        let tops = BTreeSet::from_iter(unsettled);
        coverage.data = Some(data);
        Ok(tops.iter().filter(|path| covering(&tops, path) == Some(path)).cloned().collect())
    }

    async fn is_repository(self, path: &RelPath) -> IoResult<bool> {
        let real = self.top.join(path);
        let git = git::inspect(self.cx, &real.child(".git")).await?;
        Ok(git.is_some_and(|git| git.kind == Kind::Directory)
            && Checkout::at(self.cx, &real).await?.is_some())
    }

    /// A file that could never fit is skipped by itself, and does not keep out the notes beside it.
    async fn weigh(self, path: &RelPath) -> IoResult<u64> {
        let (start, limit) = (self.top.join(path), self.cx.tuning().retention.ignored_bytes);
        let count = |path: &RelPath, stat: &Stat| {
            let is_left_out = is_git(path.name())
                || by_product::is_rebuildable(path.name(), &stat.kind)
                || stat.stamp.size > limit && *path != start;
            match stat.kind {
                _ if is_left_out => Count::No,
                Kind::File => Count::Weighs(stat.stamp.size.max(1).next_multiple_of(BLOCK_BYTES)),
                _ => Count::Weighs(BLOCK_BYTES),
            }
        };
        let weight = Inventory::take(self.cx, &start, limit, Omit::Rebuildable, count).await?.weight;
        Ok(if weight > limit { limit + 1 } else { weight })
    }
}
