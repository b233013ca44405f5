//! What only the command line does with a timeline.

use alloc::{
    collections::BTreeSet,
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;
use serde::Serialize;

use super::{HookUse, briefing::Briefing};
use crate::{
    engine::{error::ErrorKind, limits::DIGEST_BYTES, path::RelPath, task::Context, time::whole_seconds},
    git::Checkout,
    project::{OutsideGit, Worktree},
    snapshot::directory::Skipped,
    store::{self, Age, pack::Packs},
    timeline::{
        self, Gap, Kind, Taken, TimelineError,
        commit::{Attendance, CommitTurns, Committed},
        coverage::Coverage,
        hook::{
            Delivered, Hook, Need, Report, ShellEvent,
            output::{self, KeptOutput},
            reply,
        },
        listing,
    },
    tools::{Operation, Reply, ToolError, argument},
    upkeep::{
        self,
        due::{after_checkpoint, after_run},
        erase::clear_timeline,
        forget::forget_turns,
    },
};

#[derive(Debug, Serialize)]
pub enum HookOutcome {
    Done,
    /// It is to be printed for the client.
    Reply(String),
    /// It is to take the place of so many bytes that the shell has written.
    Replace {
        printed_bytes: u64,
        digest: String,
    },
    /// The store that `init` gave the project, where the hook is to be run instead.
    OtherStore(RelPath),
}

/// Tidying lists all the runs, so only one in so many short ones is followed by that.
const RUNS_PER_TIDYING: u64 = 8;

impl Operation for Hook {
    type Output = HookOutcome;

    /// Where checkpoints are not turned on, it touches nothing.
    const USES_STORE: bool = false;

    async fn run(self, cx: &Context) -> Result<HookOutcome, ToolError> {
        let Some(mut report) = self.read(cx) else { return Ok(HookOutcome::Done) };
        // An earlier format does not say which projects there are.
        if store::age(cx).await? != Age::Old {
            let Some((worktree, _)) = self.workplaces(cx, &report).await?.into_iter().next() else {
                return Ok(HookOutcome::Done);
            };
            if let Some(store) = worktree.project.store.clone().filter(|_| !self.is_store_given) {
                // It may have moved.
                let _ = worktree.register(cx).await;
                return Ok(HookOutcome::OtherStore(store));
            }
        }
        let shortens = cx.tuning().shortens_output && !self.is_misconfigured;
        if let Some(ShellEvent::Ended(end)) = &self.shell {
            let kept = if shortens { self.keep_from_shell(cx, &report, end).await } else { None };
            return Ok(match kept {
                Some(KeptOutput { printed_bytes, reply: Some(digest), .. }) => {
                    HookOutcome::Replace { printed_bytes, digest }
                }
                _ => HookOutcome::Done,
            });
        }
        if shortens {
            self.prepare_shells(cx, &report).await;
        }
        upkeep::settle(cx).await;
        let mut delivered = Delivered::default();
        let mut reply = self.take_checkpoints(cx, &mut report, &mut delivered).await;
        // A process that takes over would find the call ended, and leave its output.
        if let Some(ended) = delivered.ended.filter(|_| shortens)
            && let Some(kept) = output::keep(&cx.shielded(), &mut report, &ended).await
        {
            if kept.printed_bytes > DIGEST_BYTES as u64 || kept.id.is_one_in(RUNS_PER_TIDYING) {
                let _ = after_run(cx, &kept.scope).await;
            }
            reply = Ok(kept.reply);
        }
        if let Some(context) = self.brief(cx, &report, delivered.need).await {
            reply = Ok(Some(context));
        }
        for growth in delivered.grown {
            after_checkpoint(cx, growth).await;
        }
        Ok(reply?.map_or(HookOutcome::Done, HookOutcome::Reply))
    }
}

impl Hook {
    /// The reply that tells the agent what it may not know, if there is anything.
    async fn brief(&self, cx: &Context, report: &Report, need: Option<(Worktree, Need)>) -> Option<String> {
        let (worktree, need) = match (need, report.need()) {
            (Some(need), _) => need,
            (None, Some(need)) if !self.is_misconfigured => (self.own_workplace(cx, report).await?, need),
            (None, _) => return None,
        };
        let briefing = Briefing::of(cx, &worktree, &report.speaker.conversation, need).await.ok()??;
        reply::context(report, &briefing.into_text(cx.now().await.ok()?))
    }
}

pub enum TakeCheckpoint {
    ByHand {
        directory: String,
        message: String,
    },
    /// Outside git, the directory becomes a project even if it lies in another.
    AtInit {
        directory: String,
    },
}

impl Operation for TakeCheckpoint {
    type Output = Taken;

    async fn run(self, cx: &Context) -> Result<Taken, ToolError> {
        let (worktree, kind, message) = match &self {
            Self::ByHand { directory, message } => (
                Worktree::of_argument(cx, directory, OutsideGit::NearestOrItself).await?,
                Kind::Manual,
                message.as_str(),
            ),
            Self::AtInit { directory } => {
                (Worktree::of_argument(cx, directory, OutsideGit::Itself).await?, Kind::Outside, "")
            }
        };
        let (taken, growth) = timeline::by_hand(cx, &worktree, kind, message).await?;
        after_checkpoint(cx, growth).await;
        Ok(taken)
    }
}

/// The project that `cairn init` sets up in a directory.
pub struct FindProject(pub String);

/// Its paths start at `/`.
pub struct FoundProject {
    pub top: RelPath,
    /// Git's ignore rules that are not committed.
    pub exclude_file: Option<RelPath>,
}

impl Operation for FindProject {
    type Output = FoundProject;

    const USES_STORE: bool = false;

    async fn run(self, cx: &Context) -> Result<FoundProject, ToolError> {
        let top = Worktree::of_argument(cx, &self.0, OutsideGit::Itself).await?.locate(cx).await?.real;
        let checkout = Checkout::at(cx, &top).await.map_err(ToolError::io)?;
        Ok(FoundProject { top, exclude_file: checkout.map(|checkout| checkout.exclude_file()) })
    }
}

impl Operation for CommitTurns {
    type Output = Committed;

    async fn run(self, cx: &Context) -> Result<Committed, ToolError> {
        let (committed, growth) =
            self.make(cx, &argument::worktree(cx, None).await?, Attendance::TERMINAL).await?;
        after_checkpoint(cx, growth).await;
        Ok(committed)
    }
}

impl Reply for Committed {
    fn is_error(&self) -> bool {
        self.failure.is_some()
    }
}

/// Forgets all the checkpoints of the project where the caller works.
pub struct ClearTimeline;

impl Operation for ClearTimeline {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        Ok(clear_timeline(cx, &argument::worktree(cx, None).await?).await?)
    }
}

