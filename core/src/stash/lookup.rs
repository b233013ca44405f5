//! Finding stashes by something else than their ids.

use alloc::{collections::BTreeMap, rc::Rc, string::ToString, vec::Vec};
use core::time::Duration;

use super::{
    Record, Result, StashError, StashId,
    catalogue::{Catalogue, Damaged, Entries, Entry, Head},
    records, source,
};
use crate::{
    engine::{effect::LockMode, hash::Hash, task::Context},
    project::{Fingerprint, OutsideGit, ProjectId, Scope, Worktree},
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
    pub async fn run(&self, cx: &Context, parts: &[ProjectId]) -> Result<Vec<Rc<Record>>> {
        store::check(cx).await?;
        let mut found = Vec::new();
        for part in parts {
            found.extend(self.run_in(cx, *part).await?);
        }
        found.sort_by(|a, b| records::newest_first(a, b));
        Ok(self.among(&found))
    }

    async fn run_in(&self, cx: &Context, project: ProjectId) -> Result<Vec<Rc<Record>>> {
        let head = match Head::current(cx, project).await? {
            Some(head) => Some(head),
            None if records::ids(cx, project).await?.is_empty() => return Ok(Vec::new()),
            None => lock_for_reader(cx, project).await.and_then(Catalogue::into_head),
        };
        if let Some(entries) = head.and_then(Head::into_entries) {
            if let Ok(found) = self.through(cx, project, entries).await? {
                return Ok(found);
            }
            if let Some(mut catalogue) = lock_for_reader(cx, project).await {
                let _ = catalogue.rebuild().await;
            }
        }
        Ok(self.among(&records::of_project(cx, project).await?.valid))
    }

    /// `records` come newest first. Of those that are one stash, pulled into several projects, it takes the first.
    pub fn among(&self, records: &[Rc<Record>]) -> Vec<Rc<Record>> {
        let mut last = None;
        let wanted = records.iter().filter(|record| (self.is_wanted)(record));
        wanted
            .filter(|record| last.replace(&record.id) != Some(&record.id))
            .take(self.most)
            .cloned()
            .collect()
    }

    async fn through(
        &self,
        cx: &Context,
        project: ProjectId,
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
            found.extend(self.among(&records::load_remembered(cx, project, &ids).await?));
            batch_size = batch_size.saturating_mul(2);
        }
        found.truncate(self.most);
        Ok(Ok(found))
    }
}

async fn lock_for_reader(cx: &Context, project: ProjectId) -> Option<Catalogue> {
    if cx.settings().read_only {
        return None;
    }
    let lock = Lock::Records.within(cx, LockMode::Exclusive, PATIENCE).await.ok()??;
    Catalogue::with_lock(cx, project, lock).await.ok()
}

/// The stashes whose tree is `root`. A hash reads anywhere, so they are looked for elsewhere if the caller has none.
pub async fn with_root(cx: &Context, root: Hash) -> Result<Vec<Rc<Record>>> {
    let (is_candidate, is_wanted) =
        (&|entry: &Entry| entry.may_have_root(root), &|record: &Record| record.root == root);
    let (query, scope) = (Query { is_candidate, is_wanted, most: usize::MAX }, Scope::of_caller(cx).await?);
    let own = query.run(cx, &scope.parts).await?;
    if own.is_empty() { query.run(cx, &scope.others()).await } else { Ok(own) }
}

pub async fn undo_stashes(cx: &Context, project: ProjectId) -> Result<Vec<Rc<Record>>> {
    Query { is_candidate: &|entry| entry.is_undo, is_wanted: &Record::is_undo, most: usize::MAX }
        .run(cx, &[project])
        .await
}

/// The stash that goes by this id, name, `latest` or start of an id, among those that the caller sees. `target` is the
/// directory that it is to be set beside.
pub async fn named(cx: &Context, text: &str, target: Option<&Located>) -> Result<Option<Rc<Record>>> {
    let mut scope = Rc::unwrap_or_clone(Scope::of_caller(cx).await?);
    // A person who is in no project, and names a directory of one, means that one's stashes too.
    if let (None, Some(target)) = (&scope.home, target)
        && let Some(project) =
            Worktree::around(cx, &target.real, OutsideGit::Nearest).await?.and_then(|it| it.id())
    {
        scope.add(project);
    }
    if let Some(record) = with_id(cx, &scope.parts, text).await? {
        return Ok(Some(record));
    }
    let name = (!text.is_empty()).then(|| Alias::Name(text, Hash::of(text.as_bytes())));
    for alias in name.into_iter().chain(text.eq_ignore_ascii_case("latest").then_some(Alias::Latest)) {
        if let Some(record) = alias.best(cx, &scope, target).await? {
            return Ok(Some(record));
        }
    }
    match by_start(cx, &scope.parts, text, |_| true).await? {
        Some((project, id)) => Ok(Some(records::read(cx, project, &id).await?.into())),
        None => Ok(None),
    }
}

