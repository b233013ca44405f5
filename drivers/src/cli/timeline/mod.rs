//! The commands that show a project's turns, and take them back.

mod list;
mod undo;

use std::path::PathBuf;

use cairn_core::internal::{
    ForgetText, Point, Rewind, TakeCheckpoint, TimelineBlame, TimelineShow, TimelineStatus, TimelineUndo,
};
use clap::Subcommand;
use serde_json::json;

use super::{Result, Session, init::hook_warnings, machine, stashes::diff::binaries};

#[derive(Subcommand)]
pub enum Command {
    /// Show this project's recent turns, runs, stashes and notes
    #[command(after_help = "Example: cairn status")]
    Status,
    /// List the turns that changed something, newest first
    Timeline(list::List),
    /// Print a turn's prompt, commands and reply, and what it or a step changed
    #[command(after_help = "Examples:\n  cairn show 12 --stat\n  cairn show 12.3\n  cairn show --recap")]
    Show {
        /// A turn, such as 12, or a step, such as 12.3 [default: the newest turn]
        #[arg(value_parser = point)]
        turn: Option<Point>,
        /// Print how many lines of each file have changed, and not the patch
        #[arg(long)]
        stat: bool,
        /// Print where the turn's whole conversation stands: its task, last reply, files, failing run and plan
        #[arg(long, conflicts_with = "stat")]
        recap: bool,
    },
    /// Show which turn wrote each line of a file, and why
    #[command(
        after_help = "Examples:\n  cairn blame src/main.rs\n  cairn blame src/main.rs:40\n  cairn blame src/main.rs:40-60"
    )]
    Blame {
        /// With one line, it also prints the whole prompt, the reply and the step
        #[arg(value_name = "FILE[:LINE[-LINE]]")]
        file: PathBuf,
    },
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
            Self::Show { turn, stat, recap } => session
                .report(TimelineShow {
                    point: turn,
                    stat,
                    recap,
                    binaries: binaries(),
                    ..TimelineShow::default()
                })
                .map(drop),
            Self::Blame { file } => session
                .report(TimelineBlame { path: machine::argument(file)?, ..TimelineBlame::default() })
                .map(drop),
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
