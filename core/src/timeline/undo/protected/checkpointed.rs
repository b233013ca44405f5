//! The files that have entered or left the checkpoints since a step changed them.

use alloc::{rc::Rc, vec::Vec};

use super::{Facts, ProtectedPlan, Reason, Since, Verdict, decide};
use crate::{
    engine::{effect::Kind, hash::Hash, path::RelPath},
    snapshot::tree::{self, Difference, Node, Selection},
    store::pack::Packs,
    timeline::{
        Checkpoint, Result,
        changes::Comparer,
        coverage::Coverage,
        model::Stretch,
        protection::{Content, FileState, Source},
    },
};

/// The times since a step at which others than its turn may have changed files.
pub struct OthersTimes {
    packs: Packs,
    now: Rc<Coverage>,
    pairs: Vec<[Checkpoint; 2]>,
}

impl OthersTimes {
    /// `later` begins with that step's stretch. It is empty if nobody's changes are to stay.
    pub async fn after(comparer: &mut Comparer, later: &[Stretch], now: &Checkpoint) -> Result<Self> {
        let starts =
            later.iter().skip(1).map(|next| if next.is_uncertain { &next.after } else { &next.before });
        let pairs =
            later.iter().zip(starts.chain([now])).map(|(last, start)| [last.after.clone(), start.clone()]);
        Ok(Self { packs: comparer.packs.clone(), now: comparer.coverage(now).await?, pairs: pairs.collect() })
    }

    /// Whether the checkpoints hold the file now, and show that only the turn has changed it.
    pub(super) async fn have_spared(&self, path: &RelPath) -> Result<bool> {
        for [from, to] in &self.pairs {
            if tree::find(&self.packs, from.root, path).await?
                != tree::find(&self.packs, to.root, path).await?
            {
                return Ok(false);
            }
        }
        Ok(self.now.blind_spot(path).is_none())
    }
}

impl ProtectedPlan<'_> {
    /// Takes back the stretch's changes to the files that have outgrown the checkpoints since.
    pub async fn revert_outgrown(
        &mut self,
        comparer: &mut Comparer,
        stretch: &Stretch,
        now: &Checkpoint,
    ) -> Result<()> {
        if stretch.is_empty() || stretch.after.coverage == now.coverage {
            return Ok(());
        }
        let spots = Selection(comparer.coverage(now).await?.too_large().cloned().collect());
        if spots.0.is_empty() {
            return Ok(());
        }
        let mut differences = comparer.compare(&stretch.before, &stretch.after, &spots).await?.differences;
        differences.retain(|it| spots.holds(&it.path) && self.paths.touches(&it.path));
        let top = self.top;
        self.look_at(differences.iter().map(|it| top.join(&it.path))).await?;
        for Difference { path, old, new } in differences {
            let path = top.join(&path);
            let since = match self.goal[&path] {
                _ if self.is_like(&path, new.as_ref()).await => Since::Untouched,
                _ if self.is_like(&path, old.as_ref()).await => Since::PutBack,
                None => Since::Deleted,
                Some(_) => Since::Changed,
            };
            let verdict = decide(Facts { since, is_new: old.is_none(), ..Facts::default() });
            if stretch.is_uncertain && new.is_some() && !self.may_take_uncertain(&path, verdict) {
                continue;
            }
            match verdict {
                Verdict::PutBack => _ = self.goal.insert(path, content(&comparer.packs, old).await?),
                Verdict::Merge | Verdict::Leave(_) => self.spare(&path, Reason::ChangedSince),
                Verdict::Pass => {}
            }
        }
        Ok(())
    }

    /// Whether the goal so far has just this at `path`.
    async fn is_like(&self, path: &RelPath, node: Option<&Node>) -> bool {
        match (&self.goal[path], node) {
            (Some(content), Some(node)) if node.kind == Kind::File => {
                content.state.size() == Some(node.size)
                    && self.read(&content.source).await.is_some_and(|bytes| Hash::of(&bytes) == node.hash)
            }
            (Some(content), Some(node)) => content.state.shape == FileState::of_node(node).shape,
            (content, node) => content.is_none() && node.is_none(),
        }
    }
}

async fn content(packs: &Packs, node: Option<Node>) -> Result<Option<Content>> {
    let Some(node) = node else { return Ok(None) };
    let bytes = if node.kind == Kind::File {
        packs.read_all(node.hash, node.size).await?
    } else {
        Default::default()
    };
    Ok(Some(Content { state: FileState::of_node(&node), source: Source::Bytes(bytes) }))
}
