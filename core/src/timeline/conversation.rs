//! Where each conversation stands, and what its hooks do to that and to its calls.

use alloc::{string::String, vec::Vec};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Cause, Client, Flaw, Gap, Moment, Timeline,
    attempts::mark_of,
    call::{Call, CallId, Outcome, Phase, Reach, Task, ToolStart},
    history::{Derivation, keep_last},
    log::{Signal, Speaker},
};
use crate::engine::path::RelPath;

/// A client that was killed reports nothing more. After so long, neither its turn nor its commands count as running.
const SILENCE: SignedDuration = SignedDuration::from_hours(1);
/// Calls that begin so close together are one batch, and the second does not show that the first has ended.
const TOGETHER: SignedDuration = SignedDuration::from_secs(1);
const CONVERSATIONS: usize = 32;
const TASKS: usize = 64;
const UNSEEN_PATHS: usize = 16;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub client: Option<Client>,
    pub state: State,
    /// `None` once it has been taken back. If the agent goes on, that begins another.
    pub turn: Option<u64>,
    pub label: String,
    pub prompt_id: Option<String>,
    pub prompted_at: Timestamp,
    /// Its subagents and background commands, each with the turn that started it.
    tasks: Vec<(String, u64)>,
    /// Its last event.
    pub heard: u64,
    pub heard_at: Timestamp,
    /// The key of the call that ended last, unless another has begun since.
    last_ended: Option<String>,
    /// Whether its hooks report the starts of tools. Those that an earlier release registered do not.
    reports_starts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Idle,
    /// It has a prompt, and has called no tool yet.
    Prompted,
    Working,
}

fn is_recent(heard_at: Timestamp, now: Timestamp) -> bool {
    now.duration_since(heard_at) < SILENCE
}

impl Conversation {
    pub fn is_at_work(&self, now: Timestamp) -> bool {
        self.state != State::Idle && is_recent(self.heard_at, now)
    }

    /// A failed hook leaves only the mark of an id.
    fn answers_to(&self, id: &str) -> bool {
        self.id == id || self.turn_of_task(id).is_some() || mark_of(&self.id) == id || self.id == mark_of(id)
    }

    /// The turn that a hook of this conversation, or of one of its subagents, would belong to.
    fn turn_of(&self, speaker: &Speaker) -> Option<u64> {
        self.turn_of_task(speaker.agent.as_ref().unwrap_or(&speaker.conversation)).or(self.turn)
    }

    fn turn_of_task(&self, task: &str) -> Option<u64> {
        self.tasks.iter().find(|(id, _)| id == task).map(|(_, turn)| *turn)
    }

    fn note_task(&mut self, task: &str, turn: Option<u64>) {
        if let Some(turn) = turn
            && self.turn_of_task(task).is_none()
        {
            self.tasks.push((task.into(), turn));
            keep_last(&mut self.tasks, TASKS);
        }
    }

    /// Whether a hook is of the turn that it knows. If not, the hook of a prompt has not run.
    fn goes_on_with(&self, speaker: &Speaker) -> bool {
        match self.prompt_id.as_ref().zip(speaker.prompt_id.as_ref()) {
            Some((own, reported)) => own == reported,
            None => self.state != State::Idle,
        }
    }

    /// Whether a prompt was queued during its turn, or is its own once more, as from hooks that are registered twice.
    fn absorbs(&self, speaker: &Speaker, label: &str) -> bool {
        match (self.state, &speaker.prompt_id) {
            (State::Idle, _) => false,
            (_, Some(_)) => self.prompt_id == speaker.prompt_id,
            (state, None) => state == State::Prompted && self.label == label,
        }
    }
}

/// The turn that a hook belongs to, as one worktree has it.
pub struct OwnTurn {
    /// With that turn's prompt.
    pub conversation: Conversation,
    pub goes_on: bool,
    pub has_changed: bool,
    pub unseen: Vec<RelPath>,
}

impl Timeline {
    pub fn own_turn(&self, speaker: &Speaker) -> Option<OwnTurn> {
        let mut conversation = self.conversation_of(speaker)?.clone();
        let is_subagent = speaker.agent.is_some() || conversation.id != speaker.conversation;
        let turn = self.turns.recent.iter().rfind(|turn| Some(turn.number) == conversation.turn_of(speaker));
        if let Some(turn) = turn {
            (conversation.label, conversation.prompted_at) = (turn.label.clone(), turn.at);
        }
        Some(OwnTurn {
            goes_on: is_subagent || conversation.state != State::Idle && conversation.goes_on_with(speaker),
            has_changed: turn.is_some_and(|turn| turn.step_count > 0),
            unseen: turn.iter().flat_map(|turn| turn.unseen.iter().cloned()).collect(),
            conversation,
        })
    }

