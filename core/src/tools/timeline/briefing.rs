//! What a hook tells an agent that has lost its context, or whose work has been undone.

use alloc::{boxed::Box, collections::BTreeSet, string::String, vec::Vec};

use jiff::{SignedDuration, Timestamp};

use super::recap::{self, Recap};
use crate::{
    engine::{effect::IoResult, path::RelPath, task::Context},
    git::{Checkout, Plumbing},
    project::Worktree,
    store::pack::Packs,
    timeline::{
        Client, Timeline, TimelineError, Turn, changes::Comparer, hook::Need, listing::Turns,
        protection::inspect_paths,
    },
    tools::ToolError,
};

/// Work that has lain for longer is not brought up.
const STALE: SignedDuration = SignedDuration::from_hours(14 * 24);
/// Without commits, only time says that work is done.
const STALE_OUTSIDE_GIT: SignedDuration = SignedDuration::from_hours(24);
/// So many of the last conversations are looked at. A question in between does not finish the work before it.
const LAST_CONVERSATIONS: usize = 3;

pub enum Briefing {
    Recap(Box<Recap>),
    Unfinished(Unfinished),
    Undone(UndoneFiles),
}

/// A conversation that has left changes uncommitted, or was cut off.
pub struct Unfinished {
    pub client: Option<Client>,
    pub last_turn: u64,
    pub at: Timestamp,
    pub is_running: bool,
    pub task: String,
    pub uncommitted_files: usize,
}

pub struct UndoneFiles {
    /// Whether all that has happened is that an undo was taken back.
    pub is_redo: bool,
    /// The conversation's turns that had changed them.
    pub turns: Vec<u64>,
    pub files: Vec<RelPath>,
}

impl Briefing {
    /// `None` if there is nothing to tell.
    pub async fn of(
        cx: &Context,
        worktree: &Worktree,
        conversation: &str,
        need: Need,
    ) -> Result<Option<Self>, ToolError> {
        let (Some(timeline), packs) = Packs::after(cx, worktree.timeline(cx)).await? else { return Ok(None) };
        let comparer = &mut Comparer::new(packs);
        Ok(match need {
            Need::Recap => Recap::of(worktree, &timeline, comparer, conversation, timeline.last_turn)
                .await?
                .map(|recap| Self::Recap(recap.into())),
            Need::OthersWork => {
                Unfinished::of(worktree, &timeline, comparer, conversation).await?.map(Self::Unfinished)
            }
            Need::UndoneSince(at) => {
                UndoneFiles::of(&timeline, comparer, conversation, at).await?.map(Self::Undone)
            }
        })
    }
}

impl Unfinished {
    /// That of the last conversation other than `own` that has any.
    pub(super) async fn of(
        worktree: &Worktree,
        timeline: &Timeline,
        comparer: &mut Comparer,
        own: &str,
    ) -> Result<Option<Self>, ToolError> {
        let cx = &comparer.packs.cx.clone();
        let now = cx.now().await.map_err(ToolError::io)?;
        let (top, checkout) =
            (&worktree.top.path, Checkout::at(cx, &worktree.top.path).await.map_err(ToolError::io)?);
        let mut commit = timeline.latest.as_ref().and_then(|latest| latest.head.commit.clone());
        if let Some(checkout) = &checkout {
            commit = checkout.head(cx).await.map_err(ToolError::io)?.commit.or(commit);
        }
        let is_since_commit = |turn: &Turn| {
            let last_change = turn.stretches.iter().rfind(|stretch| !stretch.is_empty());
            last_change.is_some_and(|it| it.before.head.commit == commit && it.after.head.commit == commit)
        };
        let stale = if checkout.is_some() { STALE } else { STALE_OUTSIDE_GIT };
        let others =
            timeline.conversations.iter().rev().filter(|other| other.id != own && other.has_had_turn());
        for other in
            others.take(LAST_CONVERSATIONS).filter(|other| now.duration_since(other.heard_at) < stale)
        {
            let turns = recap::turns_of(timeline, &comparer.packs, &other.id, other.first_turn).await?;
            let Some((last, is_undone)) = turns.first() else { continue };
            let mut files = recap::files_of(comparer, &turns).await?;
            if let Some(checkout) = checkout.as_ref().filter(|_| !files.is_empty()) {
                let git = Plumbing::new(cx, top, checkout);
                let changed =
                    git.uncommitted(files.iter().map(|(path, _)| path)).await.map_err(TimelineError::from)?;
                files.retain(|(path, _)| changed.contains(path));
            }
            // After a commit, a file that has changed again may hold only someone else's work.
            let touched = touched_after(cx, top, &files, other.heard_at).await.map_err(ToolError::io)?;
            files.retain(|(path, turn)| is_since_commit(turn) || !touched.contains(path));
            if files.is_empty() && (!other.is_in_turn() || *is_undone) {
                continue;
            }
            let is_left =
                |turn: &Turn| is_since_commit(turn) || files.iter().any(|(_, own)| own.number == turn.number);
            let task = turns
                .iter()
                .rfind(|(turn, is_undone)| !is_undone && is_left(turn))
                .map_or(last, |(turn, _)| turn);
            let prompt = timeline.journal.open(&comparer.packs).await?.text(task.number).await?.prompt;
            return Ok(Some(Self {
                client: last.client,
                last_turn: last.number,
                at: last.until,
                is_running: other.is_at_work(now),
                task: if prompt.len() > task.label.len() { prompt } else { task.label.clone() },
                uncommitted_files: files.len(),
            }));
        }
        Ok(None)
    }
}

