//! Giving things to the project that they turn out to be of: those that were kept in a directory before it became one,
//! and those of a copy that stood in for its original.

use alloc::{boxed::Box, collections::BTreeSet, rc::Rc, string::String, vec::Vec};

use super::{Result, expiry};
use crate::{
    engine::{
        effect::{Change, IoResult},
        error::ErrorKind,
        hash::Hash,
        task::Context,
    },
    evo::{Extent, History, Index},
    notes::Annotation,
    project::{Fingerprint, Project, ProjectId, Registry, Scope, Worktree, registry},
    runs::{self, Run, RunFile, packing},
    stash::{Record, catalogue, records},
    store::{
        self, Lock, Writing,
        claims::{self, Claims},
        layout,
    },
    timeline::{Erasure, TimelineFile},
};

const SHARED: ProjectId = ProjectId::SHARED;

/// A stash or a run that may be in the wrong part.
pub enum Stray {
    Stash(Rc<Record>),
    Run(RunFile, Box<Run>),
}

impl Stray {
    async fn run_files(cx: &Context, part: ProjectId) -> IoResult<Vec<RunFile>> {
        let mut files = runs::spooled_in(cx, &layout::spools()).await?;
        files.retain(|file| file.part() == part);
        files.extend(runs::packed(cx, &[part]).await?);
        Ok(files)
    }

