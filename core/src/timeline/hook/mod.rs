//! What happens when a client calls its hook.

mod payload;

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

pub use self::payload::Report;
use super::{
    Cause, Client, Moment, Result, Site, TimelineError,
    attempts::Attempt,
    history::{self, Observation},
    recorder::{PATIENCE, Recorder},
};
use crate::{
    engine::{error::ErrorKind, task::Context},
    snapshot::{
        directory::{self, Checkout, GITIGNORE, Located},
        tree::Selection,
    },
};

/// With more, a whole walk is as quick.
const MOST_NAMED_FILES: usize = 256;

pub struct Hook {
    /// As the command names it. The payload may show that another client ran the command.
    pub client: Option<Client>,
    pub event: Option<String>,
    pub payload: Bytes,
    /// Where the hook runs, for a payload that names no directory.
    pub working_directory: String,
    /// Claude Code's project, which stays while its working directory moves.
    pub project_directory: Option<String>,
    pub called_at: Timestamp,
    /// Whether the process that the client started has run out of time, and left the work to this one.
    pub takes_over: bool,
    /// So long after the call, the agent goes on.
    pub patience: Duration,
    /// The settings are then only a guess, so it leaves a gap and takes no checkpoint.
    pub is_misconfigured: bool,
}

impl Hook {
    pub(crate) async fn take_checkpoints(self, cx: &Context) -> Result<()> {
        let report = match Report::parse(&self.payload, self.client, self.event.as_deref()) {
            Ok(None) => return Ok(()),
            Ok(Some(report)) => Report { label: history::label(cx, &report.label), ..report },
            Err(directories) => Report { moment: Moment::Unknown, directories, ..Report::default() },
        };
        let mut outcome = Ok(());
        for site in self.sites(cx, &report).await? {
            outcome = outcome.and(self.attempt(cx, &site, &report).await);
        }
        outcome
    }

    /// Cursor may have several projects open.
    async fn sites(&self, cx: &Context, report: &Report) -> Result<Vec<Site>> {
        let directories = match report.directories.as_slice() {
            [] => core::slice::from_ref(&self.working_directory),
            named => named,
        };
        let (mut sites, mut refusal) = (Vec::<Site>::new(), None);
        for directory in directories {
            match self.site(cx, directory, report.client).await {
                Ok(site) if sites.iter().any(|known| known.project == site.project) => {}
                Ok(site) => sites.push(site),
                Err(error) => refusal = Some(error),
            }
        }
        refusal.filter(|_| sites.is_empty()).map_or(Ok(sites), Err)
    }

    async fn site(&self, cx: &Context, directory: &str, client: Option<Client>) -> Result<Site> {
        let current = Site::of_argument(cx, directory).await;
        let Some(project) = self.project_directory.as_ref().filter(|_| client == Some(Client::Claude)) else {
            return current;
        };
        // An agent that has moved to a worktree works there, and is not merely looking around.
        if let Ok(site) = &current
            && Checkout::at(cx, &site.project.path).await?.is_some_and(|checkout| checkout.is_linked())
        {
            return current;
        }
        Site::of_argument(cx, project).await.or(current)
    }

    async fn attempt(&self, cx: &Context, site: &Site, report: &Report) -> Result<()> {
        let top = site.top(cx).await?;
        // A session's start only gets the first checkpoint under way. Later it would take another agent's changes for
        // the person's.
        if report.moment == Moment::Start
            && report.parent.is_none()
            && site.read(cx).await.is_ok_and(|it| it.is_some_and(|it| it.latest.is_some()))
        {
            return Ok(());
        }
        let mut attempt = Attempt::new(cx, site, self.called_at, report.moment, &report.conversation);
        attempt.takes_over = self.takes_over;
        // A checkpoint is worth trying even where a failure can leave no trace.
        let announced = attempt.announce(cx).await;
        if self.is_misconfigured || report.moment == Moment::Unknown {
            attempt
                .fail(cx, if self.is_misconfigured { Cause::BadConfiguration } else { Cause::BadPayload })
                .await;
            return announced.map(drop);
        }
        match self.record(cx, site, &top, report, &attempt).await {
            Ok(recorder) => {
                drop(announced);
                recorder.finish().await;
                Ok(())
            }
            Err(error) => {
                attempt.fail(cx, cause_of(&error)).await;
                Err(error)
            }
        }
    }

    async fn record(
        &self,
        cx: &Context,
        site: &Site,
        top: &Located,
        report: &Report,
        attempt: &Attempt,
    ) -> Result<Recorder> {
        let written = written_paths(cx, top, report).await;
        let mut recorder = Recorder::in_line(cx, site, attempt, PATIENCE).await?;
        let checkpoint = recorder.capture(top, written).await?;
        let waited = cx.now().await?.duration_since(attempt.at);
        let is_late = waited.is_positive() && waited.unsigned_abs() > self.patience;
        let flaws = history::flaws(is_late, recorder.follows_failure);
        recorder.timeline.add_report(report, Observation { checkpoint, at: attempt.at, flaws });
        recorder.settle(attempt.clone());
        recorder.commit().await?;
        Ok(recorder)
    }
}

/// What the tool says that it wrote, or everything if that cannot be relied on.
async fn written_paths(cx: &Context, top: &Located, report: &Report) -> Selection {
    let mut paths = Vec::new();
    for file in report.files.iter().take_while(|_| report.files.len() <= MOST_NAMED_FILES) {
        // A write goes through a symlink, and a deletion does not.
        let followed = directory::resolve_path(cx, file).await.ok();
        let itself = directory::resolve_parent(cx, file).await.ok();
        for real in [followed, itself] {
            match real.and_then(|real| real.strip_prefix(&top.real)) {
                Some(path) if path.name() != GITIGNORE => paths.push(path),
                _ => return Selection::default(),
            }
        }
    }
    paths.dedup();
    Selection(paths)
}

fn cause_of(error: &TimelineError) -> Cause {
    match error.kind() {
        _ if matches!(error, TimelineError::Busy) => Cause::Locked,
        ErrorKind::NoSpace => Cause::NoSpace,
        ErrorKind::Damaged => Cause::Damaged,
        ErrorKind::Cancelled => Cause::Unfinished,
        _ => Cause::Failed,
    }
}
