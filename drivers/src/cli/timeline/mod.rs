//! The commands that show a project's turns, and take them back.

mod list;

use std::path::PathBuf;

use cairn_core::internal::{Point, Rewind, ShowTurn, TakeCheckpoint, TimelineStatus, TimelineUndo};
use clap::Subcommand;

use super::{Result, Session, machine, stashes::diff::binaries};

#[derive(Subcommand)]
pub enum Command {
    /// Show this project's recent turns, runs, stashes and notes
    #[command(after_help = "Example: cairn status")]
    Status,
    /// List the turns that changed something, newest first
    Timeline(list::List),
    /// Print what a turn or a step changed
    #[command(after_help = "Examples:\n  cairn show 12 --stat\n  cairn show 12.3")]
    Show {
        /// A turn, such as 12, or a step, such as 12.3 [default: the newest turn]
        #[arg(value_parser = point)]
        turn: Option<Point>,
        /// Print how many lines of each file have changed, and not the patch
        #[arg(long)]
        stat: bool,
    },
    /// Take back what one turn or step changed, and keep all later edits
    #[command(after_help = "Examples:\n  cairn undo\n  cairn undo 10 --path src/main.rs --dry-run")]
    Undo {
        /// A turn, such as 12, or a step, such as 12.3 [default: the newest turn of an agent that is not undone]
        #[arg(value_parser = change)]
        turn: Option<Point>,
        /// Only this file or directory (repeatable)
        #[arg(long = "path", value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
    },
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
}

fn point(text: &str) -> std::result::Result<Point, String> {
    text.parse::<Point>().map_err(|error| error.to_string())
}

fn change(text: &str) -> std::result::Result<Point, String> {
    point(text)?.as_change().map_err(|error| error.to_string())
}

fn arguments(paths: Vec<PathBuf>) -> Result<Vec<String>> {
    paths.into_iter().map(machine::argument).collect()
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result {
        match self {
            Self::Timeline(list) => list.run(session),
            Self::Status => session.report(TimelineStatus::default()).map(drop),
            Self::Show { turn, stat } => {
                session.report(ShowTurn { point: turn, stat, binaries: binaries() }).map(drop)
            }
            Self::Undo { turn, paths, dry_run } => {
                let step = if let Some(Point::Step(_, step)) = turn { Some(step) } else { None };
                let (turn, paths) = (turn.map(Point::turn), arguments(paths)?);
                session.attempt(TimelineUndo { turn, step, paths, redo: false, dry_run, project: None })
            }
            Self::Redo { dry_run } => {
                session.attempt(TimelineUndo { redo: true, dry_run, ..TimelineUndo::default() })
            }
            Self::Rewind { checkpoint, paths, dry_run } => {
                session.attempt(Rewind { checkpoint, paths: arguments(paths)?, dry_run })
            }
            Self::Checkpoint { message } => {
                let directory = machine::argument(".")?;
                let message = message.unwrap_or_default();
                session.report(TakeCheckpoint::ByHand { directory, message }).map(drop)
            }
        }
    }
}
