//! Turning a project's checkpoints on and off, for the hooks that `cairn init` registers for the whole account.

use alloc::{collections::BTreeSet, vec::Vec};

use serde::Serialize;

use crate::{
    engine::{path::RelPath, task::Context},
    project::{Client, OutsideGit, Registry, Switch, Worktree, registry},
    timeline::{TimelineError, TimelineFile, hook::is_on},
    tools::{Operation, ToolError},
};

#[derive(Clone)]
pub struct SwitchHooks {
    pub top: RelPath,
    pub clients: Vec<Client>,
    pub switch: Switch,
}

impl Operation for SwitchHooks {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        let Some(worktree) = Worktree::around(cx, &self.top, OutsideGit::Itself).await? else {
            return Ok(());
        };
        // No hook would start a timeline here anyway.
        if self.switch == Switch::Off && worktree.id().is_none() && !worktree.top.is_git {
            return Ok(());
        }
        let id = worktree.register(cx).await?.project.id;
        let switches = self.clients.iter().map(|client| (*client, self.switch));
        Ok(registry::update(cx, id, |project| project.hooks.extend(switches)).await?)
    }
}

/// Whether a project other than that at `top` is still there, and gets checkpoints from this client's hooks.
pub struct IsOnElsewhere {
    pub top: RelPath,
    pub client: Client,
}

impl Operation for IsOnElsewhere {
    type Output = bool;

    async fn run(self, cx: &Context) -> Result<bool, ToolError> {
        let own =
            Worktree::around(cx, &self.top, OutsideGit::Itself).await?.and_then(|worktree| worktree.id());
        for project in Registry::load(cx).await?.projects.iter().filter(|project| Some(project.id) != own) {
            // One that was set up for other clients does not need this one's.
            if (project.hooks.is_empty() || project.hooks.contains_key(&self.client))
                && is_on(cx, project, Some(self.client)).await.map_err(ToolError::io)?
                && project.holder.top.whereabouts(cx).await.map_err(ToolError::io)?.is_some()
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A client that `init` has turned on in a project.
#[derive(Debug, Serialize)]
pub struct HookUse {
    pub client: Client,
    /// In any of its worktrees.
    pub has_fired: bool,
}

impl HookUse {
    /// `heard` are the clients that the worktree's own timeline has heard from.
    pub(crate) async fn in_project(
        cx: &Context,
        worktree: &Worktree,
        heard: &BTreeSet<Client>,
    ) -> Result<Vec<Self>, TimelineError> {
        let on = worktree.project.hooks.iter().filter(|(_, switch)| **switch == Switch::On);
        let mut uses =
            Vec::from_iter(on.map(|(client, _)| Self { client: *client, has_fired: heard.contains(client) }));
        if !worktree.project.linked.is_empty() && uses.iter().any(|it| !it.has_fired) {
            for file in TimelineFile::current(cx, &worktree.project).await? {
                let Ok(Some(timeline)) = file.read(cx).await else { continue };
                uses.iter_mut().for_each(|it| it.has_fired |= timeline.clients.contains(&it.client));
            }
        }
        Ok(uses)
    }
}
