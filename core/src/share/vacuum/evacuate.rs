//! Moving what is alive out of the packs that are to go.

use alloc::{collections::BTreeSet, vec::Vec};

use super::items::Item;
use crate::{
    engine::error::Error,
    share::{
        Remote, Result, ShareError,
        remote::ledger::{Fate, Key, Ledger},
    },
    store::pack::{AllPacks, Fault, Sink, Uploader, Wanted},
};

/// Gives a new placement to each item that needs a doomed or condemned pack, or is of format 1, and condemns the doomed
/// packs. Returns the bytes that it uploaded.
pub async fn evacuate(remote: &Remote, doomed: &BTreeSet<Key>) -> Result<u64> {
    let is_going = |pack: Key| doomed.contains(&pack) || remote.ledger.is_retired(pack);
    let (mut items, all) = (Item::all(remote), remote.all_packs().await?);
    items.retain(|item| item.needs(is_going) || item.has_first_format());
    let staying = all.iter().filter(|pack| !is_going(pack.file.name.into())).cloned().collect();
    let (cached, direct) = (
        AllPacks::of_remote(remote.storage.clone(), all.clone()),
        AllPacks::of_remote(remote.storage.uncached(), all),
    );
    let (marks, mut uploader) =
        (Item::mark_all(&items, &cached).await?, Uploader::new(&direct, remote.storage.clone(), staying));

    let missing = Vec::from_iter(marks.live().filter(|hash| !uploader.holds(*hash)));
    let (mut objects, mut done) = (direct.stream_unordered(missing.iter().copied().map(Wanted::from)), 0);
    while let Some((hash, object)) = objects.next().await? {
        done += 1;
        direct.cx.progress("repacking", done, missing.len() as u64);
        match object {
            Ok(object) => uploader.copy(marks.role(hash), hash, object).await.map_err(ShareError::Remote)?,
            Err(Fault::Unreadable(error)) => return Err(ShareError::Remote(error)),
            // The item that lacks it is named below.
            Err(Fault::Missing | Fault::Damaged | Fault::LostOnRemote) => {}
        }
    }
    uploader.finish().await.map_err(ShareError::Remote)?;

    let mut ledger = Ledger::default();
    for item in items {
        let packs = uploader.packs_with(Item::mark_all(&[item], &cached).await?.live());
        let packs = packs.map_err(|lost| item.blame(Error::LostOnRemote(lost).into()))?;
        item.list_at(ledger.place(&packs, &remote.ledger), &cached, &mut ledger).await?;
    }
    for pack in doomed {
        ledger.retire(*pack, Fate::Condemned);
    }
    remote.publish(ledger).await.map(|()| uploader.sent_bytes)
}
