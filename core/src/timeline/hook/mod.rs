//! What happens when a client calls its hook.

mod edits;
pub mod output;
mod payload;
mod places;
mod printed;
mod pruned;
mod recording;
pub mod reply;
mod shell;
mod targets;
mod text;
mod tool;
mod transcript;

use alloc::{string::String, vec::Vec};
use core::{cell::RefCell, time::Duration};

use bytes::Bytes;
use jiff::Timestamp;

use self::{
    output::Ended,
    payload::News,
    recording::{Recording, Role},
    targets::{Targets, directories_of},
};
pub use self::{
    payload::Report,
    places::{Extent, is_on},
    pruned::PrunedPayload,
    shell::{ShellEnd, ShellEvent, is_claudes_output},
};
use super::{
    Cause, Client, Growth, Result, TimelineError,
    attempts::Attempt,
    call::Call,
    capture::watch::Occasion,
    conversation::{Conversation, OwnTurn},
    counts,
    log::{Signal, What},
    recorder::{PATIENCE, Recorder},
};
use crate::{
    engine::{
        effect::Place,
        error::ErrorKind,
        grants::anywhere,
        path::{RelPath, spell},
        task::Context,
    },
    project::Worktree,
    snapshot::directory,
};

#[derive(Clone)]
pub struct Hook {
    /// As the command names it. The payload may show that another client ran the command.
    pub client: Option<Client>,
    pub event: Option<String>,
    pub extent: Extent,
    /// A driver passes it through a [`PrunedPayload`].
    pub payload: Bytes,
    /// Where the hook runs, for a payload that names no directory.
    pub working_directory: String,
    /// Claude Code's project, which stays while its working directory moves.
    pub project_directory: Option<String>,
    pub called_at: Timestamp,
    /// Whether the process that the client started has run out of time, and left the work to this one.
    pub takes_over: bool,
    /// So long after the call, that process hands the work over.
    pub own_time: Duration,
    /// So long after the call, the agent goes on.
    pub patience: Duration,
    /// The settings are then only a guess, so it leaves a gap and takes no checkpoint.
    pub is_misconfigured: bool,
    /// Whether it stays with this store even if `init` gave the project another.
    pub is_store_given: bool,
    pub shell: Option<ShellEvent>,
}

/// What has come of a report, beside the checkpoints.
#[derive(Default)]
pub struct Delivered {
    /// Of each timeline that has got one.
    pub grown: Vec<Growth>,
    /// The command whose output is to be kept.
    pub ended: Option<Ended>,
    /// What the agent is to be told with its prompt, and of which worktree.
    pub need: Option<(Worktree, Need)>,
}

/// What an agent may not know.
#[derive(Clone, Copy)]
pub enum Need {
    /// Where its own conversation stands.
    Recap,
    /// Whether another conversation has left work unfinished.
    OthersWork,
    /// What has been undone since its last prompt.
    UndoneSince(Timestamp),
}

/// A file of a client's. Its name is not followed, if that is a symlink.
async fn file_at(cx: &Context, path: &str) -> Option<Place> {
    anywhere(cx, &directory::resolve_parent(cx, &spell(path.as_bytes())).await.ok()?)
}

/// One report, on its way to each worktree that it is about.
struct Delivery<'a> {
    hook: &'a Hook,
    cx: &'a Context,
    report: &'a Report,
    targets: Targets,
    delivered: &'a mut Delivered,
    doomed: RefCell<Vec<RelPath>>,
}

impl Hook {
    /// `None` if it is of no concern to a timeline.
    pub(crate) fn read(&self, cx: &Context) -> Option<Report> {
        let home = cx.settings().home.as_ref().map(RelPath::absolute);
        match &self.shell {
            Some(ShellEvent::Ended(end)) => end.report(home.as_deref()),
            _ => Report::parse(&self.payload, self.client, self.event.as_deref(), home.as_deref()),
        }
    }

    /// At the start of a session of Claude Code. Without it, less of a long failure is kept.
    pub(crate) async fn prepare_shells(&self, cx: &Context, report: &Report) {
        if let (
            Some(ShellEvent::Starts { environment_file, hook }),
            News::SessionStart,
            Some(Client::Claude),
        ) = (&self.shell, &report.news, report.speaker.client)
        {
            let _ = shell::set_trap(cx, environment_file, hook).await;
        }
    }

