//! The first format, in which each record and each list of blobs is an object of its own.

use alloc::{format, string::String, vec::Vec};

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};

use super::ledger::{Key, Ledger, Placed, Placement, SharedBundle, SharedStash};
use crate::{
    engine::{
        effect::{Change, Place, if_present},
        hash::Hash,
        json,
    },
    share::{Result, ShareError, bundle::Bundle},
    stash::{Record, records::RECORD_BYTES},
    store::storage::Storage,
};

const STASHES: &str = "stashes";
const BLOBS: &str = "blobs";
const RULES: &str = "rules";
const LISTED_PER_OBJECT: usize = 256;

#[derive(Default)]
pub struct FirstObjects {
    pub sound: Vec<Place>,
    /// Those that are not what their names say.
    pub damaged: Vec<String>,
}

impl FirstObjects {
    /// Call it before listing the packs: what it finds is then sure to be in them.
    pub async fn read(storage: &Storage) -> Result<(Self, Ledger)> {
        let (mut objects, mut ledger) = (Self::default(), Ledger::default());
        for record in objects.read_folder::<Record>(storage, STASHES).await? {
            ledger.add_stash(
                Key::of_stash(&record, 0),
                Placed::new(SharedStash::new(&record), Placement::default()),
            );
        }
        let blobs: Vec<_> =
            objects.read_folder::<Vec<_>>(storage, BLOBS).await?.into_iter().flatten().collect();
        // Rules without blobs are of a push that has yet to write its list.
        if !blobs.is_empty() {
            let bundle =
                Bundle { blobs, rules: objects.read_folder(storage, RULES).await?, named: Vec::new() };
            let shared = SharedBundle::new(&bundle);
            ledger.add_bundle(shared.key(), Placed::new(shared, Placement::default()));
        }
        Ok((objects, ledger))
    }

    async fn read_folder<T: DeserializeOwned>(&mut self, storage: &Storage, folder: &str) -> Result<Vec<T>> {
        let mut wanted = Vec::new();
        for (name, stat) in storage.cx.list(&storage.place(folder)).await.map_err(ShareError::Remote)? {
            if let Some(hash) = name.strip_suffix(b".json").and_then(Hash::from_canonical) {
                wanted.push((
                    place(storage, folder, hash).span(0, RECORD_BYTES.min(stat.stamp.size as usize).max(1)),
                    hash,
                ));
            }
        }
        let mut objects = Vec::new();
        for (loaded, (span, _)) in storage.load_each(wanted.clone()).await.into_iter().zip(wanted) {
            // A vacuum has moved it into the index, which is read after this.
            let Some(bytes) = if_present(loaded).map_err(ShareError::Remote)? else { continue };
            match bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
                Some(object) => {
                    objects.push(object);
                    self.sound.push(span.place);
                }
                None => self.damaged.push(format!("{}", span.place.path)),
            }
        }
        Ok(objects)
    }
}

/// What refers to something comes after it.
pub async fn write(storage: &Storage, ledger: &Ledger) -> Result<()> {
    for bundle in ledger.body.bundles.values() {
        let Bundle { blobs, rules, .. } = bundle.item.bundle()?;
        for rules in &rules {
            put(storage, RULES, rules).await?;
        }
        for batch in blobs.chunks(LISTED_PER_OBJECT) {
            put(storage, BLOBS, &batch).await?;
        }
    }
    for stash in ledger.head.stashes.values() {
        put(storage, STASHES, &stash.item.record()?).await?;
    }
    Ok(())
}

fn place(storage: &Storage, folder: &str, hash: Hash) -> Place {
    storage.place(folder).child(format!("{hash}.json"))
}

async fn put(storage: &Storage, folder: &str, value: &impl Serialize) -> Result<()> {
    let bytes = Bytes::from(json::to_string(value));
    let put = Change::Put { place: place(storage, folder, Hash::of(&bytes)), pieces: Vec::from([bytes]) };
    storage.cx.apply([put]).await.map_err(ShareError::Remote)
}
