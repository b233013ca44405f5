//! Whose turn a checkpoint belongs to. Nothing here touches the disk.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use jiff::Timestamp;

use super::{
    Cause, Flaw, Gap, Kind, Moment, Timeline, Turn,
    attempts::{Attempt, mark_of},
    hook::Report,
    model::{Checkpoint, Conversation, Reversal, Step, Stretch},
};
use crate::{
    content::secrets::Scanner,
    engine::{limits::LABEL_CHARACTERS, task::Context},
};

/// So many stay in the record, where they can still change. That is also more than a listing shows unless asked.
pub const RECENT_TURNS: usize = 24;
const CONVERSATIONS: usize = 16;
const SUBAGENTS: usize = 64;
const GAPS: usize = 32;
/// A secret that begins within a label is known for one within this much of the text.
const SCANNED_BYTES: usize = 8192;

pub fn label(cx: &Context, text: &str) -> String {
    let text = text.trim();
    if text.is_empty() {
        return String::new();
    }
    Scanner::shared(cx)
        .mask(&text[..text.floor_char_boundary(SCANNED_BYTES)])
        .chars()
        .take(LABEL_CHARACTERS)
        .collect()
}

pub fn flaws(is_late: bool, follows_failure: bool) -> BTreeSet<Flaw> {
    [(is_late, Flaw::Late), (follows_failure, Flaw::Missed)]
        .into_iter()
        .filter_map(|(has, flaw)| has.then_some(flaw))
        .collect()
}

fn keep_last<T>(items: &mut Vec<T>, count: usize) {
    items.drain(..items.len().saturating_sub(count));
}

/// What a hook found.
pub struct Observation {
    pub checkpoint: Checkpoint,
    pub at: Timestamp,
    pub flaws: BTreeSet<Flaw>,
}

impl Timeline {
    fn turn_mut(&mut self, number: Option<u64>) -> Option<&mut Turn> {
        self.turns.recent.iter_mut().rfind(|turn| Some(turn.number) == number)
    }

    /// Makes `checkpoint` the latest. Returns the way there, which is empty for the first.
    fn advance(&mut self, checkpoint: Checkpoint, at: Timestamp) -> Stretch {
        let before = self.latest.replace(checkpoint.clone()).unwrap_or_else(|| checkpoint.clone());
        if before.root != checkpoint.root {
            self.active_at = at;
        }
        Stretch { before, after: checkpoint }
    }

    /// A turn that has changed nothing yet.
    fn open_turn(&mut self, kind: Kind, label: String, start: &Checkpoint, at: Timestamp) -> &mut Turn {
        (self.last_turn, self.latest_turn, self.active_at) = (self.last_turn + 1, self.last_turn + 1, at);
        let stretches = Vec::from([Stretch { before: start.clone(), after: start.clone() }]);
        self.turns.recent.push_mut(Turn {
            number: self.last_turn,
            kind,
            at,
            until: at,
            label,
            client: None,
            conversation: None,
            stretches,
            step_count: 0,
            is_first: false,
            overlaps: false,
            flaws: BTreeSet::new(),
            reversal: None,
        })
    }

    /// Gives what has changed to the person, as a turn of its own.
    pub fn add_own(
        &mut self,
        kind: Kind,
        label: String,
        checkpoint: Checkpoint,
        at: Timestamp,
        flaws: BTreeSet<Flaw>,
    ) {
        let is_first = self.latest.is_none();
        let stretch = self.advance(checkpoint, at);
        if is_first {
            // The one that cairn takes by itself is turn 0, so that the first change is turn 1.
            let is_zero = self.last_turn == 0 && kind != Kind::Manual;
            let turn = self.open_turn(kind, label, &stretch.after, at);
            turn.is_first = true;
            if is_zero {
                turn.number = 0;
                (self.last_turn, self.latest_turn) = (0, 0);
            }
        } else if stretch.before.root != stretch.after.root {
            let turn = self.open_turn(kind, label, &stretch.before, at);
            (turn.stretches, turn.step_count, turn.flaws) = (Vec::from([stretch]), 1, flaws);
        }
    }

