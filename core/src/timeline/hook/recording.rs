//! Entering one hook's report into one worktree's log.

use alloc::{string::String, vec::Vec};
use core::cell::RefCell;

use super::{
    News, Report,
    edits::Edits,
    targets::Targets,
    tool::{Input, ToolUse},
};
use crate::{
    content::command::{Act, GitPart},
    engine::{path::RelPath, task::Context},
    snapshot::{
        directory::{GITIGNORE, Located},
        tree::Selection,
    },
    store::pack::Packs,
    timeline::{
        Checkpoint, Recorder, Result, Timeline,
        attempts::Attempt,
        call::{Call, CallId, Outcome, Phase, Reach, ToolStart},
        conversation::Conversation,
        coverage::Coverage,
        error::unless_damaged,
        log::{Look, Signal, Speaker, What},
        protection::{Aftermath, Areas},
        whose::{Testimony, evidence},
    },
};

/// With more, a whole walk is as quick.
const MOST_NAMED_FILES: usize = 256;

/// What a worktree is to the agent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Workplace,
    /// Here a command writes only its targets, unless it runs here.
    OtherWorktree,
    /// The same, and it is not to learn the prompt or the command.
    OtherProject,
}

pub struct Recording<'a> {
    pub cx: &'a Context,
    pub report: &'a Report,
    pub targets: &'a Targets,
    pub top: &'a Located,
    pub attempt: &'a Attempt,
    pub role: Role,
    /// The conversation as the worktree where its turn began has it, if that is another.
    pub origin: Option<&'a Conversation>,
    /// It is told of the paths, from `/`, that the tool is about to destroy and that could not be kept.
    pub doomed: &'a RefCell<Vec<RelPath>>,
}

