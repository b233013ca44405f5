//! The user's own files: which may be reached, walking them, and reading them into packs.

pub mod by_product;
pub mod database;
mod error;
mod history;
mod ignore;
mod intake;
mod inventory;
mod large;
mod reach;
mod spelling;
mod stamps;
mod stat_cache;
mod walk;

pub use self::{
    error::FileError,
    history::{OTHER_HISTORIES, is_other_history},
    ignore::{GITIGNORE, Ignore, MetRules, Rules, is_git, is_in_git},
    intake::{Examined, Intake, Outcome, Purpose, UNREAD},
    inventory::{Count, Inventory, Omit},
    reach::{Located, grant_restore_directory, locate, locate_anywhere, resolve_parent, resolve_path},
    spelling::{Aliases, Spellings},
    stamps::{Stamps, Suspect},
    stat_cache::{Known, StatCache, is_settled},
    walk::{Beside, Extras, Found, GitStatus, Presence, Seen, SkipReason, Skipped, Walk, Want},
};
