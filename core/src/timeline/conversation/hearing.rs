//! What a hook does to its conversation, and to that conversation's calls.

use alloc::{string::String, vec::Vec};

use jiff::SignedDuration;

use super::{Conversation, State};
use crate::{
    engine::{limits::UNSEEN_PATHS, path::RelPath},
    timeline::{
        Cause, Client, Flaw, Gap, Moment,
        attempts::mark_of,
        call::{Call, CallId, Outcome, Phase, Reach, Task, ToolStart},
        history::{Derivation, keep_last},
        log::{Signal, Speaker},
    },
};

/// Calls that begin so close together are one batch, and the second does not show that the first has ended.
const TOGETHER: SignedDuration = SignedDuration::from_secs(1);
const CONVERSATIONS: usize = 32;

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
    pub fn hear(&mut self, speaker: &Speaker, signal: &Signal, is_late: bool) {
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
                first_turn: self.timeline.last_turn,
                label: String::new(),
                prompt_id: None,
                prompted_at: self.at,
                addressed_at: self.at,
                tasks: Vec::new(),
                outside: Vec::new(),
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
        if let (Signal::Prompt { .. }, None) = (signal, &self.agent) {
            self.conversation.addressed_at = self.derivation.at;
        }
        match (signal, self.agent.is_some()) {
            (Signal::ToolStart(start), _) => self.begin_call(start),
            (Signal::ToolEnd(id, outcome), _) => self.end_call(*id, outcome),
            (Signal::Missed(moment, cause), _) => self.note_missed(*moment, *cause),
            // The turn has most often ended, and stays so.
            (Signal::Unnoticed(turn), _) => {
                self.add_call_to(*turn, ToolStart::default(), Phase::Unreported);
                self.flag(*turn, Flaw::Unnoticed);
            }
            (Signal::ChangedElsewhere(top), _) => {
                let turn = self.turn();
                self.note_unseen(turn, core::slice::from_ref(top));
            }
            (Signal::Alive, _) | (Signal::Prompt { .. } | Signal::Notice { .. }, true) => {}
            (Signal::TurnEnd { .. } | Signal::SessionEnd, true) => self.go_on_from_calls(Phase::Over),
            (Signal::Prompt { label, .. }, false)
                if self.conversation.absorbs(self.speaker, label) || self.is_queued() => {}
            (Signal::Prompt { label, answers }, false) => {
                self.go_on_from_calls(Phase::Silent);
                let turn = self.begin_turn(label);
                if let Some(turn) = self.derivation.timeline.turn_mut(turn) {
                    turn.answers = *answers;
                }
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
        conversation.outside.clear();
        if self.agent.is_none() {
            (conversation.state, conversation.prompt_id) = (State::Prompted, self.speaker.prompt_id.clone());
        }
        *conversation.turn.insert(self.derivation.open_agents_turn(conversation))
    }

    /// The turn that the speaker works in.
    fn turn(&mut self) -> u64 {
        let is_known = match &self.agent {
            Some(_) => self.conversation.has_had_turn(),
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
        for path in start.outside.iter().take(UNSEEN_PATHS) {
            self.conversation.outside.retain(|known| known.parent() != path.parent());
            self.conversation.outside.push(path.clone());
        }
        keep_last(&mut self.conversation.outside, UNSEEN_PATHS);
        self.conversation.reports_starts |= !start.is_assumed;
        self.add_call(start.clone(), Phase::Running);
    }

    fn add_call(&mut self, start: ToolStart, phase: Phase) {
        if self.derivation.checkpoint.is_none() {
            return;
        }
        let turn = self.turn();
        if self.agent.is_none() {
            self.conversation.state = State::Working;
        }
        self.add_call_to(turn, start, phase);
    }

    fn add_call_to(&mut self, turn: u64, start: ToolStart, phase: Phase) {
        let Some(from) = self.derivation.checkpoint.clone() else { return };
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
            has_changed_protected: false,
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
        if let Some(turn) = turn.and_then(|turn| self.derivation.timeline.turn_mut(turn)) {
            turn.lasting.extend(&outcome.lasting);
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
