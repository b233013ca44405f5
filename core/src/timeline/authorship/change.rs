//! A timeline as one series of changes, each with one author.

use alloc::{sync::Arc, vec::Vec};

use super::Origin;
use crate::{
    content::{command::Writer, text::trace::Return},
    store::pack::Packs,
    timeline::{Checkpoint, Kind, Result, Stretch, Timeline, Turn, model::Position},
};

pub struct Change {
    pub turn: u64,
    kind: Kind,
    /// `None` for an undo and for git, which write no line of their own.
    pub author: Option<Arc<Origin>>,
    pub stretch: Stretch,
}

impl Change {
    fn new(turn: &Turn, stretch: &Stretch) -> Self {
        let author = Origin::Turn {
            number: turn.number,
            second: turn.at.as_second(),
            kind: turn.kind,
            client: turn.client,
            is_uncertain: stretch.is_uncertain,
        };
        let is_gits = stretch.writer == Writer::Git && !stretch.is_uncertain;
        let author = (turn.kind != Kind::Undo && !is_gits).then(|| author.into());
        Self { turn: turn.number, kind: turn.kind, author, stretch: stretch.clone() }
    }

    /// Whether git may have written its files.
    fn follows_git(&self) -> bool {
        let [before, after] = [&self.stretch.before.head, &self.stretch.after.head];
        self.stretch.writer != Writer::Other
            || self.stretch.may_follow_git()
            || (&before.commit, &before.incoming) != (&after.commit, &after.incoming)
    }

    /// If git has brought no commit during it.
    pub fn likelihood_of_return(&self) -> Return {
        match self.kind {
            _ if self.author.is_none() => Return::Likely,
            Kind::Agent if !self.follows_git() => Return::Excluded,
            // Nobody sees the person's commands.
            _ => Return::Possible,
        }
    }

    /// A block is often moved by two edits, which must be seen together.
    fn join(&mut self, next: &Self) -> bool {
        let goes_on = (self.turn, &self.author) == (next.turn, &next.author)
            && self.stretch.after.root == next.stretch.before.root
            && !self.follows_git()
            && !next.follows_git();
        if goes_on {
            // Between them, git has at most committed what was there.
            self.stretch.after =
                Checkpoint { head: self.stretch.after.head.clone(), ..next.stretch.after.clone() };
            self.stretch.position = next.stretch.position;
        }
        goes_on
    }
}

/// The changes that the stored records lack, oldest first.
pub async fn since_update(timeline: &Timeline, packs: &Packs) -> Result<Vec<Change>> {
    let (authorship, mut turns, mut all) =
        (timeline.authorship, timeline.turns.newest_first(packs), Vec::new());
    let end = |position: Option<Position>| position.map(|position| position.end);
    while let Some(turn) = turns.next_intact().await?.filter(|turn| !authorship.covers(turn.number)) {
        let is_new = |stretch: &&Stretch| {
            !stretch.is_empty()
                && authorship.progress.is_none_or(|stored| end(stretch.position) > end(stored.position))
        };
        all.extend(turn.stretches.iter().rev().filter(is_new).map(|stretch| Change::new(&turn, stretch)));
    }
    all.reverse();
    all.sort_by_key(|change| end(change.stretch.position));
    all.dedup_by(|next, last| last.join(next));
    Ok(all)
}
