//! What only the command line does with whole projects.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::cmp::Reverse;

use jiff::Timestamp;
use serde::Serialize;

use super::{Operation, ToolError};
use crate::{
    engine::{error::ErrorKind, hash::Hash, path::RelPath, task::Context, time::whole_seconds},
    kept::{KeptKind, KeptList, What},
    project::{OutsideGit, Project, ProjectId, Registry, Scope, Worktree, registry},
    runs::{self, RunFile, packing::with_sizes},
    search,
    snapshot::directory,
    stash::records,
    store::layout,
    upkeep::{UpkeepError, census, erase, usage::Usage, vacuum::vacuum},
};

/// Every project of the store, gone ones too.
pub struct ListProjects;

#[derive(Debug, Serialize)]
pub struct ProjectList {
    /// The one that was used last comes first.
    pub projects: Vec<ListedProject>,
}

#[derive(Debug, Serialize)]
pub struct ListedProject {
    pub id: ProjectId,
    /// `None` for the shared part, and if its registration is lost.
    pub path: Option<String>,
    /// Whether it is no longer there. It is known again if a command runs where it has been moved to.
    pub is_gone: bool,
    /// About what it takes in the store, with its search index and with content that others share.
    pub bytes: u64,
    pub used_at: Option<Timestamp>,
    pub turns: usize,
    pub runs: usize,
    pub stashes: usize,
    /// The revisions of its notes are among them.
    pub blobs: usize,
    /// The store that `cairn init --store` gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store: Option<String>,
}

/// What is read once for all the projects.
struct WholeStore {
    scope: Scope,
    usage: Usage,
    blobs: BTreeMap<ProjectId, Vec<(Hash, bool)>>,
    spooled: Vec<(RunFile, u64)>,
}

impl WholeStore {
    async fn of_store(cx: &Context) -> Result<Self, UpkeepError> {
        Ok(Self {
            scope: Scope::of_store(cx).await?,
            usage: Usage::open(cx).await?,
            blobs: erase::claimed_blobs(cx).await?,
            spooled: with_sizes(cx, &layout::spools()).await?,
        })
    }

    async fn describe(&self, cx: &Context, id: ProjectId) -> Result<ListedProject, UpkeepError> {
        let (project, blobs) = (self.scope.project(id), self.blobs.get(&id).map_or(&[][..], Vec::as_slice));
        let whereabouts = match project {
            Some(project) => whereabouts(cx, project).await?,
            None => None,
        };
        let spooled = Vec::from_iter(self.spooled.iter().filter(|(run, _)| run.part() == id));
        let (stashes, packed) = (records::of_project(cx, id).await?, runs::packed(cx, &[id]).await?);
        let turns = KeptList::of(cx, &self.scope.only(id), &[KeptKind::Turn], Timestamp::MIN, 0).await?.kept;
        let runs = Vec::from_iter(spooled.iter().map(|(run, _)| run).chain(&packed).map(RunFile::started_at));
        let times =
            turns.iter().map(|turn| turn.at).chain(stashes.valid.iter().map(|record| record.created_at));
        let bytes = self.usage.of_project(id).await?
            + search::index_bytes(cx, id).await?
            + erase::loose_bytes(cx, blobs.iter().map(|(hash, _)| *hash)).await?
            + spooled.iter().map(|(_, size)| size).sum::<u64>();
        Ok(ListedProject {
            id,
            path: whereabouts.as_ref().or(project.map(Project::path)).map(RelPath::absolute),
            is_gone: !id.is_shared() && whereabouts.is_none(),
            bytes,
            used_at: times.chain(runs.iter().copied()).max().map(whole_seconds),
            turns: turns
                .iter()
                .filter(|kept| matches!(&kept.what, What::Turn(turn, _) if !turn.is_first && !turn.is_idle() && !turn.stretches.is_empty()))
                .count(),
            runs: runs.len(),
            stashes: stashes.valid.len() + stashes.damaged.len(),
            blobs: blobs.len(),
            store: project.and_then(|project| project.store.as_ref()).map(RelPath::absolute),
        })
    }
}

/// Another directory may have taken its place, and have written nothing yet.
async fn whereabouts(cx: &Context, project: &Project) -> Result<Option<RelPath>, UpkeepError> {
    if let Some(path) = project.holder.top.whereabouts(cx).await? {
        return Ok(Some(path));
    }
    let worktree = Worktree::around(cx, project.path(), OutsideGit::Nearest).await?;
    let is_heir = |worktree: &Worktree| worktree.id() == Some(project.id) && worktree.top.identity.is_some();
    Ok(worktree.filter(is_heir).map(|worktree| worktree.top.path))
}

impl Operation for ListProjects {
    type Output = ProjectList;

