//! Giving new entries the owners that they would have had, as when root restores in someone else's project.

use alloc::vec::Vec;

use super::{Result, plan::Plan, staging::Staging};
use crate::{
    engine::{
        effect::{Change, Details},
        task::APPLY_BATCH,
    },
    snapshot::tree::{Cursor, Entry},
};

/// A replaced file keeps its owner, and anything else gets that of its directory, as far as the process may.
pub async fn keep(staging: &Staging<'_>, plan: &Plan) -> Result<()> {
    let written = Vec::from_iter(plan.steps.iter().filter_map(|step| Some((step, step.written()?))));
    for batch in written.chunks(APPLY_BATCH) {
        let places = batch.iter().flat_map(|(step, _)| {
            let model = if step.displaces() { step.path.clone() } else { step.path.parent() };
            [staging.place(&step.path), staging.at(&model)]
        });
        let (details, mut changes) = (staging.cx.describe(places.collect()).await?, Vec::new());
        for ((step, node), details) in batch.iter().zip(details.chunks(2)) {
            let &[Some(new), Some(model @ Details { user, group, .. })] = details else { continue };
            let place = staging.place(&step.path);
            if new.group != group && step.displaces() {
                changes.push(Change::SetOwner { place: place.clone(), user: None, group });
            }
            let change = Change::SetOwner { place, user: Some(user), group };
            if new.user != user && !node.is_directory() {
                changes.push(change);
            } else if new.user != user && staging.cx.apply([change]).await.is_ok() {
                let top = Entry { path: step.path.clone(), node: (*node).clone() };
                hand_over(staging, plan, plan.all_of([top]), model).await?;
            }
        }
        staging.cx.apply_regardless(&changes).await;
    }
    Ok(())
}

async fn hand_over(staging: &Staging<'_>, plan: &Plan, mut cursor: Cursor, owner: Details) -> Result<()> {
    while let Some(entries) = plan.next_written(&mut cursor).await? {
        let (user, group) = (Some(owner.user), owner.group);
        let changes =
            entries.iter().map(|entry| Change::SetOwner { place: staging.place(&entry.path), user, group });
        staging.cx.apply_regardless(&Vec::from_iter(changes)).await;
    }
    Ok(())
}
