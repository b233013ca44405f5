//! All the projects of a store.
//!
//! Each has its registration among its records, and the cache has them all in one file. A writer removes that file,
//! durably, before it changes a registration. So while the file is there it is true, and all that it lists is durable.

use alloc::{rc::Rc, vec::Vec};
use core::{cell::RefCell, time::Duration};

use bytes::Bytes;

use super::{Fingerprint, Project, ProjectId, Scope, Worktree};
use crate::{
    engine::{
        effect::{Change, IoResult, LockMode, Piece, Place, ask, if_present},
        error::Result,
        limits::MIB,
        path::RelPath,
        task::{Context, Held, PerCall},
    },
    git::Lineage,
    store::{
        self, Lock, Writing, layout, make_directory,
        sealed::{self, RECORD_BYTES, SEAL_BYTES, from_checked_line, to_checked_line},
    },
};

const KIND: &str = "cairn registry 2";
const REGISTRATION_BYTES: usize = MIB;

#[derive(Debug, Default)]
pub struct Registry {
    /// In ascending order of id.
    pub projects: Vec<Project>,
    /// The checksum of the file in the cache, if there is one.
    seal: Option<Bytes>,
}

#[derive(Default)]
pub struct LastProjects {
    registry: RefCell<Rc<Registry>>,
    /// Whether this call has read it.
    is_read: PerCall<()>,
    pub(super) scope: RefCell<Option<Rc<Scope>>>,
    /// A directory, and its git worktree by that registry.
    pub(super) worktree: PerCall<(RelPath, Rc<Registry>, Worktree)>,
}

/// The shared part, and each project that has a directory of records, whatever has become of its registration.
pub async fn parts(cx: &Context) -> Result<Vec<ProjectId>> {
    store::check(cx).await?;
    let names = cx.names(&layout::projects()).await?;
    let projects = names.iter().filter_map(|name| ProjectId::parse(name)).filter(|id| !id.is_shared());
    Ok([ProjectId::SHARED].into_iter().chain(projects).collect())
}

/// The registrations that are sound, and the projects whose registration is damaged.
pub async fn read_registrations(cx: &Context) -> Result<(Vec<Project>, Vec<ProjectId>)> {
    let (mut projects, mut damaged) = (Vec::new(), Vec::new());
    for ids in parts(cx).await?[1..].chunks(256) {
        let spans = ids.iter().map(|id| layout::registration(*id).span(0, REGISTRATION_BYTES)).collect();
        for (id, piece) in ids.iter().zip(cx.ask(ask::Read { spans }).await?) {
            match if_present(piece)?.map(|piece| from_checked_line::<Project>(&piece.bytes)) {
                Some(Some(project)) if project.id == *id => projects.push(project),
                Some(_) => damaged.push(*id),
                None => {}
            }
        }
    }
    Ok((projects, damaged))
}

impl Registry {
    /// It is read once a call, and is the same `Rc` for as long as nothing has changed.
    pub async fn load(cx: &Context) -> Result<Rc<Self>> {
        let last = &cx.caches().projects;
        if last.is_read.get(cx).is_some() {
            return Ok(last.registry.borrow().clone());
        }
        Self::read(cx).await.inspect(|_| last.is_read.set(cx, ()))
    }

    pub(super) async fn read(cx: &Context) -> Result<Rc<Self>> {
        if let Some(cached) = Self::cached(cx).await? {
            return Ok(cached);
        }
        let mut projects = Vec::new();
        if cx.inspect(&layout::projects()).await?.is_some() {
            // Only the lock's holder may write the cache.
            if !cx.settings().read_only
                && let Ok(Some(lock)) = Lock::Projects.within(cx, LockMode::Exclusive, Duration::ZERO).await
                && let Ok(locked) = LockedRegistry::with_lock(cx, lock).await
            {
                return Ok(locked.registry);
            }
            projects = read_registrations(cx).await?.0;
        }
        Ok(Self { projects, seal: None }.remembered(cx))
    }

    async fn cached(cx: &Context) -> Result<Option<Rc<Self>>> {
        let last = cx.caches().projects.registry.borrow().clone();
        let read = async |length| {
            Result::Ok(store::check_and_read(cx, layout::registry().span(0, length)).await?.ok())
        };
        if last.seal.is_some() && read(SEAL_BYTES).await?.map(|start| start.bytes) == last.seal {
            return Ok(Some(last));
        }
        let Some(Piece { bytes, .. }) = read(RECORD_BYTES).await? else { return Ok(None) };
        let registry = |projects| Self { projects, seal: Some(bytes.slice(..SEAL_BYTES)) }.remembered(cx);
        Ok(sealed::unseal(KIND, &bytes).map(registry))
    }

    fn remembered(self, cx: &Context) -> Rc<Self> {
        let mut last = cx.caches().projects.registry.borrow_mut();
        if last.seal != self.seal || last.projects != self.projects {
            *last = Rc::new(self);
        }
        last.clone()
    }

