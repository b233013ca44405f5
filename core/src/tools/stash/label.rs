use alloc::{
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::task::{Access, Context, Domain},
    kept::Ignored,
    stash::{StashId, lifecycle},
    tools::{Hints, Named, Operation, Reply, Tool, ToolError, argument},
};

const RELABELS: Access = Access::NONE.changes(Domain::Labels).reads(Domain::NamedStash);

/// Set or clear when a stash expires. An expired stash is hidden until fcheap_sweep deletes it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ttl {
    pub stash_id: String,
    /// A duration from when the stash was made, such as 7d; a date; or "" for never.
    pub ttl: String,
}

#[derive(Debug, Serialize)]
pub struct Expiry {
    pub stash_id: StashId,
    pub expires_at: String,
}

impl Reply for Expiry {}

impl Tool for Ttl {
    const NAME: &str = "fcheap_ttl";
    const HINTS: Hints = Hints::ADDS.idempotent();
    const ACCESS: Access = RELABELS;
}

impl Operation for Ttl {
    type Output = Expiry;

    async fn run(self, cx: &Context) -> Result<Expiry, ToolError> {
        let record = lifecycle::set_ttl(cx, &*argument::stash(cx, &self.stash_id).await?, &self.ttl).await?;
        let expires_at = record.expires_at.map(|at| at.to_string()).unwrap_or_default();
        Ok(Expiry { stash_id: record.id, expires_at })
    }
}

/// Add tags to a stash or remove them. The tag `keep` protects it from sweep and cleanup.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tag {
    pub stash_id: String,
    #[serde(default)]
    pub add: Vec<String>,
    #[serde(default)]
    pub remove: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Tags {
    pub stash_id: StashId,
    pub tags: Vec<String>,
}

impl Reply for Tags {}

impl Tool for Tag {
    const NAME: &str = "fcheap_tag";
    const HINTS: Hints = Hints::ADDS.idempotent();
    const ACCESS: Access = RELABELS;
}

impl Operation for Tag {
    type Output = Tags;

    async fn run(mut self, cx: &Context) -> Result<Tags, ToolError> {
        self.add.retain(|tag| !tag.is_empty());
        let record = if self.add.is_empty() && self.remove.is_empty() {
            let (named, _) = Named::open(cx, &self.stash_id, Ignored::None).await?;
            Rc::unwrap_or_clone(named.as_stash()?)
        } else {
            lifecycle::edit_tags(cx, &*argument::stash(cx, &self.stash_id).await?, self.add, self.remove)
                .await?
        };
        Ok(Tags { stash_id: record.id, tags: record.tags })
    }
}
