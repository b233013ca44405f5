//! The user's own files: which may be reached, walking them, and reading them into packs.

pub mod database;
mod error;
mod git;
mod history;
mod ignore;
mod intake;
mod large;
mod project;
mod reach;
mod spelling;
mod stamps;
mod stat_cache;
mod walk;

pub use self::{
    error::FileError,
    git::{Checkout, GitHead},
    history::{OTHER_HISTORIES, is_other_history},
    ignore::{GITIGNORE, GITIGNORE_BYTES, Ignore, MetRules, Rules, is_git, is_in_git},
    intake::{Examined, Intake, Outcome, Purpose, UNREAD},
    project::Project,
    reach::{
        Located, RestoreDirectories, folded, grant_restore_directory, is_granted, locate, resolve_parent,
        resolve_path, within_grant,
    },
    spelling::{Aliases, Spellings},
    stamps::Stamps,
    stat_cache::{Known, StatCache, is_settled},
    walk::{Beside, Found, GitStatus, Presence, Seen, SkipReason, Skipped, Walk, Want},
};
