//! A remote's packs: those that its index lists, and those that lie there without that.

use alloc::{format, rc::Rc, vec::Vec};

use super::{
    Remote,
    ledger::{PackRef, Placed, SharedStash},
};
use crate::{
    engine::{
        effect::{IoError, Place, if_present},
        error::Error,
        hash::Hash,
    },
    share::{Result, ShareError},
    store::pack::{AllPacks, Pack, PackFile, pack_directory, pack_file, read_indexes},
};

/// A directory remote gives this ending to a file that is still being written.
pub const PARTIAL_SUFFIX: &str = ".partial";

/// Each with its size, and when it was written by the remote's own clock.
#[derive(Default)]
pub struct Stored {
    pub packs: Vec<PackFile>,
    pub partial: Vec<(Place, u64, i64)>,
}

impl Remote {
    pub async fn list_stored(&self, directory: &Place) -> Result<Stored> {
        let mut stored = Stored::default();
        for (name, stat) in self.storage.cx.list(directory).await.map_err(ShareError::Remote)? {
            let (size, modified) = (self.storage.plain_size(stat.stamp.size), stat.stamp.modified);
            match name.strip_suffix(b".pack").and_then(Hash::from_canonical) {
                Some(name) => stored.packs.push(PackFile { name, size, modified }),
                None if name.ends_with(PARTIAL_SUFFIX.as_bytes()) => {
                    stored.partial.push((directory.child(name), size, modified))
                }
                None => {}
            }
        }
        Ok(stored)
    }

    pub async fn list_packs(&self) -> Result<Stored> {
        self.list_stored(&pack_directory(self.storage.base)).await
    }

    pub fn is_stray(&self, pack: Hash) -> bool {
        !self.ledger.body.packs.contains_key(&pack) && !self.ledger.is_deleted(pack.into())
    }

    /// The packs of format 1, and of pushes that have not finished. One whose index is damaged is left out.
    pub async fn stray_packs(&self) -> Result<Vec<Rc<Pack>>> {
        let (mut files, mut packs) = (self.list_packs().await?.packs, Vec::new());
        files.retain(|file| self.is_stray(file.name));
        let unreadable = read_indexes(&self.storage, &files, |pack| packs.push(Rc::new(pack))).await?;
        match unreadable.values().flatten().find(|error| **error != IoError::NotFound) {
            Some(error) => Err(ShareError::Remote(error.clone())),
            None => Ok(packs),
        }
    }

    /// Every pack that something listed may lie in.
    pub async fn all_packs(&self) -> Result<Vec<Rc<Pack>>> {
        let mut packs = if self.has_unplaced_items() { self.stray_packs().await? } else { Vec::new() };
        for (name, index) in &self.ledger.body.packs {
            let wrong = || ShareError::DamagedIndex(format!("it is wrong about the pack {name}"));
            packs.push(Pack::decode(self.storage.base, *name, index).ok_or_else(wrong)?.into());
        }
        Ok(packs)
    }

    /// Only the packs that one stash needs. One of format 1 does not name them, and gets all.
    pub async fn packs_of(&self, stash: &Placed<SharedStash>) -> Result<AllPacks> {
        let preferred = stash.placement_without(|pack| self.ledger.is_retired(pack));
        for placement in preferred.into_iter().chain(&stash.placements) {
            let packs = if placement.is_unknown() {
                Some(self.all_packs().await?)
            } else {
                self.load_indexes(&placement.0).await?
            };
            if let Some(packs) = packs {
                return Ok(AllPacks::of_remote(self.storage.clone(), packs));
            }
        }
        Err(Error::LostOnRemote(stash.item.record()?.root).into())
    }

    /// `None` if one is damaged or gone.
    async fn load_indexes(&self, packs: &[PackRef]) -> Result<Option<Vec<Rc<Pack>>>> {
        let base = self.storage.base;
        let index_of = |pack: &PackRef| {
            (pack_file(base, pack.name).span(pack.index_offset, pack.index_length as usize), pack.name)
        };
        let mut loaded = Vec::new();
        for (pack, index) in
            packs.iter().zip(self.storage.load_each(packs.iter().map(index_of).collect()).await)
        {
            let index = if_present(index).map_err(ShareError::Remote)?.flatten();
            loaded.push(index.and_then(|index| Pack::decode(base, pack.name, &index)).map(Rc::new));
        }
        Ok(loaded.into_iter().collect())
    }
}
