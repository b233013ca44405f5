//! Reading format 1, in which each record and each list of blobs is an object of its own.

use alloc::{format, string::String, vec::Vec};

use serde::de::DeserializeOwned;

use super::ledger::{Key, Ledger, Placed, Placement, SharedBundle, SharedStash};
use crate::{
    engine::{
        effect::{Place, if_present},
        hash::Hash,
    },
    share::{Result, ShareError, bundle::Bundle},
    stash::Record,
    store::{sealed::RECORD_BYTES, storage::Storage},
};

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
        for record in objects.read_folder::<Record>(storage, "stashes").await? {
            ledger.add_stash(
                Key::of_stash(&record, 0),
                Placed::new(SharedStash::new(&record), Placement::default()),
            );
        }
        let blobs: Vec<_> =
            objects.read_folder::<Vec<_>>(storage, "blobs").await?.into_iter().flatten().collect();
        let rules = objects.read_folder(storage, "rules").await?;
        if !blobs.is_empty() {
            let bundle = Bundle { blobs, rules, named: Vec::new() };
            let shared = SharedBundle::new(&bundle);
            ledger.add_bundle(shared.key(), Placed::new(shared, Placement::default()));
        }
        Ok((objects, ledger))
    }

    async fn read_folder<T: DeserializeOwned>(&mut self, storage: &Storage, folder: &str) -> Result<Vec<T>> {
        let mut wanted = Vec::new();
        for (name, stat) in storage.cx.list(&storage.place(folder)).await.map_err(ShareError::Remote)? {
            if let Some(hash) = name.strip_suffix(b".json").and_then(Hash::from_canonical) {
                let length = (stat.stamp.size as usize).clamp(1, RECORD_BYTES);
                wanted.push((storage.place(folder).child(&name).span(0, length), hash));
            }
        }
        let mut objects = Vec::new();
        for (loaded, (span, _)) in storage.load_each(wanted.clone()).await.into_iter().zip(wanted) {
            // A migration has moved it into the index, which is read after this.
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
