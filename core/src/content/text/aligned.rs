//! Two texts side by side, with the words that differ marked.

use alloc::{format, string::String, vec::Vec};
use core::ops::{Not, Range};

use bytes::Bytes;
use gix_imara_diff::{Algorithm, Diff};
use serde::Serialize;

use super::patch::{intern, lines};
use crate::{content::detect::reads_as_text, engine::json};

const CONTEXT: u32 = 3;
const WORDY_BYTES: usize = 40_000;
/// What is shown of two long lines before they differ.
const LEAD_BYTES: usize = 200;

#[derive(Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Words {
    text: String,
    #[serde(skip_serializing_if = "Not::not")]
    marked: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cell {
    n: u32,
    words: Vec<Words>,
    #[serde(skip_serializing_if = "Not::not")]
    begins_late: bool,
    #[serde(skip_serializing_if = "Not::not")]
    truncated: bool,
}

#[derive(Debug, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Row {
    /// The equal lines before it that are not shown.
    skipped: u32,
    changed: bool,
    old: Option<Cell>,
    new: Option<Cell>,
}

#[derive(Debug, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Aligned {
    added: u32,
    removed: u32,
    rows: Vec<Row>,
    /// The first row that is left for another call.
    next_row: Option<usize>,
}

/// The lines of a row, counted from 0.
#[derive(Clone, Copy)]
struct Pairing {
    skipped: u32,
    changed: bool,
    lines: [Option<u32>; 2],
}

/// How much of a diff is wanted.
pub struct RowLimits {
    pub rows: Range<usize>,
    pub most_bytes: usize,
    pub line_bytes: usize,
}

impl Aligned {
    pub fn changed_lines(&self) -> u32 {
        self.added + self.removed
    }

    /// Whether its rows would fill many screens, as those of a notebook or a minified script do.
    pub fn is_wordy(&self) -> bool {
        let cells = self.rows.iter().flat_map(|row| [&row.old, &row.new]).flatten();
        cells.flat_map(|cell| &cell.words).map(|words| words.text.len()).sum::<usize>() > WORDY_BYTES
    }

    /// Leaves all rows for another call.
    pub fn fold(&mut self) {
        if !core::mem::take(&mut self.rows).is_empty() {
            self.next_row = Some(0);
        }
    }
}

/// Lays two versions side by side. `None` unless both are text.
pub fn align(texts: &[Bytes; 2], RowLimits { rows, most_bytes, line_bytes }: RowLimits) -> Option<Aligned> {
    if !texts.iter().all(|text| text.is_empty() || reads_as_text(text)) {
        return None;
    }
    let texts = texts.each_ref().map(|text| spelled_out(text));
    let sides = texts.each_ref().map(|text| lines(text));
    let input = intern(&sides[0], &sides[1]);
    let mut diff = Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let mut aligned =
        Aligned { added: diff.count_additions(), removed: diff.count_removals(), ..Aligned::default() };
    let mut bytes = 0;
    for (number, pairing) in pairings(&diff, sides[0].len() as u32).into_iter().enumerate().skip(rows.start) {
        if number >= rows.end || bytes > most_bytes {
            aligned.next_row = Some(number);
            break;
        }
        let row = row(pairing, &sides, line_bytes);
        bytes += json::to_string(&row).len();
        aligned.rows.push(row);
    }
    Some(aligned)
}

/// Two bytes that are not UTF-8 must still differ.
fn spelled_out(text: &[u8]) -> String {
    let mut spelled = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        spelled += chunk.valid();
        spelled.extend(chunk.invalid().iter().map(|byte| format!("‹{byte:02X}›")));
    }
    spelled
}

/// Where to begin, so that lines which are too long to show whole show their first difference.
fn first_shown([old, new]: [&str; 2], line_bytes: usize) -> usize {
    let equal = old.bytes().zip(new.bytes()).take_while(|(old, new)| old == new).count();
    let is_long = old.len().max(new.len()) > line_bytes && old != new;
    if is_long { old.floor_char_boundary(equal.saturating_sub(LEAD_BYTES)) } else { 0 }
}

fn pairings(diff: &Diff, old_length: u32) -> Vec<Pairing> {
    let (mut pairings, mut shown) = (Vec::new(), 0);
    let equal = |old: u32, new: u32| Pairing { skipped: 0, changed: false, lines: [Some(old), Some(new)] };
    let mut hunks = diff.hunks().peekable();
    while let Some(hunk) = hunks.next() {
        let (before, after, first) = (hunk.before, hunk.after, pairings.len());
        let lead = CONTEXT.min(before.start - shown);
        pairings.extend((1..=lead).rev().map(|back| equal(before.start - back, after.start - back)));
        let paired = |at| Pairing {
            skipped: 0,
            changed: true,
            lines: [before.clone().nth(at), after.clone().nth(at)],
        };
        pairings.extend((0..before.len().max(after.len())).map(paired));
        pairings[first].skipped = before.start - lead - shown;
        let trail = CONTEXT.min(hunks.peek().map_or(old_length, |next| next.before.start) - before.end);
        pairings.extend((0..trail).map(|on| equal(before.end + on, after.end + on)));
        shown = before.end + trail;
    }
    pairings
}

