//! The documents of one project that a search covers, and making sure that the indexes hold them.

use alloc::{
    collections::{BTreeSet, VecDeque},
    rc::Rc,
    string::String,
    vec::Vec,
};
use core::cell::{Cell, RefCell};

use serde::Serialize;

use super::{
    Result, SearchError,
    deadline::Deadline,
    filter::PathFilter,
    fulltext::{FullText, WriteLock, extents_of},
    indexing::{self, Indexing, is_too_large, lacks_label},
    library::{Document, Library},
    owner::Owner,
};
use crate::{
    content::view::PassedOver,
    engine::{
        effect::Inventory,
        hash::Hash,
        limits::{INDEXING_SECONDS, LISTING_SECONDS},
        task::Context,
    },
    project::ProjectId,
};

const MOST_NAMED: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// What there is no time to index is left to the next search.
    Brief,
    Endless,
    /// Other projects have used up the time.
    Spent,
}

impl Patience {
    pub(super) async fn deadline(self, cx: &Context, seconds: i64) -> Result<Deadline> {
        match self {
            Self::Brief => Deadline::after(cx, seconds).await,
            Self::Endless => Ok(Deadline::NONE),
            Self::Spent => Deadline::after(cx, 0).await,
        }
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
    /// Adds those of another project.
    pub(super) fn add_to(self, all: &mut Vec<Self>) {
        let Some(known) = all.iter_mut().find(|known| known.reason == self.reason) else {
            return all.push(self);
        };
        known.count += self.count;
        known.names.extend(self.names);
        known.names.truncate(MOST_NAMED);
    }

    fn of<'a>(reason: Shortfall, owners: impl Iterator<Item = &'a Rc<Owner>>) -> Option<Self> {
        let mut seen = BTreeSet::new();
        let owners = Vec::from_iter(owners.filter(|owner| seen.insert(Rc::as_ptr(owner))));
        let names = owners.iter().take(MOST_NAMED).map(|owner| owner.name()).collect();
        (!owners.is_empty()).then_some(Self { reason, count: owners.len(), names })
    }
}

#[derive(Default)]
pub struct Omissions {
    /// Whether the index has grown.
    pub has_indexed: bool,
    pub unsearched: Vec<Unsearched>,
    pub passed_over: PassedOver,
    pub failure: Option<SearchError>,
}

pub struct Corpus {
    owners: Vec<Rc<Owner>>,
    versions: Vec<(Hash, bool)>,
    path: PathFilter,
    pub library: Library,
    /// The versions of the two indexes when they were last seen to hold all of it.
    complete_at: Cell<[Option<u64>; 2]>,
    passed_over: RefCell<PassedOver>,
}

/// The one that was used last comes first.
#[derive(Default)]
pub struct LastCorpora(RefCell<VecDeque<Rc<Corpus>>>);

/// Room for a project and the shared part, each with many owners and with one.
const REMEMBERED: usize = 4;

impl Corpus {
    pub async fn open(
        cx: &Context,
        project: ProjectId,
        owners: Vec<Rc<Owner>>,
        path: &PathFilter,
        patience: Patience,
    ) -> Result<Rc<Self>> {
        let last = &cx.caches().corpora.0;
        let is_alike = |corpus: &Rc<Self>| {
            corpus.library.project == project && (corpus.owners.len() == 1) == (owners.len() == 1)
        };
        let at = last.borrow().iter().position(is_alike);
        let earlier = at.and_then(|at| last.borrow_mut().remove(at));
        let versions = Vec::from_iter(owners.iter().map(|owner| (owner.version(), owner.is_own)));
        let is_same = |corpus: &Rc<Self>| {
            let is_whole = corpus.library.failure.is_none() && corpus.library.unread.is_empty();
            is_whole && corpus.versions == versions && corpus.path == *path
        };
        let corpus = match earlier.filter(is_same) {
            Some(corpus) => corpus,
            None => {
                let deadline = patience.deadline(cx, LISTING_SECONDS).await?;
                let (library, _) = Library::open(cx, project, &owners, path, &deadline).await?;
                Rc::new(Self {
                    owners,
                    versions,
                    path: path.clone(),
                    library,
                    complete_at: Cell::default(),
                    passed_over: RefCell::default(),
                })
            }
        };
        last.borrow_mut().truncate(REMEMBERED - 1);
        last.borrow_mut().push_front(corpus.clone());
        Ok(corpus)
    }

    /// Indexes what is new. The indexes are a cache, so they may also have been damaged or deleted.
    pub async fn complete(&self, cx: &Context, patience: Patience) -> Result<Omissions> {
        let (passages, labels, known) = (
            FullText::passages(cx, self.library.project),
            FullText::labels(cx, self.library.project),
            self.complete_at.get(),
        );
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
        if missing.iter().all(|document| is_too_large(document, &passages, &deadline)) {
            return Ok(omissions);
        }
        drop((passages, labels));
        let must_wait =
            patience == Patience::Endless || missing.iter().any(|document| document.owner.is_promised());
        if patience == Patience::Spent && !must_wait {
            return Ok(omissions);
        }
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
        let (library, packs) =
            Library::open(cx, self.library.project, &self.owners, &self.path, &deadline).await?;
        let deadline = patience.deadline(cx, INDEXING_SECONDS).await?;
        let Indexing { inventory, loss } = indexing::index(&packs, &lock, &library, &deadline).await?;
        let omissions = self.omissions(&library, &inventory, &deadline);
        Ok(Some(Omissions { has_indexed: true, failure: library.failure.or(loss), ..omissions }))
    }

    /// `library` may have been read a second time, and have got further or less far than the one that is searched.
    fn omissions(&self, library: &Library, passages: &Inventory, deadline: &Deadline) -> Omissions {
        let mut missing = Vec::from_iter(
            library.documents.iter().filter(|document| extents_of(passages, document.key).is_empty()),
        );
        missing.sort_by_key(|document| document.order);
        let (large, others): (Vec<_>, Vec<_>) =
            missing.into_iter().partition(|document| is_too_large(document, passages, deadline));
        let unsearched = [
            Unsearched::of(Shortfall::NotIndexedYet, others.iter().map(|document| &document.owner)),
            Unsearched::of(Shortfall::TooLarge, large.iter().map(|document| &document.owner)),
            Unsearched::of(Shortfall::TooMany, self.library.unread.iter().chain(&library.unread)),
        ];
        Omissions {
            unsearched: unsearched.into_iter().flatten().collect(),
            passed_over: library.passed_over(passages),
            has_indexed: false,
            failure: None,
        }
    }
}
