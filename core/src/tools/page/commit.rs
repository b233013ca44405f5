//! Commits of turns. It is a preview, unless it comes with the `plan` of one that still holds.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    engine::{hash::Hash, task::Context},
    git::Listener,
    timeline::{
        TimelineError, TurnRange,
        commit::{Attendance, CommitTurns, Committed, Grouping, Message, Refusal},
    },
    tools::{Operation, ToolError, argument},
    upkeep::due::after_checkpoint,
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PageCommit {
    turns: Vec<u64>,
    /// One commit for each turn.
    each: bool,
    /// Default: from the prompts.
    message: Option<String>,
    #[schemars(with = "Option<String>")]
    plan: Option<Hash>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Commits {
    Planned {
        #[serde(flatten)]
        committed: Committed,
        /// That of the first commit.
        message: String,
        plan: Option<Hash>,
    },
    Made(Committed),
    /// The chosen turns build on these.
    Needs {
        why: String,
        turns: BTreeSet<u64>,
    },
}

page_tool!(PageCommit => Commits, "page_commit", DESTROYS);

impl Operation for PageCommit {
    type Output = Commits;

    async fn run(self, cx: &Context) -> Result<Commits, ToolError> {
        if self.turns.is_empty() {
            return Err(ToolError::invalid("tick the turns to commit first"));
        }
        let (worktree, mut confirmed) = (argument::worktree(cx, None).await?, self.plan);
        loop {
            let request = CommitTurns {
                turns: self.turns.iter().map(|turn| TurnRange(*turn..=*turn)).collect(),
                grouping: if self.each { Grouping::Each } else { Grouping::Together },
                message: self.message.clone().map_or(Message::FromPrompts, Message::Given),
                adds_notes: false,
                is_dry_run: confirmed.is_none(),
            };
            let (committed, growth) =
                match request.make(cx, &worktree, Attendance { listener: Listener::Caller, confirmed }).await
                {
                    Err(TimelineError::NotCommitted(Refusal::Needs { why, turns, .. })) => {
                        return Ok(Commits::Needs { why, turns });
                    }
                    Err(TimelineError::NotCommitted(Refusal::Outdated)) => {
                        confirmed = None;
                        continue;
                    }
                    outcome => outcome?,
                };
            after_checkpoint(cx, growth).await;
            let message = committed.commits.first().map(|first| first.message.clone()).unwrap_or_default();
            return Ok(match confirmed {
                None => Commits::Planned { plan: committed.plan, message, committed },
                Some(_) => Commits::Made(committed),
            });
        }
    }
}
