//! All that is not committed.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    changes::{Changes, Found, Part},
    page_tool,
    turns::NamedTurn,
};
use crate::{
    engine::{page::Page, path::RelPath, task::Context},
    project::Worktree,
    timeline::{commit::Review, present::Present},
    tools::{Operation, ToolError, argument},
    upkeep::due::after_checkpoint,
};

/// Makes the person's latest edits a turn, so that they can be shown and named.
pub async fn catch_up(cx: &Context, worktree: &Worktree) -> Result<(), ToolError> {
    if !cx.settings().read_only {
        after_checkpoint(cx, Present::catch_up(cx, worktree).await?.1).await;
    }
    Ok(())
}

pub async fn read(cx: &Context, worktree: &Worktree) -> Result<(Review, Found), ToolError> {
    let (review, changes) = Review::read(cx, worktree).await?;
    let (sides, left_out) = (review.sides(), review.left_out.clone());
    Ok((review, Found { sides, changes, left_out }))
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageReview {
    /// Whether a checkpoint comes first.
    looks_again: bool,
    part: Part,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Reviewed {
    #[serde(flatten)]
    changes: Changes,
    /// Oldest first.
    turns: Vec<OpenTurn>,
    /// The files that are as HEAD has them, but not so in git's index.
    only_staged: Vec<RelPath>,
}

/// One that has changes which are not committed.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct OpenTurn {
    #[serde(flatten)]
    turn: NamedTurn,
    file_count: usize,
}

page_tool!(PageReview => Reviewed, "page_review", READS);

impl Operation for PageReview {
    type Output = Reviewed;

    async fn run(self, cx: &Context) -> Result<Reviewed, ToolError> {
        let worktree = argument::worktree(cx, None).await?;
        if self.looks_again {
            catch_up(cx, &worktree).await?;
        }
        let ((review, found), mut counts) = (read(cx, &worktree).await?, BTreeMap::<u64, usize>::new());
        for file in &found.changes.files {
            let mut turns = Vec::from_iter(
                review.attributions(&[file]).into_iter().filter_map(|attribution| attribution.turn),
            );
            turns.dedup();
            turns.into_iter().for_each(|turn| *counts.entry(turn).or_default() += 1);
        }
        let open = |(number, file_count)| {
            Some(OpenTurn { turn: NamedTurn::of(review.turns.get(&number)?), file_count })
        };
        let turns = counts.into_iter().filter_map(open).collect();
        let shown = BTreeSet::from_iter(review.differences.iter().map(|file| &file.path));
        let only_staged =
            Page::new(cx).share(16).cut(review.staged().iter().filter(|path| !shown.contains(path)).cloned());
        Ok(Reviewed { changes: self.part.show_counted(cx, found, Some(&review)).await?, turns, only_staged })
    }
}
