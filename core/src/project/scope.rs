//! Which projects a caller sees.
//!
//! | Caller | Sees |
//! |---|---|
//! | a command in a project | that project |
//! | a command elsewhere | the shared part, and the projects below its directory |
//! | a server with roots | the projects that hold a root or lie below one, and the shared part if a root is in none |
//! | a server with no root | the shared part, and every loose blob and revision |
//! | any of them with `--all-projects` | everything |

use alloc::{collections::BTreeSet, rc::Rc, string::ToString, vec::Vec};
use core::fmt;

use super::{Fingerprint, OutsideGit, Project, ProjectId, Registry, Worktree, registry};
use crate::{
    engine::{
        effect::{IoError, IoResult, Kind, Place, ask},
        error::{Error, Result},
        grants::is_granted,
        hash::Hash,
        path::RelPath,
        settings::Root,
        task::{Authority, Context, Held, Subjects},
    },
    git::inspect,
    store::{self, Age, Lock, claim_index, claims::Claims},
};

#[derive(Clone, Debug)]
pub struct Scope {
    /// The project that the caller works in.
    pub home: Option<Worktree>,
    /// The parts that lists, searches and names reach, the caller's own first.
    pub parts: Vec<ProjectId>,
    /// Where it works, if that is in no project.
    pub directory: Option<RelPath>,
    pub registry: Rc<Registry>,
    absorbed: Vec<ProjectId>,
    reach: Reach,
    authority: Authority,
    /// The caller's when this was worked out.
    working_directory: Option<RelPath>,
}

/// What is seen beyond the parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Parts,
    AllBlobs,
    Everything,
}

/// What a list leaves out, for a person to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elsewhere {
    Things(usize),
    /// There are too many to count their things quickly.
    Projects(usize),
}

/// Counting takes a listing of each one's directory.
const COUNTED_PROJECTS: usize = 16;
/// With fewer others, a walk of their blobs costs less than keeping an index.
const MANY_PROJECTS: usize = 8;

impl Scope {
    pub async fn of_caller(cx: &Context) -> Result<Rc<Self>> {
        if let Some(why) = cx.caches().unsettled.get(cx) {
            return Err(Error::Unsettled(why));
        }
        let (registry, last) = (Registry::load(cx).await?, &cx.caches().projects.scope);
        let is_current = |last: &Rc<Self>| {
            Rc::ptr_eq(&last.registry, &registry)
                && last.authority == cx.terms().authority
                && last.working_directory.as_ref() == cx.working_directory()
        };
        if let Some(last) = last.borrow().clone().filter(is_current) {
            return Ok(last);
        }
        let mut scope = Self::of_settings(cx, registry).await?;
        if store::age(cx).await? == Age::Old {
            // It could not be upgraded, as on a read-only disk, and so has everything there.
            if cx.settings().read_only && scope.authority == Authority::Client && !scope.sees_all_blobs() {
                return Err(Error::NotUpgraded);
            }
            scope.add(ProjectId::SHARED);
            return Ok(scope.into());
        }
        Ok(last.borrow_mut().insert(scope.into()).clone())
    }

    async fn of_settings(cx: &Context, registry: Rc<Registry>) -> Result<Self> {
        let (settings, mut scope) = (cx.settings(), Self::empty(cx, registry));
        let has_whole_disk = settings.roots.first().is_some_and(|root| root.real.is_empty());
        if has_whole_disk && scope.authority == Authority::Person {
            scope.enter(cx, &cx.working_directory().cloned().unwrap_or_default()).await?;
        } else {
            for (index, Root { real, .. }) in settings.roots.iter().enumerate() {
                let worktree = Worktree::around(cx, real, OutsideGit::Nearest).await?;
                scope.add_own(cx, worktree.as_ref());
                scope.add_below(real);
                if index == 0 {
                    if let Some(home) =
                        worktree.as_ref().filter(|home| home.top.is_git && home.top.path == *real)
                    {
                        scope.add_absorbed(cx, &home.top.path).await?;
                    }
                    scope.home = worktree;
                }
            }
        }
        if scope.home.is_none() {
            scope.directory = cx.home_directory().cloned();
        }
        if settings.all_projects {
            scope.reach = Reach::Everything;
            registry::parts(cx).await?.into_iter().for_each(|part| scope.add(part));
        } else if settings.roots.is_empty() {
            scope.reach = Reach::AllBlobs;
            scope.add(ProjectId::SHARED);
        }
        Ok(scope)
    }

    /// What a command sees that runs in `directory`.
    pub async fn of_directory(cx: &Context, directory: &RelPath) -> Result<Self> {
        let mut scope = Self::empty(cx, Registry::load(cx).await?);
        scope.enter(cx, directory).await.map(|()| scope)
    }

    /// What a caller sees where the store cannot be read.
    pub async fn without_store(cx: &Context) -> IoResult<Self> {
        let top = Fingerprint::of(cx, &cx.home_directory().cloned().unwrap_or_default()).await?;
        Ok(Self { directory: Some(top.path), ..Self::empty(cx, Rc::default()) })
    }

