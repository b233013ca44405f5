//! A stash that is to be read, wherever it lies.

use super::ToolError;
use crate::{
    engine::{error::ErrorKind, task::Context},
    share::in_place,
    snapshot::directory::Located,
    stash::Record,
    store::pack::{AllPacks, Packs},
    timeline::stand_in,
};

/// A stash, a checkpoint, a run, or `REMOTE:STASH`.
pub struct Named {
    pub record: Record,
    remote: Option<AllPacks>,
}

impl Named {
    /// `target` is the directory that it is to be set beside. Call it inside [`Packs::after`].
    pub async fn find(cx: &Context, argument: &str, target: Option<&Located>) -> Result<Self, ToolError> {
        // A stash here may have any name, also one with a colon.
        match (stand_in::named_for(cx, argument, target).await, in_place::split(cx, argument)) {
            (Err(error), Some((remote, stash)))
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Invalid) =>
            {
                let (record, packs) = in_place::open(cx, remote, stash).await?;
                Ok(Self { record, remote: Some(packs) })
            }
            (record, _) => Ok(Self { record: record?, remote: None }),
        }
    }

    pub async fn open(cx: &Context, argument: &str) -> Result<(Record, Packs), ToolError> {
        let (named, packs) = Packs::after(cx, Self::find(cx, argument, None)).await?;
        let packs = named.back(packs);
        Ok((named.record, packs))
    }

    /// Adds to the store's packs those that hold it.
    pub fn back(&self, packs: Packs) -> Packs {
        self.remote.iter().fold(packs, |packs, remote| packs.backed_by(remote))
    }
}
