//! A worktree's record: a log of events, and the turns and steps of those that no later event can correct.

use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    Cause, Checkpoint, Client, Kind, Moment, Timeline,
    call::{CallId, Outcome, Phase, ToolStart},
    history::Interval,
    model::{GitChange, GitState, Reversal, SideEffect, Stretch, holds},
};
use crate::{
    engine::{json, path::RelPath},
    project::holds::Holds,
    store::sealed::{from_checked_line, to_checked_line},
};

/// A longer log is settled down to half of this, even if a step that began in it has not ended.
const MOST_EVENTS: usize = 128;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub id: u64,
    pub at: Timestamp,
    pub what: What,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub look: Option<Look>,
    /// The numbers of the turns that it has opened, by whose they are. With them, a correction renumbers nothing.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub turns: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum What {
    /// A command that takes a checkpoint.
    Command {
        kind: Kind,
        label: String,
    },
    Undo {
        label: String,
        reversal: Reversal,
        /// The conversation that asked for it, if that is known.
        by: Option<String>,
    },
    Hook(Speaker, Signal),
}

/// Who a hook is from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Speaker {
    pub conversation: String,
    pub client: Option<Client>,
    /// The conversation that started this one.
    pub parent: Option<String>,
    /// A subagent that reports under its parent's conversation.
    pub agent: Option<String>,
    /// The client's own name for the turn.
    pub prompt_id: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// It says only that the conversation, or a subagent of it, is there.
    Alive,

    Prompt {
        label: String,
        /// As in [`Turn`](super::Turn).
        #[serde(default, skip_serializing_if = "Option::is_none")]
        answers: Option<u64>,
    },
    /// A prompt of the client's own, which says that a background command or a subagent has finished.
    Notice {
        task: String,
    },
    ToolStart(Box<ToolStart>),
    ToolEnd(CallId, Box<Outcome>),
    /// With the tasks that go on, if the client lists them.
    TurnEnd {
        tasks: Option<Vec<String>>,
    },
    SessionEnd,
    /// The turn has changed something in this other worktree.
    ChangedElsewhere(RelPath),
    /// A hook that took no checkpoint.
    Missed(Moment, Cause),
    /// The next checkpoint has changes that the watcher missed, and that this turn may have made.
    Unnoticed(u64),
}

/// The checkpoint of an event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Look {
    pub checkpoint: Checkpoint,
    /// When it was done.
    pub at: Timestamp,
    /// Whether the agent had gone on by then.
    pub is_late: bool,
    /// The way from the checkpoint before, divided by whose change it was. A step's end may divide it anew.
    pub shares: Vec<Share>,
    /// What has changed in git since it was last looked at. Those that are not the person's are in the shares too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub git: Vec<GitChange>,
    /// What has turned out to have changed of the files that were protected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub protected: Vec<(Owner, SideEffect)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Share {
    pub owner: Owner,
    pub stretch: Stretch,
    /// Whether it deletes a file.
    pub deletes: bool,
    /// How many files were found changed with it, whoever's they are.
    #[serde(default)]
    pub found_files: u64,
}

/// Shares come in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Person,
    /// One of these calls, or the person.
    Uncertain(Vec<CallId>),
    Call(CallId),
    /// A program's by-products, which belong to no turn.
    Nobody,
    Undo,
}

/// The turns that a record comes to, as JSON, for the simulator. `None` if it is damaged.
pub fn derive_timeline(record: &Bytes) -> Option<serde_json::Value> {
    Some(json::to_value(&Record::decode(record)?.into_timeline()))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// What the events before the log came to.
    pub settled: Timeline,
    pub log: Vec<Event>,
}

/// It begins as a [`Holding`](crate::project::holds::Holding) does, for the collector.
#[derive(Serialize, Deserialize)]
struct Stored<T, L> {
    holds: Holds,
    value: T,
    #[serde(default)]
    log: L,
}

impl Record {
    pub fn new(settled: Timeline) -> Self {
        Self { settled, log: Vec::new() }
    }

    /// `None` if it is damaged.
    pub fn decode(bytes: &Bytes) -> Option<Self> {
        from_checked_line(bytes).map(|Stored { value, log, .. }| Self { settled: value, log })
    }

    pub fn encode(&self) -> Bytes {
        let looks = self.log.iter().flat_map(|event| &event.look);
        let shared = looks.clone().flat_map(|look| &look.shares).map(|share| &share.stretch.after);
        let divided =
            looks.clone().flat_map(|look| &look.shares).flat_map(|share| share.stretch.git_changes());
        let git = looks
            .clone()
            .flat_map(|look| &look.git)
            .chain(divided)
            .flat_map(|change| [change.before, change.after]);
        let pages = [&self.settled.turns.pages[..], &self.settled.steps.pages].concat();
        let logged = holds(looks.map(|look| &look.checkpoint).chain(shared));
        let mut holds = Holds { pages, ..self.settled.holds() };
        holds.add(logged);
        holds.add(GitState::holds(git));
        for event in &self.log {
            if let What::Hook(_, Signal::ToolEnd(_, outcome)) = &event.what {
                holds.files.extend(outcome.edited.iter().filter_map(|edited| Some(edited.over?.1)));
            }
        }
        to_checked_line(&Stored { holds, value: &self.settled, log: &self.log }).into()
    }

    /// The turns and steps of all the events, and what led up to each event of the log.
    pub fn derive(&self) -> (Timeline, Vec<Interval>) {
        let mut timeline = self.settled.clone();
        let intervals = self.log.iter().map(|event| timeline.follow(&mut event.clone())).collect();
        (timeline, intervals)
    }

    pub fn timeline(&self) -> Timeline {
        self.derive().0
    }

    pub fn into_timeline(mut self) -> Timeline {
        self.settle(self.log.len());
        self.settled
    }

    /// An event that is not in the log yet.
    pub fn event(&mut self, at: Timestamp, what: What) -> Event {
        self.settled.last_event += 1;
        Event { id: self.settled.last_event, at, what, look: None, turns: BTreeMap::new() }
    }

    pub fn push(&mut self, at: Timestamp, what: What, look: Option<Look>) {
        let event = self.event(at, what);
        self.log.push(Event { look, ..event });
    }

    /// The position in the log that follows an event.
    pub fn after(&self, event: u64) -> usize {
        self.log.iter().position(|it| it.id == event).map_or(0, |at| at + 1)
    }

    /// Makes the numbers of the turns last, as they are derived now.
    pub fn fix_numbers(&mut self) -> Timeline {
        let mut timeline = self.settled.clone();
        for event in &mut self.log {
            timeline.follow(event);
        }
        self.settled.last_turn = timeline.last_turn;
        timeline
    }

    /// Takes the first `count` events out of the log, for good.
    pub fn settle(&mut self, count: usize) {
        for mut event in self.log.drain(..count) {
            self.settled.follow(&mut event);
        }
        self.settled.calls.retain(|call| call.phase != Phase::Over);
    }

    /// Settles the events that come before every step whose end may still be reported.
    pub fn settle_finished(&mut self) {
        let (timeline, Some(last)) = (self.fix_numbers(), self.log.last()) else { return };
        let finished = timeline.awaited_since(last.at).map(|event| self.after(event)).min();
        let overflow = if self.log.len() > MOST_EVENTS { self.log.len() - MOST_EVENTS / 2 } else { 0 };
        self.settle(finished.unwrap_or(self.log.len()).max(overflow));
    }
}
