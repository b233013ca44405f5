//! Expanding a word as bash does: braces, `~`, variables, quotes and wildcards.

use alloc::{borrow::ToOwned, format, string::String, vec, vec::Vec};
use core::str::Chars;

use super::{limits, scope::Scope};

/// An argument, as far as it can be known without running anything.
#[derive(Clone, Debug, PartialEq)]
pub enum Word {
    Literal(String),
    /// A wildmatch pattern, with its literal characters escaped.
    Pattern(String),
    Unknown,
}

impl Word {
    pub fn of(text: &str) -> Self {
        Self::Literal(text.to_owned())
    }

    /// A literal, unless the pattern has a wildcard that is not escaped.
    pub fn from_pattern(pattern: &str) -> Self {
        let mut literal = String::new();
        let mut characters = pattern.chars();
        while let Some(character) = characters.next() {
            match character {
                '\\' => literal.extend(characters.next()),
                '*' | '?' | '[' => return Self::Pattern(pattern.to_owned()),
                _ => literal.push(character),
            }
        }
        Self::Literal(literal)
    }

    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    pub fn pattern(&self) -> Option<String> {
        match self {
            Self::Literal(text) => Some(escape(text)),
            Self::Pattern(pattern) => Some(pattern.clone()),
            Self::Unknown => None,
        }
    }

    /// This word with a pattern appended.
    pub fn followed_by(&self, suffix: &str) -> Self {
        self.pattern().map_or(Self::Unknown, |pattern| Self::from_pattern(&(pattern + suffix)))
    }
}

pub fn escape(text: &str) -> String {
    let mut pattern = String::with_capacity(text.len());
    for character in text.chars() {
        push_literal(&mut pattern, character);
    }
    pattern
}

fn push_literal(pattern: &mut String, character: char) {
    if matches!(character, '*' | '?' | '[' | '\\') {
        pattern.push('\\');
    }
    pattern.push(character);
}

/// Where a word stands. The value of an assignment is neither split nor matched against files.
#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Argument,
    Assignment,
}

/// The arguments that one written word becomes.
pub fn expand(text: &str, scope: &Scope) -> Vec<Word> {
    match expand_braces(text) {
        Some(texts) => texts.iter().map(|text| evaluate(text, scope, Place::Argument)).collect(),
        None => vec![Word::Unknown],
    }
}

pub fn evaluate(text: &str, scope: &Scope, place: Place) -> Word {
    to_pattern(text, scope, place).map_or(Word::Unknown, |pattern| Word::from_pattern(&pattern))
}

fn to_pattern(text: &str, scope: &Scope, place: Place) -> Option<String> {
    let mut pattern = String::new();
    let mut characters = text.chars();
    if let Some(rest) = text.strip_prefix('~') {
        if !rest.is_empty() && !rest.starts_with('/') {
            return None;
        }
        pattern = scope.variable("HOME").pattern()?;
        characters.next();
    }
    let mut quote = None;
    while let Some(character) = characters.next() {
        let is_bare = quote.is_none() && place == Place::Argument;
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => push_literal(&mut pattern, character),
            (_, '\\') => match characters.next()? {
                '\n' => {}
                next if quote.is_none() || "$`\"\\".contains(next) => push_literal(&mut pattern, next),
                next => pattern += &escape(&format!("\\{next}")),
            },
            (_, '`') | (None, '(') => return None,
            (Some(_), '$') if characters.as_str().starts_with(['"', '/', ' ']) => pattern.push('$'),
            (_, '$') => match scope.variable(variable_name(&mut characters)?) {
                // Bash would split it, drop it or match it against files.
                Word::Literal(value) if is_bare && !is_one_field(&value) => return None,
                value => pattern += &value.pattern()?,
            },
            (_, '*' | '?' | '[') if is_bare => pattern.push(character),
            _ => push_literal(&mut pattern, character),
        }
        if pattern.len() > limits::WORD_BYTES {
            return None;
        }
    }
    quote.is_none().then_some(pattern)
}

fn is_one_field(value: &str) -> bool {
    !value.is_empty() && !value.contains([' ', '\t', '\n', '*', '?', '['])
}

/// Takes `name` or `{name}` from after a `$`.
fn variable_name<'t>(characters: &mut Chars<'t>) -> Option<&'t str> {
    let text = characters.as_str();
    let (name, rest) = match text.strip_prefix('{') {
        Some(braced) => braced.split_once('}')?,
        None => {
            text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len()))
        }
    };
    *characters = rest.chars();
    Some(name)
}

/// Expands `{a,b}` and `{1..3}`. None if there are too many results, or for another kind of range.
pub fn expand_braces(text: &str) -> Option<Vec<String>> {
    let mut done = Vec::new();
    let mut pending = vec![text.to_owned()];
    while let Some(text) = pending.pop() {
        if text.len() > limits::WORD_BYTES || done.len() + pending.len() >= limits::TARGETS {
            return None;
        }
        let Some(marks) = first_braces(&text) else {
            done.push(text);
            continue;
        };
        let (open, close) = (*marks.first()?, *marks.last()?);
        let choices = match marks.len() {
            2 => range(&text[open + 1..close])?,
            count if count > limits::TARGETS => return None,
            _ => marks.windows(2).map(|pair| text[pair[0] + 1..pair[1]].to_owned()).collect(),
        };
        pending
            .extend(choices.iter().rev().map(|choice| [&text[..open], choice, &text[close + 1..]].concat()));
    }
    Some(done)
}

/// The offsets of the `{`, the commas and the `}` of the first group to close that bash would expand.
fn first_braces(text: &str) -> Option<Vec<usize>> {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut quote = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (None | Some(b'"'), b'\\') => _ = bytes.next(),
            (None, b'\'' | b'"') => quote = Some(byte),
            (Some(open), _) if open == byte => quote = None,
            (None, b'{') => groups.push(vec![at]),
            (None, b',') if !groups.is_empty() => groups.last_mut()?.push(at),
            (None, b'}') if !groups.is_empty() => {
                let mut marks = groups.pop()?;
                let has_choices = marks.len() > 1 || text[marks[0]..at].contains("..");
                if has_choices && !text[..marks[0]].ends_with('$') {
                    marks.push(at);
                    return Some(marks);
                }
            }
            _ => {}
        }
    }
    None
}

fn range(text: &str) -> Option<Vec<String>> {
    let (from, to) = text.split_once("..")?;
    let is_padded = |number: &str| number.len() > 1 && number.starts_with('0');
    let width = if is_padded(from) || is_padded(to) { from.len().max(to.len()) } else { 0 };
    let numbers = from.parse::<u32>().ok()?..=to.parse().ok()?;
    let is_short = !numbers.is_empty() && numbers.end() - numbers.start() < limits::TARGETS as u32;
    is_short.then(|| numbers.map(|number| format!("{number:0width$}")).collect())
}
