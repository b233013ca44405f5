//! Deriving turns and steps from events. Nothing here touches the disk.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};

use jiff::Timestamp;

use super::{
    Gap, Kind, Moment, Timeline, Turn,
    call::{CallId, Phase},
    conversation::Conversation,
    log::{Event, Look, Owner, Share, What},
    model::{Checkpoint, Position, ProtectedFiles, SideEffect, Step, Stretch},
};

/// So many stay in the record, where they can still change. That is also more than a listing shows unless asked.
pub const RECENT_TURNS: usize = 24;
const GAPS: usize = 32;

/// Among an event's turns. An agent's is named for its conversation.
const PERSONS_TURN: &str = "person";
const UNDOS_TURN: &str = "undo";

pub(super) fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}

/// The time from one checkpoint to an event.
pub struct Interval {
    pub before: Option<Checkpoint>,
    /// When that was taken.
    pub since: Timestamp,
    /// The calls that were not over, and how each stood.
    pub calls: Vec<(CallId, Phase)>,
}

/// One event, on its way into a timeline.
pub(super) struct Derivation<'a> {
    pub timeline: &'a mut Timeline,
    pub id: u64,
    pub at: Timestamp,
    /// The newest checkpoint, which may be the event's own, and when that was done.
    pub checkpoint: Option<Checkpoint>,
    pub taken_at: Timestamp,
    numbers: &'a mut BTreeMap<String, u64>,
}

impl Timeline {
    /// Adds what one event comes to. The event keeps the numbers of the turns that it opens.
    pub(super) fn follow(&mut self, event: &mut Event) -> Interval {
        let Event { id, at, what, look, turns } = event;
        let look = look.as_ref();
        let mut interval = Interval { before: self.latest.clone(), since: self.looked_at, calls: Vec::new() };
        let open = self.calls.iter().filter(|call| !matches!(call.phase, Phase::Over | Phase::Unreported));
        interval.calls.extend(open.map(|call| (call.id, call.phase)));
        let mut derivation = Derivation {
            checkpoint: look.map(|look| look.checkpoint.clone()).or_else(|| self.latest.clone()),
            taken_at: look.map_or(*at, |look| look.at),
            timeline: self,
            id: *id,
            at: *at,
            numbers: turns,
        };
        // What the person did before a prompt has a lower number than the prompt's turn.
        if let Some(look) = look {
            derivation.add_persons_part(look, what);
        }
        if let What::Hook(speaker, signal) = what {
            derivation.hear(speaker, signal, look.is_some_and(|look| look.is_late));
        }
        let Some(look) = look else { return interval };
        derivation.add_others_parts(look, what);
        for call in self.calls.iter_mut().filter(|call| call.phase == Phase::Unreported) {
            interval.calls.push((call.id, Phase::Unreported));
            call.phase = Phase::Over;
        }
        (self.latest, self.looked_at) = (Some(look.checkpoint.clone()), look.at);
        self.end_forgotten_calls(*at);
        interval
    }

    pub(super) fn turn_mut(&mut self, number: u64) -> Option<&mut Turn> {
        self.turns.recent.iter_mut().rfind(|turn| turn.number == number)
    }

    pub fn add_gap(&mut self, gap: Gap) {
        let active_at = self.active_at;
        match self.gaps.last_mut().filter(|last| last.cause == gap.cause && last.at >= active_at) {
            Some(last) => {
                let moment = if last.moment == gap.moment { gap.moment } else { Moment::Unknown };
                // An older one comes again if its file could not be removed.
                *last = Gap { count: last.count + 1, moment, at: last.at.max(gap.at), ..gap };
            }
            None => self.gaps.push(gap),
        }
        keep_last(&mut self.gaps, GAPS);
    }
}

