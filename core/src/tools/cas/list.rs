use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    engine::{
        error::Error,
        hash::Hash,
        page::Page,
        task::{Access, Context, Domain},
    },
    project::Scope,
    store::listing::LooseCursor,
    tools::{Hints, Listed, Operation, Tool, ToolError, argument},
};

/// List the hashes of blobs stored by cas_add and evo_add, ascending, a page at a time. Stashed
/// files are listed by fcheap_info.
#[derive(Default, Deserialize, JsonSchema)]
pub struct CasList {
    /// At most this many.
    pub limit: Option<NonZeroUsize>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
}

impl Tool for CasList {
    const NAME: &str = "cas_list";
    const HINTS: Hints = Hints::READS;
    const ACCESS: Access = Access::NONE.reads(Domain::Blobs);
}

impl Operation for CasList {
    type Output = Listed<Hash>;

    async fn run(self, cx: &Context) -> Result<Listed<Hash>, ToolError> {
        const QUOTED_HASH_BYTES: usize = 55;
        let after = argument::cursor(&self.cursor, |cursor| Hash::from_canonical(cursor.as_bytes()))?;
        let limit =
            self.limit.map_or(usize::MAX, NonZeroUsize::get).min(Page::new(cx).room() / QUOTED_HASH_BYTES);
        let scope = Scope::of_caller(cx).await?;
        let (mut listing, mut hashes) = (
            LooseCursor::among(cx, scope.candidates(cx).await?, after).await.map_err(Error::Store)?,
            Vec::new(),
        );
        while hashes.len() <= limit
            && let Some(more) = listing.next().await.map_err(Error::Store)?
        {
            hashes
                .extend(more.into_iter().filter(|(_, claims)| scope.sees_blob(claims)).map(|(hash, _)| hash));
        }
        let more = hashes.len() > limit;
        hashes.truncate(limit);
        Ok(Listed::new((hashes, more), Hash::to_string))
    }
}
