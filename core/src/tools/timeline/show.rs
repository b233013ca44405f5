use alloc::{string::String, vec::Vec};

use serde::Serialize;

use crate::{
    engine::{page::Page, task::Context},
    snapshot::{
        diff::{Binaries, LeftOut, LineCounts, PatchPage},
        tree::Selection,
    },
    store::pack::Packs,
    timeline::{
        Client, Kind, Point, Resolved, Timeline, TimelineError,
        changes::{Comparer, PathChange, by_path},
        describe_protected, has_changed_git,
        listing::Turns,
    },
    tools::{Operation, ToolError, argument},
};

/// The patch of a turn or a step.
pub struct ShowTurn {
    /// By default, the newest turn that changed something.
    pub point: Option<Point>,
    /// Count each file's lines instead.
    pub stat: bool,
    pub binaries: Binaries,
}

#[derive(Debug, Serialize)]
pub struct Shown {
    pub of: Point,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    pub label: String,
    pub changes: Vec<PathChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<Vec<LineCounts>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    /// What it has changed outside the checkpoints, which is kept only to be put back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected: Option<String>,
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub changed_git: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
}

impl Operation for ShowTurn {
    type Output = Shown;

    async fn run(self, cx: &Context) -> Result<Shown, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let (timeline, mut comparer) = (timeline.ok_or(TimelineError::NoCheckpoints)?, Comparer::new(packs));
        let Resolved { point, turn, stretches } = match self.point {
            Some(point) => timeline.resolve(&comparer.packs, point).await?.change()?,
            None => newest_change(&timeline, &mut comparer).await?,
        };
        let (changes, mut left_out) = comparer.shown_files(&stretches).await?;
        let (mut patches, mut stat) = (PatchPage::new(cx, comparer.sides(), 3, self.binaries), Vec::new());
        for file in &changes.files {
            if self.stat {
                stat.push(patches.count(file).await?);
            } else {
                patches.add(&mut Page::new(cx), file, 0).await?;
            }
        }
        left_out.splice(..0, patches.left_out);
        Ok(Shown {
            of: point,
            kind: turn.kind,
            client: turn.client,
            label: turn.label,
            changes: by_path(&changes.files),
            patch: (!self.stat).then_some(patches.patch.text),
            stat: self.stat.then_some(stat),
            left_out,
            protected: describe_protected(&stretches),
            changed_git: has_changed_git(&stretches),
            warning: changes.warning(),
        })
    }
}

async fn newest_change(timeline: &Timeline, comparer: &mut Comparer) -> Result<Resolved, TimelineError> {
    let mut turns = Turns::of(timeline, &comparer.packs);
    while let Some((turn, _)) = turns.next().await? {
        let has_side_effects =
            describe_protected(&turn.stretches).is_some() || has_changed_git(&turn.stretches);
        if has_side_effects || !comparer.differences(&turn.stretches, &Selection::default()).await?.is_empty()
        {
            return Ok(Resolved::whole(turn));
        }
    }
    Err(TimelineError::NothingToShow)
}
