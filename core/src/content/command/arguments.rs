//! Telling a program's options from its operands.

use alloc::{borrow::ToOwned, format, string::String, vec::Vec};

use super::{row::Row, word::Word};

/// Whether `item` is in a list that is separated by spaces.
pub fn is_in(list: &str, item: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == item)
}

#[derive(Default)]
pub struct Arguments {
    /// Each option with its dashes, and its value. `-ab` is `-a` and `-b`.
    pub options: Vec<(String, Option<Word>)>,
    pub operands: Vec<Word>,
    /// How many operands came before `--`, if it is there.
    pub separator: Option<usize>,
}

impl Arguments {
    /// Reads `words` as `row` describes them. Once `own_operands` have passed, the next operand ends the options.
    pub fn parse(words: &[Word], row: &Row, own_operands: usize) -> Self {
        let mut arguments = Self::default();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let has_options = arguments.separator.is_none() && arguments.operands.len() <= own_operands;
            let text = match word {
                Word::Literal(text) | Word::Pattern(text) => text.as_str(),
                Word::Unknown => "",
            };
            if !has_options || !text.starts_with('-') || text == "-" {
                arguments.operands.push(word.clone());
            } else if text == "--" {
                arguments.separator = Some(arguments.operands.len());
            } else {
                let value_of = |text| if word.literal().is_some() { Word::of(text) } else { Word::Unknown };
                for (name, attached) in split_options(text, row) {
                    let value = match attached {
                        None if row.takes_value(&name) => words.next().cloned(),
                        _ => attached.map(value_of),
                    };
                    arguments.options.push((name, value));
                }
            }
        }
        arguments
    }

    pub fn has(&self, names: &str) -> bool {
        self.options.iter().any(|(name, _)| is_in(names, name))
    }

    /// As `has`, but also if a long option is abbreviated, as GNU's programs and git allow.
    pub fn may_have(&self, names: &str) -> bool {
        let abbreviates =
            |name: &str| name.starts_with("--") && names.split(' ').any(|full| full.starts_with(name));
        self.has(names) || self.options.iter().any(|(name, _)| abbreviates(name))
    }

    pub fn values(&self, names: &str) -> impl Iterator<Item = &Word> {
        self.options
            .iter()
            .filter(move |(name, _)| is_in(names, name))
            .filter_map(|(_, value)| value.as_ref())
    }

    /// Whether an operand is unknown that could turn out to be an option.
    pub fn may_hide_option(&self) -> bool {
        self.operands[..self.separator.unwrap_or(self.operands.len())].contains(&Word::Unknown)
    }
}

/// The options in one word, each with the value that is attached to it.
fn split_options<'t>(text: &'t str, row: &Row) -> Vec<(String, Option<&'t str>)> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
    if name.starts_with("--") || row.knows(name) || row.has_word_options {
        return Vec::from([(name.to_owned(), value)]);
    }
    let mut options = Vec::new();
    let mut letters = text[1..].chars();
    while let Some(letter) = letters.next() {
        let name = format!("-{letter}");
        let rest = letters.as_str();
        if !rest.is_empty() && (row.takes_value(&name) || is_in(row.attached, &name)) {
            options.push((name, Some(rest)));
            break;
        }
        // No program tells more than two of the same apart, as `git clean -ff` does.
        if options.iter().filter(|(seen, _)| *seen == name).count() < 2 {
            options.push((name, None));
        }
    }
    options
}