    /// It is noted even if it changed nothing, so that the next undo goes further back.
    pub fn add_reversal(&mut self, label: String, reversal: Reversal, checkpoint: Checkpoint, at: Timestamp) {
        // An agent that goes on after its turn was taken back begins another.
        for conversation in &mut self.conversations {
            conversation
                .turn
                .take_if(|turn| reversal.turns.as_ref().is_some_and(|turns| turns.contains(turn)));
        }
        let stretch = self.advance(checkpoint, at);
        let turn = self.open_turn(Kind::Undo, label, &stretch.before, at);
        (turn.stretches, turn.step_count, turn.reversal) = (Vec::from([stretch]), 1, Some(reversal));
    }

    pub fn add_report(&mut self, report: &Report, observation: Observation) {
        let Observation { checkpoint, at, flaws } = &observation;
        let (known, is_subagent) = self.take_conversation(report);
        let moment = if is_subagent { Moment::Tool } else { report.moment };
        let is_late = flaws.contains(&Flaw::Late);
        if is_late && moment != Moment::Start {
            self.add_gap(Gap { at: *at, moment, cause: Cause::Late, count: 1 });
            // Whoever took a checkpoint meanwhile has got this agent's changes.
            for turn in self.turns.recent.iter_mut().filter(|turn| turn.until > *at && !turn.is_first) {
                turn.flaws.insert(Flaw::Late);
            }
        }
        let is_agents =
            moment == Moment::Tool || moment == Moment::End && !known.as_ref().is_some_and(|it| it.has_ended);
        if !is_agents || self.latest.is_none() {
            self.add_own(Kind::Outside, String::new(), checkpoint.clone(), *at, flaws.clone());
        }
        let conversation = match moment {
            Moment::Prompt => {
                let mut conversation = match known {
                    Some(known) if known.is_prompted_by(report) => known,
                    known => Conversation::new(report, &observation, known),
                };
                conversation.flaws.extend(is_late.then_some(Flaw::StartNotCaptured));
                Some(conversation)
            }
            _ if is_agents => {
                let mut conversation = match known {
                    Some(known) if is_subagent || known.goes_on_with(report) => known,
                    known => {
                        let flaws = BTreeSet::from([Flaw::StartNotCaptured]);
                        Conversation {
                            label: String::new(),
                            flaws,
                            ..Conversation::new(report, &observation, known)
                        }
                    }
                };
                self.add_step(&mut conversation, report, observation);
                conversation.has_ended = moment == Moment::End || is_subagent && conversation.has_ended;
                Some(conversation)
            }
            _ => known,
        };
        self.conversations.extend(conversation);
        keep_last(&mut self.conversations, CONVERSATIONS);
    }

    /// The conversation that a report is about, which is a subagent's parent. Also says whether it is a subagent's.
    fn take_conversation(&mut self, report: &Report) -> (Option<Conversation>, bool) {
        let position =
            |id: &String| self.conversations.iter().position(|it| it.id == *id || it.subagents.contains(id));
        let found = position(&report.conversation).or_else(|| position(report.parent.as_ref()?));
        let mut conversation = found.map(|at| self.conversations.remove(at));
        let mut is_subagent = report.is_subagent;
        if let Some(parent) = conversation.as_mut().filter(|it| it.id != report.conversation) {
            is_subagent = true;
            if !parent.subagents.contains(&report.conversation) {
                parent.subagents.push(report.conversation.clone());
                keep_last(&mut parent.subagents, SUBAGENTS);
            }
        }
        (conversation, is_subagent)
    }

