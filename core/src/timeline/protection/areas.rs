//! Which of a tool's targets no checkpoint holds, and someone may want back.

use alloc::vec::Vec;

use crate::{
    content::command::Act,
    engine::{
        effect::{IoResult, Kind},
        path::RelPath,
        task::Context,
    },
    git::{self, Checkout},
    snapshot::directory::{SkipReason, by_product, is_git, is_other_history},
    timeline::{
        call::{Reach, Target},
        coverage::{Coverage, Skip},
    },
};

/// What is written here is nobody's work.
const SCRATCH: [&str; 8] =
    ["tmp", "var/tmp", "var/folders", "private/tmp", "private/var", "dev", "proc", "sys"];
/// In the home directory, where the clients keep their own plans and notes.
const CLIENTS_OWN: [&str; 5] =
    [".claude/plans", ".claude/projects", ".gemini/tmp", ".copilot/session-state", ".cursor/plans"];

/// What a target covers at or below `start`, from `/`.
#[derive(Clone, Debug)]
pub struct Area {
    pub start: RelPath,
    pub target: Target,
}

impl Area {
    pub fn whole(start: RelPath, act: Act) -> Self {
        Self { target: Target { path: start.clone(), glob: None, act }, start }
    }

    pub fn of(target: &Target) -> Self {
        Self { start: target.path.clone(), target: target.clone() }
    }
}

/// One worktree, as a tool's start finds it.
pub struct Areas<'a> {
    pub cx: &'a Context,
    pub top: &'a RelPath,
    pub coverage: &'a Coverage,
    /// The tool's. An edit is deliberate, even among by-products.
    pub reach: Reach,
}

/// The things that a checkpoint has left out, other than by-products.
pub(super) fn valuable_spots(coverage: &Coverage) -> impl Iterator<Item = &RelPath> {
    let is_data =
        |(_, Skip(reason)): &(&RelPath, &Skip)| !matches!(reason, SkipReason::Special | SkipReason::Vanished);
    let is_history = |path: &&RelPath| {
        is_git(path.name()) || is_other_history(path.name()) || path.as_bytes() == b".claude/worktrees"
    };
    let data = coverage.skipped.iter().filter(is_data).map(|(path, _)| path);
    data.chain(coverage.omitted.iter().filter(is_history))
}

/// Whether it was skipped although git sees it.
pub(super) fn is_seen_by_git(coverage: &Coverage, spot: &RelPath) -> bool {
    matches!(coverage.skipped.get(spot), Some(Skip(SkipReason::TooLarge | SkipReason::OverQuota)))
}

