//! Where each conversation and its calls stand.

mod hearing;

use alloc::{string::String, vec::Vec};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Client, Timeline, Turn,
    attempts::mark_of,
    call::{Call, Phase},
    history::keep_last,
    log::Speaker,
};
use crate::engine::path::RelPath;

/// A client that was killed reports nothing more. After so long, neither its turn nor its commands count as running.
const SILENCE: SignedDuration = SignedDuration::from_hours(1);
const TASKS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub client: Option<Client>,
    pub state: State,
    /// `None` once it has been taken back. If the agent goes on, that begins another.
    pub turn: Option<u64>,
    /// None of its turns is earlier, unless it was resumed after so many others that the timeline had dropped it.
    #[serde(default)]
    pub first_turn: u64,
    pub label: String,
    pub prompt_id: Option<String>,
    pub prompted_at: Timestamp,
    /// When it last got a prompt, also one that was queued during a turn.
    #[serde(default)]
    addressed_at: Timestamp,
    /// Its subagents and background commands, each with the turn that started it.
    tasks: Vec<(String, u64)>,
    /// Some of the paths outside the worktree that its turn has named. The turn may go on in their timelines too.
    #[serde(default)]
    outside: Vec<RelPath>,
    /// Its last event.
    pub heard: u64,
    pub heard_at: Timestamp,
    /// The key of the call that ended last, unless another has begun since.
    last_ended: Option<String>,
    /// Whether its hooks report the starts of tools. If not, each tool is taken to have begun at its last event.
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
    pub fn has_had_turn(&self) -> bool {
        self.turn.is_some() || !self.label.is_empty()
    }

    /// Whether its last turn has reported no end.
    pub fn is_in_turn(&self) -> bool {
        self.state != State::Idle
    }

    pub fn is_at_work(&self, now: Timestamp) -> bool {
        self.is_in_turn() && is_recent(self.heard_at, now)
    }

    /// Whether a hook that belongs to it is from one of its subagents.
    pub fn has_subagent(&self, speaker: &Speaker) -> bool {
        speaker.agent.is_some()
            || ![&speaker.conversation, &mark_of(&speaker.conversation)].contains(&&self.id)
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
    pub fn absorbs(&self, speaker: &Speaker, label: &str) -> bool {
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

impl OwnTurn {
    /// The paths that it has written to and that may lie in other worktrees.
    pub fn elsewhere(&self) -> impl Iterator<Item = &RelPath> {
        self.unseen.iter().chain(&self.conversation.outside)
    }
}

impl Timeline {
    pub fn own_turn(&self, speaker: &Speaker) -> Option<OwnTurn> {
        let mut conversation = self.conversation_of(speaker)?.clone();
        let is_subagent = conversation.has_subagent(speaker);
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

    /// The time of a conversation's last prompt, if there may have been an undo since that it knows nothing of.
    pub fn unheard_undo(&self, speaker: &Speaker) -> Option<Timestamp> {
        let conversation = self.conversation_of(speaker).filter(|it| !it.has_subagent(speaker))?;
        let (since, recent) = (conversation.addressed_at, &self.turns.recent);
        let is_unheard = |turn: &Turn| turn.at > since && turn.is_undo_for_other_than(&conversation.id);
        let may_be_in_pages =
            !self.turns.pages.is_empty() && recent.first().is_some_and(|first| first.at > since);
        (may_be_in_pages || recent.iter().any(is_unheard)).then_some(since)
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
            (call.turn, call.step, call.start.protection) = (None, None, None);
            call.phase = if call.is_awaited() { Phase::Silent } else { Phase::Over };
        }
    }
}
