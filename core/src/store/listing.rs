//! Finding the loose blobs, in ascending order.

use alloc::{
    collections::{BTreeSet, VecDeque},
    string::ToString,
    vec::Vec,
};

use bytes::Bytes;

use super::{claims::Claims, layout};
use crate::engine::{
    effect::{IoError, IoResult, Piece, Place, ask},
    hash::{Hash, HashFunction},
    limits::INLINE_BYTES,
    task::{Context, Window},
};

/// Inner shards listed by one effect. Most hold one blob.
const SHARDS_PER_BATCH: usize = 256;

/// Walks the shards lazily, so that a page costs the same in a store of any size.
pub struct LooseCursor {
    cx: Context,
    after: Option<Hash>,
    outer: VecDeque<Place>,
    inner: VecDeque<Place>,
}

impl LooseCursor {
    pub async fn after(cx: &Context, after: Option<Hash>) -> IoResult<Self> {
        let mut listing = Self { cx: cx.clone(), after, outer: VecDeque::new(), inner: VecDeque::new() };
        listing.outer = listing.shards_in(&layout::root(), cx.names(&layout::root()).await?).collect();
        Ok(listing)
    }

    /// Walks only the shards of `candidates`, if it is given some.
    pub async fn among(
        cx: &Context,
        candidates: Option<BTreeSet<Hash>>,
        after: Option<Hash>,
    ) -> IoResult<Self> {
        let Some(mut candidates) = candidates else { return Self::after(cx, after).await };
        candidates.retain(|hash| Some(*hash) > after);
        let mut inner = Vec::from_iter(candidates.into_iter().map(|hash| layout::blob(hash).parent()));
        inner.dedup();
        Ok(Self { cx: cx.clone(), after, outer: VecDeque::new(), inner: inner.into() })
    }

    /// The next blobs, possibly none, or `None` at the end.
    pub async fn next(&mut self) -> IoResult<Option<Vec<(Hash, Claims)>>> {
        while self.inner.len() < SHARDS_PER_BATCH && !self.outer.is_empty() {
            let count = if self.inner.is_empty() { 1 } else { self.outer.len().min(16) };
            let outer = self.outer.drain(..count).collect();
            for (place, names) in self.list(outer).await? {
                self.inner.extend(Vec::from_iter(self.shards_in(&place, names)));
            }
        }
        if self.inner.is_empty() {
            return Ok(None);
        }
        let inner = self.inner.drain(..self.inner.len().min(SHARDS_PER_BATCH)).collect();
        let mut hashes = Vec::new();
        for (place, names) in self.list(inner).await? {
            let (outer, inner) = place.path.split();
            let blob = |name: &Vec<u8>| {
                Some((Hash::from_canonical(&[outer, inner, name].concat())?, Claims::among(&names, name)))
            };
            hashes.extend(names.iter().filter_map(blob));
        }
        hashes.retain(|(hash, _)| Some(*hash) > self.after);
        Ok(Some(hashes))
    }

    async fn list(&self, directories: Vec<Place>) -> IoResult<Vec<(Place, Vec<Vec<u8>>)>> {
        let listings = self.cx.ask(ask::Names { directories: directories.clone() }).await?;
        let sorted = |(place, listing)| match listing {
            Ok(names) => Ok((place, BTreeSet::from_iter(names).into_iter().collect())),
            // A stray file with a shard's name.
            Err(IoError::NotFound | IoError::WrongKind) => Ok((place, Vec::new())),
            Err(error) => Err(error),
        };
        directories.into_iter().zip(listings).map(sorted).collect()
    }

    /// The shards among `names` that can hold a hash after the cursor.
    fn shards_in(&self, parent: &Place, names: Vec<Vec<u8>>) -> impl Iterator<Item = Place> + use<> {
        let (parent, start) = (parent.clone(), self.after.map(|hash| layout::blob(hash).path.to_string()));
        let shards =
            names.into_iter().filter(|name| layout::is_shard(name)).map(move |name| parent.child(name));
        shards.filter(move |shard| {
            let path = shard.path.as_bytes();
            start.as_ref().is_none_or(|start| path >= &start.as_bytes()[..path.len()])
        })
    }
}

pub async fn all(cx: &Context) -> IoResult<Vec<Hash>> {
    all_where(cx, |_| true).await
}

pub async fn all_where(cx: &Context, is_wanted: impl Fn(&Claims) -> bool) -> IoResult<Vec<Hash>> {
    let (mut listing, mut hashes) = (LooseCursor::after(cx, None).await?, Vec::new());
    while let Some(more) = listing.next().await? {
        hashes.extend(more.into_iter().filter(|(_, claims)| is_wanted(claims)).map(|(hash, _)| hash));
    }
    Ok(hashes)
}

/// What a loose blob turned out to be, for those who look for JSON documents among them.
#[derive(Debug)]
pub enum Inspected {
    /// It is small and starts like a JSON object.
    Candidate {
        bytes: Bytes,
        is_intact: bool,
    },
    Other,
    Damaged,
    Gone,
    Unreadable(IoError),
}

/// Reads the small ones among `hashes`, and shows each to `visit`.
pub async fn survey<E: From<IoError>>(
    cx: &Context,
    hashes: &[Hash],
    mut visit: impl FnMut(Hash, Inspected) -> Result<(), E>,
) -> Result<(), E> {
    let (mut window, mut batches) = (Window::new(cx), hashes.chunks(64));
    let mut start = || {
        let batch = batches.next()?;
        let spans = batch.iter().map(|hash| layout::blob(*hash).span(0, INLINE_BYTES + 1)).collect();
        let hashes = batch.to_vec();
        Some((batch, cx.work(spans, |pieces| inspect_each(hashes, pieces))))
    };
    while let Some((batch, inspections)) = window.pull(&mut start).await? {
        batch.iter().zip(inspections).try_for_each(|(hash, inspected)| visit(*hash, inspected))?;
    }
    Ok(())
}

fn inspect_each(hashes: Vec<Hash>, pieces: Vec<IoResult<Piece>>) -> Vec<Inspected> {
    let inspect = |(hash, piece): (Hash, IoResult<Piece>)| match piece {
        Err(IoError::NotFound | IoError::WrongKind) => Inspected::Gone,
        Err(error) => Inspected::Unreadable(error),
        Ok(Piece { bytes, .. }) if bytes.len() > INLINE_BYTES => Inspected::Other,
        Ok(Piece { bytes, .. }) => match HashFunction::either_gives(hash, &bytes) {
            is_intact if bytes.trim_ascii_start().starts_with(b"{") => {
                Inspected::Candidate { bytes, is_intact }
            }
            true => Inspected::Other,
            false => Inspected::Damaged,
        },
    };
    hashes.into_iter().zip(pieces).map(inspect).collect()
}
