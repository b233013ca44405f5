//! The user's own files: which may be reached, walking them, and reading them into packs.

mod error;
mod ignore;
mod intake;
mod large;
mod reach;
mod spelling;
mod stat_cache;
mod walk;

pub use self::{
    error::FileError,
    ignore::{GITIGNORE, GITIGNORE_BYTES, Ignore, Rules, is_in_git},
    intake::{Examined, Intake, Outcome, Purpose, SkipReason, Skipped},
    reach::{Located, RestoreDirectories, grant_restore_directory, is_granted, locate, within_grant},
    spelling::{Aliases, Spellings},
    stat_cache::{Known, StatCache, is_settled},
    walk::{Beside, Extra, Found, Presence, Seen, Walk, Want},
};
