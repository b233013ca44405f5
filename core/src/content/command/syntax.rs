//! Parsing with tree-sitter-bash, and making up for where its tree differs from what bash does.

use alloc::{borrow::ToOwned, string::String, vec, vec::Vec};
use core::ops::{ControlFlow, Range};

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::limits;

/// A parsed script. The tree's offsets are into `text`, which may have gained some `;`.
pub struct Script {
    pub text: String,
    pub tree: Tree,
}

/// Parses scripts, within one budget for all of them.
#[derive(Default)]
pub struct Syntax {
    reports: usize,
    bytes: usize,
}

impl Syntax {
    pub fn parse(&mut self, text: &str) -> Option<Script> {
        if text.len() > limits::LINE_BYTES || text.contains('\0') {
            return None;
        }
        let mut text = text.to_owned();
        loop {
            let tree = self.tree(&text)?;
            match missed_end(tree.root_node(), &text) {
                Some(at) => text.insert(at, ';'),
                None => return Some(Script { text, tree }),
            }
        }
    }

    fn tree(&mut self, text: &str) -> Option<Tree> {
        const CHUNK_BYTES: usize = 256;
        // The grammar's scanner gives whole code points to C's `isdigit`, which then reads outside its table.
        let ascii: Vec<u8> = text.bytes().map(|byte| if byte.is_ascii() { byte } else { b'%' }).collect();
        let mut read = |at: usize, _| {
            let rest = ascii.get(at..).unwrap_or_default();
            let chunk = &rest[..rest.len().min(CHUNK_BYTES)];
            self.bytes += chunk.len();
            if self.bytes > limits::PARSED_BYTES { &[] } else { chunk }
        };
        let mut report = |_: &ParseState| {
            self.reports += 1;
            if self.reports > limits::PARSER_REPORTS {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
        let options = ParseOptions::new().progress_callback(&mut report);
        let tree = parser.parse_with_options(&mut read, None, Some(options));
        if self.bytes > limits::PARSED_BYTES { None } else { tree }
    }
}

/// Where a command should have ended. After `a | b | c`, or before a `\`, the grammar can miss a line's end
/// and take the next command for more arguments.
fn missed_end(root: Node, text: &str) -> Option<usize> {
    if !text.contains('\n') {
        return None;
    }
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        let parts = children(node);
        let is_one_line = matches!(
            node.kind(),
            "command"
                | "file_redirect"
                | "redirected_statement"
                | "concatenation"
                | "declaration_command"
                | "unset_command"
                | "variable_assignments"
        );
        if is_one_line && !node.has_error() {
            for pair in parts.windows(2) {
                let end = pair[0].end_byte();
                let gap = slice(text, end..pair[1].start_byte()).replace("\\\n", "");
                if gap.contains('\n') || slice(text, pair[1].byte_range()).starts_with('\n') {
                    return text.is_char_boundary(end).then_some(end);
                }
            }
        }
        pending.extend(parts);
    }
    None
}

pub fn slice(text: &str, range: Range<usize>) -> &str {
    text.get(range).unwrap_or_default()
}

/// A node's children, without comments.
pub fn children(node: Node) -> Vec<Node> {
    node.children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

pub fn field<'t>(node: Node<'t>, name: &str) -> Vec<Node<'t>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

/// The text of each word. The grammar cuts some words in two, such as `$a/$b.c`, so nodes that touch are joined.
pub fn words<'t>(nodes: &[Node], text: &'t str) -> Vec<&'t str> {
    let mut ranges: Vec<Range<usize>> = Vec::new();
    for node in nodes {
        let is_apart = |last: &Range<usize>| {
            let gap = slice(text, last.end..node.start_byte());
            !gap.replace("\\\n", "").replace("\\ ", "").is_empty()
        };
        match ranges.last_mut() {
            Some(last) if !is_apart(last) => last.end = node.end_byte(),
            _ => ranges.push(node.byte_range()),
        }
    }
    ranges.into_iter().map(|range| slice(text, range)).collect()
}

/// What joins a stage to the one before it.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Joint {
    #[default]
    And,
    Or,
    Pipe,
}

/// One command of a chain such as `a && b > c | d`.
#[derive(Default)]
pub struct Stage<'t> {
    pub joint: Joint,
    /// None if there are only redirections.
    pub body: Option<Node<'t>>,
    pub redirections: Vec<Node<'t>>,
}

/// The stages of a statement, in the order written. The grammar's own nesting is not bash's: it hangs a
/// redirection on the whole list before it, and puts what follows `<<END` inside the here-document.
pub fn stages(statement: Node) -> Vec<Stage> {
    let mut stages = Vec::new();
    let mut stage = Stage::default();
    let mut pending = vec![statement];
    while let Some(node) = pending.pop() {
        let mut begin =
            |joint| stages.push(core::mem::replace(&mut stage, Stage { joint, ..Stage::default() }));
        match node.kind() {
            "&&" => begin(Joint::And),
            "||" => begin(Joint::Or),
            "|" | "|&" => begin(Joint::Pipe),
            "list" | "pipeline" | "redirected_statement" => pending.extend(children(node).into_iter().rev()),
            "file_redirect" | "herestring_redirect" => stage.redirections.push(node),
            "heredoc_redirect" => {
                stage.redirections.push(node);
                let arguments = field(node, "argument");
                let continues = |part: &Node| {
                    let is_own = part.kind().starts_with("heredoc_") || part.kind() == "file_descriptor";
                    matches!(part.kind(), "&&" | "||") || (part.is_named() && !is_own)
                };
                if arguments.is_empty() {
                    pending.extend(children(node).into_iter().rev().filter(continues));
                }
            }
            _ => stage.body = Some(node),
        }
    }
    stages.push(stage);
    stages
}

/// How many command substitutions begin in text that has no quoting but `\`.
pub fn substitution_count(text: &str) -> usize {
    let mut count = 0;
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' => _ = characters.next(),
            '`' => count += 1,
            '$' if rest.starts_with('(') => count += 1,
            _ => {}
        }
    }
    count
}
