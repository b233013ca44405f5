//! The states that a project has gone through.

use alloc::{collections::BTreeMap, vec::Vec};

use crate::{
    engine::hash::Hash,
    store::pack::Packs,
    timeline::{Point, Result, Step, Timeline, TimelineError, listing::in_order},
};

#[derive(Clone, Copy)]
pub struct State {
    pub root: Hash,
    /// The step that led to it, or the turn if it has only one, or its steps have expired.
    pub point: Point,
}

/// Oldest first.
pub async fn all(timeline: &Timeline, packs: &Packs) -> Result<Vec<State>> {
    let (turns, mut steps) = (timeline.turns.all(packs).await?, BTreeMap::<u64, Vec<Step>>::new());
    for step in timeline.steps.all(packs).await?.into_iter().rev().filter(|step| !step.stretch.is_empty()) {
        steps.entry(step.turn).or_default().push(step);
    }
    let changes = in_order(&turns);
    let (first, start) = changes.first().ok_or(TimelineError::NothingToShow)?;
    let origin = turns.iter().find(|turn| turn.is_first).map(|turn| Point::After(turn.number));
    let mut states =
        Vec::from([State { root: start.before.root, point: origin.unwrap_or(Point::Before(first.number)) }]);
    for (turn, stretch) in changes {
        // The next step comes last.
        let own = steps.entry(turn.number).or_default();
        let last = own.iter().rposition(|step| step.stretch.after.root == stretch.after.root);
        match last.filter(|_| turn.step_count > 1) {
            Some(last) => states.extend(own.drain(last..).rev().map(|step| State {
                root: step.stretch.after.root,
                point: Point::Step(step.turn, step.number),
            })),
            None => states.push(State { root: stretch.after.root, point: Point::After(turn.number) }),
        }
    }
    states.dedup_by_key(|state| state.root);
    Ok(states)
}

/// The position of a checkpoint among them.
pub async fn find(states: &[State], timeline: &Timeline, packs: &Packs, point: Point) -> Result<usize> {
    let root = timeline.resolve(packs, point).await?.checkpoint()?.root;
    // The project may have been in that state more than once.
    let alike = states.iter().enumerate().filter(|(_, state)| state.root == root);
    let earlier = alike.clone().rfind(|(_, state)| state.point.turn() <= point.turn());
    earlier.or(alike.clone().next()).map(|(at, _)| at).ok_or(TimelineError::NoSuchStep(point))
}
