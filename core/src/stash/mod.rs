//! Stashes: snapshots that someone chose to keep, with a record each.

pub mod catalogue;
pub mod cleanup;
mod error;
mod id;
pub mod lifecycle;
pub mod lookup;
mod marks;
mod provenance;
mod record;
pub mod records;
pub mod save;
pub mod scan;
pub mod source;
pub mod undo;
pub mod unignored;
pub mod vidtrace;
mod when;

pub use self::{
    error::{Result, StashError},
    id::StashId,
    marks::{Marks, keep_whole},
    provenance::Provenance,
    record::{BundleType, CHECKPOINT_TOOL, KEEP_TAG, Record, check_labels, custom},
    when::When,
};
