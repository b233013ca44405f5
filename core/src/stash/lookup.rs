//! Finding stashes by something else than their ids.

use alloc::{rc::Rc, vec::Vec};
use core::time::Duration;

use super::{
    Record, Result, StashError, StashId,
    catalogue::{Catalogue, Damaged, Entries, Entry, Head},
    records,
};
use crate::{
    engine::{
        effect::LockMode,
        hash::Hash,
        task::{Caller, Context},
    },
    snapshot::scope::Scope,
    store::{self, Lock},
};

/// A reader waits this long for a writer, and then reads all the records instead.
const PATIENCE: Duration = Duration::from_millis(200);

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
    Query { is_candidate: &|entry| entry.is_undo, is_wanted: &is_undo, most: usize::MAX }.run(cx).await
}

fn is_undo(record: &Record) -> bool {
    matches!(record.scope, Scope::Undo { .. })
}

/// The record that an argument names. A person may also use any name that [`pick`] knows.
pub async fn named(cx: &Context, argument: &str) -> Result<Record> {
    let exact = async { records::read(cx, &StashId::from_argument(argument)?).await };
    match exact.await {
        Err(StashError::NotFound(_) | StashError::InvalidId(_)) if cx.caller() == Caller::Person => {}
        exact => return exact,
    }
    let (argument, name) = (argument.trim(), Hash::of(argument.trim().as_bytes()));
    let is_wanted = &|record: &Record| !argument.is_empty() && record.name == argument;
    let mut found =
        Query { is_candidate: &|entry| entry.may_be_named(name), is_wanted, most: 1 }.run(cx).await?;
    if found.is_empty() && argument.eq_ignore_ascii_case("latest") {
        found =
            Query { is_candidate: &|entry| !entry.is_undo, is_wanted: &|record| !is_undo(record), most: 1 }
                .run(cx)
                .await?;
    }
    match found.pop() {
        Some(record) => Ok(Rc::unwrap_or_clone(record)),
        None => {
            records::read(cx, by_prefix(records::ids(cx).await?.iter().map(|id| (id, id)), argument)?).await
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
        .or_else(|| {
            find(&|record| {
                argument.eq_ignore_ascii_case("latest") && !matches!(record.scope, Scope::Undo { .. })
            })
        });
    named.map_or_else(|| by_prefix(records.iter().map(|record| (&record.id, &**record)), argument), Ok)
}

/// The id that an argument spells, or for a person the only one that begins so.
pub async fn identified(cx: &Context, argument: &str) -> Result<StashId> {
    let id = StashId::from_argument(argument)?;
    if cx.caller() == Caller::Client {
        return Ok(id);
    }
    store::check(cx).await?;
    if cx.inspect(&id.record_file()).await?.is_some() {
        return Ok(id);
    }
    let ids = records::ids(cx).await?;
    match by_prefix(ids.iter().map(|id| (id, id.clone())), id.as_str()) {
        Err(StashError::NotFound(argument)) => Err(StashError::NoSuchId(argument)),
        found => found,
    }
}

fn by_prefix<'a, T>(stashes: impl Iterator<Item = (&'a StashId, T)>, prefix: &str) -> Result<T> {
    let mut found =
        Vec::from_iter(stashes.filter(|(id, _)| !prefix.is_empty() && id.as_str().starts_with(prefix)));
    match found.len() {
        0 => Err(StashError::NotFound(prefix.into())),
        1 => Ok(found.remove(0).1),
        count => Err(StashError::Ambiguous(prefix.into(), count)),
    }
}
