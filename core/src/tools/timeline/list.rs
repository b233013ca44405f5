use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        page::Page,
        task::{Access, Context, Domain},
    },
    project::Worktree,
    snapshot::tree::Selection,
    stash::When,
    store::pack::Packs,
    timeline::{
        TurnRange,
        listing::{self, Author, Choice, Detail, Filter, Overview, overview},
    },
    tools::{Hints, Operation, Reply, Tool, ToolError, argument, declaration::World},
};

/// List the turns that changed the project's files, newest first, by agents and by the person.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineList {
    /// A directory of the project. Default: the first root.
    pub project: Option<String>,
    /// Only the turns that changed this file or directory. A file is followed through renames.
    pub path: Option<String>,
    /// Also list each turn's tool calls.
    pub steps: bool,
    /// Default: 20.
    pub limit: Option<NonZeroUsize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    #[serde(skip)]
    pub detail: Detail,
    #[serde(skip)]
    pub narrowing: Narrowing,
    /// Beside `path`, the turns whose paths have these letters in them.
    #[serde(skip)]
    pub part: Option<String>,
}

/// Which turns a person has asked for.
#[derive(Default)]
pub struct Narrowing {
    pub range: Option<TurnRange>,
    pub since: Option<String>,
    /// Its letters, or one of its turns.
    pub conversation: Option<String>,
}

impl Narrowing {
    pub(super) async fn resolve(self, cx: &Context, worktree: &Worktree) -> Result<Choice, ToolError> {
        let mut choice = Choice { range: self.range, ..Choice::default() };
        if let Some(since) = self.since {
            choice.since = Some(When::cutoff(&since, cx.now().await.map_err(ToolError::io)?)?);
        }
        if let Some(name) = self.conversation {
            let (timeline, packs) = Packs::after(cx, listing::read(cx, worktree)).await?;
            choice.conversation = Some(listing::conversation_named(&timeline, &packs, &name).await?);
        }
        Ok(choice)
    }
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TimelinePage {
    #[serde(flatten)]
    pub overview: Overview,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped_count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(skip)]
    pub is_filtered: bool,
}

impl Reply for TimelinePage {}

impl Tool for TimelineList {
    const NAME: &str = "timeline_list";
    const HINTS: Hints = Hints::READS.reaching(World::Open);
    const ACCESS: Access = Access::NONE.reads(Domain::Files);
}

const DEFAULT_TURNS: usize = 20;

impl Operation for TimelineList {
    type Output = TimelinePage;

    async fn run(self, cx: &Context) -> Result<TimelinePage, ToolError> {
        let worktree = argument::workplace(cx, self.project.clone()).await?;
        let paths = selection(cx, &worktree, Vec::from_iter(self.path.clone())).await?;
        self.page(cx, &worktree, paths, None).await
    }

    fn abridged(self) -> Self {
        Self { detail: Detail::Lines, ..self }
    }
}

impl TimelineList {
    pub(crate) async fn page(
        self,
        cx: &Context,
        worktree: &Worktree,
        paths: Selection,
        author: Option<Author>,
    ) -> Result<TimelinePage, ToolError> {
        let filter = Filter {
            choice: Choice { author, ..self.narrowing.resolve(cx, worktree).await? },
            paths,
            part: self.part,
            below: argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?,
            most: self.limit.map_or(DEFAULT_TURNS, NonZeroUsize::get).min(cx.page_items()),
            lists_steps: self.steps,
            detail: self.detail,
        };
        let (mut overview, page) = (overview(cx, worktree, &filter).await?, Page::new(cx));
        let skipped_count = Some(overview.skipped.len()).filter(|count| *count > 0);
        overview.skipped = page.share(16).cut(overview.skipped);
        for turn in &mut overview.turns {
            for step in &mut turn.step_list {
                step.summary.changes = page.share(64).cut(step.summary.changes.drain(..));
            }
            turn.summary.changes = page.share(8).cut(turn.summary.changes.drain(..));
            turn.step_list = page.share(4).cut(turn.step_list.drain(..));
        }
        let is_cut;
        (overview.turns, is_cut) =
            page.beside(&(&overview.gaps, &overview.skipped, &overview.first)).fill(overview.turns);
        let next_cursor =
            overview.turns.last().filter(|_| is_cut || overview.has_more).map(|last| last.turn.to_string());
        Ok(TimelinePage {
            overview,
            skipped_count,
            next_cursor,
            is_filtered: !filter.paths.is_everything() || filter.choice.is_narrow(),
        })
    }
}

pub(super) async fn selection(
    cx: &Context,
    worktree: &Worktree,
    paths: Vec<String>,
) -> Result<Selection, ToolError> {
    let mut selection = Selection::default();
    for path in argument::few(paths)? {
        selection.0.push(worktree.inner_path(cx, &path).await?);
    }
    Ok(selection)
}
