//! What one simple command does: a builtin that changes the shell, or a program in the table.

use alloc::{rc::Rc, vec::Vec};

use super::{
    Act, Kind,
    arguments::{Arguments, is_in},
    limits,
    programs::PROGRAMS,
    row::{Row, Rule},
    shell::Shell,
    word::Word,
};

impl Shell {
    pub fn run(&mut self, words: &[Word]) {
        let Some((program, words)) = words.split_first() else { return };
        let Some(program) = program.literal() else { return self.note(Kind::Other) };
        if words.iter().any(|word| word.literal() == Some("--help")) {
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
                return;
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
            }
            return self.note(Kind::Other);
        };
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