    /// What is damaged stays where it is.
    pub async fn all(cx: &Context, part: ProjectId) -> Result<Vec<Self>> {
        let mut strays =
            Vec::from_iter(records::load_all(cx, part).await?.valid.into_iter().map(Self::Stash));
        for file in Self::run_files(cx, part).await? {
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

/// A kill leaves a thing in its old place, its new one, or both.
pub async fn move_all(cx: &Context, from: ProjectId, moves: &[(Stray, ProjectId)]) -> Result<()> {
    let (mut records, mut spools) = (Vec::new(), Vec::new());
    for (stray, project) in moves {
        match stray {
            Stray::Stash(record) => records.push((record.file(), record.id.record_file(*project))),
            Stray::Run(file, _) if file.spool.is_none() => {
                records.push((file.packed_file(), file.of(*project).packed_file()))
            }
            // One that is running finds its project when it is packed.
            Stray::Run(file, _) if file.is_in_use(cx).await => {}
            Stray::Run(file, _) => spools.push(file.of(*project)),
        }
    }
    if !spools.is_empty() {
        packing::pack(cx, spools).await?;
        // A spool that came back after a power failure would still be the old part's.
        cx.apply([Change::Sync { places: Vec::from([layout::spools()]) }]).await?;
    }
    if records.is_empty() {
        return Ok(());
    }
    // With this the collector does not look while a record is between two listings.
    let writing = Writing::begin(cx).await?;
    let _lock = Lock::Records.exclusive(cx).await?;
    for project in BTreeSet::from_iter(moves.iter().map(|(_, project)| *project)) {
        catalogue::erase(cx, project).await?;
        store::make_durable_directory(cx, layout::stashes(project)).await?;
        store::make_durable_directory(cx, layout::runs(project)).await?;
    }
    catalogue::erase(cx, from).await?;
    Ok(store::move_records(cx, &writing, &records).await?)
}

/// The hashes of one subject's history.
pub struct Chain {
    pub subject: String,
    pub heads: Vec<Hash>,
    pub revisions: Vec<Hash>,
    /// The revisions and their snapshots.
    pub blobs: Vec<Hash>,
}

pub async fn histories(cx: &Context) -> Result<Vec<Chain>> {
    let chain = |(subject, History { heads, revisions, .. }): (&String, &History)| Chain {
        subject: subject.clone(),
        heads: heads.iter().copied().collect(),
        revisions: revisions.keys().copied().collect(),
        blobs: revisions
            .keys()
            .copied()
            .chain(revisions.values().filter_map(|entry| entry.snapshot.hash()))
            .collect(),
    };
    Ok(Index::open(cx, Extent::Whole).await?.subjects().iter().map(chain).collect())
}

/// Lets `project` claim the notes of the part `from` whose heads were all written where `is_there`.
async fn claim_notes(
    cx: &Context,
    from: ProjectId,
    project: ProjectId,
    is_there: impl Fn(&Fingerprint) -> bool,
) -> Result<()> {
    let _writing = Writing::begin(cx).await?;
    for Chain { heads, blobs, .. } in histories(cx).await? {
        let annotations = Annotation::of_each(cx, heads.iter().copied()).await?;
        let is_in_part =
            |claims: &Claims| if from.is_shared() { claims.is_public() } else { claims.0.contains(&from) };
        if annotations.iter().all(|it| it.as_ref().and_then(|it| it.top.as_ref()).is_some_and(&is_there))
            && Claims::of_each(cx, &heads).await?.iter().all(is_in_part)
        {
            claims::add(cx, blobs.into_iter().map(|hash| (hash, project))).await?;
        }
    }
    Ok(())
}

/// Gives a project what it kept while it stood in for the project `from`.
async fn part(cx: &Context, project: &Project, from: ProjectId) -> Result<()> {
    for file in TimelineFile::all(cx, from).await? {
        if project.holders().any(|holder| holder.number == file.holder) {
            file.move_to(cx, project.id).await?;
        }
    }
    for file in TimelineFile::all(cx, project.id).await? {
        let inherited = file.read(cx).await?.map_or(0, |timeline| timeline.inherited);
        let turns = BTreeSet::from_iter(1..=inherited);
        expiry::expire_in(cx, &file, &Erasure { texts: turns.clone(), turns, ..Erasure::default() }).await?;
    }
    let mut strays = Stray::all(cx, from).await?;
    strays.retain(|stray| stray.tops().first().is_some_and(|top| project.has_worktree(top)));
    move_all(cx, from, &Vec::from_iter(strays.into_iter().map(|stray| (stray, project.id)))).await?;
    claim_notes(cx, from, project.id, |top| project.has_worktree(top)).await?;
    Ok(registry::update(cx, project.id, |project| project.parted_from = None).await?)
}

/// Notes where the caller's project has moved to, and gives each project its things. Returns whether that is done with.
pub async fn run(cx: &Context) -> Result<bool> {
    let scope = Scope::of_caller(cx).await?;
    let mut registry = scope.registry.clone();
    if let Some(moved) = scope.home.clone().filter(|home| home.has_moved(&registry)) {
        moved.register(cx).await?;
        registry = Registry::load(cx).await?;
    }
    for project in &registry.projects {
        if let Some(from) = project.parted_from {
            part(cx, project, from).await?;
        }
    }
    match scope.home.clone().filter(|home| !home.project.has_gathered) {
        Some(home) => into_home(cx, home).await,
        None => Ok(true),
    }
}

async fn into_home(cx: &Context, home: Worktree) -> Result<bool> {
    // A repository in the place of another inherits nothing. Its hook may also be about to find that it is the same.
    if home.as_heir().is_some()
        || home.id().is_none()
            && records::ids(cx, SHARED).await?.is_empty()
            && Stray::run_files(cx, SHARED).await?.is_empty()
    {
        return Ok(false);
    }
    let Worktree { project, top: here, .. } = home.register(cx).await?;
    let is_inside =
        |top: &Fingerprint| project.has_been(top) || !top.is_git && top.path.starts_with(&here.path);
    let strays = Stray::all(cx, SHARED).await?.into_iter().filter(|stray| stray.tops().iter().any(is_inside));
    move_all(cx, SHARED, &Vec::from_iter(strays.map(|stray| (stray, project.id)))).await?;
    claim_notes(cx, SHARED, project.id, is_inside).await?;
    registry::update(cx, project.id, |project| project.has_gathered = true).await?;
    Ok(true)
}