    fn add_step(&mut self, conversation: &mut Conversation, report: &Report, observation: Observation) {
        let Observation { checkpoint, at, flaws } = observation;
        let stretch = self.advance(checkpoint, at);
        let has_changed = stretch.before.root != stretch.after.root;
        conversation.flaws.extend(flaws.into_iter().filter(|flaw| has_changed || *flaw == Flaw::Late));
        // What a tool did may be missing from a turn that has a flaw, so that turn is shown even if it seems empty.
        let is_shown = has_changed || !conversation.flaws.is_empty() && report.moment == Moment::Tool;
        if is_shown && self.turn_mut(conversation.turn).is_none() {
            let start = Checkpoint { head: conversation.head.clone(), ..stretch.before.clone() };
            let turn = self.open_turn(Kind::Agent, conversation.label.clone(), &start, at);
            (turn.at, turn.client) = (conversation.prompted_at, conversation.client);
            (turn.conversation, conversation.turn) = (Some(conversation.id.clone()), Some(turn.number));
        }
        let Some(turn) = self.turn_mut(conversation.turn) else {
            return self.mark_overlaps(conversation, at);
        };
        turn.flaws.extend(&conversation.flaws);
        if has_changed || report.moment == Moment::End {
            turn.until = at;
        }
        let number = turn.number;
        if has_changed {
            turn.extend(stretch.clone());
            let step = Step { turn: number, number: turn.step_count, at, tool: report.tool.clone(), stretch };
            self.steps.recent.push(step);
            self.latest_turn = number;
        }
        self.mark_overlaps(conversation, at);
    }

    /// The conversation was at work `until` then. So a turn of the person's in that time may hold its changes, as when
    /// another conversation's prompt came in the middle of a long command.
    fn mark_overlaps(&mut self, conversation: &Conversation, until: Timestamp) {
        let mut overlaps = false;
        for other in self.turns.recent.iter_mut().filter(|other| other.kind != Kind::Undo && !other.is_first)
        {
            let is_others = other.conversation.as_ref() != Some(&conversation.id);
            if is_others && other.until > conversation.prompted_at && other.at < until {
                (other.overlaps, overlaps) = (true, true);
            }
        }
        if let Some(turn) = self.turn_mut(conversation.turn) {
            turn.overlaps |= overlaps;
        }
    }

    pub fn note_failure(&mut self, attempt: &Attempt) {
        self.add_gap(attempt.gap());
        let Some(at) = self.conversations.iter().position(|it| mark_of(&it.id) == attempt.conversation)
        else {
            return;
        };
        let conversation = &mut self.conversations[at];
        match attempt.moment {
            // Its next step then begins a turn whose start was not captured.
            Moment::Prompt => drop(self.conversations.remove(at)),
            Moment::Tool | Moment::End => {
                conversation.flaws.insert(Flaw::Missed);
                conversation.has_ended |= attempt.moment == Moment::End;
                let number = conversation.turn;
                if let Some(turn) = self.turn_mut(number) {
                    turn.flaws.insert(Flaw::Missed);
                }
            }
            Moment::Start | Moment::Unknown => {}
        }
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

impl Turn {
    fn extend(&mut self, step: Stretch) {
        // A change of branch is kept apart, so that it can be told from a commit on a new one.
        let stays_on_branch = |Stretch { before, after }: &Stretch| before.head.branch == after.head.branch;
        let goes_on = |last: &&mut Stretch| {
            last.after.root == step.before.root
                && last.after.head.branch == step.before.head.branch
                && stays_on_branch(last)
                && stays_on_branch(&step)
        };
        match self.stretches.last_mut().filter(goes_on) {
            Some(last) => last.after = step.after,
            None => self.stretches.push(step),
        }
        self.step_count += 1;
    }
}

impl Conversation {
    /// Its subagents may outlive the turn that started them.
    fn new(report: &Report, observation: &Observation, before: Option<Self>) -> Self {
        Self {
            id: report.conversation.clone(),
            client: report.client,
            subagents: before.map(|before| before.subagents).unwrap_or_default(),
            prompt_id: report.prompt_id.clone().filter(|_| !report.is_subagent),
            label: report.label.clone(),
            prompted_at: observation.at,
            head: observation.checkpoint.head.clone(),
            turn: None,
            has_ended: false,
            flaws: BTreeSet::new(),
        }
    }

    /// Whether this is its prompt once more, as from a client that also runs another's hooks.
    fn is_prompted_by(&self, report: &Report) -> bool {
        !self.has_ended
            && self.label == report.label
            && self.prompt_id == report.prompt_id
            && (self.turn.is_none() || self.prompt_id.is_some())
    }

    /// If not, the hook of a prompt has not run.
    fn goes_on_with(&self, report: &Report) -> bool {
        match self.prompt_id.as_ref().zip(report.prompt_id.as_ref()) {
            Some((own, reported)) => own == reported,
            None => !self.has_ended,
        }
    }
}
