//! Finding the project that a directory belongs to.

use alloc::{boxed::Box, rc::Rc, string::String};
use core::cmp::Reverse;

use super::{Fingerprint, Project, ProjectId, Registry, registration::Linked, registry::LockedRegistry};
use crate::{
    engine::{
        effect::{IoResult, ask, if_present},
        error::Result,
        path::RelPath,
        task::Context,
    },
    git::{Checkout, Lineage, find_top},
    store::{Writing, layout},
};

/// One checkout of a project. Outside git, it is the project's directory.
#[derive(Clone, Debug)]
pub struct Worktree {
    pub top: Fingerprint,
    /// The project as it is now, which the registry may not know yet.
    pub project: Project,
    /// What tells it from the project's other worktrees. It is safe in a file's name, and survives a move.
    pub name: String,
    checkout: Option<Checkout>,
    recognition: Recognition,
}

/// What the registry says of the project.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Recognition {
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
        let (registry, last) = (Registry::load(cx).await?, &cx.caches().projects.worktree);
        if let Some((asked, known, worktree)) = last.get(cx)
            && Rc::ptr_eq(&known, &registry)
            && (asked == *directory || worktree.top.path == *directory)
        {
            return Ok(Some(worktree));
        }
        let found = find_top(cx, directory).await?.filter(|(top, ..)| !Fingerprint::is_too_wide(cx, top));
        let outer = found.as_ref().map(|(top, ..)| top.clone()).unwrap_or_default();
        if let Some(worktree) = Self::with_broken_link(cx, &registry, directory, &outer).await? {
            return Ok(Some(worktree));
        }
        if let Some((top, git, checkout)) = found {
            let top = Fingerprint::with_top(cx, top, Some(git)).await?;
            let worktree = Self::at(cx, &registry, top, Some(checkout)).await?;
            last.set(cx, (directory.clone(), registry, worktree.clone()));
            return Ok(Some(worktree));
        }
        let first_root = cx.settings().roots.first().map(|root| &root.real);
        let upwards = core::iter::successors(Some(directory.clone()), |at| Some(at.parent()));
        let upwards = upwards.take_while(|at| !Fingerprint::is_too_wide(cx, at)).collect();
        // The fallback yields only to a project above it that has checkpoints. A server with a wide root makes one too,
        // and that is no reason to take checkpoints of all that it holds.
        let mut fallback = None;
        for top in Fingerprint::of_each(cx, upwards).await? {
            let is_first_root = first_root == Some(&top.path);
            let worktree = Self::at(cx, &registry, top, None).await?;
            let counts = match worktree.id() {
                Some(id) if fallback.is_some() => !cx.names(&layout::timelines(id)).await?.is_empty(),
                id => id.is_some() || outside_git == OutsideGit::Itself,
            };
            if counts {
                return Ok(Some(worktree));
            }
            if is_first_root || fallback.is_none() && outside_git == OutsideGit::NearestOrItself {
                fallback = Some(worktree);
            }
        }
        Ok(fallback)
    }

    /// The linked worktree around `directory` and below `outer` that git no longer takes for one.
    async fn with_broken_link(
        cx: &Context,
        registry: &Registry,
        directory: &RelPath,
        outer: &RelPath,
    ) -> IoResult<Option<Self>> {
        for project in &registry.projects {
            for Linked { name, top: then, .. } in &project.linked {
                if !directory.starts_with(&then.path) || outer.starts_with(&then.path) {
                    continue;
                }
                let top = Fingerprint::at(cx, then.path.clone()).await?;
                if top.is_same_directory(then) {
                    let (project, name) = (project.clone(), name.clone());
                    return Ok(Some(Self {
                        top,
                        project,
                        name,
                        checkout: None,
                        recognition: Recognition::Registered,
                    }));
                }
            }
        }
        Ok(None)
    }

    async fn at(
        cx: &Context,
        registry: &Registry,
        top: Fingerprint,
        checkout: Option<Checkout>,
    ) -> IoResult<Self> {
        let linked_to = checkout.as_ref().and_then(Checkout::linked_to);
        let main = match linked_to.clone() {
            Some(main) => Fingerprint::at(cx, main).await?,
            None => top.clone(),
        };
        let (mut project, mut recognition) = recognise(cx, registry, main, checkout.as_ref()).await?;
        if let Some(checkout) = &checkout {
            let known = registry.get(project.id);
            let has_new_git = known.is_none_or(|known| !known.holder.top.has_git_of(&project.holder.top));
            if has_new_git
                || project.lineage.commit.is_none() && Lineage::first_commit(cx, checkout).await?.is_some()
            {
                project.lineage = Lineage::of(cx, checkout).await?;
            }
        }
        let name = if linked_to.is_some() { project.link(cx, &top).await? } else { Self::MAIN.into() };
        if registry.is_durable() && registry.get(project.id) == Some(&project) {
            recognition = Recognition::Registered;
        }
        Ok(Self { top, project, name, checkout, recognition })
    }

    /// `None` while the project is not registered, and so has nothing in the store.
    pub fn id(&self) -> Option<ProjectId> {
        matches!(self.recognition, Recognition::Registered | Recognition::Outdated | Recognition::Inheriting)
            .then_some(self.project.id)
    }

    /// Whether `git worktree add` made it.
    pub fn is_linked(&self) -> bool {
        self.name != Self::MAIN
    }

    /// Whether the registry has its project in another place.
    pub fn has_moved(&self, registry: &Registry) -> bool {
        registry.get(self.project.id).is_some_and(|known| self.project.has_moved_since(known))
    }

    /// If this is an unrelated repository at the path of a project that is gone: the same, as that project.
    pub fn as_heir(&self) -> Option<Self> {
        let Recognition::Replacing(gone) = &self.recognition else { return None };
        let mut project = gone.clone().taken_over_by(self.project.holder.top.clone());
        project.lineage = self.project.lineage.clone();
        Some(Self { project, recognition: Recognition::Inheriting, ..self.clone() })
    }

    /// Makes the registry know the project as it is now. Call it before writing to the project's part.
    pub async fn register(self, cx: &Context) -> Result<Self> {
        if self.recognition == Recognition::Registered {
            return Ok(self);
        }
        let writing = Writing::begin(cx).await?;
        let mut locked = LockedRegistry::open(cx).await?;
        // Another process may have been first.
        let mut now = Self::at(cx, &locked.registry, self.top, self.checkout).await?;
        if self.recognition == Recognition::Inheriting {
            now = now.as_heir().unwrap_or(now);
        }
        if now.id().is_none() {
            now.project.has_gathered = has_nothing_to_gather(cx).await?;
        }
        let (registry, holder) = (&locked.registry, &now.project.holder);
        if let Some(parted) =
            registry.get(now.project.id).and_then(|known| known.stand_in(cx, holder, &registry.projects))
        {
            locked.put(&writing, parted).await?;
        }
        if now.recognition != Recognition::Registered {
            locked.put(&writing, now.project.clone()).await?;
        }
        Ok(Self { recognition: Recognition::Registered, ..now })
    }
}

