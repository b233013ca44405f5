//! `timeline_*`: what each turn changed, and taking it back.

mod commands;
mod list;
mod runs;
mod show;
mod status;
mod switch;
mod undo;

pub(crate) use self::undo::carry_out;
pub use self::{
    commands::{CheckpointHealth, ClearTimeline, FindProject, FoundProject, HookOutcome, TakeCheckpoint},
    list::{TimelineList, TimelinePage},
    runs::{FinishRun, KeepRun, ListRuns, ListedRun, RunList},
    show::{ShowTurn, Shown},
    status::{ProjectStatus, TimelineStatus},
    switch::{HookUse, IsOnElsewhere, SwitchHooks},
    undo::{Rewind, TimelineUndo, Undone},
};

pub(super) const ADVICE: &str = "Turns: where `cairn init` was run, each turn's changes are kept. timeline_list shows \
    them and timeline_undo takes one back. As a `stash_id`, @12 is the project after turn 12 and @12^ before it.";
