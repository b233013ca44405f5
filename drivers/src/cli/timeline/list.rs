//! `cairn timeline`.

use std::{num::NonZeroUsize, path::PathBuf};

use cairn_core::internal::{ClearTimeline, TimelineList};
use clap::Args;
use serde_json::json;

use crate::cli::{Result, Session, machine};

#[derive(Args)]
#[command(after_help = "Examples:\n  cairn timeline\n  cairn timeline src/main.rs --steps")]
pub struct List {
    /// Only the turns that changed this file, also under an earlier name, or this directory
    path: Option<PathBuf>,
    /// Also list each turn's tool calls
    #[arg(long)]
    steps: bool,
    /// At most this many turns
    #[arg(short = 'n', long, default_value = "20")]
    limit: NonZeroUsize,
    /// Every turn that is kept
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Forget all of this worktree's checkpoints and conversations, for good. `cairn vacuum` then erases their content
    #[arg(long, requires = "force", conflicts_with_all = ["path", "steps", "limit", "all"])]
    clear: bool,
    /// Confirm --clear
    #[arg(long, requires = "clear")]
    force: bool,
}

impl List {
    pub fn run(self, session: &mut Session) -> Result {
        if self.clear {
            session.run(ClearTimeline)?;
            return session.show(&json!({ "cleared": true }), |_| {
                "Forgot this project's checkpoints and conversations.\n".into()
            });
        }
        let path = self.path.map(machine::argument).transpose()?;
        let limit = Some(if self.all { NonZeroUsize::MAX } else { self.limit });
        session.report(TimelineList { path, steps: self.steps, limit, ..TimelineList::default() }).map(drop)
    }
}
