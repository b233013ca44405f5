//! What one simple command does: a builtin that changes the shell, or a program in the table.

use alloc::{rc::Rc, string::String, vec::Vec};

use super::{
    Act, Kind, Work,
    arguments::{Arguments, is_in},
    limits,
    programs::{PROGRAMS, READERS},
    row::{Row, Rule},
    shell::Shell,
    word::Word,
};

impl Shell {
    pub fn run(&mut self, words: &[Word]) {
        let Some((program, words)) = words.split_first() else { return };
        let Some(program) = program.literal() else { return self.note(Kind::Other) };
        if words.iter().filter_map(Word::literal).any(|word| is_in("--help --collect-only", word))
            || matches!(words, [Word::Literal(only)] if is_in("-h help", only))
        {
            self.show();
        }
        match program {
            "cd" | "pushd" | "popd" => self.change_directory(program, words),
            "wait" if words.is_empty() => self.scope.jobs = 0,
            "wait" => self.scope.jobs = self.scope.jobs.saturating_sub(words.len()),
            "disown" => self.command.is_background = true,
            "read" | "mapfile" | "readarray" | "getopts" | "let" => self.forget(words),
            "printf" if words.first() == Some(&Word::of("-v")) => self.forget(words),
            "source" | "." | "eval" => {
                if program == "eval" {
                    self.show_if_reader(words);
                }
                self.note(Kind::Other);
                self.scope.forget_variables();
            }
            _ => self.program(program, words),
        }
    }

    fn change_directory(&mut self, builtin: &str, words: &[Word]) {
        let operands: Vec<_> =
            words.iter().filter(|word| !matches!(word.literal(), Some("--" | "-L"))).collect();
        let directory = match (builtin, &operands[..]) {
            ("popd", []) => self.scope.pushed.pop().flatten().map_or(Word::Unknown, |path| Word::of(&path)),
            ("cd", []) => self.scope.variable("HOME"),
            ("cd", [only]) if only.literal() == Some("-") => self.scope.variable("OLDPWD"),
            ("cd" | "pushd", [Word::Literal(path)]) if !path.starts_with(['-', '+']) => Word::of(path),
            _ => Word::Unknown,
        };
        if builtin == "pushd" {
            if self.scope.pushed.len() >= limits::DEPTH {
                self.scope.pushed.clear();
            }
            self.scope.pushed.push(self.scope.directory.as_deref().map(Rc::from));
        }
        self.scope.cd(&directory);
    }

    fn forget(&mut self, names: &[Word]) {
        for name in names.iter().filter_map(Word::literal) {
            self.scope.forget_named(name);
        }
    }

    /// Notes a variable that changes which program runs, or what it does.
    pub fn check_setting(&mut self, name: &str, value: &Word) {
        const DECISIVE: &str =
            "PATH CDPATH IFS ENV BASH_ENV HOME PWD GLOBIGNORE PAGER PERL5OPT RIPGREP_CONFIG_PATH";
        let is_decisive = is_in(DECISIVE, name.trim_end_matches('+'))
            || ["GIT_", "LD_", "DYLD_"].iter().any(|prefix| name.starts_with(prefix));
        let is_plain_pager = name.ends_with("PAGER") && matches!(value.literal(), Some("" | "cat"));
        if is_decisive && !is_plain_pager {
            self.note(Kind::Other);
        }
    }

    /// Applies the first row of the table that accepts the call.
    pub fn program(&mut self, program: &str, words: &[Word]) {
        let mut name = program;
        if let Some((directory, last)) = program.rsplit_once('/') {
            // It could be anything. Where it looks like an installed tool, that tool's targets are still of use.
            self.note(Kind::Other);
            if !directory.ends_with("bin") && !is_in("gradlew mvnw manage.py cairn", last) {
                return self.work(program, words);
            }
            name = last;
        }
        if name.starts_with("python3.") {
            name = "python3";
        }
        let mut rows = PROGRAMS.iter().filter(|row| row.names.contains(name) && is_in(row.names, name));
        let Some((row, arguments)) = rows.clone().find_map(|row| Some((row, row.accept(words)?))) else {
            // A reader is one still, with an option that may make it write.
            if rows.any(|row| matches!(row.rule, Rule::Reads) && row.shows && row.verbs.is_empty()) {
                self.show();
            } else {
                self.work(name, words);
            }
            return self.note(Kind::Other);
        };
        if matches!(row.rule, Rule::Other | Rule::Usually(_)) {
            self.work(name, words);
        }
        // These run a builtin in this very shell.
        if is_in("command builtin time", name) {
            self.nested(|shell| shell.apply(row, &arguments));
        } else {
            self.subshell(|shell| shell.apply(row, &arguments));
        }
    }

    fn apply(&mut self, row: &Row, arguments: &Arguments) {
        for directory in arguments.values(row.enters) {
            self.scope.enter(directory);
        }
        for output in arguments.values(row.outputs).filter(|output| output.literal() != Some("-")) {
            self.target(output, Act::Writes);
        }
        if row.shows {
            self.show();
        }
        let operands = &arguments.operands;
        match row.rule {
            Rule::Reads => {}
            Rule::Other | Rule::Shows => self.note(Kind::Other),
            Rule::Changes(act) => self.targets(operands, act),
            Rule::Copies => _ = self.copy(arguments),
            Rule::Moves => {
                let sources = self.copy(arguments);
                self.targets(sources, Act::Moves);
            }
            Rule::Wraps => self.run(operands),
            Rule::Launches => self.launch(operands),
            Rule::Usually(patterns) => self.matches(patterns, Act::Usually),
            Rule::Reformats(patterns) => self.matches(patterns, Act::Reformats),
            Rule::Formats(extensions) => self.rewrite(operands, extensions, Act::Reformats),
            Rule::Fixes(extensions) => self.rewrite(operands, extensions, Act::Fixes),
            Rule::Git(act) => self.git(act),
            Rule::Special(read) | Rule::Leading(read) => read(self, arguments),
        }
    }

    /// Notes a program whose output is there to be read.
    pub fn show(&mut self) {
        self.command.shows |= !self.is_diverted;
    }

    /// The same for a command that runs elsewhere, or that is only known as text, if a reader is among its words.
    pub fn show_if_reader(&mut self, words: &[Word]) {
        let mut names = words.iter().filter_map(Word::literal).flat_map(str::split_whitespace);
        if names.any(|name| is_in(READERS, name)) {
            self.show();
        }
    }

    pub fn work(&mut self, program: &str, words: &[Word]) {
        let words = words.iter().flat_map(|word| match word {
            Word::Literal(text) | Word::Pattern(text) => [" ", text],
            Word::Unknown => [" ", "?"],
        });
        let words = String::from_iter([program].into_iter().chain(words));
        self.command.work.push(Work { directory: self.scope.directory.clone(), words });
    }

    pub fn git(&mut self, act: Act) {
        self.target(&Word::of("."), act);
        if act.checks_out() {
            self.note(Kind::Other);
        }
    }

    /// Runs a package's program, which may be given with a version: `prettier@3`.
    fn launch(&mut self, words: &[Word]) {
        self.note(Kind::Other);
        if let [Word::Literal(package), words @ ..] = words {
            self.program(package.rsplit_once('@').map_or(package, |(name, _)| name), words);
        }
    }
}
