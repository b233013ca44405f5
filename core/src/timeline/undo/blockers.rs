//! Which later turns are in the way of an undo.

use alloc::{collections::BTreeSet, vec::Vec};

use super::{Conflict, lines::text_of};
use crate::{
    snapshot::tree::{self, Selection},
    store::pack::Packs,
    timeline::{
        Result, Timeline, Turn,
        authorship::{Origin, origins_of},
        changes::Comparer,
        listing::Turns,
    },
};

/// Finding them costs a blame each.
const EXPLAINED_CONFLICTS: usize = 20;

/// Gives the first conflicts the turns that have changed their file since `target`, or if it can tell, their lines.
pub async fn name(
    timeline: &Timeline,
    packs: Packs,
    target: &Turn,
    conflicts: &mut [Conflict],
) -> Result<()> {
    let count = conflicts.len().min(EXPLAINED_CONFLICTS);
    let conflicts = &mut conflicts[..count];
    let Some(now) = timeline.latest.as_ref().filter(|_| count > 0) else { return Ok(()) };
    let paths = Selection(conflicts.iter().map(|conflict| conflict.path.clone()).collect());
    let (mut turns, mut comparer) = (Turns::of(timeline, &packs), Comparer::new(packs.clone()));
    while let Some((turn, is_undone)) = turns.next().await?.filter(|(turn, _)| turn.number > target.number) {
        let takes_back_later =
            turn.reversal.iter().flat_map(|it| &it.turns).any(|it| *it.start() > target.number);
        if is_undone || takes_back_later {
            continue;
        }
        let changed = comparer.differences(&turn.stretches, &paths).await?;
        for conflict in conflicts.iter_mut() {
            if changed.iter().any(|file| file.path.starts_with(&conflict.path)) {
                conflict.turns.push(turn.number);
            }
        }
    }
    for Conflict { path, lines, turns, .. } in conflicts.iter_mut().filter(|it| it.turns.len() > 1) {
        let Some(text) = text_of(&packs, tree::find(&packs, now.root, path).await?.as_ref()).await? else {
            continue;
        };
        let origins = origins_of(timeline, &packs, &timeline.top.path, path, text).await?;
        let author = |line: usize| match **origins.get(line.checked_sub(1)?)? {
            Origin::Turn { number, .. } => Some(number),
            Origin::Git { .. } => None,
        };
        let authors =
            BTreeSet::from_iter(lines.iter().flat_map(|range| range.first..=range.last).filter_map(author));
        let writers = Vec::from_iter(turns.iter().copied().filter(|turn| authors.contains(turn)));
        // No line shows who has only deleted some.
        if !writers.is_empty() {
            *turns = writers;
        }
    }
    Ok(())
}
