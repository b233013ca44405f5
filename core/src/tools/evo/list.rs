use alloc::string::{String, ToString};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        page::Page,
        task::{Access, Context, Domain, Subjects},
    },
    notes::{self, Note},
    project::Scope,
    tools::{Hints, Listed, Operation, Tool, ToolError, argument},
};

/// List the subjects that have a revision history. Use it to find what you or other agents keep.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct EvoList {
    /// List the archived subjects instead of the active ones.
    pub archived: bool,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Tool for EvoList {
    const NAME: &str = "evo_list";
    const HINTS: Hints = Hints::READS;
    const ACCESS: Access = Access::NONE.reads(Domain::Blobs);
}

impl Operation for EvoList {
    type Output = Listed<String>;

    async fn run(self, cx: &Context) -> Result<Listed<String>, ToolError> {
        // A subject may be longer than a page, so the cursor counts. Subjects are only ever added.
        let skipped = argument::cursor(&self.cursor, |cursor| cursor.parse().ok())?.unwrap_or(0);
        let scope = Scope::of_caller(cx).await?;
        let (notes, hidden) = match cx.terms().subjects {
            Subjects::OfProject => (notes::newest_first(cx, &*Scope::of_caller(cx).await?).await?, 0),
            Subjects::OfStore => notes::in_scope(cx, &scope).await?,
        };
        let spelled =
            |note: Note| if cx.terms().subjects == Subjects::OfProject { note.name } else { note.subject };
        let chosen =
            notes.into_iter().enumerate().skip(skipped).filter(|(_, note)| note.is_archived == self.archived);
        let mut next = 0;
        let page = Page::new(cx).fill(chosen.inspect(|(at, _)| next = *at).map(|(_, note)| spelled(note)));
        Ok(Listed { elsewhere: scope.for_person(hidden), ..Listed::new(page, |_| next.to_string()) })
    }
}
