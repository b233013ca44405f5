//! The runs that the command line makes, and the list of all.

use alloc::{string::String, vec::Vec};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    content::command::Command,
    engine::{effect::Exit, task::Context},
    project::{Elsewhere, Scope},
    runs::{
        self, Origin, RunError, RunFile, RunId, Start,
        capture::{Captured, Output, capture},
    },
    timeline::{self, Point},
    tools::{Operation, ToolError},
    upkeep::due::{after_checkpoint, after_run},
};

/// Keeps the output of the process that the driver has started.
pub struct KeepRun {
    /// The driver shows it while the process runs, once there is progress.
    pub id: RunId,
    pub command: String,
    /// `None` if nobody would see a digest.
    pub budget: Option<usize>,
}

impl Operation for KeepRun {
    type Output = Captured;

    async fn run(self, cx: &Context) -> Result<Captured, ToolError> {
        let (scope, at) =
            (runs::scope_of_caller(cx).await.map_err(ToolError::io)?, cx.now().await.map_err(ToolError::io)?);
        let directory = cx.home_directory().cloned().unwrap_or_default().absolute();
        let work = Command::read(&self.command, &directory, None).work;
        let start = Start { id: self.id, command: self.command, work, label: None, at, origin: None };
        Ok(capture(cx, &scope, start, Output::Process, self.budget).await?)
    }
}

/// What follows a run, once its digest is out.
pub struct FinishRun(pub RunId);

impl Operation for FinishRun {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        let scope = runs::scope_of_caller(cx).await.map_err(ToolError::io)?;
        // In a sandbox this fails, and the agent's hook makes up for it.
        if let Some(home) = &scope.home
            && let Ok(Some((checkpoint, growth))) = timeline::after_command(cx, home).await
        {
            if let Ok(run) = runs::with_id(cx, self.0).await {
                let _ = run.tie(cx, Origin { root: checkpoint.root, turn: None, step: None }, None).await;
            }
            after_checkpoint(cx, growth).await;
        }
        Ok(after_run(cx, &scope).await?)
    }
}

/// Those that the caller sees.
#[derive(Deserialize, JsonSchema)]
pub struct ListRuns {
    pub limit: usize,
}

#[derive(Clone, Debug, Serialize)]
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
    /// The agent's step that ran it, or its turn if it changed nothing.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    pub step: Option<Point>,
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
        let step = |origin: Origin| {
            let turn = origin.turn?;
            Some(origin.step.map_or(Point::After(turn), |step| Point::Step(turn, step)))
        };
        Ok(Some(Self {
            id: file.id(),
            exit: run.exit(),
            step: run.origin.and_then(step),
            command: run.command,
            started_at: run.started_at,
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
