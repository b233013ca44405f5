//! Who wrote each line.

use alloc::{
    collections::{BTreeMap, BTreeSet},
    format,
    string::{String, ToString},
    vec::Vec,
};
use core::fmt::Write;

use super::{Brief, Tell, Wording, escape, one_line, plain, turns::who, words::one_line_of};
use crate::{
    timeline::hook::reply::quoted,
    tools::timeline::{Blamed, BlamedLines},
};

const COMMIT_DIGITS: usize = 8;
const NAME_WIDTH: usize = 14;
/// Beside a line of code.
const LABEL_WIDTH: usize = 32;

/// What a row says of a turn or a commit.
#[derive(Clone, Default)]
struct Credit<'a> {
    id: String,
    who: String,
    age: String,
    why: &'a str,
}

struct Credits<'a> {
    turns: BTreeMap<u64, Credit<'a>>,
    commits: BTreeMap<&'a String, Credit<'a>>,
    unknown: Credit<'a>,
}

impl<'a> Credits<'a> {
    fn of(blamed: &'a Blamed, wording: &Wording) -> Self {
        let turns = blamed.turns.iter().map(|turn| {
            let (id, who) = (format!("@{}", turn.turn), who(wording, turn.kind, turn.client));
            (turn.turn, Credit { id, who, age: wording.age(turn.at), why: &turn.label })
        });
        let commits = blamed.commits.iter().map(|commit| {
            let (id, who) =
                (format!("{:.COMMIT_DIGITS$}", commit.commit), one_line_of(&commit.author, NAME_WIDTH));
            (&commit.commit, Credit { id, who, age: wording.age(commit.at), why: &commit.summary })
        });
        let why = if blamed.warning.is_some() { "" } else { "not committed" };
        let unknown = Credit { who: "unknown".into(), why, ..Credit::default() };
        Self { turns: turns.collect(), commits: commits.collect(), unknown }
    }

    fn of_lines(&self, lines: &BlamedLines) -> Credit<'a> {
        let known = lines
            .turn
            .and_then(|turn| self.turns.get(&turn))
            .or_else(|| self.commits.get(lines.commit.as_ref()?));
        let mut credit = known.unwrap_or(&self.unknown).clone();
        if lines.uncertain {
            credit.who += "?";
        }
        credit
    }
}

/// Each line of the file, behind its origin. A table would take longer to lay out than all the rest.
fn beside_text(all: &[BlamedLines], credits: &Credits) -> String {
    let cells = |lines: &BlamedLines| {
        let Credit { id, who, age, why } = credits.of_lines(lines);
        [id, who, age, one_line_of(why, LABEL_WIDTH)].map(plain)
    };
    let (rows, mut text) = (Vec::from_iter(all.iter().map(cells)), String::new());
    let widths =
        [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let digits = all.last().map_or(0, |last| last.end_line.to_string().len());
    for (lines, row) in all.iter().zip(rows) {
        let margin = String::from_iter(
            row.iter()
                .zip(widths)
                .filter(|(_, width)| *width > 0)
                .map(|(cell, width)| format!("{cell:width$}  ")),
        );
        for (number, line) in (lines.line..).zip(&lines.text) {
            let line = escape(line, &['\t'], |character| character.escape_default().to_string());
            let _ =
                writeln!(text, "{margin}{number:digits$}{}{line}", if line.is_empty() { "" } else { "  " });
        }
    }
    text
}

/// A model has the file, and needs to hear of each turn only once.
fn ranges(all: &[BlamedLines], credits: &Credits) -> Vec<[String; 5]> {
    let mut named = BTreeSet::new();
    let row = |lines: &BlamedLines| {
        let Credit { id, who, age, why } = credits.of_lines(lines);
        let range = if lines.line == lines.end_line {
            lines.line.to_string()
        } else {
            format!("{}-{}", lines.line, lines.end_line)
        };
        if named.insert((id.clone(), who.clone())) || id.is_empty() {
            [range, id, who, age, if why.is_empty() { String::new() } else { quoted(&one_line(why)) }]
        } else {
            [range, id, String::new(), String::new(), String::new()]
        }
    };
    all.iter().map(row).collect()
}

impl Tell for Blamed {
    fn tell(&self, wording: &Wording) -> Brief {
        let credits = Credits::of(self, wording);
        let mut brief = if wording.is_for_model() {
            Brief::default().table(&[], ranges(&self.lines, &credits))
        } else {
            Brief::default().content(beside_text(&self.lines, &credits))
        };
        if let Some(reason) = &self.reason {
            let step = reason.step.iter().map(|it| {
                format!("Step: {}  {}  {}", it.step, it.tool, one_line(&it.command)).trim_end().to_string()
            });
            let model = reason.text.model.iter().map(|model| format!("Model: {model}"));
            brief = brief.lines(step.chain(model)).and(reason.text.tell(wording));
        }
        let is_uncertain = self.lines.iter().any(|lines| lines.uncertain);
        brief
            .remarks(
                is_uncertain
                    .then_some("A line with ? changed during that turn, perhaps by someone else's hand."),
            )
            .warnings(&self.warning)
            .more(&self.next_cursor)
    }
}