    /// The conversation that a hook belongs to, which for a subagent's is its parent.
    pub fn conversation_of(&self, speaker: &Speaker) -> Option<&Conversation> {
        let find = |id: &String| self.conversations.iter().find(|it| it.answers_to(id));
        find(&speaker.conversation).or_else(|| find(speaker.parent.as_ref()?))
    }

    /// The call that a tool's end is of. Gemini gives calls no ids, and may report another input at the end.
    pub fn call_of(&self, speaker: &Speaker, key: &str, tool: &str) -> Option<&Call> {
        let conversation = self.conversation_of(speaker)?;
        let mut open = self.calls.iter().filter(|call| {
            call.conversation == conversation.id && call.phase != Phase::Over && call.outcome.is_none()
        });
        let same_tool = open.clone().rfind(|call| {
            call.phase == Phase::Running && call.start.tool == tool && speaker.client == Some(Client::Gemini)
        });
        open.rfind(|call| call.start.key == key).or(same_tool)
    }

    /// Whether an end is the last one again, as from hooks that are registered twice.
    pub fn is_repeated_end(&self, speaker: &Speaker, key: &str) -> bool {
        self.conversation_of(speaker)
            .is_some_and(|it| it.reports_starts && it.last_ended.as_deref() == Some(key))
            && self.call_of(speaker, key, "").is_none_or(|call| call.phase != Phase::Running)
    }

    /// The events from which on a tool's end may still change whose change something was.
    pub(super) fn awaited_since(&self, now: Timestamp) -> impl Iterator<Item = u64> {
        let calls = self.calls.iter().filter(move |call| call.is_awaited() && is_recent(call.heard_at, now));
        let unannounced =
            self.conversations.iter().filter(move |it| !it.reports_starts && it.is_at_work(now));
        calls.map(|call| call.id.event()).chain(unannounced.map(|conversation| conversation.heard))
    }

    /// Whether the end of a turn or a session would end anything.
    pub fn has_work_of(&self, speaker: &Speaker) -> bool {
        self.conversation_of(speaker).is_some_and(|conversation| {
            let is_open = |call: &Call| call.conversation == conversation.id && call.phase != Phase::Over;
            conversation.state != State::Idle || self.calls.iter().any(is_open)
        })
    }

    pub fn is_running(&self, turn: u64, now: Timestamp) -> bool {
        let is_its_call = |call: &Call| call.turn == Some(turn) && is_recent(call.heard_at, now);
        self.conversations.iter().any(|it| it.turn == Some(turn) && it.is_at_work(now))
            || self.calls.iter().any(|call| call.phase == Phase::Running && is_its_call(call))
    }

    /// Ends the calls that nothing has been heard of for long.
    pub(super) fn end_forgotten_calls(&mut self, now: Timestamp) {
        for call in self.calls.iter_mut().filter(|call| !is_recent(call.heard_at, now)) {
            call.phase = if call.phase == Phase::Running { Phase::Silent } else { Phase::Over };
            call.heard_at = now;
        }
    }

    /// Nothing more is added to turns that have been taken back.
    pub(super) fn detach(&mut self, is_taken_back: impl Fn(u64) -> bool) {
        for conversation in &mut self.conversations {
            conversation.turn.take_if(|turn| is_taken_back(*turn));
            conversation.tasks.retain(|(_, turn)| !is_taken_back(*turn));
        }
        for call in self.calls.iter_mut().filter(|call| call.turn.is_some_and(&is_taken_back)) {
            (call.turn, call.step) = (None, None);
            call.phase = if call.is_awaited() { Phase::Silent } else { Phase::Over };
        }
    }
}

/// One hook, with its conversation taken out of the timeline.
struct Hearing<'a, 'b> {
    derivation: &'a mut Derivation<'b>,
    conversation: Conversation,
    speaker: &'a Speaker,
    /// The subagent that speaks.
    agent: Option<String>,
}

