//! Cutting a text into the pieces that a model reads whole.

use alloc::{string::String, vec::Vec};

use super::{Result, SearchError, configured};
use crate::engine::{
    effect::{Tokens, ask},
    task::Context,
};

/// For a model whose tokenizer is out of reach. If that is too much, its server says so.
const PIECE_BYTES: usize = 1200;

/// A refused piece that is shorter is given up.
const HALVED_FROM_BYTES: usize = 200;

/// The pieces of each text. Each leaves room for `prefix`.
pub async fn of<'a>(cx: &Context, prefix: &str, texts: &[&'a str]) -> Result<Vec<Vec<&'a str>>> {
    let texts = Vec::from_iter(texts.iter().map(|text| text.trim()));
    let mut counted = Vec::new();
    if cx.tuning().has_tokenizer {
        let asked = [prefix].iter().chain(&texts).map(|text| String::from(*text)).collect();
        let answer = cx.ask(ask::Tokenize { embedder: configured(cx)?.clone(), texts: asked }).await?;
        counted = answer.map_err(SearchError::Embedder)?;
    }
    let mut counted = counted.into_iter();
    let taken = counted.next().flatten().map_or(0, |prefix| prefix.starts.len());
    let pieces = |text: &'a str| match counted.next().flatten() {
        Some(Tokens { starts, most }) => cut(text, &starts, most.saturating_sub(taken)),
        None => cut(text, &Vec::from_iter(0..text.len()), PIECE_BYTES),
    };
    Ok(texts.into_iter().map(pieces).collect())
}

pub fn halves(piece: &str) -> Option<[&str; 2]> {
    let middle = piece.len() / 2;
    let between_words = (middle / 2..=middle).rev().find(|at| !is_in_word(piece, *at));
    let at = piece.floor_char_boundary(between_words.unwrap_or(middle));
    (piece.len() >= HALVED_FROM_BYTES).then(|| piece.split_at(at).into())
}

/// Pieces of at most `room` units, which begin at `starts`. They end between words where they can.
fn cut<'a>(text: &'a str, starts: &[usize], room: usize) -> Vec<&'a str> {
    let offset = |unit: usize| text.floor_char_boundary(starts.get(unit).copied().unwrap_or(usize::MAX));
    let is_between_words = |unit: &usize| !is_in_word(text, offset(*unit));
    let (room, mut first, mut ranges) = (room.max(1), 0, Vec::new());
    while starts.len() - first > room {
        let end = (first + room / 2 + 1..=first + room).rev().find(is_between_words).unwrap_or(first + room);
        ranges.push(offset(first)..offset(end));
        first = end;
    }
    // A few words alone say too little to stand for the passage, so a short last piece repeats some.
    let latest = starts.len().saturating_sub(room / 2);
    if first > latest {
        first = (latest..first).find(is_between_words).unwrap_or(latest);
    }
    ranges.push(offset(first)..text.len());
    let pieces = ranges.into_iter().filter_map(|range| text.get(range));
    pieces.map(str::trim).filter(|piece| !piece.is_empty()).collect()
}

fn is_in_word(text: &str, at: usize) -> bool {
    let (before, after) = text.split_at(text.floor_char_boundary(at));
    before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)
}
