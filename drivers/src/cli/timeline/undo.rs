//! What an undo, a redo or a rewind prints.

use std::{env, path::Path};

use cairn_core::{
    RelPath, Reply,
    internal::{Point, TakenBack, UndoStatus, Undone},
};

use crate::cli::{
    Result, Session, succeed_if,
    terminal::{count, one_line},
};

const SHOWN_PATHS: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Undo,
    Redo,
    Rewind,
}

pub fn report(session: &Session, undone: &Undone, verb: Verb) -> Result {
    let TakenBack { status, of, label, files, turn, .. } = &undone.outcome;
    session.tell(undone)?;
    let what = if label.is_empty() { of.to_string() } else { format!("{of} ({})", one_line(label)) };
    let [done, to_do] =
        if verb == Verb::Rewind { ["Went back to", "Going back to"] } else { ["Took back", "Taking back"] };
    match status {
        UndoStatus::Conflict => {
            session.remark(format!(
                "Nothing was changed: {} {what} conflicts with later edits. The ways on:",
                to_do.to_lowercase()
            ));
            ways_on(undone, verb)?.iter().for_each(|way| session.remark(format!("  {way}")));
        }
        UndoStatus::DryRun => {
            session.remark(format!("Dry run. {to_do} {what} would change {}.", count(*files, "file")))
        }
        _ if *files == 0 => {
            let mark = if turn.is_some() { " It now counts as taken back." } else { "" };
            session.remark(format!("{to_do} {what} changed no file.{mark}"));
        }
        _ => {
            let way_back = turn.map_or(String::new(), |turn| match verb {
                Verb::Redo => format!(" To take that back: cairn undo {turn}"),
                Verb::Undo | Verb::Rewind => " To take that back: cairn redo".into(),
            });
            session.remark(format!("{done} {what}, in {}.{way_back}", count(*files, "file")));
        }
    }
    succeed_if(!undone.is_error())
}

/// Each is a command, with what it does as a comment.
fn ways_on(Undone { outcome, project, .. }: &Undone, verb: Verb) -> Result<Vec<String>> {
    let is_at_top = env::current_dir().is_ok_and(|here| here == Path::new(project));
    let flag = |path: &RelPath| {
        if is_at_top { format!("--path=./{path}") } else { format!("--path={project}/{path}") }
    };
    let command = |words: &[&str], paths: Vec<&RelPath>| {
        let flags = Vec::from_iter(paths.into_iter().take(SHOWN_PATHS).map(flag));
        shlex::try_join(["cairn"].iter().chain(words).copied().chain(flags.iter().map(String::as_str)))
    };
    let (of, conflicted) =
        (outcome.of.to_string(), Vec::from_iter(outcome.conflicts.iter().map(|it| &it.path)));
    let mut ways = Vec::new();
    if verb != Verb::Rewind {
        ways.push(format!(
            "{}  # see the change, and take it back by hand",
            command(&["show", &of], vec![])?
        ));
    }
    if (1..=SHOWN_PATHS).contains(&outcome.changes.len()) {
        let (others, verb) = (
            outcome.changes.iter().map(|change| &change.path),
            if verb == Verb::Rewind { "rewind" } else { "undo" },
        );
        ways.push(format!("{}  # take back only the other files", command(&[verb, &of], others.collect())?));
    }
    if verb != Verb::Rewind {
        let before = match outcome.of {
            Point::Step(turn, step @ 2..) => Point::Step(turn, step - 1),
            point => Point::Before(point.turn()),
        };
        let rewind = command(&["rewind", &before.to_string()], conflicted)?;
        ways.push(format!("{rewind}  # drop the later edits to these files too"));
    }
    // A name with a control code cannot be shown as a shell would take it.
    ways.retain(|way| !way.contains(char::is_control));
    ways.push(match verb {
        Verb::Rewind => {
            "Or do what the reasons above ask for, or move those files aside, and try again.".into()
        }
        Verb::Undo | Verb::Redo => "cairn timeline  # find the later turns, and undo those first".into(),
    });
    Ok(ways)
}
