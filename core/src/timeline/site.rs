//! Which project a directory belongs to, and where its timeline is kept.

use alloc::{string::ToString, vec::Vec};

use super::{Result, Timeline, TimelineError};
use crate::{
    engine::{
        effect::{Change, Place, ask},
        hash::Hash,
        json,
        path::RelPath,
        task::Context,
    },
    snapshot::directory::{self, FileError, Located, Project},
    stash::{StashError, holds::Holding, records::RECORD_BYTES},
    store::{self, layout},
};

/// A project, as a place for a timeline.
#[derive(Clone)]
pub struct Site {
    pub project: Project,
    /// The name of its record.
    pub(super) key: Hash,
}

impl From<Project> for Site {
    fn from(project: Project) -> Self {
        Self { key: key(&project.path), project }
    }
}

fn key(project: &RelPath) -> Hash {
    Hash::of(project.as_bytes())
}

fn record_file(project: &RelPath) -> Place {
    layout::timelines().child(key(project).to_string())
}

fn is_too_wide(cx: &Context, directory: &RelPath) -> bool {
    directory.is_empty() || cx.settings().home.as_ref().is_some_and(|home| home.starts_with(directory))
}

impl Site {
    /// The one that holds `directory`. Outside git, that is the nearest that has a timeline or is granted.
    pub async fn around(cx: &Context, directory: &RelPath) -> Result<Self> {
        let site = Self::beginning_at(cx, directory).await?;
        if site.project.is_git {
            return Ok(site);
        }
        let upwards = core::iter::successors(Some(directory.clone()), |at| Some(at.parent()));
        let upwards = Vec::from_iter(upwards.take_while(|at| !is_too_wide(cx, at)));
        let records = cx.ask(ask::Inspect { places: upwards.iter().map(record_file).collect() }).await?;
        let is_granted = |at: &RelPath| cx.settings().roots.iter().any(|root| root.real == *at);
        match upwards.into_iter().zip(records).find(|(at, record)| record.is_ok() || is_granted(at)) {
            Some((top, _)) if top != *directory => Ok(Project::alone(cx, top).await?.into()),
            _ => Ok(site),
        }
    }

    /// The work tree that holds `directory`, or else that itself. A home directory under git does not count.
    pub async fn beginning_at(cx: &Context, directory: &RelPath) -> Result<Self> {
        let project = Project::of(cx, directory).await?;
        if !is_too_wide(cx, &project.path) {
            return Ok(project.into());
        }
        if is_too_wide(cx, directory) {
            return Err(TimelineError::TooWide);
        }
        Ok(Project::alone(cx, directory.clone()).await?.into())
    }

    /// The one that a path argument names.
    pub async fn of_argument(cx: &Context, directory: &str) -> Result<Self> {
        Self::around(cx, &directory::resolve_path(cx, directory).await?).await
    }

    /// The project's top, if it may be read and written.
    pub async fn top(&self, cx: &Context) -> Result<Located> {
        match directory::locate(cx, &self.project.path.absolute()).await.and_then(Located::directory) {
            Err(FileError::Protected(_)) => Err(TimelineError::HoldsStore),
            Err(FileError::Outside(_)) => Err(TimelineError::TopNotGranted),
            top => Ok(top?),
        }
    }

    /// From the project's top to a path argument, which may be a symlink or be gone.
    pub async fn inner_path(&self, cx: &Context, spelling: &str) -> Result<RelPath> {
        let real = directory::resolve_parent(cx, spelling).await?;
        real.strip_prefix(&self.project.path).ok_or_else(|| TimelineError::OutsideProject(spelling.into()))
    }

    pub fn record_file(&self) -> Place {
        layout::timelines().child(self.key.to_string())
    }

    pub async fn read(&self, cx: &Context) -> Result<Option<Timeline>> {
        Ok(self.find(cx).await?.map(|(_, timeline)| timeline))
    }

    /// Its timeline, and the file of that, which may still be named for the path that the project had before a move.
    async fn find(&self, cx: &Context) -> Result<Option<(Place, Timeline)>> {
        store::check(cx).await?;
        if let Some(timeline) =
            self.read_record(cx).await?.filter(|timeline| !self.has_replaced(&timeline.project))
        {
            return Ok(Some((self.record_file(), timeline)));
        }
        for (file, record) in Holding::<Timeline>::read_all(cx).await? {
            let Some(Holding { value: timeline, .. }) = record else { continue };
            if timeline.project.has_become(cx, &self.project).await? {
                return Ok(Some((file, timeline)));
            }
        }
        Ok(None)
    }

    /// Whether another repository had this path. Outside git, a directory that was restored would look the same.
    fn has_replaced(&self, earlier: &Project) -> bool {
        earlier.is_git && self.project.is_git && !earlier.is_same_directory(&self.project)
    }

    async fn read_record(&self, cx: &Context) -> Result<Option<Timeline>> {
        let Some(record) = cx.read_file(&self.record_file(), RECORD_BYTES).await? else { return Ok(None) };
        Ok(Some(Holding::decode(&record).ok_or(StashError::DamagedTimeline)?.value))
    }

    /// Reads its timeline, and gives the record its name. That of a repository which had the path before is moved
    /// aside, where that repository can still find it. The caller holds the timeline's lock and the store's.
    pub(super) async fn claim(&self, cx: &Context) -> Result<Option<Timeline>> {
        let ((file, timeline), own) = (self.find(cx).await?.unzip(), self.record_file());
        if file.as_ref() != Some(&own) {
            let aside = self.read_record(cx).await?.map(|other| {
                let name = Hash::of(json::to_string(&other.project).as_bytes());
                Change::Replace { from: own.clone(), to: layout::timelines().child(name.to_string()) }
            });
            let here = file.map(|from| Change::Rename { from, to: own.clone() });
            cx.apply(Vec::from_iter(aside.into_iter().chain(here))).await?;
        }
        Ok(timeline)
    }
}
