//! The parts of a simple command: assignments, redirections, and words with the commands inside them.

use alloc::{vec, vec::Vec};

use tree_sitter::Node;

use super::{
    Act, Kind, limits,
    shell::Shell,
    syntax::{self, children, field, slice},
    word::{self, Place, Word},
};

impl Shell {
    pub fn assignment(&mut self, node: Node, text: &str) {
        self.substitutions(node, text);
        let Some((name, value)) = slice(text, node.byte_range()).split_once('=') else { return };
        let value = word::evaluate(value, &self.scope, Place::Assignment);
        self.check_setting(name, &value);
        // `a+=b` and `a[1]=b` leave `a` unknown.
        self.scope.forget_named(name);
        self.scope.set(name, value);
    }

    pub fn simple(&mut self, node: Node, mut late_words: Vec<Word>, text: &str) {
        let mut word_nodes = Vec::new();
        for part in children(node) {
            match part.kind() {
                "variable_assignment" => self.subshell(|shell| shell.assignment(part, text)),
                "file_redirect" | "herestring_redirect" => late_words.extend(self.redirection(part, text)),
                "subshell" => self.block(&[part], text),
                _ => word_nodes.push(part),
            }
        }
        let mut words = self.words(&word_nodes, text);
        words.extend(late_words);
        self.run(&words);
    }

    /// Notes what a redirection writes. Returns the command's arguments that follow it, as in `rm 2>log a`.
    pub fn redirection(&mut self, node: Node, text: &str) -> Vec<Word> {
        let parts = children(node);
        let find = |kind: &str| parts.iter().copied().find(|part| part.kind() == kind);
        if let (Some(start), Some(body)) = (find("heredoc_start"), find("heredoc_body")) {
            if !slice(text, start.byte_range()).contains(['\'', '"', '\\']) {
                self.substitutions(body, text);
            }
            return self.words(&field(node, "argument"), text);
        }
        if node.kind() != "file_redirect" {
            self.substitutions(node, text);
            return Vec::new();
        }
        let mut words = self.words(&field(node, "destination"), text);
        let operator = parts.iter().find(|part| !part.is_named()).map_or("", |part| part.kind());
        if words.is_empty() || operator.ends_with('-') {
            return words;
        }
        let file = words.remove(0);
        let is_descriptor = file.literal().is_some_and(|file| file == "-" || file.parse::<u32>().is_ok());
        if operator.contains('>') && !(operator == ">&" && is_descriptor) {
            self.target(&file, if operator.contains(">>") { Act::Amends } else { Act::Writes });
        }
        words
    }

    pub fn words(&mut self, nodes: &[Node], text: &str) -> Vec<Word> {
        for &node in nodes {
            self.substitutions(node, text);
        }
        let mut words = Vec::new();
        for written in syntax::words(nodes, text) {
            if self.steps > limits::STEPS {
                return vec![Word::Unknown];
            }
            let expanded = word::expand(written, &self.scope);
            // A long word costs more.
            self.steps += expanded.len() * (1 + written.len() / 256);
            words.extend(expanded);
        }
        words
    }

    /// Follows the commands inside a word, a test or a here-document.
    pub fn substitutions(&mut self, node: Node, text: &str) {
        let written = slice(text, node.byte_range());
        self.steps += written.len() / 1024;
        if !written.contains(['(', '`']) {
            return;
        }
        let parts = children(node);
        // The grammar overlooks some: backquotes in a here-document or a `${…}`, or two pairs of them in a row.
        let has_overlooked = match node.kind() {
            "raw_string" | "ansi_c_string" => false,
            "command_substitution" => written.ends_with('`') && written.matches('`').count() > 2,
            "heredoc_body" => {
                let seen = parts.iter().filter(|part| part.kind() != "heredoc_content");
                let seen = seen.map(|part| syntax::substitution_count(slice(text, part.byte_range())));
                syntax::substitution_count(written) > seen.sum()
            }
            _ => node.is_named() && parts.is_empty() && syntax::substitution_count(written) > 0,
        };
        if has_overlooked {
            self.note(Kind::Other);
        }
        match node.kind() {
            "command_substitution" | "process_substitution" => {
                return self.diverting(true, |shell| shell.subshell(|shell| shell.block(&parts, text)));
            }
            "arithmetic_expansion" => self.scope.forget_named(written),
            _ => {}
        }
        for part in parts {
            self.nested(|shell| shell.substitutions(part, text));
        }
    }
}
