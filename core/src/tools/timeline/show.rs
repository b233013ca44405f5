use alloc::{
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZeroU64;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    list::{Narrowing, selection},
    recap::Recap,
};
use crate::{
    engine::{
        page::Page,
        task::{Access, Context},
        time::whole_seconds,
    },
    snapshot::{
        diff::{Binaries, Cursor, LeftOut, LineCounts, PatchPage},
        tree::Selection,
    },
    store::pack::Packs,
    timeline::{
        Client, Kind, Point, Resolved, Stretch, Timeline, TimelineError, Turn,
        changes::{Comparer, PathChange, by_path},
        describe_protected, has_changed_git,
        journal::TurnText,
        listing::{Detail, Filter, Turns, overview},
    },
    tools::{Hints, Operation, Reply, Tool, ToolError, argument},
};

/// Show one turn: its prompt, its commands, the agent's reply, and its patch. With `recap`, show where
/// the turn's whole conversation stands, to go on with its task.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TimelineShow {
    /// A directory of the project. Default: the first root.
    pub project: Option<String>,
    /// Default: the newest that changed something.
    pub turn: Option<u64>,
    /// Only this step of the turn.
    pub step: Option<NonZeroU64>,
    /// Count each file's lines, and leave out the patch.
    pub stat: bool,
    /// The conversation's task, last reply, changed files, branch, failing run and plan.
    pub recap: bool,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// In place of `turn` and `step`.
    #[serde(skip)]
    pub point: Option<Point>,
    #[serde(skip)]
    pub binaries: Binaries,
    /// Only the changes to these.
    #[serde(skip)]
    pub paths: Vec<String>,
}

/// Several turns, oldest first. With only paths to go by, it is the newest that has changed them.
pub struct ShowTurns {
    pub narrowing: Narrowing,
    /// How each is shown.
    pub each: TimelineShow,
}

#[derive(Debug, Serialize)]
pub struct ShownTurns {
    pub turns: Vec<Shown>,
}

impl Operation for ShowTurns {
    type Output = ShownTurns;

    async fn run(self, cx: &Context) -> Result<ShownTurns, ToolError> {
        let worktree = argument::workplace(cx, None).await?;
        let choice = self.narrowing.resolve(cx, &worktree).await?;
        let filter = Filter {
            most: if choice.is_narrow() { usize::MAX } else { 1 },
            choice,
            paths: selection(cx, &worktree, self.each.paths.clone()).await?,
            part: None,
            below: None,
            lists_steps: false,
            detail: Detail::Files,
        };
        let mut turns = Vec::new();
        for listed in overview(cx, &worktree, &filter).await?.turns.iter().rev() {
            turns.push(TimelineShow { turn: Some(listed.turn), ..self.each.clone() }.run(cx).await?);
        }
        if turns.is_empty() { Err(TimelineError::NoneChosen.into()) } else { Ok(ShownTurns { turns }) }
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Shown {
    Turn(ShownTurn),
    Recap(Recap),
}

#[derive(Debug, Serialize)]
pub struct ShownTurn {
    pub of: Point,
    pub kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<Client>,
    pub at: Timestamp,
    pub label: String,
    #[serde(flatten)]
    pub text: TurnText,
    /// Whether only its text is left.
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub expired: bool,
    #[serde(flatten)]
    pub changes: ShownChanges,
}

#[derive(Debug, Default, Serialize)]
pub struct ShownChanges {
    pub changes: Vec<PathChange>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stat: Option<Vec<LineCounts>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    /// What it has changed outside the checkpoints, which is kept only to be put back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protected: Option<String>,
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub changed_git: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

impl Reply for Shown {}

impl Tool for TimelineShow {
    const NAME: &str = "timeline_show";
    const HINTS: Hints = super::TimelineList::HINTS;
    const ACCESS: Access = super::TimelineStatus::ACCESS;
}

/// Where a page begins. The text comes before the patch.
#[derive(Clone, Copy)]
enum Position {
    Text(usize),
    Patch(Cursor),
}

impl Position {
    fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self::Text).or_else(|| Cursor::parse(text).map(Self::Patch))
    }
}

impl Operation for TimelineShow {
    type Output = Shown;

