use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use cairn_core::internal::{Binaries, Diff, Point};
use clap::Args;

use crate::cli::{Result, Session, machine};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn diff latest . --stat\n  cairn diff before --stash after --patch | git apply"
)]
pub struct Compare {
    /// An id, the start of one, a name, `latest`, a checkpoint such as @12, or REMOTE:STASH
    id: String,
    /// The directory, or another checkpoint
    #[arg(required_unless_present = "stash")]
    dir: Option<PathBuf>,
    /// Compare with this stash instead
    #[arg(long, value_name = "ID", conflicts_with = "dir")]
    stash: Option<String>,
    /// Print a unified diff
    #[arg(long)]
    patch: bool,
    /// Print how many lines of each file have changed
    #[arg(long)]
    stat: bool,
    /// Only this file or directory (repeatable)
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<String>,
}

impl Compare {
    pub fn run(mut self, session: &mut Session) -> Result {
        let is_checkpoint = |dir: &mut PathBuf| {
            !dir.exists() && dir.to_str().is_some_and(|it| it.starts_with('@') && it.parse::<Point>().is_ok())
        };
        if let Some(checkpoint) = self.dir.take_if(is_checkpoint) {
            self.stash = Some(checkpoint.display().to_string());
        }
        let target_dir = self.dir.map(machine::argument).transpose()?;
        let diff = Diff {
            stash_id: self.id,
            target_dir,
            other_stash_id: self.stash,
            patch: self.patch,
            paths: self.paths,
            cursor: None,
            stat: self.stat,
            binaries: binaries(),
        };
        session.report(diff).map(drop)
    }
}

/// A patch on a terminal is for reading, and one in a pipe is for applying.
pub fn binaries() -> Binaries {
    if io::stdout().is_terminal() { Binaries::Small } else { Binaries::All }
}
