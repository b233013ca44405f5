//! Finding the project that a directory belongs to.

use alloc::{boxed::Box, format, string::String};

use super::{Fingerprint, Project, ProjectId, Registry, registry::LockedRegistry};
use crate::{
    engine::{
        effect::{IoResult, ask, if_present},
        error::Result,
        hash::Hash,
        path::RelPath,
        task::Context,
    },
    git::{Checkout, Lineage, find_top, inspect},
    store::{Writing, layout},
};

/// One checkout of a project. Outside git, it is the project's directory.
#[derive(Clone, Debug)]
pub struct Worktree {
    pub top: Fingerprint,
    /// The project as it is now, which the registry may not know yet.
    pub project: Project,
    checkout: Option<Checkout>,
    standing: Standing,
}

/// What the registry says of the project.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Standing {
    Registered,
    /// It has moved, or something else of it has changed.
    Outdated,
    Unregistered,
    /// It is unregistered, and has the path of this project, which is gone.
    Replacing(Box<Project>),
    /// It is to take the place of that project all the same.
    Inheriting,
}

/// Which directory is the project where there is no repository.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutsideGit {
    /// The nearest that is one already, as a server's first root is.
    Nearest,
    NearestOrItself,
    Itself,
}

impl Worktree {
    pub const MAIN: &str = "main";

    /// `None` if `directory` is in no project. It need not exist.
    pub async fn around(cx: &Context, directory: &RelPath, outside_git: OutsideGit) -> Result<Option<Self>> {
        let registry = Registry::load(cx).await?;
        if let Some((top, git, checkout)) = find_top(cx, directory).await?
            && !Fingerprint::is_too_wide(cx, &top)
        {
            let top = Fingerprint::with_top(cx, top, Some(git)).await?;
            return Ok(Some(Self::at(cx, &registry, top, Some(checkout)).await?));
        }
        let first_root = cx.settings().roots.first().map(|root| &root.real);
        let upwards = core::iter::successors(Some(directory.clone()), |at| Some(at.parent()));
        let upwards = upwards.take_while(|at| !Fingerprint::is_too_wide(cx, at)).collect();
        let mut itself = None;
        for top in Fingerprint::of_each(cx, upwards).await? {
            let is_project = outside_git == OutsideGit::Itself || first_root == Some(&top.path);
            let worktree = Self::at(cx, &registry, top, None).await?;
            if is_project || worktree.id().is_some() {
                return Ok(Some(worktree));
            }
            itself = itself.or(Some(worktree));
        }
        Ok(itself.filter(|_| outside_git == OutsideGit::NearestOrItself))
    }

    async fn at(
        cx: &Context,
        registry: &Registry,
        top: Fingerprint,
        checkout: Option<Checkout>,
    ) -> IoResult<Self> {
        let main = match checkout.as_ref().and_then(Checkout::link) {
            Some((main, _)) => {
                let git = inspect(cx, &main.child(".git")).await?;
                Fingerprint::with_top(cx, main, git).await?
            }
            None => top.clone(),
        };
        let (mut project, mut standing) = recognise(cx, registry, main, checkout.as_ref()).await?;
        if let Some(checkout) = &checkout {
            let known = registry.get(project.id);
            let has_new_git = known.is_none_or(|known| !known.holder.top.has_git_of(&project.holder.top));
            if has_new_git
                || project.lineage.commit.is_none() && Lineage::first_commit(cx, checkout).await?.is_some()
            {
                project.lineage = Lineage::of(cx, checkout).await?;
            }
        }
        if registry.is_durable() && registry.get(project.id) == Some(&project) {
            standing = Standing::Registered;
        }
        Ok(Self { top, project, checkout, standing })
    }

    /// `None` while the project is not registered, and so has nothing in the store.
    pub fn id(&self) -> Option<ProjectId> {
        matches!(self.standing, Standing::Registered | Standing::Outdated | Standing::Inheriting)
            .then_some(self.project.id)
    }

    /// Whether `git worktree add` made it.
    pub fn is_linked(&self) -> bool {
        self.checkout.as_ref().is_some_and(Checkout::is_linked)
    }

    /// What tells it from the project's other worktrees. It is safe in a file's name, and survives a move.
    pub fn name(&self) -> String {
        match self.checkout.as_ref().and_then(Checkout::link) {
            Some((_, name)) => format!("{:.12}", Hash::of(name)),
            None => Self::MAIN.into(),
        }
    }

    /// If this is an unrelated repository at the path of a project that is gone: the same, as that project.
    pub fn as_heir(&self) -> Option<Self> {
        let Standing::Replacing(gone) = &self.standing else { return None };
        let mut project = gone.clone().taken_over_by(self.project.holder.top.clone());
        project.lineage = self.project.lineage.clone();
        Some(Self { project, standing: Standing::Inheriting, ..self.clone() })
    }

    /// Makes the registry know the project as it is now. Call it before writing to the project's part.
    pub async fn register(self, cx: &Context) -> Result<Self> {
        if self.standing == Standing::Registered {
            return Ok(self);
        }
        let writing = Writing::begin(cx).await?;
        let mut locked = LockedRegistry::open(cx).await?;
        // Another process may have been first.
        let mut now = Self::at(cx, &locked.registry, self.top, self.checkout).await?;
        if self.standing == Standing::Inheriting {
            now = now.as_heir().unwrap_or(now);
        }
        if now.id().is_none() {
            now.project.has_gathered = has_nothing_to_gather(cx).await?;
        }
        if now.standing != Standing::Registered {
            locked.put(&writing, now.project.clone()).await?;
        }
        Ok(Self { standing: Standing::Registered, ..now })
    }
}

/// Whether the shared part has no stash or run that could be a new project's.
async fn has_nothing_to_gather(cx: &Context) -> IoResult<bool> {
    let directories = [layout::stashes(ProjectId::SHARED), layout::runs(ProjectId::SHARED), layout::spools()];
    let listings = cx.ask(ask::Names { directories: directories.into() }).await?;
    Ok(listings
        .into_iter()
        .all(|names| if_present(names).is_ok_and(|names| names.is_none_or(|names| names.is_empty()))))
}

/// The project that `now` is the main directory of.
async fn recognise(
    cx: &Context,
    registry: &Registry,
    now: Fingerprint,
    checkout: Option<&Checkout>,
) -> IoResult<(Project, Standing)> {
    let held = registry.projects.iter().filter_map(|project| Some((project, project.held_by(&now)?)));
    if let Some((_, project)) = held.max_by_key(|(known, _)| known.holder.top.identity == now.identity) {
        return Ok((project, Standing::Outdated));
    }
    let mut standing = Standing::Unregistered;
    for project in &registry.projects {
        // A move to another file system makes a copy, and then removes the original.
        let (is_copy, has_its_path) = (project.holder.top.has_git_of(&now), *project.path() == now.path);
        if !is_copy && !has_its_path || project.holder.top.whereabouts(cx).await?.is_some() {
            continue;
        }
        let is_related = match checkout {
            Some(_) if is_copy && project.lineage.commit.is_none() => true,
            Some(checkout) => project.lineage.is_shared_by(cx, checkout).await?,
            // It may have been restored, or be about to get its files back.
            None => true,
        };
        if is_related {
            return Ok((project.clone().taken_over_by(now), Standing::Outdated));
        }
        if has_its_path {
            standing = Standing::Replacing(project.clone().into());
        }
    }
    Ok((Project::new(cx, now, &registry.projects), standing))
}
