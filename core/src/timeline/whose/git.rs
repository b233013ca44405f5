//! Whose change to git's state it was. Each part of that is judged by itself, since most commands can change only some.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use jiff::Timestamp;

use super::{Case, Judge, evidence::owner_of_git};
use crate::{
    content::command::GitPart,
    engine::path::RelPath,
    git::{Checkout, Plumbing, Transition},
    store::{
        pack::{PackWriter, Packs, Role, Sink},
        sealed::encode,
    },
    timeline::{
        Result,
        call::{Call, Phase},
        log::Owner,
        model::{GitChange, GitState},
    },
};

/// The names of git's files, each with a time at which git wrote it.
pub type Writes = Vec<(RelPath, Timestamp)>;

impl Judge<'_> {
    /// Git's writes during the case, as far as its files still tell.
    pub(super) async fn git_writes(&self, case: &Case, change: &GitChange) -> Result<Writes> {
        let checkout = Checkout::at(self.cx, &self.top.real.join(&change.repository)).await?;
        let Some(checkout) = checkout else { return Ok(Vec::new()) };
        let mut writes = checkout.times(self.cx).await?;
        writes.retain(|(_, time)| case.since < *time && *time <= case.until);
        Ok(writes)
    }

    /// Each owner gets a change of its own from the same state, in which only its parts differ.
    pub(super) async fn divide_git(
        &self,
        packs: &Packs,
        change: &GitChange,
        writes: &Writes,
        calls: &[(&Call, Phase)],
    ) -> Result<Vec<(Owner, GitChange)>> {
        let transition = self.transition(packs, change).await?;
        let index = (change.before.index != change.after.index).then_some(GitPart::Index);
        let mut parts = BTreeMap::<Owner, BTreeSet<GitPart>>::new();
        for part in transition.changed_parts().into_iter().chain(index) {
            let own = writes.iter().filter(|(name, _)| transition.part_of(name).is_none_or(|it| it == part));
            let times = Vec::from_iter(own.map(|(_, time)| *time));
            parts.entry(owner_of_git(calls, part, &times)).or_default().insert(part);
        }
        if parts.len() == 1 {
            return Ok(parts.into_keys().map(|owner| (owner, change.clone())).collect());
        }
        parts.remove(&Owner::Person);
        let written = PackWriter::run(packs, self.writing, async |writer| {
            let mut divided = Vec::new();
            for (owner, parts) in parts {
                let references =
                    writer.put_bytes(Role::Content, encode(&transition.with_only(&parts)).into()).await?;
                let index =
                    if parts.contains(&GitPart::Index) { change.after.index } else { change.before.index };
                divided.push((owner, GitChange { after: GitState { references, index }, ..change.clone() }));
            }
            Result::Ok(divided)
        });
        Ok(written.await?.value)
    }

    async fn transition(&self, packs: &Packs, change: &GitChange) -> Result<Transition> {
        let (before, after) =
            (change.before.read_references(packs).await?, change.after.read_references(packs).await?);
        let mut transition = Transition { before, after, elsewhere: BTreeSet::new() };
        let top = self.top.real.join(&change.repository);
        if transition.changed_parts().contains(&GitPart::Branches)
            && let Some(checkout) = Checkout::at(self.cx, &top).await?
            && checkout.has_linked_worktrees(self.cx).await?
        {
            transition.elsewhere =
                Plumbing::new(self.cx, &top, &checkout).checked_out().await.unwrap_or_default();
        }
        Ok(transition)
    }
}