    async fn run(self, cx: &Context) -> Result<Shown, ToolError> {
        let worktree = argument::workplace(cx, self.project.clone()).await?;
        let (timeline, packs) = Packs::after(cx, worktree.timeline(cx)).await?;
        let (timeline, mut comparer) = (timeline.ok_or(TimelineError::NoCheckpoints)?, Comparer::new(packs));
        let Resolved { point, turn, stretches } = self.resolve(&timeline, &mut comparer).await?;
        if self.recap {
            let conversation = turn.conversation.filter(|_| turn.kind == Kind::Agent);
            let conversation = conversation.ok_or(TimelineError::NoConversation(turn.number))?;
            let recap = Recap::of(&worktree, &timeline, &mut comparer, &conversation, turn.number).await?;
            return Ok(Shown::Recap(
                recap.ok_or(TimelineError::NoConversation(turn.number))?.within(Page::new(cx)),
            ));
        }
        let mut page = PatchPage::reserve(Page::new(cx)).beside(&turn.label);
        let position = argument::cursor(&self.cursor, Position::parse)?.unwrap_or(Position::Text(0));
        let (mut text, mut next) = (TurnText::default(), position);
        if let Position::Text(offset) = position {
            let answers = if offset == 0 { turn.answers } else { None };
            text = timeline
                .journal
                .open(&comparer.packs)
                .await?
                .text_with_answered(turn.number, answers)
                .await?;
            page = page.beside(&text.answers);
            next =
                fit(&mut text, offset, &mut page).map_or(Position::Patch(Cursor::default()), Position::Text);
        }
        let changes = match next {
            Position::Text(offset) => {
                ShownChanges { next_cursor: Some(offset.to_string()), ..ShownChanges::default() }
            }
            Position::Patch(cursor) => {
                let paths = selection(cx, &worktree, self.paths.clone()).await?;
                self.changes(&mut comparer, &stretches, &paths, cursor, page).await?
            }
        };
        Ok(Shown::Turn(ShownTurn {
            of: point,
            kind: turn.kind,
            client: turn.client,
            at: whole_seconds(turn.at),
            label: turn.label,
            text,
            expired: stretches.is_empty(),
            changes,
        }))
    }
}

/// Keeps the part of a turn's text from `offset` on that fits the page. Returns where the rest begins.
fn fit(text: &mut TurnText, offset: usize, page: &mut Page) -> Option<usize> {
    const PIECE_BYTES: usize = 256;
    let (mut start, mut rest) = (0, None);
    for part in [&mut text.prompt].into_iter().chain(&mut text.commands).chain([&mut text.reply]) {
        let from = part.floor_char_boundary(offset.saturating_sub(start));
        let mut until = from;
        while rest.is_none() && until < part.len() {
            let end = part.floor_char_boundary(until + PIECE_BYTES);
            // A line is set off by a mark, which takes room too.
            if page.admits(&format!("{}        ", part[until..end].replace('\n', "\n> "))) {
                until = end;
            } else {
                rest = Some(start + until);
            }
        }
        start += part.len();
        *part = part[from..until].into();
    }
    text.commands.retain(|command| !command.is_empty());
    rest
}

impl TimelineShow {
    async fn resolve(&self, timeline: &Timeline, comparer: &mut Comparer) -> Result<Resolved, ToolError> {
        let point = match (self.point, self.turn, self.step) {
            (Some(point), ..) => point,
            (None, Some(turn), step) => step.map_or(Point::After(turn), |step| Point::Step(turn, step.get())),
            (None, None, Some(_)) => return Err(ToolError::invalid_arguments("`step` needs its `turn`")),
            (None, None, None) => return Ok(self.newest(timeline, comparer).await?),
        };
        match timeline.resolve(&comparer.packs, point.as_change()?).await {
            Err(TimelineError::Expired(number)) => {
                let kept =
                    timeline.look_up(&comparer.packs, [number].into(), Turn::clone).await?.remove(&number);
                Ok(Resolved::whole(kept.ok_or(TimelineError::Expired(number))?))
            }
            resolved => Ok(resolved?.change()?),
        }
    }

    async fn newest(&self, timeline: &Timeline, comparer: &mut Comparer) -> Result<Resolved, TimelineError> {
        let mut turns = Turns::of(timeline, &comparer.packs);
        while let Some((turn, _)) = turns.next().await? {
            let is_wanted = if self.recap {
                turn.kind == Kind::Agent
            } else {
                describe_protected(&turn.stretches).is_some()
                    || has_changed_git(&turn.stretches)
                    || !comparer.differences(&turn.stretches, &Selection::default()).await?.is_empty()
            };
            if is_wanted {
                return Ok(Resolved::whole(turn));
            }
        }
        Err(if self.recap { TimelineError::NothingToRecap } else { TimelineError::NothingToShow })
    }

    /// The files from `from` on, as far as the page has room.
    async fn changes(
        &self,
        comparer: &mut Comparer,
        stretches: &[Stretch],
        paths: &Selection,
        from: Cursor,
        page: Page,
    ) -> Result<ShownChanges, ToolError> {
        let (cx, (mut changes, mut left_out)) =
            (comparer.packs.cx.clone(), comparer.shown_files(stretches).await?);
        changes.files.retain(|file| file.paths().into_iter().any(|path| paths.holds(path)));
        left_out.retain(|file| paths.holds(&file.path));
        left_out = page.share(16).cut(left_out);
        let mut page = page.beside(&left_out);
        let (mut patches, mut stat) = (PatchPage::new(&cx, comparer.sides(), 3, self.binaries), Vec::new());
        let (files, mut shown, mut next) = (changes.files.get(from.index..).unwrap_or_default(), 0, None);
        for (index, file) in (from.index..).zip(files) {
            let offset = if index == from.index { from.offset } else { 0 };
            let rest = if !page.admits(&by_path(core::slice::from_ref(file))) {
                Some(offset)
            } else if self.stat {
                let counts = patches.count(file).await?;
                if page.admits(&counts) || stat.is_empty() {
                    stat.push(counts);
                    None
                } else {
                    Some(0)
                }
            } else {
                patches.add(&mut page, file, offset).await?
            };
            shown += usize::from(rest != Some(offset));
            if let Some(offset) = rest {
                next = Some(Cursor { index, offset });
                break;
            }
        }
        left_out.splice(..0, patches.left_out);
        Ok(ShownChanges {
            changes: by_path(&files[..shown]),
            patch: (!self.stat).then_some(patches.patch.text),
            stat: self.stat.then_some(stat),
            left_out,
            protected: describe_protected(stretches),
            changed_git: has_changed_git(stretches),
            warning: changes.warning(),
            next_cursor: next.map(Cursor::spell),
        })
    }
}
