//! Turns and steps, as they are derived from a worktree's events.

mod stretch;

use alloc::{collections::BTreeSet, string::String, vec::Vec};
use core::ops::{Not, RangeInclusive};

use displaydoc::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::stretch::{
    Checkpoint, GitChange, GitState, Position, ProtectedFiles, SideEffect, Stretch, describe_protected,
    has_changed_git, holds, holds_of_stretches,
};
use super::{
    Client, Point,
    authorship::Authorship,
    call::Call,
    capture::Repositories,
    conversation::Conversation,
    journal::Journal,
    paged::{Item, Paged},
};
use crate::{
    content::command::Lasting,
    engine::path::RelPath,
    project::{Fingerprint, holds::Holds},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The worktree, as it was at the last checkpoint.
    #[serde(rename = "project")]
    pub top: Fingerprint,
    /// `None` before the first checkpoint, and once all have expired.
    pub latest: Option<Checkpoint>,
    /// Git's state, as it was last seen.
    #[serde(default)]
    pub repositories: Repositories,
    /// The turn that ends with `latest`.
    pub latest_turn: u64,
    /// The highest number so far.
    pub last_turn: u64,
    /// The turns up to this number were made in a directory whose place this one has taken.
    #[serde(default)]
    pub inherited: u64,
    pub active_at: Timestamp,
    /// When `latest` was taken.
    #[serde(default)]
    pub looked_at: Timestamp,
    /// In ascending order of number.
    pub turns: Paged<Turn>,
    pub steps: Paged<Step>,
    #[serde(default)]
    pub journal: Journal,
    #[serde(default)]
    pub authorship: Authorship,
    /// The one that was heard from last comes last.
    #[serde(default, rename = "speakers")]
    pub conversations: Vec<Conversation>,
    /// Those that are not over, and those that the log still needs, in the order in which they began.
    #[serde(default)]
    pub calls: Vec<Call>,
    /// The clients whose hooks have ever been called.
    #[serde(default)]
    pub clients: BTreeSet<Client>,
    /// The highest id of an event so far.
    #[serde(default)]
    pub last_event: u64,
    pub gaps: Vec<Gap>,
    /// The last files whose change a watcher has missed. Every checkpoint looks at them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unnoticed: Vec<RelPath>,
    /// What the clients alone would have sent their models of long outputs, less what they did send.
    #[serde(default)]
    pub spared_bytes: i64,
    /// About what `latest` took in the packs when it was last weighed.
    pub weighed_bytes: u64,
    /// What the turns of the day before that took besides.
    #[serde(default)]
    pub recent_bytes: u64,
    /// What checkpoints have stored since.
    pub added_bytes: u64,
    pub weighed_at: Timestamp,
}

impl Timeline {
    pub fn new(top: Fingerprint, now: Timestamp) -> Self {
        Self {
            top,
            latest: None,
            repositories: Repositories::default(),
            latest_turn: 0,
            last_turn: 0,
            inherited: 0,
            active_at: now,
            looked_at: now,
            turns: Paged::default(),
            steps: Paged::default(),
            journal: Journal::default(),
            authorship: Authorship::default(),
            conversations: Vec::new(),
            calls: Vec::new(),
            clients: BTreeSet::new(),
            last_event: 0,
            gaps: Vec::new(),
            unnoticed: Vec::new(),
            spared_bytes: 0,
            weighed_bytes: 0,
            recent_bytes: 0,
            added_bytes: 0,
            weighed_at: now,
        }
    }

    /// Lets all of it go. Its turns keep their numbers, so that none is ever used twice.
    pub fn clear(&mut self) {
        let (last_turn, clients) = (self.last_turn, core::mem::take(&mut self.clients));
        *self = Self { last_turn, clients, ..Self::new(self.top.clone(), self.active_at) };
    }

    /// The same, but for what outlives checkpoints.
    pub fn clear_checkpoints(&mut self) {
        let Self { journal, authorship, last_event, .. } = self.clone();
        self.clear();
        (self.journal, self.authorship, self.last_event) = (journal, authorship, last_event);
    }

    /// What it keeps alive outside its pages.
    pub fn holds(&self) -> Holds {
        let (turns, steps) = (self.turns.recent.iter(), self.steps.recent.iter());
        let mut all =
            holds_of_stretches(turns.flat_map(Item::stretches).chain(steps.flat_map(Item::stretches)));
        all.add(holds(self.calls.iter().map(|call| &call.from).chain(&self.latest)));
        all.add(GitState::holds(self.repositories.states()));
        all.add(Holds {
            trees: self.journal.root.into_iter().chain(self.authorship.root).collect(),
            ..Holds::default()
        });
        all
    }