/// Whether the shared part has no stash, run or note that could be a new project's.
async fn has_nothing_to_gather(cx: &Context) -> IoResult<bool> {
    let directories = [layout::stashes(ProjectId::SHARED), layout::runs(ProjectId::SHARED), layout::spools()];
    let listings = cx.ask(ask::Names { directories: directories.into() }).await?;
    Ok(cx.inspect(&layout::annotations()).await?.is_none()
        && listings
            .into_iter()
            .all(|names| if_present(names).is_ok_and(|names| names.is_none_or(|names| names.is_empty()))))
}

/// The project that `now` is the main directory of.
async fn recognise(
    cx: &Context,
    registry: &Registry,
    now: Fingerprint,
    checkout: Option<&Checkout>,
) -> IoResult<(Project, Recognition)> {
    let held = registry.projects.iter().filter_map(|project| Some((project, project.held_by(&now)?)));
    // While a stand-in parts from a project, both have it, and its own has the fewer holders.
    let fit = |known: &Project| (known.holder.top.identity == now.identity, Reverse(known.former.len()));
    if let Some((_, project)) = held.max_by_key(|(known, _)| fit(known)) {
        return Ok((project, Recognition::Outdated));
    }
    let mut recognition = Recognition::Unregistered;
    for project in &registry.projects {
        // A move to another file system makes a copy, and then removes the original.
        let (is_copy, has_its_path) = (project.holder.top.has_git_of(&now), *project.path() == now.path);
        if !is_copy && !has_its_path || project.holder.top.whereabouts(cx).await?.is_some() {
            continue;
        }
        let is_related = match checkout {
            Some(_) if is_copy && project.lineage.commit.is_none() => true,
            Some(checkout) => project.lineage.is_shared_by(cx, checkout).await?,
            // Outside git, nothing tells a restored directory from a new one.
            None => !project.holder.top.is_git,
        };
        if is_related {
            return Ok((project.clone().taken_over_by(now), Recognition::Outdated));
        }
        if has_its_path {
            recognition = Recognition::Replacing(project.clone().into());
        }
    }
    Ok((Project::new(cx, now, &registry.projects), recognition))
}