impl Derivation<'_> {
    /// `is_late` says that the agent went on before the hook's checkpoint was taken.
    pub(super) fn hear(&mut self, speaker: &Speaker, signal: &Signal, is_late: bool) {
        self.timeline.clients.extend(speaker.client);
        let known = self.timeline.conversation_of(speaker).or_else(|| self.unnamed_parent(speaker, signal));
        let position = known.and_then(|known| self.timeline.conversations.iter().position(|it| it == known));
        let conversation = match position {
            Some(position) => self.timeline.conversations.remove(position),
            None => Conversation {
                id: speaker.parent.clone().unwrap_or_else(|| speaker.conversation.clone()),
                client: speaker.client,
                state: State::Idle,
                turn: None,
                label: String::new(),
                prompt_id: None,
                prompted_at: self.at,
                tasks: Vec::new(),
                heard: self.id,
                heard_at: self.at,
                last_ended: None,
                reports_starts: false,
            },
        };
        let is_itself = matches!(signal, Signal::Missed(..))
            || [&speaker.conversation, &mark_of(&speaker.conversation)].contains(&&conversation.id);
        let agent = if is_itself { speaker.agent.clone() } else { Some(speaker.conversation.clone()) };
        let mut hearing = Hearing { derivation: self, conversation, speaker, agent };
        hearing.follow(signal);
        if is_late {
            hearing.note_lateness(signal);
        }
        let conversation = Conversation { heard: hearing.derivation.id, ..hearing.conversation };
        self.timeline.conversations.push(Conversation { heard_at: self.taken_at, ..conversation });
        keep_last(&mut self.timeline.conversations, CONVERSATIONS);
    }

    /// Cursor's subagents name no parent, and a payload that cannot be read names nobody.
    fn unnamed_parent(&self, speaker: &Speaker, signal: &Signal) -> Option<&Conversation> {
        let mut at_work = self.timeline.conversations.iter().filter(|it| it.is_at_work(self.at));
        match signal {
            Signal::ToolStart(_) if speaker.client == Some(Client::Cursor) => {
                let mut cursors = at_work.filter(|it| it.client == speaker.client);
                cursors.next().filter(|_| cursors.next().is_none())
            }
            Signal::Missed(Moment::Unknown, _) => at_work.next_back(),
            _ => None,
        }
    }
}

impl Hearing<'_, '_> {
    fn follow(&mut self, signal: &Signal) {
        if let Some(agent) = &self.agent {
            self.conversation.note_task(agent, self.conversation.turn);
        }
        match (signal, self.agent.is_some()) {
            (Signal::ToolStart(start), _) => self.begin_call(start),
            (Signal::ToolEnd(id, outcome), _) => self.end_call(*id, outcome),
            (Signal::Missed(moment, cause), _) => self.note_missed(*moment, *cause),
            (Signal::ChangedElsewhere(top), _) => {
                let turn = self.turn();
                self.note_unseen(turn, core::slice::from_ref(top));
            }
            (Signal::Alive, _) | (Signal::Prompt { .. } | Signal::Notice { .. }, true) => {}
            (Signal::TurnEnd { .. } | Signal::SessionEnd, true) => self.go_on_from_calls(Phase::Over),
            (Signal::Prompt { label }, false)
                if self.conversation.absorbs(self.speaker, label) || self.is_queued() => {}
            (Signal::Prompt { label }, false) => {
                self.go_on_from_calls(Phase::Silent);
                self.begin_turn(label);
            }
            (Signal::Notice { task }, false) => self.note_finished(task),
            (Signal::TurnEnd { tasks }, false) => self.end_turn(tasks.as_deref()),
            (Signal::SessionEnd, false) => {
                self.end_turn(None);
                // What the client kept track of has ended with it.
                for call in self
                    .calls()
                    .filter(|call| call.outcome.as_ref().is_none_or(|it| it.task != Some(Task::Untracked)))
                {
                    call.phase = Phase::Over;
                }
            }
        }
    }

    /// OpenCode has no ids for turns, but reports each one's end. So a prompt during a tool is part of that turn.
    fn is_queued(&self) -> bool {
        let is_running =
            |call: &Call| call.conversation == self.conversation.id && call.phase == Phase::Running;
        self.conversation.client == Some(Client::OpenCode)
            && self.conversation.is_at_work(self.derivation.at)
            && self.derivation.timeline.calls.iter().any(is_running)
    }

