//! Runs, which only the command line makes.

use alloc::{string::String, vec::Vec};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{effect::Exit, task::Context},
    project::{Elsewhere, Scope},
    runs::{
        self, RunError, RunFile, RunId,
        capture::{Captured, capture},
    },
    tools::{Operation, ToolError},
    upkeep::due::after_run,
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
        Ok(after_run(cx).await?)
    }
}

/// Those that the caller sees.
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
    #[serde(skip)]
    pub elsewhere: Option<Elsewhere>,
}

impl ListedRun {
    /// `None` if it has gone.
    pub(crate) async fn of(cx: &Context, file: &RunFile) -> Result<Option<Self>, RunError> {
        let Some(run) = file.read(cx).await? else { return Ok(None) };
        Ok(Some(Self {
            id: file.id(),
            command: run.command,
            started_at: run.started_at,
            exit: run.ending.map(|ending| ending.exit),
            is_running: run.ending.is_none() && file.is_in_use(cx).await,
            ended_at: run.ending.map(|ending| ending.at),
            printed_bytes: run.ending.map(|ending| ending.printed_bytes),
        }))
    }
}

impl Operation for ListRuns {
    type Output = RunList;

    async fn run(self, cx: &Context) -> Result<RunList, ToolError> {
        let scope = Scope::of_caller(cx).await?;
        let (all, mut listed) = (runs::in_scope(cx, &scope).await?, Vec::new());
        for file in all.iter().take(self.limit) {
            listed.extend(ListedRun::of(cx, file).await?);
        }
        let elsewhere = runs::elsewhere(cx, &scope).await.map_err(ToolError::io)?;
        Ok(RunList { runs: listed, total: all.len(), elsewhere })
    }
}
