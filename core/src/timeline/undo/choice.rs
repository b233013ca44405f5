//! Which turn an undo means.

use alloc::{collections::BTreeSet, format, string::String, vec::Vec};

use super::{Aim, Extent, TakeBack};
use crate::{
    engine::task::Context,
    store::pack::Packs,
    timeline::{
        Kind, Point, Resolved, Result, Timeline, TimelineError, Turn,
        changes::Comparer,
        listing::Turns,
        model::{ProtectedFiles, Stretch, has_changed_git},
        protection::Protection,
    },
};

const CANDIDATES: usize = 5;
/// Beyond so many turns, another conversation's is no candidate.
const CONSIDERED_TURNS: usize = 24;
const LABEL_CHARACTERS: usize = 40;

/// Whose turns an undo without a number chooses from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Among {
    Everyones,
    Conversation(String),
    /// An agent asks, and it is not known which. That matters only if several have turns.
    Unknown,
    /// Several are asking at once.
    OneOfSeveral,
}

pub struct Choice {
    pub target: Resolved,
    pub is_undone: bool,
    /// What the undos did that took back only the certain part of it, oldest first.
    pub earlier_undos: Vec<Stretch>,
    /// For a rewind: those of all that came after its target, oldest first.
    pub later: Vec<Stretch>,
}

impl TakeBack {
    pub(super) async fn choose(&self, timeline: &Timeline, packs: Packs) -> Result<Choice> {
        let (mut turns, mut comparer) = (Turns::of(timeline, &packs), Comparer::new(packs));
        let named = match self.aim {
            Aim::Rewind(point) => {
                let target = timeline.resolve(&comparer.packs, point).await?;
                let later = stretches_after(&target, &mut turns).await?;
                return Ok(Choice { target, is_undone: false, earlier_undos: Vec::new(), later });
            }
            Aim::Undo(Some(point)) => Some(timeline.resolve(&comparer.packs, point).await?.change()?),
            Aim::Undo(None) | Aim::Redo | Aim::Discard => None,
        };
        let (mut partial, mut others) = (Vec::<Turn>::new(), Vec::new());
        while let Some((turn, is_undone)) = turns.next().await? {
            if !is_undone && turn.reversal.as_ref().is_some_and(|reversal| reversal.part_of.is_some()) {
                partial.insert(0, turn.clone());
            }
            let target = match &named {
                Some(named) if named.turn.number == turn.number => named.clone(),
                None if !is_undone && self.is_default(&turn, &mut comparer).await? => {
                    if !self.is_callers(&turn, &mut turns, &mut comparer, &mut others).await? {
                        continue;
                    }
                    Resolved::whole(turn)
                }
                _ => continue,
            };
            partial.retain(|undo| undo.reversal.as_ref().is_some_and(|it| it.part_of == Some(target.point)));
            let earlier_undos = partial.into_iter().flat_map(|undo| undo.stretches).collect();
            return Ok(Choice { target, is_undone, earlier_undos, later: Vec::new() });
        }
        Err(match self.aim {
            _ if !others.is_empty() => TimelineError::NotTheCallers(describe(&others)),
            Aim::Redo => TimelineError::NothingToRedo,
            _ => TimelineError::NothingToUndo,
        })
    }

    async fn is_default(&self, turn: &Turn, comparer: &mut Comparer) -> Result<bool> {
        Ok(match self.aim {
            Aim::Redo => can_be_redone(turn),
            _ if turn.kind != Kind::Agent => false,
            _ if self.paths.is_everything() && self.has_changed_more_than_files(turn) => true,
            _ if self.has_changed_protected_paths(turn, &comparer.packs.cx).await? => true,
            _ => !comparer.differences(&turn.stretches, &self.paths).await?.is_empty(),
        })
    }

    fn has_changed_more_than_files(&self, turn: &Turn) -> bool {
        turn.has_gone_out_of_reach()
            || turn.stretches.iter().any(|stretch| stretch.protected().next().is_some())
            || self.extent == Extent::All && has_changed_git(&turn.stretches)
    }

    async fn has_changed_protected_paths(&self, turn: &Turn, cx: &Context) -> Result<bool> {
        for ProtectedFiles { id, .. } in turn.stretches.iter().flat_map(Stretch::protected) {
            let changes = Protection::new(cx, self.worktree.project.id, id.clone()).changes().await?;
            let mut inner = changes
                .iter()
                .flatten()
                .filter_map(|change| change.path.strip_prefix(&self.worktree.top.path));
            if inner.any(|path| self.paths.holds(&path)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `rest` are the turns before it. One that is another conversation's is added to `others`.
    async fn is_callers(
        &self,
        turn: &Turn,
        rest: &mut Turns,
        comparer: &mut Comparer,
        others: &mut Vec<Turn>,
    ) -> Result<bool> {
        match &self.among {
            Among::Everyones => {}
            Among::Conversation(id) if turn.conversation.as_ref() == Some(id) => {}
            // A person who has undone something may ask any agent to bring it back.
            _ if turn.kind == Kind::Undo && turn.conversation.is_none() => {}
            Among::Conversation(_) => {
                others.push(turn.clone());
                return Ok(false);
            }
            Among::Unknown | Among::OneOfSeveral => {
                others.push(turn.clone());
                for _ in 0..CONSIDERED_TURNS {
                    let Some((earlier, is_undone)) = rest.next().await? else { break };
                    let is_new = others.iter().all(|other| other.conversation != earlier.conversation);
                    if is_new && !is_undone && self.is_default(&earlier, comparer).await? {
                        others.push(earlier);
                    }
                }
                if others.len() > 1 || self.among == Among::OneOfSeveral {
                    return Err(TimelineError::UnknownCaller(describe(others)));
                }
            }
        }
        Ok(true)
    }
}

fn can_be_redone(turn: &Turn) -> bool {
    turn.reversal.as_ref().is_some_and(|reversal| reversal.can_be_redone)
}

/// The undo that a person's redo would take back.
pub async fn redoable(timeline: &Timeline, packs: &Packs) -> Result<Option<Turn>> {
    let mut turns = Turns::of(timeline, packs);
    while let Some((turn, is_undone)) = turns.next().await? {
        if !is_undone && can_be_redone(&turn) {
            return Ok(Some(turn));
        }
    }
    Ok(None)
}

async fn stretches_after(target: &Resolved, turns: &mut Turns) -> Result<Vec<Stretch>> {
    let mut later = Vec::new();
    while let Some((turn, _)) = turns.next().await?.filter(|(turn, _)| turn.number > target.turn.number) {
        later.extend(turn.stretches.into_iter().rev());
    }
    let (own, end) = (target.turn.stretches.iter().rev(), target.checkpoint()?);
    match target.point {
        Point::After(_) => {}
        Point::Before(_) => later.extend(own.cloned()),
        Point::Step(..) => later.extend(own.take_while(|stretch| stretch.after != *end).cloned()),
    }
    later.reverse();
    Ok(later)
}

/// The newest turn of each conversation.
fn describe(turns: &[Turn]) -> String {
    let mut seen = BTreeSet::new();
    let line = |turn: &Turn| {
        format!("{} {:?}", turn.number, String::from_iter(turn.label.chars().take(LABEL_CHARACTERS)))
    };
    Vec::from_iter(turns.iter().filter(|turn| seen.insert(&turn.conversation)).take(CANDIDATES).map(line))
        .join(", ")
}
