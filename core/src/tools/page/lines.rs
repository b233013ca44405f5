//! A text's lines in their colours, and a log's digest.

use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{location::Location, matches::pattern, page_tool};
use crate::{
    content::{
        Blob, Pieces,
        digest::{Digester, shown_lines},
        text::{
            Line, Lines, Pattern, Style,
            paint::{self, Genre, Pen, Stroke},
        },
        view::Reason,
    },
    engine::{
        limits::{DIGEST_BYTES, WHOLE_LINE_BYTES},
        page::Page,
        path::RelPath,
        task::Context,
    },
    project::Scope,
    runs::{RunId, capture::baseline_of},
    tools::{Operation, ToolError, argument},
};

pub const LINES_AT_ONCE: u64 = 200;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageLines {
    at: Location,
    genre: Genre,
    /// Without it, or if it is past the end, the last lines are given.
    start_line: Option<u64>,
    /// At most [`LINES_AT_ONCE`].
    line_count: u64,
    /// What it matches is marked.
    grep: Option<String>,
    /// Whether long lines are wanted whole.
    is_whole: bool,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Painted {
    total_lines: u64,
    lines: Vec<PaintedLine>,
    /// Why some of the text is missing.
    flaw: Option<Reason>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PaintedLine {
    path: Option<RelPath>,
    n: u64,
    strokes: Vec<Stroke>,
    truncated: bool,
}

impl PaintedLine {
    pub fn new(line: Line, pen: &mut Pen, genre: Genre, pattern: Option<&Pattern>) -> Self {
        let strokes = pattern.into_iter().fold(pen.paint(&line.text, genre), paint::mark);
        Self { path: line.path, n: line.n, strokes, truncated: line.truncated }
    }
}

page_tool!(PageLines => Painted, "page_lines", READS);

impl Operation for PageLines {
    type Output = Painted;

    async fn run(self, cx: &Context) -> Result<Painted, ToolError> {
        let text = self.at.text(cx).await?;
        let (blob, pattern) = (text.blob.measured().await?, self.grep.as_deref().map(pattern).transpose()?);
        let (total_lines, count) = (Lines::count(&blob).await?, self.line_count.clamp(1, LINES_AT_ONCE));
        let given = self.start_line.filter(|start| *start <= total_lines);
        let start = given.unwrap_or(total_lines.saturating_sub(count) + 1).max(1);
        let style = Style { is_raw: self.genre == Genre::Other, keeps_colours: true, ..Style::default() };
        let (mut reader, mut found) = (Lines::new(&blob, style), Vec::new());
        for n in start..(start + count).min(total_lines + 1) {
            let Some(line) = reader.get(n).await? else { break };
            found.push(if self.is_whole && count == 1 { whole(&blob, line).await? } else { line });
        }
        // Of the last lines, it is the end that matters.
        if given.is_none() {
            found = Page::new(cx).cut(found.into_iter().rev());
            found.reverse();
        }
        let mut pen = Pen::default();
        let paint = |line| PaintedLine::new(line, &mut pen, self.genre, pattern.as_ref().map(|it| &it.1));
        Ok(Painted {
            total_lines,
            lines: Page::new(cx).cut(found).into_iter().map(paint).collect(),
            flaw: text.flaw(),
        })
    }
}

async fn whole(blob: &Blob, line: Line) -> Result<Line, ToolError> {
    let Some(offset) = line.offset else { return Ok(line) };
    let bytes = blob.range(offset, WHOLE_LINE_BYTES + 1).await?;
    let length = memchr::memchr(b'\n', &bytes).unwrap_or(bytes.len());
    let text = String::from_utf8_lossy(&bytes[..length]).trim_end_matches('\r').into();
    Ok(Line { text, truncated: length > WHOLE_LINE_BYTES, ..line })
}

#[derive(Deserialize, JsonSchema)]
pub struct PageDigest {
    at: Location,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Digested {
    lines: Vec<(u64, String)>,
    /// The most telling line. A run that has passed has none.
    cause: Option<u64>,
    /// The passing run that it was compared with.
    against: Option<RunId>,
    /// The lines that this one lacks.
    new: Vec<u64>,
}

page_tool!(PageDigest => Digested, "page_digest", READS);

impl Operation for PageDigest {
    type Output = Digested;

    /// A run is digested as `cairn run` does it.
    async fn run(self, cx: &Context) -> Result<Digested, ToolError> {
        let (mut has_passed, mut earlier) = (false, None);
        if let Some(run) = argument::run(cx, &self.at.source).await? {
            has_passed = run.has_passed(cx).await?;
            if !has_passed {
                earlier = baseline_of(cx, &*Scope::of_caller(cx).await?, &run).await.ok().flatten();
            }
        }
        let (against, baseline) = earlier.unzip();
        let digester = Digester::read(cx, Pieces::of(&self.at.text(cx).await?.blob).await?, baseline).await?;
        let mut log = digester.finish(DIGEST_BYTES).await.map_err(ToolError::io)?;
        if has_passed {
            log.calm_down();
        }
        let shown = shown_lines(&log, DIGEST_BYTES);
        let new = Vec::from_iter(shown.iter().filter(|line| line.is_new).map(|line| line.n));
        let lines = shown.iter().map(|line| (line.n, line.text.clone())).collect();
        let cause = log.cause_line.or(new.first().copied()).filter(|_| !has_passed);
        Ok(Digested { cause, against, new, lines })
    }
}
