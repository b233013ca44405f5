//! The kinds of the words in source code, by the grammars that bat uses.

use alloc::{boxed::Box, string::String, vec::Vec};

use once_cell::race::OnceBox;
use serde::Serialize;
use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet},
};

/// A longer line is data or minified, and a grammar may take seconds over it.
const LONGEST_LINE_BYTES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Token {
    Plain,
    Comment,
    String,
    Constant,
    Keyword,
    Function,
    Type,
}

/// The innermost scope that begins like one of these decides, by the first that fits.
const SCOPES: [(&str, Token); 22] = [
    ("comment", Token::Comment),
    ("meta.template.expression", Token::Plain),
    ("meta.interpolation", Token::Plain),
    ("string", Token::String),
    ("markup.raw", Token::String),
    ("constant", Token::Constant),
    ("support.constant", Token::Constant),
    ("variable.language", Token::Constant),
    ("keyword.operator.word", Token::Keyword),
    ("keyword.operator", Token::Plain),
    ("keyword", Token::Keyword),
    ("storage", Token::Keyword),
    ("entity.name.tag", Token::Keyword),
    ("markup.heading", Token::Keyword),
    ("entity.name.function", Token::Function),
    ("support.function", Token::Function),
    ("support.macro", Token::Function),
    ("variable.function", Token::Function),
    ("entity.name.section", Token::Keyword),
    ("entity", Token::Type),
    ("support.type", Token::Type),
    ("support.class", Token::Type),
];

/// So many UTF-16 units, as a page counts them, are of this kind.
pub type Span = (usize, Token);

fn grammars() -> &'static SyntaxSet {
    static ALL: OnceBox<SyntaxSet> = OnceBox::new();
    ALL.get_or_init(|| Box::new(two_face::syntax::extra_newlines()))
}

#[derive(Clone, Copy)]
pub struct Language(&'static SyntaxReference);

impl Language {
    /// By a file's name, or else by its first line.
    pub fn of(name: &str, first_line: &str) -> Option<Self> {
        let mut names = [name, name.rsplit('.').next()?].into_iter();
        let named = names.find_map(|name| grammars().find_syntax_by_extension(name));
        named.or_else(|| grammars().find_syntax_by_first_line(first_line)).map(Self)
    }

    /// The spans of each of these consecutive lines, which lack their ends.
    pub fn spans(self, lines: &[String]) -> Vec<Vec<Span>> {
        let scopes =
            Vec::from_iter(SCOPES.iter().filter_map(|(name, token)| Some((Scope::new(name).ok()?, *token))));
        let token_of = |scope: &Scope| Some(scopes.iter().find(|(known, _)| known.is_prefix_of(*scope))?.1);
        let (mut parser, mut stack) = (ParseState::new(self.0), ScopeStack::new());
        let mut spans_of = |line: &str| {
            let (ended, mut spans) = ([line, "\n"].concat(), Vec::<Span>::new());
            for (text, step) in ScopeRegionIterator::new(&parser.parse_line(&ended, grammars()).ok()?, &ended)
            {
                stack.apply(step).ok()?;
                let length = text.trim_end_matches('\n').encode_utf16().count();
                let token = stack.as_slice().iter().rev().find_map(token_of).unwrap_or(Token::Plain);
                match spans.last_mut() {
                    Some(last) if last.1 == token || length == 0 => last.0 += length,
                    _ => spans.extend((length > 0).then_some((length, token))),
                }
            }
            Some(spans)
        };
        let short = lines.iter().map(|line| Some(line).filter(|line| line.len() <= LONGEST_LINE_BYTES));
        short.map(|line| line.and_then(|line| spans_of(line)).unwrap_or_default()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::{Language, Token::*};

    #[test]
    fn a_string_goes_on_over_lines_and_lengths_are_in_utf16() {
        let lines = ["s = \"\"\"😀", "if\"\"\" if 1 else f() # no"].map(Into::into);
        let spans = Language::of("script", "#!/usr/bin/env python3").unwrap().spans(&lines);
        assert_eq!(spans[0], [(4, Plain), (5, String)]);
        assert_eq!(spans[1][..5], [(5, String), (1, Plain), (2, Keyword), (1, Plain), (1, Constant)]);
        assert_eq!(spans[1].last(), Some(&(4, Comment)));
        assert!(
            ["a.ts", "Cargo.toml", "Dockerfile", "A.RS"].iter().all(|name| Language::of(name, "").is_some())
        );
    }
}
