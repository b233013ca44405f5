//! What the model reads in a timeline's record: that a checkpoint was taken, and which turns got its changes.
//!
//! After a fault, only the store can tell which hooks took effect. What a checkpoint of the disk holds is never read from it.

use std::collections::BTreeSet;

use bytes::Bytes;
use cairn::internal::Disk;
use cairn_core::{
    effect::Place,
    internal::{Flaw, TurnKind, derive_timeline},
};
use serde::Deserialize;

use crate::sim::{
    Check, Verdict,
    layout::{find_record, without_project},
};

pub fn is_record(place: &Place) -> bool {
    without_project(place).starts_with("_cairn/timelines/")
}

/// Of the one project. There are none before its first checkpoint.
pub fn record_bytes(disk: &dyn Disk) -> Vec<u8> {
    find_record(disk, "timelines", "").unwrap_or_default()
}

#[derive(Deserialize)]
pub struct Record {
    pub latest: Option<CheckpointId>,
    /// The turn that ends with it.
    pub latest_turn: u64,
    pub turns: Turns,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct CheckpointId {
    pub root: String,
    pub coverage: String,
}

#[derive(Deserialize)]
pub struct Turns {
    pub recent: Vec<Heading>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct StretchIds {
    pub before: CheckpointId,
    pub after: CheckpointId,
    #[serde(default)]
    pub is_uncertain: bool,
}

/// All of a turn but its files.
#[derive(Clone, Debug, Deserialize)]
pub struct Heading {
    pub number: u64,
    pub kind: TurnKind,
    pub conversation: Option<String>,
    #[serde(default)]
    pub is_first: bool,
    pub stretches: Vec<StretchIds>,
    pub step_count: u64,
    #[serde(default)]
    pub unseen: Vec<String>,
    #[serde(default)]
    pub flaws: BTreeSet<Flaw>,
    reversal: Option<Reversal>,
}

#[derive(Clone, Debug, Deserialize)]
struct Reversal {
    turns: Option<std::ops::RangeInclusive<u64>>,
}

impl Heading {
    /// The turn that this one took back whole.
    pub fn takes_back(&self) -> Option<u64> {
        Some(*self.reversal.as_ref()?.turns.as_ref()?.start())
    }
}

impl Record {
    pub fn parse(bytes: &[u8]) -> Verdict<Self> {
        let timeline = derive_timeline(&Bytes::copy_from_slice(bytes)).unwrap_or_default();
        serde_json::from_value(timeline).map_err(|error| Check::NothingIsDamaged.fails(error))
    }
}
