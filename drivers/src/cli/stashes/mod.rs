//! The commands that make, read and label stashes.

pub mod diff;
mod list;
mod restore;
mod save;

use cairn_core::internal::{Info, Tag, Ttl};
use clap::Subcommand;

use super::{Result, Session};

#[derive(Subcommand)]
pub enum Command {
    /// Snapshot a file or directory as a stash
    Save(save::Save),
    /// List stashes, newest first
    List(list::Listing),
    /// Show a stash and its files
    #[command(after_help = "Example: cairn info latest --prefix src/")]
    Info {
        /// An id, the start of one, a name, `latest`, a checkpoint such as @12, or REMOTE:STASH
        id: String,
        /// Only the paths that begin so
        #[arg(long)]
        prefix: Option<String>,
    },
    /// Compare a stash with a directory or another stash
    Diff(diff::Compare),
    /// Write a stash's files into a directory
    Restore(restore::Restore),
    /// Add tags to a stash or remove them
    #[command(after_help = "Example: cairn tag latest --add keep")]
    Tag {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// Tags to add
        #[arg(long, value_name = "TAG", value_delimiter = ',')]
        add: Vec<String>,
        /// Tags to remove
        #[arg(long, value_name = "TAG", value_delimiter = ',')]
        remove: Vec<String>,
    },
    /// Set or clear when a stash expires
    #[command(after_help = "Example: cairn ttl latest 30d")]
    Ttl {
        /// An id, the start of one, a name, `latest`, or a checkpoint such as @12
        id: String,
        /// A duration from when it was saved, or a date. None clears it
        #[arg(allow_hyphen_values = true)]
        ttl: Option<String>,
    },
    /// Delete stashes, runs or all of a project for good
    Drop(list::Dropping),
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Save(save) => save.run(session),
            Self::List(listing) => listing.run(session),
            Self::Info { id, prefix } => {
                session.report(Info { stash_id: id, prefix, cursor: None }).map(drop)
            }
            Self::Diff(compare) => compare.run(session),
            Self::Restore(restore) => restore.run(session),
            Self::Tag { id, add, remove } => session.report(Tag { stash_id: id, add, remove }).map(drop),
            Self::Ttl { id, ttl } => {
                session.report(Ttl { stash_id: id, ttl: ttl.unwrap_or_default() }).map(drop)
            }
            Self::Drop(dropping) => dropping.run(session),
        }
    }
}
