//! The syntax colours of some lines. The page asks once it has drawn them, so no view waits for a grammar.

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{location::Location, page_tool};
use crate::{
    content::text::{
        Lines, Style,
        syntax::{Language, Span},
    },
    engine::task::Context,
    tools::{Operation, ToolError},
};

/// So many lines before a wanted one are read, since it may lie in a long comment or string.
const LEAD_LINES: u64 = 500;
const MOST_LINES: usize = 10_000;

#[derive(Deserialize, JsonSchema)]
pub struct PageSyntax {
    at: Location,
    /// The file's, which says what its language is.
    name: String,
    lines: BTreeSet<u64>,
}

#[derive(Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Coloured {
    lines: Vec<(u64, Vec<Span>)>,
}

page_tool!(PageSyntax => Coloured, "page_syntax", READS);

impl Operation for PageSyntax {
    type Output = Coloured;

    async fn run(self, cx: &Context) -> Result<Coloured, ToolError> {
        let blob = self.at.text(cx).await?.blob.measured().await?;
        let mut reader = Lines::new(&blob, Style { is_raw: true, ..Style::default() });
        let first = reader.get(1).await?.unwrap_or_default().text;
        let name = String::from(self.name.rsplit('/').next().unwrap_or_default());
        let finding = cx.compute(move || Language::of(&name, &first));
        let Some(language) = finding.await.map_err(ToolError::io)? else { return Ok(Coloured::default()) };
        let (wanted, mut coloured, mut room) =
            (Vec::from_iter(self.lines.iter().copied()), Coloured::default(), MOST_LINES);
        for near in wanted.chunk_by(|a, b| b - a <= LEAD_LINES) {
            let (start, mut texts) = (near[0].saturating_sub(LEAD_LINES).max(1), Vec::new());
            for n in (start..=near[near.len() - 1]).take(room) {
                texts.extend(reader.get(n).await?.map(|line| line.text));
            }
            room -= texts.len();
            // Within a file, a line that is not indented and follows a blank one most likely begins something.
            let is_start = |pair: &[String]| pair[0].is_empty() && pair[1].starts_with(char::is_alphabetic);
            let lead = texts.windows(2).take(if start > 1 { (near[0] - start) as usize } else { 0 });
            let skipped = { lead }.position(is_start).unwrap_or(0);
            let spans = cx.compute(move || language.spans(&texts[skipped..])).await.map_err(ToolError::io)?;
            coloured
                .lines
                .extend((start + skipped as u64..).zip(spans).filter(|(n, _)| self.lines.contains(n)));
        }
        Ok(coloured)
    }
}
