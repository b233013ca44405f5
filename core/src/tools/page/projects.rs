//! The project that the page shows, and those that it can move to.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::cmp::Reverse;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::page_tool;
use crate::{
    engine::{effect::ask, error::ErrorKind, hash::Hash, task::Context},
    project::{OutsideGit, Registry, Scope, Worktree},
    runs::places,
    store::layout,
    timeline::TimelineFile,
    tools::{Operation, ToolError, argument},
};

/// Only a project that the store knows can be picked.
pub async fn enter(cx: Context, top: Option<String>) -> Result<Context, ToolError> {
    let Some(top) = top else { return Ok(cx) };
    let path = argument::inner_path(top.trim_start_matches('/'))?;
    let moved = cx.moved_to(path.clone());
    match Worktree::around(&moved, &path, OutsideGit::Nearest).await? {
        Some(worktree) if worktree.id().is_some() && worktree.top.path == path => Ok(moved),
        _ => Err(ToolError::of(
            ErrorKind::NotFound,
            format!("{top:?} is no project of this store; pick another"),
        )),
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageStatus {}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Status {
    project: String,
    read_only: bool,
    /// It changes when a list may have.
    version: Hash,
}

page_tool!(PageStatus => Status, "page_status", READS);

impl Operation for PageStatus {
    type Output = Status;

    async fn run(self, cx: &Context) -> Result<Status, ToolError> {
        // A directory that can have no timeline still has runs and stashes. The timeline says what is wrong with it.
        let worktree = argument::worktree(cx, None).await.ok();
        let scope = Scope::of_caller(cx).await?;
        let mut places = places::existing(cx, &scope).await.map_err(ToolError::io)?;
        places.extend(scope.parts.iter().flat_map(|part| [layout::stashes(*part), layout::runs(*part)]));
        places.extend([layout::attempts(), layout::evo_index()]);
        places.extend(
            worktree
                .iter()
                .filter(|worktree| worktree.id().is_some())
                .map(|worktree| worktree.timeline_file().place()),
        );
        let stamps = cx.ask(ask::Inspect { places }).await.map_err(ToolError::io)?;
        Ok(Status {
            project: worktree
                .map_or_else(|| argument::directory(cx, None), |worktree| worktree.top.path.absolute()),
            read_only: cx.settings().read_only,
            version: Hash::of(format!("{stamps:?}").as_bytes()),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageProjects {}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Projects {
    /// Each worktree that is still there. That with the newest turn comes first.
    projects: Vec<Offered>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Offered {
    path: String,
    #[cfg_attr(test, schemars(with = "Option<String>"))]
    worked_at: Option<Timestamp>,
    /// Then another `cairn ui` has to show it.
    has_own_store: bool,
}

page_tool!(PageProjects => Projects, "page_projects", READS);

impl Operation for PageProjects {
    type Output = Projects;

    async fn run(self, cx: &Context) -> Result<Projects, ToolError> {
        let mut found = BTreeMap::new();
        for project in &Registry::load(cx).await?.projects {
            let mut tops = Vec::from([(project.holder.top.clone(), None)]);
            for file in TimelineFile::current(cx, project).await.map_err(ToolError::io)? {
                // Verify reports a damaged one.
                let Ok(Some(timeline)) = file.read(cx).await else { continue };
                tops.push((timeline.top, timeline.turns.recent.last().map(|turn| turn.until)));
            }
            for (top, worked_at) in tops {
                let Some(path) = top.whereabouts(cx).await.map_err(ToolError::io)? else { continue };
                let has_own_store = project.store.is_some();
                found.insert(path.clone(), Offered { path: path.absolute(), worked_at, has_own_store });
            }
        }
        let mut projects = Vec::from_iter(found.into_values());
        projects.sort_by_key(|project| Reverse(project.worked_at));
        Ok(Projects { projects })
    }
}
