//! Runs, which only the command line makes.

use alloc::{string::String, vec::Vec};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{effect::Exit, task::Context},
    snapshot::directory::{self, Project},
    timeline::runs::{
        self, RunId,
        capture::{Captured, capture},
    },
    tools::{Operation, ToolError, argument},
};

/// Keeps the output of the process that the driver has started.
pub struct KeepRun {
    pub command: String,
    pub budget: usize,
}

impl Operation for KeepRun {
    type Output = Captured;

    async fn run(self, cx: &Context) -> Result<Captured, ToolError> {
        Ok(capture(cx, &self.command, self.budget).await?)
    }
}

pub struct TidyRuns;

impl Operation for TidyRuns {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        Ok(runs::upkeep::after_run(cx).await?)
    }
}

/// Those of the project where the caller works.
#[derive(Deserialize, JsonSchema)]
pub struct ListRuns {
    pub limit: usize,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ListedRun {
    pub id: RunId,
    pub command: String,
    #[cfg_attr(test, schemars(with = "String"))]
    pub started_at: Timestamp,
    #[serde(flatten)]
    pub exit: Option<Exit>,
    pub is_running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub printed_bytes: Option<u64>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RunList {
    /// Newest first.
    pub runs: Vec<ListedRun>,
    pub total: usize,
}

impl Operation for ListRuns {
    type Output = RunList;

    async fn run(self, cx: &Context) -> Result<RunList, ToolError> {
        let directory = directory::resolve_path(cx, &argument::directory(cx, None)).await?;
        let all = runs::of_project(cx, &Project::of(cx, &directory).await.map_err(ToolError::io)?).await?;
        let mut listed = Vec::new();
        for kept in all.iter().take(self.limit) {
            let Some(run) = kept.read(cx).await? else { continue };
            listed.push(ListedRun {
                id: kept.id(),
                command: run.command,
                started_at: run.started_at,
                exit: run.ending.map(|ending| ending.exit),
                is_running: run.ending.is_none() && kept.is_in_use(cx).await,
                ended_at: run.ending.map(|ending| ending.at),
                printed_bytes: run.ending.map(|ending| ending.printed_bytes),
            });
        }
        Ok(RunList { runs: listed, total: all.len() })
    }
}
