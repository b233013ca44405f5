//! The lines that a pattern matches, how many they are, and those around one of them.

use alloc::{format, string::String, vec::Vec};
use core::{cmp::Ordering, num::NonZero};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    lines::{LINES_AT_ONCE, PaintedLine},
    location::Location,
    page_tool,
};
use crate::{
    content::{
        text::{
            Pattern, Style,
            grep::Searcher,
            paint::{Genre, Pen},
        },
        view::PassedOver,
    },
    engine::task::Context,
    tools::{
        Operation, ToolError, argument,
        cas::{CasRead, Excerpt, View},
    },
};

fn ignores_case(typed: &str) -> bool {
    !typed.contains(char::is_uppercase)
}

/// With its spelling. What is no regular expression, such as `total(`, is meant as it stands.
pub fn pattern(typed: &str) -> Result<(String, Pattern), ToolError> {
    let build =
        |text: String| Pattern::new(&text, ignores_case(typed), Style::default()).map(|it| (text, it));
    let built = build(argument::query(typed)?.into()).or_else(|_| build(regex::escape(typed)));
    built.map_err(|error| ToolError::invalid(format!("this cannot be searched for: {error}")))
}

async fn grep(cx: &Context, at: &Location, typed: &str, read: CasRead) -> Result<Excerpt, ToolError> {
    let read = CasRead { grep: Some(pattern(typed)?.0), ignore_case: ignores_case(typed), ..read };
    read.read_target(cx, at.target(cx).await?).await
}

/// In a file, an archive or a directory.
#[derive(Deserialize, JsonSchema)]
pub struct PageMatches {
    at: Location,
    grep: String,
    cursor: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Matches {
    lines: Vec<PaintedLine>,
    next_cursor: Option<String>,
    passed_over: PassedOver,
    warning: Option<String>,
}

page_tool!(PageMatches => Matches, "page_matches", READS);

impl Operation for PageMatches {
    type Output = Matches;

    async fn run(self, cx: &Context) -> Result<Matches, ToolError> {
        let read = CasRead {
            max_matches: NonZero::new(LINES_AT_ONCE as usize),
            cursor: self.cursor,
            ..CasRead::default()
        };
        let Excerpt { view, next_cursor, passed_over, warning, .. } =
            grep(cx, &self.at, &self.grep, read).await?;
        let View::Lines { lines, .. } = view else { return Err(ToolError::invalid("this has no lines")) };
        let (_, pattern) = pattern(&self.grep)?;
        let paint = |line| PaintedLine::new(line, &mut Pen::default(), Genre::Other, Some(&pattern));
        Ok(Matches { lines: lines.into_iter().map(paint).collect(), next_cursor, passed_over, warning })
    }
}

/// It reads all of the text, and so is a call of its own.
#[derive(Deserialize, JsonSchema)]
pub struct PageTally {
    at: Location,
    grep: String,
    /// Of a text. The matches around it are found too.
    line: Option<u64>,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Tally {
    count: u64,
    /// Whether the time ran out before all was searched.
    is_partial: bool,
    /// Of the line among the matches, from 1.
    position: Option<u64>,
    previous: Option<u64>,
    next: Option<u64>,
}

page_tool!(PageTally => Tally, "page_tally", READS);

impl Operation for PageTally {
    type Output = Tally;

    async fn run(self, cx: &Context) -> Result<Tally, ToolError> {
        let Some(line) = self.line else {
            let counted =
                grep(cx, &self.at, &self.grep, CasRead { count: true, ..CasRead::default() }).await?;
            let View::Count { count, .. } = counted.view else {
                return Err(ToolError::invalid("this has no lines"));
            };
            return Ok(Tally { count, is_partial: counted.warning.is_some(), ..Tally::default() });
        };
        let (searcher, mut tally) = (Searcher::new(cx, pattern(&self.grep)?.1), Tally::default());
        let note = |n: u64| {
            tally.count += 1;
            match n.cmp(&line) {
                Ordering::Less => tally.previous = Some(n),
                Ordering::Equal => tally.position = Some(tally.count),
                Ordering::Greater => _ = tally.next.get_or_insert(n),
            }
        };
        searcher.each_line(&self.at.text(cx).await?.blob, note).await?;
        Ok(Tally { is_partial: searcher.stopped_at.get().is_some(), ..tally })
    }
}
