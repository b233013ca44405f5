use std::path::PathBuf;

use cairn_core::internal::RestoreStash;
use clap::{Args, builder::NonEmptyStringValueParser};

use crate::cli::{Result, Session, machine};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn restore before --to . --delete --dry-run\n  cairn restore before --to . --path src/main.rs"
)]
pub struct Restore {
    /// An id, the start of one, a name, `latest`, a checkpoint such as @12, or REMOTE:STASH
    #[arg(required_unless_present = "hash")]
    id: Option<String>,
    /// A tree, or a revision whose snapshot is one, in place of the stash
    #[arg(long, conflicts_with = "id")]
    hash: Option<String>,
    /// The directory to write to [default: a new temporary one]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
    /// Only this file or directory (repeatable)
    #[arg(long = "path", value_name = "PATH", value_parser = NonEmptyStringValueParser::new())]
    paths: Vec<String>,
    /// Also remove what the stash lacks. Never .git, another repository, or what the save's rules leave out
    #[arg(long)]
    delete: bool,
    /// Also write into a .git that exists, which takes later commits off their branches
    #[arg(long)]
    overwrite_git: bool,
    /// Only list what would change
    #[arg(long)]
    dry_run: bool,
    /// Exit with 0 even if some files could not be restored
    #[arg(long)]
    allow_mismatch: bool,
}

impl Restore {
    pub fn run(self, session: &mut Session) -> Result {
        session.attempt(RestoreStash {
            stash_id: self.id,
            target: self.to.map(machine::argument).transpose()?,
            allow_mismatch: self.allow_mismatch,
            paths: self.paths,
            dry_run: self.dry_run,
            delete: self.delete,
            hash: self.hash,
            overwrites_git: self.overwrite_git,
            omits_changes: false,
        })
    }
}