    pub fn get(&self, id: ProjectId) -> Option<&Project> {
        self.projects.binary_search_by_key(&id, |project| project.id).ok().map(|at| &self.projects[at])
    }

    /// One at the directory's own path is not among them: that is its project, or has been replaced by it.
    pub fn below(&self, directory: &RelPath) -> impl Iterator<Item = &Project> {
        self.projects
            .iter()
            .filter(move |project| project.path().below(directory).is_some_and(|rest| !rest.is_empty()))
    }

    /// Whether it came from the cache, which vouches that it is durable.
    pub(super) fn is_durable(&self) -> bool {
        self.seal.is_some()
    }
}

/// The right to change the registry.
pub struct LockedRegistry {
    cx: Context,
    pub registry: Rc<Registry>,
    _lock: Held,
}

impl LockedRegistry {
    pub async fn open(cx: &Context) -> Result<Self> {
        Self::with_lock(cx, Lock::Projects.exclusive(cx).await?).await
    }

    async fn with_lock(cx: &Context, lock: Held) -> Result<Self> {
        let cached = Registry::cached(cx).await?;
        let mut locked = Self { cx: cx.clone(), registry: cached.clone().unwrap_or_default(), _lock: lock };
        if cached.is_none() {
            let (projects, _) = read_registrations(cx).await?;
            if !projects.is_empty() {
                // Whoever wrote one may have died before syncing it.
                let parts = projects.iter().map(|project| layout::part(project.id));
                cx.apply([Change::Sync {
                    places: parts.chain([layout::projects(), layout::own()]).collect(),
                }])
                .await?;
                locked.write_cache(projects).await;
            }
        }
        Ok(locked)
    }

    async fn void_cache(&self) -> IoResult<()> {
        let voided = [
            Change::Remove { place: layout::registry() },
            Change::Sync { places: Vec::from([layout::cache()]) },
        ];
        if_present(self.cx.apply(voided).await).map(drop)
    }

    async fn write_cache(&mut self, mut projects: Vec<Project>) {
        projects.sort_by_key(|project| project.id);
        let bytes = Bytes::from(sealed::seal(KIND, &projects));
        store::write_cache(&self.cx, layout::registry(), bytes.clone()).await;
        self.registry = Registry { projects, seal: Some(bytes.slice(..SEAL_BYTES)) }.remembered(&self.cx);
    }

    fn others(&self, id: ProjectId) -> Vec<Project> {
        self.registry.projects.iter().filter(|other| other.id != id).cloned().collect()
    }

    /// Adds or replaces a registration, durably.
    pub async fn put(&mut self, writing: &Writing, project: Project) -> IoResult<()> {
        self.void_cache().await?;
        let (cx, id) = (&self.cx, project.id);
        let directories = [layout::projects(), layout::part(id), layout::stashes(id)];
        let sync = Change::Sync { places: directories.iter().map(Place::parent).collect() };
        cx.apply(Vec::from_iter(directories.map(make_directory).into_iter().chain([sync]))).await?;
        store::replace_file(cx, writing, layout::registration(id), to_checked_line(&project).into()).await?;
        self.write_cache([self.others(id), Vec::from([project])].concat()).await;
        Ok(())
    }

    /// Forgets a project whose records are gone. It needs no room on the disk.
    pub async fn remove(&mut self, id: ProjectId) -> IoResult<()> {
        self.void_cache().await?;
        let removal = [
            Change::Remove { place: layout::registration(id) },
            Change::Sync { places: Vec::from([layout::part(id)]) },
        ];
        self.cx.apply(removal).await?;
        let directories = [
            layout::stashes(id),
            layout::dropped(id),
            layout::timelines(id),
            layout::protections(id),
            layout::runs(id),
            layout::part(id),
        ];
        self.cx.apply_regardless(&directories.map(|place| Change::RemoveDirectory { place })).await;
        self.write_cache(self.others(id)).await;
        Ok(())
    }
}

/// Changes the registration of a project, if it has one.
pub async fn update(cx: &Context, id: ProjectId, edit: impl FnOnce(&mut Project)) -> Result<()> {
    let writing = Writing::begin(cx).await?;
    let mut locked = LockedRegistry::open(cx).await?;
    let Some(mut project) = locked.registry.get(id).cloned() else { return Ok(()) };
    edit(&mut project);
    if locked.registry.get(id) != Some(&project) {
        locked.put(&writing, project).await?;
    }
    Ok(())
}

/// Registers a project whose directory is not where it was last seen.
pub async fn add_absent(cx: &Context, top: Fingerprint, lineage: Lineage) -> Result<Project> {
    let writing = Writing::begin(cx).await?;
    let mut locked = LockedRegistry::open(cx).await?;
    // A process that was killed may have got this far.
    if let Some(known) = locked.registry.projects.iter().find(|known| known.holder.top == top) {
        return Ok(known.clone());
    }
    let mut project = Project::new(cx, top, &locked.registry.projects);
    project.lineage = lineage;
    locked.put(&writing, project.clone()).await?;
    Ok(project)
}
