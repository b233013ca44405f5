//! What a call has done to the things that a worktree's checkpoints leave out, apart from those that were protected.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{
    Areas,
    areas::{is_seen_by_git, valuable_spots},
    place_of,
};
use crate::{
    content::command::Act,
    engine::{
        effect::{IoResult, Kind, ask},
        path::RelPath,
        task::Context,
    },
    git,
    snapshot::{
        directory::{SkipReason, is_git},
        tree,
    },
    store::pack::Packs,
    timeline::{
        Checkpoint, Result,
        call::{Call, Reach, Target},
        coverage::{Coverage, Skip},
        whose::evidence::{SOON, TICKS},
    },
};

/// After a command, so many of the things that are left out are looked at.
const INSPECTED_SPOTS: usize = 64;

/// Its paths start at `/`.
#[derive(Default)]
pub struct Aftermath {
    /// What the call has made and named, so that an undo can remove it.
    pub created: Vec<RelPath>,
    /// The directories that it has made above those.
    pub directories: BTreeSet<RelPath>,
    /// What it has changed or made without a warning.
    pub lost: Vec<RelPath>,
}

impl Aftermath {
    pub async fn of(packs: &Packs, top: &RelPath, call: &Call, now: &Checkpoint) -> Result<Self> {
        let (cx, mut aftermath) = (&packs.cx, Self::default());
        let before = &Coverage::read(packs, call.from.coverage).await?;
        if call.start.reach == Reach::Anything || call.start.protection.is_none() {
            aftermath.find_lost(cx, top, call, before).await?;
        }
        if call.from.coverage == now.coverage {
            return Ok(aftermath);
        }
        let after = &Coverage::read(packs, now.coverage).await?;
        let edited = call.start.targets.iter().filter(|_| call.start.reach == Reach::Edit);
        let edited = edited.filter_map(|target| after.blind_spot(&target.path.strip_prefix(top)?));
        let spots = BTreeSet::from_iter(valuable_spots(after).chain(edited));
        for spot in spots.into_iter().filter(|spot| before.blind_spot(spot).is_none()) {
            // What has only outgrown the checkpoints is still in the one before.
            if aftermath.lost.len() <= INSPECTED_SPOTS
                && tree::find(packs, call.from.root, spot).await?.is_none()
            {
                aftermath.add_new(packs, top, call, (spot, after)).await?;
            }
        }
        Ok(aftermath)
    }

    async fn add_new(
        &mut self,
        packs: &Packs,
        top: &RelPath,
        call: &Call,
        (spot, coverage): (&RelPath, &Coverage),
    ) -> Result<()> {
        let (path, is_seen_by_git) = (top.join(spot), is_seen_by_git(coverage, spot));
        // An undo deletes only what it can keep for a redo.
        let is_unread =
            matches!(coverage.skipped.get(spot), Some(Skip(SkipReason::Unreadable | SkipReason::Changing)));
        if call.start.protection.is_some()
            && !is_unread
            && is_aimed_at(&packs.cx, call, &path, is_seen_by_git).await?
        {
            for above in spot.ancestors().map(|above| RelPath::default().child(above)) {
                if tree::find(packs, call.from.root, &above).await?.is_none() {
                    self.directories.insert(top.join(&above));
                }
            }
            self.created.push(path);
            return Ok(());
        }
        let is_noticeable = is_seen_by_git || is_git(spot.name());
        if call.start.writes(&path) || call.start.reach == Reach::Anything && is_noticeable {
            self.lost.push(path);
        }
        Ok(())
    }

    async fn find_lost(
        &mut self,
        cx: &Context,
        top: &RelPath,
        call: &Call,
        before: &Coverage,
    ) -> IoResult<()> {
        let areas = Areas { cx, top, coverage: before, reach: call.start.reach };
        let mut aimed_at = Vec::new();
        for target in &call.start.targets {
            aimed_at.extend(areas.within(target).await?.into_iter().map(|area| (area.start, target.act)));
        }
        let is_protected = call.start.protection.is_some();
        if !is_protected {
            self.lost.extend(aimed_at.iter().filter(|(_, act)| act.is_named()).map(|(path, _)| path.clone()));
        }
        if call.start.reach != Reach::Anything {
            return Ok(());
        }
        for spot in valuable_spots(before).take(INSPECTED_SPOTS) {
            let path = top.join(spot);
            let is_watched = is_protected && aimed_at.iter().any(|(aim, _)| aim.starts_with(&path));
            if !is_watched
                && is_harmed(cx, &path, call.began_at.as_nanosecond(), before.skipped.contains_key(spot))
                    .await?
            {
                self.lost.push(path);
            }
        }
        Ok(())
    }
}

/// Whether it is gone or has been written to since then. A directory of data is harmed if its entries have changed, and
/// none is new.
async fn is_harmed(cx: &Context, path: &RelPath, since: i128, is_data: bool) -> IoResult<bool> {
    let Some(stat) = git::inspect(cx, path).await? else { return Ok(true) };
    let has_changed = i128::from(stat.stamp.modified) > since;
    if !has_changed || stat.kind != Kind::Directory || !is_data {
        return Ok(has_changed && stat.kind == Kind::File);
    }
    let (directory, earliest) = (place_of(cx, path), since - TICKS.as_nanos());
    let listing = cx
        .ask(ask::List { directories: Vec::from([directory.clone()]) })
        .await?
        .into_iter()
        .flatten()
        .flatten();
    let touched = listing.filter(|(_, stat)| i128::from(stat.stamp.changed) > earliest);
    let details = cx.describe(touched.map(|(name, _)| directory.child(name)).collect()).await?;
    Ok(details
        .into_iter()
        .all(|it| it.and_then(|it| it.born).is_some_and(|born| i128::from(born) <= earliest)))
}

/// What a command does not name may be a download of the person's, unless it came at once.
async fn is_aimed_at(cx: &Context, call: &Call, path: &RelPath, is_seen_by_git: bool) -> IoResult<bool> {
    let is_named = |target: &Target| match target.act {
        Act::Makes => is_git(path.name()) && target.names(path),
        Act::Writes | Act::Amends => {
            target.names(path) || is_git(path.name()) && target.names(&path.parent())
        }
        _ => false,
    };
    if call.start.targets.iter().any(is_named) {
        return Ok(true);
    }
    let checks_out = is_seen_by_git && call.start.targets.iter().any(|target| target.act.checks_out());
    let latest = call.began_at.as_nanosecond() + SOON.as_nanos();
    Ok((checks_out || call.start.writes(path))
        && git::inspect(cx, path).await?.is_some_and(|stat| i128::from(stat.stamp.changed) <= latest))
}