impl Areas<'_> {
    /// `takes_outside` is for the worktree where the agent works.
    pub(super) async fn of(&self, targets: &[Target], takes_outside: bool) -> IoResult<Vec<Area>> {
        // An undo deletes what a move has made, so it must have the source, however little that seemed to be worth.
        let has_watched_destination =
            targets.iter().any(|it| it.act == Act::Writes && !self.is_worthless(it));
        let mut all = Vec::new();
        for target in targets {
            let is_here = takes_outside || target.path.starts_with(self.top);
            all.extend(self.within(target).await?);
            if is_here && self.is_worthless(target) {
                all.extend((target.act == Act::Moves && has_watched_destination).then(|| Area::of(target)));
            } else if takes_outside && !target.path.starts_with(self.top) && reaches_outside(target.act) {
                all.push(Area::of(target));
            }
            if target.act.removes() || target.act == Act::Cleans {
                all.extend(self.by_products_among_data(target));
            }
            if is_here && target.act.removes() && target.glob.is_none() {
                all.extend(self.records_of_checkout(&target.path).await?);
            }
        }
        Ok(all)
    }

    /// Whether it lies among scratch files or by-products.
    fn is_worthless(&self, Target { path, act, .. }: &Target) -> bool {
        let Some(inner) = path.strip_prefix(self.top) else {
            let is_log = act.writes() && by_product::is_rebuildable(path.name(), &Kind::File);
            let is_by_product = is_log || path.names().any(by_product::is_cache);
            return !self.is_outside(path) || is_by_product && self.reach != Reach::Edit;
        };
        let is_valuable =
            |spot| self.reach == Reach::Edit || valuable_spots(self.coverage).any(|it| it == spot);
        self.coverage.blind_spot(&inner).is_some_and(|spot| !is_valuable(spot))
    }

    /// What it reaches of the things that the worktree's checkpoints leave out.
    pub(super) async fn within(&self, target: &Target) -> IoResult<Vec<Area>> {
        let (act, inner) = (target.act, target.path.strip_prefix(self.top));
        let is_above = !act.is_of_git() && self.top.starts_with(&target.path);
        if inner.is_none() && !is_above {
            return Ok(Vec::new());
        }
        let reached = |is_reached: &dyn Fn(&RelPath, &RelPath) -> bool| {
            let spots = valuable_spots(self.coverage).map(|spot| (spot, self.top.join(spot)));
            spots.filter(|(spot, path)| is_reached(spot, path)).map(|(_, path)| path).collect::<Vec<_>>()
        };
        let part = |start| Area { start, target: target.clone() };
        let whole = |start| Area::whole(start, act);
        Ok(match act {
            Act::Prunes => match git::find_top(self.cx, &target.path).await? {
                Some((.., checkout)) => checkout.object_directories().map(whole).into(),
                None => Vec::new(),
            },
            Act::ChecksOut | Act::Unstashes | Act::Tidies => {
                reached(&|spot, _| is_seen_by_git(self.coverage, spot)).into_iter().map(whole).collect()
            }
            Act::Cleans => reached(&|spot, path| spot.as_bytes() != b".git" && target.covers(path))
                .into_iter()
                .map(part)
                .collect(),
            _ if !act.is_named() || inner.is_some() && self.is_worthless(target) => Vec::new(),
            _ if inner.is_some_and(|inner| self.coverage.blind_spot(&inner).is_some()) => {
                Vec::from([Area::of(target)])
            }
            // Whoever writes into a directory is not out to overwrite all that it holds.
            _ if act.writes() => reached(&|_, path| target.names(path)).into_iter().map(part).collect(),
            _ => reached(&|_, path| target.covers(path) || target.may_reach_below(path))
                .into_iter()
                .map(part)
                .collect(),
        })
    }

    /// What only looks like a by-product may be a result, so it comes back with the directory of data that it lay in.
    fn by_products_among_data(&self, target: &Target) -> impl Iterator<Item = Area> {
        let is_among_data = |spot: &&RelPath| {
            let is_excepted = by_product::is_cache(spot.name()) || is_git(spot.name());
            !is_excepted
                && self.coverage.is_ignored(&spot.parent())
                && target.covers(&self.top.join(&spot.parent()))
        };
        self.coverage
            .omitted
            .iter()
            .filter(is_among_data)
            .map(|spot| Area::whole(self.top.join(spot), target.act))
    }

    /// What git keeps elsewhere about a linked worktree or a submodule at `path`, and changes when that goes.
    async fn records_of_checkout(&self, path: &RelPath) -> IoResult<Vec<Area>> {
        let checkout = Checkout::at(self.cx, path).await.unwrap_or_default();
        Ok(match checkout.filter(|checkout| !checkout.directory().starts_with(path)) {
            Some(linked) if linked.linked_to().is_some() => Vec::from([
                Area::whole(linked.directory().clone(), Act::Removes),
                Area::whole(linked.directory().child("gitdir"), Act::Writes),
            ]),
            Some(submodule) => Vec::from([Area::whole(submodule.directory().child("config"), Act::Writes)]),
            None => Vec::new(),
        })
    }

    /// Whether it lies outside the worktree, and not in a place for scratch files.
    pub fn is_outside(&self, path: &RelPath) -> bool {
        let (root, home) = (RelPath::default(), self.cx.settings().home.clone().unwrap_or_default());
        // A home or a project's neighbours may themselves lie in a temporary directory.
        let is_near = |scratch: &RelPath| {
            [&home, &self.top.parent()].into_iter().any(|near| {
                near.below(scratch).is_some_and(|rest| !rest.is_empty()) && path.starts_with(near)
            })
        };
        let is_scratch = SCRATCH
            .iter()
            .map(|name| root.child(name))
            .any(|scratch| path.starts_with(&scratch) && !is_near(&scratch));
        !path.starts_with(self.top)
            && !is_scratch
            && !CLIENTS_OWN.iter().any(|name| path.starts_with(&home.child(name)))
    }
}

/// Whether such a target is protected outside the worktree too.
fn reaches_outside(act: Act) -> bool {
    act.is_named() || matches!(act, Act::Makes | Act::Cleans)
}
