//! Working out what the project is to be, with and without the changes that may not be the turn's.

use alloc::{collections::BTreeSet, format, string::ToString, vec::Vec};

use super::{
    Aim, TakeBack, Uncertain,
    choice::Choice,
    revert::{IgnoredFiles, Reverter},
};
use crate::{
    engine::{hash::Hash, path::RelPath, task::Context},
    snapshot::{directory::Located, tree::Selection},
    store::{Writing, pack::Packs},
    timeline::{Checkpoint, Kind, Point, Result, TimelineError, changes::Comparer, model::Stretch},
};

pub struct Plan<'a> {
    pub reverted: Reverter<'a>,
    /// The files that differ with whether the uncertain changes are taken back too.
    pub uncertain: Vec<RelPath>,
    /// It is the same for as long as an undo would do the same, with those changes or without.
    pub mark: Hash,
}

pub struct Planner<'a> {
    pub cx: &'a Context,
    pub request: &'a TakeBack,
    pub writing: &'a Writing,
    pub top: &'a Located,
    pub choice: &'a Choice,
    pub now: &'a Checkpoint,
}

impl<'a> Planner<'a> {
    pub async fn plan(&self) -> Result<Plan<'a>> {
        let stretches = self.stretches()?;
        let all = self.revert(&stretches, None).await?;
        if let Some(path) = all.untouched_path() {
            return Err(TimelineError::Untouched(self.choice.target.point, path.clone()));
        }
        let doubted = Vec::from_iter(stretches.iter().filter(|stretch| stretch.is_uncertain).cloned());
        if doubted.is_empty() {
            return Ok(Plan { mark: self.mark(&[&all]).await?, reverted: all, uncertain: Vec::new() });
        }
        // If an uncertain change is in the way of a certain one, its file is left as it is.
        let mut certain = self.revert(&stretches, Some(BTreeSet::new())).await?;
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        let doubted = comparer.differences(&doubted, &Selection::default()).await?;
        let mut uncertain = BTreeSet::from_iter(doubted.into_iter().map(|file| file.path));
        uncertain.retain(|path| certain.conflicts.iter().any(|conflict| conflict.path == *path));
        if !uncertain.is_empty() {
            certain = self.revert(&stretches, Some(uncertain.clone())).await?;
        }
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        let between = [Stretch::new(certain.goal.clone(), all.goal.clone())];
        uncertain.extend(
            comparer.differences(&between, &Selection::default()).await?.into_iter().map(|it| it.path),
        );
        uncertain.extend(all.conflicts.difference(&certain.conflicts).map(|conflict| conflict.path.clone()));
        let mark = self.mark(&[&all, &certain]).await?;
        let reverted = if self.request.uncertain == Uncertain::TakeBack { all } else { certain };
        Ok(Plan { reverted, uncertain: uncertain.into_iter().collect(), mark })
    }

    /// What is to be taken back, oldest first. An undo of a part of it goes with it, so that all is done afresh.
    fn stretches(&self) -> Result<Vec<Stretch>> {
        let Choice { target, earlier_undos, .. } = self.choice;
        let mut stretches = match self.request.aim {
            Aim::Rewind(_) => Vec::from([Stretch::new(target.checkpoint()?.clone(), self.now.clone())]),
            Aim::Undo(_) | Aim::Redo => target.stretches.clone(),
        };
        stretches.dedup_by(|next, last| last.join(next));
        let is_switch = |it: &&Stretch| !it.is_empty() && it.before.head.is_switch_to(&it.after.head);
        if let Some(Stretch { before, after, .. }) = stretches.iter().find(is_switch) {
            return Err(TimelineError::Switched { from: before.head.describe(), to: after.head.describe() });
        }
        Ok([stretches, earlier_undos.clone()].concat())
    }

    /// With `left`, it takes back only what is certain or destroys nothing, and nothing in those files.
    async fn revert(&self, stretches: &[Stretch], left: Option<BTreeSet<RelPath>>) -> Result<Reverter<'a>> {
        let (aim, turn) = (self.request.aim, &self.choice.target.turn);
        // What an undo wrote, taking it back must be able to remove again.
        let is_of_undo = turn.kind == Kind::Undo && !matches!(aim, Aim::Rewind(_));
        let ignored = if is_of_undo { IgnoredFiles::Reverted } else { IgnoredFiles::Spared };
        let began_at = if matches!(aim, Aim::Rewind(Point::After(_))) { turn.until } else { turn.at };
        let mut reverter =
            Reverter::new(&self.request.paths, ignored, self.now.clone(), (self.top.place.clone(), began_at));
        reverter.left = left;
        for stretch in stretches.iter().rev() {
            reverter.revert(self.cx, self.writing, stretch).await?;
        }
        Ok(reverter)
    }

    async fn mark(&self, ways: &[&Reverter<'_>]) -> Result<Hash> {
        let mut comparer = Comparer::new(Packs::open(self.cx).await?);
        let mut text = self.choice.target.point.to_string();
        for way in ways {
            let way = [Stretch::new(self.now.clone(), way.goal.clone())];
            for file in comparer.differences(&way, &Selection::default()).await? {
                let [old, new] = [file.old, file.new].map(|node| node.map(|node| (node.hash, node.mode)));
                text += &format!("\n{:?} {old:?} {new:?}", file.path);
            }
        }
        Ok(Hash::of(text.as_bytes()))
    }
}
