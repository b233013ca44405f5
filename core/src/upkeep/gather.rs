//! Moving stashes and runs from the shared part to the projects that they turn out to belong to.

use alloc::{boxed::Box, collections::BTreeSet, rc::Rc, vec::Vec};

use super::Result;
use crate::{
    engine::{
        effect::{Change, IoResult, if_present},
        error::ErrorKind,
        task::Context,
    },
    project::{Fingerprint, ProjectId, Scope, registry},
    runs::{self, Run, RunFile},
    stash::{Record, catalogue, records},
    store::{self, Lock, Writing, layout},
};

const SHARED: ProjectId = ProjectId::SHARED;

/// A stash or a run in the shared part, or a spool that names no project.
pub enum Stray {
    Stash(Rc<Record>),
    Run(RunFile, Box<Run>),
}

impl Stray {
    async fn run_files(cx: &Context) -> IoResult<Vec<RunFile>> {
        let mut files = runs::spooled_in(cx, &layout::spools()).await?;
        files.retain(|file| file.part().is_shared());
        files.extend(runs::packed(cx, &[SHARED]).await?);
        Ok(files)
    }

    /// What is damaged stays where it is.
    pub async fn all(cx: &Context) -> Result<Vec<Self>> {
        let mut strays =
            Vec::from_iter(records::load_all(cx, SHARED).await?.valid.into_iter().map(Self::Stash));
        for file in Self::run_files(cx).await? {
            match file.read(cx).await {
                Ok(run) => strays.extend(run.map(|run| Self::Run(file, run.into()))),
                Err(error) if error.kind() == ErrorKind::Damaged => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(strays)
    }

    /// The directories that it may belong to, the likeliest first.
    pub fn tops(&self) -> Vec<Fingerprint> {
        match self {
            Self::Run(_, run) => Vec::from([run.top.clone()]),
            Self::Stash(record) => match &record.source {
                Some(source) => source.tops().cloned().collect(),
                None => Vec::from_iter(record.source_directory().map(Fingerprint::of_path)),
            },
        }
    }
}

/// Each move is one rename, so a kill leaves a thing in one place or the other.
pub async fn move_all(cx: &Context, moves: &[(Stray, ProjectId)]) -> Result<()> {
    if moves.is_empty() {
        return Ok(());
    }
    // With this the collector does not look while a record is between two listings.
    let _writing = Writing::begin(cx).await?;
    let _lock = Lock::Records.exclusive(cx).await?;
    let projects = BTreeSet::from_iter(moves.iter().map(|(_, project)| *project));
    for project in projects.iter().copied() {
        catalogue::erase(cx, project).await?;
        store::make_durable_directory(cx, layout::stashes(project)).await?;
        store::make_durable_directory(cx, layout::runs(project)).await?;
    }
    catalogue::erase(cx, SHARED).await?;
    for (stray, project) in moves {
        if_present(match stray {
            Stray::Stash(record) => {
                cx.apply([Change::Replace { from: record.file(), to: record.id.record_file(*project) }]).await
            }
            Stray::Run(file, _) => file.move_to(cx, *project).await,
        })?;
    }
    let directories =
        projects.into_iter().chain([SHARED]).flat_map(|part| [layout::stashes(part), layout::runs(part)]);
    for directory in directories.chain([layout::spools()]) {
        if_present(cx.apply([Change::Sync { places: Vec::from([directory]) }]).await)?;
    }
    Ok(())
}

/// Gives the caller's project what was kept in its directory before that became one. Returns whether that is done with.
pub async fn into_home(cx: &Context) -> Result<bool> {
    let scope = Scope::of_caller(cx).await?;
    let Some(home) = scope.home.clone().filter(|home| !home.project.has_gathered) else { return Ok(true) };
    // A repository in the place of another inherits nothing. Its hook may also be about to find that it is the same.
    if home.as_heir().is_some() {
        return Ok(false);
    }
    if home.id().is_none()
        && records::ids(cx, SHARED).await?.is_empty()
        && Stray::run_files(cx).await?.is_empty()
    {
        return Ok(false);
    }
    let home = home.register(cx).await?;
    let is_inside =
        |top: &Fingerprint| home.project.has_been(top) || !top.is_git && top.path.starts_with(&home.top.path);
    let strays = Stray::all(cx).await?.into_iter().filter(|stray| stray.tops().iter().any(is_inside));
    move_all(cx, &Vec::from_iter(strays.map(|stray| (stray, home.project.id)))).await?;
    registry::update(cx, home.project.id, |project| project.has_gathered = true).await?;
    Ok(true)
}