    /// Returns what the client is to be told, if anything.
    pub(crate) async fn take_checkpoints(
        &self,
        cx: &Context,
        report: &mut Report,
        delivered: &mut Delivered,
    ) -> Result<Option<String>> {
        if cx.tuning().keeps_conversations {
            report.answer.complete(cx, report.speaker.client).await;
        }
        let report = &*report;
        let mut delivery = Delivery {
            hook: self,
            cx,
            report,
            targets: Targets::of(cx, report.tool()).await,
            delivered,
            doomed: RefCell::default(),
        };
        let (mut outcome, workplaces) = (Ok(()), self.workplaces(cx, report).await?);
        for (worktree, role) in &workplaces {
            outcome = outcome.and(delivery.starting_at(worktree, *role, &workplaces).await);
        }
        match reply::question(report.speaker.client, &delivery.doomed.into_inner()) {
            Some(question) => Ok(Some(question)),
            None => outcome.map(|()| None),
        }
    }
}

impl Delivery<'_> {
    async fn starting_at(
        &mut self,
        own: &Worktree,
        role: Role,
        workplaces: &[(Worktree, Role)],
    ) -> Result<()> {
        let left = self.left_behind(own).await;
        let origin = left.as_ref().map(|(_, turn)| &turn.conversation);
        let Some(here) = self.enter(own, role, origin).await? else { return Ok(()) };
        if let Some((left, turn)) = &left {
            match self.report.news {
                News::TurnEnd(_) | News::SessionEnd => _ = self.enter(left, Role::Workplace, None).await?,
                _ if here.has_changed => self.point_to(own, left, turn).await?,
                _ => {}
            }
        }
        let visited = match self.report.news {
            News::TurnEnd(_) => directories_of(self.cx, here.elsewhere()).await,
            _ => self.targets.visited(self.cx).await,
        };
        for other in self.hook.others(self.cx, Some(own), visited, self.report.speaker.client).await {
            if workplaces.iter().any(|(workplace, _)| workplace.top == other.top) {
                continue;
            }
            let role = if other.id() == own.id() && role == Role::Workplace {
                Role::OtherWorktree
            } else {
                Role::OtherProject
            };
            let there = self.enter(&other, role, Some(&here.conversation)).await?;
            // What it names there is protected here, and an inner repository is in this one's checkpoints.
            let is_inner = other.top.path.starts_with(&own.top.path) && !other.is_linked();
            if there.is_some_and(|there| there.has_changed)
                && self.targets.runs_in(&other.top.path)
                && !is_inner
            {
                self.point_to(&other, own, &here).await?;
            }
        }
        Ok(())
    }

    /// The worktree where this turn began, if the agent has moved from it to `own`.
    async fn left_behind(&self, own: &Worktree) -> Option<(Worktree, OwnTurn)> {
        if !own.is_linked() {
            return None;
        }
        let start = self.hook.starting_place(self.cx, self.report).await?;
        let timeline = start.timeline(self.cx).await.ok()??;
        let turn = timeline.own_turn(&self.report.speaker)?;
        (start.id() == own.id() && start.name != own.name && turn.goes_on).then_some((start, turn))
    }

    /// Notes in `own` that the turn has changed `other`, so that an undo in `own` does not pass over it.
    async fn point_to(&self, other: &Worktree, own: &Worktree, here: &OwnTurn) -> Result<()> {
        let top = &other.top.path;
        if !here.goes_on || here.unseen.iter().any(|path| path.starts_with(top)) {
            return Ok(());
        }
        let mut recorder = Recorder::begin(self.cx, own, PATIENCE).await?;
        let signal = Signal::ChangedElsewhere(top.clone());
        recorder.note(self.hook.called_at, What::Hook(self.report.speaker.clone(), signal));
        recorder.commit().await
    }

    /// Returns where the conversation then stands in that worktree.
    async fn enter(
        &mut self,
        worktree: &Worktree,
        role: Role,
        origin: Option<&Conversation>,
    ) -> Result<Option<OwnTurn>> {
        let Self { hook, cx, report, .. } = *self;
        let top = &worktree.locate(cx).await?;
        let mut attempt =
            Attempt::new(cx, worktree, hook.called_at, report.moment(), &report.speaker.conversation);
        attempt.takes_over = hook.takes_over;
        if self.is_of_no_use(worktree, role).await {
            return Ok(None);
        }
        // A checkpoint is worth trying even where a failure can leave no trace.
        let announced = attempt.announce(&cx.shielded()).await;
        if hook.is_misconfigured || matches!(report.news, News::Unreadable) {
            attempt
                .fail(cx, if hook.is_misconfigured { Cause::BadConfiguration } else { Cause::BadPayload })
                .await;
            return announced.map(|_| None);
        }
        let recording = Recording {
            cx,
            report,
            targets: &self.targets,
            top,
            attempt: &attempt,
            role,
            origin,
            doomed: &self.doomed,
        };
        match record(worktree, &recording, hook.patience).await {
            Ok(Recorded { recorder, call, need }) => {
                drop(announced);
                let timeline = recorder.timeline();
                if let (Some(need), Role::Workplace) = (need, role) {
                    self.delivered.need.get_or_insert((worktree.clone(), need));
                }
                if report.tool().is_none() && cx.tuning().has_upkeep && counts::are_due(cx, &timeline).await {
                    cx.request_upkeep();
                }
                let turn = timeline.own_turn(&report.speaker);
                if let (Some(call), Role::Workplace, None) = (call, role, &self.delivered.ended)
                    && report.printed.is_some()
                {
                    let root = timeline.latest.map(|checkpoint| checkpoint.root);
                    self.delivered.ended = Some(Ended { worktree: worktree.clone(), call, root });
                }
                self.delivered.grown.push(recorder.finish());
                Ok(turn)
            }
            Err(error) => {
                if error.kind() == ErrorKind::Cancelled && !hook.takes_over {
                    let _ = attempt.wait_for_successor(&cx.shielded(), hook.own_time..hook.patience).await;
                }
                attempt.fail(cx, cause_of(&error)).await;
                Err(error)
            }
        }
    }

    /// A session's start only gets the first checkpoint under way, and an end only ends what is known.
    async fn is_of_no_use(&self, worktree: &Worktree, role: Role) -> bool {
        let speaker = &self.report.speaker;
        let is_start = match self.report.news {
            News::Compacted => return true,
            News::SessionStart if speaker.parent.is_none() && speaker.agent.is_none() => true,
            News::SessionEnd => false,
            News::TurnEnd(_) if role != Role::Workplace => false,
            _ => return false,
        };
        let Ok(timeline) = worktree.timeline(self.cx).await else { return false };
        match timeline {
            Some(timeline) if is_start => {
                timeline.latest.is_some() && timeline.has_heard_from(speaker.client)
            }
            Some(timeline) => !timeline.has_work_of(speaker),
            None => !is_start,
        }
    }
}

