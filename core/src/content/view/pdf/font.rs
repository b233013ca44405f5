//! What a font's codes mean, and how wide they are drawn (ISO 32000-1, 9.6 and 9.7).

use alloc::{collections::BTreeMap, string::String};

use lopdf::{Dictionary, Document, Encoding, Object};
use unicode_normalization::UnicodeNormalization;

use crate::engine::limits::MIB;

pub struct Font<'a> {
    /// `None` if its codes name shapes and not characters.
    encoding: Option<Encoding<'a>>,
    pub code_bytes: usize,
    /// For each first code of a range: the last, and their width.
    widths: BTreeMap<i64, (i64, f32)>,
    /// A standard font gives no widths. With zero, every move of the pen counts as a gap.
    default_width: f32,
    /// From the unit of the widths to the size of the font.
    scale: f32,
}

impl<'a> Font<'a> {
    pub fn new(document: &'a Document, font: &'a Dictionary) -> Self {
        let resolve = |object: &'a Object| document.dereference(object).map_or(object, |(_, target)| target);
        let get = |within: &'a Dictionary, key: &[u8]| within.get(key).ok().map(resolve);
        let array = |within, key| {
            get(within, key).and_then(|it| it.as_array().ok()).into_iter().flatten().map(resolve)
        };
        let descendant = array(font, &b"DescendantFonts"[..]).next().and_then(|it| it.as_dict().ok());
        let mut widths = BTreeMap::new();
        let mut add_each = |first: i64, each: &'a [Object]| {
            let codes = (first.clamp(0, 0xffff)..=0xffff).zip(each);
            widths
                .extend(codes.map(|(code, width)| (code, (code, resolve(width).as_float().unwrap_or(0.0)))));
        };
        if let (Some(Object::Integer(first)), Some(Object::Array(each))) =
            (get(font, b"FirstChar"), get(font, b"Widths"))
        {
            add_each(*first, each);
        }
        let (mut entries, mut ranges) =
            (descendant.into_iter().flat_map(|it| array(it, &b"W"[..])), BTreeMap::new());
        while let (Some(Object::Integer(first)), Some(next)) = (entries.next(), entries.next()) {
            match next {
                Object::Array(each) => add_each(*first, each),
                last => {
                    let width = entries.next().and_then(|width| width.as_float().ok());
                    ranges.insert(*first, (last.as_i64().unwrap_or(*first), width.unwrap_or(0.0)));
                }
            }
        }
        widths.append(&mut ranges);
        let encoding = font.get_font_encoding_with_limit(document, MIB).ok();
        let is_mapped =
            |encoding: &Encoding| descendant.is_none() || !matches!(encoding, Encoding::OneByteEncoding(_));
        let number = |object: Option<&Object>| object?.as_float().ok();
        Self {
            encoding: encoding.filter(is_mapped),
            code_bytes: if descendant.is_some() { 2 } else { 1 },
            widths,
            default_width: descendant.map_or(0.0, |it| number(get(it, b"DW")).unwrap_or(1000.0)),
            scale: number(array(font, &b"FontMatrix"[..]).next()).unwrap_or(0.001),
        }
    }

    /// Ligatures are taken apart, so that "file" is found as it is typed.
    pub fn decode(&self, codes: &[u8]) -> Option<String> {
        let mut text = String::new();
        for character in self.encoding.as_ref()?.bytes_to_string(codes).ok()?.chars() {
            match character {
                '\u{fb00}'..='\u{fb06}' | '\u{a0}' => text.extend(core::iter::once(character).nfkc()),
                _ => text.push(if character.is_control() { ' ' } else { character }),
            }
        }
        Some(text)
    }

    /// At a size of 1.
    pub fn width(&self, code: &[u8]) -> f32 {
        let code = code.iter().fold(0, |code, byte| code << 8 | i64::from(*byte));
        let range = self.widths.range(..=code).next_back().filter(|(_, (last, _))| code <= *last);
        range.map_or(self.default_width, |(_, (_, width))| *width) * self.scale
    }
}
