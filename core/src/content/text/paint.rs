//! A log's lines in the colours that a terminal would give them.

use alloc::{string::String, vec::Vec};
use core::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Pattern,
    escapes::{segments, with_real_escapes},
};

/// Every colour is brought to one of these, for which a page has shades that can be read in light and in dark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Colour {
    Grey,
    Red,
    Green,
    Yellow,
    Blue,
    Magenta,
    Cyan,
}

impl Colour {
    /// One bit each for red, green and blue. Black and white are left to the page.
    fn of_bits(bits: u16) -> Option<Self> {
        [Self::Red, Self::Green, Self::Yellow, Self::Blue, Self::Magenta, Self::Cyan]
            .get((bits as usize).checked_sub(1)?)
            .copied()
    }

    fn of_channels(channels: [u16; 3]) -> Option<Self> {
        let (least, most) = (channels.into_iter().min()?, channels.into_iter().max()?);
        let bits = (0..)
            .zip(channels)
            .map(|(bit, channel)| u16::from(channel - least > (most - least) / 2) << bit)
            .sum();
        if most - least <= most / 4 { Some(Self::Grey) } else { Self::of_bits(bits) }
    }

    fn of_index(index: u16) -> Option<Self> {
        match index {
            8 | 232.. => Some(Self::Grey),
            ..16 => Self::of_bits(index % 8),
            _ => Self::of_channels([36, 6, 1].map(|place| (index - 16) / place % 6)),
        }
    }

    /// From what follows 38 or 48.
    fn extended(codes: &mut impl Iterator<Item = u16>) -> Option<Self> {
        match codes.next()? {
            5 => Self::of_index(codes.next()?),
            _ => Self::of_channels([codes.next()?, codes.next()?, codes.next()?]),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Pen {
    #[serde(skip_serializing_if = "Option::is_none")]
    colour: Option<Colour>,
    #[serde(skip_serializing_if = "Option::is_none")]
    background: Option<Colour>,
    #[serde(skip_serializing_if = "Not::not")]
    bold: bool,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Stroke {
    text: String,
    #[serde(flatten)]
    pen: Pen,
    /// Whether a pattern matches it.
    #[serde(skip_serializing_if = "Not::not")]
    marked: bool,
}

/// Parts a line's strokes where the matches of `pattern` begin and end.
pub fn mark(strokes: Vec<Stroke>, pattern: &Pattern) -> Vec<Stroke> {
    let line = String::from_iter(strokes.iter().map(|stroke| stroke.text.as_str()));
    let (mut matches, mut parted, mut at) = (pattern.matches_in(&line).peekable(), Vec::new(), 0);
    for Stroke { text, pen, .. } in strokes {
        let end = at + text.len();
        while at < end {
            while matches.next_if(|found| found.end <= at).is_some() {}
            let (until, marked) = match matches.peek() {
                Some(found) if found.start <= at => (found.end, true),
                next => (next.map_or(end, |found| found.start), false),
            };
            let until = line.ceil_char_boundary(until.min(end));
            parted.push(Stroke { text: line[at..until].into(), pen, marked });
            at = until;
        }
    }
    parted
}

/// Only of a log may anything be hidden that sets no colour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Genre {
    Log,
    #[default]
    Other,
}

impl Pen {
    /// The pen goes on to the next line as this one leaves it.
    pub fn paint(&mut self, line: &str, genre: Genre) -> Vec<Stroke> {
        let line = match genre {
            Genre::Log => with_real_escapes(line.as_bytes()),
            Genre::Other => line.as_bytes().into(),
        };
        let mut strokes = Vec::new();
        for segment in segments(&line) {
            let mut text = String::new();
            match segment.rendition() {
                Some(codes) => self.obey(codes.into_iter()),
                None if genre == Genre::Log => {}
                None => text += &String::from_utf8_lossy(segment.sequence),
            }
            text += &String::from_utf8_lossy(segment.text);
            if !text.is_empty() {
                strokes.push(Stroke { text, pen: *self, marked: false });
            }
        }
        strokes
    }

    /// By ECMA-48's "select graphic rendition".
    fn obey(&mut self, mut codes: impl Iterator<Item = u16>) {
        while let Some(code) = codes.next() {
            match code {
                0 => *self = Self::default(),
                1 | 22 => self.bold = code == 1,
                30..=37 | 39 => self.colour = Colour::of_bits(code - 30),
                40..=47 | 49 => self.background = Colour::of_bits(code - 40),
                90..=97 => self.colour = Colour::of_index(code - 82),
                100..=107 => self.background = Colour::of_index(code - 92),
                38 => self.colour = Colour::extended(&mut codes),
                48 => self.background = Colour::extended(&mut codes),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Colour::*, *};

    #[test]
    fn each_way_to_name_a_colour_is_read_and_lasts_until_it_is_reset() {
        let mut pen = Pen::default();
        let mut paint = |line| {
            Vec::from_iter(
                pen.paint(line, Genre::Log).into_iter().map(|stroke| (stroke.text, stroke.pen.colour)),
            )
        };
        assert_eq!(
            paint("a\x1b[1;31mb\x1b[2Ké"),
            [("a".into(), None), ("b".into(), Some(Red)), ("é".into(), Some(Red))]
        );
        assert_eq!(paint("done\x1b[m"), [("done".into(), Some(Red))]);
        for (line, colour) in [
            ("x", None),
            ("^[[35mx", Some(Magenta)),
            ("\x1b[92mx", Some(Green)),
            ("\x1b[38;5;226mx", Some(Yellow)),
            ("\x1b[38:2::10:20:240mx", Some(Blue)),
            ("\x1b[38;2;90;90;99;4mx", Some(Grey)),
            ("\x1b[32m\x1b[4:0m\x1b[>4;0mx", Some(Green)),
            ("\x1b[38;5mx\x1b", None),
        ] {
            assert_eq!(paint(line), [("x".into(), colour)], "{line:?}");
        }
        assert_eq!(paint("^[[:alpha:]]"), [("^[[:alpha:]]".into(), None)]);
        assert_eq!(pen.paint("\x1b[2Kx", Genre::Other)[0].text, "\x1b[2Kx");
    }
}
