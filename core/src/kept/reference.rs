//! The ways to name something that is kept.

use alloc::{
    collections::BTreeSet,
    string::{String, ToString},
    vec::Vec,
};

use jiff::Timestamp;

use super::{Kept, Result, What, list};
use crate::{
    content::Blob,
    engine::{
        error::Error,
        hash::{Hash, Prefix, Reference},
        task::{Authority, Context},
    },
    project::{OutsideGit, ProjectId, Scope, Worktree},
    runs::{self, RunError, RunId},
    snapshot::directory::Located,
    stash::{StashError, StashId, lookup},
    store::{pack::Packs, prefix},
    timeline::{Kind, Point, TimelineError, caller::Caller},
};

/// An id, the start of one, a name, `latest`, `@12.3`, a run's id, `last-run`, a hash or `REMOTE:STASH`.
#[derive(Clone, Copy, Debug)]
pub struct Ref<'a> {
    pub text: &'a str,
    form: Form<'a>,
}

/// What the text means unless a stash goes by it. A stash may have any name, and an imported one any id.
#[derive(Clone, Copy, Debug)]
enum Form<'a> {
    Stash,
    Checkpoint(Point),
    Run(RunId),
    LastRun,
    /// All of one, or its start.
    Hash,
    Remote {
        remote: &'a str,
        stash: &'a str,
    },
}

const LISTED_CANDIDATES: usize = 8;

impl<'a> Ref<'a> {
    pub fn parse(cx: &Context, text: &'a str) -> Self {
        let text = text.trim();
        let form = if let Some(point) = text.starts_with('@').then(|| text.parse().ok()).flatten() {
            Form::Checkpoint(point)
        } else if let Some(id) = RunId::parse(text) {
            Form::Run(id)
        } else if text.eq_ignore_ascii_case("last-run") {
            Form::LastRun
        } else if let Some((remote, stash)) =
            text.split_once(':').filter(|(remote, _)| cx.tuning().remote(remote).is_some())
        {
            Form::Remote { remote, stash }
        } else if Prefix::from_argument(text).is_some() || whole_hash(text).is_some() {
            Form::Hash
        } else {
            Form::Stash
        };
        Self { text, form }
    }

    pub fn is_run(self) -> bool {
        matches!(self.form, Form::Run(_) | Form::LastRun)
    }

    pub fn run_id(self) -> Option<RunId> {
        if let Form::Run(id) = self.form { Some(id) } else { None }
    }

    /// The remote's name and the stash's, if it has that form.
    pub fn on_remote(self) -> Option<(&'a str, &'a str)> {
        if let Form::Remote { remote, stash } = self.form { Some((remote, stash)) } else { None }
    }

    /// What it names in the store. Names and starts reach what the caller sees, and a whole id or hash anything.
    /// `target` is the directory that it is to be set beside.
    pub async fn find(self, cx: &Context, target: Option<&Located>) -> Result<Option<Kept>> {
        if let Some(record) = lookup::named(cx, self.text, target).await? {
            return Ok(Some(record.into()));
        }
        let run = match self.form {
            Form::Checkpoint(point) => return checkpoint(cx, point, target).await.map(Some),
            Form::Run(id) => Some(runs::with_id(cx, id).await?),
            Form::LastRun => runs::last(cx, Caller::moved(cx).await?.as_ref()).await?,
            Form::Stash | Form::Hash | Form::Remote { .. } => return self.find_by_key(cx).await,
        };
        let kept = match run {
            Some(run) => Kept::of_run(cx, run).await?,
            None => None,
        };
        Ok(Some(kept.ok_or_else(|| RunError::NoSuchRun(self.text.into()))?))
    }

