//! Turns and steps, as they are derived from a worktree's events.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};
use core::ops::{Not, RangeInclusive};

use displaydoc::Display;
use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Client, Point,
    authorship::Authorship,
    call::Call,
    capture::Repositories,
    conversation::Conversation,
    journal::Journal,
    paged::{Item, Paged},
    protection::ProtectionId,
};
use crate::{
    content::command::{Lasting, Writer},
    engine::{
        error::{Error, Result},
        hash::Hash,
        path::RelPath,
    },
    git::{GitHead, References, Staged},
    project::{Fingerprint, holds::Holds},
    store::pack::Packs,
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

pub fn holds<'a>(checkpoints: impl IntoIterator<Item = &'a Checkpoint>) -> Holds {
    let hashes = checkpoints.into_iter().map(|checkpoint| (checkpoint.root, checkpoint.coverage));
    let (trees, files): (BTreeSet<_>, BTreeSet<_>) = hashes.unzip();
    Holds { trees: trees.into_iter().collect(), files: files.into_iter().collect(), pages: Vec::new() }
}

pub fn holds_of_stretches<'a>(stretches: impl IntoIterator<Item = &'a Stretch>) -> Holds {
    let stretches = Vec::from_iter(stretches);
    let mut all = holds(stretches.iter().flat_map(|stretch| [&stretch.before, &stretch.after]));
    let changes = stretches.iter().flat_map(|stretch| stretch.git_changes());
    all.add(GitState::holds(changes.flat_map(|change| [change.before, change.after])));
    all
}

/// A repository at one moment, but for its objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitState {
    pub references: Hash,
    pub index: Hash,
}

async fn read<T: DeserializeOwned>(packs: &Packs, hash: Hash) -> Result<T> {
    postcard::from_bytes(&packs.read_all(hash, u64::MAX).await?).map_err(|_| Error::Damaged(hash))
}

impl GitState {
    pub async fn read_references(self, packs: &Packs) -> Result<References> {
        read(packs, self.references).await
    }

    pub async fn read_index(self, packs: &Packs) -> Result<Staged> {
        read(packs, self.index).await
    }

    pub fn parts(self) -> [Hash; 2] {
        [self.references, self.index]
    }

    pub fn holds(states: impl Iterator<Item = Self>) -> Holds {
        Holds { files: states.flat_map(Self::parts).collect(), ..Holds::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GitChange {
    /// Its top, from the project's.
    pub repository: RelPath,
    pub before: GitState,
    pub after: GitState,
}

/// Whether these stretches leave some repository in another state than they found it in.
pub fn has_changed_git(stretches: &[Stretch]) -> bool {
    let mut net = Vec::<GitChange>::new();
    for change in stretches.iter().flat_map(Stretch::git_changes) {
        match net.iter_mut().rfind(|last| last.repository == change.repository && last.after == change.before)
        {
            Some(last) => last.after = change.after,
            None => net.push(change.clone()),
        }
    }
    net.iter().any(|change| change.before != change.after)
}

/// A change that the tree of no checkpoint shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SideEffect {
    Git(GitChange),
    Protected(ProtectedFiles),
}

/// The files that a call or an undo has changed, and that a protection holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProtectedFiles {
    pub id: ProtectionId,
    pub count: usize,
    /// From the project's top, or else from `/`.
    pub first: String,
}

/// What these stretches have changed outside the checkpoints, in a few words.
pub fn describe_protected(stretches: &[Stretch]) -> Option<String> {
    let all = Vec::from_iter(stretches.iter().flat_map(Stretch::protected));
    let first = &all.first()?.first;
    let is_alone = all.iter().all(|files| files.count == 1 && files.first == *first);
    Some(if is_alone { first.clone() } else { format!("{first} and more") })
}

/// The project at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub root: Hash,
    /// It names a [`Coverage`](super::coverage::Coverage).
    pub coverage: Hash,
    pub head: GitHead,
}

/// From one checkpoint to a later one, with nobody else's change in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub before: Checkpoint,
    pub after: Checkpoint,
    /// Whether it may be someone else's all the same.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub is_uncertain: bool,
    /// Oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub side_effects: Vec<SideEffect>,
    /// Only a turn's stretches have one, and none of format 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// It is known only in the turns of agents.
    #[serde(default, skip_serializing_if = "Writer::is_other")]
    pub writer: Writer,
}

/// Where a stretch comes among those of all turns, which may have run at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The event that found its last change, and which of that event's shares this was.
    pub end: (u64, usize),
    /// The second of the checkpoint that it starts from.
    pub since: i64,
}

impl Stretch {
    pub fn new(before: Checkpoint, after: Checkpoint) -> Self {
        Self {
            before,
            after,
            is_uncertain: false,
            side_effects: Vec::new(),
            position: None,
            writer: Writer::Other,
        }
    }

    pub fn at(checkpoint: &Checkpoint) -> Self {
        Self::new(checkpoint.clone(), checkpoint.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.before.root == self.after.root
    }

    /// Whether it changes nothing at all.
    pub fn is_blank(&self) -> bool {
        self.is_empty() && self.side_effects.is_empty()
    }

    pub fn git_changes(&self) -> impl DoubleEndedIterator<Item = &GitChange> {
        self.side_effects
            .iter()
            .filter_map(|effect| if let SideEffect::Git(change) = effect { Some(change) } else { None })
    }

    pub fn protected(&self) -> impl DoubleEndedIterator<Item = &ProtectedFiles> {
        self.side_effects
            .iter()
            .filter_map(|effect| if let SideEffect::Protected(files) = effect { Some(files) } else { None })
    }

    /// Whether its files may have changed because git has moved to another commit, here or in an inner repository.
    pub fn may_follow_git(&self) -> bool {
        self.git_changes().any(|change| change.before.references != change.after.references)
    }

    /// Extends it by `next`, if that follows on. What git has brought stays apart from edits, since an undo may have to
    /// leave it.
    pub fn join(&mut self, next: &Self) -> bool {
        let branch = &self.before.head.branch;
        let is_alike = self.is_empty() || next.is_empty() || self.writer == next.writer;
        let goes_on = self.after.root == next.before.root
            && is_alike
            && self.is_uncertain == next.is_uncertain
            && (self.is_blank() || !self.may_follow_git() && !next.may_follow_git())
            && [&self.after, &next.before, &next.after].iter().all(|end| end.head.branch == *branch);
        if goes_on {
            let since =
                self.position.filter(|_| !self.is_blank()).or(next.position).map_or(0, |first| first.since);
            self.position = next.position.map(|last| Position { since, ..last });
            self.writer = if self.is_empty() { next.writer } else { self.writer };
            self.after = next.after.clone();
            self.side_effects.extend_from_slice(&next.side_effects);
        }
        goes_on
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
