//! The changes to one file, and the weave of them.

use alloc::vec::Vec;

use bytes::Bytes;

use super::{
    file::to_lines,
    weave::{Direction, Weave},
};
use crate::{
    content::text::patch::{GitMode, Version},
    engine::effect::Kind as FileKind,
    snapshot::tree::Node,
    store::pack::Packs,
    timeline::{Kind, Result},
};

#[derive(Clone)]
pub struct Revision {
    pub turn: u64,
    pub kind: Kind,
    /// Whether it is no plain edit of an agent, and so may bring back an earlier version.
    pub may_return: bool,
    pub old: Option<Node>,
    pub new: Option<Node>,
}

pub async fn lines_of(packs: &Packs, node: &Option<Node>) -> Result<Vec<Bytes>> {
    let Some(node) = node else { return Ok(Vec::new()) };
    let bytes = match &node.kind {
        FileKind::Symlink(target) => target.clone().into(),
        _ => packs.read_all(node.hash, node.size).await?,
    };
    Ok(to_lines(Some(&Version { mode: GitMode::of(&node.kind, node.mode), bytes })))
}

/// Those of a renamed file, as if it had kept its name. `None` if it is only like a file that is gone: it must have begun
/// just as that ended, or in the turn that deleted that.
pub fn joined(former: &[Revision], later: &[Revision]) -> Option<Vec<Revision>> {
    let (first, is_by_undo) = (later.first()?, |revision: &Revision| revision.kind == Kind::Undo);
    let is_in_one_turn = former.iter().any(|it| it.turn == first.turn && it.new.is_none())
        && former.iter().filter(|it| it.turn > first.turn).all(is_by_undo)
        && later.iter().filter(|it| it.new.is_none()).all(is_by_undo);
    let is_renamed = is_in_one_turn || former.last().is_none_or(|deletion| deletion.old == first.new);
    let mut last = former.first().and_then(|first| first.old.clone());
    let kept = former.iter().chain(later).filter(|revision| revision.new.is_some()).map(|revision| {
        let before = core::mem::replace(&mut last, revision.new.clone());
        Revision { old: revision.old.clone().or(before), ..revision.clone() }
    });
    is_renamed.then(|| kept.collect())
}

/// The oldest comes first.
pub async fn weave(packs: &Packs, revisions: &[Revision]) -> Result<Weave> {
    let mut seen = Vec::from_iter(revisions.first().map(|first| &first.old));
    let mut weave = Weave::new(&lines_of(packs, seen.first().unwrap_or(&&None)).await?);
    for Revision { turn, kind, may_return, old, new } in revisions {
        if seen.last() != Some(&old) {
            // No turn shows how it came to that, so it is no turn's to commit.
            weave.add(0, Direction::Forward, &lines_of(packs, old).await?);
        }
        let is_back = *kind == Kind::Undo || *may_return && seen.contains(&new);
        weave.add(
            *turn,
            if is_back { Direction::Back } else { Direction::Forward },
            &lines_of(packs, new).await?,
        );
        seen.push(new);
    }
    Ok(weave)
}
