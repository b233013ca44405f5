//! What a timeline's record holds.

use alloc::{collections::BTreeSet, string::String, vec::Vec};
use core::ops::{Not, RangeInclusive};

use displaydoc::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::paged::{Item, Paged};
use crate::{
    engine::hash::Hash,
    git::GitHead,
    project::{Fingerprint, holds::Holds},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timeline {
    /// The worktree, as it was at the last checkpoint.
    #[serde(rename = "project")]
    pub top: Fingerprint,
    /// `None` before the first checkpoint, and once all have expired.
    pub latest: Option<Checkpoint>,
    /// The turn that ends with `latest`.
    pub latest_turn: u64,
    /// The highest number so far.
    pub last_turn: u64,
    /// The turns up to this number were made in a directory whose place this one has taken.
    #[serde(default)]
    pub inherited: u64,
    pub active_at: Timestamp,
    /// In ascending order of number.
    pub turns: Paged<Turn>,
    pub steps: Paged<Step>,
    /// The one that was heard from last comes last.
    pub conversations: Vec<Conversation>,
    pub gaps: Vec<Gap>,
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
            latest_turn: 0,
            last_turn: 0,
            inherited: 0,
            active_at: now,
            turns: Paged::default(),
            steps: Paged::default(),
            conversations: Vec::new(),
            gaps: Vec::new(),
            weighed_bytes: 0,
            recent_bytes: 0,
            added_bytes: 0,
            weighed_at: now,
        }
    }

    /// Lets all its checkpoints go. Its turns keep their numbers, so that none is ever used twice.
    pub fn clear(&mut self) {
        *self = Self { last_turn: self.last_turn, ..Self::new(self.top.clone(), self.active_at) };
    }

    pub fn holds(&self) -> Holds {
        let (turns, steps) = (self.turns.recent.iter(), self.steps.recent.iter());
        let checkpoints = turns.flat_map(Item::checkpoints).chain(steps.flat_map(Item::checkpoints));
        Holds {
            pages: [&self.turns.pages[..], &self.steps.pages].concat(),
            ..holds(checkpoints.chain(&self.latest))
        }
    }
}

pub fn holds<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> Holds {
    let hashes = checkpoints.into_iter().map(|checkpoint| (checkpoint.root, checkpoint.coverage));
    let (trees, files): (BTreeSet<_>, BTreeSet<_>) = hashes.unzip();
    Holds { trees: trees.into_iter().collect(), files: files.into_iter().collect(), pages: Vec::new() }
}

/// The project at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub root: Hash,
    /// It names a [`Coverage`](super::coverage::Coverage).
    pub coverage: Hash,
    pub head: GitHead,
}

/// From one checkpoint to a later one, with nobody else's step in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub before: Checkpoint,
    pub after: Checkpoint,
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
    /// There is at least one. There are several if others' steps came between its own, or git's branch changed.
    pub stretches: Vec<Stretch>,
    pub step_count: u64,
    /// Nothing is known of the time before it, so its stretch is empty.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_first: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub overlaps: bool,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub flaws: BTreeSet<Flaw>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversal: Option<Reversal>,
}

impl Item for Turn {
    fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        self.stretches.iter().flat_map(|stretch| [&stretch.before, &stretch.after])
    }

    fn time(&self) -> Timestamp {
        self.until
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub turn: u64,
    /// From 1 in its turn.
    pub number: u64,
    pub at: Timestamp,
    pub tool: String,
    pub stretch: Stretch,
}

impl Item for Step {
    fn checkpoints(&self) -> impl Iterator<Item = &Checkpoint> {
        [&self.stretch.before, &self.stretch.after].into_iter()
    }

    fn time(&self) -> Timestamp {
        self.at
    }
}

/// Where a conversation stands. Its turn gets a number only once it has changed something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub client: Option<Client>,
    /// The ids that its subagents report under.
    pub subagents: Vec<String>,
    /// The client's own name for the turn.
    pub prompt_id: Option<String>,
    pub label: String,
    pub prompted_at: Timestamp,
    pub head: GitHead,
    pub turn: Option<u64>,
    pub has_ended: bool,
    pub flaws: BTreeSet<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Client {
    Claude,
    Codex,
    Gemini,
    Copilot,
    Cursor,
    OpenCode,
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
    #[displaydoc("after a tool")]
    Tool,
    #[displaydoc("at the end of a turn")]
    End,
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
