use alloc::string::{String, ToString};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        hash::Hash,
        page::Page,
        task::{Access, Context, Domain},
    },
    evo::{Extent, Index},
    notes,
    tools::{Hints, Listed, Operation, Tool, ToolError, argument},
};

/// Get the hashes of a subject's newest revisions: one, several after a fork, or none for an
/// unknown subject. Call it before evo_add, to know what to build on.
#[derive(Deserialize, JsonSchema)]
pub struct EvoHead {
    /// The subject, exactly.
    pub subject: String,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Tool for EvoHead {
    const NAME: &str = "evo_head";
    const HINTS: Hints = Hints::READS;
    const ACCESS: Access = Access::NONE.reads(Domain::Blobs);
}

impl Operation for EvoHead {
    type Output = Listed<Hash>;

    async fn run(self, cx: &Context) -> Result<Listed<Hash>, ToolError> {
        let after = argument::cursor(&self.cursor, |cursor| Hash::from_canonical(cursor.as_bytes()))?;
        let subject = notes::resolve(cx, self.subject).await?;
        let heads = Index::open(cx, Extent::Recent).await?.heads(&subject);
        let page = Page::new(cx).fill(heads.into_iter().filter(|head| Some(*head) > after));
        Ok(Listed::new(page, Hash::to_string))
    }
}