    async fn find_by_key(self, cx: &Context) -> Result<Option<Kept>> {
        if let Form::Hash = self.form
            && let Some(hash) = whole_hash(&complete_hash(cx, self.text).await?)
            && let Some(blob) = Blob::open(cx, hash).await?
        {
            let what = What::Blob { hash, size: blob.length };
            return Ok(Some(Kept { project: ProjectId::SHARED, at: Timestamp::UNIX_EPOCH, top: None, what }));
        }
        Ok(lookup::elsewhere(cx, self.text).await?.map(Kept::from))
    }

    pub async fn resolve(self, cx: &Context, target: Option<&Located>) -> Result<Kept> {
        self.find(cx, target).await?.ok_or_else(|| self.missing().into())
    }

    pub fn missing(self) -> StashError {
        match StashId::from_argument(self.text) {
            _ if self.text.contains(':') => StashError::NotHere(self.text.into()),
            Ok(_) => StashError::NotFound(self.text.into()),
            Err(invalid) => invalid,
        }
    }
}

fn whole_hash(text: &str) -> Option<Hash> {
    Reference::from_argument(text)?.hash()
}

/// A root is only a grant, so the target's project comes before it. A person's own directory comes first.
async fn checkpoint(cx: &Context, point: Point, target: Option<&Located>) -> Result<Kept> {
    let mut worktrees = [None, Scope::of_caller(cx).await?.home.clone()];
    if let Some(home) = &worktrees[1]
        && let Some(moved) = Caller::moved_from(cx, home).await?
    {
        worktrees[1] = Some(moved);
    }
    if let Some(target) = target {
        worktrees[0] = Worktree::around(cx, &target.real, OutsideGit::Nearest).await?;
    }
    if cx.terms().authority == Authority::Person {
        worktrees.reverse();
    }
    if let Some(directory) = target.map(|target| &target.real).or(cx.home_directory())
        && worktrees.iter().all(Option::is_none)
        && let Some(worktree) = Worktree::around(cx, directory, OutsideGit::NearestOrItself).await?
    {
        let worktree = worktree.for_recovery(cx).await?;
        // Once it has files, it could no longer be told from an unrelated directory.
        let is_restored = target.is_some() && worktree.id().is_some();
        worktrees[0] = Some(if is_restored { worktree.register(cx).await? } else { worktree });
    }
    for worktree in worktrees.into_iter().flatten() {
        let (Some(timeline), packs) = Packs::after(cx, worktree.timeline(cx)).await? else { continue };
        let resolved = timeline.resolve(&packs, point).await?;
        let (checkpoint, turn) = (resolved.checkpoint()?.clone(), resolved.turn);
        let label = if turn.kind == Kind::Manual { turn.label } else { String::new() };
        return Ok(Kept {
            project: worktree.project.id,
            at: if matches!(point, Point::After(_)) { turn.until } else { turn.at },
            top: Some(worktree.top),
            what: What::Checkpoint { point, label, checkpoint, latest: timeline.latest },
        });
    }
    Err(TimelineError::NoCheckpoints.into())
}

/// The whole of a hash that the caller sees, given its start. Anything else is returned as it is.
pub async fn complete_hash(cx: &Context, spelling: &str) -> Result<String> {
    let Some(range) = Prefix::from_argument(spelling).map(|prefix| prefix.range()) else {
        return Ok(spelling.into());
    };
    let (scope, packs) = (Scope::of_caller(cx).await?, Packs::open(cx).await?);
    let loose = prefix::loose(cx, &range).await?.into_iter().filter(|(_, claims)| scope.sees_blob(claims));
    let mut found = BTreeSet::from_iter(loose.map(|(hash, _)| hash));
    let mut packed = packs.hashes_in(&range).await?;
    packed.retain(|hash| !found.contains(hash));
    found.extend(list::held_in_scope(cx, &scope, packed).await?);
    match Vec::from_iter(found.iter().take(LISTED_CANDIDATES).map(Hash::to_string)).as_slice() {
        [] => Ok(spelling.into()),
        [only] => Ok(only.clone()),
        several => Err(Error::AmbiguousHash(spelling.into(), several.join(", ")).into()),
    }
}
