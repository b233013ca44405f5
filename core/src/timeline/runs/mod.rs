//! The output of commands that `cairn run` has run.
//!
//! A run is first *spooled*: its output is a plain file, with its record beside it. Upkeep later *packs* many at once.

pub mod capture;
mod name;
pub mod places;
pub mod upkeep;

use alloc::{
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::name::Name;
pub use self::{name::RunId, places::SPOOLS_PREFIX};
use super::{Result, TimelineError};
use crate::{
    content::Blob,
    engine::{
        effect::{Exit, IoResult, LockMode, Place},
        hash::Hash,
        limits::KIB,
        path::RelPath,
        task::Context,
    },
    snapshot::{
        directory::Project,
        scope::Scope,
        tree::{self, Built, Cursor, Selection, TreeError},
    },
    stash::{Record, StashError, holds::Holding, lookup, project::Home},
    store::{self, layout, pack::Packs, spool::Spool},
};

const OUTPUT_FILE: &str = "output.log";
const RECORD_FILE: &str = "run";
const RECORD_BYTES: usize = 64 * KIB;
const TOOL: &str = "cairn-run";
/// It stands for the project's newest run.
const LAST: &str = "last-run";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub project: Project,
    /// As a shell would take it, and cut if it is long.
    pub command: String,
    pub started_at: Timestamp,
    /// `None` while it runs, and if cairn was killed with it.
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    pub exit: Exit,
    pub at: Timestamp,
    /// More than is kept, if the disk or the quota ran out.
    pub printed_bytes: u64,
}

/// A run that was seen in a listing.
#[derive(Clone, Debug)]
pub struct Kept {
    name: Name,
    /// It may have been packed since.
    spool: Option<Spool>,
}

/// Newest first.
pub async fn all(cx: &Context) -> Result<Vec<Kept>> {
    store::check(cx).await?;
    // A run is packed before its spool goes, so in this order none is missed.
    let mut runs = Vec::new();
    for directory in places::existing(cx).await? {
        runs.extend(spooled_in(cx, &directory).await?);
    }
    runs.extend(packed(cx).await?);
    runs.sort_by(|a, b| b.name.cmp(&a.name));
    runs.dedup_by(|a, b| a.name == b.name);
    Ok(runs)
}

async fn spooled_in(cx: &Context, directory: &Place) -> IoResult<Vec<Kept>> {
    let kept =
        |file: &Vec<u8>| Some(Kept { name: Name::parse(file)?, spool: Some(Spool(directory.child(file))) });
    Ok(cx.names(directory).await?.iter().filter_map(kept).collect())
}

async fn packed(cx: &Context) -> IoResult<Vec<Kept>> {
    let kept = |file: &Vec<u8>| Some(Kept { name: Name::parse(file)?, spool: None });
    Ok(cx.names(&layout::runs()).await?.iter().filter_map(kept).collect())
}

/// Newest first.
pub async fn of_project(cx: &Context, project: &Project) -> Result<Vec<Kept>> {
    let key = name::project_key(project);
    Ok(all(cx).await?.into_iter().filter(|run| run.name.project == key).collect())
}

/// The last run that passed before `failed`, of the same command. Without `failed`, the project's newest run
/// stands for it, unless that has passed itself.
pub async fn last_passing(cx: &Context, project: &Project, failed: Option<&Kept>) -> Result<Option<Kept>> {
    let (runs, mut failed) = (of_project(cx, project).await?, failed);
    for run in &runs {
        if failed.is_some_and(|failed| run.name >= failed.name || run.name.command != failed.name.command) {
            continue;
        }
        match run.read(cx).await?.and_then(|run| run.ending) {
            Some(Ending { exit: Exit::Status(0), .. }) => return Ok(Some(run.clone())),
            Some(_) => failed = failed.or(Some(run)),
            None => {}
        }
    }
    Ok(None)
}

