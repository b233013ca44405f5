//! Cutting a text into the pieces that a model reads whole.

use alloc::{string::String, vec::Vec};

use super::{Result, SearchError, configured};
use crate::engine::{
    effect::{Tokens, ask},
    task::Context,
};

/// Longer pieces rank worse, even if they fit. A server whose model reads less says so.
const PIECE_BYTES: usize = 1200;

/// A refused piece that is shorter is given up.
const HALVED_FROM_BYTES: usize = 200;

/// The pieces of each text. Each leaves room for `prefix`.
pub async fn of<'a>(cx: &Context, prefix: &str, texts: &[&'a str]) -> Result<Vec<Vec<&'a str>>> {
    let texts = Vec::from_iter(texts.iter().map(|text| text.trim()));
    let asked = [prefix].iter().chain(&texts).map(|text| String::from(*text)).collect();
    let answer = cx.ask(ask::Tokenize { embedder: configured(cx)?.clone(), texts: asked }).await?;
    let mut counted = answer.map_err(SearchError::Embedder)?.into_iter();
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
    let follows_space = |unit: &usize| text[..offset(*unit)].ends_with(char::is_whitespace);
    let is_between_words = |unit: &usize| !is_in_word(text, offset(*unit));
    let (mut first, mut pieces) = (0, Vec::new());
    while first < starts.len() {
        let fitting = (first + 1..=starts.len())
            .take(room)
            .take_while(|end| offset(*end) <= offset(first) + PIECE_BYTES);
        let most = fitting.last().unwrap_or(first + 1);
        let ends = (first.midpoint(most) + 1..=most).rev().filter(|_| most < starts.len());
        let end =
            ends.clone().find(follows_space).or_else(|| ends.clone().find(is_between_words)).unwrap_or(most);
        pieces.extend(text.get(offset(first)..offset(end)).map(str::trim).filter(|piece| !piece.is_empty()));
        first = end;
    }
    pieces
}

fn is_in_word(text: &str, at: usize) -> bool {
    let (before, after) = text.split_at(text.floor_char_boundary(at));
    before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)
}