    /// What upkeep sees.
    pub async fn of_store(cx: &Context) -> Result<Self> {
        let (registry, parts) = (Registry::load(cx).await?, registry::parts(cx).await?);
        Ok(Self { parts, reach: Reach::Everything, ..Self::empty(cx, registry) })
    }

    fn empty(cx: &Context, registry: Rc<Registry>) -> Self {
        Self {
            home: None,
            parts: Vec::new(),
            directory: None,
            registry,
            absorbed: Vec::new(),
            reach: Reach::Parts,
            authority: cx.terms().authority,
            working_directory: cx.working_directory().cloned(),
        }
    }

    async fn enter(&mut self, cx: &Context, directory: &RelPath) -> Result<()> {
        let home = Worktree::around(cx, directory, OutsideGit::Nearest).await?;
        self.add_own(cx, home.as_ref());
        match &home {
            Some(home) if home.top.is_git => self.add_absorbed(cx, &home.top.path).await?,
            Some(_) => self.add_below(directory),
            None => {
                self.add_below(directory);
                self.directory = Some(directory.clone());
            }
        }
        self.home = home;
        Ok(())
    }

    /// The submodules of the repository at `top`, and the projects that have become plain directories of it.
    async fn add_absorbed(&mut self, cx: &Context, top: &RelPath) -> IoResult<()> {
        for project in self.registry.clone().below(top) {
            let Some(path) = project.holder.top.whereabouts(cx).await? else { continue };
            if inspect(cx, &path.child(".git")).await?.is_none_or(|git| git.kind != Kind::Directory) {
                self.add(project.id);
                self.absorbed.push(project.id);
            }
        }
        Ok(())
    }

    fn add_own(&mut self, cx: &Context, worktree: Option<&Worktree>) {
        let Some(worktree) = worktree else { return self.add(ProjectId::SHARED) };
        match worktree.id() {
            Some(id) => self.add(id),
            // Such a server cannot make its root a project, so what commands have kept there stays in the shared part.
            None if cx.settings().read_only && !worktree.top.is_git => self.add(ProjectId::SHARED),
            None => {}
        }
    }

    fn add_below(&mut self, directory: &RelPath) {
        self.registry.clone().below(directory).for_each(|project| self.add(project.id));
    }

    pub fn add(&mut self, part: ProjectId) {
        if !self.sees(part) {
            self.parts.push(part);
        }
    }

    pub fn only(&self, part: ProjectId) -> Self {
        Self { parts: Vec::from([part]), ..self.clone() }
    }

    pub fn sees(&self, part: ProjectId) -> bool {
        self.parts.contains(&part)
    }

    /// The parts whose runs are the caller's: its own, and in a repository those of its submodules.
    pub fn own_with_submodules(&self) -> Vec<ProjectId> {
        self.own().into_iter().chain(self.absorbed.iter().copied()).collect()
    }

    /// The part that the caller's things are in. `None` for a project that has nothing yet.
    pub fn own(&self) -> Option<ProjectId> {
        self.home.as_ref().map_or(Some(ProjectId::SHARED), Worktree::id)
    }

    /// As it is now, if it is the caller's, and otherwise as it was last seen.
    pub fn project(&self, id: ProjectId) -> Option<&Project> {
        let home = self.home.as_ref().map(|home| &home.project);
        home.filter(|home| home.id == id).or_else(|| self.registry.get(id))
    }

    /// The part that a loose blob counts as in, if the caller sees it.
    pub fn part_of(&self, claims: &Claims) -> Option<ProjectId> {
        let Claims(claimants) = claims;
        let own = self.own().filter(|own| claimants.contains(own));
        let seen = claimants.iter().copied().find(|part| self.sees_all_blobs() || self.sees(*part));
        own.or(claims.is_public().then_some(ProjectId::SHARED)).or(seen)
    }

    pub fn sees_blob(&self, claims: &Claims) -> bool {
        self.part_of(claims).is_some()
    }

    /// The same, but to a project a blob that all can read is not its own.
    pub fn owns_blob(&self, claims: &Claims) -> bool {
        let is_free = self.home.is_none() || self.sees_everything();
        self.part_of(claims).is_some_and(|part| is_free || !part.is_shared())
    }

    /// The loose blobs that it may see, where that saves a walk of those of many other projects.
    pub async fn candidates(&self, cx: &Context) -> Result<Option<BTreeSet<Hash>>> {
        let others = self.registry.projects.len().saturating_sub(self.parts.len());
        if self.sees_all_blobs() || others < cx.tuning().batch(MANY_PROJECTS) {
            return Ok(None);
        }
        claim_index::candidates(cx, &self.parts).await
    }

    /// Whether no claim can hide a blob.
    pub fn sees_all_blobs(&self) -> bool {
        self.reach >= Reach::AllBlobs
    }

