//! Giving a remote's space back, beside pushes, pulls and other vacuums.

mod evacuate;
mod items;
mod survey;

use alloc::{collections::BTreeSet, string::String, vec::Vec};

use serde::Serialize;

pub(super) use self::evacuate::evacuate;
use self::{items::Item, survey::Survey};
use super::{
    Depth, ROUNDS, Remote, Result, ShareError,
    remote::ledger::{Fate, Key},
};
use crate::{
    engine::{error::ErrorKind, task::Context},
    store::pack::pack_file,
};

pub struct VacuumRemote {
    pub remote: String,
    /// The person's word that no push is running.
    pub is_idle: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Reclaimed {
    pub stash_count: usize,
    pub freed_bytes: u64,
    /// What pushes that have not finished have uploaded in the last day.
    pub unfinished_bytes: u64,
    /// Whether it was migrated from format 1.
    pub upgraded: bool,
}

pub async fn vacuum(cx: &Context, request: &VacuumRemote) -> Result<Reclaimed> {
    let mut remote = Remote::open_sound(cx, &request.remote, Depth::Whole).await?;
    let mut run = Run { is_idle: request.is_idle, ..Run::default() };
    run.reclaimed.upgraded = remote.upgrade_marker().await?;
    for _ in 0..ROUNDS {
        let retired = remote.ledger.head.retired.clone();
        match run.collect(&mut remote).await {
            Ok(()) => {
                let freed_bytes = run.removed_bytes.saturating_sub(run.copied_bytes);
                return Ok(Reclaimed { freed_bytes, ..run.reclaimed });
            }
            // Another vacuum may have deleted what this one was reading.
            Err(error) if error.kind() == ErrorKind::Damaged => {
                remote = again(&remote).await?;
                if remote.ledger.head.retired == retired {
                    return Err(error);
                }
            }
            Err(error) => return Err(error),
        }
    }
    Err(ShareError::Busy)
}

async fn again(remote: &Remote) -> Result<Remote> {
    let later = remote.reopen(Depth::Whole).await?.existing()?;
    later.require_sound().map(|()| later)
}

#[derive(Default)]
struct Run {
    is_idle: bool,
    reclaimed: Reclaimed,
    copied_bytes: u64,
    removed_bytes: u64,
}

impl Run {
    async fn collect(&mut self, remote: &mut Remote) -> Result<()> {
        // As in `migrate`, but nothing may be left: the records of dropped stashes are to be erased too.
        if remote.has_first_objects() {
            self.copied_bytes += evacuate(remote, &BTreeSet::new()).await?;
            remote.remove_first_objects().await?;
            *remote = again(remote).await?;
        }
        let survey = Survey::take(remote, self.is_idle).await?;
        self.reclaimed.unfinished_bytes = survey.unfinished_bytes;
        self.copied_bytes += evacuate(remote, &survey.doomed).await?;
        let condemned = self.settle(remote).await?;
        if !condemned.is_empty() || !remote.is_compact() {
            remote.rewrite(condemned.iter().copied(), Fate::Deleted).await?;
        }
        self.reclaimed.stash_count = remote.ledger.head.stashes.len();

        let mut removals = Vec::new();
        for pack in remote.list_packs().await?.packs {
            if condemned.contains(&pack.name.into()) || remote.ledger.is_deleted(pack.name.into()) {
                removals.push((pack_file(remote.storage.base, pack.name), pack.size));
            }
        }
        let (places, sizes): (_, Vec<u64>) = removals.into_iter().chain(survey.abandoned).unzip();
        remote.storage.remove(places).await.map_err(ShareError::Remote)?;
        self.removed_bytes += sizes.iter().sum::<u64>();
        Ok(())
    }

    /// Returns the packs that may be deleted: they were condemned before two looks at the index, in which nothing needed
    /// them. The first look finds each push that did not see them condemned. The second shows that the packs where those
    /// pushes lie now had not been condemned by then, so whoever does that will find them in turn.
    async fn settle(&mut self, remote: &mut Remote) -> Result<BTreeSet<Key>> {
        *remote = again(remote).await?;
        let mut quiet_looks = 0;
        for _ in 0..4 * ROUNDS {
            let later = again(remote).await?;
            let has_moved_on = later.has_moved_on_from(remote);
            *remote = later;
            if Item::all(remote).iter().any(|item| item.needs(|pack| remote.ledger.is_retired(pack))) {
                self.copied_bytes += evacuate(remote, &BTreeSet::new()).await?;
                quiet_looks = 0;
                continue;
            }
            quiet_looks = if has_moved_on { 0 } else { quiet_looks + 1 };
            if quiet_looks == 2 {
                let condemned =
                    remote.ledger.head.retired.iter().filter(|(_, fate)| **fate == Fate::Condemned);
                return Ok(condemned.map(|(pack, _)| *pack).collect());
            }
        }
        Err(ShareError::Busy)
    }
}
