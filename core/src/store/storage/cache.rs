//! What has been read of remotes, kept in the store's cache.
//!
//! Each file is one span of an object that never changes. Its name is a hash and its length, so one listing tells what
//! is there and how much. The reader checks every file, as it does what comes from the remote.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::cell::{Cell, RefCell};

use bytes::Bytes;

use crate::{
    engine::{
        effect::{Change, IoResult, Place, Span},
        hash::Hash,
        limits::{REMOTE_CACHE_BYTES, REMOTE_CACHE_FILES},
        task::Context,
    },
    store::{self, layout},
};

pub struct SpanCache {
    lengths: RefCell<BTreeMap<String, usize>>,
    total_bytes: Cell<usize>,
}

fn name_of(Span { place, offset, length }: &Span) -> String {
    format!("{:.32}.{length}", Hash::of(format!("{}@{offset}", place.path).as_bytes()))
}

impl SpanCache {
    /// One that cannot be listed is empty.
    pub async fn open(cx: &Context) -> Self {
        let entry = |name| {
            let name = String::from_utf8(name).ok()?;
            let length: u32 = name.split_once('.')?.1.parse().ok()?;
            Some((name, length as usize))
        };
        let names = cx.names(&layout::remote_cache()).await.unwrap_or_default();
        let lengths = BTreeMap::from_iter(names.into_iter().filter_map(entry));
        Self { total_bytes: Cell::new(lengths.values().sum()), lengths: lengths.into() }
    }

    pub async fn erase(cx: &Context) -> IoResult<()> {
        let names = cx.names(&layout::remote_cache()).await?;
        if names.is_empty() {
            return Ok(());
        }
        cx.apply(Vec::from_iter(
            names.iter().map(|name| Change::Remove { place: layout::remote_cache().child(name) }),
        ))
        .await
    }

    pub fn file_of(&self, span: &Span) -> Option<Place> {
        let name = name_of(span);
        self.lengths.borrow().contains_key(&name).then(|| layout::remote_cache().child(name))
    }

    pub async fn keep(&self, cx: &Context, span: &Span, bytes: Bytes) {
        if cx.settings().read_only || bytes.len() > REMOTE_CACHE_BYTES / 2 {
            return;
        }
        let name = name_of(span);
        let evictions = self.make_room(&name, bytes.len());
        if !evictions.is_empty() {
            let _ = cx.apply(evictions).await;
        }
        store::write_cache(cx, layout::remote_cache().child(name), bytes).await;
    }

    /// The files whose names follow the new one's go. That is a random choice, which needs no record of their use.
    fn make_room(&self, name: &str, length: usize) -> Vec<Change> {
        let (mut lengths, mut evictions) = (self.lengths.borrow_mut(), Vec::new());
        let mut total = self.total_bytes.get() + length - lengths.remove(name).unwrap_or(0);
        while (total > REMOTE_CACHE_BYTES || lengths.len() >= REMOTE_CACHE_FILES)
            && let Some((evicted, _)) = lengths.range(String::from(name)..).chain(lengths.iter()).next()
        {
            let evicted = evicted.clone();
            total -= lengths.remove(&evicted).unwrap_or(0);
            evictions.push(Change::Remove { place: layout::remote_cache().child(evicted) });
        }
        lengths.insert(name.into(), length);
        self.total_bytes.set(total);
        evictions
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_bound_is_passed() {
        for (length, most) in [(REMOTE_CACHE_BYTES / 10, 10), (1, REMOTE_CACHE_FILES)] {
            let cache = SpanCache { lengths: RefCell::default(), total_bytes: Cell::new(0) };
            let evicted: usize =
                (0..2 * most).map(|number| cache.make_room(&format!("{number}"), length).len()).sum();
            assert_eq!((evicted, cache.total_bytes.get()), (most, most * length));
        }
    }
}