    fn calls(&mut self) -> impl Iterator<Item = &mut Call> {
        self.derivation.timeline.calls.iter_mut().filter(|call| call.conversation == self.conversation.id)
    }

    /// The speaker is heard from again, so its calls that have reported no end come to `phase`.
    fn go_on_from_calls(&mut self, phase: Phase) {
        let agent = self.agent.clone();
        self.give_up_on(phase, |call| call.agent == agent);
    }

    fn give_up_on(&mut self, phase: Phase, is_chosen: impl Fn(&Call) -> bool) {
        let mut interrupted = Vec::new();
        for call in self.calls().filter(|call| call.is_awaited() && is_chosen(call)) {
            call.phase = phase;
            if call.start.reach != Reach::Edit {
                interrupted.extend(call.turn.map(|turn| (turn, call.start.unseen.clone())));
            }
        }
        for (turn, paths) in interrupted {
            self.note_unseen(turn, &paths);
        }
    }

    fn note_unseen(&mut self, turn: u64, paths: &[RelPath]) {
        if let Some(turn) = self.derivation.timeline.turn_mut(turn) {
            let room = UNSEEN_PATHS.saturating_sub(turn.unseen.len());
            turn.unseen.extend(paths.iter().take(room).cloned());
        }
    }

    fn flag(&mut self, turn: u64, flaw: Flaw) {
        if let Some(turn) = self.derivation.timeline.turn_mut(turn) {
            turn.flaws.insert(flaw);
        }
    }

    fn begin_turn(&mut self, label: &str) -> u64 {
        let conversation = &mut self.conversation;
        (conversation.label, conversation.prompted_at) = (label.into(), self.derivation.at);
        (conversation.client, conversation.last_ended) = (self.speaker.client.or(conversation.client), None);
        if self.agent.is_none() {
            (conversation.state, conversation.prompt_id) = (State::Prompted, self.speaker.prompt_id.clone());
        }
        *conversation.turn.insert(self.derivation.open_agents_turn(conversation))
    }

    /// The turn that the speaker works in.
    fn turn(&mut self) -> u64 {
        let is_known = match &self.agent {
            Some(_) => self.conversation.turn.is_some() || !self.conversation.label.is_empty(),
            None => self.conversation.goes_on_with(self.speaker),
        };
        if !is_known {
            let turn = self.begin_turn("");
            self.flag(turn, Flaw::StartNotCaptured);
            return turn;
        }
        let of_agent = self.agent.as_ref().and_then(|agent| self.conversation.turn_of_task(agent));
        let mut turns = of_agent.into_iter().chain(self.conversation.turn);
        match turns.find(|turn| self.derivation.timeline.turn_mut(*turn).is_some()) {
            Some(turn) => turn,
            None => *self.conversation.turn.insert(self.derivation.open_agents_turn(&self.conversation)),
        }
    }

    fn end_turn(&mut self, tasks: Option<&[String]>) {
        // Codex goes on while a long command runs, and reports its end only if the model waits for that.
        if self.conversation.client == Some(Client::Codex) {
            self.give_up_on(Phase::Background, |call| {
                call.phase == Phase::Running && call.start.reach > Reach::Edit
            });
        }
        self.go_on_from_calls(Phase::Over);
        let goes_on = |agent: &String| tasks.is_some_and(|tasks| tasks.contains(agent));
        self.give_up_on(Phase::Silent, |call| !call.agent.as_ref().is_some_and(goes_on));
        let (now, turn) = (self.derivation.at, self.conversation.turn);
        if self.conversation.state != State::Idle
            && let Some(turn) = turn.and_then(|turn| self.derivation.timeline.turn_mut(turn))
        {
            turn.until = now;
        }
        self.conversation.state = State::Idle;
        let Some(tasks) = tasks else { return };
        for task in tasks {
            self.conversation.note_task(task, turn);
        }
        for call in self.calls().filter(|call| call.phase == Phase::Background) {
            match call.task() {
                None => {}
                Some(task) if tasks.iter().any(|it| it == task) => call.heard_at = now,
                Some(_) => call.phase = Phase::Over,
            }
        }
    }