/// Erases the prompts, commands, runs and replies of these turns, or of all.
pub struct ForgetText(pub Option<BTreeSet<u64>>);

impl Operation for ForgetText {
    type Output = ();

    async fn run(self, cx: &Context) -> Result<(), ToolError> {
        Ok(forget_turns(cx, &argument::worktree(cx, None).await?, self.0).await?)
    }
}

/// How checkpoints stand where the command runs.
#[derive(Debug, Default, Serialize)]
pub struct CheckpointHealth {
    pub project: Option<String>,
    /// Why there are none.
    pub problem: Option<String>,
    pub turns: u64,
    pub changed_at: Option<Timestamp>,
    pub hooks: Vec<HookUse>,
    /// Oldest first.
    pub gaps: Vec<Gap>,
    /// What the latest checkpoint lacks.
    pub skipped: Vec<Skipped>,
    /// The last files whose change the watcher missed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unnoticed: Vec<RelPath>,
}

impl CheckpointHealth {
    pub(crate) async fn of(cx: &Context, directory: &RelPath) -> Result<Self, TimelineError> {
        let mut health = Self::default();
        let examined = async {
            let worktree = Worktree::around(cx, directory, OutsideGit::NearestOrItself)
                .await?
                .ok_or(TimelineError::TooWide)?;
            health.project = Some(worktree.locate(cx).await?.real.absolute());
            let (timeline, packs) = Packs::after(cx, listing::read(cx, &worktree)).await?;
            health.hooks = HookUse::in_project(cx, &worktree, &timeline.clients).await?;
            (health.turns, health.gaps) = (timeline.last_turn, timeline.gaps);
            health.unnoticed = timeline.unnoticed;
            let latest = timeline.latest.ok_or(TimelineError::NoCheckpoints)?;
            health.skipped = Coverage::read(&packs, latest.coverage).await?.list_skipped();
            health.changed_at = Some(whole_seconds(timeline.active_at));
            Ok::<_, TimelineError>(())
        };
        match examined.await {
            Err(error) if error.kind() == ErrorKind::Cancelled => Err(error),
            examined => Ok(Self { problem: examined.err().map(|error| error.to_string()), ..health }),
        }
    }
}
