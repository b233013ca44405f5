//! `cairn undo -p`, which asks as `git restore -p` does.

use std::{
    collections::VecDeque,
    io::{self, Write},
};

use cairn_core::internal::{
    Hunk, Hunks, Point, TimelineUndo,
    brief::{change_line, describe_conflict},
};

use super::undo::conclude;
use crate::cli::{Result, Session, terminal};

const ANSWERS: [(&str, &str); 6] = [
    ("yes", "take this back"),
    ("no", "keep this"),
    ("quit", "keep this and all the rest"),
    ("all", "take back this and the rest of the file"),
    ("done", "keep this and the rest of the file"),
    ("split", "ask about each of its parts"),
];

pub fn undo(
    session: &mut Session,
    turn: Option<Point>,
    request: impl Fn(Option<Point>) -> TimelineUndo,
) -> Result {
    if !session.can_ask() {
        return Err("-p asks at a terminal; without one, name the lines, as in --path FILE:12-20".into());
    }
    let listed = session.run(TimelineUndo { hunks: Hunks::Listed, ..request(turn) })?.outcome;
    writeln!(io::stderr(), "{}", terminal::plain(format!("Taking back {}: {}", listed.of, listed.label)))?;
    for conflict in &listed.conflicts {
        session.warn(format!("not offered: {}", describe_conflict(conflict)));
    }
    let has_only_hunks = listed.conflicts.is_empty() && listed.protected.is_empty() && listed.git.is_empty();
    if !listed.protected.is_empty() || !listed.git.is_empty() {
        session.warn(
            "not offered: its changes to git, or outside the checkpoints; an undo without -p takes them back",
        );
    }
    let (chosen, has_kept) = session.wait_for_person(|session| choose(session, listed.hunks.into()))?;
    let request = request(Some(listed.of));
    let undone = match chosen {
        none if none.is_empty() => {
            session.remark("Nothing was changed.");
            return Ok(());
        }
        // Only so does the turn count as undone.
        _ if has_only_hunks && !has_kept => {
            session.run(TimelineUndo { confirmed: listed.plan, ..request })?
        }
        chosen => session.run(TimelineUndo { hunks: Hunks::Chosen(chosen), ..request })?,
    };
    session.tell(&undone)?;
    conclude(&undone)
}

/// Also returns whether any is kept.
fn choose(session: &Session, mut open: VecDeque<Hunk>) -> Result<(Vec<Hunk>, bool)> {
    let (mut chosen, mut has_kept) = (Vec::new(), false);
    while let Some(hunk) = open.pop_front() {
        write!(
            io::stderr(),
            "{}{}",
            terminal::lines([change_line(&hunk.file)]),
            session.patch_for_terminal(&hunk.patch)
        )?;
        let answer = ask(&ANSWERS[..ANSWERS.len() - usize::from(hunk.parts.is_empty())], open.len())?;
        let in_file = open.iter().take_while(|next| next.file.path == hunk.file.path).count();
        has_kept |= matches!(answer, 'n' | 'd' | 'q');
        match answer {
            'y' => chosen.push(hunk),
            'a' => chosen.extend([hunk].into_iter().chain(open.drain(..in_file))),
            'd' => drop(open.drain(..in_file)),
            's' => hunk.parts.into_iter().rev().for_each(|part| open.push_front(part)),
            'q' => break,
            _ => {}
        }
    }
    Ok((chosen, has_kept))
}

fn ask(answers: &[(&str, &str)], left: usize) -> Result<char> {
    let words = Vec::from_iter(answers.iter().map(|(word, _)| *word).chain(["?"]));
    let letters = Vec::from_iter(words.iter().map(|word| &word[..1])).join(",");
    loop {
        match terminal::choose(&format!("({left} more) Apply this, to take it back [{letters}]?"), &words)? {
            Some('?') => {
                let help = answers.iter().map(|(word, meaning)| format!("{} - {meaning}", &word[..1]));
                write!(io::stderr(), "{}", terminal::lines(help))?;
            }
            answer => return Ok(answer.unwrap_or('q')),
        }
    }
}
