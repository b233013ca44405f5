//! Storing git's state, for the project's repository and for those within it.

use alloc::{collections::BTreeMap, vec::Vec};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{hash::Hash, path::RelPath, task::Context},
    git::{Checkout, GitError, GitHead, Marks},
    snapshot::directory::is_settled,
    store::{
        Writing,
        pack::{PackWriter, Packs, Role, Sink},
        sealed::encode,
    },
    timeline::{
        Result, TimelineError,
        model::{GitChange, GitState},
    },
};

/// By their tops, from the project's. `None` for one that could not be read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Repositories(BTreeMap<RelPath, Option<Known>>);

/// A repository as it was at the last look.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Known {
    state: GitState,
    /// While these stay, so do the two parts of the state.
    marks: Marks,
    made_at: Option<i64>,
    head: GitHead,
}

impl Repositories {
    pub fn own_head(&self) -> Option<&GitHead> {
        Some(&self.0.get(&RelPath::default())?.as_ref()?.head)
    }

    pub fn state_of(&self, top: &RelPath) -> Option<GitState> {
        Some(self.0.get(top)?.as_ref()?.state)
    }

    pub fn states(&self) -> impl Iterator<Item = GitState> {
        self.0.values().flatten().map(|known| known.state)
    }

    pub fn unreadable(&self) -> impl Iterator<Item = &RelPath> {
        self.0.iter().filter(|(_, known)| known.is_none()).map(|(top, _)| top)
    }

    /// Looks at the project's own and at the `inner` ones. Returns what has changed, and what that added to the store.
    pub async fn look<'a>(
        &mut self,
        cx: &Context,
        writing: &Writing,
        top: &RelPath,
        inner: impl Iterator<Item = &'a RelPath>,
    ) -> Result<(Vec<GitChange>, u64)> {
        let (now, mut all, mut changes, mut unstored) =
            (cx.now().await?, BTreeMap::new(), Vec::new(), Vec::new());
        for repository in [RelPath::default()].into_iter().chain(inner.cloned()) {
            let real = top.join(&repository);
            let Some(checkout) = Checkout::at(cx, &real).await? else { continue };
            let last = self.0.get(&repository).and_then(Option::as_ref);
            let known = match read(cx, (&real, &checkout), last, now, &mut unstored).await {
                Ok(known) => Some(known),
                Err(error) if error.is_cancellation() => return Err(TimelineError::Git(error)),
                Err(_) => None,
            };
            // Another repository in its place is no change of this one's.
            if let Some((last, known)) = last.zip(known.as_ref())
                && last.made_at == known.made_at
                && last.state != known.state
            {
                changes.push(GitChange {
                    repository: repository.clone(),
                    before: last.state,
                    after: known.state,
                });
            }
            all.insert(repository, known);
        }
        let mut stored_bytes = 0;
        if !unstored.is_empty() {
            let packs = Packs::open(cx).await?;
            let written = PackWriter::run(&packs, writing, async |writer| {
                for part in unstored {
                    writer.put_bytes(Role::Content, part.into()).await?;
                }
                Result::Ok(())
            });
            stored_bytes = written.await?.stored_bytes;
        }
        self.0 = all;
        Ok((changes, stored_bytes))
    }
}

/// The parts that differ from `last` are added to `unstored`.
async fn read(
    cx: &Context,
    (top, checkout): (&RelPath, &Checkout),
    last: Option<&Known>,
    now: Timestamp,
    unstored: &mut Vec<Vec<u8>>,
) -> core::result::Result<Known, GitError> {
    let survey = checkout.survey(cx).await?;
    let marks = survey.marks(cx, |stamp| is_settled(stamp, now)).await?;
    let unchanged = |mark: fn(Marks) -> Option<Hash>| {
        last.filter(|last| mark(marks).is_some() && mark(marks) == mark(last.marks))
    };
    let mut keep = |bytes: Vec<u8>| {
        let hash = Hash::of(&bytes);
        if last.is_none_or(|last| !last.state.parts().contains(&hash)) {
            unstored.push(bytes);
        }
        hash
    };
    let (references, head) = match unchanged(|marks| marks.references) {
        Some(last) => (last.state.references, last.head.clone()),
        None => {
            let references = checkout.references(cx, top, &survey).await?;
            (keep(encode(&references)), references.head())
        }
    };
    let index = match unchanged(|marks| marks.index) {
        Some(last) => last.state.index,
        None => keep(encode(&checkout.staged(cx).await?)),
    };
    Ok(Known { state: GitState { references, index }, marks, made_at: survey.made_at(), head })
}
