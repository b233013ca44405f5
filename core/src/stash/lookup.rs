//! Finding stashes by something else than their ids.

use alloc::{rc::Rc, vec::Vec};
use core::time::Duration;

use super::{
    Record, Result, StashError, StashId,
    catalogue::{Catalogue, Damaged, Entries, Entry, Head},
    project::Here,
    records,
};
use crate::{
    engine::{effect::LockMode, hash::Hash, task::Context},
    snapshot::directory::Located,
    store::{self, Lock},
};

/// A reader waits this long for a writer, and then reads all the records instead.
const PATIENCE: Duration = Duration::from_millis(200);

const LISTED_CANDIDATES: usize = 8;

pub struct Query<'a> {
    /// It may take more than `is_wanted` does, and no less.
    pub is_candidate: &'a dyn Fn(&Entry) -> bool,
    pub is_wanted: &'a dyn Fn(&Record) -> bool,
    pub most: usize,
}

impl Query<'_> {
    /// Newest first.
    pub async fn run(&self, cx: &Context) -> Result<Vec<Rc<Record>>> {
        if store::check(cx).await?.is_none() {
            return Ok(self.among(&records::all(cx).await?.valid));
        }
        let head = match Head::current(cx).await? {
            Some(head) => Some(head),
            None => lock_for_reader(cx).await.and_then(Catalogue::into_head),
        };
        if let Some(entries) = head.and_then(Head::into_entries) {
            if let Ok(found) = self.through(cx, entries).await? {
                return Ok(found);
            }
            if let Some(mut catalogue) = lock_for_reader(cx).await {
                let _ = catalogue.rebuild().await;
            }
        }
        Ok(self.among(&records::all(cx).await?.valid))
    }

    /// `records` come newest first.
    pub fn among(&self, records: &[Rc<Record>]) -> Vec<Rc<Record>> {
        records.iter().filter(|record| (self.is_wanted)(record)).take(self.most).cloned().collect()
    }

    async fn through(
        &self,
        cx: &Context,
        mut entries: Entries,
    ) -> Result<core::result::Result<Vec<Rc<Record>>, Damaged>> {
        let (mut found, mut batch_size, mut has_ended) = (Vec::new(), self.most, false);
        while found.len() < self.most && !has_ended {
            let mut ids = Vec::new();
            while ids.len() < batch_size && !has_ended {
                match entries.next(cx).await? {
                    Ok(Some(entry)) => {
                        ids.extend(Some(entry).filter(self.is_candidate).map(|entry| entry.id))
                    }
                    Ok(None) => has_ended = true,
                    Err(damaged) => return Ok(Err(damaged)),
                }
            }
            found.extend(self.among(&records::load_remembered(cx, &ids).await?));
            batch_size = batch_size.saturating_mul(2);
        }
        found.truncate(self.most);
        Ok(Ok(found))
    }
}

async fn lock_for_reader(cx: &Context) -> Option<Catalogue> {
    if cx.settings().read_only {
        return None;
    }
    let lock = Lock::Records.within(cx, LockMode::Exclusive, PATIENCE).await.ok()??;
    Catalogue::with_lock(cx, lock).await.ok()
}

/// The stashes whose tree is `root`.
pub async fn with_root(cx: &Context, root: Hash) -> Result<Vec<Rc<Record>>> {
    let (is_candidate, is_wanted) =
        (&|entry: &Entry| entry.may_have_root(root), &|record: &Record| record.root == root);
    Query { is_candidate, is_wanted, most: usize::MAX }.run(cx).await
}

pub async fn undo_stashes(cx: &Context) -> Result<Vec<Rc<Record>>> {
    Query { is_candidate: &|entry| entry.is_undo, is_wanted: &Record::is_undo, most: usize::MAX }
        .run(cx)
        .await
}

/// The record that an argument names. It may also be any name that [`pick`] knows, and then means this
/// project's stash, if it has one, or else one of the `target` that it is to be set beside.
pub async fn named_for(cx: &Context, argument: &str, target: Option<&Located>) -> Result<Record> {
    let exact = async { records::read(cx, &StashId::from_argument(argument)?).await };
    let missed = match exact.await {
        Err(missed @ (StashError::NotFound(_) | StashError::InvalidId(_))) => missed,
        exact => return exact,
    };
    let argument = argument.trim();
    let mut projects = Vec::from_iter(Here::current(cx).await?);
    if let Some(target) = target {
        projects.push(Here::at(cx, &target.real).await?);
    }
    match Alias::newest(cx, argument, &mut projects).await? {
        Some(record) => Ok(Rc::unwrap_or_clone(record)),
        None => match by_prefix(records::ids(cx).await?.iter().map(|id| (id, id)), argument) {
            Err(StashError::NotFound(name)) if name.contains(':') => Err(StashError::NotHere(name)),
            Err(StashError::NotFound(_)) => Err(missed),
            found => records::read(cx, found?).await,
        },
    }
}

