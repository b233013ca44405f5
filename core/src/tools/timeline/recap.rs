//! Where a conversation stands: what an agent needs to go on with its task.

use alloc::{collections::BTreeSet, string::String, vec::Vec};
use core::cmp::Reverse;

use jiff::Timestamp;
use serde::Serialize;

use super::ListedRun;
use crate::{
    engine::{effect::Exit, page::Page, path::RelPath, task::Context, time::whole_seconds},
    git::Checkout,
    notes,
    project::{Scope, Worktree},
    runs,
    store::pack::Packs,
    timeline::{Client, Timeline, Turn, changes::Comparer, journal::JournalReader, label, listing::Turns},
    tools::{ToolError, brief::excerpt},
};

/// A conversation is looked for among so many turns before one of its own.
const SEARCHED_TURNS: u64 = 2000;
/// Besides its first.
const LAST_PROMPTS: usize = 6;
/// Of its last turns, so many are compared for their files.
pub const COMPARED_TURNS: usize = 100;
const READ_RUNS: usize = 100;
/// A shorter prompt is a greeting, or the like, and not yet the task.
pub const LEAST_TASK_BYTES: usize = 16;

#[derive(Clone, Debug, Serialize)]
pub struct Quote {
    pub turn: u64,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recap {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    pub turns: usize,
    pub last_turn: u64,
    pub at: Timestamp,
    /// Its first and its last few, oldest first.
    pub prompts: Vec<Quote>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<Quote>,
    /// Some of those that it has changed, the newest change first.
    pub files: Vec<RelPath>,
    pub file_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undone: Vec<u64>,
    /// The one that is checked out now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// Its last run that failed, unless the same command has passed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_run: Option<ListedRun>,
    /// The name of a note.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
}

/// A conversation's turns from the number `first` on, newest first, each with whether it has been undone.
pub async fn turns_of(
    timeline: &Timeline,
    packs: &Packs,
    conversation: &str,
    first: u64,
) -> Result<Vec<(Turn, bool)>, ToolError> {
    let (mut all, mut own) = (Turns::of(timeline, packs), Vec::new());
    let is_own = |turn: &Turn| turn.is_of(conversation);
    while let Some((turn, is_undone)) = all.next().await?.filter(|(turn, _)| turn.number >= first) {
        if is_own(&turn) {
            own.push((turn, is_undone));
        }
    }
    let expired = timeline.journal.open(packs).await?.expired_turns(first..=u64::MAX).await?;
    own.extend(expired.into_iter().filter(is_own).map(|turn| (turn, false)));
    own.sort_by_key(|(turn, _)| Reverse(turn.number));
    Ok(own)
}

/// The first of these turns that sets a task. They come newest first.
pub fn opening(turns: &[(Turn, bool)]) -> Option<&Turn> {
    let mut turns = turns.iter().map(|(turn, _)| turn);
    turns.clone().rfind(|turn| turn.label.len() >= LEAST_TASK_BYTES).or(turns.next_back())
}

/// The files that these turns have changed and that stay so, but for those that git ignores.
pub async fn files_of(comparer: &mut Comparer, turns: &[(Turn, bool)]) -> Result<Vec<RelPath>, ToolError> {
    let (mut seen, mut files) = (BTreeSet::new(), Vec::new());
    for (turn, _) in
        turns.iter().filter(|(turn, is_undone)| !is_undone && !turn.is_idle()).take(COMPARED_TURNS)
    {
        let paths = comparer.shown_differences(&turn.stretches).await?.0.into_iter().map(|file| file.path);
        files.extend(paths.filter(|path| seen.insert(path.clone())));
    }
    Ok(files)
}

async fn prompts_of(journal: &mut JournalReader, turns: &[(Turn, bool)]) -> Result<Vec<Quote>, ToolError> {
    let mut chosen =
        Vec::from_iter(turns.iter().map(|(turn, _)| turn).take(LAST_PROMPTS).chain(opening(turns)));
    chosen.sort_by_key(|turn| turn.number);
    // A turn that goes on after an undo has no prompt of its own.
    chosen.dedup_by(|later, earlier| later.label == earlier.label);
    let mut prompts = Vec::new();
    for turn in chosen {
        let prompt = journal.text(turn.number).await?.prompt;
        let text = if prompt.is_empty() || label::may_answer(&prompt) { turn.label.clone() } else { prompt };
        if !text.is_empty() {
            prompts.push(Quote { turn: turn.number, text });
        }
    }
    Ok(prompts)
}

async fn last_reply(journal: &mut JournalReader, turns: &[(Turn, bool)]) -> Result<Option<Quote>, ToolError> {
    for (turn, _) in turns.iter().take(LAST_PROMPTS) {
        let text = journal.text(turn.number).await?.reply;
        if !text.is_empty() {
            return Ok(Some(Quote { turn: turn.number, text }));
        }
    }
    Ok(None)
}

async fn failing_run(
    cx: &Context,
    scope: &Scope,
    turns: &[(Turn, bool)],
    since: Timestamp,
) -> Result<Option<ListedRun>, ToolError> {
    let mut passed = BTreeSet::new();
    let files = runs::since(cx, scope, since).await?;
    for file in files.iter().take(READ_RUNS) {
        let Some(run) = ListedRun::of(cx, file).await? else { continue };
        let is_own = run.step.is_none_or(|step| turns.iter().any(|(turn, _)| turn.number == step.turn()));
        match run.exit {
            Some(Exit::Status(0)) => _ = passed.insert(file.work()),
            Some(_) if is_own && !passed.contains(&file.work()) => return Ok(Some(run)),
            _ => {}
        }
    }
    Ok(None)
}

/// The project's newest note that is called a plan, or else one that was written during the conversation.
async fn plan(cx: &Context, scope: &Scope, since: Timestamp) -> Result<Option<String>, ToolError> {
    let mut notes = notes::newest_first(cx, scope).await?;
    notes.retain(|note| !note.is_archived && scope.owns_blob(&note.claims));
    let named = notes.iter().find(|note| note.name.to_lowercase().contains("plan"));
    let written = notes
        .iter()
        .find(|note| note.credit.as_ref().is_some_and(|credit| credit.at >= whole_seconds(since)));
    Ok(named.or(written).map(|note| note.name.clone()))
}

impl Recap {
    /// `None` if the timeline has no turn of the conversation. `near` is one of them, or a later one.
    pub async fn of(
        worktree: &Worktree,
        timeline: &Timeline,
        comparer: &mut Comparer,
        conversation: &str,
        near: u64,
    ) -> Result<Option<Self>, ToolError> {
        let known = timeline.conversations.iter().find(|it| it.id == conversation);
        let first = near.saturating_sub(SEARCHED_TURNS).min(known.map_or(u64::MAX, |it| it.first_turn));
        let (cx, turns) =
            (&comparer.packs.cx.clone(), turns_of(timeline, &comparer.packs, conversation, first).await?);
        let (Some((last, _)), Some((first, _))) = (turns.first(), turns.last()) else { return Ok(None) };
        let (mut journal, scope) = (
            timeline.journal.open(&comparer.packs).await?,
            Scope::of_directory(cx, &worktree.top.path).await?,
        );
        let files = files_of(comparer, &turns).await?;
        let mut branch = timeline.latest.as_ref().and_then(|latest| latest.head.branch.clone());
        if let Some(checkout) = Checkout::at(cx, &worktree.top.path).await.map_err(ToolError::io)? {
            let head = checkout.head(cx).await.map_err(ToolError::io)?;
            // It takes git itself to read a reftable, as the checkpoint has done.
            if head != Default::default() {
                branch = head.branch;
            }
        }
        Ok(Some(Self {
            client: last.client,
            turns: turns.len(),
            last_turn: last.number,
            at: whole_seconds(last.until),
            prompts: prompts_of(&mut journal, &turns).await?,
            reply: last_reply(&mut journal, &turns).await?,
            file_count: files.len(),
            files,
            undone: turns
                .iter()
                .rev()
                .filter(|(_, is_undone)| *is_undone)
                .map(|(turn, _)| turn.number)
                .collect(),
            branch,
            failing_run: failing_run(cx, &scope, &turns, first.at).await?,
            plan: plan(cx, &scope, first.at).await?,
        }))
    }