fn row(Pairing { skipped, changed, lines }: Pairing, sides: &[Vec<&str>; 2], line_bytes: usize) -> Row {
    let whole = [0, 1].map(|side| lines[side].map_or("", |line| sides[side][line as usize]));
    let start = first_shown(whole, line_bytes);
    let rests = whole.map(|line| &line[start..]);
    let tokens = rests.map(|line| tokens(&line[..line.floor_char_boundary(line_bytes)]));
    let marks = if changed && lines.iter().all(Option::is_some) { marks(&tokens) } else { None };
    let [old, new] = [0, 1].map(|side| {
        let is_marked = |at: usize| marks.as_ref().is_some_and(|marks| marks[side][at]);
        Some(Cell {
            n: lines[side]? + 1,
            words: join(&tokens[side], is_marked),
            begins_late: start > 0,
            truncated: rests[side].len() > line_bytes,
        })
    });
    Row { skipped, changed, old, new }
}

/// Each word, and each other character.
fn tokens(mut line: &str) -> Vec<&str> {
    let (mut tokens, is_in_word) =
        (Vec::new(), |character: char| character.is_alphanumeric() || character == '_');
    while let Some(first) = line.chars().next() {
        let length = line.find(|next| !is_in_word(next)).unwrap_or(line.len()).max(first.len_utf8());
        tokens.push(&line[..length]);
        line = &line[length..];
    }
    tokens
}

/// `None` if the lines have too little in common for marks to help.
fn marks([old, new]: &[Vec<&str>; 2]) -> Option<[Vec<bool>; 2]> {
    let diff = Diff::compute(Algorithm::Myers, &intern(old, new));
    let marks = [
        Vec::from_iter((0..old.len() as u32).map(|at| diff.is_removed(at))),
        Vec::from_iter((0..new.len() as u32).map(|at| diff.is_added(at))),
    ];
    let printed = |tokens: &[&str]| tokens.iter().map(|token| token.trim().len()).sum::<usize>();
    let kept = Vec::from_iter(
        old.iter().zip(&marks[0]).filter(|(_, is_marked)| !**is_marked).map(|(token, _)| *token),
    );
    (3 * printed(&kept) >= printed(old).min(printed(new))).then_some(marks)
}

/// The end of a line is shown only if it is what differs.
fn join(tokens: &[&str], is_marked: impl Fn(usize) -> bool) -> Vec<Words> {
    let mut joined = Vec::<Words>::new();
    for (at, token) in tokens.iter().enumerate() {
        let marked = is_marked(at);
        let text = match (*token, marked) {
            ("\n", false) => continue,
            ("\r", false) if tokens.get(at + 1) == Some(&"\n") => continue,
            ("\n", true) => "⏎",
            ("\r", _) => "␍",
            _ => token,
        };
        match joined.last_mut().filter(|last| last.marked == marked) {
            Some(last) => last.text += text,
            None => joined.push(Words { text: text.into(), marked }),
        }
    }
    joined
}

#[cfg(test)]
mod tests {
    use super::*;

    fn align<T: AsRef<[u8]>>(old: T, new: T, rows: Range<usize>) -> (Vec<String>, Option<usize>) {
        let texts = [old, new].map(|text| Bytes::copy_from_slice(text.as_ref()));
        let aligned =
            super::align(&texts, RowLimits { rows, most_bytes: usize::MAX, line_bytes: 4096 }).unwrap();
        let words =
            |words: &Words| if words.marked { format!("[{}]", words.text) } else { words.text.clone() };
        let cell = |cell: &Option<Cell>| {
            cell.as_ref().map_or(String::new(), |cell| {
                format!("{}:{}", cell.n, String::from_iter(cell.words.iter().map(words)))
            })
        };
        (
            aligned
                .rows
                .iter()
                .map(|row| format!("{}|{}|{}", row.skipped, cell(&row.old), cell(&row.new)))
                .collect(),
            aligned.next_row,
        )
    }

    #[test]
    fn changed_words_and_line_ends_are_marked_among_their_neighbours() {
        let (old, new) =
            ("a\nb\nc\nd\ne\nlet port = 80;\nf\r\ngone\n", "a\nb\nc\nd\ne\nlet port = 8080;\nf\n");
        let rows = [
            "2|3:c|3:c",
            "0|4:d|4:d",
            "0|5:e|5:e",
            "0|6:let port = [80];|6:let port = [8080];",
            "0|7:f[␍]|7:f",
            "0|8:gone|",
        ];
        assert_eq!(align(old, new, 0..9), (rows.map(String::from).into(), None));
        assert_eq!(align(old, new, 3..4), ([rows[3].into()].into(), Some(4)));
        assert_eq!(align("one thing\n", "quite another\n", 0..9).0, ["0|1:one thing|1:quite another"]);
    }

    #[test]
    fn no_difference_is_hidden() {
        assert_eq!(
            align(b"un caf\xe9 noir", b"un caf\xe8 noir", 0..9).0,
            ["0|1:un caf‹[E9]› noir|1:un caf‹[E8]› noir"]
        );
        assert_eq!(align("", "rm x\r# y\r\n", 0..9).0, ["0||1:rm x␍# y"]);
        let [old, new] = ["1", "2"].map(|end| "é, ".repeat(9000) + end);
        assert!(align(old, new, 0..9).0[0].ends_with("é, [2]"));
    }
}