struct Recorded {
    recorder: Recorder,
    /// The one that has ended.
    call: Option<Call>,
    need: Option<Need>,
}

async fn record(worktree: &Worktree, recording: &Recording<'_>, patience: Duration) -> Result<Recorded> {
    let mut recorder = Recorder::in_line(recording.cx, worktree, recording.attempt, PATIENCE).await?;
    let mut look = None;
    if let Some(paths) =
        recording.selection(&recorder.timeline()).or_else(|| recorder.follows_failure.then(Default::default))
    {
        let occasion = match recording.report.news {
            News::TurnEnd(_) | News::SessionEnd => Occasion::TurnEnd,
            _ => Occasion::Hook,
        };
        let taken = look.insert(recorder.look(recording.top, paths, occasion).await?);
        let waited = taken.at.duration_since(recording.attempt.at);
        taken.is_late = waited.is_positive() && waited.unsigned_abs() > patience;
        recorder.begin_if_empty(recording.attempt.at, taken);
    }
    let need = match &recording.report.news {
        News::Prompt(_) => recorder.timeline().unheard_undo(&recording.report.speaker).map(Need::UndoneSince),
        _ => None,
    };
    let ended = recording.add(&mut recorder, look).await?;
    let call = ended.and_then(|id| recorder.timeline().calls.into_iter().find(|call| call.id == id));
    recording.keep_text(&mut recorder, call.as_ref());
    recorder.conclude(recording.attempt.clone());
    recorder.commit().await?;
    Ok(Recorded { recorder, call, need })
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
