//! A text's lines in their colours, and a log's digest.

use alloc::{string::String, vec::Vec};
use core::num::NonZero;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{files::Location, page_tool};
use crate::{
    content::{
        Pieces,
        digest::{Digester, numbered_lines},
        text::paint::{Genre, Pen, Stroke},
        view::{Opened, PassedOver},
    },
    engine::{limits::DIGEST_BYTES, path::RelPath, task::Context},
    tools::{
        Operation, ToolError,
        cas::{CasRead, Excerpt, Target, View},
    },
};

const LINES_AT_ONCE: u64 = 200;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PageLines {
    at: Location,
    genre: Genre,
    start_line: u64,
    /// At most [`LINES_AT_ONCE`].
    line_count: u64,
    /// In place of a window. It minds case only if it has a capital.
    grep: Option<String>,
    cursor: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Painted {
    total_lines: Option<u64>,
    lines: Vec<PaintedLine>,
    next_cursor: Option<String>,
    passed_over: PassedOver,
    warning: Option<String>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PaintedLine {
    path: Option<RelPath>,
    n: u64,
    strokes: Vec<Stroke>,
    truncated: bool,
}

page_tool!(PageLines => Painted, "page_lines", READS);

impl Operation for PageLines {
    type Output = Painted;

    async fn run(self, cx: &Context) -> Result<Painted, ToolError> {
        let Self { at, genre, start_line, line_count, grep, cursor } = self;
        let read = match grep {
            None => CasRead {
                start_line: NonZero::new(start_line),
                line_count: NonZero::new(line_count.clamp(1, LINES_AT_ONCE)),
                raw: genre == Genre::Other,
                keeps_colours: true,
                ..CasRead::default()
            },
            // A pattern must not meet colour codes, so matches come without them.
            Some(grep) => CasRead {
                ignore_case: !grep.contains(char::is_uppercase),
                grep: Some(grep),
                max_matches: NonZero::new(LINES_AT_ONCE as usize),
                ..CasRead::default()
            },
        };
        let excerpt = CasRead { cursor, ..read }.read_target(cx, at.target(cx).await?).await?;
        let Excerpt {
            view: View::Lines { total_lines, lines, .. }, next_cursor, passed_over, warning, ..
        } = excerpt
        else {
            return Err(ToolError::invalid("this has no lines"));
        };
        let mut pen = Pen::default();
        let lines = lines.into_iter().map(|line| PaintedLine {
            strokes: pen.paint(&line.text, genre),
            path: line.path,
            n: line.n,
            truncated: line.truncated,
        });
        let warning = if total_lines.is_none() { warning } else { None };
        Ok(Painted { total_lines, lines: lines.collect(), next_cursor, passed_over, warning })
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct PageDigest {
    at: Location,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Digested {
    lines: Vec<(u64, String)>,
    /// The most telling line.
    cause: Option<u64>,
}

page_tool!(PageDigest => Digested, "page_digest", READS);

impl Operation for PageDigest {
    type Output = Digested;

    async fn run(self, cx: &Context) -> Result<Digested, ToolError> {
        let no_text = || ToolError::invalid("only a text has a digest");
        let Target::File(file) = self.at.target(cx).await? else { return Err(no_text()) };
        let Opened::Text(text) = file.open().await? else { return Err(no_text()) };
        let digester = Digester::read(cx, Pieces::of(&text.blob).await?, None).await?;
        let log = digester.finish(DIGEST_BYTES).await.map_err(ToolError::io)?;
        Ok(Digested { cause: log.cause_line, lines: numbered_lines(&log, DIGEST_BYTES) })
    }
}
