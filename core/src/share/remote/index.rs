//! Reading a remote's index, and adding to it.
//!
//! Each write is a new segment, which takes in those that are at most twice as large. So there are few, and a client with
//! a warm cache fetches little more than what has changed.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};
use core::cmp::Reverse;

use super::{
    Depth,
    ledger::{Body, Head, Ledger},
    segment::{self, Encoded, Front, Lineage, Segment, SegmentName, decompress},
};
use crate::{
    engine::{
        effect::{IoError, IoResult, ask, if_present, only},
        hash::Hash,
        task::Pending,
    },
    share::{Result, ShareError},
    store::storage::Storage,
};

pub struct Listing(Pending<Vec<IoResult<Vec<Vec<u8>>>>>);

impl Listing {
    pub fn request(storage: &Storage) -> Self {
        Self(storage.cx.ask(ask::Names { directories: Vec::from([segment::directory(storage)]) }))
    }

    /// In ascending order.
    pub async fn names(self) -> Result<Vec<SegmentName>> {
        let names = if_present(only(self.0.await?)).map_err(ShareError::Remote)?.unwrap_or_default();
        Ok(BTreeSet::from_iter(names.iter().filter_map(|name| SegmentName::parse(name)))
            .into_iter()
            .collect())
    }
}

#[derive(Default)]
pub struct Index {
    /// In ascending order.
    pub segments: Vec<Segment>,
    damaged: Vec<SegmentName>,
    /// Those that other segments follow, or that this store has seen, and no segment has.
    lost_writes: BTreeSet<u64>,
}

impl Index {
    /// With a ledger for each segment. `None` if one has been merged away since it was listed.
    pub async fn read(
        storage: &Storage,
        names: &[SegmentName],
        depth: Depth,
    ) -> Result<Option<(Self, Vec<Ledger>)>> {
        match Self::load(storage, names, depth).await {
            Err(IoError::NotFound) => Ok(None),
            loaded => loaded.map(Some).map_err(ShareError::Remote),
        }
    }

    async fn load(storage: &Storage, names: &[SegmentName], depth: Depth) -> IoResult<(Self, Vec<Ledger>)> {
        let (cx, mut index, mut decoding) = (&storage.cx, Self::default(), Vec::new());
        for head in storage
            .load_each(names.iter().map(|name| (name.head_span(storage), name.head_hash)).collect())
            .await
        {
            let head = head?.unwrap_or_default();
            decoding.push(cx.compute(move || decompress::<(Front, Head)>(&head)));
        }
        let mut ledgers = Vec::new();
        for (name, decoded) in names.iter().copied().zip(decoding) {
            match decoded.await? {
                Some((front, head)) => {
                    index.segments.push(Segment { name, front });
                    ledgers.push(Ledger { head, body: Body::default() });
                }
                None => index.damaged.push(name),
            }
        }
        if depth == Depth::Whole {
            let body = |segment: &Segment| (segment.body_span(storage), segment.front.body_hash);
            let bodies = storage.load_each(index.segments.iter().map(body).collect()).await;
            for ((segment, ledger), body) in index.segments.iter().zip(&mut ledgers).zip(bodies) {
                let body = body?.unwrap_or_default();
                match cx.compute(move || decompress::<Body>(&body)).await? {
                    Some(body) => ledger.body = body,
                    None => index.damaged.push(segment.name),
                }
            }
        }
        Ok((index, ledgers))
    }

    /// `seen` is a write that this store has found in the index before.
    pub fn look_for_lost_writes(&mut self, ledger: &Ledger, seen: Option<u64>) {
        let expected =
            self.segments.iter().flat_map(|segment| &segment.front.lineage.follows).copied().chain(seen);
        self.lost_writes = expected.filter(|write| !ledger.head.writes.contains(write)).collect();
    }

    pub fn is_empty(&self) -> bool {
        self.names().next().is_none()
    }

