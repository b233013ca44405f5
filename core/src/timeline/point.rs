//! The names of checkpoints: `@12`, `@12^` and `@12.3`.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    string::String,
    vec::Vec,
};
use core::{fmt, ops::RangeInclusive, str::FromStr};

use displaydoc::Display;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    Result, Timeline, TimelineError, Turn,
    error::unless_damaged,
    model::{Checkpoint, Stretch},
    paged::TurnFinder,
};
use crate::store::pack::Packs;

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum Point {
    #[displaydoc("@{0}")]
    After(u64),
    #[displaydoc("@{0}^")]
    Before(u64),
    /// After a step of a turn.
    #[displaydoc("@{0}.{1}")]
    Step(u64, u64),
}

impl Point {
    pub fn turn(self) -> u64 {
        let (Self::After(turn) | Self::Before(turn) | Self::Step(turn, _)) = self;
        turn
    }

    pub fn step(self) -> Option<u64> {
        if let Self::Step(_, step) = self { Some(step) } else { None }
    }

    /// The checkpoint that this turn or step starts from.
    pub fn before(self) -> Self {
        match self {
            Self::Step(turn, step @ 2..) => Self::Step(turn, step - 1),
            point => Self::Before(point.turn()),
        }
    }

    /// It fails for a point that is no turn or step.
    pub fn as_change(self) -> Result<Self> {
        if matches!(self, Self::Before(_)) { Err(TimelineError::NotAChange(self)) } else { Ok(self) }
    }
}

impl FromStr for Point {
    type Err = TimelineError;

    /// The `@` may be left out.
    fn from_str(text: &str) -> Result<Self> {
        let numbers = text.trim().strip_prefix('@').unwrap_or(text.trim());
        let point = match (numbers.strip_suffix('^'), numbers.split_once('.')) {
            (Some(turn), _) => turn.parse().map(Self::Before),
            (None, Some((turn, step))) => turn.parse().and_then(|turn| Ok(Self::Step(turn, step.parse()?))),
            (None, None) => numbers.parse().map(Self::After),
        };
        point.map_err(|_| TimelineError::InvalidPoint(text.into()))
    }
}

impl Serialize for Point {
    fn serialize<S: Serializer>(&self, serializer: S) -> core::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Point {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> core::result::Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// Turns by their numbers, with both ends: `12`, `3..9`, `3..` or `..9`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnRange(pub RangeInclusive<u64>);

impl FromStr for TurnRange {
    type Err = TimelineError;

    fn from_str(text: &str) -> Result<Self> {
        let number = |digits: &str, open: Option<u64>| match digits.trim().trim_start_matches('@') {
            "" => open,
            digits => digits.parse().ok(),
        };
        let ends = match text.split_once("..") {
            Some((first, last)) if text.trim() != ".." => {
                number(first, Some(0)).zip(number(last, Some(u64::MAX)))
            }
            _ => number(text, None).map(|only| (only, only)),
        };
        // The timeline lists the newest first, so either order is natural.
        ends.map(|(a, b)| Self(a.min(b)..=a.max(b))).ok_or_else(|| TimelineError::InvalidRange(text.into()))
    }
}

impl fmt::Display for TurnRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self.0.start(), *self.0.end()) {
            (first, u64::MAX) => write!(f, "{first}.."),
            (first, last) if first == last => write!(f, "{first}"),
            (first, last) => write!(f, "{first}..{last}"),
        }
    }
}

/// What a point names.
#[derive(Clone)]
pub struct Resolved {
    pub point: Point,
    pub turn: Turn,
    /// Those of the turn, or of the step.
    pub stretches: Vec<Stretch>,
}

impl Resolved {
    pub fn whole(turn: Turn) -> Self {
        Self { point: Point::After(turn.number), stretches: turn.stretches.clone(), turn }
    }

    pub fn checkpoint(&self) -> Result<&Checkpoint> {
        let checkpoint = match self.point {
            Point::Before(_) if self.turn.is_first => {
                return Err(TimelineError::First(Point::After(self.turn.number)));
            }
            Point::Before(_) => self.stretches.first().map(|stretch| &stretch.before),
            Point::After(_) | Point::Step(..) => self.stretches.last().map(|stretch| &stretch.after),
        };
        checkpoint.ok_or(TimelineError::Expired(self.turn.number))
    }

    /// It fails unless the point stands for a change.
    pub fn change(self) -> Result<Self> {
        self.point.as_change()?;
        if self.turn.is_first { Err(TimelineError::First(self.point)) } else { Ok(self) }
    }
}

impl Timeline {
    pub async fn resolve(&self, packs: &Packs, point: Point) -> Result<Resolved> {
        let turn = self.turn(packs, point.turn()).await?;
        let Point::Step(_, number) = point else { return Ok(Resolved { point, ..Resolved::whole(turn) }) };
        if (number, turn.step_count) == (1, 1) {
            return Ok(Resolved::whole(turn));
        }
        let (mut steps, mut stretches) = (self.steps.newest_first(packs), Vec::new());
        while let Some(step) = steps.next().await?.filter(|_| (1..=turn.step_count).contains(&number)) {
            if (step.turn, step.number) == (turn.number, number) {
                stretches.insert(0, step.stretch);
                if !step.continues {
                    return Ok(Resolved { point, turn, stretches });
                }
            }
        }
        Err(TimelineError::NoSuchStep(point))
    }

    /// Something of each of these turns that is still known, with its checkpoints or without.
    pub async fn look_up<T>(
        &self,
        packs: &Packs,
        mut numbers: BTreeSet<u64>,
        pick: impl Fn(&Turn) -> T,
    ) -> Result<BTreeMap<u64, T>> {
        let (mut found, mut turns) = (BTreeMap::new(), TurnFinder::new(&self.turns, packs));
        for number in &numbers {
            let turn = unless_damaged(turns.at_or_after(*number).await.map_err(Into::into))?;
            found.extend(turn.filter(|turn| turn.number == *number).map(|turn| (*number, pick(turn))));
        }
        numbers.retain(|number| !found.contains_key(number));
        if let (Some(first), Some(last)) = (numbers.first(), numbers.last()) {
            let expired = self.journal.open(packs).await?.expired_turns(*first..=*last).await?;
            let wanted = expired.iter().filter(|turn| numbers.contains(&turn.number));
            found.extend(wanted.map(|turn| (turn.number, pick(turn))));
        }
        Ok(found)
    }

    /// Of these turns, and perhaps of others.
    pub async fn labels(&self, packs: &Packs, mut numbers: BTreeSet<u64>) -> Result<BTreeMap<u64, String>> {
        // Finding a turn takes a few pages, so for many it is quicker to go through all.
        let is_many = numbers.len() * 8 > self.turns.pages.len();
        let mut labels = if is_many { self.turns.labels(packs).await? } else { BTreeMap::new() };
        numbers.retain(|number| !labels.contains_key(number));
        labels.extend(self.look_up(packs, numbers, |turn| turn.label.clone()).await?);
        Ok(labels)
    }

    async fn turn(&self, packs: &Packs, number: u64) -> Result<Turn> {
        if number > self.last_turn {
            return Err(TimelineError::NoSuchTurn(number));
        }
        let mut turns = TurnFinder::new(&self.turns, packs);
        turns
            .at_or_after(number)
            .await?
            .filter(|turn| turn.number == number)
            .cloned()
            .ok_or(TimelineError::Expired(number))
    }
}