/// The stash with this whole id, in the first of `parts` that has one.
pub async fn with_id(cx: &Context, parts: &[ProjectId], text: &str) -> Result<Option<Rc<Record>>> {
    let Ok(id) = StashId::from_argument(text) else { return Ok(None) };
    let Some(project) = records::part_with(cx, parts, &id).await? else { return Ok(None) };
    Ok(Some(records::read(cx, project, &id).await?.into()))
}

/// The stash of a project that the caller does not see, if `text` is its whole id.
pub async fn elsewhere(cx: &Context, text: &str) -> Result<Option<Rc<Record>>> {
    match StashId::from_argument(text) {
        Ok(id) => with_id(cx, &unlocked_by(&*Scope::of_caller(cx).await?, &id), text).await,
        Err(_) => Ok(None),
    }
}

/// The id of an imported stash may be a plain word, which is as easy to guess as a name, and so is no key.
fn unlocked_by(scope: &Scope, id: &StashId) -> Vec<ProjectId> {
    if id.has_time() { scope.others() } else { Vec::new() }
}

async fn by_start(
    cx: &Context,
    parts: &[ProjectId],
    start: &str,
    is_candidate: impl Fn(&StashId) -> bool,
) -> Result<Option<(ProjectId, StashId)>> {
    let mut found = BTreeMap::new();
    for part in parts {
        for id in records::ids(cx, *part)
            .await?
            .into_iter()
            .filter(|id| id.is_shortened_to(start) && is_candidate(id))
        {
            found.entry(id).or_insert(*part);
        }
    }
    if found.is_empty() {
        return Ok(None);
    }
    by_prefix(found.iter().map(|(id, part)| (id, Some((*part, id.clone())))), start)
}

/// What may be given in place of an id.
#[derive(Clone, Copy)]
enum Alias<'a> {
    Name(&'a str, Hash),
    Latest,
}

impl Alias<'_> {
    /// The newest that fits among, in turn: the stashes of that very directory, the caller's own of the target's work
    /// tree, its own, any of the target's work tree, and any.
    async fn best(self, cx: &Context, scope: &Scope, target: Option<&Located>) -> Result<Option<Rc<Record>>> {
        let newest = async |top: Option<&Fingerprint>, is_preferred: &dyn Fn(&Record) -> bool| {
            let is_candidate =
                &|entry: &Entry| self.may_fit(entry) && top.is_none_or(|top| entry.may_be_saved_in(top));
            let is_wanted = &|record: &Record| self.fits(record) && is_preferred(record);
            Result::Ok(Query { is_candidate, is_wanted, most: 1 }.run(cx, &scope.parts).await?.pop())
        };
        let here = source::here(cx).await?;
        let there = match target {
            Some(target) => Some(Fingerprint::of(cx, &target.real).await?),
            None => None,
        };
        let is_own = |record: &Record| match &scope.home {
            Some(home) => home.id() == Some(record.project),
            None => here.as_ref().is_some_and(|here| record.was_saved_in(here)),
        };
        let is_of_target = |record: &Record| there.as_ref().is_some_and(|there| record.was_saved_in(there));

        // `latest` is the stash that was just made, of whatever directory.
        let directory = target.map(|target| &target.real).or(cx.home_directory());
        if let (Self::Name(..), Some(top), Some(directory)) =
            (self, there.as_ref().or(here.as_ref()), directory)
            && let Some(record) = newest(Some(top), &|record| record.is_of_directory(top, directory)).await?
        {
            return Ok(Some(record));
        }
        let own_top = here.as_ref().filter(|_| scope.home.is_none());
        if there.is_some()
            && let Some(record) =
                newest(there.as_ref(), &|record| is_own(record) && is_of_target(record)).await?
        {
            return Ok(Some(record));
        }
        if here.is_some()
            && let Some(record) = newest(own_top, &is_own).await?
        {
            return Ok(Some(record));
        }
        if there.is_some()
            && let Some(record) = newest(there.as_ref(), &is_of_target).await?
        {
            return Ok(Some(record));
        }
        newest(None, &|_| true).await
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

/// The stash with this whole id, in any project, or else the only one that the caller sees whose id begins so. That
/// must give more of it than the name in it. Its record may be damaged.
pub async fn identified(cx: &Context, argument: &str) -> Result<(ProjectId, StashId)> {
    let (id, scope) = (StashId::from_argument(argument)?, Scope::of_caller(cx).await?);
    for parts in [scope.parts.clone(), unlocked_by(&scope, &id)] {
        if let Some(project) = records::part_with(cx, &parts, &id).await? {
            return Ok((project, id));
        }
    }
    let found = by_start(cx, &scope.parts, id.as_str(), |other| other.is_singled_out_by(id.as_str())).await?;
    found.ok_or_else(|| StashError::NoSuchId(id.to_string()))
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
