//! Making git commits of turns.
//!
//! Nothing records what has been committed: each uncommitted file's history is woven together, and HEAD's version shows
//! which of its edits are in. So it holds whatever the person has done in git. All commits are worked out before the
//! first is made.

mod file;
mod history;
mod moves;
mod note;
mod plan;
mod review;
mod revision;
mod weave;

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::{String, ToString},
    vec::Vec,
};

use displaydoc::Display;
use serde::Serialize;

pub use self::review::{Attribution, Discarding, Review, Whose};
use self::{history::Uncommitted, note::Note, plan::Planned};
use super::{Growth, Kind, Result, TimelineError, Turn, TurnRange, present::Present};
use crate::{
    engine::{effect::Kind as FileKind, hash::Hash, path::RelPath, task::Context},
    git::{Checkout, Draft, GitError, IndexOf, Listener, Plumbing},
    project::Worktree,
    snapshot::restore::remove_whole,
};

#[derive(Debug, Display)]
pub enum Refusal {
    #[displaydoc("this project is no git repository; `git init` makes it one")]
    NoRepository,
    #[displaydoc("a merge, rebase or cherry-pick is under way; finish or abort it first")]
    UnderWay,
    #[displaydoc("no agent's turn is left to commit; `git status` shows what else has changed")]
    NothingLeft,
    #[displaydoc(
        "nothing of that is left to commit: it is committed or undone, or changed only what git ignores"
    )]
    NothingChosen,
    #[displaydoc("nothing was committed, because {why}. To commit that too: {command}")]
    Needs { why: String, command: String, turns: BTreeSet<u64> },
    #[displaydoc("nothing was committed, because the turns or HEAD have changed since they were shown")]
    Outdated,
    #[displaydoc(
        "nothing was committed, because the turns' lines in {0:?} touch changes that no kept turn has made, and that HEAD lacks or has otherwise; commit that file with git first"
    )]
    Foreign(RelPath),
    #[displaydoc(
        "nothing was committed, because an undo has put conflict markers in {0:?}; sort them out, and commit that file with git first"
    )]
    Marked(RelPath),
    #[displaydoc("nothing was committed: {0}")]
    Git(GitError),
}

pub enum Message {
    Given(String),
    /// From the prompts, and the person may edit it.
    Offered,
    FromPrompts,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    Together,
    Each,
}

pub struct CommitTurns {
    /// With none, all of the agents'.
    pub turns: Vec<TurnRange>,
    pub grouping: Grouping,
    pub message: Message,
    pub adds_notes: bool,
    pub is_dry_run: bool,
}

/// What a caller without a terminal adds to a commit.
#[derive(Clone, Copy)]
pub struct Attendance {
    pub listener: Listener,
    /// The `plan` of the dry run that the person has agreed to.
    pub confirmed: Option<Hash>,
}

