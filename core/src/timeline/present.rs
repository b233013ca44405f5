//! The project as it is now, for the commands that work from its checkpoints.

use super::{Growth, Kind, Result, Taken, Timeline, TimelineError, by_hand, coverage::Coverage};
use crate::{
    engine::{hash::Hash, task::Context},
    project::Worktree,
    store::pack::Packs,
};

/// A timeline, with the tree and the coverage of its latest checkpoint.
pub struct Present {
    pub timeline: Timeline,
    pub packs: Packs,
    pub root: Hash,
    pub coverage: Coverage,
}

impl Present {
    /// Records what has changed since the latest checkpoint. It begins no timeline.
    pub async fn catch_up(cx: &Context, worktree: &Worktree) -> Result<(Taken, Growth)> {
        worktree.timeline(cx).await?.and_then(|it| it.latest).ok_or(TimelineError::NoCheckpoints)?;
        by_hand(cx, worktree, Kind::Outside, "").await
    }

    pub async fn read(cx: &Context, worktree: &Worktree) -> Result<Self> {
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let timeline = timeline.ok_or(TimelineError::NoCheckpoints)?;
        let latest = timeline.latest.as_ref().ok_or(TimelineError::NoCheckpoints)?;
        let (root, coverage) = (latest.root, Coverage::read(&packs, latest.coverage).await?);
        Ok(Self { timeline, packs, root, coverage })
    }
}
