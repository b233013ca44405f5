//! The full-text indexes, as the rest of search uses them.

use alloc::{collections::BTreeMap, format, string::String, sync::Arc, vec::Vec};
use core::time::Duration;

use super::{Result, SearchError};
use crate::{
    engine::{
        effect::{Extent, Handle, IndexName, Inventory, IoError, IoResult, LockMode, Passage, Scores, ask},
        hash::Hash,
        limits::INDEXING_SECONDS,
        task::{Context, Held, Pending, Window},
    },
    project::ProjectId,
    store::{self, Lock, layout},
};

/// It is part of each name, so that a version of cairn with other terms builds its own indexes.
const TERMS_VERSION: u32 = 2;

/// A document's number. Whatever is shown is read by its full hash, so a collision could only misplace a hit.
pub fn key_of(hash: Hash) -> u64 {
    u64::from_le_bytes(*hash.0.first_chunk().expect("a hash is longer than a key"))
}

fn failed(error: IoError) -> SearchError {
    if error == IoError::Cancelled { error.into() } else { SearchError::Index(error) }
}

#[derive(Clone)]
pub struct FullText {
    cx: Context,
    name: IndexName,
}

impl FullText {
    fn named(cx: &Context, name: String) -> Self {
        Self { cx: cx.clone(), name: IndexName(name) }
    }

    pub fn passages(cx: &Context, project: ProjectId) -> Self {
        Self::named(cx, format!("{project}-passages-{TERMS_VERSION}"))
    }

    pub fn labels(cx: &Context, project: ProjectId) -> Self {
        Self::named(cx, format!("{project}-labels-{TERMS_VERSION}"))
    }

    pub fn codebase(cx: &Context, path: &[u8]) -> Self {
        Self::named(cx, format!("code-{TERMS_VERSION}-{}", Hash::of(path)))
    }

    /// Only for erasing.
    pub fn all_codebases(cx: &Context) -> Self {
        Self::named(cx, "code-".into())
    }

    /// Those of all of a store, which formats 1 and 2 had. Only for erasing.
    pub fn outdated(cx: &Context) -> [Self; 2] {
        ["passages-", "labels-"].map(|name| Self::named(cx, name.into()))
    }

    /// Only for erasing and weighing.
    pub fn all_of(cx: &Context, project: ProjectId) -> Self {
        Self::named(cx, format!("{project}-"))
    }

    /// What the indexes whose names begin so take on the disk.
    pub async fn bytes(&self) -> IoResult<u64> {
        let names = self.cx.names(&layout::indexes()).await?;
        let own = names.iter().filter(|name| name.starts_with(self.name.0.as_bytes()));
        let listings = self
            .cx
            .ask(ask::List { directories: own.map(|name| layout::indexes().child(name)).collect() })
            .await?;
        Ok(listings.iter().flatten().flatten().map(|(_, stat)| stat.stamp.size).sum())
    }

    /// Only for erasing.
    pub fn all(cx: &Context) -> Self {
        Self::named(cx, String::new())
    }

    /// The extents ascend. `None` if it still has the version `unless`.
    pub async fn list(&self, unless: Option<u64>) -> Result<Option<Inventory>> {
        let mut inventory =
            self.cx.ask(ask::ListIndex { index: self.name.clone(), unless }).await?.map_err(failed)?;
        inventory.iter_mut().for_each(|inventory| inventory.extents.sort_unstable());
        Ok(inventory)
    }

    /// Lists it for a writer. One that is damaged is erased, and so is empty.
    pub async fn list_or_reset(&self, lock: &WriteLock) -> Result<Inventory> {
        match self.list(None).await {
            Err(SearchError::Index(_)) => self.erase(lock).await.map(|()| Inventory::default()),
            listed => listed.map(Option::unwrap_or_default),
        }
    }

    pub async fn erase(&self, _: &WriteLock) -> Result<()> {
        self.cx.ask(ask::EraseIndexes { prefix: self.name.clone() }).await?.map_err(failed)
    }

    pub async fn writer(&self, _: &WriteLock) -> Result<Writer> {
        let handle = self.cx.ask(ask::OpenIndex { index: self.name.clone() }).await?.map_err(failed)?;
        Ok(Writer {
            cx: self.cx.clone(),
            handle,
            making: Window::of_width(self.cx.settings().workers),
            adding: Window::of_width(2),
            _open: self.cx.hold(handle),
        })
    }

    /// The passages come best first.
    pub async fn score(
        &self,
        terms: &BTreeMap<String, f32>,
        among: Arc<[u64]>,
        limit: usize,
    ) -> Result<Scores> {
        let terms = terms.clone().into_iter().collect();
        let mut scores = self
            .cx
            .ask(ask::Score { index: self.name.clone(), terms, among, limit })
            .await?
            .map_err(failed)?;
        rank(&mut scores.passages);
        Ok(scores)
    }
}

pub fn rank(passages: &mut [(Extent, f32)]) {
    passages.sort_by(|a, b| super::rounded(b.1).total_cmp(&super::rounded(a.1)).then(a.0.cmp(&b.0)));
}

/// The passages of one document, in an inventory whose extents ascend.
pub fn extents_of(inventory: &Inventory, key: u64) -> &[Extent] {
    let rest = &inventory.extents[inventory.extents.partition_point(|extent| extent.key < key)..];
    &rest[..rest.iter().take_while(|extent| extent.key == key).count()]
}

/// The right to write the indexes.
pub struct WriteLock {
    _held: Held,
}

impl WriteLock {
    pub async fn take(cx: &Context) -> Result<Self> {
        Self::prepare(cx).await?;
        Ok(Self { _held: Lock::Search.exclusive(cx).await? })
    }

    /// `None` unless another search is done with it in about the time that one may take.
    pub async fn take_soon(cx: &Context) -> Result<Option<Self>> {
        Self::prepare(cx).await?;
        let patience = Duration::from_secs(INDEXING_SECONDS.unsigned_abs() + 2);
        Ok(Lock::Search.within(cx, LockMode::Exclusive, patience).await?.map(|held| Self { _held: held }))
    }

    async fn prepare(cx: &Context) -> Result<()> {
        if cx.settings().read_only {
            return Err(SearchError::ReadOnly);
        }
        store::prepare(cx).await?;
        Ok(())
    }
}

pub struct Writer {
    cx: Context,
    handle: Handle,
    making: Window<(), Vec<Passage>>,
    adding: Window<(), IoResult<()>>,
    _open: Held,
}

impl Writer {
    /// Adds the passages that a worker is making.
    pub async fn add(&mut self, passages: Pending<Vec<Passage>>) -> Result<()> {
        match self.making.admit((), passages).await? {
            Some(((), passages)) => self.add_made(passages).await,
            None => Ok(()),
        }
    }

    pub async fn add_made(&mut self, passages: Vec<Passage>) -> Result<()> {
        let added =
            self.adding.admit((), self.cx.ask(ask::AddPassages { writer: self.handle, passages })).await?;
        added.map_or(Ok(()), |((), added)| added.map_err(failed))
    }

    pub async fn commit(mut self, remove: Vec<u64>, scrubs: bool) -> Result<()> {
        while let Some(((), passages)) = self.making.next().await? {
            self.add_made(passages).await?;
        }
        while let Some(((), added)) = self.adding.next().await? {
            added.map_err(failed)?;
        }
        self.cx.ask(ask::CommitIndex { writer: self.handle, remove, scrubs }).await?.map_err(failed)
    }
}
