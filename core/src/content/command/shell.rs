//! Following a script's statements as bash would, without running any.

use alloc::vec::Vec;

use tree_sitter::Node;

use super::{
    Command, GitPart, Kind, Writer, limits,
    scope::Scope,
    syntax::{self, Joint, Stage, Syntax, children, field, slice},
    word::Word,
};

#[derive(Default)]
pub struct Shell {
    /// What has been found so far.
    pub command: Command,
    pub scope: Scope,
    /// The work done so far, towards `limits::STEPS`.
    pub steps: usize,
    /// What the git command that is being read may change.
    pub git_parts: &'static [GitPart],
    /// What the program that is being read is.
    pub writer: Writer,
    /// Whether the output goes to a pipe, a file or a substitution.
    pub is_diverted: bool,
    depth: usize,
    syntax: Syntax,
}

impl Shell {
    pub fn new(directory: &str, home: Option<&str>) -> Self {
        let mut shell = Self { git_parts: GitPart::ALL, ..Self::default() };
        shell.scope.enter(&Word::of(directory));
        shell.scope.set("HOME", home.map_or(Word::Unknown, Word::of));
        shell
    }

    /// Follows a script up to its first syntax error.
    pub fn script(&mut self, text: &str) {
        let Some(script) = self.syntax.parse(text) else { return self.note(Kind::Other) };
        let root = script.tree.root_node();
        if root.has_error() {
            // What follows the error may be anything.
            self.show();
            self.note(Kind::Other);
        }
        self.block(&children(root), &script.text);
    }

    /// Does `work` one level deeper, if the limits allow.
    pub fn nested(&mut self, work: impl FnOnce(&mut Self)) {
        self.steps += 1;
        if self.depth >= limits::DEPTH || self.steps > limits::STEPS {
            return self.note(Kind::Other);
        }
        self.depth += 1;
        work(self);
        self.depth -= 1;
    }

    /// Does `work` in another process, whose directory and variables end with it.
    pub fn subshell(&mut self, work: impl FnOnce(&mut Self)) {
        let outer = self.scope.clone();
        self.scope.jobs = 0;
        self.nested(work);
        self.command.is_background |= self.scope.jobs > 0;
        self.scope = outer;
    }

    /// Does `work` whose output goes elsewhere, if `is_diverted`.
    pub fn diverting(&mut self, is_diverted: bool, work: impl FnOnce(&mut Self)) {
        let outer = self.is_diverted;
        self.is_diverted |= is_diverted;
        work(self);
        self.is_diverted = outer;
    }

    /// Does `work` that may or may not happen.
    fn branch(&mut self, work: impl FnOnce(&mut Self)) {
        let before = self.scope.clone();
        work(self);
        self.scope.merge(&before);
    }

    /// Does `work` that may happen many times. The second round sees as unknown whatever the first one changed.
    fn repeat(&mut self, work: impl Fn(&mut Self)) {
        let before = self.scope.clone();
        self.branch(&work);
        if self.scope != before {
            self.branch(&work);
        }
    }

    /// Notes that what comes next runs whatever became of the work after the first `done`.
    fn pass_over_status(&mut self, done: usize) {
        self.command.hides_status |= self.command.work.len() > done;
    }

    pub fn block(&mut self, nodes: &[Node], text: &str) {
        let done = self.command.work.len();
        for (index, &node) in nodes.iter().enumerate() {
            if node.has_error() {
                break;
            }
            if node.is_named() {
                self.pass_over_status(done);
            }
            if nodes.get(index + 1).is_some_and(|next| next.kind() == "&") {
                self.subshell(|shell| shell.chain(node, text));
                self.scope.jobs += 1;
            } else if node.is_named() {
                self.nested(|shell| shell.chain(node, text));
            }
        }
    }

    /// Follows commands joined by `&&`, `||` and `|`.
    fn chain(&mut self, statement: Node, text: &str) {
        let (stages, done) = (syntax::stages(statement), self.command.work.len());
        // The scope at each point where the chain may stop short.
        let mut exits: Option<Scope> = None;
        for pipeline in stages.chunk_by(|_, next| next.joint == Joint::Pipe) {
            if let (Joint::Or, Some(exits)) = (pipeline[0].joint, &exits) {
                self.scope.merge(exits);
            }
            if pipeline[0].joint == Joint::Or {
                self.pass_over_status(done);
            }
            match pipeline {
                [only] if only.joint == Joint::Or => self.branch(|shell| shell.stage(only, text)),
                [only] => self.stage(only, text),
                _ => {
                    let done = self.command.work.len();
                    for (number, stage) in (1..).zip(pipeline) {
                        self.pass_over_status(done);
                        let is_piped = number < pipeline.len() && !is_tee(&pipeline[number], text);
                        self.diverting(is_piped, |shell| shell.subshell(|shell| shell.stage(stage, text)));
                    }
                }
            }
            let is_last = pipeline.as_ptr_range().end == stages.as_ptr_range().end;
            if !is_last && !is_expected_to_succeed(&pipeline[0], text) {
                exits.get_or_insert_with(|| self.scope.clone()).merge(&self.scope);
            }
        }
        if let Some(exits) = &exits {
            self.scope.merge(exits);
        }
    }

