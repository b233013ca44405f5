//! Cutting text into passages.

use alloc::{string::String, vec::Vec};

use super::terms::Analyzer;
use crate::{
    content::{
        detect::reads_as_text,
        text::{TextBlock, strip_colours},
    },
    engine::{
        effect::{Compute, Extent, IoResult, Passage, Piece},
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

/// Makes the passages of whole documents, or of blocks of a large one that is known to be text.
#[derive(Debug)]
pub struct MakePassages(pub Vec<(u64, TextBlock)>);

impl Compute for MakePassages {
    type Output = Vec<Passage>;

    fn run(self, _: Vec<IoResult<Piece>>) -> Vec<Passage> {
        let (mut analyzer, mut passages) = (Analyzer::for_passages(), Vec::new());
        for (key, block) in self.0 {
            let text = block.text();
            if text.is_empty() || block.start.offset == 0 && !reads_as_text(&text) {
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
}
