//! The worktree that a timeline is of, and where its record is.

use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::time::Duration;

use super::{PATIENCE, Result, Timeline, TimelineError, log::Record};
use crate::{
    engine::{
        effect::{Change, IoResult, LockMode, Place},
        error::{Error, ErrorKind},
        grants::{anywhere, is_granted},
        hash::Hash,
        path::RelPath,
        task::{Authority, Context, Held},
    },
    project::{OutsideGit, Project, ProjectId, Scope, Worktree, holds::Holding},
    snapshot::directory::{self, FileError, Located},
    store::{self, Age, Writing, layout, sealed::RECORD_BYTES},
};

const PAUSE: Duration = Duration::from_millis(20);

/// One record among a project's timelines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimelineFile {
    pub project: ProjectId,
    /// As [`Worktree::name`] gives it.
    pub worktree: String,
    /// The number of the project's holder. A copy that takes the project over goes on in a record of its own, so the
    /// original finds its own as it left it.
    pub holder: u32,
}

impl TimelineFile {
    pub fn place(&self) -> Place {
        layout::timelines(self.project).child(format!("{}.{}", self.worktree, self.holder))
    }

    pub(super) fn lock_file(&self) -> Place {
        layout::locks().child(format!("timeline-{}-{}", self.project, self.worktree))
    }

    pub async fn all(cx: &Context, project: ProjectId) -> IoResult<Vec<Self>> {
        let parse = |name: &Vec<u8>| {
            let (worktree, holder) = str::from_utf8(name).ok()?.split_once('.')?;
            Some(Self { project, worktree: worktree.into(), holder: holder.parse().ok()? })
        };
        Ok(cx.names(&layout::timelines(project)).await?.iter().filter_map(parse).collect())
    }

    /// For each worktree of the project, the record that counts now.
    pub async fn current(cx: &Context, project: &Project) -> IoResult<Vec<Self>> {
        let rank = |file: &Self| project.holders().position(|holder| holder.number == file.holder);
        let mut files = Self::all(cx, project.id).await?;
        files.retain(|file| rank(file).is_some());
        files.sort_by_key(|file| (file.worktree.clone(), rank(file)));
        files.dedup_by(|a, b| a.worktree == b.worktree);
        Ok(files)
    }

    /// Durably, once no checkpoint is being added to it. It needs no room on the disk.
    pub async fn remove(&self, cx: &Context) -> Result<()> {
        let _lock = match self.lock(cx, PATIENCE).await {
            Err(error) if error.kind() == ErrorKind::NoSpace => None,
            lock => Some(lock?),
        };
        let sync = Change::Sync { places: Vec::from([layout::timelines(self.project)]) };
        Ok(cx.apply([Change::Remove { place: self.place() }, sync]).await?)
    }

    /// Gives it to another project, durably, unless that has one by its name.
    pub async fn move_to(&self, cx: &Context, project: ProjectId) -> Result<()> {
        let _lock = self.lock(cx, PATIENCE).await?;
        Self { project, ..self.clone() }.take(cx, self.place()).await
    }

    /// Moves the record at `from` here.
    pub async fn take(&self, cx: &Context, from: Place) -> Result<()> {
        let writing = Writing::begin(cx).await?;
        store::make_durable_directory(cx, layout::timelines(self.project)).await?;
        Ok(store::move_records(cx, &writing, &[(from, self.place())]).await?)
    }

    pub(super) async fn lock(&self, cx: &Context, patience: Duration) -> Result<Held> {
        let mut waited = Duration::ZERO;
        loop {
            match cx.try_lock(&self.lock_file(), LockMode::Exclusive).await? {
                Some(lock) => return Ok(lock),
                None if waited >= patience => return Err(TimelineError::Busy),
                None => cx.sleep(PAUSE).await?,
            }
            waited += PAUSE;
        }
    }

    pub(super) async fn read_record(&self, cx: &Context) -> Result<Option<Record>> {
        let Some(bytes) = cx.read_file(&self.place(), RECORD_BYTES).await? else { return Ok(None) };
        Ok(Some(Record::decode(&bytes).ok_or(Error::DamagedLog)?))
    }

    pub async fn read(&self, cx: &Context) -> Result<Option<Timeline>> {
        Ok(self.read_record(cx).await?.map(Record::into_timeline))
    }
}

