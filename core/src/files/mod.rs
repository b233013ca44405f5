//! The user's own files: which may be reached, walking them, and reading them into packs.

mod error;
mod ignore;
mod intake;
mod reach;
mod secrets;
mod stat_cache;
mod walk;

pub use self::{
    error::FileError,
    ignore::{GITIGNORE, GITIGNORE_BYTES, Ignore, Rules, is_in_git},
    intake::{Intake, SkipReason, Skipped},
    reach::{Located, grant_restore_directory, is_granted, locate, within_grant},
    secrets::{Findings, Rule, Scan, Scanner},
    stat_cache::{Known, StatCache, is_settled},
    walk::{Found, Walked, Want, walk},
};
