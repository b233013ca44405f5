//! The files of a stash, a checkpoint or a run that is to be read, wherever it lies.

use alloc::rc::Rc;

use super::ToolError;
use crate::{
    engine::task::Context,
    kept::{Ignored, Kept, KeptError, Ref},
    share::in_place,
    snapshot::{Snapshot, directory::Located},
    stash::Record,
    store::pack::{AllPacks, Packs},
};

pub struct Named {
    pub kept: Kept,
    pub snapshot: Snapshot,
    remote: Option<AllPacks>,
}

impl Named {
    /// `target` is the directory that it is to be set beside. Call it inside [`Packs::after`].
    pub async fn find(
        cx: &Context,
        argument: &str,
        target: Option<&Located>,
        ignored: Ignored<'_>,
    ) -> Result<Self, ToolError> {
        let reference = Ref::parse(cx, argument);
        match (reference.find(cx, target).await?, reference.on_remote()) {
            (Some(kept), _) => Ok(Self { snapshot: kept.snapshot(cx, ignored).await?, kept, remote: None }),
            (None, Some((remote, stash))) => {
                let (record, packs) = in_place::open(cx, remote, stash).await?;
                Ok(Self { snapshot: record.snapshot(), kept: Rc::new(record).into(), remote: Some(packs) })
            }
            (None, None) => Err(reference.missing().into()),
        }
    }

    pub async fn open(
        cx: &Context,
        argument: &str,
        ignored: Ignored<'_>,
    ) -> Result<(Self, Packs), ToolError> {
        let (named, packs) = Packs::after(cx, Self::find(cx, argument, None, ignored)).await?;
        let packs = named.back(packs);
        Ok((named, packs))
    }

    /// Adds to the store's packs those that hold it.
    pub fn back(&self, packs: Packs) -> Packs {
        self.remote.iter().fold(packs, |packs, remote| packs.backed_by(remote))
    }

    /// As fcheap's replies describe it.
    pub fn as_stash(&self) -> Result<Rc<Record>, KeptError> {
        self.kept.as_stash(&self.snapshot)
    }
}
