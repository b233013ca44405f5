use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        hash::{Hash, Reference},
        page::Page,
        task::{Access, Context, Domain},
    },
    notes::{
        self,
        merge::{Conflict, Merge, merge},
    },
    tools::{Hints, NextAction, NextStep, Operation, Reply, Tool, ToolError, argument},
};

/// Merge two heads of a subject after a fork: by line for text, by path for trees. If that is
/// clean it adds the merge revision. Otherwise read each conflict's `marked` hash, and evo_add your
/// resolution with both heads as parents.
#[derive(Deserialize, JsonSchema)]
pub struct EvoMerge {
    /// The subject, exactly.
    pub subject: String,
    /// The two revisions. Default: the heads, if there are two.
    #[serde(default)]
    pub heads: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum MergeResult {
    Clean { merged: bool, revision: Hash, snapshot: Reference },
    Conflicted { merged: bool, conflicts: Vec<Conflict>, conflict_count: usize, next: Vec<NextStep> },
}

impl Reply for MergeResult {}

impl Tool for EvoMerge {
    const NAME: &str = "evo_merge";
    const HINTS: Hints = Hints::ADDS.idempotent();
    const ACCESS: Access = Access::NONE.changes(Domain::Blobs).reads(Domain::Stashes);
    const GUARDS: &[&str] = &["heads"];
}

impl Operation for EvoMerge {
    type Output = MergeResult;

    async fn run(self, cx: &Context) -> Result<MergeResult, ToolError> {
        let (subject, mut heads) = (notes::resolve(cx, self.subject.clone()).await?, Vec::new());
        for head in argument::few(self.heads)? {
            heads.push(argument::hash(cx, &head).await?);
        }
        Ok(match merge(cx, subject, heads).await? {
            Merge::Clean { revision, snapshot } => MergeResult::Clean { merged: true, revision, snapshot },
            Merge::Conflicted(parents, conflicts) => {
                let read =
                    |first: &Conflict| NextAction::ReadBlob { hash: first.marked }.to("see a marked text");
                let is_tree = conflicts.iter().any(|conflict| conflict.path.is_some());
                let settle =
                    NextAction::AddRevision { subject: self.subject, parents, is_tree }.to("settle it");
                let next = Vec::from_iter(conflicts.first().map(read).into_iter().chain([settle]));
                MergeResult::Conflicted {
                    merged: false,
                    conflict_count: conflicts.len(),
                    conflicts: Page::new(cx).beside(&next).cut(conflicts),
                    next,
                }
            }
        })
    }
}