    /// Cuts its quotes to about this many bytes in all. The first prompt, the last, and the reply get most of them.
    pub fn cut_quotes(&mut self, mut room: usize) {
        const LEAST_BYTES: usize = 60;
        let count = self.prompts.len();
        let (mut main, mut others) = (Vec::from_iter(&mut self.reply), Vec::new());
        for (at, prompt) in self.prompts.iter_mut().enumerate() {
            if at == 0 || at + 1 == count { main.push(prompt) } else { others.push(prompt) }
        }
        let mut room_of_others = room / 5;
        room -= room_of_others;
        // What a short one leaves goes to the longer ones.
        others.reverse();
        for quote in others {
            let share = room_of_others.min(room / 6);
            quote.text = if share < LEAST_BYTES.min(quote.text.len()) {
                String::new()
            } else {
                excerpt(&quote.text, share)
            };
            room_of_others = room_of_others.saturating_sub(quote.text.len() + LEAST_BYTES / 3);
        }
        room += room_of_others;
        main.sort_by_key(|quote| quote.text.len());
        for (left, quote) in (1..=main.len()).rev().zip(main) {
            quote.text = excerpt(&quote.text, room / left);
            room -= quote.text.len().min(room);
        }
        self.prompts.retain(|prompt| !prompt.text.is_empty());
    }

    pub(super) fn within(mut self, page: Page) -> Self {
        if !page.is_unlimited() {
            self.files = page.share(8).cut(self.files);
            self.cut_quotes(page.room() / 2);
        }
        self
    }
}