impl Derivation<'_> {
    /// The turn that this event opens for `whom`. A new one has changed nothing yet.
    fn open_turn(&mut self, whom: &str, kind: Kind, label: &str) -> &mut Turn {
        let Timeline { turns, last_turn, .. } = &mut *self.timeline;
        let number = *self.numbers.entry(whom.into()).or_insert(*last_turn + 1);
        *last_turn = number.max(*last_turn);
        let position = turns.recent.partition_point(|turn| turn.number < number);
        if turns.recent.get(position).is_none_or(|turn| turn.number != number) {
            turns.recent.insert(position, Turn::new(number, kind, label, self.at, self.checkpoint.as_ref()));
        }
        &mut turns.recent[position]
    }

    pub fn open_agents_turn(&mut self, conversation: &Conversation) -> u64 {
        let turn = self.open_turn(&format!("@{}", conversation.id), Kind::Agent, &conversation.label);
        (turn.client, turn.conversation) = (conversation.client, Some(conversation.id.clone()));
        turn.number
    }

    /// That of the event's share with this number.
    fn position(&self, share: usize) -> Position {
        Position { end: (self.id, share), since: self.timeline.looked_at.as_second() }
    }

    fn note_change(&mut self, turn: u64) {
        (self.timeline.latest_turn, self.timeline.active_at) = (turn, self.at);
    }

    fn add_persons_part(&mut self, look: &Look, what: &What) {
        let (kind, label) = match what {
            What::Command { kind, label } => (*kind, label.as_str()),
            What::Undo { .. } | What::Hook(..) => (Kind::Outside, ""),
        };
        let is_first = self.timeline.latest.is_none();
        let share = look.shares.iter().find(|share| share.owner == Owner::Person);
        if !is_first && share.is_none() {
            return;
        }
        let earlier = match self.timeline.turns.recent.last() {
            _ if kind == Kind::Manual => None,
            // The one that cairn takes by itself is turn 0, so that the first change is turn 1.
            None if self.timeline.last_turn == 0 => Some(0),
            // Saves with no other turn between them are one turn.
            Some(last) if last.kind == Kind::Outside && !last.is_first && !is_first => Some(last.number),
            _ => None,
        };
        if let Some(number) = earlier {
            self.numbers.entry(PERSONS_TURN.into()).or_insert(number);
        }
        let (at, position) = (self.at, self.position(0));
        let turn = self.open_turn(PERSONS_TURN, kind, label);
        turn.is_first = is_first;
        if let Some(share) = share {
            turn.extend(share, at, position);
            turn.step_count = 1;
        }
        let number = turn.number;
        self.note_change(number);
    }

    fn add_others_parts(&mut self, look: &Look, what: &What) {
        let mut shares = look.shares.clone();
        for (owner, effect) in &look.protected {
            if self.is_first_report(owner, effect) {
                attach(&mut shares, owner.clone(), effect.clone(), &look.checkpoint);
            }
        }
        for (number, share) in shares.iter().enumerate() {
            let position = self.position(number);
            match &share.owner {
                Owner::Call(id) => self.add_step(*id, share, position),
                Owner::Uncertain(ids) => {
                    for id in ids {
                        self.add_step(*id, share, position);
                    }
                }
                Owner::Person | Owner::Nobody | Owner::Undo => {}
            }
        }
        // It is a turn even if it changed nothing, so that the next undo goes further back.
        let What::Undo { label, reversal, by } = what else { return };
        let (at, position) = (self.at, self.position(shares.len()));
        let turn = self.open_turn(UNDOS_TURN, Kind::Undo, label);
        if let Some(share) = shares.iter().find(|share| share.owner == Owner::Undo) {
            turn.extend(share, at, position);
        }
        (turn.step_count, turn.reversal, turn.conversation) = (1, Some(reversal.clone()), by.clone());
        let number = turn.number;
        self.note_change(number);
        if let Some(turns) = &reversal.turns {
            self.timeline.detach(|turn| turns.contains(&turn));
        }
    }

    /// What a call has done to its protected files may be looked at several times, and is one side effect.
    fn is_first_report(&mut self, owner: &Owner, effect: &SideEffect) -> bool {
        let SideEffect::Protected(ProtectedFiles { id, .. }) = effect else { return true };
        let call = self
            .timeline
            .calls
            .iter_mut()
            .find(|call| *owner == Owner::Call(call.id) && call.start.protection.as_ref() == Some(id));
        call.is_none_or(|call| !core::mem::replace(&mut call.has_changed_protected, true))
    }

    fn add_step(&mut self, id: CallId, share: &Share, position: Position) {
        let Some(index) = self.timeline.calls.iter().position(|call| call.id == id) else { return };
        let mut call = self.timeline.calls.remove(index);
        if call.turn.is_none_or(|turn| self.timeline.turn_mut(turn).is_none()) {
            let whom = format!("@{}", call.conversation);
            let known = self.timeline.conversations.iter().find(|it| it.id == call.conversation).cloned();
            let turn = match known {
                Some(conversation) => self.open_agents_turn(&conversation),
                None => self.open_turn(&whom, Kind::Agent, "").number,
            };
            (call.turn, call.step) = (Some(turn), None);
        }
        if let Some(turn) = call.turn.and_then(|turn| self.timeline.turn_mut(turn)) {
            let stretch = Stretch { writer: call.start.writer, ..share.stretch.clone() };
            turn.extend(&Share { stretch, ..share.clone() }, self.at, position);
            let continues = call.step.is_some();
            let number = *call.step.get_or_insert(turn.step_count + 1);
            turn.step_count = turn.step_count.max(number);
            let (turn, tool, command) = (turn.number, call.start.tool.clone(), call.start.command.clone());
            let stretch = share.stretch.clone();
            self.timeline.steps.recent.push(Step {
                turn,
                number,
                at: self.at,
                tool,
                command,
                stretch,
                continues,
            });
            self.note_change(turn);
        }
        self.timeline.calls.insert(index, call);
    }
}

/// Adds a side effect to its owner's share, or else to one that changes no file of the checkpoint `now`.
pub(super) fn attach(shares: &mut Vec<Share>, owner: Owner, effect: SideEffect, now: &Checkpoint) {
    let position = shares.iter().position(|share| share.owner == owner).unwrap_or_else(|| {
        let stretch = Stretch { is_uncertain: matches!(owner, Owner::Uncertain(_)), ..Stretch::at(now) };
        shares.push(Share { owner, stretch, deletes: false, found_files: 0 });
        shares.len() - 1
    });
    shares[position].stretch.side_effects.push(effect);
}

impl Turn {
    fn extend(
        &mut self,
        Share { stretch, deletes, found_files, .. }: &Share,
        at: Timestamp,
        position: Position,
    ) {
        let stretch = &Stretch { position: Some(position), ..stretch.clone() };
        self.found_files += found_files;
        self.until = at;
        self.has_deleted |= *deletes && self.kind == Kind::Agent;
        if let [start] = &mut self.stretches[..]
            && self.step_count == 0
        {
            // It starts just before its first change, but on the branch that it was prompted on.
            let head =
                if self.kind == Kind::Agent { &start.before.head } else { &stretch.before.head }.clone();
            *start = Stretch::at(&Checkpoint { head, ..stretch.before.clone() });
        }
        // Joined with the stretch that made it, a file that is deleted again would be in no checkpoint of the turn.
        let is_apart = |last: &Stretch| *deletes && !last.is_empty();
        if !self.stretches.last_mut().is_some_and(|last| !is_apart(last) && last.join(stretch)) {
            self.stretches.push(stretch.clone());
        }
    }
}
