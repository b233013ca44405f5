//! Cutting text into passages.

use alloc::{string::String, vec::Vec};

use super::terms::Analyzer;
use crate::{
    content::{
        text::{TextBlock, strip_colours},
        view::Reason,
    },
    engine::{
        effect::{Extent, Passage},
        limits::KIB,
    },
    store::pack::{Position, recipe::count_newlines},
};

/// About a screenful. Shorter passages rank no better, and make the index larger and slower.
const PASSAGE_BYTES: usize = 4 * KIB;

/// Cuts at the end of a line, else between words, else between characters.
pub fn cut(key: u64, mut at: Position, mut text: &[u8]) -> impl Iterator<Item = (Extent, &[u8])> {
    core::iter::from_fn(move || {
        let length = text.get(..=PASSAGE_BYTES).map_or(text.len(), |most| {
            let after = memchr::memrchr(b'\n', most).or_else(|| memchr::memrchr(b' ', most)).map(|at| at + 1);
            after
                .or_else(|| most.iter().rposition(|byte| byte & 0xc0 != 0x80).filter(|at| *at > 0))
                .unwrap_or(PASSAGE_BYTES)
        });
        let passage = text.split_off(..length).filter(|passage| !passage.is_empty())?;
        let extent = Extent { key, offset: at.offset, length: length as u64, line: at.newlines + 1 };
        at = Position { offset: at.offset + extent.length, newlines: at.newlines + count_newlines(passage) };
        Some((extent, passage))
    })
}

/// What a person would see of these bytes.
pub fn legible(bytes: &[u8]) -> String {
    let plain = strip_colours(bytes);
    simdutf8::basic::from_utf8(&plain).map_or_else(|_| String::from_utf8_lossy(&plain).into(), String::from)
}

/// Stands for a document with no text, so that it is not read again.
pub fn blank(key: u64) -> Passage {
    Passage { extent: Extent { key, ..Extent::default() }, terms: String::new() }
}

/// Records that a document, or so many of its members, could not be read. It is a blank whose numbers say so.
pub fn passed_over(key: u64, (reason, members): (Reason, Option<u64>)) -> Passage {
    let extent = Extent { key, offset: members.unwrap_or(0), length: 0, line: reason as u64 + 1 };
    Passage { extent, terms: String::new() }
}

/// What [`passed_over`] has recorded.
pub fn why_passed_over(extent: &Extent) -> Option<(Reason, Option<u64>)> {
    let reason =
        Reason::ALL.into_iter().find(|reason| extent.length == 0 && extent.line == *reason as u64 + 1)?;
    Some((reason, Some(extent.offset).filter(|members| *members > 0)))
}

/// The texts of an archive count as one document, in which each begins at a multiple of this.
pub const TEXT_STRIDE: u64 = 1 << 40;

/// Makes the passages of whole texts, or of blocks of a large one.
pub fn make_passages(blocks: Vec<(u64, TextBlock)>) -> Vec<Passage> {
    let (mut analyzer, mut passages) = (Analyzer::for_passages(), Vec::new());
    for (key, block) in blocks {
        let text = block.text();
        if text.is_empty() {
            passages.push(blank(key));
            continue;
        }
        passages.extend(
            cut(key, block.start, &text)
                .map(|(extent, text)| Passage { extent, terms: analyzer.terms(&legible(text)) }),
        );
    }
    passages
}