    /// What the agent does about it belongs to the turn that started the task, unless it is in the middle of another.
    fn note_finished(&mut self, task: &str) {
        for call in
            self.calls().filter(|call| call.task() == Some(task) || call.agent.as_deref() == Some(task))
        {
            if call.is_awaited() || call.task() == Some(task) {
                call.phase = Phase::Over;
            }
        }
        if self.conversation.state == State::Idle || !self.conversation.goes_on_with(self.speaker) {
            self.go_on_from_calls(Phase::Silent);
            let conversation = &mut self.conversation;
            conversation.turn = conversation.turn_of_task(task).or(conversation.turn);
            (conversation.state, conversation.prompt_id) = (State::Working, self.speaker.prompt_id.clone());
        }
    }

    fn begin_call(&mut self, start: &ToolStart) {
        if self.calls().any(|call| call.phase == Phase::Running && call.start.key == start.key) {
            return;
        }
        let (agent, now) = (self.agent.clone(), self.derivation.at);
        if self.conversation.client != Some(Client::Codex) {
            self.give_up_on(Phase::Silent, |call| {
                call.agent == agent && now.duration_since(call.began_at) > TOGETHER
            });
        }
        self.conversation.last_ended = None;
        self.conversation.reports_starts |= !start.is_assumed;
        self.add_call(start.clone(), Phase::Running);
    }

    fn add_call(&mut self, start: ToolStart, phase: Phase) {
        let Some(from) = self.derivation.checkpoint.clone() else { return };
        let turn = self.turn();
        if self.agent.is_none() {
            self.conversation.state = State::Working;
        }
        let Derivation { id, taken_at, .. } = *self.derivation;
        self.derivation.timeline.calls.push(Call {
            id: if phase == Phase::Unreported { CallId::Unreported(id) } else { CallId::Reported(id) },
            conversation: self.conversation.id.clone(),
            agent: self.agent.clone(),
            turn: Some(turn),
            step: None,
            phase,
            start,
            from,
            began_at: taken_at,
            heard_at: taken_at,
            outcome: None,
        });
    }

    fn end_call(&mut self, id: CallId, outcome: &Outcome) {
        let Some(call) = self.calls().find(|call| call.id == id) else { return };
        call.phase = if outcome.task.is_some() { Phase::Background } else { Phase::Over };
        (call.outcome, call.heard_at) = (Some(outcome.clone()), outcome.at);
        if outcome.is_private {
            call.start.hide_command();
        }
        let (key, turn, unseen) =
            (call.start.key.clone(), call.turn, [&call.start.unseen[..], &outcome.unseen].concat());
        self.conversation.last_ended = Some(key);
        if let Some(Task::Tracked(task)) = &outcome.task {
            self.conversation.note_task(task, turn);
        }
        if let Some(turn) = turn {
            self.note_unseen(turn, &unseen);
        }
    }

    fn note_missed(&mut self, moment: Moment, cause: Cause) {
        self.derivation.timeline.add_gap(Gap { at: self.derivation.at, moment, cause, count: 1 });
        let is_idle = self.conversation.state == State::Idle;
        match moment {
            Moment::Start | Moment::SessionEnd => {}
            Moment::Unknown if is_idle => {}
            Moment::Prompt | Moment::End => {
                (self.conversation.state, self.conversation.prompt_id) = (State::Idle, None);
            }
            Moment::ToolStart | Moment::Tool | Moment::Unknown => self.suspect(Flaw::Missed),
        }
    }

    fn note_lateness(&mut self, signal: &Signal) {
        let (moment, flaw) = match signal {
            Signal::Prompt { .. } | Signal::Notice { .. } => (Moment::Prompt, Flaw::StartNotCaptured),
            Signal::ToolStart(_) => (Moment::ToolStart, Flaw::Late),
            Signal::ToolEnd(..) => (Moment::Tool, Flaw::Late),
            _ => return,
        };
        self.derivation.timeline.add_gap(Gap {
            at: self.derivation.at,
            moment,
            cause: Cause::Late,
            count: 1,
        });
        self.suspect(flaw);
    }

    /// Whatever the next checkpoint finds may be this turn's.
    fn suspect(&mut self, flaw: Flaw) {
        if !self.calls().any(|call| call.phase == Phase::Unreported) {
            self.add_call(ToolStart::default(), Phase::Unreported);
        }
        let turn = self.calls().filter(|call| call.phase == Phase::Unreported).find_map(|call| call.turn);
        if let Some(turn) = turn {
            self.flag(turn, flaw);
        }
    }
}
