//! The contents of many files, grouped so that one job for a worker is worth its while.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{Content, Packs, Stream, Wanted};
use crate::engine::{error::Result, hash::Hash, limits::MIB};

const BATCH_BYTES: u64 = 2 * MIB as u64;
const BATCH_FILES: usize = 1024;

pub struct Batch<N>(pub Vec<(N, Hash, Content)>);

impl<N> Batch<N> {
    /// Item for item. Chunked content stands as empty, and is for the caller to stream.
    pub fn whole_contents(&self) -> Vec<Bytes> {
        let whole = |(.., content): &(N, Hash, Content)| match content {
            Content::Whole(bytes) => bytes.clone(),
            Content::Chunked(_) => Bytes::new(),
        };
        self.0.iter().map(whole).collect()
    }
}

pub struct Batches<N>(Stream<(N, Hash)>);

impl Packs {
    /// In the order of `wanted`.
    pub fn batches<N>(&self, wanted: impl IntoIterator<Item = Wanted<N>>) -> Batches<N> {
        Batches(self.stream(wanted.into_iter().map(noting_hash)))
    }

    /// In the order that reads each block once.
    pub fn batches_unordered<N>(&self, wanted: impl IntoIterator<Item = Wanted<N>>) -> Batches<N> {
        Batches(self.stream_unordered(wanted.into_iter().map(noting_hash)))
    }
}

fn noting_hash<N>(Wanted { hash, size, note }: Wanted<N>) -> Wanted<(N, Hash)> {
    Wanted { hash, size, note: (note, hash) }
}

impl<N> Batches<N> {
    pub async fn next(&mut self) -> Result<Option<Batch<N>>> {
        let (mut batch, mut bytes) = (Vec::new(), 0u64);
        while bytes < BATCH_BYTES
            && batch.len() < BATCH_FILES
            && let Some(((note, hash), fetched)) = self.0.next().await?
        {
            let content = fetched.and_then(Content::from_object).map_err(|fault| fault.about(hash))?;
            bytes = bytes.saturating_add(content.size());
            batch.push((note, hash, content));
        }
        Ok((!batch.is_empty()).then_some(Batch(batch)))
    }
}
