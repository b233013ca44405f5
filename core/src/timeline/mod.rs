//! Each worktree's timeline: checkpoints that hooks take, grouped into turns that can be taken back.

pub mod attempts;
pub mod authorship;
pub mod bisect;
pub mod blame;
mod call;
pub mod caller;
mod capture;
pub mod changes;
pub mod commit;
mod conversation;
pub mod counts;
pub mod coverage;
mod erasure;
mod error;
mod history;
pub mod hook;
pub mod journal;
pub mod label;
pub mod listing;
mod log;
mod model;
pub mod paged;
mod point;
pub mod present;
pub mod protection;
mod recorder;
mod records;
pub mod undo;
mod whose;
mod worktree;

pub use self::{
    erasure::Erasure,
    error::{Result, TimelineError},
    log::derive_timeline,
    model::{
        Cause, Checkpoint, Flaw, Gap, Kind, Moment, Step, Stretch, Timeline, Turn, describe_protected,
        has_changed_git, holds, holds_of_stretches,
    },
    point::{Point, Resolved, TurnRange},
    recorder::{Growth, PATIENCE, Recorder, Taken, after_command, by_hand, check_watchers},
    worktree::TimelineFile,
};
pub use crate::project::Client;
