//! A row of the table of programs: which calls it is about, and what they do.

use super::{
    Act,
    arguments::{Arguments, is_in},
    shell::Shell,
    word::Word,
};

#[derive(Clone, Copy)]
pub enum Rule {
    Reads,
    Other,
    /// Prints what it is asked for, and may do anything besides.
    Shows,
    /// Writes or removes its operands, and nothing else.
    Changes(Act),
    /// Writes its last operand, or names inside it.
    Copies,
    /// Copies, and removes the sources.
    Moves,
    /// Runs its operands as a command.
    Wraps,
    /// Wraps, and may first install packages.
    Launches,
    /// Usually writes what these patterns match, below where it runs.
    Usually(&'static str),
    /// Formats what they match, whatever its operands.
    Reformats(&'static str),
    /// Rewrites the files that it is given, and those with these extensions in the directories.
    Formats(&'static str),
    /// The same, and not only their layout.
    Fixes(&'static str),
    /// Has git do this where it runs.
    Git(Act),
    /// Needs code of its own.
    Special(fn(&mut Shell, &Arguments)),
    /// As `Special`, for a program whose options end at its first operand.
    Leading(fn(&mut Shell, &Arguments)),
}

/// Each list is separated by spaces.
#[derive(Clone, Copy)]
pub struct Row {
    pub names: &'static str,
    pub rule: Rule,
    /// The subcommands that the row is for, if not all. `mod/tidy` is two words, and `-` is none.
    pub verbs: &'static str,
    /// The row needs one of these options.
    pub when: &'static str,
    /// The row is passed over with any of these options.
    pub unless: &'static str,
    /// Options that take a value.
    pub valued: &'static str,
    /// Options that take a value only within the same word, as `-i.bak` does.
    pub attached: &'static str,
    /// Options whose value is written.
    pub outputs: &'static str,
    /// Options whose value is the directory to run in.
    pub enters: &'static str,
    /// How many operands after the verb are not files, as the mode of `chmod` is not.
    pub skips: usize,
    /// Whether `-abc` is one option, and not three.
    pub has_word_options: bool,
    /// Whether the row is only for a verb with no operand after it.
    pub is_alone: bool,
    /// Whether what it prints is what it was asked for.
    pub shows: bool,
}

pub const fn row(names: &'static str, rule: Rule) -> Row {
    Row {
        names,
        rule,
        verbs: "",
        when: "",
        unless: "",
        valued: "",
        attached: "",
        outputs: "",
        enters: "",
        skips: 0,
        has_word_options: false,
        is_alone: false,
        shows: matches!(rule, Rule::Reads | Rule::Shows),
    }
}

macro_rules! setters {
    ($($field:ident)*) => {
        $(pub const fn $field(self, $field: &'static str) -> Self {
            Self { $field, ..self }
        })*
    };
}

impl Row {
    setters!(verbs when unless valued attached outputs enters);

    pub const fn does(self, rule: Rule) -> Self {
        Self { rule, shows: matches!(rule, Rule::Reads | Rule::Shows), ..self }
    }

    pub const fn showing(self) -> Self {
        Self { shows: true, ..self }
    }

    pub const fn quiet(self) -> Self {
        Self { shows: false, ..self }
    }

    pub const fn alone(self) -> Self {
        Self { is_alone: true, ..self }
    }

    pub const fn skips(self, skips: usize) -> Self {
        Self { skips, ..self }
    }

    pub const fn word_options(self) -> Self {
        Self { has_word_options: true, ..self }
    }

    pub fn takes_value(&self, option: &str) -> bool {
        [self.valued, self.outputs, self.enters].iter().any(|list| is_in(list, option))
    }

    pub fn knows(&self, option: &str) -> bool {
        self.takes_value(option) || is_in(self.when, option) || is_in(self.unless, option)
    }

    /// The arguments without the verb and the skipped operands, if this row is about the call.
    pub fn accept(&self, words: &[Word]) -> Option<Arguments> {
        let mut arguments = Arguments::parse(words, self, usize::MAX);
        let own_operands = self.verb_length(&arguments.operands)? + self.skips;
        if matches!(self.rule, Rule::Wraps | Rule::Launches | Rule::Leading(_)) {
            arguments = Arguments::parse(words, self, own_operands);
        }
        let has_needed = self.when.is_empty() || arguments.has(self.when);
        let may_write =
            matches!(self.rule, Rule::Reads) && !self.unless.is_empty() && arguments.may_hide_option();
        let has_too_many = self.is_alone && arguments.operands.len() > own_operands;
        // As in `cargo fmt -- --check`.
        let passes_on = matches!(self.rule, Rule::Usually(_) | Rule::Reformats(_))
            && arguments.operands.iter().filter_map(Word::literal).any(|word| is_in(self.unless, word));
        if !has_needed || has_too_many || may_write || passes_on || arguments.may_have(self.unless) {
            return None;
        }
        arguments.operands.drain(..own_operands.min(arguments.operands.len()));
        arguments.separator = arguments.separator.map(|at| at.saturating_sub(own_operands));
        Some(arguments)
    }

    fn verb_length(&self, operands: &[Word]) -> Option<usize> {
        if self.verbs.is_empty() || (operands.is_empty() && is_in(self.verbs, "-")) {
            return Some(0);
        }
        let is_given = |verb: &&str| {
            verb.split('/')
                .enumerate()
                .all(|(at, part)| operands.get(at).and_then(Word::literal) == Some(part))
        };
        self.verbs.split_ascii_whitespace().find(is_given).map(|verb| verb.split('/').count())
    }
}
