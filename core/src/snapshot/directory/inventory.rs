//! Listing all that lies at or below a path, up to a limit. No rule of git's counts.

use alloc::vec::Vec;

use super::{Found, by_product, is_git};
use crate::engine::{
    effect::{IoError, IoResult, Kind, Stat, ask, if_present},
    grants::anywhere,
    path::RelPath,
    task::{Context, Window},
};

const BATCH_DIRECTORIES: usize = 32;

/// Its paths start at `/`. A directory comes before its entries.
#[derive(Default)]
pub struct Inventory {
    pub entries: Vec<Found>,
    /// What they weigh together.
    pub weight: u64,
    /// Whether some of it could not be listed, or is cairn's own.
    pub has_gaps: bool,
}

/// What an inventory makes of an entry.
#[derive(Clone, Copy)]
pub enum Count {
    No,
    Weighs(u64),
    /// It is a directory on the way to something that counts.
    OnlyBelow,
}

/// What an inventory passes over below its start, except in a `.git`.
#[derive(Clone, Copy)]
pub enum Omit {
    Nothing,
    /// The directories that are certain to be caches.
    Caches,
    /// All that can be rebuilt, given that git ignores it.
    Rebuildable,
}

impl Omit {
    fn apply(self, listing: &mut Vec<(Vec<u8>, Stat)>) {
        type Test = fn(&[u8]) -> bool;
        let (is_tag, is_cache): (Test, Test) = match self {
            Self::Nothing => return,
            Self::Caches => (|name| name == b"CACHEDIR.TAG", by_product::is_cache),
            Self::Rebuildable => {
                (by_product::is_tag, |name| by_product::is_rebuildable(name, &Kind::Directory))
            }
        };
        // A tag says nothing of a repository that someone has put it in.
        let has = |is_it: Test| listing.iter().any(|(name, _)| is_it(name));
        if has(is_tag) && !has(is_git) {
            listing.clear();
        }
        listing.retain(|(name, stat)| stat.kind != Kind::Directory || !is_cache(name));
    }
}

impl Inventory {
    /// It stops once the weight is over `most`.
    pub async fn take(
        cx: &Context,
        start: &RelPath,
        most: u64,
        omit: Omit,
        mut count: impl FnMut(&RelPath, &Stat) -> Count,
    ) -> IoResult<Self> {
        let (mut inventory, mut unlisted, mut window) = (Self::default(), Vec::new(), Window::new(cx));
        let Some(place) = anywhere(cx, start) else { return Ok(Self { has_gaps: true, ..inventory }) };
        let mut found = match inventory.unless_unreadable(cx.inspect(&place).await)? {
            Some(stat) => Vec::from([Found { path: start.clone(), stat }]),
            None => Vec::new(),
        };
        loop {
            for entry in found.drain(..) {
                let counted = count(&entry.path, &entry.stat);
                if entry.stat.kind == Kind::Directory && !matches!(counted, Count::No) {
                    let place = anywhere(cx, &entry.path);
                    inventory.has_gaps |= place.is_none();
                    unlisted.extend(place.map(|place| (entry.path.clone(), place)));
                }
                if let Count::Weighs(weight) = counted {
                    inventory.weight = inventory.weight.saturating_add(weight);
                    inventory.entries.push(entry);
                }
            }
            let next = || {
                let batch = unlisted.split_off(unlisted.len().saturating_sub(BATCH_DIRECTORIES));
                let (paths, directories): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
                (!paths.is_empty()).then(|| (paths, cx.ask(ask::List { directories })))
            };
            if inventory.weight > most {
                return Ok(inventory);
            }
            let Some((paths, listings)) = window.pull(next).await? else { return Ok(inventory) };
            for (directory, listing) in paths.iter().zip(listings) {
                let mut listing = inventory.unless_unreadable(if_present(listing))?.unwrap_or_default();
                if !directory.names().any(is_git) {
                    omit.apply(&mut listing);
                }
                listing.sort_unstable_by(|a, b| a.0.cmp(&b.0));
                found.extend(
                    listing.into_iter().map(|(name, stat)| Found { path: directory.child(name), stat }),
                );
            }
        }
    }

    fn unless_unreadable<T>(&mut self, outcome: IoResult<Option<T>>) -> IoResult<Option<T>> {
        match outcome {
            Err(IoError::Cancelled) => Err(IoError::Cancelled),
            Err(IoError::WrongKind) => Ok(None),
            Err(_) => {
                self.has_gaps = true;
                Ok(None)
            }
            found => found,
        }
    }
}
