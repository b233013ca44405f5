//! Removing a timeline, or all that a project has. None of it needs room on the disk.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    vec::Vec,
};

use super::Result;
use crate::{
    engine::{
        effect::{Change, IoResult, ask, if_present},
        error::ErrorKind,
        hash::Hash,
        task::Context,
    },
    evo::{LockedIndex, Named},
    project::{ProjectId, Scope, Worktree, registry::LockedRegistry},
    runs::{self, RunError},
    search,
    stash::{catalogue, unignored},
    store::{self, Lock, Writing, claims::Claims, layout, listing::LooseCursor, loose},
    timeline::{PATIENCE, Recorder, TimelineError, TimelineFile, attempts, protection::Protection},
};

/// Lets all of a worktree's checkpoints and text go.
pub async fn clear_timeline(cx: &Context, worktree: &Worktree) -> Result<()> {
    worktree.timeline(cx).await?.ok_or(TimelineError::NoCheckpoints)?;
    let own = worktree.timeline_file();
    let cleared = async {
        let mut recorder = Recorder::begin(cx, worktree, PATIENCE).await?;
        recorder.settled().0.clear();
        recorder.commit().await
    };
    let keeps_own = match cleared.await {
        Ok(()) => true,
        // The numbers of its turns then start again.
        Err(error) if error.kind() == ErrorKind::NoSpace => false,
        Err(error) => return Err(error.into()),
    };
    for file in TimelineFile::all(cx, own.project).await? {
        if file.worktree == own.worktree && !(keeps_own && file == own) {
            file.remove(cx).await?;
        }
    }
    for (protection, _) in Protection::all(cx, own.project).await? {
        if protection.id.is_of(&own.worktree) {
            protection.remove().await;
        }
    }
    Ok(())
}

/// Removes the project's records and the loose blobs that only it claims. Returns the size of those blobs, and of its protected files. What it had
/// in the packs and the caches is left to a vacuum.
pub async fn erase_project(cx: &Context, scope: &Scope, project: ProjectId) -> Result<u64> {
    store::prepare_to_remove(cx).await?;
    let runs = runs::of_parts(cx, scope, &[project]).await?;
    for run in &runs {
        if run.is_in_use(cx).await {
            return Err(RunError::InUse(run.id()).into());
        }
    }
    for run in runs.iter().filter(|run| run.spool.is_some()) {
        run.remove(cx).await?;
    }
    store::empty_directory(cx, &layout::runs(project)).await?;
    for file in TimelineFile::all(cx, project).await? {
        file.remove(cx).await?;
    }
    let mut protected_bytes = 0;
    for (protection, bytes) in Protection::all(cx, project).await? {
        protection.remove().await;
        protected_bytes += bytes;
    }
    let lock = Lock::Records.exclusive(cx).await?;
    catalogue::erase(cx, project).await?;
    store::empty_directory(cx, &layout::stashes(project)).await?;
    store::empty_directory(cx, &layout::dropped(project)).await?;
    drop(lock);
    search::erase_project(cx, project).await?;
    let freed = protected_bytes + erase_blobs(cx, project).await?;

    let registered = scope.project(project);
    for holder in registered.iter().flat_map(|project| project.holders()) {
        let attempts = attempts::of(cx, &holder.top.path).await?.into_iter().map(|attempt| attempt.removal());
        let notes = unignored::files_of(&holder.top).into_iter().map(|place| Change::Remove { place });
        cx.apply_regardless(&Vec::from_iter(attempts.chain(notes))).await;
    }
    // One that is still there stays a project, or what is done in it would go to the shared part.
    let is_gone = match registered {
        Some(project) => project.holder.top.whereabouts(cx).await?.is_none(),
        None => true,
    };
    if is_gone {
        LockedRegistry::open(cx).await?.remove(project).await?;
    }
    Ok(freed)
}

/// The loose blobs that each project claims, with whether it alone does.
pub async fn claimed_blobs(cx: &Context) -> IoResult<BTreeMap<ProjectId, Vec<(Hash, bool)>>> {
    let (mut cursor, mut claimed) = (LooseCursor::after(cx, None).await?, BTreeMap::<_, Vec<_>>::new());
    while let Some(blobs) = cursor.next().await? {
        for (hash, Claims(projects)) in blobs {
            for project in &projects {
                claimed.entry(*project).or_default().push((hash, projects.len() == 1));
            }
        }
    }
    Ok(claimed)
}

pub async fn loose_bytes(cx: &Context, hashes: impl Iterator<Item = Hash>) -> IoResult<u64> {
    let stats = cx.ask(ask::Inspect { places: hashes.map(layout::blob).collect() }).await?;
    Ok(stats.iter().flatten().map(|stat| stat.stamp.size).sum())
}

/// A blob that another's revision names stays, with its claim, which now shows it to nobody.
async fn erase_blobs(cx: &Context, project: ProjectId) -> Result<u64> {
    let Some(claimed) = claimed_blobs(cx).await?.remove(&project) else { return Ok(0) };
    let writing = Writing::begin(cx).await?;
    let locked = LockedIndex::open(cx, &writing).await?;
    locked.rescan().await?;
    let revisions = BTreeSet::from_iter(
        locked.index.subjects().values().flat_map(|history| history.revisions.keys().copied()),
    );
    let sole = claimed.iter().filter(|(_, is_sole)| *is_sole).map(|(hash, _)| *hash);
    let (own_revisions, mut others): (Vec<_>, Vec<_>) = sole.partition(|hash| revisions.contains(hash));
    let mut freed = loose_bytes(cx, own_revisions.iter().copied()).await?;
    cx.apply(Vec::from_iter(
        own_revisions.iter().map(|hash| Change::Remove { place: layout::annotation(*hash) }),
    ))
    .await?;
    if_present(cx.apply([Change::Sync { places: Vec::from([layout::annotations()]) }]).await)?;
    locked.remove(&own_revisions).await?;

    let named = Named::find(cx).await?;
    others.retain(|hash| !named.by.contains_key(hash));
    drop(locked);
    drop(writing);
    // Another project may have added one meanwhile, and none can now.
    let _alone = Lock::Store.exclusive(cx).await?;
    let claims = others.iter().zip(Claims::of_each(cx, &others).await?);
    let (sole, taken): (Vec<_>, Vec<_>) = claims.partition(|(_, claims)| claims.0 == [project]);
    let sole = Vec::from_iter(sole.into_iter().map(|(hash, _)| *hash));
    freed += loose_bytes(cx, sole.iter().copied()).await?;
    loose::remove(cx, &sole).await?;
    let shared = claimed
        .iter()
        .filter(|(_, is_sole)| !is_sole)
        .map(|(hash, _)| hash)
        .chain(taken.iter().map(|(hash, _)| *hash));
    cx.apply(Vec::from_iter(shared.map(|hash| Change::Remove { place: layout::claim(*hash, project) })))
        .await?;
    Ok(freed)
}
