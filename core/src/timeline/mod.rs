//! Each project's timeline: checkpoints that hooks take, grouped into turns that can be taken back, and
//! the output of the commands that were run there.

mod attempts;
mod capture;
pub mod changes;
mod coverage;
mod error;
pub mod expiry;
mod history;
pub mod hook;
pub mod listing;
mod model;
mod paged;
mod point;
mod recorder;
pub mod runs;
mod scales;
mod site;
pub mod stand_in;
pub mod undo;

pub use self::{
    error::{Result, TimelineError},
    model::{Cause, Client, Flaw, Gap, Kind, Moment, Timeline, Turn},
    point::{Point, Resolved},
    recorder::{Taken, by_hand},
    site::Site,
};