/// `None` if the argument means something else. A stash that goes by it comes first.
pub async fn named(cx: &Context, argument: &str) -> Result<Option<Kept>> {
    let (id, is_last) = (RunId::parse(argument), argument.trim().eq_ignore_ascii_case(LAST));
    if id.is_none() && !is_last || lookup::named_for(cx, argument, None).await.is_ok() {
        return Ok(None);
    }
    let found = match places::projects(cx).await?.first() {
        Some(project) if is_last => of_project(cx, project).await?.into_iter().next(),
        _ => all(cx).await?.into_iter().find(|run| Some(run.name.id) == id),
    };
    found.map(Some).ok_or_else(|| TimelineError::NoSuchRun(argument.trim().into()))
}

impl Kept {
    pub fn id(&self) -> RunId {
        self.name.id
    }

    pub fn started_at(&self) -> Timestamp {
        self.name.at
    }

    fn packed_file(&self) -> Place {
        layout::runs().child(self.name.to_string())
    }

    fn missing(&self) -> TimelineError {
        TimelineError::NoSuchRun(self.id().to_string())
    }

    /// With its tree.
    async fn read_packed(&self, cx: &Context) -> Result<Option<(Run, Hash)>> {
        let Some(record) = cx.read_file(&self.packed_file(), RECORD_BYTES).await? else { return Ok(None) };
        let read = Holding::decode(&record)
            .and_then(|Holding { holds, value }| Some((value, *holds.trees.first()?)));
        Ok(Some(read.ok_or(StashError::DamagedTimeline)?))
    }

    /// `None` too if a crash has torn it.
    async fn read_spooled(&self, cx: &Context) -> IoResult<Option<Run>> {
        let Some(Spool(directory)) = &self.spool else { return Ok(None) };
        let record = cx.read_file(&directory.child(RECORD_FILE), RECORD_BYTES).await?;
        Ok(record.and_then(|record| serde_json::from_slice(&record).ok()))
    }

    /// `None` if it has gone.
    pub async fn read(&self, cx: &Context) -> Result<Option<Run>> {
        match self.read_spooled(cx).await? {
            None => Ok(self.read_packed(cx).await?.map(|(run, _)| run)),
            run => Ok(run),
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
                return Ok(Blob::of_log(cx, spool.0.child(OUTPUT_FILE), lock).await?);
            }
        }
        let (packed, packs) = Packs::after(cx, self.read_packed(cx)).await?;
        let ((_, root), path) =
            (packed.ok_or_else(|| self.missing())?, RelPath::default().child(OUTPUT_FILE));
        let file = tree::find(&packs, root, &path).await?.ok_or(TreeError::NoSuchPath(path))?;
        Ok(Blob::in_packs(&packs, file.hash).await?)
    }

    /// It is packed for this, if it has not been.
    pub async fn into_record(self, cx: &Context) -> Result<Record> {
        if self.read_packed(cx).await?.is_none() {
            if cx.settings().read_only {
                return Err(TimelineError::RunNotPacked(self.id()));
            }
            if self.is_in_use(cx).await {
                return Err(TimelineError::RunInUse(self.id()));
            }
            upkeep::pack(cx, core::slice::from_ref(&self)).await?;
        }
        let (packed, packs) = Packs::after(cx, self.read_packed(cx)).await?;
        let (run, root) = packed.ok_or_else(|| self.missing())?;
        let totals = Cursor::new(&packs, root, Selection::default(), u64::MAX).count().await?;
        let exit = run.ending.map(|ending| ("exit".into(), ending.exit.to_string()));
        let tree = Built { root, top: Vec::new(), totals };
        Ok(Record {
            name: self.id().to_string(),
            tool: TOOL.into(),
            custom: [("command".into(), run.command)].into_iter().chain(exit).collect(),
            scope: Scope::File,
            home: Some(Home { project: run.project, directory: RelPath::default(), ran_in: Vec::new() }),
            is_stand_in: true,
            ..Record::new(self.id().to_string().try_into()?, run.started_at, &tree)
        })
    }
}