impl Attendance {
    pub const TERMINAL: Self = Self { listener: Listener::Terminal, confirmed: None };
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Committed {
    pub commits: Vec<MadeCommit>,
    /// Why the rest were not made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// It is the same for as long as the commits would have the same content.
    #[serde(skip)]
    pub plan: Option<Hash>,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MadeCommit {
    /// `None` in a dry run.
    pub commit: Option<String>,
    pub subject: String,
    /// As it was planned.
    #[serde(skip)]
    pub message: String,
    pub turns: Vec<u64>,
    pub files: Vec<RelPath>,
}

/// Does some work with a draft, which is removed however that ends.
async fn drafting<T>(
    cx: &Context,
    git: Plumbing,
    listener: Listener,
    work: impl AsyncFnOnce(&Draft) -> Result<T>,
) -> Result<T> {
    let draft = Draft::new(git, listener).await.map_err(Refusal::Git)?;
    let outcome = work(&draft).await;
    remove_whole(&cx.shielded(), [(draft.place, FileKind::Directory)]).await;
    outcome
}

impl CommitTurns {
    pub async fn make(
        &self,
        cx: &Context,
        worktree: &Worktree,
        attendance: Attendance,
    ) -> Result<(Committed, Growth)> {
        let top = worktree.locate(cx).await?.real;
        let checkout = Checkout::at(cx, &top).await?.ok_or(Refusal::NoRepository)?;
        if checkout.is_index_locked(cx).await? {
            return Err(TimelineError::GitIsBusy);
        }
        if checkout.head(cx).await?.incoming.is_some() {
            return Err(Refusal::UnderWay.into());
        }
        let (_, growth) = Present::catch_up(cx, worktree).await?;
        let work = async |draft: &Draft| self.with_draft(cx, worktree, draft, attendance.confirmed).await;
        Ok((drafting(cx, Plumbing::new(cx, &top, &checkout), attendance.listener, work).await?, growth))
    }

    async fn with_draft(
        &self,
        cx: &Context,
        worktree: &Worktree,
        draft: &Draft,
        confirmed: Option<Hash>,
    ) -> Result<Committed> {
        let Present { timeline, packs, coverage, .. } = Present::read(cx, worktree).await?;
        if let Some(range) = self.turns.iter().find(|range| *range.0.start() > timeline.last_turn) {
            return Err(TimelineError::NoSuchTurn(*range.0.start()));
        }
        let (turns, head) = (timeline.turns.all(&packs).await?, draft.head().await);
        draft.start_from(head.as_deref()).await.map_err(Refusal::Git)?;
        let mut uncommitted = Uncommitted::find(packs.clone(), &turns, &coverage, draft).await?;
        let turns = BTreeMap::from_iter(turns.iter().map(|turn| (turn.number, turn)));
        let (plans, warnings) = self.plan(&mut uncommitted, &turns)?;
        let plan = Some(Planned::mark(&plans, head.as_deref()));
        if confirmed.is_some() && confirmed != plan {
            return Err(Refusal::Outdated.into());
        }
        let (mut journal, mut models) = (timeline.journal.open(&packs).await?, BTreeMap::new());
        for number in plans.iter().flat_map(|plan| &plan.turns).filter(|_| self.adds_notes) {
            models.extend(journal.text(*number).await?.model.map(|model| (*number, model)));
        }
        // The editor and the hooks may take long, and nothing of the store is held meanwhile.
        drop((journal, packs));

        let mut committed = Committed { warnings, plan, ..Committed::default() };
        let mut writer = Writer { request: self, draft, head, staged: uncommitted.staged, turns, models };
        for plan in plans {
            if let Err(error) = writer.write(plan, &mut committed.commits).await {
                if committed.commits.is_empty() {
                    return Err(Refusal::Git(error).into());
                }
                committed.failure = Some(error.to_string());
                break;
            }
        }
        Ok(committed)
    }
}

struct Writer<'a> {
    request: &'a CommitTurns,
    draft: &'a Draft,
    head: Option<String>,
    staged: BTreeSet<RelPath>,
    turns: BTreeMap<u64, &'a Turn>,
    models: BTreeMap<u64, String>,
}

impl Writer<'_> {
    async fn write(
        &mut self,
        plan: Planned,
        made: &mut Vec<MadeCommit>,
    ) -> core::result::Result<(), GitError> {
        let (subject, files) =
            (plan.message.lines().next().unwrap_or_default().into(), plan.files.keys().cloned().collect());
        let mut own = MadeCommit {
            commit: None,
            subject,
            message: plan.message.clone(),
            turns: plan.turns.clone(),
            files,
        };
        if self.request.is_dry_run {
            made.push(own);
            return Ok(());
        }
        self.draft.write(IndexOf::Draft, &plan.files).await?;
        // The draft would take back what someone else has committed meanwhile.
        if self.draft.head().await != self.head {
            return Err(GitError::HeadMoved);
        }
        self.draft.commit(&plan.message, matches!(self.request.message, Message::Offered)).await?;
        // Without the rest, the index would seem to take the commit back.
        let draft = self.draft.shielded();
        let earlier = core::mem::replace(&mut self.head, draft.head().await);
        let commit = self.head.clone().unwrap_or_default();
        (own.commit, own.subject) = (self.head.clone(), draft.subject(&commit).await?);
        made.push(own);
        let changed = draft.git.paths_between([earlier.as_ref(), self.head.as_ref()]).await?;
        draft.unstage(&(&changed - &self.staged)).await?;
        draft.write(IndexOf::Person, &plan.staged).await?;
        if self.request.adds_notes
            && let Some(note) = self.note(&draft, &plan, &commit).await?
        {
            draft.add_note(note::REFERENCE, &commit, &note).await?;
        }
        Ok(())
    }

    async fn note(
        &self,
        draft: &Draft,
        plan: &Planned,
        commit: &str,
    ) -> core::result::Result<Option<String>, GitError> {
        let (wanted, mut note) =
            (Vec::from_iter(plan.authored.keys().map(|path| (commit, path))), Note::default());
        for ((path, authored), text) in plan.authored.iter().zip(draft.git.files(&wanted).await?) {
            let mut by_turn = BTreeMap::<u64, Vec<usize>>::new();
            for (line, turn) in authored.lines_in(&text.unwrap_or_default()) {
                by_turn.entry(turn).or_default().push(line);
            }
            for (number, lines) in by_turn {
                if let Some(turn) = self.turns.get(&number).filter(|turn| turn.kind == Kind::Agent) {
                    note.add(path, turn, self.models.get(&number).map(String::as_str), lines);
                }
            }
        }
        Ok(note.finish(commit))
    }
}
