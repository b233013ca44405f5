//! Taking back what a turn has done to git, in the project's repository and in those within it.

mod describe;
mod history;
mod revert;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};

use self::{history::History, revert::Reverter};
use super::{Spared, verdict::Reason};
use crate::{
    engine::path::RelPath,
    git::{Checkout, Plumbing, References, State},
    snapshot::tree::Selection,
    store::pack::Packs,
    timeline::{Result, TimelineError, model::GitChange},
};

/// One repository, as it is and as it is to be.
struct Repository {
    /// From the project's top.
    top: RelPath,
    git: Plumbing,
    now: State,
    goal: State,
}

#[derive(Default)]
pub struct GitPlan {
    repositories: Vec<Repository>,
    /// By the position of a stretch: its files that commits have brought which stay.
    pub brought: BTreeMap<usize, BTreeSet<RelPath>>,
    pub spared: BTreeSet<Spared>,
}

pub struct GitPlanner<'a> {
    pub packs: &'a Packs,
    pub top: &'a RelPath,
    /// With some, only the index changes, and only there.
    pub paths: &'a Selection,
    /// Whether a command of the turn has pushed.
    pub has_pushed: bool,
}

impl GitPlanner<'_> {
    /// `changes` come oldest first, each with the position of its stretch.
    pub async fn plan(&self, changes: &[(usize, GitChange)]) -> Result<GitPlan> {
        let mut plan = GitPlan::default();
        for top in BTreeSet::from_iter(changes.iter().map(|(_, change)| &change.repository)) {
            let own = Vec::from_iter(changes.iter().filter(|(_, change)| change.repository == *top));
            match Checkout::at(&self.packs.cx, &self.top.join(top)).await? {
                Some(checkout) => self.plan_one(&mut plan, top, &checkout, &own).await?,
                None => _ = plan.spared.insert(Spared::missed(top.child(".git"), Reason::Lost)),
            }
        }
        Ok(plan)
    }

    async fn plan_one(
        &self,
        plan: &mut GitPlan,
        top: &RelPath,
        checkout: &Checkout,
        changes: &[&(usize, GitChange)],
    ) -> Result<()> {
        let (cx, real) = (&self.packs.cx, self.top.join(top));
        let git = Plumbing::new(cx, &real, checkout);
        let references = checkout.references(cx, &real, &checkout.survey(cx).await?).await?;
        let now = State { references, staged: checkout.staged(cx).await? };
        let mut references = Vec::<[References; 2]>::new();
        for (_, GitChange { before, after, .. }) in changes {
            references
                .push([before.read_references(self.packs).await?, after.read_references(self.packs).await?]);
        }
        let history = History::of(&git, &references, &now.references, self.has_pushed).await?;
        let mut reverter = Reverter::new(&git, history, now);
        let last = changes.len() - 1;
        let ends = reverter.indexes(self.packs, [changes[0].1.before, changes[last].1.after]).await?;
        let done = reverter.set_aside_what_is_back([&references[0][0], &references[last][1]], &ends);
        for (number, (position, change)) in changes.iter().enumerate().rev() {
            if self.paths.is_everything() {
                let brought = reverter.revert_references(number, &references[number]).await?;
                plan.brought.entry(*position).or_default().extend(brought.iter().map(|path| top.join(path)));
            }
            let staged = reverter.indexes(self.packs, [change.before, change.after]).await?;
            let is_chosen = |path: &RelPath| self.paths.holds(&top.join(path));
            reverter.revert_index(references[number][0].commit(), &staged, is_chosen).await?;
        }
        reverter.restore(&done);
        let Reverter { now, goal, left, .. } = reverter;
        plan.spared.extend(left.into_iter().map(|(name, reason)| Spared::missed(top.join(&name), reason)));
        if goal != now {
            if checkout.is_index_locked(cx).await? {
                return Err(TimelineError::GitIsBusy);
            }
            plan.repositories.push(Repository { top: top.clone(), git, now, goal });
        }
        Ok(())
    }
}

impl GitPlan {
    pub fn is_empty(&self) -> bool {
        self.repositories.is_empty()
    }

    pub fn without_reasons(self) -> Self {
        Self { spared: BTreeSet::new(), ..self }
    }

    /// For an undo that leaves some files as they are. A stash that the turn has made may then be their only copy.
    pub fn keep_stashes(&mut self) {
        for Repository { top, now, goal, .. } in &mut self.repositories {
            let dropped = Vec::from_iter(
                now.references
                    .stashes
                    .iter()
                    .filter(|stash| !goal.references.stashes.contains(stash))
                    .cloned(),
            );
            if !dropped.is_empty() {
                self.spared.insert(Spared::missed(top.child("refs/stash"), Reason::Stashed));
                goal.references.stashes.extend(dropped);
            }
        }
        self.repositories.retain(|repository| repository.now != repository.goal);
    }

    /// A line for each thing that changes.
    pub fn describe(&self) -> Vec<String> {
        self.repositories.iter().flat_map(describe::lines).collect()
    }

    pub async fn carry_out(&self, why: &str) -> Result<()> {
        for Repository { git, now, goal, .. } in &self.repositories {
            git.put_back(now, goal, why).await?;
        }
        Ok(())
    }
}
