//! Reading a run, wherever it is by now.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};

use bytes::Bytes;
use jiff::Timestamp;

use super::{
    Ending, OUTPUT_FILE, RECORD_FILE, Result, Run, RunError, RunId,
    name::{Name, place_key},
    packing,
};
use crate::{
    content::{Blob, digest::ends_well, secrets::Scanner},
    engine::{
        effect::{Base, Change, Exit, IoError, IoResult, LockMode, Place, if_present},
        error::Error,
        hash::Hash,
        limits::KIB,
        path::RelPath,
        task::Context,
    },
    project::{ProjectId, Scope, holds::Holding},
    snapshot::tree::{self, TreeError},
    store::{layout, pack::Packs, spool::Spool},
};

const RECORD_BYTES: usize = 64 * KIB;
/// A verdict is among so many of the last.
const END_BYTES: usize = 2 * KIB;

/// A run that was seen in a listing.
#[derive(Clone, Debug)]
pub struct RunFile {
    pub(super) name: Name,
    /// `None` for a spool that names no project.
    pub project: Option<ProjectId>,
    /// It may have been packed since.
    pub spool: Option<Spool>,
}

impl RunFile {
    pub(super) fn packed(project: ProjectId, file: &[u8]) -> Option<Self> {
        Some(Self { name: Name::parse(file)?, project: Some(project), spool: None })
    }

    pub(super) fn spooled(directory: &Place, file: &[u8]) -> Option<Self> {
        let dot = memchr::memrchr(b'.', file)?;
        let project = ProjectId::parse(&file[dot + 1..]);
        let name = Name::parse(if project.is_some() { &file[..dot] } else { file })?;
        Some(Self { name, project, spool: Some(Spool(directory.child(file))) })
    }

    pub(super) fn spool_in(&self, directory: &Place) -> Spool {
        let project: String = self.project.iter().map(|project| format!(".{project}")).collect();
        Spool(directory.child(format!("{}{project}", self.name)))
    }

    /// Whether a spool is in one of `parts`. One that names no project is given that of its path, if one is known.
    pub fn is_in(&mut self, scope: &Scope, parts: &[ProjectId]) -> bool {
        if self.project.is_none() {
            let is_at = |top: &RelPath| place_key(top) == self.name.place;
            if let Some(home) = scope.home.as_ref().filter(|home| is_at(&home.top.path)) {
                self.project = home.id();
                return home.id().is_none_or(|id| parts.contains(&id));
            }
            self.project = scope
                .registry
                .projects
                .iter()
                .find(|project| is_at(project.path()))
                .map(|project| project.id);
            // It may be of a repository that is not registered, so only its own directory sees it.
            if self.project.is_none() {
                return scope.sees_everything() && parts.contains(&ProjectId::SHARED)
                    || scope.directory.as_ref().is_some_and(is_at);
            }
        }
        self.project.is_some_and(|project| parts.contains(&project))
    }

    pub fn part(&self) -> ProjectId {
        self.project.unwrap_or(ProjectId::SHARED)
    }

    pub fn id(&self) -> RunId {
        self.name.id
    }

    /// It is equal for runs that do the same work.
    pub fn work(&self) -> &str {
        &self.name.command
    }

    pub fn started_at(&self) -> Timestamp {
        self.name.at
    }

    pub fn packed_file(&self) -> Place {
        layout::runs(self.part()).child(self.name.to_string())
    }

    fn missing(&self) -> RunError {
        RunError::NoSuchRun(self.id().to_string())
    }

    /// Its record once it is packed, and the tree that holds its output.
    pub async fn read_packed(&self, cx: &Context) -> Result<Option<(Run, Hash)>> {
        let Some(record) = cx.read_file(&self.packed_file(), RECORD_BYTES).await? else { return Ok(None) };
        let read = Holding::decode(&record)
            .and_then(|Holding { holds, value }| Some((value, *holds.trees.first()?)));
        Ok(Some(read.ok_or(Error::DamagedLog)?))
    }

    /// `None` too if a crash has torn it.
    pub async fn read_spooled(&self, cx: &Context) -> IoResult<Option<Run>> {
        let Some(Spool(directory)) = &self.spool else { return Ok(None) };
        let record = cx.read_file(&directory.child(RECORD_FILE), RECORD_BYTES).await?;
        Ok(record.and_then(|record| serde_json::from_slice(&record).ok()))
    }

