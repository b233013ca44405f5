use std::{
    io::{self, IsTerminal},
    path::PathBuf,
};

use cairn_core::internal::{Binaries, Diff, Operand, PathKind};
use clap::Args;

use crate::cli::{Result, Session, machine, operand};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn diff latest . --stat\n  cairn diff before after --patch | git apply"
)]
pub struct Compare {
    /// An id, the start of one, a name, `latest`, a checkpoint such as @12, or REMOTE:STASH
    id: String,
    /// The directory, or another stash or checkpoint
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
        let word = self.dir.clone();
        if let Some(other) =
            self.dir.take_if(|dir| operand::meaning(dir, PathKind::Directory) == Operand::Kept)
        {
            self.stash = Some(other.display().to_string());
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
        session.report(diff).map(drop).map_err(|failure| match &word {
            Some(word) => operand::explain(word, PathKind::Directory)(failure),
            None => failure,
        })
    }
}

/// A patch on a terminal is for reading, and one in a pipe is for applying.
pub fn binaries() -> Binaries {
    if io::stdout().is_terminal() { Binaries::Named } else { Binaries::All }
}
