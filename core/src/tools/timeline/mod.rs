//! `timeline_*`: what each turn changed, and taking it back.

mod bisect;
mod blame;
pub(super) mod briefing;
mod commands;
mod list;
mod recap;
mod runs;
mod show;
mod status;
mod switch;
mod undo;

pub(crate) use self::undo::{ChosenParts, carry_out};
pub use self::{
    bisect::{Bisect, Bisected},
    blame::{Blamed, BlamedLines, TimelineBlame},
    commands::{
        CheckpointHealth, ClearTimeline, FindProject, ForgetText, FoundProject, HookOutcome, TakeCheckpoint,
    },
    list::{Narrowing, TimelineList, TimelinePage},
    recap::{Prompt, Recap},
    runs::{FinishRun, KeepRun, ListRuns, ListedRun, RunList},
    show::{ShowTurns, Shown, ShownChanges, ShownTurn, ShownTurns, TimelineShow},
    status::{ProjectStatus, TimelineStatus},
    switch::{HookUse, IsOnElsewhere, SwitchHooks},
    undo::{Hunks, Rewind, TimelineUndo, Undone},
};

pub(super) const ADVICE: &str = "Turns: where `cairn init` was run, each turn's changes are kept. timeline_list lists \
    them, timeline_show has one's prompt, reply and patch, timeline_blame says which wrote a line, and timeline_undo takes \
    one back. As a `stash_id`, @12 is the project after turn 12 and @12^ before it.";
