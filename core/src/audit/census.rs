//! What a store holds, by kind.

use serde::Serialize;

use crate::{
    effect::Kind,
    files::{self, FileError, Rules, Want},
    hash::HashFunction,
    stash::{Result, records},
    store::{self, layout},
    task::Context,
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
        let found = match files::walk(cx, &top, &Rules::default(), |_| Want::Always).await {
            Err(FileError::Unreadable(_, error)) => return Err(error.into()),
            walked => walked?.found,
        };
        for file in found.iter().filter(|file| file.stat.kind == Kind::File) {
            let path = top.path.join(&file.path);
            let share = match () {
                () if layout::is_shard(&name) => &mut census.blobs,
                () if top == layout::stage() => &mut census.leftovers,
                () if path.starts_with(&layout::cache().path) => &mut census.caches,
                () if path.starts_with(&layout::stashes().path) => &mut census.records,
                () if path.name().ends_with(b".pack") => &mut census.packs,
                () => {
                    census.blocks_set_aside += u64::from(path.name().ends_with(b".damaged"));
                    continue;
                }
            };
            *share = Share { files: share.files + 1, bytes: share.bytes + file.stat.stamp.size };
        }
    }
    Ok(census)
}
