//! What a store holds, by kind.

use serde::Serialize;

use crate::{
    engine::{effect::Kind, hash::HashFunction, path::RelPath, task::Context},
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
    let (now, records) = (cx.now().await?, records::all(cx).await?);
    let mut census = Census {
        hash: store::check(cx).await?,
        stashed_bytes: records.valid.iter().map(|record| record.total_size).fold(0, u64::saturating_add),
        expired_stashes: records.valid.iter().filter(|record| record.is_expired(now)).count(),
        ..Census::default()
    };
    for (name, _) in
        cx.list(&layout::root()).await?.into_iter().filter(|(_, stat)| stat.kind == Kind::Directory)
    {
        let top = layout::root().child(&name);
        let mut walk = Walk::new(cx, top.clone(), &Rules::default());
        while let Some(batch) = walk.next_batch().await.map_err(in_store)? {
            for seen in batch {
                if let Some(stat) = seen.stat().filter(|stat| stat.kind == Kind::File) {
                    census.add(&top.path.join(&seen.path), stat.stamp.size);
                }
            }
        }
    }
    Ok(census)
}

fn in_store(error: FileError) -> StashError {
    if let FileError::Unreadable(_, cause) = error { cause.into() } else { error.into() }
}

impl Census {
    fn add(&mut self, path: &RelPath, bytes: u64) {
        let share = if path.names().next().is_some_and(layout::is_shard) {
            &mut self.blobs
        } else if path.starts_with(&layout::stage().path) {
            &mut self.leftovers
        } else if path.starts_with(&layout::spools().path) {
            &mut self.spooled
        } else if path.starts_with(&layout::cache().path) {
            &mut self.caches
        } else if path.starts_with(&layout::stashes().path) {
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
