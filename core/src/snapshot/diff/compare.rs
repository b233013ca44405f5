//! Setting a snapshot beside a directory, or beside another snapshot.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{LeftOut, Omission, Result};
use crate::{
    engine::path::covering,
    snapshot::{
        Snapshot, TreeKind,
        directory::{
            Beside, Examined, Intake, Located, Outcome, Presence, Purpose, Rules, SkipReason, StatCache,
            Walk, Want,
        },
        tree::{Diff, Difference, Selection, Unmet},
    },
    store::pack::Packs,
};

#[derive(Default)]
pub struct Comparison {
    /// The files and links that differ, if only in their modes.
    pub differences: Vec<Difference>,
    pub unchanged: u64,
    /// What could not be compared.
    pub left_out: Vec<LeftOut>,
}

/// The directory's side is what a save with the stash's options would take now, and all that the stash has.
pub async fn with_directory(
    packs: &Packs,
    snapshot: &Snapshot,
    target: &Located,
    selection: Selection,
) -> Result<Comparison> {
    let (cx, mut unmet, mut comparison) = (&packs.cx, Unmet::new(&selection), Comparison::default());
    let rules = match &snapshot.rules {
        Rules { gitignore: true, exclude, .. } => {
            Rules::of_git(cx, target, exclude.clone()).await?.entering_top()
        }
        // It has no rules of its own, and the directory may have ignored files that nobody asked to see.
        _ if matches!(snapshot.kind, Some(TreeKind::Undo { .. })) => {
            Rules::of_git(cx, target, Vec::new()).await?.entering_top()
        }
        rules => rules.clone(),
    };
    // A copy that no repository lists has no rules from above but the stash's.
    let rules = if rules.inherited.is_empty() {
        Rules { inherited: snapshot.rules.inherited.clone(), ..rules }
    } else {
        rules
    };
    let mut cache = StatCache::open(cx, &target.real, &rules).await?;
    let tree = Beside {
        packs: packs.clone(),
        root: snapshot.root,
        vouched_entries: snapshot.entry_count(),
        selection,
    };
    let walk = Walk::new(cx, target.place.clone(), &rules).tolerant().seeing_as_git(target).await?;
    let walk = walk.beside(tree, true, |_, _| Want::UnlessIgnored);
    let mut intake = Intake::new(cx, walk, Purpose::Compare, Some(&mut cache));
    while let Some(batch) = intake.next_batch().await? {
        for entry in batch {
            let (new, Examined { seen, outcome, .. }) = (entry.node(), entry);
            if new.is_some() || seen.stored.is_some() {
                unmet.meet(&seen.path);
            }
            if matches!(seen.presence, Presence::Unlisted(SkipReason::Unreadable))
                || matches!(outcome, Outcome::Skipped(SkipReason::Unreadable))
            {
                unmet.meet_all_in(&seen.path);
                comparison.left_out.push(LeftOut { path: seen.path, reason: Omission::Unreadable });
                continue;
            }
            if matches!(seen.presence, Presence::Unlisted(SkipReason::Repository))
                && !snapshot.skipped.contains(&seen.path)
            {
                comparison.left_out.push(LeftOut { path: seen.path.clone(), reason: Omission::Repository });
            }
            let is_stored_file = seen.stored.as_ref().is_some_and(|node| !node.is_directory());
            match (Difference { path: seen.path, old: seen.stored, new }).in_files() {
                Some(difference) => comparison.differences.push(difference),
                None => comparison.unchanged += u64::from(is_stored_file),
            }
        }
    }
    unmet.finish(packs, snapshot.root).await?;
    Ok(comparison)
}

pub async fn with_stash(
    packs: &Packs,
    [old, new]: [&Snapshot; 2],
    selection: Selection,
) -> Result<Comparison> {
    let (mut unmet, mut differences) = (Unmet::new(&selection), Vec::new());
    let stored_files = count_files(packs, old, &selection, &mut unmet).await?;
    let entries = old.entry_count().saturating_add(new.entry_count());
    let mut diff = Diff::new(packs, Some(old.root), new.root, selection, entries);
    while let Some(difference) = diff.next().await? {
        unmet.meet(&difference.path);
        differences.extend(difference.in_files());
    }
    unmet.finish(packs, old.root).await?;
    let lost_or_changed = differences.iter().filter(|difference| difference.old.is_some()).count() as u64;
    // What the second save could not take was not deleted.
    let mut left_out = BTreeSet::new();
    differences.retain(|difference| {
        let top = covering(&new.skipped, &difference.path).filter(|_| difference.new.is_none());
        left_out.extend(top);
        top.is_none()
    });
    let left_out =
        left_out.into_iter().map(|path| LeftOut { path: path.clone(), reason: Omission::Skipped }).collect();
    Ok(Comparison { differences, unchanged: stored_files.saturating_sub(lost_or_changed), left_out })
}

async fn count_files(
    packs: &Packs,
    snapshot: &Snapshot,
    selection: &Selection,
    unmet: &mut Unmet,
) -> Result<u64> {
    if selection.0.is_empty() {
        return Ok(snapshot.totals.files);
    }
    let (mut cursor, mut files) = (snapshot.cursor(packs, selection.clone()), 0);
    while let Some(entry) = cursor.next().await? {
        unmet.meet(&entry.path);
        files += u64::from(!entry.node.is_directory());
    }
    Ok(files)
}