    /// `None` if it has gone.
    pub async fn read(&self, cx: &Context) -> Result<Option<Run>> {
        let run = match self.read_spooled(cx).await? {
            None => self.read_packed(cx).await?.map(|(run, _)| run),
            run => run,
        };
        let masked = |run: Run| Run {
            command: Scanner::shared(cx).mask_command(&run.command),
            is_masked: true,
            ..run
        };
        Ok(run.map(|run| if run.is_masked { run } else { masked(run) }))
    }

    /// Where its status is not known, the end of its output has to say so.
    pub async fn has_passed(&self, cx: &Context) -> Result<bool> {
        match self.read(cx).await?.and_then(|run| run.ending) {
            None => Ok(false),
            Some(Ending { exit: Some(exit), .. }) => Ok(exit == Exit::Status(0)),
            Some(Ending { exit: None, .. }) => Ok(ends_well(&self.output(cx).await?.end(END_BYTES).await?)),
        }
    }

    pub async fn is_in_use(&self, cx: &Context) -> bool {
        let Some(spool) = &self.spool else { return false };
        matches!(spool.lock(cx, LockMode::Exclusive).await, Ok(None))
    }

    /// All that it has printed so far.
    pub async fn output(&self, cx: &Context) -> Result<Blob> {
        if let Some(spool) = &self.spool {
            // A reader that cannot lock it, as in a sandbox, reads all the same.
            let lock = spool.lock(cx, LockMode::Shared).await.ok().flatten();
            if self.read_spooled(cx).await?.is_some() && cx.inspect(&self.packed_file()).await?.is_none() {
                return match Blob::of_log(cx, spool.0.child(OUTPUT_FILE), lock).await {
                    // A power failure may leave the record without it.
                    Err(Error::Store(IoError::NotFound)) => Ok(Blob::held(cx, Bytes::new())),
                    output => Ok(output?),
                };
            }
        }
        let (packed, packs) = Packs::after(cx, self.read_packed(cx)).await?;
        let ((_, root), path) =
            (packed.ok_or_else(|| self.missing())?, RelPath::default().child(OUTPUT_FILE));
        let file = tree::find(&packs, root, &path).await?.ok_or(TreeError::NoSuchPath(path))?;
        Ok(Blob::in_packs(&packs, file.hash).await?)
    }

    /// A tree with its output as the only file. It is packed for this, if it has not been.
    pub async fn root(&self, cx: &Context) -> Result<Hash> {
        if let Some((_, root)) = self.read_packed(cx).await? {
            return Ok(root);
        }
        if cx.settings().read_only {
            return Err(RunError::NotPacked(self.id()));
        }
        if self.is_in_use(cx).await {
            return Err(RunError::InUse(self.id()));
        }
        let packed =
            packing::pack(cx, Vec::from([self.clone()])).await?.pop().ok_or_else(|| self.missing())?;
        Ok(packed.read_packed(cx).await?.ok_or_else(|| self.missing())?.1)
    }

    /// The same, as it would be packed for `project`.
    pub fn of(&self, project: ProjectId) -> Self {
        Self { project: Some(project), ..self.clone() }
    }

    /// Removes it for good, and returns the size of its spool. What it has in the packs is then garbage.
    pub async fn remove(&self, cx: &Context) -> Result<u64> {
        let mut bytes = 0;
        if let Some(spool) = &self.spool {
            if spool.0.base == Base::Machine {
                return Err(RunError::OutOfReach(self.id()));
            }
            bytes = cx.list(&spool.0).await?.iter().map(|(_, stat)| stat.stamp.size).sum();
            if_present(spool.remove(cx).await)?;
            if cx.inspect(&spool.0.child(RECORD_FILE)).await?.is_some() {
                return Err(RunError::InUse(self.id()));
            }
            cx.apply([Change::Sync { places: Vec::from([spool.0.parent()]) }]).await?;
        }
        let file = self.packed_file();
        if_present(
            cx.apply([
                Change::Remove { place: file.clone() },
                Change::Sync { places: Vec::from([file.parent()]) },
            ])
            .await,
        )?;
        Ok(bytes)
    }
}
