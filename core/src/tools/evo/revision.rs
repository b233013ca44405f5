use alloc::{string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    engine::{error::Error, hash::Reference, task::Context},
    evo::{self, KeyOrder, Revision},
    kept::complete_hash,
    tools::{Hints, Operation, Reply, Tool, ToolError},
};

/// Read one revision: its subject, its parents, and the hash of its snapshot, which cas_get or
/// cas_read then shows.
#[derive(Deserialize, JsonSchema)]
pub struct EvoRevision {
    /// The revision's hash.
    pub hash: String,
}

#[derive(Debug, Serialize)]
pub struct Shown {
    pub subject: String,
    pub parents: Vec<Reference>,
    pub snapshot: Reference,
    pub generation: u64,
    #[serde(skip_serializing_if = "core::ops::Not::not")]
    pub archived: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Value>,
}

impl Reply for Shown {}

impl Tool for EvoRevision {
    const NAME: &str = "evo_revision";
    const HINTS: Hints = Hints::READS;
}

impl Operation for EvoRevision {
    type Output = Shown;

    async fn run(self, cx: &Context) -> Result<Shown, ToolError> {
        let Revision { subject, parents, snapshot, generation, archived, lock } =
            evo::read_revision(cx, &complete_hash(cx, &self.hash).await?).await?;
        let lock = lock.map(|lock| lock.to_json(KeyOrder::Shown)).transpose();
        let lock = lock.map_err(|cause| Error::RevisionUnreadable(self.hash, cause.into()))?;
        Ok(Shown { subject, parents, snapshot, generation, archived, lock })
    }
}
