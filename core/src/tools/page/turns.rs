//! The project's turns, and what was said and done in one.

use alloc::{string::String, vec::Vec};
use core::num::NonZeroUsize;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{location::typed_path, page_tool};
use crate::{
    engine::{limits::LABEL_CHARACTERS, task::Context},
    project::{Scope, Worktree},
    runs,
    snapshot::tree::{self, Selection},
    store::pack::Packs,
    timeline::{
        Client, Kind, Point, TimelineError, Turn, TurnRange,
        journal::TurnText,
        listing::{Author, ListedStep, ListedTurn},
        present::Present,
    },
    tools::{
        Operation, ToolError, argument,
        timeline::{ListedRun, Narrowing, TimelineList, TimelinePage},
    },
};

/// After its last step, a turn's runs are looked for among so many of others.
const OTHERS_RUNS: usize = 16;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageTurns {
    /// A file or directory, or if there is none now, any part of a path.
    path: String,
    #[schemars(with = "Option<String>")]
    author: Option<Author>,
    limit: Option<NonZeroUsize>,
    cursor: Option<String>,
}

page_tool!(PageTurns, "page_turns", READS);

impl Operation for PageTurns {
    type Output = TimelinePage;

    async fn run(self, cx: &Context) -> Result<TimelinePage, ToolError> {
        let Self { path, author, limit, cursor } = self;
        let (worktree, typed) = (argument::worktree(cx, None).await?, typed_path(cx, &path).await);
        let (path, mut part) = (argument::inner_path(&typed)?, None);
        if !path.is_empty()
            && let Ok(Present { packs, root, .. }) = Present::read(cx, &worktree).await
            && tree::find(&packs, root, &path).await?.is_none()
        {
            part = Some(typed.to_lowercase());
        }
        let list = TimelineList { limit, cursor, part, ..TimelineList::default() };
        let mut page = list.page(cx, &worktree, Selection(Vec::from([path])), author).await?;
        page.overview.turns.iter_mut().for_each(|turn| turn.label = marked_if_cut(&turn.label));
        Ok(page)
    }
}

/// Only so much of a prompt is a label.
fn marked_if_cut(label: &str) -> String {
    [label, if label.chars().count() >= LABEL_CHARACTERS { "…" } else { "" }].concat()
}

/// Enough of a turn to lead to it.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct NamedTurn {
    turn: u64,
    kind: Kind,
    client: Option<Client>,
    #[cfg_attr(test, schemars(with = "String"))]
    at: Timestamp,
    label: String,
}

impl NamedTurn {
    pub fn of(Turn { number, kind, client, at, label, .. }: &Turn) -> Self {
        Self { turn: *number, kind: *kind, client: *client, at: *at, label: marked_if_cut(label) }
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageTurn {
    turn: u64,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Conversation {
    turn: NamedTurn,
    /// `None` if it has changed nothing, or its checkpoints have expired.
    listed: Option<ListedTurn>,
    /// Its commands are among the acts.
    text: TurnText,
    acts: Vec<Act>,
}

/// A tool call that has changed files, or a command.
#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct Act {
    command: String,
    step: Option<ListedStep>,
    run: Option<ListedRun>,
}

page_tool!(PageTurn => Conversation, "page_turn", READS);

impl Operation for PageTurn {
    type Output = Conversation;

    async fn run(self, cx: &Context) -> Result<Conversation, ToolError> {
        let (number, worktree) = (self.turn, argument::worktree(cx, None).await?);
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let timeline = timeline.ok_or(TimelineError::NoCheckpoints)?;
        let lost =
            if number > timeline.last_turn { TimelineError::NoSuchTurn } else { TimelineError::Expired };
        let turn = timeline
            .look_up(&packs, [number].into(), Turn::clone)
            .await?
            .remove(&number)
            .ok_or(lost(number))?;
        let mut text = timeline.journal.open(&packs).await?.text_with_answered(number, turn.answers).await?;
        drop(packs);

        let narrowing = Narrowing { range: Some(TurnRange(number..=number)), ..Narrowing::default() };
        let list = TimelineList { steps: true, narrowing, ..TimelineList::default() };
        let mut listed = list.page(cx, &worktree, Selection::default(), None).await?.overview.turns.pop();
        let steps = listed.as_mut().map(|it| core::mem::take(&mut it.step_list)).unwrap_or_default();
        let runs = if turn.kind == Kind::Agent { runs_of(cx, &worktree, &turn).await? } else { Vec::new() };
        let acts = acts(core::mem::take(&mut text.commands), steps, runs);
        Ok(Conversation { turn: NamedTurn::of(&turn), listed, text, acts })
    }
}

/// Oldest first.
async fn runs_of(cx: &Context, worktree: &Worktree, turn: &Turn) -> Result<Vec<ListedRun>, ToolError> {
    let (scope, mut own) = (Scope::of_directory(cx, &worktree.top.path).await?, Vec::new());
    // While a turn runs, it lasts only until its last step.
    let mut late = 0;
    for file in runs::since(cx, &scope, turn.at).await?.iter().rev() {
        match ListedRun::of(cx, file).await?.filter(|run| run.step.map(Point::turn) == Some(turn.number)) {
            Some(run) => own.push(run),
            None => late += usize::from(file.started_at() > turn.until),
        }
        if late > OTHERS_RUNS {
            break;
        }
    }
    Ok(own)
}

/// A step and a run may each have only the start of a command, and `cairn run` only its end.
fn is_alike(whole: &str, part: &str) -> bool {
    let [whole, part] =
        [whole, part].map(|text| String::from_iter(text.trim_end_matches('…').split_whitespace()));
    !part.is_empty() && whole.contains(&part)
}

fn take<T>(items: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
    Some(items.remove(items.iter().position(is_wanted)?))
}

/// Joins the three records of a turn's tool calls. The commands are in order, and only the others have times.
fn acts(commands: Vec<String>, mut steps: Vec<ListedStep>, mut runs: Vec<ListedRun>) -> Vec<Act> {
    let mut acts = Vec::new();
    for command in commands {
        let run = take(&mut runs, |run| is_alike(&command, &run.command));
        let step = match &run {
            Some(run) => take(&mut steps, |step| Some(step.step) == run.step),
            None => take(&mut steps, |step| is_alike(&command, &step.command)),
        };
        acts.push(Act { command, step, run });
    }
    for step in steps {
        let run = take(&mut runs, |run| run.step == Some(step.step));
        acts.push(Act { command: step.command.clone(), step: Some(step), run });
    }
    acts.extend(runs.into_iter().map(|run| Act { command: run.command.clone(), step: None, run: Some(run) }));
    let timed = acts.into_iter().scan(Timestamp::MIN, |last, act| {
        let own = act.step.as_ref().map(|it| it.exactly_at).or(act.run.as_ref().map(|it| it.started_at));
        *last = own.unwrap_or(*last);
        Some((*last, act))
    });
    let mut timed = Vec::from_iter(timed);
    timed.sort_by_key(|(at, _)| *at);
    timed.into_iter().map(|(_, act)| act).collect()
}
