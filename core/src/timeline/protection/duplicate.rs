//! Duplicating many files in the cheapest way that their volumes allow.

use alloc::vec::Vec;

use super::{BATCH, Threat};
use crate::engine::{
    effect::{Change, Duplication, IoError, IoResult, Place, Stopped, ask},
    limits::KIB,
    task::{Context, Window},
};

/// Making a file takes about as long as copying so much.
const FILE_COST_BYTES: u64 = 32 * KIB as u64;

pub struct Job {
    pub from: Place,
    pub to: Place,
    pub size: u64,
    pub threat: Threat,
}

/// Clones and copies are durable afterwards, apart from their names. Returns the positions of the jobs that have failed,
/// or would have taken more than `most_copied_bytes`.
pub async fn duplicate(cx: &Context, jobs: &[Job], most_copied_bytes: u64) -> IoResult<Vec<usize>> {
    let (linkable, mut left): (Vec<_>, Vec<_>) =
        (0..jobs.len()).partition(|at| jobs[*at].threat == Threat::Unlinked);
    left.extend(attempt(cx, jobs, &linkable, Duplication::Link).await?);
    let mut written = left.clone();
    left = attempt(cx, jobs, &left, Duplication::Clone).await?;
    left.sort_by_key(|at| jobs[*at].size);
    let (mut room, mut fitting) = (most_copied_bytes, 0);
    for at in &left {
        let Some(rest) = room.checked_sub(jobs[*at].size.max(FILE_COST_BYTES)) else { break };
        (room, fitting) = (rest, fitting + 1);
    }
    let mut failed = left.split_off(fitting);
    left.sort_unstable();
    failed.extend(attempt(cx, jobs, &left, Duplication::Copy).await?);
    failed.sort_unstable();
    written.retain(|at| failed.binary_search(at).is_err());
    if !written.is_empty() {
        cx.apply([Change::Sync { places: written.into_iter().map(|at| jobs[at].to.clone()).collect() }])
            .await?;
    }
    Ok(failed)
}

/// Returns those of `chosen` that have failed.
async fn attempt(cx: &Context, jobs: &[Job], chosen: &[usize], way: Duplication) -> IoResult<Vec<usize>> {
    let (mut unsent, mut window, mut failed) =
        (Vec::from_iter(chosen.chunks(BATCH).rev()), Window::new(cx), Vec::new());
    let change =
        |at: &usize| Change::Duplicate { from: jobs[*at].from.clone(), to: jobs[*at].to.clone(), way };
    loop {
        let next = || {
            unsent
                .pop()
                .map(|batch| (batch, cx.ask(ask::Apply { changes: batch.iter().map(change).collect() })))
        };
        match window.pull(next).await? {
            None => return Ok(failed),
            Some((_, Ok(()))) => {}
            // The volume cannot do it, and the rest of the batch is likely to lie there too.
            Some((batch, Err(Stopped { index, error: IoError::Other(_) | IoError::NoSpace }))) => {
                failed.extend(&batch[index..]);
            }
            Some((batch, Err(Stopped { index, .. }))) => {
                failed.push(batch[index]);
                unsent.extend(Some(&batch[index + 1..]).filter(|rest| !rest.is_empty()));
            }
        }
    }
}