/// What may be given in place of an id.
#[derive(Clone, Copy)]
enum Alias<'a> {
    Name(&'a str, Hash),
    Latest,
}

impl<'a> Alias<'a> {
    /// Of all the `projects` at once, or else of the first that has one, or else of any.
    async fn newest(cx: &Context, argument: &'a str, projects: &mut [Here]) -> Result<Option<Rc<Record>>> {
        let name = (!argument.is_empty()).then(|| Self::Name(argument, Hash::of(argument.as_bytes())));
        let aliases = Vec::from_iter(
            name.into_iter().chain(argument.eq_ignore_ascii_case("latest").then_some(Self::Latest)),
        );
        if projects.len() > 1
            && let Some(record) = Self::first_of(cx, &aliases, projects, Here::holds).await?
        {
            return Ok(Some(record));
        }
        for project in projects.chunks_mut(1) {
            let mut found = Self::first_of(cx, &aliases, project, Here::holds).await?;
            if found.is_none() {
                project[0].learn_former_paths(cx).await?;
                found = Self::first_of(cx, &aliases, project, Here::holds_or_inherits).await?;
            }
            if found.is_some() {
                return Ok(found);
            }
        }
        Self::first_of(cx, &aliases, &[], Here::holds).await
    }

    async fn first_of(
        cx: &Context,
        aliases: &[Self],
        projects: &[Here],
        holds: fn(&Here, &Record) -> bool,
    ) -> Result<Option<Rc<Record>>> {
        for alias in aliases {
            let is_candidate =
                &|entry: &Entry| alias.may_fit(entry) && projects.iter().all(|it| it.may_hold(entry));
            let is_wanted =
                &|record: &Record| alias.fits(record) && projects.iter().all(|it| holds(it, record));
            if let Some(record) = (Query { is_candidate, is_wanted, most: 1 }).run(cx).await?.pop() {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    fn may_fit(self, entry: &Entry) -> bool {
        match self {
            Self::Name(_, hash) => entry.may_be_named(hash),
            Self::Latest => !entry.is_undo,
        }
    }

    fn fits(self, record: &Record) -> bool {
        match self {
            Self::Name(name, _) => record.name == name,
            Self::Latest => !record.is_undo(),
        }
    }
}

/// Among `records`, newest first: the one with this id, the newest of this name, the `latest`, or
/// the only one whose id begins so.
pub fn pick<'a>(records: &'a [Rc<Record>], argument: &str) -> Result<&'a Record> {
    let argument = argument.trim();
    let find =
        |is_it: &dyn Fn(&Record) -> bool| records.iter().map(|record| &**record).find(|record| is_it(record));
    let named = find(&|record| record.id.as_str() == argument)
        .or_else(|| find(&|record| !argument.is_empty() && record.name == argument))
        .or_else(|| find(&|record| argument.eq_ignore_ascii_case("latest") && !record.is_undo()));
    named.map_or_else(|| by_prefix(records.iter().map(|record| (&record.id, &**record)), argument), Ok)
}

/// The id that an argument spells, or the only one that begins so. It must give more of that than the name in it.
pub async fn identified(cx: &Context, argument: &str) -> Result<StashId> {
    let id = StashId::from_argument(argument)?;
    store::check(cx).await?;
    if cx.inspect(&id.record_file()).await?.is_some() {
        return Ok(id);
    }
    let ids = records::ids(cx).await?;
    let is_candidate = |other: &&StashId| other.is_singled_out_by(id.as_str());
    match by_prefix(ids.iter().filter(is_candidate).map(|id| (id, id.clone())), id.as_str()) {
        Err(StashError::NotFound(argument)) => Err(StashError::NoSuchId(argument)),
        found => found,
    }
}

pub fn by_prefix<'a, T>(stashes: impl Iterator<Item = (&'a StashId, T)>, prefix: &str) -> Result<T> {
    let mut found = Vec::from_iter(stashes.filter(|(id, _)| id.is_shortened_to(prefix)));
    match found.len() {
        0 => Err(StashError::NotFound(prefix.into())),
        1 => Ok(found.remove(0).1),
        count => {
            let listed =
                Vec::from_iter(found.iter().rev().take(LISTED_CANDIDATES).map(|(id, _)| id.as_str()));
            Err(StashError::Ambiguous(prefix.into(), count, listed.join(", ")))
        }
    }
}
