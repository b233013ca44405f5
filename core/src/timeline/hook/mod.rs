//! What happens when a client calls its hook.

mod payload;

use alloc::{string::String, vec::Vec};
use core::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;

pub use self::payload::Report;
use super::{
    Cause, Client, Growth, Moment, Result, TimelineError,
    attempts::Attempt,
    history::{self, Observation},
    recorder::{PATIENCE, Recorder},
};
use crate::{
    engine::{error::ErrorKind, task::Context},
    project::{OutsideGit, Worktree},
    snapshot::{
        directory::{self, GITIGNORE, Located},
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
    /// `grown` is told of each timeline that gets a checkpoint.
    pub(crate) async fn take_checkpoints(self, cx: &Context, grown: &mut Vec<Growth>) -> Result<()> {
        let report = match Report::parse(&self.payload, self.client, self.event.as_deref()) {
            Ok(None) => return Ok(()),
            Ok(Some(report)) => Report { label: history::label(cx, &report.label), ..report },
            Err(directories) => Report { moment: Moment::Unknown, directories, ..Report::default() },
        };
        let mut outcome = Ok(());
        for worktree in self.worktrees(cx, &report).await? {
            let worktree = heir_if_made_by_turn(cx, worktree, &report).await;
            outcome =
                outcome.and(self.attempt(cx, &worktree, &report).await.map(|growth| grown.extend(growth)));
        }
        outcome
    }

    /// Cursor may have several projects open.
    async fn worktrees(&self, cx: &Context, report: &Report) -> Result<Vec<Worktree>> {
        let directories = match report.directories.as_slice() {
            [] => core::slice::from_ref(&self.working_directory),
            named => named,
        };
        let (mut worktrees, mut refusal) = (Vec::<Worktree>::new(), None);
        for directory in directories {
            match self.worktree(cx, directory, report.client).await {
                Ok(worktree) if worktrees.iter().any(|known| known.top == worktree.top) => {}
                Ok(worktree) => worktrees.push(worktree),
                Err(error) => refusal = Some(error),
            }
        }
        refusal.filter(|_| worktrees.is_empty()).map_or(Ok(worktrees), Err)
    }

    async fn worktree(&self, cx: &Context, directory: &str, client: Option<Client>) -> Result<Worktree> {
        let current = Worktree::of_argument(cx, directory, OutsideGit::NearestOrItself).await;
        let Some(project) = self.project_directory.as_ref().filter(|_| client == Some(Client::Claude)) else {
            return current;
        };
        // An agent that has moved to a worktree works there, and is not merely looking around.
        if current
            .as_ref()
            .is_ok_and(|worktree| worktree.is_linked() || worktree.top.path.absolute() == *project)
        {
            return current;
        }
        Worktree::of_argument(cx, project, OutsideGit::NearestOrItself).await.or(current)
    }

    async fn attempt(&self, cx: &Context, worktree: &Worktree, report: &Report) -> Result<Option<Growth>> {
        let top = worktree.locate(cx).await?;
        // A session's start only gets the first checkpoint under way. Later it would take another agent's changes for
        // the person's.
        if report.moment == Moment::Start
            && report.parent.is_none()
            && worktree.timeline(cx).await.is_ok_and(|it| it.is_some_and(|it| it.latest.is_some()))
        {
            return Ok(None);
        }
        let mut attempt = Attempt::new(cx, worktree, self.called_at, report.moment, &report.conversation);
        attempt.takes_over = self.takes_over;
        // A checkpoint is worth trying even where a failure can leave no trace.
        let announced = attempt.announce(cx).await;
        if self.is_misconfigured || report.moment == Moment::Unknown {
            attempt
                .fail(cx, if self.is_misconfigured { Cause::BadConfiguration } else { Cause::BadPayload })
                .await;
            return announced.map(|_| None);
        }
        match self.record(cx, worktree, &top, report, &attempt).await {
            Ok(recorder) => {
                drop(announced);
                Ok(Some(recorder.finish()))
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
        worktree: &Worktree,
        top: &Located,
        report: &Report,
        attempt: &Attempt,
    ) -> Result<Recorder> {
        let written = written_paths(cx, top, report).await;
        let mut recorder = Recorder::in_line(cx, worktree, attempt, PATIENCE).await?;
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

/// A turn that has put another repository in its project's place must still be one that can be undone. So must the
/// turns of a conversation that goes on in a plain directory there.
async fn heir_if_made_by_turn(cx: &Context, worktree: Worktree, report: &Report) -> Worktree {
    let Some(heir) = worktree.as_heir() else { return worktree };
    let conversations = heir.timeline(cx).await.ok().flatten().map(|timeline| timeline.conversations);
    let known = conversations.iter().flatten().find(|it| it.id == report.conversation);
    let is_in_turn =
        matches!(report.moment, Moment::Tool | Moment::End) && known.is_some_and(|it| !it.has_ended);
    if is_in_turn || known.is_some() && !worktree.top.is_git { heir } else { worktree }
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