    pub fn has_lost_writes(&self) -> bool {
        !self.lost_writes.is_empty()
    }

    pub fn damage(&self) -> Option<String> {
        let lost = self.has_lost_writes().then(|| "a file of index/ is missing".into());
        self.damaged.first().map(|name| format!("index/{name} is not what was written")).or(lost)
    }

    pub fn newest_write(&self) -> Option<u64> {
        self.segments.last().map(|segment| segment.front.lineage.write)
    }

    fn names(&self) -> impl Iterator<Item = SegmentName> {
        self.segments.iter().map(|segment| segment.name).chain(self.damaged.iter().copied())
    }

    pub async fn append(&self, storage: &Storage, ledger: Ledger) -> Result<()> {
        // A writer that died, or may not delete, has left these behind.
        let replaced =
            BTreeSet::from_iter(self.segments.iter().flat_map(|segment| &segment.front.lineage.replaces));
        let (stale, mut kept): (Vec<_>, Vec<_>) =
            self.segments.iter().partition(|segment| replaced.contains(&segment.name));
        kept.sort_by_key(|segment| Reverse(segment.size()));
        let lineage = |kept: &[&Segment], replaces| Lineage {
            write: random_write(storage),
            follows: kept.iter().map(|segment| segment.front.lineage.write).collect(),
            replaces,
        };
        let mut encoded =
            self.encode(storage, lineage(&kept, Vec::new()), Vec::from([ledger.clone()])).await?;
        let (mut size, mut merged) = (encoded.0.size(), Vec::new());
        while let Some(segment) = kept.pop_if(|segment| segment.size() <= 2 * size) {
            size += segment.size();
            merged.push(segment.name);
        }
        if !merged.is_empty()
            && let Some((sources, mut ledgers)) = Self::read(storage, &merged, Depth::Whole).await?
            && sources.damaged.is_empty()
        {
            ledgers.push(ledger);
            encoded = self.encode(storage, lineage(&kept, merged), ledgers).await?;
        }
        let superseded = stale.iter().map(|segment| &segment.name).chain(&encoded.0.front.lineage.replaces);
        let superseded = superseded.map(|name| name.place(storage)).collect();
        put(storage, encoded).await?;
        // What is left does no harm, and the next writer tries again.
        let _ = storage.remove(superseded).await;
        Ok(())
    }

    /// Replaces every segment with one of `ledgers`, which hold all that those did.
    pub async fn rewrite(&self, storage: &Storage, mut ledgers: Vec<Ledger>) -> Result<()> {
        let mut forgiven = Ledger::default();
        forgiven.head.writes.clone_from(&self.lost_writes);
        ledgers.push(forgiven);
        let lineage =
            Lineage { write: random_write(storage), follows: Vec::new(), replaces: self.names().collect() };
        put(storage, self.encode(storage, lineage, ledgers).await?).await?;
        storage
            .remove(self.names().map(|name| name.place(storage)).collect())
            .await
            .map_err(ShareError::Remote)
    }

    async fn encode(&self, storage: &Storage, lineage: Lineage, ledgers: Vec<Ledger>) -> Result<Encoded> {
        let generation = self.names().map(|name| name.generation + 1).max().unwrap_or(0);
        let encoded = storage.cx.compute(move || segment::encode(generation, lineage, ledgers));
        encoded.await?.ok_or(ShareError::IndexTooLarge)
    }
}

fn random_write(storage: &Storage) -> u64 {
    u64::from_le_bytes(Hash::of(storage.cx.random_name().as_bytes()).prefix())
}

async fn put(storage: &Storage, (segment, [head, body]): Encoded) -> Result<()> {
    let put =
        storage.prepare_put(segment.name.place(storage), Vec::from([head.clone(), body.clone()])).await?;
    storage.cx.apply([put]).await.map_err(ShareError::Remote)?;
    storage.keep(&segment.name.head_span(storage), head).await;
    storage.keep(&segment.body_span(storage), body).await;
    Ok(())
}
