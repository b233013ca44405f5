//! `cairn undo`, which at a terminal asks about the changes that may be the person's.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use cairn_core::internal::{Point, TakenBack, TimelineUndo, Uncertain, UndoStatus, Undone};
use clap::Args;

use super::{arguments, hunks, point};
use crate::cli::{Failure, Result, Session, terminal};

const LISTED_FILES: usize = 20;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  cairn undo\n  cairn undo 10 -p\n  cairn undo 10 --path src/main.rs:40-60 --dry-run"
)]
pub struct Undo {
    /// A turn, such as 12, or a step, such as 12.3 [default: the newest turn of an agent that is not undone]
    #[arg(value_parser = change)]
    turn: Option<Point>,
    /// Only this file or directory, or as in FILE:12-20, only these lines as they are now (repeatable)
    #[arg(long = "path", value_name = "PATH[:LINES]")]
    paths: Vec<PathBuf>,
    /// Ask about each hunk
    #[arg(short, long, conflicts_with_all = ["merge", "all", "keep", "dry_run"])]
    patch: bool,
    /// Where later edits conflict, write conflict markers
    #[arg(long)]
    merge: bool,
    /// Also take back the changes that may be yours, without asking
    #[arg(long)]
    all: bool,
    /// Keep those changes, without asking
    #[arg(long, conflicts_with = "all")]
    keep: bool,
    /// Leave git's refs, index and stashes as they are
    #[arg(long)]
    files_only: bool,
    /// Only list what would change
    #[arg(long)]
    dry_run: bool,
}

fn change(text: &str) -> std::result::Result<Point, String> {
    point(text)?.as_change().map_err(|error| error.to_string())
}

impl Undo {
    pub fn run(self, session: &mut Session) -> Result {
        let paths = arguments(self.paths)?;
        let request = |point: Option<Point>, uncertain| TimelineUndo {
            turn: point.map(Point::turn),
            step: if let Some(Point::Step(_, step)) = point { Some(step) } else { None },
            paths: paths.clone(),
            merge: self.merge,
            all: self.all,
            files_only: self.files_only,
            dry_run: self.dry_run,
            uncertain,
            ..TimelineUndo::default()
        };
        if self.patch {
            return hunks::undo(session, self.turn, |point| request(point, Uncertain::TakeBack));
        }
        let can_ask = session.can_ask() && !self.dry_run;
        let uncertain = match (self.keep, can_ask) {
            (true, _) => Uncertain::Keep,
            (false, true) => Uncertain::Ask,
            (false, false) => Uncertain::Report,
        };
        let mut undone = session.run(request(self.turn, uncertain))?;
        if can_ask && undone.outcome.status == UndoStatus::DryRun {
            let answer = request(Some(undone.outcome.of), session.wait_for_person(|_| ask(&undone.outcome))?);
            undone = session.run(TimelineUndo { confirmed: undone.outcome.plan, ..answer })?;
        }
        session.tell(&undone)?;
        conclude(&undone)
    }
}

fn ask(TakenBack { of, label, uncertain, uncertain_count, .. }: &TakenBack) -> Result<Uncertain> {
    let listed = uncertain.iter().take(LISTED_FILES).map(|path| format!("  {path}"));
    let unlisted = uncertain_count.unwrap_or(0).saturating_sub(listed.len());
    let mut lines =
        vec![format!("These changed while a command of {of} ({label}) ran, so the change may be yours:")];
    lines.extend(listed.chain((unlisted > 0).then(|| format!("  and {unlisted} more"))));
    write!(io::stderr(), "{}", terminal::lines(lines))?;
    match terminal::choose("Take them back too? [y]es, [n]o, or [c]ancel:", &["yes", "no", "cancel"])? {
        Some('y') => Ok(Uncertain::TakeBack),
        Some('n') => Ok(Uncertain::Keep),
        _ => Err("nothing was changed".into()),
    }
}

pub fn conclude(undone: &Undone) -> Result {
    match undone.outcome.status {
        UndoStatus::Done | UndoStatus::DryRun => Ok(()),
        UndoStatus::Incomplete => Err(Failure::Incomplete),
        UndoStatus::DoneInPart | UndoStatus::Conflict => Err(Failure::Partial),
    }
}
