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
    timeline::{
        Client, Kind, Timeline, Turn,
        changes::Comparer,
        journal::{JournalReader, Quote},
        label,
        listing::Turns,
    },
    tools::{ToolError, brief::excerpt},
};

/// A conversation is looked for among so many turns before one of its own.
const SEARCHED_TURNS: u64 = 2000;
/// Besides its first, so many are given whole, and so many at least by their labels.
const LAST_PROMPTS: usize = 6;
const LAST_LABELS: usize = 40;
/// Of its last turns, so many are compared for their files.
pub const COMPARED_TURNS: usize = 100;
const READ_RUNS: usize = 100;

#[derive(Clone, Debug, Serialize)]
pub struct Prompt {
    #[serde(flatten)]
    pub quote: Quote,
    /// What it answers, if it is such as "yes".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Recap {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    pub turns: usize,
    pub last_turn: u64,
    pub at: Timestamp,
    /// Its first and its last few, oldest first.
    pub prompts: Vec<Prompt>,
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

/// A conversation, with those that it has taken up by a prompt such as "go on".
struct Thread {
    conversations: BTreeSet<Option<String>>,
    answered: BTreeSet<u64>,
    /// No earlier turn is looked at.
    first: u64,
}

impl Thread {
    /// It is given the newest turn first.
    fn admits(&mut self, turn: &Turn) -> bool {
        if self.answered.contains(&turn.number) && self.conversations.insert(turn.conversation.clone()) {
            self.first = self.first.min(turn.number.saturating_sub(SEARCHED_TURNS));
        }
        let is_own = turn.kind == Kind::Agent && self.conversations.contains(&turn.conversation);
        if is_own && let Some(answered) = turn.answers {
            self.answered.insert(answered);
            self.first = self.first.min(answered);
        }
        is_own
    }
}

/// The turns of a conversation's [`Thread`] from the number `first` on, newest first, each with whether it has been undone.
pub async fn turns_of(
    timeline: &Timeline,
    packs: &Packs,
    conversation: &str,
    first: u64,
) -> Result<Vec<(Turn, bool)>, ToolError> {
    let (mut all, mut own) = (Turns::of(timeline, packs), Vec::new());
    let mut thread =
        Thread { conversations: [Some(conversation.into())].into(), answered: BTreeSet::new(), first };
    while let Some((turn, is_undone)) = all.next().await?.filter(|(turn, _)| turn.number >= thread.first) {
        if thread.admits(&turn) {
            own.push((turn, is_undone));
        }
    }
    let expired = timeline.journal.open(packs).await?.expired_turns(thread.first..=u64::MAX).await?;
    own.extend(expired.into_iter().rev().filter(|turn| thread.admits(turn)).map(|turn| (turn, false)));
    own.sort_by_key(|(turn, _)| Reverse(turn.number));
    Ok(own)
}

/// A short prompt that has led to no change is a greeting, or the like.
pub fn sets_task(turn: &Turn) -> bool {
    const LEAST_TASK_BYTES: usize = 16;
    turn.label.len() >= LEAST_TASK_BYTES || !turn.label.is_empty() && !turn.is_idle()
}

/// The first of these turns that sets a task. They come newest first.
fn opening(turns: &[(Turn, bool)]) -> Option<&Turn> {
    let mut turns = turns.iter().map(|(turn, _)| turn);
    turns.clone().rfind(|turn| sets_task(turn)).or(turns.next_back())
}

/// The files that these turns have changed and that stay so, but for those that git ignores. Each has its last turn.
pub async fn files_of<'a>(
    comparer: &mut Comparer,
    turns: &'a [(Turn, bool)],
) -> Result<Vec<(RelPath, &'a Turn)>, ToolError> {
    let (mut seen, mut files) = (BTreeSet::new(), Vec::new());
    for (turn, _) in
        turns.iter().filter(|(turn, is_undone)| !is_undone && !turn.is_idle()).take(COMPARED_TURNS)
    {
        let paths = comparer.shown_differences(&turn.stretches).await?.0.into_iter().map(|file| file.path);
        files.extend(paths.filter(|path| seen.insert(path.clone())).map(|path| (path, turn)));
    }
    Ok(files)
}

async fn prompts_of(journal: &mut JournalReader, turns: &[(Turn, bool)]) -> Result<Vec<Prompt>, ToolError> {
    let (opening, mut prompts) = (opening(turns).map(|turn| turn.number), Vec::<Prompt>::new());
    let from_opening = turns.iter().map(|(turn, _)| turn).take_while(|turn| Some(turn.number) >= opening);
    for (age, turn) in from_opening.enumerate() {
        let ((own, answers), is_opening) = (label::split(&turn.label), Some(turn.number) == opening);
        let text = match age {
            _ if is_opening => Some(journal.text(turn.number).await?.prompt)
                .filter(|it| !it.is_empty())
                .unwrap_or(own.into()),
            // It is empty for a turn that goes on after an undo.
            ..LAST_PROMPTS => journal.text(turn.number).await?.prompt,
            LAST_PROMPTS..LAST_LABELS => own.into(),
            _ => continue,
        };
        if !text.is_empty() {
            prompts.insert(
                0,
                Prompt { quote: Quote { turn: turn.number, text }, answers: answers.map(String::from) },
            );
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
            files: files.into_iter().map(|(path, _)| path).collect(),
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
        for (at, Prompt { quote, .. }) in self.prompts.iter_mut().enumerate() {
            if at == 0 || at + 1 == count { main.push(quote) } else { others.push(quote) }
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
        self.prompts.retain(|prompt| !prompt.quote.text.is_empty());
    }

    pub(super) fn within(mut self, page: Page) -> Self {
        if !page.is_unlimited() {
            self.files = page.share(8).cut(self.files);
            self.cut_quotes(page.room() / 2);
        }
        self
    }
}
