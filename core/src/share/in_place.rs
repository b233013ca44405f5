//! Reading a stash where it lies on a remote, named as `REMOTE:STASH`.

use super::{
    Depth, ROUNDS, Remote, Result, ShareError,
    remote::ledger::{Placed, SharedStash},
};
use crate::{
    engine::{error::ErrorKind, json, task::Context},
    kept::Ref,
    stash::{Record, StashError, StashId, lookup},
    store::pack::AllPacks,
};

/// The stash, and packs that fetch only the blocks which are read.
pub async fn open(cx: &Context, remote: &str, stash: &str) -> Result<(Record, AllPacks)> {
    let mut remote = Remote::open_sound(cx, remote, Depth::Stashes).await?;
    for _ in 0..ROUNDS {
        let stash = pick(&remote, stash.trim())?;
        let record = stash.item.record()?;
        if record.is_undo() {
            return Err(ShareError::Undo);
        }
        record.check_size()?;
        let error = match remote.packs_of(stash).await {
            Ok(packs) => return Ok((Record { id: remote.qualify(&record.id), ..record }, packs)),
            Err(error) if error.kind() == ErrorKind::Damaged => error,
            Err(error) => return Err(error),
        };
        let later = remote.reopen(Depth::Stashes).await?;
        if !later.has_moved_on_from(&remote) {
            return Err(error);
        }
        remote = later;
    }
    Err(ShareError::Busy)
}

/// By the rules of [`lookup::pick`], without parsing every record.
fn pick<'a>(remote: &'a Remote, name: &str) -> Result<&'a Placed<SharedStash>> {
    let (stashes, quoted) = (remote.stashes(), json::to_string(name));
    let is_named = |stash: &SharedStash| {
        !name.is_empty()
            && stash.json.contains(&quoted)
            && stash.record().is_ok_and(|record| record.name == name)
    };
    let found = (stashes.iter().find(|stash| stash.item.id.as_str() == name))
        .or_else(|| stashes.iter().find(|stash| is_named(&stash.item)))
        .or(stashes.first().filter(|_| name.eq_ignore_ascii_case("latest")));
    found.copied().map_or_else(|| by_id(remote, name), Ok)
}

/// The stash with this id, or the only one whose id begins so.
fn by_id<'a>(remote: &'a Remote, id: &str) -> Result<&'a Placed<SharedStash>> {
    let stashes = || remote.ledger.head.stashes.values();
    if let Some(exact) = stashes().find(|stash| stash.item.id.as_str() == id) {
        return Ok(exact);
    }
    lookup::by_prefix(stashes().map(|stash| (&stash.item.id, stash)), id).map_err(|error| match error {
        StashError::NotFound(id) => ShareError::NoSuchStash(id),
        other => other.into(),
    })
}

impl Remote {
    /// The id may have the remote's name before it.
    pub fn identified(&self, id: &str) -> Result<StashId> {
        match by_id(self, self.unqualified(id)) {
            Err(ShareError::NoSuchStash(id)) => Err(ShareError::NoSuchId(id)),
            found => Ok(found?.item.id.clone()),
        }
    }

    pub(super) fn unqualified<'a>(&self, name: &'a str) -> &'a str {
        let parts =
            Ref::parse(&self.storage.cx, name).on_remote().filter(|(remote, _)| *remote == self.name());
        parts.map_or(name.trim(), |(_, bare)| bare)
    }
}
