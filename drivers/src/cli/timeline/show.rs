//! `cairn show`.

use std::path::PathBuf;

use cairn_core::internal::{Point, ShowTurns, TimelineShow, TurnRange};
use clap::Args;

use super::{arguments, list::Filters, point, range};
use crate::cli::{Result, Session, stashes::diff::binaries};

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn show 12 --stat\n  cairn show 3..9 --path src\n  cairn show --recap"
)]
pub struct Show {
    /// A turn, such as 12, a step, such as 12.3, or a range, such as 3..9 [default: the newest turn]
    #[arg(value_parser = subject)]
    turn: Option<Subject>,
    /// Only the changes to this file or directory (repeatable)
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    filters: Filters,
    /// Print how many lines of each file have changed, and not the patch
    #[arg(long)]
    stat: bool,
    /// Print where the turn's whole conversation stands: its task, last reply, files, failing run and plan
    #[arg(long, conflicts_with_all = ["stat", "paths", "since", "conversation"])]
    recap: bool,
}

#[derive(Clone)]
enum Subject {
    One(Point),
    Range(TurnRange),
}

fn subject(text: &str) -> std::result::Result<Subject, String> {
    if text.contains("..") { range(text).map(Subject::Range) } else { point(text).map(Subject::One) }
}

impl Show {
    pub fn run(self, session: &mut Session) -> Result {
        let Self { turn, paths, filters, stat, recap } = self;
        let each = TimelineShow {
            stat,
            recap,
            paths: arguments(paths)?,
            binaries: binaries(),
            ..TimelineShow::default()
        };
        let is_filtered = filters.since.is_some() || filters.conversation.is_some();
        let range = match turn {
            Some(Subject::One(_)) if is_filtered => {
                return Err("--since and --conversation take a range, or no turn".into());
            }
            Some(Subject::One(point)) => {
                return session.report(TimelineShow { point: Some(point), ..each }).map(drop);
            }
            None if !is_filtered && each.paths.is_empty() => return session.report(each).map(drop),
            Some(Subject::Range(_)) if recap => return Err("--recap takes one turn".into()),
            Some(Subject::Range(range)) => Some(range),
            None => None,
        };
        session.report(ShowTurns { narrowing: filters.with(range), each }).map(drop)
    }
}
