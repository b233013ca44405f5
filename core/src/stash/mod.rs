//! Stashes: directory snapshots with a record each.

pub mod audit;
pub mod catalogue;
pub mod cleanup;
pub mod compare;
mod error;
pub mod holds;
mod id;
pub mod lifecycle;
pub mod lookup;
mod marks;
pub mod notes;
pub mod project;
mod provenance;
mod record;
pub mod records;
pub mod roots;
pub mod save;
pub mod scan;
pub mod undo;
pub mod unignored;
pub mod upkeep;
pub mod usage;
pub mod versions;
pub mod vidtrace;
mod when;

pub use self::{
    error::{Result, StashError},
    id::StashId,
    marks::{Marks, keep_whole},
    provenance::Provenance,
    record::{BundleType, KEEP_TAG, Record, check_labels, custom, to_checked_line},
    when::{When, whole_seconds},
};