impl Worktree {
    /// The one that a path argument names.
    pub async fn of_argument(cx: &Context, directory: &str, outside_git: OutsideGit) -> Result<Self> {
        let directory = directory::resolve_path(cx, directory).await?;
        Self::around(cx, &directory, outside_git).await?.ok_or(TimelineError::TooWide)
    }

    /// A person who has made a deleted repository's directory again can get the files back, while it has no others.
    pub async fn for_recovery(self, cx: &Context) -> Result<Self> {
        let (Some(heir), Some(top)) = (self.as_heir(), anywhere(cx, &self.top.path)) else { return Ok(self) };
        let may_recover = cx.terms().authority == Authority::Person
            && !self.top.is_git
            && cx.names(&top).await?.iter().all(|name| name.starts_with(b"."));
        Ok(if may_recover { heir } else { self })
    }

    /// Its top, if that may be read and written.
    pub async fn locate(&self, cx: &Context) -> Result<Located> {
        match directory::locate(cx, &self.top.path.absolute()).await.and_then(Located::directory) {
            Err(FileError::Protected(_)) => Err(TimelineError::HoldsStore),
            Err(FileError::Outside(_)) => self.beside_grant(cx).await?.ok_or(TimelineError::TopNotGranted),
            top => Ok(top?),
        }
    }

    /// A server whose root is a whole worktree reaches the others that hooks have taken checkpoints of.
    async fn beside_grant(&self, cx: &Context) -> Result<Option<Located>> {
        let scope = Scope::of_caller(cx).await?;
        let is_beside =
            |home: &Worktree| home.id().is_some() && home.id() == self.id() && is_granted(cx, &home.top.path);
        if !scope.home.as_ref().is_some_and(is_beside) || self.timeline(cx).await?.is_none() {
            return Ok(None);
        }
        Ok(directory::locate_anywhere(cx, &self.top.path).await?)
    }

    /// From its top to a path argument, which may be a symlink or be gone.
    pub async fn inner_path(&self, cx: &Context, spelling: &str) -> Result<RelPath> {
        // An agent that has moved to this worktree means its files, and the server's root is another's.
        let is_away = cx.terms().authority == Authority::Client
            && self.is_linked()
            && cx.home_directory().is_none_or(|home| !home.starts_with(&self.top.path));
        if is_away && let Some(path) = RelPath::from_spelling(spelling) {
            match path.strip_prefix(&self.top.path) {
                Some(inner) if spelling.starts_with('/') => return Ok(inner),
                None if !spelling.starts_with('/') && !self.holds_relative(cx, &path) => return Ok(path),
                _ => {}
            }
        }
        let real = directory::resolve_parent(cx, spelling).await?;
        real.strip_prefix(&self.top.path).ok_or_else(|| TimelineError::OutsideProject(spelling.into()))
    }

    /// Whether a path from the caller's directory leads into it.
    fn holds_relative(&self, cx: &Context, path: &RelPath) -> bool {
        cx.home_directory().is_some_and(|home| home.join(path).starts_with(&self.top.path))
    }

    /// The record that its checkpoints go to.
    pub fn timeline_file(&self) -> TimelineFile {
        TimelineFile {
            project: self.project.id,
            worktree: self.name.clone(),
            holder: self.project.holder_of(&self.name),
        }
    }

    /// Until it has a record of its own, it has that of the directory whose place it took.
    pub async fn timeline(&self, cx: &Context) -> Result<Option<Timeline>> {
        let former = self.project.holders().skip(1).map(|holder| holder.number);
        let holders = [self.timeline_file().holder].into_iter().chain(former);
        for holder in self.id().map(|_| holders).into_iter().flatten() {
            if let Some(timeline) = (TimelineFile { holder, ..self.timeline_file() }).read(cx).await? {
                return Ok(Some(timeline));
            }
        }
        if store::age(cx).await? == Age::Old {
            return self.timeline_before_upgrade(cx).await;
        }
        Ok(None)
    }

    /// Format 2 named a record for the worktree's path.
    async fn timeline_before_upgrade(&self, cx: &Context) -> Result<Option<Timeline>> {
        let file = layout::timelines(ProjectId::SHARED).child(Hash::of(self.top.path.as_bytes()).to_string());
        let Some(record) = cx.read_file(&file, RECORD_BYTES).await? else { return Ok(None) };
        let timeline: Timeline = Holding::decode(&record).ok_or(Error::DamagedLog)?.value;
        Ok(Some(timeline).filter(|timeline| timeline.top.is_same_directory(&self.top)))
    }
}