async fn touched_after(
    cx: &Context,
    top: &RelPath,
    files: &[(RelPath, &Turn)],
    at: Timestamp,
) -> IoResult<BTreeSet<RelPath>> {
    let places = Vec::from_iter(files.iter().map(|(path, _)| top.join(path)));
    let stats = files.iter().zip(inspect_paths(cx, places.iter()).await?);
    let touched =
        stats.filter(|(_, stat)| matches!(stat, Ok(Some(stat)) if stat.stamp.changed_at() > Some(at)));
    Ok(touched.map(|((path, _), _)| path.clone()).collect())
}

impl UndoneFiles {
    /// Of the files that a conversation has changed, those that others' undos have changed after `since`.
    async fn of(
        timeline: &Timeline,
        comparer: &mut Comparer,
        conversation: &str,
        since: Timestamp,
    ) -> Result<Option<Self>, ToolError> {
        let (mut all, mut undos) = (Turns::of(timeline, &comparer.packs), Vec::new());
        while let Some((turn, _)) = all.next().await?.filter(|(turn, _)| turn.at > since) {
            if turn.is_undo_for_other_than(conversation) {
                undos.insert(0, turn);
            }
        }
        let stretches = Vec::from_iter(undos.iter().flat_map(|undo| undo.stretches.iter().cloned()));
        let differences = comparer.differences(&stretches, &Default::default()).await?;
        let changed = BTreeSet::from_iter(differences.into_iter().map(|file| file.path));
        let (mut turns, mut files) = (Vec::new(), BTreeSet::new());
        let taken_back =
            Vec::from_iter(undos.iter().filter_map(|undo| undo.reversal.as_ref()?.turns.clone()));
        if !changed.is_empty() || !taken_back.is_empty() {
            let first =
                timeline.conversations.iter().find(|it| it.id == conversation).map_or(0, |it| it.first_turn);
            let own_turns = recap::turns_of(timeline, &comparer.packs, conversation, first).await?;
            for (turn, is_undone) in
                own_turns.into_iter().filter(|(turn, _)| !turn.is_idle()).take(recap::COMPARED_TURNS)
            {
                let own = comparer.differences(&turn.stretches, &Default::default()).await?;
                files.extend(own.into_iter().map(|file| file.path).filter(|path| changed.contains(path)));
                if is_undone && taken_back.iter().any(|turns| turns.contains(&turn.number)) {
                    turns.insert(0, turn.number);
                }
            }
        }
        let is_redo =
            undos.iter().all(|undo| undo.reversal.as_ref().is_some_and(|reversal| !reversal.can_be_redone));
        Ok((!files.is_empty() || !turns.is_empty()).then(|| Self {
            is_redo,
            turns,
            files: files.into_iter().collect(),
        }))
    }
}
