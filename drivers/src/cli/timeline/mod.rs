//! The commands that show a project's turns, and take them back.

mod bisect;
mod commit;
mod hunks;
mod list;
mod show;
mod undo;

use std::path::PathBuf;

use cairn_core::internal::{
    ForgetText, Point, Rewind, TakeCheckpoint, TimelineBlame, TimelineStatus, TimelineUndo, TurnRange,
};
use clap::Subcommand;
use serde_json::json;

use super::{Result, Session, init::hook_warnings, machine};

#[derive(Subcommand)]
pub enum Command {
    /// Show this project's recent turns, runs, stashes and notes
    #[command(after_help = "Example: cairn status")]
    Status,
    /// List the turns that changed something, newest first
    Timeline(list::List),
    /// Print a turn's prompt, commands and reply, and what it or a step changed
    Show(show::Show),
    /// Show which turn wrote each line of a file, and why
    #[command(
        after_help = "Examples:\n  cairn blame src/main.rs\n  cairn blame src/main.rs:40\n  cairn blame src/main.rs:40-60"
    )]
    Blame {
        /// With one line, it also prints the whole prompt, the reply and the step
        #[arg(value_name = "FILE[:LINE[-LINE]]")]
        file: PathBuf,
    },
    /// Find the turn and the step after which a command fails
    Bisect(bisect::Bisect),
    /// Make git commits of what turns changed, and leave your own edits
    Commit(commit::Commit),
    /// Take back what one turn or step changed, and keep all other edits
    Undo(undo::Undo),
    /// Take back the last undo or rewind
    #[command(after_help = "Example: cairn redo")]
    Redo {
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Make all the project's files as they were at a checkpoint
    #[command(after_help = "Examples:\n  cairn rewind @12\n  cairn rewind '@12^' --dry-run")]
    Rewind {
        /// @12 is after turn 12, @12^ before it, and @12.3 after its third step
        #[arg(value_parser = point)]
        checkpoint: Point,
        /// Only this file or directory (repeatable)
        #[arg(long = "path", value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Take a checkpoint by hand
    #[command(after_help = "Example: cairn checkpoint -m 'Before the upgrade'")]
    Checkpoint {
        /// Its label
        #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
        message: Option<String>,
    },
    /// Erase turns' prompts, commands, runs and replies, and keep their checkpoints
    #[command(after_help = "Examples:\n  cairn forget 12\n  cairn forget --all --force")]
    Forget {
        /// Their numbers
        #[arg(value_parser = point, value_name = "TURN", required_unless_present = "all")]
        turns: Vec<Point>,
        /// All the turns of this project
        #[arg(long, conflicts_with = "turns", requires = "force")]
        all: bool,
        /// Confirm --all
        #[arg(long)]
        force: bool,
    },
}

fn point(text: &str) -> std::result::Result<Point, String> {
    text.parse::<Point>().map_err(|error| error.to_string())
}

fn range(text: &str) -> std::result::Result<TurnRange, String> {
    text.parse::<TurnRange>().map_err(|error| error.to_string())
}

fn arguments(paths: Vec<PathBuf>) -> Result<Vec<String>> {
    paths.into_iter().map(machine::argument).collect()
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Timeline(list) => list.run(session),
            Self::Status => {
                let status = session.report(TimelineStatus::default())?;
                hook_warnings(&status.hooks).iter().for_each(|warning| session.warn(warning));
                Ok(())
            }
            Self::Show(show) => show.run(session),
            Self::Blame { file } => session
                .report(TimelineBlame { path: machine::argument(file)?, ..TimelineBlame::default() })
                .map(drop),
            Self::Bisect(bisect) => bisect.run(session),
            Self::Commit(commit) => commit.run(session),
            Self::Undo(undo) => undo.run(session),
            Self::Redo { dry_run } => undo::conclude(&session.report(TimelineUndo {
                redo: true,
                dry_run,
                ..TimelineUndo::default()
            })?),
            Self::Rewind { checkpoint, paths, dry_run } => {
                undo::conclude(&session.report(Rewind { checkpoint, paths: arguments(paths)?, dry_run })?)
            }
            Self::Forget { turns, all, .. } => {
                session.run(ForgetText((!all).then(|| turns.into_iter().map(Point::turn).collect())))?;
                let told = "Forgotten. `cairn vacuum` erases it from the disk.\n".into();
                session.show(&json!({ "forgotten": true }), |_| told)
            }
            Self::Checkpoint { message } => {
                let directory = machine::argument(".")?;
                let message = message.unwrap_or_default();
                session.report(TakeCheckpoint::ByHand { directory, message }).map(drop)
            }
        }
    }
}
