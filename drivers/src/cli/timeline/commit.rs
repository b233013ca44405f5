//! `cairn commit`.

use cairn_core::internal::{CommitTurns, Grouping, Message, TurnRange};
use clap::{Args, builder::NonEmptyStringValueParser};

use super::range;
use crate::cli::{Result, Session};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn commit --each\n  cairn commit 3..9 12 -m 'Retry on timeouts' --notes"
)]
pub struct Commit {
    /// Turns, such as 12 or 3..9. A range takes only the agents' [default: all of theirs that are not committed]
    #[arg(value_parser = range)]
    turns: Vec<TurnRange>,
    /// Make one commit for each turn
    #[arg(long)]
    each: bool,
    /// The message [default: from the prompts, and offered in the editor at a terminal]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true, value_parser = NonEmptyStringValueParser::new())]
    message: Option<String>,
    /// Use the message from the prompts as it is
    #[arg(long)]
    no_edit: bool,
    /// Attach who wrote each line, in refs/notes/ai
    #[arg(long)]
    notes: bool,
    /// Only list the commits
    #[arg(long)]
    dry_run: bool,
}

impl Commit {
    pub fn run(self, session: &mut Session) -> Result {
        let message = match self.message {
            Some(text) => Message::Given(text),
            None if session.can_ask() && !self.no_edit => Message::Offered,
            None => Message::FromPrompts,
        };
        let grouping = if self.each { Grouping::Each } else { Grouping::Together };
        session.attempt(CommitTurns {
            turns: self.turns,
            grouping,
            message,
            adds_notes: self.notes,
            is_dry_run: self.dry_run,
        })
    }
}