impl Recording<'_> {
    fn what(&self, signal: Signal) -> What {
        What::Hook(self.report.speaker.clone(), signal)
    }

    /// What must be looked at. `None` if no change can depend on this moment.
    pub fn selection(&self, timeline: &Timeline) -> Option<Selection> {
        let conversation = timeline.conversation_of(&self.report.speaker);
        let is_own = |call: &&Call| conversation.is_some_and(|it| it.id == call.conversation);
        // The report may end these, and what they have written must be found before that.
        let mut open = timeline.calls.iter().filter(is_own).filter(|call| call.phase != Phase::Over);
        let has_running_command =
            open.clone().any(|call| call.phase == Phase::Running && call.start.reach > Reach::Edit);
        let is_needed = match (&self.report.news, self.targets.reach) {
            _ if timeline.latest.is_none() => true,
            (News::SessionStart | News::Compacted | News::Reply, _) => false,
            (News::ToolEnd(tool), _) if timeline.is_repeated_end(&self.report.speaker, &tool.key) => false,
            (News::SessionEnd, _) => open.next().is_some(),
            (News::ToolStart(_) | News::ToolEnd(_), Reach::Nothing) => has_running_command,
            (News::ToolStart(_) | News::ToolEnd(_), Reach::Edit) if !has_running_command => {
                return Some(self.edited_paths());
            }
            _ => true,
        };
        is_needed.then(Selection::default)
    }

    /// What an edit says that it writes, or everything if that cannot be relied on.
    fn edited_paths(&self) -> Selection {
        let paths = self.targets.named().map(|path| path.strip_prefix(&self.top.real));
        let paths = paths.collect::<Option<Vec<_>>>().unwrap_or_default();
        let is_enough = paths.len() <= MOST_NAMED_FILES && paths.iter().all(|path| path.name() != GITIGNORE);
        if is_enough { Selection(paths) } else { Selection::default() }
    }

    /// Returns the call that it has ended.
    pub async fn add(&self, recorder: &mut Recorder, look: Option<Look>) -> Result<Option<CallId>> {
        self.carry_prompt(recorder);
        let now = look.as_ref().map(|look| look.checkpoint.clone());
        let signal = match &self.report.news {
            News::SessionStart | News::Compacted | News::Reply | News::Unreadable => Signal::Alive,
            News::Prompt(prompt) => {
                let (label, answers) = self.label_of(recorder, prompt).await;
                Signal::Prompt { label: self.label(label), answers }
            }
            News::Notice(task) => Signal::Notice { task: task.clone() },
            News::ToolStart(tool) => {
                Signal::ToolStart(self.protected_start(recorder, tool, now.as_ref()).await?.into())
            }
            News::ToolEnd(tool) => self.end(recorder, tool, now.as_ref()).await?,
            News::TurnEnd(tasks) => Signal::TurnEnd { tasks: tasks.clone() },
            News::SessionEnd => Signal::SessionEnd,
        };
        let directories = self.targets.directories.iter().chain([&self.top.real]).map(RelPath::absolute);
        let output = self.report.tool().and_then(|tool| tool.output(directories.collect()));
        let testimony = output.as_ref().map_or(Testimony::None, Testimony::Output);
        let ended = if let Signal::ToolEnd(id, _) = signal { Some(id) } else { None };
        recorder.add(self.top, self.attempt.at, self.what(signal), look, testimony).await.map(|()| ended)
    }

    fn label(&self, prompt: String) -> String {
        if self.role == Role::OtherProject { "(prompted in another project)".into() } else { prompt }
    }

    /// A turn that began in another worktree goes on here under the same prompt.
    fn carry_prompt(&self, recorder: &mut Recorder) {
        let (Some(origin), Some(_)) = (self.origin, self.report.tool()) else { return };
        let timeline = recorder.timeline();
        if timeline
            .conversation_of(&self.report.speaker)
            .is_some_and(|own| own.prompted_at >= origin.prompted_at)
        {
            return;
        }
        let label = self.label(origin.label.clone());
        let (conversation, client, prompt_id) = (origin.id.clone(), origin.client, origin.prompt_id.clone());
        let speaker = Speaker { conversation, client, prompt_id, ..Speaker::default() };
        recorder.note(origin.prompted_at, What::Hook(speaker, Signal::Prompt { label, answers: None }));
    }

    async fn edits<'a>(&'a self, tool: &'a ToolUse) -> Result<Option<Edits<'a>>> {
        let Input::Edits(edits) = &tool.input else { return Ok(None) };
        Ok(Some(Edits::new(Packs::open(self.cx).await?, &self.top.real, self.targets, edits)))
    }

    /// `None` if the store has lost it, which must not keep a new checkpoint from being taken.
    async fn coverage(&self, checkpoint: &Checkpoint) -> Result<Option<Coverage>> {
        Ok(Coverage::read(&Packs::open(self.cx).await?, checkpoint.coverage).await.ok())
    }

    fn areas<'a>(&'a self, coverage: &'a Coverage) -> Areas<'a> {
        Areas { cx: self.cx, top: &self.top.real, coverage, reach: self.targets.reach }
    }

    /// What the payload alone says of a tool's start.
    fn start(&self, tool: &ToolUse) -> ToolStart {
        let runs_here = self.role == Role::Workplace
            || self.targets.directories.iter().any(|directory| directory.starts_with(&self.top.real));
        let mut start = ToolStart {
            key: tool.key.clone(),
            tool: tool.name.clone(),
            is_detached: tool.is_detached,
            request: tool.request().filter(|_| runs_here),
            reach: if runs_here { self.targets.reach } else { self.targets.reach.min(Reach::Targets) },
            targets: self.targets.all.iter().filter(|it| it.path.overlaps(&self.top.real)).cloned().collect(),
            ..ToolStart::default()
        };
        if start.runs_git() {
            start.git_parts.clone_from(&self.targets.git_parts);
        }
        if self.role == Role::Workplace {
            let nothing = Coverage::default();
            start.outside = self.targets.outside(&self.areas(&nothing), Act::is_named);
            // Nobody wants a fetch back.
            if !self.targets.git_parts.iter().eq(&[GitPart::Tags, GitPart::Remotes]) {
                start.unseen = self.targets.outside(&self.areas(&nothing), Act::is_of_git);
            }
        }
        if let Input::Command { line, command, .. } = &tool.input {
            start.writer = command.writer.unwrap_or_default();
            if self.role != Role::OtherProject {
                start.command = ToolStart::label(self.cx, line);
            }
        }
        start
    }

    /// A start that was reported in time, so that what no checkpoint holds can still be kept.
    async fn protected_start(
        &self,
        recorder: &Recorder,
        tool: &ToolUse,
        now: Option<&Checkpoint>,
    ) -> Result<ToolStart> {
        let mut start = self.start(tool);
        let Some(now) = now else { return Ok(start) };
        if let Some(edits) = self.edits(tool).await? {
            start.edited = edits.expected(now).await?;
        }
        let is_repeated = || {
            let timeline = recorder.timeline();
            timeline
                .call_of(&self.report.speaker, &tool.key, "")
                .is_some_and(|call| call.phase == Phase::Running)
        };
        if self.targets.all.is_empty() || is_repeated() {
            return Ok(start);
        }
        let coverage = self.coverage(now).await?.unwrap_or_default();
        let (areas, protection) = (self.areas(&coverage), recorder.protection(self.attempt.at, &tool.key));
        if self.targets.is_private(&areas) {
            start.hide_command();
        }
        let unkept = protection
            .keep(&recorder.writing, &areas, &self.targets.all, self.role == Role::Workplace)
            .await?;
        start.protection = Some(protection.id);
        start.unseen.extend(unkept.written);
        self.doomed.borrow_mut().extend(unkept.destroyed);
        Ok(start)
    }

    async fn end(&self, recorder: &mut Recorder, tool: &ToolUse, now: Option<&Checkpoint>) -> Result<Signal> {
        let Some(call) = self.ended_call(recorder, tool).await? else { return Ok(Signal::Alive) };
        let at = self.attempt.at;
        let mut outcome = Outcome { at, took: tool.took, task: tool.task.clone(), ..Outcome::default() };
        if call.start.runs_git() {
            outcome.lasting = tool.lasting();
        }
        let Some(now) = now else { return Ok(Signal::ToolEnd(call.id, outcome.into())) };
        if let Some(edits) = self.edits(tool).await? {
            let is_brief = evidence::is_brief(&call, &outcome);
            outcome.edited = edits.done(&recorder.writing, [&call.from, now], is_brief).await?;
            if let Some(id) = call.start.protection.clone() {
                edits.divide_protected(&recorder.writing, &recorder.open_protection(id), is_brief).await?;
            }
        }
        let (packs, top) = (Packs::open(self.cx).await?, &self.top.real);
        let spots = unless_damaged(Aftermath::of(&packs, top, &call, now).await.map(Some))?;
        outcome.unseen = spots.unwrap_or_default().lost;
        if call.start.runs_git() {
            outcome.unseen.extend(recorder.repositories().unreadable().map(|it| top.join(it).child(".git")));
        }
        // Its start has looked at its targets already, unless there was none or the blind spots have moved.
        if (call.start.is_assumed || call.from.coverage != now.coverage)
            && let Some(after) = self.coverage(now).await?
        {
            outcome.is_private = self.targets.is_private(&self.areas(&after));
        }
        Ok(Signal::ToolEnd(call.id, outcome.into()))
    }

    /// `None` if that has ended already.
    async fn ended_call(&self, recorder: &mut Recorder, tool: &ToolUse) -> Result<Option<Call>> {
        let (speaker, timeline) = (&self.report.speaker, recorder.timeline());
        if timeline.is_repeated_end(speaker, &tool.key) {
            return Ok(None);
        }
        if let Some(call) = timeline.call_of(speaker, &tool.key, &tool.name) {
            return Ok(Some(call.clone()));
        }
        let mut start = ToolStart { is_assumed: true, ..self.start(tool) };
        start.unseen.extend_from_slice(&start.outside);
        // An end has the directory that the command finished in, so after a `cd` its targets may be elsewhere.
        if self.targets.directories.len() > 1 && self.role == Role::Workplace {
            start.reach = Reach::Anything;
        }
        recorder.assume_start(&timeline, speaker, start, self.attempt.at);
        Ok(recorder.timeline().call_of(speaker, &tool.key, &tool.name).cloned())
    }
}
