//! Pushing stashes.

use alloc::{collections::BTreeSet, vec::Vec};

use super::Shipment;
use crate::{
    engine::{effect::Kind, hash::Hash},
    share::{
        Result, ShareError, Transfer,
        remote::ledger::{Key, Placed, SharedStash},
        versions,
    },
    snapshot::tree::Selection,
    stash::{Record, scan},
    store::pack::{Fault, Packs, Role, recipe::CHUNK_MAX_BYTES},
};

enum Outcome {
    New,
    Relabelled,
    Unchanged,
}

impl Shipment<'_> {
    /// Each with whether it was named. Only then is one sent that was dropped on the remote.
    pub(super) async fn add_stashes(
        &mut self,
        chosen: &[(&Record, bool)],
        transfer: &mut Transfer,
    ) -> Result<()> {
        let there = &self.remote.ledger;
        let ids = BTreeSet::from_iter(there.head.stashes.values().map(|stash| &stash.item.id));
        for &(record, is_named) in chosen {
            let (key, was_dropped) = there.key_for(record);
            let outcome = match there.head.stashes.get(&key) {
                None if ids.contains(&record.id) => Err(ShareError::OtherContent),
                None if was_dropped && !is_named => {
                    transfer.dropped_there.push(record.id.clone());
                    continue;
                }
                None if record.ignored.as_ref().is_some_and(|ignored| !ignored.is_empty()) => {
                    Err(ShareError::HoldsIgnored)
                }
                None if record.may_hold_ignored() && !is_named => Err(ShareError::MayHoldIgnored),
                known => self.add_stash(record, key, known).await,
            };
            match transfer.tolerate(&record.id, outcome)? {
                Some(Outcome::New) => transfer.stashes.push(record.id.clone()),
                Some(Outcome::Relabelled) => transfer.relabelled.push(record.id.clone()),
                Some(Outcome::Unchanged) | None => {}
            }
        }
        Ok(())
    }

    async fn add_stash(
        &mut self,
        record: &Record,
        key: Key,
        known: Option<&Placed<SharedStash>>,
    ) -> Result<Outcome> {
        if record.is_undo() {
            return Err(ShareError::Undo);
        }
        let (version, outcome) = match known {
            Some(known) => {
                let mut united = known.item.record()?;
                let has_changed = versions::unite(&mut united, record)?;
                (united, if has_changed { Outcome::Relabelled } else { Outcome::Unchanged })
            }
            None => (versions::shared(record), Outcome::New),
        };
        let reliable = known
            .into_iter()
            .flat_map(|known| &known.placements)
            .find(|placement| self.can_rely_on(placement));
        let placement = match reliable.filter(|_| self.uploader.holds(record.root)) {
            Some(_) if matches!(outcome, Outcome::Unchanged) => return Ok(outcome),
            Some(placement) => placement.clone(),
            None => {
                let objects = objects_of(self.local, record).await?;
                let is_news = known.is_none() || !objects.iter().all(|(_, hash)| self.uploader.holds(*hash));
                if is_news
                    && !self.request.allows_secrets
                    && scan::stash_holds_secret(self.local, record).await?
                {
                    return Err(ShareError::Secrets);
                }
                self.send(&objects).await?;
                self.place(objects.into_iter().map(|(_, hash)| hash)).await?
            }
        };
        self.ledger.add_stash(key, Placed::new(SharedStash::new(&version), placement));
        Ok(outcome)
    }
}

async fn objects_of(packs: &Packs, record: &Record) -> Result<Vec<(Role, Hash)>> {
    let mut cursor = record.cursor(packs, Selection::default());
    let (mut objects, mut large) = (Vec::from([(Role::Structure, record.root)]), Vec::from([record.root]));
    while let Some(entry) = cursor.next().await? {
        let node = entry.node;
        if !matches!(node.kind, Kind::File | Kind::Directory) {
            continue;
        }
        let is_large = node.size > CHUNK_MAX_BYTES as u64;
        objects
            .push((if is_large || node.is_directory() { Role::Structure } else { Role::Content }, node.hash));
        if is_large {
            large.push(node.hash);
        }
    }
    let mut failure = Ok(());
    let visit = |owner, part: core::result::Result<_, Fault>| match part {
        Ok(object) => objects.push(object),
        Err(fault) => failure = Err(fault.about(owner)),
    };
    packs.parts(large, visit).await?;
    Ok(failure.map(|()| objects)?)
}