    fn stage(&mut self, stage: &Stage, text: &str) {
        let mut late_words = Vec::new();
        for &redirection in &stage.redirections {
            late_words.extend(self.redirection(redirection, text));
        }
        let diverts = |redirection: &Node| {
            let written = slice(text, redirection.byte_range());
            written.trim_start_matches(['1', '&']).starts_with('>') && !written.contains(">&")
        };
        self.diverting(stage.redirections.iter().any(diverts), |shell| match stage.body {
            Some(node) if node.kind() == "command" => shell.simple(node, late_words, text),
            _ if !late_words.is_empty() => shell.note(Kind::Other),
            Some(node) => shell.compound(node, text),
            None => {}
        });
    }

    fn compound(&mut self, node: Node, text: &str) {
        let parts = children(node);
        let written = slice(text, node.byte_range());
        match node.kind() {
            "subshell" => self.subshell(|shell| shell.block(&parts, text)),
            "compound_statement" if written.starts_with("((") => {
                self.scope.forget_named(written);
                self.substitutions(node, text);
            }
            "compound_statement" | "do_group" | "negated_command" | "variable_assignments" => {
                self.block(&parts, text)
            }
            "if_statement" => {
                let is_clause = |part: &Node| matches!(part.kind(), "elif_clause" | "else_clause");
                for clause in parts.chunk_by(|_, next| !is_clause(next)) {
                    self.branch(|shell| shell.block(clause, text));
                }
            }
            "elif_clause" | "else_clause" => self.block(&parts, text),
            "case_statement" | "case_item" => {
                let values = field(node, "value");
                self.words(&values, text);
                let rest: Vec<_> = parts.into_iter().filter(|part| !values.contains(part)).collect();
                self.branch(|shell| shell.block(&rest, text));
            }
            "while_statement" => self.repeat(|shell| shell.block(&parts, text)),
            "for_statement" => self.for_loop(node, text),
            "c_style_for_statement" => {
                let Some((&body, head)) = parts.split_last() else { return };
                self.scope.forget_named(slice(text, node.start_byte()..body.start_byte()));
                self.words(head, text);
                self.repeat(|shell| shell.block(&[body], text));
            }
            // Between single brackets, `>` is a redirection.
            "test_command" if !written.starts_with("[[") && written.contains('>') => self.note(Kind::Other),
            "test_command" => self.substitutions(node, text),
            "variable_assignment" => self.assignment(node, text),
            "declaration_command" | "unset_command" => {
                for &part in parts.iter().skip(1) {
                    if part.kind() == "variable_assignment" {
                        self.assignment(part, text);
                    } else if parts[0].kind() != "export" || part.kind() != "variable_name" {
                        self.substitutions(part, text);
                        self.scope.forget_named(slice(text, part.byte_range()));
                    }
                }
            }
            _ => self.note(Kind::Other),
        }
    }

    fn for_loop(&mut self, node: Node, text: &str) {
        let name = syntax::words(&field(node, "variable"), text).concat();
        let body = field(node, "body");
        let mut values = self.words(&field(node, "value"), text);
        if values.is_empty() {
            values.push(Word::Unknown);
        }
        for value in values {
            self.scope.set(&name, value);
            self.repeat(|shell| shell.block(&body, text));
        }
        self.scope.set(&name, Word::Unknown);
    }
}

/// It passes on what it is given.
fn is_tee(stage: &Stage, text: &str) -> bool {
    stage.body.is_some_and(|body| slice(text, body.byte_range()).starts_with("tee "))
        && stage.redirections.is_empty()
}

/// Whether what follows this stage and `&&` can be taken to run, as in `mkdir a && cd a`.
fn is_expected_to_succeed(stage: &Stage, text: &str) -> bool {
    stage.body.is_some_and(|body| {
        let program = slice(text, body.byte_range()).split(' ').next();
        body.kind() == "variable_assignment"
            || matches!(program, Some("cd" | "pushd" | "mkdir" | "export" | "rm"))
    })
}
