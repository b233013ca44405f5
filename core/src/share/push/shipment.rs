//! One round of a push: the packs that it uploads, and what it then adds to the index.

use alloc::{collections::BTreeSet, vec::Vec};

use super::Push;
use crate::{
    engine::{error::Error, hash::Hash, limits::MIB},
    share::{
        Remote, Result, ShareError,
        remote::ledger::{Key, Ledger, Placement},
    },
    store::pack::{HashSet, Packs, Role, Sink, Uploader, Wanted},
};

/// A push that is larger than either looks for the packs of one that was interrupted. That takes a listing of all.
const RESUMED_BYTES: u64 = 16 * MIB as u64;
const RESUMED_PACKS: usize = 64;

pub struct Shipment<'a> {
    pub local: &'a Packs,
    pub remote: &'a Remote,
    pub request: &'a Push,
    pub uploader: Uploader,
    pub ledger: Ledger,
    damaged: &'a BTreeSet<Key>,
    has_seen_strays: bool,
    /// Objects that are on their way, or in a dry run would be.
    handled: HashSet,
    pub estimated_bytes: u64,
}

impl<'a> Shipment<'a> {
    pub async fn begin(
        local: &'a Packs,
        remote: &'a Remote,
        request: &'a Push,
        damaged: &'a BTreeSet<Key>,
    ) -> Result<Self> {
        let mut packs = remote.all_packs().await?;
        packs.retain(|pack| is_usable(remote, damaged, pack.file.name.into()));
        Ok(Self {
            local,
            remote,
            request,
            uploader: Uploader::new(local, remote.storage.clone(), packs),
            ledger: Ledger::default(),
            damaged,
            has_seen_strays: remote.has_unplaced_items() || request.repairs,
            handled: HashSet::default(),
            estimated_bytes: 0,
        })
    }

    pub fn is_dry_run(&self) -> bool {
        self.request.choice.is_dry_run
    }

    /// Whether an item that lies so need not be sent.
    pub fn can_rely_on(&self, placement: &Placement) -> bool {
        if placement.is_unknown() {
            // A migration leaves only what is not whole, but a dry run makes none.
            return self.is_dry_run() && !self.request.repairs;
        }
        placement.packs().all(|pack| is_usable(self.remote, self.damaged, pack))
    }

    pub async fn send(&mut self, objects: &[(Role, Hash)]) -> Result<()> {
        let (mut missing, cx) = (self.missing(objects), &self.local.cx);
        let mut estimate =
            self.local.estimate(&Vec::from_iter(missing.iter().map(|(_, hash)| *hash))).await?;
        let is_large = self.estimated_bytes + estimate.stored_bytes > RESUMED_BYTES
            || self.uploader.sent_packs >= cx.tuning().batch(RESUMED_PACKS);
        if is_large && !core::mem::replace(&mut self.has_seen_strays, true) {
            for pack in self.remote.stray_packs().await? {
                if is_usable(self.remote, self.damaged, pack.file.name.into()) {
                    self.uploader.rely_on(pack);
                }
            }
            missing = self.missing(objects);
            estimate = self.local.estimate(&Vec::from_iter(missing.iter().map(|(_, hash)| *hash))).await?;
        }
        self.estimated_bytes += estimate.stored_bytes;
        if !self.is_dry_run() {
            let wanted = missing.iter().map(|&(role, hash)| Wanted { hash, size: 0, note: (role, hash) });
            let (mut fetched, mut done) = (self.local.stream_unordered(wanted), 0);
            while let Some(((role, hash), object)) = fetched.next().await? {
                let object = object.map_err(|fault| fault.about(hash))?;
                done += object.bytes.len() as u64;
                cx.progress("pushing", done, estimate.plain_bytes);
                self.uploader.copy(role, hash, object).await.map_err(ShareError::Remote)?;
            }
        }
        for (_, hash) in missing {
            self.handled.insert(hash);
        }
        Ok(())
    }

    /// Each once.
    fn missing(&self, objects: &[(Role, Hash)]) -> Vec<(Role, Hash)> {
        let mut seen = HashSet::default();
        let is_missing = |(_, hash): &(Role, Hash)| {
            !self.handled.contains(*hash) && !self.uploader.holds(*hash) && seen.insert(*hash)
        };
        objects.iter().copied().filter(is_missing).collect()
    }

    /// Closes the pack, and says where these objects, which have all been sent, now lie.
    pub async fn place(&mut self, objects: impl IntoIterator<Item = Hash>) -> Result<Placement> {
        if self.is_dry_run() {
            return Ok(Placement::default());
        }
        self.uploader.flush().await.map_err(ShareError::Remote)?;
        let packs = self.uploader.packs_with(objects).map_err(Error::ContentMissing)?;
        Ok(self.ledger.place(&packs, &self.remote.ledger))
    }

    /// Returns the bytes that were sent, or would be.
    pub async fn deliver(mut self) -> Result<u64> {
        if self.is_dry_run() {
            return Ok(self.estimated_bytes);
        }
        self.uploader.finish().await.map_err(ShareError::Remote)?;
        self.remote.publish(self.ledger).await?;
        Ok(self.uploader.sent_bytes)
    }
}

fn is_usable(remote: &Remote, damaged: &BTreeSet<Key>, pack: Key) -> bool {
    !remote.ledger.is_retired(pack) && !damaged.contains(&pack)
}
