//! `cairn timeline`.

use std::{num::NonZeroUsize, path::PathBuf};

use cairn_core::internal::{ClearTimeline, Narrowing, TimelineList, TurnRange};
use clap::Args;
use serde_json::json;

use crate::cli::{Result, Session, machine};

const LISTED_TURNS: NonZeroUsize = NonZeroUsize::new(20).unwrap();

#[derive(Args)]
pub struct Filters {
    /// Only the turns since a time, such as 2h or 2027-01-31
    #[arg(long, value_name = "WHEN")]
    pub since: Option<String>,
    /// Only the conversation that has this turn, or these letters in the timeline
    #[arg(long, value_name = "TURN|LETTERS")]
    pub conversation: Option<String>,
}

impl Filters {
    pub fn with(self, range: Option<TurnRange>) -> Narrowing {
        Narrowing { range, since: self.since, conversation: self.conversation }
    }
}

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn timeline\n  cairn timeline src/main.rs --steps\n  cairn timeline 3..9"
)]
pub struct List {
    /// A range of turns, such as 3..9, or a path as for --path
    #[arg(value_name = "RANGE|PATH", num_args = 0..=2)]
    operands: Vec<PathBuf>,
    /// Only the turns that changed this file, also under an earlier name, or this directory
    #[arg(long)]
    path: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
    /// Also list each turn's tool calls
    #[arg(long)]
    steps: bool,
    /// At most this many turns [default: 20, or all of a range]
    #[arg(short = 'n', long)]
    limit: Option<NonZeroUsize>,
    /// Every turn that is kept
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Forget all of this worktree's checkpoints and conversations, for good. `cairn vacuum` then erases their content
    #[arg(long, requires = "force", conflicts_with_all = ["operands", "path", "since", "conversation", "steps", "limit", "all"])]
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
        let (mut path, mut range) = (self.path, None);
        for operand in self.operands {
            let is_repeated = match operand.to_str().and_then(|word| word.parse::<TurnRange>().ok()) {
                Some(turns) if !operand.exists() => range.replace(turns).is_some(),
                _ => path.replace(operand).is_some(),
            };
            if is_repeated {
                return Err("give at most one range and one path".into());
            }
        }
        let (path, is_bounded) = (path.map(machine::argument).transpose()?, range.is_some());
        let limit = Some(if self.all || is_bounded && self.limit.is_none() {
            NonZeroUsize::MAX
        } else {
            self.limit.unwrap_or(LISTED_TURNS)
        });
        session
            .report(TimelineList {
                path,
                steps: self.steps,
                limit,
                narrowing: self.filters.with(range),
                ..TimelineList::default()
            })
            .map(drop)
    }
}
