//! Each worktree's timeline: checkpoints that hooks take, grouped into turns that can be taken back.

pub mod attempts;
mod capture;
pub mod changes;
pub mod coverage;
mod error;
mod history;
pub mod hook;
pub mod listing;
mod model;
pub mod paged;
mod point;
mod recorder;
pub mod undo;
mod worktree;

pub use self::{
    error::{Result, TimelineError},
    model::{Cause, Checkpoint, Client, Flaw, Gap, Kind, Moment, Step, Timeline, Turn, holds},
    point::{Point, Resolved},
    recorder::{Growth, PATIENCE, Recorder, Taken, by_hand},
    worktree::TimelineFile,
};