    pub fn has_heard_from(&self, client: Option<Client>) -> bool {
        client.is_none_or(|client| self.clients.contains(&client))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub number: u64,
    pub kind: Kind,
    pub at: Timestamp,
    /// Its last step, or its end.
    pub until: Timestamp,
    pub label: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The turn that its prompt answers or takes up, if that is such as "yes" or "go on".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<u64>,
    /// There is at least one, until its checkpoints expire. There are several if others' changes or git's came between
    /// its own, or a step deleted a file.
    pub stretches: Vec<Stretch>,
    pub step_count: u64,
    /// Nothing is known of the time before it, so its stretch is empty.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_first: bool,
    /// Format 2 did not divide the changes of turns that ran at once, and marked them so.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub overlaps: bool,
    /// Whether it has deleted a file, of which it may then hold the only copy.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub has_deleted: bool,
    /// About how many files it has changed. One that several steps changed counts each time.
    #[serde(default)]
    pub found_files: u64,
    /// Some of the paths, from `/`, that it wrote and that cairn could not keep.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unseen: BTreeSet<RelPath>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lasting: BTreeSet<Lasting>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub flaws: BTreeSet<Flaw>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversal: Option<Reversal>,
}

impl Turn {
    /// One that has changed nothing yet.
    pub fn new(number: u64, kind: Kind, label: &str, at: Timestamp, start: Option<&Checkpoint>) -> Self {
        Self {
            number,
            kind,
            at,
            until: at,
            label: label.into(),
            client: None,
            conversation: None,
            answers: None,
            stretches: start.map(Stretch::at).into_iter().collect(),
            step_count: 0,
            is_first: false,
            overlaps: false,
            has_deleted: false,
            found_files: 0,
            unseen: BTreeSet::new(),
            lasting: BTreeSet::new(),
            flaws: BTreeSet::new(),
            reversal: None,
        }
    }

    /// What the journal keeps of it.
    pub(super) fn without_checkpoints(self) -> Self {
        let Self { number, kind, at, until, label, client, conversation, answers, step_count, .. } = self;
        Self { until, client, conversation, answers, step_count, ..Self::new(number, kind, &label, at, None) }
    }

    pub fn is_of(&self, conversation: &str) -> bool {
        self.kind == Kind::Agent && self.conversation.as_deref() == Some(conversation)
    }

    /// Whether it is an undo that this conversation has not asked for, and so knows nothing of.
    pub fn is_undo_for_other_than(&self, conversation: &str) -> bool {
        self.kind == Kind::Undo && self.conversation.as_deref() != Some(conversation)
    }

    /// Whether it is a prompt that led to no change.
    pub fn is_idle(&self) -> bool {
        self.step_count == 0 && !self.is_first && !self.has_gone_out_of_reach()
    }

    /// Whether it has done something that its undo can only name.
    pub fn has_gone_out_of_reach(&self) -> bool {
        !self.unseen.is_empty() || !self.lasting.is_empty()
    }
}

impl Item for Turn {
    fn stretches(&self) -> &[Stretch] {
        &self.stretches
    }

    fn time(&self) -> Timestamp {
        self.until
    }
}

// The records of authorship store it by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Agent,
    Outside,
    Undo,
    Manual,
}

/// What a turn of the kind `undo` did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reversal {
    /// Whether a redo may take it back.
    pub can_be_redone: bool,
    /// The turns that it took back whole.
    pub turns: Option<RangeInclusive<u64>>,
    /// The turn or step that it took back but for its uncertain changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<Point>,
}

/// Why a turn may not be all that its agent did, or only that.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Flaw {
    #[displaydoc("its start was not captured")]
    StartNotCaptured,
    #[displaydoc("a checkpoint came late")]
    Late,
    #[displaydoc("a checkpoint is missing")]
    Missed,
    #[displaydoc("a change was found late")]
    Unnoticed,
}

/// What a tool call changed between two checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub turn: u64,
    /// From 1 in its turn.
    pub number: u64,
    pub at: Timestamp,
    pub tool: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub command: String,
    pub stretch: Stretch,
    /// Whether the same call has an earlier one, with the same number.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub continues: bool,
}

impl Item for Step {
    fn stretches(&self) -> &[Stretch] {
        core::slice::from_ref(&self.stretch)
    }

    fn time(&self) -> Timestamp {
        self.at
    }
}

/// When a hook is called.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    #[displaydoc("at the start of a session")]
    Start,
    #[displaydoc("at a prompt")]
    Prompt,
    #[displaydoc("before a tool")]
    ToolStart,
    #[displaydoc("after a tool")]
    Tool,
    #[displaydoc("at the end of a turn")]
    End,
    #[displaydoc("at the end of a session")]
    SessionEnd,
    #[default]
    #[displaydoc("for a hook")]
    Unknown,
}

/// Hooks in a row that took no checkpoint, or none in time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Gap {
    /// Of the last of them.
    #[cfg_attr(test, schemars(with = "String"))]
    pub at: Timestamp,
    pub moment: Moment,
    pub cause: Cause,
    pub count: u64,
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    #[displaydoc("the hook was killed, or is still at work")]
    Unfinished,
    #[displaydoc("it was taken late, after the agent had gone on")]
    Late,
    #[displaydoc("the hook was sent something that it could not read")]
    BadPayload,
    #[displaydoc("cairn's configuration had an error")]
    BadConfiguration,
    #[displaydoc("the disk was full")]
    NoSpace,
    #[displaydoc("another process kept the store locked")]
    Locked,
    #[displaydoc("the store is damaged; run `cairn verify`")]
    Damaged,
    #[displaydoc("it failed; `cairn checkpoint` may say why")]
    Failed,
}