    async fn run(self, cx: &Context) -> Result<ProjectList, ToolError> {
        let (store, mut projects) = (WholeStore::of_store(cx).await?, Vec::new());
        for id in store.scope.parts.iter().copied() {
            projects.push(store.describe(cx, id).await?);
        }
        // A process that was killed may have left a directory with nothing in it.
        projects.retain(|project| {
            project.path.is_some()
                || project.used_at.is_some()
                || project.stashes + project.blobs > 0 && !project.id.is_shared()
        });
        projects.sort_by_key(|project| Reverse(project.used_at));
        Ok(ProjectList { projects })
    }
}

/// Erases all that the store has of one project. Without `force` it only says what that is.
pub struct DropProject {
    /// Its id, or else `path` says which.
    pub id: String,
    /// A directory of it, or where it was.
    pub path: String,
    pub force: bool,
}

#[derive(Debug, Serialize)]
pub struct DroppedProject {
    pub project: ListedProject,
    pub applied: bool,
    pub freed_bytes: u64,
    /// Why some of its content may still be on the disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl DropProject {
    /// A path never stands for a project that merely lies above it, unless it is the current directory.
    async fn choose(&self, cx: &Context, scope: &Scope) -> Result<ProjectId, ToolError> {
        if let Some(id) =
            ProjectId::parse(self.id.trim().as_bytes()).filter(|id| !id.is_shared() && scope.sees(*id))
        {
            return Ok(id);
        }
        let path = directory::resolve_path(cx, &self.path).await?;
        let worktree = Worktree::around(cx, &path, OutsideGit::Nearest).await?;
        let is_meant = |worktree: &Worktree| worktree.top.path == path || cx.home_directory() == Some(&path);
        if let Some(id) = worktree.filter(is_meant).and_then(|worktree| worktree.id()) {
            return Ok(id);
        }
        let mut were_there = scope.registry.projects.iter().filter(|project| *project.path() == path);
        let why = match (were_there.next(), were_there.next()) {
            (Some(only), None) => return Ok(only.id),
            (Some(_), Some(_)) => {
                format!("several projects have been at {:?}; give an id from `cairn projects`", self.id)
            }
            (None, _) => format!(
                "{:?} is no project of this store; give a path or an id from `cairn projects`",
                self.id
            ),
        };
        Err(ToolError::of(ErrorKind::NotFound, why))
    }
}

impl Operation for DropProject {
    type Output = DroppedProject;

    async fn run(self, cx: &Context) -> Result<DroppedProject, ToolError> {
        let store = WholeStore::of_store(cx).await?;
        let id = self.choose(cx, &store.scope).await?;
        let (project, WholeStore { mut scope, usage, .. }) = (store.describe(cx, id).await?, store);
        drop(usage);
        if !self.force {
            return Ok(DroppedProject { project, applied: false, freed_bytes: 0, warning: None });
        }
        // A sandbox may have made it spool runs in its own directory.
        scope.directory = scope.project(id).map(|project| project.path().clone());
        let before = census::own_bytes(cx).await.map_err(ToolError::io)?;
        let loose_bytes = erase::erase_project(cx, &scope, id).await?;
        let stop = vacuum(cx, &[]).await?;
        let freed_bytes =
            loose_bytes + before.saturating_sub(census::own_bytes(cx).await.map_err(ToolError::io)?);
        let warning = stop.map(|why| format!("some of its content is still on the disk, because {why}"));
        Ok(DroppedProject { project, applied: true, freed_bytes, warning })
    }
}

/// The store that `cairn init --store` gave the project which holds this directory, if it gave it one.
pub struct FindStore(pub RelPath);

impl Operation for FindStore {
    type Output = Option<RelPath>;

    const USES_STORE: bool = false;

    async fn run(self, cx: &Context) -> Result<Option<RelPath>, ToolError> {
        if Registry::load(cx).await?.projects.iter().all(|project| project.store.is_none()) {
            return Ok(None);
        }
        let Some(worktree) = Worktree::around(cx, &self.0, OutsideGit::Nearest).await? else {
            return Ok(None);
        };
        let store = worktree.project.store.clone();
        if store.is_some() && worktree.id().is_some() {
            // It may have moved.
            let _ = worktree.register(cx).await;
        }
        Ok(store)
    }
}

/// Notes in the usual store that the project at `top` has another, or no longer has.
pub struct RememberStore {
    pub top: RelPath,
    pub store: Option<RelPath>,
}

impl Operation for RememberStore {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        let worktree = Worktree::around(cx, &self.top, OutsideGit::Itself).await?;
        let Some(worktree) = worktree.filter(|worktree| worktree.project.store != self.store) else {
            return Ok(());
        };
        let id = worktree.register(cx).await?.project.id;
        Ok(registry::update(cx, id, |project| project.store = self.store).await?)
    }
}
