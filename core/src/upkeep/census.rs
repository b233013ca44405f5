//! What a store holds, by kind.

use alloc::vec::Vec;

use serde::Serialize;

use crate::{
    engine::{
        effect::{IoResult, Kind, Place, ask},
        hash::HashFunction,
        path::RelPath,
        task::Context,
    },
    project::{ProjectId, registry},
    snapshot::directory::{FileError, Rules, Walk},
    stash::{Result, StashError, records},
    store::{self, layout},
};

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Share {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Debug, Default, Serialize)]
pub struct Census {
    /// `None` until cairn first writes to the store.
    pub hash: Option<HashFunction>,
    pub blobs: Share,
    pub packs: Share,
    pub records: Share,
    pub caches: Share,
    /// The output of runs that is not in the packs yet.
    pub spooled: Share,
    /// Staging files. Those of no running process go with a vacuum.
    pub leftovers: Share,
    pub blocks_set_aside: u64,
    /// What all the stashes would take if each were a plain copy.
    pub stashed_bytes: u64,
    pub expired_stashes: usize,
}

pub async fn census(cx: &Context) -> Result<Census> {
    let (now, records) = (cx.now().await?, records::of_parts(cx, &registry::parts(cx).await?).await?);
    let mut census = Census {
        hash: store::check(cx).await?,
        stashed_bytes: records.valid.iter().map(|record| record.total_size).fold(0, u64::saturating_add),
        expired_stashes: records.valid.iter().filter(|record| record.is_expired(now)).count(),
        ..Census::default()
    };
    for (name, _) in
        cx.list(&layout::root()).await?.into_iter().filter(|(_, stat)| stat.kind == Kind::Directory)
    {
        census.add_all(cx, layout::root().child(name)).await?;
    }
    Ok(census)
}

/// What all takes that is no loose blob. A file that goes meanwhile, or cannot be seen, counts for nothing.
pub async fn own_bytes(cx: &Context) -> IoResult<u64> {
    let (mut unlisted, mut bytes) = (Vec::from([layout::own(), layout::stage()]), 0);
    while !unlisted.is_empty() {
        let directories = core::mem::take(&mut unlisted);
        let listings = cx.ask(ask::List { directories: directories.clone() }).await?;
        for (directory, listing) in directories.iter().zip(listings) {
            for (name, stat) in listing.unwrap_or_default() {
                match stat.kind {
                    Kind::Directory => unlisted.push(directory.child(name)),
                    _ => bytes += stat.stamp.size,
                }
            }
        }
    }
    Ok(bytes)
}

fn in_store(error: FileError) -> StashError {
    if let FileError::Unreadable(_, cause) = error { cause.into() } else { error.into() }
}

impl Census {
    async fn add_all(&mut self, cx: &Context, top: Place) -> Result<()> {
        let mut walk = Walk::new(cx, top.clone(), &Rules::default());
        while let Some(batch) = walk.next_batch().await.map_err(in_store)? {
            for seen in batch {
                if let Some(stat) = seen.stat().filter(|stat| stat.kind == Kind::File) {
                    self.add(&top.path.join(&seen.path), stat.stamp.size);
                }
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &RelPath, bytes: u64) {
        let share = if path.names().next().is_some_and(layout::is_shard) && !path.name().contains(&b'.') {
            &mut self.blobs
        } else if path.starts_with(&layout::stage().path) {
            &mut self.leftovers
        } else if path.starts_with(&layout::spools().path) {
            &mut self.spooled
        } else if path.starts_with(&layout::cache().path) {
            &mut self.caches
        } else if path.parent().name() == layout::stashes(ProjectId::SHARED).path.name() {
            &mut self.records
        } else if path.name().ends_with(b".pack") {
            &mut self.packs
        } else {
            self.blocks_set_aside += u64::from(path.name().ends_with(b".damaged"));
            return;
        };
        *share = Share { files: share.files + 1, bytes: share.bytes + bytes };
    }
}
