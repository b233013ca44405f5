//! The output of commands, which an agent or `cairn run` has run.
//!
//! A run is first *spooled*: its output is a plain file, with its record beside it. Upkeep later *packs* many at once.
//! The spools of all projects lie side by side, each with its project's id at the end of its name. One that lacks an id
//! was made where the store could not be reached, and belongs to the project that has its path.

pub mod capture;
mod error;
mod file;
mod name;
pub mod packing;
pub mod places;
mod recording;

use alloc::{
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::name::place_key;
pub use self::{
    error::{Result, RunError},
    file::RunFile,
    name::RunId,
    recording::Start,
};
use crate::{
    engine::{
        effect::{Exit, IoResult, Place, ask, if_present},
        hash::Hash,
        task::Context,
    },
    project::{Elsewhere, Fingerprint, ProjectId, Scope, Worktree},
    store::{self, layout},
};

pub const OUTPUT_FILE: &str = "output.log";
const RECORD_FILE: &str = "run";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    /// That of the worktree where it ran, or else the directory.
    #[serde(rename = "project")]
    pub top: Fingerprint,
    /// As a shell would take it, with its secrets masked, and cut if it is long.
    pub command: String,
    /// Format 2 kept commands as they were typed.
    #[serde(default)]
    is_masked: bool,
    pub started_at: Timestamp,
    /// `None` while it runs, and if cairn was killed with it.
    pub ending: Option<Ending>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// Where a run stands in its worktree's timeline.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Origin {
    /// The tree of the checkpoint at its end. The run does not keep that from expiring.
    pub root: Hash,
    /// That of the agent who ran it.
    pub turn: Option<u64>,
    /// It is a step only if it changed something.
    pub step: Option<u64>,
}

impl Run {
    pub fn exit(&self) -> Option<Exit> {
        self.ending?.exit
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Ending {
    /// `None` if the client did not say, or the command line hides it, as `make | tail` does.
    pub exit: Option<Exit>,
    pub at: Timestamp,
    /// More than is kept, if the disk or the quota ran out.
    pub printed_bytes: u64,
}

/// The runs of these parts, newest first.
pub async fn of_parts(cx: &Context, scope: &Scope, parts: &[ProjectId]) -> Result<Vec<RunFile>> {
    store::check(cx).await?;
    // A run is packed before its spool goes, so in this order none is missed.
    let mut runs = Vec::new();
    for directory in places::existing(cx, scope).await? {
        runs.extend(spooled_in(cx, &directory).await?);
    }
    runs.retain_mut(|run| run.is_in(scope, parts));
    runs.extend(packed(cx, parts).await?);
    runs.sort_by(|a, b| b.name.cmp(&a.name));
    runs.dedup_by(|a, b| a.name == b.name);
    Ok(runs)
}

/// Those that the caller sees, newest first.
pub async fn in_scope(cx: &Context, scope: &Scope) -> Result<Vec<RunFile>> {
    of_parts(cx, scope, &scope.parts).await
}

/// What [`in_scope`] leaves out.
pub async fn elsewhere(cx: &Context, scope: &Scope) -> IoResult<Option<Elsewhere>> {
    let spooled = spooled_in(cx, &layout::spools()).await?;
    let hidden = spooled.iter().filter(|run| run.project.is_some_and(|project| !scope.sees(project))).count();
    scope.elsewhere(cx, layout::runs, hidden).await
}

/// Every project's spools in `directory`.
pub async fn spooled_in(cx: &Context, directory: &Place) -> IoResult<Vec<RunFile>> {
    Ok(cx.names(directory).await?.iter().filter_map(|name| RunFile::spooled(directory, name)).collect())
}

pub async fn packed(cx: &Context, parts: &[ProjectId]) -> IoResult<Vec<RunFile>> {
    let listings =
        cx.ask(ask::Names { directories: parts.iter().copied().map(layout::runs).collect() }).await?;
    let mut runs = Vec::new();
    for (part, names) in parts.iter().zip(listings) {
        runs.extend(if_present(names)?.iter().flatten().filter_map(|name| RunFile::packed(*part, name)));
    }
    Ok(runs)
}

/// A whole id reads anywhere.
pub async fn with_id(cx: &Context, id: RunId) -> Result<RunFile> {
    let scope = Scope::of_caller(cx).await?;
    for parts in [scope.parts.clone(), scope.others()] {
        if let Some(run) = of_parts(cx, &scope, &parts).await?.into_iter().find(|run| run.id() == id) {
            return Ok(run);
        }
    }
    Err(RunError::NoSuchRun(id.to_string()))
}

/// The runs that are the caller's own, newest first: those of its project, or else of its directory.
async fn own(cx: &Context, scope: &Scope) -> Result<(Vec<RunFile>, String)> {
    let place = place_key(&top_of(cx, scope).await?.path);
    let mut runs = of_parts(cx, scope, &scope.own_with_submodules()).await?;
    runs.retain(|run| scope.home.is_some() || run.name.place == place);
    Ok((runs, place))
}

async fn top_of(cx: &Context, scope: &Scope) -> IoResult<Fingerprint> {
    match &scope.home {
        Some(home) => Ok(home.top.clone()),
        None => Fingerprint::of(cx, &cx.home_directory().cloned().unwrap_or_default()).await,
    }
}

/// The newest of the caller's worktree, since another agent may be at work in another, or else of its project.
/// `moved` is the worktree that an agent has gone to, while its server stays behind.
pub async fn last(cx: &Context, moved: Option<&Worktree>) -> Result<Option<RunFile>> {
    let scope = Scope::of_caller(cx).await?;
    let ((runs, place), own) = (own(cx, &scope).await?, scope.own());
    let place = moved.map_or(place, |worktree| place_key(&worktree.top.path));
    Ok(runs.iter().find(|run| run.name.place == place || run.project != own).or(runs.first()).cloned())
}

/// The runs of the scope's worktree that began at `at` or later.
pub async fn since(cx: &Context, scope: &Scope, at: Timestamp) -> Result<Vec<RunFile>> {
    let (mut runs, place) = own(cx, scope).await?;
    runs.retain(|run| run.name.at >= at && run.name.place == place);
    Ok(runs)
}

/// The last run of the same work that passed before `failed`. One in the same worktree comes first.
pub async fn last_passing(cx: &Context, scope: &Scope, failed: &RunFile) -> Result<Option<RunFile>> {
    let (mut runs, _) = own(cx, scope).await?;
    runs.retain(|run| run.name < failed.name && run.name.command == failed.name.command);
    runs.sort_by_key(|run| run.name.place != failed.name.place);
    for run in runs {
        if run.has_passed(cx).await? {
            return Ok(Some(run));
        }
    }
    Ok(None)
}

/// What a caller sees, also where the store cannot be read.
pub async fn scope_of_caller(cx: &Context) -> IoResult<Rc<Scope>> {
    match Scope::of_caller(cx).await {
        Ok(scope) => Ok(scope),
        Err(_) => Ok(Scope::without_store(cx).await?.into()),
    }
}
