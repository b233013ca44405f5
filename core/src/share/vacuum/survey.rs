//! Choosing the packs that are to go.

use alloc::{collections::BTreeSet, rc::Rc, vec::Vec};
use core::cmp::Reverse;

use super::items::Item;
use crate::{
    engine::effect::{Change, IoError, Place},
    share::{Remote, Result, ShareError, remote::ledger::Key},
    stash::Marks,
    store::pack::{AllPacks, HashSet, Pack},
};

/// How long a push is given to finish. A vacuum that does not wait costs it only time.
const GRACE_NANOSECONDS: i64 = 24 * 3600 * 1_000_000_000;

/// A pack is rewritten if more than one in so many of its objects are in larger packs too.
const TOLERATED_COPIES: usize = 16;

#[derive(Default)]
pub struct Survey {
    pub doomed: BTreeSet<Key>,
    /// Files whose writers died, each with its size.
    pub abandoned: Vec<(Place, u64)>,
    pub unfinished_bytes: u64,
}

impl Survey {
    pub async fn take(remote: &Remote, is_idle: bool) -> Result<Self> {
        let (mut survey, now) = (Self::default(), clock(remote).await?);
        let is_young = |modified: i64| !is_idle && modified.saturating_add(GRACE_NANOSECONDS) > now;
        let (stored, mut packs) = (remote.list_packs().await?, remote.all_packs().await?);
        let marks =
            Item::mark_all(&Item::all(remote), &AllPacks::of_remote(remote.storage.clone(), packs.clone()))
                .await?;

        let mut young = BTreeSet::new();
        for stray in stored.packs.iter().filter(|pack| remote.is_stray(pack.name)) {
            if is_young(stray.modified) {
                young.insert(stray.name);
                survey.unfinished_bytes += stray.size;
            } else {
                survey.doomed.insert(stray.name.into());
            }
        }
        packs.retain(|pack| {
            !young.contains(&pack.file.name) && !remote.ledger.is_retired(pack.file.name.into())
        });
        survey.judge(packs, &marks);

        for (place, size, modified) in
            stored.partial.into_iter().chain(remote.list_stored(&remote.index_directory()).await?.partial)
        {
            if is_young(modified) {
                survey.unfinished_bytes += size;
            } else {
                survey.abandoned.push((place, size));
            }
        }
        Ok(survey)
    }

    /// A pack with anything dead in it goes, since that may be a secret.
    fn judge(&mut self, mut packs: Vec<Rc<Pack>>, marks: &Marks) {
        packs.sort_by_key(|pack| Reverse((pack.index.objects.len(), pack.file.name)));
        let mut kept = HashSet::default();
        for pack in packs {
            let objects = &pack.index.objects;
            let copies = objects.iter().filter(|hash| kept.contains(**hash)).count();
            if objects.iter().all(|hash| marks.is_live(*hash)) && copies * TOLERATED_COPIES <= objects.len() {
                self.doomed.remove(&pack.file.name.into());
                objects.iter().for_each(|hash| _ = kept.insert(*hash));
            } else {
                self.doomed.insert(pack.file.name.into());
            }
        }
    }
}

/// The time by the remote's own clock, which stamped all that it is compared with.
async fn clock(remote: &Remote) -> Result<i64> {
    let (cx, place) = (&remote.storage.cx, remote.storage.place("clock"));
    cx.apply([Change::Put { place: place.clone(), pieces: Vec::new() }]).await.map_err(ShareError::Remote)?;
    let stat = cx.inspect(&place).await.and_then(|stat| stat.ok_or(IoError::NotFound));
    Ok(stat.map_err(ShareError::Remote)?.stamp.modified)
}
