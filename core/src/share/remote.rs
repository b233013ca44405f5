//! What a remote holds, read and checked.

use alloc::{
    collections::BTreeMap,
    format,
    rc::Rc,
    string::{String, ToString},
    vec::Vec,
};
use core::cmp::Reverse;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{
    Result, ShareError,
    ledger::{Annotated, Listed},
    versions,
};
use crate::{
    engine::{
        effect::{Base, Change, Place, ask},
        hash::Hash,
        json,
        task::Context,
    },
    stash::{Provenance, Record, StashId, notes::Annotation, records::RECORD_BYTES},
};

/// The newest format of a remote that this version reads, and the one that it writes.
const FORMAT: u64 = 1;

const STASHES: &str = "stashes";
const BLOBS: &str = "blobs";
const RULES: &str = "rules";
const READ_AT_ONCE: usize = 64;
const LISTED_PER_OBJECT: usize = 256;

#[derive(Serialize, Deserialize)]
struct Marker {
    format: u64,
}

/// How a tree that a revision names was taken.
#[derive(Serialize, Deserialize)]
pub(super) struct TreeRules {
    pub root: Hash,
    pub rules: Provenance,
}

fn marker() -> Place {
    Place::at(Base::Remote).child("format.json")
}

#[derive(Default)]
pub struct Remote {
    pub exists: bool,
    /// The versions of each stash, united. Newest first.
    pub records: Vec<Rc<Record>>,
    pub(super) blobs: BTreeMap<Hash, Listed>,
    pub(super) annotations: BTreeMap<Hash, Annotation>,
    pub(super) rules: BTreeMap<Hash, Provenance>,
    /// The objects that are not what their names say.
    pub damaged: Vec<String>,
}

impl Remote {
    /// Call it before listing the packs: what it finds is then sure to be in them.
    pub async fn read(cx: &Context) -> Result<Self> {
        let mut remote = Self::default();
        // Listing first tells a missing bucket from a missing marker.
        cx.names(&Place::at(Base::Remote)).await.map_err(ShareError::Remote)?;
        let Some(bytes) = cx.read_file(&marker(), 4096).await.map_err(ShareError::Remote)? else {
            return Ok(remote);
        };
        match serde_json::from_slice(&bytes) {
            Ok(Marker { format: FORMAT }) => remote.exists = true,
            Ok(Marker { format }) if format > FORMAT => return Err(ShareError::NewerFormat(format)),
            _ => return Err(ShareError::DamagedMarker),
        }
        let mut by_id: BTreeMap<StashId, Record> = BTreeMap::new();
        for version in remote.objects::<Record>(cx, STASHES).await? {
            if versions::unite(by_id.entry(version.id.clone()).or_insert_with(|| version.clone()), &version)
                .is_err()
            {
                remote.damaged.push(format!("record of {}", version.id));
            }
        }
        remote.records = by_id.into_values().map(Rc::new).collect();
        remote.records.sort_by_cached_key(|record| Reverse((record.created_at, record.id.clone())));
        for Annotated { listed, annotation } in
            remote.objects::<Vec<_>>(cx, BLOBS).await?.into_iter().flatten()
        {
            remote.blobs.insert(listed.name, listed);
            remote.annotations.extend(annotation.map(|annotation| (listed.name, annotation)));
        }
        for TreeRules { root, rules } in remote.objects(cx, RULES).await? {
            let united = remote.rules.remove(&root).into_iter().fold(rules, Provenance::united);
            remote.rules.insert(root, united);
        }
        Ok(remote)
    }

    pub async fn read_existing(cx: &Context) -> Result<Self> {
        Some(Self::read(cx).await?).filter(|remote| remote.exists).ok_or(ShareError::Empty)
    }

    async fn objects<T: serde::de::DeserializeOwned>(
        &mut self,
        cx: &Context,
        folder: &str,
    ) -> Result<Vec<T>> {
        let folder = Place::at(Base::Remote).child(folder);
        let names = cx.names(&folder).await.map_err(ShareError::Remote)?;
        let hashes = Vec::from_iter(
            names.iter().filter_map(|name| Hash::from_canonical(name.strip_suffix(b".json")?)),
        );
        let mut objects = Vec::new();
        for batch in hashes.chunks(READ_AT_ONCE) {
            let spans =
                batch.iter().map(|hash| folder.child(format!("{hash}.json")).span(0, RECORD_BYTES)).collect();
            for (hash, piece) in batch.iter().zip(cx.ask(ask::Read { spans }).await?) {
                let bytes = piece.map_err(ShareError::Remote)?.bytes;
                match serde_json::from_slice(&bytes).ok().filter(|_| Hash::of(&bytes) == *hash) {
                    Some(object) => objects.push(object),
                    None => self.damaged.push(format!("{}/{hash}.json", folder.path)),
                }
            }
        }
        Ok(objects)
    }

    pub(super) async fn create(&self, cx: &Context) -> Result<()> {
        if self.exists {
            Ok(())
        } else {
            put(cx, marker(), json::to_string(&Marker { format: FORMAT }).into()).await
        }
    }

    pub(super) async fn add_record(cx: &Context, record: &Record) -> Result<()> {
        put_object(cx, STASHES, record).await
    }

    pub(super) async fn add_rules(cx: &Context, rules: &TreeRules) -> Result<()> {
        put_object(cx, RULES, rules).await
    }

    /// A list appears whole, so what an earlier one names comes first.
    pub(super) async fn add_blobs(cx: &Context, blobs: &[Listed]) -> Result<()> {
        for batch in blobs.chunks(LISTED_PER_OBJECT) {
            let revisions =
                || batch.iter().filter(|listed| listed.subject.is_some()).map(|listed| listed.name);
            let mut annotations =
                BTreeMap::from_iter(revisions().zip(Annotation::of_each(cx, revisions()).await?));
            let annotated = |listed: &Listed| Annotated {
                listed: *listed,
                annotation: annotations.remove(&listed.name).flatten(),
            };
            put_object(cx, BLOBS, &Vec::from_iter(batch.iter().map(annotated))).await?;
        }
        Ok(())
    }

    pub(super) fn report_damage(&self, transfer: &mut super::Transfer) {
        let failure = |name: &String| super::Failure {
            what: name.clone(),
            error: ShareError::DamagedObject(name.clone()).to_string(),
        };
        transfer.failed.extend(self.damaged.iter().map(failure));
    }
}

async fn put_object(cx: &Context, folder: &str, value: &impl Serialize) -> Result<()> {
    let bytes = Bytes::from(json::to_string(value));
    put(cx, Place::at(Base::Remote).child(folder).child(format!("{}.json", Hash::of(&bytes))), bytes).await
}

async fn put(cx: &Context, place: Place, bytes: Bytes) -> Result<()> {
    cx.apply([Change::Put { place, pieces: Vec::from([bytes]) }]).await.map_err(ShareError::Remote)
}
