//! The documents that a search covers, and making sure that the indexes hold them.

use alloc::{collections::BTreeSet, rc::Rc, string::String, vec::Vec};
use core::cell::{Cell, RefCell};

use serde::Serialize;

use super::{
    Result, SearchError,
    deadline::Deadline,
    filter::PathFilter,
    fulltext::{FullText, WriteLock, extents_of},
    indexing::{self, Indexing, is_too_large, lacks_label},
    library::{Document, Library},
    owners::Owner,
};
use crate::{
    content::view::PassedOver,
    engine::{
        effect::Inventory,
        hash::Hash,
        limits::{INDEXING_SECONDS, LISTING_SECONDS},
        task::Context,
    },
};

const MOST_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// What there is no time to index is left to the next search.
    Brief,
    Endless,
}

impl Patience {
    async fn deadline(self, cx: &Context, seconds: i64) -> Result<Deadline> {
        if self == Self::Brief { Deadline::after(cx, seconds).await } else { Ok(Deadline::NONE) }
    }
}

/// Stashes, runs, blobs, notes and turns that were left out, in whole or in part.
#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Unsearched {
    pub reason: Shortfall,
    pub count: usize,
    /// The first few.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Shortfall {
    NotIndexedYet,
    /// To be indexed within one search.
    TooLarge,
    /// To be listed within one search.
    TooMany,
}

impl Unsearched {
    fn of<'a>(reason: Shortfall, owners: impl Iterator<Item = &'a Rc<Owner>>) -> Option<Self> {
        let mut seen = BTreeSet::new();
        let owners = Vec::from_iter(owners.filter(|owner| seen.insert(Rc::as_ptr(owner))));
        let names = owners.iter().take(MOST_NAMED).map(|owner| owner.name()).collect();
        (!owners.is_empty()).then_some(Self { reason, count: owners.len(), names })
    }
}

#[derive(Default)]
pub struct Omissions {
    pub unsearched: Vec<Unsearched>,
    pub passed_over: PassedOver,
    pub failure: Option<SearchError>,
}

pub struct Scope {
    owners: Vec<Rc<Owner>>,
    versions: Vec<(Hash, bool)>,
    path: PathFilter,
    pub library: Library,
    /// The versions of the two indexes when they were last seen to hold all of it.
    complete_at: Cell<[Option<u64>; 2]>,
    passed_over: RefCell<PassedOver>,
}

/// The last scope of many owners, and the last of one.
#[derive(Default)]
pub struct LastScopes([RefCell<Option<Rc<Scope>>>; 2]);

impl Scope {
    pub async fn open(
        cx: &Context,
        owners: Vec<Rc<Owner>>,
        path: &PathFilter,
        patience: Patience,
    ) -> Result<Rc<Self>> {
        let last = &cx.caches().search_scopes.0[usize::from(owners.len() == 1)];
        let versions = Vec::from_iter(owners.iter().map(|owner| (owner.version(), owner.is_own)));
        let is_same = |scope: &Rc<Self>| {
            let is_whole = scope.library.failure.is_none() && scope.library.unread.is_empty();
            is_whole && scope.versions == versions && scope.path == *path
        };
        if let Some(scope) = last.take().filter(is_same) {
            return Ok(last.borrow_mut().insert(scope).clone());
        }
        let (library, _) =
            Library::open(cx, &owners, path, &patience.deadline(cx, LISTING_SECONDS).await?).await?;
        let (complete_at, passed_over) = Default::default();
        let scope = Self { owners, versions, path: path.clone(), library, complete_at, passed_over };
        Ok(last.borrow_mut().insert(Rc::new(scope)).clone())
    }

    /// Indexes what is new. The indexes are a cache, so they may also have been damaged or deleted.
    pub async fn complete(&self, cx: &Context, patience: Patience) -> Result<Omissions> {
        let (passages, labels, known) =
            (FullText::passages(cx), FullText::labels(cx), self.complete_at.get());
        if known != [None; 2]
            && matches!((passages.list(known[0]).await, labels.list(known[1]).await), (Ok(None), Ok(None)))
        {
            return Ok(Omissions { passed_over: self.passed_over.borrow().clone(), ..Omissions::default() });
        }
        let deadline = patience.deadline(cx, INDEXING_SECONDS).await?;
        let [passages, labels] = [passages.list(None).await, labels.list(None).await]
            .map(|listed| listed.ok().flatten().unwrap_or_default());
        let is_missing = |document: &&Document| {
            extents_of(&passages, document.key).is_empty() || lacks_label(&passages, &labels, document)
        };
        let missing = Vec::from_iter(self.library.documents.iter().filter(is_missing));
        let omissions = self.omissions(&self.library, &passages, &deadline);
        if omissions.unsearched.is_empty() && missing.is_empty() {
            self.passed_over.replace(omissions.passed_over.clone());
            self.complete_at.set([Some(passages.version), Some(labels.version)]);
        }
        if missing.iter().all(|document| is_too_large(document, &deadline)) {
            return Ok(omissions);
        }
        drop((passages, labels));
        let must_wait =
            patience == Patience::Endless || missing.iter().any(|document| document.owner.is_promised());
        Ok(match self.index(cx, patience, must_wait).await {
            Ok(fewer) => fewer.unwrap_or(omissions),
            Err(error) => Omissions { failure: Some(error), ..omissions },
        })
    }

    /// `None` if another process goes on writing the indexes.
    async fn index(&self, cx: &Context, patience: Patience, must_wait: bool) -> Result<Option<Omissions>> {
        let lock =
            if must_wait { Some(WriteLock::take(cx).await?) } else { WriteLock::take_soon(cx).await? };
        let Some(lock) = lock else { return Ok(None) };
        // What is missing may be of a stash that was dropped a moment ago.
        let deadline = patience.deadline(cx, LISTING_SECONDS).await?;
        let (library, packs) = Library::open(cx, &self.owners, &self.path, &deadline).await?;
        let deadline = patience.deadline(cx, INDEXING_SECONDS).await?;
        let Indexing { inventory, loss } = indexing::index(&packs, &lock, &library, &deadline).await?;
        let omissions = self.omissions(&library, &inventory, &deadline);
        Ok(Some(Omissions { failure: library.failure.or(loss), ..omissions }))
    }

    /// `library` may have been read a second time, and have got further or less far than the one that is searched.
    fn omissions(&self, library: &Library, passages: &Inventory, deadline: &Deadline) -> Omissions {
        let mut missing = Vec::from_iter(
            library.documents.iter().filter(|document| extents_of(passages, document.key).is_empty()),
        );
        missing.sort_by_key(|document| document.order);
        let (large, others): (Vec<_>, Vec<_>) =
            missing.into_iter().partition(|document| is_too_large(document, deadline));
        let unsearched = [
            Unsearched::of(Shortfall::NotIndexedYet, others.iter().map(|document| &document.owner)),
            Unsearched::of(Shortfall::TooLarge, large.iter().map(|document| &document.owner)),
            Unsearched::of(Shortfall::TooMany, self.library.unread.iter().chain(&library.unread)),
        ];
        Omissions {
            unsearched: unsearched.into_iter().flatten().collect(),
            passed_over: library.passed_over(passages),
            failure: None,
        }
    }
}
