//! Taking in a payload of any size, and keeping a bounded part of it that is still JSON.
//!
//! An array or an object gives each member half of the room that it has left, so a huge one starves none after it.

use alloc::vec::Vec;

use crate::engine::limits::{HOOK_OUTPUT_BYTES, HOOK_TEXT_BYTES, MIB};

const ROOM: usize = 12 * MIB;
/// What a value takes once it is parsed, besides its text.
const VALUE_BYTES: usize = 256;
/// A name or an id is kept however little room there is.
const SHORT_TEXT_BYTES: usize = 256;
/// The first text with this name is the output of a command, which has a room of its own.
const OUTPUT_NAME: &[u8] = br#""llmContent":"#;
/// A text that was cut short ends with it.
pub const CUT: char = '\u{ffff}';

#[derive(Default)]
pub struct PrunedPayload {
    kept: Vec<u8>,
    values: usize,
    /// How much of `kept` is that output.
    output_bytes: usize,
    /// For each open array or object that is being kept: the size at which it is full.
    limits: Vec<usize>,
    /// While the rest of one is left out: how many are open from that one inwards.
    skipped_depth: usize,
    text: Option<Text>,
}

/// The string that is being read.
#[derive(Clone, Copy)]
struct Text {
    room: usize,
    escape: Escape,
    is_kept: bool,
    is_output: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Escape {
    None,
    Backslash,
    /// So many hex digits are still to come.
    Digits(u8),
}

impl PrunedPayload {
    pub fn feed(&mut self, bytes: &[u8]) {
        for byte in bytes.iter().copied() {
            match self.text {
                Some(text) => self.text = self.in_text(text, byte),
                None => self.between_texts(byte),
            }
        }
    }

    pub fn finish(self) -> Vec<u8> {
        self.kept
    }

    fn size(&self) -> usize {
        self.kept.len() - self.output_bytes + self.values * VALUE_BYTES
    }

    /// The room for the member that begins now.
    fn share(&self) -> usize {
        self.limits.last().map_or(ROOM, |limit| limit.saturating_sub(self.size()) / 2)
    }

    fn keep(&mut self, byte: u8) {
        // Only what is no JSON can get this far.
        if self.kept.len() < 2 * ROOM + HOOK_OUTPUT_BYTES {
            self.kept.push(byte);
        }
    }

    fn between_texts(&mut self, byte: u8) {
        let is_skipping = self.skipped_depth > 0;
        match byte {
            b'"' => {
                let is_output = self.output_bytes == 0 && self.kept.ends_with(OUTPUT_NAME);
                let room = if is_output {
                    HOOK_OUTPUT_BYTES
                } else {
                    self.share().clamp(SHORT_TEXT_BYTES, HOOK_TEXT_BYTES)
                };
                self.text = Some(Text { room, escape: Escape::None, is_kept: !is_skipping, is_output });
            }
            b'[' | b'{' if is_skipping => self.skipped_depth += 1,
            b']' | b'}' if self.skipped_depth > 1 => return self.skipped_depth -= 1,
            b']' | b'}' => {
                self.skipped_depth = 0;
                self.limits.pop();
                return self.keep(byte);
            }
            b'[' | b'{' => {
                self.values += 1;
                self.skipped_depth = usize::from(self.share() < VALUE_BYTES);
                self.limits.push(self.size() + self.share());
            }
            b',' if !is_skipping && self.share() < VALUE_BYTES => return self.skipped_depth = 1,
            b',' if !is_skipping => self.values += 1,
            _ => {}
        }
        if !is_skipping && !byte.is_ascii_whitespace() {
            self.keep(byte);
        }
    }

    /// Returns how the text then stands, unless the byte ends it.
    fn in_text(&mut self, mut text: Text, byte: u8) -> Option<Text> {
        let is_between_characters = text.escape == Escape::None && byte & 0xc0 != 0x80;
        if is_between_characters && byte == b'"' {
            if self.skipped_depth == 0 {
                self.keep(byte);
            }
            return None;
        }
        if is_between_characters && text.room == 0 && text.is_kept {
            CUT.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| self.keep(byte));
            text.is_kept = false;
        }
        if text.is_kept {
            self.keep(byte);
            self.output_bytes = (self.output_bytes + usize::from(text.is_output)).min(self.kept.len());
        }
        text.escape = match (text.escape, byte) {
            (Escape::None, b'\\') => Escape::Backslash,
            (Escape::Backslash, b'u') => Escape::Digits(4),
            (Escape::Digits(left @ 2..), _) => Escape::Digits(left - 1),
            _ => Escape::None,
        };
        Some(Text { room: text.room.saturating_sub(1), ..text })
    }
}

#[cfg(test)]
mod tests {
    use alloc::{format, string::ToString, vec};

    use serde_json::{Value, json};

    use super::*;

    fn prune(text: &str) -> Vec<u8> {
        let mut payload = PrunedPayload::default();
        text.as_bytes().chunks(1001).for_each(|piece| payload.feed(piece));
        payload.finish()
    }

    #[test]
    fn what_is_small_stays_whole_beside_what_is_huge() {
        let small = json!({ "a": ["]", "\"\\ é\u{1}", 1.5, null, {}], "b": { "c": [[true]] } });
        let rows = vec![r#"{"a":["}"]}"#; 200_000].join(",");
        let text = "\\u00e9é\\\"".repeat(400_000);
        let pruned = prune(&format!(r#"{{ "rows": [{rows}], "text": "{text}", "small": {small:#} }}"#));
        let value: Value = serde_json::from_slice(&pruned).unwrap();
        assert_eq!(value["small"], small);
        assert!(value["text"].as_str().unwrap().ends_with(CUT));
        assert!(value["rows"].to_string().len() < 200_000 && pruned.len() < 3 * MIB);
    }
}
