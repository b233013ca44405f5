use alloc::{format, string::String, vec::Vec};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::drop::DROPS;
use crate::{
    engine::{
        page::Page,
        task::{Access, Authority, Context, Domain},
    },
    project::{Scope, registry},
    stash::{StashId, records},
    store,
    tools::{Hints, Operation, Reply, Tool, ToolError},
    upkeep::{census::own_bytes, vacuum::vacuum},
};

/// Give disk space back, and erase every trace of what was dropped. It deletes no stash.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vacuum {}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Vacuumed {
    pub on_disk: usize,
    pub orphaned_rows: usize,
    pub orphans: Vec<StashId>,
    pub freed_bytes: u64,
    /// Why dropped content may still be on the disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Reply for Vacuumed {}

impl Tool for Vacuum {
    const NAME: &str = "fcheap_vacuum";
    const HINTS: Hints = Hints::ADDS.idempotent();
    const ACCESS: Access = DROPS.changes(Domain::Blobs).changes(Domain::Index);
}

impl Operation for Vacuum {
    type Output = Vacuumed;

    async fn run(self, cx: &Context) -> Result<Vacuumed, ToolError> {
        if store::check(cx).await?.is_none() {
            return Ok(Vacuumed::default());
        }
        let scope = Scope::of_caller(cx).await?;
        // A client changes nothing of another project's.
        let parts = match cx.terms().authority {
            Authority::Person => registry::parts(cx).await?,
            Authority::Client => scope.parts.clone(),
        };
        let before = own_bytes(cx).await.map_err(ToolError::io)?;
        let stop = vacuum(cx, &parts).await?;
        let freed_bytes = before.saturating_sub(own_bytes(cx).await.map_err(ToolError::io)?);
        let warning = stop.map(|why| match freed_bytes {
            0 => format!("no space was freed, because {why}"),
            _ => format!("only some space was freed, because {why}"),
        });
        let records = records::of_parts(cx, &parts).await?;
        let orphans = Page::new(cx).beside(&warning).cut(records.damaged.iter().cloned());
        Ok(Vacuumed {
            on_disk: records.valid.len(),
            orphaned_rows: records.damaged.len(),
            orphans,
            freed_bytes,
            warning,
        })
    }
}