    pub fn sees_everything(&self) -> bool {
        self.reach == Reach::Everything
    }

    /// The parts that it does not see.
    pub fn others(&self) -> Vec<ProjectId> {
        let seen = BTreeSet::from_iter(&self.parts);
        let all = self.registry.projects.iter().map(|project| project.id).chain([ProjectId::SHARED]);
        all.filter(|part| !seen.contains(part)).collect()
    }

    /// A whole id reads anywhere, but only a person changes another project's things with it.
    pub fn check_change(&self, cx: &Context, part: ProjectId, name: impl fmt::Display) -> Result<()> {
        if self.authority == Authority::Person || self.sees(part) {
            return Ok(());
        }
        // It may be the project's own, and be waiting for the room to move there.
        if part.is_shared() && cx.caches().lacks_room_to_settle.get() {
            return Err(IoError::NoSpace.into());
        }
        Err(Error::OfAnotherProject(name.to_string()))
    }

    /// That a list leaves out so many things. A client is told nothing of them.
    pub fn for_person(&self, count: usize) -> Option<Elsewhere> {
        (self.authority == Authority::Person && count > 0).then_some(Elsewhere::Things(count))
    }

    /// The same, for what the other parts have in `directory`, and `more`.
    pub async fn elsewhere(
        &self,
        cx: &Context,
        directory: fn(ProjectId) -> Place,
        more: usize,
    ) -> IoResult<Option<Elsewhere>> {
        let others = self.others();
        if self.authority == Authority::Client || others.is_empty() {
            return Ok(None);
        }
        if others.len() > COUNTED_PROJECTS {
            return Ok(Some(Elsewhere::Projects(others.iter().filter(|part| !part.is_shared()).count())));
        }
        let listings =
            cx.ask(ask::Names { directories: others.into_iter().map(directory).collect() }).await?;
        Ok(self.for_person(listings.iter().flatten().map(Vec::len).sum::<usize>() + more))
    }
}

/// The part of a worktree, which is registered for this if need be.
pub async fn registered(cx: &Context, worktree: Option<Worktree>) -> Result<ProjectId> {
    match worktree {
        Some(worktree) => Ok(worktree.register(cx).await?.project.id),
        None => Ok(ProjectId::SHARED),
    }
}

/// The part that the caller's new things go to.
pub async fn home(cx: &Context) -> Result<ProjectId> {
    registered(cx, Scope::of_caller(cx).await?.home.clone()).await
}

/// The part for something that is made of `source`: that of the root which holds it, or of the directory where the
/// command runs. If that is in no project, it is that of `source`.
pub async fn owner_of(cx: &Context, source: &RelPath) -> Result<ProjectId> {
    registered(cx, worktree_for(cx, source).await?).await
}

/// The same, just before a record is written to the shared part. If that still holds, it also gives a lock to keep until
/// then: a project that was registered in between would look there for its things too early.
pub async fn final_owner_of(cx: &Context, source: &RelPath) -> Result<(ProjectId, Option<Held>)> {
    let lock = Lock::Projects.exclusive(cx).await?;
    Registry::read(cx).await?;
    if worktree_for(cx, source).await?.is_none() {
        return Ok((ProjectId::SHARED, Some(lock)));
    }
    drop(lock);
    Ok((owner_of(cx, source).await?, None))
}

/// The same, for one who adds nothing.
pub async fn part_for(cx: &Context, source: &RelPath) -> Result<ProjectId> {
    Ok(worktree_for(cx, source).await?.and_then(|worktree| worktree.id()).unwrap_or_default())
}

async fn worktree_for(cx: &Context, source: &RelPath) -> Result<Option<Worktree>> {
    let roots = cx.settings().roots.iter().map(|root| &root.real);
    let mut worktree = match roots.enumerate().find(|(_, root)| source.starts_with(root)) {
        Some((1.., root)) => Worktree::around(cx, root, OutsideGit::Nearest).await?,
        _ => Scope::of_caller(cx).await?.home.clone(),
    };
    if worktree.is_none() && is_granted(cx, source) {
        worktree = Worktree::around(cx, source, OutsideGit::Nearest).await?;
    }
    Ok(worktree)
}

/// Who claims the loose blobs that the caller adds. In a store without projects, nobody has to.
pub async fn claimants(cx: &Context) -> Result<Vec<ProjectId>> {
    let scope = Scope::of_caller(cx).await?;
    let home = match &scope.directory {
        // A brief server keeps notes by project even with no root.
        Some(directory) if cx.terms().subjects == Subjects::OfProject && cx.settings().roots.is_empty() => {
            Worktree::around(cx, directory, OutsideGit::Nearest).await?
        }
        _ => scope.home.clone(),
    };
    if home.is_none() && scope.registry.projects.is_empty() {
        return Ok(Vec::new());
    }
    Ok(Vec::from([registered(cx, home).await?]))
}
