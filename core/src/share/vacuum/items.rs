//! The stashes and bundles that a remote lists, and the objects that they lead to.

use alloc::{boxed::Box, collections::BTreeSet, format, string::String, vec::Vec};

use crate::{
    engine::{error::ErrorKind, hash::Hash},
    evo::Document,
    share::{
        Remote, Result, ShareError,
        bundle::Bundle,
        remote::ledger::{Key, Ledger, Placed, Placement, SharedBundle, SharedStash},
    },
    stash::{Marks, Record},
    store::pack::{Packs, Wanted},
};

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Stash(Key, &'a Placed<SharedStash>),
    Bundle(Key, &'a Placed<SharedBundle>),
}

impl<'a> Item<'a> {
    pub fn all(remote: &'a Remote) -> Vec<Self> {
        let stashes = remote.ledger.head.stashes.iter().map(|(key, stash)| Self::Stash(*key, stash));
        stashes
            .chain(remote.ledger.body.bundles.iter().map(|(key, bundle)| Self::Bundle(*key, bundle)))
            .collect()
    }

    /// Whether it would be lost with these packs, as far as the index tells.
    pub fn needs(self, is_going: impl Fn(Key) -> bool) -> bool {
        match self {
            Self::Stash(_, stash) => stash.placement_without(is_going).is_none(),
            Self::Bundle(_, bundle) => bundle.placement_without(is_going).is_none(),
        }
    }

    /// Whether an object of format 1 lists it. That may hold later labels than the index does.
    pub fn has_first_format(self) -> bool {
        let placements = match self {
            Self::Stash(_, stash) => &stash.placements,
            Self::Bundle(_, bundle) => &bundle.placements,
        };
        placements.iter().any(Placement::is_unknown)
    }

    pub fn blame(self, error: ShareError) -> ShareError {
        let name = match self {
            _ if error.kind() != ErrorKind::Damaged => return error,
            Self::Stash(_, stash) => format!("the stash {}", stash.item.id),
            Self::Bundle(..) => String::from("a blob or a history"),
        };
        ShareError::NotWhole(name, Box::new(error.blaming_remote()))
    }

    /// The stashes are read together, a level of their trees at a time.
    pub async fn mark_all(items: &[Self], packs: &Packs) -> Result<Marks> {
        let marked = Self::mark_together(items, packs).await;
        if marked.as_ref().is_err_and(|error| error.kind() == ErrorKind::Damaged) {
            for item in items {
                Self::mark_together(&[*item], packs).await.map_err(|error| item.blame(error))?;
            }
        }
        marked
    }

    async fn mark_together(items: &[Self], packs: &Packs) -> Result<Marks> {
        let (mut marks, mut records) = (Marks::default(), Vec::<Record>::new());
        for item in items {
            match item {
                Self::Stash(_, stash) => records.push(stash.item.record()?),
                Self::Bundle(_, bundle) => complete(bundle, packs).await?.mark(packs, &mut marks).await?,
            }
        }
        marks.mark_records(packs, &Vec::from_iter(&records)).await?;
        Ok(marks)
    }

    pub async fn list_at(self, placement: Placement, packs: &Packs, ledger: &mut Ledger) -> Result<()> {
        match self {
            Self::Stash(key, stash) => ledger.add_stash(key, Placed::new(stash.item.clone(), placement)),
            Self::Bundle(key, bundle) => {
                let shared = SharedBundle::new(&complete(bundle, packs).await?);
                // If a vacuum is deleting packs, `complete` may miss a tree. Under the same key, a placement without
                // that tree would then pass for one of the whole bundle.
                let key = if is_unplaced(bundle) { shared.key() } else { key };
                ledger.add_bundle(key, Placed::new(shared, placement));
            }
        }
        Ok(())
    }
}

fn is_unplaced(bundle: &Placed<SharedBundle>) -> bool {
    bundle.placements.iter().all(Placement::is_unknown)
}

/// Format 1 does not list what its blobs name, so they are read to find out.
async fn complete(placed: &Placed<SharedBundle>, packs: &Packs) -> Result<Bundle> {
    let mut bundle = placed.item.bundle()?;
    if !is_unplaced(placed) {
        return Ok(bundle);
    }
    let mut unfollowed = Vec::<Hash>::new();
    let mut batches =
        packs.batches_unordered(bundle.blobs.iter().map(|blob| Wanted::from(blob.listed.content)));
    while let Some(batch) = batches.next().await? {
        let documents = batch.whole_contents().into_iter().filter_map(|bytes| Document::parse(&bytes));
        unfollowed.extend(documents.flat_map(|document| document.hashes()));
    }
    let (mut seen, mut marks) =
        (BTreeSet::from_iter(bundle.blobs.iter().map(|blob| blob.listed.name)), Marks::default());
    while let Some(hash) = unfollowed.pop() {
        if seen.insert(hash) && packs.have_all(&[hash]).await? {
            bundle.named.push(hash);
            unfollowed.extend(marks.mark_unknown(packs, hash).await?.iter().flat_map(Document::hashes));
        }
    }
    Ok(bundle)
}
